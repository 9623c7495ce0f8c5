"""A point of squared error, finished again on y less the precise fit of its unpenalized columns."""

from dataclasses import replace

import numpy as np

from shrinkpath._core import _native
from shrinkpath._data.residuals import precise_residual, rounding_matters
from shrinkpath._methods.lasso.finishing.working_set import Finished, Finisher
from shrinkpath._types import FloatArray


class Refinement:
    """The fit that is taken out serves later points too, while theirs is close to it."""

    def __init__(self, finisher: Finisher) -> None:
        self._whole = finisher
        self._rest = finisher  # for y less the fit of `_base`
        design = finisher.design
        settings = finisher.settings
        is_free = np.zeros(design.width, dtype=bool)
        if finisher.response.family is None and settings.penalty_factor is not None:
            is_free = (settings.penalty_factor == 0) & (design.gain > 0)
        for bound in settings.bounds or ():
            is_free &= np.isinf(bound)
        self._free = np.flatnonzero(is_free)
        self._base = np.zeros((design.width, finisher.n_outputs))

    def of(self, point: Finished, lam: float) -> Finished:
        """The finished point, with better coefficients if the unpenalized ones cancel."""
        if not self._cancels(point.coef, point.loss):
            return point
        if self._cancels(point.coef - self._base, point.loss):
            self._base[self._free] = point.coef[self._free]
            self._rest = self._finisher_less(point.coef[self._free])
        rest = self._rest.finish(point.coef - self._base, point.intercept, lam, None)
        if rest is None or rest.gap > max(point.gap, self._whole.settings.tol):
            return point
        return point._replace(coef=self._base + rest.coef, intercept=rest.intercept)

    def _cancels(self, coef: FloatArray, loss: float) -> bool:
        terms = self._whole.design.divisor[self._free] @ np.abs(coef[self._free])
        return rounding_matters(terms, np.sqrt(2 * abs(loss)))

    def _finisher_less(self, coef: FloatArray) -> Finisher:
        design = self._whole.design
        response = self._whole.response
        assert design.features is not None and design.sample is not None
        assert response.native is not None
        shares = design.sample.shares
        eta = np.zeros(len(shares) * coef.shape[1])
        y = _native.Loss(response.native).evaluate(eta)[1].reshape(-1, len(shares)) / shares
        intercept = -design.centre[self._free] @ coef
        rest = precise_residual(design.features, design.rows, self._free, y.T, coef, intercept)
        native = _native.Response("gaussian", rest.T.ravel(), shares)
        size = float(np.sqrt(shares @ (rest**2).sum(axis=1)))
        less = replace(response, native=native, size=size, shift=response.shift + intercept)
        return Finisher(design, less, self._whole.settings)
