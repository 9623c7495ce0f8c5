"""Moments from a known XᵀX and Xᵀy."""

from typing import Any

import numpy as np
from scipy import linalg

from shrinkpath._core import lapack
from shrinkpath._data.moments.by_fold import MomentsByFold, check_gram_fits
from shrinkpath._data.moments.columns import ColumnMoments, CrossMoments
from shrinkpath._data.moments.resolution import has_lost_digits
from shrinkpath._input.arrays import as_numeric, check_finite, check_magnitude, one_or_each, reject
from shrinkpath._input.features import Schema
from shrinkpath._types import EPS, FloatArray

_ROUNDING = 1e-13  # of a product that the user formed, relative to its columns' sizes
_LEAST_VARIANCE = 1e-9  # as a share of the mean square; below it, centring leaves few digits
_LEAST_SINGLE_VARIANCE = 1e-3  # the same for products in float32
_FAR_FROM_ZERO = 1e-2  # Below this share, centring costs more digits than the products' own sums.
_REMEDY = "pass float64 products about the means with centred=True, or use update"


def of_gram(
    xtx: Any, xty: Any, yty: Any, n_rows: int, weight: float, x_mean: Any, y_mean: Any, raw: bool
) -> MomentsByFold:
    """`raw` products are about zero, and the others about the means."""
    gram = as_numeric("xtx", xtx)
    if gram.ndim != 2 or not 0 < len(gram) == gram.shape[1]:
        raise ValueError(f"xtx must be a square matrix, but has shape {gram.shape}")
    p = len(gram)
    cross = as_numeric("xty", xty)
    if cross.ndim not in (1, 2) or len(cross) != p or cross.size == 0:
        raise ValueError(f"xty must have shape ({p},) or ({p}, targets), but has {cross.shape}")
    k = cross[0].size
    check_gram_fits(p, k)
    check_finite("xtx", gram)
    check_finite("xty", cross, "feature")
    mean = np.append(one_or_each("x_mean", x_mean, p, "feature"), one_or_each("y_mean", y_mean, k))
    check_magnitude("x_mean or y_mean", mean, mean)

    # Products between targets are never used, so they are left at zero.
    covariance = np.zeros((p + k, p + k))
    covariance[:p, :p] = gram
    covariance[:p, p:] = cross.reshape(p, k)
    covariance[p:, :p] = covariance[:p, p:].T
    covariance[p:, p:] = np.diag(one_or_each("yty", 0 if yty is None else yty, k))
    covariance /= weight
    square = covariance.diagonal().copy()
    if raw:
        covariance -= np.outer(mean, mean)
    n_known = p if yty is None else p + k
    is_single = any(part.dtype.kind == "f" and part.itemsize < 8 for part in (gram, cross))
    if raw:
        least = _LEAST_SINGLE_VARIANCE if is_single else _LEAST_VARIANCE
        _check_variances_kept(covariance, square, mean, n_known, least)
    variance = _variance(covariance, square, n_known)
    explained = _explained(covariance, square, p)
    if yty is None:
        variance[p:] = explained
        square[p:] = explained + raw * mean[p:] ** 2
    elif (explained > variance[p:] + 1e-6 * square[p:]).any():
        raise ValueError("yty is too small for this xtx and xty, so they are not of the same rows")
    covariance[p:, p:] = np.diag(np.maximum(variance[p:], explained))
    if raw:
        _check_fit_kept(covariance, square, p, n_rows, yty is not None)
    moments = CrossMoments(_columns(covariance, mean), covariance, weight, n_rows)
    return MomentsByFold(
        Schema(p), k if cross.ndim == 2 else None, (None,), (moments,), yty is not None
    )


