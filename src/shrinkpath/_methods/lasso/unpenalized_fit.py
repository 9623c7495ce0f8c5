"""A point of squared error, finished again on y less the precise fit of its unpenalized columns."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from shrinkpath._core import _native
from shrinkpath._data.design import Design
from shrinkpath._data.residuals import precise_residual, rounding_matters
from shrinkpath._methods.lasso.scaled_penalty import Settings
from shrinkpath._methods.response import Response
from shrinkpath._types import FloatArray


class Refinement:
    """The fit that is taken out serves later points too, while theirs is close to it."""

    def __init__(
        self,
        design: Design,
        response: Response,
        settings: Settings,
        make_finisher: Callable[[Design, Response, Settings], Any],
    ) -> None:
        self._design = design
        self._response = response
        self._settings = settings
        self._make_finisher = make_finisher
        is_free = np.zeros(design.width, dtype=bool)
        if response.family is None and settings.penalty_factor is not None:
            is_free = (settings.penalty_factor == 0) & (design.gain > 0)
        for bound in settings.bounds or ():
            is_free &= np.isinf(bound)
        self._free = np.flatnonzero(is_free)
        self._base: FloatArray | None = None
        self._finisher: Any = None

    def of(self, point: Any, lam: float) -> Any:
        """The finished point, with better coefficients if the unpenalized ones cancel."""
        if not self._cancels(point.coef, point.loss):
            return point
        if self._base is None or self._cancels(point.coef - self._base, point.loss):
            self._base = np.zeros_like(point.coef)
            self._base[self._free] = point.coef[self._free]
            response = self._response_less(point.coef[self._free])
            self._finisher = self._make_finisher(self._design, response, self._settings)
        rest = self._finisher.finish(point.coef - self._base, point.intercept, lam, None)
        if rest is None or rest.gap > max(point.gap, self._settings.tol):
            return point
        return point._replace(coef=self._base + rest.coef, intercept=rest.intercept)

    def _cancels(self, coef: FloatArray, loss: float) -> bool:
        terms = self._design.divisor[self._free] @ np.abs(coef[self._free])
        return rounding_matters(terms, np.sqrt(2 * abs(loss)))

    def _response_less(self, coef: FloatArray) -> Response:
        design = self._design
        response = self._response
        assert design.features is not None and design.sample is not None
        assert response.native is not None
        shares = design.sample.shares
        weighted_y = _native.Loss(response.native).evaluate(np.zeros(len(shares) * coef.shape[1]))[
            1
        ]
        y = weighted_y.reshape(-1, len(shares)) / shares
        intercept = -design.centre[self._free] @ coef
        rest = precise_residual(design.features, design.rows, self._free, y.T, coef, intercept)
        return replace(
            response,
            native=_native.Response("gaussian", rest.T.ravel(), shares),
            size=float(np.sqrt(shares @ (rest**2).sum(axis=1))),
            shift=response.shift + intercept,
            null_residual=None,
        )
