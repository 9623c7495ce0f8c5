"""What users do with the results, and what they are told about bad input."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from fused import oracle
from matplotlib import pyplot
from scipy import sparse

import shrinkpath as sp
from shrinkpath.estimators import FusedLasso


@pytest.fixture
def y(rng):
    return np.repeat([0.0, 2, -1, 1], 15) + 0.4 * rng.normal(size=60)


@pytest.fixture
def paths(y, rng):
    X, D = rng.normal(size=(60, 6)), rng.normal(size=(8, 6))
    return [
        sp.fused_lasso_path(y, n_lambdas=12),
        sp.fused_lasso_path(y, exact=True),
        sp.fused_lasso_path(y.reshape(6, 10), sparsity=0.1, n_lambdas=12),
        sp.trend_filter_path(y, order=2, x=np.sqrt(np.arange(60)), exact=True),
        sp.fused_lasso_path(y + X[:, 0], X=X, n_lambdas=12),
        sp.generalized_lasso_path(y + X[:, 0], D, X=X, n_lambdas=12),
    ]


def test_segments_and_labels():
    fit = sp.fused_lasso([[0, 0, 9], [9, 0, 9]], 0.1)
    assert fit.labels.tolist() == [[0, 0, 1], [2, 0, 1]] and fit.df == 3
    assert [segment.tolist() for segment in fit.segments] == [[0, 1, 4], [2, 5], [3]]


def test_a_masked_lattice_joins_only_neighbours_inside():
    mask = np.array([[1, 1, 0], [0, 1, 1]], dtype=bool)
    assert np.argwhere(np.triu(sp.lattice((2, 3), mask).toarray())).tolist() == [
        [0, 1],
        [1, 2],
        [2, 3],
    ]


def test_every_form_of_a_graph_gives_the_same_fit(y):
    edges, full = oracle.grid_edges((6, 10)), sp.lattice((6, 10))
    expected = sp.fused_lasso(y.reshape(6, 10), 0.3).coef.ravel()
    for graph in (edges, edges[:, ::-1].tolist(), edges * 1.0, full, sparse.tril(full), full > 0):
        np.testing.assert_allclose(sp.fused_lasso(y, 0.3, graph=graph).coef, expected, atol=1e-13)
    twice = sp.fused_lasso(y, 0.15, graph=np.r_[edges, edges, [[4, 4]]])
    np.testing.assert_allclose(twice.coef, expected, atol=1e-13)


def test_any_container_gives_the_same_fit(y, rng):
    whole = (10 * y).round()
    expected = sp.trend_filter(whole, 4).coef
    for form in (
        whole.astype("f4"),
        whole.astype(int),
        list(whole),
        pd.Series(whole),
        np.repeat(whole, 2)[::2],
    ):
        np.testing.assert_array_equal(sp.trend_filter(form, 4).coef, expected)
    frame = pd.DataFrame(rng.normal(size=(60, 3)), columns=list("abc"))
    assert sp.fused_lasso(y, 1, X=frame).feature_names == ("a", "b", "c")


def test_the_default_chain_takes_only_levels_that_have_an_order(y):
    levels, codes = ["young", "middle", "old"], np.arange(60) // 20
    text = np.array(levels)[codes].tolist()
    expected = sp.fused_lasso(y, 2, X=np.eye(3)[codes]).predict(np.eye(3)[codes])
    ordered = pd.DataFrame({"age": pd.Categorical(text, levels, ordered=True)})
    declared = pd.DataFrame({"age": pd.Categorical(text, levels)})
    enum = pl.DataFrame({"age": text}, {"age": pl.Enum(levels)})
    for X in (ordered, declared, pa.table(ordered), enum):
        np.testing.assert_allclose(sp.fused_lasso(y, 2, X=X).predict(X), expected)
        np.testing.assert_allclose(FusedLasso(2).fit(X, y).predict(X), expected)
    plain = pd.DataFrame({"age": text})
    for X in (plain, pa.table(declared), pl.DataFrame({"age": text})):
        for fit in (lambda X: sp.fused_lasso(y, 2, X=X), lambda X: FusedLasso().fit(X, y)):
            with pytest.raises(ValueError, match="'age' has levels without an order"):
                fit(X)
    by_name = sp.fused_lasso(y, 2, X=plain, graph=[[2, 0], [0, 1]])  # middle, old, young
    np.testing.assert_allclose(by_name.predict(plain), expected)


@pytest.mark.parametrize("order", [0, 1, 2, 3])
def test_predictions_follow_the_falling_factorial_basis(order, y, rng):
    x, x_new = np.sort(rng.uniform(0, 10, 60)), rng.uniform(-1, 11, 200)
    fit = sp.trend_filter(y, 0.2, order=order, x=x)

    def basis(t):
        pieces = [
            np.prod([t - x[j + a] for a in range(1, order + 1)], axis=0) * (t > x[j + order])
            for j in np.searchsorted(x, fit.knots) - order
        ]
        return np.c_[np.vander(t, order + 1), np.transpose(pieces)]

    weights = np.linalg.lstsq(basis(x), fit.coef)[0]
    np.testing.assert_allclose(fit.predict(x), fit.coef, atol=1e-11)
    np.testing.assert_allclose(fit.predict(x_new), basis(x_new) @ weights, atol=1e-7)
    assert fit.df == len(fit.knots) + order + 1
    exact = sp.trend_filter_path(y, order=order, x=x, exact=True)
    np.testing.assert_array_equal(exact.at(0.2).knots, fit.knots)
    np.testing.assert_allclose(exact.predict(x_new)[:, 5], exact[5].predict(x_new))


def test_missing_values_are_filled_in_given_zero_weight(y):
    holed = np.where(np.arange(60) % 9 == 4, np.nan, y)
    seen = np.isfinite(holed)
    with pytest.raises(ValueError, match=r"NaN at row 4.*zero weight.*sample_weight"):
        sp.fused_lasso(holed, 1)
    fit = sp.trend_filter(holed, 1, sample_weight=seen)
    without = sp.trend_filter(y[seen], 1, x=np.flatnonzero(seen))
    np.testing.assert_allclose(fit.coef, without.predict(np.arange(60)), atol=1e-12)
    assert np.isnan(holed).sum() == 7


@pytest.mark.parametrize("order", [0, 1, 2])
def test_cross_validation_of_a_trend_equals_refits(order, y, rng):
    x = rng.permutation(60) * 1.0
    path = sp.trend_filter_path(y[x.astype(int)], order=order, x=x, n_lambdas=8)
    cv = sp.cross_validate(path, folds=3, keep_predictions=True)
    assert np.isnan(cv.predictions[(x == 0) | (x == 59)]).all()
    test = (x % 3 == 1) & (x < 59)
    refit = sp.trend_filter(y[x[~test].astype(int)], path.lambdas[3], order=order, x=x[~test])
    kept = np.sort(x[~test])
    expected = refit.predict(x[test]) if order else np.interp(x[test], kept, refit.predict(kept))
    np.testing.assert_allclose(cv.predictions[test, 3], expected, atol=1e-10)


@pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")
def test_cross_validation_of_an_image_uses_trained_neighbours(y):
    path = sp.fused_lasso_path(y.reshape(6, 10), n_lambdas=8)
    labels = np.arange(60) % 7
    cv = sp.cross_validate(path, folds=labels, keep_predictions=True)
    refit = sp.fused_lasso(y.reshape(6, 10), path.lambdas[4], sample_weight=labels != 4).coef
    assert cv.predictions[25, 4] == pytest.approx(refit.ravel()[[15, 24, 26, 35]].mean())


def test_cross_validation_with_x_equals_refits(y, rng):
    X, labels = rng.normal(size=(60, 8)), np.arange(60) % 4
    y = y + X[:, :3].sum(axis=1)
    path = sp.fused_lasso_path(y, X=X, n_lambdas=12)
    cv = sp.cross_validate(path, folds=labels, keep_predictions=True)
    refit = sp.fused_lasso(y[labels != 1], path.lambdas[3], X=X[labels != 1])
    np.testing.assert_allclose(cv.predictions[labels == 1, 3], refit.predict(X[labels == 1]))


@pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")
def test_criteria(y, paths):
    path = paths[0]
    squares = np.sum((y - path.coef) ** 2, axis=1)
    np.testing.assert_allclose(sp.gcv(path).score, squares / 60 / (1 - path.df / 60) ** 2)
    bic = sp.information_criterion(path, variance=0.16)
    np.testing.assert_allclose(bic.score, squares / 0.16 + np.log(60) * path.df)
    for other in paths:
        for tuned in (
            sp.gcv(other),
            sp.information_criterion(other),
            sp.cross_validate(other, folds=3),
        ):
            assert tuned.best.converged and "best" in repr(tuned)


@pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")
@pytest.mark.parametrize("ratio", [None, 0.01])
def test_criteria_on_an_exact_chain_equal_those_of_its_residuals(ratio, y, rng):
    w, x = rng.integers(0, 4, 60) * 0.7, rng.integers(0, 45, 60)
    options = {"sample_weight": w, "exact": True, "lambda_min_ratio": ratio}
    for path in (
        sp.fused_lasso_path(y, **options),
        sp.trend_filter_path(y, order=0, x=x, **options),
    ):
        expected = (y - path.coef) ** 2 @ w / 0.16 + 2 * path.df
        score = sp.information_criterion(path, "aic", variance=0.16).score
        np.testing.assert_allclose(score, expected, rtol=1e-12)


@pytest.mark.parametrize("function", [sp.fused_lasso_path, sp.trend_filter_path])
def test_a_signal_reveals_its_noise_variance(function, rng):
    w = rng.uniform(0.2, 5, 8000)
    y = np.repeat(rng.normal(0, 9, 20), 400) + 3 * rng.normal(size=8000) / np.sqrt(w)
    path = function(y, sample_weight=w, n_lambdas=12)
    known, estimated = (sp.information_criterion(path, variance=v).score[0] for v in (9, None))
    assert estimated == pytest.approx(known, rel=0.1)


def test_at_finds_a_df_or_a_total_variation(y):
    path = sp.fused_lasso_path(y, n_lambdas=5)
    assert len(path.at(df=4).segments) == 4
    assert np.abs(np.diff(path.at(l1_norm=5.0).coef)).sum() == pytest.approx(5)


def test_an_exact_path_can_stop_early(y):
    for function in (sp.fused_lasso_path, sp.trend_filter_path):
        whole, part = function(y, exact=True), function(y, exact=True, lambda_min_ratio=0.05)
        assert part.lambdas[-1] == pytest.approx(0.05 * whole.lambdas[0])
        np.testing.assert_array_equal(part.lambdas[:-1], whole.lambdas[: len(part) - 1])
        end = whole.at(part.lambdas[-1])
        np.testing.assert_allclose(part.coef[-1], end.coef, atol=1e-12)
        assert (part.df[-1], part.deviance_ratio[-1]) == pytest.approx((end.df, end.deviance_ratio))


def test_pickles_and_files_hold_the_results_but_not_the_signal(y, paths, tmp_path):
    assert y.tobytes() not in pickle.dumps(paths[0]) + pickle.dumps(paths[0][3])
    for path in paths:
        for result in (path, path[3]):
            result.save(tmp_path / "result.npz")
            for copy in (pickle.loads(pickle.dumps(result)), sp.load(tmp_path / "result.npz")):
                np.testing.assert_array_equal(copy.coef, result.coef)
                assert repr(copy) == repr(result) and type(copy) is type(result)


def test_plots(y, paths):
    signal, fit = paths[0][4].plot().lines
    np.testing.assert_array_equal(signal.get_ydata(), y)
    np.testing.assert_array_equal(fit.get_ydata(), paths[0][4].coef)
    np.testing.assert_array_equal(paths[2][4].plot().images[0].get_array(), paths[2][4].coef)
    assert len(paths[4][4].plot().lines) == 1 and paths[2].plot().lines
    pyplot.close("all")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda y: sp.fused_lasso([], 1), "y must be an array with at least one"),
        (lambda y: sp.fused_lasso(y, -1), "lam must be at least 0"),
        (lambda y: sp.fused_lasso(y * 1e200, 1), "y must be smaller"),
        (lambda y: sp.fused_lasso(y, 1, sparsity=-1), "sparsity must be at least 0"),
        (lambda y: sp.fused_lasso(y, 1, sample_weight=[1]), "sample_weight must have y's shape"),
        (lambda y: sp.fused_lasso(y, 1, graph=[[0, 60]]), "graph must hold node numbers"),
        (lambda y: sp.fused_lasso(y, 1, graph=[[0, 1.5]]), "graph must hold node numbers"),
        (lambda y: sp.fused_lasso(y, 1, graph=np.eye(60)), r"graph must be an \(m, 2\) array"),
        (lambda y: sp.fused_lasso(y, 1, graph=sp.lattice(59)), "graph must have one row and"),
        (lambda y: sp.fused_lasso(y, 1, graph=-sp.lattice(60)), "negative edge weights"),
        (
            lambda y: sp.fused_lasso(y[:2], 1, graph=sparse.csr_array([[0, 1], [2, 0]])),
            "same weight",
        ),
        (lambda y: sp.fused_lasso(y, 1).predict([1, 2]), "has no new points"),
        (lambda y: sp.fused_lasso_path(y, lambdas=[1], exact=True), "lambdas cannot be given"),
        (lambda y: sp.trend_filter(y.reshape(6, 10), 1), "y must be one-dimensional"),
        (lambda y: sp.trend_filter(y, 1, order=11), "order must be at most 10"),
        (lambda y: sp.trend_filter(y, 1, x=y[1:]), "x must have one value per"),
        (lambda y: sp.trend_filter(y, 1, x=y * np.inf), "x must be finite"),
        (lambda y: sp.generalized_lasso(y, np.eye(3), 1), "D must be a matrix with one column"),
        (lambda y: sp.generalized_lasso(y, np.full((2, 60), np.nan), 1), "D must be finite"),
        (lambda y: sp.lattice((2, 2), np.ones(4)), "mask must have shape"),
    ],
)
def test_bad_input_is_named(y, call, message):
    with pytest.raises(ValueError, match=message):
        call(y)
