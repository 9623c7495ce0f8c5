"""Ridge's hat matrix H(λ): leverages, standard errors, and the errors of rows that are left out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from shrinkpath._core.blocks import slices
from shrinkpath._core.threads import may_be_long
from shrinkpath._data.data import Data
from shrinkpath._data.folds import Fold
from shrinkpath._data.rows import Rows
from shrinkpath._methods.ridge import uncertainty
from shrinkpath._methods.ridge.hat import make_hat
from shrinkpath._methods.ridge.holdout import HoldOut
from shrinkpath._methods.ridge.lone_levels import LoneLevels
from shrinkpath._methods.spectral.factorization import Factorization
from shrinkpath._methods.spectral.of_data import spectrum_of
from shrinkpath._methods.spectral.scaling import Scaling
from shrinkpath._methods.spectral.spectrum import Spectrum
from shrinkpath._results.hat import HeldOut, MixedErrors, Smoother
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import FloatArray, IndexArray


def product_work(data: Data, spectrum: Spectrum | None = None) -> float:
    """A bound on ridge's longest matrix product, which runs some ten times faster than LAPACK."""
    n, p = data.shape
    n_targets = 1 if spectrum is None else spectrum.response.centre.size
    return float(n) * p * (min(n, p) + n_targets) / 10


_may_be_long = may_be_long(lambda hat: product_work(hat.data, hat.spectrum))


@dataclass(frozen=True, eq=False)
class RidgeHat(Smoother):
    data: Data
    scaling: Scaling
    spectrum: Spectrum
    factorization: Factorization | None  # None for moments, which have no rows to go back to

    @_may_be_long
    def solve_per_target(self, lambdas: FloatArray) -> Solutions:
        return self.spectrum.solve_per_target(lambdas)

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
        leverage = np.zeros(len(self.data.observed()))
        assert self.factorization is not None
        leverage[self.factorization.design.rows] = make_hat(self.factorization).leverage(lam)
        return leverage

    def held_out(
        self, groups: IndexArray | None, grid: FloatArray, every_row: bool
    ) -> Iterator[HeldOut | MixedErrors]:
        data = self.data
        assert isinstance(data, Rows) and self.factorization is not None
        weighted = self.factorization.design.rows
        labels = np.arange(data.shape[0]) if groups is None else groups
        weightless = np.delete(np.arange(len(labels)), weighted) if every_row else weighted[:0]
        # The closed form knows nothing of a row without weight, so its group needs a real fit.
        refitted = (
            np.intersect1d(labels[weightless], labels[weighted]) if weightless.size else weightless
        )
        hold_out = HoldOut(make_hat(self.factorization), grid)
        lone = LoneLevels(hold_out.hat, data.features.level_codes, weighted, labels[weighted])
        refitted = np.union1d(refitted, lone.groups_to_refit())
        is_each_row = groups is None and refitted.size == 0
        by_size = _members_by_size(labels[weighted], refitted)
        for members in [np.arange(len(weighted))[:, None]] if is_each_row else by_size:
            for part in lone.solve(hold_out, members, grid):
                yield part._replace(rows=weighted[part.rows])

        fixed = replace(self.scaling, fixed_scale=self.spectrum.columns.scale)
        for label in [*refitted, *(labels[weighted[rows[0]]] for rows in hold_out.unsolved)]:
            fold = Fold(np.flatnonzero(labels == label), len(labels))
            train, test = data.split([fold], "nothing", 1)[0]()
            yield from _predicted(spectrum_of(train, fixed), test, grid, fold.test[None])
        alone = (
            weightless[~np.isin(labels[weightless], refitted)] if weightless.size else weightless
        )
        if alone.size:
            yield from _predicted(self.spectrum, data, grid, alone[:, None])


def _predicted(
    spectrum: Spectrum, data: Data, grid: FloatArray, rows: IndexArray
) -> Iterator[HeldOut]:
    y = data.observed().y[rows.ravel()]
    for points in slices(len(grid), y.size, 10):
        eta = data.linear_predictor(spectrum.solve(grid[points]), rows.ravel())
        errors = np.subtract(y[:, None], eta, out=eta)
        yield HeldOut(rows, points, errors.reshape(*rows.shape, errors.shape[1], -1))


def _members_by_size(labels: IndexArray, skipped: IndexArray) -> Iterator[IndexArray]:
    """For each size, the positions in the groups of that size, shape (groups, size)."""
    order = np.argsort(labels, kind="stable")
    order = order[~np.isin(labels[order], skipped)]
    sizes = np.bincount(labels)[labels[order]]
    for size in np.unique(sizes):
        yield order[sizes == size].reshape(-1, size)
