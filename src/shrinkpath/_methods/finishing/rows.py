"""The loss on some columns, and its quadratic model as least squares, without cross-products."""

import numpy as np
from scipy import linalg, sparse

from shrinkpath._core import _native, lapack
from shrinkpath._input.products import as_dense
from shrinkpath._methods.degrees_of_freedom import RANK_TOLERANCE, coupled_gram
from shrinkpath._methods.design import Design
from shrinkpath._methods.finishing.active_set import LeastSquares
from shrinkpath._methods.response import Response
from shrinkpath._types import EPS, FloatArray, IndexArray

_BLOCK_ELEMENTS = 2**21

# A column that others explain to within so many ε, plus the second times its mean over its sd, is
# taken to be dependent on them. These are several times what QR and X's own rounding leave in it,
# so that coefficients which float64 can hold still fit what remains.
_QR_ROUNDING, _DATA_ROUNDING = 64, 16

# Weights further apart than this can make independent columns look dependent.
_UNEVEN_WEIGHTS = 1e4


class RowLoss:
    """β has shape (K, columns): each output's intercept, if there is one, and then its features."""

    def __init__(self, design: Design, response: Response, features: IndexArray) -> None:
        assert response.native is not None and design.sample is not None
        self.response, self.features = response, features
        self.n_intercepts = int(response.intercept is not None)
        columns = design.matrix(features, weighted=False, n_ones=self.n_intercepts)
        self.columns = sparse.csr_array(columns) if sparse.issparse(columns) else columns
        self._loss = _native.Loss(response.native)
        self._is_quadratic = response.family is None
        self._offset = 0.0 if self._is_quadratic else response.offset + response.shift
        # How far each column is from zero, in its own spread.
        distance = np.abs(design.centre * design.gain)[features]
        self.distance = np.r_[np.zeros(self.n_intercepts), distance]
        self._precision = EPS * (_QR_ROUNDING + _DATA_ROUNDING * self.distance)
        lightest = design.sample.shares.min() / design.sample.shares.max()
        if lightest < 1 / _UNEVEN_WEIGHTS and self._has_full_rank():
            self._precision *= np.sqrt(lightest)
        self._fixed_model: LeastSquares | None = None

    def _has_full_rank(self) -> bool:
        """Whether the columns are clearly independent when all rows count alike."""
        n_rows, count = self.columns.shape
        if not 0 < count <= n_rows:
            return False
        root = self._by_output(np.ones((1, n_rows)), np.zeros((1, n_rows)))[0]
        pivots = lapack.pivoted_qr(root / np.linalg.norm(root, axis=0))[0]
        return bool(abs(pivots).min() > self._precision.sum())

    def evaluate(self, beta: FloatArray) -> tuple[float, FloatArray]:
        """The loss above the saturated fit's, and minus its derivative in η, of shape (K, n)."""
        eta = self.columns @ beta.T
        eta = (eta.reshape(len(eta), *self.response.output_shape) + self._offset).T
        value, residual = self._loss.evaluate(eta.ravel())
        return value - self.response.saturated_loss, residual.reshape(len(beta), -1)

    def quadratic_model(self, beta: FloatArray) -> LeastSquares:
        """About β, for β.ravel(). Squared error is its own model, which is made once."""
        if not self._is_quadratic:
            return self._expand_about(beta)
        if self._fixed_model is None:
            self._fixed_model = self._expand_about(np.zeros_like(beta))
        return self._fixed_model

    def _expand_about(self, beta: FloatArray) -> LeastSquares:
        residual = self.evaluate(beta)[1]
        curvature = self._loss.freeze().reshape(residual.shape)
        # A row whose curvature has faded must not get a working residual that swamps the others'.
        roots = np.sqrt(np.maximum(curvature, EPS * abs(residual) + 1e-200))
        reduce = self._by_output if self._loss.is_diagonal else self._coupled
        root, working_residual = reduce(roots, residual / roots)
        rounding = np.tile(self._precision, len(beta)) * np.linalg.norm(root, axis=0)
        return LeastSquares(root, working_residual + root @ beta.ravel(), rounding)

    def _by_output(self, roots: FloatArray, working: FloatArray) -> tuple[FloatArray, FloatArray]:
        """R and Qᵀt for √H·Z = QR. All outputs have the same diagonal H."""
        n_rows, count = self.columns.shape

        def weighted(rows: slice) -> FloatArray:
            return np.c_[as_dense(self.columns[rows]) * roots[0, rows, None], working[:, rows].T]

        if n_rows <= count:
            reduced = weighted(slice(None))
        else:
            reduced = np.zeros((count + len(working),) * 2, order="F")
            depth = max(_BLOCK_ELEMENTS // len(reduced), 256)
            for first in range(0, n_rows, depth):
                lapack.add_rows(reduced, weighted(slice(first, first + depth)))
            reduced = reduced[:count]
        root = linalg.block_diag(*[reduced[:, :count]] * len(working))
        return root, reduced[:, count:].T.ravel()

    def _coupled(self, roots: FloatArray, working: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The same for an H that is not diagonal. Its cross-products are taken on columns that
        are orthonormal under its diagonal, where they lose nothing to the columns' collinearity."""
        columns = as_dense(self.columns)
        factors = [np.linalg.qr(columns * own[:, None]) for own in roots]
        bases = [q / own[:, None] for (q, _), own in zip(factors, roots, strict=True)]
        values, vectors = np.linalg.eigh(coupled_gram(self._loss, bases))
        kept = values > RANK_TOLERANCE
        scales, vectors = np.sqrt(values[kept]), vectors[:, kept]
        gradient = np.concatenate([own @ q for (q, _), own in zip(factors, working, strict=True)])
        root = (vectors * scales).T @ linalg.block_diag(*(r for _, r in factors))
        return root, gradient @ vectors / scales


def all_gradients(design: Design, centred: bool, residual: FloatArray) -> FloatArray:
    """Zᵀr for every feature, of shape (K, p), at one pass over X for each output."""
    assert design.features is not None and design.sample is not None
    passes = (Design.of_rows(design.features, design.sample, centred, r, False) for r in residual)
    return np.array([surveyed.products for surveyed in passes]) * design.gain
