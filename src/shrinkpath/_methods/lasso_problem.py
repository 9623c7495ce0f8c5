"""A lasso path's training data, and how to solve again on any part of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shrinkpath._core.threads import interruptible
from shrinkpath._input.features import Features
from shrinkpath._input.moments import CrossMoments
from shrinkpath._input.observations import Observations
from shrinkpath._input.source import Source
from shrinkpath._methods.degrees_of_freedom import (
    LARGEST_ORDER,
    active_df,
    likelihood_df,
    loss_hessian,
)
from shrinkpath._methods.design import Design, make_sketch
from shrinkpath._methods.elastic_net import ElasticNetSolver
from shrinkpath._methods.gram_folds import squared_error
from shrinkpath._methods.groups import group_trace, group_weights
from shrinkpath._methods.response import Response
from shrinkpath._methods.scaled_penalty import Settings
from shrinkpath._methods.training import FoldData, fold_data, from_moments
from shrinkpath._results.problem import Fold, FoldFit, Problem
from shrinkpath._results.rowless import Rowless
from shrinkpath._results.solutions import Solutions
from shrinkpath._types import FloatArray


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

    @property
    def gram(self) -> FloatArray | None:
        return self.design.gram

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
        def fit(fold: Fold, job: Callable[[], FoldData]) -> FoldFit:
            design, response, held_out = job()
            solutions = ElasticNetSolver(design, response, self.settings).solve(grid)
            error = squared_error(solutions, held_out, len(fold.test))
            return self.fold_fit(fold, solutions, error)

        jobs = self.fold_data(folds, n_threads)
        return [partial(fit, fold, job) for fold, job in zip(folds, jobs, strict=True)]

    def fold_data(self, folds: Sequence[Fold], n_threads: int) -> list[Callable[[], FoldData]]:
        centred, use_gram = self.settings.fit_intercept, self.design.gram is not None
        return fold_data(self.features, self.observations, folds, centred, use_gram, n_threads)

    def unpenalized_df(self, point: Solutions) -> float:
        """The df of one point, had it been fitted on its support without a penalty."""
        return self._df_at(replace(point, index=np.zeros(1)))

    def degrees_of_freedom(self, solutions: Solutions) -> FloatArray:
        return np.array([self._df_at(solutions.point(i)) for i in range(len(solutions))])

    def _df_at(self, point: Solutions) -> float:
        order = np.count_nonzero(point.coefficients.row(0))
        n_rows = 0 if self.design.sample is None else len(self.design.sample)
        return interruptible(partial(self._trace_at, point), float(order) ** 2 * (order + n_rows))

    def _trace_at(self, point: Solutions) -> float:
        settings, design = self.settings, self.design
        lam, coef = point.index[0], point.coefficients.row(0)
        unit = design.penalty_scale(settings.standardize) * design.gain
        factor = 1.0 if settings.penalty_factor is None else settings.penalty_factor
        strength = lam * unit * np.where(np.isinf(factor), 0.0, factor)
        ridge = (1 - settings.l1_ratio) * strength * unit
        support, eta = np.flatnonzero(coef.reshape(len(unit), -1).any(axis=1)), None
        if self.response.family is not None:
            rows = None if design.sample is None else design.sample.rows
            eta = point.linear_predictor(self.features, rows, self.observations.offset)[:, 0]
        if settings.groups is None or lam * settings.l1_ratio == 0 or len(support) == 0:
            if eta is None:
                return active_df(design, support, ridge[support], settings.fit_intercept)
            return likelihood_df(design, self.response, coef, eta, ridge)

        # Classes are coupled, so each has its own row of the Hessian; targets share theirs.
        used = support if eta is None else np.tile(support, coef[0].size)
        if len(used) > LARGEST_ORDER:
            return np.nan
        threshold = settings.l1_ratio * strength * group_weights(settings.groups)
        return group_trace(
            loss_hessian(design, self.response, support, eta, settings.fit_intercept),
            (coef[support] if eta is None else coef[support].T).reshape(len(used), -1)
            / design.gain[used, None],
            settings.groups[used],
            threshold[used],
            ridge[used],
        )


class RowlessLasso(Rowless, LassoProblem):
    def __init__(self, source: Source, settings: Settings) -> None:
        self.source, self.settings = source, settings
        self.design, self.response = self._from_moments(source.single_target())

    def _from_moments(self, cross: CrossMoments) -> tuple[Design, Response]:
        centred, knows_residuals = self.settings.fit_intercept, self.source.ledger.knows_residuals
        design, response = from_moments(cross, centred)
        max_rank = cross.n_rows - centred
        check = partial(design.has_lost_digits, response.size, max_rank, knows_residuals)
        return design, replace(response, has_lost_digits=check)

    def refit(self, train: CrossMoments, grid: FloatArray) -> Solutions:
        return ElasticNetSolver(*self._from_moments(train), self.settings).solve(grid)
