"""The SVD of a matrix of full row rank, however its columns are scaled.

A large column that depends on other large ones must have no part in the directions of the small
ones. Its rounding error would give it one, and may be larger than they are. So the dependencies are
found among columns of equal size, where what is rounding can be set to exactly zero.
"""

import numpy as np

from shrinkpath._core import lapack
from shrinkpath._types import FloatArray, IndexArray

GRADED = 1e3  # Column sizes this far apart need an SVD that is blind to scale.
# Beyond this, bidiagonalization can lose the smallest column in the rounding of the largest.
_STEEP = 1e9
_MOST_ROTATED = 1000  # columns, for the slow Jacobi SVD


def graded_svd(
    matrix: FloatArray, norm: FloatArray, sizes: FloatArray, noise: float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """U, d and V. A column's rounding error is `noise` times its entry in `sizes`.

    Pivoting moves the scales to the rows of R, in order, where the QR iteration (unlike divide and
    conquer) keeps their relative accuracy.
    """
    order = lapack.pivoted_qr(matrix)[1]
    frame, triangle = np.linalg.qr(matrix[:, order])
    if norm.max() <= GRADED * norm.min():
        right, values, left = np.linalg.svd(triangle.T, full_matrices=False)
        return frame @ left.T, values, right[np.argsort(order)]
    if _has_large_dependent(np.abs(triangle.diagonal()), sizes[order]):
        frame, triangle, order = _echelon_qr(matrix, sizes, noise)
    if norm.max() > _STEEP * norm.min() and len(triangle) == len(norm) <= _MOST_ROTATED:
        left, values, right = lapack.svd_by_rotations(triangle)
        return frame @ left, values, right.T[np.argsort(order)]
    right, values, left = lapack.svd_by_iteration(triangle.T)
    return frame @ left.T, values, right[np.argsort(order)]


def _has_large_dependent(pivots: FloatArray, sizes: FloatArray) -> bool:
    """Whether there are more columns than rows, and one is far larger than its own new part."""
    rank = len(pivots)
    left_over = np.concatenate([pivots, np.full(len(sizes) - rank, pivots[-1])])
    return rank < len(sizes) and bool((sizes > GRADED * left_over).any())


def _echelon_qr(
    matrix: FloatArray, sizes: FloatArray, noise: float
) -> tuple[FloatArray, FloatArray, IndexArray]:
    """matrix[:, order] = Q R, where a column is exactly zero below the rows that it depends on."""
    balanced = matrix / sizes
    # Among equally good choices, large columns leave less to eliminate.
    preference = np.linspace(0.5, 1.0, len(sizes))[np.argsort(np.argsort(sizes))]
    chosen = lapack.pivoted_qr(balanced * preference)[1][: len(matrix)]
    basis = balanced[:, chosen]
    combinations = _sparse_solve(basis, balanced, noise)
    combinations[:, chosen] = np.eye(len(chosen))
    lower, upper, leading = _eliminate(combinations * sizes, noise * sizes)
    frame, factor = np.linalg.qr(basis @ lower)
    order = np.concatenate([leading, np.delete(np.arange(len(sizes)), leading)])
    return frame, factor @ upper[:, order], order


def _sparse_solve(basis: FloatArray, columns: FloatArray, noise: float) -> FloatArray:
    """basis⁻¹ columns, with zeros for the entries that the columns' rounding could have made."""
    solution = np.linalg.solve(basis, columns)
    amplification = np.linalg.norm(np.linalg.inv(basis), axis=1)
    is_noise = np.abs(solution) <= noise * amplification[:, None]
    sparse = np.where(is_noise, 0.0, solution)
    # Where the basis is ill-conditioned, the other entries must make up for the lost ones.
    for j in np.flatnonzero(np.linalg.norm(basis @ sparse - columns, axis=0) > noise):
        kept = ~is_noise[:, j]
        sparse[kept, j] = np.linalg.lstsq(basis[:, kept], columns[:, j], rcond=0)[0]
        if np.linalg.norm(basis @ sparse[:, j] - columns[:, j]) > noise:
            sparse[:, j] = solution[:, j]
    return sparse


def _eliminate(table: FloatArray, floor: FloatArray) -> tuple[FloatArray, FloatArray, IndexArray]:
    """table = L U by complete pivoting, and the pivot columns. Entries below `floor` become 0."""
    rank = len(table)
    lower = np.zeros((rank, rank))
    upper = np.empty_like(table)
    leading = np.empty(rank, dtype=np.int64)
    largest = np.abs(table).max(axis=1)
    for k in range(rank):
        i = int(np.argmax(largest))
        upper[k] = table[i]
        leading[k] = np.argmax(np.abs(table[i]))
        lower[:, k] = table[:, leading[k]] / upper[k, leading[k]]
        rows = np.flatnonzero(lower[:, k])
        changed = table[rows] - np.outer(lower[rows, k], upper[k])
        changed[np.abs(changed) <= floor] = 0
        table[rows] = changed
        largest[rows] = np.abs(changed).max(axis=1)
    return lower, upper, leading
