"""The moments of each fold's training rows, merged from those of the other folds.

Nothing is subtracted, since that would turn a constant column into noise.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from math import isqrt
from typing import NamedTuple

import numpy as np

from shrinkpath._core.threads import run_jobs
from shrinkpath._data.folds import Fold
from shrinkpath._data.moments.columns import CrossMoments, cross_moments
from shrinkpath._data.sample import Sample
from shrinkpath._input.features import Features
from shrinkpath._types import FloatArray, IndexArray

_ROWS_PER_MERGE = 20  # Merging one set of moments costs about as much as reading so many rows.
_FEW_FOLDS = 20  # Up to so many are merged one by one.
_LEAST_BUNDLES = 10  # With fewer, a fold would read much of X again anyway.
_MOST_ELEMENTS = 2**27  # of all the bundles' moments together: 1 GiB

# The moments of a fold's training rows, and of its held-out rows if they came for free.
FoldMoments = tuple[CrossMoments, CrossMoments | None]


def fold_moments(
    features: Features,
    y: FloatArray,
    weights: FloatArray | None,
    folds: Sequence[Fold],
    n_threads: int,
) -> list[Callable[[], FoldMoments]]:
    """One job per fold. All together cost one more pass over X, if the folds partition its rows.

    Many folds are gathered in bundles, so that a fold reads only the other rows of its own.
    """
    n_rows = features.n_rows
    count = len(folds)

    def moments_of(rows: IndexArray) -> CrossMoments:
        return cross_moments(features, y, Sample.of(n_rows, weights, rows))

    def held_out_by(numbers: Iterable[int]) -> CrossMoments:
        return moments_of(np.concatenate([folds[k].test for k in numbers]))

    def directly(k: int) -> FoldMoments:
        return moments_of(folds[k].train), None

    def by_merging(k: int) -> FoldMoments:
        own = k % n_bundles
        others = parts[:own] + parts[own + 1 :]
        mates = [mate for mate in bundles[own] if mate != k]
        if mates:
            return CrossMoments.merge([*others, held_out_by(mates)]), None
        return CrossMoments.merge(others), parts[own]

    affordable = n_rows // _ROWS_PER_MERGE
    worthwhile = min(affordable, max(isqrt(affordable), _FEW_FOLDS))
    n_bundles = min(count, worthwhile, _MOST_ELEMENTS // features.n_features**2)
    if n_bundles < min(count, _LEAST_BUNDLES) or not _is_partition(folds, n_rows):
        return [partial(directly, k) for k in range(count)]
    bundles = [range(first, count, n_bundles) for first in range(n_bundles)]
    parts = run_jobs([partial(held_out_by, bundle) for bundle in bundles], n_threads)
    return [partial(by_merging, k) for k in range(count)]


def _is_partition(folds: Sequence[Fold], n_rows: int) -> bool:
    if any(fold.listed_train is not None for fold in folds):
        return False
    held_out = np.concatenate([fold.test for fold in folds])
    return bool((np.bincount(held_out, minlength=n_rows) == 1).all())


class MomentFold(NamedTuple):
    """A fold that is known only by its moments."""

    train: Callable[[], CrossMoments]
    test: CrossMoments


def moment_folds(parts: Sequence[CrossMoments], n_folds: int) -> list[MomentFold]:
    """Each of the first parts against all others. Merged runs of √K parts make that K√K merges."""
    length = isqrt(len(parts)) if len(parts) > _FEW_FOLDS else 1
    runs = [CrossMoments.merge(parts[k : k + length]) for k in range(0, len(parts), length)]

    def without(k: int) -> CrossMoments:
        own = k // length
        beside = [*parts[own * length : k], *parts[k + 1 : (own + 1) * length]]
        return CrossMoments.merge([*runs[:own], *beside, *runs[own + 1 :]])

    return [MomentFold(partial(without, k), parts[k]) for k in range(n_folds)]
