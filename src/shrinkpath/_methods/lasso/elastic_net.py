"""One elastic-net path on one design: state the penalty, call the solver, convert the answer."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from shrinkpath._core import _native
from shrinkpath._core.routes import forced_mask, record_mask
from shrinkpath._core.threads import ROW_WORK, may_be_long
from shrinkpath._data.design import Design
from shrinkpath._input.options import NO_LIMIT
from shrinkpath._methods.degrees_of_freedom import count_free
from shrinkpath._methods.lasso.finishing.points import FINISHING, finish_points
from shrinkpath._methods.lasso.scaled_penalty import ScaledPenalty, Settings
from shrinkpath._methods.lasso.separation import settle_separation
from shrinkpath._methods.response import Response
from shrinkpath._solutions.coefficients import SparseCoefficients
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import EPS, BoolArray, FloatArray, IndexArray

_SET_OUTGROWN = 3
SEPARATION_REASON = "at the next λ the fit separates some rows, and so has no finite minimum"
_BLUR_REASON = "at the next λ the fit follows gross outliers, beside which the other rows are lost"

LEAST_L1_RATIO = 1e-3  # A grid starts as if `l1_ratio` were at least this.

# Up to this many multiplications (about 50 ms), QR checks the columns that the kernel took to be
# dependent in an unpenalized fit.
_CHEAP_QR = 1e9

# From cross-products alone, a fit that explains this share of the deviance is exact.
_EXACT_RATIO = 1 - 1e-13

_MOST_BLUR = 1e-6  # the share of a residual that rounding may take from a fit with gross outliers


class Saturation(NamedTuple):
    """A path may end with so many features, and so much of the penalized deviance explained."""

    deviance_ratio: float = np.inf
    n_nonzero: int = 0

    @property
    def reason(self) -> str:
        return f"the fit explains {self.deviance_ratio:.1%} of the deviance"


def too_many(max_nonzero: int | None) -> str:
    return f"the next λ has more than max_nonzero={max_nonzero} features"


class Remainder(NamedTuple):
    """What the last point leaves unexplained, on the scale of the design's columns."""

    null_loss: float
    residual_rms: float
    mean_curvature: float
    largest_gradient: float  # among the penalized features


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
        self.design = design
        self.response = response
        self.settings = settings
        self.penalty = ScaledPenalty.of(design, settings)
        self._kind = settings.kind
        self._tick = tick
        self.separating = np.empty(0, dtype=np.int64)  # the features, once they are known
        self._fit_unpenalized()

    def _fit_unpenalized(self) -> None:
        self._native = self._new_native()

    def _new_native(self) -> _native.PathSolver:
        design, response, settings = self.design, self.response, self.settings
        penalty, kind = self.penalty, self._kind
        return _native.PathSolver(
            design.native(),
            response.native,
            table=kind.table,
            parameters=self._parameters(),
            l1_ratio=settings.l1_ratio,
            l1_factor=penalty.l1_factor,
            l2_factor=penalty.l2_factor,
            lower=penalty.lower,
            upper=penalty.upper,
            spread=design.sd * penalty.gain,
            intercept=response.intercept,
            null_products=design.products,
            saturated_loss=response.saturated_loss,
            response_size=response.size,
            tol=settings.tol,
            tick=self._tick,
            groups=penalty.blocks,
            forced_routes=forced_mask(*kind.choices),
        )

    def _parameters(self) -> FloatArray | None:
        return self._kind.parameters

    def restarted(self) -> "ElasticNetSolver":
        """Another solver of the same problem."""
        return type(self)(self.design, self.response, self.settings)

    @property
    def typical_lambda(self) -> float:
        """Where the penalty's slope is about as large as the loss's, or 1 if nothing can enter."""
        return self.largest_lambda / max(self.settings.l1_ratio, LEAST_L1_RATIO) or 1.0

    @property
    def largest_lambda(self) -> float:
        """The smallest λρ at which every penalized coefficient is zero."""
        return self._native.largest_lambda

    def remainder(self) -> Remainder:
        return Remainder(*self._native.remainder())

    def start_from(self, start: Solutions) -> None:
        """Skip the path down to one known solution."""
        if not start.converged[0]:
            return
        coef = start.coefficients.row(0)
        scaled, intercept = self.penalty.from_user_units(self.response, coef, start.intercept[0])
        blocks = self.penalty.blocks
        positions = np.flatnonzero(scaled) if blocks is None else blocks.positions(scaled)
        self._native.jump(start.index[0], positions, scaled.ravel()[positions], intercept)

    @may_be_long(lambda self: ROW_WORK * len(self.design.sample or ()))
    def solve(
        self,
        grid: FloatArray,
        max_nonzero: int | None = None,
        saturation: Saturation = Saturation(),  # noqa: B008
        largest_set: int | None = None,
    ) -> Solutions:
        """Raises `Outgrown` if the working set needs more than `largest_set` variables."""
        most = NO_LIMIT if max_nonzero is None else max_nonzero
        *found, stop, routes = self._native.solve(grid, most, largest_set or NO_LIMIT, *saturation)
        record_mask(routes, *self._kind.choices)
        if stop == _SET_OUTGROWN:
            raise Outgrown
        reasons = (
            None,
            too_many(max_nonzero),
            saturation.reason,
            None,
            SEPARATION_REASON,
        )
        solutions = self._solutions(grid, found, self._df_is_rank, reasons[stop])
        (blurred,) = np.nonzero(self._blur(solutions))
        if blurred.size and blurred[0] > 0 and saturation.deviance_ratio < np.inf:
            found = _first_points(found, blurred[0])
            solutions = self._solutions(grid, found, self._df_is_rank, _BLUR_REASON)
        points = found[0]
        l1_factor = self.penalty.l1_factor
        suspect = points["ill_conditioned"]
        if solutions.index[-1] == 0 and self._has_cheap_qr():
            suspect = suspect | points["rank_deficient"]

        def free(i: int) -> IndexArray:
            return np.flatnonzero(l1_factor == 0 if grid[i] else l1_factor < np.inf)

        # At every λ > 0 the same features are free, so the first point stands for the others.
        same_as = None
        if self.response.y is not None and (solutions.index[-1] == 0 or not l1_factor.all()):
            same_as = np.where(solutions.index > 0, 0, np.arange(len(solutions)))
        return self._settle(solutions, points, suspect, same_as, free, None)

    def solve_targets(self, lam: float, last_rows: FloatArray, centres: FloatArray) -> Solutions:
        """One point for each other target, given by the last row of its Gram matrix.

        The response must have no shift. A point that the rows should check counts as not converged.
        """
        *found, _, routes = self._native.solve_targets(lam, last_rows)
        record_mask(routes, *self._kind.choices)
        points = found[0]
        points["converged"] &= ~(points["ill_conditioned"] | points["separated"])
        found[3] += centres
        return self._solutions(np.full(len(points), lam), found, self._df_is_rank, None)

    def refit(self, index: FloatArray, starts: IndexArray, features: IndexArray) -> Solutions:
        """The unpenalized fit on each support, features[starts[l]:starts[l + 1]]."""
        *found, _, routes = self._native.refit(starts, features)
        record_mask(routes, *self._kind.choices)
        solutions = self._solutions(index, found, True, None)

        def support(i: int) -> IndexArray:
            return features[starts[i] : starts[i + 1]]

        same_as = None
        if self.response.y is not None:
            first: dict[bytes, int] = {}
            keys = [support(i).tobytes() for i in range(len(index))]
            same_as = np.array([first.setdefault(key, i) for i, key in enumerate(keys)])
        points = found[0]
        return self._settle(solutions, points, points["ill_conditioned"], same_as, support, support)

    @property
    def _df_is_rank(self) -> bool:
        return self.settings.is_lasso and self.settings.l1_weights is None

    def _has_cheap_qr(self) -> bool:
        n_rows = len(self.design.sample or ())
        n_variables = len(self.penalty.gain)
        n_outputs = prod(self.response.output_shape)
        return 0 < n_rows * min(n_rows, n_variables) * n_variables * n_outputs**3 <= _CHEAP_QR

    def _scaled_norms(self, solutions: Solutions) -> FloatArray:
        """Each point's ℓ1 norm on the design's columns."""
        return abs(solutions.coefficients.to_sparse()) @ (1 / self.penalty.gain)

    def _blur(self, solutions: Solutions) -> FloatArray:
        """Where a point follows gross outliers, the share of the other residuals that rounding
        takes, and otherwise 0. The kernel forgives that beside an objective so large."""
        if self.response.fragile_unit is None:
            return np.zeros(len(solutions))
        blur = EPS * self._scaled_norms(solutions) / self.response.fragile_unit
        return blur * (blur > max(self.settings.tol, _MOST_BLUR))

    def _settle(
        self,
        solutions: Solutions,
        points: Any,
        suspect: BoolArray,
        same_as: IndexArray | None,
        free: Callable[[int], IndexArray],
        support: Callable[[int], IndexArray] | None,
    ) -> Solutions:
        """Tells the points that have no optimum, and finishes the others that lack a proof."""
        blur = self._blur(solutions)
        if blur.any():
            kkt = np.maximum(solutions.kkt, blur)
            solutions = replace(solutions, kkt=kkt, converged=solutions.converged & (blur == 0))
        if FINISHING.forced():
            suspect = np.ones_like(suspect)
        n_flagged = np.count_nonzero(suspect) + np.count_nonzero(points["separated"])
        n_proved = np.count_nonzero(solutions.converged)
        if same_as is None and n_flagged == 0 and n_proved == len(points):
            return solutions
        separated = self._separated(solutions, points["separated"], same_as, free)
        (unproved,) = np.nonzero((suspect | ~solutions.converged) & ~separated & (blur == 0))
        if not self._kind.can_finish and self.response.has_lost_digits is None:
            unproved = unproved[solutions.index[unproved] == 0]  # where no penalty is left
        if unproved.size and self.response.has_lost_digits is not None:
            is_exact = solutions.deviance_ratio >= _EXACT_RATIO
            # Coefficients that have run off make any ratio out of rounding.
            is_exact &= self._scaled_norms(solutions) * np.sqrt(EPS) <= self.response.size
            is_exact &= is_exact[unproved].any() and not self.response.has_lost_digits()
            kkt = np.where(is_exact, np.minimum(solutions.kkt, self.settings.tol), solutions.kkt)
            solutions = replace(solutions, kkt=kkt, converged=solutions.converged | is_exact)
        elif unproved.size:
            null_loss = self.remainder().null_loss
            by_rows = self.response.by_rows
            design, response = (self.design, self.response) if by_rows is None else by_rows()
            independent = points["independent"].copy()
            solutions, independent[unproved] = finish_points(
                design, response, self.settings, solutions, unproved, null_loss, support
            )
            is_count = independent.all() and (self._df_is_rank or support is not None)
            assert isinstance(solutions.coefficients, SparseCoefficients)
            df = count_free(solutions.coefficients, self.settings.bounds) if is_count else None
            solutions = replace(solutions, df=df)
            # The rows may have shown a direction that separates, which cross-products could not.
            separated = self._separated(solutions, separated, same_as, free)
        if separated.any():
            converged = solutions.converged & ~separated
            solutions = replace(solutions, converged=converged, separated=True)
        return solutions

    def _separated(
        self,
        solutions: Solutions,
        guesses: BoolArray,
        same_as: IndexArray | None,
        free: Callable[[int], IndexArray],
    ) -> BoolArray:
        """The guesses at separation, put right. Point i has the free features of same_as[i]."""
        if same_as is None or self.settings.has_finite_bounds or self.settings.is_constrained:
            return guesses
        points, places = np.unique(same_as, return_inverse=True)
        verdicts = settle_separation(self.design, self.response, solutions, points, guesses, free)
        self.separating = next((v for v in verdicts if v is not None), self.separating)
        separated = np.array([verdict is not None for verdict in verdicts])[places]
        # Where a concave penalty is flat, it holds a feature no more than a factor of 0 does.
        return separated if self._kind.is_convex else separated | (guesses & (solutions.index > 0))

    def _solutions(
        self, grid: FloatArray, found: Sequence[Any], df_is_rank: bool, stop_reason: str | None
    ) -> Solutions:
        points, positions, values, intercept = found
        starts = np.concatenate(([0], points["end"]))
        outputs = self.response.output_shape
        coefficients, intercept = self.design.to_user_units(
            SparseCoefficients(starts, positions, values, (len(self.penalty.gain), *outputs)),
            intercept.reshape(len(points), *outputs) + self.response.shift,
        )
        if self.settings.bounds is not None:
            self.penalty.snap_to_bounds(coefficients.values, values, coefficients.features())
        is_count = df_is_rank and np.count_nonzero(points["independent"]) == len(points)
        return Solutions(
            index=grid[: len(points)].copy(),
            coefficients=coefficients,
            intercept=self.response.identified(intercept, self.design, coefficients),
            deviance_ratio=points["deviance_ratio"].copy(),
            kkt=points["kkt"].copy(),
            converged=points["converged"].copy(),
            df=count_free(coefficients, self.settings.bounds) if is_count else None,
            stop_reason=stop_reason,
        )


def _first_points(found: Sequence[Any], count: int) -> list[Any]:
    """Of what the kernel returns."""
    points, positions, values, intercept = found
    end = points["end"][count - 1]
    return [
        points[:count],
        positions[:end],
        values[:end],
        intercept.reshape(len(points), -1)[:count],
    ]
