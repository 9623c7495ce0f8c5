import warnings

import numpy as np
import pytest
from glm_cases import FAMILIES, awkward_case, fit_path, problem, simulate
from numpy.testing import assert_allclose, assert_array_equal
from optimality import assert_optimal, residual, violations
from scipy import sparse, special

import shrinkpath as sp

each_family = pytest.mark.parametrize("family", FAMILIES)


@pytest.mark.parametrize("seed", range(200))
def test_awkward_problems(seed):
    X, y, family, options, grid = awkward_case(seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        path = fit_path(X, y, family, **options, **grid)
    if caught:
        assert len(caught) == 1 and "separation" in str(caught[0].message)
        assert options["penalty_factor"][0] == 0 and not path.converged.any()
    else:
        assert_optimal(X, y, path, family, **options)


@each_family
@pytest.mark.parametrize(
    ("n", "p", "l1_ratio", "density"), [(3000, 20, 1, 1), (120, 600, 0.1, 1), (500, 900, 1, 0.02)]
)
def test_each_way_to_minimize_the_model(rng, family, n, p, l1_ratio, density):
    X, y = problem(rng, family, n, p, n_classes=3)
    if density < 1:
        X = sparse.csc_array(X * (rng.random(X.shape) < density))
    path = sp.lasso_path(X, y, family=family, l1_ratio=l1_ratio, n_lambdas=12)
    assert path.converged.all()
    assert violations(X, y, path, family, l1_ratio=l1_ratio).max() <= 1e-6


@each_family
def test_small_problems_reach_rounding_level(rng, family):
    X, y = problem(rng, family)
    assert_optimal(X, y, sp.lasso_path(X, y, family=family, n_lambdas=20), family, tol=1e-9)


@each_family
def test_grid_starts_where_the_first_feature_enters(rng, family):
    X, y = problem(rng, family)
    offset = rng.standard_normal((80, 4) if family == "multinomial" else 80)
    path = sp.lasso_path(X, y, family=family, offset=offset, penalty_factor=[1, 0, 1, 2, 1, 1])
    assert_array_equal(path[0].support, [1])
    assert path.at(path.lambdas[0] * (1 - 1e-6)).n_nonzero == 2


@each_family
def test_any_storage_gives_the_same_fit(rng, family):
    X, y = problem(rng, family)
    X = np.round(8 * X) * (rng.random(X.shape) < 0.4) + [0, 0, 0, 0, 0, 1e4]
    expected = sp.lasso_path(X, y, family=family, n_lambdas=8)
    for same in (sparse.coo_array(X), np.asfortranarray(X, np.float32), X.astype(np.int16)):
        path = sp.lasso_path(same, y, family=family, n_lambdas=8)
        assert_allclose(path.coef, expected.coef, atol=1e-9)
        assert_allclose(path.intercept, expected.intercept, atol=1e-6)


@pytest.mark.parametrize("family", [*FAMILIES[:-1], sp.families.Cox("breslow")], ids=str)
def test_whole_weights_are_repeated_rows(rng, family):
    X, y = problem(rng, getattr(family, "name", family))
    counts = rng.integers(4, size=len(y))
    weighted = sp.lasso_path(X, y, family=family, sample_weight=counts, n_lambdas=6)
    repeated = sp.lasso_path(X.repeat(counts, 0), y.repeat(counts, 0), family=family, n_lambdas=6)
    assert_allclose(weighted.coef, repeated.coef, atol=1e-8)
    assert_allclose(weighted.deviance_ratio, repeated.deviance_ratio, atol=1e-9)


def test_proportions_are_grouped_trials(rng):
    X, trials = rng.standard_normal((30, 3)), 5
    outcomes = rng.random((30, trials)) < special.expit(X[:, :1])
    single = X.repeat(trials, 0), outcomes.ravel(), 0.01
    grouped = sp.lasso(X, outcomes.mean(axis=1), 0.01, family="binomial")
    assert_allclose(grouped.coef, sp.lasso(*single, family="binomial").coef, atol=1e-9)
    table = np.column_stack([1 - outcomes.mean(axis=1), outcomes.mean(axis=1)])
    halves = sp.lasso(X, table, 0.01, family="multinomial").coef
    assert_allclose(halves, np.outer(grouped.coef, [-0.5, 0.5]), atol=1e-9)


@each_family
def test_a_point_off_the_grid_is_a_real_fit(rng, family):
    X, y = problem(rng, family)
    X += 50
    found, expected = (
        sp.lasso_path(X, y, family=family).at(0.0123),
        sp.lasso(X, y, 0.0123, family=family),
    )
    assert_allclose(found.coef, expected.coef, atol=1e-8)
    assert_allclose(found.intercept, expected.intercept, atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3, 4, 6])
