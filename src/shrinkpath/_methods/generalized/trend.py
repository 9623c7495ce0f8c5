"""Trend filtering, and signals whose points share coefficients."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from shrinkpath._core import _native
from shrinkpath._methods.generalized.graph_signal import ChainSolver
from shrinkpath._methods.generalized.homotopy import Faces, Line, check_path_size, trace
from shrinkpath._methods.generalized.solver import (
    Point,
    Roughness,
    Solver,
    Tick,
    Track,
    jumps_of,
    scaled_dual_gap,
)
from shrinkpath._results.generalized_coefficients import MergingCoefficients
from shrinkpath._types import BoolArray, FloatArray, IndexArray


def difference_matrix(x: FloatArray, order: int) -> Any:
    """The penalty matrix of trend filtering, on more than `order` increasing points."""
    D = sparse.eye_array(len(x), format="csr")
    for lag in range(order + 1):
        if lag:
            D = sparse.diags_array(lag / (x[lag:] - x[:-lag])) @ D
        D = D[1:] - D[:-1]
    return D


def trend_solver(order: int, x: FloatArray | None, y: FloatArray, w: FloatArray | None) -> Solver:
    """For any x, or for evenly spaced points in order. Tied points become one."""
    if x is None or (x[1:] > x[:-1]).all():
        if order > 0 and x is not None and len(y) > 1:
            return SplineSolver(min(order, len(y) - 1), x, y, w)
        if w is None or w.all():
            return ChainSolver(y, w)
        # On a chain, a point without weight can take the value of the last one with weight.
        node_of = np.maximum(np.cumsum(w > 0) - 1, 0)
        return Pooled(order, None, node_of, y, w)
    distinct, node_of = np.unique(x, return_inverse=True)
    return Pooled(order, distinct, node_of, y, np.ones(len(y)) if w is None else w)


class Pooled(Solver):
    """Point i takes the value of node_of[i], which sees the weighted mean of its points."""

    def __init__(
        self, order: int, x: FloatArray | None, node_of: IndexArray, y: FloatArray, w: FloatArray
    ) -> None:
        totals, has_weight = np.asarray(np.bincount(node_of, w), float), w > 0
        means = np.zeros(len(totals))
        means[node_of[has_weight]] = y[has_weight]
        means += np.bincount(node_of, w * (y - means[node_of])) / np.where(totals > 0, totals, 1)
        self.node_of = node_of
        self.scatter = float(w @ (y - means[node_of]) ** 2)
        self.inner = trend_solver(order, x, means, totals)

    def solve(self, lam: float) -> Point:
        point = self.inner.solve(lam)
        squared_error = point.squared_error + self.scatter
        return replace(point, coef=point.coef[self.node_of], squared_error=squared_error)

    def lambda_max(self) -> float:
        return self.inner.lambda_max()

    def roughness(self) -> Roughness | None:
        return self.inner.roughness()

    def exact_path(self, min_ratio: float, tick: Tick) -> Track:
        track = self.inner.exact_path(min_ratio, tick)
        store: Any = track.coefficients
        if isinstance(store, MergingCoefficients):
            store = replace(store, node_of=store.node_of[self.node_of])
        else:
            check_path_size(len(track.lambdas), len(self.node_of))
            store = replace(store, values=store.values.take(self.node_of, axis=1))
        return replace(track, coefficients=store, squared_error=track.squared_error + self.scatter)


class SplineSolver(Solver):
    """Order 1 or more, on more than `order` increasing points."""

    def __init__(self, order: int, x: FloatArray, y: FloatArray, w: FloatArray | None) -> None:
        self.order, self.x, self.y, self.w = order, x, y, w
        self.most_df = len(y) if w is None else int(np.count_nonzero(w))
        self.spline = _native.Spline(order, x, y, w)

    def solve(self, lam: float) -> Point:
        if lam == 0:
            return self._unpenalized()
        beta, signs, squared_error, variation, overshoot = self.spline.solve(lam)
        gap = scaled_dual_gap(squared_error, lam * variation, 0.0, overshoot)
        return self._point(lam, beta, squared_error, variation, gap, signs != 0)

    def _unpenalized(self) -> Point:
        beta = self.y.copy()
        if self.w is not None and not self.w.all():
            beta = np.where(self.w > 0, beta, self.solve(1e-6 * (self.lambda_min() or 1.0)).coef)
        jumps = jumps_of(difference_matrix(self.x, self.order), beta)
        return self._point(0.0, beta, 0.0, float(np.abs(jumps).sum()), 0.0, jumps != 0)

    def _point(
        self,
        lam: float,
        beta: FloatArray,
        error: float,
        variation: float,
        gap: float,
        apart: BoolArray,
    ) -> Point:
        return Point(lam, beta, error, variation, gap, self.df(apart), np.packbits(apart))

    def df(self, apart: BoolArray) -> float:
        return min(self.order + 1 + int(np.count_nonzero(apart)), self.most_df)

    def lambda_max(self) -> float:
        faces = _SplineFaces(self)
        faces.solve()
        return float(np.abs(faces.face.dual[0]).max(initial=0))

    def roughness(self) -> Roughness | None:
        return Roughness(difference_matrix(self.x, self.order), self.y, self.w)

    def exact_path(self, min_ratio: float, tick: Tick) -> Track:
        if min_ratio == 0:
            check_path_size((self.order + 1) * len(self.y), len(self.y))
        return trace(_SplineFaces(self), min_ratio, tick)


class _SplineFaces(Faces):
    keeps_knots = True

    def __init__(self, solver: SplineSolver) -> None:
        super().__init__(len(solver.y) - solver.order - 1)
        self.solver = solver

    def solve(self) -> Line:
        return Line(*self.solver.spline.solve_face(self.face))

    def df(self, apart: BoolArray) -> float:
        return self.solver.df(apart)

    def clipping_cost(self, excess: float) -> float:
        w = self.solver.w
        if w is not None and not w.all():
            return np.inf
        moves = excess * abs(difference_matrix(self.solver.x, self.solver.order)).sum(axis=0)
        return float(moves @ (moves if w is None else moves / w)) / 2
