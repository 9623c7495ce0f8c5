"""The loss as plain least squares, ½‖b − Aβ‖², with the weights and the intercept taken in."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from shrinkpath._core.locks import cached_property
from shrinkpath._core.threads import check_cancelled
from shrinkpath._input.features import Features
from shrinkpath._types import EPS, FloatArray

_MAX_DENSE_ELEMENTS = 2**28
_SMALL_ELEMENTS = 2**20  # a sparse X of this size is quicker dense


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """Aᵀ is `columns` − outer(*shift). Only a sparse X needs the shift, to stay sparse."""

    columns: Any  # (p, n), dense in C order or CSR
    b: FloatArray
    shift: tuple[FloatArray, FloatArray] | None = None
    weights: FloatArray | None = None  # of a signal, whose AᵀA is this diagonal
    x_mean: FloatArray | None = None  # the intercept is y_mean − x_meanᵀβ
    y_mean: float = 0.0
    total_weight: float = 0.0

    @property
    def n_features(self) -> int:
        return self.columns.shape[0]

    def times(self, rows: Any) -> FloatArray:
        """rows·Aᵀ: the fit of one β, or of each row of a dense or sparse matrix."""
        fits = rows @ self.columns
        fits = fits.toarray() if sparse.issparse(fits) else fits
        if self.shift is None:
            return fits
        return fits - np.multiply.outer(rows @ self.shift[0], self.shift[1])

    def transposed_times(self, residuals: FloatArray) -> FloatArray:
        """Aᵀr, for one residual or for each row."""
        products = (self.columns @ residuals.T).T
        if self.shift is None:
            return products
        return products - np.multiply.outer(residuals @ self.shift[1], self.shift[0])

    def residual(self, beta: FloatArray) -> FloatArray:
        return self.b - self.times(beta)

    def squared_error(self, beta: FloatArray) -> float:
        residual = self.residual(beta)
        return float(residual @ residual)

    @cached_property
    def curvature(self) -> FloatArray:
        """The diagonal of AᵀA."""
        if not sparse.issparse(self.columns):
            return np.einsum("ij,ij->i", self.columns, self.columns)
        squares = self.columns.power(2).sum(axis=1)
        if self.shift is None:
            return squares
        return np.maximum(squares - self.shift[0] ** 2 * (self.shift[1] @ self.shift[1]), 0)

    @cached_property
    def metric(self) -> FloatArray:
        """`curvature`, with a typical value for each coefficient that the data do not see."""
        seen = self.curvature > 0
        return np.where(seen, self.curvature, np.median(self.curvature[seen]) if seen.any() else 1)

    @cached_property
    def rounding_scale(self) -> FloatArray:
        """Each column's size, as `orthogonalize` takes it. Centring does not remove the rounding of
        a large mean, which must not pass for a direction: x and x + 273.15 are one column."""
        size = np.sqrt(self.metric)
        if self.x_mean is None:
            return size
        return size + np.abs(self.x_mean) * np.sqrt(self.total_weight) / len(self.b)

    def dense(self) -> FloatArray:
        """Aᵀ."""
        if not sparse.issparse(self.columns):
            return self.columns
        if self.n_features * len(self.b) > _MAX_DENSE_ELEMENTS:
            raise ValueError(
                f"X is too large for this D or lambda, which need it dense: "
                f"{self.columns.shape[::-1]}"
            )
        return self.times(sparse.eye_array(self.n_features, format="csr"))

    def is_noise(self, gradient: FloatArray) -> bool:
        """Whether a gradient Aᵀr could come from rounding alone."""
        return bool(np.max(gradient**2 / self.metric) <= (64 * EPS) ** 2 * (self.b @ self.b))

    def infeasibility_gap(
        self, dual_residual: FloatArray, beta: FloatArray, max_change: float = np.inf
    ) -> float:
        """What Aᵀr − Dᵀu adds to the duality gap: at most its product with the distance to the
        optimum. That is taken to be the size of β, or of a β that could fit b, but no more than
        `max_change` in any coefficient."""
        curvature, metric = self.curvature, self.metric
        radius = np.sqrt(max(metric @ beta**2, self.b @ self.b))
        terms = dual_residual**2 / metric
        if self.weights is None:
            is_near = max_change * np.sqrt(metric) < radius
            near = max_change * np.abs(dual_residual[is_near]).sum() if is_near.any() else 0.0
            return float(near + radius * np.sqrt(terms[~is_near].sum()))
        return float(terms[curvature > 0].sum() / 2 + radius * np.sqrt(terms[curvature == 0].sum()))


def signal_loss(y: FloatArray, w: FloatArray | None) -> LeastSquares:
    w = np.ones(len(y)) if w is None else w
    return LeastSquares(sparse.diags_array(np.sqrt(w), format="csr"), np.sqrt(w) * y, weights=w)


def regression_loss(
    features: Features, y: FloatArray, w: FloatArray | None, fit_intercept: bool
) -> LeastSquares:
    rows = np.arange(len(y)) if w is None else np.flatnonzero(w)
    y, w = y[rows], np.ones(len(rows)) if w is None else w[rows]
    root, shares = np.sqrt(w), w / w.sum()
    if not features.is_sparse:
        columns = features.native.pack(rows, None).T.copy()
    else:
        columns = features.values[rows].T.tocsr()
        if np.prod(columns.shape) <= max(_SMALL_ELEMENTS, 4 * columns.nnz):
            columns = columns.toarray()
    y_mean = y[0] + shares @ (y - y[0]) if fit_intercept else 0.0
    b = root * (y - y_mean)
    if sparse.issparse(columns):
        x_mean = columns @ shares if fit_intercept else None
        shift = None if x_mean is None else (x_mean, root)
        return LeastSquares(
            columns @ sparse.diags_array(root), b, shift, None, x_mean, y_mean, w.sum()
        )
    x_mean = _centre(columns, shares) if fit_intercept else None
    if (root != 1).any():
        columns *= root
    if len(b) > 2 * (len(columns) + 1):
        columns, b = _compress(columns, b)
    return LeastSquares(columns, b, None, None, x_mean, y_mean, w.sum())


def _centre(columns: FloatArray, shares: FloatArray) -> FloatArray:
    """Centres in place, first on one row so that a constant column becomes exactly zero."""
    first = columns[:, 0].copy()
    columns -= first[:, None]
    rest = columns @ shares
    columns -= rest[:, None]
    return first + rest


def _compress(columns: FloatArray, b: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The same loss in p + 1 rows. Blocks of rows keep each call short enough to interrupt."""
    width = len(columns) + 1
    triangle = np.empty((0, width))
    step = max(2 * width, min(32 * width, 2**22 // width), 2**16 // width)
    for start in range(0, len(b), step):
        check_cancelled()
        block = np.vstack([columns[:, start : start + step], b[start : start + step]])
        triangle = np.asarray(np.linalg.qr(np.hstack([triangle.T, block]).T, mode="r"))
    return triangle[:, :-1].T.copy(), triangle[:, -1].copy()


def orthogonalize(fits: FloatArray, sizes: FloatArray) -> tuple[FloatArray, FloatArray]:
    """M and the orthonormal rows Q = M·fits that span the rows of `fits`.

    A row is what cancellation left of terms of the given size, so rounding noise does not count.
    """
    if len(fits) == 0:
        return np.empty((0, 0)), fits
    scale = 1 / np.where(sizes > 0, sizes, 1)
    left, values, right = np.linalg.svd(fits * scale[:, None], full_matrices=False)
    kept = values > 8 * EPS * max(fits.shape)
    return (left[:, kept] / values[kept]).T * scale, right[kept]
