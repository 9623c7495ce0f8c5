"""Newton's method for more columns than rows, where β = M⁻¹Zᵀα and K = ZM⁻¹Zᵀ.

With r the residual and W the curvature, the optimum has F = r − λα = 0 and Uᵀα = 0. A step solves

    (K + λW⁻¹)Δα + UΔγ = W⁻¹F,   UᵀΔα = 0

by conjugate gradients, whose preconditioner keeps the constraint.
"""

from collections.abc import Callable

import numpy as np

from shrinkpath._core import lapack
from shrinkpath._core.routes import Choice
from shrinkpath._core.threads import check_cancelled
from shrinkpath._methods.lasso.smooth.objective import (
    Objective,
    Point,
    Unproved,
    factor_of,
    inverse_of,
    solve_by_factor,
)
from shrinkpath._types import FloatArray

KERNEL = Choice("smooth kernel", "products", "formed")
PRECONDITIONER = Choice("smooth dual preconditioner", "diagonal", "factor")

_FORCING = 0.1  # the most of its residual that a step's system may keep
_LEAST_CURVATURE = 1e-12  # as a share of the mean
_MOST_STEPS = 100
_MOST_PRODUCTS = 3000  # at one λ

# Forming K from a dense X takes as long as one product by X for each of so many rows.
_ROWS_PER_PRODUCT = 40
_FIRST_PRODUCTS, _PRODUCTS_PER_LAMBDA = 30, 5  # that even an easy problem takes
# A factor takes as long as some iterations with K, and one more for each of so many rows.
_FACTOR_OVERHEAD, _ROWS_PER_ITERATION = 4, 15
_ITERATIONS_BY_FACTOR = 3  # that a step would take in any case

# The preconditioner has up to so many columns whole, whose squared length is so many times a row's.
_MOST_HEAVY, _HEAVY = 96, 2.0
_SORTED_RUN = 4096  # Short columns of equal length in a row spare the processor wrong guesses.


class Kernel:
    """K, by products with X until they have cost as much as forming it would."""

    def __init__(self, objective: Objective, n_lambdas: int) -> None:
        self.objective = objective
        self.matrix: FloatArray | None = None
        design = objective.design
        self._credit = np.inf
        if not design.is_sparse:
            expected = _FIRST_PRODUCTS + _PRODUCTS_PER_LAMBDA * n_lambdas
            price = design.n_rows / _ROWS_PER_PRODUCT
            self._credit = price if price > expected else 0
        forced = KERNEL.forced()
        if forced is not None:
            self._credit = 0 if forced == "formed" else np.inf
        if design.is_sparse:
            assert design.features is not None
            self._factors = objective.inverse_ridge * design.gain**2
            lengths = np.minimum(np.diff(design.features.values.indptr), 255)
            runs = np.arange(design.width) // _SORTED_RUN
            order = np.argsort((runs << 8) + lengths, kind="stable")
            self._order = order[self._factors[order] > 0]

    def times(self, vector: FloatArray) -> FloatArray:
        objective = self.objective
        design = objective.design
        if self.matrix is None and self._credit <= 0:
            KERNEL.record("formed")
            self.matrix = objective.scaled_design(np.sqrt(objective.inverse_ridge)).row_gram()
        if self.matrix is not None:
            return lapack.symmetric_times(self.matrix.T, vector[0])[None]
        KERNEL.record("products")
        self._credit -= 1
        if not design.is_sparse:
            return objective.times(objective.transposed_times(vector) * objective.inverse_ridge)
        assert design.features is not None and design.sample is not None
        spread = np.zeros(design.features.n_rows)
        spread[design.rows] = vector[0]
        product = design.features.native.square_times(
            self._order, self._factors, design.centre, spread
        )
        return design.sample.pick(product)[None]


