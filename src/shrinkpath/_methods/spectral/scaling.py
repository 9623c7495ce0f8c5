"""The columns and divisors that make ridge's penalty λ‖β‖², for Z = √w (X − mean) / divisor."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shrinkpath._core.blocks import ALL
from shrinkpath._data.design import Design
from shrinkpath._data.moments.columns import ColumnMoments
from shrinkpath._data.sample import Sample
from shrinkpath._input.features import Features
from shrinkpath._types import FloatArray, IndexArray


@dataclass(frozen=True, eq=False)
class Scaling:
    """The user's options that decide what Z is."""

    standardize: bool
    has_intercept: bool
    penalty_factor: FloatArray | None
    fixed_scale: FloatArray | None = None  # in place of these rows' own
    spans: Sequence[slice] = ()  # of indicators that sum to 1


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns of Z: first the free (unpenalized) ones, then the penalized ones."""

    moments: ColumnMoments
    has_intercept: bool
    sd: FloatArray  # this and `scale` have one value per column of X
    scale: FloatArray
    used: IndexArray
    n_free: int
    divisor: FloatArray
    norm: FloatArray
    magnitude: FloatArray  # the norm before centring, on which the data's own rounding depends
    dependent: IndexArray  # penalized indicators that other columns of Z determine exactly

    @classmethod
    def of(cls, moments: ColumnMoments, scaling: Scaling) -> "Columns":
        sd = moments.sd
        centred = scaling.has_intercept
        scale = sd if scaling.standardize else np.ones_like(sd)
        scale = scale if scaling.fixed_scale is None else scaling.fixed_scale
        factor = np.ones_like(sd) if scaling.penalty_factor is None else scaling.penalty_factor
        spread = np.where(moments.constant, 0.0, np.sqrt(moments.variance))
        magnitude = np.where(spread > 0, np.sqrt(spread**2 + moments.mean**2), np.abs(moments.mean))
        norm = spread if centred else magnitude
        is_used = (norm > 0) & (factor < np.inf)
        free = np.flatnonzero(is_used & (factor == 0))
        used = np.concatenate([free, np.flatnonzero(is_used & (factor > 0))])
        kept = ALL if len(used) == len(sd) and len(free) == 0 else used
        divisor = scale[kept]
        if scaling.penalty_factor is not None:
            divisor = divisor * np.sqrt(np.where(factor > 0, factor, 1.0))[kept]
        return cls(
            moments,
            centred,
            sd,
            scale,
            used,
            len(free),
            divisor,
            norm[kept] / divisor,
            magnitude[kept] / divisor,
            _dependent(scaling, used, len(free)),
        )

    @property
    def free(self) -> slice:
        return slice(0, self.n_free)

    @property
    def penalized(self) -> slice:
        return slice(self.n_free, len(self.used))

    @property
    def n_penalized(self) -> int:
        return len(self.used) - self.n_free

    @property
    def is_plain(self) -> bool:
        """Whether they are X's columns, in order."""
        return self.n_free == 0 and len(self.used) == len(self.sd)

    def sizes(self, part: slice | IndexArray) -> tuple[FloatArray, FloatArray]:
        """The norms and magnitudes of these columns."""
        return self.norm[part], self.magnitude[part]

    def to_user_units(self, coef: FloatArray) -> FloatArray:
        """Coefficients of X's columns, from those of Z's, which are overwritten."""
        coef /= self.divisor[:, None]
        if self.is_plain:
            return coef
        user = np.zeros_like(coef, shape=(len(self.sd), coef.shape[1]))
        user[self.used] = coef
        return user


def _dependent(scaling: Scaling, used: IndexArray, n_free: int) -> IndexArray:
    """One place in Z for each span. Without an intercept, the first span is the constant."""
    penalized = used[n_free:]
    places = []
    for span in scaling.spans[not scaling.has_intercept :]:
        first, end = np.searchsorted(penalized, [span.start, span.stop])
        if first < end:
            places.append(n_free + first)
    return np.array(places, dtype=np.int64)


def make_design(features: Features, sample: Sample, columns: Columns) -> Design:
    used = None if columns.is_plain else columns.used
    return Design.of_moments(
        features, sample, columns.moments, columns.has_intercept, columns.divisor, used
    )
