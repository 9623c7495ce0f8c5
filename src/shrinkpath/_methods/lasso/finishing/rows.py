"""The loss on some columns Z, and its quadratic model ½‖c − Rβ‖² from √H·Z = QR.

H is the Hessian of the loss in η = Zβ. No cross-products of the columns are formed.
"""

from math import prod

import numpy as np
from scipy import linalg, sparse

from shrinkpath._core import _native, lapack
from shrinkpath._core.blocks import slices
from shrinkpath._data.design import Design
from shrinkpath._data.products import as_dense, streamed_qr
from shrinkpath._methods.degrees_of_freedom import RANK_TOLERANCE, coupled_gram
from shrinkpath._methods.lasso.finishing.active_set import LeastSquares
from shrinkpath._methods.response import Response
from shrinkpath._types import EPS, FloatArray, IndexArray

_LEAST_DEPTH = 256  # of a block of rows, for BLAS to run at full speed

# A column that others explain to within so many ε, plus the second times its mean over its sd, is
# taken to be dependent on them. These are several times what QR and X's own rounding leave in it,
# so that coefficients which float64 can hold still fit what remains.
_QR_ROUNDING = 64
_DATA_ROUNDING = 16

# Weights further apart than this can make independent columns look dependent.
_UNEVEN_WEIGHTS = 1e4


class RowLoss:
    """β holds, output after output, an intercept if there is one and then the features."""

    def __init__(self, design: Design, response: Response, features: IndexArray) -> None:
        assert response.native is not None and design.sample is not None
        self.response = response
        self.features = features
        self.is_quadratic = response.family is None
        self.n_intercepts = int(response.intercept is not None)
        self._n_outputs = prod(response.output_shape)
        columns = design.matrix(features, weighted=False, n_ones=self.n_intercepts)
        self._columns = sparse.csr_array(columns) if sparse.issparse(columns) else columns
        self._loss = _native.Loss(response.native)
        self.eta_unit = self._loss.eta_unit
        self._offset = 0.0 if self.is_quadratic else response.offset + response.shift
        distance = np.r_[np.zeros(self.n_intercepts), np.abs(design.centre * design.gain)[features]]
        self.mean_over_sd = np.tile(distance, self._n_outputs)
        precision = EPS * (_QR_ROUNDING + _DATA_ROUNDING * distance)
        lightest = design.sample.shares.min() / design.sample.shares.max()
        if lightest < 1 / _UNEVEN_WEIGHTS and self._has_full_rank(precision.sum()):
            precision *= np.sqrt(lightest)
        self._precision = np.tile(precision, self._n_outputs)
        self._fixed_model: LeastSquares | None = None
        self._evaluated: tuple[bytes, float, FloatArray] | None = None

    def _has_full_rank(self, least_pivot: float) -> bool:
        """Whether the columns are clearly independent when all rows count alike."""
        n_rows, count = self._columns.shape
        if not 0 < count <= n_rows:
            return False
        root = self._reduce_diagonal(np.ones((1, n_rows)), np.zeros((1, n_rows)))[0]
        pivots = lapack.pivoted_qr(root / np.linalg.norm(root, axis=0))[0]
        return bool(abs(pivots).min() > least_pivot)

    def residual_size(self, beta: FloatArray) -> float:
        """The size of the numbers that a residual is the difference of."""
        norm = float(abs(beta).sum())
        size = self.response.size
        return size + norm if self.is_quadratic else size * (1 + norm / self.eta_unit)

    def evaluate(self, beta: FloatArray) -> tuple[float, FloatArray]:
        """The loss above the saturated fit's, and minus its derivative in η, of shape (K, n)."""
        key = beta.tobytes()
        if self._evaluated is None or self._evaluated[0] != key:
            eta = self._columns @ beta.reshape(self._n_outputs, -1).T
            eta = eta.reshape(len(eta), *self.response.output_shape) + self._offset
            value, residual = self._loss.evaluate(eta.T.ravel())
            value -= self.response.saturated_loss
            self._evaluated = key, value, residual.reshape(self._n_outputs, -1)
        return self._evaluated[1:]

    def quadratic_model(self, beta: FloatArray) -> LeastSquares:
        """About β. Squared error is its own model, which is made once."""
        if not self.is_quadratic:
            return self._expand_about(beta)
        if self._fixed_model is None:
            self._fixed_model = self._expand_about(np.zeros_like(beta))
        return self._fixed_model

    def _expand_about(self, beta: FloatArray) -> LeastSquares:
        residual = self.evaluate(beta)[1]
        curvature = self._loss.freeze().reshape(residual.shape)
        # A row whose curvature has faded must not get a working residual that swamps the others'.
        roots = np.sqrt(np.maximum(curvature, EPS / self.eta_unit * abs(residual) + 1e-200))
        reduce = self._reduce_diagonal if self._loss.is_diagonal else self._reduce_coupled
        root, working_residual = reduce(roots, residual / roots)
        if self._loss.is_diagonal:
            sizes = np.linalg.norm(root, axis=0)
        else:
            # The coupling can cancel a column, as strata do, and leave only its rounding.
            sizes = np.sqrt(roots**2 @ as_dense(self._columns) ** 2).ravel()
        return LeastSquares(root, working_residual + root @ beta, self._precision * sizes)

    def _reduce_diagonal(
        self, roots: FloatArray, working: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """R and Qᵀ·working. All outputs have the same diagonal H."""
        n_rows, count = self._columns.shape

        def block(rows: slice) -> tuple[FloatArray, FloatArray]:
            weighted = np.multiply(as_dense(self._columns[rows]), roots[0, rows, None], order="F")
            return weighted, working[:, rows].T

        if n_rows <= count:
            root, rotated = block(slice(None))
        else:
            blocks = map(block, slices(n_rows, count, _LEAST_DEPTH))
            root, rotated, _ = streamed_qr(blocks, count, len(working))
        if len(working) > 1:
            root = linalg.block_diag(*[root] * len(working))
        return root, rotated.T.ravel()

    def _reduce_coupled(
        self, roots: FloatArray, working: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The same for an H that is not diagonal. Its cross-products are taken on columns that
        are orthonormal under its diagonal, where they lose nothing to the columns' collinearity."""
        columns = as_dense(self._columns)
        factors = [np.linalg.qr(columns * own[:, None]) for own in roots]
        bases = [q / own[:, None] for (q, _), own in zip(factors, roots, strict=True)]
        values, vectors = np.linalg.eigh(coupled_gram(self._loss, bases))
        kept = values > RANK_TOLERANCE
        scales = np.sqrt(values[kept])
        vectors = vectors[:, kept]
        gradient = np.concatenate([own @ q for (q, _), own in zip(factors, working, strict=True)])
        root = (vectors * scales).T @ linalg.block_diag(*(r for _, r in factors))
        return root, gradient @ vectors / scales
