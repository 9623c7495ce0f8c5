"""Ridge and its closed forms, against 150-digit arithmetic."""

import numpy as np
import pytest
from exact_ridge import ExactRidge
from numpy.testing import assert_allclose
from properties.checks import EPS, assert_coherent, assert_predicts, standardized
from properties.draws import TAME

import shrinkpath as sp


def assert_exact(X, y, fit, options):
    """The fitted values, which are unique even where β is not."""
    plain = {name: value for name, value in options.items() if name != "penalty_factor"}
    Z, t, scale = standardized(X, y, **plain)
    miss = Z @ ((fit.coef - ExactRidge(X, y, **options).fit(fit.lam)[1]).T * scale).T
    # Rounding X moves the fit by up to ε times the condition number, which λ limits.
    total = options.get("sample_weight", np.ones(len(X))).sum()
    rounding = 1e3 * EPS * np.linalg.norm(Z) * np.sqrt(total / fit.lam)
    assert fit.converged and np.linalg.norm(miss) <= (1e-9 + rounding) * np.linalg.norm(t) + 1e-100


@pytest.mark.cases(100)
def test_fits(draw):
    n, p = draw.size(), draw.size(most=17)
    options = draw.basic_options(n)
    if draw.chance(0.3):
        X, y = draw.regression(n, p, kinds=["gaussian", "heavy tails"])
        options["penalty_factor"] = draw.penalty_factor(p, least=draw.pick(0, 1) if n > 32 else 1)
    else:
        X, y = draw.regression(n, p)
    if draw.chance(0.3):
        y = np.column_stack([y, draw.rng.permutation(y), 0 * y])[:, : draw.pick(1, 2, 3)]
    given = {"X": draw.matrix(X), "y": draw.array(y), **draw.options(options)}
    path = sp.ridge_path(**given, n_lambdas=draw.pick(1, 2, 9))
    for fit in (path.at(path.lambdas[0] * 0.3), sp.ridge(**given, lam=path.lambdas[-1])):
        assert_exact(X, y, fit, options)
    assert_coherent(draw, path)
    assert_predicts(draw, path, X)


@pytest.mark.cases(40)
def test_leaving_out_equals_refits(draw):
    n, p = draw.size(4, 17), draw.size(most=9)
    (X, y), options = draw.regression(n, p, kinds=TAME), draw.basic_options(n, positive=4)
    groups = draw.some(groups=np.arange(n) % draw.pick(2, 3))
    path = sp.ridge_path(draw.matrix(X), draw.array(y), n_lambdas=3, **draw.options(options))
    tuning = sp.loo(path, keep_predictions=True, **draw.options(groups))
    i, w = draw.pick(0, 1, 2), options.get("sample_weight", np.ones(n))
    expected = ExactRidge(X, y, **options).held_out(path.lambdas[i], **groups)
    slack = 1e-7 * np.ptp(np.r_[y, expected]) + 1e-12 * abs(y).max()
    assert_allclose(tuning.predictions[w > 0, i], expected[w > 0], rtol=0, atol=slack)
    total = path.df[i] + options.get("fit_intercept", True)
    assert path.leverage(path.lambdas[i]).sum() == pytest.approx(total, abs=1e-7)
