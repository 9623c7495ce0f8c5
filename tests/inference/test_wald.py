"""Wald intervals, against R and against closed forms."""

import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from wald_cases import (
    AMOUNT,
    CLASS,
    COUNT,
    EVENT,
    ROWS,
    START,
    STRATA,
    TABLE,
    TIME,
    assert_as_in_r,
)

import shrinkpath as sp

WITH_COPY = TABLE.assign(copy=2 * TABLE["a"] - TABLE["b"])[["a", "b", "town", "copy", "c"]]
RESPONSES = {"gaussian": AMOUNT, "binomial": CLASS, "poisson": COUNT, "gamma": AMOUNT}


def wald(X, y=None, variance=None, **options):
    path = sp.lasso_path(X, y, lambdas=[0.1], **options)
    return sp.intervals(path, 0, method="wald", variance=variance)


@pytest.mark.parametrize("family", RESPONSES)
def test_glm_as_in_r(family):
    found = wald(TABLE, RESPONSES[family], family=family, **ROWS)
    assert found.feature_names == ("a", "b", "town=y", "town=z", "c")
    assert_as_in_r(found, family)


@pytest.mark.parametrize("family", RESPONSES)
def test_the_later_of_dependent_columns_is_aliased_as_in_r(family):
    found = wald(WITH_COPY.assign(one=1.0), RESPONSES[family], family=family, **ROWS)
    assert_as_in_r(found, family, [0, 1, 2, 3, 5])
    assert_array_equal(found.to_frame().iloc[[4, 6], 1:6], [[0, np.inf, -np.inf, np.inf, 1]] * 2)
    assert "'copy'" in repr(found)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_cox_as_in_r(ties):
    X = WITH_COPY.assign(stratum=STRATA)
    found = wald(X, sp.censored(TIME, EVENT, strata=STRATA), family=sp.families.Cox(ties), **ROWS)
    assert_as_in_r(found, ties, [0, 1, 2, 3, 5])
    assert np.isinf(found.se[[4, 6]]).all()


def test_cox_with_start_times_as_in_r():
    found = wald(TABLE, sp.censored(TIME, EVENT, START, STRATA), family="cox", **ROWS)
    assert_as_in_r(found, "start_stop")


def test_stanford_heart_as_in_r(shared, load):
    heart = load("heart.csv")
    cases = json.loads((shared / "reference/peers/cox_startstop_coxph.json").read_text())["cases"]
    plain = [case for case in cases if not (case.get("weights") or case.get("offset"))]
    assert plain
    for case in plain:
        strata = heart[case["strata"]] if case.get("strata") else None
        y = sp.censored(heart["stop"], heart["event"], heart["start"], strata)
        found = wald(heart[case["columns"]], y, family=sp.families.Cox(case["ties"]))
        assert_allclose(found.se, case["se"], rtol=1e-6)


def test_one_slope_has_the_t_interval(rng):
    x, y = rng.standard_normal((2, 7))
    line = stats.linregress(x, y)
    found = sp.intervals(sp.lasso_path(x[:, None], y), 0, method="wald", level=0.8)
    reach = stats.t.ppf(0.9, 5) * line.stderr
    assert_allclose([found.lower[0], found.upper[0]], [line.slope - reach, line.slope + reach])
    assert_allclose(found.p_value, line.pvalue)


def test_a_given_variance_is_taken_as_known(rng):
    X, y = rng.standard_normal((5, 5)), rng.standard_normal(5)
    found = wald(X, y, variance=4, fit_intercept=False)
    assert_allclose(found.se, 2 * np.linalg.norm(np.linalg.inv(X), axis=1))
    assert_allclose(found.upper, np.linalg.solve(X, y) + stats.norm.ppf(0.975) * found.se)
    with pytest.raises(ValueError, match="leaves no residual"):
        wald(X, y)


def test_classes_are_log_odds_ratios_against_the_first():
    counts = np.array([[10, 20, 5], [7, 3, 14]])
    x, y = np.divmod(np.repeat(np.arange(6), counts.ravel()), 3)
    found = wald(x[:, None], np.array(list("uvw"))[y], family="multinomial")
    odds = counts[:, 1:] / counts[:, :1]
    woolf = np.sum(1 / counts[:, 1:] + 1 / counts[:, :1], axis=0)
    assert found.outputs == ("v", "w")
    assert_allclose(found.to_frame(exponentiate=True)["estimate"], odds[1] / odds[0], rtol=1e-5)
    assert_allclose(found.se[0], np.sqrt(woolf), rtol=1e-5)


