"""½ Σ wᵢ(yᵢ − b₀ − xᵢᵀβ)² + λ‖Dβ‖₁ as a `Method`, on a signal or on rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkpath._core.blocks import slices
from shrinkpath._core.threads import ROW_WORK, interruptible
from shrinkpath._data.data import Data, Shared
from shrinkpath._data.rows import Observed, Rows
from shrinkpath._data.signal import Signal
from shrinkpath._methods.generalized.least_squares import LeastSquares, regression_loss
from shrinkpath._methods.generalized.penalties import (
    GraphPenalty,
    MatrixPenalty,
    Penalty,
    TrendPenalty,
)
from shrinkpath._methods.generalized.solver import Point, Solver, Tick, Track
from shrinkpath._methods.noise import RegressionMethod
from shrinkpath._results.model import Model
from shrinkpath._results.problem import NoEstimate
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import EPS, FloatArray

_MAX_GRID_BYTES = 2**33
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
            return self.solutions(data, follow(solver.solve, grid, data.n_features), loss)

        return interruptible(find, self.longest_call(data))

    def solve_fold(self, data: Data, train: Data, grid: FloatArray) -> Solutions:
        if not isinstance(train, Signal):
            return self.solve(train, grid)
        return interruptible(lambda: self._fill_in(data, train, grid), self.longest_call(data))

    def shared_by_folds(self, data: Data, folds: Sequence[Any]) -> Shared:
        return "nothing"

    def noise_variance(self, data: Data, model: Model) -> FloatArray:
        if not isinstance(data, Signal):
            return super().noise_variance(data, model)
        roughness = self.solver(data)[0].roughness()
        variance = None if roughness is None else roughness.noise_variance()
        if variance is None:
            raise NoEstimate("most differences of this signal show no noise")
        return np.array([variance])

    def solver(self, data: Data) -> tuple[Solver, LeastSquares | None]:
        y = data.observed().y
        weights = _weights(data)
        if not isinstance(data, Rows):
            return self.penalty.signal_solver(y, weights, self.tol), None
        loss = regression_loss(data.features, y, weights, self.has_intercept)
        return self.penalty.regression_solver(loss, self.tol), loss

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
        intercept, cancelled = np.zeros((2, len(track.lambdas)))
        if loss is not None:
            coef = track.coefficients.to_dense()
            cancelled = np.abs(coef) @ np.sqrt(loss.curvature)
            if loss.x_mean is not None:
                intercept = loss.y_mean - coef @ loss.x_mean
        objective = track.squared_error / 2 + track.lambdas * track.variation
        kkt = _relative_gap(data, track.gap, objective, cancelled)
        null = self._null_deviance(data)
        explained = 1 - track.squared_error / null if null > 0 else np.zeros(len(kkt))
        return Solutions(
            track.lambdas,
            track.coefficients,
            intercept,
            explained,
            kkt,
            kkt <= self.tol,
            track.df,
            track.stop_reason,
        )

    def _null_deviance(self, data: Data) -> float:
        """About the mean, except in a regression without an intercept."""
        rows = data.observed()
        centre = rows.mean(rows.y) if isinstance(data, Signal) or self.has_intercept else 0.0
        total = 0.0
        for part in slices(len(rows), 8):  # Small blocks spare a long signal a second copy.
            block = rows.y[part] - centre
            total += np.vdot(block, block if rows.weights is None else block * rows.weights[part])
        return float(total)

    def _fill_in(self, data: Data, train: Signal, grid: FloatArray) -> Solutions:
        """The values at a fold's held-out points."""
        weights = _weights(train)
        assert train.test is not None and weights is not None
        solver, predict = self.penalty.hold_out(train.observations.y, weights, train.test, self.tol)

        def at_test_points(lam: float) -> Point:
            point = solver.solve(lam)
            return replace(point, coef=predict(point), knots=None)

        return self.solutions(data, follow(at_test_points, grid, len(train.test)), None)


def _weights(data: Data) -> FloatArray | None:
    """A fold keeps all the rows, and those that it holds out have no weight."""
    assert isinstance(data, Observed)
    given = data.observations.weights
    if data.subset is None:
        return given
    counts = np.bincount(data.subset(), minlength=data.shape[0]).astype(np.float64)
    return counts if given is None else counts * given


def _relative_gap(
    data: Data, gap: FloatArray, objective: FloatArray, cancelled: FloatArray
) -> FloatArray:
    """The gap is measured against no less than an objective that rounding alone could cause.

    `cancelled` is the size of the terms of Xβ, which may be far above that of y.
    """
    rows = data.observed()
    squares = rows.y @ (rows.y if rows.weights is None else rows.y * rows.weights)
    least = float(_FLOOR * squares) + 1e-300
    floor = np.clip(_FLOOR * cancelled**2, least, _MOST_CANCELLATION**2 * least)
    return np.clip(gap, 0, objective) / np.maximum(objective, floor)


def check_size(count: int, size: int) -> None:
    if 8 * count * size > _MAX_GRID_BYTES:
        raise ValueError(
            f"{count} points with {size} values each would take {8 * count * size / 2**30:.0f} "
            f"GiB, and the limit is {_MAX_GRID_BYTES >> 30}; use a grid with fewer n_lambdas"
        )


def follow(
    solve: Callable[[float], Point], grid: FloatArray, size: int, tick: Tick = None
) -> Track:
    """The solutions along a grid, each of `size` coefficients."""
    if len(grid) == 1 and tick is None:
        return Track.of([solve(float(grid[0]))])
    check_size(len(grid), size)
    values = np.empty((len(grid), size))
    points = []
    for lam, row in zip(grid.tolist(), values, strict=True):
        point = solve(lam)
        row[:] = point.coef
        points.append(replace(point, coef=row))
        if tick is not None:
            tick()
    return Track.of(points, values)
