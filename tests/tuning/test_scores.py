"""Functions, scorers and their names give scikit-learn's values and point the right way."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_score

import shrinkpath as sp

pytestmark = pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")

rng = np.random.default_rng(0)
X = rng.standard_normal((120, 6))
SIGNAL = 2 * X[:, 0] - X[:, 1]
Y = SIGNAL + rng.standard_normal(120)
W = rng.uniform(0.5, 2, 120)
TWO = np.where(Y > 0, "yes", "no")
THREE = np.array(["a", "b", "c"])[np.digitize(Y, [-1, 1])]
COUNTS = rng.poisson(np.exp(SIGNAL / 3))
SURVIVAL = np.column_stack([rng.exponential(np.exp(-SIGNAL)), rng.random(120) < 0.8])
LAMBDAS = [10, 0.03]  # the null model, and a good one


def path_of(family, y, **options):
    return sp.lasso_path(X, y, family=family, lambdas=LAMBDAS, **options)


def pairs_in_order(y, risk):
    first = (y[:, None, 0] < y[:, 0]) & (y[:, None, 1] == 1)
    return np.mean(np.sign(risk[:, None] - risk)[first])


FUNCTIONS = [
    ("gaussian", Y, metrics.r2_score),
    ("gaussian", Y, metrics.mean_squared_error),
    ("gaussian", Y, metrics.max_error),
    ("gaussian", Y, partial(metrics.mean_pinball_loss, alpha=0.9)),
    ("gaussian", Y, lambda y, p: -metrics.r2_score(y, p)),
    ("gaussian", Y, lambda y, p: np.mean(abs(y - p) < 1)),
    ("gaussian", (Y > 0) * 1.0, metrics.roc_auc_score),
    ("poisson", COUNTS, metrics.mean_poisson_deviance),
    ("poisson", COUNTS, partial(metrics.d2_tweedie_score, power=1)),
    ("gamma", COUNTS + 0.5, metrics.mean_gamma_deviance),
    ("cox", SURVIVAL, pairs_in_order),
    ("cox", SURVIVAL, lambda y, risk: 1 - pairs_in_order(y, risk)),
    ("binomial", TWO, metrics.roc_auc_score),
    ("binomial", TWO, metrics.average_precision_score),
    ("binomial", TWO, metrics.log_loss),
    ("binomial", TWO, metrics.brier_score_loss),
    ("binomial", TWO, metrics.accuracy_score),
    ("binomial", TWO, metrics.zero_one_loss),
    ("binomial", TWO, metrics.f1_score),
    ("binomial", TWO, metrics.matthews_corrcoef),
    ("binomial", TWO, lambda y, p: np.mean(y == p)),
    ("multinomial", THREE, metrics.log_loss),
    ("multinomial", THREE, metrics.top_k_accuracy_score),
    ("multinomial", THREE, metrics.balanced_accuracy_score),
    ("multinomial", THREE, partial(metrics.roc_auc_score, multi_class="ovr")),
    ("multinomial", THREE, lambda y, p: np.mean(y != p)),
]


@pytest.mark.parametrize(("family", "y", "function"), FUNCTIONS)
def test_a_function_prefers_the_good_model_to_the_null_one(family, y, function):
    lambdas = [10, 0.01] if family == "gaussian" else LAMBDAS
    path = sp.lasso_path(X, y, family=family, lambdas=lambdas)
    assert sp.cross_validate(path, folds=3, score=function).best_index == 1
    assert sp.validate(path, X, y, score=function).best_index == 1


@pytest.mark.parametrize("score", [metrics.r2_score, "r2", "neg_mean_squared_error"])
def test_every_method_picks_the_point_of_least_error(score):
    steps = np.repeat([0.0, 3, 1], 40) + Y - SIGNAL
    for path in (
        sp.ridge_path(X, Y, n_lambdas=8),
        sp.lars_path(X, Y),
        sp.fused_lasso_path(steps, lambdas=[300, 3, 1e-3]),
    ):
        least = sp.cross_validate(path, folds=3)
        chosen = sp.cross_validate(path, folds=3, score=score).best_index
        assert least.score[chosen] == pytest.approx(least.score.min(), rel=1e-3)


@pytest.mark.parametrize(
    "scoring",
    [
        "r2",
        "neg_mean_squared_error",
        "neg_mean_absolute_error",
        metrics.get_scorer("neg_max_error"),
    ],
)
def test_scorers_match_cross_val_score(scoring):
    cv = sp.cross_validate(
        sp.ridge_path(X, Y, lambdas=[500, 2], standardize=False), folds=KFold(3), score=scoring
    )
    peers = [cross_val_score(Ridge(a), X, Y, cv=KFold(3), scoring=scoring) for a in (500, 2)]
    assert_allclose(cv.fold_scores.T, peers)
    assert cv.best_index == 1


@pytest.mark.parametrize(
    ("family", "y", "names"),
    [
        ("binomial", TWO, ["roc_auc"]),
        ("binomial", 1 + (Y > 0), ["f1", "average_precision"]),
        ("multinomial", Y > 0, ["roc_auc", "f1", "neg_brier_score"]),
        ("binomial", Y > 0, ["neg_brier_score"]),
        ("multinomial", THREE, ["f1_macro", "roc_auc_ovr", "neg_brier_score"]),
    ],
)
def test_names_for_classes_match_scikit_learn_with_weights(family, y, names):
    fit = path_of(family, y)[1]
    peer = LogisticRegression().fit(X, y)
    peer.coef_, peer.intercept_ = np.atleast_2d(fit.coef.T), np.atleast_1d(fit.intercept)
    if len(peer.coef_) == 2:
        peer.coef_, peer.intercept_ = np.diff(peer.coef_, axis=0), np.diff(peer.intercept_)
    for name in [*names, "accuracy", "neg_log_loss"]:
        scorer = metrics.get_scorer(name)
        expected = pytest.approx(scorer(peer, X, y, sample_weight=W))
        assert fit.score(X, y, name, sample_weight=W) == expected
        assert fit.score(X, y, scorer, sample_weight=W) == expected


def test_the_positive_class_is_the_one_named_or_else_the_second():
    fit = path_of("binomial", TWO)[1]
    f1 = partial(metrics.f1_score, TWO, fit.predict(X, kind="class"))
    assert fit.score(X, TWO, "f1") == fit.score(X, TWO, metrics.f1_score) == f1(pos_label="yes")
    assert fit.score(X, TWO, partial(metrics.f1_score, pos_label="no")) == f1(pos_label="no")
    scorer = metrics.make_scorer(metrics.f1_score, pos_label="no")
    assert fit.score(X, TWO, scorer) == f1(pos_label="no")


def test_the_name_of_a_deviance_is_not_replaced_by_the_family_s_own():
    y = COUNTS + 0.5
    fit = path_of("gamma", y)[1]
    for name in ("poisson", "gamma"):
        expected = -getattr(metrics, f"mean_{name}_deviance")(y, fit.predict(X))
        assert fit.score(X, y, f"neg_mean_{name}_deviance") == pytest.approx(expected)


def test_folds_without_a_score_of_their_own_are_pooled():
    path = sp.ridge_path(X[:12], Y[:12], lambdas=[1e3, 1])
    cv = sp.cross_validate(path, folds=12, score="r2", keep_predictions=True)
    assert "pooled" in cv.criterion
    assert_allclose(cv.score, [metrics.r2_score(Y[:12], one) for one in cv.predictions.T])


def test_each_target_is_tuned_by_a_function_of_one_target():
    path = sp.ridge_path(X, np.column_stack([Y, -Y]), lambdas=[1e4, 1])
    cv = sp.cross_validate(path, score=lambda y, p: stats.linregress(y, p).slope, per_target=True)
    assert cv.best_index.tolist() == [1, 1]
    assert f"{cv.score.max():.3f}"[:4] in str(cv)


def test_moments_take_the_negated_squared_error():
    path = sp.lasso_path(sp.Moments().update(X, Y, fold=np.arange(120) % 3), lambdas=LAMBDAS)
    cv = sp.cross_validate(path, score="neg_mean_squared_error")
    assert_allclose(cv.score, -sp.cross_validate(path).score)
    assert cv.best_index == 1


@pytest.mark.parametrize(
    ("family", "y", "score", "message"),
    [
        ("gaussian", Y, lambda y, p, sample_weight: 1.0, "whether larger is better"),
        ("gaussian", Y, lambda y, p, sample_weight: np.mean(y - p), "whether larger is better"),
        ("gaussian", Y, lambda y, p: np.mean((y - p) ** 2), "must take sample_weight"),
        ("gaussian", Y, metrics.accuracy_score, "'accuracy_score' cannot score this gaussian"),
        ("gaussian", Y, lambda model, X, y, **_: model.coef_.sum(), "only predicts"),
        ("gaussian", Y, "r3", "must be one of 'deviance'"),
        ("multinomial", THREE, metrics.f1_score, "another average setting"),
        ("cox", SURVIVAL, "r2", "must be one of 'deviance', 'cindex'"),
    ],
)
def test_an_unusable_score_is_refused_with_the_cause(family, y, score, message):
    with pytest.raises(ValueError, match=message):
        sp.cross_validate(path_of(family, y, sample_weight=W), score=score)


def test_a_fit_is_scored_by_a_function_that_has_no_direction():
    fit = path_of("gaussian", Y)[1]
    assert fit.score(X, Y + 1, lambda y, p: np.mean(y - p)) == pytest.approx(1)
