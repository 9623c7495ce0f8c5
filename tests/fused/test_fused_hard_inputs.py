"""Large, tied, badly scaled and degenerate problems."""

from itertools import combinations

import numpy as np
import pytest
from fused import oracle
from scipy import sparse

import shrinkpath as sp
from shrinkpath._core import _native
from shrinkpath._core.routes import trace


def picture(rng, shape):
    squared_distance = np.sum((np.indices(shape).T / shape - 0.4) ** 2, axis=-1).T
    return (squared_distance < 0.08) + 0.3 * rng.normal(size=shape)


def assert_optimal(y, D, fit, X=None, w=None):
    assert fit.converged
    theirs = oracle.least_objective(y, D, fit.lam, X, w, fit.intercept != 0)
    assert oracle.objective(y, D, fit.lam, fit.coef, X, w, fit.intercept) <= theirs * (1 + 1e-10)


@pytest.mark.parametrize("n", [1, 2, 3])
@pytest.mark.parametrize("lam", [0, 0.2, 50])
def test_tiny_chains_with_edge_weights(n, lam):
    y, strength, edges = np.array([1.0, -2, 4])[:n], [0.5, 3][: n - 1], oracle.grid_edges((n,))
    graph = sparse.coo_array((strength, edges.T), (n, n))
    fit = sp.fused_lasso(y, lam, graph=graph)
    assert oracle.violation(y, oracle.incidence(edges, n, strength), fit) < 1e-14
    np.testing.assert_allclose(sp.trend_filter(y, lam, order=3).coef, y)


@pytest.mark.parametrize("shape", [np.sin, np.positive, np.square])
@pytest.mark.parametrize("weighted", [False, True])
def test_smooth_chains_are_solved(shape, weighted, rng):
    """Rescanning alone would need minutes for these."""
    y, lam = shape(np.linspace(0, 10, 300_000)), 300.0
    w = rng.uniform(0.5, 2, len(y)) if weighted else np.ones(len(y))
    beta = sp.fused_lasso(y, lam, sample_weight=w if weighted else None).coef
    flow, steps = np.cumsum(w * (y - beta)), np.diff(beta)
    assert np.abs(flow).max() <= lam * (1 + 1e-8) and abs(flow[-1]) < 1e-8 * lam
    np.testing.assert_allclose(flow[:-1][steps != 0], -lam * np.sign(steps[steps != 0]), rtol=1e-8)


@pytest.mark.parametrize("shape", [(24, 30), (8, 9, 10)])
@pytest.mark.parametrize("weights", ["even", "holes", "uneven"])
@pytest.mark.parametrize("sparsity", [0, 0.2])
def test_images_match_cvxpy(shape, weights, sparsity, rng):
    y = picture(rng, shape)
    w = {
        "even": None,
        "holes": 1.0 * (rng.random(y.size) < 0.4),
        "uneven": rng.exponential(size=y.size),
    }[weights]
    D = sparse.csr_array(oracle.incidence(oracle.grid_edges(shape), y.size, None, sparsity))
    fit = sp.fused_lasso(y, 0.25, sparsity=sparsity, sample_weight=w)
    assert fit.coef.shape == shape
    assert_optimal(y, D, fit, w=w)


def test_numbering_the_nodes_differently_changes_nothing(rng):
    y, order = picture(rng, (70, 80)), rng.permutation(5600)
    plain = sp.fused_lasso_path(y, n_lambdas=6)
    graph = sp.lattice(y.shape)[order][:, order]
    shuffled = sp.fused_lasso_path(y.ravel()[order], graph=graph, n_lambdas=6)
    np.testing.assert_allclose(shuffled.coef, plain.coef.reshape(6, -1)[:, order], atol=1e-11)
    np.testing.assert_array_equal(shuffled.df, plain.df)