def test_multinomial_is_centred(rng, n_classes):
    X, y = problem(rng, "multinomial", 200, n_classes=n_classes)
    options = {"penalty_factor": np.array([0, 1, 1, 1, 1, 1])}
    path = sp.lasso_path(X, y, family="multinomial", lambdas=[0.05, 0.01, 1e-3, 0], **options)
    assert_optimal(X, y, path, "multinomial", **options)
    assert_allclose(np.median(path.coef, axis=2), 0, atol=1e-14)
    assert_allclose(path.intercept.sum(axis=1), 0, atol=1e-13)
    assert path.df[-1] == 6 * (n_classes - 1)


@each_family
@pytest.mark.parametrize(("p", "l1_ratio"), [(5, 0.5), (40, 0.0), (70, 1.0)])
@pytest.mark.parametrize("store", [np.asarray, sparse.csc_array])
def test_df_is_the_trace_with_the_hessian(rng, family, p, l1_ratio, store):
    n, lam = 30, 0.05
    X, y = problem(rng, family, n, p, n_classes=3)
    fit = sp.lasso(store(X), y, lam, family=family, l1_ratio=l1_ratio, standardize=False)
    coef, eta = fit.coef.reshape(p, -1), fit.predict(X, kind="link").reshape(n, -1)
    k = coef.shape[1]
    active = np.r_[np.ones(k, bool), coef.ravel() != 0]
    Z = np.kron(np.column_stack([np.ones(n), X]), np.eye(k))[:, active]

    def pull(step):
        return Z.T @ residual(family, y, np.ones(n), eta + step.reshape(n, k)).ravel()

    gram = np.array([pull(-1e-5 * z) - pull(1e-5 * z) for z in Z.T]) / 2e-5
    ridge = np.diag(lam * (1 - l1_ratio) * (np.arange(len(gram)) >= k))
    trace = np.trace(np.linalg.pinv(gram + ridge, 1e-8) @ gram)
    assert fit.df == pytest.approx(trace - (family != "cox") * max(k - 1, 1), abs=1e-5)


def test_poisson_with_a_large_column_and_large_counts(rng):
    x = rng.uniform(0, 3000, (200, 1))
    fit = sp.lasso(x, rng.poisson(np.exp(11 + x[:, 0] / 1000)), 0, family="poisson")
    assert fit.converged and fit.coef[0] == pytest.approx(1e-3, rel=1e-3)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_the_unit_of_y_moves_only_the_intercept(rng, family, unit):
    X, y = problem(rng, family)
    plain, scaled = (sp.lasso_path(X, v, family=family, n_lambdas=5) for v in (y, y * unit))
    assert_allclose(scaled.coef, plain.coef, atol=1e-8)
    assert_allclose(scaled.intercept, plain.intercept + np.log(unit), atol=1e-8)


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
def test_constant_y_gives_the_intercept_only_model(rng, family):
    X = rng.standard_normal((80, 3))
    path = sp.lasso_path(X, np.full(80, 0.3), family=family)
    assert not path.coef.any() and path.kkt.max() < 1e-12
    assert_allclose(path.predict(X), 0.3)


def test_rare_positives_on_a_coarse_grid(rng):
    X = rng.standard_normal((1000, 30))
    y = simulate(rng, "binomial", 1.5 * X[:, 0] - 5)
    assert_optimal(X, y, sp.lasso_path(X, y, family="binomial", n_lambdas=3), "binomial")


def test_cox_with_few_events_and_large_predictors(rng):
    X = rng.standard_normal((300, 4))
    y = np.column_stack([rng.exponential(np.exp(-15 * X[:, 0])), rng.random(300) < 0.08])
    assert_optimal(X, y, sp.lasso_path(X, y, family="cox", lambdas=[0.01, 0]), "cox")


def separable(rng, family):
    X = rng.standard_normal((40, 3))
    if family == "poisson":
        X[:, 0] = X[:, 0] > 0.5
    x = X[:, 0]
    return X, {
        "binomial": x > 0,
        "multinomial": np.where(x > 0.5, 2, np.arange(40) % 2),
        "poisson": (1 - x) * rng.poisson(3, 40),
        "cox": np.column_stack([np.exp(-x), np.ones(40)]),
    }[family]


