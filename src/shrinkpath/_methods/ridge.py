"""Ridge regression."""

from dataclasses import replace
from typing import Any

import numpy as np

from shrinkpath._core.threads import may_be_long
from shrinkpath._input.factors import Coding
from shrinkpath._input.features import Features, Schema, as_features
from shrinkpath._input.frames import names_of
from shrinkpath._input.moments import Sample
from shrinkpath._input.observations import Observations, as_targets
from shrinkpath._input.options import as_flag
from shrinkpath._input.penalty import as_grid_size, as_lambdas, as_penalty_factor
from shrinkpath._input.resolution import MOMENTS_ADVICE
from shrinkpath._input.source import Source
from shrinkpath._input.workload import threads_for
from shrinkpath._methods.ridge_problem import RidgeProblem, RowlessRidge, product_work
from shrinkpath._methods.spectral.design import Columns, Scaling
from shrinkpath._methods.spectral.factorization import Start
from shrinkpath._methods.spectral.one_lambda import solve_one_lambda
from shrinkpath._methods.spectral.spectrum import Response
from shrinkpath._results.fit import Fit
from shrinkpath._results.moments import as_source, response_and_lambda
from shrinkpath._results.ridge import RidgePath
from shrinkpath._results.solutions import Model, Solutions, report_unconverged
from shrinkpath.families import Gaussian

_ADVICE = "X is very ill-conditioned: use a larger lambda."
_may_be_long = may_be_long(lambda data: product_work(data.shape, 1))


def ridge_path(
    X: Any,
    y: Any = None,
    *,
    lambdas: Any = None,
    n_lambdas: int = 100,
    standardize: bool = True,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    penalty_factor: Any = None,
    n_threads: int | None = None,
) -> RidgePath:
    """Minimize Σ wᵢ(yᵢ − b₀ − xᵢᵀβ)² + λ Σ fⱼ(sⱼβⱼ)² for each λ and target, by one factorization.

    λ = 0 gives the limit of the path: least squares, with the least penalty where it is not unique.

    Parameters
    ----------
    X
        Shape (n, p), dense or sparse. The smaller of n and p may be at most 20,000. Also `Moments`,
        in place of X and y, or a Dask array or frame.
    y
        Shape (n,), or (n, K) for K targets.
    lambdas, n_lambdas
        The grid, or the size of an automatic one that spans the range of df.
    standardize
        Take sⱼ as the column's weighted sd instead of 1. Results are in X's units either way.
    fit_intercept
        Fit b₀, which is never penalized.
    sample_weight
        The wᵢ. They are not rescaled, so integer weights equal repeated rows.
    penalty_factor
        The fⱼ: 0 leaves a feature unpenalized, and `inf` excludes it. They may go by name, as in
        `lasso_path`.
    n_threads
        The most BLAS threads to use here. The default is one, unless X is large.
    """
    data = _read(X, y, sample_weight, fit_intercept, penalty_factor)
    grid, count = None if lambdas is None else as_lambdas(lambdas), as_grid_size(n_lambdas)
    scaling = _as_scaling(standardize, fit_intercept, penalty_factor, data.schema)
    with threads_for(n_threads, data.shape):
        problem = _pose(data, y, sample_weight, scaling)
        spectrum = problem.spectrum
        solutions = problem.solve(spectrum.automatic_grid(count) if grid is None else grid)
    report_unconverged(solutions.index, solutions.converged, _advice(data))
    return RidgePath(
        _model(data, y, spectrum.response, scaling, spectrum.columns), solutions, problem
    )


def ridge(
    X: Any,
    y: Any = None,
    lam: float | None = None,
    *,
    standardize: bool = True,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    penalty_factor: Any = None,
    n_threads: int | None = None,
) -> Fit:
    """Ridge regression at one λ. `ridge_path` states the objective and the options.

    A sparse X with over 5,000 rows and over 5,000 columns is solved by conjugate gradients where
    that is faster. Such a fit has no `df`.
    """
    y, lam = response_and_lambda(X, y, lam)
    data = _read(X, y, sample_weight, fit_intercept, penalty_factor)
    options = standardize, fit_intercept, sample_weight, penalty_factor
    with threads_for(n_threads, data.shape):
        return fit_ridge(data, y, lam, *options, needs_df=True)


def fit_ridge(
    data: Features | Source,
    y: Any,
    lam: float,
    standardize: Any,
    fit_intercept: Any,
    sample_weight: Any,
    penalty_factor: Any,
    needs_df: bool,
) -> Fit:
    scaling = _as_scaling(standardize, fit_intercept, penalty_factor, data.schema)
    if isinstance(data, Source):
        spectrum = RowlessRidge(data, scaling).spectrum
        response, columns, point = (
            spectrum.response,
            spectrum.columns,
            spectrum.solve(np.array([lam])),
        )
    else:
        rows = as_targets(y, data.n_rows, sample_weight, data)
        response, columns, point = _solve_rows(data, rows, scaling, lam, needs_df)
    report_unconverged(point.index, point.converged, _advice(data))
    return Fit(_model(data, y, response, scaling, columns), point.point(0))


@_may_be_long
def _solve_rows(
    features: Features, rows: Observations, scaling: Scaling, lam: float, needs_df: bool
) -> tuple[Response, Columns, Solutions]:
    sample = Sample.of(len(rows), rows.weights)
    return solve_one_lambda(features, rows.y, sample, scaling, lam, needs_df)


def _read(
    X: Any, y: Any, sample_weight: Any, fit_intercept: Any, penalty_factor: Any
) -> Features | Source:
    coding = Coding(as_flag("fit_intercept", fit_intercept), penalty_factor)
    return as_source(X, y, sample_weight, coding) or as_features(X, coding, sample_weight)


def _advice(data: Features | Source) -> str:
    return MOMENTS_ADVICE if isinstance(data, Source) else _ADVICE


def _as_scaling(
    standardize: Any, fit_intercept: Any, penalty_factor: Any, schema: Schema
) -> Scaling:
    has_intercept = as_flag("fit_intercept", fit_intercept)
    factor = as_penalty_factor(penalty_factor, schema, has_intercept)
    spans = schema.complete_spans(None if factor is None else np.isfinite(factor))
    return Scaling(as_flag("standardize", standardize), has_intercept, factor, spans=spans)


@_may_be_long
def _pose(data: Features | Source, y: Any, sample_weight: Any, scaling: Scaling) -> RidgeProblem:
    if isinstance(data, Source):
        return RowlessRidge(data, scaling)
    rows = as_targets(y, data.n_rows, sample_weight, data)
    start = Start.of(data, rows.y, Sample.of(len(rows), rows.weights), scaling)
    return RidgeProblem(data, rows, scaling, start.factorize())


def _model(
    data: Features | Source, y: Any, response: Response, scaling: Scaling, columns: Columns
) -> Model:
    family = Gaussian() if response.is_vector else Gaussian(len(response.centre))
    if len(response.centre) > 1:
        names = data.ledger.target_names if isinstance(data, Source) else names_of(y)
        family = replace(family, target_names=names)
    return Model(
        "ridge",
        data.schema,
        family,
        scaling.has_intercept,
        columns.scale,
        columns.sd,
        scaling.penalty_factor,
    )
