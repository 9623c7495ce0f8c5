"""The conversions in docs/migrating.md.

The R values are from glmnet 5.0 with `control = list(thresh = 1e-20)`, lars and MASS, on

    i <- 1:30; x <- cbind(sin(i), 3*cos(2*i) + sin(i), i/10, i %% 7)
    y <- 4*x[,1] - x[,2] + x[,3] + 2*cos(5*i)
    w <- 1 + i %% 3; o <- 2*cos(i); time <- ceiling(3*exp(-y/4)); event <- i %% 4 > 0
"""

import re
import warnings
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model

import shrinkpath as sp

ROW = np.arange(1, 31)
X = np.column_stack([np.sin(ROW), 3 * np.cos(2 * ROW) + np.sin(ROW), ROW / 10, ROW % 7])
Y = X @ [4, -1, 1, 0] + 2 * np.cos(5 * ROW)
N = len(Y)
W, OFFSET = 1 + ROW % 3, 2 * np.cos(ROW)
TIME = np.ceil(3 * np.exp(-Y / 4))


@pytest.fixture(scope="module")
def from_glmnet():
    """The function that the page prints."""
    page = (Path(__file__).parents[2] / "docs" / "migrating.md").read_text(encoding="utf-8")
    namespace = {"np": np}
    exec(re.search(r"^def from_glmnet.*?\n\n", page, re.MULTILINE | re.DOTALL)[0], namespace)
    return namespace["from_glmnet"]


def assert_fit(fit, expected):
    assert_allclose([fit.intercept, *fit.coef], expected, atol=1e-6)


def test_glmnet_lasso():
    # glmnet(x, y, lambda = 0.3)
    assert_fit(sp.lasso(X, Y, 0.3), [0.45815749, 2.95594264, -0.82158168, 0.73610355, 0])


def test_glmnet_glm():
    # glmnet(x, y > 1, family = "binomial", lambda = 0.05, alpha = 0.4)
    fit = sp.lasso(X, Y > 1, 0.05, family="binomial", l1_ratio=0.4)
    assert_fit(fit, [-0.15700292, 1.49011042, -0.59588012, 0.15802134, -0.04245328])


def test_glmnet_gaussian_elastic_net():
    # glmnet(x, y, lambda = 0.3, alpha = 0.4)
    s = Y.std()
    lam = 0.3 * 0.4 + 0.3 * 0.6 / s
    rho = 0.3 * 0.4 / lam
    assert lam * rho + lam * (1 - rho) * s == pytest.approx(0.3)
    assert_fit(sp.lasso(X, Y, lam, l1_ratio=rho), [0.19124981, 3.1063531, -0.8667559, 0.9045379, 0])


@pytest.mark.parametrize(
    ("intercept", "expected"),
    [
        (True, [1.1422665, 2.69382454, -0.79212528, 0.8595864, -0.23970236]),
        (False, [0, 2.89241594, -0.85119725, 1.24036947, -0.11256142]),
    ],
)
def test_glmnet_elastic_net_with_weights_and_offset(from_glmnet, intercept, expected):
    # glmnet(x, y, lambda = 0.3, alpha = 0.4, weights = w, offset = o, intercept = intercept)
    penalty = from_glmnet(Y, 0.3, 0.4, W, OFFSET, intercept)
    fit = sp.lasso(X, Y, **penalty, sample_weight=W, offset=OFFSET, fit_intercept=intercept)
    assert_fit(fit, expected)


def test_glmnet_does_not_rescale_y_elsewhere():
    # glmnet(x, y, family = gaussian(), lambda = 0.3, alpha = 0.4)
    fit = sp.lasso(X, Y, 0.3, l1_ratio=0.4)
    assert_fit(fit, [0.44376178, 2.64149961, -0.73573798, 0.77946082, -0.01429445])
    # glmnet(x, cbind(y, o), family = "mgaussian", lambda = 0.3, alpha = 0.4)
    fit = sp.lasso(X, np.column_stack([Y, OFFSET]), 0.3, l1_ratio=0.4)
    assert_allclose(fit.coef[:, 0], [2.619852, -0.7344802, 0.7754583, -0.05656734], atol=1e-6)


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        (sp.families.Cox(ties="breslow"), [1.28161091, -0.3264772, 0.30191921, 0]),
        ("cox", [1.55616733, -0.39720346, 0.37024982, -0.00134933]),
    ],
)
def test_glmnet_cox(family, expected):
    # glmnet(x, Surv(time, event), family = "cox", lambda = 0.05), then with cox.ties = "efron"
    fit = sp.lasso(X, np.column_stack([TIME, ROW % 4 > 0]), 0.05, family=family)
    assert_allclose(fit.coef, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("y", "family", "score", "multiple", "cvm"),
    [
        (Y > 1, "binomial", "mse", 2, [0.4501084, 0.3687236]),
        (Y > 1, "binomial", "mae", 2, [0.8763585, 0.7294091]),
        (Y > 1, "binomial", "deviance", 1, [1.269048, 1.079298]),
        (Y > 1, "binomial", "error", 1, [0.4333333, 0.2666667]),
        (Y > 1, "binomial", "auc", 1, [0.9027778, 0.9027778]),
        (TIME, "poisson", "mse", 1, [2.154251, 2.007805]),
        (np.column_stack([Y, OFFSET]), "gaussian", "mse", 2, [4.635182, 4.564376]),
    ],
)
def test_glmnet_scores(y, family, score, multiple, cvm):
    # cv.glmnet(x, y, family, lambda = c(0.1, 0.05), foldid = 1 + i %% 3, type.measure)$cvm
    path = sp.lasso_path(X, y, family=family, lambdas=[0.1, 0.05])
    with warnings.catch_warnings(action="ignore", category=sp.GridWarning):
        cv = sp.cross_validate(path, folds=ROW % 3, score=score)
    assert_allclose(multiple * cv.score, cvm, rtol=1e-5)


