import datetime
import decimal
import pickle
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shrinkpath as sp
from shrinkpath._input.features import as_features

LIBRARIES = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "batch": pa.record_batch,
}
COLUMNS = {
    "age": [30, 41, 25, 60, 52, 38, 47, 33],
    "town": ["york", "bath", "ely", "bath", "york", "ely", "bath", "york"],
    "dose": [0.5, 1.5, 0.25, 2.0, 1.0, 0.75, 3.0, 1.25],
    "smokes": [True, False, False, True, True, False, False, False],
}
MATRIX = np.column_stack(
    [
        COLUMNS["age"],
        np.equal(COLUMNS["town"], "bath"),
        np.equal(COLUMNS["town"], "ely"),
        np.equal(COLUMNS["town"], "york"),
        COLUMNS["dose"],
        COLUMNS["smokes"],
    ]
)
Y = np.array([1.0, 3.0, -2.0, 5.0, 4.0, 0.0, 2.5, 1.5])


@pytest.fixture(params=LIBRARIES.values(), ids=list(LIBRARIES))
def make(request):
    return request.param


def test_a_frame_fits_as_its_model_matrix(make):
    fit = sp.lasso(make(COLUMNS), Y, 0.01)
    assert fit.feature_names == ("age", "town=bath", "town=ely", "town=york", "dose", "smokes")
    assert_allclose(fit.coef, sp.lasso(MATRIX, Y, 0.01).coef, rtol=1e-10)
    assert fit._model.schema.column_of_feature.tolist() == [0, 1, 1, 1, 2, 3]


def test_prediction_goes_by_name_and_remembered_levels(make):
    fit = pickle.loads(pickle.dumps(sp.lasso(pd.DataFrame(COLUMNS), Y, 0.01)))
    shuffled = {"when": [datetime.date(2020, 1, 1)] * 2}
    shuffled |= {name: COLUMNS[name][4:6] for name in reversed(COLUMNS)}
    assert_allclose(fit.predict(make(shuffled)), MATRIX[4:6] @ fit.coef + fit.intercept)
    assert_allclose(fit.predict(MATRIX), fit.predict(make(COLUMNS)))


def test_numeric_frames_go_by_name_too(make, rng):
    X = rng.normal(size=(8, 3))
    fit = sp.ridge(make(dict(zip("abc", X.T.copy(), strict=True))), Y, 1.0)
    backwards = make(dict(zip("cba", X.T[::-1].copy(), strict=True)))
    assert_allclose(fit.predict(backwards), sp.ridge(X, Y, 1.0).predict(X))


def test_mixed_numeric_dtypes_lose_no_digits(make):
    columns = {"a": np.array([2**24 + 1, 3], np.int32), "b": np.array([0.1, 2], np.float32)}
    expected = np.column_stack([column.astype(float) for column in columns.values()])
    assert_array_equal(as_features(make(columns)).values, expected)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"town": ["york"] * 7 + ["hull"]}, ValueError, "level 'hull' at row 7, column 'town'"),
        ({"town": ["york"] * 7 + [None]}, ValueError, "missing value at row 7, column 'town'"),
        ({"age": [1] * 7 + [None]}, ValueError, "missing value at row 7, column 'age'"),
        ({"smokes": [True] * 7 + [None]}, ValueError, "missing value at row 7, column 'smokes'"),
        ({"dose": [1.0] * 7 + [np.inf]}, ValueError, "infinity at row 7.*'dose'"),
        ({"dose": ["1"] * 8}, TypeError, "'dose' is categorical"),
        ({"age": [datetime.datetime(2020, 1, 1)] * 8}, TypeError, "'age' holds dates"),
        ({"age": [datetime.date(2020, 1, 1)] * 8}, TypeError, "column 'age'"),
        ({"age": [[1, 2]] * 8}, TypeError, "column 'age'"),
        ({"dose": None}, ValueError, "lacks the column 'dose'"),
    ],
)
def test_errors_name_the_column(make, change, error, message):
    fit = sp.lasso(make(COLUMNS), Y, 0.01)
    columns = {name: values for name, values in (COLUMNS | change).items() if values is not None}
    with pytest.raises(error, match=message):
        fit.predict(make(columns))


@pytest.mark.parametrize(
    "bad",
    [[1.0] * 7 + [None], [1] * 7 + [None], [datetime.datetime(2020, 1, 1)] * 8],
    ids=["float", "int", "date"],
)
def test_errors_name_the_column_among_numbers(make, bad):
    with pytest.raises((TypeError, ValueError), match="'bad'"):
        sp.lasso_path(make({"dose": COLUMNS["dose"], "bad": bad}), Y)


