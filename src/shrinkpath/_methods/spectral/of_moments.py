"""The spectrum where there are no rows to fall back on."""

from dataclasses import replace

import numpy as np

from shrinkpath._input.moments import CrossMoments
from shrinkpath._input.resolution import has_lost_digits
from shrinkpath._methods.spectral.design import Columns, Scaling
from shrinkpath._methods.spectral.linalg import eigen
from shrinkpath._methods.spectral.primal import Products, from_products, from_root, split_rank
from shrinkpath._methods.spectral.spectrum import Response, Spectrum
from shrinkpath._types import FloatArray, IndexArray

_MILD_CONDITION = 1e6
_LEAST_PENALTY = 1e-8  # of a variance: a million times the eigenvalues that rounding hides


def spectrum_of_moments(
    moments: CrossMoments, n_targets: int | None, scaling: Scaling, knows_residuals: bool = True
) -> Spectrum:
    """`n_targets` is None for a vector y."""
    products = products_of_moments(moments, n_targets, scaling)
    if spectrum := mild_spectrum(products, _MILD_CONDITION):
        return spectrum
    columns = products.columns
    length = max(moments.n_rows, len(columns.used))
    spectrum = from_root(*_root(moments, columns), columns, products.response, length)
    return replace(spectrum, least_lambda=_least_lambda(moments, columns, knows_residuals))


def _least_lambda(moments: CrossMoments, columns: Columns, knows_residuals: bool) -> float:
    """The λ from which the penalty makes up for the digits that the moments have lost, if any."""
    p, sd = len(columns.sd), np.sqrt(moments.columns.variance)
    target_sd = np.where(sd[p:] > 0, sd[p:], 1.0)

    def is_lost(features: IndexArray) -> bool:
        features = features[sd[features] > 0]
        scaled = moments.covariance[features] / sd[features, None]
        gram, cross = scaled[:, features] / sd[features], scaled[:, p:] / target_sd
        return has_lost_digits(gram, cross, moments.n_rows - 1, knows_residuals)

    if not is_lost(columns.used):
        return 0.0
    if is_lost(columns.used[columns.free]):
        return np.inf
    spread = (sd[columns.used] / columns.divisor)[columns.penalized]
    return float(_LEAST_PENALTY * moments.total_weight * spread.max() ** 2)


def products_of_moments(moments: CrossMoments, n_targets: int | None, scaling: Scaling) -> Products:
    targets = slice(-(n_targets or 1), None)
    mean, square = moments.columns.mean[targets], moments.columns.variance[targets]
    if not scaling.has_intercept:
        mean, square = np.zeros_like(mean), square + mean**2
    response = Response(mean, square, n_targets is None, moments.n_rows, moments.total_weight)
    return Products.of(moments, response, scaling)


def mild_spectrum(products: Products, worst: float) -> Spectrum | None:
    """The spectrum, if Z has the rank expected of it and a condition of at most `worst`."""
    spectrum, doubts = from_products(products)
    return spectrum if doubts.condition <= worst and doubts.dropped.size == 0 else None


def _root(moments: CrossMoments, columns: Columns) -> tuple[FloatArray, FloatArray, FloatArray]:
    """A few rows with the products of [Z Y], and the squares of Y that they leave out.

    They come from the correlations, so neither the columns' units nor their means cost digits.
    """
    used, p, mean = columns.used, len(columns.sd), moments.columns.mean
    sd = columns.sd[used]
    values, vectors = eigen(moments.covariance[np.ix_(used, used)] / np.outer(sd, sd))
    rank = min(split_rank(values, 1.0)[0], moments.n_rows - 1)
    d, basis = np.sqrt(values[:rank, None]), vectors[:, :rank].T
    root = d * basis * np.sqrt(moments.columns.variance[used])
    targets = basis @ (moments.covariance[used, p:] / sd[:, None]) / d
    outside = np.maximum(moments.columns.variance[p:] - (targets**2).sum(axis=0), 0.0)
    if not columns.has_intercept:
        root, targets = np.vstack([mean[used], root]), np.vstack([mean[p:], targets])
    return root / columns.divisor, targets, outside
