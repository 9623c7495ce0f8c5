"""Inputs on which a small gradient is far from the optimum, against solves that do not share it."""

import numpy as np
import precise
import pytest
from glm_cases import FAMILIES, simulate
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import shrinkpath as sp


def mse(X, y, coef, intercept, weights=None):
    return np.average((y - X @ coef - intercept) ** 2, weights=weights)


def quartic(rng, n=500):
    """Raw powers of the calendar year, a sound basis of their span, and a curve in it."""
    year = rng.uniform(1990, 2020, n)
    t = (year - 2005) / 15
    powers = np.arange(1, 5)
    return year[:, None] ** powers, t[:, None] ** powers, 8 * t**4 - 8 * t**2 + t + 1


@pytest.mark.parametrize("shape", [(600, 2001), (600, 300), (100, 30)])
def test_a_ridge_beside_a_dominant_unpenalized_column(shape, rng):
    n, p = shape
    X = rng.normal(size=shape)
    y = 1e5 * X[:, 0] + X[:, 1] + rng.normal(size=n)
    options = {"l1_ratio": 0, "penalty_factor": np.r_[0, np.ones(p - 1)], "standardize": False}
    path = sp.lasso_path(X, y, lambdas=np.geomspace(10, 0.1, 5), **options)
    rest = np.linalg.qr(np.c_[np.ones(n), X[:, 0]], mode="complete")[0][:, 2:]
    u, d, vt = np.linalg.svd(rest.T @ X[:, 1:], full_matrices=False)
    assert path.converged.all()
    for lam, coef in zip(path.lambdas, path.coef, strict=True):
        expected = (d / (d**2 + n * lam) * (y @ rest @ u)) @ vt
        assert np.linalg.norm(coef[1:] - expected) <= 1e-6 * np.linalg.norm(expected)


@pytest.mark.parametrize("family", ["gamma", "poisson"])
def test_a_column_of_ones_in_place_of_the_intercept(family, rng):
    X = rng.normal(size=(2000, 50))
    y = 1e6 * rng.gamma(5, np.exp(0.1 * X[:, 0]) / 5)
    options = {"family": family, "l1_ratio": 0, "lambdas": [1, 0.1, 0.01]}
    expected = sp.lasso_path(X, y, **options)
    factor = np.r_[np.ones(50), 0]
    found = sp.lasso_path(
        np.c_[X, np.ones(2000)], y, fit_intercept=False, penalty_factor=factor, **options
    )
    assert found.converged.all()
    assert_allclose(found.coef[:, :50], expected.coef, atol=1e-6 * abs(expected.coef).max())


QUARTIC_FITS = {
    "lasso": lambda X, y: sp.lasso(X, y, 0),
    "sparse": lambda X, y: sp.lasso(sparse.csr_array(X), y, 0),
    "path": lambda X, y: sp.lasso_path(X, y, lambdas=[1, 0.1, 0])[-1],
    "at": lambda X, y: sp.lasso_path(X, y).at(0),
    "tiny": lambda X, y: sp.lasso(X, y, 1e-18),
    "ridge": lambda X, y: sp.lasso(X, y, 1e-26, l1_ratio=0),
    "group": lambda X, y: sp.lasso(X, y, 1e-18, feature_groups=[0, 0, 1, 1]),
    "marginal": lambda X, y: sp.marginal_path(X, y)[-1],
    "relaxed": lambda X, y: sp.relax(sp.lasso_path(X, y, lambdas=[0.1], l1_ratio=0))[0],
    "unpenalized": lambda X, y: sp.lasso_path(X, y, penalty_factor=np.zeros(4), n_lambdas=3)[1],
}


@pytest.mark.parametrize("how", QUARTIC_FITS)
def test_least_squares_on_a_quartic_in_the_year(how, rng):
    X, basis, curve = quartic(rng)
    y = curve + rng.normal(size=500) / 2
    least = np.linalg.lstsq(np.c_[basis, np.ones(500)], y)[1][0] / 500
    fit = QUARTIC_FITS[how](X, y)
    assert fit.converged and fit.n_nonzero == 4
    assert mse(X, y, fit.coef, fit.intercept) == pytest.approx(least, rel=1e-5)


@pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")
def test_the_quartic_keeps_its_degrees_of_freedom_and_its_folds(rng):
    X, basis, curve = quartic(rng)
    y, noise = curve + rng.normal(size=500) / 2, rng.normal(size=(500, 5))
    assert sp.lasso(X, y, 0).df == 4
    options = {"penalty_factor": np.r_[np.zeros(4), np.ones(5)], "lambdas": [1, 0.03, 1e-3, 0]}
    paths = (sp.lasso_path(np.c_[columns, noise], y, **options) for columns in (X, basis))
    found, expected = (sp.cross_validate(path, seed=0).score for path in paths)
    assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("groups", [None, [0, 0, 0, 0, 1, 1, 1, 2, 2, 3]], ids=["l1", "groups"])
