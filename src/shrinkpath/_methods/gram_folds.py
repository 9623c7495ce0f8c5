"""Cross-validation from moments: all the folds together cost one more pass over X."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from shrinkpath._core.threads import run_jobs
from shrinkpath._input.features import Features
from shrinkpath._input.moments import CrossMoments, Sample, cross_moments
from shrinkpath._results.problem import Fold
from shrinkpath._results.solutions import Solutions
from shrinkpath._types import FloatArray, IndexArray

# The moments of a fold's training rows, and of its held-out rows if they came for free.
FoldMoments = tuple[CrossMoments, CrossMoments | None]


def fold_moments(
    features: Features,
    y: FloatArray,
    weights: FloatArray | None,
    folds: Sequence[Fold],
    n_threads: int,
) -> list[Callable[[], FoldMoments]]:
    """One job per fold. Training moments are merged from the other folds' where that is cheaper."""
    n_rows, count = features.n_rows, len(folds)

    def moments_of(rows: IndexArray) -> CrossMoments:
        return cross_moments(features, y, Sample.of(n_rows, weights, rows))

    def directly(k: int) -> FoldMoments:
        return moments_of(folds[k].train), None

    def by_merging(k: int) -> FoldMoments:
        return CrossMoments.merge(parts[:k] + parts[k + 1 :]), parts[k]

    memory = count * features.n_features**2
    if 20 * count > n_rows or memory > 2**27 or not _is_partition(folds, n_rows):
        return [partial(directly, k) for k in range(count)]
    parts = run_jobs([partial(moments_of, fold.test) for fold in folds], n_threads)
    return [partial(by_merging, k) for k in range(count)]


def _is_partition(folds: Sequence[Fold], n_rows: int) -> bool:
    def covers_once(*sides: IndexArray) -> bool:
        return bool((np.bincount(np.concatenate(sides), minlength=n_rows) == 1).all())

    return covers_once(*(fold.test for fold in folds)) and all(
        covers_once(fold.train, fold.test) for fold in folds
    )


def squared_error(
    solutions: Solutions, held_out: CrossMoments | None, n_rows: int
) -> FloatArray | None:
    """The mean of (y − b₀ − xᵀβ)² on `n_rows` rows, from their moments.

    None where predicting the rows is cheaper, or where the quadratic form would lose digits.
    """
    if held_out is None or n_rows < len(held_out.covariance):
        return None
    contrast = np.column_stack([-solutions.coefficients.to_dense(), np.ones(len(solutions))])
    variance = np.einsum("lj,lj->l", contrast @ held_out.covariance, contrast)
    error = variance + (contrast @ held_out.columns.mean - solutions.intercept) ** 2
    size = np.abs(contrast) @ np.sqrt(held_out.columns.variance)
    return error if (error > 1e-6 * size**2).all() else None
