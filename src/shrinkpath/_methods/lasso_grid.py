"""The automatic grid of λ: where it starts, and how far down it must go to hold the best model."""

from math import exp, log, prod, sqrt

import numpy as np

from shrinkpath._core import lapack
from shrinkpath._input.source import Rows, Source
from shrinkpath._methods.degrees_of_freedom import column_gram
from shrinkpath._methods.elastic_net import ElasticNetSolver, Remainder, Saturation
from shrinkpath._methods.groups import group_weights
from shrinkpath._results.solutions import Solutions
from shrinkpath._types import FloatArray

_LEAST_L1_RATIO = 1e-3
_RIDGE_L1_RATIO = 0.01  # below this, the count of features says nothing of a fit's freedom
_SATURATED = 0.999  # the deviance ratio at which a likelihood's grid may end

# A fit interpolates if it has this many features per row, or leaves this share of the deviance.
# Moments have no rows to finish from, so they stop sooner.
_CROWDED, _EXACT, _EXACT_OF_MOMENTS = 0.75, 1e-15, 1e-11

# A ridge is still strong at these shares of a column's curvature. Wide data needs more of one.
_STRONG_TALL_RIDGE, _STRONG_WIDE_RIDGE = 0.1, 1.0

# A correlation counts if it is this many standard errors above the largest that noise would give.
_SIGNIFICANT = 2.0

# GCV is still falling if halving λ multiplies it by no more than the first, and by no more than
# exp(−second/n), which its noise does not reach. It counts up to the third's features per row.
# On simulated sparse signals these left a grid alone while its best error was within 20% of any.
_FALLING, _FALLING_EVIDENCE, _GCV_CROWDED = 0.75, 25.0, 0.5

# Columns with a pivot between these hide their effect from a grid that ends at 1e-4. Up to so many
# columns, looking for one adds a few percent to a path. The fit at λ = 0 must lower GCV this far.
_DEPENDENT_PIVOT, _COLLINEAR_PIVOT, _MOST_SEARCHED, _CLEARLY_BETTER = 1e-13, 1e-6, 200, 0.95

# The search for the end takes steps of this ratio. The grid then goes further, so that the error
# curve turns inside it: less so on wide data, which soon interpolates.
_PROBE_STEP, _TALL_OVERSHOOT, _WIDE_OVERSHOOT = 0.25, 0.05, 0.25
_MOST_PROBES = 200


def solve_automatic_grid(
    solver: ElasticNetSolver,
    relative: FloatArray,
    max_nonzero: int | None,
    data: Rows | Source,
    may_stretch: bool,
) -> Solutions:
    """The path on `relative` times the first λ or, if that ends too soon, on a longer grid."""
    may_stretch &= len(relative) > 1
    grid, end = _first_grid(solver, relative, may_stretch), _GridEnd(solver, data)
    solutions = solver.solve(grid, max_nonzero, end.saturation)
    if not may_stretch:
        return solutions
    end.look_at_unpenalized_fit(solver, solutions)
    if not end.is_too_soon(solver, solutions):
        return solutions

    prober, lam = _restarted(solver), grid[-1]
    prober.start_from(solutions.point(len(solutions) - 1))
    for _ in range(_MOST_PROBES):
        lam *= _PROBE_STEP
        probed = prober.solve(np.array([2 * lam, 1.5 * lam, lam]), max_nonzero, end.saturation)
        if not end.is_too_soon(prober, probed):
            break
    lam *= _WIDE_OVERSHOOT if end.is_wide else _TALL_OVERSHOOT
    grid = np.geomspace(grid[0], lam, len(grid))
    return _restarted(solver).solve(grid, max_nonzero, end.saturation)


def _restarted(solver: ElasticNetSolver) -> ElasticNetSolver:
    return ElasticNetSolver(solver.design, solver.response, solver.settings)


def _first_grid(solver: ElasticNetSolver, relative: FloatArray, may_stretch: bool) -> FloatArray:
    l1_ratio = solver.settings.l1_ratio
    # If nothing can enter, every λ gives the same fit.
    start = solver.largest_lambda / max(l1_ratio, _LEAST_L1_RATIO) or 1.0
    is_ridge = may_stretch and l1_ratio < _RIDGE_L1_RATIO
    if is_ridge and (factor := _typical(solver, solver.penalty.l2_factor)):
        # That start scales with y, but a ridge's effect does not: go on until the ridge is slight.
        slight = 10 * relative[-1] / factor
        if slight < start * relative[-1]:
            return np.geomspace(start, slight, len(relative))
    return start * relative