@pytest.mark.parametrize("shape", [(900,), (30, 30)])
def test_weights_sixteen_decades_apart(shape, rng):
    w = 10 ** rng.uniform(-8, 8, shape)
    assert sp.fused_lasso_path(picture(rng, shape), sample_weight=w, n_lambdas=20).kkt.max() < 1e-12


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(("scale", "shift"), [(1e10, 0), (1e-12, 0), (1, 1e6)])
@pytest.mark.parametrize("kind", ["chain", "image", "trend"])
def test_tied_y_at_any_scale(kind, scale, shift, exact, rng):
    y = rng.integers(0, 4, (6, 7) if kind == "image" else 42) * 1.0
    function = sp.trend_filter_path if kind == "trend" else sp.fused_lasso_path
    tame, wild = function(y, exact=exact), function(y * scale + shift, exact=exact)
    np.testing.assert_allclose(wild.lambdas / scale, tame.lambdas, rtol=1e-7)
    np.testing.assert_allclose((wild.coef - shift) / scale, tame.coef, atol=1e-7)
    np.testing.assert_array_equal(wild.df, tame.df)


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("spacing", ["even", "random", "nearly tied", "geometric"])
def test_trends_against_90_digit_arithmetic(order, spacing, rng):
    n = 1200
    x = {"even": np.arange(n) * 1.0, "geometric": np.geomspace(1, 1e6, n)}.get(
        spacing, np.sort(rng.random(n))
    )
    if spacing == "nearly tied":
        x[1::7] = x[:-1:7] + 1e-12
    y, w = 1e6 + np.sin(np.arange(n) / 130) + 0.2 * rng.normal(size=n), rng.uniform(0.1, 3, n)
    path = sp.trend_filter_path(y, order=order, x=x, sample_weight=w, n_lambdas=5)
    for fit in (path[1], path[3]):
        signs = _native.Spline(order, x, y, w, False).solve(fit.lam)[1]
        beta, gap = oracle.exact_trend(y, x, w, order, fit.lam, signs)
        assert gap < 1e-10 and np.abs(fit.coef - beta).max() < 1e-9


@pytest.mark.parametrize("order", [0, 1, 2, 3])
def test_unsorted_and_tied_x(order, rng):
    x, y, w = rng.integers(0, 25, 80) / 3, rng.normal(size=80), rng.integers(0, 3, 80) * 1.0
    distinct, first, node = np.unique(x, return_index=True, return_inverse=True)
    fit = sp.trend_filter(y, 0.3, order=order, x=x, sample_weight=w)
    np.testing.assert_array_equal(fit.coef, fit.coef[first][node])
    D, X = oracle.differences(distinct, order), np.eye(len(distinct))[node]
    ours = oracle.objective(y, D, 0.3, fit.coef[first], X, w)
    assert ours <= oracle.least_objective(y, D, 0.3, X, w) * (1 + 1e-10)
    exact = sp.trend_filter_path(y, order=order, x=x, sample_weight=w, exact=True).at(0.3)
    np.testing.assert_allclose(exact.coef[w > 0], fit.coef[w > 0], atol=1e-10)
    assert exact.deviance_ratio == pytest.approx(fit.deviance_ratio)


@pytest.mark.parametrize("lam", [1e-300, 1e20, 1e300])
def test_extreme_lambdas(lam, rng):
    y = rng.normal(size=(5, 8))
    expected = y if lam < 1 else np.full_like(y, y.mean())
    for fit in (sp.fused_lasso(y, lam), sp.fused_lasso(y.ravel(), lam)):
        np.testing.assert_allclose(fit.coef.ravel(), expected.ravel(), atol=1e-14)


def test_dependent_rows_have_no_gap_at_any_knot(rng):
    for D in [
        oracle.incidence(list(combinations(range(6), 2)), 6),
        rng.normal(size=(20, 10)),
        oracle.incidence(oracle.grid_edges((4, 4)), 16),
        np.vstack([oracle.differences(np.arange(12), 1), np.eye(12)]),
    ]:
        y = rng.normal(size=D.shape[1])
        for X in (None, rng.normal(size=(len(y), len(y)))):
            path = sp.generalized_lasso_path(y, D, X=X, exact=True)
            assert path.kkt.max() < 1e-10
            assert max(oracle.violation(y, D, fit, X) for fit in path) < 1e-10


