"""The kinds of penalty: each names its table in csrc/penalty/, and says what Python may assume."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from shrinkpath._core.routes import Choice
from shrinkpath._methods.lasso.groups import Blocks, group_weights
from shrinkpath._types import FloatArray, IndexArray
from shrinkpath.penalties import Penalty, SparseGroup
from shrinkpath.penalties._concave import ConcavePenalty

_DRIVER_CHOICES = (
    Choice("glm_start", "extrapolated", "forecast"),
    Choice("hessian", "by_columns", "by_pairs"),
    Choice("recheck", "columns", "all"),
    Choice("gap", "by_kkt", "by_penalty", "by_curvature"),
    Choice("lambdas", "singly", "in_lanes"),
    Choice("lanes", "by_rows", "by_columns"),
)


class PenaltyKind:
    """The defaults suit a sum over single coefficients, about which nothing else is known."""

    table: ClassVar[str]  # a name that sp_penalty_named knows
    choices: ClassVar[tuple[Choice, ...]] = _DRIVER_CHOICES  # in the order of C's bits
    is_l1_norm: ClassVar[bool] = False  # its df is a rank, and a median over classes minimizes it
    can_finish: ClassVar[bool] = False  # whether `finishing` minimizes the same objective
    is_convex: ClassVar[bool] = True  # If not, a solution depends on the way that led to it.
    parameters: FloatArray | None = None  # for the table to read

    def weights(self) -> FloatArray | float:
        """What multiplies each feature's l1_factor."""
        return 1.0

    def blocks(self, l1_factor: FloatArray) -> Blocks | None:
        """The features that enter together, if any do."""
        return None

    def twin_keys(self) -> list[FloatArray] | None:
        """A copy of a column is left out if it agrees on these. None keeps every copy."""
        return None


class L1(PenaltyKind):
    """Σ |βⱼ|"""

    table = "l1"
    choices = (
        *_DRIVER_CHOICES,
        Choice("l1", "active_set", "dual_form", "coordinate_descent", "rescue"),
        Choice("l1_factor", "fresh", "stale"),
        Choice("l1_gradient", "recomputed", "tracked"),
        Choice("l1_descent", "sweeps", "classes"),
        Choice("class_shifts", "separate", "joint"),
    )
    is_l1_norm = can_finish = True

    def twin_keys(self) -> list[FloatArray]:
        return []


class Concave(PenaltyKind):
    """MCP or SCAD."""

    table = "concave"
    choices = L1.choices
    is_convex = False

    def __init__(self, penalty: ConcavePenalty) -> None:
        self.parameters = np.array([penalty.straight, penalty.gamma])

    def twin_keys(self) -> list[FloatArray]:
        return []


class Bounded(L1):
    """The same, within bounds that exclude 0."""

    table = "bounded"


class Constrained(PenaltyKind):
    """The same, on Aβ = b. A copy of a column may have other terms in A, so every copy is kept."""

    table = "constrained"
    choices = L1.choices
    is_l1_norm = can_finish = True


@dataclass(frozen=True, eq=False)
class Grouped(PenaltyKind):
    """Σ ((1 − share)·√(size of the group)·‖β_group‖₂ + share·‖β_group‖₁), over all outputs."""

    labels: IndexArray
    l1_share: float = 0.0

    table = "group"
    choices = (
        *_DRIVER_CHOICES,
        Choice("group", "block_descent", "newton", "dual_newton", "batched_descent"),
        Choice("group_sweep", "rows", "hessian"),
    )
    can_finish = True

    def __post_init__(self) -> None:
        if self.l1_share:
            # The table takes the ℓ1 term's share of each feature's weight.
            object.__setattr__(self, "parameters", self.l1_share / self.weights())

    def norm_weights(self) -> FloatArray:
        """The part of each feature's weight that multiplies its group's length."""
        return (1 - self.l1_share) * group_weights(self.labels)

    def weights(self) -> FloatArray:
        return self.norm_weights() + self.l1_share

    def blocks(self, l1_factor: FloatArray) -> Blocks:
        return Blocks.of(self.labels, l1_factor)

    def twin_keys(self) -> list[FloatArray]:
        # Only a feature that is a group by itself can stand in for another.
        return [np.where(self.weights() > 1, np.arange(len(self.labels)), -1.0)]


def kind_for(penalty: Penalty, groups: IndexArray | None) -> PenaltyKind:
    if groups is not None and isinstance(penalty, SparseGroup):
        return Grouped(groups, penalty.l1_share)
    if isinstance(penalty, ConcavePenalty):
        if groups is not None:
            raise ValueError(
                f"penalty={penalty.name!r} is for single coefficients, so it cannot be used with "
                "feature_groups or with a y of several columns"
            )
        return Concave(penalty)
    return L1() if groups is None else Grouped(groups)