@pytest.mark.parametrize("family", [*FAMILIES, "gaussian", "targets"])
def test_an_unpenalized_quartic_gives_the_fit_of_a_sound_basis(family, groups, rng):
    X, basis, curve = quartic(rng, 200)
    others = rng.normal(size=(200, 6))
    eta = curve + others[:, 0] - others[:, 4] / 2
    if family in ("gaussian", "targets"):
        y = eta + rng.normal(size=200)
        y, family = y if family == "gaussian" else np.c_[y, rng.normal(size=200)], "gaussian"
    else:
        y = simulate(rng, family, eta, 3)
    options = {"family": family, "feature_groups": groups, "lambdas": [0.1, 0.03, 0.003, 0]}
    options["penalty_factor"] = np.r_[np.zeros(4), np.ones(6)]
    found, expected = (sp.lasso_path(np.c_[own, others], y, **options) for own in (X, basis))
    assert found.converged.all()
    assert_allclose(found.coef[:, 4:], expected.coef[:, 4:], atol=2e-5)
    assert_allclose(found.deviance_ratio, expected.deviance_ratio, atol=2e-5)


@pytest.mark.parametrize("shape", [(250, 60), (120, 200)])
@pytest.mark.parametrize("by_weight", [False, True])
def test_one_heavy_row_that_makes_the_weights_sum_to_one(by_weight, shape, rng):
    n, p = shape
    returns = 0.01 * rng.normal(size=shape)
    index = returns[:, :20].mean(axis=1) + 0.005 * rng.normal(size=n)
    size, weights = (1, np.r_[np.ones(n), 1e12]) if by_weight else (1e7, np.ones(n + 1))
    X, y = np.vstack([returns, np.full(p, size)]), np.r_[index, size]
    # A lighter row enforces the sum to well within the tolerance, and every SciPy can resolve it.
    expected = optimize.nnls(np.vstack([returns, np.full(p, 30)]), np.r_[index, 30])[0]
    options = {"bounds": (0, np.inf), "fit_intercept": False, "sample_weight": weights}
    # With the sum fixed, a plain ℓ1 penalty is all but constant.
    for lam in (0, 1e-6):
        fit = sp.lasso(X, y, lam, standardize=False, **options)
        assert fit.converged and fit.kkt <= 1e-6
        if lam == 0 or not by_weight:
            assert_allclose(fit.coef, expected, atol=1e-6)


@pytest.mark.parametrize("lam", [0, 0.05])
def test_an_unpenalized_group_of_near_duplicates(lam, rng):
    sound = rng.normal(size=(100, 6))
    X = np.c_[sound[:, 0], sound[:, 0] + 1e-6 * sound[:, 1], sound[:, 2:]]
    y = sound @ np.ones(6) + rng.normal(size=100)
    options = {"feature_groups": [0, 0, 1, 1, 2, 2], "penalty_factor": [0, 0, 1, 1, 1, 1]}
    found, expected = (sp.lasso(own, y, lam, **options) for own in (X, sound))
    assert found.converged
    assert_allclose(found.predict(X), expected.predict(sound), atol=1e-6)


@pytest.mark.parametrize("p", [250, 270, 990, 1100])
def test_near_duplicates_on_both_sides_of_each_size_threshold(p, rng):
    n = 4 * p
    sound = sparse.random_array((n, p), density=12 / p, random_state=rng).toarray()
    y = sound[:, 1] * 10 + rng.normal(size=n)
    X = np.c_[sound[:, 0], sound[:, 0] + 1e-7 * sound[:, 1], sound[:, 2:]]
    fit, expected = (sp.lasso(sparse.csc_array(own), y, 0) for own in (X, sound))
    assert fit.converged and expected.converged
    assert_allclose(fit.predict(X), expected.predict(sound), atol=1e-5)


def test_cross_products_alone_do_not_certify_what_they_cannot_resolve(rng):
    X, _, curve = quartic(rng)
    moments = sp.Moments()
    moments.update(X, curve + rng.normal(size=500) / 2)
    with pytest.warns(sp.ConvergenceWarning, match="moments have lost the digits"):
        assert not sp.lasso(moments, 0).converged


def test_cross_products_certify_columns_that_are_exactly_dependent(rng):
    X = np.c_[np.eye(4)[rng.integers(4, size=200)], rng.normal(size=200)]
    y = X @ np.arange(5) + rng.normal(size=200)
    moments = sp.Moments()
    moments.update(X, y)
    assert_allclose(sp.lasso(moments, 0).predict(X), X @ np.linalg.lstsq(X, y)[0], atol=1e-10)


def test_the_precise_oracle_sees_a_fit_that_is_slightly_off(rng):
    X, y = rng.normal(size=(40, 3)), rng.poisson(2, 40) * 1.0
    assert (
        precise.compare(sp.lasso(X, y, 0.05, family="poisson"), X, y, family="poisson")[0] < 1e-20
    )
    assert precise.compare(sp.lasso(X, y * 1.01, 0.05), X, y)[0] > 1e-5


@pytest.mark.parametrize("base", [sp.families.Family, sp.families.Poisson])
def test_a_subclass_of_a_family_is_refused(base, rng):
    class Own(base):
        name = "own"

        def mean(self, eta):
            return eta**2

    with pytest.raises(TypeError, match=r"family must be one of the package's own.*Own"):
        sp.lasso_path(rng.normal(size=(20, 2)), np.arange(20), family=Own())


@pytest.mark.parametrize("shape", [(500, 3), (12000, 300)])
def test_columns_that_differ_in_their_twelfth_digit(shape, rng):
    X, hidden = rng.normal(size=shape), rng.normal(size=shape[0])
    X[:, 1], y = X[:, 0] + 1e-12 * hidden, hidden + 0.1 * rng.normal(size=shape[0])
    fit = sp.marginal_path(X, y)[-1] if shape[1] == 3 else sp.lasso(X, y, 0)
    assert fit.converged and mse(X, y, fit.coef, fit.intercept) < 0.012
