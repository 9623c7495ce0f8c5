"""What must not matter to a prediction."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from table_cases import LIBRARIES, patients, response

import shrinkpath as sp

GRID = {"lambdas": [0.1, 0.02, 0.002, 0.0], "tol": 1e-10}
FREE = {"penalty_factor": {"site": 0, "age": 0}}


def glm(family, **options):
    return family, lambda X, y: sp.lasso_path(X, y, family=family, **GRID | options)


def moments(X, y):
    return sp.Moments().update(X[:100], y[:100]).update(X[100:], y[100:])


METHODS = {
    "lasso": glm("gaussian"),
    "no_intercept": glm("gaussian", fit_intercept=False),
    "net": glm("gaussian", l1_ratio=0.3, **FREE),
    "positive": glm("gaussian", bounds=(0, {"sex": np.inf}), fit_intercept=False),
    "groups": glm("binomial", feature_groups="columns"),
    "multinomial": glm("multinomial"),
    "poisson": glm("poisson", **FREE),
    "cox": glm("cox", l1_ratio=0.5),
    "relaxed": ("gaussian", lambda X, y: sp.relax(glm("gaussian", l1_ratio=0.5)[1](X, y), 0.3)),
    "ridge": ("gaussian", lambda X, y: sp.ridge_path(X, y, lambdas=[50, 1, 0])),
    "moments": ("gaussian", lambda X, y: sp.ridge_path(moments(X, y), lambdas=[50, 0], **FREE)),
    "lars": ("gaussian", lambda X, y: sp.lars_path(X, y).at(0.01)),
    "marginal": ("gaussian", sp.marginal_path),
}


def disguise(X, rng):
    """The same table, with other names and orders of levels and columns, and other units."""
    X = X[rng.permutation(X.columns)].assign(age=X["age"] * 10.0 ** rng.integers(-4, 5))
    for column in ("arm", "sex", "site"):
        levels = X[column].unique()
        names = [f"level {k}" for k in rng.permutation(len(levels))]
        X[column] = X[column].map(dict(zip(levels, names, strict=True)))
        if rng.random() < 0.5:
            X[column] = pd.Categorical(X[column], rng.permutation([*names, "no rows"]))
    return X


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("name", METHODS)
def test_names_orders_units_and_libraries_do_not_matter(name, library):
    rng = np.random.default_rng([list(METHODS).index(name), list(LIBRARIES).index(library)])
    (family, method), convert = METHODS[name], LIBRARIES[library]
    X, eta = patients(rng, 200)
    y, rows, other = response(rng, family, eta), rng.permutation(200), disguise(X, rng)
    expected, found = method(X, y), method(convert(other.iloc[rows]), y[rows])
    assert_allclose(found.predict(convert(other)), expected.predict(X), rtol=1e-6, atol=1e-6)
    assert_allclose(found.df, expected.df, atol=1e-5)
