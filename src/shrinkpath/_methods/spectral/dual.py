"""The spectrum from the rows' side, for designs with no more rows than columns."""

from dataclasses import dataclass

import numpy as np

from shrinkpath._core.locks import cached_property
from shrinkpath._methods.spectral.design import ALL, Design
from shrinkpath._methods.spectral.linalg import EPS, Complement, eigen, streamed_qr, svd
from shrinkpath._methods.spectral.primal import Doubts, from_matrix, split_rank, whiten
from shrinkpath._methods.spectral.spectrum import FreePart, PenalizedPart, Response, Spectrum
from shrinkpath._types import FloatArray

_MOST_DENSE_ELEMENTS = 2**25


@dataclass(frozen=True, eq=False)
class RowSpace:
    """U, and a basis of the residuals that no λ can shrink, with y's coordinates in it."""

    left: FloatArray
    null: FloatArray
    null_coordinates: FloatArray


class Dual:
    """The two ways to factor a wide design. Both work orthogonally to the unpenalized fit."""

    def __init__(self, design: Design, response: Response, targets: FloatArray) -> None:
        columns = design.columns
        self.design, self.response, self.columns = design, response, columns
        self.length = max(design.n_rows, design.width)
        basis, whitening = np.empty((design.n_rows, 0)), np.empty((0, 0))
        coupling = np.empty((0, columns.n_penalized))
        if columns.n_free:
            basis, whitening = whiten(design.block(ALL, columns.free), columns, self.length)
            coupling = design.transposed_times(basis)[columns.penalized].T
        self.free = FreePart(whitening, coupling, basis.T @ targets)
        if columns.has_intercept:
            basis = np.column_stack([design.roots, basis])
        self.complement = Complement(basis)
        self.targets = self.complement.reduce(targets)

    @cached_property
    def kernel(self) -> tuple[FloatArray, float]:
        """ZZᵀ in the complement's coordinates, and the largest entry that it had before."""
        kernel = self.design.kernel()
        return self.complement.reduce(self.complement.reduce(kernel).T), kernel.diagonal().max()

    def from_kernel(self) -> tuple[Spectrum, RowSpace, Doubts]:
        """By an eigendecomposition of ZZᵀ."""
        kernel, largest_entry = self.kernel
        values, vectors = eigen(kernel)
        rank, condition = split_rank(values, largest_entry)
        spectrum, rows = self._from_left(kernel, vectors, np.sqrt(values[:rank]), EPS * condition)
        return spectrum, rows, Doubts(condition, rows.null)

    def from_svd(self) -> tuple[Spectrum, RowSpace]:
        """Without squaring. V is kept too, which makes it backward stable, unless it is huge."""
        design, columns = self.design, self.columns
        if design.n_rows * design.width > _MOST_DENSE_ELEMENTS:
            return self._from_triangle()
        matrix = self.complement.reduce(design.block(ALL, columns.penalized))
        outside = np.zeros(self.targets.shape[1])
        part, factors = from_matrix(matrix, self.targets, outside, columns, self.length)
        rows = self._row_space(factors.left, factors.null)
        return Spectrum(columns, self.response, self.free, part), rows

    def _from_triangle(self) -> tuple[Spectrum, RowSpace]:
        size = len(self.targets)
        blocks = (
            (self.complement.reduce(block).T, np.empty((0, 0)))
            for _, block in self.design.column_blocks(self.columns.n_free)
        )
        factor = streamed_qr(blocks, size, 0)[0].T
        norm = np.full(size, self.columns.norm[self.columns.penalized].max(initial=1.0))
        factors = svd(factor, norm, norm, self.length)
        vectors = np.hstack([factors.left, factors.null])
        return self._from_left(factor @ factor.T, vectors, factors.values, factors.noise)

    def _row_space(self, left: FloatArray, null: FloatArray) -> RowSpace:
        restore = self.complement.restore
        return RowSpace(restore(left), restore(null), null.T @ self.targets)

    def _from_left(
        self, kernel: FloatArray, vectors: FloatArray, values: FloatArray, noise: float
    ) -> tuple[Spectrum, RowSpace]:
        """V is ZᵀU / d. A residual's error in norm bounds the error in every feature's gradient."""
        d, left = values[:, None], vectors[:, : len(values)]
        rows = self._row_space(left, vectors[:, len(values) :])
        design, coordinates = self.design, vectors.T @ self.targets

        def directions(weights: FloatArray) -> FloatArray:
            return design.transposed_times(rows.left @ (weights / d))[design.columns.penalized]

        def defect(weights: FloatArray) -> FloatArray:
            error = kernel @ (left @ (weights / d)) - left @ (weights * d)
            return np.array([np.linalg.norm(error, axis=0), np.zeros(weights.shape[1])])

        part = PenalizedPart(
            values,
            coordinates[: len(values)],
            (rows.null_coordinates**2).sum(axis=0),
            directions,
            defect,
            np.linalg.norm(self.targets - vectors @ coordinates, axis=0),
            noise,
        )
        return Spectrum(self.columns, self.response, self.free, part), rows
