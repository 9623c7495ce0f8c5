"""Ridge regression."""

from typing import Any

import numpy as np

from shrinkpath._core.threads import blas_threads
from shrinkpath._input.arrays import as_numeric
from shrinkpath._input.features import Features, as_features
from shrinkpath._input.moments import Sample, check_magnitude
from shrinkpath._input.observations import Observations, as_observations
from shrinkpath._input.options import as_flag, as_number, as_thread_count
from shrinkpath._input.penalty import as_grid_size, as_lambdas, as_penalty_factor
from shrinkpath._methods.ridge_problem import RidgeProblem
from shrinkpath._methods.spectral.design import Columns, Scaling
from shrinkpath._methods.spectral.direct import solve_directly
from shrinkpath._methods.spectral.factorization import Start
from shrinkpath._results.fit import Fit
from shrinkpath._results.ridge import RidgePath
from shrinkpath._results.solutions import Model, report_unconverged
from shrinkpath.families import Gaussian

_ADVICE = "X is very ill-conditioned: use a larger λ."


def ridge_path(
    X: Any,
    y: Any,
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
        Shape (n, p), dense or sparse. The smaller of n and p may be at most 20,000.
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
        The fⱼ: 0 leaves a feature unpenalized, and `inf` excludes it.
    n_threads
        The most BLAS threads to use here. The default leaves BLAS as it is.
    """
    features, rows, scaling = _read(X, y, standardize, fit_intercept, sample_weight, penalty_factor)
    grid, count = None if lambdas is None else as_lambdas(lambdas), as_grid_size(n_lambdas)
    with blas_threads(as_thread_count(n_threads)):
        whole = Start.of(features, rows.y, Sample.of(len(rows), rows.weights), scaling).factorize()
        spectrum = whole.spectrum
        solutions = spectrum.solve(spectrum.automatic_grid(count) if grid is None else grid)
    report_unconverged(solutions.index, solutions.converged, _ADVICE)
    model = _model(features, rows, scaling, spectrum.columns)
    return RidgePath(model, solutions, RidgeProblem(features, rows, scaling, whole))


def ridge(
    X: Any,
    y: Any,
    lam: float,
    *,
    standardize: bool = True,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    penalty_factor: Any = None,
    n_threads: int | None = None,
) -> Fit:
    """Ridge regression at one λ. `ridge_path` states the objective and the options."""
    features, rows, scaling = _read(X, y, standardize, fit_intercept, sample_weight, penalty_factor)
    lam = as_number("lam", lam)
    with blas_threads(as_thread_count(n_threads)):
        start = Start.of(features, rows.y, Sample.of(len(rows), rows.weights), scaling)
        solutions = solve_directly(start, lam) or start.factorize().spectrum.solve(np.array([lam]))
    report_unconverged(solutions.index, solutions.converged, _ADVICE)
    return Fit(_model(features, rows, scaling, start.design.columns), solutions.point(0))


def _read(
    X: Any, y: Any, standardize: Any, fit_intercept: Any, sample_weight: Any, penalty_factor: Any
) -> tuple[Features, Observations, Scaling]:
    features = as_features(X)
    scaling = Scaling(
        as_flag("standardize", standardize),
        as_flag("fit_intercept", fit_intercept),
        as_penalty_factor(penalty_factor, features.n_features),
    )
    return features, _as_targets(y, features.n_rows, sample_weight), scaling


def _model(features: Features, rows: Observations, scaling: Scaling, columns: Columns) -> Model:
    return Model(
        "ridge",
        features.schema,
        rows.family,
        scaling.has_intercept,
        columns.scale,
        columns.sd,
        scaling.penalty_factor,
    )


def _as_targets(y: Any, n_rows: int, sample_weight: Any) -> Observations:
    y = as_numeric("y", y)
    if y.ndim > 2 or 0 in y.shape[1:]:
        raise ValueError(f"y must have shape (rows,) or (rows, targets), but has shape {y.shape}")
    rows = as_observations(Gaussian(y.shape[1] if y.ndim == 2 else None), y, n_rows, sample_weight)
    targets = rows.y.reshape(n_rows, -1)
    check_magnitude("y", targets.min(axis=0), targets.max(axis=0))
    return rows
