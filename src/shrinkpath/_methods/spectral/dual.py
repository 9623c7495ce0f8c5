"""The SVD of a wide Z: U and d from the kernel ZZᵀ = U diag(d²) Uᵀ or its factor, and V = ZᵀU/d."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shrinkpath._core.blocks import ALL
from shrinkpath._core.locks import cached_property
from shrinkpath._data.design import Design
from shrinkpath._data.products import streamed_qr
from shrinkpath._methods.spectral.graded import graded_svd
from shrinkpath._methods.spectral.linalg import Complement, balanced_cholesky, eigen, svd
from shrinkpath._methods.spectral.primal import numerical_rank, part_of_svd, whiten
from shrinkpath._methods.spectral.scaling import Columns
from shrinkpath._methods.spectral.spectrum import FreePart, PenalizedPart, Response, RowSpace
from shrinkpath._types import EPS, FloatArray

_MOST_GRADED_ROWS = 500  # The SVD that keeps small entries accurate takes a second here.


class Kernel(NamedTuple):
    """ZZᵀ in the complement's coordinates."""

    matrix: FloatArray
    sizes: FloatArray  # of its rows, as for `balanced_cholesky`
    largest_entry: float  # before it was reduced


class Dual:
    """The ways to factor a wide design's penalized columns, orthogonally to the unpenalized fit."""

    def __init__(
        self, design: Design, columns: Columns, response: Response, targets: FloatArray
    ) -> None:
        self.design = design
        self.columns = columns
        self.response = response
        self.length = max(design.n_rows, design.width)
        basis = np.empty((design.n_rows, 0))
        whitening = np.empty((0, 0))
        coupling = np.empty((0, columns.n_penalized))
        if columns.n_free:
            basis, whitening = whiten(design.block(ALL, columns.free), columns, self.length)
            coupling = design.transposed_times(basis)[columns.penalized].T
        self.free = FreePart(whitening, coupling, basis.T @ targets)
        if columns.has_intercept:
            basis = np.column_stack([design.roots, basis])
        self.complement = Complement(basis, design.roots)
        self.targets = self.complement.reduce(targets)

    @cached_property
    def kernel(self) -> Kernel:
        return self.kernel_of(self.design)

    def kernel_of(self, design: Design) -> Kernel:
        whole = self._penalized(design).row_gram()
        reduce = self.complement.reduce
        squares = np.maximum(whole.diagonal(), 0.0)
        sizes = self.complement.reduce_sizes(np.sqrt(squares))
        return Kernel(reduce(reduce(whole).T), sizes, squares.max())

    def _penalized(self, design: Design) -> Design:
        return design.select(self.columns.penalized) if self.columns.n_free else design

    def from_eigen(self) -> PenalizedPart:
        """By an eigendecomposition of ZZᵀ."""
        kernel, _, largest_entry = self.kernel
        values, vectors = eigen(kernel)
        rank, condition = numerical_rank(values, largest_entry)
        return self._from_left(kernel, vectors, np.sqrt(values[:rank]), condition)

    def from_cholesky(self, worst: float) -> PenalizedPart | None:
        """If the only trouble is rows of very different size, as with uneven weights."""
        kernel, sizes, _ = self.kernel
        found = balanced_cholesky(kernel, sizes, worst)
        if found is None:
            return None
        factor, condition = found
        if len(factor) > _MOST_GRADED_ROWS:
            return self._from_root(factor.T, condition)
        _, values, vectors = graded_svd(factor, sizes, sizes, EPS)
        return self._from_left(kernel, vectors, values, condition, is_graded=True)

    def from_svd(self) -> PenalizedPart:
        """From a dense copy of Z. V is kept too, which makes it backward stable."""
        columns = self.columns
        matrix = self.complement.reduce(self.design.block(ALL, columns.penalized))
        norm, magnitude = columns.sizes(columns.penalized)
        factors = svd(matrix, norm, magnitude, self.length)
        part = part_of_svd(matrix, factors, norm, self.targets)
        return replace(part, row_space=self.row_space(factors.left, factors.null))

    def from_qr(self) -> PenalizedPart:
        """From the triangle of Zᵀ = QR, a block of columns at a time."""
        size = len(self.targets)
        blocks = (
            (self.complement.reduce(block).T, np.empty((0, 0)))
            for _, block in self._penalized(self.design).column_blocks()
        )
        return self._from_root(streamed_qr(blocks, size, 0)[0].T, 1.0)

    def _from_root(self, factor: FloatArray, condition: float) -> PenalizedPart:
        """From a square factor of the kernel."""
        norm = np.full(len(factor), self.columns.norm[self.columns.penalized].max(initial=1.0))
        factors = svd(factor, norm, norm, self.length)
        vectors = np.hstack([factors.left, factors.null])
        condition = max(factors.condition, condition)
        return self._from_left(factor @ factor.T, vectors, factors.values, condition)

    def row_space(self, left: FloatArray, null: FloatArray) -> RowSpace:
        restore = self.complement.restore
        return RowSpace(restore(left), restore(null), null.T @ self.targets)

    def _from_left(
        self,
        kernel: FloatArray,
        vectors: FloatArray,
        values: FloatArray,
        condition: float,
        is_graded: bool = False,
    ) -> PenalizedPart:
        """V is ZᵀU / d. A residual's error in norm bounds the error in every feature's gradient."""
        d = values[:, None]
        left = vectors[:, : len(values)]
        rows = self.row_space(left, vectors[:, len(values) :])
        coordinates = vectors.T @ self.targets

        def directions(weights: FloatArray) -> FloatArray:
            return self.design.transposed_times(rows.left @ (weights / d))[self.columns.penalized]

        def backward_error(weights: FloatArray) -> FloatArray:
            error = kernel @ (left @ (weights / d)) - left @ (weights * d)
            return np.array([np.linalg.norm(error, axis=0), np.zeros(weights.shape[1])])

        return PenalizedPart(
            values,
            coordinates[: len(values)],
            (rows.null_coordinates**2).sum(axis=0),
            directions,
            backward_error,
            np.linalg.norm(self.targets - vectors @ coordinates, axis=0),
            condition,
            replace(rows, is_graded=is_graded),
        )
