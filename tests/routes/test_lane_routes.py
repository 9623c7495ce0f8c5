"""Paths that are solved eight λ at a time, checked in plain NumPy and against single λ."""

import numpy as np
import pytest
from glm_cases import simulate
from optimality import assert_optimal
from scipy import sparse

import shrinkpath as sp
from shrinkpath._core.routes import trace

GRID = {"n_lambdas": 21, "lambda_min_ratio": 1e-3}  # The last lanes repeat a λ.
LANES = "lambdas/in_lanes"
SINGLY = "lambdas/singly"
ROWS = "lasso_data/rows"
BY_COLUMNS = "lanes/by_columns"


@pytest.fixture(params=["lanes/by_rows", BY_COLUMNS])
def way(request):
    return request.param


def draw(family, n=700, p=40, density=0.1, seed=0):
    rng = np.random.default_rng(seed)
    X = sparse.random_array((n, p), density=density, format="csc", random_state=rng)
    eta = X @ rng.normal(size=p) / np.sqrt(p * density)
    y = eta + rng.normal(size=n) if family == "gaussian" else simulate(rng, family, eta)
    return X, y


def in_lanes(way, X, y, **options):
    """The path, of which the lanes must prove every point after the first."""
    with trace(LANES, ROWS, way) as taken:
        path = sp.lasso_path(X, y, **(options if "lambdas" in options else GRID | options))
    assert {LANES, way} <= taken and SINGLY not in taken
    return path


def singly(X, y, **options):
    with trace(SINGLY) as taken:
        path = sp.lasso_path(X, y, **options)
    assert LANES not in taken
    return path


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "gamma"])
def test_lanes_are_optimal_with_any_options(way, family, seed):
    rng = np.random.default_rng(seed)
    n, p = rng.choice([300, 512, 1025]), rng.choice([1, 9, 40])
    X, y = draw(family, n, p, 0.2, seed)
    X = X.toarray() * 10.0 ** rng.integers(-1, 2, p)
    if p > 1:
        X[:, 1:5] = np.column_stack([np.ones(n), np.zeros(n), X[:, 5], 3 + rng.normal(size=n)])
    choices = {
        "l1_ratio": rng.choice([0.5, 0.05]),
        "standardize": False,
        "fit_intercept": False,
        "sample_weight": rng.integers(0, 4, n),
        "offset": rng.normal(0, 0.3, n),
        "penalty_factor": np.r_[float(p == 1), rng.choice([0.1, 1, 5, np.inf], p - 1)],
    }
    options = {name: value for name, value in choices.items() if rng.random() < 0.4}
    X = sparse.csc_array(X)
    assert_optimal(X, y, in_lanes(way, X, y, family=family, **options), family, 1e-6, **options)


@pytest.mark.parametrize(
    ("family", "like"),
    [
        ("gaussian", "gaussian"),
        ("huber", "gaussian"),
        (sp.families.Binomial("probit"), "binomial"),
        (sp.families.Binomial("cloglog"), "binomial"),
        (sp.families.Tweedie(1.5), "poisson"),
        (sp.families.NegativeBinomial(2.0), "poisson"),
    ],
    ids=str,
)
def test_lanes_give_the_results_of_single_lambdas(way, family, like):
    X, y = draw(like)
    path, other = in_lanes(way, X, y, family=family), singly(X, y, family=family, **GRID)
    np.testing.assert_allclose(path.coef, other.coef, atol=1e-5)
    np.testing.assert_allclose(path.intercept, other.intercept, atol=1e-5)
    np.testing.assert_allclose(path.deviance_ratio, other.deviance_ratio, atol=1e-6)
    np.testing.assert_array_equal(path.df, other.df)


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_units_beyond_float32_change_nothing(way, unit):
    X, y = draw("gaussian")
    np.testing.assert_allclose(
        in_lanes(way, X, y * unit).coef / unit, in_lanes(way, X, y).coef, atol=1e-5
    )


