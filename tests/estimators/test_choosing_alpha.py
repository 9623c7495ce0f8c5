"""Grids, ties, scores and metadata, against scikit-learn's searches."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn import linear_model, metrics
from sklearn.base import clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import GridSearchCV, KFold, check_cv

from shrinkpath import estimators

pytestmark = pytest.mark.filterwarnings("ignore:the best alpha")

RNG = np.random.default_rng(3)
X = RNG.normal(size=(83, 9)) + RNG.normal(size=(83, 1))
Y = X[:, :4] @ [1.0, -1.0, 0.5, 0.3] + RNG.normal(size=83)
W = RNG.uniform(0.2, 3, 83)
AMOUNTS = np.exp(Y / 3)
SPAM = np.where(Y > 1, "spam", "ham")
GRADES = np.digitize(Y, [-1, 1])
ALPHAS = [0.2, 0.05, 0.01]
ABSOLUTE = metrics.make_scorer(metrics.mean_absolute_error, greater_is_better=False)


def assert_same_choice(name, options, X=X, y=Y, attributes=(), **fit):
    ours = getattr(estimators, name)(**options).fit(X, y, **fit)
    theirs = getattr(linear_model, name)(**options).fit(X, y, **fit)
    for attribute in ("alpha_", "coef_", *attributes):
        expected = getattr(theirs, attribute)
        assert_allclose(getattr(ours, attribute), expected, atol=1e-9, err_msg=attribute)


@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV"])
@pytest.mark.parametrize("count", [1, 5])
def test_eps_may_be_one(name, count):
    assert_same_choice(name, {"eps": 1, "alphas": count}, attributes=["alphas_"])


@pytest.mark.parametrize("name", ["LassoCV", "GLMNetCV", "LogisticNetCV"])
def test_eps_above_one_leaves_no_feature(name):
    model = getattr(estimators, name)(eps=4, alphas=3).fit(X, Y > 0)
    assert_allclose(model.alphas_ / model.alphas_[-1], [4, 2, 1])
    assert not model.coef_.any()


@pytest.mark.parametrize("max_iter", [1, 2, 5, 8])
def test_lars_folds_that_max_iter_ends(max_iter):
    attributes = ["cv_alphas_", "mse_path_"]
    assert_same_choice("LassoLarsCV", {"max_iter": max_iter}, attributes=attributes)


@pytest.mark.parametrize("cv", [None, 3, 7, 10])
@pytest.mark.parametrize("scoring", [None, lambda model, X, y: 0.1])
def test_tied_ridges_go_to_the_first(cv, scoring):
    for alphas in ([3, 0.1, 30, 1, 7], [0.1, 1, 3, 7, 30], [30, 7, 3, 1, 0.1]):
        model = estimators.RidgeCV(alphas, cv=cv, scoring=scoring)
        assert model.fit(X if scoring else 0 * X, Y).alpha_ == alphas[0]
        if cv:
            assert model.set_params(rule="one_se").fit(X if scoring else 0 * X, Y).alpha_ == 30


@pytest.mark.parametrize("name", ["ElasticNetCV", "GLMNetCV", "LogisticNetCV"])
def test_tied_nets_go_to_the_largest_alpha_and_the_first_ratio(name):
    model = getattr(estimators, name)(alphas=np.arange(50.0, 57), l1_ratio=[0.9, 0.5, 1], cv=7)
    model.fit(X, Y > 0)
    assert (model.alpha_, model.l1_ratio_) == (56, 0.9)


def test_a_net_without_l1_term_finds_the_best_ridge():
    model = estimators.ElasticNetCV(l1_ratio=0).fit(X, 100 * Y)
    fine = linear_model.ElasticNetCV(l1_ratio=0, alphas=np.geomspace(1e-3, 10, 60)).fit(X, 100 * Y)
    assert_allclose(model.mse_path_.mean(axis=1).min(), fine.mse_path_.mean(axis=1).min(), 1e-3)


@pytest.mark.parametrize(
    "model",
    [
        estimators.LassoCV(alphas=30),
        estimators.LassoLarsCV(),
        estimators.GLMNetCV(alphas=30),
        estimators.RidgeCV(np.geomspace(0.1, 300, 30)),
        estimators.RidgeCV(np.geomspace(0.1, 300, 10), scoring="r2"),
    ],
)
def test_repeated_folds_do_not_shrink_the_standard_error(model):
    splits = list(KFold(5).split(X))
    once = model.set_params(rule="one_se", cv=splits).fit(X, Y).alpha_
    assert model.set_params(cv=4 * splits).fit(X, Y).alpha_ == pytest.approx(once)
    assert model.set_params(rule="best").fit(X, Y).alpha_ < once


def assert_is_grid_search(model, y, scoring, **fit):
    kind = getattr(estimators, type(model).__name__.removesuffix("CV"))
    shared = {name: value for name, value in model.get_params().items() if hasattr(kind, name)}
    single = kind(**shared)
    if sklearn.get_config()["enable_metadata_routing"]:
        single.set_fit_request(sample_weight=True)
    splits = list(check_cv(4, y, classifier="Logistic" in kind.__name__).split(X, y))
    search = GridSearchCV(single, {"alpha": ALPHAS}, scoring=scoring, cv=splits).fit(X, y, **fit)
    model = clone(model).set_params(alphas=ALPHAS, scoring=scoring, cv=4).fit(X, y, **fit)
    assert_allclose(model.score_path_, search.cv_results_["mean_test_score"], rtol=1e-5)
    assert model.alpha_ == search.best_params_["alpha"]


@pytest.mark.parametrize("weights", [{}, {"sample_weight": W}], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("model", "y", "scoring"),
    [
        (estimators.GLMNetCV(family="gamma"), AMOUNTS, "neg_mean_poisson_deviance"),
        (estimators.GLMNetCV(family="poisson"), AMOUNTS, "neg_mean_poisson_deviance"),
        (estimators.GLMNetCV(family="poisson"), AMOUNTS, "neg_mean_gamma_deviance"),
        (estimators.GLMNetCV(), Y, "neg_mean_squared_error"),
        (estimators.GLMNetCV(), Y, "r2"),
        (estimators.GLMNetCV(), Y, ABSOLUTE),
        (estimators.LogisticNetCV(), Y > 1, "f1"),
        (estimators.LogisticNetCV(), SPAM, "roc_auc"),
        (estimators.LogisticNetCV(), SPAM, "neg_log_loss"),
        (estimators.LogisticNetCV(), SPAM, metrics.make_scorer(metrics.f1_score, pos_label="ham")),
        (estimators.LogisticNetCV(class_weight={"spam": 3}), SPAM, "accuracy"),
        (estimators.LogisticNetCV(class_weight={2: 3}), GRADES, "f1_macro"),
        (estimators.LogisticNetCV(), GRADES, "roc_auc_ovr"),
    ],
)
def test_scoring_gives_what_a_grid_search_gives(model, y, scoring, weights):
    assert_is_grid_search(model, y, scoring, **weights)


@pytest.mark.parametrize("scoring", [None, "mse", metrics.mean_squared_error])
def test_a_loss_is_negated(scoring):
    model = estimators.GLMNetCV(alphas=ALPHAS, scoring="neg_mean_squared_error")
    expected = model.fit(X, Y).score_path_
    assert_allclose(model.set_params(scoring=scoring).fit(X, Y).score_path_, expected)


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def requesting(sample_weight):
    scorer = metrics.make_scorer(metrics.mean_absolute_error, greater_is_better=False)
    return scorer.set_score_request(sample_weight=sample_weight)


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("wish", [True, False, "importance"])
def test_ridge_routes_metadata_to_its_scorer(routing, cv, wish):
    metadata = {"sample_weight": W} | ({"importance": 1 / W} if wish == "importance" else {})
    options = {"cv": cv, "scoring": requesting(wish)}
    assert_same_choice("RidgeCV", options, attributes=["best_score_"], **metadata)


@pytest.mark.parametrize("wish", [True, False])
def test_nets_route_weights_to_their_scorer(routing, wish):
    assert_is_grid_search(estimators.GLMNetCV(), Y, requesting(wish), sample_weight=W)
    assert_is_grid_search(estimators.LogisticNetCV(), GRADES, requesting(wish), sample_weight=W)


@pytest.mark.parametrize("name", ["RidgeCV", "GLMNetCV", "LogisticNetCV"])
def test_a_scorer_must_say_whether_it_wants_weights(routing, name):
    with pytest.raises(UnsetMetadataPassedError):
        getattr(estimators, name)(scoring=requesting(None)).fit(X, GRADES, W)


def test_nets_refuse_other_metadata_for_their_scorer(routing):
    with pytest.raises(ValueError, match="scoring can request no metadata but"):
        estimators.GLMNetCV(scoring=requesting("importance")).fit(X, Y, importance=W)


@pytest.mark.parametrize("name", ["LassoCV", "LassoLarsCV", "GLMNetCV"])
def test_weights_are_routed_to_a_splitter(routing, name):
    seen = []

    class Weighing(KFold):
        def split(self, X, y=None, groups=None, sample_weight=None):
            seen.append(sample_weight)
            return super().split(X, y)

    splitter = Weighing().set_split_request(sample_weight=True)
    getattr(estimators, name)(cv=splitter).fit(X, Y, sample_weight=W)
    assert_allclose(seen, [W])


@pytest.mark.parametrize("name", [name for name in estimators.__all__ if name.endswith("CV")])
@pytest.mark.parametrize("cv", [None, 3])
def test_groups_are_never_ignored(name, cv):
    with pytest.raises(ValueError, match=f"groups would be ignored with cv={cv}"):
        getattr(estimators, name)(cv=cv).fit(X, GRADES, groups=np.arange(len(X)) % 7)
