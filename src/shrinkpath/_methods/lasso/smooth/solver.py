"""The choice of a solver for the elastic net, and the path of one with a ridge penalty alone."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from math import prod

import numpy as np

from shrinkpath._core.routes import Choice
from shrinkpath._core.threads import interruptible
from shrinkpath._data.design import Design
from shrinkpath._methods.lasso.constrained.solver import ConstrainedSolver
from shrinkpath._methods.lasso.elastic_net import ElasticNetSolver, Remainder, Saturation
from shrinkpath._methods.lasso.levels import LevelSolver, suits_tables
from shrinkpath._methods.lasso.scaled_penalty import Settings
from shrinkpath._methods.lasso.smooth.certificate import RIDGE_ERROR, Certified, certify
from shrinkpath._methods.lasso.smooth.dual import Dual
from shrinkpath._methods.lasso.smooth.objective import Objective, Point, Unproved
from shrinkpath._methods.lasso.smooth.primal import Primal
from shrinkpath._methods.response import Response
from shrinkpath._solutions.coefficients import DenseCoefficients
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import FloatArray

SMOOTH = Choice("smooth", "path_solver", "primal", "dual")

_AIMED_SHARE = 0.5  # of `tol`
_HISTORY = 6  # points through which the path is extrapolated
_BATCH = 100  # the most points that one matrix product certifies
_MOST_UNPENALIZED = 100  # Each is held as a dense column.

# Where the iterations overtook the path solver, on logistic problems.
_LEAST_WIDE_SIZE = 2e5  # entries, for the dual
_LEAST_TALL_SIZE = 2e6  # entries of a dense X, for the primal,
_LEAST_TALL_WIDTH = 100  # with so many columns
_FEW_LAMBDAS = 3  # and at most so many λ. Over a whole path it took twice as long.
_LEAST_SPARSE_WIDTH = 2000  # for either
_MOST_DUAL_ROWS = 2  # per sparse column; at 1.7 it was up to 4 times faster, and at 14 far slower
# Entries per sparse row, without classes. The iterations took up to 14 times as long on indicators
# with 3 to 24 of them, and up to 2 times on wide word counts with 10, which they won with 20.
_LEAST_TALL_ROW = 32
_LEAST_WIDE_ROW = 16
# One column's squared length over the sum of all but the longest. Beside word counts, a column
# with an sd of 300 to 1,000 left the dual unproved, and the attempt doubled the time.
_MOST_DOMINANCE = 300
_N_LONGEST = 128


def make_solver(
    design: Design, response: Response, settings: Settings, tick: Callable[[], object] | None = None
) -> ElasticNetSolver:
    """Every grid of the elastic net is solved by one of these."""
    if settings.is_constrained:
        return ConstrainedSolver(design, response, settings, tick)
    if not response.output_shape and suits_tables(design.features, response.family, settings):
        return LevelSolver(design, response, settings, tick)
    is_smooth = settings.l1_ratio == 0 and settings.groups is None
    is_smooth &= design.sample is not None and not settings.has_finite_bounds
    if response.family is not None:
        is_smooth &= not response.family.is_survival and response.y is not None
    return (SmoothSolver if is_smooth else ElasticNetSolver)(design, response, settings, tick)


def suits_dense_primal(n: int, p: int, n_lambdas: int) -> bool:
    """Whether a ridge alone on a dense X of this shape goes to the primal iteration."""
    return n >= p >= _LEAST_TALL_WIDTH and n * p >= _LEAST_TALL_SIZE and n_lambdas <= _FEW_LAMBDAS


class SmoothSolver(ElasticNetSolver):
    """It leaves to the path solver what that does faster, and any grid that it cannot prove."""

    def __init__(
        self,
        design: Design,
        response: Response,
        settings: Settings,
        tick: Callable[[], object] | None = None,
    ) -> None:
        self._tick = tick
        self._n_ticked = 0  # for points that the path solver may yet solve again
        super().__init__(design, response, settings, tick and self._tick_once)
        self._unpenalized = super().remainder()
        self._start: Solutions | None = None  # the latest point, if the path solver is not there
        self._remainder: Remainder | None = None

    def _tick_once(self) -> None:
        self._n_ticked -= 1
        if self._n_ticked < 0 and self._tick is not None:
            self._tick()

    def remainder(self) -> Remainder:
        return self._remainder or super().remainder()

    def start_from(self, start: Solutions) -> None:
        if start.converged[0]:
            self._start = start

    def solve(
        self,
        grid: FloatArray,
        max_nonzero: int | None = None,
        saturation: Saturation = Saturation(),  # noqa: B008
        largest_set: int | None = None,
    ) -> Solutions:
        self._n_ticked = 0
        possible = self._possible_routes() if grid[-1] > 0 and max_nonzero is None else ()
        route = SMOOTH.pick(self._cheapest(len(grid)) if possible else "path_solver", possible)
        if route != "path_solver":
            iterate = partial(self._iterate, route, grid, saturation)
            try:
                return interruptible(iterate, self._work(grid))
            except Unproved:
                SMOOTH.record("path_solver")
        if self._start is not None:
            super().start_from(self._start)
        self._start = self._remainder = None
        return super().solve(grid, max_nonzero, saturation, largest_set)

    def _possible_routes(self) -> tuple[str, ...]:
        n_unpenalized = np.count_nonzero(self.penalty.l2_factor == 0)
        has_signal = self._unpenalized.null_loss > 0 and self.largest_lambda > 0
        if not has_signal or n_unpenalized > _MOST_UNPENALIZED:
            return ()
        return () if self.response.output_shape and n_unpenalized else SMOOTH.routes

    def _cheapest(self, n_lambdas: int) -> str:
        n, p = self.design.n_rows, self.design.width
        has_classes = bool(self.response.output_shape)
        suits_dual = n <= _MOST_DUAL_ROWS * p
        is_plain_sparse = self.design.is_sparse and not has_classes
        if is_plain_sparse and self._has_short_rows():
            return "path_solver"
        if is_plain_sparse and suits_dual and self._has_dominant_column():
            return "path_solver"
        if self.design.is_sparse and p >= _LEAST_SPARSE_WIDTH:
            return "dual" if suits_dual else "primal"
        if p > n:
            size = n * p * prod(self.response.output_shape)
            return "dual" if size >= _LEAST_WIDE_SIZE else "path_solver"
        is_plain = not (self.design.is_sparse or has_classes)
        return "primal" if is_plain and suits_dense_primal(n, p, n_lambdas) else "path_solver"

    def _has_short_rows(self) -> bool:
        """Columns that seldom meet suit coordinate descent."""
        features = self.design.features
        assert features is not None
        is_wide = self.design.width > self.design.n_rows
        least = _LEAST_WIDE_ROW if is_wide else _LEAST_TALL_ROW
        return bool(features.n_entries < least * features.n_rows)

    def _has_dominant_column(self) -> bool:
        """Such as an amount in raw units. K then has too few digits for the other columns."""
        ridge = self.penalty.l2_factor
        squares = np.sort(1 / ridge[ridge > 0])
        return bool(squares[-1] > _MOST_DOMINANCE * squares[:-_N_LONGEST].sum())

    def _work(self, grid: FloatArray) -> float:
        """Of the certificate's products."""
        assert self.design.features is not None
        count = min(len(grid), _BATCH) * prod(self.response.output_shape)
        return float(self.design.features.values.size * count)

    @np.errstate(all="ignore")  # Whatever goes wrong shows in the certificate.
    def _iterate(self, route: str, grid: FloatArray, saturation: Saturation) -> Solutions:
        objective = Objective(self.penalty, self.response, self._unpenalized)
        space = Dual(objective, grid) if route == "dual" else Primal(objective)
        points = self._follow(space, grid, saturation)
        coef = np.empty((len(grid), objective.n_outputs, self.design.width))
        # A point in a batch takes four vectors over the rows, and a batch no more memory than X.
        room = objective.features.values.size // (4 * self.design.n_rows * objective.n_outputs)
        proofs: list[Certified] = []
        while batch := list(islice(points, min(max(room, 1), _BATCH))):
            part = slice(len(proofs), len(proofs) + len(batch))
            prove = _prove if len(grid) > 1 else _prove_hopeful
            proofs += prove(space, grid[part], batch, coef[part])
        stop_reason = saturation.reason if len(proofs) < len(grid) else None
        solutions = self._to_user_units(objective, grid, coef[: len(proofs)], proofs, stop_reason)
        if objective.unpenalized.size and self.response.y is not None:
            none = np.zeros(len(proofs), dtype=bool)
            first = np.zeros(len(proofs), dtype=np.int64)
            if self._separated(solutions, none, first, lambda _: objective.unpenalized).any():
                raise Unproved
        self._start = solutions.point(len(proofs) - 1)
        self._remainder = proofs[-1].remainder
        return solutions

    def _follow(
        self, space: Dual | Primal, grid: FloatArray, saturation: Saturation
    ) -> Iterator[Point]:
        """The solution at each λ, until the fit saturates."""
        objective = space.objective
        free = np.zeros((objective.n_outputs, len(objective.free_columns)))
        if self.response.intercept is not None:
            free[:, 0] = self.response.intercept
        zero = np.zeros((objective.n_outputs, space.width))
        point = objective.fit_free(Point(zero, free, free @ objective.free_columns))
        saturated = self.response.saturated_loss
        enough = saturated + (1 - saturation.deviance_ratio) * (objective.loss - saturated)
        n_features = objective.n_penalized + len(objective.unpenalized)
        guess = None if self._start is None else self._from_user_units(space, self._start)
        history: dict[float, Point] = {}
        for lam in grid:
            place = float(np.log(lam))
            if len(history) > 1:
                guess = _extrapolated(space, history, place)
            point = _better(space, lam, point, guess)
            point = space.minimize(lam, point, _aim(objective), is_hopeful=len(grid) == 1)
            guess = None
            is_saturated = objective.loss <= enough and n_features >= saturation.n_nonzero
            history[place] = point
            history = dict(list(history.items())[-_HISTORY:])
            if self._tick is not None:
                self._n_ticked += 1
                self._tick()
            yield point
            if is_saturated:
                return

    def _from_user_units(self, space: Dual | Primal, start: Solutions) -> Point:
        objective = space.objective
        coef = start.coefficients.row(0)
        scaled, intercept = self.penalty.from_user_units(self.response, coef, start.intercept[0])
        free = np.vstack([intercept[None][: objective.n_ones], scaled[objective.unpenalized]]).T
        known = objective.point(np.ascontiguousarray(scaled.T) * objective.is_penalized, free)
        return space.from_primal(float(start.index[0]), known)

    def _to_user_units(
        self,
        objective: Objective,
        grid: FloatArray,
        coef: FloatArray,
        proofs: list[Certified],
        stop_reason: str | None,
    ) -> Solutions:
        free = np.array([proof.free for proof in proofs])
        coef[:, :, objective.unpenalized] = free[:, :, objective.n_ones :]
        coef *= self.design.gain
        intercept = np.zeros(coef.shape[:2])
        if objective.n_ones:
            intercept = free[:, :, 0] + self.response.shift - coef @ self.design.centre
        if objective.n_outputs > 1:
            intercept -= intercept.mean(axis=1, keepdims=True)
        outputs = self.response.output_shape
        by_feature = np.ascontiguousarray(coef.swapaxes(1, 2))
        unexplained = np.array([proof.loss for proof in proofs]) - self.response.saturated_loss
        return Solutions(
            index=grid[: len(proofs)].copy(),
            coefficients=DenseCoefficients(by_feature.reshape(len(coef), -1, *outputs)),
            intercept=intercept.reshape(-1, *outputs),
            deviance_ratio=np.minimum(1 - unexplained / objective.null_loss, 1.0),
            kkt=np.array([proof.kkt for proof in proofs]),
            converged=np.ones(len(proofs), dtype=bool),
            df=None,
            stop_reason=stop_reason,
        )


