"""A penalty with its data: grids, exact paths and folds, and the results made from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shrinkpath._core.locks import cached_property
from shrinkpath._core.threads import ROW_WORK, interruptible
from shrinkpath._input.dates import Dates
from shrinkpath._input.factors import Coding
from shrinkpath._input.features import Features, Schema, as_features
from shrinkpath._input.observations import Observations, as_observations
from shrinkpath._input.options import as_flag, as_number
from shrinkpath._input.penalty import as_grid_size, as_lambdas, relative_grid
from shrinkpath._input.signal_axis import SignalIndex, signal_index
from shrinkpath._input.signals import as_signal, check_units, decades
from shrinkpath._input.workload import threads_for
from shrinkpath._methods.generalized.design import LeastSquares, regression_loss
from shrinkpath._methods.generalized.penalties import (
    GraphPenalty,
    MatrixPenalty,
    Penalty,
    TrendPenalty,
)
from shrinkpath._methods.generalized.solver import Point, Solver, Tick, Track
from shrinkpath._output.progress import progress_bar
from shrinkpath._results.generalized import (
    GeneralizedFit,
    GeneralizedModel,
    GeneralizedPath,
    make_fit,
    with_signal,
)
from shrinkpath._results.problem import Fold, FoldFit, Problem
from shrinkpath._results.solutions import Solutions, report_unconverged
from shrinkpath._types import EPS, FloatArray, IndexArray
from shrinkpath.families import Gaussian

_MAX_GRID_BYTES = 2**33
_FLOOR = 1e12 * EPS**2
_MOST_CANCELLATION = 1e7  # so that a fit which has diverged cannot excuse its own gap


@dataclass(frozen=True, eq=False)
class Data:
    """A signal, or a response with its X."""

    rows: Observations
    shape: tuple[int, ...]  # of the coefficients
    features: Features | None = None
    has_intercept: bool = False
    index: SignalIndex | None = None
    dates: Dates | None = None  # that the x of a trend filter stands for

    @property
    def unit(self) -> str:
        """What one coefficient belongs to."""
        return "value of y" if self.features is None else "column of X"

    @property
    def size(self) -> int:
        return len(self.rows) if self.features is None else self.features.n_features

    def decades(self) -> dict[str, float]:
        """How far each argument's scale is from 1. X enters through XᵀX."""
        weights, features = self.rows.weights, self.features
        return {
            "y": decades(self.rows.y),
            "sample_weight": 0.0 if weights is None else decades(weights),
            "X": 0.0 if features is None else 2 * decades(features.values),
        }


def as_data(y: Any, X: Any, sample_weight: Any, fit_intercept: Any = True) -> Data:
    fit_intercept = as_flag("fit_intercept", fit_intercept)
    if X is None:
        return Data(*as_signal(y, sample_weight), index=signal_index(y))
    features = as_features(X, Coding(fit_intercept), sample_weight)
    rows = as_observations(Gaussian(), y, features.n_rows, sample_weight, X=X)
    features.verify()
    return Data(rows, (features.n_features,), features, fit_intercept)


