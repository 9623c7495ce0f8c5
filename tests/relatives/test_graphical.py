"""The graphical lasso."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse

import shrinkpath as sp
from shrinkpath._methods.graphical import sweeps


def chain(rng, n, p, common=0.0):
    noise = rng.standard_normal((n, p + 1))
    return noise[:, 1:] + 0.7 * noise[:, :-1] + common * rng.standard_normal((n, 1))


def assert_optimal(fit, S, lam):
    precision, off = fit.precision, ~np.eye(len(S), dtype=bool)
    assert fit.converged and np.linalg.eigvalsh(precision)[0] > 0
    assert_array_equal(precision, precision.T)
    units = np.sqrt(np.outer(S.diagonal(), S.diagonal()))
    inverse = np.linalg.inv(precision * units) * units
    assert_allclose(fit.covariance / units, inverse / units, atol=1e-9)
    miss = abs(inverse - S - lam * off * np.sign(precision)) - lam * (precision == 0)
    assert (miss / np.where(off, np.minimum(lam, units), units)).max() < 1.1e-6
    dual = S + np.clip(inverse - S, -lam * off, lam * off)
    gap = np.vdot(S + lam * off * np.sign(precision), precision) - len(S)
    gap -= np.linalg.slogdet(precision)[1] + np.linalg.slogdet(dual)[1]
    assert -1e-9 < gap < 1e-4 and 0 <= fit.duality_gap < 1e-6


@pytest.mark.parametrize("lam", [0.02, 0.2, 0.6])
def test_it_equals_scikit_learn(rng, lam):
    from sklearn.covariance import GraphicalLasso

    X = chain(rng, 100, 15) + 3
    peer = GraphicalLasso(lam, tol=1e-10, enet_tol=1e-12, max_iter=1000).fit(X)
    fit = sp.graphical_lasso(X, lam)
    assert_allclose(fit.precision, peer.precision_, atol=1e-6)
    assert_allclose(fit.covariance, np.linalg.inv(peer.precision_), atol=1e-5)
    assert fit.score(X[:20]) == pytest.approx(peer.score(X[:20]))


@pytest.mark.parametrize("seed", range(24))
def test_awkward_problems_are_solved(seed):
    rng = np.random.default_rng(seed)
    X = chain(rng, rng.choice([3, 10, 80]), rng.choice([2, 8, 30]), rng.choice([0, 1, 10]))
    if seed % 3 == 0:
        X[:, -1] = -X[:, 0]
    X /= X.std(axis=0)
    if seed % 4 == 0:
        X *= np.exp(rng.normal(0, 1, X.shape[1]))
    lam = rng.choice([0.003, 0.05, 0.5])
    assert_optimal(sp.graphical_lasso(X, lam), np.cov(X.T, bias=True), lam)


def test_components_are_solved_apart(rng):
    S = np.cov(chain(rng, 200, 6).T)
    whole = linalg.block_diag(S, 2.0, 3 * S) + 0.01
    order = rng.permutation(13)
    whole = whole[np.ix_(order, order)]
    fit = sp.graphical_lasso(whole, 0.1, precomputed=True)
    assert_optimal(fit, whole, 0.1)
    side = np.sign(order - 6)[fit.edges]
    assert len(side) >= 10 and (side[:, 0] == side[:, 1]).all()


def test_many_small_components_and_a_hard_one(rng):
    blocks = [np.corrcoef(chain(rng, 200, size, common=1).T) for size in rng.integers(2, 9, 40)]
    indefinite = [[1, 0.9, -0.5], [0.9, 1, 0.9], [-0.5, 0.9, 1]]
    whole = linalg.block_diag(*blocks, indefinite, np.corrcoef(chain(rng, 200, 70).T))
    whole[whole == 0] = 0.05
    order = rng.permutation(len(whole))
    whole = whole[np.ix_(order, order)]
    assert_optimal(sp.graphical_lasso(whole, 0.3, precomputed=True), whole, 0.3)
    with pytest.raises(ValueError, match="lam is too small"):
        sp.graphical_lasso(whole, 0.2, precomputed=True)


@pytest.mark.parametrize("p", [7, 8, 9, 33, 130])
@pytest.mark.parametrize(("n", "lam"), [(300, 1e-4), (300, 0.3), (20, 0.1)])
def test_sizes_around_the_blocks_of_the_kernels(rng, n, p, lam):
    X = chain(rng, n, p)
    assert_optimal(sp.graphical_lasso(X, lam), np.cov(X.T, bias=True), lam)


def test_the_ends_of_the_range_of_lambda(rng):
    X = chain(rng, 50, 5)
    S = np.cov(X.T, bias=True)
    assert_allclose(sp.graphical_lasso(X, 0).precision, np.linalg.inv(S))
    assert_allclose(sp.graphical_lasso(X, 9).precision, np.diag(1 / S.diagonal()))
    assert_allclose(sp.graphical_lasso(X[:, :1], 0.1).covariance, S[:1, :1])


def test_weights_scaling_and_frames(rng):
    X, w = chain(rng, 40, 4), rng.integers(0, 4, 40)
    fit = sp.graphical_lasso(pd.DataFrame(X, columns=list("abcd")), 0.1, sample_weight=w)
    assert_allclose(fit.precision, sp.graphical_lasso(X.repeat(w, axis=0), 0.1).precision)
    assert set(fit.to_frame()["feature"]) == set("abc") and "edges" in repr(fit)
    fit.plot().figure.canvas.draw()
    scale = np.array([1e-6, 1, 10, 1e8])
    scaled = sp.graphical_lasso(sparse.csr_array(X * scale), 0.1, standardize=True)
    plain = sp.graphical_lasso(X / X.std(axis=0), 0.1)
    assert_allclose(scaled.partial_correlation, plain.partial_correlation)


def test_bad_input_is_refused(rng):
    X = chain(rng, 4, 6)
    for given, lam, options, message in [
        (X, 0, {}, "lam is too small"),
        (X, -1, {}, "lam must be at least 0"),
        (np.column_stack([X, np.full(4, 0.1)]), 1, {}, "positive variance.*column 6"),
        (X * np.nan, 1, {}, "X must be finite"),
        (X, 1, {"precomputed": True}, "square"),
        (X[:, :4], 1, {"precomputed": True}, "symmetric"),
    ]:
        with pytest.raises(ValueError, match=message):
            sp.graphical_lasso(given, lam, **options)


def test_a_singular_table_is_refused_with_the_name_of_a_column(rng):
    frame = pd.DataFrame(chain(rng, 30, 4), columns=list("abcd"))
    for X, message in [
        (frame.assign(colour=pd.Categorical(list("rgb") * 10)), "indicators of X column 'colour'"),
        (frame.assign(b=frame.a + frame.c), "X column '[abc]' is a linear combination"),
        (frame.to_numpy()[:, [0, 1, 1, 2]], "X column [12] is a linear combination"),
    ]:
        with pytest.raises(ValueError, match=message):
            sp.graphical_lasso(X, 0)


@pytest.mark.parametrize("lam", [1e-2, 1e-5, 1e-300])
def test_thresholds_below_rounding_converge(lam):
    """The columns' sd run from 0.003 to 570."""
    from sklearn.datasets import load_breast_cancer

    fit = sp.graphical_lasso(load_breast_cancer().data, lam)
    assert fit.converged and fit.duality_gap < 1e-9


