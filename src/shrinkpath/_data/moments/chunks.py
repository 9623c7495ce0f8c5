"""Dask arrays and data frames: one task per chunk of rows, and a tree of merges."""

import sys
from collections.abc import Sequence
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from shrinkpath._core.blas_limit import blas_threads
from shrinkpath._core.locks import cached_property
from shrinkpath._data.moments import by_fold
from shrinkpath._data.moments.by_fold import MomentsByFold, check_gram_fits
from shrinkpath._input.arrays import as_array, as_vector, check_length
from shrinkpath._input.features import Schema
from shrinkpath._input.frames import is_frame
from shrinkpath._input.label_digests import check_digests, digest
from shrinkpath._input.labels import deal
from shrinkpath._input.row_labels import index_of, is_dask_frame
from shrinkpath.families import Gaussian

_FAN_IN = 4
_MOST_ROWS_DEALT_AT_ONCE = 2**22  # Beyond this the labels would weigh on the scheduler.


def is_dask(value: Any) -> bool:
    return "dask" in sys.modules and hasattr(type(value), "to_delayed")


class Pass(NamedTuple):
    """What a pass over some chunks brings back."""

    moments: MomentsByFold | None
    sizes: tuple[int, ...]  # how many rows have weight, by chunk


class _Deal(NamedTuple):
    """Stands for one chunk's fold labels: those of its rows that have weight, or their recipe."""

    labels: Any
    n_folds: int = 0
    first_row: int = 0
    seed: Any = None

    def for_rows(self, n_rows: int, weights: Any) -> Any:
        weighted = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
        own = self.labels
        if own is None:
            rng = np.random.default_rng(self.seed)
            own = (
                deal(rng.permutation(len(weighted)), self.n_folds) + self.first_row
            ) % self.n_folds
        labels = np.zeros(n_rows, dtype=np.int64)
        labels[weighted] = np.resize(own, len(weighted))  # The caller notices a changed length.
        return labels


class _CutElsewhere(ValueError):
    """A chunk of X and the chunk that was paired with it differ in length."""


