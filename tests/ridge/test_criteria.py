"""GCV and the information criteria against their definitions."""

import math
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import shrinkpath as sp

pytestmark = pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")


@pytest.fixture
def data(rng):
    X, weights = rng.standard_normal((40, 6)), np.r_[0, rng.random(39)]
    return X, X[:, 0] - X[:, 1] + rng.standard_normal(40), weights


@pytest.mark.parametrize("method", [sp.ridge_path, sp.lasso_path])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_scores_equal_their_definitions(data, method, fit_intercept):
    X, y, w = data
    path = method(X, y, sample_weight=w, fit_intercept=fit_intercept)
    n, k, rss = 39, path.df + fit_intercept, w @ (y[:, None] - path.predict(X)) ** 2
    assert_allclose(sp.gcv(path).score, rss / w.sum() / (1 - k / n) ** 2)

    A = np.sqrt(w)[:, None] * (np.column_stack([np.ones(40), X]) if fit_intercept else X)
    variance = np.linalg.lstsq(A, np.sqrt(w) * y)[1][0] / (n - A.shape[1])
    choices = [math.lgamma(7) - math.lgamma(df + 1) - math.lgamma(7 - df) for df in path.df]
    penalties = {
        "aic": 2 * k,
        "aicc": 2 * k * n / (n - k - 1),
        "bic": k * np.log(n),
        "ebic": k * np.log(n) + 2 * np.array(choices),
        "cp": 2 * k - n,
    }
    for kind, penalty in penalties.items():
        assert_allclose(sp.information_criterion(path, kind).score, rss / variance + penalty)
        assert_allclose(sp.information_criterion(path, kind, variance=2).score, rss / 2 + penalty)


def test_an_offset_and_excluded_features_enter_the_variance(data):
    X, y, offset = data
    path = sp.lasso_path(X, y + offset, offset=offset, penalty_factor=[1, 1, 1, 1, 1, np.inf])
    plain = sp.lasso_path(X[:, :5], y, lambdas=path.lambdas)
    assert_allclose(*(sp.information_criterion(p, "ebic").score for p in (path, plain)))


def test_targets_add_their_scores(data):
    X, y, other = data
    paths = [sp.ridge_path(X, t, lambdas=[9, 1]) for t in (np.column_stack([y, other]), y, other)]
    both, first, second = (sp.information_criterion(path).score for path in paths)
    assert_allclose(both, first + second)


def test_published_diabetes_gcv(load):
    data = load("diabetes.csv")
    path = sp.ridge_path(data.drop(columns="y"), data["y"], lambdas=np.arange(3, 3.5, 0.001))
    assert sp.gcv(path).best.lam == pytest.approx(3.265, abs=1e-3)


def test_gcv_of_an_interpolating_ridge_is_its_limit(rng):
    X, y = rng.standard_normal((10, 30)), rng.standard_normal(10)
    score = sp.gcv(sp.ridge_path(X, y, lambdas=[1e-7, 1e-15, 0])).score
    assert_allclose(score, score[0], rtol=1e-7)


def test_a_variance_that_cannot_be_estimated_is_asked_for(rng, data):
    wide = sp.lasso_path(rng.random((10, 30)), rng.random(10))
    with pytest.raises(ValueError, match=r"variance is required.*leaves no residual"):
        sp.information_criterion(wide)
    assert np.isfinite(sp.information_criterion(wide, "aicc", variance=0.1).score[0])
    X = data[0]
    with pytest.raises(ValueError, match="fits y exactly"):
        sp.information_criterion(sp.ridge_path(X, X[:, 0]))
    with pytest.raises(ValueError, match="variance must be positive"):
        sp.information_criterion(wide, variance=0)
    with pytest.raises(ValueError, match="kind must be one of"):
        sp.information_criterion(wide, "dic")


def test_counts_use_their_deviance_with_dispersion_one(rng, data):
    X, _, offset = data
    y = rng.poisson(np.exp(X[:, 0] + offset))
    path = sp.lasso_path(X, y, family="poisson", offset=offset)
    mean, k = path.predict(X, offset=offset), path.df + 1
    deviance = 2 * np.sum(special.xlogy(y[:, None], y[:, None] / mean) - y[:, None] + mean, axis=0)
    assert_allclose(sp.information_criterion(path, "aic").score, deviance + 2 * k)
    assert_allclose(sp.gcv(path).score, deviance / 40 / (1 - k / 40) ** 2)
    with pytest.raises(ValueError, match="'cp' is for squared error"):
        sp.information_criterion(path, "cp")


def test_classes_have_one_intercept_fewer_than_their_number(rng, data):
    X, labels = data[0], rng.integers(0, 3, 40)
    path = sp.lasso_path(X, labels, family="multinomial", n_lambdas=10)
    deviance = -2 * np.log(path.predict(X)[np.arange(40), :, labels]).sum(axis=0)
    assert_allclose(sp.information_criterion(path, "aic").score, deviance + 2 * (path.df + 2))
    with pytest.raises(ValueError, match="gcv is not defined for the multinomial"):
        sp.gcv(path)


def test_cox_uses_its_partial_likelihood(data):
    X, time = data[0], np.arange(40.0)
    path = sp.lasso_path(X, np.column_stack([time, np.ones(40)]), family="cox", n_lambdas=10)
    eta = path.predict(X, kind="link")
    deviance = -2 * np.sum(eta - np.log(np.cumsum(np.exp(eta[::-1]), axis=0)[::-1]), axis=0)
    assert_allclose(sp.information_criterion(path, "aic").score, deviance + 2 * path.df)


def test_the_gamma_dispersion_is_asked_for(data):
    with pytest.raises(ValueError, match=r"variance is required.*dispersion"):
        sp.information_criterion(sp.lasso_path(data[0], np.exp(data[1]), family="gamma"))


@pytest.mark.parametrize("noise", [1.0, 1e-7])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("method", [sp.lasso_path, sp.lars_path, sp.marginal_path])
def test_gcv_from_cross_products_equals_that_of_the_residuals(rng, method, fit_intercept, noise):
    X, weights = rng.standard_normal((80, 5)) + 2, rng.random(80)
    y = X @ np.arange(5) + noise * rng.standard_normal(80)
    path = method(X, y, sample_weight=weights, fit_intercept=fit_intercept)
    residual = np.average((y[:, None] - path.predict(X)) ** 2, axis=0, weights=weights)
    with warnings.catch_warnings(action="ignore", category=sp.GridWarning):
        score = sp.gcv(path).score
    assert_allclose(score, residual / (1 - (path.df + fit_intercept) / 80) ** 2, rtol=1e-7)


def test_each_target_of_a_multi_task_lasso_is_judged_by_its_own_variance(rng):
    X = rng.normal(size=(80, 6))
    Y = X[:, :2] @ np.ones((2, 2)) + rng.normal(size=(80, 2)) * [0.1, 3]
    path, variance = sp.lasso_path(X, Y, n_lambdas=20), np.array([0.01, 9])
    misfit = (((Y[:, None] - path.predict(X)) ** 2).sum(axis=0) / variance).sum(axis=1)
    with warnings.catch_warnings(action="ignore", category=sp.GridWarning):
        score = sp.information_criterion(path, "aic", variance=variance).score
    np.testing.assert_allclose(score, misfit + 2 * 2 * (path.df + 1), rtol=1e-9)
