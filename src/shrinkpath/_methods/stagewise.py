"""Forward stagewise regression with steps of a fixed size."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from shrinkpath._core.threads import check_cancelled
from shrinkpath._input.features import Features
from shrinkpath._input.moments import CrossMoments
from shrinkpath._input.options import as_count, as_number
from shrinkpath._input.source import Rows
from shrinkpath._input.workload import threads_for
from shrinkpath._methods.stepwise import TOLERANCE, Regression, StepwiseProblem, Training, read_data
from shrinkpath._methods.training import FoldData
from shrinkpath._results.problem import Fold, FoldFit
from shrinkpath._results.rowless import Rowless
from shrinkpath._results.solutions import Solutions, report_unconverged
from shrinkpath._results.steps import StagewisePath, StepCoefficients, running_total
from shrinkpath._types import FloatArray, IndexArray
from shrinkpath._warnings import GridWarning, warn

_MOST_STEPS = 10**8
_DEFAULT_MOST_STEPS = 10**7
_BLOCK_ELEMENTS = 2**20


def stagewise_path(
    X: Any,
    y: Any = None,
    *,
    step: float | None = None,
    n_steps: int | None = None,
    standardize: bool = True,
    fit_intercept: bool = True,
    sample_weight: Any = None,
) -> StagewisePath:
    """Forward stagewise regression, also known as ε-boosting with linear terms.

    Each step finds the column zⱼ with the largest |cⱼ|, where cⱼ = Σ wᵢzᵢⱼrᵢ / Σ wᵢ for the
    residual r, and adds step·sign(cⱼ) to its coefficient. The path ends when that would no longer
    lower the squared error, for from there on the steps only oscillate. As `step` shrinks the path
    tends to `lars_path(method="stagewise")`.

    Parameters
    ----------
    X
        Shape (n, p): an array, a data frame or a SciPy sparse matrix. It is never changed.
        Also `Moments`, in place of X and y, or a Dask array or frame.
    y
        The response.
    step
        ε, in units of the standardized coefficients (of the plain ones if `standardize=False`).
        The default is a thousandth of the largest correlation at the start, or 1/200 of it if
        n ≤ p; without standardizing it is that small for the column of the largest scale.
    n_steps
        The most steps to take, up to 10⁸. The default is 10⁷, with a warning if they run out.
    standardize
        Compare columns scaled to weighted variance 1. Results are always in the units of X.
    fit_intercept
        Fit b₀, which follows each step.
    sample_weight
        w, one per row.
    """
    size = None if step is None else as_number("step", step, strict=True)
    most = _DEFAULT_MOST_STEPS if n_steps is None else as_count("n_steps", n_steps, 0, _MOST_STEPS)

    def wants_gram(n: int, p: int) -> bool:
        return p <= min(n, 150 + most)

    data = read_data(X, y, sample_weight, fit_intercept)
    with threads_for(None, data.shape):
        training = Training.of(data, standardize, fit_intercept, wants_gram, False)
        size = size or default_step(training.regression)
        solutions, has_settled = take_steps(training.regression, size, most)
    if n_steps is None and not has_settled:
        warn(f"the path was cut off after {most} steps; use a larger step or n_steps", GridWarning)
    report_unconverged(solutions.index, solutions.converged, "Use a larger step.")
    kind = StagewiseProblem if isinstance(training.data, Rows) else RowlessStagewise
    return StagewisePath(
        training.model("forward stagewise", by_step=True),
        solutions,
        kind(training, size),
        size,
        _step_effect(training.regression, size),
    )


def default_step(regression: Regression) -> float:
    design, factor = regression.design, regression.factor
    products = design.products if design.gram is None else design.gram[-1, :-1]
    assert products is not None
    usable = factor > 0
    largest = (np.abs(products * design.gain)[usable] / factor[usable]).max(initial=0.0)
    if largest == 0:
        return 1.0  # No step will be taken.
    share = 1e-3 if regression.n_rows > len(factor) else 5e-3
    # The design's own gain will not do, since it leaves a sparse column uncentred.
    scale = design.penalty_scale(regression.standardize)
    least = (scale[usable] / np.sqrt(_mean_squares(regression)[usable])).min()
    return float(share * largest * least * least)


def _strides(regression: Regression, size: float) -> FloatArray:
    """One step of each coefficient, in the user's units."""
    return size / regression.design.penalty_scale(regression.standardize)


