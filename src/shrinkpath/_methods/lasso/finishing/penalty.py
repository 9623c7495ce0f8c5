"""What finishing needs of a penalty λρ·P(a∘β), and that for the ℓ1 norm and for norms of groups.

To be finished, a new penalty supplies a `NewtonPenalty` and a line in `penalty_of`, and sets
`can_finish`. Otherwise its unproved points stay flagged.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy import linalg

from shrinkpath._methods.lasso.finishing.active_set import ActiveSet, LeastSquares
from shrinkpath._methods.lasso.scaled_penalty import ScaledPenalty
from shrinkpath._types import BoolArray, FloatArray, IndexArray

# A ridge is stiff if it is this many times the whole curvature of the loss.
_STIFF = 10


class Terms(NamedTuple):
    """P(l1∘β) + Σ l2·β²/2 within bounds, with one entry for each variable of the working set."""

    features: IndexArray  # −1 for an intercept
    l1: FloatArray
    l2: FloatArray
    lower: FloatArray
    upper: FloatArray


class Step(NamedTuple):
    """The minimum of the model."""

    goals: list[FloatArray]  # points to try; the last is the one to backtrack from
    decrement: float  # how much lower the model is there
    gradient: FloatArray  # of minus the model's smooth part there
    independent: bool  # whether the nonzero variables are known to have independent columns


class NewtonPenalty(Protocol):
    is_piecewise_linear: bool  # so that `step` needs no approximation of it

    def closure(self, wanted: BoolArray) -> BoolArray:
        """These features, and those that must be in a working set with them."""

    def dual_norms(self, gradient: FloatArray, features: IndexArray) -> FloatArray:
        """The λρ above which each feature stays at zero, from |gradient|/a, output by feature."""

    def value(self, terms: Terms, beta: FloatArray) -> float:
        """P(l1∘β)"""

    def step(
        self, terms: Terms, loss: LeastSquares, beta: FloatArray, gradient: FloatArray | None
    ) -> Step:
        """The proximal Newton step from β. `gradient` is the last step's, if there was one."""


def penalty_of(scaled: ScaledPenalty, lam: float) -> NewtonPenalty:
    if scaled.blocks is None or lam * scaled.settings.l1_ratio == 0:
        return _L1Norm()
    return _GroupNorms(scaled.blocks.of_feature)


class _L1Norm:
    is_piecewise_linear = True

    def closure(self, wanted: BoolArray) -> BoolArray:
        return wanted

    def dual_norms(self, gradient: FloatArray, features: IndexArray) -> FloatArray:
        return gradient.max(axis=0)

    def value(self, terms: Terms, beta: FloatArray) -> float:
        return float((terms.l1 * abs(beta)).sum())

    def step(
        self, terms: Terms, loss: LeastSquares, beta: FloatArray, gradient: FloatArray | None
    ) -> Step:
        model = loss.with_ridge(terms.l2)
        solver = ActiveSet(model, terms.l1, (terms.lower, terms.upper), beta)
        gradient = solver.minimize()
        goal = _polish_stiff(terms, loss, solver.beta) if terms.l2.any() else solver.beta
        is_free = (goal != 0) & (terms.lower < terms.upper)
        independent = not np.delete(is_free, solver.face).any()
        return Step([goal], model.decrease(terms.l1, beta, goal), gradient, independent)


def _polish_stiff(terms: Terms, loss: LeastSquares, beta: FloatArray) -> FloatArray:
    """A ridge that dwarfs the loss magnifies QR's error, but makes a coordinate step exact."""
    curvature = (loss.root**2).sum(axis=0)
    is_stiff = (terms.l2 > _STIFF * curvature.sum()) & (beta != 0)
    partial = loss.root.T @ (loss.target - loss.root @ beta) + curvature * beta
    thresholded = np.sign(partial) * np.maximum(abs(partial) - terms.l1, 0)
    polished = np.divide(thresholded, curvature + terms.l2, out=beta.copy(), where=is_stiff)
    return np.clip(polished, terms.lower, terms.upper)


class _GroupNorms:
    """Σ ‖l1∘β‖₂, each over the features of one group and all outputs."""

    is_piecewise_linear = False

    def __init__(self, group_of_feature: IndexArray) -> None:
        self.group_of = group_of_feature

    def closure(self, wanted: BoolArray) -> BoolArray:
        return np.isin(self.group_of, self.group_of[wanted])

    def dual_norms(self, gradient: FloatArray, features: IndexArray) -> FloatArray:
        labels = self.group_of[features]
        return np.sqrt(np.bincount(labels, (gradient**2).sum(axis=0)))[labels]

    def value(self, terms: Terms, beta: FloatArray) -> float:
        return float(sum(np.linalg.norm(terms.l1[own] * beta[own]) for own in self._slots(terms)))

    def _slots(self, terms: Terms) -> list[IndexArray]:
        """The variables of each penalized group."""
        penalized = np.flatnonzero(terms.l1)
        labels = self.group_of[terms.features[penalized]]
        return [penalized[labels == label] for label in np.unique(labels)]

    def step(
        self, terms: Terms, loss: LeastSquares, beta: FloatArray, gradient: FloatArray | None
    ) -> Step:
        """In polar coordinates about β, a group's length is to second order an ℓ1 term on its
        radius and a ridge on the other directions. So the same active-set method serves. A group
        that is zero may enter along the gradient."""
        model = loss.with_ridge(terms.l2)
        if gradient is None:
            gradient = model.root.T @ (model.target - model.root @ beta)
        groups = self._slots(terms)
        basis = np.eye(len(beta))
        start = np.where(terms.l1 > 0, 0.0, beta)
        l1 = np.zeros(len(beta))
        ridge = np.zeros(len(beta))
        lower = terms.lower.copy()
        upper = terms.upper.copy()
        for slots in groups:
            radius = slots[0]
            l1[radius] = terms.l1[slots].max()
            unit = terms.l1[slots] / l1[radius]
            length = np.linalg.norm(unit * beta[slots])
            heading = unit * beta[slots] if length else gradient[slots] / unit
            rotation, triangle = linalg.qr(heading[:, None])
            basis[np.ix_(slots, slots)] = rotation * np.copysign(1, triangle[0]) / unit[:, None]
            start[radius] = length
            lower[radius] = 0
            if length:
                ridge[slots[1:]] = l1[radius] / length
            else:
                lower[slots[1:]] = upper[slots[1:]] = 0

        polar = LeastSquares(model.root @ basis, model.target, model.rounding @ abs(basis))
        polar = polar.with_ridge(ridge)
        solver = ActiveSet(polar, l1, (lower, upper), start)
        slopes = solver.minimize() + ridge * solver.beta
        goal = solver.beta
        decrement = polar.decrease(l1, start, goal)
        goals = [basis @ goal]
        # The model of a group means nothing where its radius is 0, so there it leaves whole.
        leaving = [slots for slots in groups if goal[slots[0]] == 0 and start[slots[0]] > 0]
        if leaving:
            gone = np.concatenate(leaving)
            goal[gone] = lower[gone] = upper[gone] = 0
            solver = ActiveSet(polar, l1, (lower, upper), goal)
            solver.minimize()
            goals.insert(0, basis @ solver.beta)
        gradient = np.asarray(np.linalg.solve(basis.T, slopes), np.float64)
        return Step(goals, decrement, gradient, False)
