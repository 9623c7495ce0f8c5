"""From the checked arguments of a generalized lasso to its fit or its path."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shrinkpath._core.threads import interruptible
from shrinkpath._data.observations import as_training_observations
from shrinkpath._data.reading import has_only_moments
from shrinkpath._data.rows import Rows
from shrinkpath._data.signal import Signal, as_signal
from shrinkpath._data.workload import threads_for
from shrinkpath._input.dates import Dates
from shrinkpath._input.factors import Coding
from shrinkpath._input.features import as_features
from shrinkpath._input.options import as_flag, as_number
from shrinkpath._input.penalty import as_grid_size, as_lambdas, relative_grid
from shrinkpath._input.signal_axis import SignalIndex, signal_index
from shrinkpath._input.signals import check_units, decades
from shrinkpath._methods.generalized.least_squares import LeastSquares
from shrinkpath._methods.generalized.method import Generalized, follow
from shrinkpath._methods.generalized.penalties import GraphPenalty, Penalty, TrendPenalty
from shrinkpath._methods.generalized.solver import Solver, Tick, Track
from shrinkpath._methods.held_size import may_hold_size, with_held_size
from shrinkpath._output.progress import progress_bar
from shrinkpath._results.generalized import (
    GeneralizedFit,
    GeneralizedModel,
    GeneralizedPath,
    make_fit,
    report,
    with_signal,
    without_offset,
)
from shrinkpath._results.problem import Problem
from shrinkpath._solutions.generalized import check_grid_size
from shrinkpath._types import FloatArray
from shrinkpath.families import Family, as_family


@dataclass(frozen=True, eq=False)
class Input:
    """A signal, or a response with its X, and how the user laid it out."""

    data: Signal | Rows
    shape: tuple[int, ...]  # of the coefficients
    has_intercept: bool = False
    index: SignalIndex | None = None
    dates: Dates | None = None  # that the x of a trend filter stands for

    @property
    def is_signal(self) -> bool:
        return isinstance(self.data, Signal)

    @property
    def unit(self) -> str:
        """What one coefficient belongs to."""
        return "value of y" if self.is_signal else "column of X"

    @property
    def signal(self) -> FloatArray | None:
        """The values to draw."""
        rows = self.data.observations
        if not self.is_signal:
            return None
        y = without_offset(rows.family, rows.y, rows.offset)
        return y if rows.weights is None else np.where(rows.weights > 0, y, np.nan)

    def decades(self) -> dict[str, float]:
        """How far each argument's scale is from 1. X enters through XᵀX."""
        rows = self.data.observations
        return {
            "y": decades(rows.y),
            "offset": 0.0 if rows.offset is None else decades(1 + np.abs(rows.offset)),
            "sample_weight": 0.0 if rows.weights is None else decades(rows.weights),
            "X": 2 * decades(self.data.features.values) if isinstance(self.data, Rows) else 0.0,
        }


def read_input(
    y: Any,
    X: Any,
    family: Any,
    sample_weight: Any,
    offset: Any,
    fit_intercept: Any = True,
    joined: tuple[str, ...] = (),
) -> Input:
    fit_intercept = as_flag("fit_intercept", fit_intercept)
    family = _as_smooth_family(family)
    if not family.is_quadratic:  # Squared error would take an image for several targets.
        family = family.suited_to(y)
    if X is None:
        rows, shape = as_signal(y, family, sample_weight, offset)
        return Input(Signal(rows), shape, index=signal_index(y))
    if has_only_moments(X):
        raise TypeError(
            "X cannot be Moments or Dask data for the fused and generalized lasso, which read "
            "the rows. Pass X as an array, a memory map, a sparse matrix or a frame"
        )
    features = as_features(X, Coding(fit_intercept, joined=joined), sample_weight)
    rows = as_training_observations(family, y, features.n_rows, sample_weight, offset, X)
    features.verify()
    return Input(Rows(features, rows), (features.n_features,), fit_intercept)


