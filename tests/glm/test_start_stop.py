"""Cox models with start times: R's answers, the definition, and rows that are split."""

import json

import numpy as np
import pandas as pd
import pytest
from glm_cases import awkward_case, fit_path
from numpy.testing import assert_allclose
from optimality import cox_terms, violations
from scipy import optimize, sparse
from sklearn.model_selection import GroupKFold

import shrinkpath as sp
from shrinkpath._core import _native
from shrinkpath.estimators import GLMNet, GLMNetCV
from shrinkpath.families import Cox, _risk_sets


def heart_cases(shared, load, peer):
    heart = load("heart.csv")
    file = shared / "reference" / "peers" / f"cox_startstop_{peer}.json"
    for case in json.loads(file.read_text(encoding="utf-8"))["cases"]:
        strata = case["strata"] and heart[case["strata"]]
        y = sp.censored(heart["stop"], heart["event"], heart["start"], strata)
        weights = 1 + heart["id"] % 3 / 2 if case["weights"] else None
        yield case, heart[case["columns"]], y, Cox(case["ties"]), weights


def test_coxph(shared, load):
    for case, X, y, family, weights in heart_cases(shared, load, "coxph"):
        fit = sp.lasso(X, y, 0.0, family=family, sample_weight=weights)
        assert_allclose(fit.coef, case["coef"], atol=1e-9)
        concordance = fit.score(X, y, "cindex", sample_weight=weights)
        assert concordance == pytest.approx(case["concordance"], abs=1e-12)
        for curve in case["curves"]:
            strata = case["strata"] and [curve["stratum"]]
            found = fit.cumulative_hazard([case["newdata"]], curve["time"], strata=strata)
            assert_allclose(found[0], curve["cumhaz"], rtol=1e-8)


def test_glmnet(shared, load):
    for case, X, y, family, weights in heart_cases(shared, load, "glmnet"):
        options = {"l1_ratio": case["alpha"], "lambdas": case["lambda"], "sample_weight": weights}
        assert_allclose(sp.lasso_path(X, y, family=family, **options).coef, case["coef"], atol=1e-7)


def intervals(rng, n):
    """Time, event and start, with intervals of very different lengths and perhaps ties."""
    digits = rng.choice([0, 1, 6])
    start = np.round(rng.uniform(0, 20, n) * (rng.random(n) < rng.choice([0.5, 1])), digits)
    length = np.round(rng.exponential(rng.choice([0.05, 2, 30], n)), digits) + 10.0**-digits
    event = (rng.random(n) < rng.choice([0.3, 0.9])) | (np.arange(n) == 0)
    return np.round(start + length, digits), event, start


