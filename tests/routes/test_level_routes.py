"""A frame that is held as codes has the fits of its dense model matrix."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shrinkpath as sp
from shrinkpath._core import _native
from shrinkpath._core.routes import trace
from shrinkpath._input.codes import CodedMatrix
from shrinkpath._input.features import as_features
from shrinkpath.estimators import ElasticNet, GLMNet, GLMNetCV, LassoCV
from shrinkpath.families import Binomial, NegativeBinomial, Tweedie

pd = pytest.importorskip("pandas")

N_ROWS = 1500
CODES = "model_matrix/codes", "lasso_data/rows", "levels/tables"
FAMILIES = {
    "gaussian": "gaussian",
    "poisson": "poisson",
    "binomial": "binomial",
    "gamma": "gamma",
    "probit": Binomial(link="probit"),
    "tweedie": Tweedie(1.5),
    "negative binomial": NegativeBinomial(2.0),
    "free size": NegativeBinomial(),
    "huber": "huber",
}


def make_frame(rng, n=N_ROWS, nested=False):
    town = rng.choice(40, n, p=rng.dirichlet(np.full(40, 3.0)))
    columns = {
        "age": 1000 + 10 * rng.normal(size=n),
        "kind": pd.Categorical(town % 4 if nested else rng.integers(0, 4, n)),
        "town": pd.Categorical(town),
        "sex": rng.choice(["f", "m"], n),
        "flag": rng.random(n) < 0.1,
        "use": rng.choice(["a", "b", "c"], n, p=[0.8, 0.1, 0.1]),
        "size": rng.normal(size=n),
    }
    return pd.DataFrame(columns)


def model_matrix(frame):
    with trace("model_matrix/dense"):
        return as_features(frame).values


def respond(rng, name, X):
    eta = (X - X.mean(axis=0)) / X.std(axis=0) @ rng.normal(size=X.shape[1]) / 12
    if name in ("binomial", "probit"):
        return 1.0 * (eta > rng.logistic(size=len(eta)))
    if name in ("gaussian", "huber"):
        return eta + rng.normal(size=len(eta))
    mean = rng.gamma(2, np.exp(eta) / 2)
    return mean if name == "gamma" else rng.poisson(mean)


@pytest.fixture
def frame(rng):
    return make_frame(rng)


@pytest.fixture
def counts(rng, frame):
    return respond(rng, "poisson", model_matrix(frame))


def both(call, *force):
    """The result from codes, that from the dense matrix, and the first one's routes."""
    with trace(*CODES, *force) as taken:
        found = call()
    with trace("model_matrix/dense"):
        expected = call()
    return found, expected, {name[7:] for name in taken if name.startswith("levels/")}


