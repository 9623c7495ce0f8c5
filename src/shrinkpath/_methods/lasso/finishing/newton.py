"""The proximal Newton method on a working set, with every linear system solved by QR.

Each step minimizes the penalized quadratic model exactly, so the last step's decrement measures how
far the objective is above its minimum, however ill-conditioned the columns are.
"""

from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from shrinkpath._core._native import GRADIENT_NOISE
from shrinkpath._methods.lasso.finishing.active_set import LeastSquares
from shrinkpath._methods.lasso.finishing.penalty import NewtonPenalty, Step, Terms
from shrinkpath._methods.lasso.finishing.rows import RowLoss
from shrinkpath._types import EPS, FloatArray

_MOST_STEPS = 100
_MOST_HALVINGS = 40  # of one step

# A point is out of reach if rounding its coefficients alone costs this share of the objective,
# unless the fit is exact to the second share of y.
_MOST_LOST = 1e-3
_EXACT = 1e-5


class Minimum(NamedTuple):
    beta: FloatArray
    gap: float  # over the objective
    independent: bool  # as in `Step`


@dataclass(frozen=True, eq=False)
class Subproblem:
    """The objective on one working set, at one λ."""

    loss: RowLoss
    penalty: NewtonPenalty
    terms: Terms
    tol: float

    def objective(self, beta: FloatArray) -> float:
        penalty = self.penalty.value(self.terms, beta) + self.terms.l2 @ beta**2 / 2
        return self.loss.evaluate(beta)[0] + float(penalty)

    def minimize(self, start: FloatArray) -> Minimum:
        beta = np.clip(start, self.terms.lower, self.terms.upper)
        if beta.size == 0:
            return Minimum(beta, 0.0, True)
        if self.loss.is_quadratic and self.penalty.is_piecewise_linear:
            # The model is the objective itself, so one step reaches its minimum.
            model = self.loss.quadratic_model(beta)
            step = self.penalty.step(self.terms, model, beta, None)
            beta = step.goals[0]
            gap = self._gap(model, beta, 0.0, self.objective(beta))
            return Minimum(beta, gap, step.independent)

        gradient = None
        decrement = np.inf
        objective = self.objective(beta)
        for _ in range(_MOST_STEPS):
            model = self.loss.quadratic_model(beta)
            step = self.penalty.step(self.terms, model, beta, gradient)
            noise = self._objective_noise(beta, objective)
            is_slow = decrement / 2 < step.decrement
            has_stalled = is_slow and step.decrement <= noise
            decrement = step.decrement
            # Beside huge coefficients the noise can dwarf the objective, and would excuse any rise.
            rise = min(noise, _MOST_LOST * abs(objective))
            found = self._backtrack(beta, step, objective + rise)
            if found is None:
                break
            has_same_support = gradient is not None and np.array_equal(beta == 0, found[0] == 0)
            if is_slow and has_same_support:
                found = self._lengthen(beta, *found, noise)
            beta, objective = found
            gradient = step.gradient
            is_done = has_stalled or decrement <= self.tol**2 * objective
            # A group can enter only along the last step's gradient, and needs more steps to turn.
            if is_done and (self.penalty.is_piecewise_linear or has_same_support):
                break
        return Minimum(beta, self._gap(model, beta, decrement, objective), step.independent)

    def _backtrack(
        self, start: FloatArray, step: Step, ceiling: float
    ) -> tuple[FloatArray, float] | None:
        """The first of the step's goals, or of the last one's halvings, at or below the ceiling."""
        shortened = (start + (step.goals[-1] - start) / 2**k for k in range(1, _MOST_HALVINGS))
        for trial in chain(step.goals, shortened):
            trial = np.clip(trial, self.terms.lower, self.terms.upper)
            value = self.objective(trial)
            if value <= ceiling:
                return trial, value
        return None

    def _lengthen(
        self, start: FloatArray, end: FloatArray, value: float, noise: float
    ) -> tuple[FloatArray, float]:
        """Doubles a step while that helps. Where a loss is flat, its model bends more than it."""
        for _ in range(_MOST_HALVINGS):
            trial = np.clip(2 * end - start, self.terms.lower, self.terms.upper)
            lower = self.objective(trial)
            if not lower < value - noise:
                break
            end, value = trial, lower
        return end, value

    def _objective_noise(self, beta: FloatArray, objective: float) -> float:
        """The error in a computed objective, within which two values cannot be compared."""
        value = abs(objective) + abs(self.loss.response.saturated_loss)
        error = GRADIENT_NOISE * self.loss.residual_size(beta)
        slope = np.sqrt(2 * value) + error if self.loss.is_quadratic else self.loss.eta_unit
        return float(16 * EPS * value + slope * error)

    def _gap(
        self, model: LeastSquares, beta: FloatArray, decrement: float, objective: float
    ) -> float:
        """The decrement over the objective, less what rounding the coefficients explains."""
        response = self.loss.response
        # Below this the fit is exact, and a gap counts only beside what rounding leaves of y.
        least = max((1e3 * EPS * response.size) ** 2 / self.tol, EPS * abs(response.saturated_loss))
        objective = max(objective, least, 1e-300)
        sizes = np.linalg.norm(model.root, axis=0) * (1 + self.loss.mean_over_sd)
        lost = float(np.sum((EPS * sizes * beta) ** 2)) / 8
        is_exact = self.loss.is_quadratic and lost <= (_EXACT * response.size) ** 2
        if lost > _MOST_LOST * objective and not is_exact:
            return max(lost, decrement) / objective
        return max(decrement - 128 * lost, 0.0) / objective
