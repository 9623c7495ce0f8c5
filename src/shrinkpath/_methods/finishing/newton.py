"""The proximal Newton method on a working set, with every linear system solved by QR.

Each step minimizes the penalized quadratic model exactly, so the last step's decrement measures how
far the objective is above its minimum, however ill-conditioned the columns are.
"""

from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

import numpy as np

from shrinkpath._core import _native
from shrinkpath._methods.design import Design
from shrinkpath._methods.finishing.active_set import LeastSquares
from shrinkpath._methods.finishing.penalty import LocalPenalty, Step
from shrinkpath._methods.finishing.rows import RowLoss, all_gradients
from shrinkpath._methods.response import Response
from shrinkpath._methods.scaled_penalty import ScaledPenalty, Settings
from shrinkpath._types import EPS, BoolArray, FloatArray, IndexArray

# The limits, past which a point stays unproved: the order of the factorization, the entries of a
# dense array, and the multiplications of one factorization (about half a minute).
_LARGEST_ORDER, _MOST_ENTRIES, _MOST_WORK = 4000, 2**27, 1e12

# Up to this many variables, taking them all costs less than one pass to screen them.
_FEW_VARIABLES = 128

# A point is out of reach if rounding its coefficients alone costs this share of the objective,
# unless the fit is exact to the second share of y.
_MOST_LOST, _EXACT = 1e-3, 1e-5

_MOST_STEPS, _MOST_HALVINGS = 100, 40


class Finished(NamedTuple):
    coef: FloatArray  # (p, K), in the units of X
    intercept: FloatArray
    loss: float
    gap: float  # over the objective
    independent: bool


