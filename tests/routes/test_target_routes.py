"""An estimator's targets, solved together from one Gram matrix or each by itself."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimality import violations

import shrinkpath as sp
from shrinkpath._core.routes import trace
from shrinkpath.estimators import ElasticNet, Lasso

TOGETHER, APART = "lasso_targets/together", "lasso_targets/apart"


def targets(rng, p=8):
    X = rng.normal(2, size=(120, p)) * 10.0 ** rng.uniform(-1, 1, p)
    Y = X[:, :4] @ rng.normal(size=(4, 5)) + rng.normal(size=(120, 5))
    return X, Y * [1, 1e-3, 1e3, 1, 0] + [1e6, 0, 0, 0, 4]


@pytest.mark.parametrize("p", [8, 50])
@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
@pytest.mark.parametrize("option", ["standardize", "positive", "fit_intercept", "penalty_factor"])
def test_together_they_get_the_fits_that_they_get_apart(rng, p, l1_ratio, option):
    X, Y = targets(rng, p)
    values = {"fit_intercept": False, "penalty_factor": np.r_[0, np.inf, rng.random(p - 2)]}
    options = {"alpha": 0.1, "l1_ratio": l1_ratio, option: values.get(option, True)}
    weights = rng.integers(3, size=len(X))
    with trace() as taken:
        together = ElasticNet(**options).fit(X, Y, weights)
    assert TOGETHER in taken and APART not in taken
    with trace(APART) as taken:
        apart = ElasticNet(**options).fit(X, Y, weights)
    assert TOGETHER not in taken
    assert_allclose(together.coef_, apart.coef_, rtol=1e-9, atol=1e-12)
    assert_allclose(together.intercept_, apart.intercept_, rtol=1e-9, atol=1e-12)
    for ours, theirs in zip(together.result_, apart.result_, strict=True):
        assert_allclose([ours.df, ours.deviance_ratio], [theirs.df, theirs.deviance_ratio])
        assert ours.converged and ours.lam == 0.1


def test_each_fit_is_optimal_and_can_be_kept(rng, tmp_path):
    X, Y = targets(rng)
    model = Lasso(0.1).fit(X, Y[:, 2:4])
    for fit, y in zip(model.result_, Y.T[2:4], strict=True):
        assert violations(X, y, fit, standardize=False).max() <= 1e-6
        fit.save(tmp_path / "fit")
        for other in (sp.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
            assert np.array_equal(other.predict(X), fit.predict(X)) and other.df == fit.df
    model.coef_[:] = 0
    assert model.result_[0].coef.any()


def test_a_target_that_cross_products_cannot_prove_is_finished_from_the_rows(rng):
    X = np.vander(np.linspace(1, 2, 200), 10)[:, :-1]
    Y = rng.normal(size=(200, 3))
    with trace() as taken:
        model = Lasso(1e-13).fit(X, Y)
    assert {APART, "finishing/qr"} <= taken
    assert_allclose(model.predict(X)[:, 1], Lasso(1e-13).fit(X, Y[:, 1]).predict(X), atol=1e-4)


def test_constraints_keep_the_targets_apart(rng):
    X, Y = targets(rng)
    with trace() as taken:
        model = Lasso(0.1, constraints=(np.ones(8), 1.0)).fit(X, Y[:, 2:4])
    assert TOGETHER not in taken
    assert_allclose(model.coef_.sum(axis=1), 1)
