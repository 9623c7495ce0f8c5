"""Cross-validation equals refitting on copies of the training rows."""

import numpy as np
import pytest
from lasso_cases import regression
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection

import shrinkpath as sp

pytestmark = pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")


@pytest.fixture(params=[(400, 6), (50, 6), (40, 70)], ids=["merged moments", "tall", "wide"])
def data(request, rng):
    return regression(rng, *request.param, 0.3, noise=4)


def refit(X, y, lambdas, pairs, sample_weight=None, offset=None, **options):
    """Each fold's weighted mean squared error and weight, and every held-out prediction."""
    w = np.ones(len(y)) if sample_weight is None else sample_weight
    offset = np.zeros(len(y)) if offset is None else offset
    errors, predictions = [], np.full((len(y), len(lambdas)), np.nan)
    for train, test in pairs:
        path = sp.lasso_path(
            X[train],
            y[train],
            lambdas=lambdas,
            sample_weight=w[train],
            offset=offset[train],
            **options,
        )
        predictions[test] = X[test] @ path.coef.T + path.intercept + offset[test, None]
        errors.append(w[test] @ (y[test, None] - predictions[test]) ** 2 / w[test].sum())
    return np.array(errors), np.array([w[test].sum() for _, test in pairs]), predictions


def pairs_of(labels):
    return [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in np.unique(labels)]


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "case",
    ["plain", "weights and offset", "no intercept", "outlier", "constant column", "constant y"],
)
def test_equals_real_refits(data, hold, case, rng):
    X, y = data
    n, options = len(y), {}
    labels = np.arange(n) % 4
    if case == "weights and offset":
        options = {"sample_weight": rng.integers(0, 4, n) * 0.3, "offset": rng.normal(size=n)}
    elif case == "no intercept":
        options = {"fit_intercept": False, "standardize": False, "l1_ratio": 0.5}
    elif case == "outlier":
        X[0, 1] = y[1] = 1e8
    elif case == "constant column":
        X[labels != 2, 0] = 0.1
    elif case == "constant y":
        y[labels != 2] = 0.1
    path = sp.lasso_path(hold(X), y, lambdas=np.geomspace(3, 0.1, 8), **options)
    errors, weights, predictions = refit(X, y, path.lambdas, pairs_of(labels), **options)

    cv = sp.cross_validate(path, folds=labels)
    assert_allclose(cv.fold_scores, errors, rtol=1e-6)
    mean = weights @ errors / weights.sum()
    assert_allclose(cv.score, mean, rtol=1e-6)
    assert_allclose(cv.se, np.sqrt(weights @ (errors - mean) ** 2 / weights.sum() / 3), rtol=1e-5)
    kept = sp.cross_validate(path, folds=labels, keep_predictions=True)
    assert_allclose(kept.predictions, predictions, rtol=1e-6, atol=1e-6 * np.abs(y).max())


def test_a_perfect_fit_keeps_its_tiny_error(rng):
    X, y = regression(rng, 400, 6, noise=0)
    path = sp.lasso_path(X, y, lambdas=[1e-3, 1e-9])
    labels = np.arange(400) % 4
    expected = refit(X, y, path.lambdas, pairs_of(labels))[0]
    assert_allclose(sp.cross_validate(path, folds=labels).fold_scores, expected, rtol=1e-3)


def test_every_form_of_folds_agrees(data):
    X, y = data
    path = sp.lasso_path(X, y, n_lambdas=10)
    splitter = model_selection.KFold(5)
    labels = np.arange(len(y)) * 5 // len(y)
    expected = sp.cross_validate(path, folds=labels).fold_scores
    masks = [(labels != k, labels == k) for k in range(5)]
    for folds in (splitter, splitter.split(X), masks, [f"fold {k}" for k in labels]):
        assert_allclose(sp.cross_validate(path, folds=folds).fold_scores, expected)


def test_folds_that_are_no_partition(data, rng):
    X, y = data
    path = sp.lasso_path(X, y, lambdas=[1, 0.5, 0.2])
    drawn = rng.integers(0, len(y), len(y))
    bootstrap = (drawn, np.setdiff1d(np.arange(len(y)), drawn))
    pairs = [*model_selection.TimeSeriesSplit(2).split(X), bootstrap]
    cv = sp.cross_validate(path, folds=pairs, keep_predictions=True)
    errors, _, predictions = refit(X, y, path.lambdas, pairs)
    assert_allclose(cv.fold_scores, errors)
    assert_array_equal(np.isnan(cv.predictions), np.isnan(predictions))


def test_a_count_is_seeded_and_independent_of_threads(data):
    path = sp.lasso_path(*data, n_lambdas=10)
    one, two = (sp.cross_validate(path, n_threads=count) for count in (1, 2))
    assert one.fold_scores.shape == (10, 10)
    assert_allclose(one.fold_scores, two.fold_scores, rtol=1e-12)
    assert not np.allclose(one.score, sp.cross_validate(path, seed=1).score)


