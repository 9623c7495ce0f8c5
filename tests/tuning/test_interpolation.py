"""Near interpolation or separation, the criteria still choose a model that predicts new rows."""

from functools import partial

import numpy as np
import pytest
from scipy import special

import shrinkpath as sp

pytestmark = pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")
aic = partial(sp.information_criterion, kind="aic")


def draw(seed, n_features, n_true, noise=1.0, family="gaussian"):
    """100 rows to train on, then 400 to test."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((500, n_features))
    eta = X[:, :n_true].sum(axis=1) / np.sqrt(n_true)
    return X, {
        "gaussian": eta + noise * rng.standard_normal(500),
        "binomial": rng.random(500) < special.expit(1.7 * eta),
        "multinomial": (np.outer(eta, [-1.7, 0, 1.7]) + rng.gumbel(size=(500, 3))).argmax(axis=1),
        "poisson": rng.poisson(np.exp(eta - 1)),
        "cox": np.column_stack([rng.exponential(np.exp(-eta)), rng.random(500) < 0.6]),
    }[family]


def regret(tuning, X, y):
    errors = sp.validate(tuning.path, X[100:], y[100:]).score
    return errors[tuning.best_index] / errors.min()


@pytest.mark.parametrize("method", [sp.lasso_path, sp.lars_path])
@pytest.mark.parametrize("seed", range(4))
def test_gcv_on_wide_data_with_one_true_feature(method, seed):
    X, y = draw(seed, 1000, 1)
    tuning = sp.gcv(method(X[:100], y[:100]))
    assert tuning.best.df < 50 and regret(tuning, X, y) < 1.25
    is_least = tuning.best_index == tuning.score.argmin()
    assert tuning.criterion == ("GCV" if is_least else "GCV short of interpolation")


@pytest.mark.parametrize("method", [sp.lars_path, sp.ridge_path])
@pytest.mark.parametrize(("criterion", "n_features"), [(sp.gcv, 100), (aic, 96)])
def test_nearly_square_data(method, criterion, n_features):
    for seed in range(10):
        X, y = draw(seed, n_features, 5)
        assert regret(criterion(method(X[:100], y[:100])), X, y) < 2


@pytest.mark.parametrize(
    ("family", "criterion", "n_features"),
    [
        ("binomial", sp.gcv, 300),
        ("binomial", aic, 40),
        ("multinomial", aic, 40),
        ("poisson", sp.gcv, 300),
        ("cox", aic, 300),
    ],
)
def test_near_separation(family, criterion, n_features):
    for seed in range(3):
        X, y = draw(seed, n_features, 3, family=family)
        path = sp.lasso_path(X[:100], y[:100], family=family, n_lambdas=25)
        assert regret(criterion(path), X, y) < 1.25


@pytest.mark.parametrize("criterion", [sp.gcv, partial(aic, variance=1e-4)])
@pytest.mark.parametrize(("n_features", "n_true"), [(80, 80), (120, 50)])
def test_a_large_model_still_wins_if_it_is_clearly_right(criterion, n_features, n_true):
    X, y = draw(0, n_features, n_true, noise=0.01)
    tuning = criterion(sp.lars_path(X[:100], y[:100]))
    assert tuning.best.df > 50 and regret(tuning, X, y) < 1.5


def test_each_target_of_a_square_ridge(rng):
    X = rng.standard_normal((60, 60))
    targets = X[:, :40] + rng.standard_normal((60, 40))
    together = sp.gcv(sp.ridge_path(X, targets), per_target=True)
    paths = (sp.ridge_path(X, one, lambdas=together.lambdas) for one in targets.T)
    assert together.best_index.tolist() == [sp.gcv(path).best_index for path in paths]


@pytest.mark.parametrize("method", [sp.fused_lasso_path, sp.trend_filter_path])
def test_gcv_does_not_return_a_noisy_signal_as_it_is(method, rng):
    truth = np.repeat([0.0, 2, 1], 30)
    for noise in rng.standard_normal((5, 90)):
        path = method(truth + noise, lambdas=np.geomspace(100, 1e-4, 60))
        assert np.mean((sp.gcv(path).best.coef - truth) ** 2) < 0.6


def test_a_path_of_large_models_only_has_a_best_point():
    X, y = draw(0, 300, 1)
    assert sp.gcv(sp.lasso_path(X[:100], y[:100], lambdas=[0.02, 0.001])).best_index == 0


def test_gcv_of_a_refit_on_wide_data_stays_below_half_the_rows():
    for seed in range(8):
        X, y = draw(seed, 1000, 1)
        assert sp.gcv(sp.relax(sp.lasso_path(X[:100], y[:100]))).best.df < 50


def test_gcv_of_a_refit_on_wide_data_does_not_collect_noise_features():
    sizes = []
    for seed in range(6):
        X, y = draw(seed, 1000, 2)
        sizes.append(sp.gcv(sp.relax(sp.lasso_path(X[:100], y[:100]))).best.df)
    assert 2 <= np.median(sizes) <= 5
