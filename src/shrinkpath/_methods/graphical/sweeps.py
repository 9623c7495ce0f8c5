"""Block coordinate ascent on the dual: each column of W in turn becomes W·β, for a lasso's β.

Relaxed sweeps are fast and promise nothing. Exact ones keep W feasible and positive definite, and
take over wherever the others end without a certificate.
"""

import copy
import math

import numpy as np

from shrinkpath._core import _native, lapack
from shrinkpath._core.routes import Choice
from shrinkpath._core.threads import interruptible
from shrinkpath._methods.graphical.certificate import Estimate, Problem, certify
from shrinkpath._methods.graphical.forecast import Forecast
from shrinkpath._methods.graphical.newton import newton
from shrinkpath._solutions.precisions import dense_inverse
from shrinkpath._types import FloatArray, IndexArray

_SOLVER = Choice("graphical", "relaxed", "exact", "newton")
_START = Choice("graphical_start", "shrunk", "inverse", "centres", "forecast")

_MOST_SWEEPS = 2000  # after which they count as stalled
# They stall too if so many in a row do not halve the change. With 25, relaxed sweeps gave up on
# `meats` while they were still the faster, and its path took four times as long.
_MOST_IDLE_SWEEPS = 80
# The error is about the next sweep's change, and is looked at once so many times that is within
# `tol`. That saves a sweep of five to ten; with 2, paths took up to a fifth more certificates.
_ERROR_MARGIN = 3
_SETTLED = 1e-3  # a change of W from which Newton steps are worth a try
_EXACT_NOISE = 1e-9  # Exact sweeps come to rest below this change, at their lassos' tolerance.
_MOST_NEWTON_ORDER = 1000  # a conjugate-gradient step takes four products of this order
_LARGEST_PRECISION = 1e14  # a W with a larger entry in its inverse counts as singular

# The start from an inverse. On AR designs and `zip`, it saved up to 60% within these limits, and
# about nothing outside them.
_LARGEST_DENSE_PENALTY = 0.005  # above which the inverse is not worth a look
_DENSE_SHARE = 0.5  # of its entries that must outlast the penalty

# Over-relaxation. First factors from 1 to 1.2 were within a few sweeps of each other.
_FIRST_RELAXATION = 1.1
_LARGEST_RELAXATION = 1.85
_SWEEPS_PER_FACTOR = 3  # before their contraction is believed
# Of the last λ's excess over 1. It saved 15% on `wheat`, and below 1 lets the factor fall again.
_INHERITED_SHARE = 0.95

# The method of centres.
_FIRST_MARGIN = 0.1  # the least eigenvalue of the first shifted W
_SHARE_OF_MARGIN = 0.8  # of the least eigenvalue, which each round takes off the diagonal
_SWEEPS_PER_ROUND = 2
_MOST_ROUNDS = 300


