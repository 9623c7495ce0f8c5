"""K = ZM⁻¹Zᵀ: its products, and the approximation K ≈ BBᵀ + diag(d) by the longest columns B."""

from dataclasses import replace

import numpy as np

from shrinkpath._core import _native, lapack
from shrinkpath._core.blocks import slices
from shrinkpath._core.routes import Choice
from shrinkpath._input.coded_features import expanded
from shrinkpath._methods.lasso.smooth.objective import Objective
from shrinkpath._types import FloatArray, IndexArray

KERNEL = Choice("smooth_kernel", "sparse_copy", "products", "formed")

# Forming K from a dense X takes as long as one product by X for each of so many rows.
_ROWS_PER_PRODUCT = 40
_FIRST_PRODUCTS = 25
_PRODUCTS_PER_LAMBDA = 3  # that even an easy problem takes

# B has columns whose squared length is over so many times a row's, and at most so many. On word
# counts, 0, 16, 64 and 200 columns left 543, 227, 137 and 81 products.
_LONG = 2.0
_MOST_LONG = 128
_MOST_LONG_COEFFICIENTS = 512  # over all classes, since each step inverts a matrix of this order


class Kernel:
    """A dense X is multiplied until that has cost as much as forming K would."""

    def __init__(self, objective: Objective, grid: FloatArray) -> None:
        self.objective = objective
        self.matrix: FloatArray | None = None
        design = objective.design
        long = _long_columns(objective, float(grid[-1]))
        rest = objective.inverse_ridge.copy()
        n_free = len(objective.free_columns)
        self.explicit = np.empty((n_free + len(long), design.n_rows))  # [U, B]ᵀ
        self.explicit[:n_free] = objective.free_columns
        self._block = self.explicit[n_free:]
        for part in slices(len(long), 4 * design.n_rows):
            self._block[part] = objective.columns(long[part])
        self._block *= np.sqrt(rest[long, None])
        rest[long] = 0
        self.diagonal = np.full(design.n_rows, rest.sum())  # d, if all rows are alike
        self._copy: _native.SparseKernel | None = None
        self._credit = np.inf  # in products
        if design.is_sparse:
            (kept,) = np.nonzero(rest)
            compressed = replace(design, features=expanded(objective.features))
            self._copy = _native.SparseKernel(compressed.native(), kept, rest)
            self.diagonal = np.maximum(self._copy.diagonal, 0.0)
            KERNEL.record("sparse_copy")
            return
        price = design.n_rows / _ROWS_PER_PRODUCT
        is_repaid = price <= _FIRST_PRODUCTS + _PRODUCTS_PER_LAMBDA * len(grid)
        if KERNEL.pick("formed" if is_repaid else "products", KERNEL.routes[1:]) == "formed":
            self._form()
        elif KERNEL.forced() != "products":
            self._credit = price

    @property
    def is_rounded(self) -> bool:
        """Whether `times` has the precision of float32 only."""
        return self._copy is not None

    def times(self, vectors: FloatArray) -> FloatArray:
        if self._copy is None:
            return self.exact_times(vectors)
        return self._copy.times(vectors) + vectors @ self._block.T @ self._block

    def exact_times(self, vectors: FloatArray) -> FloatArray:
        objective = self.objective
        if self.matrix is None and self._credit <= 0:
            KERNEL.record("formed")
            self._form()
        if self.matrix is None:
            self._credit -= 1
            return objective.times(objective.transposed_times(vectors) * objective.inverse_ridge)
        if len(vectors) > 1:
            return vectors @ self.matrix
        return lapack.symmetric_times(self.matrix.T, vectors[0])[None]

    def _form(self) -> None:
        objective = self.objective
        self.matrix = objective.scaled_design(np.sqrt(objective.inverse_ridge)).row_gram()
        self.diagonal = np.maximum(self.matrix.diagonal() - np.square(self._block).sum(axis=0), 0.0)


def _long_columns(objective: Objective, lam: float) -> IndexArray:
    """B takes at most a third of the memory that X does."""
    n_rows = objective.design.n_rows
    squares = objective.inverse_ridge  # of a column's entries, on average
    of_row = squares.sum() + lam * n_rows / objective.mean_curvature
    (long,) = np.nonzero(n_rows * squares > _LONG * of_row)
    features = objective.features
    most = min(
        _MOST_LONG,
        _MOST_LONG_COEFFICIENTS // objective.n_outputs,
        features.values.size // (2 * features.n_rows),
        n_rows // 8,
    )
    return long[np.argsort(-squares[long])[:most]]
