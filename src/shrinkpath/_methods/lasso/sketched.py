"""Squared error at one λ with hundreds of active features, on well-conditioned dense data.

A factor of their cross-products would cost far more than the few dozen products with them that
conjugate gradients need. Those products read the sketch, which is wrong by about 1%, so they only
find a correction. Each correction starts from a gradient in float64, and the last one certifies.
"""

from contextlib import suppress
from math import log

import numpy as np
from numpy.typing import NDArray

from shrinkpath._core.routes import Choice
from shrinkpath._data.design import Design
from shrinkpath._methods.degrees_of_freedom import column_gram
from shrinkpath._methods.lasso.rank_probe import (
    is_regular,
    likely_dependent,
    on_independent_columns,
)
from shrinkpath._methods.lasso.scaled_penalty import ScaledPenalty, Settings
from shrinkpath._methods.response import Response
from shrinkpath._solutions.coefficients import SparseCoefficients
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import EPS, FloatArray, IndexArray
from shrinkpath.penalties import Lasso

ONE_LAMBDA = Choice("one_lambda", "sketched", "path_solver")

_MOST_CENTRE = 100  # in sd: centring after a product loses the digits of this ratio
_GAIN = 200  # A correction lowers the violations this much, which is all that the sketch allows.
_AIMED_SHARE = 0.3  # of `tol`
_MOST_CORRECTIONS = 12
# The sketch's rounding lifts a zero eigenvalue by its variance, which is taken to be in this range.
_LIFT = (1e-4, 0.02)
_MOST_SUSPECTS = (
    0.3  # of the active columns. Their cross-products are a tenth of the path solver's.
)

# Costs, in products with the sketch. They were measured with 500 to 5,000 columns.
_GRAM_PER_COLUMN = 0.25  # The path solver takes k²/p with k features active, and at most this·p.
_OVERHEAD = 30  # the gradients in float64
_FEWEST_PRODUCTS = 25  # With a smaller budget, an attempt cannot win much.
_FORCED_BUDGET = 5000
_WINDOW = 12  # the fewest products over which the rate of convergence is taken
_MOST_KURTOSIS = 6  # of the first step, where all that move are alike: that of an exponential
_MOST_CROWDED = 0.75  # With more features per row, even independent ones are ill conditioned.


class _TooSlow(Exception):
    """The path solver would be faster."""


def solve_by_sketch(
    design: Design, response: Response, settings: Settings, lam: float, least_active: int = 0
) -> Solutions | None:
    """The certified solution, or None if this route does not suit the problem.

    `least_active` is a number of features that the path solver is known to need.
    """
    solutions = None
    if _is_possible(design, response, settings, lam) and ONE_LAMBDA.forced() != "path_solver":
        penalty = ScaledPenalty.of(design, settings)
        with suppress(_TooSlow):
            solutions = _Iteration(penalty, response, lam, least_active).solve()
    ONE_LAMBDA.record("path_solver" if solutions is None else "sketched")
    return solutions


def _is_possible(design: Design, response: Response, settings: Settings, lam: float) -> bool:
    if design.sketch is None or design.sketch.by_row or design.products is None:
        return False
    most = min(design.width, design.n_rows)
    if _budget(most, design.width) < _FEWEST_PRODUCTS:
        return False
    is_plain = response.family is None and settings.kind.is_l1_norm and settings.penalty == Lasso()
    is_restricted = settings.has_finite_bounds or settings.is_constrained
    factor = settings.penalty_factor
    has_thresholds = lam * settings.l1_ratio > 0 and (factor is None or bool(factor.all()))
    is_near_zero = np.abs(design.centre * design.gain).max() <= _MOST_CENTRE
    return is_plain and not is_restricted and has_thresholds and bool(is_near_zero)


def _budget(n_active: float, width: int) -> float:
    """The number of products that would cost as much as the path solver."""
    if ONE_LAMBDA.forced():
        return _FORCED_BUDGET
    return min(n_active**2 / width, _GRAM_PER_COLUMN * width) - _OVERHEAD


def _count_comparable(step: FloatArray) -> float:
    """How many features would move, unless a few dwarf the rest, which are then chance's."""
    if not step.any():
        return 0.0
    squares = np.square(step / np.abs(step).max())
    even_count = float(squares.sum() ** 2 / (squares @ squares))
    return min(int(np.count_nonzero(step)), _MOST_KURTOSIS * even_count)


def _to_levels(vector: FloatArray) -> tuple[NDArray[np.int16], float]:
    """16-bit integers, and the unit that makes them close to the vector."""
    unit = float(np.abs(vector).max()) / np.iinfo(np.int16).max or 1.0
    return np.rint(vector / unit).astype(np.int16), unit