@pytest.mark.parametrize("sparsity", [0, 0.5])
@pytest.mark.parametrize("lam", [1e-3, 3.0])
def test_far_more_voxels_than_rows(sparsity, lam, rng):
    shape = (7, 7, 6)
    X = rng.normal(size=(30, 294))
    y = 5 + X @ picture(rng, shape).ravel().round()
    fit = sp.fused_lasso(y, lam, X=X, graph=sp.lattice(shape), sparsity=sparsity)
    D = sparse.csr_array(oracle.incidence(oracle.grid_edges(shape), 294, None, sparsity))
    assert_optimal(y, D, fit, X)
    assert fit.df == sum(fit.coef[segment[0]] != 0 for segment in fit.segments) < 30


@pytest.mark.parametrize("start", ["gradient", "splitting"])
def test_a_large_sparse_x_equals_its_dense_copy(start, rng):
    X = sparse.random_array((300, 3600), density=0.01, random_state=rng)
    y, w = X @ np.repeat([0, 1, -1], 1200) + rng.normal(size=300), rng.uniform(0.5, 2, 300)
    with trace(f"fused_start/{start}"):
        fits = [sp.fused_lasso(y, 20, X=form, sample_weight=w) for form in (X, X.toarray())]
    np.testing.assert_allclose(fits[0].predict(X), fits[1].predict(X), atol=1e-9)


def test_a_large_unstructured_sparse_d(rng):
    second = sparse.csr_array(oracle.differences(np.arange(20), 1))
    D = sparse.vstack([sparse.kron(second, np.eye(20)), sparse.kron(np.eye(20), second)]).tocsr()
    y = picture(rng, (20, 20))
    fit = sp.generalized_lasso(y, D, 0.4)
    assert_optimal(y, D, fit)
    assert fit.df == oracle.degrees_of_freedom(y, D.toarray(), fit)


@pytest.mark.parametrize("orders", [(2, 2), (1, 2)])
def test_a_large_wide_d_with_dependent_rows(orders, rng):
    D = sparse.csr_array(np.vstack([np.diff(np.eye(400), k, axis=0)[: 151 - k] for k in orders]))
    y = np.sin(np.arange(400) / 50) + 0.3 * rng.normal(size=400)
    assert_optimal(y, D, sp.generalized_lasso(y, D, 0.1))


def test_repeated_rows_of_an_ill_conditioned_d_leave_df_alone(rng):
    y, D = rng.normal(size=1000), sparse.csr_array(np.diff(np.eye(1000), 3, axis=0))
    for lam in (1e4, 1e9):
        twice = sp.generalized_lasso(y, sparse.vstack([D, D]), lam / 2)
        assert twice.df == len(sp.trend_filter(y, lam, order=2).knots) + 3


def test_structure_in_d_is_recognized(rng):
    x = np.cumsum(rng.uniform(0.1, 1, 12))
    grid = oracle.incidence(oracle.grid_edges((3, 4)), 12, rng.random(17), 0.3)
    for D, kind in [
        (-np.diff(np.eye(12), axis=0), "graph"),
        (rng.permutation(grid), "graph"),
        (np.eye(12), "graph"),
        (-7 * np.diff(np.eye(12), 3, axis=0), "trend"),
        (oracle.differences(x, 1), "trend"),
        (np.diag(x), "matrix"),
        (np.abs(np.diff(np.eye(12), 2, axis=0)), "matrix"),
    ]:
        y = rng.normal(size=12)
        with trace() as taken:
            path = sp.generalized_lasso_path(y, D, lambdas=[0.05])
        assert f"generalized_penalty/{kind}" in taken
        assert oracle.violation(y, D, path[0]) < 1e-12


