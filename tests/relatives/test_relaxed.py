"""The relaxed lasso."""

import numpy as np
import pytest
from glm_cases import FAMILIES, problem
from numpy.testing import assert_allclose
from scipy import sparse

import shrinkpath as sp

# coef(glmnet(X, y, family, lambda = lam * c(2, 1, 0.5), relax = TRUE,
#      control = list(thresh = 1e-20, maxit = 1e7)), s = lam, gamma = 0.25)
GLMNET = {
    "gaussian": (
        0.2,
        [0.25448196, 0.89157716, -0.64723776, 0.46649460, 0.00000000, 0.00000000, 0.00000000],
    ),
    "binomial": (
        0.07,
        [0.35802401, 0.00000000, -0.45595824, 1.18861035, 0.00000000, 0.00000000, 0.00000000],
    ),
    "poisson": (
        0.2,
        [0.67148932, 0.50670554, -0.35871412, 0.26191968, 0.00000000, 0.00000000, 0.00000000],
    ),
}


@pytest.mark.parametrize("family", GLMNET)
def test_it_equals_glmnet(family):
    i, j = np.arange(40.0), np.arange(1, 7)
    X = np.sin(np.outer(i, j) * 0.7 + j)
    e = X[:, 0] - X[:, 1] + 0.5 * X[:, 2] + np.cos(i * i)
    y = {
        "gaussian": e,
        "binomial": e + 2 * np.sin(i**3) > 0,
        "poisson": np.floor(np.exp(e / 2) * 2),
    }
    lam, expected = GLMNET[family]
    fit = sp.relax(sp.lasso_path(X, y[family], family=family), 0.25).at(lam)
    assert_allclose([fit.intercept, *fit.coef], expected, atol=1e-6)


def data(rng, family, n=150, p=10):
    X, y = problem(rng, family if family in FAMILIES else "binomial", n, p, n_classes=3)
    if family in ("gaussian", "tasks"):
        y = (rng.standard_normal(n if family == "gaussian" else (2, n)) + X[:, 0] - X[:, 1]).T
    return X, y, family if family in FAMILIES else "gaussian"