def test_groups_stay_together(rng):
    """Each row has a copy, so a fold that split a pair would predict it almost exactly."""
    X, y = (
        np.repeat(values, 2, axis=0) for values in (rng.normal(size=(20, 99)), rng.normal(size=20))
    )
    path = sp.lasso_path(X, y, lambdas=[1e-3])
    groups = np.arange(40) // 2
    assert sp.cross_validate(path, folds=20).score[0] < 0.3 * y.var()
    for folds in (5, model_selection.GroupKFold(5)):
        assert sp.cross_validate(path, folds=folds, groups=groups).score[0] > y.var()


def test_the_chosen_points(data):
    cv = sp.cross_validate(sp.lasso_path(*data))
    best = np.argmin(cv.score)
    assert cv.best.lam == cv.lambdas[best]
    assert cv.one_se.lam == cv.lambdas[cv.score <= cv.score[best] + cv.se[best]].max()
    ax = cv.plot(ax=Figure().subplots())
    assert [line.get_xdata()[0] for line in ax.lines[-2:]] == [cv.best.lam, cv.one_se.lam]
    assert f"{cv.one_se.lam:.5g}" in repr(cv)


def test_ties_go_to_the_larger_lambda(data):
    assert sp.cross_validate(sp.lasso_path(*data, lambdas=[300, 200, 100])).best.lam == 300


def test_a_best_point_at_the_end_is_reported(data):
    with pytest.warns(sp.GridWarning, match="end of the grid"):
        cv = sp.cross_validate(sp.lasso_path(*data, n_lambdas=4, lambda_min_ratio=0.6))
    assert cv.at_grid_end


def test_several_paths_share_the_folds(data):
    paths = [sp.lasso_path(*data, l1_ratio=ratio, n_lambdas=20) for ratio in (0.1, 0.6, 1)]
    alone = [sp.cross_validate(path).score.min() for path in paths]
    together = sp.cross_validate(paths)
    assert together.path is paths[np.argmin(alone)]
    assert together.score.min() == min(alone)


def test_named_and_callable_scores(data):
    X, y = data
    path = sp.lasso_path(X, y, n_lambdas=10)
    mae = sp.cross_validate(path, score="mae", keep_predictions=True)
    assert_allclose(mae.score, np.abs(y[:, None] - mae.predictions).mean(axis=0))
    own = sp.cross_validate(path, score=lambda truth, guess: np.abs(truth - guess).mean())
    assert_allclose(own.score, mae.score)


def test_validate_scores_one_held_out_set(data, rng):
    X, y = data
    path = sp.lasso_path(X[20:], y[20:])
    squares = (y[:20, None] - path.predict(X[:20])) ** 2
    tuning = sp.validate(path, X[:20], y[:20])
    assert_allclose(tuning.score, squares.mean(axis=0))
    assert_allclose(tuning.se, squares.std(axis=0, ddof=1) / np.sqrt(20))
    assert tuning.best.lam == path.lambdas[np.argmin(tuning.score)]
    w = rng.random(20)
    assert_allclose(sp.validate(path, X[:20], y[:20], sample_weight=w).score, w @ squares / w.sum())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"folds": 1}, "folds must be at least 2"),
        ({"folds": 13}, "folds=13 is more than the 12 rows"),
        ({"folds": 2.5}, "folds must be a count"),
        ({"folds": [0, 1]}, "folds must have one value per row"),
        ({"folds": np.zeros(12)}, "fold 0 leaves no weighted rows"),
        ({"folds": [np.nan] + [1] * 11}, "folds must have no missing"),
        ({"folds": [([0, 1], [2]), ([0], [99])]}, "fold 1 must hold row numbers"),
        ({"folds": 3, "groups": np.arange(12) % 2}, "more than the 2 distinct groups"),
        ({"folds": np.arange(12) % 2, "groups": np.arange(12) // 2}, "fold 0 splits"),
        ({"score": "auc"}, "score"),
        ({"score": lambda truth, guess: np.nan}, "whether larger is better"),
        ({"score": lambda model, X, y: -np.inf}, "not finite at any point"),
        ({"seed": -1}, "seed must be at least 0"),
    ],
)
def test_bad_arguments_are_named(arguments, message, rng):
    path = sp.lasso_path(*regression(rng, 12, 3), n_lambdas=3)
    with pytest.raises((TypeError, ValueError), match=message):
        sp.cross_validate(path, **arguments)


def test_only_comparable_paths_are_tuned(rng):
    X, y = regression(rng, 12, 3)
    with pytest.raises(ValueError, match="same y"):
        sp.cross_validate([sp.lasso_path(X, y), sp.lasso_path(X, -y)])
    with pytest.raises(TypeError, match="must be a Path"):
        sp.cross_validate(sp.lasso(X, y, 1))
