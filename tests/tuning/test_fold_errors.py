"""The standard error with repeats, groups and stray classes."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn import model_selection as ms

import shrinkpath as sp

pytestmark = pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")


@pytest.mark.parametrize(
    "splitter",
    [
        ms.RepeatedKFold(n_splits=5, n_repeats=8, random_state=0),
        ms.ShuffleSplit(40, test_size=0.2, random_state=0),
        ms.ShuffleSplit(10, test_size=0.1, random_state=0),
        ms.ShuffleSplit(20, test_size=0.5, random_state=0),
    ],
)
def test_se_is_the_spread_of_the_score_over_fresh_data(rng, splitter):
    """Each target of a ridge path is one data set."""
    X, targets = rng.standard_normal((200, 2)), rng.standard_normal((200, 600))
    cv = sp.cross_validate(
        sp.ridge_path(X, targets, lambdas=[1e9]), folds=splitter, per_target=True
    )
    assert np.sqrt(np.mean(cv.se**2)) == pytest.approx(cv.score.std(), rel=0.1)


@pytest.mark.parametrize(("score", "n_rare"), [("deviance", 30), ("auc", 30), ("auc", 4)])
def test_the_same_folds_again_change_nothing(rng, score, n_rare):
    X, y = rng.standard_normal((80, 3)), np.arange(80) < n_rare
    path = sp.lasso_path(X, y, family="binomial", lambdas=[0.03, 0.01])
    pairs = [(np.arange(80) % 5 != k, np.arange(80) % 5 == k) for k in range(5)]
    once, often = (sp.cross_validate(path, folds=pairs * r, score=score) for r in (1, 6))
    assert_allclose([often.score, often.se], [once.score, once.se])


def test_a_pooled_score_keeps_its_se_over_repeats(rng):
    X = rng.standard_normal((120, 3))
    y = X[:, 0] + 2 * rng.standard_normal(120) > 2.5
    path = sp.lasso_path(X, y, family="binomial", lambdas=[0.01])
    splitters = (ms.RepeatedKFold(n_splits=20, n_repeats=r, random_state=0) for r in (1, 10))
    once, often = (sp.cross_validate(path, folds=folds, score="auc") for folds in splitters)
    assert "pooled" in once.criterion and 0.6 < often.se / once.se < 1.6


def counts_by_fold(X, y, family, marked, **options):
    """How many of the marked rows each fold holds."""
    seen = []

    def spy(y, prediction, sample_weight):
        seen.append(np.rint((sample_weight - 1) * 1e6).astype(int))
        return np.mean(prediction)

    weights = 1 + np.arange(len(X)) / 1e6  # They carry the row numbers.
    path = sp.lasso_path(X, y, family=family, lambdas=[9.0], sample_weight=weights)
    scorer = metrics.make_scorer(spy, response_method=("predict_proba", "predict"))
    cv = sp.cross_validate(path, score=scorer, n_threads=1, **options)
    return np.array([marked[rows].sum(axis=0) for rows in seen[-len(cv.fold_scores) :]])


@pytest.mark.parametrize("family", ["binomial", "multinomial", "cox"])
@pytest.mark.parametrize("seed", range(3))
def test_groups_share_out_the_rare_rows(family, seed):
    rng = np.random.default_rng(seed)
    X, groups = rng.standard_normal((600, 2)), rng.integers(150, size=600)
    shares = [0.9, 0.05, 0.05] if family == "multinomial" else [0.9, 0.1]
    labels = rng.choice(len(shares), 600, p=shares)
    y = np.column_stack([rng.random(600), labels]) if family == "cox" else labels
    counts = counts_by_fold(X, y, family, np.eye(len(shares))[labels], groups=groups, seed=seed)
    assert_array_equal(counts.sum(axis=0), np.bincount(labels))
    assert len(counts) == 10 and np.ptp(counts[:, 1:], axis=0).max() <= 1
    assert np.ptp(counts.sum(axis=1)) <= 4


@pytest.mark.parametrize("n_groups", [4, 5, 9])
def test_few_groups_of_one_class_each_fill_every_fold(rng, n_groups):
    groups = np.repeat(np.arange(n_groups), 3 * np.arange(1, n_groups + 1))
    path = sp.lasso_path(rng.random((len(groups), 2)), groups % 2, family="binomial", lambdas=[1])
    assert len(sp.cross_validate(path, folds=4, groups=groups).fold_scores) == 4


@pytest.mark.parametrize("n_stray", [1, 4])
@pytest.mark.parametrize("score", ["deviance", "neg_log_loss", metrics.log_loss])
def test_a_class_that_one_fold_holds_leaves_se_alone(rng, score, n_stray):
    X, labels = rng.standard_normal((300, 8)), np.arange(300) % 5
    y = (1.5 * X[:, :3] + rng.gumbel(size=(300, 3))).argmax(axis=1)
    stray = (labels == 0) & (np.arange(300) < 5 * n_stray)
    y[stray] = 3
    options = {"family": "multinomial", "lambdas": np.geomspace(0.2, 0.005, 12)}
    found, clean = (
        sp.cross_validate(
            sp.lasso_path(X[kept], y[kept], **options), folds=labels[kept], score=score
        )
        for kept in (np.ones(300, bool), ~stray)
    )
    assert_allclose(found.se, clean.se, rtol=0.7 if n_stray > 1 else 0.3)
    assert abs(found.one_se_index - clean.one_se_index) <= 1


def test_a_stray_row_counts_as_an_error_but_has_no_deviance(rng):
    X, y = rng.standard_normal((31, 2)), np.r_[2, np.arange(30) % 2]
    path = sp.lasso_path(X, y, family="multinomial", lambdas=[0.05])
    for folds in (3, 31):
        cv = sp.cross_validate(path, folds=folds, keep_predictions=True)
        chances = cv.predictions[:, 0]
        assert cv.score[0] == pytest.approx(-2 * np.log(chances[np.arange(31), y])[1:].mean())
        error = sp.cross_validate(path, folds=folds, score="error").score[0]
        assert error == pytest.approx(np.mean(chances.argmax(axis=1) != y))


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_an_early_split_without_positives_leaves_se_alone(rng, family):
    X, y = rng.standard_normal((300, 2)), (rng.random(300) < 0.3) & (np.arange(300) >= 50)
    path = sp.lasso_path(X, y * 1, family=family, lambdas=[0.1])
    assert sp.cross_validate(path, folds=ms.TimeSeriesSplit(5)).se[0] < 0.3


def test_paths_whose_losses_differ_by_a_parameter_share_no_deviance(rng):
    X = rng.standard_normal((40, 3))
    y = sp.censored(rng.integers(1, 5, 40), np.ones(40))
    efron, breslow = (
        sp.lasso_path(X, y, family=sp.families.Cox(ties), n_lambdas=3)
        for ties in ("efron", "breslow")
    )
    assert not np.allclose(sp.cross_validate(efron).score, sp.cross_validate(breslow).score)
    for tune in (sp.cross_validate, lambda paths, **options: sp.validate(paths, X, y, **options)):
        with pytest.raises(ValueError, match="deviances cannot be compared"):
            tune([efron, breslow])
        with warnings.catch_warnings(action="ignore", category=sp.GridWarning):
            assert "cindex" in tune([efron, breslow], score="cindex").criterion
