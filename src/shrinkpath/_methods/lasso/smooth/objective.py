"""ℓ(offset + Uγ + Zβ) + λ Σ mⱼβⱼ²/2, as the iterations see it.

U holds the constant and the unpenalized columns. A vector over rows or features is an array
(K, n) or (K, p), with one row for each output.
"""

from dataclasses import replace
from itertools import pairwise
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shrinkpath._core import _native, lapack
from shrinkpath._core.threads import check_cancelled
from shrinkpath._data.design import Design
from shrinkpath._methods.degrees_of_freedom import coupled_gram
from shrinkpath._methods.lasso.elastic_net import Remainder
from shrinkpath._methods.lasso.scaled_penalty import ScaledPenalty
from shrinkpath._methods.response import Response
from shrinkpath._types import BoolArray, FloatArray, IndexArray

_NOISE = 4 * float(np.finfo(float).eps)  # as in csrc/design/rounding.h
_MOST_CENTRE = 100  # in sd: centring after a product loses the digits of this ratio
_BLOCK_ENTRIES = 2**18  # of a sparse X, whose squares are held at once

# On word counts, the path solver took as long as one product for each 10 to 90 of n³/entries.
_LEAST_PATIENCE = 1000
_FACTOR_SPEEDUP = 20

_FLAT_SLOPE = 0.05  # a line search ends at this share of its first slope
_MOST_TRIALS = 40
_LONGEST_FIRST_TRIAL = 30.0  # in η, so that exp stays far from where it is clipped
_MOST_FREE_STEPS = 50
_SLIGHT_FREE_STEP = 1e-7  # in η: the Newton step after this one would be rounding


class Unproved(Exception):
    """The iteration gives up, and leaves the grid to the path solver."""


class Point(NamedTuple):
    """Also a direction. `coef` is β or its dual, and η lacks the offset."""

    coef: FloatArray
    free: FloatArray
    eta: FloatArray

    def moved(self, step: float, direction: "Point") -> "Point":
        return Point(*(own + step * change for own, change in zip(self, direction, strict=True)))


def inverse_of(matrix: FloatArray) -> FloatArray:
    """Of a small positive definite matrix."""
    if matrix.size == 1 and matrix[0, 0] != 0:  # LAPACK's wrapper takes ten times as long.
        return 1 / matrix
    try:
        return np.asarray(np.linalg.inv(matrix), np.float64)
    except np.linalg.LinAlgError:
        raise Unproved from None


def solve_by_factor(factor: FloatArray, vectors: FloatArray) -> FloatArray:
    half = lapack.solve_triangle(factor, vectors.T, transposed=True)
    return lapack.solve_triangle(factor, half).T


