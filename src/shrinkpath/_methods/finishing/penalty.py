"""The penalty on a few variables, and the proximal Newton step that it allows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from shrinkpath._methods.finishing.active_set import ActiveSet, LeastSquares
from shrinkpath._types import FloatArray, IndexArray


class Step(NamedTuple):
    """The minimum of the model."""

    goals: list[FloatArray]  # points to try; the last is the one to backtrack from
    decrement: float  # how much lower the model is there
    gradient: FloatArray  # of minus the model's smooth part there
    independent: bool  # whether the nonzero variables are known to have independent columns


@dataclass(frozen=True, eq=False)
class LocalPenalty:
    """Σ l1·|β| + l2·β²/2 within bounds, but with ‖l1∘β‖₂ over the slots of each group."""

    l1: FloatArray
    l2: FloatArray
    lower: FloatArray
    upper: FloatArray
    groups: list[IndexArray]

    def value(self, beta: FloatArray) -> float:
        terms = self.l1 * abs(beta)
        for slots in self.groups:
            length = np.linalg.norm(terms[slots])
            terms[slots] = length / len(slots)
        return float(terms.sum() + self.l2 @ beta**2 / 2)

    def step(self, loss: LeastSquares, beta: FloatArray, gradient: FloatArray | None) -> Step:
        """From β. A group that is zero may enter along `gradient`, the last step's."""
        model = loss.with_ridge(self.l2)
        if self.groups:
            if gradient is None:
                gradient = model.root.T @ (model.target - model.root @ beta)
            return self._group_step(model, beta, gradient)
        solver = ActiveSet(model, self.l1, (self.lower, self.upper), beta)
        gradient = solver.minimize()
        goal = self._polish_stiff(loss, solver.beta)
        decrement = model.fall(beta, goal) - float(self.l1 @ (abs(goal) - abs(beta)))
        is_fixed = self.lower == self.upper
        return Step([goal], decrement, gradient, not np.delete(goal * ~is_fixed, solver.face).any())

    def _polish_stiff(self, loss: LeastSquares, beta: FloatArray) -> FloatArray:
        """A ridge that dwarfs the loss magnifies QR's error, but makes a coordinate step exact."""
        curvature = (loss.root**2).sum(axis=0)
        is_stiff = (self.l2 > 10 * curvature.sum()) & (beta != 0)
        pull = loss.root.T @ (loss.target - loss.root @ beta) + curvature * beta
        pull = np.sign(pull) * np.maximum(abs(pull) - self.l1, 0)
        polished = np.divide(pull, curvature + self.l2, out=beta.copy(), where=is_stiff)
        return np.clip(polished, self.lower, self.upper)

    def _group_step(self, model: LeastSquares, beta: FloatArray, gradient: FloatArray) -> Step:
        """In polar coordinates about β, a group's length is to second order an ℓ1 term on its
        radius and a ridge on the other directions. So the same active-set method serves."""
        basis, start, ridge = np.eye(len(beta)), beta.copy(), np.zeros(len(beta))
        l1, lower, upper = self.l1.copy(), self.lower.copy(), self.upper.copy()
        for slots in self.groups:
            radius, others, unit = slots[0], slots[1:], self.l1[slots] / self.l1[slots].max()
            length = np.linalg.norm(unit * beta[slots])
            heading = unit * beta[slots] if length else gradient[slots] / unit
            rotation, triangle = linalg.qr(heading[:, None])
            basis[np.ix_(slots, slots)] = rotation * np.copysign(1, triangle[0]) / unit[:, None]
            start[slots] = l1[slots] = 0
            start[radius], l1[radius], lower[radius] = length, self.l1[slots].max(), 0
            if length:
                ridge[others] = l1[radius] / length
            else:
                lower[others] = upper[others] = 0

        rotated = LeastSquares(model.root @ basis, model.target, model.rounding @ abs(basis))
        rotated = rotated.with_ridge(ridge)
        solver = ActiveSet(rotated, l1, (lower, upper), start)
        slopes = solver.minimize() + ridge * solver.beta
        goal = solver.beta
        decrement = rotated.fall(start, goal) - float(l1 @ (abs(goal) - abs(start)))
        goals = [basis @ goal]
        # The model of a group means nothing where its radius is 0, so there it leaves whole.
        leaving = [slots for slots in self.groups if goal[slots[0]] == 0 and start[slots[0]] > 0]
        if leaving:
            gone = np.concatenate(leaving)
            goal[gone] = lower[gone] = upper[gone] = 0
            solver = ActiveSet(rotated, l1, (lower, upper), goal)
            solver.minimize()
            goals.insert(0, basis @ solver.beta)
        return Step(
            goals, decrement, np.asarray(np.linalg.solve(basis.T, slopes), np.float64), False
        )