def assert_same_path(found, expected, frame, **options):
    assert found.converged.all()
    assert found.stop_reason == expected.stop_reason
    assert_allclose(found.lambdas, expected.lambdas, rtol=1e-8)
    assert_allclose(found.deviance_ratio, expected.deviance_ratio, atol=1e-6)
    with trace(*CODES):
        predicted = found.predict(frame, **options)
    assert_allclose(predicted, expected.predict(frame, **options), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
def test_each_family_and_ratio(rng, frame, name, l1_ratio):
    y = respond(rng, name, model_matrix(frame))
    offset = rng.normal(size=N_ROWS) / 5
    weights = rng.exponential(size=N_ROWS) * (rng.random(N_ROWS) < 0.9)
    options = {"family": FAMILIES[name], "l1_ratio": l1_ratio, "offset": offset}
    options |= {"n_lambdas": 8, "lambda_min_ratio": 1e-4}
    found, expected, routes = both(
        lambda: sp.lasso_path(frame, y, sample_weight=weights, **options)
    )
    assert routes == {"tables"}
    assert_same_path(found, expected, frame, offset=offset)
    assert_allclose(found.df, expected.df, atol=1e-3)
    assert found.n_nonzero[0] == 0 or l1_ratio == 0


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("name", ["gaussian", "poisson", "binomial", "huber"])
def test_a_fine_grid_is_forecast_without_a_path_solver(rng, monkeypatch, name, nested):
    frame = make_frame(rng, nested=nested)
    y = respond(rng, name, model_matrix(frame))
    options = {"family": name, "l1_ratio": 0.9, "n_lambdas": 50, "lambda_min_ratio": 1e-3}
    with trace("model_matrix/dense"):
        expected = sp.lasso_path(frame, y, **options)
    if name != "huber":  # Its best constant has no formula.
        monkeypatch.delattr(_native, "PathSolver")
    with trace(*CODES):
        found = sp.lasso_path(frame, y, **options)
    assert_same_path(found, expected, frame)
    assert found.n_nonzero[0] == 0


def test_a_grid_with_gaps_and_clusters(frame, counts):
    lambdas = [0.05, 0.0499999, 0.0499998, 0.03, 0.029, 0.028, 0.027, 0.001, 0.0009, 0.0008]
    options = {"family": "poisson", "lambdas": lambdas}
    found, expected, routes = both(lambda: sp.lasso_path(frame, counts, **options))
    assert routes == {"tables"}
    assert_same_path(found, expected, frame)


def test_the_adaptive_df_counts_the_weights(frame, counts):
    options = {"family": "poisson", "penalty": "adaptive", "n_lambdas": 8}
    found, expected, routes = both(lambda: sp.lasso_path(frame, counts, **options))
    assert "tables" in routes
    assert_allclose(found.df, expected.df, atol=1e-3)


@pytest.mark.parametrize("matrix", ["codes", "sparse"])
@pytest.mark.parametrize(
    "options",
    [
        {"family": "poisson", "l1_ratio": 0},
        {"family": "quantile", "penalty_factor": {"size": 1e-4}},
    ],
)
def test_the_automatic_grid_is_that_of_the_dense_matrix(rng, frame, matrix, options):
    X = frame[["kind", "use", "size"]]
    y = rng.gamma(2, np.exp(X["size"] + (X["kind"] == 1)))
    grids = []
    for route in (matrix, "dense"):
        with trace(f"model_matrix/{route}"):
            grids.append(sp.lasso_path(X, y, n_lambdas=5, **options).lambdas)
    assert_allclose(*grids, rtol=1e-7)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("tol", [1e-3, 1e-6, 1e-9])
def test_kkt_is_the_true_violation(rng, nested, tol):
    frame = make_frame(rng, nested=nested)
    X = model_matrix(frame)
    y = respond(rng, "poisson", X)
    lambdas = np.geomspace(0.1, 1e-3, 6)
    with trace(*CODES) as taken:
        path = sp.lasso_path(frame, y, family="poisson", lambdas=lambdas, tol=tol)
    assert "levels/path_solver" not in taken
    residual = y[:, None] - np.exp(X @ path.coef.T + path.intercept)
    pull = residual.T @ ((X - X.mean(axis=0)) / X.std(axis=0)) / N_ROWS / lambdas[:, None]
    violation = np.where(path.coef == 0, np.abs(pull) - 1, np.abs(pull - np.sign(path.coef)))
    assert (path.kkt <= tol).all()
    assert (violation.max(axis=1) <= path.kkt + 1e-10).all()
    assert_array_equal(path.df, [np.linalg.matrix_rank(X[:, own != 0]) for own in path.coef])


@pytest.mark.parametrize(
    "options",
    [
        {"penalty_factor": {"age": 0, "kind": 0, "use": 3.0, "size": np.inf}},
        {"penalty_factor": {"town": 0}, "l1_ratio": 0.3},
        {"standardize": False, "l1_ratio": 0.9},
        {"max_nonzero": 12},
    ],
    ids=str,
)
def test_options_that_the_tables_take(frame, counts, options):
    found, expected, routes = both(
        lambda: sp.lasso_path(frame, counts, family="poisson", n_lambdas=12, **options)
    )
    assert routes == {"tables"}
    assert_same_path(found, expected, frame)
    assert_array_equal(found.n_nonzero, expected.n_nonzero)
    assert_allclose(found.df, expected.df, atol=1e-3)


@pytest.mark.parametrize(
    "options",
    [{"fit_intercept": False}, {"bounds": (0, np.inf)}, {"penalty": "mcp"}],
    ids=str,
)
def test_other_options_go_to_the_path_solver(frame, counts, options):
    found, expected, routes = both(
        lambda: sp.lasso_path(frame, counts, family="poisson", lambdas=[0.1, 0.05], **options)
    )
    assert routes == set()
    assert_same_path(found, expected, frame)


def test_the_path_solver_can_be_forced(frame, counts):
    found, expected, routes = both(
        lambda: sp.lasso_path(frame, counts, family="poisson", n_lambdas=8), "levels/path_solver"
    )
    assert "tables" not in routes
    assert_same_path(found, expected, frame)


@pytest.mark.parametrize("last", [1e-14, 0])
def test_the_path_solver_goes_on_where_the_tables_stop(rng, frame, last):
    y = respond(rng, "gamma", model_matrix(frame))
    found, expected, routes = both(
        lambda: sp.lasso_path(frame, y, family="gamma", lambdas=[0.05, 0.01, last])
    )
    assert routes == {"tables", "path_solver"}
    assert_same_path(found, expected, frame)


def test_costly_sweeps_are_given_up(rng):
    town = rng.integers(0, 400, 6000)
    frame = pd.DataFrame({"town": pd.Categorical(town), "region": pd.Categorical(town % 100)})
    y = rng.poisson(np.exp(rng.normal(size=400)[town] / 3 + rng.normal(size=100)[town % 100]))
    with trace() as taken:
        found = sp.lasso(frame, y, 1e-5, family="poisson")
    assert {"model_matrix/codes", "levels/path_solver"} <= taken
    with trace("model_matrix/sparse"):
        expected = sp.lasso(frame, y, 1e-5, family="poisson")
    assert found.converged
    assert_allclose(found.predict(frame), expected.predict(frame), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(("n_levels", "route"), [(120, "lasso_data/gram"), (900, "levels/tables")])
def test_squared_error_leaves_the_gram_matrix_for_a_wide_factor(rng, n_levels, route):
    level = np.arange(9000) % n_levels
    y = rng.normal(size=n_levels)[level] + rng.normal(size=9000)
    with trace() as taken:
        path = sp.lasso_path(pd.DataFrame({"level": pd.Categorical(level)}), y, n_lambdas=20)
    assert {"model_matrix/codes", route} <= taken
    # Levels of equal size are shrunk toward the intercept by one threshold.
    means = np.bincount(level, y) / np.bincount(level) - path.intercept[5]
    threshold = path.lambdas[5] * np.sqrt(n_levels - 1)
    assert_allclose(path.coef[5], means - np.clip(means, -threshold, threshold), atol=1e-5)


def test_the_covariance_of_a_level_with_nearly_all_the_weight(frame, counts):
    weights = np.where(frame["use"] == "a", 1e9, 1.0)
    found, expected, _ = both(lambda: sp.Moments().update(frame, counts, sample_weight=weights))
    assert_allclose(sp.ridge(found, 0.1).coef, sp.ridge(expected, 0.1).coef, atol=1e-9)


def test_an_unpenalized_level_that_separates_is_reported(frame, counts):
    counts[frame["kind"] == 2] = 0
    with trace(*CODES), pytest.warns(sp.ConvergenceWarning):
        fit = sp.lasso(frame, counts, 0.01, family="poisson", penalty_factor={"kind": 0})
    assert not fit.converged


def test_constant_and_duplicate_columns(frame, counts):
    frame = frame.assign(one=1.0, seven=7.0, again=frame["size"], twin=1.0 * (frame["use"] == "b"))
    found, expected, _ = both(lambda: sp.lasso(frame, counts, 1e-3, family="poisson"))
    assert_array_equal(found.coef[-4:], 0)
    assert_allclose(found.coef, expected.coef, atol=1e-5)


def test_at_and_a_pickle(frame, counts):
    def call():
        path = sp.lasso_path(frame, counts, family="poisson", n_lambdas=5)
        return pickle.loads(pickle.dumps(path.at(0.0123)))

    found, expected, routes = both(call)
    assert routes == {"tables"}
    assert_allclose(found.coef, expected.coef, atol=1e-5)
    assert found.df == expected.df


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: (
            sp.cross_validate(sp.lasso_path(X, y, family="poisson", n_lambdas=8), folds=3).best
        ),
        lambda X, y: sp.cross_validate(sp.lasso_path(X, y, n_lambdas=8), folds=3).best,
        lambda X, y: GLMNet(family="poisson", alpha=0.01, l1_ratio=0.5).fit(X, y),
        lambda X, y: GLMNetCV(family="poisson", cv=3, alphas=8).fit(X, y),
        lambda X, y: ElasticNet(0.01).fit(X, y.tolist()),
        lambda X, y: LassoCV(cv=3, alphas=8).fit(X, y),
    ],
)
def test_fitting_tuning_and_predicting_never_expand(frame, counts, monkeypatch, call):
    frame["town"] = frame["town"].cat.add_categories(99)
    frame.loc[7, "town"] = 99  # One fold lacks this level.
    monkeypatch.delattr(CodedMatrix, "expand")
    with trace("model_matrix/codes"):
        found = call(frame, counts).predict(frame)
    with trace("model_matrix/dense"):
        assert_allclose(found, call(frame, counts).predict(frame), rtol=1e-4)


