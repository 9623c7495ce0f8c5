"""The lasso and the elastic net."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from shrinkpath._data.data import Data
from shrinkpath._data.design import Design
from shrinkpath._data.moments.accumulator import Moments
from shrinkpath._data.moments.resolution import MOMENTS_ADVICE
from shrinkpath._data.reading import read_data, response_and_lambda
from shrinkpath._data.workload import threads_for
from shrinkpath._docstrings import documented, options_of
from shrinkpath._input.constraints import as_constraints, restricted_features
from shrinkpath._input.factors import Coding
from shrinkpath._input.features import Schema
from shrinkpath._input.groups import as_feature_groups
from shrinkpath._input.options import as_count, as_flag, as_number
from shrinkpath._input.penalty import (
    as_bounds,
    as_lambdas,
    as_penalty_factor,
    leave_out_references,
    relative_grid,
)
from shrinkpath._methods.lasso.adaptive import adapted
from shrinkpath._methods.lasso.concave import report_early_end
from shrinkpath._methods.lasso.constrained.options import with_constraints
from shrinkpath._methods.lasso.elastic_net import Outgrown
from shrinkpath._methods.lasso.grid import solve_automatic_grid
from shrinkpath._methods.lasso.method import Lasso
from shrinkpath._methods.lasso.plan import Plan, choose_plan, second_plan
from shrinkpath._methods.lasso.quantile.grid import Extent
from shrinkpath._methods.lasso.quantile.method import QuantileLasso, solve_quantile_path
from shrinkpath._methods.lasso.scaled_penalty import Settings
from shrinkpath._methods.lasso.size_pilot import with_lasso_size
from shrinkpath._methods.lasso.smooth.solver import make_solver
from shrinkpath._methods.response import Response
from shrinkpath._output.progress import progress_bar
from shrinkpath._results.convergence import (
    FLAT_SEPARATION,
    GROSS_OUTLIERS,
    ILL_CONDITIONED,
    report_unconverged,
    separation_advice,
)
from shrinkpath._results.cox import CoxPath
from shrinkpath._results.fit import Fit
from shrinkpath._results.model import Model
from shrinkpath._results.path import Path
from shrinkpath._results.problem import Problem
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import Bounds, Constraints, IndexArray, Matrix, PerFeature, Vector
from shrinkpath._warnings import GridWarning, warn
from shrinkpath.families import Family, as_family
from shrinkpath.penalties import MCP, SCAD, Adaptive, Penalty, SparseGroup, as_penalty

_GRID_OPTIONS = ("lambdas", "n_lambdas", "lambda_min_ratio", "max_nonzero")


@documented()
def lasso_path(
    X: Matrix | Moments,
    y: Matrix | None = None,
    *,
    family: str | Family = "gaussian",
    penalty: str | Penalty = "lasso",
    l1_ratio: float = 1.0,
    lambdas: ArrayLike | None = None,
    n_lambdas: int = 100,
    lambda_min_ratio: float | None = None,
    standardize: bool = True,
    fit_intercept: bool = True,
    sample_weight: Vector | None = None,
    offset: Matrix | None = None,
    penalty_factor: PerFeature | None = None,
    bounds: Bounds | None = None,
    constraints: Constraints | None = None,
    feature_groups: PerFeature | None = None,
    max_nonzero: int | None = None,
    tol: float = 1e-6,
    n_threads: int | None = None,
    progress: bool = False,
) -> Path:
    """The lasso or elastic net at each λ of a grid, each solution certified.

    Minimizes

        Σ wᵢ ℓ(yᵢ, oᵢ + b₀ + xᵢᵀβ) / Σ wᵢ + λ Σ fⱼ(ρ|βⱼ| + (1 − ρ)βⱼ²/2),

    where ℓ is half the unit deviance: (y − η)²/2 for the Gaussian family.

    Parameters
    ----------
    X
        Shape (n, p), of any real dtype and memory order. It is never changed, and a path refers
        to it without a copy. For squared error also `Moments`, in place of X and y, or Dask data.
    y
        The response: numbers, class labels or proportions, or `censored(time, event)` for Cox.
        A Gaussian y of shape (n, K) gives the multi-task lasso: the K losses add up, and |βⱼ|
        is the length of feature j's K coefficients.
    family
        "gaussian", "binomial", "multinomial", "poisson", "negative_binomial", "gamma", "tweedie",
        "huber", "cox", or an object from `shrinkpath.families`. An automatic grid of any but the
        first ends early where the fit nears separation or interpolation. "quantile" is solved
        exactly as a linear program, and its `kkt` is the duality gap over the objective. Cox's
        `intercept` is always −x̄ᵀβ, which centres η.
    penalty
        What replaces the ℓ1 term: "lasso", "mcp", "scad", "adaptive", or an object from
        `shrinkpath.penalties`. MCP and SCAD are not convex, so `kkt` certifies only that a point
        is stationary. It is the one on the path from the largest λ, whatever the grid.
    l1_ratio
        ρ, from 1 (the lasso) to 0 (ridge).
    n_lambdas, lambda_min_ratio
        The automatic grid falls geometrically from the smallest λ at which every penalized
        coefficient is zero to that λ times the ratio. By default that is 1e-4, or 0.01 if n < p,
        and less if the best model lies lower still.
    constraints
        (A, b), which imposes Aβ = b. A has a column per feature, or is one row. A frame, a labelled
        series, a dict or a list of dicts goes by name. An automatic grid then starts where the
        solution stops changing, as it does under bounds that exclude 0.
    feature_groups
        One label per feature, which makes the ℓ1 term Σ √(group size)·f·‖β_group‖₂ over groups,
        each with all its classes or targets. f must be the same throughout a group, and there
        can be no bounds. "columns" makes each categorical column of a frame one group. The labels
        may go by name, as `penalty_factor` does.
    max_nonzero
        End an automatic grid before the first λ with more features than this.
    tol
        The largest relative violation of the optimality conditions that counts as converged. The
        objective is then proved to be within a share 3·tol of its minimum.
    offset
        o, one per row. For K classes or targets it has shape (n, K).
    bounds
        (lower, upper) for β. Each is a number, None, or given as `penalty_factor` is.

    Returns
    -------
    Path
        A fit at each λ. `path[i]` and `path.at(lam)` are what `lasso` returns.

    References
    ----------
    Tibshirani (1996). Regression shrinkage and selection via the lasso. JRSS B 58.

    Zou and Hastie (2005). Regularization and variable selection via the elastic net. JRSS B 67.

    Friedman, Hastie and Tibshirani (2010). Regularization paths for generalized linear models via
    coordinate descent. Journal of Statistical Software 33.

    Examples
    --------
    >>> import numpy as np, shrinkpath as sp
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 10))
    >>> y = 2 * X[:, 0] - X[:, 2] + rng.standard_normal(100)
    >>> path = sp.lasso_path(X, y)
    >>> path.at(n_nonzero=2).support.tolist()
    [0, 2]
    """
    family = as_family(family)
    has_constant = as_flag("fit_intercept", fit_intercept) or not family.has_intercept
    coding = Coding(has_constant, penalty_factor)
    data = read_data(X, y, sample_weight, coding, offset, family)
    # These come before anything that makes Dask read the data.
    restrictions = bounds, constraints, feature_groups
    settings = checked_settings(
        data, l1_ratio, standardize, has_constant, penalty_factor, tol, *restrictions, penalty
    )
    p = data.n_features
    grid = relative_grid(n_lambdas, lambda_min_ratio, 0.01 if data.n_rows < p else 1e-4)
    if max_nonzero is not None:
        max_nonzero = as_count("max_nonzero", max_nonzero, low=0)
    if lambdas is not None:
        grid = as_lambdas(lambdas)
        if max_nonzero is not None:
            warn(
                "max_nonzero is ignored, because a grid that you pass is solved in full",
                GridWarning,
            )
            max_nonzero = None

    with (
        threads_for(n_threads, data.shape),
        progress_bar(as_flag("progress", progress), len(grid), "λ") as tick,
    ):
        if not family.is_smooth:
            to_solve = settings if grid[0] > 0 else _with_references(settings, data.schema)
            extent = Extent(grid, lambdas is None, lambda_min_ratio is None, max_nonzero)
            design, solutions = solve_quantile_path(data, to_solve, extent, tick)
            model = model_of(data, design, settings)
            return Path(model, solutions, Problem(QuantileLasso(settings), data))
        data = with_lasso_size(data, settings)
        plan = choose_plan(data, settings, grid, lambdas is None, max_nonzero)
        if plan.solutions is not None:
            return _sketched_path(plan, settings, tick)
        to_solve = adapted(settings, plan.data)
        to_solve = to_solve if grid[0] > 0 else _with_references(to_solve, data.schema)
        solver = make_solver(plan.design, plan.response, to_solve, tick)
        try:
            if lambdas is None:
                may_stretch = lambda_min_ratio is None
                solutions = solve_automatic_grid(solver, grid, max_nonzero, data, may_stretch)
            else:
                solutions = solver.solve(grid, largest_set=plan.largest_set)
        except Outgrown:
            plan = second_plan(plan, settings, grid[0])
            if plan.solutions is not None:
                return _sketched_path(plan, settings, tick)
            solutions = make_solver(plan.design, plan.response, to_solve, tick).solve(grid)
    advice = _advice(solutions, solver.separating, data, plan.response)
    if solutions.separated and not (settings.kind.is_convex or solver.separating.size):
        advice = FLAT_SEPARATION
    report_unconverged(solutions.index, solutions.converged, advice)
    report_early_end(solutions)
    model = model_of(data, plan.design, settings)
    kind = CoxPath if data.family.is_survival else Path
    return kind(model, solutions, Problem(Lasso(settings), plan.data))


class LassoOptions(TypedDict, total=False):
    """For type checkers and editors, which cannot see what `options_of` adds."""

    family: str | Family
    penalty: str | Penalty
    l1_ratio: float
    standardize: bool
    fit_intercept: bool
    sample_weight: Vector | None
    offset: Matrix | None
    penalty_factor: PerFeature | None
    bounds: Bounds | None
    constraints: Constraints | None
    feature_groups: PerFeature | None
    tol: float
    n_threads: int | None
    progress: bool


@documented(lasso_path)
@options_of(lasso_path, less=_GRID_OPTIONS)
def lasso(
    X: Matrix | Moments,
    y: Matrix | None = None,
    lam: float | None = None,
    **options: Unpack[LassoOptions],
) -> Fit:
    """The lasso or elastic net at one λ, with its certificate.

    Minimizes Σ wᵢ ℓ(yᵢ, oᵢ + b₀ + xᵢᵀβ) / Σ wᵢ + λ Σ fⱼ(ρ|βⱼ| + (1 − ρ)βⱼ²/2), as `lasso_path`
    does on a grid. For the Gaussian family ℓ is (y − η)²/2.

    Returns
    -------
    Fit
        `coef` and `intercept` in the units of X, and the certificate `kkt`.

    Examples
    --------
    >>> import numpy as np, shrinkpath as sp
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 10))
    >>> y = 2 * X[:, 0] - X[:, 2] + rng.standard_normal(100)
    >>> fit = sp.lasso(X, y, 0.3)
    >>> fit.support.tolist(), fit.converged
    ([0, 2], True)
    """
    for name in _GRID_OPTIONS:
        if name in options:
            raise TypeError(f"lasso() solves at lam alone; {name} is an option of lasso_path()")
    y, lam = response_and_lambda(X, y, lam)
    return lasso_path(X, y, lambdas=[lam], **options)[0]


def checked_settings(
    data: Data,
    l1_ratio: Any,
    standardize: Any,
    fit_intercept: bool,
    penalty_factor: Any,
    tol: Any,
    bounds: Any,
    constraints: Any,
    feature_groups: Any = None,
    penalty: Any = "lasso",
) -> Settings:
    """From the user's options. `fit_intercept` is as in `Settings`."""
    l1_ratio = as_number("l1_ratio", l1_ratio, 0.0, 1.0)
    standardize = as_flag("standardize", standardize)
    tol = as_number("tol", tol, 0.0, 1.0, strict=True)
    limits = as_bounds(bounds, data.schema)
    equalities = as_constraints(constraints, data.schema)
    is_restricted = restricted_features(limits, equalities)
    factor = as_penalty_factor(penalty_factor, data.schema, fit_intercept, is_restricted)
    penalty = as_penalty(penalty)
    # A ridge alone has no ℓ1 term to bend or to weight.
    if l1_ratio == 0 and isinstance(penalty, MCP | SCAD | Adaptive):
        penalty = as_penalty("lasso")
    settings = Settings(l1_ratio, standardize, fit_intercept, factor, limits, tol, penalty=penalty)
    settings = _with_groups(settings, feature_groups, data)
    return with_constraints(settings, equalities)


