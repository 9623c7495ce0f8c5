"""The dense factorizations that NumPy lacks, on SciPy's LAPACK.

Unlike SciPy's wrappers they release the GIL, so folds run side by side and Ctrl-C can leave a long
one. Triangles are upper. An argument is overwritten only where that is said, and only if it is in
Fortran order.
"""

from typing import Any

import numpy as np

from shrinkpath._core._native import LAPACK_INT, call_fortran, clear_below_diagonal
from shrinkpath._core.threads import interruptible
from shrinkpath._types import FloatArray, IndexArray

_REFLECTORS_PER_BLOCK = 32


def _run(name: str, work: float, *arguments: Any) -> int:
    """LAPACK's `info`, which is positive for a failure that the matrix caused."""
    info = np.zeros(1, LAPACK_INT)
    interruptible(lambda: call_fortran(name, *arguments, info), work)
    if info[0] < 0:
        raise ValueError(f"LAPACK's {name} refused its argument {-info[0]}")
    return int(info[0])


def _run_with_workspace(name: str, work: float, *arguments: Any) -> int:
    wanted = np.zeros(1)
    _run(name, 0, *arguments, wanted, -1)
    return _run(name, work, *arguments, np.empty(int(wanted[0])), int(wanted[0]))


def _own(matrix: FloatArray, overwrite: bool = False) -> tuple[FloatArray, int]:
    """An array that LAPACK may write to, and its leading dimension."""
    is_spare = overwrite and matrix.flags.writeable
    array = np.array(matrix, np.float64, order="F", copy=None if is_spare else True)
    return array, max(len(matrix), 1)


def cholesky(matrix: FloatArray, overwrite: bool = False) -> FloatArray | None:
    """U with UᵀU = matrix, from its upper triangle, or None if it is not positive definite."""
    a, stride = _own(matrix, overwrite)
    if _run("dpotrf", len(a) ** 3, "U", len(a), a, stride):
        return None
    clear_below_diagonal(a)
    return a


def pivoted_cholesky(
    matrix: FloatArray, tolerance: float, overwrite: bool = False
) -> tuple[FloatArray, IndexArray]:
    """The factor of the rows and columns whose pivots exceed `tolerance`, and which those are."""
    a, stride = _own(matrix, overwrite)
    n = len(a)
    pivots = np.zeros(n, LAPACK_INT)
    rank = np.zeros(1, LAPACK_INT)
    _run("dpstrf", n**3, "U", n, a, stride, pivots, rank, float(tolerance), np.empty(2 * n))
    clear_below_diagonal(a)
    return a[: rank[0], : rank[0]], pivots[: rank[0]].astype(np.int64) - 1


def invert_triangle(factor: FloatArray, overwrite: bool = False) -> FloatArray:
    """U⁻¹."""
    a, stride = _own(factor, overwrite)
    _check_regular(_run("dtrtri", len(a) ** 3, "U", "N", len(a), a, stride))
    return a


def invert_square(factor: FloatArray, overwrite: bool = False) -> FloatArray:
    """(UᵀU)⁻¹."""
    a, stride = _own(factor, overwrite)
    _check_regular(_run("dpotri", len(a) ** 3, "U", len(a), a, stride))
    return mirrored(a)


def mirrored(half: FloatArray) -> FloatArray:
    """The symmetric matrix of which this is one triangle."""
    whole = half + half.T
    np.fill_diagonal(whole, half.diagonal())
    return whole


def solve_triangle(factor: FloatArray, right: FloatArray, transposed: bool = False) -> FloatArray:
    """U⁻¹ right, or U⁻ᵀ right, for a matrix `right`."""
    a = np.asfortranarray(factor, np.float64)
    b, stride = _own(right)
    n, count = b.shape
    assert a.shape == (n, n)
    side = "T" if transposed else "N"
    _check_regular(_run("dtrtrs", n * n * count, "U", side, "N", n, count, a, stride, b, stride))
    return b


def _check_regular(info: int) -> None:
    if info:
        raise np.linalg.LinAlgError("the triangular factor is singular")


def add_square(upper: FloatArray, block: FloatArray, axis: int) -> None:
    """Adds BᵀB (axis 0) or BBᵀ (axis 1) to the upper triangle of a matrix in Fortran order."""
    if not block.flags.c_contiguous:
        block = block.T
        axis = 1 - axis
    a = np.asfortranarray(block.T, np.float64)
    n = len(upper)
    depth = block.shape[axis]
    assert upper.shape == (block.shape[1 - axis],) * 2 and upper.dtype == np.float64
    arguments = "U", "NT"[axis], n, depth, 1.0, a, max(len(a), 1), 1.0, upper, max(n, 1)
    interruptible(lambda: call_fortran("dsyrk", *arguments), n * n * depth / 8)


def add_rows(triangle: FloatArray, block: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Makes R, in Fortran order, that of [R; block]. Returns the reflectors, for `dtpmqrt`."""
    v, stride = _own(block)
    m, n = block.shape
    assert triangle.shape == (n, n) and triangle.dtype == np.float64
    size = min(n, _REFLECTORS_PER_BLOCK)
    t = np.zeros((size, n), order="F")
    _run("dtpqrt", m * n * n, m, n, 0, size, triangle, n, v, stride, t, size, np.empty(size * n))
    return v, t


def pivoted_qr(matrix: FloatArray) -> tuple[FloatArray, IndexArray]:
    """The diagonal of R, and the order of the columns."""
    a, stride = _own(matrix)
    m, n = matrix.shape
    pivots = np.zeros(n, LAPACK_INT)
    _run_with_workspace("dgeqp3", 4 * m * n * min(m, n), m, n, a, stride, pivots, np.empty(n))
    return a.diagonal().copy(), pivots.astype(np.int64) - 1


def svd_by_iteration(matrix: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """U, d and Vᵀ of a matrix that is not wide, by the QR iteration."""
    a, stride = _own(matrix)
    m, n = matrix.shape
    u = np.empty((m, n), order="F")
    d = np.empty(n)
    vt = np.empty((n, n), order="F")
    arguments = "S", "S", m, n, a, stride, d, u, stride, vt, max(n, 1)
    if _run_with_workspace("dgesvd", 20 * m * n * n, *arguments):
        raise np.linalg.LinAlgError("the SVD did not converge")
    return u, d, vt


def svd_by_rotations(matrix: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The same by one-sided Jacobi rotations: slower, but blind to the columns' scales."""
    a, stride = _own(matrix)
    m, n = matrix.shape
    d = np.empty(n)
    v = np.empty((n, n), order="F")
    work = np.zeros(max(m + n, 6))
    arguments = "G", "U", "V", m, n, a, stride, d, 0, v, max(n, 1), work, len(work)
    if _run("dgesvj", 50 * m * n * n, *arguments):
        return svd_by_iteration(matrix)
    return a, d * work[0], v.T
