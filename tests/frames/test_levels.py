import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from table_cases import LIBRARIES, named, patients, response, treatment_matrix

import shrinkpath as sp

SOURCES = {
    "rows": lambda X, y: (X, y),
    "moments": lambda X, y: (sp.Moments().update(X[:40], y[:40]).update(X[40:], y[40:]), None),
    "dask": lambda X, y: (dd.from_pandas(X, npartitions=2), y),
}


@pytest.fixture
def data(rng):
    X, eta = patients(rng)
    return X.astype(dict.fromkeys(["arm", "sex", "site"], "category")), response(
        rng, "gaussian", eta
    )


@pytest.mark.parametrize(
    "fit",
    [
        lambda X, y: sp.lasso(X, y, 0.02),
        lambda X, y: sp.ridge(X, y, 500.0),
        lambda X, y: sp.lasso(X, y, 0.01, feature_groups="columns"),
    ],
    ids=["lasso", "ridge", "groups"],
)
def test_the_name_of_a_town_does_not_change_its_prediction(fit, rng):
    codes = np.arange(2000) % 200
    y = 2.0 * (codes == 0) + rng.normal(size=2000)
    found = []
    for name in ("Aberdeen", "Zurich"):
        X = pd.DataFrame({"town": np.array([name, *(f"Town {k}" for k in range(199))])[codes]})
        found.append(fit(X, y).predict(X[:1])[0])
    assert found[0] > 0.8
    assert_allclose(*found, rtol=1e-6)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("means", [[10], [10, 20], [10, 20, 30]], ids=len)
def test_without_an_intercept_each_level_has_its_mean(means, source):
    y = np.tile(np.array(means, dtype=float), 60)
    X = pd.DataFrame({"group": pd.Categorical(y.astype(int))})
    given = SOURCES[source](X, y)
    for fit in (
        sp.lasso(*given, lam=0, fit_intercept=False),
        sp.ridge(*given, lam=0, fit_intercept=False),
        sp.lasso(*given, lam=1, fit_intercept=False, penalty_factor=0),
        sp.lars_path(*given, fit_intercept=False)[-1],
    ):
        assert_allclose(fit.coef, means)


def least_squares(X, y, fit_intercept=True):
    matrix = treatment_matrix(X)
    matrix = matrix.assign(**({"1": 1.0} if fit_intercept else {"arm=high": X["arm"] == "high"}))
    values = matrix.to_numpy(float)
    coef, rss, *_ = np.linalg.lstsq(values, y)
    covariance = rss[0] / (len(y) - len(coef)) * np.linalg.inv(values.T @ values)
    return pd.Series(coef, matrix.columns), pd.DataFrame(covariance, matrix.columns, matrix.columns)


UNPENALIZED = {
    "lasso": lambda *a, **k: sp.lasso(*a, lam=0, **k),
    "groups": lambda *a, **k: sp.lasso(*a, lam=0, feature_groups="columns", **k),
    "at": lambda *a, **k: sp.lasso_path(*a, n_lambdas=3, **k).at(0),
    "ridge": lambda *a, **k: sp.ridge(*a, lam=0, **k),
    "ridge_path": lambda *a, **k: sp.ridge_path(*a, lambdas=[1, 0], standardize=False, **k)[1],
    "lars": lambda *a, **k: sp.lars_path(*a, **k)[-1],
    "free_lasso": lambda *a, **k: sp.lasso(*a, lam=1, penalty_factor=0, **k),
    "free_ridge": lambda *a, **k: sp.ridge(*a, lam=1, penalty_factor=0, **k),
}