@pytest.mark.parametrize("exact", [False, True])
def test_signals_that_no_lambda_changes(exact):
    line = 3 + np.arange(20) / 7
    for y, path in [
        (np.full(9, 0.1), sp.fused_lasso_path(np.full(9, 0.1), exact=exact)),
        (np.zeros((3, 3)), sp.fused_lasso_path(np.zeros((3, 3)), sparsity=1, exact=exact)),
        (line, sp.trend_filter_path(line, exact=exact)),
        (line, sp.fused_lasso_path(line, graph=[], exact=exact)),
        (line, sp.generalized_lasso_path(line, np.zeros((2, 20)), exact=exact)),
    ]:
        assert np.abs(path.coef - y).max() < 1e-14 and path.converged.all()


def test_paths_too_large_for_memory_are_refused(rng):
    y = rng.normal(size=(300, 300))
    for call in [
        lambda: sp.fused_lasso_path(y, exact=True),
        lambda: sp.trend_filter_path(y.ravel(), exact=True),
        lambda: sp.fused_lasso_path(y[0, :2], X=y.reshape(2, -1), exact=True),
        lambda: sp.fused_lasso_path(y, n_lambdas=10**5),
    ]:
        with pytest.raises(ValueError, match="use a grid"):
            call()
    chain = sp.fused_lasso_path(y.ravel(), exact=True)
    np.testing.assert_allclose(chain.at(2.0).coef, sp.fused_lasso(y.ravel(), 2.0).coef, atol=1e-12)
    with pytest.raises(ValueError, match="use a grid"):
        _ = chain.coef


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("noise", [0, 0.3])
def test_trends_with_weights_twelve_decades_apart(order, noise, rng):
    """The light points too, which hardly show in the gap."""
    x, w = np.arange(40.0), 10 ** rng.uniform(-6, 6, 40)
    y = np.sin(x / 4) + noise * rng.normal(size=40)
    exact = sp.trend_filter_path(y, order=order, sample_weight=w, exact=True)
    for lam in (1e-7, 1e-4, 0.1):
        beta = oracle.exact_trend_optimum(y, x, w, order, lam, exact.at(lam).coef)
        for fit in (exact.at(lam), sp.trend_filter(y, lam, order=order, sample_weight=w)):
            assert np.abs(fit.coef - beta).max() < 1e-10


def test_a_sparse_chain_with_weights_twelve_decades_apart(rng):
    y, w, D = 10 * np.sin(np.arange(33) / 3), 10 ** rng.uniform(-6, 6, 33), np.eye(33)
    for lam in (1e4, 1e5, 1e12):
        fit = sp.fused_lasso(y, lam, sparsity=0.5, sample_weight=w)
        assert oracle.violation(y, np.r_[np.diff(D, axis=0), D / 2], fit, w=w) < 1e-12


@pytest.mark.parametrize("exact", [False, True])
def test_a_shifted_copy_of_a_column_is_no_new_direction(exact, rng):
    x, z, y = rng.normal(size=(3, 30))
    X = np.c_[x, z, x + 1e4]
    fit = sp.fused_lasso_path(y, X=X, exact=exact, n_lambdas=3).at(0)
    assert fit.df == 2 and np.abs(fit.coef).max() < 10
    np.testing.assert_allclose(
        fit.predict(X), sp.lasso(X[:, :2], y, 0).predict(X[:, :2]), atol=1e-9
    )


def test_scales_beyond_float64_are_refused(rng):
    X, y = rng.normal(size=(6, 6)), rng.normal(size=6)
    for name, call in {
        "y": lambda: sp.fused_lasso(y * 1e-200, 1e-201),
        "X": lambda: sp.fused_lasso(y, 1, X=X * 1e200),
        "x": lambda: sp.trend_filter(y, 1, x=y * 1e-90, order=3),
        "D": lambda: sp.generalized_lasso(y * 1e70, X * 1e90, 1),
    }.items():
        with pytest.raises(ValueError, match=f"^{name} is on too large or too small a scale"):
            call()


@pytest.mark.parametrize("order", [2, 3])
def test_knots_at_the_rounding_level_of_y_are_certified(order):
    y = 1e3 + np.abs(np.linspace(0, 1, 31) - 0.3)
    assert sp.trend_filter_path(y, order=order, exact=True).converged.all()
