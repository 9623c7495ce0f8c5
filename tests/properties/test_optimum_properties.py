"""`converged` means close to the optimum, on data where a small gradient does not show that."""

import json
import warnings
from pathlib import Path

import numpy as np
import precise
import pytest
from glm_cases import simulate
from scipy import sparse, special

import shrinkpath as sp

FINDINGS = sorted((Path(__file__).parent / "findings").glob("lasso_*.npz"))
FAMILIES = ["gaussian"] * 3 + ["binomial", "poisson", "gamma"]


def hard_design(draw, n, p):
    """X, whose first columns are the hard ones, and a well-conditioned basis of the same span."""
    rng = draw.rng
    X = basis = rng.normal(size=(n, p))
    kind = draw.pick("plain", "polynomial", "polynomial", "twins", "heavy", "far")
    if kind == "polynomial":
        t, degree = rng.uniform(-1, 1, n), min(p, draw.pick(2, 3, 4))
        centre, width = draw.pick((2005, 15), (50, 30), (10, 1))
        powers = np.arange(1, degree + 1)
        X = np.c_[(centre + width * t[:, None]) ** powers, X[:, degree:]]
        basis = np.c_[t[:, None] ** powers, basis[:, degree:]]
    elif kind == "twins":
        X = np.c_[X[:, 0], X[:, 0] + 10.0 ** -draw.pick(3, 5, 6, 8, 9) * X[:, 1], X[:, 2:]]
    elif kind == "heavy":
        X = X.copy()
        X[: draw.pick(1, 2)] = draw.pick(1e3, 1e6, 1e8)
    elif kind == "far":
        X = X + draw.pick(1e3, 1e6)
    return X * draw.scale(4, p), basis, kind


def hard_problem(draw, n, p):
    rng, family = draw.rng, draw.pick(*FAMILIES)
    X, basis, kind = hard_design(draw, n, p)
    eta = basis @ (rng.normal(size=p) * (rng.random(p) < 0.7)) / np.sqrt(p)
    options = {"family": family}
    if family == "gaussian":
        dominant = draw.pick(0, 0, 1e3, 1e5, 1e7) * basis[:, 0]
        y = (dominant + eta + rng.normal(size=n) + draw.pick(0, 1e4)) * draw.scale(6)
        if kind == "heavy":
            y[:2] = np.where(X[:2, 0] == basis[:2, 0], y[:2], X[:2, 0])
    elif family == "binomial":
        y = 1.0 * (rng.random(n) < special.expit(eta))
    elif family == "poisson":
        y = 1.0 * rng.poisson(np.exp(draw.pick(1, 9, 16) + eta + draw.pick(0, 2) * basis[:, 0]))
    else:
        y = rng.gamma(draw.pick(2, 1e4), np.exp(eta)) * draw.pick(1, 1e6)
    weights = rng.uniform(0.5, 2, n)
    if family == "gaussian":
        weights[: draw.pick(1, 3)] = draw.pick(1, 1e6, 1e12)
    factor = np.where(np.arange(p) < draw.pick(1, 2, 4), draw.pick(0, 0, 1e-6), 1.0)
    options |= draw.some(
        standardize=False, sample_weight=weights, bounds=draw.pick((0, np.inf), (-np.inf, 0))
    )
    if draw.chance(0.5):
        options["penalty_factor"] = factor
    if draw.chance(0.2):
        X = np.c_[X, np.ones(n)]
        options["fit_intercept"] = False
        options["penalty_factor"] = np.r_[np.broadcast_to(options.get("penalty_factor", 1), p), 0]
    return X, y, options | {"l1_ratio": draw.pick(1, 1, 0.5, 0)}


def assert_proved(fit, X, y, **options):
    excess, best = precise.compare(fit, X, y, **options)
    assert fit.converged and fit.kkt <= 1e-6
    assert excess <= 3e-6
    if options.get("l1_ratio") == 0 and fit.lam > 0:
        scale = X.std(axis=0) if options.get("standardize", True) else 1
        scale = scale * np.sqrt(options.get("penalty_factor", 1))
        assert np.linalg.norm(scale * (fit.coef - best)) <= 1e-4 * np.linalg.norm(scale * best)