def test_two_classes_agree_with_the_binomial():
    found = wald(WITH_COPY, CLASS, family="multinomial", sample_weight=ROWS["sample_weight"])
    binomial = wald(WITH_COPY, CLASS, family="binomial", sample_weight=ROWS["sample_weight"])
    assert_allclose(found.lower[:, 0], binomial.lower, rtol=1e-4)


def test_each_target_has_its_own_variance():
    found = wald(TABLE, pd.DataFrame({"amount": AMOUNT, "count": COUNT}))
    assert found.outputs == ("amount", "count")
    assert_allclose(found.lower.T, [wald(TABLE, y).lower for y in (AMOUNT, COUNT)], rtol=1e-5)


def test_moments_sparse_rows_and_any_penalty_agree(rng):
    X = rng.standard_normal((80, 4)) * (rng.random((80, 4)) < 0.4) * [1, 1e6, 1e-6, 1]
    y = rng.standard_normal(80)
    expected = wald(X, y)
    padded = np.vstack([X, X + 1]), np.r_[y, y]
    for found in (
        wald(sp.Moments().update(X, y)),
        wald(sparse.csr_array(X), y),
        wald(X, y, l1_ratio=0.5, feature_groups=[0, 0, 1, 1]),
        wald(*padded, sample_weight=np.repeat([3.0, 0.0], 80)),
    ):
        assert_allclose([found.lower, found.upper], [expected.lower, expected.upper], rtol=1e-5)


def test_powers_of_the_year_keep_their_digits(rng):
    years = rng.integers(1990, 2021, 40).tolist()
    X = np.array([[year**k for k in (1, 2, 3)] for year in years], float)
    # The last pivot of the exact cross-products is the inverse of the last variance.
    gram = [[Fraction(sum(t ** (i + j) for t in years)) for j in range(4)] for i in range(4)]
    for k in range(3):
        for row in gram[k + 1 :]:
            row[:] = [a - b * row[k] / gram[k][k] for a, b in zip(row, gram[k], strict=True)]
    found = wald(X, rng.standard_normal(40), variance=1)
    assert_allclose(found.se[-1], float(gram[3][3]) ** -0.5, rtol=1e-7)


@pytest.mark.parametrize("unit", [1, 1e-3])
def test_a_logistic_fit_with_too_few_events_for_its_features_is_refused(rng, unit):
    X = rng.standard_normal((300, 60))
    y = rng.logistic(size=300) < 2 * X[:, 0]
    options = {"family": "binomial", "sample_weight": np.full(300, unit)}
    assert np.isfinite(wald(X[:, :10], y, **options).se).all()
    with pytest.raises(ValueError, match="would cover too seldom"):
        wald(X, y, **options)


@pytest.mark.parametrize(("n", "p"), [(600, 20), (200, 12)])
def test_an_ordinary_cox_model_is_answered_and_covered(rng, n, p):
    X = rng.standard_normal((n, p))
    coef = np.r_[1.5, 1, 1, 0.5, np.zeros(p - 4)]
    covered = []
    for _ in range(30):
        time = rng.exponential(np.exp(-X @ coef))
        end = np.median(time)
        found = wald(X, sp.censored(np.minimum(time, end), time < end), family="cox")
        covered.append((found.lower <= coef) & (coef <= found.upper))
    assert np.mean(covered) >= 0.9


def test_separation_and_an_exact_fit_are_refused():
    with pytest.raises(ValueError, match="no finite optimum"):
        wald(TABLE, TABLE["a"] > 0, family="binomial")
    with pytest.raises(ValueError, match="fits y exactly"):
        wald(TABLE, 2 * TABLE["a"] + 1)


def test_a_feature_that_only_tells_the_stratum_does_not_run_off(rng):
    """The order of the rows changes the rounding that is all there is of its curvature."""
    X = WITH_COPY.assign(stratum=STRATA)
    for _ in range(20):
        order = rng.permutation(len(X))
        y = sp.censored(*(np.asarray(v)[order] for v in (TIME, EVENT)), strata=STRATA[order])
        rows = {name: np.asarray(values)[order] for name, values in ROWS.items()}
        fit = sp.lasso_path(X.iloc[order], y, lambdas=[0.1], family="cox", **rows).at(0)
        assert fit.converged and abs(fit.coef[-1]) < 10
