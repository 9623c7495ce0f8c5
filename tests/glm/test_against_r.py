"""Numbers from R 4.5 (glmnet 5.0, survival 3.8), on data that both languages make by formula.

ct = list(thresh = 1e-20, maxit = 1e8, epsnr = 1e-14, mxitnr = 1000)
GLM:    glm(y ~ X, family, weights = w, offset = o, control = list(epsilon = 1e-16))
GLMNET: glmnet(X, y, family, weights = w, offset = o, alpha = 0.7, lambda = 0.08, control = ct)
        glmnet(X, y, "multinomial", weights = w, lambda = 0.03, control = ct)
COX:    coxph(S ~ X + offset(o), weights = w, ties, eps = 1e-11)
        coxph(S ~ X + strata(s), ties, eps = 1e-11)
        survfit(f, newdata = d[1:2, ]) and concordance(f), for the same f with weights = w
        glmnet(X, S, "cox", cox.ties, lambda = 0.08, control = ct), with 1 added to the times
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shrinkpath as sp
from shrinkpath.families import Cox

ROW = np.arange(1, 61)
X = np.column_stack([np.sin(ROW), np.cos(2 * ROW) + 0.5 * np.sin(ROW), ROW % 7 / 3])
NOISY = X @ [1, -0.7, 0.3] + 1.5 * np.sin(ROW * ROW)
WEIGHTS, STRATA = 0.5 + ROW % 4 / 2, ROW % 2
ROWS = {"sample_weight": WEIGHTS, "offset": np.cos(3 * ROW) / 4}
Y = {"binomial": NOISY > 0.3, "poisson": np.floor(np.exp(NOISY / 1.5)), "gamma": np.exp(NOISY)}
SURVIVAL = np.column_stack([np.floor(4 * np.exp(-NOISY)), ROW % 5 > 0])

GLM = {
    "binomial": [-0.6669038501, 1.2484709957, -1.4549397429, 0.6225859693],
    "poisson": [-0.1594470072, 1.1815673060, -1.5164422949, -0.1283020556],
    "gamma": [0.6526992365, 1.1779827161, -1.2608395123, 0.0220263178],
}
GLMNET = {
    "binomial": [-0.1510465863, 0.3713793658, -0.6167179512, 0.0996709944],
    "poisson": [-0.0766203824, 1.0147500980, -1.2697704520, -0.0526723506],
    "gamma": [0.6870343495, 1.0040535840, -1.1092752220, 0.0],
    "multinomial": [
        [0.4966751864, -1.2618307196, 0.1984985697, 0.0],
        [-0.2331138864, 0.0, 0.0, 0.7073251754],
        [-0.2635613000, 0.7284217837, -2.8927310264, 0.0],
    ],
}
COX = {
    "efron": {
        "weighted": [1.1590616814, -0.9640356200, 0.3541794221],
        "stratified": [1.3823508860, -1.0960369188, 0.2867569422],
        "survival": [[0.70094856, 0.17961148, 0.06508153], [0.70472487, 0.36984971, 0.06299441]],
        "glmnet": [0.8292215264, -0.6594289139, 0.0],
    },
    "breslow": {
        "weighted": [1.0482145435, -0.8690236428, 0.3418162539],
        "stratified": [1.2435880626, -0.9903945365, 0.2817171952],
        "survival": [[0.77747596, 0.25382633, 0.10896135], [0.75163062, 0.42611226, 0.09611858]],
        "glmnet": [0.7054901349, -0.5527420383, 0.0],
    },
}


@pytest.mark.parametrize("family", Y)
def test_glm_and_glmnet(family):
    fit = sp.lasso(X, Y[family], 0, family=family, **ROWS)
    assert_allclose([fit.intercept, *fit.coef], GLM[family], atol=1e-8)
    fit = sp.lasso(X, Y[family], 0.08, family=family, l1_ratio=0.7, **ROWS)
    assert_allclose([fit.intercept, *fit.coef], GLMNET[family], atol=1e-7)


def test_multinomial_glmnet():
    y = np.digitize(NOISY, [-0.5, 1])
    fit = sp.lasso(X, y, 0.03, family="multinomial", sample_weight=WEIGHTS)
    assert_allclose(np.vstack([fit.intercept, fit.coef]).T, GLMNET["multinomial"], atol=1e-8)


@pytest.mark.parametrize("ties", COX)
def test_cox(ties):
    expected = COX[ties]
    fit = sp.lasso(X, SURVIVAL, 0, family=Cox(ties), **ROWS)
    assert_allclose(fit.coef, expected["weighted"], atol=1e-9)
    assert fit.intercept == pytest.approx(-np.average(X @ fit.coef, weights=WEIGHTS))
    fit = sp.lasso(X, SURVIVAL, 0, family=Cox(ties, STRATA))
    assert_allclose(fit.coef, expected["stratified"], atol=1e-9)
    assert_allclose(
        sp.lasso(X, SURVIVAL, 0.08, family=Cox(ties)).coef, expected["glmnet"], atol=1e-7
    )


@pytest.mark.parametrize("ties", COX)
@pytest.mark.parametrize("origin", [0, 1e5])
def test_survival_and_concordance(ties, origin):
    fit = sp.lasso(X + origin, SURVIVAL, 0, family=Cox(ties, STRATA), sample_weight=WEIGHTS)
    curves = fit.survival(X[:2] + origin, [0, 2.5, 6], strata=STRATA[:2])
    assert_allclose(curves, COX[ties]["survival"], atol=1e-8)
    y = sp.censored(*SURVIVAL.T, strata=STRATA)
    assert fit.score(X + origin, y, "cindex", sample_weight=WEIGHTS) == pytest.approx(0.7556205036)


def test_leukemia(load):
    data = load("leukemia.npz")
    X, y, train = data["X"], data["y"], data["train"].astype(bool)
    fit = sp.lasso_path(X[train], y[train], family="binomial").at(0.03047)
    assert fit.n_nonzero == 14
    assert (fit.predict(X[~train], kind="class") != y[~train]).sum() == 4
    assert fit.score(X[~train], y[~train], "auc") == pytest.approx(0.975, abs=5e-4)