@pytest.mark.cases(60)
def test_against_a_solve_in_ninety_digits(draw):
    n, p = draw.pick(60, 130), draw.pick(2, 4, 7)
    X, y, options = hard_problem(draw, n, p)
    given = draw.pick(X, X, sparse.csc_array(X))
    path = sp.lasso_path(given, y, n_lambdas=draw.pick(3, 20), **options)
    lam = path.lambdas[-1] * draw.pick(0, 0, 1e-10, 1e-5, 1)
    somewhere = path[int(draw.rng.integers(len(path)))]
    for fit in (somewhere, draw.pick(path.at, lambda lam: sp.lasso(given, y, lam, **options))(lam)):
        assert_proved(fit, X, y, **options)


@pytest.mark.cases(30)
def test_moments_certify_only_the_optimum(draw):
    X, y, options = hard_problem(draw, draw.pick(60, 130), draw.pick(2, 4, 7))
    weights, options["family"] = options.pop("sample_weight", None), "gaussian"
    moments = sp.Moments()
    moments.update(X, y, sample_weight=weights)
    with warnings.catch_warnings(action="ignore", category=sp.ConvergenceWarning):
        path = sp.lasso_path(moments, n_lambdas=5, **options)
        fit = path.at(path.lambdas[-1] * draw.pick(0, 1e-5, 1, 1e3))
    assert path.converged[0] or "penalty_factor" in options
    if fit.converged and precise.compare(fit, X, y, sample_weight=weights, **options)[0] > 3e-6:
        # Moments cannot resolve a residual this small, so they take the fit to be exact.
        level = np.average(y, weights=weights) * options.get("fit_intercept", True)
        error, total = (np.average(r**2, weights=weights) for r in (y - fit.predict(X), y - level))
        assert error <= 1e-12 * total


@pytest.mark.cases(30)
def test_any_basis_of_the_unpenalized_columns_gives_the_same_fit(draw):
    """For the families and penalties that the precise solve lacks."""
    rng, (n, p) = draw.rng, draw.pick((150, 6), (150, 40), (100, 300))
    X, basis, kind = hard_design(draw, n, 4)
    basis = X / X.std(axis=0) if kind == "heavy" else basis
    others = rng.normal(size=(n, p))
    family = draw.pick("gaussian", "binomial", "multinomial", "poisson", "cox")
    eta = (basis[:, :2].sum(axis=1).clip(-2, 2) + others[:, 0] - others[:, 3]) / 2
    if family == "gaussian":
        y = eta[:, None] + 1e4 * draw.chance(0.5) * basis[:, :1] + rng.normal(size=(n, 2))
        y = draw.pick(y, y[:, 0])
    else:
        y = simulate(rng, family, eta, 3)
    options = {"family": family, "penalty_factor": np.r_[np.zeros(4), np.ones(p)]}
    options |= draw.some(feature_groups=np.arange(p + 4) // 2, l1_ratio=0.5)
    grid = {"n_lambdas": 4, "lambda_min_ratio": 0.2}
    with warnings.catch_warnings(action="ignore", category=sp.ConvergenceWarning):
        expected = sp.lasso_path(np.c_[basis, others], y, **grid, **options)
        given = draw.pick(np.array, sparse.csc_array)(np.c_[X, others])
        found = sp.lasso_path(given, y, lambdas=expected.lambdas, **options)
    if kind != "heavy" or family == "gaussian":  # A far outlier can separate.
        assert found.converged.all() and expected.converged.all()
    both = found.converged & expected.converged
    assert abs(found.coef - expected.coef)[both, 4:].max(initial=0) <= 1e-4


@pytest.mark.parametrize("file", FINDINGS, ids=lambda file: file.stem)
def test_findings(file):
    with np.load(file) as arrays:
        options = dict(arrays)
    X, y, lam = options.pop("X"), options.pop("y"), float(options.pop("lam"))
    options |= json.loads(str(options.pop("options")))
    assert_proved(sp.lasso(X, y, lam, **options), X, y, **options)
