import pickle

import numpy as np
import pandas as pd
import pytest
from glm_cases import problem
from numpy.testing import assert_allclose, assert_array_equal

import shrinkpath as sp
from shrinkpath.families import Cox

X = np.sin(np.arange(12.0) ** 2).reshape(6, 2)
TIMES = np.arange(6.0)


@pytest.mark.parametrize(
    ("family", "y", "message"),
    [
        ("binomial", [0, 1, 1, 7, 0, 1], "multinomial.*7 at row 3"),
        ("binomial", [0, 0.5, 1, 1.25, 0, 1], "proportions.*1.25 at row 3"),
        ("binomial", [0, 1, np.nan, 1, 0, 1], "missing.*NaN at row 2"),
        ("binomial", [0, np.inf, np.inf, 0, 0, 0], "finite.*infinity at row 1"),
        ("binomial", ["a", "b", None, "a", "a", "b"], "missing.*None at row 2"),
        ("binomial", pd.array([True, False, pd.NA, True, True, True]), "missing.*row 2"),
        ("binomial", np.array(["a", "b", 3, "a", "a", "b"], object), "one type.*3 at row 2"),
        ("binomial", ["a"] * 6, "only one class, 'a'"),
        ("binomial", np.ones((6, 2)), "one-dimensional"),
        ("multinomial", [2] * 6, "only one class, 2"),
        ("multinomial", TIMES + 0.5, "continuous.*0.5 at row 0"),
        ("multinomial", np.ones((6, 3)), "sum to 1.*3.0 at row 0"),
        ("poisson", [1, 2, -3, 0, 1, 1], "negative.*-3.0 at row 2"),
        ("poisson", np.zeros(6), "positive count"),
        ("gamma", TIMES, "positive.*0.0 at row 0"),
        ("cox", TIMES, "time and event"),
        ("cox", np.c_[TIMES, [1, 0, 2, 1, 1, 1]], "0 or 1.*2.0 at row 2"),
        ("cox", np.c_[TIMES - 1, np.ones(6)], "negative.*-1.0 at row 0"),
        ("cox", np.c_[TIMES, np.zeros(6)], "must have an event"),
        (Cox(strata=[1, 2]), np.c_[TIMES, np.ones(6)], "strata must have one value per row"),
        ("logistic", TIMES, "family.*binomial"),
    ],
)
def test_an_unsuitable_response_is_shown(family, y, message):
    with pytest.raises(ValueError, match=message):
        sp.lasso_path(X, y, family=family)


def test_other_refusals():
    y = [0, 1, 2, 0, 1, 2]
    with pytest.raises(ValueError, match=r"offset.*\(6, 3\)"):
        sp.lasso_path(X, y, family="multinomial", offset=TIMES)
    with pytest.raises(ValueError, match=r"offset.*log\(exposure\)"):
        sp.lasso_path(X, y, family="poisson", offset=1000 * TIMES)
    with pytest.raises(ValueError, match="only one class"):
        sp.lasso_path(X, y, family="multinomial", sample_weight=[1, 0, 0, 1, 0, 0])
    with pytest.raises(ValueError, match="ties"):
        Cox("exact")
    fit = sp.lasso(X, y, 0.1, family="poisson", offset=TIMES)
    with pytest.raises(ValueError, match="offset is required"):
        fit.predict(X)
    with pytest.raises(ValueError, match="kind='class'"):
        fit.predict(X, kind="class", offset=TIMES)
    with pytest.raises(ValueError, match=r"training labels \[0, 1, 2\].*5 at row 1"):
        sp.lasso(X, y, 0.1, family="multinomial").score(X, [0, 5, 1, 1, 1, 1])


@pytest.mark.parametrize("labels", [(False, True), ("no", "yes"), (-1, 1), (1.0, 2.0), (0.5, 1.5)])
@pytest.mark.parametrize("wrap", [np.asarray, list, pd.Series, pd.Categorical])
def test_labels_of_any_type(rng, labels, wrap):
    X, codes = problem(rng, "binomial")
    y = wrap(np.array(labels)[codes.astype(int)])
    path, plain = (sp.lasso_path(X, v, family="binomial", lambdas=[0.01]) for v in (y, codes))
    assert path.classes.tolist() == path[0].classes.tolist() == list(labels)
    assert_array_equal(path.coef, plain.coef)
    assert_array_equal(path.predict(X, kind="class") == labels[1], path.predict(X) > 0.5)
    assert path[0].score(X, y, "error") == np.mean(path[0].predict(X, kind="class") != np.array(y))


def test_multinomial_predictions(rng):
    X, codes = problem(rng, "multinomial")
    offset = rng.standard_normal((80, 4))
    y = np.array(list("dcba"))[codes]
    path = sp.lasso_path(X, y, family="multinomial", offset=offset, n_lambdas=3)
    assert path.coef.shape == (3, 6, 4) and path.predict(X, offset=offset).shape == (80, 3, 4)
    fit = path[-1]
    odds = np.exp(offset + fit.intercept + X @ fit.coef)
    assert_allclose(fit.predict(X, offset=offset), odds / odds.sum(axis=1, keepdims=True))
    assert_array_equal(
        fit.predict(X, kind="class", offset=offset), fit.classes[odds.argmax(axis=1)]
    )


def test_survival_outlives_the_training_data(rng):
    X, y = problem(rng, "cox", 500)
    y, strata = np.round(y), np.array(["north", "south"])[np.arange(500) % 2]
    path = sp.lasso_path(X, y, family=Cox(strata=strata), lambdas=[0.1, 0.01])
    assert len(pickle.dumps(path[1])) < 4000
    arguments = X[:4], [-1, 0, 1, np.inf]
    curves = pickle.loads(pickle.dumps(path))[1].survival(*arguments, strata=strata[:4])
    assert (curves[:, 0] == 1).all() and (np.diff(curves) < 0).all()
    frame = pd.DataFrame({"time": y[:, 0], "event": y[:, 1] > 0, "region": strata})
    outcome = sp.censored(frame["time"], frame["event"], strata=frame["region"])
    off_grid = sp.lasso_path(X, outcome, family="cox", lambdas=[0.1]).at(0.01)
    assert_allclose(off_grid.survival(*arguments, strata=strata[:4]), curves, atol=1e-9)
    assert_array_equal(off_grid.survival(X[:4], 1, strata=strata[:4]).shape, [4])
    with pytest.raises(ValueError, match="strata must give"):
        off_grid.survival(*arguments)
