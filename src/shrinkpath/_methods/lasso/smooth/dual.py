"""Newton's method for more columns than rows, where β = M⁻¹Zᵀα and K = ZM⁻¹Zᵀ.

With r the residual and W the loss's Hessian, the optimum has F = r − λα = 0 and Uᵀα = 0. A step is

    (K + λW⁻¹)Δα + UΔγ = W⁻¹F,   UᵀΔα = 0,

solved by conjugate gradients, whose preconditioner keeps the constraint. For classes, α sums to
zero in each row, and there W⁻¹ is 1/(w·probability), up to a constant that nothing depends on.
"""

from collections.abc import Callable
from math import sqrt

import numpy as np
from scipy import special

from shrinkpath._core import lapack
from shrinkpath._core.blocks import slices
from shrinkpath._core.routes import Choice
from shrinkpath._core.threads import check_cancelled
from shrinkpath._methods.lasso.smooth.kernel import Kernel
from shrinkpath._methods.lasso.smooth.objective import (
    Objective,
    Point,
    Unproved,
    inverse_of,
    solve_by_factor,
)
from shrinkpath._types import FloatArray

PRECONDITIONER = Choice("smooth_dual", "diagonal", "factor")

# v ↦ (z, c) with Pz + Uc = v and Uᵀz = 0, for some P near K + λW⁻¹.
Preconditioner = Callable[[FloatArray], tuple[FloatArray, FloatArray]]

_FORCING = 0.1  # the most of F that a step may leave in its linear system
# With a sparse K, a new step costs little beside its products. On six fits to word counts, these
# took 0 to 41% fewer of them.
_SPARSE_FORCING = 0.3
_SPARSE_CONTRACTION = 30  # A step leaves about this times ‖F‖/‖r‖ of F, however well it is solved.
_LEAST_CURVATURE = 1e-12  # as a share of the mean
# With K in float32: by how much F may shrink before η is formed again, and the least forcing.
_ANCHOR_RANGE = 1e-4
_FLOAT32_FORCING = 1e-5
_MOST_STEPS = 100  # at one λ

# ‖F‖ bounds the violations, but F is seldom near any one column: on word counts, the bound was 4 to
# 30 times too high. A hopeful solve allows for that, and trusts float32 over a longer range.
_SLACK_PER_ROOT = 1 / 8  # of the number of rows
_MOST_SLACK = 8
_HOPEFUL_RANGE = 1e-6

# A factor takes as long as some iterations with K, and one more for each of so many rows.
_FACTOR_OVERHEAD = 4
_ROWS_PER_ITERATION = 15
_ITERATIONS_BY_FACTOR = 3  # that a step takes in any case


