"""The automatic grid holds the best model."""

import warnings

import numpy as np
import pytest
from scipy import special

import shrinkpath as sp


@pytest.mark.parametrize("factor", [1, 0, 1e-6])
@pytest.mark.parametrize("level", [9, 14])
def test_large_counts_with_the_population_as_a_column(level, factor, rng):
    X = rng.normal(size=(5000, 21))
    y = rng.poisson(np.exp(level + X[:, 0] + 0.02 * X[:, 1:4].sum(axis=1)))
    path = sp.lasso_path(X, y, family="poisson", penalty_factor=np.r_[factor, np.ones(20)])
    assert len(path) == 100 and path.converged.all()
    assert sp.cross_validate(path, folds=3).score.min() < 1.1


def test_proportions_of_many_trials_are_not_separation(rng):
    X = rng.normal(size=(400, 6))
    chance = special.expit(2 * X[:, 0] + 0.02 * X[:, 1])
    path = sp.lasso_path(X, rng.binomial(10**7, chance) / 10**7, family="binomial")
    assert path.stop_reason is None
    assert sp.cross_validate(path).best.coef[1] == pytest.approx(0.02, abs=1e-3)


@pytest.mark.parametrize("n_slight", [2, 15])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("shape", [(400, 20), (100, 200)])
def test_ordinary_features_enter_after_those_with_a_tiny_factor(shape, family, n_slight, rng):
    X = rng.normal(size=shape)
    y = X[:, 0] + rng.logistic(size=len(X))
    factor = np.where(np.arange(shape[1]) < n_slight, 1e-6, 1)
    path = sp.lasso_path(
        X, y > 0 if family == "binomial" else y, family=family, penalty_factor=factor
    )
    assert np.count_nonzero(path.coef[-1, n_slight:]) >= 3


CASES = {
    "dominant column": (1e5, 1, {}),
    "large y in an elastic net": (1, 1e6, {"l1_ratio": 0.5}),
    "little noise": (1, 1, {}),
    "unequal units": (1, 1, {"standardize": False}),
    "groups": (1e5, 1, {"feature_groups": None}),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("shape", [(300, 20), (100, 300)])
def test_no_longer_grid_finds_a_much_better_model(shape, case, rng):
    first, unit, options = CASES[case]
    n, p = shape
    X = rng.normal(size=(2 * n, p))
    noise = rng.normal(size=2 * n) * (1e-4 if case == "little noise" else 1)
    y = unit * (first * X[:, 0] + X[:, 1] - X[:, 2] + noise)
    if case == "unequal units":
        X[:, 0] *= 1e6
    if case == "groups":
        options = {"feature_groups": np.arange(p) // 2}

    def least_error(**grid):
        path = sp.lasso_path(X[:n], y[:n], **options, **grid)
        return ((path.predict(X[n:]) - y[n:, None]) ** 2).mean(axis=0).min()

    assert least_error() <= 1.1 * least_error(lambda_min_ratio=1e-10, n_lambdas=150)


def test_a_given_ratio_is_kept_and_moments_get_the_grid_of_rows(rng):
    X = rng.normal(size=(200, 5))
    y = 1e5 * X[:, 0] + X[:, 1] + rng.normal(size=200)
    given = sp.lasso_path(X, y, lambda_min_ratio=1e-4)
    assert given.lambdas[-1] / given.lambdas[0] == pytest.approx(1e-4)
    moments = sp.Moments()
    moments.update(X, y)
    assert sp.lasso_path(moments).lambdas == pytest.approx(sp.lasso_path(X, y).lambdas)


def test_counts_that_are_nearly_interpolated_end_the_grid(rng):
    X = rng.normal(size=(30, 100))
    path = sp.lasso_path(X, rng.poisson(20, 30), family="poisson", lambda_min_ratio=1e-6)
    assert "99.9% of the deviance" in path.stop_reason and path.n_nonzero[-1] >= 15


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_grid_reaches_the_signal_in_a_raw_quartic(family, rng):
    year = rng.uniform(1990, 2020, 500)
    t, powers = (year - 2005) / 15, np.arange(1, 5)
    curve = 8 * t**4 - 8 * t**2 + t + 2
    y = curve + rng.normal(size=500) / 2 if family == "gaussian" else rng.poisson(np.exp(curve))
    raw = sp.lasso_path(year[:, None] ** powers, y, family=family, n_lambdas=20)
    sound = sp.lasso(t[:, None] ** powers, y, 0, family=family)
    assert raw.converged.all()
    assert raw.deviance_ratio[-1] == pytest.approx(sound.deviance_ratio, abs=1e-3)


@pytest.mark.parametrize(("n", "l1_ratio"), [(215, 1), (80, 1), (215, 0.5), (215, 0)])
def test_the_grid_follows_spectra_past_their_plateau(n, l1_ratio, load):
    meats = load("meats.npz")
    X, fat = meats["X"][:n], meats["y"][:n, 1]
    path = sp.lasso_path(X, fat, l1_ratio=l1_ratio, n_lambdas=40)
    with warnings.catch_warnings(action="ignore", category=sp.GridWarning):
        assert sp.cross_validate(path).score.min() < 6.5  # 8 to 14 on the usual grid


def test_a_weak_direction_of_collinear_columns_is_reached(rng):
    strong, weak = rng.normal(size=(2, 160, 1))
    X = strong + 1e-3 * weak * rng.normal(size=100) + 1e-6 * rng.normal(size=(160, 100))
    y = (3 * strong + weak)[:, 0] + 0.3 * rng.normal(size=160)
    path = sp.lasso_path(X[:80], y[:80])
    assert ((path.predict(X[80:]) - y[80:, None]) ** 2).mean(axis=0).min() < 0.2


def test_wide_data_with_one_column_in_far_larger_units(rng):
    X = rng.normal(size=(100, 400))
    y = X[:, 0] + X[:, 1] - X[:, 2] + rng.normal(size=100)
    X[:, 0] *= 1e6
    best = sp.cross_validate(sp.lasso_path(X, y, standardize=False)).best
    assert best.coef[1] > 0.4 and best.coef[2] < -0.4


def test_the_best_point_for_large_counts_is_inside_the_grid(rng):
    X = rng.normal(size=(5000, 21))
    y = rng.poisson(np.exp(9 + 1.5 * X[:, 0] + 0.02 * X[:, 1:4].sum(axis=1)))
    assert not sp.cross_validate(sp.lasso_path(X, y, family="poisson"), folds=3).at_grid_end


def test_moments_of_spectra_stop_above_the_digits_that_they_lack(load):
    meats = load("meats.npz")
    path = sp.lasso_path(sp.Moments().update(meats["X"], meats["y"][:, 1]))
    assert path.converged.all() and path.lambdas[-1] < 2e-5 * path.lambdas[0]