class Objective:
    """It keeps the loss's latest evaluation, as `loss` and `residual`."""

    def __init__(self, penalty: ScaledPenalty, response: Response, start: Remainder) -> None:
        """`start` describes the fit of the unpenalized part."""
        design = penalty.design
        assert design.sample is not None and response.native is not None
        assert design.features is not None
        self.features = design.features
        self.sample = design.sample
        self.weights = design.sample.shares
        self.design = design.with_weights(np.ones(design.n_rows))
        self.response = response
        self.tol = penalty.settings.tol
        self.null_loss = start.null_loss
        self.mean_curvature = start.mean_curvature
        self.sigma = start.residual_rms
        self.largest_scale = design.sd * penalty.gain * self.sigma
        self.is_penalized = np.isfinite(penalty.l2_factor) & (penalty.l2_factor > 0)
        self.n_penalized = np.count_nonzero(self.is_penalized)
        self.ridge = np.where(self.is_penalized, penalty.l2_factor, 0.0)  # m
        self.inverse_ridge = np.where(self.is_penalized, 1 / self.ridge, 0.0)
        self._root_ridge = np.sqrt(self.ridge)
        self._without_ridge = np.flatnonzero(~self.is_penalized)
        self.unpenalized = np.flatnonzero(penalty.l2_factor == 0)
        self.n_ones = int(response.intercept is not None)
        self.free_columns = np.vstack(
            [np.ones((self.n_ones, design.n_rows)), self.columns(self.unpenalized)]
        )
        of_columns = self.largest_scale[self.unpenalized]
        self.free_scales = np.concatenate([[self.sigma] * self.n_ones, of_columns])
        self._native = design.native()
        self._loss = _native.Loss(response.native)
        self.eta_unit = self.sigma if response.family is None else self._loss.eta_unit
        self.n_outputs = self._loss.n_outputs
        offset = 0.0 if response.family is None else response.offset + response.shift
        self.offset = np.reshape(offset, (-1, self.n_outputs)).T

    @property
    def patience(self) -> int:
        """The products by X that one λ may take, which is about what the path solver would cost."""
        order = min(self.design.n_rows, self.design.width)
        work = self.n_outputs * order**3 / self.features.values.size
        return _LEAST_PATIENCE + int(work / _FACTOR_SPEEDUP)

    def columns(self, which: IndexArray) -> FloatArray:
        """A few columns of Z, as rows."""
        block = self.features.block(self.sample.rows, which)
        block -= self.design.centre[which]
        block *= self.design.gain[which]
        return np.ascontiguousarray(block.T)

    def scaled_design(self, scale: FloatArray | BoolArray) -> Design:
        """Z·diag(scale)."""
        return replace(self.design, divisor=self.design.divisor / scale)

    def weighted_squares(self, weights: FloatArray) -> FloatArray:
        """Σ wᵢxᵢⱼ² for a sparse X, a block of columns at a time."""
        values = self.features.values
        weights = self.spread(weights)
        squares = np.empty(values.shape[1])
        cuts = np.searchsorted(values.indptr, np.arange(0, values.nnz, _BLOCK_ENTRIES))
        for first, end in pairwise(np.unique(np.r_[0, cuts, len(squares)])):
            starts = values.indptr[first : end + 1]
            stored = slice(starts[0], starts[-1])
            parts = values.data[stored] ** 2, values.indices[stored], starts - starts[0]
            squares[first:end] = sparse.csr_array(parts, (end - first, len(weights))) @ weights
        return squares

    def spread(self, vectors: FloatArray) -> FloatArray:
        """Over all rows of X, with 0 outside the sample."""
        if self.sample.rows is None:
            return vectors
        whole = np.zeros((*vectors.shape[:-1], self.features.n_rows))
        whole[..., self.sample.rows] = vectors
        return whole

    def point(self, coef: FloatArray, free: FloatArray) -> Point:
        return Point(coef, free, self.times(coef) + free @ self.free_columns)

    def times(self, coef: FloatArray) -> FloatArray:
        """Zβ for each row β."""
        coef = coef * self.design.gain
        product = self.sample.pick(self.features.multiply(coef.T))
        return np.subtract(product.T, (coef @ self.design.centre)[:, None], order="C")

    def transposed_times(self, vectors: FloatArray) -> FloatArray:
        """Zᵀv for each row v."""
        design = self.design
        if len(vectors) > 1 and not design.is_sparse:
            return design.transposed_times(vectors.T).T
        if len(vectors) > 1 and np.abs(design.centre * design.gain).max() <= _MOST_CENTRE:
            product = np.ascontiguousarray(self.spread(vectors) @ self.features.values)
            product -= np.outer(vectors.sum(axis=1), design.centre)
            product *= design.gain
            return product
        if len(vectors) == 0:
            return np.empty((0, design.width))
        return self._native.products(np.ascontiguousarray(vectors))

    def residual_products(self) -> FloatArray:
        """Zᵀr at the latest evaluation. Near the null fit's r, the survey has made that pass."""
        known, null = self.design.products, self.response.null_residual
        if known is None or null is None or self.rms(self.residual - null) > _NOISE * self.sigma:
            return self.transposed_times(self.residual)
        return (known * self.design.gain)[None]

    def evaluate(self, eta: FloatArray) -> None:
        check_cancelled()
        self.loss, residual = self._loss.evaluate((eta + self.offset).ravel())
        self.residual = residual.reshape(eta.shape)

    def curvature(self) -> FloatArray:
        """The Hessian's diagonal at the latest evaluation, averaged over the outputs."""
        diagonal = self._loss.freeze()
        return diagonal if self.n_outputs == 1 else diagonal.reshape(self.n_outputs, -1).mean(0)

    def rms(self, residual: FloatArray) -> float:
        """Of a weighted residual. It bounds the product with any column."""
        return sqrt(np.vdot(residual, residual / self.weights) / self.n_outputs)

    def line_search(self, eta: FloatArray, change: FloatArray, slope: float, bend: float) -> float:
        """About the t that minimizes ℓ(η + t·change) + slope·t + bend·t²/2, or 0 if that rises.

        It needs the evaluation at η, and leaves the one at its result. Slopes decide, since values
        cannot tell points apart near the optimum.
        """
        first = slope - np.vdot(self.residual, change)
        if not first < 0:
            return 0.0
        low, high = 0.0, np.inf
        previous, previous_slope = 0.0, first
        reach = max(change.max(), -change.min()) / self._loss.eta_unit
        step = min(1.0, _LONGEST_FIRST_TRIAL / max(reach, 1.0))
        for _ in range(_MOST_TRIALS):
            self.evaluate(eta + step * change)
            now = slope + step * bend - np.vdot(self.residual, change)
            if abs(now) <= -_FLAT_SLOPE * first:
                return step
            low, high = (step, high) if now < 0 else (low, step)
            secant = step - now * (step - previous) / (now - previous_slope)
            previous, previous_slope = step, now
            if high == np.inf:
                step = min(secant, 4 * step) if secant > step else 4 * step
            else:
                margin = (high - low) / 10
                step = secant if low + margin < secant < high - margin else (low + high) / 2
        self.evaluate(eta + low * change)
        return low

    def fit_free(self, point: Point) -> Point:
        """The point with the best γ for its β, and evaluated there."""
        self.evaluate(point.eta)
        for _ in range(_MOST_FREE_STEPS):
            step = self.free_step()[0]
            change = step @ self.free_columns
            is_slight = not np.abs(change).max() > _SLIGHT_FREE_STEP * self.eta_unit
            length = 1.0 if is_slight else self.line_search(point.eta, change, 0.0, 0.0)
            point = Point(point.coef, point.free + length * step, point.eta + length * change)
            if is_slight:
                self.evaluate(point.eta)
                return point
        raise Unproved

    def free_step(self) -> tuple[FloatArray, float]:
        """Newton's step in γ, and the trace of its inverse Hessian."""
        columns = self.free_columns
        gradient = self.residual @ columns.T
        hessian = (columns * self.curvature()) @ columns.T
        if self.n_outputs > 1 and hessian.size:
            # A common shift of the classes has no gradient, so any curvature will do for it.
            shift = np.tile(hessian, (self.n_outputs, self.n_outputs)) / self.n_outputs
            hessian = coupled_gram(self._loss, [columns.T] * self.n_outputs) + shift
        inverse = inverse_of(hessian)
        step = gradient.ravel() @ inverse
        return step.reshape(gradient.shape), float(np.abs(inverse.diagonal()).sum())

    def noise(self, size_of_coef: float = 0.0) -> float:
        """What rounding leaves in a gradient, where Σ|βⱼ| times the curvature is this."""
        return _NOISE * (self.response.size + size_of_coef)

    def ridge_scale(self, lam: float, squares: float) -> float:
        """Times √mⱼ, what a violation is measured against. `squares` is Σ mⱼβⱼ²."""
        return lam * sqrt(max(squares, 0.0) / (self.n_penalized * self.n_outputs))

    def scales(self, lam: float, squares: float) -> FloatArray:
        """What each penalized coefficient's violation is measured against; ∞ for the others."""
        scale = self._root_ridge * self.ridge_scale(lam, squares)
        np.minimum(scale, self.largest_scale, out=scale)
        scale[self._without_ridge] = np.inf
        return scale