@pytest.mark.parametrize("family", ["gaussian", "tasks", *FAMILIES])
@pytest.mark.parametrize("kind", ["plain", "net", "groups", "sparse"])
def test_it_blends_real_refits(rng, family, kind):
    X, y, name = data(rng, family)
    shared = {"family": name, "sample_weight": rng.integers(0, 3, len(X))}
    if family in ("poisson", "tasks"):
        shared["offset"] = rng.normal(0, 0.3, y.shape)
    own = {"net": {"l1_ratio": 0.5}, "groups": {"feature_groups": np.arange(10) // 2}}.get(kind, {})
    X *= (rng.random(X.shape) < 0.5) if kind == "sparse" else 1
    given = sparse.csr_array(X) if kind == "sparse" else X
    path = sp.lasso_path(given, y, n_lambdas=8, lambda_min_ratio=0.05, **shared, **own)
    refits, half, same = sp.relax(path, [0, 0.5, 1])
    assert refits.converged.all() and half.gamma == 0.5
    for fit, refit in list(zip(path, refits, strict=True))[1:]:
        expected = sp.lasso(X[:, fit.support], y, 0.0, **shared)
        assert_allclose(refit.coef[fit.support], expected.coef, atol=1e-7)
        assert_allclose(refit.intercept, expected.intercept, atol=1e-7)
        assert_allclose([refit.deviance_ratio, refit.df], [expected.deviance_ratio, expected.df])
        assert list(refit.support) == list(fit.support)
    assert_allclose(half.coef, (path.coef + refits.coef) / 2)
    assert_allclose(half.df, (path.df + refits.df) / 2)
    assert_allclose(same.coef, path.coef)


def test_supports_that_lose_features_and_fill_the_rank(rng):
    X = rng.standard_normal((30, 200)) + rng.standard_normal((30, 1))
    y = X[:, :5].sum(axis=1) + rng.standard_normal(30)
    path = sp.lasso_path(X, y, lambda_min_ratio=1e-4)
    assert ((path.coef[:-1] != 0) & (path.coef[1:] == 0)).any() and path.n_nonzero[-1] == 29
    for coef, refit in zip(path.coef, sp.relax(path).coef, strict=True):
        columns = np.column_stack([X[:, coef != 0], np.ones(30)])
        assert_allclose(refit[coef != 0], np.linalg.lstsq(columns, y)[0][:-1], atol=1e-8)
        assert not refit[coef == 0].any()


def test_an_ill_conditioned_refit_is_accurate(rng):
    X = np.vander(np.linspace(0, 1, 300), 8)[:, :-1]
    y = X @ rng.standard_normal(7) + rng.standard_normal(300)
    refit = sp.relax(sp.lasso_path(X, y, lambdas=[1e-3, 1e-11]))[-1]
    expected = np.linalg.lstsq(np.column_stack([X, np.ones(300)]), y)[0][:-1]
    assert_allclose(refit.coef, expected, rtol=1e-9)


def test_bounds_hold_in_the_refit(rng):
    from scipy.optimize import lsq_linear

    X, y, _ = data(rng, "gaussian")
    path = sp.lasso_path(X, y, lambdas=[0.05], bounds=(-0.5, 0.9), fit_intercept=False)
    expected = lsq_linear(X[:, path[0].support], y, (-0.5, 0.9), "bvls").x
    assert_allclose(sp.relax(path).coef[0, path[0].support], expected)


@pytest.mark.parametrize(("family", "p"), [("gaussian", 10), ("gaussian", 200), ("cox", 10)])
@pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")
def test_each_fold_selects_for_itself(rng, family, p):
    X, y, _ = data(rng, family, p=p)
    path = sp.lasso_path(X, y, family=family, n_lambdas=10, lambda_min_ratio=0.05)
    paths = sp.relax(path, [0, 0.5, 1])
    for folds in (np.arange(150) % 3, np.arange(150) // 50):
        tuning = sp.cross_validate(paths, folds=folds, keep_predictions=True)
        alone = [sp.cross_validate(one, folds=folds).score.min() for one in paths]
        assert tuning.path is paths[np.argmin(alone)] and tuning.score.min() == min(alone)
        train = sp.lasso_path(X[folds > 0], y[folds > 0], family=family, lambdas=path.lambdas)
        expected = sp.relax(train, tuning.path.gamma).predict(X[folds == 0])
        assert_allclose(tuning.predictions[folds == 0], expected, rtol=1e-5, atol=1e-8)
    assert hasattr(tuning.best, "survival") == (family == "cox")


def test_a_refit_that_separates_is_reported(rng):
    X, y = problem(rng, "binomial", 40, 100)
    path = sp.lasso_path(X, y, family="binomial", n_lambdas=30)
    with pytest.warns(sp.ConvergenceWarning, match="separation"):
        relaxed = sp.relax(path)
    assert relaxed.converged[:3].all() and not relaxed.converged[-1]
    assert np.isfinite(relaxed.coef).all()


def test_bad_arguments_are_refused(rng):
    X, y, _ = data(rng, "gaussian")
    with pytest.raises(ValueError, match="gamma must be between 0 and 1"):
        sp.relax(sp.lasso_path(X, y), 1.5)
    with pytest.raises(ValueError, match="lasso_path"):
        sp.relax(sp.ridge_path(X, y))
    with pytest.raises(TypeError, match="path must be a Path"):
        sp.relax(sp.lasso(X, y, 0.1))


def test_a_refit_recovers_when_one_of_two_collinear_features_leaves(load):
    meats = load("meats.npz")
    path = sp.lasso_path(meats["X"], meats["y"][:, 1], family="gamma", lambda_min_ratio=1e-4)
    relaxed = sp.relax(path)
    assert relaxed.converged.all()
    assert (relaxed.deviance_ratio >= path.deviance_ratio - 1e-9).all()
