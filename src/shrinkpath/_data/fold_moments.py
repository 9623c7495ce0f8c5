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
from shrinkpath._data.observations import Observations
from shrinkpath._data.sample import Sample
from shrinkpath._input.features import Features
from shrinkpath._types import IndexArray

_ROWS_PER_MERGE = 20  # Merging one set of moments costs about as much as reading so many rows.
_FEW_FOLDS = 20  # Up to so many are merged one by one.
_LEAST_BUNDLES = 10  # With fewer, a fold would read much of X again anyway.
_MOST_ELEMENTS = 2**27  # of all the bundles' moments together: 1 GiB

# The moments of a fold's training rows, and of its held-out rows if they came for free.
_Sides = tuple[CrossMoments, CrossMoments | None]
FoldJob = Callable[[], _Sides]
_OfBundle = Callable[[Iterable[int]], CrossMoments]  # from the numbers of some folds


class MomentFold(NamedTuple):
    """A fold that is known only by its moments."""

    job: FoldJob
    test: CrossMoments


def fold_moments(
    features: Features, rows: Observations, folds: Sequence[Fold], n_threads: int
) -> list[FoldJob]:
    """One job per fold. All together cost one more pass over X, if the folds partition its rows."""
    y = rows.target
    count = len(folds)

    def moments_of(numbers: IndexArray) -> CrossMoments:
        return cross_moments(features, y, Sample.of(len(rows), rows.weights, numbers))

    def held_out_by(bundle: Iterable[int]) -> CrossMoments:
        return moments_of(np.concatenate([folds[k].test for k in bundle]))

    def directly(fold: Fold) -> _Sides:
        return moments_of(fold.train), None

    affordable = len(rows) // _ROWS_PER_MERGE
    worthwhile = min(affordable, max(isqrt(affordable), _FEW_FOLDS))
    n_bundles = min(count, worthwhile, _MOST_ELEMENTS // features.n_features**2)
    if n_bundles < min(count, _LEAST_BUNDLES) or not _is_partition(folds, len(rows)):
        return [partial(directly, fold) for fold in folds]
    return _by_merging(held_out_by, count, n_bundles, n_threads)


def moment_folds(parts: Sequence[CrossMoments], n_folds: int) -> list[MomentFold]:
    """Each of the first parts against all others. √K bundles of K parts make that K√K merges."""
    count = len(parts)
    n_bundles = isqrt(count) if count > _FEW_FOLDS else count
    jobs = _by_merging(lambda own: CrossMoments.merge([parts[k] for k in own]), count, n_bundles)
    return list(map(MomentFold, jobs, parts[:n_folds]))


def _by_merging(
    held_out_by: _OfBundle, count: int, n_bundles: int, n_threads: int = 1
) -> list[FoldJob]:
    """Folds are gathered in bundles. Each trains on the other bundles and the rest of its own."""
    bundles = [range(first, count, n_bundles) for first in range(n_bundles)]
    parts = run_jobs([partial(held_out_by, bundle) for bundle in bundles], n_threads)

    def without(k: int) -> _Sides:
        own = k % n_bundles
        others = parts[:own] + parts[own + 1 :]
        mates = [mate for mate in bundles[own] if mate != k]
        if mates:
            return CrossMoments.merge([*others, held_out_by(mates)]), None
        return CrossMoments.merge(others), parts[own]

    return [partial(without, k) for k in range(count)]


def _is_partition(folds: Sequence[Fold], n_rows: int) -> bool:
    if any(fold.listed_train is not None for fold in folds):
        return False
    held_out = np.concatenate([fold.test for fold in folds])
    return bool((np.bincount(held_out, minlength=n_rows) == 1).all())
