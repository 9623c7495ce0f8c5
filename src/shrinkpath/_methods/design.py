"""The columns as the path solvers see them: zⱼ = (xⱼ − centreⱼ)·gainⱼ, with mean square 1.

Solvers always work on this scale. Whether the user asked for standardization changes only the
penalty, so a fit's conditioning does not depend on the units of X.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkpath._core import _native
from shrinkpath._core.memory import memory_limit
from shrinkpath._input.features import Features
from shrinkpath._input.moments import ColumnMoments, CrossMoments, Sample, survey
from shrinkpath._input.resolution import has_lost_digits
from shrinkpath._results.coefficients import SparseCoefficients
from shrinkpath._types import FloatArray, IndexArray

_SKETCH_SHARE = 0.25  # of the memory


@dataclass(frozen=True, eq=False)
class Design:
    """It refers either to rows of X, or only to the Gram matrix of [X − centre, y − its centre]."""

    moments: ColumnMoments
    sd: FloatArray
    centre: FloatArray
    gain: FloatArray  # 0 for a column that adds nothing to the intercept, or is all zero
    features: Features | None = None
    sample: Sample | None = None
    sketch: _native.Sketch | None = None
    products: FloatArray | None = None  # Σ rᵢ(xᵢ − centre), for the r that was surveyed
    gram: FloatArray | None = None

    @classmethod
    def of_rows(
        cls,
        features: Features,
        sample: Sample,
        centred: bool,
        r: FloatArray | None = None,
        sketch: _native.Sketch | bool = True,
    ) -> "Design":
        """One pass over X. `sketch` is a sketch to share, or whether to make one."""
        wanted = sketch is True and _sketch_fits(features)
        moments, products, made = survey(features, sample, r, wanted and sample.rows is None)
        if wanted and made is None:
            made = make_sketch(features)
        mean = moments.mean
        centre = mean if centred else np.zeros_like(mean)
        if centred and features.is_sparse:
            # A mostly empty column is nearly centred as it is; the intercept takes up the rest.
            centre = np.where(3 * mean**2 > moments.variance, mean, 0.0)
        if r is not None and centre is not mean:
            products += (mean - centre) * r.sum()
        return cls._scaled(
            moments,
            centre,
            centred,
            features=features,
            sample=sample,
            sketch=made if isinstance(sketch, bool) else sketch,
            products=None if r is None else products,
        )

    @classmethod
    def of_gram(cls, cross: CrossMoments, centred: bool) -> "Design":
        """From the moments of [X y]."""
        mean = cross.columns.mean
        moments = cross.columns.first(len(mean) - 1)
        gram = cross.covariance if centred else cross.covariance + np.outer(mean, mean)
        centre = mean[:-1] if centred else np.zeros(len(mean) - 1)
        return cls._scaled(moments, centre, centred, gram=gram)

    @classmethod
    def _scaled(
        cls, moments: ColumnMoments, centre: FloatArray, centred: bool, **data: Any
    ) -> "Design":
        size = np.sqrt(moments.variance + (moments.mean - centre) ** 2)
        size[moments.constant & centred | (size == 0)] = np.inf
        return cls(moments, moments.sd, centre, 1 / size, **data)

    def native(self) -> _native.Design:
        if self.features is None or self.sample is None:
            return _native.Design(self.centre, self.gain, gram=self.gram)
        matrix = self.features.native
        return _native.Design(self.centre, self.gain, matrix, self.sample.rows, self.sketch)

    def penalty_scale(self, standardize: bool) -> FloatArray:
        """A coefficient in the user's units times this is what the penalty sees."""
        return self.sd if standardize else np.ones_like(self.sd)

    def to_user_units(
        self, coefficients: SparseCoefficients, intercept: FloatArray
    ) -> tuple[SparseCoefficients, FloatArray]:
        """Coefficients and intercepts for X, from those for Z."""
        n_outputs = intercept[0].size
        features, cells = coefficients.positions, coefficients.points()
        if n_outputs > 1:
            features, outputs = np.divmod(features, n_outputs)
            cells = cells * n_outputs + outputs
        values = coefficients.values * self.gain[features]
        shift = np.bincount(cells, values * self.centre[features], intercept.size)
        converted = SparseCoefficients(
            coefficients.starts, coefficients.positions, values, coefficients.point_shape
        )
        return converted, intercept - shift.reshape(intercept.shape)

    def centring_intercept(self, coefficients: SparseCoefficients) -> FloatArray:
        """−x̄ᵀβ at each point, for one output. `centre` is not x̄ where a column is sparse."""
        terms = coefficients.values * self.moments.mean[coefficients.positions]
        sums = np.bincount(coefficients.points(), terms, coefficients.shape[0])
        return 0.0 - np.asarray(sums, np.float64)

    def scaled_gram(self, support: IndexArray) -> FloatArray:
        """The Gram matrix of the columns in `support`, each multiplied by its gain."""
        assert self.gram is not None
        gain = self.gain[support]
        return self.gram[np.ix_(support, support)] * gain * gain[:, None]

    def has_lost_digits(self, response_size: float, max_rank: int, knows_residuals: bool) -> bool:
        """Whether the Gram matrix lacks digits that least squares on all columns needs."""
        assert self.gram is not None
        usable = np.flatnonzero(self.gain)
        cross = self.gram[usable, -1:] * self.gain[usable, None] / (response_size or 1.0)
        return has_lost_digits(self.scaled_gram(usable), cross, max_rank, knows_residuals)

    def later_twins(self, *keys: FloatArray, negated: bool) -> IndexArray:
        """The columns that equal an earlier one, or its negative, and share its keys."""
        moments = self.moments
        size = np.abs(moments.fingerprint)
        ordered = np.sort(size)
        repeated = ordered[1:][ordered[1:] == ordered[:-1]]
        if repeated.size == 0:
            return np.empty(0, dtype=np.int64)
        suspects = np.flatnonzero(np.isin(size, repeated))
        traits = (moments.fingerprint, moments.shifted_mean, moments.low + moments.high)
        table = np.array(
            [trait[suspects] for trait in (*traits, moments.high - moments.low, *keys)]
        )
        if negated:
            table[: len(traits)] *= np.where(table[0] < 0, -1, 1)
        order = np.lexsort(table)
        return suspects[order[1:]][(table[:, order[1:]] == table[:, order[:-1]]).all(axis=0)]


def _sketch_fits(features: Features) -> bool:
    """Without a sketch, each check of all features reads X itself."""
    if features.is_sparse:
        return False
    size = features.n_rows * features.n_features
    return features.native.is_own_sketch or size <= _SKETCH_SHARE * memory_limit()


def make_sketch(features: Features) -> _native.Sketch | None:
    """The one-byte copy of all rows of a dense X, which every subset of them can use."""
    if not _sketch_fits(features):
        return None
    return survey(features, Sample.of(features.n_rows, None), with_sketch=True)[2]
