"""The fused lasso with a design matrix, of any shape and rank.

An active set over regions. Least squares on the present regions merges those that meet. Then one
proximal map either proves the solution, or shows where to split them. Each round lowers the
objective and ends at the optimum of its regions, so no set of regions comes twice.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from shrinkpath._core.locks import cached_property
from shrinkpath._input.graphs import Graph
from shrinkpath._methods.generalized.any_matrix import MatrixSolver, least_squares
from shrinkpath._methods.generalized.design import Design
from shrinkpath._methods.generalized.graph_prox import GraphProx
from shrinkpath._methods.generalized.region_fit import RegionFit
from shrinkpath._methods.generalized.solver import Point, Solver, Tick, Track
from shrinkpath._methods.generalized.splitting import Splitting, follow_gradient
from shrinkpath._types import FloatArray

_MAX_ROUNDS = 5000
_SMALL_SHARE, _MOST_STOPS = 3e-3, 6
_LEAST_SPLITS = 16
_NEAR = 0.7  # above this share of the last λ, the last solution is start enough
_PATIENCE = 4  # rounds that improve neither the objective nor the gap
_LEAST_SPLITTING_FEATURES = 200
_MOST_SPLITTING_ELEMENTS = 2**28
_MOST_SPLITTING_ROWS = 2000


class GraphRegressionSolver(Solver):
    def __init__(self, graph: Graph, sparsity: float, design: Design, tol: float) -> None:
        self.prox, self.design, self.tol = GraphProx(graph, sparsity), design, tol
        self.unit, self.metric = float(design.metric.mean()), design.metric
        self.weights: FloatArray | None = self.metric / self.unit
        # An even metric has the faster proximal map, and serves unless the columns differ widely.
        if self.metric.max() < 1e3 * self.metric.min():
            self.weights, self.metric = None, np.full(design.n_features, self.unit)

        # The penalty ignores a constant on each component. Fitting those first keeps β small.
        self.beta = self.base = np.zeros(design.n_features)
        self.b, self.last_lam = design.b, np.inf
        if sparsity == 0:
            fit = RegionFit(self.prox, design, self.b, self.base)
            fit.finish(0.0)
            self.base, self.b = fit.beta, fit.residual

    def lambda_max(self) -> float:
        gradient = self.design.correlate(self.b)
        self.last_lam = 0.0 if self.design.is_noise(gradient) else self.prox.dual_norm(gradient)
        return self.last_lam

    def exact_path(self, min_ratio: float, tick: Tick) -> Track:
        return self._general.exact_path(min_ratio, tick)

    @cached_property
    def _general(self) -> MatrixSolver:
        D = self.prox.graph.differences(self.prox.sparsity)
        return MatrixSolver(D, self.design, self.tol, self.prox)

    @cached_property
    def _splitting(self) -> Splitting:
        return Splitting(self.prox, self.design, self.unit, self.weights)

    def solve(self, lam: float) -> Point:
        if lam == 0:
            return least_squares(self.design, self.prox.graph.differences(self.prox.sparsity))
        for stop in self._stops(lam):
            self._search(stop)
        point = self._search(lam)
        if point.gap > self.tol * point.objective and self._general.is_small:
            return min(point, self._general.solve(lam), key=lambda p: p.gap)
        return point

    @cached_property
    def _small_lambda(self) -> float:
        """Roughly where a fit to wide data begins to interpolate them."""
        gradient = self.design.correlate(self.b)
        return _SMALL_SHARE * float(gradient @ gradient) / (self.prox.value(gradient)[0] or np.inf)

    def _stops(self, lam: float) -> list[float]:
        """Interpolating fits differ little, and are far easier to reach one from another."""
        if self.design.n_features <= len(self.b):
            return []
        stops = min(self.last_lam / 10, self._small_lambda) * 0.1 ** np.arange(_MOST_STOPS)
        return stops[stops > 2 * lam].tolist()

    def _start(self, lam: float) -> FloatArray:
        size, n_rows = self.design.n_features, len(self.b)
        is_far = lam < _NEAR * self.last_lam and self.last_lam > self._small_lambda
        if size < _LEAST_SPLITTING_FEATURES or not is_far:
            return self.beta
        if n_rows <= _MOST_SPLITTING_ROWS and size * n_rows <= _MOST_SPLITTING_ELEMENTS:
            rough = self._splitting.approach(self.b, lam, self.beta)
        else:
            rough = follow_gradient(self.prox, self.design, self.b, lam, self.beta)
        return min(self.beta, rough, key=partial(self._objective, lam))

    def _objective(self, lam: float, beta: FloatArray) -> float:
        residual = self.b - self.design.combine(beta)
        return float(residual @ residual) / 2 + lam * self.prox.value(beta)[0]

    def _search(self, lam: float) -> Point:
        beta, self.last_lam = self._start(lam), lam
        best, least, stalls = None, np.inf, 0
        for _ in range(_MAX_ROUNDS):
            while not (fit := RegionFit(self.prox, self.design, self.b, beta)).descend(lam):
                beta = fit.beta
            point, beta = self._split(lam, fit)
            stalls = 0 if point.objective < least * (1 - 1e-15) else stalls + 1
            least = min(least, point.objective)
            if best is None or point.gap < best.gap:
                best, self.beta = point, fit.beta
            if best.gap <= 1e-4 * self.tol * best.objective or stalls == _PATIENCE:
                break
        assert best is not None
        return best

    def _split(self, lam: float, fit: RegionFit) -> tuple[Point, FloatArray]:
        """The fit with its certificate, and a better β if there is one.

        The proximal map from β parts Aᵀθ into a feasible Dᵀu and an imbalance.
        """
        design, beta = self.design, fit.beta
        gradient = design.correlate(fit.residual)
        size, pull = float(self.metric @ beta**2), float(gradient**2 @ (1 / self.metric))
        step = (size / pull) ** 0.5 if size and pull else 1.0
        moved, _ = self.prox.solve(
            beta + step * gradient / self.metric, self.weights, lam * step / self.unit
        )
        change = moved - beta
        imbalance = self.metric * change / step
        point = self._certify(lam, fit, gradient - imbalance, imbalance)
        # Where too many regions would split off, the ones that move most go first.
        sizes, room = np.unique(np.abs(change)), fit.count + len(self.b) // 2 + _LEAST_SPLITS
        if len(sizes) > room:
            change -= np.clip(change, -sizes[-room], sizes[-room])
        gain, curvature = imbalance @ change, np.sum(design.combine(change) ** 2)
        if curvature <= gain:
            return point, beta + change / 2 if len(sizes) > room else moved
        return point, beta + gain / curvature * change

    def _certify(
        self, lam: float, fit: RegionFit, flow: FloatArray, imbalance: FloatArray
    ) -> Point:
        """`flow` is Dᵀu. With the imbalance it makes Aᵀθ, where θ is the fit's own residual."""
        beta, strength = fit.beta, self.prox.graph.strength
        residual, variation = self.b - self.design.combine(beta), self.prox.value(beta)[0]
        point = Point(lam, beta + self.base, float(residual @ residual), variation, 0.0, fit.rank)
        # The optimum's penalty is below this objective, which bounds its coefficients.
        weakest = self.prox.sparsity or (1.0 if strength is None else strength.min())
        reach = float(np.abs(beta).max() + point.objective / (lam * weakest))
        gap = (
            max(lam * variation - float(beta @ flow), 0.0)
            + np.sum((residual - fit.residual) ** 2) / 2
        )
        return replace(point, gap=gap + self.design.imbalance_gap(imbalance, beta, reach))