def test_glmnet_dfmax():
    # glmnet(x, y, control = list(dfmax = 2))$df has 9 values, and ends 2, 2, 3
    assert len(sp.lasso_path(X, Y, max_nonzero=2)) == 9 - 1
    assert sp.lasso_path(X, Y).n_nonzero[6:9].tolist() == [2, 2, 3]


def test_glmnet_counts_an_infinite_factor_as_one():
    # glmnet(x, y, lambda = 0.3, penalty.factor = c(0.5, 3, Inf, 2)), or with 7 and exclude = 3
    fit = sp.lasso(X, Y, 0.3 * 4 / (0.5 + 3 + 1 + 2), penalty_factor=[0.5, 3, np.inf, 2])
    assert_fit(fit, [1.60732989, 3.03522818, -0.73030105, 0, 0])


def test_glmnet_penalty_factors():
    # glmnet(x, y, lambda = 0.3, penalty.factor = c(0, 1, 2, 5))
    factors = np.array([0, 1, 2, 5])
    fit = sp.lasso(X, Y, 0.3 / factors.mean(), penalty_factor=factors)
    assert_fit(fit, [0.37201231, 3.50744919, -0.94632639, 0.78046675, 0])


def test_r_lars():
    # coef(lars(x, y), s = 2, mode = "lambda")
    assert_allclose(sp.lasso(X, Y, 2 / np.sqrt(N)).coef, [2.80761636, -0.77833023, 0.65012343, 0])


def test_lm_ridge():
    # coef(lm.ridge(y ~ x, lambda = 5))
    assert_fit(sp.ridge(X, Y, 5), [0.32319608, 2.88093949, -0.81013417, 0.91964563, -0.0509331])


@pytest.mark.parametrize(
    ("model", "method", "options"),
    [
        (linear_model.Ridge(0.3), sp.ridge, {}),
        (linear_model.Lasso(0.3, tol=1e-12), sp.lasso, {}),
        (linear_model.LassoLars(0.3), sp.lasso, {}),
        (linear_model.ElasticNet(0.3, l1_ratio=0.4, tol=1e-12), sp.lasso, {"l1_ratio": 0.4}),
    ],
)
def test_scikit_learn(model, method, options):
    model.fit(X, Y)
    assert_fit(method(X, Y, 0.3, standardize=False, **options), [model.intercept_, *model.coef_])


@pytest.mark.parametrize("l1_ratio", [0.0, 0.4, 1.0])
def test_logistic_regression(l1_ratio):
    model = linear_model.LogisticRegression(
        l1_ratio=l1_ratio, solver="saga", tol=1e-10, max_iter=100_000, random_state=0
    )
    strength = W.sum() * 0.05
    model.set_params(**{"alpha": strength} if hasattr(model, "alpha") else {"C": 1 / strength})
    model.fit(X, Y > 1, sample_weight=W)
    options = {"l1_ratio": l1_ratio, "sample_weight": W, "standardize": False}
    fit = sp.lasso(X, Y > 1, 0.05, family="binomial", **options)
    assert_fit(fit, [*model.intercept_, *model.coef_[0]])


def test_the_textbook_form():
    coef, intercept = cp.Variable(4), cp.Variable()
    objective = cp.sum_squares(Y - intercept - X @ coef) + 2 * N * 0.3 * cp.norm1(coef)
    cp.Problem(cp.Minimize(objective)).solve(solver="CLARABEL")
    assert_allclose(sp.lasso(X, Y, 0.3, standardize=False).coef, coef.value, atol=1e-5)
