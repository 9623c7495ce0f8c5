import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from table_cases import LIBRARIES, patients, response

import shrinkpath as sp

FEATURES = ["age", "arm=high", "arm=low", "arm=placebo", "sex=m"]


@pytest.fixture
def data(rng):
    X, eta = patients(rng, 60)
    return X[["age", "arm", "sex"]], pd.Series(response(rng, "gaussian", eta))


@pytest.fixture(params=LIBRARIES)
def convert(request):
    return LIBRARIES[request.param]


@pytest.mark.parametrize(
    ("option", "by_column", "by_feature"),
    [
        (lambda v: {"penalty_factor": v}, [3, 0.5, 1], [3, 0.5, 0.5, 0.5, 1]),
        (lambda v: {"bounds": (v, None)}, [0, -0.1, -np.inf], [0, -0.1, -0.1, -0.1, -np.inf]),
        (lambda v: {"bounds": (-1, v)}, [0.01, 0.1, np.inf], [0.01, 0.1, 0.1, 0.1, np.inf]),
        (lambda v: {"feature_groups": v}, ["g", "g", "h"], ["g", "g", "g", "g", "h"]),
    ],
    ids=["penalty_factor", "lower", "upper", "feature_groups"],
)
def test_values_go_by_name(option, by_column, by_feature, data, convert):
    X, y = data
    expected = sp.lasso(X, y, 0.05, **option(by_feature)).coef
    assert not np.allclose(expected, sp.lasso(X, y, 0.05).coef)
    columns, features = pd.Series(by_column, X.columns), pd.Series(by_feature, FEATURES)
    for value in (
        by_column,
        columns[::-1],
        features[::-1],
        columns[:2].to_dict(),
        pd.Series(by_feature),
    ):
        assert_array_equal(sp.lasso(convert(X), y, 0.05, **option(value)).coef, expected)
    with pytest.raises(ValueError, match="names 'agee', but X has no such"):
        sp.lasso(X, y, 0.05, **option({"agee": by_column[0]}))


def test_a_feature_overrides_its_column_in_every_source(data):
    X, y = data
    factor = {"arm=low": 5, "arm": 2}
    expected = sp.ridge(X, y, 9.0, penalty_factor=[1, 2, 5, 2, 1]).coef
    lazy = dd.from_pandas(X, npartitions=2).categorize()
    for given in ((X, y), (sp.Moments().update(X, y), None), (lazy, y)):
        fit = sp.ridge(*given, lam=9.0, penalty_factor=factor)
        assert_allclose(pd.Series(fit.coef, fit.feature_names)[FEATURES], expected)


def test_the_columns_of_an_array_are_named_as_in_its_tables(rng):
    X, y = rng.normal(size=(20, 3)), rng.normal(size=20)
    expected = sp.ridge(X, y, 9.0, penalty_factor=[1, 0, 1]).coef
    for factor in ({"x1": 0}, {1: 0}, pd.Series([1, 0, 1], list("cba"))):
        assert_array_equal(sp.ridge(X, y, 9.0, penalty_factor=factor).coef, expected)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"penalty_factor": {"sex=f": 0}}, "reference level.*name 'sex' or 'sex=m'"),
        ({"penalty_factor": pd.Series([1, 2], ["age", "age"])}, "'age' more than once"),
        ({"penalty_factor": [1, 2]}, r"per feature \(5\) or per column of X \(3\)"),
        ({"bounds": {"age": 0, "arm": 0}}, "must be a pair"),
    ],
)
def test_names_that_are_refused(option, message, data):
    with pytest.raises(ValueError, match=message):
        sp.lasso(*data, 0.1, **option)


