"""Σ wᵢℓ(yᵢ, ηᵢ) + λ‖Dβ‖₁ as a `Method`, on a signal or on rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkpath._core.blocks import slices
from shrinkpath._core.threads import ROW_WORK, interruptible
from shrinkpath._data.data import Data, Shared
from shrinkpath._data.observations import Observations
from shrinkpath._data.rows import Observed, Rows
from shrinkpath._data.signal import Signal
from shrinkpath._input.features import Features
from shrinkpath._methods.generalized import routes
from shrinkpath._methods.generalized.least_squares import LeastSquares
from shrinkpath._methods.generalized.likelihood import Likelihood
from shrinkpath._methods.generalized.newton import NewtonSolver
from shrinkpath._methods.generalized.penalties import (
    GraphPenalty,
    HeldOut,
    MatrixPenalty,
    Penalty,
    TrendPenalty,
)
from shrinkpath._methods.generalized.segments import Segments
from shrinkpath._methods.generalized.solver import Point, Solver, Tick, Track
from shrinkpath._methods.noise import RegressionMethod
from shrinkpath._results.model import Model
from shrinkpath._results.problem import NoEstimate
from shrinkpath._solutions.generalized import MergingCoefficients, check_grid_size
from shrinkpath._solutions.held_out_chain import HeldOutChain
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import EPS, FloatArray

_FLOOR = 1e12 * EPS**2  # of Σwy²: the least objective that a gap is measured against
_MOST_CANCELLATION = 1e7  # so that a fit which has diverged cannot excuse its own gap


@dataclass(frozen=True, eq=False)
class Generalized(RegressionMethod):
    penalty: Penalty
    has_intercept: bool
    tol: float

    def solve(self, data: Data, grid: FloatArray, start: Solutions | None = None) -> Solutions:
        def find() -> Solutions:
            solver, loss = self.solver(data)
            if isinstance(solver, NewtonSolver) and start is not None and start.converged[0]:
                store = start.coefficients
                solver.start_at(store.row(0), start.intercept[0], store.norm(1, np.ones(1))[0])
            return self.solutions(data, follow(solver.solve, grid, data.n_features), loss)

        return interruptible(find, self.longest_call(data))

    def solve_fold(self, data: Data, train: Data, grid: FloatArray) -> Solutions:
        if not isinstance(train, Signal):
            return self.solve(train, grid)
        return interruptible(lambda: self._fill_in(data, train, grid), self.longest_call(data))

    def shared_by_folds(self, data: Data, folds: Sequence[Any]) -> Shared:
        return "nothing"

    def noise_variance(self, data: Data, model: Model) -> FloatArray:
        if not (isinstance(data, Signal) and data.family.is_quadratic):
            return super().noise_variance(data, model)
        roughness = self.solver(data)[0].roughness()
        variance = None if roughness is None else roughness.noise_variance()
        if variance is None:
            raise NoEstimate("most differences of this signal show no noise")
        return np.array([variance])

    def solver(self, data: Data) -> tuple[Solver, LeastSquares | None]:
        return self.solver_of(features_of(data), weighted_rows(data))

    def solver_of(
        self, features: Features | None, rows: Observations
    ) -> tuple[Solver, LeastSquares | None]:
        """With the loss, if that is squared error with an X."""
        if not rows.family.is_quadratic:
            return NewtonSolver(self.penalty, features, rows, self.has_intercept, self.tol), None
        return self.penalty.solver(
            features, rows.target, rows.weights, self.has_intercept, self.tol
        )

    def longest_call(self, data: Data) -> float:
        """A bound on the work of one factorization or, where kernels do the rest, of one sort."""
        penalty = self.penalty
        size = float(data.n_features)
        if isinstance(data, Signal) and isinstance(penalty, GraphPenalty | TrendPenalty):
            is_plain = isinstance(penalty, GraphPenalty) and penalty.graph.is_plain_chain
            return ROW_WORK * size / (20 if is_plain else 1)
        n_rows = penalty.D.shape[0] if isinstance(penalty, MatrixPenalty) else 0
        return 4 * size**2 * (data.shape[0] + n_rows)

    def solutions(self, data: Data, track: Track, loss: LeastSquares | None) -> Solutions:
        intercept, kkt = _intercept_and_kkt(data, track, loss)
        is_separated = np.array([point.is_separated for point in track.points] or [False])
        estimates = [point.estimate for point in track.points if point.estimate is not None]
        solutions = Solutions(
            track.lambdas,
            track.coefficients,
            intercept,
            self.explained(data, track.squared_error),
            kkt,
            (kkt <= self.tol) & ~is_separated,
            track.df,
            track.stop_reason,
            bool(is_separated.any()),
            np.array(estimates) if estimates else None,
        )
        return data.with_estimates(solutions)

    def pilot(self, data: Rows, batches: FloatArray) -> Iterator[Solutions]:
        """The path from which a held size is found."""
        solver, loss = self.solver(data)
        for grid in (solver.lambda_max() * (1 + 1e-12) or 1.0) * batches:
            yield self.solutions(data, follow(solver.solve, grid, data.n_features), loss)

    def explained(self, data: Data, deviance: FloatArray) -> FloatArray:
        """The deviance ratio, from the total deviance."""
        key = Generalized, self.has_intercept
        if key not in data.derived:
            data.derived[key] = self._null_deviance(data)
        null = data.derived[key]
        return 1 - deviance / null if null > 0 else np.zeros(len(deviance))

    def _null_deviance(self, data: Data) -> float:
        """Of the best constant beside the offset, except in a regression without an intercept."""
        has_constant = isinstance(data, Signal) or self.has_intercept
        if not data.family.is_quadratic:
            rows = weighted_rows(data)
            if not has_constant:
                likelihood = Likelihood(rows, False)
                return likelihood.deviance(likelihood.expand(likelihood.start))
            solver = NewtonSolver(Segments.constant(len(rows)), None, rows, False, self.tol)
            return solver.solve(0.0).squared_error
        rows = data.observed()
        y = rows.target
        centre = rows.mean(y) if has_constant else 0.0
        total = 0.0
        for part in slices(len(rows), 8):  # Small blocks spare a long signal a second copy.
            block = y[part] - centre
            total += np.vdot(block, block if rows.weights is None else block * rows.weights[part])
        return float(total)

    def hold_out(self, train: Signal) -> tuple["Generalized", Observations, HeldOut]:
        """A fold's own method and rows, and what their solutions say of its held-out points."""
        rows = weighted_rows(train)
        assert train.test is not None and rows.weights is not None
        fold = self.penalty.hold_out(rows.weights, train.test)
        rows = rows if fold.points is None else rows.take(fold.points)
        return replace(self, penalty=fold.penalty), rows, fold

    def _fill_in(self, data: Data, train: Signal, grid: FloatArray) -> Solutions:
        """The values at a fold's held-out points."""
        assert train.test is not None
        method, rows, fold = self.hold_out(train)
        solver = method.solver_of(None, rows)[0]
        can_merge = fold.places is not None and rows.family.is_quadratic
        if routes.fold(len(grid), can_merge) == "merges":
            assert fold.places is not None
            knots = self.solutions(data, solver.exact_path(0.0, None), None)
            store = knots.coefficients
            if isinstance(store, MergingCoefficients) and knots.converged.all():
                return _at_any_lambda(knots, HeldOutChain(store, grid, fold.places))

        def at_test_points(lam: float) -> Point:
            point = solver.solve(lam)
            return replace(point, coef=fold.predict(point), knots=None)

        return self.solutions(data, follow(at_test_points, grid, len(train.test)), None)


