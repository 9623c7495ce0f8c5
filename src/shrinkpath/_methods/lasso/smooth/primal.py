"""Nonlinear conjugate gradients on β and γ, with exact line searches: two passes over X a step.

The preconditioner eliminates γ from the Hessian, and keeps of the rest either the diagonal or the
factor of a Gram matrix in float32. All classes share it.
"""

from functools import partial
from math import log
from typing import NamedTuple

import numpy as np

from shrinkpath._core import lapack
from shrinkpath._core.blocks import slices
from shrinkpath._core.routes import Choice
from shrinkpath._core.threads import interruptible
from shrinkpath._methods.lasso.smooth.objective import (
    Objective,
    Point,
    Unproved,
    inverse_of,
    solve_by_factor,
)
from shrinkpath._methods.lasso.smooth.products import Products
from shrinkpath._types import FloatArray, IndexArray

PRECONDITIONER = Choice("smooth_primal", "diagonal", "sampled", "factor")

# The curvature changes little once a step moves η by less than the first. Until then a sample
# serves, with the second's rows per column. Of 0.03 to 0.3 and 6 to 25, these were the fastest on
# four logistic problems with 100 to 500 columns.
_SETTLED = 0.3
_ROWS_PER_COLUMN = 12
_COLUMNS_PER_STEP = 70  # A Gram matrix takes one step's time, and one more for so many columns.
_STEPS_BY_FACTOR = 3  # that are left after a new one
_SLOW_IN_FLOAT32 = 30  # steps by one factor, after which the columns may be too collinear for it
_LEAST_DEPTH = 512  # of a block, for BLAS to run at full speed
# Shares of the diagonal that keep a Gram matrix positive definite despite rounding.
_DAMPING = {np.float32: 1e-6, np.float64: 1e-12}


class Gradient(NamedTuple):
    """Minus the derivatives in β and γ."""

    coef: FloatArray
    free: FloatArray

    def dot(self, coef: FloatArray, free: FloatArray) -> float:
        return float(np.vdot(self.coef, coef) + np.vdot(self.free, free))


class Primal:
    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.width = objective.design.width
        self._products = Products(objective)
        self._preconditioner = _Preconditioner(objective, self._products)

    def point(self, coef: FloatArray, free: FloatArray) -> Point:
        return self.objective.point(coef, free)

    def from_primal(self, lam: float, known: Point) -> Point:
        return known

    def to_primal(self, coef: FloatArray, out: FloatArray) -> None:
        out[:] = coef

    def inner(self, left: Point, right: Point) -> float:
        """Σ mⱼβⱼβ′ⱼ."""
        return float(np.vdot(left.coef * self.objective.ridge, right.coef))

    def minimize(self, lam: float, point: Point, tol: float, is_hopeful: bool) -> Point:
        """From a point that has just been evaluated. A hopeful result may lack its last anchor."""
        objective = self.objective
        preconditioner = self._preconditioner
        ridge = lam * objective.ridge
        last: tuple[Point, Gradient, float] | None = None
        movement = 0.0 if point.coef.any() else np.inf  # of η, by the last step
        preconditioner.excesses.clear()
        products = self._products
        point = products.begin(point)
        for _ in range(objective.patience):
            gradient = Gradient(
                products.of_residual() - ridge * point.coef,
                objective.residual @ objective.free_columns.T,
            )
            allowed = tol * objective.scales(lam, self.inner(point, point)) + objective.noise()
            violation = np.abs(preconditioner.reduced(gradient))
            excess = (violation / allowed).max()
            if products.is_due(violation.max(), excess, is_hopeful):
                point = products.anchor(point)
                last = None
                continue
            if excess <= 1:
                return point
            if not np.isfinite(excess):
                break
            if preconditioner.renew(ridge, excess, movement < _SETTLED):
                last = None
            coef, free = preconditioner.apply(gradient, ridge)
            energy = gradient.dot(coef, free)
            if last is not None:  # Polak and Ribière's choice
                direction, last_gradient, last_energy = last
                share = max(energy - last_gradient.dot(coef, free), 0.0) / last_energy
                coef += share * direction.coef
                free += share * direction.free
            direction = products.direction(coef, free)
            # Besides the penalty's slope, this holds what the sketch gets wrong of the loss's.
            slope = float(np.vdot(objective.residual, direction.eta)) - gradient.dot(coef, free)
            bend = lam * self.inner(direction, direction)
            step = objective.line_search(point.eta, direction.eta, slope, bend)
            if step == 0 and last is None:
                if products.is_exact:
                    return point  # Only rounding is left.
                products.give_up_sketch()
                point = products.anchor(point)
                continue
            point = point.moved(step, direction)
            movement = step * objective.rms(direction.eta * objective.weights) / objective.eta_unit
            last = (direction, gradient, energy) if step else None
        raise Unproved


