"""The table of λ conversions in docs/migrating.md.

The R values are from glmnet 5.0 with `control = list(thresh = 1e-20)`, lars and MASS, on

    i <- 1:30; x <- cbind(sin(i), 3*cos(2*i) + sin(i), i/10, i %% 7)
    y <- 4*x[,1] - x[,2] + x[,3] + 2*cos(5*i)
"""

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


def test_the_textbook_form():
    coef, intercept = cp.Variable(4), cp.Variable()
    objective = cp.sum_squares(Y - intercept - X @ coef) + 2 * N * 0.3 * cp.norm1(coef)
    cp.Problem(cp.Minimize(objective)).solve(solver="CLARABEL")
    assert_allclose(sp.lasso(X, Y, 0.3, standardize=False).coef, coef.value, atol=1e-5)
