"""Ridge regression as a `Method`: one spectrum for each data set, which serves every λ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from shrinkpath._core.threads import interruptible
from shrinkpath._data.data import Data, Shared
from shrinkpath._data.rows import Rows
from shrinkpath._methods.noise import RegressionMethod
from shrinkpath._methods.ridge.smoother import RidgeHat, product_work
from shrinkpath._methods.spectral.factorization import spectrum_of, uses_moments
from shrinkpath._methods.spectral.of_moments import normal_equations, spectrum_if_accurate
from shrinkpath._methods.spectral.routes import worst_condition
from shrinkpath._methods.spectral.scaling import Scaling
from shrinkpath._methods.spectral.spectrum import Spectrum
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import FloatArray


@dataclass(frozen=True, eq=False)
class Ridge(RegressionMethod):
    scaling: Scaling

    def spectrum(self, data: Data) -> Spectrum:
        if self not in data.derived:
            factorize = partial(spectrum_of, data, self.scaling)
            data.derived[self] = interruptible(factorize, product_work(data))
        return data.derived[self]

    def solve(self, data: Data, grid: FloatArray, start: Solutions | None = None) -> Solutions:
        spectrum = self.spectrum(data)
        return interruptible(lambda: spectrum.solve(grid), product_work(data, spectrum))

    def solve_fold(self, data: Data, train: Data, grid: FloatArray) -> Solutions:
        def solve() -> Solutions:
            spectrum = self._from_moments_alone(data, train) or spectrum_of(train, self.scaling)
            return spectrum.solve(grid)

        return interruptible(solve, product_work(data, self.spectrum(data)))

    def shared_by_folds(self, data: Data, folds: Sequence[Any]) -> Shared:
        if not isinstance(data, Rows):
            return "moments"
        n_train = min(fold.n_train for fold in folds)
        return "moments" if uses_moments(data.features, data.observations.y, n_train) else "nothing"

    def deviance(self, data: Data, solutions: Solutions) -> FloatArray:
        return self.spectrum(data).mean_squared_residual(solutions.index)

    def hat(self, data: Data) -> RidgeHat:
        return RidgeHat(data, self.scaling, self.spectrum(data))

    def _from_moments_alone(self, data: Data, train: Data) -> Spectrum | None:
        """A fold spares its rows if the whole is well conditioned, and its moments are too."""
        if not isinstance(train, Rows) or train.moments is None:
            return None
        whole = self.spectrum(data)
        d = whole.penalized.values
        is_full = 0 < len(d) == data.n_features - len(whole.columns.dependent)
        if not (is_full and d[0] < np.sqrt(worst_condition(*data.shape)) * d[-1]):
            return None
        y = train.observations.y
        n_targets = None if y.ndim == 1 else y.shape[1]
        equations = normal_equations(train.moments, n_targets, self.scaling)
        return spectrum_if_accurate(equations, worst_condition(train.n_rows, data.n_features))
