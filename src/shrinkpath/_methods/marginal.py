"""Least squares on the features that are most correlated with y."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shrinkpath._input.factors import Coding, redundant
from shrinkpath._input.options import as_count, as_flag
from shrinkpath._input.source import Rows
from shrinkpath._input.workload import threads_for
from shrinkpath._methods.design import Design
from shrinkpath._methods.gram_folds import squared_error
from shrinkpath._methods.lasso_plan import choose_plan
from shrinkpath._methods.lasso_problem import LassoProblem
from shrinkpath._methods.refit import accurate_on, refit
from shrinkpath._methods.response import Response
from shrinkpath._methods.scaled_penalty import Settings
from shrinkpath._methods.training import FoldData
from shrinkpath._results.problem import Fold, FoldFit, Problem
from shrinkpath._results.solutions import Model, Solutions, report_unconverged
from shrinkpath._results.steps import MarginalPath
from shrinkpath._types import BoolArray, FloatArray, IndexArray
from shrinkpath.families import Gaussian

_DEFAULT_MOST_FEATURES = 1000
_MOST_FEATURES = 5000


def marginal_path(
    X: Any,
    y: Any,
    *,
    max_nonzero: int | None = None,
    fit_intercept: bool = True,
    sample_weight: Any = None,
) -> MarginalPath:
    """Least squares on the k features most correlated with y, for k = 0, 1, 2...

    Point k is that fit, and `order` ranks the features; ties go to the lower index. A feature that
    the earlier ones explain exactly keeps the coefficient 0. `cross_validate` ranks the features
    again in each fold, so held-out rows have no say in the selection.

    Parameters
    ----------
    X
        Shape (n, p): an array, a data frame or a SciPy sparse matrix. It is never changed.
    y
        The response.
    max_nonzero
        The largest k, up to 5000. The default is 1000. The path ends sooner if the features run
        out, or if k and the intercept reach n.
    fit_intercept
        Fit b₀. Without it, correlations are taken about zero.
    sample_weight
        One weight per row, for the correlations and the fits.
    """
    most = _DEFAULT_MOST_FEATURES
    if max_nonzero is not None:
        most = as_count("max_nonzero", max_nonzero, 0, _MOST_FEATURES)
    settings = Settings(1.0, True, as_flag("fit_intercept", fit_intercept), None, None, 1e-6)
    coding = Coding(settings.fit_intercept)
    features, rows = data = Rows.read(X, y, sample_weight, None, Gaussian(), coding)
    with threads_for(None, data.shape):
        design, response, _ = choose_plan(
            features, rows, settings, np.array([1.0, 1e-4]), True, most
        )
        order = _ranking(design, settings.fit_intercept)
        possible = min(len(order), data.n_rows - settings.fit_intercept)
        order = order[: min(possible, most)]
        least_squares = LassoProblem(features, rows, settings, design, response)
        problem = MarginalProblem(accurate_on(least_squares, order[_adds(order, least_squares)]))
        solutions = problem.fit(np.arange(len(order) + 1.0), order)
    if possible > most:
        solutions = replace(solutions, stop_reason=f"it has max_nonzero={most} features")
    advice = "Those features are nearly dependent: use a smaller max_nonzero."
    report_unconverged(solutions.index, solutions.converged, advice)
    model = Model(
        method="marginal screening",
        schema=features.schema,
        family=rows.family,
        has_intercept=settings.fit_intercept,
        scale=design.sd,
        column_sd=design.sd,
        by_step=True,
    )
    return MarginalPath(model, solutions, problem, order)


def _ranking(design: Design, centred: bool) -> IndexArray:
    """The features that can add to the fit, by the size of their correlation with y."""
    products = design.products if design.gram is None else design.gram[-1, :-1]
    assert products is not None
    usable = np.flatnonzero(design.gain)
    strength = np.abs(products / design.sd if centred else products * design.gain)[usable]
    # Correlations that differ only by rounding are ties.
    strength = np.round(strength / (strength.max(initial=0.0) or 1.0), 12)
    return usable[np.argsort(-strength, kind="stable")]


def _adds(order: IndexArray, problem: LassoProblem) -> BoolArray:
    """False for each column's last level, which the others and a constant explain exactly."""
    schema = problem.features.schema
    place = np.full(schema.n_features, -1)
    place[order] = np.arange(len(order))
    last = sorted(place[span].max() for span in schema.complete_spans(place >= 0))
    adds = np.ones(len(order), dtype=bool)
    adds[redundant(last, problem.settings.fit_intercept)] = False
    return adds


class MarginalProblem(Problem):
    def __init__(self, least_squares: LassoProblem) -> None:
        self.least_squares = least_squares
        self.features, self.observations = least_squares.features, least_squares.observations

    @property
    def gram(self) -> FloatArray | None:
        return self.least_squares.gram

    def verify(self) -> None:
        self.least_squares.verify()

    def fit(
        self, grid: FloatArray, order: IndexArray, data: tuple[Design, Response] | None = None
    ) -> Solutions:
        whole = self.least_squares
        adds = _adds(order, whole)
        supports = [order[: int(k)][adds[: int(k)]] for k in grid]
        starts = np.cumsum([0, *map(len, supports)])
        design, response = data or (whole.design, whole.response)
        listed = starts, np.concatenate(supports)
        return refit(design, response, self.observations, whole.settings, grid, listed)

    def solve(self, grid: FloatArray, start: Solutions | None = None) -> Solutions:
        whole = self.least_squares
        return self.fit(grid, _ranking(whole.design, whole.settings.fit_intercept))

    def solve_folds(
        self, folds: Sequence[Fold], grid: FloatArray, n_threads: int
    ) -> Sequence[Callable[[], FoldFit]]:
        whole = self.least_squares
        centred = whole.settings.fit_intercept

        def fit(fold: Fold, job: Callable[[], FoldData]) -> FoldFit:
            design, response, held_out = job()
            solutions = self.fit(grid, _ranking(design, centred), (design, response))
            error = squared_error(solutions, held_out, len(fold.test))
            return self.fold_fit(fold, solutions, error)

        jobs = whole.fold_data(folds, n_threads)
        return [partial(fit, fold, job) for fold, job in zip(folds, jobs, strict=True)]

    def degrees_of_freedom(self, solutions: Solutions) -> FloatArray:
        points = map(solutions.point, range(len(solutions)))
        return np.array([self.least_squares.unpenalized_df(point) for point in points])
