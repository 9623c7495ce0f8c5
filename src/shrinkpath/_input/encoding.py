"""The model matrix of a data frame: numbers as they are, and categories as indicator columns."""

from collections.abc import Container, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from shrinkpath._core.blocks import ALL
from shrinkpath._core.routes import Choice
from shrinkpath._input.arrays import as_numeric, as_weights
from shrinkpath._input.categories import (
    Categories,
    as_level,
    as_levels,
    check_is_category,
    is_categorical,
    read_categories,
)
from shrinkpath._input.codes import MOST_LEVELS, CodedMatrix, Indicators
from shrinkpath._input.factors import Coding, Factor, declared_factor
from shrinkpath._input.frames import Frame, check_unique, listing, resolve
from shrinkpath._types import BoolArray, FloatArray, IndexArray

# A model matrix is held as codes if it has more entries, and more features per column of the frame.
# With 7.4 of those no method was slower than on a dense one, and with 4.5 ridge took twice as long.
# From a quarter of these entries on, none of twelve methods was more than 15% slower, and a Poisson
# path was 2 to 16 times as fast.
_LARGEST_DENSE = 2**20
_MOST_DENSE_WIDTH = 7
_MODEL_MATRIX = Choice("model_matrix", "dense", "sparse", "codes")
_NO_LEVEL = -1

_Entries = tuple[Any, Any, Any]  # rows, features and values


class MeanLevel(NamedTuple):
    """Rows that stand for a column's average level. In the matrix its indicators are 0 there."""

    rows: BoolArray
    features: slice
    shares: FloatArray


class LevelCodes(NamedTuple):
    """Each row's level in a column that has an indicator for every one."""

    codes: NDArray[Any]
    features: slice
    counts: IndexArray  # of each level's rows


class Encoded(NamedTuple):
    values: Any
    factors: tuple[Factor, ...] = ()
    mean_levels: tuple[MeanLevel, ...] = ()
    level_codes: tuple[LevelCodes, ...] = ()


class _Columns(NamedTuple):
    """A frame's columns by their positions: those read at once as `block`, and the others."""

    n_rows: int
    numeric: list[int]
    block: NDArray[Any]
    numbers: dict[int, NDArray[Any]]
    categories: dict[int, Categories]


def encode(frame: Frame, coding: Coding | None, sample_weight: Any = None) -> Encoded:
    """Training rows. Without a `coding` all declared levels stay: a later chunk may have them."""
    values = frame.matrix()
    if values is not None:
        return Encoded(values)
    names = resolve(frame.names())
    if not names or len(frame) == 0:
        return Encoded(np.empty((len(frame), len(names))))
    columns = _read(frame, names, None)
    factors = [declared_factor(names[j], j, own) for j, own in columns.categories.items()]
    if coding is None or not factors:
        return _assemble_all(columns, factors, len(names))
    weights = as_weights(sample_weight, columns.n_rows)
    found = [
        own.weighted(_totals(own, columns, weights), own.name in coding.joined) for own in factors
    ]
    encoded = _assemble_all(columns, coding.apply(names, found), len(names))
    # A joined level that a fold lacks has a coefficient there too, and needs no mean effect.
    complete = [own for own in encoded.factors if not own.drops_first]
    pairs = zip(complete, encoded.level_codes, strict=True)
    return encoded._replace(
        level_codes=tuple(codes for own, codes in pairs if own.name not in coding.joined)
    )


def encode_more(frame: Frame, factors: Sequence[Factor]) -> Encoded:
    """A later chunk of training rows, whose categorical columns may have further levels."""
    names = resolve(frame.names())
    columns = _read(frame, names, {factor.position for factor in factors})
    grown = [_grown(factor, columns.categories[factor.position]) for factor in factors]
    return _assemble_all(columns, grown, len(names))


def _grown(factor: Factor, column: Categories) -> Factor:
    is_new = _label_codes(factor, column) == _NO_LEVEL
    new = [label for label in compress(column.labels, is_new) if label == label]
    if column.is_text:
        check_is_category(factor.name, new, len(column.codes))
    return factor.including([as_level(label) for label in [*(column.order or ()), *new]])