def _check_variances_kept(
    covariance: FloatArray, square: FloatArray, mean: FloatArray, n_known: int, least: float
) -> None:
    """Refuse a column that centring has left with too few digits, unless it is constant.

    A variance drowns in rounding long before a covariance with a column that lies near zero does.
    So a column is taken as constant only if there are such witnesses, and it varies with none.
    """
    variance = covariance.diagonal()[:n_known]
    known = square[:n_known]
    is_lost = np.abs(variance) < least * known
    suspects = np.flatnonzero(is_lost & (np.abs(variance) <= _ROUNDING * known))
    if (variance > _FAR_FROM_ZERO**2 * known).any():
        size = np.sqrt(np.abs(square))
        size[n_known:] = np.abs(mean[n_known:]) + _least_sd(covariance, square, n_known)
        noise = _ROUNDING * np.outer(size[suspects], size)
        is_lost[suspects] = (np.abs(covariance[suspects]) > noise).any(axis=1)
    if is_lost.any():
        raise ValueError(
            f"column {np.argmax(is_lost)} of [X y] has so large a mean that raw products have lost "
            f"its variance; {_REMEDY}"
        )


def _least_sd(covariance: FloatArray, square: FloatArray, p: int) -> FloatArray:
    """Of each target whose yᵀy is unknown, by the Cauchy–Schwarz inequality."""
    size = np.sqrt(np.where(square[:p] > 0, square[:p], 1.0))
    return (np.abs(covariance[:p, p:]) / size[:, None]).max(axis=0)


def _check_fit_kept(
    covariance: FloatArray, square: FloatArray, p: int, n_rows: int, knows_residuals: bool
) -> None:
    """Refuse products in which centring has drowned a mixture of the columns, or all of Xᵀy."""
    variance = covariance.diagonal()
    used = np.flatnonzero(variance[:p])
    if used.size == 0 or (variance >= _FAR_FROM_ZERO * square)[np.r_[used, p : len(square)]].all():
        return
    size = np.sqrt(square[used])
    target_sd = np.sqrt(np.where(variance[p:] > 0, variance[p:], 1.0))
    error = EPS * np.sqrt(square[p:] * (square[used] / variance[used]).max())
    gram = covariance[np.ix_(used, used)] / size / size[:, None]
    cross = covariance[used, p:] / size[:, None] / target_sd
    is_drowned = not knows_residuals and (error > 1e-6 * np.sqrt(variance[p:])).any()
    if is_drowned or has_lost_digits(gram, cross, n_rows - 1, knows_residuals):
        raise ValueError(
            "the means of [X y] are so large that raw products have lost digits that a fit needs; "
            + _REMEDY
        )


def _variance(covariance: FloatArray, square: FloatArray, n_known: int) -> FloatArray:
    """The diagonal. A column that varies by rounding alone is made exactly constant."""
    variance = covariance.diagonal().copy()
    known = variance[:n_known]
    floor = _ROUNDING * square[:n_known]
    reject("xtx and yty", known, known < -floor, "must give no negative variance", "column")
    constant = np.flatnonzero(known <= floor)
    covariance[constant] = covariance[:, constant] = variance[constant] = 0
    return variance


def _explained(covariance: FloatArray, square: FloatArray, p: int) -> FloatArray:
    """The variance of each target's least-squares fit. This also proves xtx a Gram matrix."""
    size = np.sqrt(np.where(square[:p] > 0, square[:p], 1.0))[:, None]
    scaled = covariance[:p, :p] / size / size.T
    if not linalg.issymmetric(scaled, atol=1e-10):
        raise ValueError("xtx must be symmetric")
    scaled.flat[:: p + 1] += _ROUNDING * p
    factor = lapack.cholesky(scaled.T, overwrite=True)
    if factor is None:
        raise ValueError(
            "xtx must be positive semidefinite about the means, as the products of real rows are; "
            "form it in float64, from the same rows for every pair of columns"
        )
    rotated = lapack.solve_triangle(factor, covariance[:p, p:] / size, transposed=True)
    return (rotated**2).sum(axis=0)


def _columns(covariance: FloatArray, mean: FloatArray) -> ColumnMoments:
    """The true ranges are unknown. These tell the constant columns, which is all that they do."""
    variance = covariance.diagonal().copy()
    sd = np.sqrt(variance)
    high = np.where(sd > 0, np.maximum(mean + sd, np.nextafter(mean, np.inf)), mean)
    check_magnitude("xtx", mean - sd, high)
    probe = np.random.default_rng(0).uniform(1, 2, len(sd)) / np.where(sd > 0, sd, 1.0)
    fingerprint = np.array([np.sum(row * probe) for row in covariance])
    return ColumnMoments(mean, np.zeros_like(mean), fingerprint, mean - sd, high, variance)
