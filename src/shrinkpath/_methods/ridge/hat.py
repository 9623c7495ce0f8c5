"""Rows of the hat matrix, in the form I − H = M + U diag(λ / (d² + λ)) Uᵀ.

M projects on the residuals that no λ can shrink. Rows count within the sample.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from shrinkpath._core.blocks import slices
from shrinkpath._data.rows import Rows
from shrinkpath._methods.spectral.scaling import make_design
from shrinkpath._methods.spectral.spectrum import RowSpace, Spectrum
from shrinkpath._types import EPS, FloatArray, IndexArray

_NOISE_MARGIN = 30  # over the likely error of the singular vectors


class HatRows(NamedTuple):
    left: FloatArray  # U
    basis: FloatArray  # B, where M is I − BBᵀ if the hat is `by_subtraction`, and otherwise BBᵀ
    residual: FloatArray  # M y


class Hat(ABC):
    by_subtraction: bool
    is_graded = False
    width: int  # how many numbers a row's `left` and `basis` hold

    def __init__(self, data: Rows, spectrum: Spectrum) -> None:
        self.spectrum = spectrum
        self.design = make_design(data.features, data.sample, spectrum.columns)
        self.noise = _NOISE_MARGIN * EPS * spectrum.penalized.condition

    @abstractmethod
    def rows(self, rows: IndexArray) -> HatRows: ...

    def projection(self, basis: FloatArray) -> FloatArray:
        """The blocks of M for groups of rows, from their `basis` of shape (groups, size, k)."""
        product = basis @ basis.mT
        return np.eye(basis.shape[1]) - product if self.by_subtraction else product

    def diagonal(self, basis: FloatArray) -> FloatArray:
        squares = np.einsum("ik,ik->i", basis, basis)
        return 1 - squares if self.by_subtraction else squares

    def leverage(self, lam: float) -> FloatArray:
        fitted = self.spectrum.gains(np.array([lam]))[0] * self.spectrum.penalized.values
        leverage = np.empty(self.design.n_rows)
        for part in slices(len(leverage), self.width, 64):
            left, basis, _ = self.rows(np.arange(part.start, part.stop))
            leverage[part] = 1 - self.diagonal(basis) - left**2 @ (1 - fitted)
        return np.clip(leverage, 0.0, 1.0)


class WideHat(Hat):
    """From a complete basis of the rows' space."""

    by_subtraction = False

    def __init__(self, data: Rows, spectrum: Spectrum, space: RowSpace) -> None:
        super().__init__(data, spectrum)
        self.width = self.design.n_rows
        self.is_graded = space.is_graded
        self._space = space

    def rows(self, rows: IndexArray) -> HatRows:
        null = self._space.null[rows]
        # Rounding here would swamp the residual of a row that a tiny λ nearly interpolates.
        null[np.linalg.norm(null, axis=1) < self.noise] = 0
        return HatRows(self._space.left[rows], null, null @ self._space.null_coordinates)


class TallHat(Hat):
    """From the rows of Z, a block at a time."""

    by_subtraction = True

    def __init__(self, data: Rows, spectrum: Spectrum) -> None:
        super().__init__(data, spectrum)
        self._y = data.observations.y
        lengths = np.concatenate([np.ones(spectrum.free_rank), spectrum.penalized.values])
        # A column of zeros keeps the intercept's place.
        self._loadings = np.zeros((self.design.width, 1 + len(lengths)))
        self._loadings[:, 1:] = spectrum.loadings() / lengths
        self._coordinates = np.vstack([spectrum.free.coordinates, spectrum.penalized.coordinates])
        self.width = max(self._loadings.shape)

    def rows(self, rows: IndexArray) -> HatRows:
        basis = self.design.times(self._loadings, rows)
        y = self._y[self.design.rows[rows]].reshape(len(rows), -1)
        targets = (y - self.spectrum.response.centre) * self.design.roots[rows, None]
        residual = targets - basis[:, 1:] @ self._coordinates
        basis[:, 0] = self.design.roots[rows] * self.spectrum.columns.has_intercept
        return HatRows(basis[:, 1 + self.spectrum.free_rank :], basis, residual)

    def high_leverage_rows(self, rows: IndexArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """U, Mᵢᵢ and My on rows where subtraction would cancel the last two.

        With P = I − M, the identities PM = 0 give Pᵢᵢ Mᵢᵢ = Σ Pᵢⱼ² and Pᵢᵢ (My)ᵢ = −Σ Pᵢⱼ (My)ⱼ,
        summed over j ≠ i. These terms are small, and do not cancel.
        """
        left, basis, residual = self.rows(rows)
        squares = np.zeros(len(rows))
        products = np.zeros_like(residual)
        for part in slices(self.design.n_rows, self.width + residual.shape[1], 64):
            others = self.rows(np.arange(part.start, part.stop))
            overlap = basis @ others.basis.T
            own = np.flatnonzero((part.start <= rows) & (rows < part.stop))
            overlap[own, rows[own] - part.start] = 0
            squares += np.einsum("ij,ij->i", overlap, overlap)
            products -= overlap @ others.residual
        factor = (squares > self.noise**2) / (1 - self.diagonal(basis))
        return left, factor * squares, factor[:, None] * products


def make_hat(data: Rows, spectrum: Spectrum) -> Hat:
    space = spectrum.penalized.row_space
    return TallHat(data, spectrum) if space is None else WideHat(data, spectrum, space)