def test_sweeps_that_stall_are_finished(rng, monkeypatch):
    monkeypatch.setattr(sweeps, "_MOST_SWEEPS", 3)
    X = chain(rng, 60, 12, common=3)
    assert_optimal(sp.graphical_lasso(X, 0.05), np.cov(X.T, bias=True), 0.05)


@pytest.mark.parametrize(("seed", "missing"), [(0, 0.5), (1, 0.65)])
def test_an_indefinite_matrix_is_refused_only_without_a_minimum(seed, missing):
    import cvxpy as cp

    rng = np.random.default_rng(seed)
    X = np.where(rng.random((60, 20)) < missing, np.nan, rng.standard_normal((60, 20)))
    S, off = pd.DataFrame(X).corr().to_numpy(), 1 - np.eye(20)
    change = cp.Variable(S.shape, symmetric=True)
    nearest = cp.Problem(
        cp.Minimize(cp.max(cp.abs(change))), [S + change >> 0, cp.diag(change) == 0]
    )
    least = nearest.solve("CLARABEL")
    assert least > 0.05
    with pytest.raises(ValueError, match=r"no minimum that float64 can hold$"):
        sp.graphical_lasso(S, 0.999 * least, precomputed=True)
    assert_optimal(sp.graphical_lasso(S, 1.01 * least, precomputed=True), S, 1.01 * least)

    lam, theta = 1.2 * least, cp.Variable(S.shape, symmetric=True)
    loss = cp.trace(S @ theta) - cp.log_det(theta) + lam * cp.sum(cp.abs(cp.multiply(off, theta)))
    optimum = cp.Problem(cp.Minimize(loss)).solve("CLARABEL")
    theta.value = sp.graphical_lasso(S, lam, precomputed=True).precision
    assert loss.value == pytest.approx(optimum, abs=1e-5)


def test_a_singular_matrix_with_two_huge_columns(rng):
    X = chain(rng, 6, 10) * np.r_[1e8, 1e8, np.ones(8)]
    assert sp.graphical_lasso(X, 0.1).converged
