"""Counts that vary more than Poisson counts do."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy import special

from shrinkpath._core import _native
from shrinkpath._input.options import as_number
from shrinkpath._types import FloatArray
from shrinkpath.families._base import Family
from shrinkpath.families._log_link import Poisson, _NonNegative

_POISSON_SIZE = 1e100  # A size from here on is as good as infinite.
_TINY = 1e-100


@dataclass(frozen=True, eq=False)
class NegativeBinomial(_NonNegative):
    """Counts y ≥ 0 with mean μ = exp(η) and variance μ + μ²/size.

    With k the size, the loss is y·log(y/μ) − (y + k)·log((y + k)/(μ + k)).

    Parameters
    ----------
    size
        k > 0, where infinity gives Poisson counts. None estimates it by maximum likelihood at each
        λ, and `fit.family.size` is that estimate. The deviance is then −2 times the whole
        log-likelihood, since deviances of different sizes cannot be compared. With under three rows
        of X per penalized feature that estimate overfits, so one size is held at every λ. It is
        found where a pilot path best predicts left-out rows.

    References
    ----------
    Lawless (1987). Negative binomial and mixed Poisson regression. Canadian Journal of Statistics
    15.

    Examples
    --------
    >>> import shrinkpath as sp
    >>> X, y = [[0], [0], [0], [1], [1], [1]], [0, 1, 8, 2, 5, 23]
    >>> round(sp.lasso(X, y, 0, family="negative_binomial").family.size, 2)
    0.94
    """

    name: ClassVar[str] = "negative_binomial"
    parameters: ClassVar[tuple[str, ...]] = ("size",)

    size: float | FloatArray | None = None  # in a path's `family`, an estimate for each point
    _is_fitted: bool = field(default=False, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if self.size is not None and not self._is_fitted:
            is_infinite = isinstance(self.size, float) and self.size == np.inf
            size = np.inf if is_infinite else as_number("size", self.size, strict=True)
            object.__setattr__(self, "size", size)

    @property
    def is_profiled(self) -> bool:
        return self.size is None

    def bind(self, y: Any, n_rows: int) -> tuple[Family, FloatArray]:
        """The size of an earlier fit is taken as given."""
        return NegativeBinomial(self.size), self.encode(y, n_rows)

    def estimate(self, y: FloatArray, w: FloatArray, etas: Iterable[FloatArray]) -> FloatArray:
        loss = _native.Loss(self.native(y, w))
        sizes = []
        for eta in etas:
            loss.evaluate(eta)
            sizes.append(loss.estimate)
        return np.array(sizes)

    def with_estimates(self, estimates: FloatArray | float) -> Family:
        return NegativeBinomial(estimates, _is_fitted=True)

    def remarks(self) -> list[str]:
        if self.size is None or len(sizes := np.unique(self.size)) > 1:
            return ["The size is estimated at each point."]
        return [f"The size is {'estimated as ' * self._is_fitted}{sizes[0]:.4g}."]

    def deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        k = np.minimum(self.size, _POISSON_SIZE)  # type: ignore[arg-type]
        log_odds = eta - np.log(k)
        shared = np.log1p(np.exp(-np.abs(log_odds)))
        loss = k * (shared + np.maximum(log_odds, 0))
        loss += y[:, None] * (shared + np.maximum(-log_odds, 0))
        counts, codes = np.unique(y, return_inverse=True)
        counts = counts[:, None]
        if not self._is_fitted:
            return 2 * np.maximum(loss - _least_loss(counts, k)[codes], 0)
        return 2 * (loss + (special.betaln(k, counts + 1) + np.log(k + counts))[codes])

    def native(
        self, y: FloatArray, w: FloatArray, offset: FloatArray | None = None
    ) -> _native.Response:
        if self.size is not None:
            size = np.array([min(self.size, _POISSON_SIZE)])
            return _native.Response(self.name, y.ravel(), w, offset, size)
        counts, codes = np.unique(y[y > 0], return_inverse=True)
        weights = np.bincount(codes, w[y > 0])
        saturated = weights @ (special.gammaln(counts + 1) + counts + special.entr(counts))
        table = np.r_[len(counts), saturated, counts, weights]
        return _native.Response("free_size", y.ravel(), w, offset, table)

    def null_intercept(self, y: FloatArray, w: FloatArray, offset: FloatArray) -> FloatArray:
        return Poisson().null_intercept(y, w, offset)

    def saturated_loss(self, y: FloatArray, w: FloatArray) -> float:
        return (
            0.0 if self.size is None else float(w @ _least_loss(y, min(self.size, _POISSON_SIZE)))
        )

    def residual_size(self, y: FloatArray, w: FloatArray) -> float:
        mean = float(w @ y) or 1.0
        size = self.size or self.estimate(y, w, [np.full(len(y), np.log(mean))])[0]
        return float(super().residual_size(y, w) / (1 + mean / size))


def _least_loss(y: FloatArray, k: FloatArray | float) -> FloatArray:
    """The kernel's k·log(1 + μ/k) + y·log(1 + k/μ), at μ = y."""
    return k * np.log1p(y / k) + y * np.log1p(k / np.maximum(y, _TINY))
