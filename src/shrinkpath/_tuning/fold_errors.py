"""From the folds' scores to their mean and its standard error."""

from collections.abc import Callable, Sequence

import numpy as np

from shrinkpath._data.folds import Fold
from shrinkpath._data.observations import Observations
from shrinkpath._types import FloatArray, IndexArray

_JACKKNIFE_GROUPS = 20


def count_repeats(tests: Sequence[IndexArray]) -> float:
    """Σcᵢ²/Σcᵢ, where row i is in cᵢ of the test sets: 1 if they are disjoint, R for R repeats.

    If the rows' losses are independent, the mean over K test sets of one size has the variance of
    the mean over K/R disjoint ones.
    """
    times = np.bincount(np.concatenate(tests))
    return float(times @ times / times.sum())


def summarize(
    fold_scores: FloatArray, weights: FloatArray, repeats: float = 1.0
) -> tuple[FloatArray, FloatArray]:
    """The weighted mean of the fold scores, and its standard error (0 for a single fold)."""
    fold_scores = fold_scores[weights > 0]
    weights = weights[weights > 0]
    shares = weights / weights.sum()
    with np.errstate(invalid="ignore", over="ignore"):
        mean = np.tensordot(shares, fold_scores, 1)
        variance = np.tensordot(shares, (fold_scores - mean) ** 2, 1)
    spare = len(weights) / repeats - 1
    return mean, np.sqrt(np.where(np.isnan(variance), np.inf, variance) / (max(spare, 0) or 1))


def jackknife(
    folds: Sequence[Fold], score_of: Callable[[IndexArray], FloatArray | None]
) -> FloatArray | None:
    """The standard error of a score of all held-out rows together, or None if there is none.

    `score_of` takes places among the joined test sets. Rows that are held out by the same folds are
    left out together, and every copy of a row with them.
    """
    held_out = np.concatenate([fold.test for fold in folds])
    keys = np.sort(np.random.default_rng(0).random(len(folds)))
    key_of_row = np.bincount(held_out, np.repeat(keys, [len(fold.test) for fold in folds]))
    group = np.unique(key_of_row[held_out], return_inverse=True)[1] % _JACKKNIFE_GROUPS
    n_groups = group.max() + 1
    rests = (np.flatnonzero(group != g) for g in range(n_groups) if n_groups > 1)
    scores = [score for score in map(score_of, rests) if score is not None]
    return np.std(scores, axis=0) * np.sqrt(n_groups - 1) if scores else None


def foreseeable_rows(rows: Observations, folds: Sequence[Fold]) -> list[IndexArray]:
    """Each fold's test rows, less those with an outcome that its training rows never show.

    No λ predicts such a row, so its loss tells nothing about λ. But if nothing is left to predict
    without them, they are all the evidence there is, and stay.
    """
    tests = [fold.test for fold in folds]
    shows = rows.family.outcomes(rows.y)
    if shows is None:
        return tests
    if rows.weights is not None:
        shows &= rows.weights > 0
    totals = np.count_nonzero(shows, axis=1)
    kept = []
    for fold in folds:
        held_out = shows.take(fold.test, axis=1)
        if fold.listed_train is None:
            absent = np.count_nonzero(held_out, axis=1) == totals
        else:
            absent = ~shows.take(fold.listed_train, axis=1).any(axis=1)
        kept.append(fold.test[~held_out[absent].any(axis=0)] if absent.any() else fold.test)
    if sum(map(len, kept)) == sum(map(len, tests)):
        return tests
    left = shows[:, np.concatenate(kept)].any(axis=1)
    return kept if left.sum() >= min(len(shows), 2) else tests
