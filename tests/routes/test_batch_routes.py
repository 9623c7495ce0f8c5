"""Group paths that are solved several λ at a time, checked in plain NumPy."""

import numpy as np
import pytest
from group_cases import awkward_groups, violation, wide_groups
from scipy import sparse

import shrinkpath as sp
from shrinkpath._core import _native
from shrinkpath._core.routes import trace

ROUTE = "group/batched_descent"
HAS_WIDE_VECTORS = _native.SIMD_VARIANT in ("avx2", "avx512")


def solve(X, y, groups, *forced, grid=None, **options):
    """A path that is checked to be optimal, and the routes that it took."""
    grid = grid or {"n_lambdas": 43, "lambda_min_ratio": 0.05}
    with trace(*forced) as taken:
        path = sp.lasso_path(X, y, feature_groups=groups, **grid, **options)
    assert path.converged.all()
    assert violation(X.astype(float), y, path, "gaussian", groups, **options) <= 1e-6
    return path, taken


def independent(n, p, size):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    return X, X[:, :10].sum(axis=1) + 3 * rng.standard_normal(n), rng.permutation(p) // size


@pytest.mark.parametrize("size", [1, 2, 5, 13])
@pytest.mark.parametrize(
    "option", [None, "l1_ratio", "sample_weight", "offset", "penalty_factor", "fit_intercept"]
)
def test_batches_alone_find_the_path_of_block_descent(option, size):
    X, y, groups = independent(61, 90, size)
    groups[groups == 1] = 2  # The sizes differ.
    rng = np.random.default_rng(1)
    choices = {
        "l1_ratio": 0.4,
        "sample_weight": rng.integers(4, size=61),
        "offset": rng.standard_normal(61),
        "penalty_factor": np.r_[0, 1, 1, np.inf, rng.uniform(0.3, 3, 90)][groups],
        "fit_intercept": False,
    }
    options = {option: choices[option]} if option else {}
    path, taken = solve(X, y, groups, ROUTE, **options)
    assert ROUTE in taken
    assert "group/dual_newton" not in taken
    plain, _ = solve(X, y, groups, "group/block_descent", **options)
    np.testing.assert_allclose(path.coef, plain.coef, rtol=0, atol=1e-4)


@pytest.mark.parametrize("seed", range(0, 80, 4))
def test_wide_dependent_and_badly_scaled_columns(seed):
    X, y, _, groups, options = wide_groups(seed)
    _, taken = solve(X, y, groups, ROUTE, **options)
    assert (ROUTE in taken) == (not sparse.issparse(X))


@pytest.mark.parametrize("seed", [seed for seed in range(70) if seed % 7 in (1, 2)])
def test_awkward_problems(seed):
    X, y, _, groups, options, _ = awkward_groups(seed)
    solve(X, y, groups, ROUTE, **options)


def test_a_grid_with_a_gap_and_close_neighbours():
    X, y, groups = independent(61, 90, 3)
    lambdas = np.r_[np.geomspace(0.9, 0.5, 11), 0.5 - 1e-12, np.geomspace(0.49, 0.4, 9), 0.1, 0.09]
    _, taken = solve(X, y, groups, ROUTE, grid={"lambdas": lambdas})
    assert ROUTE in taken


@pytest.mark.parametrize(("n", "is_taken"), [(300, False), (800, True)])
def test_batches_are_chosen_on_many_rows(n, is_taken):
    _, taken = solve(*independent(n, 1000, 5))
    assert (ROUTE in taken) == (is_taken and HAS_WIDE_VECTORS)


def test_batches_give_way_where_sweeps_are_slow():
    X, y, groups = independent(800, 1200, 4)
    _, taken = solve(X + 2 * X[:, -1:], y, groups)
    assert (ROUTE in taken) == HAS_WIDE_VECTORS
    assert "group/dual_newton" in taken


@pytest.mark.parametrize("reading", ["sketch/copy", "sketch/in_place", "scan/exact"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_lanes_are_screened_together_in_several_blocks(reading, order):
    X, y, groups = independent(600, 4000, 5)
    X = np.asarray(np.round(20 * X), np.int8, order=order)
    grid = {"n_lambdas": 25, "lambda_min_ratio": 0.3}
    _, taken = solve(X, y, groups, ROUTE, reading, grid=grid)
    assert {ROUTE, reading} <= taken
