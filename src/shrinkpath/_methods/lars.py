"""Least angle regression, the lasso by homotopy, and infinitesimal forward stagewise."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shrinkpath._input.moments import CrossMoments, Sample
from shrinkpath._input.options import NO_LIMIT, as_choice, as_count, as_flag, as_number
from shrinkpath._input.resolution import MOMENTS_ADVICE
from shrinkpath._input.source import Rows, Source
from shrinkpath._input.workload import threads_for
from shrinkpath._methods.design import make_sketch
from shrinkpath._methods.gram_folds import squared_error
from shrinkpath._methods.lars_by_qr import is_affordable, lars_by_qr
from shrinkpath._methods.lars_homotopy import Rule
from shrinkpath._methods.stepwise import (
    TOLERANCE,
    Knots,
    Regression,
    StepwiseProblem,
    Training,
    read_data,
)
from shrinkpath._methods.training import FoldData
from shrinkpath._results.coefficients import SparseCoefficients
from shrinkpath._results.lars import Homotopy, LarsPath, between_knots
from shrinkpath._results.problem import Fold, FoldFit
from shrinkpath._results.rowless import Rowless
from shrinkpath._results.solutions import Solutions, report_unconverged
from shrinkpath._types import FloatArray, IndexArray, read_only

_TITLES = {"lasso": "LARS lasso", "lar": "LAR", "stagewise": "LARS stagewise"}
_ADVICE = "X is singular to within rounding there: use a larger lambda_min."

# A QR factorization of this many multiplications takes some ten seconds.
_LONG_QR = 1e11


def lars_path(
    X: Any,
    y: Any = None,
    *,
    method: str = "lasso",
    positive: bool = False,
    max_steps: int | None = None,
    lambda_min: float = 0.0,
    standardize: bool = True,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    n_threads: int | None = None,
) -> LarsPath:
    """Every knot of a piecewise linear path from the null fit to least squares.

    With cⱼ = Σ wᵢzᵢⱼrᵢ / Σ wᵢ the correlation of (standardized) column j with the residual, all
    three methods keep |cⱼ| ≤ λ, and move only the coefficients whose |cⱼ| equals λ.

    Parameters
    ----------
    X
        Shape (n, p): an array, a data frame or a SciPy sparse matrix. It is never changed.
        Also `Moments`, in place of X and y, or a Dask array or frame.
    y
        The response.
    method
        "lar" never lets a feature go. "lasso" drops one whose coefficient reaches zero, and so
        minimizes Σ wᵢ(yᵢ − b₀ − xᵢᵀβ)² / (2Σ wᵢ) + λ Σ|βⱼ|, as `lasso_path` does. "stagewise" moves
        a coefficient only in the direction of its correlation: the limit of `stagewise_path`.
    positive
        Keep β ≥ 0. The lasso then ends at non-negative least squares. LAR has to drop a feature at
        zero, so it becomes the lasso.
    max_steps
        End after this many straight pieces. There is no limit by default.
    lambda_min
        End at this λ.
    standardize
        Compare and penalize columns scaled to weighted variance 1. Results are in the units of X.
    fit_intercept
        Fit an unpenalized b₀.
    sample_weight
        w, one per row.
    n_threads
        The most threads that BLAS may use.
    """
    rule = Rule(as_choice("method", method, tuple(_TITLES)), as_flag("positive", positive))
    if rule.positive and rule.method == "lar":
        rule = Rule("lasso", True)
    steps = NO_LIMIT if max_steps is None else as_count("max_steps", max_steps, low=0)
    lambda_min = as_number("lambda_min", lambda_min)

    def wants_gram(n: int, p: int) -> bool:
        # With more columns the path ends at an exact fit, which only the rows can show.
        return p < n - 1 and p <= 150 + 8 * steps

    data = read_data(X, y, sample_weight, fit_intercept)
    with threads_for(n_threads, data.shape):
        training = Training.of(data, standardize, fit_intercept, wants_gram, True)
        solutions, events = follow(training.regression, rule, data, lambda_min, steps)
    advice = _ADVICE if isinstance(data, Rows) else MOMENTS_ADVICE
    report_unconverged(solutions.index, solutions.converged, advice)
    model = training.model(_TITLES[rule.method], by_step=False)
    if rule.positive:
        model = replace(model, is_bounded=np.ones(data.n_features, dtype=bool))
    kind = LarsProblem if isinstance(training.data, Rows) else RowlessLars
    return LarsPath(model, solutions, kind(training, rule), read_only(events))


def _certified_knots(
    regression: Regression,
    rule: Rule,
    data: Rows | Source,
    train: IndexArray | None,
    lambda_min: float,
    max_steps: int,
) -> Knots:
    """From cross-products, and from the rows again where those leave a knot in doubt."""
    max_rank = regression.n_rows - regression.fit_intercept
    found = regression.native().lars(
        rule.method, rule.positive, max_steps, max_rank, lambda_min, TOLERANCE
    )
    knots, design = found[0], regression.design
    if rule.method == "stagewise" and knots["lambda"][-1] == 0 and knots["converged"][-1]:
        # On its way to an exact fit it has ever shorter pieces, which minimize nothing.
        knots["converged"] = knots["is_stationary"]
    if knots["converged"].all():
        return found
    is_long = regression.n_rows * len(design.gain) ** 2 > _LONG_QR
    if design.gram is not None and (isinstance(data, Source) or is_long):
        knows_residuals = isinstance(data, Rows) or data.ledger.knows_residuals
        if not design.has_lost_digits(regression.response.size, max_rank, knows_residuals):
            knots["converged"] = knots["is_stationary"]
    if isinstance(data, Source) or knots["converged"].all() or not is_affordable(regression):
        return found
    sample = Sample.of(data.features.n_rows, data.observations.weights, train)
    return lars_by_qr(regression, data, sample, rule, lambda_min, max_steps)


def follow(
    regression: Regression,
    rule: Rule,
    data: Rows | Source,
    lambda_min: float = 0.0,
    max_steps: int = NO_LIMIT,
    train: IndexArray | None = None,
) -> tuple[Solutions, IndexArray]:
    """The knots, and the events as rows of (knot, feature, sign).

    `regression` is of the rows `train` of `data`, or of all of them.
    """
    design = regression.design
    knots, features, values, events = _certified_knots(
        regression, rule, data, train, lambda_min, max_steps
    )
    # Stagewise keeps coefficients outside its independent active set.
    is_independent = rule.method != "stagewise"
    starts = np.zeros(len(knots) + 1, dtype=np.int64)
    starts[1:] = knots["end"]
    coefficients, intercept = design.to_user_units(
        SparseCoefficients(starts, features, values, design.gain.shape),
        knots["intercept"] + regression.response.shift,
    )
    lambdas = knots["lambda"].copy()
    df = (starts[1:] - starts[:-1]).astype(np.float64) if is_independent else None
    solutions = Solutions(
        index=lambdas,
        coefficients=coefficients,
        intercept=intercept,
        deviance_ratio=knots["deviance_ratio"].copy(),
        kkt=knots["kkt"].copy(),
        converged=knots["converged"] != 0,
        df=df,
        stop_reason=f"max_steps={max_steps} was reached" if lambdas[-1] > lambda_min else None,
    )
    return solutions, events


class LarsProblem(StepwiseProblem, Homotopy):
    def __init__(self, training: Training, rule: Rule) -> None:
        super().__init__(training)
        self.rule, self.data = rule, training.data

    def knots(self, lambda_min: float) -> Solutions:
        regression = self.regression
        if regression.design.gram is None:
            design = replace(regression.design, sketch=make_sketch(self.features))
            regression = replace(regression, design=design)
        return follow(regression, self.rule, self.data, lambda_min)[0]

    def solve(self, grid: FloatArray, start: Solutions | None = None) -> Solutions:
        return between_knots(self.knots(grid[-1]), grid)

    def solve_folds(
        self, folds: Sequence[Fold], grid: FloatArray, n_threads: int
    ) -> Sequence[Callable[[], FoldFit]]:
        def fit(fold: Fold, job: Callable[[], FoldData]) -> FoldFit:
            data = job()
            regression = self.fold_regression(fold, data)
            knots, _ = follow(regression, self.rule, self.data, grid[-1], train=fold.train)
            solutions = between_knots(knots, grid)
            error = squared_error(solutions, data.held_out, len(fold.test))
            return self.fold_fit(fold, solutions, error)

        jobs = self.fold_data(folds, n_threads)
        return [partial(fit, fold, job) for fold, job in zip(folds, jobs, strict=True)]


class RowlessLars(Rowless, LarsProblem):
    def refit(self, train: CrossMoments, grid: FloatArray) -> Solutions:
        knots, _ = follow(self.regression_of(train), self.rule, self.data, grid[-1])
        return between_knots(knots, grid)
