"""The paths that move by knots or by steps."""

import numpy as np
import pytest
from lars_conditions import METHODS, assert_flags_only_beyond_float64, worst_violation
from numpy.testing import assert_allclose
from optimality import violations
from properties import checks

import shrinkpath as sp


@pytest.mark.filterwarnings("ignore::shrinkpath.ConvergenceWarning")
@pytest.mark.cases(120)
def test_lars(draw):
    n, p = draw.size(most=130), draw.size(most=257)
    (X, y), options = draw.regression(n, p), draw.basic_options(n)
    rule = {"method": draw.pick(*METHODS), "positive": draw.chance(0.2)}
    end = draw.some(max_steps=draw.pick(0, 1, 6))
    path = sp.lars_path(draw.matrix(X), draw.array(y), **rule, **end, **draw.options(options))
    assert_flags_only_beyond_float64(X, y, path)
    assert worst_violation(X, y, path, **rule, **options) <= 1e-6
    assert path.lambdas[-1] == 0 or len(path) == end["max_steps"] + 1
    if rule["method"] == "lasso":
        bounds = (0, np.inf) if rule["positive"] else None
        assert violations(X, y, checks.somewhere(draw, path), bounds=bounds, **options) <= 1e-6
    checks.assert_coherent(draw, path)
    checks.assert_predicts(draw, path, X)


def assert_greedy(coef, gradients, step, slack):
    """Each step moves one coefficient, whose gradient is the largest, in that direction."""
    moves = np.diff(coef, axis=0) / step
    assert_allclose(abs(moves).sum(axis=1), 1, rtol=1e-9)
    assert ((moves * gradients[:-1]).sum(axis=1) >= abs(gradients[:-1]).max(axis=1) - slack).all()


@pytest.mark.cases(50)
def test_stagewise(draw):
    n, p = draw.size(most=130), draw.size(most=257)
    (X, y), options = draw.regression(n, p), draw.basic_options(n)
    Z, t, scale = checks.standardized(X, y, **options)
    given = draw.options(options) | draw.some(step=0.03 * np.linalg.norm(t) or 1.0)
    path = sp.stagewise_path(draw.matrix(X), draw.array(y), n_steps=draw.pick(0, 1, 300), **given)
    residuals = t - (path.coef * scale) @ Z.T
    slack = 1e-9 * np.linalg.norm(t) * np.linalg.norm(Z)
    assert_greedy(path.coef * scale, residuals @ Z, path.step, slack)
    assert_allclose((1 - path.deviance_ratio) * (t @ t), (residuals**2).sum(1), atol=1e-9 * t @ t)
    checks.assert_coherent(draw, path)
    checks.assert_predicts(draw, path, X)


@pytest.mark.cases(20)
def test_eeboost(draw):
    X, y = draw.regression(draw.size(), draw.size(), decades=1)
    step, form = draw.pick(1e-6, 0.01, 3), draw.pick(np.array, list, np.vstack, draw.array)

    def score(coef):
        return np.tanh(y - X @ coef) @ X

    path = sp.eeboost_path(lambda coef: form(score(coef)), X.shape[1], step=step, n_steps=25)
    gradients = np.array([score(coef) for coef in path.coef])
    assert_greedy(path.coef, gradients, step, 1e-9 * abs(X).sum())
    assert_allclose(path.imbalance, abs(gradients).max(axis=1))
