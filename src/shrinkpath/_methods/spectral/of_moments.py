"""The SVD of Z from the means and covariances of [X Y], with no rows to fall back on."""

from dataclasses import replace

import numpy as np

from shrinkpath._data.moments.columns import CrossMoments
from shrinkpath._data.moments.resolution import has_lost_digits
from shrinkpath._methods.spectral.linalg import eigen
from shrinkpath._methods.spectral.primal import (
    NormalEquations,
    from_eigen,
    from_root,
    numerical_rank,
)
from shrinkpath._methods.spectral.routes import MOMENTS, first_accurate
from shrinkpath._methods.spectral.scaling import Columns, Scaling
from shrinkpath._methods.spectral.spectrum import Response, Spectrum
from shrinkpath._types import FloatArray, IndexArray

_WORST_CONDITION = 1e6  # of ZᵀZ: beyond it the correlations, which are equilibrated, are safer
_LEAST_PENALTY = 1e-8  # of a variance: a million times the eigenvalues that rounding hides


def spectrum_of_moments(
    moments: CrossMoments, n_targets: int | None, scaling: Scaling, knows_residuals: bool = True
) -> Spectrum:
    """`n_targets` is None for a vector y."""
    equations = normal_equations(moments, n_targets, scaling)
    columns = equations.columns

    def by_correlations() -> Spectrum:
        length = max(moments.n_rows, len(columns.used))
        spectrum = from_root(*_root(moments, columns), columns, equations.response, length)
        return replace(spectrum, least_lambda=_least_lambda(moments, columns, knows_residuals))

    return first_accurate(
        MOMENTS,
        eigen=lambda: spectrum_if_accurate(equations, _WORST_CONDITION),
        correlations=by_correlations,
    )


def _least_lambda(moments: CrossMoments, columns: Columns, knows_residuals: bool) -> float:
    """The λ from which the penalty makes up for the digits that the moments have lost, if any."""
    p = len(columns.sd)
    sd = np.sqrt(moments.columns.variance)
    target_sd = np.where(sd[p:] > 0, sd[p:], 1.0)

    def is_lost(features: IndexArray) -> bool:
        features = features[sd[features] > 0]
        scaled = moments.covariance[features] / sd[features, None]
        gram = scaled[:, features] / sd[features]
        cross = scaled[:, p:] / target_sd
        return has_lost_digits(gram, cross, moments.n_rows - 1, knows_residuals)

    if not is_lost(columns.used):
        return 0.0
    if is_lost(columns.used[columns.free]):
        return np.inf
    spread = (sd[columns.used] / columns.divisor)[columns.penalized]
    return float(_LEAST_PENALTY * moments.total_weight * spread.max() ** 2)


def normal_equations(
    moments: CrossMoments, n_targets: int | None, scaling: Scaling
) -> NormalEquations:
    targets = slice(-(n_targets or 1), None)
    mean = moments.columns.mean[targets]
    square = moments.columns.variance[targets]
    if not scaling.has_intercept:
        square = square + mean**2
        mean = np.zeros_like(mean)
    response = Response(mean, square, n_targets is None, moments.n_rows, moments.total_weight)
    return NormalEquations.of(moments, response, scaling)


def spectrum_if_accurate(equations: NormalEquations, worst: float) -> Spectrum | None:
    """The spectrum, if Z has the rank expected of it and a condition of at most `worst`."""
    spectrum, null_vectors = from_eigen(equations)
    return spectrum if spectrum.penalized.condition <= worst and null_vectors.size == 0 else None


def _root(moments: CrossMoments, columns: Columns) -> tuple[FloatArray, FloatArray, FloatArray]:
    """A few rows with the products of [Z Y], and the squares of Y that they leave out.

    They come from the correlations, so neither the columns' units nor their means cost digits.
    """
    used = columns.used
    p = len(columns.sd)
    sd = columns.sd[used]
    values, vectors = eigen(moments.covariance[np.ix_(used, used)] / np.outer(sd, sd))
    rank = min(numerical_rank(values, 1.0)[0], moments.n_rows - 1)
    d = np.sqrt(values[:rank, None])
    basis = vectors[:, :rank].T
    root = d * basis * np.sqrt(moments.columns.variance[used])
    targets = basis @ (moments.covariance[used, p:] / sd[:, None]) / d
    outside = np.maximum(moments.columns.variance[p:] - (targets**2).sum(axis=0), 0.0)
    if not columns.has_intercept:
        mean = moments.columns.mean
        root = np.vstack([mean[used], root])
        targets = np.vstack([mean[p:], targets])
    return root / columns.divisor, targets, outside
