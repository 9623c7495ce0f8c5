"""Each route of the path solver, forced on a small problem and checked in plain NumPy."""

import numpy as np
import pytest
from glm_cases import problem
from lasso_cases import regression
from optimality import assert_optimal, residual
from scipy import sparse

import shrinkpath as sp
from shrinkpath._core.routes import trace
from shrinkpath._methods.lasso.penalties import L1, Grouped

GRID = {"n_lambdas": 20, "lambda_min_ratio": 0.03}

# The route, the routes that it then displaces, and a problem that can take it.
L1_CASES = [
    ("l1/active_set", "l1/dual_form l1/rescue", "gaussian", (20, 200), {"l1_ratio": 0.02}),
    ("l1/dual_form", "l1/rescue", "gaussian", (40, 60), {"l1_ratio": 0.5}),
    ("l1/dual_form", "l1/rescue", "poisson", (40, 60), {"l1_ratio": 0.5}),
    ("l1/coordinate_descent", "l1/active_set", "gaussian", (40, 60), {}),
    ("l1/coordinate_descent", "l1/active_set", "multinomial", (80, 10), {}),
    ("l1_descent/sweeps", "l1_descent/classes", "multinomial", (80, 10), {}),
    ("l1_descent/classes", "l1/active_set l1_descent/sweeps", "multinomial", (80, 10), {}),
    ("class_shifts/separate", "class_shifts/joint", "multinomial", (80, 10), {}),
    ("class_shifts/joint", "class_shifts/separate", "multinomial", (40, 60), {}),
    ("l1/rescue", "", "gaussian", (40, 60), {}),
    ("l1/rescue", "", "gaussian", (2000, 10), {}),  # from cross-products
    ("l1_factor/fresh", "l1_factor/stale", "gaussian", (80, 200), {"l1_ratio": 0.3}),
    ("l1_factor/stale", "l1_factor/fresh", "gaussian", (40, 60), {"l1_ratio": 0.5}),
    ("l1_gradient/recomputed", "l1_gradient/tracked", "gaussian", (150, 400), {}),
    ("l1_gradient/tracked", "l1_gradient/recomputed", "gaussian", (40, 60), {}),
    ("glm_start/extrapolated", "glm_start/forecast", "binomial", (80, 10), {}),
    ("glm_start/forecast", "glm_start/extrapolated", "cox", (40, 60), {}),
    ("hessian/by_columns", "hessian/by_pairs", "binomial", (300, 30), {"density": 0.05}),
    ("hessian/by_pairs", "hessian/by_columns", "binomial", (80, 10), {"density": 0.3}),
    ("lambdas/in_lanes", "lambdas/singly", "binomial", (300, 30), {"density": 0.05}),
    ("lambdas/singly", "lambdas/in_lanes", "binomial", (300, 30), {"density": 0.05}),
    ("recheck/columns", "recheck/all", "binomial", (300, 30), {}),
    ("recheck/all", "recheck/columns", "binomial", (300, 30), {}),
    ("gap/by_kkt", "gap/by_penalty gap/by_curvature", "gaussian", (40, 60), {}),
    ("gap/by_penalty", "gap/by_kkt gap/by_curvature", "gaussian", (40, 60), {}),
    ("gap/by_curvature", "gap/by_kkt gap/by_penalty", "binomial", (80, 10), {}),
]
GROUP_CASES = [
    ("group/block_descent", "group/newton group/dual_newton"),
    ("group/newton", "group/dual_newton"),
    ("group/dual_newton", ""),
    ("group_sweep/rows", "group_sweep/hessian"),
    ("group_sweep/hessian", "group_sweep/rows"),
]


def draw(family, shape):
    rng = np.random.default_rng(0)
    if family == "gaussian":
        return regression(rng, *shape, correlation=0.5)
    return problem(rng, family, *shape)


def forced_path(route, displaced, X, y, family, **options):
    descends = route.startswith(("l1_descent/", "class_shifts/"))
    with trace(route, *["l1/coordinate_descent"] * descends) as taken:
        path = sp.lasso_path(X, y, family=family, **GRID, **options)
    assert route in taken
    assert not taken & set(displaced.split())
    assert path.converged.all()
    return path


@pytest.mark.parametrize(("route", "displaced", "family", "shape", "options"), L1_CASES)
def test_a_route_of_the_lasso(route, displaced, family, shape, options):
    X, y = draw(family, shape)
    if "density" in options:
        X = sparse.csc_array(X * (np.random.default_rng(1).random(shape) < options["density"]))
        options = {}
    path = forced_path(route, displaced, X, y, family, **options)
    assert_optimal(X, y, path, family, tol=1e-6, **options)


@pytest.mark.parametrize("family", ["gaussian", "several targets", "binomial"])
@pytest.mark.parametrize(("route", "displaced"), GROUP_CASES)
def test_a_route_of_the_group_lasso(route, displaced, family):
    n, p, size = 40, 60, 3
    X, y = draw("binomial" if family == "binomial" else "gaussian", (n, p))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    if family == "several targets":
        family, y = "gaussian", np.column_stack([y, y**2 / y.std()])
    path = forced_path(route, displaced, X, y, family, feature_groups=np.arange(p) // size)
    for lam, coef, intercept in zip(path.lambdas, path.coef, path.intercept, strict=True):
        eta = (intercept + X @ coef).reshape(n, -1)
        r = (y - eta) / n if y.ndim == 2 else residual(family, y, np.ones(n), eta)
        gradient = (X.T @ r).reshape(p // size, -1) / (lam * np.sqrt(size))
        beta = coef.reshape(gradient.shape)
        norms = np.linalg.norm(beta, axis=1, keepdims=True)
        (used,) = norms.ravel().nonzero()
        assert np.linalg.norm(gradient, axis=1).max() <= 1 + 1e-6
        np.testing.assert_allclose(gradient[used], beta[used] / norms[used], rtol=0, atol=1e-6)
        assert abs(r.sum(axis=0)).max() <= 1e-6 * lam


def test_every_route_has_a_case():
    """Batches have test_batch_routes.py, and lanes test_lane_routes.py."""
    choices = {*L1.choices, *Grouped.choices}
    routes = {f"{choice.name}/{route}" for choice in choices for route in choice.routes}
    elsewhere = {"group/batched_descent", "lanes/by_rows", "lanes/by_columns"}
    assert {case[0] for case in L1_CASES + GROUP_CASES} == routes - elsewhere
