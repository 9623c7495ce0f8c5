"""Every form of `folds`, turned into (train, test) row numbers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from shrinkpath._data.group_folds import deal_by_size, deal_by_strata
from shrinkpath._data.observations import Observations
from shrinkpath._input.arrays import as_array
from shrinkpath._input.labels import (
    as_labels,
    deal,
    distinct_labels,
    fold_generator,
    members_by_code,
)
from shrinkpath._input.options import as_count
from shrinkpath._types import IndexArray

DEFAULT_FOLDS = 10

# From a count of folds to a label for each row, where −1 always trains.
_Pattern = Callable[[int], IndexArray]


@dataclass(frozen=True, eq=False)
class Fold:
    """Row numbers. Both sides have positive weight."""

    test: IndexArray
    n_rows: int
    listed_train: IndexArray | None = None  # None is all the other rows

    @property
    def train(self) -> IndexArray:
        """Made on demand, because those of n folds together would take n² numbers."""
        if self.listed_train is None:
            return np.delete(np.arange(self.n_rows), self.test)
        return self.listed_train

    @property
    def n_train(self) -> int:
        listed = self.listed_train
        return self.n_rows - len(self.test) if listed is None else len(listed)


def make_folds(
    rows: Observations, folds: Any, groups: Any, seed: Any, pattern: _Pattern | None = None
) -> list[Fold]:
    """The folds whose held-out rows have some weight. A `pattern` takes the place of a shuffle."""
    n_rows = len(rows)
    rows.row_labels.including(folds=folds, groups=groups)
    codes = None if groups is None else label_codes("groups", groups, n_rows)
    if isinstance(folds, Integral):
        count = as_count("folds", folds, low=2)
        made = _from_labels(_deal(rows, count, codes, seed, pattern))
    elif isinstance(folds, str | float) or not (hasattr(folds, "split") or np.iterable(folds)):
        raise TypeError(
            "folds must be a count, one label per row, a splitter or (train, test) pairs, "
            f"not {folds!r}"
        )
    elif hasattr(folds, "split"):
        strata = rows.family.fold_strata(rows.y)
        splits = folds.split(np.empty((n_rows, 1)), rows.y if strata is None else strata, codes)
        made = _from_pairs(splits, n_rows)
    else:
        listed = folds if hasattr(folds, "shape") else list(folds)
        first = next(iter(listed), None)
        if isinstance(first, tuple | list | np.ndarray) and len(first) == 2:
            made = _from_pairs(listed, n_rows)
        else:
            made = _from_labels(label_codes("folds", listed, n_rows))
    if codes is not None:
        _check_groups_intact(made, codes)
    return _with_weight(made, rows)


def label_codes(name: str, labels: Any, n_rows: int) -> IndexArray:
    """One label of any type per row, as 0, 1, ... in sorted order."""
    return distinct_labels(name, as_labels(name, labels, n_rows))[1]


def _deal(
    rows: Observations, count: int, groups: IndexArray | None, seed: Any, pattern: _Pattern | None
) -> IndexArray:
    """A fold label per row: shuffled and dealt in turn, stratum by stratum, or whole groups."""
    if groups is not None:
        return _deal_groups(rows, groups, count, seed)
    weighted = np.arange(len(rows)) if rows.weights is None else np.flatnonzero(rows.weights)
    rng = fold_generator(count, len(weighted), seed)
    if pattern is not None:
        return pattern(count)
    order = rng.permutation(len(weighted))
    strata = rows.family.fold_strata(rows.y)
    if strata is not None:
        order = order[np.argsort(strata[weighted[order]], kind="stable")]
    labels = np.arange(len(rows)) % count
    labels[weighted] = deal(order, count)
    return labels


def _deal_groups(rows: Observations, groups: IndexArray, count: int, seed: Any) -> IndexArray:
    sizes = np.bincount(groups)
    strata = rows.family.fold_strata(rows.y)
    rng = fold_generator(count, len(sizes), seed, "distinct groups")
    if strata is None:
        return deal_by_size(sizes, count, rng)[groups]
    width = strata.max() + 1
    cells = groups * width + strata
    cells = cells if rows.weights is None else cells[rows.weights > 0]
    table = np.bincount(cells, minlength=len(sizes) * width).reshape(-1, width)
    return deal_by_strata(table, count, rng)[groups]


def _from_labels(labels: IndexArray) -> list[Fold]:
    """Rows with the label −1 are never held out."""
    return [Fold(test, len(labels)) for test in members_by_code(labels + 1)[1:]]


def _from_pairs(pairs: Iterable[Any], n_rows: int) -> list[Fold]:
    folds = []
    for number, pair in enumerate(pairs):
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise ValueError(f"folds: fold {number} is not a (train, test) pair")
        train, test = (_row_numbers(side, n_rows, number) for side in pair)
        is_split = (np.bincount(np.concatenate([train, test]), minlength=n_rows) == 1).all()
        folds.append(Fold(test, n_rows, None if is_split else train))
    return folds


def _row_numbers(side: Any, n_rows: int, number: int) -> IndexArray:
    rows = as_array("folds", side)
    if rows.dtype == np.bool_ and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    if rows.size == 0:
        raise ValueError(f"folds: fold {number} has an empty side")
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= n_rows:
        raise ValueError(f"folds: fold {number} must hold row numbers from 0 to {n_rows - 1}")
    rows = rows.astype(np.int64)
    return rows if (rows[1:] >= rows[:-1]).all() else np.sort(rows)


def _check_groups_intact(folds: list[Fold], groups: IndexArray) -> None:
    for number, fold in enumerate(folds):
        if np.isin(groups[fold.test], groups[fold.train]).any():
            raise ValueError(f"folds: fold {number} splits one of the groups")


def _with_weight(folds: list[Fold], rows: Observations) -> list[Fold]:
    def count_weighted(side: IndexArray) -> int:
        return len(side) if rows.weights is None else int(np.count_nonzero(rows.weights[side]))

    n_weighted = rows.n_weighted
    for number, fold in enumerate(folds):
        if fold.listed_train is None:
            n_train = n_weighted - count_weighted(fold.test)
        else:
            n_train = count_weighted(fold.listed_train)
        if n_train == 0:
            raise ValueError(f"folds: fold {number} leaves no weighted rows to train on")
    kept = [fold for fold in folds if count_weighted(fold.test)]
    if not kept:
        raise ValueError("folds holds out no rows that have weight")
    return kept
