"""Gaussian targets that are fitted one by one, and share their passes over X."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shrinkpath._core import _native
from shrinkpath._core.locks import cached_property
from shrinkpath._data.design import Design, make_sketch
from shrinkpath._data.moments.columns import ColumnMoments, CrossMoments, cross_moments
from shrinkpath._data.observations import Observations, as_targets
from shrinkpath._data.rows import Rows
from shrinkpath._data.sample import Sample
from shrinkpath._input.features import Features
from shrinkpath._types import FloatArray
from shrinkpath.families import Gaussian

# Moments also hold the targets' products with each other, so no more targets share a pass than
# there are features, or than this.
_LEAST_BATCH = 64


def target_batches(
    features: Features, y: FloatArray, weights: FloatArray | None
) -> Iterator["Batch"]:
    """The columns of y, which has shape (n, K), in order."""
    whole = as_targets(y, features.n_rows, weights)
    sample = Sample.of(features.n_rows, whole.weights)
    surveys = _Surveys(features, sample)
    size = max(features.n_features, _LEAST_BATCH)
    for first in range(0, y.shape[1], size):
        yield Batch(surveys, whole.y[:, first : first + size], whole.weights)


class _Surveys:
    """What X tells without any target. Each part is found when it is first asked for."""

    def __init__(self, features: Features, sample: Sample) -> None:
        self.features = features
        self.sample = sample
        self._designs: dict[bool, Design] = {}

    @cached_property
    def sketch(self) -> _native.Sketch | None:
        return make_sketch(self.features)

    def design(self, centred: bool, residual: FloatArray | None, with_sketch: bool) -> Design:
        if centred not in self._designs:
            first = Design.of_rows(self.features, self.sample, centred, residual, with_sketch)
            self._designs[centred] = first
            return first
        design = self._designs[centred]
        if residual is None:
            return replace(design, products=None)
        unscaled = replace(design, divisor=np.ones(design.width))
        return replace(design, products=unscaled.native().products(residual[None])[0])


class Batch:
    """The targets whose moments come from one pass."""

    def __init__(self, surveys: _Surveys, targets: FloatArray, weights: FloatArray | None) -> None:
        self.surveys = surveys
        self.targets = targets
        self._weights = weights

    def __len__(self) -> int:
        return int(self.targets.shape[1])

    def rows(self, k: int) -> Rows:
        """The data of target k."""
        observations = Observations(Gaussian(), self.targets[:, k].copy(), self._weights)
        return _TargetRows(observations, self, k)

    @cached_property
    def _moments(self) -> CrossMoments:
        return cross_moments(self.surveys.features, self.targets, self.surveys.sample)

    def moments_of(self, k: int) -> CrossMoments:
        """Those of X with target k alone."""
        whole = self._moments
        p = self.surveys.features.n_features
        kept = np.arange(p + 1)
        kept[p] += k
        covariance = whole.covariance[: p + 1, : p + 1].copy()
        covariance[p] = covariance[:, p] = whole.covariance[p + k, kept]
        columns = ColumnMoments(*[values[kept] for values in vars(whole.columns).values()])
        return CrossMoments(columns, covariance, whole.total_weight, whole.n_rows)

    def last_rows(self, centred: bool) -> tuple[FloatArray, FloatArray]:
        """For each target, the last row of its design's Gram matrix, and its centre."""
        whole = self._moments
        p = self.surveys.features.n_features
        mean = whole.columns.mean
        products = whole.covariance[p:] if centred else whole.covariance[p:] + mean[p:, None] * mean
        rows = products[:, : p + 1].copy()
        rows[:, p] = products.diagonal(p)
        return rows, mean[p:] * centred


class _TargetRows(Rows):
    def __init__(self, observations: Observations, batch: Batch, k: int) -> None:
        super().__init__(batch.surveys.features, observations)
        self.n_siblings = len(batch) - 1
        self._batch = batch
        self._k = k

    def design(
        self, centred: bool, residual: FloatArray | None = None, with_sketch: bool = False
    ) -> Design:
        return self._batch.surveys.design(centred, residual, with_sketch)

    def any_sketch(self) -> _native.Sketch | None:
        return self._batch.surveys.sketch

    def with_moments(self) -> Rows:
        return Rows(self.features, self.observations, moments=self._batch.moments_of(self._k))