class Sweeps:
    """W, and each column's regression on the others."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.dual = np.empty(problem.correlation.shape)
        self.coef = np.zeros(problem.correlation.shape)

    def attempt(self, tol: float) -> Estimate | None:
        """Relaxed sweeps from a start that is not checked, since the certificate judges the end."""
        if _START.forced() == "centres" or not self.problem.u.any():
            return None
        _native.graphical_shrink(*self.problem, self.dual)
        _START.record("inverse" if self._start_from_inverse() else "shrunk")
        return self._relaxed_sweeps(tol)

    def resume(self, forecast: Forecast, members: IndexArray, tol: float) -> Estimate | None:
        """`attempt` from the solutions at earlier λ, of which this problem has these features."""
        if _START.forced() not in (None, "forecast") or not self.problem.u.any():
            return None
        _START.record("forecast")
        _native.graphical_forecast(*self.problem, members, *forecast[:3], self.dual, self.coef)
        return self._relaxed_sweeps(tol, 1 + _INHERITED_SHARE * (forecast.relaxation - 1))

    def solve(self, tol: float) -> Estimate | None:
        """None if there is no minimum."""
        found = self.attempt(tol)
        if found is not None:
            return found
        self.coef[:] = 0
        _native.graphical_shrink(*self.problem, self.dual)
        inverse = _regular_inverse(self.dual)
        start = "centres" if inverse is None and self.problem.u.any() else "shrunk"
        if _START.pick(start, possible=("shrunk", "centres")) == "centres":
            self._search_by_centres()
            inverse = _regular_inverse(self.dual)
            found = None if inverse is None else copy.deepcopy(self)._relaxed_sweeps(tol)
        if found is not None or inverse is None:
            return found
        return self._solve_exactly(inverse, tol)

    def _solve_exactly(self, inverse: FloatArray, tol: float) -> Estimate:
        """From a feasible, positive definite W with this inverse."""
        problem = self.problem
        if problem.u.any():
            found = self._exact_sweeps(0 if _SOLVER.forced() == "newton" else _MOST_SWEEPS, tol)
            if found.error <= tol:
                return found
            other = certify(problem, inverse, self.dual)
        else:
            found = certify(problem, inverse, self.dual)
            if found.error <= tol:
                return found
            other = self._certify()
        found = min(found, other, key=lambda estimate: estimate.gap)
        if found.error <= tol or not self._may_take_newton_steps():
            return found
        _SOLVER.record("newton")
        return newton(problem, found, self.dual, tol)

    def _start_from_inverse(self) -> bool:
        """Where Θ looks dense, takes β and the signs of W − S from W⁻¹. Tells whether it did."""
        correlation, u, _ = self.problem
        is_wanted = _START.forced() == "inverse"
        if not is_wanted and u.max() > math.sqrt(_LARGEST_DENSE_PENALTY):
            return False
        inverse = _regular_inverse(self.dual)
        if inverse is None:
            return False
        # Moving Wᵢⱼ by Λᵢⱼ moves Θᵢⱼ by about ΛᵢⱼΘᵢᵢΘⱼⱼ.
        penalty = self.problem.penalty()
        survives = np.abs(inverse) > penalty * np.outer(inverse.diagonal(), inverse.diagonal())
        if not is_wanted and survives.mean() < _DENSE_SHARE:
            return False
        self.dual[:] = correlation + penalty * np.sign(inverse) * survives
        self.coef[:] = -inverse / inverse.diagonal()[:, None]
        np.fill_diagonal(self.coef, 0.0)
        return True

    def _search_by_centres(self) -> None:
        """Makes W positive definite, if any feasible W is.

        With a shift added to the diagonal of S, there is such a W. Sweeps raise its determinant,
        and with it the least eigenvalue, most of which then comes off the shift. That ends when no
        shift is left, or with a Θ along which the objective falls for ever.
        """
        dual = self.dual
        identity = np.eye(len(dual))
        shift = _FIRST_MARGIN - min(_least_eigenvalue(dual), 0.0)
        for _ in range(_MOST_ROUNDS):
            scale = 1 + shift  # The kernel needs a diagonal of ones.
            dual[:] = (dual + shift * identity) / scale
            shifted = (self.problem.correlation + shift * identity) / scale
            u = self.problem.u / np.sqrt(scale)
            bounds = None if self.problem.bounds is None else self.problem.bounds / scale
            for _ in range(_SWEEPS_PER_ROUND):
                _native.graphical_sweep(shifted, u, bounds, dual, self.coef, True, 1.0)
            precision = _native.graphical_precision(dual, self.coef)
            margin = scale * _least_eigenvalue(dual)
            dual *= scale
            np.fill_diagonal(dual, 1.0)
            if self.problem.linear_terms(precision) <= 0 and lapack.cholesky(precision) is not None:
                return
            shift -= _SHARE_OF_MARGIN * margin
            if shift <= 0 or margin * _LARGEST_PRECISION < 1:
                return

    def _relaxed_sweeps(self, tol: float, first_factor: float = 1.0) -> Estimate | None:
        """Each column is solved roughly, and W overshoots it. None unless that reaches `tol`."""
        if _SOLVER.forced() in ("exact", "newton"):
            return None
        _SOLVER.record("relaxed")
        relaxation = _Relaxation(max(first_factor, _FIRST_RELAXATION))
        progress = _Progress()
        aim = tol
        last = 0.0
        for _ in range(_MOST_SWEEPS):
            change, distance, is_complete = _native.graphical_sweep(
                *self.problem, self.dual, self.coef, False, relaxation.factor
            )
            if not is_complete:
                return None
            is_close = aim == tol and _ERROR_MARGIN * change * change <= tol * last
            last = change
            if change <= aim or is_close:
                found = self._certify(tol)
                if found.error <= tol:
                    return found._replace(relaxation=relaxation.factor)
                aim = _next_aim(change, found.error, tol)
            relaxation.observe(distance)
            progress.observe(change)
            if progress.has_stalled:
                return self._polished(tol) if change <= _SETTLED else None
        return None

    def _polished(self, tol: float) -> Estimate | None:
        """Newton steps from a W that has all but settled. None unless they reach `tol`."""
        if not self._may_take_newton_steps():
            return None
        found = self._certify()
        if found.error > tol:
            _SOLVER.record("newton")
            found = newton(self.problem, found, self.dual, tol)
        return found if found.error <= tol else None

    def _exact_sweeps(self, most: int, tol: float) -> Estimate:
        progress = _Progress()
        aim = tol
        for _ in range(most):
            _SOLVER.record("exact")
            change = _native.graphical_sweep(*self.problem, self.dual, self.coef, True, 1.0)[0]
            progress.observe(change)
            if change <= _EXACT_NOISE and progress.has_stalled and self._may_take_newton_steps():
                break
            if change > aim:
                continue
            found = self._certify()
            if found.error <= tol or change == 0:
                return found
            aim = _next_aim(change, found.error, tol)
        return self._certify()

    def _may_take_newton_steps(self) -> bool:
        return len(self.dual) <= _MOST_NEWTON_ORDER

    def _certify(self, tol: float = np.inf) -> Estimate:
        precision = _native.graphical_precision(self.dual, self.coef)
        return certify(self.problem, precision, self.dual, tol)


class _Progress:
    """Whether the sweeps still shrink the change in W."""

    def __init__(self) -> None:
        self.has_stalled = False
        self._idle_sweeps = 0
        self._to_beat = math.inf

    def observe(self, change: float) -> None:
        self._idle_sweeps += 1
        if change < self._to_beat:
            self._to_beat = change / 2
            self._idle_sweeps = 0
        self.has_stalled = change == 0 or self._idle_sweeps > _MOST_IDLE_SWEEPS


class _Relaxation:
    """Raises the factor ω toward its optimum in Young's theory of successive over-relaxation.

    Below the optimum, sweeps contract by the ρ for which (ρ + ω − 1)² = ρω²μ², and the optimum is
    2/(1 + √(1 − μ²)). Above it they contract by ω − 1.
    """

    def __init__(self, first_factor: float) -> None:
        self.factor = 1.0
        self._first_factor = first_factor
        self._distances: list[float] = []  # under this factor

    def observe(self, distance: float) -> None:
        """Takes note of how far a sweep moved W."""
        if self.factor == 1:  # The first sweep only finds the supports.
            self.factor = self._first_factor
            return
        if distance == 0:
            return
        self._distances.append(distance)
        if len(self._distances) < _SWEEPS_PER_FACTOR:
            return
        excess = self.factor - 1
        rate = distance / self._distances[-2]
        if excess**0.75 < rate < 1:  # A rate nearer to ω − 1 may be the optimum's already.
            square = (rate + excess) ** 2 / (rate * self.factor**2)
            self.factor = min(2 / (1 + math.sqrt(max(1 - square, 0))), _LARGEST_RELAXATION)
            self._distances.clear()


def _next_aim(change: float, error: float, tol: float) -> float:
    """A certificate costs an inverse, so the next waits until W changes by no more than this."""
    return change * min(tol / error, 0.5) if np.isfinite(error) else change / 10


def _regular_inverse(matrix: FloatArray) -> FloatArray | None:
    inverse = dense_inverse(matrix)
    if inverse is None or inverse.matrix.diagonal().max() > _LARGEST_PRECISION:
        return None
    return inverse.matrix


def _least_eigenvalue(matrix: FloatArray) -> float:
    return float(interruptible(lambda: np.linalg.eigvalsh(matrix), len(matrix) ** 3)[0])