def test_rows_of_very_different_lengths(way):
    X, y = draw("poisson", 601, 200, 0.02)
    X = X.toarray()
    X[:7] = np.random.default_rng(1).random((7, 200)) * (np.arange(200) < 130 + 10 * np.c_[:7])
    X[7:20] = 0
    X = sparse.csc_array(X)
    with trace(LANES, ROWS, way) as taken:
        path = sp.lasso_path(X, y, family="poisson", **GRID)
    assert_optimal(X, y, path, "poisson")
    # The long rows correlate the columns. Rounding then decides if sweeps hand some λ back.
    assert way in taken and (way == "lanes/by_columns" or SINGLY not in taken)


def test_a_tight_tolerance_is_met(way):
    X, y = draw("binomial")
    assert_optimal(X, y, in_lanes(way, X, y, family="binomial", tol=1e-9), "binomial", 1e-9)


def test_the_driver_goes_on_to_zero(way):
    X, y = draw("gaussian")
    path = in_lanes(way, X, y, lambdas=np.r_[np.geomspace(0.1, 1e-3, 12), 0])
    ones = np.ones((len(y), 1))
    expected = np.linalg.lstsq(np.hstack([X.toarray(), ones]), y, rcond=None)[0]
    np.testing.assert_allclose(path.coef[-1], expected[:-1], atol=1e-10)


def test_limits_and_the_automatic_grid_end_a_path_where_they_would_singly(way):
    X, y = draw("gaussian")
    signal = X @ np.arange(40.0)
    cases = [
        (y, {"max_nonzero": 20}),
        (signal + 1e-3 * y, {}),
        (signal > np.median(signal), {"family": "binomial", "lambda_min_ratio": 1e-6}),
    ]
    for response, options in cases:
        with trace(LANES, ROWS, way) as taken:
            path = sp.lasso_path(X, response, **options)
        assert LANES in taken and path.converged.all()
        np.testing.assert_allclose(path.lambdas, singly(X, response, **options).lambdas)


def test_dependent_columns_are_not_counted_as_free(way):
    X, y = draw("gaussian")
    X = X.toarray()
    X[:, 0] = (X[:, 1] + X[:, 2]) / 2  # With like signs, the lasso is free to use all three.
    y = y + 5 * X[:, 0]
    path = in_lanes(way, sparse.csc_array(X), y, standardize=False)
    ranks = [np.linalg.matrix_rank(X[:, coef != 0]) if coef.any() else 0 for coef in path.coef]
    assert (ranks < np.count_nonzero(path.coef, axis=1)).any()
    np.testing.assert_array_equal(path.df, ranks)