def _typical(solver: ElasticNetSolver, factors: FloatArray) -> float:
    """The median of the penalized features' factors, or 0 if there are none.

    Where the user has given most features a factor below 1, it is that of the ordinary ones.
    """
    usable, given = np.isfinite(factors) & (factors > 0), solver.settings.penalty_factor
    if given is not None and usable.any():
        usable &= given >= min(given[usable].max(), 1.0) / 100
    kept = factors[usable]
    return float(np.partition(kept, len(kept) // 2)[len(kept) // 2]) if kept.size else 0.0


class _GridEnd:
    """When a path has gone far enough, and when it has not."""

    def __init__(self, solver: ElasticNetSolver, data: Rows | Source) -> None:
        family, sample = solver.response.family, solver.design.sample
        self.n_rows = data.n_rows if sample is None else len(sample)
        self.effective_rows = self.n_rows if sample is None else 1 / (sample.shares @ sample.shares)
        self.has_rows = isinstance(data, Rows)
        self.least_ratio = -np.inf  # of the deviance that the last point must explain
        self.exact = _EXACT if self.has_rows else _EXACT_OF_MOMENTS
        self.is_wide = self.n_rows < data.n_features
        self.knows_residuals = isinstance(data, Rows) or data.ledger.knows_residuals
        self.has_hard_labels, self.saturation = False, Saturation()
        if family is not None:
            assert isinstance(data, Rows)
            self.has_hard_labels = family.has_hard_labels(data.observations.y)
            n_nonzero = 0 if self.has_hard_labels else self.n_rows // 2
            self.saturation = Saturation(_SATURATED, n_nonzero)

    def look_at_unpenalized_fit(self, solver: ElasticNetSolver, solutions: Solutions) -> None:
        """Nearly collinear columns can hide much of the signal from every gradient. If the fit
        at λ = 0 is then clearly better than the last point, the grid must come close to it."""
        design, last = solver.design, len(solutions) - 1
        (usable,) = np.nonzero(design.gain)
        is_small = 1 < len(usable) <= min(_MOST_SEARCHED, self.n_rows // 2)
        if not (is_small and self.has_rows) or solutions.stop_reason or solutions.separated:
            return
        crowding = self._crowding(solutions, last)
        if crowding >= len(usable) / self.n_rows and solver.settings.l1_ratio == 1:
            return
        gram = column_gram(design, usable, solver.settings.fit_intercept)
        factor = lapack.pivoted_cholesky(gram, _DEPENDENT_PIVOT, overwrite=True)[0]
        if factor.diagonal().min() ** 2 > _COLLINEAR_PIVOT:
            return
        free = _restarted(solver).solve(np.zeros(1))
        unexplained = 1 - free.deviance_ratio[0]
        room = (1 - crowding) / (1 - len(usable) / self.n_rows)
        falling = min(_CLEARLY_BETTER, exp(-_FALLING_EVIDENCE / self.n_rows))
        goal = falling * (1 - solutions.deviance_ratio[last])
        if free.converged[0] and unexplained * room**2 < goal:
            self.least_ratio = 1 - unexplained * (1 + len(usable) / self.n_rows)

    def is_too_soon(self, solver: ElasticNetSolver, solutions: Solutions) -> bool:
        """Whether a better model may lie below the last of these points, the solver's latest."""
        if solutions.stop_reason or solutions.separated or solver.largest_lambda == 0:
            return False
        if 1 - solutions.deviance_ratio[-1] <= self.exact and self.knows_residuals:
            return False
        if solutions.deviance_ratio[-1] < self.least_ratio:
            return True
        lam, left = float(solutions.index[-1]), solver.remainder()
        if self._has_strong_ridge(solver, lam, left):
            return True
        if not self.knows_residuals:
            return False
        if self._leaves_signal(solver, lam, left):
            is_ridge = solver.settings.l1_ratio < _RIDGE_L1_RATIO
            return is_ridge or self._crowding(solutions, len(solutions) - 1) <= _CROWDED
        return not self.has_hard_labels and self._has_falling_gcv(solutions)

    def _has_strong_ridge(self, solver: ElasticNetSolver, lam: float, left: Remainder) -> bool:
        ridge = lam * (1 - solver.settings.l1_ratio)
        ridge = ridge and ridge * _typical(solver, solver.penalty.l2_factor)
        strong = _STRONG_WIDE_RIDGE if self.is_wide else _STRONG_TALL_RIDGE
        return ridge > strong * max(left.mean_curvature, 1)

    def _leaves_signal(self, solver: ElasticNetSolver, lam: float, left: Remainder) -> bool:
        """Whether the penalty holds back more of a correlation than noise could give."""
        n_outputs = prod(solver.response.output_shape)
        # Near separation the residuals vanish, but the noise in new rows does not.
        noise = max(left.residual_rms, self.has_hard_labels * sqrt(left.mean_curvature))
        largest_by_chance = sqrt(2 * log(len(solver.penalty.gain) * n_outputs))
        level = (largest_by_chance + _SIGNIFICANT) * noise / sqrt(self.effective_rows)
        return max(left.largest_pull, self._threshold(solver, lam, n_outputs)) > level

    def _has_falling_gcv(self, solutions: Solutions) -> bool:
        grid, last = solutions.index, len(solutions) - 1
        earlier = max(int(np.count_nonzero(grid >= 2 * grid[last])) - 1, 0)
        falling = min(_FALLING, exp(-_FALLING_EVIDENCE / self.n_rows))
        halvings = log(grid[earlier] / grid[last], 2)
        goal = (1 - solutions.deviance_ratio[earlier]) * falling**halvings
        unexplained = 1 - solutions.deviance_ratio[last]
        if unexplained >= goal or (crowding := self._crowding(solutions, last)) > _GCV_CROWDED:
            return False
        room = (1 - self._crowding(solutions, earlier)) / (1 - crowding)
        return bool(unexplained * room**2 < goal)

    def _crowding(self, solutions: Solutions, i: int) -> float:
        """Features per row at point i."""
        coef = solutions.coefficients.row(i)
        return np.count_nonzero(coef.reshape(len(coef), -1).any(axis=1)) / self.n_rows

    def _threshold(self, solver: ElasticNetSolver, lam: float, n_outputs: int) -> float:
        """The gradient that an ordinary feature needs to enter, if the user's factors differ."""
        settings = solver.settings
        if settings.penalty_factor is None:
            return 0.0
        factor = _typical(solver, solver.penalty.l1_factor / group_weights(settings.groups))
        sharing = 1 if settings.groups is None else n_outputs
        return float(lam * settings.l1_ratio * factor / np.sqrt(sharing))
