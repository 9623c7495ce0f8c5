import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shrinkpath as sp


@pytest.fixture
def data(rng):
    X = rng.normal(size=(40, 3)) * [1, 10, 100]
    return X, X @ [1, 0.2, 0] + rng.normal(size=40)


@pytest.mark.parametrize("standardize", [True, False])
def test_a_fit_gives_coefficients_per_unit_and_per_sd(data, standardize):
    X, y = data
    fit = sp.lasso(pd.DataFrame(X, columns=list("abc")), y, 0.5, standardize=standardize)
    table = fit.to_frame()
    assert list(table) == ["feature", "coef", "coef_per_sd"]
    assert table["feature"].tolist() == ["(intercept)", "a", "b", "c"]
    assert_array_equal(table["coef"], [fit.intercept, *fit.coef])
    assert_allclose(table["coef_per_sd"], [fit.intercept, *(fit.coef * X.std(axis=0))])
    assert len(fit.to_frame(zeros=False)) == 1 + fit.n_nonzero


@pytest.mark.parametrize(("make", "kind"), [(pl.DataFrame, pl.DataFrame), (pa.table, pa.Table)])
def test_tables_are_of_the_library_that_x_came_from(data, make, kind):
    X, y = data
    cv = sp.cross_validate(sp.lasso_path(make({"a": X[:, 0].copy(), "b": X[:, 1].copy()}), y))
    for result in (cv, cv.path, cv.best):
        table = result.to_frame()
        assert isinstance(table, kind)
        pd.testing.assert_frame_equal(table.to_pandas(), result.to_frame(library="pandas"))
    with pytest.raises(ValueError, match="library must be one of"):
        cv.to_frame(library="excel")


def test_a_path_stacks_its_points(data):
    path = sp.lasso_path(*data, n_lambdas=9)
    table = path.to_frame()
    assert len(table) == len(path) + path.n_nonzero.sum()
    wide = table.pivot(index="lambda", columns="feature", values="coef").fillna(0)[::-1]
    assert_array_equal(wide, np.column_stack([path.intercept, path.coef]))
    assert len(path.to_frame(zeros=True)) == 4 * len(path)


def test_targets_have_rows_of_their_own(data):
    X, y = data
    cv = sp.loo(sp.ridge_path(X, np.column_stack([y, y + X[:, 2]])), per_target=True)
    wide = cv.best.to_frame().pivot(index="feature", columns="target", values="coef")
    assert_array_equal(wide, np.vstack([cv.best.intercept, cv.best.coef]))
    best = cv.to_frame().query("best").sort_values("target")
    assert_array_equal(best["lambda"], cv.best.lam)


def test_a_tuning_marks_its_choices(data):
    cv = sp.cross_validate(sp.lasso_path(*data))
    table = cv.to_frame()
    assert_array_equal(table[["score", "se"]].T, [cv.score, cv.se])
    assert table.query("best")["lambda"].tolist() == [cv.best.lam]
    assert table.query("one_se")["n_nonzero"].tolist() == [cv.one_se.n_nonzero]


def test_a_table_leaves_out_zeros_if_they_are_many(rng):
    X = pd.DataFrame(rng.normal(size=(50, 2000))).assign(arm=list("abcde") * 10)
    fit = sp.lasso(X, X[7] + rng.normal(size=50), 0.5, penalty_factor={"arm": 0})
    names = np.array(fit.feature_names)[fit.support]
    assert set(fit.to_frame()["feature"]) == {"(intercept)", "arm=a", *names}
    assert len(fit.to_frame(zeros=True)) == 2006


def test_tables_and_printouts_show_reference_levels(rng):
    X = pd.DataFrame({"arm": list("abc") * 20, "sex": list("fm") * 30})
    path = sp.lasso_path(X, rng.normal(size=60), lambdas=[1e-3, 0])
    references = path.to_frame(zeros=True)["reference"].to_numpy().reshape(2, 5).tolist()
    assert references == [["", "", "", "", "sex=f"], ["", "arm=a", "arm=a", "arm=a", "sex=f"]]
    lines = [line.split() for line in repr(path[1]).splitlines()]
    assert lines[3] == ["arm=a", "0", "arm=a"] and lines[-1][::2] == ["sex=m", "sex=f"]