def _sketched_path(plan: Plan, settings: Settings, tick: Callable[[], object] | None) -> Path:
    assert plan.solutions is not None
    if tick is not None:
        tick()
    problem = Problem(Lasso(settings, is_sketched=True), plan.data)
    return Path(model_of(plan.data, plan.design, settings), plan.solutions, problem)


def model_of(data: Data, design: Design, settings: Settings) -> Model:
    return Model(
        method=_method_name(settings, data.family),
        schema=data.schema,
        family=data.family,
        has_intercept=settings.fit_intercept and data.family.has_intercept,
        scale=design.penalty_scale(settings.standardize),
        column_sd=design.sd,
        penalty_factor=settings.penalty_factor,
        has_offset=data.has_offset,
        is_bounded=settings.is_restricted,
        is_convex=settings.kind.is_convex,
    )


def _advice(solutions: Solutions, separating: IndexArray, data: Data, response: Response) -> str:
    """What to do about the points that have not converged, if there are any."""
    if solutions.separated and separating.size:
        names = data.schema.names
        listed = [f"column {j}" if names is None else repr(names[j]) for j in separating[:5]]
        more = f" and {len(separating) - 5} more" if len(separating) > 5 else ""
        return separation_advice(f" ({', '.join(listed)}{more})")
    if solutions.separated:
        return separation_advice()
    if response.fragile_unit is not None:
        return GROSS_OUTLIERS
    return ILL_CONDITIONED if data.has_rows else MOMENTS_ADVICE


