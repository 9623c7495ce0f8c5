"""The model matrix of a data frame: numbers as they are, and categories as indicator columns."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from shrinkpath._input.arrays import as_numeric
from shrinkpath._input.frames import Frame, check_unique, listing, resolve
from shrinkpath._input.labels import factorize
from shrinkpath._types import IndexArray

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
    expected = {factor.position: factor for factor in known or ()}
    numeric, block = _numeric_block(frame, expected)
    others = sorted(set(range(len(names))).difference(numeric))
    table = (frame.take(others) if numeric else frame).to_narwhals()
    if not numeric and 0 in table.shape:
        return np.empty(table.shape), ()
    factors: list[Factor] = []
    parts: dict[int, NDArray[Any] | _Codes] = {}
    for position, column in zip(others, table.iter_columns(), strict=True):
        name, factor = names[position], expected.get(position)
        if factor is None and not _is_categorical(column):
            parts[position] = _numbers(name, column)
            continue
        _reject_missing(name, column)
        labels, places = _distinct(name, column)
        if factor is None:
            if known is not None:
                raise TypeError(f"X column {name!r} is categorical, but the model needs numbers")
            factor = Factor(name, position, _levels(name, column, labels, all_levels))
        factors.append(factor)
        parts[position] = _codes(factor, labels, places)
    return _assemble(numeric, block, parts, len(block) or len(table)), tuple(factors)


def _numeric_block(frame: Frame, factors: Container[int]) -> tuple[list[int], NDArray[Any]]:
    """The columns that are read at once. Any with a gap is left to the reading that explains it."""
    positions = [j for j in frame.numeric_positions() if j not in factors]
    block = frame.numbers_at(positions) if positions else None
    if block is None or block.size == 0:
        return [], np.empty((0, 0))
    block = as_numeric("X", block)
    is_whole = ~np.isnan(block).any(axis=0)
    if is_whole.all():
        return positions, block
    return np.compress(is_whole, positions).tolist(), block[:, is_whole]


def _distinct(name: str, column: Any) -> tuple[list[Any], IndexArray]:
    """The labels that occur, and each row's place among them."""
    try:
        if not column.implementation.is_pandas():
            return factorize(column.to_list())
        places, labels = column.to_native().factorize()
    except TypeError:
        raise TypeError(f"X column {name!r} mixes text with other values") from None
    return labels.tolist(), places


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


def _codes(factor: Factor, labels: list[Any], places: IndexArray) -> _Codes:
    code_of_level = {level: code for code, level in enumerate(factor.levels)}
    codes = np.array([code_of_level.get(as_level(label), -1) for label in labels])[places]
    if codes.min() < 0:
        row = int(np.argmin(codes))
        raise ValueError(
            f"X has the unseen level {labels[places[row]]!r} at row {row}, column "
            f"{factor.name!r}; the model knows {listing(factor.levels)}"
        )
    return _Codes(codes, len(factor.levels))


def _assemble(
    numeric: list[int], block: NDArray[Any], parts: dict[int, NDArray[Any] | _Codes], n_rows: int
) -> Any:
    """`block` holds the frame's columns at the positions `numeric`, and `parts` the others."""
    widths = np.ones(len(numeric) + len(parts), dtype=np.int64)
    for position, part in parts.items():
        widths[position] = part.n_levels - 1 if isinstance(part, _Codes) else 1
    shape, starts = (n_rows, int(widths.sum())), np.cumsum(widths) - widths
    if shape[0] * shape[1] > _LARGEST_DENSE and shape[1] > 10 * len(widths):
        entries = _entries(parts | dict(zip(numeric, block.T, strict=True)), starts)
        full = (np.broadcast_arrays(np.arange(n_rows)[i], j, value) for i, j, value in entries)
        rows, columns, values = map(np.concatenate, zip(*full, strict=True))
        return sparse.csc_array((values, (rows, columns)), shape, dtype=np.float64)
    matrix = np.zeros(shape, order="F")
    if numeric:
        matrix.T[starts[numeric]] = block.T
    for i, j, value in _entries(parts, starts):
        matrix[i, j] = value
    return matrix


def _entries(
    parts: dict[int, NDArray[Any] | _Codes], starts: IndexArray
) -> Iterator[tuple[Any, Any, Any]]:
    """The rows, columns and values that each part sets."""
    for position, part in parts.items():
        if isinstance(part, _Codes):
            rows = np.flatnonzero(part.codes)
            yield rows, starts[position] + part.codes[rows] - 1, 1.0
        else:
            yield slice(None), starts[position], part
