"""Features that are skipped on the strength of a bound really are optimal at zero."""

import numpy as np
import pytest
from optimality import assert_optimal
from scipy import sparse

import shrinkpath as sp


def with_suppressors(rng, n, p, weights):
    """The last ten features are uncorrelated with y, yet enter soon after their partners."""
    X = rng.normal(size=(n, p))
    root = np.sqrt(weights)[:, None]
    hidden = np.linalg.qr(root * np.c_[np.ones(n), rng.normal(size=(n, 20))])[0][:, 1:] / root
    signal, nuisance = hidden[:, :10], hidden[:, 10:]
    X[:, :10], X[:, -10:] = signal + nuisance, nuisance
    return X, signal @ 0.7 ** np.arange(10)


@pytest.mark.parametrize("hold", [np.asarray, np.asfortranarray, sparse.csc_array])
@pytest.mark.parametrize("decades", [0, 3])
@pytest.mark.parametrize("n", [257, 1030])
def test_a_feature_far_from_its_threshold_is_found_in_time(hold, decades, n, rng):
    weights = 10 ** rng.uniform(0, decades, n)
    X, y = with_suppressors(rng, n, 1501, weights)
    path = sp.lasso_path(hold(X), y, sample_weight=weights, n_lambdas=40)
    assert path.coef[-1, -10:].any()
    assert_optimal(X, y, path, sample_weight=weights)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("order", "CF")
def test_large_one_byte_data_with_extreme_values_is_screened_in_place(dtype, order, rng):
    limits = np.iinfo(dtype)
    X = np.asarray(rng.choice(np.array([limits.min, limits.max], dtype), (1099, 7650)), order=order)
    y = np.where(X[:, 5] > 0, 1.0, -1.0) + X[:, -1] / 1e3
    path = sp.lasso_path(X, y, n_lambdas=12)
    assert list(path[-1].support) == [5, 7649]
    assert_optimal(X, y, path)


@pytest.mark.parametrize("share", [0.3, 0.004])
def test_one_lambda_on_tall_correlated_data_whether_few_enter_or_most(share, rng):
    X = rng.normal(size=(700, 400)) + rng.normal(size=(700, 1))
    y = X[:, :3].sum(axis=1) + 2 * rng.normal(size=700)
    lam = share * sp.lasso_path(X, y, n_lambdas=1).lambdas[0]
    path = sp.lasso_path(X, y, lambdas=[lam])
    assert path.n_nonzero[0] < 30 if share > 0.1 else path.n_nonzero[0] > 200
    assert_optimal(X, y, path)
    np.testing.assert_allclose(path.at(2 * lam).coef, sp.lasso(X, y, 2 * lam).coef, atol=1e-10)


@pytest.mark.parametrize("hold", [np.asarray, sparse.csc_array])
def test_a_denormal_weight_does_not_void_the_bound(hold, rng):
    X = rng.normal(size=(100, 600)) * (rng.random((100, 600)) < 0.2)
    y = X[:, :20].sum(axis=1) + rng.normal(size=100)
    weights = np.r_[1e-310, np.ones(99)]  # as far out under a Gaussian kernel
    path = sp.lasso_path(hold(X), y, sample_weight=weights, n_lambdas=40)
    assert_optimal(X, y, path, sample_weight=weights.round())
