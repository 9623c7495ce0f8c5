"""Which points a criterion may choose, where the fit nears interpolation or separation.

There the deviance falls to 0 whatever the truth, and the criteria with it. Points that use up to
half of the data's degrees of freedom are safe. Any other must beat them all despite a handicap.
"""

import numpy as np
from scipy.special import chdtri

from shrinkpath._types import BoolArray, FloatArray

# These were set by the test error of the chosen point, on simulated sparse and dense truths with
# 100 rows and 80 to 1000 features. A risk of 0.001 doubled it on nearly square, dense problems.
_RISK = 0.01
# Where the fit can interpolate, its last knots have a GCV too small by far more than chance.
_WIDE_RISK = 0.001
_WIDE_SHARE = 0.8  # of n: a large model must have won by this size
_DENSE_SHARE = 0.9  # and then may grow to this one
# Of log C(p, df), beside n log GCV. On simulated wide data with 0 to 300 true features, 1 left a
# sparse truth's refit far too large, and 2 left a dense and correlated truth's far too small.
_SEARCH_WEIGHT = 1.5


def gcv_contenders(score: FloatArray, spare: FloatArray, n: float, is_wide: bool) -> BoolArray:
    """The handicap is the upper confidence bound of a variance with `spare` degrees of freedom.

    The score has shape (L,), or (L, K) for the targets of a ridge path.
    """
    safe = _safe(n - spare, n)
    if safe.all():
        return safe
    with np.errstate(invalid="ignore", over="ignore"):
        if is_wide:
            k = n - spare
            winners = contenders(score * variance_bound(spare, _WIDE_RISK), score, k, n)
            is_dense = (winners & ~safe & (k <= _WIDE_SHARE * n)).any()
            return safe | (is_dense & winners & (k <= _DENSE_SHARE * n))
        cautious = (score.T * variance_bound(spare)).T
        return contenders(cautious, cautious, n - spare, n)


def refit_contenders(score: FloatArray, search: FloatArray, k: FloatArray, n: float) -> BoolArray:
    """Those no larger than the safe point with the best GCV once that is charged for the search.

    `search` is the log of the number of supports that each was chosen from, per residual. Features
    that were chosen for fitting noise lower a refit's GCV all the way to interpolation.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        charged = np.where(_safe(k, n), score * np.exp(_SEARCH_WEIGHT * search), np.inf)
    return _safe(k, n) & (k <= k[charged.argmin()])


def contenders(handicapped: FloatArray, score: FloatArray, k: FloatArray, n: float) -> BoolArray:
    """The safe points, and those whose handicapped score beats the `score` of all safe ones."""
    safe = _safe(k, n)
    return (safe | (handicapped < score[safe].min(axis=0)).T).T


def variance_bound(df: FloatArray | float, risk: float = _RISK) -> FloatArray:
    """The true variance is below this multiple of an estimate with df degrees of freedom."""
    df = np.maximum(df, 1e-3)  # The bound is already infinite there.
    with np.errstate(divide="ignore", over="ignore"):
        return df / chdtri(df, 1 - risk)


def small_sample_charge(k: FloatArray, n: float) -> FloatArray:
    """What AICc adds to AIC: 2k(k + 1)/(n − k − 1)."""
    spare = n - k - 1
    return np.where(spare > 0, 2 * k * (k + 1) / np.where(spare > 0, spare, 1), np.inf)


def _safe(k: FloatArray, n: float) -> BoolArray:
    """The smallest model of a path always is, since something must be chosen."""
    return k <= max(n / 2, k.min())
