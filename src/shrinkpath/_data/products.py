"""Operations on a matrix that may be dense, sparse, or given in blocks."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dtpmqrt

from shrinkpath._core import _native, lapack
from shrinkpath._core.blocks import slices
from shrinkpath._data.moments.by_fold import SPARSE_PRODUCT_DENSITY
from shrinkpath._types import FloatArray


def after_ones(count: int, columns: Any) -> Any:
    """A dense or sparse matrix, with `count` columns of 1 in front."""
    ones = np.ones((columns.shape[0], count))
    if sparse.issparse(columns):
        return sparse.hstack([sparse.csc_array(ones), columns], format="csc")
    return np.hstack([ones, columns])


def as_dense(matrix: Any) -> FloatArray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def sum_of_squares(blocks: Iterable[tuple[slice, FloatArray]], size: int, axis: int) -> FloatArray:
    """The sum of the blocks' products with themselves along `axis`."""
    upper = np.zeros((size, size), order="F")
    for _, block in blocks if size else ():
        lapack.add_square(upper, block, axis)
    return lapack.mirrored(upper)


def sparse_square(csc: Any, left: FloatArray, right: FloatArray) -> FloatArray | None:
    """AAᵀ for A = csc − left rightᵀ, or None if that is too full to gain from its zeros."""
    density = np.diff(csc.indptr) / max(len(left), 1)
    if density @ density >= SPARSE_PRODUCT_DENSITY**2 * len(density):
        return None
    square = lapack.mirrored(_native.Matrix(csc).half_square())
    half = csc @ right - (right @ right / 2) * left
    for rows in slices(len(left), len(left)):
        square[rows] -= np.outer(half[rows], left) + np.outer(left[rows], half)
    return square


def streamed_qr(
    blocks: Iterable[tuple[FloatArray, FloatArray]], width: int, n_targets: int
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """R, QᵀY and each ‖y − QQᵀy‖², for A = QR given as pairs of dense blocks of rows of A and Y."""
    triangle = np.zeros((width, width), order="F")
    rotated = np.zeros((width, n_targets), order="F")
    outside = np.zeros(n_targets)
    for block, targets in blocks:
        if width:
            reflectors, factor = lapack.add_rows(triangle, block)
            if n_targets:
                rotated, targets, _ = dtpmqrt(0, reflectors, factor, rotated, targets, trans="T")
        outside += np.einsum("ik,ik->k", targets, targets)
    return triangle, rotated, outside