def _with_groups(settings: Settings, feature_groups: Any, data: Data) -> Settings:
    schema = data.schema
    groups = as_feature_groups(feature_groups, schema, settings.penalty_factor)
    singletons = np.arange(schema.n_features)
    if groups is None and data.family.is_multi_task:
        groups = singletons
    if isinstance(settings.penalty, SparseGroup):
        if groups is None:
            raise ValueError(f"penalty={settings.penalty} needs feature_groups, but got None")
        if settings.penalty.l1_share == 1 and not data.family.is_multi_task:
            return settings
    has_outputs = data.family.is_shift_invariant or data.family.is_multi_task
    if groups is None or (not has_outputs and (groups == singletons).all()):
        return settings
    if settings.has_finite_bounds:
        raise ValueError("bounds cannot be used with feature_groups or with a y of several columns")
    return replace(settings, groups=groups, bounds=None)


def _with_references(settings: Settings, schema: Schema) -> Settings:
    """For λ = 0 alone. Without its first levels X can have full rank, which spares a QR."""
    if not schema.factors:
        return settings
    given = settings.penalty_factor
    factor = np.ones(schema.n_features) if given is None else given.copy()
    is_free = np.isfinite(factor)
    is_bounded = settings.is_restricted
    leave_out_references(factor, is_free, schema, settings.fit_intercept, is_bounded)
    return replace(settings, penalty_factor=factor)


def _method_name(settings: Settings, family: Family) -> str:
    name = settings.penalty._title(settings.l1_ratio)
    if settings.constraints is not None:
        name = f"constrained {name}"
    if family.is_multi_task:
        return f"multi-task {name}"
    is_named = settings.groups is None or isinstance(settings.penalty, SparseGroup)
    return name if is_named else f"group {name}"