@pytest.mark.parametrize("seed", range(40))
def test_the_loss_is_its_definition_however_far_apart_the_risks(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([1, 5, 40, 700])
    time, event, start = intervals(rng, n)
    strata = rng.integers(rng.choice([1, 3]), size=n)
    ties = str(rng.choice(["efron", "breslow"]))
    family, y = Cox(ties).bind(sp.censored(time, event, start, strata), n)
    w = rng.dirichlet(np.ones(n))
    eta = rng.normal(0, rng.choice([1, 30, 1000]), n)
    loss = _native.Loss(family.native(y, w))

    def defined(eta):
        return cox_terms(np.c_[time, event], w, eta, ties, strata, start)

    value, residual = loss.evaluate(eta)
    assert value == pytest.approx(defined(eta)[0], rel=1e-11)
    assert_allclose(residual, defined(eta)[1], atol=1e-14)
    loss.freeze()
    v = rng.standard_normal(n)
    slope = (defined(eta - 1e-4 * v)[1] - defined(eta + 1e-4 * v)[1]) / 2e-4
    assert_allclose(loss.multiply(0, v), slope, atol=1e-8)


@pytest.mark.filterwarnings("ignore::shrinkpath.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")
@pytest.mark.parametrize("seed", range(4, 200, 5))
def test_awkward_paths_are_optimal(seed):
    X, y, family, options, grid = awkward_case(seed)
    rng = np.random.default_rng(seed)
    options["start"] = np.round(y[:, 0] * rng.random(len(y)), 1) - 0.05
    path = fit_path(X, y, family, **options, **grid)
    assert path.converged.all() or "penalty_factor" in options
    assert violations(X, y, path, family, **options)[path.converged].max(initial=0) <= 2e-6


def cohort(rng, n=120, p=4):
    X = rng.standard_normal((n, p))
    start = rng.uniform(0, 1, n)
    time = np.ceil(20 * (start + rng.exponential(np.exp(-X[:, 0])))) / 20
    return X, time, rng.random(n) < 0.8, start


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("is_delayed", [False, True])
def test_splitting_rows_changes_nothing(rng, ties, is_delayed):
    X, time, event, start = cohort(rng)
    start = start * is_delayed
    whole = sp.censored(time, event, start if is_delayed else None)
    # Half of the cuts are at event times, and each half of a row holds its own rounding of the cut.
    cut = np.where(
        (rng.random(len(X)) < 0.5) & (time - 0.06 > start), time - 0.05, start / 2 + time / 2
    )
    halves = sp.censored(np.r_[cut, time], np.r_[0 * event, event], np.r_[start, cut * (1 - 1e-15)])
    one = sp.lasso(X, whole, 0.0, family=Cox(ties))
    two = sp.lasso(np.vstack([X, X]), halves, 0.0, family=Cox(ties))
    assert_allclose(two.coef, one.coef, atol=1e-9)
    assert_allclose(two.survival(X[:3], time), one.survival(X[:3], time), atol=1e-9)
    assert two.score(np.vstack([X, X]), halves, "cindex") == one.score(X, whole, "cindex")


def test_cindex_counts_the_pairs_at_risk(rng):
    X, time, event, start = cohort(rng)
    strata = rng.integers(2, size=len(X))
    w = rng.random(len(X))
    y = sp.censored(time, event, start, strata)
    fit = sp.lasso(X.round(), y, 0.1, family="cox")
    risk = fit.predict(X.round())
    t = time[:, None]
    is_pair = (start < t) & ((time > t) | (time == t) & ~event) & (strata == strata[:, None])
    weight = np.outer(w * event, w) * is_pair
    expected = np.average((np.sign(risk[:, None] - risk) + 1) / 2, weights=weight)
    assert fit.score(X.round(), y, "cindex", sample_weight=w) == pytest.approx(expected)
    apart = sp.censored(np.arange(1, 121), event, np.arange(120), strata)
    with pytest.raises(ValueError, match="an event that another row outlives"):
        fit.score(X, apart, "cindex", sample_weight=w)


def test_cross_validation_by_subject_equals_refits(rng):
    X, time, event, start = cohort(rng)
    subject = np.arange(len(X)) // 2
    y = sp.censored(time, event, start)
    path = sp.lasso_path(X, y, family="cox", n_lambdas=5)
    splits = list(GroupKFold(3).split(X, groups=subject))
    cv = sp.cross_validate(path, folds=GroupKFold(3), groups=subject, score="cindex")
    for scores, (train, test) in zip(cv.fold_scores, splits, strict=True):
        refit = sp.lasso_path(X[train], y[train], family="cox", lambdas=path.lambdas)
        assert_allclose(scores, [fit.score(X[test], y[test], "cindex") for fit in refit])
    assert sp.cross_validate(path, groups=subject).best.coef[0] > 0.5
    model = GLMNetCV(family="cox", cv=GroupKFold(3)).fit(X, y, groups=subject)
    assert model.score(X, y) > 0.65


def test_every_interface_gives_one_fit(rng, tmp_path):
    X, time, event, start = cohort(rng)
    y = sp.censored(time, event, start)
    path = sp.lasso_path(X, y, family="cox", lambdas=[0.1, 0.01])
    durations = sp.censored(pd.to_timedelta(time, "D"), event, pd.to_timedelta(start, "D"))
    others = [
        sp.lasso(sparse.csr_array(X), y, 0.01, family="cox").coef,
        sp.lasso(pd.DataFrame(X), durations, 0.01, family="cox").coef,
        GLMNet(family="cox", alpha=0.01, l1_ratio=1).fit(X, y).coef_,
    ]
    assert_allclose(others, [path.coef[1]] * 3, atol=1e-8)
    assert_allclose(sp.relax(path).coef[1], sp.lasso(X, y, 0.0, family="cox").coef, atol=1e-8)
    path.save(tmp_path / "path.npz")
    loaded = sp.load(tmp_path / "path.npz")
    assert_allclose(loaded[1].survival(X, [0.5, 1]), path[1].survival(X, [0.5, 1]))


@pytest.mark.parametrize("seed", range(30))
def test_the_margins_imply_just_that_each_event_tops_its_risk_set(seed):
    rng = np.random.default_rng(seed)
    n = 30
    time, event, start = intervals(rng, n)
    family, y = Cox().bind(sp.censored(time, event, start), n)
    tops = event[:, None] & (start < time[:, None]) & (time >= time[:, None])
    listed = np.zeros((n, n))
    listed[family.margins(y)] = 1
    assert not listed[~tops].any()
    assert np.isfinite(sparse.csgraph.shortest_path(listed))[tops].all()


@pytest.mark.parametrize("has_margins", [True, False])
def test_separation_is_judged_among_the_rows_at_risk(has_margins, monkeypatch):
    """x orders each risk set, though it does not order the times."""
    if not has_margins:
        monkeypatch.setattr(_risk_sets, "_SPARE_MARGINS", -1000)
    x = np.array([[1.0], [0], [3], [2], [5], [4]])
    y = sp.censored([1, 2, 3, 4, 5, 6], [1, 0, 1, 0, 1, 0], [0, 0, 2, 2, 4, 4])
    with pytest.warns(sp.ConvergenceWarning, match="separat"):
        assert not sp.lasso(x, y, 0.0, family="cox").converged
    x[4:] = [[4], [5]]
    best = optimize.minimize_scalar(lambda b: 2 * np.logaddexp(0, -b) + np.logaddexp(0, b)).x
    assert sp.lasso(x, y, 0.0, family="cox").coef[0] == pytest.approx(best)


def test_an_interval_that_is_only_rounding_is_refused():
    y = sp.censored([0.1 + 0.2, 1, 2], [1, 1, 0], [0.3, 0, 0])
    with pytest.raises(ValueError, match=r"start must be before time by more .* 0\.3 at row 0"):
        sp.lasso([[1], [2], [0]], y, 0.1, family="cox")


def test_a_tiny_weight_beside_a_low_offset(rng):
    X, time = rng.standard_normal((50, 3)), np.arange(1.0, 51)
    y = sp.censored(time, np.ones(50))
    options = {"sample_weight": np.r_[np.ones(49), 1e-290], "offset": np.r_[np.zeros(49), -25]}
    fit = sp.lasso(X, y, 0.01, family="cox", **options)
    assert_allclose(fit.coef, sp.lasso(X[:49], y[:49], 0.01, family="cox").coef, atol=1e-6)
