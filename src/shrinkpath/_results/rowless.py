"""A problem that has moments in place of rows."""

from abc import abstractmethod
from typing import Any, NoReturn

import numpy as np

from shrinkpath._core.threads import check_cancelled
from shrinkpath._input.moments import CrossMoments
from shrinkpath._input.source import Source
from shrinkpath._results.problem import Census, Problem
from shrinkpath._results.solutions import Solutions
from shrinkpath._types import FloatArray

_BLOCK_ELEMENTS = 2**20


def refuse_rows(what: str = "this") -> NoReturn:
    raise ValueError(
        f"{what} needs the training rows, but the path was fitted from their moments (Moments or "
        "Dask data). gcv, information_criterion, validate, and cross_validate by squared error work"
    )


class Rowless(Problem):
    """Listed before a method's own problem, this takes away its rows and leaves its solver."""

    source: Source
    features: Any = property(lambda _: refuse_rows())
    observations: Any = property(lambda _: refuse_rows())

    @abstractmethod
    def refit(self, train: CrossMoments, grid: FloatArray) -> Solutions:
        """Solve on other moments. A path that comes to rest early may have fewer points."""

    def verify(self) -> None:
        """Moments are a snapshot, which nothing can change."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape

    def census(self) -> Census:
        self.source.check_residuals_known()
        whole = self.source.whole
        return Census(whole.n_rows, whole.total_weight, self.source.ledger.n_targets or 1)

    def training_deviance(self, solutions: Solutions) -> FloatArray:
        return mean_squared_error(solutions, self.source.whole)

    def __repr__(self) -> str:
        return object.__repr__(self)


def mean_squared_error(solutions: Solutions, moments: CrossMoments) -> FloatArray:
    """The weighted mean of (y − b₀ − xᵀβ)² over the rows of these moments, shape (L[, K])."""
    p, covariance, mean = solutions.coefficients.shape[1], moments.covariance, moments.columns.mean
    n_targets = len(mean) - p
    variances, means = [], []
    for block in solutions.coefficients.blocks(max(_BLOCK_ELEMENTS // (p * n_targets), 1)):
        check_cancelled()
        coef = block.reshape(len(block), p, n_targets).mT
        image = (coef.reshape(-1, p) @ covariance[:p, :p]).reshape(coef.shape)
        variances.append(np.vecdot(image - 2 * covariance[p:, :p], coef))
        means.append(mean[p:] - coef @ mean[:p])
    variance = np.maximum(np.concatenate(variances) + covariance.diagonal()[p:], 0.0)
    shape = solutions.intercept.shape
    return (
        variance.reshape(shape) + (np.concatenate(means).reshape(shape) - solutions.intercept) ** 2
    )