class SketchedGram:
    """About ZᵀZ on some columns, where zᵢⱼ ≈ √wᵢ(originⱼ + spreadⱼ·levelᵢⱼ)."""

    def __init__(self, design: Design, columns: IndexArray) -> None:
        assert design.sketch is not None and design.sample is not None
        assert design.features is not None
        origin, step = design.sketch.scaling()
        self.sketch = design.sketch
        self.columns = columns
        self.origin = ((origin - design.centre) * design.gain)[columns]
        self.spread = (step * design.gain)[columns]
        self.weights = np.zeros(design.features.n_rows)
        self.weights[design.rows] = design.sample.shares

    def times(self, direction: FloatArray) -> FloatArray:
        return self.products(self.change(direction) * self.weights)

    def change(self, direction: FloatArray) -> FloatArray:
        """In η, on all rows of X."""
        (moving,) = np.nonzero(direction)
        spread = self.spread[moving]
        levels, unit = _to_levels(direction[moving] * spread)
        change = self.sketch.times(self.columns[moving], levels)
        # A constant column has no spread, and so nothing of it was rounded.
        rounded = np.divide(levels, spread, out=direction[moving] / unit, where=spread > 0)
        change += rounded @ self.origin[moving]
        return change * unit

    def products(self, vector: FloatArray) -> FloatArray:
        """Of the unweighted columns with a vector over all rows of X."""
        levels, unit = _to_levels(vector)
        product = self.sketch.transposed_times(self.columns, levels) * self.spread
        product += self.origin * levels.sum(dtype=np.int64)
        return product * unit

    def has_full_rank(self, n_steps: int) -> bool:
        lift = float(np.clip(self.spread.max(initial=0.0) ** 2 / 4, *_LIFT))
        return is_regular(self.times, len(self.columns), lift, n_steps)