class Dual:
    def __init__(self, objective: Objective, grid: FloatArray) -> None:
        self.objective = objective
        self.width = objective.design.n_rows
        self._kernel = Kernel(objective, grid)
        columns = objective.free_columns
        weighted = columns * objective.weights
        self._projector = inverse_of(weighted @ columns.T) @ weighted
        self._by_factor: Preconditioner | None = None
        self._wasted = 0  # iterations that a new factor would have spared
        self._products_left = 0
        self._longest = np.sqrt(objective.inverse_ridge.max())
        self._least_scale = min(objective.sigma, objective.largest_scale.min())

    def point(self, coef: FloatArray, free: FloatArray) -> Point:
        """The nearest one that keeps the constraints."""
        columns = self.objective.free_columns
        coef = coef - coef @ columns.T @ self._projector
        if len(coef) > 1:
            coef -= coef.mean(axis=0)
        return Point(coef, free, self._kernel.exact_times(coef) + free @ columns)

    def from_primal(self, lam: float, known: Point) -> Point:
        self.objective.evaluate(known.eta)
        return self.point(self.objective.residual / lam, known.free)

    def to_primal(self, coef: FloatArray, out: FloatArray) -> None:
        np.multiply(self.objective.transposed_times(coef), self.objective.inverse_ridge, out=out)

    def inner(self, left: Point, right: Point) -> float:
        """Σ mⱼβⱼβ′ⱼ."""
        return float(np.vdot(left.coef, right.eta))

    def minimize(self, lam: float, point: Point, tol: float, is_hopeful: bool) -> Point:
        """From a point that has just been evaluated. A hopeful result is only likely to pass."""
        objective = self.objective
        slack = np.clip(np.sqrt(self.width) * _SLACK_PER_ROOT, 1, _MOST_SLACK) if is_hopeful else 1
        self._products_left = objective.patience
        loosest, contraction = _FORCING, 1
        anchored = 0.0  # F's size where η was last exact, if products with K are not
        if self._kernel.is_rounded:
            loosest, contraction = _SPARSE_FORCING, _SPARSE_CONTRACTION
            anchored = objective.rms(objective.residual - lam * point.coef)
        for _ in range(_MOST_STEPS):
            error = objective.residual - lam * point.coef
            size = objective.rms(error) * sqrt(len(error))  # No violation is larger.
            scale = objective.ridge_scale(lam, self.inner(point, point)) / self._longest
            goal = max(slack * tol * min(scale, self._least_scale), objective.noise())
            reach = _HOPEFUL_RANGE if is_hopeful and size <= goal else _ANCHOR_RANGE
            if size < reach * anchored:
                point = self.point(point.coef, point.free)
                objective.evaluate(point.eta)
                previous = anchored
                anchored = objective.rms(objective.residual - lam * point.coef)
                if anchored > previous / 2:
                    return point  # Only rounding is left.
                continue
            if size <= goal:
                return point
            forcing = min(loosest, contraction * size / objective.rms(objective.residual))
            forcing = max(forcing, goal / size / 2, _FLOAT32_FORCING * self._kernel.is_rounded)
            direction = self._direction(lam, point, error, forcing)
            slope = lam * self.inner(point, direction)
            bend = lam * self.inner(direction, direction)
            step = objective.line_search(point.eta, direction.eta, slope, bend)
            if step == 0 and forcing * size < goal:
                return point  # What is left of F hardly moves β.
            if step < _FORCING:
                loosest = forcing * _FORCING  # An inexact step need not descend.
            point = point.moved(step, direction)
        raise Unproved

    def _direction(self, lam: float, point: Point, error: FloatArray, forcing: float) -> Point:
        """Newton's step, solved until its linearized F is the share `forcing` of this one."""
        objective = self.objective
        columns = objective.free_columns
        if len(error) == 1:
            curvature = objective.curvature()[None]
        else:
            curvature = objective.weights * special.softmax(point.eta + objective.offset, axis=0)
        curvature = np.maximum(curvature, _LEAST_CURVATURE * curvature.sum() / curvature.size)
        shift = lam / curvature
        goal = forcing * objective.rms(error)
        precondition = self._preconditioner(shift)
        residual = error / curvature
        coef, fitted, search = np.zeros((3, *error.shape))
        free = np.zeros_like(point.free)
        previous = np.inf
        self._wasted -= _ITERATIONS_BY_FACTOR
        while self._products_left > 0:
            check_cancelled()
            scaled, multiplier = precondition(residual)
            free += multiplier
            residual -= multiplier @ columns
            size = np.vdot(scaled, residual)
            if not size > 0 or objective.rms(_weighted(curvature, residual)) <= goal:
                self._wasted = max(self._wasted, 0)
                return Point(coef, free, fitted + free @ columns)
            search = scaled + size / previous * search
            previous = size
            image = self._kernel.times(search)
            whole = image + shift * search
            step = size / np.vdot(search, whole)
            coef += step * search
            fitted += step * image
            residual -= step * whole
            self._products_left -= 1
            self._wasted += 1
            if self._wants_factor():
                precondition = self._preconditioner(shift)
                previous = np.inf
        raise Unproved

    def _wants_factor(self) -> bool:
        forced = PRECONDITIONER.forced()
        if self._kernel.matrix is None or self.objective.n_outputs > 1 or forced == "diagonal":
            return False
        price = _FACTOR_OVERHEAD + self.width / _ROWS_PER_ITERATION
        return self._wasted >= price or (forced == "factor" and self._by_factor is None)

    def _preconditioner(self, shift: FloatArray) -> Preconditioner:
        """A factor is kept until it has wasted as much as a new one costs."""
        columns = self.objective.free_columns
        if self._wants_factor():
            assert self._kernel.matrix is not None
            PRECONDITIONER.record("factor")
            self._by_factor = None  # Its memory is free for the new one.
            self._by_factor = _by_factor(self._kernel.matrix, shift[0], columns)
            self._wasted = 0
        if self._by_factor is not None:
            return self._by_factor
        PRECONDITIONER.record("diagonal")
        return _by_diagonal(
            1 / (self._kernel.diagonal + shift), self._kernel.explicit, len(columns)
        )


def _weighted(weights: FloatArray, vectors: FloatArray) -> FloatArray:
    """g∘v, and for classes (diag(g) − ggᵀ/Σg)v in each row."""
    product = weights * vectors
    if len(weights) > 1:
        product -= weights * (product.sum(axis=0) / weights.sum(axis=0))
    return product


def _by_factor(kernel: FloatArray, shift: FloatArray, columns: FloatArray) -> Preconditioner:
    system = kernel.copy()
    system[np.diag_indices(len(shift))] += shift
    factor = lapack.cholesky(system.T, overwrite=True)
    if factor is None:
        raise Unproved
    solved = solve_by_factor(factor, columns)
    inverse = inverse_of(solved @ columns.T)

    def apply(vector: FloatArray) -> tuple[FloatArray, FloatArray]:
        multiplier = vector @ solved.T @ inverse
        return solve_by_factor(factor, vector) - multiplier @ solved, multiplier

    return apply


def _by_diagonal(gain: FloatArray, explicit: FloatArray, n_free: int) -> Preconditioner:
    """P = BBᵀ + diag(1/gain) by Woodbury's identity, where `explicit` is [U, B]ᵀ."""
    n_outputs, n_rows = gain.shape
    count = len(explicit)
    system = np.zeros((n_outputs, count, n_outputs, count))
    whole = system.reshape(n_outputs * count, n_outputs * count)
    for rows in slices(n_rows, 2 * len(whole), len(whole)):
        roots = np.sqrt(gain[:, None, rows])
        scaled = explicit[:, rows] * roots
        for k, own in enumerate(scaled):
            system[k, :, k] += own @ own.T
        if n_outputs > 1:
            scaled *= roots / np.sqrt(gain[:, rows].sum(axis=0))
            flat = scaled.reshape(len(whole), rows.stop - rows.start)
            whole -= flat @ flat.T
    if n_outputs > 1:  # A common shift of the intercepts does nothing, so any curvature will do.
        system[:, :n_free, :, :n_free] += gain.sum() / n_outputs**2
    np.einsum("kckc->kc", system)[:, n_free:] += 1
    inverse = inverse_of(whole)

    def apply(vectors: FloatArray) -> tuple[FloatArray, FloatArray]:
        overlap = _weighted(gain, vectors) @ explicit.T
        multiplier = (overlap.ravel() @ inverse).reshape(overlap.shape)
        return _weighted(gain, vectors - multiplier @ explicit), multiplier[:, :n_free]

    return apply