def _assemble_all(columns: _Columns, factors: Sequence[Factor], n_columns: int) -> Encoded:
    widths = column_widths(n_columns, factors)
    by_position = {factor.position: factor for factor in factors}
    return _assemble(columns, by_position, np.cumsum(widths) - widths, int(widths.sum()), "error")


def encode_like(
    frame: Frame, factors: Sequence[Factor], widths: IndexArray, kept: IndexArray, unseen: str
) -> Encoded:
    """New rows of a model's columns `kept`, which are all that the frame has. The rest are 0."""
    known = {factor.position: factor for factor in factors}
    own = {place: known[j] for place, j in enumerate(kept.tolist()) if j in known}
    starts = np.cumsum(widths) - widths
    if len(frame) == 0:
        return Encoded(np.empty((0, widths.sum())))
    columns = _read(frame, resolve(frame.names()), own)
    encoded = _assemble(columns, own, starts[kept], int(widths.sum()), unseen)
    return encoded._replace(factors=tuple(factors))


def column_widths(n_columns: int, factors: Sequence[Factor]) -> IndexArray:
    """How many features each column of a frame has."""
    widths = np.ones(n_columns, dtype=np.int64)
    for factor in factors:
        widths[factor.position] = factor.width
    return widths


def _read(frame: Frame, names: Sequence[str], factors: Container[int] | None) -> _Columns:
    """`factors` are the positions of the categorical columns, if a model has fixed them."""
    check_unique(names)
    numeric, block = _numeric_block(frame, factors or ())
    columns = _Columns(len(frame), numeric, block, {}, {})
    others = sorted(set(range(len(names))).difference(numeric))
    if not others:
        return columns
    table = (frame.take(others) if numeric else frame).to_narwhals()
    for position, column in zip(others, table.iter_columns(), strict=True):
        name = names[position]
        is_known = position in (factors or ())
        if not (is_known or is_categorical(column)):
            columns.numbers[position] = _numbers(name, column)
            continue
        _reject_missing(name, column)
        if not (is_known or factors is None):
            raise TypeError(f"X column {name!r} is categorical, but the model needs numbers")
        columns.categories[position] = read_categories(name, column)
    return columns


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


def _reject_missing(name: str, column: Any) -> None:
    if column.is_null().any():
        rows = np.flatnonzero(column.is_null().to_numpy())
        more = f", and {len(rows) - 1:,} more below it" if len(rows) > 1 else ""
        remedy = (
            "Give such rows a level of their own" if is_categorical(column) else "Fill in such rows"
        )
        raise ValueError(
            f"X has a missing value at row {rows[0]}, column {name!r}{more}. {remedy}, or drop them"
        )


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
    values = column.to_native() if column.implementation.is_polars() else column.to_numpy()
    return as_numeric(f"X column {name!r}", values)


def _label_codes(factor: Factor, column: Categories) -> IndexArray:
    """The place of each of the column's labels among the levels."""
    levels = as_levels(column.labels)
    if tuple(levels) == factor.levels:
        return np.arange(len(levels))
    code_of_level = {level: code for code, level in enumerate(factor.levels)}
    return np.array([code_of_level.get(level, _NO_LEVEL) for level in levels])


def _totals(factor: Factor, columns: _Columns, weights: FloatArray | None) -> FloatArray:
    """Each level's weight."""
    column = columns.categories[factor.position]
    by_label: NDArray[Any] = column.counts
    if weights is not None:
        by_label = np.bincount(column.codes, weights / weights.max(), len(column.labels))
    by_level = np.bincount(_label_codes(factor, column), by_label, len(factor.levels))
    return np.asarray(by_level, np.float64)


