"""Whole groups of rows, dealt to folds."""

from itertools import pairwise

import numpy as np

from shrinkpath._types import FloatArray, IndexArray

_MOVABLE = 200  # groups that may be exchanged, which bounds the work however many there are
_ROUNDING = 1e-6  # a smaller gain, relative to the groups' squared loads, is none


def deal_by_size(sizes: IndexArray, count: int, rng: np.random.Generator) -> IndexArray:
    """Each group's fold: largest first, back and forth over the folds, which evens their sizes."""
    order = rng.permutation(len(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")]
    turn = np.arange(len(sizes)) % (2 * count)
    fold_of_group = np.empty(len(sizes), dtype=np.int64)
    fold_of_group[order] = np.minimum(turn, 2 * count - 1 - turn)
    return fold_of_group


def deal_by_strata(table: IndexArray, count: int, rng: np.random.Generator) -> IndexArray:
    """Each group's fold, from its number of rows in each stratum, shape (groups, strata).

    With nₖₛ of the Nₛ rows of stratum s in fold k, the imbalance is Σ (nₖₛ/Nₛ)²/Nₛ: the rarer a
    stratum, the more its shares count. Largest first, each group goes where it adds least.
    Exchanges between the folds then lessen it further.
    """
    table = np.column_stack([table, table.sum(axis=1)])  # The sizes keep any fold from being empty.
    loads = table / np.maximum(table.sum(axis=0), 1) ** 1.5
    squares = np.vecdot(loads, loads)
    order = rng.permutation(np.flatnonzero(squares))
    order = order[np.lexsort([*table[order].T, -squares[order]])]
    changes = np.flatnonzero(np.diff(table[order], axis=0).any(axis=1)) + 1

    fold_of_group = np.zeros(len(table), dtype=np.int64)
    fold_loads = np.zeros((count, table.shape[1]))
    for start, stop in pairwise([0, *changes.tolist(), len(order)]):
        alike = order[start:stop]
        load = loads[alike[0]]
        taken = _fill(fold_loads @ load / squares[alike[0]], len(alike))
        fold_of_group[alike] = np.repeat(np.arange(count), taken)
        fold_loads += np.outer(taken, load)
    movable = rng.permutation(order)[:_MOVABLE]
    fold_of_group[movable] = _exchange(loads[movable], fold_of_group[movable], fold_loads)
    return fold_of_group


def _exchange(loads: FloatArray, folds: IndexArray, fold_loads: FloatArray) -> IndexArray:
    """Swap two groups, or move one, for as long as that lessens the imbalance."""
    n_groups = len(loads)
    count = len(fold_loads)
    # To move a group is to swap it with an empty one, of which each fold has one.
    loads = np.vstack([loads, np.zeros((count, loads.shape[1]))])
    folds = np.r_[folds, np.arange(count)]
    squares = np.vecdot(loads, loads)
    has_changed = True
    while has_changed:
        has_changed = False
        for fold in np.unique(folds[:n_groups]):
            own = np.flatnonzero(folds[:n_groups] == fold)
            # Half the change, if loads d = own − other cross a gap g between folds, is d·(d + g).
            gaps = fold_loads[folds] - fold_loads[fold]
            change = loads[own] @ (gaps - 2 * loads).T + squares[own, None]
            change += squares - np.vecdot(loads, gaps)
            i, j = divmod(int(change.argmin()), len(loads))
            if change[i, j] < -_ROUNDING * (squares[own[i]] + squares[j]):
                fold_loads[[fold, folds[j]]] += np.outer([-1, 1], loads[own[i]] - loads[j])
                folds[own[i]] = folds[j]
                folds[j] = fold if j < n_groups else folds[j]
                has_changed = True
    return folds[:n_groups]


def _fill(levels: FloatArray, n_units: int) -> IndexArray:
    """How many units each level takes, if one after another goes to the lowest and adds 1 to it."""
    surface = np.min((n_units + np.sort(levels).cumsum()) / np.arange(1, len(levels) + 1))
    taken = np.maximum(surface - levels, 0).astype(np.int64)
    taken[np.argsort(levels + taken, kind="stable")[: n_units - taken.sum()]] += 1
    return taken
