"""Every point is the optimum, by NumPy's own check and by other solvers."""

import cvxpy
import numpy as np
import pytest
from lasso_cases import DESIGNS, random_options, regression, response
from optimality import assert_optimal, violations
from scipy import sparse
from sklearn import linear_model

import shrinkpath as sp

SHAPES = [(60, 8), (25, 90)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", DESIGNS)
def test_degenerate_designs_on_fine_and_coarse_grids_and_cold(kind, shape, rng):
    X = DESIGNS[kind](rng, *shape)
    y = response(rng, X)
    fine = sp.lasso_path(X, y, n_lambdas=60, lambda_min_ratio=1e-8)
    assert_optimal(X, y, fine)
    assert_optimal(X, y, sp.lasso_path(X, y, n_lambdas=4, lambda_min_ratio=1e-8))
    for lam in (fine.lambdas[25], fine.lambdas[-1], 0):
        assert_optimal(X, y, sp.lasso_path(X, y, lambdas=[lam]))


@pytest.mark.parametrize("seed", range(150))
def test_random_designs_and_options(seed):
    rng = np.random.default_rng(seed)
    make = DESIGNS[rng.choice(list(DESIGNS))]
    X = make(rng, rng.choice([2, 3, 10, 50, 120]), rng.choice([1, 2, 9, 60, 200]))
    y = response(rng, X)
    options = random_options(rng, *X.shape)
    held = [X, np.asfortranarray(X), sparse.csr_array(X)][seed % 3]
    path = sp.lasso_path(held, y, n_lambdas=12, lambda_min_ratio=1e-6, **options)
    assert_optimal(X, y, path, tol=1e-6, **options)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("l1_ratio", [1, 0.4, 0])
def test_all_options_together_equal_cvxpy(shape, l1_ratio, rng):
    n, p = shape
    X, y = regression(rng, n, p, 0.5)
    X = X * rng.uniform(0.5, 3, p) + 1
    w, offset, factor = rng.uniform(0.1, 2, n), rng.normal(size=n), rng.uniform(0.5, 2, p)
    factor[0] = 0
    options = {"sample_weight": w, "offset": offset, "penalty_factor": factor, "bounds": (-0.1, 2)}
    fit = sp.lasso(X, y, 0.2, l1_ratio=l1_ratio, **options)

    sd = np.sqrt(np.cov(X.T, aweights=w, bias=True).diagonal())
    beta, b0 = cvxpy.Variable(p), cvxpy.Variable()
    scaled = cvxpy.multiply(sd, beta)
    penalty = factor @ (l1_ratio * cvxpy.abs(scaled) + (1 - l1_ratio) / 2 * scaled**2)
    loss = w @ (y - offset - b0 - X @ beta) ** 2 / (2 * w.sum())
    problem = cvxpy.Problem(cvxpy.Minimize(loss + 0.2 * penalty), [beta >= -0.1, beta <= 2])
    problem.solve("CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
    np.testing.assert_allclose(fit.coef, beta.value, atol=1e-6)
    assert fit.intercept == pytest.approx(b0.value, abs=1e-5)
    assert (fit.coef == 2).any()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_equals_scikit_learn_without_standardizing(shape, l1_ratio, rng):
    X, y = regression(rng, *shape)
    fit = sp.lasso(X, y, 0.1, l1_ratio=l1_ratio, standardize=False)
    peer = linear_model.ElasticNet(0.1, l1_ratio=l1_ratio, tol=1e-14, max_iter=10**6).fit(X, y)
    np.testing.assert_allclose(fit.coef, peer.coef_, atol=1e-9)
    assert fit.deviance_ratio == pytest.approx(peer.score(X, y), abs=1e-9)


@pytest.mark.parametrize(
    ("n", "p", "l1_ratio"),
    [(400, 900, 1), (700, 400, 0.3), (300, 1500, 0.05), (40, 1500, 0.1), (30, 600, 0)],
    ids=["long factor", "stale factor", "stale dual factor", "dual factor", "wide ridge"],
)
def test_large_supports(n, p, l1_ratio, rng):
    X, y = regression(rng, n, p, 0.3, noise=5)
    path = sp.lasso_path(X, y, l1_ratio=l1_ratio, n_lambdas=25, lambda_min_ratio=2e-3)
    assert path.n_nonzero[-1] > 256
    assert_optimal(X, y, path, tol=1e-6, l1_ratio=l1_ratio)


def test_a_sparse_support_too_large_to_factor(rng):
    X = sparse.random_array((3000, 4000), density=2e-3, format="csc", random_state=rng)
    y = rng.normal(size=3000)
    path = sp.lasso_path(X, y, n_lambdas=12, lambda_min_ratio=0.05)
    assert path.n_nonzero[-1] > 1500
    assert path.converged.all()
    assert violations(X, y, path[-1]) <= 1e-6


@pytest.mark.parametrize("n", [2114, 100_000])
def test_screening_sums_do_not_overflow_on_sign_columns(n, rng):
    """The residual follows one column in every row, which is the largest sum there can be."""
    X = rng.choice(np.array([-1, 1], dtype=np.int8), (n, 400 if n < 10_000 else 180))
    y = 10.0 * X[:, 0] + X[:, 1] + 0.01 * rng.normal(size=n)
    path = sp.lasso_path(X, y, lambdas=[5, 0.9, 0.5])
    assert path._problem.data.moments is None
    assert [list(fit.support) for fit in path][::2] == [[0], [0, 1]]
    assert_optimal(X, y, path)


def test_screening_is_sound_where_one_byte_is_too_coarse(rng):
    X, y = regression(rng, 200, 1000)
    X[rng.integers(0, 200, 1000), np.arange(1000)] = 1e4
    weights = np.where(np.arange(200) % 2, 1e-9, 1)
    assert_optimal(X, y, sp.lasso_path(X, y, n_lambdas=20))
    path = sp.lasso_path(X, y, n_lambdas=20, sample_weight=weights)
    assert_optimal(X, y, path, sample_weight=weights)


def test_the_certificate_reports_the_true_violation(rng):
    X, y = regression(rng, 700, 400, 0.3, noise=5)
    path = sp.lasso_path(X, y, l1_ratio=0.3, tol=1e-2, n_lambdas=30)
    true = violations(X, y, path, l1_ratio=0.3)
    assert max(true) > 1e-5
    np.testing.assert_allclose(path.kkt, true, atol=1e-7)


def test_a_loose_tolerance_costs_a_small_problem_no_accuracy(rng):
    X, y = regression(rng, 40, 100, 0.9)
    assert_optimal(X, y, sp.lasso_path(X, y, tol=0.1))
