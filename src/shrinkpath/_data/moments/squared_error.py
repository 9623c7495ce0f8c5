"""The mean of (y − b₀ − xᵀβ)² from the moments of [X y]: (−β, 1)ᵀC(−β, 1) + (ȳ − b₀ − x̄ᵀβ)²."""

import numpy as np

from shrinkpath._core.threads import check_cancelled
from shrinkpath._data.moments.columns import CrossMoments
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import FloatArray

_BLOCK_ELEMENTS = 2**20
_LEAST_BLOCK_VECTORS = 128  # so that each read of C serves a matrix product
_MOST_CANCELLATION = 1e-6  # The quadratic form keeps ten digits down to this share of its terms.


def squared_error(solutions: Solutions, moments: CrossMoments) -> tuple[FloatArray, bool]:
    """The error, of shape (L,) or (L, K), and whether it has kept its digits at every point."""
    p = solutions.coefficients.shape[1]
    covariance, mean = moments.covariance, moments.columns.mean
    sd = np.sqrt(covariance.diagonal())
    n_targets = len(mean) - p
    n_vectors = max(_BLOCK_ELEMENTS // p, _LEAST_BLOCK_VECTORS)
    twice_cross = 2 * covariance[p:, :p]
    intercept = solutions.intercept.reshape(-1, n_targets)
    error = np.empty_like(intercept)
    first = 0
    is_accurate = True
    for block in solutions.coefficients.blocks(max(n_vectors // n_targets, 1)):
        check_cancelled()
        coef = block.reshape(len(block), p, n_targets).mT.reshape(-1, p)
        image = (coef @ covariance[:p, :p]).reshape(len(block), n_targets, p)
        image -= twice_cross
        variance = np.vecdot(image, coef.reshape(image.shape)) + covariance.diagonal()[p:]
        terms = (np.abs(coef) @ sd[:p]).reshape(variance.shape) + sd[p:]
        is_accurate &= bool((variance > _MOST_CANCELLATION * terms**2).all())
        bias = mean[p:] - (coef @ mean[:p]).reshape(variance.shape)
        bias -= intercept[first : first + len(block)]
        error[first : first + len(block)] = np.maximum(variance, 0.0) + bias**2
        first += len(block)
    return error.reshape(solutions.intercept.shape), is_accurate
