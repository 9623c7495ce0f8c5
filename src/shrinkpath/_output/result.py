"""What every result can do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from functools import singledispatch
from typing import Any, Self

from shrinkpath._output.summary import Summary
from shrinkpath._types import File, lock_arrays


@singledispatch
def write_result(result: object, file: File) -> None:
    """`_format` registers the writer, since it is the layer that knows every kind of result."""
    raise TypeError(f"a {type(result).__name__} is no result, and cannot be saved")


@dataclass(frozen=True, eq=False, repr=False)
class Result(ABC):
    """Its fields are all that is pickled. Whatever it has cached is computed again."""

    def __post_init__(self) -> None:
        lock_arrays(self)

    def save(self, file: File) -> None:
        """Write this result to a path or an open binary file, for `shrinkpath.load` to read.

        The file is a `.npz` with no pickle and no X inside, and has exactly the given name. It
        replaces an older file all at once, so a failed save leaves that one as it was.
        """
        write_result(self, file)

    @abstractmethod
    def _summary(self) -> Summary: ...

    def __repr__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        return self._summary().html()

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __copy__(self) -> Self:
        """Unlike a pickle, a copy still refers to the training data, and so can solve again."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        return copy

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Nothing that a result holds is ever changed in place, so copies can share it all."""
        return self.__copy__()