def _aim(objective: Objective) -> float:
    return _AIMED_SHARE * min(objective.tol, RIDGE_ERROR)


def _prove(
    space: Dual | Primal, grid: FloatArray, points: list[Point], coef: FloatArray
) -> list[Certified]:
    """It writes their β to `coef`."""
    space.to_primal(np.vstack([point.coef for point in points]), coef.reshape(-1, coef.shape[2]))
    return certify(space.objective, grid, coef, np.array([point.free for point in points]))


def _prove_hopeful(
    space: Dual | Primal, grid: FloatArray, points: list[Point], coef: FloatArray
) -> list[Certified]:
    """The same for one point, whose iteration goes on if it may have stopped too early.

    An early stop can pass for rounding. If it was rounding after all, going on can do harm.
    """
    to_beat = np.inf
    with suppress(Unproved):
        proofs = _prove(space, grid, points, coef)
        to_beat = proofs[0].raw_kkt
        if to_beat <= space.objective.tol:
            return proofs
    with suppress(Unproved):
        point = space.point(points[0].coef, points[0].free)
        space.objective.evaluate(point.eta)
        point = space.minimize(grid[0], point, _aim(space.objective), is_hopeful=False)
        proofs = _prove(space, grid, [point], coef)
        if proofs[0].raw_kkt <= to_beat:
            return proofs
    return _prove(space, grid, points, coef)


def _extrapolated(space: Dual | Primal, history: dict[float, Point], place: float) -> Point:
    """By the polynomial in log λ through the latest points."""
    places = np.array(list(history))
    ratios = (place - places) / (places[:, None] - places)
    np.fill_diagonal(ratios, 1)
    weights = ratios.prod(axis=1)
    coef = np.array([point.coef for point in history.values()])
    free = np.array([point.free for point in history.values()])
    return space.point(np.einsum("h,h...", weights, coef), np.einsum("h,h...", weights, free))


def _better(space: Dual | Primal, lam: float, point: Point, guess: Point | None) -> Point:
    """The one with the lower objective, evaluated."""
    objective = space.objective

    def value(candidate: Point) -> float:
        objective.evaluate(candidate.eta)
        return objective.loss + lam * space.inner(candidate, candidate) / 2

    known = value(point)
    if guess is None:
        return point
    if value(guess) <= known:
        return guess
    objective.evaluate(point.eta)
    return point