class Dual:
    def __init__(self, objective: Objective, grid: FloatArray) -> None:
        self.objective = objective
        self.width = objective.design.n_rows
        self._kernel = Kernel(objective, len(grid))
        self._least_lambda = float(grid[-1])
        self._split: tuple[FloatArray, FloatArray] | None = None
        self._by_factor: Callable[[FloatArray], tuple[FloatArray, FloatArray]] | None = None
        self._wasted = 0  # iterations that a new factor would have spared
        columns = objective.free_columns
        weighted = columns * objective.weights
        self._lift = inverse_of(weighted @ columns.T) @ weighted
        self._longest = np.sqrt(objective.inverse_ridge.max())
        self._least_scale = min(objective.sigma, objective.largest_scale.min())

    def point(self, coef: FloatArray, free: FloatArray) -> Point:
        columns = self.objective.free_columns
        coef = coef - (coef @ columns.T) @ self._lift
        return Point(coef, free, self._kernel.times(coef) + free @ columns)

    def from_primal(self, lam: float, known: Point) -> Point:
        self.objective.evaluate(known.eta)
        return self.point(self.objective.residual / lam, known.free)

    def to_primal(self, coef: FloatArray) -> FloatArray:
        return self.objective.transposed_times(coef) * self.objective.inverse_ridge

    def inner(self, left: Point, right: Point) -> float:
        """Σ mⱼβⱼβ′ⱼ."""
        return float(np.vdot(left.coef, right.eta))

    def minimize(self, lam: float, point: Point, tol: float) -> Point:
        objective = self.objective
        self._products_left = _MOST_PRODUCTS
        loosest = _FORCING
        for _ in range(_MOST_STEPS):
            error = objective.residual - lam * point.coef
            size = objective.rms(error)  # no violation is larger
            scale = objective.ridge_scale(lam, self.inner(point, point)) / self._longest
            goal = max(tol * min(scale, self._least_scale), objective.noise())
            if size <= goal:
                return point
            forcing = min(loosest, size / objective.rms(objective.residual))
            direction = self._direction(lam, error, max(forcing * size, goal / 2))
            slope = lam * self.inner(point, direction)
            bend = lam * self.inner(direction, direction)
            step = objective.line_search(point.eta, direction.eta, slope, bend)
            if step == 0 and forcing * size <= goal / 2:
                return point  # What is left of F hardly moves β.
            if step < _FORCING:
                loosest = forcing * _FORCING  # An inexact step need not descend.
            point = point.moved(step, direction)
        raise Unproved

    def _direction(self, lam: float, error: FloatArray, goal: float) -> Point:
        """Newton's step, which leaves an F of size `goal` in the linearized conditions."""
        objective = self.objective
        columns = objective.free_columns
        curvature = objective.curvature()
        curvature = np.maximum(curvature, _LEAST_CURVATURE * curvature.mean())
        shift = lam / curvature
        precondition = self._preconditioner(shift)
        residual = error / curvature
        coef = np.zeros_like(error)
        fitted = np.zeros_like(error)
        free = np.zeros((1, len(columns)))
        search = np.zeros_like(error)
        previous = np.inf
        self._wasted -= _ITERATIONS_BY_FACTOR
        while True:
            check_cancelled()
            scaled, multiplier = precondition(residual)
            free += multiplier
            residual -= multiplier @ columns
            size = np.vdot(scaled, residual)
            if not size > 0 or objective.rms(residual * curvature) <= goal:
                self._wasted = max(self._wasted, 0)
                return Point(coef, free, fitted + free @ columns)
            self._products_left -= 1
            self._wasted += 1
            if self._products_left < 0:
                raise Unproved
            search = scaled + size / previous * search
            previous = size
            image = self._kernel.times(search)
            whole = image + shift * search
            step = size / np.vdot(search, whole)
            coef += step * search
            fitted += step * image
            residual -= step * whole
            if self._wants_factor() and self._wasted > 0:
                precondition = self._preconditioner(shift)
                previous = np.inf

    def _wants_factor(self) -> bool:
        forced = PRECONDITIONER.forced()
        if self._kernel.matrix is None or forced == "diagonal":
            return False
        price = _FACTOR_OVERHEAD + self.width / _ROWS_PER_ITERATION
        return self._wasted >= price or (forced == "factor" and self._by_factor is None)

    def _preconditioner(
        self, shift: FloatArray
    ) -> Callable[[FloatArray], tuple[FloatArray, FloatArray]]:
        """By a factor, which may be stale, or by the heaviest columns and the others' diagonal."""
        columns = self.objective.free_columns
        if self._wants_factor():
            assert self._kernel.matrix is not None
            PRECONDITIONER.record("factor")
            self._by_factor = None
            self._wasted = 0
            system = self._kernel.matrix.copy()
            system[np.diag_indices(self.width)] += shift
            factor = factor_of(system)
            self._by_factor = _constrained(
                lambda vectors: solve_by_factor(factor, vectors), columns, len(columns)
            )
        if self._by_factor is not None:
            return self._by_factor
        PRECONDITIONER.record("diagonal")
        if self._split is None:
            self._split = self._split_heavy_columns()
        explicit, diagonal = self._split
        gain = 1 / (diagonal + shift)
        return _constrained(lambda vectors: vectors * gain, explicit, len(columns))

    def _split_heavy_columns(self) -> tuple[FloatArray, FloatArray]:
        """[U, B]ᵀ and d, for K ≈ BBᵀ + diag(d)."""
        objective = self.objective
        design = objective.design
        assert design.features is not None and design.sample is not None
        values = design.features.values
        squares = objective.inverse_ridge.copy()  # of the columns' entries, on average
        of_row = squares.sum() + self._least_lambda / objective.curvature().mean()
        heavy = np.flatnonzero(self.width * squares > _HEAVY * of_row)
        most = min(_MOST_HEAVY, values.size // (2 * design.features.n_rows), self.width // 8)
        heavy = heavy[np.argsort(-squares[heavy])[:most]]
        block = objective.columns(heavy) * np.sqrt(squares[heavy, None])
        squares[heavy] = 0
        if self._kernel.matrix is not None:
            diagonal = np.maximum(self._kernel.matrix.diagonal() - np.square(block).sum(axis=0), 0)
        elif design.is_sparse:
            is_centred = design.centre != 0
            factors = np.where(is_centred, 0.0, squares * design.gain**2)
            diagonal = design.sample.pick(objective.squared_entries() @ factors)
            diagonal += squares[is_centred].sum()
        else:
            diagonal = np.full(self.width, squares.sum())
        return np.vstack([objective.free_columns, block]), diagonal


def _constrained(
    solve: Callable[[FloatArray], FloatArray], explicit: FloatArray, n_free: int
) -> Callable[[FloatArray], tuple[FloatArray, FloatArray]]:
    """v ↦ (z, c) with (P + BBᵀ)z + Uc = v and Uᵀz = 0, for solve = P⁻¹ and explicit = [U, B]ᵀ."""
    solved = solve(explicit)
    system = solved @ explicit.T
    heavy = np.arange(n_free, len(system))
    system[heavy, heavy] += 1
    inverse = inverse_of(system)

    def apply(vector: FloatArray) -> tuple[FloatArray, FloatArray]:
        multiplier = vector @ solved.T @ inverse
        return solve(vector) - multiplier @ solved, multiplier[:, :n_free]

    return apply