def _codes(factor: Factor, column: Categories, by_label: IndexArray, unseen: str) -> NDArray[Any]:
    """Each row's level, or `_NO_LEVEL` where it is to be averaged."""
    narrow = np.min_scalar_type(-len(factor.levels) - 1)
    if np.array_equal(by_label, np.arange(len(by_label))):
        return column.codes.astype(narrow)
    codes = by_label.astype(narrow).take(column.codes)
    if codes.min() != _NO_LEVEL:
        return codes
    is_new = by_label == _NO_LEVEL
    unused = set(factor.unused)
    for k in np.flatnonzero(is_new).tolist():
        label = column.labels[k]
        is_averaged = unseen == "average" and factor.shares is not None and label == label
        is_new[k] = not (is_averaged or as_level(label) in unused)
    is_refused = is_new[column.codes]
    if is_refused.any():
        row = int(np.argmax(is_refused))
        _reject_level(factor, column.labels[column.codes[row]], row)
    return codes


def _reject_level(factor: Factor, label: Any, row: int) -> None:
    place = f"at row {row}, column {factor.name!r}"
    if label != label:
        raise ValueError(f"X has a missing value {place}")
    advice = (
        'predict(..., unseen="average"), or an estimator with that option, gives it the mean '
        "effect of the column"
    )
    if factor.shares is None:
        advice = (
            "A file of format version 1 does not know the column's mean effect, so fit the model "
            'again for predict(..., unseen="average")'
        )
    raise ValueError(
        f"X has the unseen level {label!r} {place}; the model knows {listing(factor.levels)}. "
        + advice
    )


def _assemble(
    columns: _Columns,
    factors: Mapping[int, Factor],
    starts: IndexArray,
    n_features: int,
    unseen: str,
) -> Encoded:
    """The features of the column at position j begin at starts[j]."""
    indicators: list[Indicators] = []
    mean_levels = []
    level_codes = []
    for j, factor in factors.items():
        column = columns.categories[j]
        by_label = _label_codes(factor, column)
        codes = _codes(factor, column, by_label, unseen)
        first = int(factor.drops_first)
        features = slice(starts[j], starts[j] + factor.width)
        indicators.append((features, np.maximum(codes - 1, _NO_LEVEL) if first else codes))
        if not factor.drops_first:
            counts = np.bincount(by_label + 1, column.counts, factor.width + 1)[1:]
            level_codes.append(LevelCodes(codes, features, counts.astype(np.int64)))
        if factor.shares is not None and codes.min() == _NO_LEVEL:
            shares = np.array(factor.shares[first:])
            mean_levels.append(MeanLevel(codes == _NO_LEVEL, features, shares))
    matrix = _model_matrix(columns, starts, n_features, indicators)
    return Encoded(matrix, tuple(factors.values()), tuple(mean_levels), tuple(level_codes))


def _model_matrix(
    columns: _Columns, starts: IndexArray, n_features: int, indicators: list[Indicators]
) -> Any:
    """The numbers of `columns`, with these indicators."""
    shape = columns.n_rows, n_features
    is_large = columns.n_rows * n_features > _LARGEST_DENSE
    is_mostly_zero = n_features > _MOST_DENSE_WIDTH * len(starts) > 0
    is_narrow = all(span.stop - span.start <= MOST_LEVELS for span, _ in indicators)
    possible = _MODEL_MATRIX.routes if is_narrow else ("dense", "sparse")
    route = _MODEL_MATRIX.pick(possible[-1] if is_large and is_mostly_zero else "dense", possible)
    numbers = [(starts[j], values) for j, values in columns.numbers.items()]
    if route != "dense":
        numbers += [(starts[j], columns.block[:, k]) for k, j in enumerate(columns.numeric)]
    if route == "codes":
        return CodedMatrix.of(shape, indicators, numbers)
    entries: list[_Entries] = [(ALL, feature, values) for feature, values in numbers]
    for span, codes in indicators:
        kept = np.flatnonzero(codes >= 0)
        entries.append((kept, codes[kept].astype(np.int64) + span.start, 1.0))
    if route == "dense":
        matrix = np.zeros(shape, order="F")
        if columns.numeric:
            matrix.T[starts[columns.numeric]] = columns.block.T
        for rows, features, values in entries:
            matrix[rows, features] = values
        return matrix
    full = (np.broadcast_arrays(np.arange(shape[0])[i], j, value) for i, j, value in entries)
    rows, features, values = map(np.concatenate, zip(*full, strict=True))
    return sparse.csc_array((values, (rows, features)), shape, dtype=np.float64)
