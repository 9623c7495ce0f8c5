"""Rough solutions of the fused lasso with a design matrix, by first-order methods.

Their steps are cheap and come close to the right regions, which spares the exact solver its slowest
work. Nothing here affects the answer.
"""

import numpy as np

from shrinkpath._methods.generalized.graph_prox import GraphProx
from shrinkpath._methods.generalized.least_squares import LeastSquares
from shrinkpath._types import FloatArray

_ROUNDS = 100  # at most, each with a new step size
_STEPS_PER_ROUND = 5
_RELAXATION = 1.8  # over-relaxation, which must be below 2
_CLOSE = 5e-3  # a relative change at which the regions are counted
_SPARE_REGIONS = 200  # beyond 1.5 per row, that the active set can afford to merge
_GRADIENT_STEPS = 500


class Splitting:
    """Douglas–Rachford steps. The metric is `unit` times `weights`."""

    def __init__(
        self, prox: GraphProx, loss: LeastSquares, unit: float, weights: FloatArray | None
    ) -> None:
        self.prox = prox
        self.unit = unit
        self.weights = weights
        self.root = np.sqrt(unit if weights is None else unit * weights)
        # Single precision halves the memory traffic, which is most of the cost.
        self.columns = np.empty((loss.n_features, len(loss.b)), dtype=np.float32)
        np.divide(loss.dense(), np.reshape(self.root, (-1, 1)), out=self.columns, casting="unsafe")
        values, self.vectors = np.linalg.eigh((self.columns.T @ self.columns).astype(np.float64))
        self.values = np.maximum(values, 1e-6 * values[-1])
        self.least_step = 1 / (self.values[-1] or 1.0)

    def approach(self, b: FloatArray, lam: float, beta: FloatArray) -> FloatArray:
        """A better β with few regions, or else this one."""
        scale = float(np.linalg.norm(b)) or 1.0
        b = b / scale
        lam /= scale
        x = beta * (self.root / scale)
        dual = self._descent(b, x, self.least_step)
        close = _CLOSE
        for _ in range(_ROUNDS):
            # The step that gives the solution and its gradient equal say converges fastest.
            step = max(float(np.linalg.norm(x) / (np.linalg.norm(dual) or 1.0)), self.least_step)
            z = x + step * dual
            strength = lam * step / self.unit
            for _ in range(_STEPS_PER_ROUND):
                rough, _ = self.prox.solve(z / self.root, self.weights, strength, is_exact=False)
                x = self.root * rough
                dual = (z - x) / step
                change = x - z + step * self._descent(b, 2 * x - z, step)
                z += _RELAXATION * change
            if np.linalg.norm(change) > close * np.linalg.norm(z):
                continue
            nearer = self.prox.solve(z / self.root, self.weights, strength)[0]
            # The solution has no more regions than rows, and each extra one is slow to merge.
            if np.count_nonzero(self.prox.regions(nearer)[1]) <= 1.5 * len(b) + _SPARE_REGIONS:
                return scale * nearer
            close /= 2
        return beta

    def _descent(self, b: FloatArray, x: FloatArray, step: float) -> FloatArray:
        """The negative gradient of the loss at the end of its proximal step from x."""
        residual = b - x.astype(np.float32) @ self.columns
        theta = self.vectors @ (residual @ self.vectors / (1 + step * self.values))
        return (self.columns @ theta.astype(np.float32)).astype(np.float64)


def proximal_gradient(
    prox: GraphProx, loss: LeastSquares, b: FloatArray, lam: float, beta: FloatArray
) -> FloatArray:
    """Accelerated proximal gradient steps, for an X with too many rows to factor."""
    curvature = float(loss.metric.max())
    ahead = beta
    for number in range(_GRADIENT_STEPS):
        gradient = loss.transposed_times(b - loss.times(ahead))
        while True:
            target = ahead + gradient / curvature
            moved, _ = prox.solve(target, None, lam / curvature, is_exact=False)
            change = moved - ahead
            if not np.sum(loss.times(change) ** 2) > curvature * (change @ change):
                break
            curvature *= 1.5
        ahead = moved + number / (number + 4) * (moved - beta)
        beta = moved
    return prox.solve(target, None, lam / curvature)[0]
