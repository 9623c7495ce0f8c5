"""The fused lasso penalty on one graph: its proximal map, its regions and its dual norm."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from shrinkpath._core import _native
from shrinkpath._core.locks import cached_property
from shrinkpath._core.routes import record_mask
from shrinkpath._input.graphs import Graph, Nodes
from shrinkpath._methods.generalized import routes
from shrinkpath._types import EPS, BoolArray, FloatArray

SOUND_GAP = 1e-12  # the relative gap beyond which minimum cuts finish a taut string's work

_MAX_NEWTON_STEPS = 100  # for the dual norm
_HUB_DEGREE = 1000  # SciPy's ordering takes quadratic time in a node's degree, so hubs are hidden
_FEW_STEPS = 24  # of the first-order guess, for an approximate map
_MOST_STEPS = 1440  # and before minimum cuts
_FARTHEST_SHIFT = 1e4  # of max|y|: a target that l1/w moves further costs the string y's digits

_Weights = FloatArray | None


def taut_string(
    y: FloatArray, w: FloatArray | None, strength: FloatArray | None, lam: float
) -> tuple[FloatArray, dict[str, Any]]:
    """The solution on a chain with positive weights, and its `sp_chain_summary`."""
    routes.PROX.record("taut_string")
    beta, summary = _native.solve_chain(y, w, strength, lam, routes.first_route(routes.TAUT_STRING))
    record_mask(summary["routes"], routes.TAUT_STRING)
    return beta, summary


class GraphProx:
    """P(β) = Σcₑ|β_head − β_tail| + sparsity·‖β‖₁. Each solve starts from the last one's flows."""

    def __init__(self, graph: Graph, sparsity: float) -> None:
        self.graph = graph
        self.sparsity = sparsity
        self.ends = graph.ends()
        self.network = _native.Network(graph.n_nodes, self.ends, graph.strength)
        self._links = None if routes.PROX.forced() == "max_flow" else graph.links()
        self._loads = np.zeros((2 if sparsity else 1, self.ends.shape[1]))

    def solve(
        self, y: FloatArray, w: FloatArray | None, lam: float, is_exact: bool = True
    ) -> tuple[FloatArray, float]:
        """The minimizer of ½Σw(y − β)² + λP(β) for λ > 0, and the duality gap."""
        solve_part = self._on_graph if self._links is None else self._on_chain
        l1 = lam * self.sparsity
        if l1 == 0:
            return solve_part(y, w, lam, 0.0, self._loads[0], is_exact)
        if w is None and routes.SPARSITY.pick("soft_threshold") == "soft_threshold":
            # Soft-thresholding cannot widen the gap.
            beta, gap = solve_part(y, w, lam, 0.0, self._loads[0], is_exact)
            return np.where(np.abs(beta) > l1 * (1 + 1e-13), beta - np.copysign(l1, beta), 0), gap
        # The objective is a sum of one for the positive part of β and one for the negative part.
        routes.SPARSITY.record("two_signs")
        w = np.ones(len(y)) if w is None else w
        above, gap_above = solve_part(y, w, lam, l1, self._loads[0], is_exact)
        below, gap_below = solve_part(-y, w, lam, l1, self._loads[1], is_exact)
        return above - below, gap_above + gap_below

    def _on_chain(
        self, y: FloatArray, w: _Weights, lam: float, l1: float, load: FloatArray, is_exact: bool
    ) -> tuple[FloatArray, float]:
        """As `sp_signal` states the problem. The string needs positive weights, so where that or
        rounding has changed the answer it is only the start for minimum cuts."""
        positive = w if w is None else np.where(w > 0, w, 1e-6 * w.max())
        target = y if positive is None else y - l1 / positive
        beta, summary = taut_string(target, positive, self._links, lam)
        is_sound = summary["gap"] <= SOUND_GAP * summary["squared_error"]
        if is_exact and w is not None:
            is_sound &= w.all() and l1 <= _FARTHEST_SHIFT * w.min() * np.abs(y).max()
        if is_exact and not is_sound:
            routes.PROX.record("max_flow")
            load[:] = np.sign(beta[self.ends[0]] - beta[self.ends[1]])
            return self.network.solve(y, w, lam, l1, load, 0, 0, True)[:2]
        if l1:  # Cutting a solution off at 0 gives the solution with that bound.
            beta = np.where(beta > 1e-13 * np.abs(y - target), beta, 0)
        return beta, summary["gap"]

    def _on_graph(
        self, y: FloatArray, w: _Weights, lam: float, l1: float, load: FloatArray, is_exact: bool
    ) -> tuple[FloatArray, float]:
        routes.PROX.record("max_flow")
        network, order = self._local_network
        if order is not None:
            y = y[order]
            w = None if w is None else w[order]
        steps = _MOST_STEPS if is_exact else _FEW_STEPS
        layout = routes.first_route(routes.FLOW_LAYOUT)
        beta, gap, layouts = network.solve(y, w, lam, l1, load, steps, layout, is_exact)
        record_mask(layouts, routes.FLOW_LAYOUT)
        if order is not None:
            beta[order] = beta.copy()
        return beta, gap

    @cached_property
    def _local_network(self) -> tuple[_native.Network, Nodes | None]:
        """Where neighbours lie far apart in memory, the graph with its nodes in a better order."""
        size = self.graph.n_nodes
        if routes.node_order(size, self.ends) == "given":
            return self.network, None
        is_plain = np.bincount(self.ends.ravel(), minlength=size) <= _HUB_DEGREE
        ends = self.ends[:, is_plain[self.ends].all(axis=0)]
        links = sparse.csr_array((np.ones(ends.shape[1], np.bool_), tuple(ends)), (size, size))
        order = reverse_cuthill_mckee(links + links.T, symmetric_mode=True)
        place = np.empty(size, dtype=np.int32)
        place[order] = np.arange(size)
        ends = place[self.ends]
        by_node = np.argsort(ends[0] + ends[1])
        strength = None if self.graph.strength is None else self.graph.strength[by_node]
        return _native.Network(size, ends.take(by_node, axis=1), strength), order

    def value(self, beta: FloatArray) -> tuple[float, BoolArray]:
        """P(β), and which edges join unequal nodes."""
        total, has_jump = self.network.variation(beta)
        if self.sparsity:
            total += self.sparsity * float(np.abs(beta).sum())
        return total, has_jump

    def regions(self, beta: FloatArray) -> tuple[Nodes, FloatArray, FloatArray, Nodes]:
        """Each node's region; each region's level, and the derivative of P in that level; and the
        higher and the lower region of each edge between two."""
        has_jump = self.network.variation(beta)[1]
        labels, levels = self._levels(beta, has_jump)
        head, tail = labels[self.ends[:, np.flatnonzero(has_jump)]]
        signs = np.sign(levels[head] - levels[tail])
        borders = np.where(signs > 0, [head, tail], [tail, head])
        if self.graph.strength is not None:
            signs *= self.graph.strength[has_jump]
        slopes = np.bincount(head, signs, len(levels)) - np.bincount(tail, signs, len(levels))
        slopes = slopes + self.sparsity * np.sign(levels) * np.bincount(labels)
        return labels, levels, np.asarray(slopes, float), borders

    def _levels(self, beta: FloatArray, has_jump: BoolArray) -> tuple[Nodes, FloatArray]:
        labels, count = self.network.regions(has_jump)
        levels = np.empty(count)
        levels[labels] = beta
        return labels, levels

    def dual_norm(self, gradient: FloatArray) -> float:
        """The least λ whose flows can carry this gradient, which without sparsity must balance.

        It is the largest ratio of the gradient over a set to the penalty of its indicator. As in
        Dinkelbach's method, solving at any such ratio reveals a set with a larger one, if any.
        """
        if self._links is not None and self.sparsity == 0:
            joined = self._links > 0
            flows = np.cumsum(gradient)[:-1][joined]
            return float(np.max(np.abs(flows) / self._links[joined], initial=0))
        lam = 0.0
        beta = gradient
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
        gains = np.bincount(labels, gradient)
        best = 0.0
        for side in (1, -1):
            order = np.argsort(-side * levels)[: np.count_nonzero(side * levels > 0)]
            cost = side * np.cumsum(slopes[order])
            real = cost > 8 * EPS * np.cumsum(np.abs(slopes[order]))
            best = max(best, np.max(side * np.cumsum(gains[order])[real] / cost[real], initial=0))
        return float(best)

    def snap(self, beta: FloatArray, has_jump: BoolArray) -> FloatArray:
        """β made exactly fused, or zero, where the rows of `Graph.differences` have no jump."""
        n_edges = self.ends.shape[1]
        labels, levels = self._levels(beta, has_jump[:n_edges])
        if self.sparsity:
            levels[labels[~has_jump[n_edges:]]] = 0
        return levels[labels]
