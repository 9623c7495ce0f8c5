"""Weighted means, variances and cross-products of the columns, over any subset of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from shrinkpath._core import _native
from shrinkpath._core.threads import run_jobs
from shrinkpath._data.sample import Sample
from shrinkpath._data.workload import band_threads, row_bands
from shrinkpath._input.arrays import check_magnitude
from shrinkpath._input.features import Features
from shrinkpath._types import BoolArray, FloatArray, IndexArray

_Rows = IndexArray | range | None


@dataclass(frozen=True, eq=False)
class ColumnMoments:
    """One value per column. The mean is kept in two parts, so that merging loses no digits."""

    shift: FloatArray
    shifted_mean: FloatArray
    fingerprint: FloatArray
    low: FloatArray
    high: FloatArray
    variance: FloatArray  # about the mean, with divisor Σw

    @property
    def mean(self) -> FloatArray:
        return self.shift + self.shifted_mean

    @property
    def constant(self) -> BoolArray:
        return self.low == self.high

    @property
    def sd(self) -> FloatArray:
        """The standard deviation, taken as 1 for a constant column."""
        return np.sqrt(np.where(self.constant | (self.variance == 0), 1.0, self.variance))

    def first(self, count: int) -> "ColumnMoments":
        return ColumnMoments(*[values[:count] for values in vars(self).values()])


@dataclass(frozen=True, eq=False)
class CrossMoments:
    """The moments of [X Y], with their covariance matrix (divisor Σw)."""

    columns: ColumnMoments
    covariance: FloatArray
    total_weight: float
    n_rows: int  # that have weight

    @classmethod
    def merge(cls, parts: Sequence["CrossMoments"]) -> "CrossMoments":
        """The moments of disjoint sets of rows together, by Chan's update: sums only."""
        if len(parts) == 1:
            return parts[0]
        weights = np.array([part.total_weight for part in parts])
        shares = weights / weights.sum()
        columns = [part.columns for part in parts]
        shift = columns[int(np.argmax(shares))].shift
        means = np.array([(part.shift - shift) + part.shifted_mean for part in columns])
        mean = (shares[:, None] * means).sum(axis=0)
        between = np.sqrt(shares)[:, None] * (means - mean)
        covariance = between.T @ between
        term = np.empty_like(covariance)  # A Dask worker pays page faults for each new array.
        for share, part in zip(shares, parts, strict=True):
            covariance += np.multiply(share, part.covariance, out=term)
        merged = ColumnMoments(
            shift,
            mean,
            reduce(np.add, [part.fingerprint for part in columns]),
            np.array([part.low for part in columns]).min(axis=0),
            np.array([part.high for part in columns]).max(axis=0),
            covariance.diagonal().copy(),
        )
        return cls(merged, covariance, float(weights.sum()), sum(part.n_rows for part in parts))


def survey(
    features: Features, sample: Sample, r: FloatArray | None = None, with_sketch: bool = False
) -> tuple[ColumnMoments, FloatArray, _native.Sketch | None]:
    """One pass for the moments, Σ rᵢ(xᵢ − mean) and, if all rows are in the sample, a sketch."""
    summary, variance, products, sketch = features.native.survey(
        sample.rows, sample.shares, sample.shares if r is None else r, with_sketch
    )
    moments = _column_moments(summary, variance)
    _check(features, sample, moments, [range(len(sample))])
    return moments, products, sketch


def cross_moments(features: Features, targets: FloatArray, sample: Sample) -> CrossMoments:
    """One pass over X, and `targets` of shape (n,) or (n, K)."""
    moments = unchecked_moments(features, targets, sample)
    bands = _bands(features, sample)
    _check(features, sample, moments.columns, bands)
    return moments


def unchecked_moments(features: Features, targets: FloatArray, sample: Sample) -> CrossMoments:
    """A column that is not finite shows in its fingerprint."""
    y = _native.Matrix(targets.reshape(len(targets), -1))

    def of_rows(rows: _Rows, shares: FloatArray, weight: float) -> CrossMoments:
        summary, covariance = features.native.covariance(y, rows, shares)
        moments = _column_moments(summary, covariance.diagonal().copy())
        return CrossMoments(moments, covariance, weight, len(shares))

    def of_band(band: range) -> CrossMoments:
        shares = sample.shares[band.start : band.stop]
        rows = band if sample.rows is None else sample.rows[band.start : band.stop]
        return of_rows(rows, shares / shares.sum(), shares.sum())

    bands = _bands(features, sample)
    if len(bands) == 1:
        return of_rows(sample.rows, sample.shares, sample.total_weight)
    parts = run_jobs([partial(of_band, band) for band in bands], band_threads.get())
    with np.errstate(invalid="ignore", over="ignore"):
        return replace(CrossMoments.merge(parts), total_weight=sample.total_weight)


def _bands(features: Features, sample: Sample) -> list[range]:
    n_rows = len(sample)
    return [range(n_rows)] if features.is_sparse else row_bands((n_rows, features.n_features))


def _column_moments(summary: FloatArray, variance: FloatArray) -> ColumnMoments:
    shift, shifted_mean, fingerprint, low, high = summary
    return ColumnMoments(shift, shifted_mean, fingerprint, low, high, variance)


def _check(features: Features, sample: Sample, moments: ColumnMoments, bands: list[range]) -> None:
    p = features.n_features  # Any further columns are targets.
    if sample.rows is None:
        features.accept(moments.fingerprint[:p], bands)
    elif not features.is_known:
        features.verify()
    check_magnitude("X", moments.low[:p], moments.high[:p])
