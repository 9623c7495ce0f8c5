"""The fused lasso with a design matrix, of any shape and rank.

Proximal-point steps, each solved in its n-dimensional dual by Newton's method, find the regions.
Least squares on those regions then gives the exact solution, and one proximal map proves it. The
proximal term only damps the steps: it is zero at the solution.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from shrinkpath._input.graphs import Graph, Nodes
from shrinkpath._methods.generalized.any_matrix import MatrixSolver, least_squares
from shrinkpath._methods.generalized.design import Design, orthogonalize
from shrinkpath._methods.generalized.graph_prox import GraphProx
from shrinkpath._methods.generalized.solver import EPSILON, Point, Solver, Tick, Track
from shrinkpath._types import BoolArray, FloatArray

_MAX_STEPS = 40
_MAX_NEWTON_STEPS = 30
_MAX_TRIALS = 12
_GROWTH = 4.0
_LONGEST_STEP = 1e12


@dataclass(frozen=True, eq=False)
class _Regions:
    labels: Nodes
    levels: FloatArray
    free: BoolArray  # not held at zero by the sparsity term; the rest covers only these
    slopes: FloatArray  # the derivative of the penalty in each level
    fits: FloatArray  # A times each indicator, one per row
    sizes: FloatArray  # each indicator's squared length in the metric


@dataclass(frozen=True, eq=False)
class _Trial:
    """The β that a dual point θ calls for. At the step's solution θ is its residual."""

    theta: FloatArray
    correlation: FloatArray  # Aᵀθ
    beta: FloatArray
    mismatch: FloatArray  # b − Aβ − θ, the gradient of the dual
    value: float


