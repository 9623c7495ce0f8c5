"""Nonlinear conjugate gradients on β and γ, with exact line searches: two passes over X a step.

The preconditioner eliminates γ from the Hessian, and keeps of the rest either the diagonal or the
factor of a Gram matrix of some rows. All classes share it.
"""

import numpy as np

from shrinkpath._core.blocks import slices
from shrinkpath._core.routes import Choice
from shrinkpath._data.products import sum_of_squares
from shrinkpath._methods.lasso.smooth.objective import (
    Objective,
    Point,
    Unproved,
    factor_of,
    inverse_of,
    solve_by_factor,
)
from shrinkpath._types import FloatArray

PRECONDITIONER = Choice("smooth primal preconditioner", "diagonal", "factor")

_MOST_STEPS = 2000
_FAST = 0.15  # A preconditioner is kept while each step leaves less of the gradient than this.
_ROWS_PER_COLUMN = 16  # of the first Gram matrix; each later one has twice as many
_PRODUCTS_PER_STEP = 20  # multiplications of a Gram matrix that take as long as a step's entry of X
_LEAST_DEPTH = 256
_DAMPING = 1e-10  # of a diagonal entry, so that rounding cannot make the Gram matrix indefinite


class Primal:
    def __init__(self, objective: Objective, grid: FloatArray) -> None:
        self.objective = objective
        self.width = objective.design.width
        self._is_penalized = objective.ridge > 0
        self._n_sampled = _ROWS_PER_COLUMN * self.width
        self._age = 0  # of the preconditioner, in steps
        self._factor: FloatArray | None = None
        self._diagonal: FloatArray | None = None
        self._diagonal_life = 1

    def point(self, coef: FloatArray, free: FloatArray) -> Point:
        return Point(coef, free, self.objective.times(coef) + free @ self.objective.free_columns)

    def from_primal(self, lam: float, known: Point) -> Point:
        return known

    def to_primal(self, coef: FloatArray) -> FloatArray:
        return coef

    def inner(self, left: Point, right: Point) -> float:
        """Σ mⱼβⱼβ′ⱼ."""
        return float(np.vdot(left.coef * self.objective.ridge, right.coef))

    def minimize(self, lam: float, point: Point, tol: float) -> Point:
        objective = self.objective
        ridge = lam * objective.ridge
        direction = None
        last_size = np.inf
        for _ in range(_MOST_STEPS):
            descent = objective.transposed_times(objective.residual)
            descent *= self._is_penalized
            descent -= ridge * point.coef
            of_free = objective.residual @ objective.free_columns.T
            if self._diagonal is None:
                self._renew(ridge)
            # The certificate refits γ, which moves the gradient by about this.
            reduced = descent - of_free @ self._coupling
            allowed = tol * objective.scales(lam, self.inner(point, point)) + objective.noise()
            if (np.maximum(np.abs(descent), np.abs(reduced)) <= allowed).all():
                return point
            size = np.sqrt(np.vdot(descent, descent))
            self._age += 1
            if size > _FAST * last_size and self._renew(ridge):
                direction = None
                reduced = descent - of_free @ self._coupling
            last_size = size
            if self._factor is None:
                coef = reduced / (self._diagonal + ridge)
            else:
                coef = solve_by_factor(self._factor, reduced)
            free = of_free @ self._free_inverse - coef @ self._coupling.T
            energy = np.vdot(coef, descent) + np.vdot(free, of_free)
            if direction is not None:  # Polak and Ribière's choice
                overlap = np.vdot(coef, last_descent) + np.vdot(free, last_of_free)
                share = max((energy - overlap) / last_energy, 0.0)
                coef += share * direction.coef
                free += share * direction.free
            last_descent, last_of_free, last_energy = descent, of_free, energy
            is_fresh = direction is None
            direction = self.point(coef, free)
            slope = lam * self.inner(point, direction)
            bend = lam * self.inner(direction, direction)
            step = objective.line_search(point.eta, direction.eta, slope, bend)
            if step == 0 and is_fresh:
                return point
            point = point.moved(step, direction)
            if step == 0:
                direction = None
        raise Unproved

    def _renew(self, ridge: FloatArray) -> bool:
        """Makes a new preconditioner, if the steps since the last have cost as much as that."""
        objective = self.objective
        design = objective.design
        n, p = design.n_rows, design.width
        n_sampled = min(self._n_sampled, n)
        price = (n_sampled + p) * p / (n * _PRODUCTS_PER_STEP * 2)
        forced = PRECONDITIONER.forced()
        by_factor = self._age + 1 >= price and not design.is_sparse and p <= n
        by_factor = by_factor if forced is None else forced == "factor"
        is_due = self._factor is None and self._age >= self._diagonal_life
        if not (by_factor or is_due or self._diagonal is None):
            return False
        PRECONDITIONER.record("factor" if by_factor else "diagonal")
        curvature = objective.curvature()
        weighted = objective.free_columns * curvature
        gram = weighted @ objective.free_columns.T
        self._free_inverse = inverse_of(gram)
        if by_factor:
            self._age = 0
            self._n_sampled *= 2
            self._renew_factor(curvature, ridge, n_sampled)
            return True
        self._diagonal_life = 2 * self._age + 2
        if design.is_sparse:
            assert design.features is not None
            cross = objective.transposed_times(weighted) * self._is_penalized
            spread = np.zeros(design.features.n_rows)
            spread[design.rows] = curvature
            squares = spread @ objective.squared_entries() * design.gain**2
            squares[design.centre != 0] = curvature.sum()
        else:
            cross = np.zeros((len(gram), p))
            squares = np.full(p, curvature.sum())
        self._coupling = self._free_inverse @ cross
        rest = np.maximum(squares - (cross * self._coupling).sum(axis=0), squares / 100)
        self._diagonal = np.where(self._is_penalized, rest, 1.0)
        return True

    def _renew_factor(self, curvature: FloatArray, ridge: FloatArray, n_sampled: int) -> None:
        objective = self.objective
        columns = objective.free_columns
        rows, weights = _sample(curvature, n_sampled)
        design = objective.scaled_design(self._is_penalized).with_weights(weights)
        cross = np.zeros((len(columns), self.width))

        def blocks():  # type: ignore[no-untyped-def]
            for part in slices(len(rows), self.width, _LEAST_DEPTH):
                block = design.block(rows[part])
                cross[:] += (columns[:, rows[part]] * design.roots[rows[part]]) @ block
                yield part, block

        self._factor = None
        gram = sum_of_squares(blocks(), self.width, axis=0)
        self._diagonal = gram.diagonal().copy()
        # The sample may miss the few rows of a free column, so those come from all.
        self._coupling = self._free_inverse @ cross
        sampled = (columns[:, rows] * weights[rows]) @ columns[:, rows].T
        gram -= cross.T @ np.linalg.pinv(sampled, hermitian=True) @ cross
        extra = ridge + _DAMPING * self._diagonal + ~self._is_penalized
        if n_sampled < len(curvature):
            extra += curvature.sum() / n_sampled  # one more row's worth, for a column that it missed
        gram[np.diag_indices(self.width)] += extra
        self._factor = factor_of(gram)


def _sample(weights: FloatArray, count: int) -> tuple[np.ndarray, FloatArray]:
    """Some rows, drawn in proportion to their weights, and new weights that keep the total."""
    if count >= len(weights):
        return np.arange(len(weights)), weights
    ends = np.cumsum(weights)
    # One draw from each of equal shares, at places that no period in the rows can match.
    places = np.arange(count) + np.random.default_rng(0).random(count)
    drawn = np.minimum(np.searchsorted(ends, places * (ends[-1] / count)), len(ends) - 1)
    counts = np.bincount(drawn, minlength=len(ends))
    return np.flatnonzero(counts), counts * (ends[-1] / count)