def test_targets_go_by_name(data, convert):
    X, y = data
    Y = pd.DataFrame({"u": y, "v": 9 + y**2})
    ordered, swapped = convert(Y), convert(Y[["v", "u"]])
    for method in (sp.ridge_path, sp.lasso_path):
        path = method(X, ordered)
        assert path[-1].score(X, swapped) == path[-1].score(X, Y.to_numpy())
        assert_array_equal(sp.validate(path, X, swapped).score, sp.validate(path, X, Y).score)
        assert set(path[-1].to_frame()["target"]) == {"u", "v"}
        with pytest.raises(ValueError, match="y lacks the column 'v'"):
            path[-1].score(X, Y.rename(columns={"v": "w"}))
    first, expected = sp.Moments().update(X, ordered), sp.Moments().update(X, Y).covariance
    assert_allclose((first + sp.Moments().update(X, swapped)).covariance, expected)
    assert_allclose(first.update(X, swapped).covariance, expected)
    first.update(dd.from_pandas(X, npartitions=2).categorize(), swapped)
    assert_allclose(first.covariance, expected)
    assert sp.ridge(first, 1.0).score(X, swapped) == sp.ridge(first, 1.0).score(X, Y)


def test_the_proportions_of_classes_go_by_name(data, rng):
    shares = pd.DataFrame(rng.dirichlet([1, 2, 5], 60), columns=list("zab"))
    fit = sp.lasso(data[0], shares, 0.01, family="multinomial")
    assert fit.classes.tolist() == list("zab")
    assert fit.score(data[0], shares[list("abz")]) == fit.score(data[0], shares.to_numpy())


def cox(X, y, **options):
    return sp.lasso(X, y, 0.1, **{"family": "cox"} | options)


# X and y have one order of rows, and `other` another.
MISALIGNED = {
    "y": lambda X, y, other: sp.lasso(X, other, 0.1),
    "ridge": lambda X, y, other: sp.ridge(X, other, 0.1),
    "lars": lambda X, y, other: sp.lars_path(X, other),
    "fused": lambda X, y, other: sp.fused_lasso(other, 0.1, X=X, graph=[[0, 1]]),
    "weights": lambda X, y, other: sp.ridge_path(X, y, sample_weight=other),
    "offset": lambda X, y, other: sp.lasso(X, y, 0.1, offset=other),
    "folds": lambda X, y, other: sp.cross_validate(sp.lasso_path(X, y), folds=other > 1),
    "groups": lambda X, y, other: sp.cross_validate(sp.ridge_path(X, y.values), groups=other),
    "loo": lambda X, y, other: sp.loo(sp.ridge_path(X, y), groups=other),
    "strata": lambda X, y, other: cox(X, np.c_[y, y > 0], family=sp.families.Cox(strata=other > 1)),
    "event": lambda X, y, other: sp.censored(y, other > 1),
    "censored": lambda X, y, other: cox(X, sp.censored(other, other > 1)),
    "score": lambda X, y, other: sp.lasso(X, y, 0.1).score(X, other),
    "predict": lambda X, y, other: sp.lasso(X, y, 0.1).predict(X, offset=other),
    "validate": lambda X, y, other: sp.validate(sp.lasso_path(X, y), X, other),
    "moments": lambda X, y, other: sp.Moments().update(X, y, fold=other > 1),
    "dask": lambda X, y, other: sp.ridge(dd.from_pandas(X[["age"]], 1, sort=False), other, 1),
    "x": lambda X, y, other: sp.trend_filter(y, 0.1, x=other),
    "signal": lambda X, y, other: sp.fused_lasso(y, 0.1, sample_weight=other),
    "graphical": lambda X, y, other: sp.graphical_lasso(X, 0.1, sample_weight=other),
    "replicates": lambda X, y, other: sp.james_stein(y.to_frame().T, variance=other),
    "james_stein": lambda X, y, other: sp.james_stein(y, variance=other),
}


@pytest.mark.parametrize("name", MISALIGNED)
def test_the_same_row_labels_in_another_order_are_an_error(name, data):
    X, other = data[0].sort_values("age"), data[1].abs()
    y = other.loc[X.index]
    with pytest.raises(ValueError, match=r"\w+ and \w+ have the same row.*\.loc\[.*to_numpy"):
        MISALIGNED[name](X, y, other)
    MISALIGNED[name](X, y, y)


def test_other_row_labels_go_by_position(data):
    X, y = data
    expected = sp.lasso(X, y.to_numpy(), 0.1).coef
    for index in (y.index[::-1] + 1, y.index.astype(str), pd.MultiIndex.from_arrays([y, y])):
        assert_array_equal(sp.lasso(X, y.set_axis(index), 0.1).coef, expected)


