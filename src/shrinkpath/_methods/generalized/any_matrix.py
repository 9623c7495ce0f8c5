"""The generalized lasso for a D without known structure."""

from typing import Any

import numpy as np

from shrinkpath._core.locks import cached_property
from shrinkpath._methods.generalized.dense_faces import DenseFaces
from shrinkpath._methods.generalized.design import Design, orthogonalize
from shrinkpath._methods.generalized.graph_prox import GraphProx
from shrinkpath._methods.generalized.homotopy import Homotopy, check_path_size, first_knot, trace
from shrinkpath._methods.generalized.interior import InteriorPoint
from shrinkpath._methods.generalized.solver import (
    Point,
    Roughness,
    Solver,
    Tick,
    Track,
    jumps_of,
)

_MAX_EXACT_FEATURES = 3000
_MAX_EXACT_ELEMENTS = 2**26
# Following the path costs about rows·p·(rows + p) multiply-adds, besides an overhead per event.
_CHEAP_WALK = 3e7
_BEARABLE_WALK = 3e9


def least_squares(design: Design, D: Any) -> Point:
    """The unpenalized fit; where there are many, the shortest one on standardized columns."""
    if design.weights is None:
        mixing, basis = orthogonalize(design.dense(), design.blur)
        beta, df = (basis @ design.b) @ mixing, len(basis)
        beta += (basis @ (design.b - design.combine(beta))) @ mixing
    else:
        seen = design.weights > 0
        beta, df = design.b / np.sqrt(np.where(seen, design.weights, 1)), int(seen.sum())
    residual = design.b - design.combine(beta)
    left = residual if design.weights is not None else basis @ residual
    variation = float(np.abs(jumps_of(D, beta)).sum())
    return Point(0.0, beta, float(residual @ residual), variation, float(left @ left) / 2, df)


class MatrixSolver(Solver):
    """Follows the exact path where that is cheap, and else uses an interior point. Each is the
    other's second try. `prox` is given if D is a graph's."""

    def __init__(self, D: Any, design: Design, tol: float, prox: GraphProx | None = None) -> None:
        self.D, self.design, self.tol, self.prox = D, design, tol, prox
        n_rows, size = D.shape
        cost = (n_rows + size) * size * max(size, D.nnz / size, 1e4 / size)
        self.is_small = cost <= _BEARABLE_WALK
        # Dependent rows take many more events.
        self.walks_first = cost * (15 if n_rows > size else 1) <= _CHEAP_WALK

    def _faces(self) -> DenseFaces:
        return DenseFaces(self.D, self.design, self.prox)

    @cached_property
    def _walk(self) -> Homotopy:
        return Homotopy(self._faces())

    @cached_property
    def _interior(self) -> InteriorPoint:
        return InteriorPoint(self.D, self.design, self.tol)

    def solve(self, lam: float) -> Point:
        if lam == 0 or self.D.shape[0] == 0:
            point = least_squares(self.design, self.D)
            return Point(lam, point.coef, point.squared_error, point.variation, point.gap, point.df)
        walks = self.walks_first or self.prox is not None
        point = self._walk.descend(lam) if walks else self._interior.solve(lam)
        if point.gap <= self.tol * point.objective or not self.is_small or self.prox is not None:
            return point
        second = self._interior.solve(lam) if walks else self._walk.descend(lam)
        return min(point, second, key=lambda p: np.nan_to_num(p.gap, nan=np.inf))

    def lambda_max(self) -> float:
        if self.D.shape[0] == 0:
            return 0.0
        return first_knot(self._faces()) if self.walks_first else self._interior.lambda_max()

    def roughness(self) -> Roughness | None:
        if self.design.weights is None:
            return None
        y = least_squares(self.design, self.D).coef
        return Roughness(self.D, y, self.design.weights)

    def exact_path(self, min_ratio: float, tick: Tick) -> Track:
        n_rows, size = self.D.shape
        if size > _MAX_EXACT_FEATURES or n_rows * size > _MAX_EXACT_ELEMENTS:
            raise ValueError(
                f"exact=True would take too much time and memory for this {n_rows} x {size} "
                f"penalty: with X or an unstructured D it allows {_MAX_EXACT_FEATURES} columns "
                f"and {_MAX_EXACT_ELEMENTS} entries; use a grid of lambda instead (exact=False)"
            )
        if min_ratio == 0:
            check_path_size(n_rows, size)
        return trace(self._faces(), min_ratio, tick)