class _Preconditioner:
    def __init__(self, objective: Objective, products: Products) -> None:
        self.objective = objective
        self._products = products
        self.excesses: list[float] = []  # the violations over their goal, since it was renewed
        self._route: str | None = None
        self._has_factor = False  # of all rows
        self._age = 0  # in steps
        self._n_renewals = 0
        self._precision: type[np.float32 | np.float64] = np.float32
        # (UᵀWU)⁻¹UᵀWZ
        self._coupling = np.zeros((len(objective.free_columns), objective.design.width))

    def reduced(self, gradient: Gradient) -> FloatArray:
        """The gradient in β once γ is fitted again, as the certificate does."""
        return gradient.coef - gradient.free @ self._coupling

    def apply(self, gradient: Gradient, ridge: FloatArray) -> tuple[FloatArray, FloatArray]:
        reduced = self.reduced(gradient)
        if self._route == "diagonal":
            coef = reduced / (self._matrix + ridge)
        else:
            coef = solve_by_factor(self._matrix, reduced)
        return coef, gradient.free @ self._free_inverse - coef @ self._coupling.T

    def renew(self, ridge: FloatArray, excess: float, is_settled: bool) -> bool:
        """Once a step. Returns whether it has changed."""
        self._age += 1
        self.excesses.append(excess)
        route = self._worthwhile(is_settled)
        if route is None:
            return False
        objective = self.objective
        curvature = objective.curvature()
        weighted = objective.free_columns * curvature
        self._free_inverse = inverse_of(weighted @ objective.free_columns.T)
        self._route = PRECONDITIONER.pick(route)
        if self._route == "diagonal":
            self._renew_diagonal(curvature, weighted)
        else:
            self._renew_factor(curvature, ridge)
        self._has_factor = self._route == "factor"
        self._age = 0
        self._n_renewals += 1
        self.excesses[:] = [excess]
        return True

    def _worthwhile(self, is_settled: bool) -> str | None:
        """The kind of new preconditioner that would repay its cost, if any."""
        design = self.objective.design
        n, p = design.n_rows, design.width
        if not design.is_sparse and p <= n:
            price = (1 + p / _COLUMNS_PER_STEP) / self._products.step_cost
            share = min(_ROWS_PER_COLUMN * p / n, 1.0)
            if not is_settled and self._age >= price * share:
                return "sampled" if share < 0.5 else "factor"
            is_paid = not self._has_factor or self._age >= price
            if is_settled and is_paid and self._steps_left() > price + _STEPS_BY_FACTOR:
                return "factor"
        is_due = self._route == "diagonal" and self._age >= 2**self._n_renewals
        return "diagonal" if self._route is None or is_due else None

    def _steps_left(self) -> float:
        """At the rate of the last few."""
        recent = self.excesses[-4:]
        if len(recent) < 2:
            return 0.0
        rate = log(recent[0] / recent[-1]) / (len(recent) - 1)
        return log(recent[-1]) / rate if rate > 0 else np.inf

    def _renew_diagonal(self, curvature: FloatArray, weighted: FloatArray) -> None:
        """Dense and centred columns have about the mean curvature."""
        objective = self.objective
        design = objective.design
        squares = np.full(design.width, curvature.sum())
        if design.is_sparse:
            exact = objective.weighted_squares(curvature) * design.gain**2
            squares = np.where(design.centre == 0, exact, squares)
        cross = objective.transposed_times(weighted) * objective.is_penalized
        self._coupling = self._free_inverse @ cross
        rest = np.maximum(squares - (cross * self._coupling).sum(axis=0), squares / 100)
        self._matrix = np.where(objective.is_penalized, rest, 1.0)

    def _renew_factor(self, curvature: FloatArray, ridge: FloatArray) -> None:
        objective = self.objective
        n_free = len(objective.free_columns)
        total = curvature.sum()
        rows = np.arange(len(curvature))
        weights = curvature / total
        extra = ridge / total + ~objective.is_penalized
        if self._route == "sampled":
            count = _ROWS_PER_COLUMN * objective.design.width
            rows, weights = _draw(weights, count)
            extra += 0.1 / count  # for a column whose few rows were missed
        elif self._age >= _SLOW_IN_FLOAT32 and self._has_factor:
            self._precision = np.float64
        while True:
            gram, cross, of_free = self._gram(rows, weights)
            gram[np.diag_indices(len(gram))] *= 1 + _DAMPING[self._precision]
            gram[np.diag_indices(len(gram))] += extra
            self._coupling = np.linalg.pinv(of_free, hermitian=True) @ cross if n_free else cross
            gram -= cross.T @ self._coupling
            factor = lapack.cholesky(gram.T, overwrite=True)
            if factor is not None:
                factor *= np.sqrt(total)
                self._matrix = factor
                return
            if self._precision is np.float64:
                raise Unproved
            self._precision = np.float64

    def _gram(
        self, rows: IndexArray, weights: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """ZᵀWZ, UᵀWZ and UᵀWU on some rows, where Z is 0 in the columns that are not penalized."""
        objective = self.objective
        design = objective.scaled_design(objective.is_penalized).with_weights(weights)
        free = objective.free_columns[:, rows] * design.roots[rows]
        gram = np.zeros((design.width, design.width))
        cross = np.zeros((len(free), design.width))
        for part in slices(len(rows), 2 * design.width, _LEAST_DEPTH):
            block = design.block(rows[part])
            cross += free[:, part] @ block
            block = block.astype(self._precision, copy=False)
            gram += interruptible(partial(np.matmul, block.T, block), block.size * design.width / 8)
        return gram, cross, free @ free.T


def _draw(shares: FloatArray, count: int) -> tuple[IndexArray, FloatArray]:
    """Rows drawn with these probabilities, and each row's share of the draws."""
    ends = np.cumsum(shares)
    # One from each of equal parts, at places that no period in the rows can match.
    places = (np.arange(count) + np.random.default_rng(0).random(count)) / count
    drawn = np.minimum(np.searchsorted(ends, places), len(ends) - 1)
    counts = np.bincount(drawn, minlength=len(ends))
    return np.flatnonzero(counts), counts / count