def _mean_squares(regression: Regression) -> FloatArray:
    """Of the columns, about their means if there is an intercept."""
    moments = regression.design.moments
    return moments.variance + (0 if regression.fit_intercept else moments.mean**2)


def _step_effect(regression: Regression, size: float) -> FloatArray:
    square = _mean_squares(regression)
    with np.errstate(over="ignore", invalid="ignore"):  # Such a step is never taken.
        return (_strides(regression, size) * np.sqrt(square) / (regression.response.size or 1)) ** 2


def take_steps(regression: Regression, size: float, most: int) -> tuple[Solutions, bool]:
    """The null fit and the fit after each step, and whether the steps have settled."""
    steps, has_settled, drift = regression.native().stagewise(size, most)
    features, signs = steps["feature"].copy(), steps["sign"].astype(np.int8)
    strides, n_points = _strides(regression, size), len(steps) + 1
    intercept = np.full(n_points, regression.response.shift)
    if regression.fit_intercept:
        mean = regression.design.moments.mean
        intercept -= running_total(mean[features] * strides[features] * signs)
    kkt = drift / (regression.response.size or 1.0)
    solutions = Solutions(
        index=np.arange(n_points, dtype=np.float64),
        coefficients=StepCoefficients(features, signs, steps["level"].copy(), strides),
        intercept=intercept,
        deviance_ratio=np.concatenate(([0.0], steps["deviance_ratio"])),
        kkt=np.full(n_points, kkt),
        converged=np.full(n_points, kkt <= TOLERANCE),
        df=None,
        stop_reason="further steps would only oscillate" if has_settled else None,
    )
    return solutions, has_settled


class StagewiseProblem(StepwiseProblem):
    def __init__(self, training: Training, size: float) -> None:
        super().__init__(training)
        self.size = size

    def solve(self, grid: FloatArray, start: Solutions | None = None) -> Solutions:
        """Every step up to the last of the grid."""
        return take_steps(self.regression, self.size, int(grid[-1]))[0]

    def solve_folds(
        self, folds: Sequence[Fold], grid: FloatArray, n_threads: int
    ) -> Sequence[Callable[[], FoldFit]]:
        def fit(fold: Fold, job: Callable[[], FoldData]) -> FoldFit:
            regression = self.fold_regression(fold, job())
            solutions, _ = take_steps(regression, self.size, int(grid[-1]))
            # A fold whose steps settle early stays where it is.
            points = np.minimum(grid.astype(np.int64), len(solutions) - 1)
            features = self.fold_features(fold)

            def predict(rows: IndexArray) -> FloatArray:
                return solutions.linear_predictor(features, rows, None)[:, points]

            error = self._squared_error(solutions, features, fold.test)
            return FoldFit(predict, solutions.converged[points], error[points])

        jobs = self.fold_data(folds, n_threads)
        return [partial(fit, fold, job) for fold, job in zip(folds, jobs, strict=True)]

    def training_deviance(self, solutions: Solutions) -> FloatArray:
        return (1 - solutions.deviance_ratio) * self.regression.response.size**2

    def _squared_error(
        self, solutions: Solutions, features: Features, rows: IndexArray
    ) -> FloatArray:
        """The weighted mean at each step, without a prediction for every row and step at once."""
        held_out = self.observations.take(rows)
        weights = np.ones(len(rows)) if held_out.weights is None else held_out.weights
        shares, total = weights / weights.sum(), np.zeros(len(solutions))
        depth = max(_BLOCK_ELEMENTS // len(solutions), 8)
        for first in range(0, len(rows), depth):
            check_cancelled()
            block = slice(first, first + depth)
            error = solutions.linear_predictor(features, rows[block], None)
            error -= held_out.y[block, None]
            total += shares[block] @ np.square(error, out=error)
        return total


class RowlessStagewise(Rowless, StagewiseProblem):
    training_deviance = StagewiseProblem.training_deviance

    def refit(self, train: CrossMoments, grid: FloatArray) -> Solutions:
        return take_steps(self.regression_of(train), self.size, int(grid[-1]))[0]