@pytest.mark.parametrize("source", ["rows", "moments"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("method", UNPENALIZED)
def test_unpenalized_levels_are_measured_against_the_first(method, fit_intercept, source, data):
    fit = UNPENALIZED[method](*SOURCES[source](*data), fit_intercept=fit_intercept)
    expected, _ = least_squares(*data, fit_intercept)
    assert_allclose(fit.coef, expected.reindex(fit.feature_names, fill_value=0), rtol=1e-6)
    assert_allclose(fit.intercept, expected.get("1", 0), rtol=1e-6)
    assert fit.converged and fit.df == pytest.approx(len(expected) - fit_intercept)


@pytest.mark.parametrize("family", ["binomial", "poisson", "cox", "multinomial"])
@pytest.mark.parametrize("options", [{"lam": 0}, {"lam": 1, "penalty_factor": 0}], ids=str)
def test_unpenalized_likelihoods_are_those_of_the_treatment_coding(family, options, rng):
    X, eta = patients(rng, 300)
    y, matrix = response(rng, family, eta), treatment_matrix(X)
    fit = sp.lasso(X, y, family=family, tol=1e-10, **options)
    expected = sp.lasso(matrix, y, 0, family=family, tol=1e-10)
    assert fit.converged and fit.df == expected.df
    assert_allclose(fit.predict(X), expected.predict(matrix), rtol=1e-6)
    assert not fit.coef[[1, 5]].any()


@pytest.mark.parametrize("level", "ae")
@pytest.mark.parametrize(
    "options", [{"lam": 0}, {"lam": 0.1, "penalty_factor": {"site": 0}}], ids=str
)
def test_an_unpenalized_level_of_one_class_is_separation(level, options, rng):
    X, eta = patients(rng)
    y = response(rng, "binomial", eta) & (X["site"] != level)
    with pytest.warns(sp.ConvergenceWarning, match="separation"):
        assert not sp.lasso(X, y, family="binomial", **options).converged
    assert sp.lasso(X, y, 0.01, family="binomial").converged


def test_a_path_shows_references_at_zero_and_is_exact_before_it(data):
    X, y = data
    for path in (sp.lars_path(X, y), sp.lasso_path(X, y, lambdas=[0.1, 0.01, 0])):
        assert_array_equal(path.coef[-1], path[-1].coef)
        assert_array_equal(path.coef, path.coef_sparse.toarray())
        assert (path.intercept[-1], path.n_nonzero[-1]) == (path[-1].intercept, 9)
        lam = path.lambdas[-2] / 2
        assert_allclose(path.at(lam).coef, sp.lasso(X, y, lam).coef, atol=1e-7)
    lars = sp.lars_path(X, y)
    assert lars.at(fraction=0.999).l1_norm == pytest.approx(0.999 * lars.l1_norm.max())


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("options", [{}, {"penalty_factor": 0}], ids=str)
def test_standard_errors_without_a_penalty_are_those_of_least_squares(options, fit_intercept, data):
    path = sp.ridge_path(*data, fit_intercept=fit_intercept, **options)
    names = list(path.feature_names)
    expected = least_squares(*data, fit_intercept)[1].reindex(names, columns=names, fill_value=0)
    assert_allclose(path.standard_errors(0), np.sqrt(np.diag(expected)), rtol=1e-8)
    assert_allclose(path.posterior_covariance(0), expected, atol=1e-11)


@pytest.mark.parametrize("unit", [1, 1e6])
@pytest.mark.parametrize("free", [[], ["age"], ["site=b"]], ids=str)
def test_ridge_on_every_level_is_the_closed_form(unit, free, data):
    X, y = data[0].assign(dose=data[0]["dose"] * unit), data[1]
    path = sp.ridge_path(X, y, standardize=False, penalty_factor=dict.fromkeys(free, 0))
    Z = pd.get_dummies(X, prefix_sep="=", dtype=float)[list(path.feature_names)]
    Z, penalty = (Z - Z.mean()).to_numpy(), np.diag(3.0 * ~Z.columns.isin(free))
    gain = np.linalg.solve(Z.T @ Z + penalty, Z.T)
    assert_allclose(path.at(3).coef, gain @ y, rtol=1e-8)
    assert_allclose(path.at(3).df, np.trace(Z @ gain))
    assert_allclose(path.standard_errors(3, variance=1), np.linalg.norm(gain, axis=1), rtol=1e-8)


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 0.5}, {"feature_groups": "columns"}], ids=str)
def test_df_is_the_divergence_of_the_fit(options, rng):
    X, eta = patients(rng, 40)
    y, step = response(rng, "gaussian", eta), 1e-5 * np.eye(40)
    fit, *moved = (sp.lasso(X, y + d, 0.02, tol=1e-12, **options) for d in [0, *step])
    change = np.array([one.predict(X) for one in moved]) - fit.predict(X)
    assert fit.df == pytest.approx(np.trace(change) / 1e-5 - 1, abs=1e-3)


