"""A ridge path's training data and factorization, for tuning and for solving again."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shrinkpath._core.blocks import slices
from shrinkpath._core.threads import may_be_long
from shrinkpath._input.features import Features
from shrinkpath._input.moments import CrossMoments, Sample
from shrinkpath._input.observations import Observations
from shrinkpath._input.source import Source
from shrinkpath._methods.gram_folds import FoldMoments, fold_moments, squared_error
from shrinkpath._methods.spectral import uncertainty
from shrinkpath._methods.spectral.design import Scaling
from shrinkpath._methods.spectral.factorization import (
    Factorization,
    Start,
    uses_moments,
)
from shrinkpath._methods.spectral.hat import make_hat
from shrinkpath._methods.spectral.holdout import HoldOut
from shrinkpath._methods.spectral.lone_levels import LoneLevels
from shrinkpath._methods.spectral.of_moments import (
    mild_spectrum,
    products_of_moments,
    spectrum_of_moments,
)
from shrinkpath._methods.spectral.routes import worst_condition
from shrinkpath._methods.spectral.spectrum import Spectrum
from shrinkpath._results.problem import Fold, FoldFit, HeldOut, MixedErrors, Smoother
from shrinkpath._results.rowless import Rowless
from shrinkpath._results.solutions import Solutions
from shrinkpath._types import FloatArray, IndexArray


def product_work(shape: tuple[int, int], n_targets: int) -> float:
    """A bound on ridge's longest matrix product, which runs some ten times faster than LAPACK."""
    return float(shape[0]) * shape[1] * (min(shape) + n_targets) / 10


_may_be_long = may_be_long(
    lambda problem: product_work(problem.shape, problem.spectrum.response.centre.size)
)


