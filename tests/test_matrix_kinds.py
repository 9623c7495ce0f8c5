"""Every kind of matrix answers each of its operations as NumPy does on a dense copy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import shrinkpath as sp
from shrinkpath._core import _native
from shrinkpath._input.codes import CodedMatrix
from shrinkpath._input.features import as_features


def as_codes(X):
    spans = [slice(2, 5), slice(5, 45)]
    factors = [(span, X[:, span] @ np.arange(1, span.stop - span.start + 1) - 1) for span in spans]
    return CodedMatrix.of(X.shape, factors, [(j, X[:, j]) for j in [0, 1, *range(45, N_COLUMNS)]])


KINDS = {
    "by rows": np.ascontiguousarray,
    "by columns": np.asfortranarray,
    "bytes": lambda X: X.astype(np.int8),
    "sparse": sparse.csc_array,
    "codes": as_codes,
}
N_ROWS, N_COLUMNS = 300, 530  # more than one tile each way


@pytest.fixture
def X(rng):
    X = rng.integers(-9, 10, (N_ROWS, N_COLUMNS)) * (rng.random((N_ROWS, N_COLUMNS)) < 0.2)
    X[:, 0] = 0
    X[:, 1] += 100
    X[:, 2:5] = rng.choice([-1, 0, 1, 2], (N_ROWS, 1), p=[0.1, 0.7, 0.1, 0.1]) == np.arange(3)
    X[:, 5:45] = rng.integers(0, 39, (N_ROWS, 1)) == np.arange(40)
    return X.astype(float)


@pytest.fixture(params=KINDS)
def features(request, X):
    return as_features(KINDS[request.param](X))


@pytest.fixture(params=[1, 2], ids=["all rows", "some rows"])
def rows(request):
    return np.arange(0, N_ROWS, request.param)


@pytest.fixture
def weights(rng, rows):
    return rng.dirichlet(np.ones(len(rows)))


def test_survey_and_fingerprint(X, features, rows, weights, rng):
    r = rng.normal(size=len(rows))
    summary, variance, products, _ = features.native.survey(rows, weights, r, False)
    shift, mean, fingerprint, low, high = summary
    centred = X[rows] - weights @ X[rows]
    assert_allclose(shift + mean, weights @ X[rows], atol=1e-12)
    assert_allclose(variance, weights @ centred**2, atol=1e-12)
    assert_allclose(products, r @ centred, atol=1e-10)
    assert_array_equal([low, high], [X[rows].min(axis=0), X[rows].max(axis=0)])
    assert_array_equal(fingerprint, features.native.fingerprint(rows))


def test_covariance(X, features, rows, weights, rng):
    y = rng.normal(size=(N_ROWS, 2))
    _, covariance = features.native.covariance(_native.Matrix(y), rows, weights)
    expected = np.cov(np.c_[X, y][rows].T, aweights=weights, ddof=0)
    assert_allclose(covariance, expected, atol=1e-11)


def test_products_with_a_block(X, features, rows, rng):
    centre = np.where(rng.random(N_COLUMNS) < 0.5, X.mean(axis=0), 0)
    gain = rng.random(N_COLUMNS)
    vectors = rng.normal(size=(6, len(rows)))
    products = _native.Design(centre, gain, features.native, rows).products(vectors)
    assert_allclose(products, vectors @ ((X[rows] - centre) * gain), atol=1e-10)


def test_blocks_and_predictions(X, features, rows, rng):
    columns = np.array([7, 1, 400])
    coef = rng.normal(size=3)
    assert_array_equal(features.block(rows, columns), X[rows][:, columns])
    assert_allclose(features.multiply(coef, rows, columns), X[rows][:, columns] @ coef)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, np.int8])
@pytest.mark.parametrize("step", [1, -1, 2])
def test_scattered_columns_are_gathered_from_many_rows(dtype, step, rng):
    X = rng.integers(-9, 10, (400, 1000)).astype(dtype)[::-1, ::step]
    y = X[:, ::50].sum(axis=1, dtype=float) + 20 * rng.normal(size=400)
    weights = (rng.random(400) < 0.9).astype(float)
    fit = sp.lasso(X, y, 1.0, sample_weight=weights)
    by_columns = sp.lasso(np.asfortranarray(X, float), y, 1.0, sample_weight=weights)
    assert np.count_nonzero(fit.coef) > 20
    assert_allclose(fit.coef, by_columns.coef, atol=1e-6)