def test_a_relaxed_column_with_all_its_levels_has_a_reference(data):
    path = sp.lasso_path(*data, feature_groups="columns", lambdas=[10, 1e-3])
    fit, (expected, _) = sp.relax(path)[1], least_squares(*data)
    assert_allclose(fit.coef, expected.reindex(fit.feature_names, fill_value=0), rtol=1e-8)
    assert fit.df == 9


@pytest.mark.parametrize("options", [{}, {"feature_groups": "columns"}], ids=str)
def test_leaving_a_level_out_shrinks_toward_it(options, data):
    X, y = data
    left_out = dict.fromkeys(["arm=placebo", "sex=m", "site=a"], np.inf)
    fit = sp.lasso(X, y, 0.02, penalty_factor=left_out, **options)
    matrix = pd.get_dummies(X, prefix_sep="=").drop(columns=list(left_out))
    groups = {"feature_groups": [name.split("=")[0] for name in matrix]} if options else {}
    expected = sp.lasso(matrix, y, 0.02, **groups)
    assert_allclose(named(fit)[matrix.columns], expected.coef, atol=1e-6)
    assert set(fit.to_frame()["reference"]) == {"", *left_out}


def test_inf_in_a_vector_of_all_features_leaves_out_a_column_of_two_levels(data):
    factor = named(sp.lasso(*data, 0.01), 1.0)
    factor["sex=m"] = np.inf
    assert named(sp.lasso(*data, 0.01, penalty_factor=factor[::-1]))["sex=m"] == 0
    with pytest.raises(ValueError, match=r"ambiguous. Give it to 'sex'"):
        sp.lasso(*data, 0.01, penalty_factor=factor.to_dict())


def mean_prediction(fit, X, column, weights=None):
    """Of the first row, over the training rows' levels."""
    rows = X.iloc[[0] * len(X)].assign(**{column: X[column].array})
    return np.average(fit.predict(rows, kind="link"), axis=0, weights=weights)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("column", ["sex", "site"])
def test_a_declared_level_without_rows_has_the_mean_effect(column, source, data, rng):
    X, y = data
    weights, plain = rng.uniform(0.1, 3, len(y)), X.copy()
    X[column] = X[column].cat.set_categories(["new", *X[column].cat.categories])
    given = (*SOURCES[source](X, y), weights)
    if source == "moments":
        given = sp.Moments().update(X, y, sample_weight=weights), None, None
    for method in (sp.lasso, sp.ridge):
        fit = method(*given[:2], lam=0.01, sample_weight=given[2])
        assert_allclose(fit.coef, method(plain, y, 0.01, sample_weight=weights).coef, atol=1e-7)
        found = fit.predict(X[:1].assign(**{column: "new"}))
        assert_allclose(found, mean_prediction(fit, X, column, weights))


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    "method", [sp.lasso_path, sp.ridge_path, sp.lars_path, sp.stagewise_path, sp.marginal_path]
)
def test_any_other_new_level_is_averaged_on_request(method, library, data):
    (X, y), convert = data, LIBRARIES[library]
    path, new = method(convert(X), y), convert(X[:2].assign(site=["new", X["site"][1]]))
    for call in (
        path.predict,
        lambda X: path[-1].score(X, y[:2]),
        lambda X: sp.validate(path, X, y[:2]),
    ):
        with pytest.raises(ValueError, match=r"'new' at row 0.*predict\(..., unseen=\"average\"\)"):
            call(new)
    expected = np.array([mean_prediction(path, X, "site"), path.predict(X)[1]])
    assert_allclose(path.predict(new, unseen="average"), expected, atol=1e-10)
    errors = ((expected - y[:2, None]) ** 2).mean(axis=0)
    assert_allclose(sp.validate(path, new, y[:2], unseen="average").score, errors)
    assert_allclose(path[-1].score(new, y[:2], unseen="average"), errors[-1])