def _as_smooth_family(given: Any) -> Family:
    family = as_family(given)
    if family.is_multi_task or not family.has_row_residuals:
        raise ValueError(
            "family must have one linear predictor and one smooth loss for each row, such as "
            f"'gaussian', 'binomial' or 'poisson', but is {given!r}"
        )
    if not family.is_smooth:
        raise ValueError(
            f"family={given!r} cannot be used with the fused, trend and generalized lassos: they "
            "take Newton steps, and its loss has no curvature. For a fit that resists outliers, "
            "use family='huber'"
        )
    return family


class Fitter:
    def __init__(self, title: str, given: Input, penalty: Penalty, tol: Any) -> None:
        self.title = title
        self.given = given
        self.method = Generalized(penalty, given.has_intercept, as_number("tol", tol, strict=True))
        check_units(given.decades() | penalty.decades())
        data = given.data
        if isinstance(data, Rows) and may_hold_size(data):
            data = with_held_size(data, data.n_features, given.has_intercept, self.method.pilot)
            self.given = replace(given, data=data)

    def fit(self, lam: Any, n_threads: Any) -> GeneralizedFit:
        grid = np.array([as_number("lam", lam)])
        with threads_for(n_threads, self.given.data.shape):
            solutions = self.method.solve(self.given.data, grid)
        report(solutions)
        return make_fit(self._model(False), solutions, self.given.signal)

    def path(
        self,
        lambdas: Any,
        n_lambdas: Any,
        min_ratio: Any,
        exact: Any,
        n_threads: Any,
        progress: Any,
    ) -> GeneralizedPath:
        exact = as_flag("exact", exact)
        progress = as_flag("progress", progress)
        count = as_grid_size(n_lambdas)
        if min_ratio is not None:
            min_ratio = as_number("lambda_min_ratio", min_ratio, 0.0, 1.0, strict=True)
        if exact and lambdas is not None:
            raise ValueError("lambdas cannot be given with exact=True, which finds its own")
        grid = None if lambdas is None else as_lambdas(lambdas)
        count = count if grid is None else len(grid)
        method = self.method
        data = self.given.data

        def find(tick: Tick) -> tuple[Track, LeastSquares | None]:
            solver, loss = method.solver(data)
            if exact:
                return solver.exact_path(min_ratio or 0.0, tick), loss
            chosen = self._automatic_grid(solver, count, min_ratio) if grid is None else grid
            return follow(solver.solve, chosen, data.n_features, tick), loss

        bar = progress_bar(progress, 0 if exact else count, "lambda")
        with threads_for(n_threads, data.shape), bar as tick:
            track, loss = interruptible(partial(find, tick), method.longest_call(data))
        solutions = method.solutions(data, track, loss)
        report(solutions)
        path = GeneralizedPath(self._model(exact), solutions, Problem(method, data), track.piece_df)
        return with_signal(path, self.given.signal)

    def _model(self, exact: bool) -> GeneralizedModel:
        given = self.given
        penalty = self.method.penalty
        return GeneralizedModel(
            self.title,
            given.data.schema,
            given.data.family,
            given.has_intercept,
            np.broadcast_to(1.0, given.data.n_features),
            has_offset=given.data.has_offset,
            piecewise_linear=exact,
            shape=given.shape,
            is_signal=given.is_signal,
            graph=penalty.graph if isinstance(penalty, GraphPenalty) else None,
            order=penalty.order if isinstance(penalty, TrendPenalty) else None,
            x=penalty.x if isinstance(penalty, TrendPenalty) else None,
            dates=given.dates,
            signal_index=given.index,
        )

    def _automatic_grid(self, solver: Solver, count: int, min_ratio: float | None) -> FloatArray:
        n, p = self.given.data.shape
        check_grid_size(count, p)
        # If no λ changes the fit, any grid will do.
        top = solver.lambda_max() * (1 + 1e-12) or 1.0
        ratio = 1e-4 if n >= p else 1e-3
        bottom = solver.lambda_min() if min_ratio is None else None
        if bottom is not None:
            ratio = min(bottom / top, 1e-2)
        return top * relative_grid(count, min_ratio, ratio)
