"""Ridge solutions against exact arithmetic, peers and published values."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pytest
from exact_ridge import ExactRidge, penalty_scale
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge

import shrinkpath as sp
from shrinkpath import estimators
from shrinkpath._methods.spectral import factorization

SHAPES = [(25, 6), (9, 8), (7, 15)]


def assert_exact(X, y, lambdas, tol=1e-10, given=None, **options):
    path = sp.ridge_path(X if given is None else given, y, lambdas=lambdas, **options)
    oracle, scale = ExactRidge(X, y, **options), penalty_scale(X)
    for fit in path:
        intercept, coef = oracle.fit(fit.lam)
        size = np.abs(coef.T * scale).max()
        assert_allclose(fit.coef.T * scale, coef.T * scale, rtol=0, atol=tol * size)
        assert_allclose(fit.intercept, intercept, atol=tol * size * np.abs(X / scale).max())
    assert path.converged.all()
    return path


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("targets", [(), (1,), (3,), (40,)])
@pytest.mark.parametrize("store", [np.asarray, sparse.coo_array])
def test_every_option_gives_the_exact_solution(rng, shape, targets, store):
    n, p = shape
    X = (rng.standard_normal(shape) + 1) * (rng.random(shape) < 0.8)
    y = rng.standard_normal((n, *targets)) + 5
    factor = np.r_[0, np.inf, rng.random(p - 2) + 0.1]
    weights = np.r_[0, rng.random(n - 1) + 0.1]
    for options in (
        {},
        {"standardize": False, "fit_intercept": False},
        {"fit_intercept": False, "penalty_factor": factor},
        {"sample_weight": weights, "penalty_factor": factor},
    ):
        path = assert_exact(X, y, [50, 0.3, 0], given=store(X), **options)
        assert path.coef.shape == (3, p, *targets)
        assert path.kkt.max() < 1e-9
        assert_allclose(path.predict(store(X))[:, 1], X @ path.coef[1] + path.intercept[1])


@pytest.mark.parametrize("shape", [(300, 40), (40, 300)])
def test_scikit_learn_agrees(rng, shape):
    X, y = rng.standard_normal(shape), rng.standard_normal((shape[0], 2))
    weights = rng.random(shape[0])
    peer = Ridge(alpha=2.5).fit(X, y, sample_weight=weights)
    fit = sp.ridge(X, y, 2.5, standardize=False, sample_weight=weights)
    assert_allclose(fit.coef, peer.coef_.T, atol=1e-12)
    assert_allclose(fit.deviance_ratio, peer_r2(peer, X, y, weights))


def peer_r2(peer, X, y, weights):
    centred = y - np.average(y, axis=0, weights=weights)
    return 1 - np.sum(weights @ (y - peer.predict(X)) ** 2) / np.sum(weights @ centred**2)


@pytest.mark.parametrize("shape", [(300, 110), (110, 300)])
@pytest.mark.parametrize("targets", [(), (2,)])
@pytest.mark.parametrize("nearness", [1, 1e-6])
def test_one_large_fit_equals_the_point_of_a_path(rng, shape, targets, nearness):
    X, y = rng.standard_normal(shape) + 3, rng.standard_normal((shape[0], *targets))
    X[:, 1], X[:, 2] = X[:, 0] + nearness * X[:, 1], 4
    X[1] = X[0] + nearness * X[1]
    for options in ({"sample_weight": rng.random(len(y))}, {"fit_intercept": False}):
        for expected in sp.ridge_path(X, y, lambdas=[1e12, 5, 0], **options):
            fit = sp.ridge(X, y, expected.lam, **options)
            assert_allclose(fit.coef, expected.coef, atol=1e-9 * np.abs(expected.coef).max())
            for name in ("intercept", "df", "deviance_ratio", "converged"):
                assert_allclose(getattr(fit, name), getattr(expected, name), atol=1e-15)


def test_lm_ridge_agrees(load):
    # coef(MASS::lm.ridge(Employed ~ ., longley, lambda = 0.05))
    expected = [
        -1310.590103543,
        0.038584617090499,
        0.010233735015234,
        -0.01250380048942,
        -0.00726315313206,
        -0.05722263306129,
        0.70638097217904,
    ]
    data = load("longley.csv")
    fit = sp.ridge(data.drop(columns="Employed"), data["Employed"], 0.05)
    assert_allclose(np.r_[fit.intercept, fit.coef], expected, rtol=1e-9)
    assert fit.feature_names[1] == "GNP"


def test_published_prostate_columns(load):
    data = load("prostate.csv")
    X, train = data.drop(columns=["lpsa", "train"]), data["train"] == 1
    Z, y = ((X - X.mean()) / X.std())[train], data["lpsa"][train]
    least_squares = sp.ridge(Z, y, 0)
    assert_allclose(
        np.r_[least_squares.intercept, least_squares.coef],
        [2.465, 0.680, 0.263, -0.141, 0.210, 0.305, -0.288, -0.021, 0.267],
        atol=5e-4,
    )
    fit = sp.ridge_path(Z, y - y.mean(), standardize=False, fit_intercept=False).at(df=5)
    assert fit.lam == pytest.approx(24.1764, abs=1e-4)
    assert_allclose(fit.coef, [0.420, 0.238, -0.046, 0.162, 0.227, 0, 0.040, 0.133], atol=5e-4)


def test_closed_forms(rng):
    Q, y = np.linalg.qr(rng.standard_normal((20, 5)))[0], rng.standard_normal(20)
    plain = {"standardize": False, "fit_intercept": False}
    assert_allclose(sp.ridge(Q, y, 3.0, **plain).coef, Q.T @ y / 4)
    X = rng.standard_normal((20, 5))
    stacked = np.linalg.lstsq(np.vstack([X, np.sqrt(3) * np.eye(5)]), np.r_[y, np.zeros(5)])[0]
    assert_allclose(sp.ridge(X, y, 3.0, **plain).coef, stacked)


def test_ill_conditioned_least_squares_is_as_accurate_as_an_svd(rng, load):
    longley = load("longley.csv").to_numpy()
    assert_exact(longley[:, :-1], longley[:, -1], [0], tol=1e-12, standardize=False)
    x = np.linspace(0, 1, 40)
    for points in (x, 100 * x):
        X, y = points[:, None] ** np.arange(1, 11), np.sin(6 * x) + 0.01 * rng.standard_normal(40)
        for standardize in (True, False):
            assert_exact(X, y, [1e-10, 0], tol=1e-8, standardize=standardize)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_extreme_means_and_scales(rng, shape, store):
    X, y = rng.standard_normal(shape), rng.standard_normal(shape[0])
    assert_exact(X + 1e8, y, [1, 0], given=store(X + 1e8))
    graded = X * np.geomspace(1e-8, 1e11, shape[1])
    assert_exact(graded, 1e-12 * y, [1, 1e-12, 0], given=store(graded), standardize=False)


@pytest.mark.parametrize("shape", [(14, 8), (7, 10), (9, 9)])
@pytest.mark.parametrize("seed", range(4))
def test_dependent_columns_whose_scales_are_far_apart(shape, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(-50, 50, shape).astype(float), rng.standard_normal(shape[0])
    X[:, 1], X[:, 4] = X[:, 0], X[:, 2] + X[:, 3]
    exponents = rng.integers(-25, 26, shape[1])
    exponents[: 2 + seed], exponents[-1] = 25, -25
    X *= 2.0**exponents
    path = assert_exact(X, y, [1, 1e-12, 0], tol=1e-9, standardize=False)
    with warnings.catch_warnings(action="ignore", category=sp.GridWarning):
        found = sp.loo(path, keep_predictions=True).predictions[:, -1]
    expected = ExactRidge(X, y, standardize=False).held_out(0)
    assert_allclose(found, expected, rtol=0, atol=1e-7 * np.abs(expected).max())


@pytest.mark.parametrize("n", [6, 30])
def test_dependent_columns_and_rows_get_the_least_norm(rng, n):
    X = np.column_stack([np.eye(3)[np.arange(n) % 3], rng.standard_normal((n, 3)), np.full(n, 0.1)])
    X[:, 5], X[-1] = X[:, 4], X[0]
    X[-1, 5] = X[-1, 4]
    path = assert_exact(X, rng.standard_normal(n), [1, 1e-12, 0])
    assert path.df[-1] == pytest.approx(4)
    assert_array_equal(path.coef[:, -1], 0)


def test_a_huge_ill_conditioned_wide_design_is_streamed(rng, monkeypatch):
    monkeypatch.setattr(factorization, "_MOST_DENSE_ELEMENTS", 0)
    X = rng.standard_normal((8, 20))
    X[1] = X[0] + 1e-4 * X[1]
    assert_exact(X, rng.standard_normal(8), [1, 0], tol=1e-10)


def test_degenerate_sizes_and_constants(rng):
    assert_exact(np.array([[1.0], [3.0]]), np.array([1.0, 2.0]), [1, 0])
    for X, y in [(np.ones((5, 2)), np.arange(5.0)), (rng.random((5, 2)), np.full(5, 2.0))]:
        path = sp.ridge_path(X, y)
        assert_array_equal(path.coef, 0)
        assert_allclose(path.intercept, 2)
    for shape in ((9, 2), (2, 9)):
        assert sp.ridge(sparse.csr_array(shape), np.arange(shape[0]), 1.0).df == 0
    assert sp.ridge([[1.0, 2.0]], [4.0], 1.0).intercept == 4


@pytest.mark.parametrize("shape", [(3000, 150), (150, 3000)])
def test_thin_sparse_data_equals_dense(rng, shape):
    X = sparse.random_array(shape, density=0.02, random_state=rng)
    y, weights = rng.standard_normal(shape[0]), rng.integers(0, 3, shape[0])
    thin, full = (sp.ridge_path(data, y, sample_weight=weights) for data in (X, X.toarray()))
    assert_allclose(thin.lambdas, full.lambdas)
    assert_allclose(thin.coef, full.coef, atol=1e-10)


@pytest.mark.parametrize("shape", SHAPES)
def test_any_dtype_or_layout_gives_the_float64_result(rng, shape):
    X, y = rng.integers(0, 9, shape), rng.standard_normal(shape[0])
    expected = sp.ridge(X.astype(float), y, 1.0).coef
    with warnings.catch_warnings(action="ignore", category=sp.GridWarning):
        score = sp.loo(sp.ridge_path(X.astype(float), y)).score
        for given in (X, X.astype("f4", order="F"), np.repeat(X, 2, axis=1)[:, ::2], X.tolist()):
            assert_allclose(sp.ridge(given, y, 1.0).coef, expected, atol=1e-13)
            assert_allclose(sp.loo(sp.ridge_path(given, y)).score, score, rtol=1e-9)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_grid_spans_df_and_at_finds_any_place(rng, shape):
    X, y = rng.standard_normal(shape), rng.standard_normal(shape[0])
    path, rank = sp.ridge_path(X, y), min(shape[0] - 1, shape[1])
    assert path.df[0] < 1e-3
    assert path.df[-1] > 0.998 * rank
    d = np.linalg.svd((X - X.mean(axis=0)) / X.std(axis=0), compute_uv=False)
    assert np.sum(d**2 / (d**2 + path.at(df=2.5).lam)) == pytest.approx(2.5)
    assert path.at(df=rank).lam == 0
    assert np.linalg.norm(path.at(l2_norm=0.1).coef * X.std(axis=0)) == pytest.approx(0.1)


@pytest.mark.parametrize("shape", SHAPES)
def test_leverage_and_uncertainty_equal_their_matrix_formulas(rng, shape):
    n, p = shape
    X, y, w = rng.standard_normal(shape), rng.standard_normal(n), np.r_[0, rng.random(n - 1)]
    factor = np.r_[0, rng.random(p - 1)]
    path = sp.ridge_path(X, y, sample_weight=w, penalty_factor=factor)
    A = np.column_stack([np.ones(n), X])
    gram = A.T * w @ A
    inverse = np.linalg.inv(gram + np.diag(np.r_[0, 2 * factor * penalty_scale(X, w) ** 2]))
    hat = A @ inverse @ A.T * w
    assert_allclose(path.leverage(2), np.diag(hat), atol=1e-12)
    assert_allclose(path.posterior_covariance(2, variance=3), 3 * inverse[1:, 1:], atol=1e-10)
    rest = np.eye(n) - hat
    variance = w @ (rest @ y) ** 2 / (np.trace(rest @ rest) - 1)
    expected = np.sqrt(variance * np.diag(inverse @ gram @ inverse)[1:])
    assert_allclose(path.standard_errors(2), expected)


def test_uncertainty_that_is_undefined_is_refused(rng):
    path = sp.ridge_path(rng.random((5, 9)), rng.random(5))
    with pytest.raises(ValueError, match="variance is required"):
        path.standard_errors(0)
    with pytest.raises(ValueError, match="improper"):
        path.posterior_covariance(0, variance=1)


def peak_megabytes(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_memory_follows_the_smaller_side_and_coef_is_lazy(rng):
    thin, y = sparse.random_array((50000, 10), density=0.1, random_state=rng), rng.random(50000)
    assert peak_megabytes(lambda: sp.loo(sp.ridge_path(thin, y))) < 25
    X, Y = rng.random((60, 200)), rng.random((60, 1000))  # coef would take 160 MB
    assert peak_megabytes(lambda: repr(sp.ridge_path(X, Y).at(df=5))) < 25


@pytest.mark.parametrize("targets", [(), (1,)])
def test_a_path_on_few_rows_keeps_only_its_factors(rng, targets):
    X, y = rng.random((10, 30000)), rng.random((10, *targets))  # coef would take 24 MB
    assert peak_megabytes(lambda: repr(sp.ridge_path(X, y))) < 4 * X.nbytes / 1e6
    path = sp.ridge_path(X, y, penalty_factor=np.r_[0, np.inf, np.ones(29998)])
    short = sp.ridge_path(
        X, y, lambdas=path.lambdas[::11], penalty_factor=path._model.penalty_factor
    )
    for name in ("coef", "intercept", "n_nonzero", "l1_norm"):
        assert_allclose(getattr(path, name)[::11], getattr(short, name), rtol=1e-9, atol=1e-13)
    assert_allclose(path.predict(X)[:, ::11], short.predict(X))


@pytest.mark.parametrize("shape", [(5500, 5001), (5001, 6000)])
def test_a_large_sparse_fit_needs_no_dense_square(rng, shape):
    X = sparse.random_array(shape, density=0.001, format="csr", random_state=rng)
    y, weights = rng.standard_normal((shape[0], 2)), rng.integers(1, 3, shape[0])
    y[:, 1] = 4
    fits = []
    options = {"standardize": False, "sample_weight": weights}
    assert peak_megabytes(lambda: fits.append(sp.ridge(X, y, 2.0, **options))) < 10
    residual = weights[:, None] * (y - (fit := fits[0]).predict(X))
    assert np.linalg.norm(X.T @ residual / 2.0 - fit.coef) < 2e-8 * np.linalg.norm(fit.coef)
    assert_allclose(residual.sum(axis=0), 0, atol=1e-9)
    assert fit.deviance_ratio == pytest.approx(peer_r2(fit, X, y, weights))
    assert fit.converged
    with pytest.raises(ValueError, match="df is not computed"):
        _ = fit.df


def test_conjugate_gradients_that_fall_short_give_way_to_a_factorization(rng):
    X = sparse.random_array((900, 900), density=0.005, format="csr", random_state=rng)
    y = rng.standard_normal(900)
    for alpha, has_df in ((10.0, False), (1e-4, True)):
        fit, exact = (
            estimators.Ridge(alpha).fit(X, y).result_,
            sp.ridge(X, y, alpha, standardize=False),
        )
        assert np.isfinite(fit._solutions.df[0]) == has_df
        assert_allclose(fit.coef, exact.coef, rtol=0, atol=1e-8 * np.linalg.norm(exact.coef))


def test_a_pickled_path_keeps_its_points_but_cannot_solve(rng):
    X, Y = rng.random((2000, 5)), rng.random((2000, 3))
    path = sp.ridge_path(X, Y)
    saved = pickle.dumps(path)
    assert len(saved) < X.nbytes / 4
    assert_array_equal(pickle.loads(saved).coef, path.coef)
    with pytest.raises(ValueError, match="training data"):
        pickle.loads(saved).leverage(1.0)
    X[0, 0] += 1
    with pytest.raises(ValueError, match="X has changed"):
        sp.loo(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": [[1, np.nan], [2, 3], [4, 5]]}, "X must be finite.*row 0, column 1"),
        ({"y": [[1, 2], [np.inf, 1], [3, 4]]}, "y must be finite.*row 1, column 0"),
        ({"y": np.ones((3, 0))}, "y must have shape"),
        ({"y": [1, 2]}, "y must have one value per row"),
        ({"y": [1e200, 0, 0]}, "y has values that exceed"),
        ({"lam": -1}, "lam must be at least 0"),
        ({"penalty_factor": [1, -1]}, "penalty_factor must not be negative"),
        ({"X": sparse.eye_array(20001), "y": np.ones(20001), "lam": 0}, "X is too large"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        sp.ridge(**{"X": [[1, 2], [2, 3], [4, 7]], "y": [1, 2, 4], "lam": 1.0} | change)


@pytest.mark.parametrize("kind", ["constant", "indicators", "near duplicates"])
@pytest.mark.parametrize("shape", [(40, 2), (12, 14)])
@pytest.mark.parametrize("store", [np.asarray, sparse.csc_array])
def test_unpenalized_terms_that_cancel_leave_the_others_accurate(rng, kind, shape, store):
    n, n_penalized = shape
    others = rng.standard_normal(shape)
    signal, noise, base = rng.standard_normal((3, n))
    level = np.arange(n) % 2
    free = {
        "constant": np.c_[1e6 + signal, np.ones(n)],
        "indicators": np.c_[1e6 + signal, level, 1 - level],
        "near duplicates": 5 + np.c_[base, base + 1e-6 * signal],
    }[kind]
    X = np.c_[others, free]
    y = 3 + 1e7 * signal + others[:, 0] + noise
    weights = np.r_[0, rng.uniform(0.5, 2, n - 1)]
    options = {
        "penalty_factor": 1.0 * (np.arange(X.shape[1]) < n_penalized),
        "fit_intercept": kind == "near duplicates",
        "sample_weight": weights,
    }
    intercept, expected = ExactRidge(X, y, **options).fit(10.0)
    for fit in (
        sp.ridge(store(X), y, 10.0, **options),
        sp.lasso(store(X), y, 10.0 / weights.sum(), l1_ratio=0, **options),
    ):
        assert fit.converged
        error = (fit.coef - expected)[:n_penalized]
        assert np.linalg.norm(error) < 1e-7 * np.linalg.norm(expected[:n_penalized])
        assert_allclose(fit.predict(X), intercept + X @ expected, rtol=0, atol=1e-7 * abs(y).max())