def column_of(frame):
    return frame["y"]


@pytest.mark.parametrize("pick", [column_of, lambda frame: frame], ids=["series", "frame"])
def test_classes_keep_their_declared_order(pick, data, convert):
    X, y = data
    labels = pd.Categorical(np.where(y > 0, "case", "control"), ["unknown", "control", "case"])
    declared = pick(convert(pd.DataFrame({"y": labels})))
    fit = sp.lasso(X, declared, 0.01, family="binomial")
    assert fit.classes.tolist() == ["control", "case"]
    assert_array_equal(fit.coef, sp.lasso(X, y > 0, 0.01, family="binomial").coef)
    assert_array_equal(fit.predict(X, kind="class") == "case", fit.predict(X) > 0.5)
    assert fit.score(X, declared, "auc") == fit.score(X, list(labels), "auc") > 0.5
    assert "log odds of 'case' against 'control'" in repr(fit)
    many = sp.lasso(X, declared, 0.01, family="multinomial")
    assert many.classes.tolist() == ["control", "case"]
    assert many.predict(X)[y > 0, 1].mean() > many.predict(X)[y <= 0, 1].mean()


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_nan_among_text_labels_is_missing(family, data):
    with pytest.raises(ValueError, match=r"no missing labels.*row 59"):
        sp.lasso(data[0], ["a"] * 59 + [float("nan")], 0.1, family=family)
    assert "nan" in sp.lasso(data[0], ["a", "nan"] * 30, 0.1, family=family).classes


@pytest.mark.parametrize(
    ("texts", "odd"),
    [
        ([*(f"{k}.5" for k in range(11)), "<1"], "'<1'"),
        ([*map(str, range(11)), "NA"], "'NA'"),
        ([f"{k},2" for k in range(12)], "'0,2'"),
        ([f"{k}%" for k in range(12)], "'0%'"),
        ([f"patient {k}" for k in range(60)], "'patient 0'"),
    ],
)
def test_text_that_is_not_a_category_is_refused(texts, odd, data, convert):
    X, y = pd.DataFrame({"lab": np.resize(texts, 60)}), data[1]
    for call in (sp.lasso_path, sp.Moments().update):
        with pytest.raises(ValueError, match=rf"column 'lab'.*{odd}"):
            call(convert(X), y)
    assert len(sp.ridge(convert(X.astype("category")), y, 1.0).coef) == len(texts)


@pytest.mark.parametrize("texts", [[f"{k:05}" for k in range(20)], [f"{k}.5" for k in range(10)]])
def test_integer_codes_and_a_few_numbers_are_categories(texts, data):
    assert len(sp.ridge(pd.DataFrame({"a": np.resize(texts, 60)}), data[1], 1.0).coef) == len(texts)


def test_real_tables_with_flawed_text_are_refused(load, shared):
    penguins = pl.read_csv(shared / "data" / "penguins.csv")
    with pytest.raises(ValueError, match=r"column 'bill_length_mm'.*'NA'"):
        sp.lasso_path(penguins.drop("species"), penguins["species"], family="multinomial")
    hitters = load("hitters.csv").dropna()
    with pytest.raises(ValueError, match=r"column 'Player'.*identifier"):
        sp.lasso_path(hitters.drop(columns="Salary"), hitters["Salary"])


@pytest.mark.parametrize("n_parts", [(3, 3), (3, 2), (3, 0), (0, 3)], ids=str)
def test_dask_labels_are_compared_across_partitions(n_parts, data):
    def fit(*arguments):
        lazy = (
            dd.from_pandas(one, npartitions=count, sort=False) if count else one
            for one, count in zip(arguments, n_parts, strict=True)
        )
        return sp.ridge(*lazy, 1.0).coef

    X, y = data[0][["age"]].sort_values("age"), data[1]
    with pytest.raises(ValueError, match="X and y have the same row labels"):
        fit(X, y)
    aligned = y.loc[X.index]
    for other in (aligned, aligned.set_axis(y.index + 1)):
        assert_allclose(fit(X, other), sp.ridge(X, aligned, 1.0).coef)


