"""The fused lasso penalty on one graph: its proximal map, its regions and its dual norm."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from shrinkpath._core import _native
from shrinkpath._core.locks import cached_property
from shrinkpath._input.graphs import Graph, Nodes
from shrinkpath._types import EPS, BoolArray, FloatArray

_MAX_NEWTON_STEPS = 100
_CACHED_NODES = 5000
_HUB_DEGREE = 1000
_SOUND_GAP = 1e-12
_FEW_STEPS, _MOST_STEPS = 24, 1440  # of the first-order guess


def _suits_chain(y: FloatArray, w: FloatArray | None, pull: float) -> bool:
    """The pull moves a light point's target so far that the chain's sums lose y's digits."""
    return w is None or bool(w.all() and (pull == 0 or pull <= 1e4 * w.min() * np.abs(y).max()))


class GraphProx:
    """P(β) = Σcₑ|β_head − β_tail| + sparsity·‖β‖₁. Each solve starts from the last one's flows."""

    def __init__(self, graph: Graph, sparsity: float) -> None:
        self.graph, self.sparsity = graph, sparsity
        self.links = graph.links()
        self.ends = graph.ends()
        self.network = _native.Network(graph.n_nodes, self.ends, graph.strength)
        self._loads = np.zeros((2 if sparsity else 1, self.ends.shape[1]))

    def solve(
        self, y: FloatArray, w: FloatArray | None, lam: float, is_exact: bool = True
    ) -> tuple[FloatArray, float]:
        """The minimizer of ½Σw(y − β)² + λP(β) for λ > 0, and the duality gap."""
        pull = lam * self.sparsity
        if pull == 0:
            return self._solve_part(y, w, lam, 0.0, self._loads[0], is_exact)
        if w is None:
            # Soft-thresholding cannot widen the gap.
            beta, gap = self._solve_part(y, w, lam, 0.0, self._loads[0], is_exact)
            is_left = np.abs(beta) > pull * (1 + 1e-13)
            return np.where(is_left, beta - np.copysign(pull, beta), 0), gap
        # The objective is a sum of one for the positive part of β and one for the negative part.
        above, gap_above = self._solve_part(y, w, lam, pull, self._loads[0], is_exact)
        below, gap_below = self._solve_part(-y, w, lam, pull, self._loads[1], is_exact)
        return above - below, gap_above + gap_below

    def approximate(self, y: FloatArray, w: FloatArray | None, lam: float) -> FloatArray:
        """A few cheap steps toward the minimizer, for a y that is near the last one."""
        return self.solve(y, w, lam, is_exact=False)[0]

    def _solve_part(
        self,
        y: FloatArray,
        w: FloatArray | None,
        lam: float,
        pull: float,
        load: FloatArray,
        is_exact: bool,
    ) -> tuple[FloatArray, float]:
        floor = 0.0 if pull else -np.inf
        if self.links is None:
            steps = _MOST_STEPS if is_exact else _FEW_STEPS
            network, order = self._local_network
            if order is not None:
                y, w = y[order], None if w is None else w[order]
            beta, gap = network.solve(y, w, lam, pull, floor, load, steps, is_exact)
            if order is not None:
                beta[order] = beta.copy()
            return beta, gap
        light = w if w is None else np.where(w > 0, w, 1e-6 * w.max())
        target = y if light is None else y - pull / light
        beta, squared_error, _, gap, _ = _native.solve_chain(target, light, self.links, lam)
        if not is_exact or (gap <= _SOUND_GAP * squared_error and _suits_chain(y, w, pull)):
            # Cutting a solution off at a floor gives the solution with that floor.
            return np.where(beta > 1e-13 * np.abs(y - target), beta, 0) if pull else beta, gap
        load[:] = np.sign(beta[self.ends[0]] - beta[self.ends[1]])
        return self.network.solve(y, w, lam, pull, floor, load, 0, True)

    @cached_property
    def _local_network(self) -> tuple[_native.Network, Nodes | None]:
        """Where neighbours lie far apart in memory, the graph with its nodes in a better order."""
        graph, size = self.graph, self.graph.n_nodes
        if size < _CACHED_NODES or np.mean(self.ends[1] - self.ends[0]) < size / 10:
            return self.network, None
        # SciPy's ordering takes quadratic time in each node's degree, so it is not shown the hubs.
        is_plain = np.bincount(self.ends.ravel(), minlength=size) <= _HUB_DEGREE
        ends = self.ends[:, is_plain[self.ends].all(axis=0)]
        links = sparse.csr_array((np.ones(ends.shape[1], np.bool_), tuple(ends)), (size, size))
        order = reverse_cuthill_mckee(links + links.T, symmetric_mode=True)
        place = np.empty(size, dtype=np.int32)
        place[order] = np.arange(size)
        ends = place[self.ends]
        by_node = np.argsort(ends[0] + ends[1])
        strength = None if graph.strength is None else graph.strength[by_node]
        return _native.Network(size, ends.take(by_node, axis=1), strength), order

    def value(self, beta: FloatArray) -> tuple[float, BoolArray]:
        """P(β), and which edges join unequal nodes."""
        total, apart = self.network.variation(beta)
        return total + (self.sparsity * float(np.abs(beta).sum()) if self.sparsity else 0), apart

    def regions(self, beta: FloatArray) -> tuple[Nodes, FloatArray, FloatArray, Nodes]:
        """Each node's region; each region's level, and the derivative of P in that level; and the
        higher and the lower region of each edge between two."""
        apart = self.network.variation(beta)[1]
        labels, count = self.network.regions(apart)
        levels = np.empty(count)
        levels[labels] = beta
        head, tail = labels[self.ends[:, np.flatnonzero(apart)]]
        push = np.sign(levels[head] - levels[tail])
        borders = np.where(push > 0, [head, tail], [tail, head])
        if self.graph.strength is not None:
            push *= self.graph.strength[apart]
        slopes = np.bincount(head, push, count) - np.bincount(tail, push, count)
        slopes = slopes + self.sparsity * np.sign(levels) * np.bincount(labels)
        return labels, levels, np.asarray(slopes, float), borders

    @cached_property
    def components(self) -> tuple[Nodes, int]:
        return self.network.regions(np.zeros(self.ends.shape[1], dtype=np.bool_))

    def dual_norm(self, gradient: FloatArray) -> float:
        """The least λ whose flows can carry this gradient, which without sparsity must balance.

        It is the largest ratio of the gradient over a set to the penalty of its indicator. Solving
        at any such ratio reveals a set with a larger one, until there is none.
        """
        if self.links is not None and self.sparsity == 0:
            joined = self.links > 0
            return float(
                np.max(np.abs(np.cumsum(gradient)[:-1][joined]) / self.links[joined], initial=0)
            )
        lam, beta = 0.0, gradient
        for _ in range(_MAX_NEWTON_STEPS):
            ratio = self._best_ratio(beta, gradient)
            if ratio <= lam * (1 + 1e-12):
                break
            lam = ratio
            beta = self.solve(gradient, None, lam)[0]
        return lam

    def _best_ratio(self, beta: FloatArray, gradient: FloatArray) -> float:
        """Over the sets where β is above a positive level, or below a negative one."""
        labels, levels, slopes, _ = self.regions(beta)
        gains, best = np.bincount(labels, gradient), 0.0
        for side in (1, -1):
            order = np.argsort(-side * levels)[: np.count_nonzero(side * levels > 0)]
            cost = side * np.cumsum(slopes[order])
            real = cost > 8 * EPS * np.cumsum(np.abs(slopes[order]))
            best = max(best, np.max(side * np.cumsum(gains[order])[real] / cost[real], initial=0))
        return float(best)

    def snap(self, beta: FloatArray, apart: BoolArray) -> FloatArray:
        """β made exactly fused, or zero, where the rows of `Graph.differences` are not apart."""
        n_edges = self.ends.shape[1]
        labels, count = self.network.regions(apart[:n_edges])
        levels = np.empty(count)
        levels[labels] = beta
        if self.sparsity:
            levels[labels[~apart[n_edges:]]] = 0
        return levels[labels]