class GraphRegressionSolver(Solver):
    def __init__(self, graph: Graph, sparsity: float, design: Design, tol: float) -> None:
        self.prox, self.design, self.tol = GraphProx(graph, sparsity), design, tol
        self.unit, self.metric = float(design.metric.mean()), design.metric
        self.weights: FloatArray | None = self.metric / self.unit
        # An even metric has the faster proximal map, and serves unless the columns differ widely.
        if self.metric.max() < 1e3 * self.metric.min():
            self.weights, self.metric = None, np.full(design.n_features, self.unit)

        # The penalty ignores a constant on each component. Fitting those first keeps β small.
        self.b, self.base = design.b, np.zeros(design.n_features)
        if sparsity == 0:
            self.base, self.b, _ = self._refit(self._regions(self.base), 0.0)
        self.beta, self.step, self.lam = np.zeros(design.n_features), 1.0, np.inf

    def lambda_max(self) -> float:
        gradient = self.design.correlate(self.b)
        return 0.0 if self.design.is_noise(gradient) else self.prox.dual_norm(gradient)

    def exact_path(self, min_ratio: float, tick: Tick) -> Track:
        return self._general.exact_path(min_ratio, tick)

    @cached_property
    def _general(self) -> MatrixSolver:
        D = self.prox.graph.differences(self.prox.sparsity)
        return MatrixSolver(D, self.design, self.tol, self.prox)

    def solve(self, lam: float) -> Point:
        if lam == 0:
            return least_squares(self.design, self.prox.graph.differences(self.prox.sparsity))
        point = self._search(lam)
        if point.gap > self.tol * point.objective and self._general.is_small:
            return min(point, self._general.solve(lam), key=lambda p: p.gap)
        return point

    def _search(self, lam: float) -> Point:
        self.lam, self.step = lam, max(self.step / _GROWTH**2, 1.0)
        centre, regions = self.beta, self._regions(self.beta)
        theta = self.b - self.design.combine(centre)
        best, stalls = None, 0
        for number in range(_MAX_STEPS):
            df = float(min(len(regions.fits), len(self.b)))
            # More regions than rows are seldom the last word.
            if len(regions.fits) <= len(self.b) or number == 0 or stalls:
                beta, residual, df = self._refit(regions, lam)
                if self._objective(beta) <= self._objective(centre) * (1 + 1e-13):
                    centre, theta = beta, residual
            trial = self._try(centre, theta, self.design.correlate(theta), guess=number == 0)
            point = self._certify(centre, trial, df)
            if best is None or point.gap < best.gap:
                best, self.beta = point, centre
            stalls += best.gap <= self.tol * best.objective
            if best.gap <= 1e-4 * self.tol * best.objective or stalls > 3:
                break
            trial, regions = self._newton(centre, trial)
            centre, theta = trial.beta, trial.theta
            self.step = min(self.step * _GROWTH, _LONGEST_STEP)
        assert best is not None
        return best

    def _objective(self, beta: FloatArray) -> float:
        residual = self.b - self.design.combine(beta)
        return float(residual @ residual) / 2 + self.lam * self.prox.value(beta)[0]

    def _regions(self, beta: FloatArray) -> _Regions:
        labels, levels, slopes = self.prox.regions(beta)
        free = (levels != 0) | (self.prox.sparsity == 0)
        count = len(labels)
        indicators = sparse.csc_array(
            (np.ones(count), labels, np.arange(count + 1, dtype=np.int32)), (len(levels), count)
        )
        fits = self.design.combine(indicators if free.all() else indicators.tocsr()[free])
        return _Regions(
            labels, levels, free, slopes[free], fits, np.bincount(labels, self.metric)[free]
        )

    def _refit(self, regions: _Regions, lam: float) -> tuple[FloatArray, FloatArray, int]:
        """The best β with these regions and this penalty slope, its residual, and its df."""
        sizes = np.bincount(regions.labels, self.design.curvature)[regions.free]
        mixing, basis = orthogonalize(regions.fits, np.sqrt(sizes))
        levels = regions.levels.copy()
        residual = self.b - levels[regions.free] @ regions.fits
        for _ in range(2):
            move = mixing @ (regions.fits @ residual - lam * regions.slopes)
            levels[regions.free] += move @ mixing
            residual = residual - move @ basis
        return levels[regions.labels], residual, len(basis)

    def _try(
        self, centre: FloatArray, theta: FloatArray, correlation: FloatArray, guess: bool = False
    ) -> _Trial:
        target = centre + self.step * correlation / self.metric
        beta = self.prox.solve(target, self.weights, self.lam * self.step / self.unit, guess)[0]
        mismatch = self.b - self.design.combine(beta) - theta
        value = theta @ (mismatch + theta / 2) + self.lam * self.prox.value(beta)[0]
        value += self.metric @ (beta - centre) ** 2 / (2 * self.step)
        return _Trial(theta, correlation, beta, mismatch, float(value))

    def _certify(self, beta: FloatArray, trial: _Trial, df: float) -> Point:
        """The proximal map from β has split Aᵀθ into a feasible Dᵀu and an imbalance."""
        imbalance = self.metric * (trial.beta - beta) / self.step
        residual, variation = self.b - self.design.combine(beta), self.prox.value(beta)[0]
        gap = max(self.lam * variation - float(beta @ (trial.correlation - imbalance)), 0.0)
        gap += np.sum((residual - trial.theta) ** 2) / 2 + self.design.imbalance_gap(
            imbalance, beta
        )
        return Point(self.lam, beta + self.base, float(residual @ residual), variation, gap, df)

    def _newton(self, centre: FloatArray, trial: _Trial) -> tuple[_Trial, _Regions]:
        """Solves one proximal-point step, as closely as its length deserves."""
        regions = self._regions(trial.beta)
        for _ in range(_MAX_NEWTON_STEPS):
            length = self.metric @ (trial.beta - centre) ** 2 / self.step
            if trial.mismatch @ trial.mismatch <= 0.25 * length:
                break
            better = self._line_search(centre, trial, self._direction(regions, trial.mismatch))
            if better is None:
                break
            trial, regions = better, self._regions(better.beta)
        return trial, regions

    def _direction(self, regions: _Regions, gradient: FloatArray) -> FloatArray:
        """(I + BᵀB)⁻¹ times the gradient, through the smaller of BᵀB and BBᵀ."""
        B = regions.fits * np.sqrt(self.step / regions.sizes)[:, None]
        if len(B) == 0:
            return gradient
        is_short = len(B) < B.shape[1]
        gram = B @ B.T if is_short else B.T @ B
        gram[np.diag_indices_from(gram)] += 1 + 4 * EPSILON * np.trace(gram)
        solved = linalg.cho_solve(
            linalg.cho_factor(gram, check_finite=False), B @ gradient if is_short else gradient
        )
        return gradient - solved @ B if is_short else solved

    def _line_search(
        self, centre: FloatArray, start: _Trial, direction: FloatArray
    ) -> _Trial | None:
        along = self.design.correlate(direction)
        ascent, t = float(direction @ start.mismatch), 1.0
        for _ in range(_MAX_TRIALS if ascent > 0 else 0):
            trial = self._try(centre, start.theta + t * direction, start.correlation + t * along)
            slope = float(direction @ trial.mismatch)
            if slope >= -0.1 * ascent or trial.value >= start.value + 0.01 * t * ascent:
                return trial
            t *= max(ascent / (ascent - slope), 0.1)
        return None