def test_a_categorical_keeps_its_order_through_parquet(data, tmp_path):
    X, y = data
    X = X.assign(arm=pd.Categorical(X["arm"], ["placebo", "low", "high"]))
    labels = pd.Categorical(np.where(y > 0, "case", "control"), ["control", "case"])
    X.assign(y=labels).to_parquet(tmp_path / "trial.parquet")
    read = pd.read_parquet(tmp_path / "trial.parquet", dtype_backend="pyarrow")
    expected = sp.lasso(X, labels, 0.0, family="binomial")
    for classes in (read.pop("y"), pa.array(labels)):
        found = sp.lasso(read, classes, 0.0, family="binomial")
        assert found.classes.tolist() == ["control", "case"]
        assert_allclose(found.coef, expected.coef)


def test_a_frame_of_one_column_goes_by_its_labels(data):
    factors = {"sex=m": np.float32("inf"), "arm": 0.0, "age": 2.0}
    expected = sp.lasso(*data, 0.05, penalty_factor=factors)
    found = sp.lasso(*data, 0.05, penalty_factor=pd.DataFrame({"factor": factors}))
    assert found.feature_names == expected.feature_names == (*FEATURES[:-1], "sex=f")
    assert_array_equal(found.coef, expected.coef)


def test_a_null_in_an_arrow_dictionary_is_missing():
    X = pa.table({"c": pa.array(["a", "b", None]).dictionary_encode(null_encoding="encode")})
    assert sp.ridge(X[:2], [1, 2], 1.0).feature_names == ("c=b",)
    with pytest.raises(ValueError, match="missing value at row 2, column 'c'"):
        sp.ridge(X, [1, 2, 3], 1.0)


def test_survival_times_from_series_slice_as_plain_arrays(data):
    y = sp.censored(data[1].abs(), data[1] > 0)
    assert type(y[:3]) is type(y["time"]) is np.ndarray


def test_a_categorical_from_parquet_with_arrow_dtypes(data, tmp_path):
    X, y = data
    X.astype({"arm": "category"}).to_parquet(tmp_path / "X")
    read = pd.read_parquet(tmp_path / "X", dtype_backend="pyarrow")
    assert_array_equal(sp.lasso(read, y, 0.01).predict(read), sp.lasso(X, y, 0.01).predict(X))


@pytest.mark.skipif(not hasattr(pl, "Int128"), reason="this Polars has no Int128")
def test_integers_of_128_bits(data):
    X = pl.DataFrame({"a": np.arange(60) % 7, "b": np.arange(60), "arm": data[0]["arm"].tolist()})
    wide = X.cast({"a": pl.Int128, "b": pl.Int128})
    for columns in (["a"], ["a", "arm"]):
        expected = sp.ridge(X[columns], X["b"], 1.0).coef
        assert_array_equal(sp.ridge(wide[columns], wide["b"], 1.0).coef, expected)


def test_duplicates_in_a_boolean_matrix_are_still_true(rng):
    places = rng.integers(20, size=90), rng.integers(3, size=90)
    X, y = sparse.coo_array((np.ones(90, dtype=bool), places)), rng.normal(size=20)
    fit, expected = sp.ridge(X, y, 1.0), sp.ridge(X.toarray(), y, 1.0)
    assert_allclose(fit.predict(X), expected.predict(X.toarray()))
    assert X.nnz == 90


@pytest.mark.parametrize("family", ["gaussian", "poisson", "multinomial"])
def test_a_scalar_offset_is_that_of_every_row(family, data, rng):
    X, y = data[0], response(rng, family, np.zeros(60))
    full = np.full((60, 3) if family == "multinomial" else 60, 0.7)
    fit, expected = (sp.lasso(X, y, 0.01, family=family, offset=o) for o in (0.7, full))
    assert_array_equal(fit.predict(X, offset=0.7), expected.predict(X, offset=full))
    if family == "gaussian":
        lazy = sp.lasso(dd.from_pandas(X, npartitions=2).categorize(), y, 0.01, offset=0.7)
        assert_allclose(lazy.predict(X, offset=0.7), fit.predict(X, offset=0.7))
