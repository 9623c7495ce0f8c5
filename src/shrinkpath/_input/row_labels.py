"""The pandas indexes of per-row arguments. Rows go by position, unless these say otherwise."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray


def index_of(value: Any) -> Any:
    """The index of a pandas series or frame, or of the one that `value` was made from."""
    if value is None or type(value) is np.ndarray:
        return None
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(value, pandas.Series | pandas.DataFrame):
        return value.index
    return getattr(value, "__dict__", {}).get("_row_index")


def named_items(value: Any) -> list[tuple[str, Any]] | None:
    """Those of a dict, a pandas series or a pandas frame of one column. None for anything else."""
    if hasattr(value, "iloc") and value.shape[1:] == (1,):
        value = value.iloc[:, 0]
    if isinstance(value, Mapping) or (index_of(value) is not None and value.ndim == 1):
        return [(str(name), item) for name, item in value.items()]
    return None


def is_dask_frame(value: Any) -> bool:
    """Or a Dask series."""
    return hasattr(type(value), "map_partitions")


def refuse_orders(earlier: str, name: str, unlabel: str = ".to_numpy()") -> NoReturn:
    raise ValueError(
        f"{earlier} and {name} have the same row labels in different orders. To align them by "
        f"label, take the rows of {name} by .loc[{earlier}.index]; to go by position, take them "
        f"by {unlabel}"
    )


@dataclass(frozen=True, eq=False)
class RowLabels:
    """Each distinct index so far, with the name of the first argument that had it."""

    indexes: tuple[tuple[str, Any], ...] = ()

    def including(self, **arguments: Any) -> "RowLabels":
        """Raise if one of these has the labels of another argument in a different order."""
        known = self.indexes
        for name, value in arguments.items():
            index = value.index.compute() if known and is_dask_frame(value) else index_of(value)
            if index is None or any(index.equals(other) for _, other in known):
                continue
            for earlier, other in known:
                if _has_same_labels(index, other):
                    refuse_orders(earlier, name)
            known = (*known, (name, index))
        return self if known is self.indexes else RowLabels(known)


_NO_LABELS = RowLabels()


def check_row_labels(**arguments: Any) -> RowLabels:
    return _NO_LABELS.including(**arguments)


class LabelledArray(np.ndarray):
    """An array that was made from pandas series. A slice or a copy of it has no labels."""

    _row_index: Any

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def with_row_labels(array: NDArray[Any], labels: RowLabels) -> NDArray[Any]:
    if not labels.indexes:
        return array
    labelled = array.view(LabelledArray)
    labelled._row_index = labels.indexes[0][1]
    return labelled


def _has_same_labels(first: Any, second: Any) -> bool:
    if len(first) != len(second) or first.nlevels != second.nlevels:
        return False
    return bool(first.isin(second).all() and second.isin(first).all())
