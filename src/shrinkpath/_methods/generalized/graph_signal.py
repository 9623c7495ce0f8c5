"""The fused lasso of a signal: on a plain chain, and on any graph."""

from dataclasses import replace

import numpy as np

from shrinkpath._core import _native
from shrinkpath._input.graphs import Graph
from shrinkpath._methods.generalized.graph_prox import GraphProx
from shrinkpath._methods.generalized.homotopy import Faces, Line, check_path_size, trace
from shrinkpath._methods.generalized.solver import Point, Roughness, Solver, Tick, Track
from shrinkpath._results.generalized_coefficients import MergingCoefficients
from shrinkpath._types import BoolArray, FloatArray


class ChainSolver(Solver):
    """Edges of strength 1, positive weights, and no sparsity."""

    def __init__(self, y: FloatArray, w: FloatArray | None) -> None:
        self.y, self.w = y, w

    def _general(self) -> "GraphSolver":
        return GraphSolver(Graph(self.y.shape), 0.0, self.y, self.w)

    def solve(self, lam: float) -> Point:
        if lam > 0:
            point = Point(lam, *_native.solve_chain(self.y, self.w, None, lam))
            if point.gap <= 1e-12 * point.objective:
                return point
        return self._general().solve(lam)

    def lambda_max(self) -> float:
        return self._general().lambda_max()

    def roughness(self) -> Roughness | None:
        return self._general().roughness()

    def exact_path(self, min_ratio: float, tick: Tick) -> Track:
        w = np.ones(len(self.y)) if self.w is None else self.w
        fused_at, relief, mismatch = _native.merge_chain(self.y - np.median(self.y), w)
        order = np.argsort(-fused_at)
        times = np.r_[fused_at[order], 0.0]
        # Merges that differ by rounding alone make one knot.
        is_new = np.r_[True, times[1:] < times[:-1] * (1 - 1e-12)]
        starts = np.flatnonzero(is_new)
        fused_at[order] = times[starts][np.cumsum(is_new)[:-1] - 1]
        lambdas = times[starts]
        end = min_ratio * lambdas[0]
        if end > 0 and end not in lambdas:
            place = np.searchsorted(-lambdas, -end)
            lambdas, starts = (
                np.insert(lambdas, place, end),
                np.insert(starts, place, starts[place]),
            )

        # Just above a knot, this is how fast ‖Dβ‖₁ falls in λ, and the squared error grows in λ².
        rate = np.r_[0.0, np.cumsum(relief[order])][starts]
        variation = np.r_[0.0, np.cumsum(-np.diff(lambdas) * rate[1:])]
        growth = -np.diff(lambdas) * (lambdas[:-1] + lambdas[1:]) * rate[1:]
        squared_error = np.r_[np.cumsum(growth[::-1])[::-1], 0.0]
        # Each dual is a mean of its segment's two ends, so it stays feasible once they have met.
        gap = 2 * lambdas * np.add.reduceat(np.r_[mismatch[order], 0.0], starts)
        kept = lambdas >= end
        nodes = np.arange(len(w))
        store = MergingCoefficients(
            lambdas[kept], variation[kept], self.y, w, fused_at.copy(), nodes
        )
        df = starts[kept] + 1.0
        return Track(lambdas[kept], store, squared_error[kept], variation[kept], gap[kept], df, df)


class GraphSolver(Solver):
    def __init__(self, graph: Graph, sparsity: float, y: FloatArray, w: FloatArray | None) -> None:
        self.prox, self.y = GraphProx(graph, sparsity), y
        self.w = np.ones(len(y)) if w is None else w
        self.is_even = bool((self.w == self.w[0]).all())

    def solve(self, lam: float) -> Point:
        if lam == 0:
            beta, gap = self.y.copy(), 0.0
            if not self.w.all():
                nearly = self.solve(1e-6 * (self.lambda_min() or 1.0)).coef
                beta = np.where(self.w > 0, beta, nearly)
        elif self.is_even:
            beta, gap = self.prox.solve(self.y, None, lam / self.w[0])
            gap *= self.w[0]
        else:
            beta, gap = self.prox.solve(self.y, self.w, lam)
        variation, apart = self.prox.value(beta)
        labels, count = self.prox.network.regions(apart)
        if self.prox.sparsity or not self.is_even:
            counts = (self.w > 0) & ((beta != 0) | (self.prox.sparsity == 0))
            count = int(np.count_nonzero(np.bincount(labels[counts])))
        residual = self.y - beta
        return Point(lam, beta, float(self.w * residual @ residual), variation, gap, count)

    def lambda_max(self) -> float:
        residual = self.y.copy()
        if self.prox.sparsity == 0:
            labels, _ = self.prox.components
            totals = np.bincount(labels, self.w)
            for _ in range(2):
                sums = np.bincount(labels, self.w * residual)
                residual -= (sums / np.where(totals > 0, totals, 1))[labels]
        return self.prox.dual_norm(self.w * residual)

    def roughness(self) -> Roughness | None:
        sparsity = 0.0 if self.prox.ends.size else self.prox.sparsity
        return Roughness(self.prox.graph.differences(sparsity), self.y, self.w)

    def exact_path(self, min_ratio: float, tick: Tick) -> Track:
        faces = _ForestFaces(self.prox, self.y, self.w)
        if min_ratio == 0:
            check_path_size(len(faces.face.state), len(self.y))
        return trace(faces, min_ratio, tick)


class _ForestFaces(Faces):
    """Sparsity is an edge from each node to one more, the ground, which is held at 0."""

    def __init__(self, prox: GraphProx, y: FloatArray, w: FloatArray) -> None:
        graph, sparsity = prox.graph, prox.sparsity
        self.prox, self.size, self.is_grounded = prox, len(y), sparsity > 0
        self.centre = 0.0 if self.is_grounded else float(np.median(y[w > 0]))
        if self.is_grounded:
            ends, nodes = graph.ends(), np.arange(len(y))
            strength = np.ones(ends.shape[1]) if graph.strength is None else graph.strength
            graph = replace(
                graph,
                shape=(len(y) + 1,),
                edges=np.c_[
                    ends, np.array([nodes, np.full(len(y), len(y))], dtype=np.int32)
                ].copy(),
                strength=np.r_[strength, np.full(len(y), sparsity)],
            )
            y, w = np.r_[y, 0.0], np.r_[w, 0.0]
        super().__init__(graph.ends().shape[1])
        self.network, self.y, self.w = graph.network(), y - self.centre, w
        self.has_weight = None if w.all() else w > 0

    def solve(self) -> Line:
        beta, squared_error = self.network.solve_face(self.y, self.w, self.is_grounded, self.face)
        return Line(beta, squared_error)

    def df(self, apart: BoolArray) -> float:
        labels, count = self.network.regions(apart)
        if self.has_weight is None:
            return count
        sizes = np.bincount(labels[self.has_weight], minlength=count)
        return int(np.count_nonzero(sizes)) - int(self.is_grounded and sizes[labels[-1]] > 0)

    def snap(self, beta: FloatArray, apart: BoolArray) -> FloatArray:
        return self.prox.snap(beta[: self.size], apart) + self.centre
