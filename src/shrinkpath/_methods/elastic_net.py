"""One elastic-net path on one design: state the penalty, call the solver, convert the answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkpath._core import _native
from shrinkpath._core.threads import ROW_WORK, may_be_long
from shrinkpath._input.options import NO_LIMIT
from shrinkpath._methods.degrees_of_freedom import count_free
from shrinkpath._methods.design import Design
from shrinkpath._methods.groups import Blocks, group_weights
from shrinkpath._methods.response import Response
from shrinkpath._methods.separation import settle_separation
from shrinkpath._results.coefficients import SparseCoefficients
from shrinkpath._results.solutions import Solutions
from shrinkpath._types import FloatArray, IndexArray

_CONVERGED, _SEPARATED = 1, 2
_SET_OUTGROWN = 3


@dataclass(frozen=True, eq=False)
class Settings:
    """The checked options that define the objective and its certificate."""

    l1_ratio: float
    standardize: bool
    fit_intercept: bool  # also for a loss that ignores the intercept, since it centres the columns
    penalty_factor: FloatArray | None
    bounds: tuple[FloatArray, FloatArray] | None
    tol: float
    groups: IndexArray | None = None  # each feature's, known by its first feature

    @property
    def has_finite_bounds(self) -> bool:
        return any(np.isfinite(bound).any() for bound in self.bounds or ())


class Outgrown(Exception):
    """The solver gave up, as it was asked to, on a working set that another design suits better."""


class ElasticNetSolver:
    """Construction fits the unpenalized part, which tells where an automatic grid starts."""

    def __init__(
        self,
        design: Design,
        response: Response,
        settings: Settings,
        tick: Callable[[], object] | None = None,
    ) -> None:
        self.design, self.response, self.settings = design, response, settings
        left_out = design.gain == 0
        self._gain = np.where(left_out, 1.0, design.gain)
        spread = design.sd * self._gain
        unit = spread if settings.standardize else self._gain
        l1_factor = unit if settings.penalty_factor is None else unit * settings.penalty_factor
        l1_factor = np.where(left_out, np.inf, l1_factor)
        self.l2_factor = l1_factor * unit
        lower = upper = None
        if settings.bounds is not None:
            lower, upper = (bound / self._gain for bound in settings.bounds)
        l1_factor[self._redundant_twins()] = np.inf
        self._l1_factor, self._blocks = l1_factor, None
        if settings.groups is not None:
            l1_factor *= group_weights(settings.groups)
            self._blocks = Blocks.of(settings.groups, l1_factor)
        self._native = _native.PathSolver(
            design.native(),
            response.native,
            l1_ratio=settings.l1_ratio,
            l1_factor=l1_factor,
            l2_factor=self.l2_factor,
            lower=lower,
            upper=upper,
            spread=spread,
            intercept=response.intercept,
            null_products=design.products,
            saturated_loss=response.saturated_loss,
            response_size=response.size,
            tol=settings.tol,
            tick=tick,
            groups=self._blocks,
        )

    @property
    def largest_lambda(self) -> float:
        """The smallest λρ at which every penalized coefficient is zero."""
        return self._native.largest_lambda

    def start_from(self, start: Solutions) -> None:
        """Skip the path down to one known solution."""
        if not start.converged[0]:
            return
        coef = start.coefficients.row(0).reshape(len(self._gain), -1)
        intercept = start.intercept[0] - self.response.shift + self.design.centre @ coef
        if len(intercept) > 1 and self.response.family is not None:
            intercept -= intercept[-1]
        scaled = (coef / self._gain[:, None]).ravel()
        positions = np.flatnonzero(scaled) if self._blocks is None else self._blocks.positions(coef)
        self._native.jump(start.index[0], positions, scaled[positions], intercept)

    @may_be_long(lambda self: ROW_WORK * len(self.design.sample or ()))
    def solve(
        self,
        grid: FloatArray,
        max_nonzero: int | None = None,
        max_deviance_ratio: float = np.inf,
        largest_set: int | None = None,
    ) -> Solutions:
        """Raises `Outgrown` if the working set needs more than `largest_set` variables."""
        most = NO_LIMIT if max_nonzero is None else max_nonzero
        *found, stop = self._native.solve(grid, most, largest_set or NO_LIMIT, max_deviance_ratio)
        if stop == _SET_OUTGROWN:
            raise Outgrown
        reasons = (
            None,
            f"the next λ has more than max_nonzero={max_nonzero} features",
            f"the fit explains {max_deviance_ratio:.1%} of the deviance",
        )
        is_l1 = self.settings.l1_ratio == 1 and self._blocks is None
        solutions = self._solutions(grid, found, is_l1, reasons[stop])
        if self.response.y is None or (grid[len(solutions) - 1] > 0 and self._l1_factor.all()):
            return solutions
        # At every λ > 0 the same features are free, so the first point speaks for the others.
        spokesmen = np.where(solutions.index > 0, 0, np.arange(len(solutions)))

        def free(i: int) -> IndexArray:
            return np.flatnonzero(self._l1_factor == 0 if grid[i] else self._l1_factor < np.inf)

        return self._with_verdicts(solutions, found[0]["outcome"], spokesmen, free)

    def refit(self, index: FloatArray, starts: IndexArray, features: IndexArray) -> Solutions:
        """The unpenalized fit on each support, features[starts[l]:starts[l + 1]]."""
        found = self._native.refit(starts, features)[:-1]
        solutions = self._solutions(index, found, True, None)
        if self.response.y is None:
            return solutions
        supports, first = np.split(features, starts[1:-1]), dict[bytes, int]()
        spokesmen = np.array([first.setdefault(s.tobytes(), i) for i, s in enumerate(supports)])
        return self._with_verdicts(solutions, found[0]["outcome"], spokesmen, supports.__getitem__)

    def _with_verdicts(
        self,
        solutions: Solutions,
        outcomes: IndexArray,
        spokesmen: IndexArray,
        free: Callable[[int], IndexArray],
    ) -> Solutions:
        """The kernel's guesses at separation, put right. Point i shares that of spokesmen[i]."""
        if self.settings.has_finite_bounds:
            return solutions
        guesses = outcomes == _SEPARATED
        points, places = np.unique(spokesmen, return_inverse=True)
        verdicts = settle_separation(self.design, self.response, solutions, points, guesses, free)
        separated = np.array(verdicts)[places]
        is_stationary = np.where(guesses, solutions.kkt <= self.settings.tol, solutions.converged)
        return replace(
            solutions, converged=is_stationary & ~separated, separated=bool(separated.any())
        )

    def _solutions(
        self, grid: FloatArray, found: Sequence[Any], df_is_rank: bool, stop_reason: str | None
    ) -> Solutions:
        points, positions, values, intercept = found
        starts = np.concatenate(([0], points["end"]))
        outputs = self.response.output_shape
        coefficients, intercept = self.design.to_user_units(
            SparseCoefficients(starts, positions, values, (len(self._gain), *outputs)),
            intercept.reshape(len(points), *outputs) + self.response.shift,
        )
        if self.settings.bounds is not None:
            self._snap_to_bounds(coefficients, values, *self.settings.bounds)
        intercept = self.response.identified(intercept)
        if self.response.family is not None and not self.response.family.has_intercept:
            intercept = self.design.centring_intercept(coefficients)
        is_count = df_is_rank and points["independent"].all()
        return Solutions(
            index=grid[: len(points)].copy(),
            coefficients=coefficients,
            intercept=intercept,
            deviance_ratio=points["deviance_ratio"].copy(),
            kkt=points["kkt"].copy(),
            converged=points["outcome"] == _CONVERGED,
            df=count_free(coefficients) if is_count else None,
            stop_reason=stop_reason,
            separated=bool((points["outcome"] == _SEPARATED).any()),
        )

    def _snap_to_bounds(
        self, coefficients: SparseCoefficients, scaled: FloatArray, *bounds: FloatArray
    ) -> None:
        """A coefficient at its bound equals it exactly, despite the change of units."""
        features = coefficients.features()
        lower, upper = (bound[features] for bound in bounds)
        np.clip(coefficients.values, lower, upper, out=coefficients.values)
        for bound in (lower, upper):
            np.copyto(coefficients.values, bound, where=scaled == bound / self._gain[features])

    def _redundant_twins(self) -> IndexArray:
        """Copies of an earlier column, unless a ridge term or a finite bound gives them a share."""
        factor, bounds = self.settings.penalty_factor, self.settings.bounds
        if self.settings.l1_ratio < 1:
            return np.empty(0, dtype=np.int64)
        keys = [*([] if factor is None else [factor]), *(bounds or ())]
        if (groups := self.settings.groups) is not None:
            # Only a feature that is a group by itself can stand in for another.
            keys.append(np.where(group_weights(groups) > 1, np.arange(len(groups)), -1.0))
        twins = self.design.later_twins(*keys, negated=bounds is None)
        for bound in bounds or ():
            twins = twins[(bound[twins] == 0) | np.isinf(bound[twins])]
        return twins
