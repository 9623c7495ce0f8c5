"""Rough solutions of the fused lasso with a design matrix, by first-order methods.

Their steps are cheap and come close to the right regions, which spares the exact solver its slowest
work. Nothing here affects the answer.
"""

import numpy as np

from shrinkpath._methods.generalized.design import Design
from shrinkpath._methods.generalized.graph_prox import GraphProx
from shrinkpath._types import FloatArray

_ROUNDS = 100
_GRADIENT_STEPS = 500
_STEPS_PER_ROUND = 5
_RELAXATION = 1.8
_SPARE_REGIONS = 200
_CLOSE = 5e-3


class Splitting:
    """Douglas–Rachford steps. The metric is `unit` times `weights`."""

    def __init__(
        self, prox: GraphProx, design: Design, unit: float, weights: FloatArray | None
    ) -> None:
        self.prox, self.unit, self.weights = prox, unit, weights
        self.root = np.sqrt(unit if weights is None else unit * weights)
        # Single precision halves the memory traffic, which is most of the cost.
        self.columns = np.empty((design.n_features, len(design.b)), dtype=np.float32)
        np.divide(
            design.dense(), np.reshape(self.root, (-1, 1)), out=self.columns, casting="unsafe"
        )
        self.values, self.vectors = np.linalg.eigh(
            (self.columns.T @ self.columns).astype(np.float64)
        )
        self.values = np.maximum(self.values, 1e-6 * self.values[-1])
        self.least_step = 1 / (self.values[-1] or 1.0)

    def approach(self, b: FloatArray, lam: float, beta: FloatArray) -> FloatArray:
        """A better β with few regions, or else this one."""
        scale = float(np.linalg.norm(b)) or 1.0
        b, x = b / scale, beta * (self.root / scale)
        pull = self._pull(b, x, self.least_step)
        lam, close = lam / scale, _CLOSE
        for _ in range(_ROUNDS):
            # The step that gives the solution and its gradient equal say converges fastest.
            step = max(float(np.linalg.norm(x) / (np.linalg.norm(pull) or 1.0)), self.least_step)
            z, strength = x + step * pull, lam * step / self.unit
            for _ in range(_STEPS_PER_ROUND):
                x = self.root * self.prox.approximate(z / self.root, self.weights, strength)
                pull = (z - x) / step
                change = x - z + step * self._pull(b, 2 * x - z, step)
                z += _RELAXATION * change
            if np.linalg.norm(change) > close * np.linalg.norm(z):
                continue
            nearer = self.prox.solve(z / self.root, self.weights, strength)[0]
            # The solution has no more regions than rows, and each extra one is slow to merge.
            if np.count_nonzero(self.prox.regions(nearer)[1]) <= 1.5 * len(b) + _SPARE_REGIONS:
                return scale * nearer
            close /= 2
        return beta

    def _pull(self, b: FloatArray, x: FloatArray, step: float) -> FloatArray:
        """The negative gradient of the loss at the end of its proximal step from x."""
        residual = b - x.astype(np.float32) @ self.columns
        theta = self.vectors @ (residual @ self.vectors / (1 + step * self.values))
        return (self.columns @ theta.astype(np.float32)).astype(np.float64)


def follow_gradient(
    prox: GraphProx, design: Design, b: FloatArray, lam: float, beta: FloatArray
) -> FloatArray:
    """Accelerated proximal gradient steps, for a design with too many rows to factor."""
    curvature, ahead = float(design.metric.max()), beta
    for number in range(_GRADIENT_STEPS):
        gradient = design.correlate(b - design.combine(ahead))
        while True:
            target, strength = ahead + gradient / curvature, lam / curvature
            moved = prox.approximate(target, None, strength)
            change = moved - ahead
            if not np.sum(design.combine(change) ** 2) > curvature * (change @ change):
                break
            curvature *= 1.5
        beta, ahead = moved, moved + number / (number + 4) * (moved - beta)
    return prox.solve(target, None, strength)[0]
