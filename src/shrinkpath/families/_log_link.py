"""The families whose mean is exp(η)."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from shrinkpath._input.arrays import reject
from shrinkpath._types import BoolArray, FloatArray, IndexArray
from shrinkpath.families._base import ABSENT, NEAR_LIMIT, Family, margins_to_zero


def exponential(eta: FloatArray) -> FloatArray:
    """Far from the training rows this may be infinite, which is the honest answer."""
    with np.errstate(over="ignore"):
        return np.exp(eta)


def finite_log(y: FloatArray) -> FloatArray:
    """log y, with a small share of the largest y in place of 0."""
    return np.log(np.where(y > 0, y, NEAR_LIMIT * (y.max() or 1)))


@dataclass(frozen=True, eq=False)
class _LogLink(Family):
    is_nonnegative: ClassVar[bool] = True

    def mean(self, eta: FloatArray) -> FloatArray:
        return exponential(eta)

    def link(self, y: FloatArray) -> FloatArray:
        return finite_log(y)


@dataclass(frozen=True, eq=False)
class _NonNegative(_LogLink):
    """y may be 0, which only an η of −∞ fits."""

    def encode(self, y: Any, n_rows: int) -> FloatArray:
        counts = super().encode(y, n_rows)
        reject("y", counts, counts < 0, f"must not be negative for the {self.name} family")
        return counts

    def check_informative(self, y: FloatArray) -> None:
        if not y.any():
            raise ValueError("y must have a positive count, but is 0 in every row that has weight")

    def outcomes(self, y: FloatArray) -> BoolArray:
        return y[None] > 0

    def count_events(self, y: FloatArray, weights: FloatArray) -> float:
        return float(weights @ (y > 0))

    def attainable(self, y: FloatArray) -> FloatArray:
        return y if y.any() else y + ABSENT

    def margins(self, y: FloatArray) -> tuple[IndexArray, IndexArray]:
        return margins_to_zero(y > 0, y >= 0)


@dataclass(frozen=True, eq=False)
class Poisson(_NonNegative):
    """Counts or rates y ≥ 0, with mean μ = exp(η). An exposure enters as `offset=log(exposure)`.

    The loss is y·log(y/μ) − y + μ.

    References
    ----------
    McCullagh and Nelder (1989). Generalized Linear Models, 2nd edition. Chapman and Hall.

    Examples
    --------
    >>> import numpy as np, shrinkpath as sp
    >>> fit = sp.lasso([[0], [1]], [2, 12], 0, family="poisson", offset=np.log([1, 2]))
    >>> np.exp(fit.coef).round(2).tolist()  # the rate ratio
    [3.0]
    """

    name: ClassVar[str] = "poisson"
    tweedie_power: ClassVar[float | None] = 1

    def deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        y = y[:, None]
        excess = eta - np.log(np.where(y > 0, y, 1))
        with np.errstate(over="ignore", invalid="ignore"):
            return 2 * np.where(y > 0, y * (np.expm1(excess) - excess), np.exp(eta))

    def null_intercept(self, y: FloatArray, w: FloatArray, offset: FloatArray) -> FloatArray:
        return np.log([w @ y]) - np.log(w @ np.exp(offset))

    def saturated_loss(self, y: FloatArray, w: FloatArray) -> float:
        return float(w @ y - w @ (y * np.log(y + (y == 0))))


@dataclass(frozen=True, eq=False)
class Gamma(_LogLink):
    """Amounts y > 0 with mean μ = exp(η), and a standard deviation in proportion to that mean.

    The loss is y/μ − log(y/μ) − 1.

    References
    ----------
    McCullagh and Nelder (1989). Generalized Linear Models, 2nd edition. Chapman and Hall.

    Examples
    --------
    >>> import shrinkpath as sp
    >>> fit = sp.lasso([[0], [0], [1], [1]], [1, 3, 4, 8], 0, family="gamma")
    >>> fit.predict([[0], [1]]).round(2).tolist()
    [2.0, 6.0]
    """

    name: ClassVar[str] = "gamma"
    has_dispersion: ClassVar[bool] = True
    tweedie_power: ClassVar[float | None] = 2

    def encode(self, y: Any, n_rows: int) -> FloatArray:
        amounts = super().encode(y, n_rows)
        reject("y", amounts, amounts <= 0, "must be positive for the gamma family")
        return amounts

    def deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        excess = np.log(y)[:, None] - eta
        with np.errstate(over="ignore"):
            return 2 * (np.expm1(excess) - excess)

    def null_intercept(self, y: FloatArray, w: FloatArray, offset: FloatArray) -> FloatArray:
        return np.log([w @ (y * np.exp(-offset))])

    def saturated_loss(self, y: FloatArray, w: FloatArray) -> float:
        return float(1 + w @ np.log(y))

    def residual_size(self, y: FloatArray, w: FloatArray) -> float:
        return 1.0
