"""Every solver returns the optimum, by tests that do not use shrinkpath."""

import json

import numpy as np
import pytest
from fused import oracle
from fused.problems import KINDS, random_case
from scipy import sparse

import shrinkpath as sp
from shrinkpath._core.routes import trace

REFERENCES = """fused1d fused1d_X fused1d_sim fused2d_X fused2d_sim fused2d_volcano genlasso_X_tallD
genlasso_X_wideD graph graph_disconnected sparse_fused1d sparse_fused1d_X sparse_fused2d trend1
trend1_uneven trend2 trend2_uneven trend2_uneven_real trend3 trend3_uneven"""
UNIQUE_DUALS = "fused1d_sim fused1d_X trend1_uneven trend2_uneven trend3_uneven genlasso_X_wideD"


def check(case, fit):
    assert fit.converged
    assert oracle.violation(case.y, case.D, fit, case.X, case.w) < 1e-9
    assert fit.l1_norm == pytest.approx(np.abs(case.D @ fit.coef).sum(), abs=1e-7)
    if fit.lam > 0 and (case.w is None or case.w.all()):
        X = case.X - case.X.mean(axis=0) if case.fit_intercept else case.X
        assert fit.df == oracle.degrees_of_freedom(case.y, case.D, fit, X)


@pytest.mark.parametrize(("kind", "with_X"), KINDS)
def test_grids_meet_the_optimality_conditions(kind, with_X):
    for seed in range(12 if with_X or kind == "matrix" else 60):
        case = random_case(seed, kind, with_X)
        path = case.path(n_lambdas=6)
        top = path.lambdas[0]
        for fit in [*path, path.at(0), path.at(top / 7), path.at(1e6 * top)]:
            check(case, fit)
        assert path.l1_norm[0] < 1e-9
        assert path.l1_norm[-1] < 1e-9 or path.at(0.999 * top).l1_norm > 0


@pytest.mark.parametrize(("kind", "with_X"), KINDS)
def test_exact_paths_are_optimal_at_and_between_knots(kind, with_X):
    for seed in range(100, 108 if with_X else 120):
        case = random_case(seed, kind, with_X)
        path = case.path(exact=True)
        assert path.lambdas[-1] == 0 and (np.diff(path.lambdas) < 0).all() and path.converged.all()
        for i in range(0, len(path), 1 + len(path) // 8):
            check(case, path[i])
            check(case, path.at(path.lambdas[i : i + 2].mean()))


@pytest.mark.parametrize("with_X", [False, True])
def test_the_interior_point_is_exact_too(with_X):
    for seed in (0, 1, 2, 3, 6, 7, 2024, 2050):
        case = random_case(seed, "matrix", with_X)
        with trace("generalized_solver/interior_point") as taken:
            path = case.path(n_lambdas=4)
        assert "generalized_solver/homotopy" not in taken
        for fit in path:
            check(case, fit)
        assert path.lambdas[0] == pytest.approx(case.path(exact=True).lambdas[0] or 1, rel=1e-8)


@pytest.mark.parametrize(("kind", "with_X"), KINDS)
def test_objectives_match_cvxpy(kind, with_X):
    for seed in range(200, 206):
        case = random_case(seed, kind, with_X)
        path = case.path(lambdas=[0.4])
        ours = oracle.objective(case.y, case.D, 0.4, path.coef, case.X, case.w, path.intercept)
        theirs = oracle.least_objective(case.y, case.D, 0.4, case.X, case.w, case.fit_intercept)
        assert theirs - 1e-6 * (1 + theirs) <= ours <= theirs + 1e-10 * (1 + theirs)


def _own_function(reference):
    y, X = np.array(reference["y"]), reference["X"]
    if reference["kind"] == "trendfilter":
        return lambda **more: sp.trend_filter_path(
            y, order=reference["order"], x=reference["x"], **more
        )
    options = {"graph": reference["edges"], "sparsity": reference["gamma"], "fit_intercept": False}
    return lambda **more: sp.fused_lasso_path(y, X=X, **options, **more)


@pytest.mark.parametrize("name", REFERENCES.split())
def test_answers_of_r_genlasso(shared, name):
    reference = json.loads((shared / "reference" / "genlasso" / f"{name}.json").read_text())
    triplets, lambdas, beta = reference["D"], reference["lambdas"], np.array(reference["beta"])
    D = sparse.coo_array((triplets["val"], (triplets["row"], triplets["col"])), triplets["shape"])
    D = sparse.vstack([D, reference["gamma"] * sparse.eye_array(D.shape[1])])
    functions = [
        lambda **more: sp.generalized_lasso_path(
            reference["y"], D, X=reference["X"], fit_intercept=False, **more
        )
    ]
    if reference["kind"] != "genlasso":
        functions.append(_own_function(reference))
    for function in functions:
        exact = function(exact=True)
        for fits in (function(lambdas=lambdas), [exact.at(lam) for lam in lambdas]):
            assert np.abs([fit.coef for fit in fits] - beta).max() < 1e-9 * np.ptp(beta)
            assert [fit.df for fit in fits] == reference["df"]
        if name in UNIQUE_DUALS.split():
            np.testing.assert_allclose(exact.lambdas[:-1], reference["knots"], rtol=1e-8)


def test_copy_number_values(load):
    y = load("cgh_gbm.csv").to_numpy()[:, 0]
    assert sp.fused_lasso_path(y).lambdas[0] == pytest.approx(138.641, abs=1e-3)
    cv = sp.cross_validate(sp.fused_lasso_path(y, lambdas=2 ** (np.arange(-8, 15) / 2)), folds=5)
    assert (cv.best.lam, len(cv.best.segments), cv.best.df) == (1, 99, 99)
    # The published figure weighs the folds equally, though they differ by one point.
    assert cv.fold_scores[:, cv.best_index].mean() == pytest.approx(0.2439, abs=5e-5)
    assert (round(cv.one_se.lam, 2), len(cv.one_se.segments)) == (2.83, 28)


def test_stock_index_values(load):
    y = load("snp500.csv").to_numpy()[:, 0]
    assert sp.trend_filter_path(y, n_lambdas=2).lambdas[0] == pytest.approx(37394.8, abs=0.05)
    fit = sp.trend_filter(y, 100)
    assert len(fit.knots) == 12
    assert np.sum((y - fit.coef) ** 2) == pytest.approx(2.3172, abs=5e-5)