class Finisher:
    """For the points of one problem. Squared error keeps its factorization from one to the next."""

    def __init__(self, design: Design, response: Response, settings: Settings) -> None:
        self.design, self.response, self.settings = design, response, settings
        self.penalty = ScaledPenalty.of(design, settings)
        self.n_outputs = int(np.prod(response.output_shape))
        self._rows: RowLoss | None = None

    def finish(
        self, coef: FloatArray, intercept: FloatArray, lam: float, support: IndexArray | None
    ) -> Finished | None:
        """The optimum from this start, on `support` if one is given.

        None past the size limits, or if rounding spoils more than the solve gains.
        """
        allowed = np.isfinite(self.penalty.l1_factor)
        if support is not None:
            allowed &= np.isin(np.arange(len(allowed)), support)
        scaled, intercept = self.penalty.from_user_units(self.response, coef, intercept)
        if not abs(scaled).max(initial=0) < (1 + self.response.size) / EPS**1.5:
            # Cross-products that rounding has made indefinite can drive a solver off to infinity.
            scaled[:] = 0
            intercept = (
                0 * scaled[0] if self.response.intercept is None else self.response.intercept
            )
        wanted = allowed & (scaled.any(axis=1) | (self.penalty.l1_factor == 0))
        if support is not None or allowed.sum() * self.n_outputs <= _FEW_VARIABLES:
            wanted = allowed.copy()
        while rows := self._rows_with(wanted, lam):
            first = rows.n_intercepts
            beta = np.vstack([intercept[None][:first], scaled[rows.features]]).T
            local = self._local(rows, lam, allowed, beta.ravel())
            before = rows.evaluate(beta)[0] + local.value(beta.ravel())
            beta, gap, independent = self._descend(rows, local, beta)
            if (
                gap > self.settings.tol
                and rows.evaluate(beta)[0] + local.value(beta.ravel()) > before
            ):
                return None
            scaled[rows.features] = beta[:, first:].T
            intercept = beta[:, 0] * first
            entering = self._entering(rows, beta, lam, allowed)
            if entering.size == 0:
                coef, intercept = self._to_user_units(scaled, intercept, lam)
                return Finished(coef, intercept, rows.evaluate(beta)[0], gap, independent)
            wanted[entering] = True
        return None

    def _rows_with(self, wanted: BoolArray, lam: float) -> RowLoss | None:
        """The loss on these features and on those of earlier points, in whole groups."""
        assert self.design.sample is not None and self.response.native is not None
        wanted = wanted.copy()
        if (blocks := self.penalty.blocks) is not None:
            wanted = np.isin(blocks.of_feature, blocks.of_feature[wanted])
        if self._rows is not None:
            wanted[self._rows.features] = True
            if wanted.sum() == len(self._rows.features):
                return self._rows
        n_rows, count = len(self.design.sample), int(wanted.sum()) + 1
        has_more_rows = lam > 0 and (self.settings.l1_ratio < 1 or blocks is not None)
        order = (count if has_more_rows else min(count, n_rows)) * self.n_outputs
        is_streamed = _native.Loss(self.response.native).is_diagonal
        entries = max(order * count * self.n_outputs, 0 if is_streamed else n_rows * order)
        if order > _LARGEST_ORDER or entries > _MOST_ENTRIES or n_rows * order**2 > _MOST_WORK:
            return None
        self._rows = RowLoss(self.design, self.response, np.flatnonzero(wanted))
        return self._rows

    def _local(
        self, rows: RowLoss, lam: float, allowed: BoolArray, beta: FloatArray
    ) -> LocalPenalty:
        """The penalty on β.ravel(). Features that are not allowed are held at zero."""
        penalty, features, ratio = self.penalty, rows.features, self.settings.l1_ratio

        def by_slot(values: FloatArray | IndexArray, of_intercept: float) -> FloatArray:
            own = np.r_[np.full(rows.n_intercepts, of_intercept), values]
            return np.tile(own, self.n_outputs)

        l1 = by_slot(lam * ratio * penalty.l1_factor[features], 0)
        l2 = by_slot(lam * (1 - ratio) * penalty.l2_factor[features], 0)
        lower, upper = (
            by_slot(np.where(allowed, side if bound is None else bound, 0)[features], side)
            for bound, side in ((penalty.lower, -np.inf), (penalty.upper, np.inf))
        )
        if self.response.family is not None and self.n_outputs > 1:
            # Where nothing holds the classes' common shift, the last class stays where it is.
            is_last = np.arange(len(beta)) >= len(beta) - len(beta) // self.n_outputs
            is_pinned = is_last & (l1 + l2 == 0) & np.isinf(lower) & np.isinf(upper)
            lower[is_pinned] = upper[is_pinned] = beta[is_pinned]
        groups = []
        if penalty.blocks is not None:
            labels = np.where(l1 > 0, by_slot(penalty.blocks.of_feature[features], -1), -1)
            groups = [np.flatnonzero(labels == label) for label in np.unique(labels[l1 > 0])]
        return LocalPenalty(l1, l2, lower, upper, groups)

    def _descend(
        self, rows: RowLoss, penalty: LocalPenalty, start: FloatArray
    ) -> tuple[FloatArray, float, bool]:
        """The minimum on the working set, its relative gap, and `Step.independent`."""
        shape, beta = start.shape, np.clip(start.ravel(), penalty.lower, penalty.upper)
        if beta.size == 0:
            return start, 0.0, True

        def objective_at(point: FloatArray) -> float:
            return rows.evaluate(point.reshape(shape))[0] + penalty.value(point)

        gradient, decrement, objective = None, np.inf, objective_at(beta)
        for _ in range(_MOST_STEPS):
            model = rows.quadratic_model(beta.reshape(shape))
            step = penalty.step(model, beta, gradient)
            if self.response.family is None and not penalty.groups:
                # The model is the objective itself, so one step reaches its minimum.
                beta, decrement, objective = step.goals[0], 0.0, objective_at(step.goals[0])
                break
            noise = self._value_noise(beta, objective)
            has_stalled = decrement / 2 < step.decrement <= noise
            decrement = step.decrement
            found = _search(objective_at, penalty, beta, step, objective + noise)
            if found is None:
                break
            # A group can enter only along the last step's gradient, and needs more steps to turn.
            has_changed = gradient is None or ((beta == 0) != (found[0] == 0)).any()
            (beta, objective), gradient = found, step.gradient
            is_done = has_stalled or decrement <= self.settings.tol**2 * objective
            if is_done and not (penalty.groups and has_changed):
                break
        gap = self._gap(rows, model, beta, decrement, max(objective, self._least_objective()))
        return beta.reshape(shape), gap, step.independent

    def _gap(
        self,
        rows: RowLoss,
        model: LeastSquares,
        beta: FloatArray,
        decrement: float,
        objective: float,
    ) -> float:
        """The decrement over the objective, less what rounding the coefficients explains."""
        sizes = np.linalg.norm(model.root, axis=0) * np.tile(1 + rows.distance, self.n_outputs)
        lost = float(np.sum((EPS * sizes * beta) ** 2)) / 8
        is_exact = self.response.family is None and lost <= (_EXACT * self.response.size) ** 2
        if lost > _MOST_LOST * objective and not is_exact:
            return max(lost, decrement) / objective
        return max(decrement - 128 * lost, 0.0) / objective

    def _least_objective(self) -> float:
        """Below this the fit is exact, and a gap counts only beside what rounding leaves of y."""
        size, rounding = self.response.size, EPS * abs(self.response.saturated_loss)
        return max((1e3 * EPS * size) ** 2 / self.settings.tol, rounding, 1e-300)

    def _residual_noise(self, beta: FloatArray) -> float:
        """The error that rounding leaves in a residual, and so in a gradient."""
        size, norm = self.response.size, float(abs(beta).sum())
        return 4 * EPS * (size + norm if self.response.family is None else size * (1 + norm))

    def _value_noise(self, beta: FloatArray, objective: float) -> float:
        """The error in a computed objective, within which two values cannot be compared."""
        value = abs(objective) + abs(self.response.saturated_loss)
        error = self._residual_noise(beta)
        slope = np.sqrt(2 * value) + error if self.response.family is None else 1.0
        return float(16 * EPS * value + slope * error)

    def _entering(
        self, rows: RowLoss, beta: FloatArray, lam: float, allowed: BoolArray
    ) -> IndexArray:
        """The features outside the working set that are not clearly held at zero, worst first."""
        penalty = self.penalty
        outside = allowed.copy()
        outside[rows.features] = False
        if not outside.any():
            return np.empty(0, dtype=np.int64)
        gradient = all_gradients(self.design, self.settings.fit_intercept, rows.evaluate(beta)[1])
        pull = abs(gradient)
        if penalty.lower is not None and penalty.upper is not None:
            pull[np.where(gradient > 0, penalty.upper, penalty.lower) == 0] *= -1
        pull = np.maximum(pull[:, outside] + 16 * self._residual_noise(beta), 0)
        pull /= penalty.l1_factor[outside]
        urgency = pull.max(axis=0)
        if penalty.blocks is not None:
            labels = penalty.blocks.of_feature[outside]
            urgency = np.sqrt(np.bincount(labels, (pull**2).sum(axis=0)))[labels]
        order = np.argsort(-urgency, kind="stable")
        count = min((urgency > lam * self.settings.l1_ratio).sum(), 100 + len(rows.features))
        return np.flatnonzero(outside)[order[:count]]

    def _to_user_units(
        self, scaled: FloatArray, intercept: FloatArray, lam: float
    ) -> tuple[FloatArray, FloatArray]:
        penalty = self.penalty
        if self.response.family is not None and self.n_outputs > 1:
            scaled = scaled - penalty.free_shift(scaled, lam)[:, None]
        coef = scaled * penalty.gain[:, None]
        features = np.repeat(np.arange(len(coef)), self.n_outputs)
        penalty.snap_to_bounds(coef.reshape(-1), scaled.ravel(), features)
        return coef, intercept + self.response.shift - self.design.centre @ coef


def _search(
    objective_at: Callable[[FloatArray], float],
    penalty: LocalPenalty,
    start: FloatArray,
    step: Step,
    ceiling: float,
) -> tuple[FloatArray, float] | None:
    """The first of the step's goals, or of the last one's halvings, at or below the ceiling."""
    shortened = (start + (step.goals[-1] - start) / 2**k for k in range(1, _MOST_HALVINGS))
    for trial in chain(step.goals, shortened):
        trial = np.clip(trial, penalty.lower, penalty.upper)
        if (value := objective_at(trial)) <= ceiling:
            return trial, value
    return None
