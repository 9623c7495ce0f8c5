"""Default settings give a useful model, or say that the grid was too short for one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import d2_tweedie_score, roc_auc_score

from shrinkpath import GridWarning, estimators, families, lasso_path

CELLS, BENIGN = load_breast_cancer(return_X_y=True)
NETS = ["LogisticNet", "LogisticNetCV", "GLMNet", "GLMNetCV"]


@pytest.mark.parametrize("name", NETS)
def test_select_from_model_keeps_what_the_lasso_keeps(name):
    X = CELLS / CELLS.std(axis=0)
    selector = SelectFromModel(getattr(estimators, name)()).fit(X, BENIGN)
    assert_array_equal(selector.get_support(), selector.estimator_.coef_.ravel() != 0)


def test_select_from_model_thins_a_ridge():
    selector = SelectFromModel(estimators.LogisticNet(l1_ratio=0)).fit(CELLS, BENIGN)
    assert selector.threshold_ == abs(selector.estimator_.coef_).mean()


@pytest.mark.parametrize("name", NETS)
def test_the_units_of_columns_do_not_matter(name, rng):
    units, model = 10.0 ** rng.integers(-4, 4, 30), getattr(estimators, name)()
    expected = model.fit(CELLS, BENIGN).coef_
    assert_allclose(model.fit(CELLS * units, BENIGN).coef_ * units, expected, rtol=1e-4)


def test_text(load):
    data = load("basehock.npz")
    counts = sparse.csc_array((data["data"], data["indices"], data["indptr"]), data["shape"])
    X, y = TfidfTransformer().fit_transform(counts), data["y"]
    assert estimators.LogisticNet().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9


def test_the_default_alpha_suits_a_rare_class_and_a_small_y(rng):
    X = rng.normal(size=(6000, 10))
    is_rare = rng.random(6000) < special.expit(X[:, 0] - 5.5)
    model = estimators.LogisticNet().fit(X, is_rare)
    assert roc_auc_score(is_rare, model.decision_function(X)) > 0.7
    y = X[:, 0] + 0.3 * rng.normal(size=6000)
    assert estimators.GLMNet().fit(X, y / 1000).score(X, y / 1000) > 0.9
    assert estimators.GLMNet().fit(X, y).alpha_ == 0.01


@pytest.mark.parametrize("l1_ratio", [1, [0.5, 1]])
@pytest.mark.parametrize("name", ["LogisticNetCV", "GLMNetCV"])
def test_an_automatic_grid_reaches_the_best_alpha(name, l1_ratio):
    kind, options = getattr(estimators, name), {"standardize": False, "l1_ratio": l1_ratio}
    model = kind(**options).fit(CELLS, BENIGN)
    fine = kind(alphas=np.geomspace(1e-5, 1, 100), **options).fit(CELLS, BENIGN)
    assert model.score_path_.max() > 1.01 * fine.score_path_.max()
    assert len(model.alphas_) == 100


@pytest.mark.parametrize(
    ("model", "side"),
    [
        (estimators.LogisticNetCV(standardize=False, eps=1e-3), "smaller"),
        (estimators.LogisticNetCV(alphas=[0.2, 0.1]), "smaller"),
        (estimators.LogisticNetCV(alphas=[1e-4, 3e-5]), "larger"),
        (estimators.GLMNetCV(eps=0.1), "smaller"),
    ],
)
def test_the_end_of_a_fixed_grid_is_reported_once(model, side):
    with pytest.warns(GridWarning, match=f"end of the grid.*{side} alphas") as caught:
        model.fit(CELLS, BENIGN)
    assert len(caught) == 1


def test_an_end_with_nothing_beyond_it_is_not_reported(rng):
    X, noise = rng.normal(size=(40, 5)), np.resize([1.0, -1.0], 40)
    X -= np.outer(noise, noise @ X / 40)
    assert not estimators.GLMNetCV(alphas=[3, 0.1, 0.01]).fit(X, noise).coef_.any()
    assert estimators.GLMNetCV(alphas=[0, 1]).fit(X, X[:, 0]).alpha_ == 0


@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV", "GLMNetCV"])
def test_ordinary_features_enter_beside_a_tiny_penalty_factor(name, rng):
    X = rng.normal(size=(300, 10))
    y = X[:, 0] - X[:, 1] + rng.normal(size=300)
    model = getattr(estimators, name)(penalty_factor=np.r_[1e-6, np.ones(9)]).fit(X, y)
    assert_allclose(model.coef_[:2], [1, -1], atol=0.25)


@pytest.mark.parametrize("family", [families.Gaussian, families.Poisson, families.Gamma])
def test_a_family_that_scikit_learn_lacks_is_scored_by_its_own_deviance(family, rng, monkeypatch):
    X = rng.normal(size=(60, 3))
    y = rng.gamma(4, np.exp(X[:, 0]))
    weights = rng.integers(0, 3, 60)
    model = estimators.GLMNet(family=family()).fit(X, y)
    expected = d2_tweedie_score(
        y, model.predict(X), sample_weight=weights, power=family.tweedie_power
    )
    monkeypatch.setattr(family, "tweedie_power", None)
    assert model.score(X, y, weights) == pytest.approx(expected, rel=1e-12)


def test_an_automatic_grid_is_lengthened_while_the_folds_still_gain():
    X, y = load_iris(return_X_y=True)
    first_grid = lasso_path(X, y, family="multinomial", l1_ratio=0).index
    with pytest.warns(GridWarning, match="smaller alphas"):
        fixed = estimators.LogisticNetCV(l1_ratio=0, alphas=first_grid).fit(X, y)
    model = estimators.LogisticNetCV(l1_ratio=0).fit(X, y)
    assert model.alpha_ < first_grid[-1]
    assert -model.score_path_.max() < -0.8 * fixed.score_path_.max()