class _Iteration:
    """Its vectors cover the columns that may enter."""

    def __init__(
        self, penalty: ScaledPenalty, response: Response, lam: float, least_active: int
    ) -> None:
        settings = penalty.settings
        self.design = design = penalty.design
        self.response = response
        self.lam = lam
        self.least_active = least_active
        self.tol = settings.tol
        self.columns = columns = np.flatnonzero(np.isfinite(penalty.l1_factor))
        self.threshold = lam * settings.l1_ratio * penalty.l1_factor[columns]
        self.ridge = lam * (1 - settings.l1_ratio) * penalty.l2_factor[columns]
        self.scale = np.minimum(self.threshold, (design.sd * design.gain)[columns] * response.size)
        self.sizes: list[float] = []  # of the step, after each product

    def solve(self) -> Solutions:
        design = self.design
        assert design.products is not None
        beta = np.zeros(len(self.columns))
        gradient = (design.products * design.gain)[self.columns]
        step = self._step(beta, gradient)
        count = max(_count_comparable(step), self.least_active)
        is_resolved = self._noise(step) <= _AIMED_SHARE * self.tol * self.scale.min(initial=np.inf)
        if not (step.any() and is_resolved) or _budget(count, design.width) < _FEWEST_PRODUCTS:
            raise _TooSlow
        gram = SketchedGram(design, self.columns)
        thinned = None
        for _ in range(_MOST_CORRECTIONS):
            beta = self._corrected(gram, beta, gradient) if thinned is None else thinned
            thinned = None
            gradient, intercept, unexplained = self._evaluate(beta)
            violation = self._violation(beta, gradient)
            if ((violation + self._noise(beta)) / self.scale).max() <= self.tol:
                # On dependent columns the lasso has many optima, and its df is not a count.
                thinned = None if self.ridge.any() else self._thinned(beta)
                if thinned is None:
                    kkt = (violation / self.scale).max()
                    return self._solutions(beta, intercept, unexplained, kkt)
        raise _TooSlow

    def _thinned(self, beta: FloatArray) -> FloatArray | None:
        """None if the active columns are independent, and else an equal fit on fewer of them."""
        (active,) = np.nonzero(beta)
        gram = SketchedGram(self.design, self.columns[active])
        n_steps = 2 * len(self.sizes) + _WINDOW
        if gram.has_full_rank(n_steps):
            return None
        suspects = active[likely_dependent(gram.times, len(active), n_steps)]
        if not 0 < len(suspects) <= _MOST_SUSPECTS * len(active):
            raise _TooSlow
        exact = column_gram(self.design, self.columns[suspects], centred=False)
        thinned = beta.copy()
        thinned[suspects] = on_independent_columns(exact, beta[suspects])
        if np.count_nonzero(thinned) == len(active):
            raise _TooSlow
        return thinned

    def _step(self, beta: FloatArray, gradient: FloatArray) -> FloatArray:
        """To each coordinate's own minimum. The gradient is minus that of the loss."""
        slope = gradient - self.ridge * beta
        curvature = 1 + self.ridge
        return np.clip(
            -beta, (slope - self.threshold) / curvature, (slope + self.threshold) / curvature
        )

    def _corrected(self, gram: SketchedGram, beta: FloatArray, gradient: FloatArray) -> FloatArray:
        """Conjugate gradients, with the proximal step in the place of the gradient."""
        curvature = 1 + self.ridge
        step = direction = self._step(beta, gradient)
        size = np.abs(step * curvature / self.scale).max()
        aim = max(size / _GAIN, _AIMED_SHARE * self.tol)
        while size > aim:
            product = gram.times(direction)
            bend = direction @ (product + self.ridge * direction)
            if not bend > 0:
                raise _TooSlow
            length = float((curvature * step) @ direction / bend)
            beta = beta + length * direction
            gradient = gradient - length * product
            previous, step = step, self._step(beta, gradient)
            weighted = curvature * step
            memory = float(weighted @ (step - previous) / ((curvature * previous) @ previous))
            direction = step + max(memory, 0.0) * direction * (step != -beta)
            size = np.abs(weighted / self.scale).max()
            self._check_progress(size, int(np.count_nonzero(previous)) * length, beta + step)
        return beta + step * (np.sign(beta + step) != np.sign(beta))

    def _check_progress(self, size: float, first_guess: float, beta: FloatArray) -> None:
        """Gives up once the products that seem to be left would cost more than the path solver.

        Correlated features all look promising at first, and show it by a short first step. So
        `first_guess` at the support is their number times the length of that step.
        """
        sizes = self.sizes
        sizes.append(min(size, sizes[-1]) if sizes else size)
        n_active = int(np.count_nonzero(beta)) if len(sizes) > 1 else first_guess
        budget = _budget(max(n_active, self.least_active), self.design.width)
        left = 0.0 if len(sizes) > 1 else _FEWEST_PRODUCTS
        if len(sizes) > _WINDOW and sizes[-1] > self.tol and not ONE_LAMBDA.forced():
            window = max(_WINDOW, len(sizes) // 2)
            rate = log(sizes[-1 - window] / sizes[-1]) / window
            is_hopeful = rate > 0 and n_active < _MOST_CROWDED * self.design.n_rows
            left = log(sizes[-1] / self.tol) / rate if is_hopeful else np.inf
        if max(left, len(sizes) / 2) > budget:
            raise _TooSlow

    def _evaluate(self, beta: FloatArray) -> tuple[FloatArray, float, float]:
        """From X itself: the gradient, the best intercept, and the mean squared residual."""
        design = self.design
        assert design.features is not None and design.sample is not None
        weights = design.sample.shares
        coef = np.zeros(design.width)
        coef[self.columns] = beta * design.gain[self.columns]
        fitted = design.sample.pick(design.features.multiply(coef)) - coef @ design.centre
        assert self.response.null_residual is not None
        residual = self.response.null_residual - weights * fitted
        intercept = 0.0 if self.response.intercept is None else float(residual.sum())
        residual -= weights * intercept
        gradient = design.transposed_times((residual / design.roots)[:, None])[:, 0]
        return gradient[self.columns], intercept, float(residual @ (residual / weights))

    def _violation(self, beta: FloatArray, gradient: FloatArray) -> FloatArray:
        of_active = np.abs(gradient - self.ridge * beta - self.threshold * np.sign(beta))
        return np.where(beta != 0, of_active, np.maximum(np.abs(gradient) - self.threshold, 0))

    def _noise(self, beta: FloatArray) -> float:
        """As in csrc/design/rounding.h, for products that are centred afterwards."""
        lengths = 1 + np.abs(self.design.centre * self.design.gain)[self.columns]
        return float(
            4 * EPS * (self.response.size * lengths.max(initial=1.0) + np.abs(beta) @ lengths)
        )

    def _solutions(
        self, beta: FloatArray, intercept: float, unexplained: float, kkt: float
    ) -> Solutions:
        (active,) = np.nonzero(beta)
        starts = np.array([0, len(active)])
        coefficients, intercepts = self.design.to_user_units(
            SparseCoefficients(starts, self.columns[active], beta[active], (self.design.width,)),
            np.array([intercept + self.response.shift]),
        )
        return Solutions(
            index=np.array([self.lam]),
            coefficients=coefficients,
            intercept=intercepts,
            deviance_ratio=np.array([1 - unexplained / self.response.size**2]),
            kkt=np.array([kkt]),
            converged=np.ones(1, dtype=bool),
            df=None if self.ridge.any() else np.array([float(len(active))]),
        )