@pytest.mark.parametrize(
    ("frame", "names"),
    [
        (pd.DataFrame({"c": pd.Categorical(list("bab"), list("zba"))}), ("c=a",)),
        (pd.DataFrame({"c": pd.Categorical([10, 9, 10])}), ("c=10",)),
        (pd.DataFrame({"c": pd.cut([1, 3, 1], [0, 2, 4])}), ("c=(2, 4]",)),
        (pd.DataFrame({"c": pd.Series(list("bab"), dtype=object)}), ("c=b",)),
        (pl.DataFrame({"c": pl.Series(list("bab"), dtype=pl.Enum(list("zba")))}), ("c=a",)),
        (pl.DataFrame({"c": pl.Series(list("bab"), dtype=pl.Categorical)}), ("c=b",)),
        (pa.table({"c": pa.array(list("bab")).dictionary_encode()}), ("c=b",)),
        (pa.table({"c": pd.Categorical(list("bab"), list("ba"), ordered=True)}), ("c=a",)),
        (pd.DataFrame({"c": pd.Categorical(list("bab"), list("ba"), ordered=True)}), ("c=a",)),
        (pd.DataFrame({"one": list("aaa"), 7: [1.0, 2.0, 1.0]}), ("one=a", "7")),
        (pd.DataFrame({"c": pd.array([1, 2, 1], "Int64")}), ("c",)),
        (pd.DataFrame({"c": pd.arrays.SparseArray([0.0, 2.0, 0.0])}), ("c",)),
        (pl.DataFrame({"c": map(decimal.Decimal, "121")}), ("c",)),
        (pa.concat_tables([pa.table({"c": [1.0]}), pa.table({"c": [2.0, 1.0]})]), ("c",)),
    ],
)
def test_kinds_of_column(frame, names):
    fit = sp.ridge(frame, [0.0, 1.0, 0.0], 0.0)
    assert fit.feature_names == names
    assert_allclose(fit.predict(frame), [0, 1, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame([[1, "x"]] * 8, columns=["a", "a"]), "more than one column named 'a'"),
        (pd.DataFrame({"a": ["x"] * 7 + [1]}), "column 'a'"),
        (pd.DataFrame({"a": [1j] * 8}), "column 'a'"),
        (pl.LazyFrame(COLUMNS), "collect"),
        (pd.DataFrame(COLUMNS).iloc[:0], "empty"),
        (pa.table(COLUMNS).select(["age"]).slice(0, 0), "empty"),
        (pl.DataFrame(), "empty"),
    ],
)
def test_frames_that_are_refused(frame, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sp.lasso_path(frame, Y)


def test_repeated_names_are_an_error_only_where_they_must_be_matched():
    frame = pd.DataFrame(MATRIX, columns=list("aabcde"))
    fit = sp.ridge(frame, Y, 1.0)
    assert_allclose(fit.predict(frame), fit.predict(MATRIX))
    for other in (frame.iloc[:, ::-1], frame.iloc[:, 1:]):
        with pytest.raises(ValueError, match="more than one column named 'a'"):
            fit.predict(other)


def test_a_fit_keeps_its_names_but_not_its_frame():
    frame = pd.DataFrame(MATRIX, columns=list("abcdef"))
    fit, reference = sp.lasso(frame, Y, 0.1), weakref.ref(frame)
    frame.columns = list("uvwxyz")
    del frame
    assert reference() is None
    assert fit.feature_names == tuple("abcdef")


def test_a_model_of_an_array_does_not_guess_an_encoding():
    with pytest.raises(TypeError, match="'town' is categorical"):
        sp.lasso(MATRIX, Y, 0.1).predict(pd.DataFrame(COLUMNS))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8])
def test_a_frame_of_one_dtype_is_not_copied(dtype):
    X = np.ones((9, 4), dtype)
    assert np.shares_memory(as_features(pd.DataFrame(X, copy=False)).values, X)


def test_many_levels_make_a_sparse_matrix(rng):
    ids = rng.permutation(5000)
    features = as_features(pd.DataFrame({"x": ids / 2, "id": pd.Categorical(ids)}))
    assert features.is_sparse
    assert_allclose(features.multiply(np.append(2.0, np.arange(5000))), 2 * ids)


def test_hitters_gives_the_model_matrix_of_r(load):
    hitters = load("hitters.csv").dropna()
    X = hitters.drop(columns=["Player", "Salary"])
    path = sp.lasso_path(X, hitters["Salary"])
    dummies = pd.get_dummies(X, prefix_sep="=", drop_first=True)[list(path.feature_names)]
    assert path.feature_names[13:15] == ("League=N", "Division=W")
    assert_array_equal(as_features(X).values, dummies.to_numpy(float))
    cv = sp.cross_validate(path, folds=np.arange(len(X)) % 10)
    assert (len(dummies.columns), cv.best.n_nonzero, cv.one_se.n_nonzero) == (19, 13, 5)
    assert_allclose([cv.best.lam, cv.one_se.lam], [2.674, 91.74], rtol=2e-4)


def test_arrow_half_floats_may_stand_beside_other_numbers(rng):
    X, y = rng.normal(size=(20, 2)).astype(np.float16), rng.normal(size=20)
    table = pa.table({"half": X[:, 0].copy(), "double": X[:, 1].astype(float)})
    np.testing.assert_allclose(sp.ridge(table, y, 1.0).coef, sp.ridge(X, y, 1.0).coef)
