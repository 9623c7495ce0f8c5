"""Every operation of the design, against the matrix written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from shrinkpath._data.design import Design
from shrinkpath._data.moments.columns import survey
from shrinkpath._data.products import as_dense, streamed_qr
from shrinkpath._data.sample import Sample
from shrinkpath._input.features import as_features

STORES = [np.asarray, np.asfortranarray, sparse.csc_array]


def draw(rng, shape):
    X = rng.standard_normal(shape) * (rng.random(shape) < 0.1)
    X[:, 1] = 1e3 + rng.standard_normal(len(X))
    weights = rng.random(len(X))
    weights[2] = 0
    return X, weights


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("shape", [(60, 12), (12, 60)])
@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("first", [0, 2])
def test_products_equal_those_of_the_dense_matrix(rng, store, shape, centred, first):
    X, weights = draw(rng, shape)
    features = as_features(store(X))
    sample = Sample.of(len(X), weights)
    divisor = 1 + rng.random(shape[1])
    moments = survey(features, sample)[0]
    design = Design.of_moments(features, sample, moments, centred, divisor).select(
        slice(first, None)
    )

    shifted = X - centred * np.average(X, axis=0, weights=weights)
    Z = (np.sqrt(weights / weights.sum())[:, None] * shifted / divisor)[weights > 0, first:]
    right = rng.standard_normal((Z.shape[1], 2))
    rows = np.array([3, 0])
    close = {"rtol": 1e-11, "atol": 1e-11}
    assert_allclose(design.block(), Z, **close)
    assert_allclose(design.block(rows, slice(1, 4)), Z[rows, 1:4], **close)
    assert_allclose(design.times(right, rows), Z[rows] @ right, **close)
    assert_allclose(design.column_gram(), Z.T @ Z, **close)
    assert_allclose(design.row_gram(), Z @ Z.T, **close)
    for count in (1, 2, 20):
        left = rng.standard_normal((len(Z), count))
        assert_allclose(design.transposed_times(left), Z.T @ left, **close)


@pytest.mark.parametrize("store", STORES)
def test_the_solvers_columns_have_mean_square_one_and_stay_sparse(rng, store):
    X, weights = draw(rng, (200, 6))
    design = Design.of_rows(as_features(store(X)), Sample.of(len(X), weights), True)
    columns = np.array([4, 1])
    matrix = design.matrix(columns)
    assert sparse.issparse(matrix) == (store is sparse.csc_array)
    assert_allclose((as_dense(matrix) ** 2).sum(axis=0), 1)
    plain = as_dense(design.matrix(columns, weighted=False, n_ones=1))
    assert_allclose(plain[:, 0], 1)
    assert_allclose(plain[:, 1:], ((X - design.centre) * design.gain)[weights > 0][:, columns])


def test_a_streamed_qr_solves_least_squares(rng):
    A = rng.standard_normal((50, 4))
    Y = rng.standard_normal((50, 3))
    triangle, rotated, outside = streamed_qr(zip(np.split(A, 5), np.split(Y, 5), strict=True), 4, 3)
    coef, squares, _, _ = np.linalg.lstsq(A, Y)
    assert_allclose(np.linalg.solve(triangle, rotated), coef)
    assert_allclose(outside, squares)
