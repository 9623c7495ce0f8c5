"""The negative binomial's size on data with few rows for each feature."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from smooth_cases import log_likelihood, violation

import shrinkpath as sp
from shrinkpath.estimators import GLMNet
from shrinkpath.families import NegativeBinomial

pytestmark = pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")
FREE = {"family": "negative_binomial"}


def counts(rng, n=100, p=300, size=5.0, level=2.0):
    X = rng.standard_normal((n, p))
    beta = np.r_[np.full(4, 0.5), np.zeros(p - 4)]
    return X, rng.negative_binomial(size, size / (size + np.exp(level + X @ beta))), beta


@pytest.mark.parametrize(("size", "level"), [(2, 1.5), (10, 1.5), (50, 4)])
def test_tuning_is_as_good_as_with_the_true_size(rng, size, level):
    errors = np.zeros(2)
    for _ in range(5):
        X, y, beta = counts(rng, 150, 600, size, level)
        for i, family in enumerate(["negative_binomial", NegativeBinomial(size)]):
            best = sp.cross_validate(sp.lasso_path(X, y, family=family), folds=5).best
            errors[i] += np.sum((best.coef - beta) ** 2)
    assert errors[0] < 1.15 * errors[1]


def test_the_size_is_about_that_of_real_left_out_predictions(rng):
    X, y, _ = counts(rng)
    path = sp.lasso_path(X, y, **FREE)
    fixed = sp.lasso_path(X, y, family=path[0].family, lambdas=path.lambdas[:50:4])
    tuning = sp.cross_validate(fixed, folds=np.arange(len(y)), keep_predictions=True)
    eta = np.log(tuning.predictions)
    best = optimize.minimize_scalar(
        lambda size: -log_likelihood(y[:, None], eta, size).sum(axis=0).max(), bounds=(0.1, 50)
    )
    assert_allclose(path.family.size, best.x, rtol=0.25)


def test_every_interface_solves_at_one_size(rng):
    X, y, _ = counts(rng)
    options = {"sample_weight": rng.uniform(0, 2, 100), "offset": rng.normal(3, 0.3, 100)}
    path = sp.lasso_path(X, y, n_lambdas=8, **FREE, **options)
    size, lam = path[0].family.size, 0.9 * path.lambdas[3]
    fixed = sp.lasso_path(X, y, n_lambdas=8, family=NegativeBinomial(size), **options)
    assert (path.family.size == size).all() and f"estimated as {size:.4g}" in repr(path)
    assert max(violation(X, y, fit, **options) for fit in path) < 2e-6
    assert_allclose(path.deviance_ratio, fixed.deviance_ratio)
    relaxed, relaxed_fixed = sp.relax(path, 0.5), sp.relax(fixed, 0.5)
    assert_allclose(relaxed.deviance_ratio, relaxed_fixed.deviance_ratio)
    assert (relaxed.family.size == size).all()

    order = rng.permutation(100)
    shuffled = {name: values[order] for name, values in options.items()}
    for fit in (
        path.at(lam),
        sp.lasso(sparse.csr_array(X), y, lam, **FREE, **options),
        sp.lasso(X[order], y[order], lam, **FREE, **shuffled),
    ):
        assert fit.family.size == pytest.approx(size, rel=1e-4)
        assert_allclose(fit.coef, fixed.at(lam).coef, atol=1e-4)
    model = GLMNet(alpha=lam, **FREE).fit(X, y, **options)
    assert_allclose(model.coef_, fixed.at(lam).coef, atol=1e-4)

    file = io.BytesIO()
    path.save(file)
    file.seek(0)
    assert (sp.load(file).family.size == size).all()


def test_a_fold_takes_its_size_from_its_own_rows(rng):
    X, y, _ = counts(rng)
    labels = np.arange(100) % 3
    path = sp.lasso_path(X, y, n_lambdas=6, **FREE)
    tuning = sp.cross_validate(path, folds=labels)
    for k in range(3):
        refit = sp.lasso_path(X[labels != k], y[labels != k], lambdas=path.lambdas, **FREE)
        eta = refit.predict(X[labels == k], kind="link")
        expected = -2 * log_likelihood(y[labels == k, None], eta, refit[0].family.size).mean(axis=0)
        assert_allclose(tuning.fold_scores[k], expected, rtol=1e-4)


def test_features_that_cannot_enter_do_not_count(rng):
    X, y, _ = counts(rng, p=5)
    narrow = sp.lasso(X, y, 0.02, **FREE)
    padded = np.c_[X, np.ones((100, 50)), rng.standard_normal((100, 50))]
    factor = np.r_[np.ones(55), np.full(50, np.inf)]
    wide = sp.lasso(padded, y, 0.02, penalty_factor=factor, **FREE)
    assert wide.family.size == pytest.approx(narrow.family.size)


def test_counts_without_overdispersion_or_signal_are_poisson(rng):
    X, y = rng.standard_normal((60, 100)), rng.binomial(10, 0.5, 60)
    assert sp.lasso(X, y, 0.1, **FREE).family.size == np.inf


def test_a_fused_regression_holds_its_size_too(rng):
    X = rng.standard_normal((50, 80))
    y = rng.negative_binomial(2, 2 / (2 + np.exp(1.5 + X[:, 20:40].sum(axis=1) / 5)))
    path = sp.fused_lasso_path(y, X=X, n_lambdas=5, **FREE)
    size = path[0].family.size
    assert (path.family.size == size).all() and 0.7 < size < 4
    fixed = sp.fused_lasso_path(y, X=X, lambdas=path.lambdas, family=NegativeBinomial(size))
    assert_allclose(path.coef, fixed.coef, atol=1e-6)
    assert_allclose(path.deviance_ratio, fixed.deviance_ratio, atol=1e-6)
    assert sp.fused_lasso(y, path.lambdas[2], X=X, **FREE).family.size == size

    labels = np.arange(50) % 2
    refit = sp.fused_lasso_path(y[::2], X=X[::2], lambdas=path.lambdas, **FREE)
    eta = refit.predict(X[1::2], kind="link")
    expected = -2 * log_likelihood(y[1::2, None], eta, refit[0].family.size).mean(axis=0)
    assert_allclose(sp.cross_validate(path, folds=labels).fold_scores[1], expected, rtol=1e-4)


@pytest.mark.parametrize("p", [50, 80])
def test_a_dense_signal_is_not_taken_for_overdispersion(p):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, p))
    y = rng.negative_binomial(50, 50 / (50 + np.exp(5 + 0.15 * X.sum(axis=1))))
    path = sp.lasso_path(X, y, **FREE)
    assert 25 < path[0].family.size < 150
    assert sp.information_criterion(path).best.n_nonzero > 0.8 * p
