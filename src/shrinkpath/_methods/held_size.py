"""One negative binomial size for a whole path, where the features are too many for one at each λ.

Many features can fit the overdispersion itself. The likeliest size then grows, which steepens the
loss and admits more features, so that the path leaps past its best models to an overfitted one.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from hashlib import blake2b

import numpy as np
from scipy import optimize

from shrinkpath._core import _native
from shrinkpath._data.observations import Observations
from shrinkpath._data.rows import Rows
from shrinkpath._data.sample import Sample
from shrinkpath._input.features import Features
from shrinkpath._methods.response import response_of_rows
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import FloatArray
from shrinkpath.families import Family, NegativeBinomial

# From rows, and batches of λ as shares of the first: the solutions in each batch, with their df.
Pilot = Callable[[Rows, FloatArray], Iterator[Solutions]]

# On five sparse signals with 2, 4 and 8 rows per feature, cross-validation with a size at each λ
# had 1.25, 1.15 and 1.09 times the squared error in β of a held size. With 0.2 it had over twice.
_ROWS_PER_FEATURE = 3

_MOST_ROUNDS = 4
_SETTLED = 2.0  # A round that moves the size by less than this ratio is the last.
_BATCHES = np.geomspace(1, 0.8**63, 64).reshape(-1, 4)  # Each λ is 0.8 of the last.
# A pilot stops once the left-out log-likelihood of all rows is this far below its best. On the way
# to a dense signal in 100 rows, it first fell by up to 30.
_CLEARLY_WORSE = 100.0
_STILL = 0.01  # It also stops once a batch changes that by less than this,
_CROWDED = 0.9  # or at this many parameters for each row, near interpolation.
_WIDE_CROWDED = 0.5  # Among more features than rows, a point beyond this could win by chance.
_LARGEST_MOVE = 30.0  # in a left-out η, which keeps its mean finite


def may_hold_size(data: Rows) -> bool:
    """Whether the size is free and the rows are few, even if all the features are penalized."""
    return data.family.is_profiled and data.n_rows < _ROWS_PER_FEATURE * data.n_features


def with_held_size(data: Rows, n_penalized: int, fit_intercept: bool, pilot: Pilot) -> Rows:
    """The same rows, with one size for all λ if they are few."""
    if data.n_rows >= _ROWS_PER_FEATURE * n_penalized:
        return data
    is_wide = data.n_rows <= n_penalized
    held = _HeldSize(data.features, data.observations, fit_intercept, pilot, is_wide)
    return Rows(data.features, replace(data.observations, held=held))


@dataclass(frozen=True, eq=False)
class _HeldSize:
    """The likeliest size at the point of a pilot path that best predicts rows left out singly.

    It is corrected for the df. On wide data that took one in twelve overdispersed samples for
    Poisson counts, so there it is the size of the left-out predictions themselves, which errs low.
    Each fold finds its own from its training rows.
    """

    features: Features
    observations: Observations
    fit_intercept: bool
    pilot: Pilot
    is_wide: bool
    _known: dict[bytes, Family] = field(default_factory=dict)

    def __call__(self, sample: Sample) -> Family:
        weights = np.zeros(len(self.observations))
        weights[slice(None) if sample.rows is None else sample.rows] = sample.shares
        key = blake2b(weights.tobytes()).digest()
        if key not in self._known:
            size = self._size(replace(self.observations, weights=weights), sample)
            self._known[key] = NegativeBinomial(size)
        return self._known[key]

    def _size(self, rows: Observations, sample: Sample) -> float:
        free = response_of_rows(rows, sample, self.fit_intercept)
        assert free.native is not None
        likelihood = _native.Loss(free.native)
        constant = 0.0 if free.intercept is None else free.intercept[0]
        likelihood.evaluate(np.zeros(len(sample)) + free.offset + free.shift + constant)
        size = likelihood.estimate
        for _ in range(_MOST_ROUNDS):
            fixed = Rows(self.features, replace(rows, family=NegativeBinomial(size)))
            eta = self._best_eta(fixed, likelihood)
            if eta is None:
                break
            likelihood.evaluate(eta)
            before, size = size, likelihood.estimate
            if max(before, size) <= _SETTLED * min(before, size):
                break
        return size

    def _best_eta(self, fixed: Rows, likelihood: _native.Loss) -> FloatArray | None:
        """The η that gives the size at the pilot's best point, unless its first is crowded."""
        sample, n = fixed.sample, fixed.n_rows
        loss = _native.Loss(fixed.family.native(sample.pick(fixed.observations.y), sample.shares))
        least, best = np.inf, None
        for points in self.pilot(fixed, _BATCHES):
            assert points.df is not None
            etas = fixed.linear_predictor(points, sample.rows)
            values = []
            for eta, count in zip(etas.T, points.df + self.fit_intercept, strict=True):
                if count > n * (_WIDE_CROWDED if self.is_wide else _CROWDED):
                    return best
                left_out, corrected = _without_own_pull(loss, eta.copy(), count)
                values.append(n * likelihood.evaluate(left_out)[0])
                if values[-1] < least:
                    least, best = values[-1], left_out if self.is_wide else corrected
            if values[-1] > least + _CLEARLY_WORSE or np.ptp(values) < _STILL:
                break
        return best


def _without_own_pull(
    loss: _native.Loss, eta: FloatArray, n_parameters: float
) -> tuple[FloatArray, FloatArray]:
    """About each row's η in a fit without it, and the η whose residual has the noise's variance.

    With r its residual and h its curvature, a row pulls its own η by c·r and has the leverage
    h·c/(1 + h·c), where c is xᵀH⁻¹x for the other rows' Hessian H. One c is taken for all rows:
    the one whose leverages add up to the number of parameters. Leaving a row out multiplies its
    residual by 1 + h·c. The root of that corrects it, as RSS/(n − df) does for least squares.
    """
    residual = loss.evaluate(eta)[1]
    curvature = loss.curvature()
    if not 0 < n_parameters < np.count_nonzero(curvature):
        return eta, eta

    def excess(log_c: float) -> float:
        return float(len(eta) - np.sum(1 / (1 + curvature * np.exp(log_c))) - n_parameters)

    low = np.log(n_parameters / curvature.sum()) - 1
    high = low + 200
    c = np.exp(optimize.brentq(excess, low, high) if excess(high) > 0 else high)
    pull = np.clip(c * residual, -_LARGEST_MOVE, _LARGEST_MOVE)
    return eta - pull, eta - pull / (1 + np.sqrt(1 + curvature * c))