@pytest.mark.parametrize(
    ("call", "force"),
    [
        (lambda X, y: sp.ridge(X, y, 0.1), ()),
        (lambda X, y: sp.lasso(X, y, 0.01), ("lasso_data/gram",)),
        (lambda X, y: sp.lasso(X, y % 3, 0.01, family="multinomial"), ()),
        (lambda X, y: sp.lasso(X, y % 3, 0.1, family="multinomial", l1_ratio=0), ("smooth/dual",)),
        (lambda X, y: sp.lasso(sp.Moments().update(X, y), 0.01), ()),
    ],
)
def test_other_methods_read_codes(frame, counts, call, force):
    with trace("model_matrix/codes", *force):
        found = call(frame, counts)
    with trace("model_matrix/dense"):
        assert_allclose(found.coef, call(frame, counts).coef, atol=1e-4)


def test_prediction_of_unseen_levels_and_without_unused_columns(frame, counts):
    fit = sp.lasso(frame, counts, 0.01, family="poisson", penalty_factor={"kind": np.inf})
    new = frame.drop(columns="kind").assign(use=["z", "a", "b"] * (N_ROWS // 3))
    found, expected, _ = both(lambda: fit.predict(new, unseen="average"))
    assert_allclose(found, expected, rtol=1e-12)


def test_a_number_that_is_not_finite_is_named(frame, counts):
    frame.loc[5, "size"] = np.inf
    with trace(*CODES), pytest.raises(ValueError, match=r"infinity at row 5, .*'size'"):
        sp.lasso(frame, counts, 0.01, family="poisson")


@pytest.mark.parametrize("seed", range(12))
def test_odd_shapes_and_scales(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([30, 257, 3000]))
    widths = rng.choice([1, 2, 3, 7, 60], rng.integers(1, 8))
    factors = {f"f{k}": pd.Categorical(rng.integers(0, w, n)) for k, w in enumerate([5, *widths])}
    scales = 10.0 ** rng.integers(-8, 9, rng.integers(0, 5))
    numbers = {f"x{k}": scale * (k + rng.normal(size=n)) for k, scale in enumerate(scales)}
    frame = pd.DataFrame(factors | numbers)
    y = rng.gamma(2, 1 + factors["f0"].codes) * 10.0 ** rng.integers(-3, 4)
    options = {"family": ["gamma", "poisson", "gaussian"][seed % 3], "l1_ratio": 0.5 + seed % 2 / 2}
    found, expected, routes = both(
        lambda: sp.lasso_path(frame, y, n_lambdas=6, lambda_min_ratio=0.02, **options)
    )
    assert "tables" in routes
    assert_same_path(found, expected, frame)


def test_a_large_frame_is_held_as_codes_unless_a_factor_is_too_wide(rng):
    for n_levels, route in [(300, "codes"), (40_000, "sparse")]:
        frame = pd.DataFrame({"id": pd.Categorical(np.arange(80_000) % n_levels)})
        with trace() as taken:
            product = as_features(frame).multiply(np.arange(float(n_levels)))
        assert f"model_matrix/{route}" in taken
        assert_array_equal(product, frame["id"].astype(float))