class Chunks:
    """A Dask X, with y and the other values of its rows cut at the same places."""

    def __init__(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> None:
        if X.ndim != 2:
            raise ValueError(f"X must be two-dimensional (rows, features), but has {X.ndim} axes")
        if y is None:
            raise TypeError("y must be an array, not None")
        self.n_features = _count_features(X)
        check_gram_fits(self.n_features)
        self._X = X
        self._blocks = _blocks_of(X)
        self._named = {"y": y, "sample_weight": sample_weight, "offset": offset}
        # Lengths that are not known would cost a pass to learn, so equal counts of chunks are taken
        # for equal cuts until a task finds otherwise.
        self._trusts_counts = True
        self._columns = self._cut_columns()

    def read(self, fold: Any = None, like: Schema | None = None, name: str = "fold") -> Pass:
        """One pass. `fold` is one label, or one per row."""
        is_single = not is_dask(fold) and np.ndim(fold) == 0
        folds = [fold] * len(self._blocks) if is_single else self._cut(name, fold)
        try:
            return self._reduce(folds, like, self._digests(name, fold))
        except _CutElsewhere:
            if not self._trusts_counts:
                raise
        self._trusts_counts = False
        self._columns = self._cut_columns()
        return self.read(fold, like, name)

    def read_dealt(self, count: int, sizes: Sequence[int], rng: np.random.Generator) -> Pass:
        """One pass with shuffled folds: unless the rows are very many, those of data in memory."""
        check_gram_fits(self.n_features, n_folds=count)
        starts = np.cumsum([0, *sizes]).tolist()
        if starts[-1] > _MOST_ROWS_DEALT_AT_ONCE:
            seeds = rng.integers(2**63, size=len(sizes)).tolist()
            deals = [_Deal(None, count, *own) for own in zip(starts[:-1], seeds, strict=True)]
        else:
            labels = deal(rng.permutation(starts[-1]), count).astype(np.min_scalar_type(count))
            deals = [_Deal(own) for own in np.split(labels, starts[1:-1])]
        return self._reduce([own.for_rows for own in deals], None, {})

    def _digests(self, name: str, fold: Any) -> dict[str, list[Any]]:
        """Of the row labels of each argument, if several have any. Those of Dask data are lazy."""
        import dask

        arguments = {"X": self._X, **self._named, name: fold}
        lazy = {key: value for key, value in arguments.items() if is_dask_frame(value)}
        held = {key: value for key, value in arguments.items() if index_of(value) is not None}
        if len(lazy) + len(held) < 2:
            return {}
        digests = {key: list(map(dask.delayed(digest), _blocks_of(lazy[key]))) for key in lazy}
        return digests | {key: [digest(held[key])] for key in held}

    def _reduce(self, folds: Sequence[Any], like: Schema | None, digests: dict[str, Any]) -> Pass:
        import dask

        read = dask.delayed(_read_chunk)
        schema = dask.delayed(like, traverse=False)
        chunks = zip(self._blocks, *self._columns, folds, strict=True)
        level = [read(number, *chunk, schema) for number, chunk in enumerate(chunks)]
        while len(level) > 1:
            starts = range(0, len(level), _FAN_IN)
            level = [dask.delayed(_merge)(*level[start : start + _FAN_IN]) for start in starts]
        with blas_threads(1):  # Tasks on our own threads would lift each other's limits.
            made, digests = dask.compute(level[0], digests)
        check_digests(digests)
        return made

    @cached_property
    def _lengths(self) -> tuple[int, ...]:
        return _chunk_lengths(self._X)

    def _cut_columns(self) -> list[list[Any]]:
        return [self._cut(name, value) for name, value in self._named.items()]

    def _cut(self, name: str, value: Any) -> list[Any]:
        if value is None:
            return [None] * len(self._blocks)
        if name == "offset" and isinstance(value, Real):
            return [value] * len(self._blocks)
        if not is_dask(value):
            array = as_array(name, value)
            check_length(name, array, sum(self._lengths))
            # A frame or a series keeps its names and labels, for each task to compare.
            rows = getattr(value, "iloc", value if is_frame(value) else array)
            return [rows[a:b] for a, b in pairwise(np.cumsum([0, *self._lengths]).tolist())]
        if value.ndim == 0:
            raise ValueError(f"{name} must have one value per row, but is a scalar")
        blocks = _blocks_of(value)
        is_known = _has_lengths(value) and _has_lengths(self._X)
        if self._trusts_counts and len(blocks) == len(self._blocks) and not is_known:
            return blocks
        if not _has_lengths(value):
            value = value.copy() if hasattr(value, "chunks") else value.to_dask_array()
            value = value.compute_chunk_sizes()
        check_length(name, value, sum(self._lengths))
        return _blocks_of(value.rechunk({0: self._lengths}))


def _has_lengths(value: Any) -> bool:
    return hasattr(value, "chunks") and not np.isnan(value.shape[0])


def _chunk_lengths(X: Any) -> tuple[int, ...]:
    import dask

    if _has_lengths(X):
        return tuple(X.chunks[0])
    return dask.compute(*map(dask.delayed(len), _blocks_of(X)))


def _blocks_of(value: Any) -> list[Any]:
    """One lazy block of whole rows per chunk."""
    # Optimizing X and y apart would fuse what they share into each, and so compute it twice.
    if not hasattr(value, "chunks"):
        return list(value.to_delayed(optimize_graph=False))
    whole_rows = value.rechunk(dict.fromkeys(range(1, value.ndim), -1))
    return list(whole_rows.to_delayed(optimize_graph=False).ravel())


def _count_features(X: Any) -> int:
    if hasattr(X, "chunks"):
        if np.isnan(X.shape[1]):
            raise ValueError("X has an unknown number of columns; call X.compute_chunk_sizes()")
        return int(X.shape[1])
    count = 0
    for name, dtype in X.dtypes.items():
        is_categorical = dtype.name == "category"
        if is_categorical and X[name].cat.known:
            n_levels = len(dtype.categories)
            count += 1 if n_levels == 2 else n_levels
        elif is_categorical or dtype.kind in "OU":
            raise TypeError(
                f"X column {name!r} has levels that are unknown until all of it is read; "
                "call X.categorize() first"
            )
        else:
            count += 1
    return count


def _read_chunk(
    number: int,
    X: Any,
    y: Any,
    weights: Any,
    offset: Any,
    fold: Any,
    like: Schema | None,
) -> Pass:
    n_rows = X.shape[0]
    if any(np.shape(values)[:1] not in ((), (n_rows,)) for values in (y, weights, offset, fold)):
        raise _CutElsewhere(f"in chunk {number}: the data has changed since its rows were counted")
    try:
        if offset is not None:
            y = as_vector("y", y, n_rows) - Gaussian().encode_offset(offset, n_rows)
        if callable(fold):
            fold = fold(n_rows, weights)
        with blas_threads(1):  # Dask runs one task on each core.
            moments = by_fold.of_rows(X, y, weights, fold, like)
    except ValueError as error:
        raise ValueError(f"in chunk {number}: {error}") from None
    return Pass(moments, (0 if moments is None else sum(part.n_rows for part in moments.parts),))


def _merge(*passes: Pass) -> Pass:
    sizes = tuple(size for one in passes for size in one.sizes)
    return Pass(by_fold.merge(*(one.moments for one in passes)), sizes)
