"""The user's penalty and bounds, and the same on the scale of a design's columns."""

from dataclasses import dataclass, field

import numpy as np

from shrinkpath._core.locks import cached_property
from shrinkpath._data.design import Design
from shrinkpath._input.constraints import Constraints, restricted_features
from shrinkpath._methods.lasso.groups import Blocks
from shrinkpath._methods.lasso.penalties import Bounded, Constrained, PenaltyKind, kind_for
from shrinkpath._methods.response import Response
from shrinkpath._types import BoolArray, FloatArray, IndexArray
from shrinkpath.penalties import Lasso, Penalty


@dataclass(frozen=True, eq=False)
class Settings:
    """The checked options that define the objective and its certificate."""

    l1_ratio: float
    standardize: bool
    fit_intercept: bool  # also for a loss that ignores the intercept, since it centres the columns
    penalty_factor: FloatArray | None
    bounds: tuple[FloatArray, FloatArray] | None
    tol: float
    groups: IndexArray | None = None  # each feature's, known by its first feature
    penalty: Penalty = field(default_factory=Lasso)
    l1_weights: FloatArray | None = None  # an adaptive penalty's, once some data has given them
    constraints: Constraints | None = None  # with independent rows; then `bounds` is not None

    @cached_property
    def kind(self) -> PenaltyKind:
        if self.is_constrained:
            return Bounded() if self.constraints is None else Constrained()
        return kind_for(self.penalty, self.groups)

    @cached_property
    def is_held_from_zero(self) -> BoolArray:
        """The features whose bounds exclude 0."""
        lower, upper = self.bounds or (0.0, 0.0)
        return np.asarray((lower > 0) | (upper < 0))

    @property
    def is_constrained(self) -> bool:
        """Whether there are equalities, or bounds that exclude 0."""
        if self.bounds is None:
            return False
        return self.constraints is not None or bool(self.is_held_from_zero.any())

    @property
    def is_restricted(self) -> BoolArray | None:
        """The features that a bound or a constraint mentions."""
        return restricted_features(self.bounds, self.constraints)

    @property
    def is_lasso(self) -> bool:
        """Whether the whole penalty is a weighted ℓ1 norm."""
        return self.l1_ratio == 1 and self.kind.is_l1_norm

    @property
    def plain_factor(self) -> FloatArray | None:
        """For a pilot fit: it leaves the same features free and the same ones out."""
        factor = self.penalty_factor
        return None if factor is None else np.where((factor > 0) & (factor < np.inf), 1.0, factor)

    @property
    def has_finite_bounds(self) -> bool:
        return any(np.isfinite(bound).any() for bound in self.bounds or ())

    def off_bounds(self, coef: FloatArray) -> FloatArray:
        """With zeros for the coefficients that a bound holds, since they do not move with y."""
        if self.bounds is None:
            return coef
        lower, upper = self.bounds
        return np.where((lower < coef.T) & (upper > coef.T), coef.T, 0.0).T


@dataclass(frozen=True, eq=False)
class ScaledPenalty:
    """λρ·P(l1_factor∘β) + λ(1 − ρ)·Σ l2_factor·β²/2, where gain·β is in the units of X."""

    design: Design
    settings: Settings
    gain: FloatArray  # the design's, but 1 for a column that is left out
    l1_factor: FloatArray  # infinite for a column that is left out
    l2_factor: FloatArray
    lower: FloatArray | None
    upper: FloatArray | None
    blocks: Blocks | None

    @classmethod
    def of(cls, design: Design, settings: Settings) -> "ScaledPenalty":
        left_out = design.gain == 0
        gain = design.gain + left_out
        unit = design.sd * gain if settings.standardize else gain
        l1_factor = unit if settings.penalty_factor is None else unit * settings.penalty_factor
        l1_factor = np.where(left_out, np.inf, l1_factor)
        l2_factor = l1_factor * unit
        lower = upper = None
        if settings.bounds is not None:
            lower, upper = (bound / gain for bound in settings.bounds)
        l1_factor[_redundant_twins(design, settings)] = np.inf
        l1_factor *= settings.kind.weights()
        if settings.l1_weights is not None:
            l1_factor *= settings.l1_weights
        blocks = settings.kind.blocks(l1_factor)
        return cls(design, settings, gain, l1_factor, l2_factor, lower, upper, blocks)

    def spread(self) -> FloatArray:
        """Each column's rms beside the intercept: 1, unless it is sparse and left uncentred."""
        design = self.design
        is_centred = self.settings.fit_intercept & (design.gain > 0) & (design.sd > 0)
        return np.where(is_centred, design.sd * design.gain, 1.0)

    def from_user_units(
        self, response: Response, coef: FloatArray, intercept: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """β (p, K) and the intercepts as the solvers hold them: the last class's is 0."""
        coef = coef.reshape(len(self.gain), -1)
        intercept = intercept - response.shift + self.design.centre @ coef
        if len(intercept) > 1 and response.family is not None:
            intercept -= intercept[-1]
        return coef / self.gain[:, None], intercept

    def snap_to_bounds(self, coef: FloatArray, scaled: FloatArray, features: IndexArray) -> None:
        """A coefficient at its bound equals it exactly, despite the change of units."""
        if self.settings.bounds is None:
            return
        lower, upper = (bound[features] for bound in self.settings.bounds)
        np.clip(coef, lower, upper, out=coef)
        for bound in (lower, upper):
            np.copyto(coef, bound, where=scaled == bound / self.gain[features])

    def free_shift(self, scaled: FloatArray, lam: float) -> FloatArray:
        """Each feature's median over the classes, as far as taking it out changes no objective."""
        median = np.median(scaled, axis=1)
        is_free = (self.l1_factor == 0) | (lam == 0 or self.settings.is_lasso)
        if self.lower is not None and self.upper is not None:
            ends = scaled.max(axis=1) - self.upper, scaled.min(axis=1) - self.lower
            median = np.clip(median, *ends)
        return median * is_free


def _redundant_twins(design: Design, settings: Settings) -> IndexArray:
    """Copies of an earlier column, unless a ridge term or a finite bound gives them a share."""
    own_keys = settings.kind.twin_keys()
    if settings.l1_ratio < 1 or own_keys is None:
        return np.empty(0, dtype=np.int64)
    factors = [] if settings.penalty_factor is None else [settings.penalty_factor]
    bounds = settings.bounds or ()
    twins = design.later_twins(*factors, *bounds, *own_keys, negated=not bounds)
    for bound in bounds:
        twins = twins[(bound[twins] == 0) | np.isinf(bound[twins])]
    return twins