@dataclass(eq=False)
class RidgeProblem(Smoother):
    features: Features
    observations: Observations
    scaling: Scaling
    whole: Factorization

    @property
    def spectrum(self) -> Spectrum:
        return self.whole.spectrum

    def verify(self) -> None:
        self.features.verify()

    @_may_be_long
    def solve(self, grid: FloatArray, start: Solutions | None = None) -> Solutions:
        return self.spectrum.solve(grid)

    @_may_be_long
    def solve_per_target(self, lambdas: FloatArray) -> Solutions:
        return self.spectrum.solve_per_target(lambdas)

    def training_deviance(self, solutions: Solutions) -> FloatArray:
        return self.spectrum.mean_squared_residual(solutions.index)

    def residual_df(self, grid: FloatArray, power: int = 1) -> FloatArray:
        return self.spectrum.residual_df(grid, power)

    @_may_be_long
    def standard_errors(self, lam: float, variance: float | None, spans: list[slice]) -> FloatArray:
        return uncertainty.standard_errors(self.spectrum, lam, variance, spans)

    @_may_be_long
    def posterior_covariance(
        self, lam: float, variance: float | None, spans: list[slice]
    ) -> FloatArray:
        return uncertainty.posterior_covariance(self.spectrum, lam, variance, spans)

    @_may_be_long
    def leverage(self, lam: float) -> FloatArray:
        leverage = np.zeros(self.features.n_rows)
        leverage[self._weighted_rows()] = make_hat(self.whole).leverage(lam)
        return leverage

    def solve_folds(
        self, folds: Sequence[Fold], grid: FloatArray, n_threads: int
    ) -> Sequence[Callable[[], FoldFit]]:
        features, rows = self.features, self.observations
        if not uses_moments(features, rows.y, min(fold.n_train for fold in folds)):
            return [partial(self._solve_fold, fold, grid, None) for fold in folds]
        jobs = fold_moments(features, rows.y, rows.weights, folds, n_threads)
        return [partial(self._solve_fold, f, grid, job) for f, job in zip(folds, jobs, strict=True)]

    @_may_be_long
    def _solve_fold(
        self, fold: Fold, grid: FloatArray, moments: Callable[[], FoldMoments] | None
    ) -> FoldFit:
        train, held_out = (None, None) if moments is None else moments()
        spectrum = None
        if train is not None and self._is_mild:
            n_targets = None if self.observations.y.ndim == 1 else self.observations.y.shape[1]
            products = products_of_moments(train, n_targets, self.scaling)
            spectrum = mild_spectrum(products, worst_condition(train.n_rows, self.shape[1]))
        solutions = (spectrum or self._refit(fold.train, self.scaling, train)).solve(grid)
        if self.observations.y.ndim == 1:
            error = squared_error(solutions, held_out, len(fold.test))
        else:
            error = self._squared_errors(solutions, fold.test)
        return self.fold_fit(fold, solutions, error)

    @property
    def _is_mild(self) -> bool:
        """Whether the folds' moments are likely to do without their rows."""
        d = self.spectrum.penalized.values
        is_full = 0 < len(d) == self.shape[1] - len(self.spectrum.columns.dependent)
        return is_full and bool(d[0] < np.sqrt(worst_condition(*self.shape)) * d[-1])

    def _squared_errors(self, solutions: Solutions, rows: IndexArray) -> FloatArray:
        """A block at a time, because the predictions of many targets would not fit in memory."""
        test = Sample.of(self.features.n_rows, self.observations.weights, rows)
        rows = np.arange(len(test)) if test.rows is None else test.rows
        mean = np.zeros_like(solutions.intercept)
        for part in slices(len(rows), mean.size, 4):
            errors = self._errors(solutions, self.features, rows[part])
            mean += np.tensordot(test.shares[part], np.square(errors, out=errors), 1)
        return mean

    def held_out(
        self, groups: IndexArray | None, grid: FloatArray, every_row: bool
    ) -> Iterator[HeldOut | MixedErrors]:
        weighted = self._weighted_rows()
        labels = np.arange(self.features.n_rows) if groups is None else groups
        idle = np.delete(np.arange(len(labels)), weighted) if every_row else weighted[:0]
        # The closed form knows nothing of a row without weight, so its group needs a real fit.
        refitted = np.intersect1d(labels[idle], labels[weighted]) if idle.size else idle
        hold_out = HoldOut(make_hat(self.whole), grid)
        lone = LoneLevels(hold_out.hat, self.features.level_codes, weighted, labels[weighted])
        refitted = np.union1d(refitted, lone.groups_to_refit())
        is_each_row = groups is None and refitted.size == 0
        by_size = _members_by_size(labels[weighted], refitted)
        for members in [np.arange(len(weighted))[:, None]] if is_each_row else by_size:
            for part in lone.solve(hold_out, members, grid):
                yield part._replace(rows=weighted[part.rows])

        fixed = replace(self.scaling, fixed_scale=self.spectrum.columns.scale)
        for label in [*refitted, *(labels[weighted[rows[0]]] for rows in hold_out.unsolved)]:
            fold = Fold(np.flatnonzero(labels == label), len(labels))
            refit = self._refit(fold.train, fixed)
            yield from self._predicted(refit, self.fold_features(fold), grid, fold.test[None])
        if idle.size and (alone := idle[~np.isin(labels[idle], refitted)]).size:
            yield from self._predicted(self.spectrum, self.features, grid, alone[:, None])

    def _predicted(
        self, spectrum: Spectrum, features: Features, grid: FloatArray, rows: IndexArray
    ) -> Iterator[HeldOut]:
        for points in slices(len(grid), rows.size * self.observations.y[0].size, 10):
            errors = self._errors(spectrum.solve(grid[points]), features, rows.ravel())
            yield HeldOut(rows, points, errors.reshape(*rows.shape, errors.shape[1], -1))

    def _errors(self, solutions: Solutions, features: Features, rows: IndexArray) -> FloatArray:
        eta = solutions.linear_predictor(features, rows, None)
        return np.subtract(self.observations.y[rows][:, None], eta, out=eta)

    def _refit(
        self, train: IndexArray, scaling: Scaling, moments: CrossMoments | None = None
    ) -> Spectrum:
        sample = Sample.of(self.features.n_rows, self.observations.weights, train)
        start = Start.of(self.features, self.observations.y, sample, scaling, moments)
        return start.factorize().spectrum

    def _weighted_rows(self) -> IndexArray:
        return self.whole.design.rows


class RowlessRidge(Rowless, RidgeProblem):
    training_deviance = RidgeProblem.training_deviance

    def __init__(self, source: Source, scaling: Scaling) -> None:
        self.source, self.scaling = source, scaling
        self._spectrum = self._spectrum_of(source.whole)

    @property
    def spectrum(self) -> Spectrum:
        return self._spectrum

    def refit(self, train: CrossMoments, grid: FloatArray) -> Solutions:
        return self._spectrum_of(train).solve(grid)

    def _spectrum_of(self, moments: CrossMoments) -> Spectrum:
        ledger = self.source.ledger
        return spectrum_of_moments(moments, ledger.n_targets, self.scaling, ledger.knows_residuals)


def _members_by_size(labels: IndexArray, skipped: IndexArray) -> Iterator[IndexArray]:
    """For each size, the positions in the groups of that size, shape (groups, size)."""
    order = np.argsort(labels, kind="stable")
    order = order[~np.isin(labels[order], skipped)]
    sizes = np.bincount(labels)[labels[order]]
    for size in np.unique(sizes):
        yield order[sizes == size].reshape(-1, size)
