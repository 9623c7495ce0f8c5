"""A ridge alone by the primal and dual iterations, each forced on small problems."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from glm_cases import awkward_case, simulate
from numpy.testing import assert_allclose
from optimality import violations
from precise import compare
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression

import shrinkpath as sp
from shrinkpath._core.routes import trace
from shrinkpath._methods.lasso.smooth import certificate, dual
from shrinkpath.estimators import LogisticNet, LogisticNetCV

FALLBACK = "smooth/path_solver"
DENSE_ROUTES = [
    ("smooth/primal", "smooth_primal/diagonal"),
    ("smooth/primal", "smooth_primal/sampled"),
    ("smooth/primal", "smooth_primal/factor"),
    ("smooth/primal", "smooth_products/exact"),
    ("smooth/dual", "smooth_kernel/products", "smooth_dual/diagonal"),
    ("smooth/dual", "smooth_kernel/formed", "smooth_dual/diagonal"),
    ("smooth/dual", "smooth_kernel/formed", "smooth_dual/factor"),
]
SPARSE_ROUTES = [
    ("smooth/primal", "smooth_primal/diagonal"),
    ("smooth/dual", "smooth_kernel/sparse_copy", "smooth_dual/diagonal"),
]
EVERY_ROUTE = [(np.asarray, routes) for routes in DENSE_ROUTES]
EVERY_ROUTE += [(sparse.csr_array, routes) for routes in SPARSE_ROUTES]
SPACES = ["smooth/primal", "smooth/dual"]


def counts(rng, n, p):
    """Like words: a few columns are full and long, and most are nearly empty."""
    return rng.poisson(20 / np.arange(1, p + 1) ** 1.2, (n, p)).astype(float)


def response(rng, family, X, strength=1.0):
    eta = X[:, :6] @ rng.normal(size=6)
    eta = strength * (eta - eta.mean()) / eta.std()
    return rng.normal(eta) if family == "gaussian" else simulate(rng, family, eta, 5)


@pytest.mark.parametrize(("kind", "routes"), EVERY_ROUTE)
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "gamma"])
def test_against_a_precise_solve(rng, family, kind, routes):
    X = counts(rng, 24, 9) * 10.0 ** rng.uniform(-1, 1, 9)
    y = response(rng, family, X)
    options = {
        "family": family,
        "l1_ratio": 0,
        "standardize": family == "poisson",
        "sample_weight": np.exp(rng.normal(size=24)),
        "penalty_factor": np.r_[0, rng.uniform(0.2, 5, 8)],
    }
    with trace(*routes, "lasso_data/rows") as taken:
        fit = sp.lasso(kind(X), y, 0.02, **options)
    assert taken >= set(routes) and FALLBACK not in taken
    excess, coef = compare(fit, X, y, **options)
    assert fit.converged and excess < 1e-11
    assert_allclose(fit.coef, coef, atol=1e-6 * np.abs(coef).max())


@pytest.mark.parametrize(("kind", "routes"), EVERY_ROUTE)
@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_separable_classes_against_scikit_learn(rng, family, kind, routes):
    X = counts(rng, 40, 70)
    y = response(rng, family, X, 5)
    with trace(*routes) as taken:
        model = LogisticNet(1 / 400, l1_ratio=0, standardize=False).fit(kind(X), y)
    assert routes[0] in taken and FALLBACK not in taken
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-13).fit(X, y, np.full(40, 10))
    assert_allclose(model.coef_, theirs.coef_, atol=2e-6)
    assert_allclose(model.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


@pytest.mark.filterwarnings("ignore::shrinkpath.ConvergenceWarning")
@pytest.mark.parametrize("route", SPACES)
def test_awkward_paths_are_optimal_and_on_the_path_solvers_grid(route):
    n_proved = 0
    for seed in range(30):
        X, y, family, options, grid = awkward_case(seed)
        if family == "cox":
            continue
        options |= {"l1_ratio": 0, "bounds": None}
        with trace(route) as taken:
            path = sp.lasso_path(X, y, family=family, **options, **grid)
        if route not in taken or FALLBACK in taken:
            continue
        n_proved += 1
        with trace(FALLBACK):
            other = sp.lasso_path(X, y, family=family, **options, **grid)
        assert violations(X, y, path, family, **options).max() <= 1e-6
        assert_allclose(path.lambdas, other.lambdas)
        assert_allclose(path.deviance_ratio, other.deviance_ratio, atol=1e-6)
        assert path.stop_reason == other.stop_reason
    assert n_proved >= 15


@pytest.mark.parametrize("route", SPACES)
@pytest.mark.parametrize("kind", [np.float32, sparse.csc_array])
def test_at_and_folds(rng, route, kind):
    X = counts(rng, 50, 60)
    y = response(rng, "poisson", X)
    options = {"family": "poisson", "l1_ratio": 0, "offset": rng.normal(3, 1, 50)}

    def results():
        path = sp.lasso_path(kind(X), y, lambdas=np.geomspace(10, 0.1, 8), **options)
        return path.at(0.77).coef, sp.cross_validate(path, folds=3).score

    with trace(route) as taken:
        coef, score = results()
    assert route in taken and FALLBACK not in taken
    with trace(FALLBACK):
        expected_coef, expected_score = results()
    assert_allclose(coef, expected_coef, atol=1e-6)
    assert_allclose(score, expected_score, rtol=1e-5)


@pytest.mark.parametrize("route", SPACES)
def test_separation_by_an_unpenalized_column_is_still_reported(rng, route):
    X = rng.normal(size=(40, 10))
    y = rng.random(40) < 0.5
    X[:, 0] = y & (np.arange(40) < 10)
    with trace(route), pytest.warns(sp.ConvergenceWarning, match="separation"):
        fit = sp.lasso(X, y, 0.1, family="binomial", l1_ratio=0, penalty_factor=np.arange(10) > 0)
    assert not fit.converged


@pytest.mark.parametrize("route", SPACES)
def test_a_loose_tol_is_proved_without_the_path_solver(rng, route):
    X = counts(rng, 40, 70)
    y = response(rng, "binomial", X)
    with trace(route) as taken:
        fit = sp.lasso(X, y, 0.1, family="binomial", l1_ratio=0, tol=0.1)
    assert FALLBACK not in taken
    assert violations(X, y, fit, "binomial", l1_ratio=0).max() <= 1e-4


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_corrections_from_the_sketch_reach_the_optimum(rng, family, fit_intercept):
    X = rng.normal(1, size=(900, 12)) * 10.0 ** rng.uniform(-1, 1, 12)
    y = response(rng, family, X)
    X[:, 7] = 3.0
    options = {
        "family": family,
        "l1_ratio": 0,
        "fit_intercept": fit_intercept,
        "sample_weight": rng.integers(3, size=900),
        "penalty_factor": np.r_[0, rng.uniform(0.2, 5, 11)],
    }
    for lambdas in ([0.01], [1.0, 0.1, 0.01]):
        with trace("smooth/primal", "smooth_products/sketched", "lasso_data/rows") as taken:
            path = sp.lasso_path(X, y, lambdas=lambdas, **options)
        assert "smooth_products/sketched" in taken and FALLBACK not in taken
        assert violations(X, y, path, **options).max() <= 1e-6


@pytest.mark.parametrize(
    ("flaw", "routes"),
    [(None, {"sketched"}), ("outlier", {"exact"}), ("low rank", {"sketched", "exact"})],
)
def test_a_sketch_that_is_too_coarse_is_given_up(rng, flaw, routes):
    X = rng.normal(size=(20000, 100))
    if flaw == "low rank":
        X = X[:, :20] @ X[:20]
    y = response(rng, "binomial", X)
    if flaw == "outlier":
        X[0, :6] = 3000
    with trace() as taken:
        fit = sp.lasso(X, y, 1e-5, family="binomial", l1_ratio=0, standardize=False)
    assert {name.split("/")[1] for name in taken if "smooth_products" in name} == routes
    assert FALLBACK not in taken
    assert violations(X, y, fit, "binomial", l1_ratio=0, standardize=False).max() <= 1e-6


def test_a_ridge_that_ends_at_the_gram_matrix_makes_no_sketch(rng):
    X = rng.normal(size=(10000, 200))
    with trace() as taken:
        sp.lasso(X, response(rng, "gaussian", X), 0.1, l1_ratio=0)
    assert "lasso_data/gram" in taken and "sketch/copy" not in taken


def test_an_iteration_that_stopped_too_early_goes_on(rng, monkeypatch):
    monkeypatch.setattr(dual, "_SLACK_PER_ROOT", 1e6)
    monkeypatch.setattr(dual, "_MOST_SLACK", 1e6)
    X = counts(rng, 40, 70)
    y = response(rng, "binomial", X)
    with trace("smooth/dual") as taken:
        fit = sp.lasso(sparse.csc_array(X), y, 0.1, family="binomial", l1_ratio=0)
    assert FALLBACK not in taken
    assert violations(X, y, fit, "binomial", l1_ratio=0).max() <= 1e-6


def test_an_early_stop_does_not_pass_for_rounding(rng, monkeypatch):
    """With 70,000 words and a small λ, the real floor too lies above `tol`."""
    monkeypatch.setattr(certificate, "_ROUNDING_FLOOR", 1e12)
    monkeypatch.setattr(dual, "_SLACK_PER_ROOT", 300)
    monkeypatch.setattr(dual, "_MOST_SLACK", 300)
    X = counts(rng, 40, 70)
    y = response(rng, "binomial", X)
    options = {"family": "binomial", "l1_ratio": 0, "standardize": False, "fit_intercept": False}
    with trace("smooth/dual") as taken:
        fit = sp.lasso(sparse.csc_array(X), y, 0.1, **options)
    assert FALLBACK not in taken
    gradient = X.T @ (y - special.expit(X @ fit.coef)) / 40 - 0.1 * fit.coef
    assert np.abs(gradient).max() <= 1e-6 * 0.1 * np.sqrt(np.mean(fit.coef**2))


def test_a_sparse_copy_of_more_rows_than_two_bytes_can_count(rng):
    X = sparse.random_array((66_000, 7), density=0.3, format="csc", random_state=rng)
    y = response(rng, "binomial", X.toarray())
    with trace("smooth/dual") as taken:
        fit = sp.lasso(X, y, 10.0, family="binomial", l1_ratio=0)
    assert "smooth_kernel/sparse_copy" in taken and FALLBACK not in taken
    assert violations(X.toarray(), y, fit, "binomial", l1_ratio=0).max() <= 1e-6


def test_the_path_solver_takes_over_what_cannot_be_proved(rng):
    """One column is so long that K has no digits left for the others."""
    X = rng.normal(size=(12, 14))
    y = response(rng, "binomial", X)
    X[:, 0] *= 1e9
    options = {"family": "binomial", "l1_ratio": 0, "standardize": False}
    with trace("smooth/dual") as taken:
        fit = sp.lasso(X, y, 0.1, **options)
    assert {"smooth/dual", FALLBACK} <= taken
    assert fit.converged and compare(fit, X, y, **options)[0] < 1e-9


@pytest.mark.parametrize(
    ("shape", "route"),
    [((50, 100), FALLBACK), ((60, 4000), "smooth/dual"), ((20000, 100), "smooth/primal")],
)
def test_the_shape_decides(rng, shape, route):
    X = rng.normal(size=shape)
    with trace() as taken:
        sp.lasso(X, response(rng, "binomial", X), 0.1, family="binomial", l1_ratio=0)
    assert {name for name in taken if name.startswith("smooth/")} == {route}


@pytest.mark.parametrize(
    ("n", "per_row", "family", "route"),
    [
        (300, 4, "binomial", FALLBACK),
        (300, 4, "multinomial", "smooth/dual"),
        (300, 20, "binomial", "smooth/dual"),
        (5000, 20, "binomial", FALLBACK),
        (5000, 40, "binomial", "smooth/primal"),
    ],
)
def test_short_sparse_rows_are_left_to_the_path_solver(rng, n, per_row, family, route):
    places = np.repeat(np.arange(n), per_row), rng.integers(2100, size=n * per_row)
    X = sparse.csc_array((np.ones(n * per_row), places), shape=(n, 2100))
    y = rng.integers(2 if family == "binomial" else 3, size=n)
    with trace() as taken:
        sp.lasso(X, y, 0.1, family=family, l1_ratio=0)
    assert {name for name in taken if name.startswith("smooth/")} == {route}


@pytest.mark.parametrize(("sd", "route"), [(1, "smooth/dual"), (1e4, FALLBACK)])
def test_a_raw_amount_beside_words_is_left_to_the_path_solver(rng, sd, route):
    X = rng.poisson(0.03, (100, 2100)).astype(float)
    X[:, 0] = rng.normal(2 * sd, sd, 100)
    y = response(rng, "binomial", X)
    with trace() as taken:
        sp.lasso(sparse.csc_array(X), y, 0.1, family="binomial", l1_ratio=0, standardize=False)
    assert {name for name in taken if name.startswith("smooth/")} == {route}


def test_a_large_fit_computes_df_only_when_it_is_read(rng, tmp_path):
    X = rng.normal(size=(200, 1500))
    y = response(rng, "binomial", X)
    with trace() as taken:
        fit = sp.lasso(X, y, 0.5, family="binomial", l1_ratio=0, standardize=False)
    assert "df/rows" not in taken
    mean = fit.predict(X)
    curvature = mean * (1 - mean) / 200
    Z = np.sqrt(curvature)[:, None] * (X - curvature @ X / curvature.sum())
    values = np.linalg.eigvalsh(Z @ Z.T)
    loaded = pickle.loads(pickle.dumps(fit))
    fit.save(tmp_path / "fit")
    assert sp.load(tmp_path / "fit").df == fit.df
    assert loaded.df == fit.df == pytest.approx(np.sum(values / (values + 0.5)))


@pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")
@pytest.mark.parametrize("kind", [np.array, sparse.csc_array])
def test_results_are_saved_without_df_once_x_has_changed(rng, tmp_path, kind):
    dense = rng.normal(size=(200, 1500))
    y = response(rng, "binomial", dense)
    X = kind(dense)
    path = sp.lasso_path(X, y, family="binomial", l1_ratio=0, lambdas=[1e4, 10, 1e-3])
    tuning = sp.cross_validate(path, folds=2)
    fit, paid = path[1], path[1]
    df = paid.df
    X *= 2
    with pytest.raises(ValueError, match="X has changed since this fit"):
        _ = fit.df

    def reloaded(result):
        assert repr(result)
        result.save(tmp_path / "result")
        pickled = pickle.dumps(result)
        assert max(len(pickled), (tmp_path / "result").stat().st_size) < dense.nbytes / 10
        return sp.load(tmp_path / "result"), pickle.loads(pickled)

    assert [other.df for other in reloaded(paid)] == [df, df]
    for other in (*reloaded(fit), *(loaded.path[1] for loaded in reloaded(tuning))):
        assert np.array_equal(other.coef, fit.coef)
        with pytest.raises(ValueError, match="X is no longer at hand"):
            _ = other.df
    X *= 0.5
    assert fit.df == df


def test_later_edits_to_sparse_indices_do_not_reach_df(rng):
    X = sparse.csc_array(rng.poisson(0.03, (200, 2100)).astype(float))
    y = rng.random(200) < 0.5
    fit = sp.lasso(X, y, 0.1, family="binomial", l1_ratio=0)
    expected = sp.lasso(X, y, 0.1, family="binomial", l1_ratio=0).df
    X.indices[:] = 0
    X.resize((10, 10))
    assert fit.df == expected


@pytest.mark.parametrize("kind", [LogisticNet, LogisticNetCV])
def test_an_estimator_keeps_no_rows_for_df(rng, kind):
    X = rng.normal(size=(200, 1500))
    options = {"alphas": [100, 10, 1, 1e-3], "cv": 2} if kind is LogisticNetCV else {}
    model = kind(l1_ratio=0, **options).fit(X, X[:, :50].sum(axis=1) > 0)
    reference = weakref.ref(X)
    del X
    gc.collect()
    assert reference() is None
    with pytest.raises(ValueError, match="df is not computed"):
        _ = model.result_.df
