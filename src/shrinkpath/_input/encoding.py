"""The model matrix of a data frame: numbers as they are, and categories as indicator columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from shrinkpath._input.arrays import as_numeric
from shrinkpath._input.frames import Frame, check_unique, listing, resolve

Level = str | int | float | bool

# A larger model matrix is sparse if indicators make up nearly all of it.
_LARGEST_DENSE = 2**24


@dataclass(frozen=True)
class Factor:
    """A categorical column. Its first level is the baseline; each other level is one feature."""

    name: str
    position: int  # among the frame's columns
    levels: tuple[Level, ...]

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels[1:]]


class _Codes(NamedTuple):
    codes: NDArray[np.intp]
    n_levels: int


def encode(
    frame: Frame, known: Sequence[Factor] | None = None, all_levels: bool = False
) -> tuple[Any, tuple[Factor, ...]]:
    """The model matrix and its factors: the `known` ones of a fitted model, or else those found.

    `all_levels` keeps declared levels that do not occur, since a later chunk may have them.
    """
    if not known and (values := frame.numbers()) is not None:
        return values, ()
    names = resolve(frame.names())
    check_unique(names)
    table = frame.to_narwhals()
    if 0 in table.shape:
        return np.empty(table.shape), ()
    expected = {factor.position: factor for factor in known or ()}
    factors: list[Factor] = []
    parts: list[NDArray[Any] | _Codes] = []
    for position, (name, column) in enumerate(zip(names, table.iter_columns(), strict=True)):
        factor = expected.get(position)
        if factor is None and not _is_categorical(column):
            parts.append(_numbers(name, column))
            continue
        _reject_missing(name, column)
        labels = column.to_list()
        if factor is None:
            if known is not None:
                raise TypeError(f"X column {name!r} is categorical, but the model needs numbers")
            factor = Factor(name, position, _levels(name, column, labels, all_levels))
        factors.append(factor)
        parts.append(_codes(factor, labels))
    return _assemble(parts, len(table)), tuple(factors)


def _is_categorical(column: Any) -> bool:
    import narwhals.stable.v2 as nw

    return column.dtype in (nw.String, nw.Categorical, nw.Enum)


def _reject_missing(name: str, column: Any) -> None:
    if column.null_count():
        row = int(np.argmax(column.is_null().to_numpy()))
        raise ValueError(f"X has a missing value at row {row}, column {name!r}")


def _numbers(name: str, column: Any) -> NDArray[Any]:
    dtype = column.dtype
    if dtype.is_temporal():
        raise TypeError(
            f"X column {name!r} holds dates or times; turn it into numbers, such as days since a "
            "start, or drop it"
        )
    if dtype.is_nested():
        raise TypeError(f"X column {name!r} must hold numbers or categories, not {dtype}")
    _reject_missing(name, column)
    return as_numeric(f"X column {name!r}", column.to_numpy())


def as_level(label: Any) -> Level:
    """Anything else, such as an interval, is known by its text, which a file can hold."""
    label = label.item() if isinstance(label, np.number | np.bool_) else label
    return label if type(label) in (str, int, float, bool) else str(label)


def _declares_order(column: Any) -> bool:
    import narwhals.stable.v2 as nw

    if column.dtype == nw.Categorical and not column.implementation.is_polars():
        return column.implementation.is_pandas_like() or nw.is_ordered_categorical(column)
    return column.dtype == nw.Enum


def _levels(name: str, column: Any, labels: list[Any], all_levels: bool) -> tuple[Level, ...]:
    """Those that occur: in the order that the user declared, if any, and else sorted."""
    try:
        present = set(labels)
        if not _declares_order(column):
            return tuple(map(as_level, sorted(present)))
    except TypeError:
        raise TypeError(f"X column {name!r} mixes text with other values") from None
    declared = column.cat.get_categories().to_list()
    return tuple(as_level(label) for label in declared if all_levels or label in present)


def _codes(factor: Factor, labels: list[Any]) -> _Codes:
    code_of_level = {level: code for code, level in enumerate(factor.levels)}
    code_of = {label: code_of_level.get(as_level(label), -1) for label in set(labels)}
    codes = np.fromiter(map(code_of.__getitem__, labels), np.intp, len(labels))
    if codes.min() < 0:
        row = int(np.argmin(codes))
        raise ValueError(
            f"X has the unseen level {labels[row]!r} at row {row}, column {factor.name!r}; "
            f"the model knows {listing(factor.levels)}"
        )
    return _Codes(codes, len(factor.levels))


def _assemble(parts: list[NDArray[Any] | _Codes], n_rows: int) -> Any:
    widths = [part.n_levels - 1 if isinstance(part, _Codes) else 1 for part in parts]
    shape = (n_rows, sum(widths))
    entries = _entries(parts, np.cumsum([0, *widths[:-1]]))
    if shape[0] * shape[1] > _LARGEST_DENSE and shape[1] > 10 * len(parts):
        full = (np.broadcast_arrays(np.arange(n_rows)[i], j, value) for i, j, value in entries)
        rows, columns, values = map(np.concatenate, zip(*full, strict=True))
        return sparse.csc_array((values, (rows, columns)), shape, dtype=np.float64)
    matrix = np.zeros(shape, order="F")
    for i, j, value in entries:
        matrix[i, j] = value
    return matrix


def _entries(parts: list[NDArray[Any] | _Codes], starts: Any) -> Iterator[tuple[Any, Any, Any]]:
    """The rows, columns and values that each part sets."""
    for part, start in zip(parts, starts, strict=True):
        if isinstance(part, _Codes):
            rows = np.flatnonzero(part.codes)
            yield rows, start + part.codes[rows] - 1, 1.0
        else:
            yield slice(None), start, part