@pytest.mark.parametrize("family", ["binomial", "multinomial", "poisson", "cox"])
def test_separation(rng, family):
    X, y = separable(rng, family)
    with pytest.warns(sp.ConvergenceWarning, match="separation.*penalty_factor") as caught:
        path = sp.lasso_path(X, y, family=family, lambdas=[0.1, 1e-5, 0])
    assert len(caught) == 1 and path.converged.tolist() == [True, True, False]
    assert violations(X, y, path, family)[:2].max() <= 1e-6 and np.isfinite(path.coef).all()
    with pytest.warns(sp.ConvergenceWarning, match="separation"):
        assert not sp.lasso(X, y, 0.1, family=family, penalty_factor=[0, 1, 1]).converged
    with pytest.warns(sp.ConvergenceWarning, match="separation"):
        sp.lasso_path(X, y, family=family, n_lambdas=5).at(0.0)
    assert sp.lasso(X, y, 0, family=family, bounds=(-3, 3)).converged


def test_a_slight_overlap_or_a_far_outlier_is_not_separation(rng):
    x = np.r_[np.linspace(-1, 1, 40), 1e-4, -1e-4]
    assert sp.lasso(x[:, None], np.r_[x[:40] > 0, 0, 1], 0, family="binomial").converged
    X, y = problem(rng, "binomial", p=1)
    with_outlier = sp.lasso(np.vstack([X, [1e6]]), np.r_[y, 1], 0, family="binomial")
    assert_allclose(with_outlier.coef, sp.lasso(X, y, 0, family="binomial").coef, rtol=1e-6)


@pytest.mark.parametrize(
    ("seed", "is_separated"),
    [(489, False), (937, False), (485, True), (732, True), (1201, True)],
)
def test_separation_that_the_steps_misjudge(seed, is_separated):
    """The answers are a linear program's."""
    X, y, family, options, _ = awkward_case(seed, ((12, 3), (30, 1), (60, 8), (25, 9)))
    options |= {"bounds": None, "penalty_factor": None}
    with warnings.catch_warnings(record=True, action="always") as caught:
        path = fit_path(X, y, family, lambdas=[0], **options)
    assert path.converged[0] != is_separated
    assert ["separation" in str(item.message) for item in caught] == [True] * is_separated


def test_a_direction_in_the_tenth_digit_that_separates_is_not_certified():
    X, y, family, options, _ = awkward_case(151, ((12, 3), (30, 1), (60, 8), (25, 9)))
    options |= {"bounds": None, "penalty_factor": None}
    with pytest.warns(sp.ConvergenceWarning):
        path = fit_path(X, y, family, lambdas=[0], **options)
    assert not path.converged[0] and path.deviance_ratio[0] > 0.99


def test_only_an_automatic_grid_ends_at_saturation(rng):
    X, y = separable(rng, "binomial")
    path = sp.lasso_path(X, y, family="binomial", lambda_min_ratio=1e-7)
    assert path.deviance_ratio[-2] < 0.999 <= path.deviance_ratio[-1]
    assert len(path) < 100 and "deviance" in path.stop_reason
    given = sp.lasso_path(X, y, family="binomial", lambdas=np.geomspace(0.1, 1e-8, 20))
    assert len(given) == 20 and given.stop_reason is None


def indicators(seed, n=6000, n_levels=600):
    rng = np.random.default_rng(seed)
    level = np.arange(n) % n_levels
    X = sparse.hstack([sparse.eye_array(n_levels, format="csr")[level], rng.normal(size=(n, 2))])
    y = rng.poisson(np.exp(rng.normal(size=n_levels)[level] - 1))
    y[:n_levels] += np.bincount(level, y) == 0
    options = {"family": "poisson", "penalty_factor": np.r_[np.zeros(n_levels), 1, 1]}
    return X.tocsc(), y, level, options


@pytest.mark.parametrize(("seed", "n_levels"), [(0, 600), (1, 600), (2, 600), (3, 1200)])
def test_many_unpenalized_indicators_with_positive_totals_do_not_separate(seed, n_levels):
    X, y, level, options = indicators(seed, n_levels=n_levels)
    path = sp.lasso_path(X, y, n_lambdas=3, **options)
    assert path.converged.all()
    assert_allclose(np.bincount(level, path[-1].predict(X)), np.bincount(level, y), rtol=1e-6)


def test_a_separation_names_its_features(rng):
    X, y, level, options = indicators(0)
    y[(level == 17) | (level == 203)] = 0
    with pytest.warns(sp.ConvergenceWarning, match=r"separation.*\(column 17, column 203\)"):
        sp.lasso(X, y, 0.01, **options)
    X = rng.integers(-2, 3, size=(300, 4))
    y = np.where(X[:, 1] == X[:, 3], rng.random(300) < 0.5, X[:, 1] > X[:, 3])
    with pytest.warns(sp.ConvergenceWarning, match=r"\(column [13], column [13]\)"):
        sp.lasso(X, y, 0, family="binomial")