class GeneralizedProblem(Problem):
    def __init__(self, method: str, data: Data, penalty: Penalty, tol: Any) -> None:
        self.method, self.data, self.penalty = method, data, penalty
        self.observations, self.features = data.rows, data.features
        self.tol = as_number("tol", tol, strict=True)
        check_units(data.decades() | penalty.decades())

    def fit(self, lam: Any, n_threads: Any) -> GeneralizedFit:
        grid = np.array([as_number("lam", lam)])
        with threads_for(n_threads, self.shape):
            solutions = self.solve(grid)
        report_unconverged(grid, solutions.converged)
        return make_fit(self._model(False), solutions, self._signal)

    def path(
        self,
        lambdas: Any,
        n_lambdas: Any,
        min_ratio: Any,
        exact: Any,
        n_threads: Any,
        progress: Any,
    ) -> GeneralizedPath:
        exact, progress = as_flag("exact", exact), as_flag("progress", progress)
        count = as_grid_size(n_lambdas)
        if min_ratio is not None:
            min_ratio = as_number("lambda_min_ratio", min_ratio, 0.0, 1.0, strict=True)
        if exact and lambdas is not None:
            raise ValueError("lambdas cannot be given with exact=True, which finds its own")
        grid = None if lambdas is None else as_lambdas(lambdas)
        total = 0 if exact else count if grid is None else len(grid)

        def find(tick: Tick) -> tuple[Track, LeastSquares | None]:
            solver, design = self._solver(self.observations.weights)
            if exact:
                return solver.exact_path(min_ratio or 0.0, tick), design
            chosen = self._automatic_grid(solver, count, min_ratio) if grid is None else grid
            return self._follow(solver, chosen, tick), design

        with threads_for(n_threads, self.shape), progress_bar(progress, total, "lambda") as tick:
            track, design = interruptible(partial(find, tick), self._longest_call)
        solutions = self._solutions(track, design)
        report_unconverged(solutions.index, solutions.converged)
        path = GeneralizedPath(self._model(exact), solutions, self, track.piece_df)
        return with_signal(path, self._signal)

    def verify(self) -> None:
        if self.data.features is not None:
            self.data.features.verify()

    def solve(self, grid: FloatArray, start: Solutions | None = None) -> Solutions:
        return self._solve_weighted(self.observations.weights, grid)

    def solve_folds(
        self, folds: Sequence[Fold], grid: FloatArray, n_threads: int
    ) -> Sequence[Callable[[], FoldFit]]:
        self._check_size(len(grid), max(len(fold.test) for fold in folds))
        jobs = (partial(self._solve_fold, fold, grid) for fold in folds)
        return [partial(interruptible, job, self._longest_call) for job in jobs]

    def fold_labels(self, count: int) -> IndexArray | None:
        """A signal's inner points go to the folds in turn, and its ends always train."""
        if self.data.features is not None:
            return None
        weights, labels = self.observations.weights, np.full(self.data.size, -1)
        points = np.arange(len(labels)) if weights is None else np.flatnonzero(weights)
        inner = self.penalty.ordered(points)[1:-1]
        labels[inner] = np.arange(len(inner)) % count
        return labels

    def noise_variance(self) -> float | None:
        roughness = self._solver(self.observations.weights)[0].roughness()
        return None if roughness is None else roughness.noise_variance()

    @property
    def _signal(self) -> FloatArray | None:
        rows = self.observations
        if self.data.features is not None:
            return None
        return rows.y if rows.weights is None else np.where(rows.weights > 0, rows.y, np.nan)

    def _model(self, exact: bool) -> GeneralizedModel:
        data, penalty = self.data, self.penalty
        return GeneralizedModel(
            self.method,
            Schema(data.size) if data.features is None else data.features.schema,
            Gaussian(),
            data.has_intercept,
            np.broadcast_to(1.0, data.size),
            piecewise_linear=exact,
            shape=data.shape,
            is_signal=data.features is None,
            graph=penalty.graph if isinstance(penalty, GraphPenalty) else None,
            order=penalty.order if isinstance(penalty, TrendPenalty) else None,
            x=penalty.x if isinstance(penalty, TrendPenalty) else None,
            dates=data.dates,
            signal_index=data.index,
        )

    def _solver(self, weights: FloatArray | None) -> tuple[Solver, LeastSquares | None]:
        data = self.data
        if data.features is None:
            return self.penalty.signal_solver(data.rows.y, weights, self.tol), None
        design = regression_loss(data.features, data.rows.y, weights, data.has_intercept)
        return self.penalty.regression_solver(design, self.tol), design

    def _solve_weighted(self, weights: FloatArray | None, grid: FloatArray) -> Solutions:
        def find() -> Solutions:
            solver, design = self._solver(weights)
            return self._solutions(self._follow(solver, grid, None), design)

        return interruptible(find, self._longest_call)

    @property
    def _longest_call(self) -> float:
        """A bound on the work of one factorization or, where kernels do the rest, of one sort."""
        penalty, size = self.penalty, float(self.data.size)
        if self.data.features is None and isinstance(penalty, GraphPenalty | TrendPenalty):
            is_plain = isinstance(penalty, GraphPenalty) and penalty.graph.is_plain_chain
            return ROW_WORK * size / (20 if is_plain else 1)
        n_rows = penalty.D.shape[0] if isinstance(penalty, MatrixPenalty) else 0
        return 4 * size**2 * (len(self.observations) + n_rows)

    def _automatic_grid(self, solver: Solver, count: int, min_ratio: float | None) -> FloatArray:
        self._check_size(count, self.data.size)
        # If no λ changes the fit, any grid will do.
        top = solver.lambda_max() * (1 + 1e-12) or 1.0
        ratio = 1e-4 if len(self.observations) >= self.data.size else 1e-3
        if min_ratio is None and (bottom := solver.lambda_min()) is not None:
            ratio = min(bottom / top, 1e-2)
        return top * relative_grid(count, min_ratio, ratio)

    @staticmethod
    def _check_size(count: int, size: int) -> None:
        if 8 * count * size > _MAX_GRID_BYTES:
            raise ValueError(
                f"{count} points with {size} values each would take {8 * count * size / 2**30:.0f} "
                f"GiB, and the limit is {_MAX_GRID_BYTES >> 30}; use a grid with fewer n_lambdas"
            )

    def _follow(self, solver: Solver, grid: FloatArray, tick: Tick) -> Track:
        if len(grid) == 1 and tick is None:
            return Track.of([solver.solve(float(grid[0]))])
        self._check_size(len(grid), self.data.size)
        values, points = np.empty((len(grid), self.data.size)), []
        for lam, row in zip(grid.tolist(), values, strict=True):
            point = solver.solve(lam)
            row[:] = point.coef
            points.append(replace(point, coef=row))
            if tick is not None:
                tick()
        return Track.of(points, values)

    @cached_property
    def _null_deviance(self) -> float:
        """About the mean, except in a regression without an intercept."""
        rows = self.observations
        is_centred = self.data.features is None or self.data.has_intercept
        centre = rows.mean(rows.y) if is_centred else 0.0
        total, step = 0.0, 2**15  # Small blocks spare a long signal a second copy.
        for start in range(0, len(rows), step):
            block = rows.y[start : start + step] - centre
            total += np.vdot(
                block, block if rows.weights is None else block * rows.weights[start : start + step]
            )
        return float(total)

    @cached_property
    def _rounding_floor(self) -> float:
        """An objective that rounding alone could cause. A gap is measured against no less."""
        rows = self.observations
        squares = rows.y @ (rows.y if rows.weights is None else rows.y * rows.weights)
        return float(_FLOOR * squares) + 1e-300

    def _relative_gap(self, gap: Any, objective: Any, cancelled: Any = 0.0) -> Any:
        """`cancelled` is the size of the terms of Xβ, which may be far above that of y."""
        least = self._rounding_floor
        floor = np.clip(_FLOOR * cancelled**2, least, _MOST_CANCELLATION**2 * least)
        return np.clip(gap, 0, objective) / np.maximum(objective, floor)

    def _solutions(self, track: Track, design: LeastSquares | None) -> Solutions:
        intercept, cancelled = np.zeros((2, len(track.lambdas)))
        if design is not None:
            coef = track.coefficients.to_dense()
            cancelled = np.abs(coef) @ np.sqrt(design.curvature)
            if design.x_mean is not None:
                intercept = design.y_mean - coef @ design.x_mean
        objective = track.squared_error / 2 + track.lambdas * track.variation
        kkt = self._relative_gap(track.gap, objective, cancelled)
        null = self._null_deviance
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

    def _solve_fold(self, fold: Fold, grid: FloatArray) -> FoldFit:
        rows, features = self.observations, self.data.features
        weights = np.bincount(fold.train, minlength=len(rows)).astype(np.float64)
        if rows.weights is not None:
            weights *= rows.weights
        if features is not None:
            return FoldFit.of(self._solve_weighted(weights, grid), features)
        solver, predict = self.penalty.hold_out(rows.y, weights, fold.test, self.tol)
        predictions, converged = (
            np.empty((len(grid), len(fold.test))),
            np.empty(len(grid), np.bool_),
        )
        for i, lam in enumerate(grid.tolist()):
            point: Point = solver.solve(lam)
            predictions[i] = predict(point)
            converged[i] = self._relative_gap(point.gap, point.objective) <= self.tol
        return FoldFit(lambda test: predictions.T[np.searchsorted(fold.test, test)], converged)