def test_a_level_whose_rows_have_no_weight_is_as_if_they_were_gone(data):
    X, y = data
    kept = (X["site"] != "a").to_numpy()
    fit = sp.lasso(X, y, 0.01, sample_weight=kept, penalty_factor={"site": 0})
    expected = sp.lasso(X[kept], y[kept], 0.01, penalty_factor={"site": 0})
    assert_allclose(fit.predict(X), expected.predict(X), atol=1e-6)


def test_new_levels_among_thousands_keep_the_matrix_sparse(rng):
    X = pd.DataFrame({"id": pd.Categorical(np.arange(6000) % 3000)})
    y = rng.normal(size=6000)
    fit = sp.lasso(X, y, 0.02)
    new = pd.DataFrame({"id": np.arange(3000, 100_000)})
    assert fit.n_nonzero and fit._model.schema.read(new, "average").values.nnz == 0
    assert_allclose(fit.predict(new, unseen="average"), y.mean())


@pytest.mark.parametrize("library", LIBRARIES)
def test_columns_without_effect_are_not_needed(library, data):
    (X, y), convert = data, LIBRARIES[library]
    idle = dict.fromkeys(["dose", "site"], np.inf)
    for method in (sp.lasso_path, sp.ridge_path):
        path = method(X, y, penalty_factor=idle)
        gaps = X.assign(dose=X["dose"].mask(X.index == 3), site=X["site"].mask(X.index == 4))
        for new in map(convert, (X.drop(columns=list(idle)), gaps)):
            assert_allclose(path.predict(new), path.predict(X))
            assert_allclose(path[-1].score(new, y), sp.validate(path, new, y).score[-1])
        with pytest.raises(ValueError, match="lacks the column 'age'"):
            path.predict(convert(X.drop(columns="age")))
    assert_allclose(sp.lasso(X, y, 100).predict(convert(X[["dose"]])), y.mean())


def test_a_frame_of_numbers_may_have_gaps_only_where_they_have_no_effect(rng):
    X = pd.DataFrame(rng.normal(size=(30, 3)), columns=list("abc"))
    fit = sp.lasso(X, X["a"], 0.5)
    assert_allclose(fit.predict(X.assign(b=np.nan)), fit.predict(X))
    with pytest.raises(ValueError, match="missing value at row 0, column 'a'"):
        fit.predict(X.assign(a=np.nan))


FOLD_METHODS = {
    "lasso": lambda *a: sp.lasso_path(*a, lambdas=[0.1, 0.01], tol=1e-10),
    "free": lambda *a: sp.lasso_path(*a, lambdas=[0.1, 0], penalty_factor={"site": 0}),
    "ridge": lambda *a: sp.ridge_path(*a, lambdas=[30, 0]),
    "stagewise": lambda *a: sp.stagewise_path(*a, step=0.05, n_steps=25),
}


@pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")
@pytest.mark.parametrize("level", "ae")
@pytest.mark.parametrize("name", FOLD_METHODS)
def test_a_level_that_a_fold_lacks_is_averaged_as_in_a_real_refit(name, level, data):
    (X, y), method = data, FOLD_METHODS[name]
    folds = np.where(X["site"] == level, 0, np.arange(len(y)) % 3)
    expected = [
        sp.validate(method(X[folds != k], y[folds != k]), X[folds == k], y[folds == k]).score
        for k in range(3)
    ]
    by_rows = sp.cross_validate(method(X, y), folds=folds)
    by_moments = sp.cross_validate(method(sp.Moments().update(X, y, fold=folds)))
    assert_allclose([by_rows.fold_scores, by_moments.fold_scores], [expected] * 2, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")
def test_leaving_out_a_whole_unpenalized_level_does_not_depend_on_the_reference(data):
    path = sp.ridge_path(*data, lambdas=[30, 1], standardize=False, penalty_factor={"site": 0})
    expected = sp.cross_validate(path, folds=data[0]["site"]).score
    assert_allclose(sp.loo(path, groups=data[0]["site"]).score, expected)


@pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")
@pytest.mark.parametrize("size", [1, 3, 20], ids="groups of {}".format)
@pytest.mark.parametrize(
    ("options", "n_noise", "n_targets"),
    [
        ({}, 0, 1),
        ({}, 70, 2),
        ({"fit_intercept": False}, 0, 20),
        ({"penalty_factor": {"age": 0, "site=a": np.inf, "site=lone": 3}}, 0, 1),
        ({"penalty_factor": {"site=b": 0}}, 0, 1),
    ],
    ids=["plain", "wide", "no_intercept", "reference", "free_level"],
)
def test_loo_gives_a_level_that_it_leaves_out_the_mean_effect(
    options, n_noise, n_targets, size, rng
):
    X, eta = patients(rng, 60)
    X.loc[:2, "site"], X.loc[[1, 30], "arm"], X.loc[45, "site"] = "few", ["u", "v"], "lone"
    X = X.join(pd.DataFrame(rng.normal(size=(60, n_noise))).add_prefix("noise"))
    y, w = eta[:, None] + rng.normal(size=(60, n_targets)), rng.uniform(0.5, 2, 60)
    options = options | {"lambdas": [30, 1, 0.01], "standardize": False}
    groups = np.arange(60) // size
    path = sp.ridge_path(X, y, sample_weight=w, **options)
    found = sp.loo(path, groups=groups if size > 1 else None, keep_predictions=True).predictions
    for group in np.unique(groups[[0, 1, 10, 30, 45]]):
        out = groups == group
        refit = sp.ridge_path(X, y, sample_weight=w * ~out, **options)
        assert_allclose(found[out], refit.predict(X[out]), atol=1e-7)


@pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_later_chunks_may_bring_further_levels(library, fit_intercept, rng):
    X, eta = patients(rng)
    X = X.sort_values(["site", "sex", "arm"], ascending=False)
    y, fold = rng.normal(eta[X.index]), np.arange(len(X)) % 3
    cuts = [slice(0, 1), slice(1, 20), slice(20, 90), slice(90, None)]
    chunks = [(LIBRARIES[library](X[rows]), y[rows], fold[rows]) for rows in cuts]
    updated = sp.Moments()
    for part, targets, labels in chunks:
        updated.update(part, targets, fold=labels)
    added = sum(sp.Moments().update(a, b, fold=labels) for a, b, labels in chunks)
    options = {"lambdas": [1, 0.05, 1e-3], "l1_ratio": 0.9, "fit_intercept": fit_intercept}
    expected = sp.cross_validate(sp.lasso_path(X, y, **options), folds=fold)
    for moments in (updated, added):
        found = sp.cross_validate(sp.lasso_path(moments, **options))
        assert found.path.feature_names == expected.path.feature_names
        assert_allclose(found.path.coef, expected.path.coef, atol=1e-7)
        assert_allclose(found.score, expected.score)


def test_a_later_chunk_cannot_respell_its_levels_as_numbers():
    moments = sp.Moments().update(pd.DataFrame({"code": list("123")}), [1, 2, 3])
    with pytest.raises(TypeError, match="'code' mixes text"):
        moments.update(pd.DataFrame({"code": [1, 2, 3]}), [1, 2, 3])
    with pytest.raises(ValueError, match="like an identifier"):
        moments.update(pd.DataFrame({"code": [f"id{k}" for k in range(20)]}), np.arange(20))
    assert moments.n_rows == 3


def test_df_on_the_last_piece_of_a_stagewise_path_is_the_rank():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X, eta = patients(rng, 30)
        path = sp.lars_path(X, rng.normal(eta), method="stagewise")
        fit = path.at(path.lambdas[-2] / 2)
        active = pd.get_dummies(X, prefix_sep="=", dtype=float)[named(fit).index[fit.coef != 0]]
        assert fit.df == np.linalg.matrix_rank(active - active.mean())


def test_the_noise_variance_needs_only_as_many_rows_as_the_rank(rng):
    X = pd.DataFrame({"a": list("abc") * 3, "b": sorted("abc" * 3)})[:7]
    path = sp.lasso_path(X, y := rng.normal(size=7))
    variance = ((y - path.at(0).predict(X)) ** 2).sum() / 2
    found, expected = (sp.information_criterion(path, variance=v) for v in (None, variance))
    assert_allclose(found.score, expected.score)
