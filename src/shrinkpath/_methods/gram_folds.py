"""Cross-validation from moments: all the folds together cost one more pass over X."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from math import isqrt

import numpy as np

from shrinkpath._core.threads import run_jobs
from shrinkpath._input.features import Features
from shrinkpath._input.moments import CrossMoments, Sample, cross_moments
from shrinkpath._results.problem import Fold, residual_variance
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
    """One job per fold. Training moments are merged from the other folds' where that is cheaper.

    Many folds are gathered in bundles, so that a fold reads only the other rows of its own.
    """
    n_rows, count = features.n_rows, len(folds)

    def moments_of(rows: IndexArray) -> CrossMoments:
        return cross_moments(features, y, Sample.of(n_rows, weights, rows))

    def held_out_by(numbers: Iterable[int]) -> CrossMoments:
        return moments_of(np.concatenate([folds[k].test for k in numbers]))

    def directly(k: int) -> FoldMoments:
        return moments_of(folds[k].train), None

    def by_merging(k: int) -> FoldMoments:
        own = k % n_bundles
        others = parts[:own] + parts[own + 1 :]
        if mates := [mate for mate in bundles[own] if mate != k]:
            return CrossMoments.merge([*others, held_out_by(mates)]), None
        return CrossMoments.merge(others), parts[own]

    # Merging one set of moments costs about as much as reading 20 rows.
    worthwhile = min(n_rows // 20, max(isqrt(n_rows // 20), 20))
    n_bundles = min(count, worthwhile, 2**27 // features.n_features**2)
    if n_bundles < min(count, 10) or not _is_partition(folds, n_rows):
        return [partial(directly, k) for k in range(count)]
    bundles = [range(first, count, n_bundles) for first in range(n_bundles)]
    parts = run_jobs([partial(held_out_by, bundle) for bundle in bundles], n_threads)
    return [partial(by_merging, k) for k in range(count)]


def _is_partition(folds: Sequence[Fold], n_rows: int) -> bool:
    if any(fold.listed_train is not None for fold in folds):
        return False
    held_out = np.concatenate([fold.test for fold in folds])
    return bool((np.bincount(held_out, minlength=n_rows) == 1).all())


def squared_error(
    solutions: Solutions, held_out: CrossMoments | None, n_rows: int
) -> FloatArray | None:
    """The mean of (y − b₀ − xᵀβ)² on `n_rows` rows, from their moments.

    None where predicting the rows is cheaper, or where the quadratic form would lose digits.
    """
    if held_out is None or n_rows < len(held_out.covariance):
        return None
    if (variance := residual_variance(solutions, held_out.covariance)) is None:
        return None
    mean = held_out.columns.mean
    fitted = solutions.coefficients.dot(mean[None, :-1])[0] + solutions.intercept
    return variance + (mean[-1] - fitted) ** 2
