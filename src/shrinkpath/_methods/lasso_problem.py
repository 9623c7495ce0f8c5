"""A lasso path's training data, and the cheapest way to solve on any part of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shrinkpath._input.features import Features
from shrinkpath._input.moments import Sample, cross_moments
from shrinkpath._input.observations import Observations
from shrinkpath._methods.degrees_of_freedom import active_df, likelihood_df
from shrinkpath._methods.design import Design, make_sketch
from shrinkpath._methods.elastic_net import ElasticNetSolver, Settings
from shrinkpath._methods.gram_folds import squared_error
from shrinkpath._methods.response import Response, gaussian_target
from shrinkpath._methods.training import LARGEST_GRAM, FoldData, fold_data, from_moments, from_rows
from shrinkpath._results.problem import Fold, FoldFit, Problem
from shrinkpath._results.solutions import Solutions
from shrinkpath._types import FloatArray
from shrinkpath.families import Gaussian


def prepare(
    features: Features,
    rows: Observations,
    settings: Settings,
    grid: FloatArray,
    is_relative: bool,
    max_nonzero: int | None,
) -> tuple[Design, Response]:
    """The design for this grid: one Gram matrix if the path will use much of it, else the rows."""
    sample = Sample.of(features.n_rows, rows.weights)
    n, p = len(sample), features.n_features
    can_use_gram = isinstance(rows.family, Gaussian) and not features.is_sparse
    # Least squares is refined from real residuals, which the Gram matrix cannot give.
    if not can_use_gram or p > min(n, LARGEST_GRAM) or (grid[-1] == 0 and n * p * p < 1e9):
        return from_rows(features, rows, sample, settings.fit_intercept)

    is_cheap = p <= 150 + 2 * len(grid)
    goes_deep = grid[-1] <= 2e-3 * grid[0] and (max_nonzero is None or 3 * max_nonzero > p)
    if not (is_cheap or goes_deep):
        design, response = from_rows(features, rows, sample, settings.fit_intercept)
        assert design.products is not None
        marginal = np.abs(design.products) / design.penalty_scale(settings.standardize)
        threshold = grid[-1] * (marginal.max() if is_relative else settings.l1_ratio)
        if 2 * min(int((marginal > threshold).sum()), max_nonzero or p) < p:
            return design, response
    return from_moments(
        cross_moments(features, gaussian_target(rows), sample), settings.fit_intercept
    )


@dataclass(eq=False)
class LassoProblem(Problem):
    features: Features
    observations: Observations
    settings: Settings
    design: Design
    response: Response

    def __post_init__(self) -> None:
        # The sketch is an eighth of X, and of no use to the few passes of a warm start.
        self.design = replace(self.design, sketch=None)

    def verify(self) -> None:
        self.features.verify()

    def solve(self, grid: FloatArray, start: Solutions | None = None) -> Solutions:
        design = self.design
        is_far = start is None or grid[-1] < start.index[0] / 3
        if is_far and design.gram is None:
            design = replace(design, sketch=make_sketch(self.features))
        solver = ElasticNetSolver(design, self.response, self.settings)
        if start is not None and start.index[0] * self.settings.l1_ratio < solver.largest_lambda:
            solver.start_from(start)
        return solver.solve(grid)

    def solve_folds(
        self, folds: Sequence[Fold], grid: FloatArray, n_threads: int
    ) -> Sequence[Callable[[], FoldFit]]:
        features, rows, settings = self.features, self.observations, self.settings

        def fit(fold: Fold, job: Callable[[], FoldData]) -> FoldFit:
            design, response, held_out = job()
            solutions = ElasticNetSolver(design, response, settings).solve(grid)
            error = squared_error(solutions, held_out, len(fold.test))
            return FoldFit.of(solutions, features, rows.offset, error)

        use_gram = self.design.gram is not None
        jobs = fold_data(features, rows, folds, settings.fit_intercept, use_gram, n_threads)
        return [partial(fit, fold, job) for fold, job in zip(folds, jobs, strict=True)]

    def degrees_of_freedom(self, solutions: Solutions) -> FloatArray:
        settings, design = self.settings, self.design
        unit = design.penalty_scale(settings.standardize) * design.gain
        if settings.penalty_factor is None:
            ridge = (1 - settings.l1_ratio) * unit**2
        else:
            factor = np.where(np.isinf(settings.penalty_factor), 0.0, settings.penalty_factor)
            ridge = (1 - settings.l1_ratio) * unit**2 * factor
        df = np.empty(len(solutions))
        for i, lam in enumerate(solutions.index):
            coef = solutions.coefficients.row(i)
            if self.response.family is None:
                support = np.flatnonzero(coef)
                df[i] = active_df(design, support, lam * ridge[support], settings.fit_intercept)
            else:
                rows = None if design.sample is None else design.sample.rows
                point = solutions.point(i)
                eta = point.linear_predictor(self.features, rows, self.observations.offset)
                df[i] = likelihood_df(design, self.response, coef, eta[:, 0], lam * ridge)
        return df