def _at_any_lambda(knots: Solutions, store: HeldOutChain) -> Solutions:
    """Enough for a fold: each λ lies between two knots, which are all certified."""
    count = len(store.lambdas)
    kkt = np.full(count, knots.kkt.max())
    unknown = np.full(count, np.nan)
    return Solutions(
        store.lambdas, store, np.zeros(count), unknown, kkt, np.ones(count, bool), None
    )


def features_of(data: Data) -> Features | None:
    return data.features if isinstance(data, Rows) else None


def weighted_rows(data: Data) -> Observations:
    """A fold keeps all the rows, and those that it holds out have no weight."""
    assert isinstance(data, Observed)
    rows = data.observations
    if rows.held is not None:
        rows = replace(rows, family=rows.held(data.sample), held=None)
    if data.subset is None:
        return rows
    counts = np.bincount(data.subset(), minlength=data.shape[0]).astype(np.float64)
    return replace(rows, weights=counts if rows.weights is None else counts * rows.weights)


def _intercept_and_kkt(
    data: Data, track: Track, loss: LeastSquares | None
) -> tuple[FloatArray, FloatArray]:
    if not data.family.is_quadratic:
        kkt = [point.gap / point.size if point.gap < point.size else 1.0 for point in track.points]
        return np.array([point.intercept for point in track.points]), np.array(kkt)
    intercept, cancelled = np.zeros((2, len(track.lambdas)))
    if loss is not None:
        coef = track.coefficients.to_dense()
        cancelled = np.abs(coef) @ np.sqrt(loss.curvature)
        intercept = loss.intercept(coef)
    objective = track.squared_error / 2 + track.lambdas * track.variation
    return intercept, _relative_gap(data, track.gap, objective, cancelled)


def _relative_gap(
    data: Data, gap: FloatArray, objective: FloatArray, cancelled: FloatArray
) -> FloatArray:
    """The gap is measured against no less than an objective that rounding alone could cause.

    `cancelled` is the size of the terms of Xβ, which may be far above that of y.
    """
    rows = data.observed()
    y = rows.target
    squares = y @ (y if rows.weights is None else y * rows.weights)
    least = float(_FLOOR * squares) + 1e-300
    floor = np.clip(_FLOOR * cancelled**2, least, _MOST_CANCELLATION**2 * least)
    return np.clip(gap, 0, objective) / np.maximum(objective, floor)


def follow(
    solve: Callable[[float], Point], grid: FloatArray, size: int, tick: Tick = None
) -> Track:
    """The solutions along a grid, each of `size` coefficients."""
    if len(grid) == 1 and tick is None:
        return Track.of([solve(float(grid[0]))])
    check_grid_size(len(grid), size)
    values = np.empty((len(grid), size))
    points = []
    for lam, row in zip(grid.tolist(), values, strict=True):
        point = solve(lam)
        row[:] = point.coef
        points.append(replace(point, coef=row))
        if tick is not None:
            tick()
    return Track.of(points, values)