@pytest.mark.parametrize(
    "options",
    [
        {"bounds": (0, np.inf)},
        {"constraints": (np.ones((1, 40)), [0.0])},
        {"penalty": "mcp"},
        {"feature_groups": np.arange(40) // 2},
        {"l1_ratio": 0},
    ],
    ids=lambda options: next(iter(options)),
)
def test_other_problems_decline_the_lanes(options):
    with trace(LANES, ROWS) as taken:
        path = sp.lasso_path(*draw("gaussian"), **GRID, **options)
    assert LANES not in taken and path.converged.all()


def with_near_copies(X):
    half = X[:, : X.shape[1] // 2]
    near = half.copy()
    near.data += 0.01 * np.random.default_rng(1).normal(size=near.nnz)
    return sparse.hstack([half, near], format="csc")


def test_the_driver_takes_over_on_correlated_columns():
    X, y = draw("binomial", 1500, 300, 0.03)
    X = with_near_copies(X)
    with trace() as taken:
        path = sp.lasso_path(X, y, family="binomial", n_lambdas=40, lambda_min_ratio=1e-3)
    assert {LANES, SINGLY} <= taken
    assert_optimal(X, y, path, "binomial")


def test_gaussian_data_skips_the_gram_matrix_unless_its_columns_are_correlated():
    X, y = draw("gaussian", 8000, 1200, 0.003)
    with trace() as taken:
        path = sp.lasso_path(X, y)
    assert LANES in taken and "lasso_data/gram" not in taken
    with trace("lasso_data/gram"):
        exact = sp.lasso_path(X, y)
    np.testing.assert_allclose(path.coef, exact.coef, atol=1e-5)
    np.testing.assert_array_equal(path.df, np.count_nonzero(path.coef, axis=1))
    np.testing.assert_allclose(sp.relax(path).coef[-1], sp.relax(exact).coef[-1], atol=1e-8)
    with trace() as taken:
        sp.lasso_path(with_near_copies(X), y)
    assert "lasso_data/gram" in taken and LANES not in taken


def test_folds_in_lanes_score_as_they_do_singly():
    X, y = draw("binomial")
    scores = []
    for route in (LANES, SINGLY):
        with trace(route):
            path = sp.lasso_path(X, y, family="binomial", **GRID)
        with trace(route) as taken:
            scores.append(sp.cross_validate(path, folds=np.arange(len(y)) % 3).score)
        assert route in taken
    np.testing.assert_allclose(*scores, rtol=1e-6)


def with_factors(X, levels):
    rng = np.random.default_rng(1)
    indicators = np.hstack([np.eye(k)[rng.integers(k, size=X.shape[0])] for k in levels])
    effect = indicators @ np.arange(sum(levels))
    return sparse.hstack([X, sparse.csc_array(indicators)], format="csc"), effect


@pytest.mark.parametrize("n", [3000, 20000])
def test_df_is_the_rank_where_all_indicators_of_a_factor_are_active(n):
    X, y = draw("gaussian", n, 20)
    X, effect = with_factors(X, [2, 2, 4])
    with trace(LANES, ROWS):
        path = sp.lasso_path(X, y + effect / 3, **GRID)
    active = X[:, path[-1].support].toarray()
    assert path[-1].n_nonzero > path[-1].df == np.linalg.matrix_rank(active - active.mean(axis=0))


@pytest.mark.parametrize(("family", "l1_ratio"), [("gaussian", 0.9), ("poisson", 1)])
def test_a_large_support_on_wide_data_goes_by_columns(family, l1_ratio):
    X, y = draw(family, 1500, 4000, 0.003)
    X = sparse.hstack([X, X[:, :300]], format="csc")  # Text has many such copies.
    with trace() as taken:
        path = sp.lasso_path(X, y, family=family, l1_ratio=l1_ratio)
    assert BY_COLUMNS in taken
    assert_optimal(X, y, path, family, 1e-6, l1_ratio=l1_ratio)


def test_more_columns_than_a_copy_by_rows_can_number():
    X, y = draw("binomial", 300, 70000, 0.01)
    path = in_lanes(BY_COLUMNS, X, y, family="binomial", lambda_min_ratio=0.3)
    assert path[-1].support.max() > 2**16
    assert_optimal(X, y, path, "binomial")


def test_a_feature_that_no_forecast_foresees_is_admitted():
    """The second column matters only once the first has entered."""
    X, y = draw("gaussian", 400, 600, 0.05)
    hidden, nuisance = X[:, [0]].toarray(), X[:, [1]].toarray()
    X = sparse.hstack([sparse.csc_array(np.c_[hidden + nuisance, nuisance]), X[:, 2:]], "csc")
    y = y + 30 * hidden[:, 0]
    path = in_lanes(BY_COLUMNS, X, y, lambda_min_ratio=0.01)
    assert path.coef[-1, 1] < -10
    assert_optimal(X, y, path, "gaussian", 1e-6)


def test_columns_are_not_shared_across_a_coarse_grid():
    X, y = draw("gaussian", 1500, 4000, 0.003)
    with trace("l1/coordinate_descent") as taken:
        sp.lasso_path(X, y, n_lambdas=20)
    assert LANES not in taken


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_columns_of_every_density_and_distance_from_zero(way, family):
    X, y = draw(family)
    rng = np.random.default_rng(1)
    common = (rng.random((700, 6)) < [0.2, 0.3, 0.5, 0.8, 0.95, 1]) * rng.normal(5, 1, (700, 6))
    common[:, -1] += 1e3
    X = sparse.hstack([X, sparse.csc_array(common)], format="csc")
    weights = rng.integers(0, 3, 700)
    path = in_lanes(way, X, y, family=family, sample_weight=weights)
    assert_optimal(X, y, path, family, 1e-6, sample_weight=weights)
