"""Our LAPACK calls, against the identities that define them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shrinkpath._core import _native, lapack


@pytest.fixture(params=[(0, "C"), (1, "C"), (70, "C"), (70, "F")])
def rows(request, rng):
    width, order = request.param
    return np.asarray(rng.normal(size=(200, width)), order=order)


def assert_close(found, expected):
    assert_allclose(found, expected, atol=1e-11)


def test_cholesky_and_what_uses_it(rows):
    gram = np.asarray(rows.T @ rows, order="F" if rows.flags.f_contiguous else "C")
    factor, unit = lapack.cholesky(gram), np.eye(len(gram))
    assert_array_equal(factor, np.triu(factor))
    assert_close(lapack.invert_triangle(factor) @ factor, unit)
    assert_close(lapack.invert_square(factor) @ gram, unit)
    assert_close(factor @ lapack.solve_triangle(factor, rows.T), rows.T)
    assert_close(factor.T @ lapack.solve_triangle(factor, rows.T, transposed=True), rows.T)
    assert_close(factor.T @ factor, gram)


def test_pivoting_leaves_out_copies(rows):
    twice = np.hstack([rows, rows])
    factor, kept = lapack.pivoted_cholesky(twice.T @ twice, 1e-9)
    assert_close(factor.T @ factor, twice[:, kept].T @ twice[:, kept])
    pivots, order = lapack.pivoted_qr(twice)
    assert_close(abs(pivots), abs(np.linalg.qr(twice[:, order], mode="r").diagonal()))
    assert len(kept) == np.sum(abs(pivots) > 1e-9) == rows.shape[1]


def test_sums_over_blocks(rows):
    gram = rows.T @ rows
    for axis, matrix in enumerate([rows, rows.T]):
        upper = np.zeros_like(gram, order="F")
        for block in np.array_split(matrix, 3, axis):
            lapack.add_square(upper, block, axis)
        assert_close(upper, np.triu(gram))
    triangle = np.zeros_like(gram, order="F")
    for block in np.array_split(rows, 3) if gram.size else ():
        lapack.add_rows(triangle, block)
    assert_close(triangle.T @ triangle, gram)


@pytest.mark.parametrize("svd", [lapack.svd_by_iteration, lapack.svd_by_rotations])
def test_svd(svd, rows):
    left, values, right = svd(rows)
    assert_close(left * values @ right, rows)
    assert_close(values, np.linalg.svdvals(rows))


def test_failures_are_reported():
    assert lapack.cholesky(-np.eye(2)) is None
    with pytest.raises(np.linalg.LinAlgError):
        lapack.invert_triangle(np.zeros((2, 2)))
    with pytest.raises(OverflowError):
        _native.call_fortran("dpotrf", "U", np.iinfo(_native.LAPACK_INT).max + 1, 0, 0, 0)
