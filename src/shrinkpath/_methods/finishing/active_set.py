"""min ½‖c − Rβ‖² + Σ lⱼ|βⱼ| within bounds, by an active-set method on an updated QR factorization.

It never forms RᵀR, so it resolves columns that differ in their last few digits.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from shrinkpath._core.threads import check_cancelled
from shrinkpath._types import EPS, FloatArray, IndexArray

# Pivots below this many times the columns' rounding are examined one at a time.
_CLEAR_PIVOT = 1e3


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """½‖target − root·β‖², where column j of `root` is known to within `rounding[j]`."""

    root: FloatArray
    target: FloatArray
    rounding: FloatArray

    def with_ridge(self, ridge: FloatArray) -> "LeastSquares":
        """This plus Σ ridgeⱼβⱼ²/2, with no more rows than it needs."""
        (held,) = np.nonzero(ridge)
        if held.size == 0:
            return self
        rows = np.zeros((len(held), len(ridge) + 1))
        rows[np.arange(len(held)), held] = np.sqrt(ridge[held])
        stacked = np.vstack([np.c_[self.root, self.target], rows])
        triangle = np.asarray(np.linalg.qr(stacked, mode="r"))[: len(ridge)]
        return LeastSquares(triangle[:, :-1], triangle[:, -1], self.rounding)

    def fall(self, start: FloatArray, end: FloatArray) -> float:
        """How much lower it is at `end`, without cancellation."""
        change = self.root @ (end - start)
        return float(change @ (self.target - self.root @ start - change / 2))


class ActiveSet:
    """The face is the variables that are free to move, and Q·T is its columns of R."""

    def __init__(
        self,
        model: LeastSquares,
        l1: FloatArray,
        bounds: tuple[FloatArray, FloatArray],
        start: FloatArray,
    ) -> None:
        self.model, self.l1 = model, l1
        self.lower, self.upper = bounds
        self.beta, self.sign = start.copy(), np.sign(start)
        is_smooth = (start != 0) | (l1 == 0)
        (inside,) = np.nonzero(is_smooth & (self.lower < start) & (start < self.upper))
        self._factorize(inside)

    def minimize(self) -> FloatArray:
        """Moves `beta` to the minimum, and returns the gradient of minus the squares there.

        Each round offers every violator one chance to join. It ends with a round that gains no more
        than rounding, so noise cannot make it cycle.
        """
        gradient, residual_norm = self._solve_face()
        while True:
            before, tried = self.beta.copy(), np.zeros(len(self.beta), dtype=bool)
            while True:
                check_cancelled()
                violation = self._violations(gradient)
                urgency = np.where(tried, 0.0, abs(violation) - self.model.rounding * residual_norm)
                urgency[self.face] = 0
                j = int(urgency.argmax())
                if not urgency[j] > 0:
                    break
                tried[j] = True
                if self._admit(j, violation[j], residual_norm):
                    gradient, residual_norm = self._solve_face()
            gain = self.model.fall(before, self.beta) - self.l1 @ (abs(self.beta) - abs(before))
            if not gain > EPS * residual_norm**2 + self._target_rounding() ** 2:
                return gradient

    def _factorize(self, slots: IndexArray) -> None:
        root = self.model.root
        self.q, self.t, self.face = np.eye(len(root)), root[:, :0], slots[:0]
        if slots.size and len(root):
            q, t, order = linalg.qr(root[:, slots], pivoting=True)
            is_clear = abs(t.diagonal()) > _CLEAR_PIVOT * self.model.rounding[slots].max()
            rank = int(np.cumprod(is_clear).sum())
            self.q, self.t, self.face = q, t[:, :rank], slots[order[:rank]]

    def _target_rounding(self) -> float:
        size = np.linalg.norm(self.model.root, axis=0) @ abs(self.beta)
        return float(EPS * (np.linalg.norm(self.model.target) + size))

    def _solve_triangle(self, right: FloatArray, transposed: bool = False) -> FloatArray:
        if right.size == 0:
            return right
        triangle = self.t[: len(self.face)]
        return linalg.solve_triangular(triangle, right, int(transposed), check_finite=False)

    def _solve_face(self) -> tuple[FloatArray, float]:
        """Moves to the face's minimum, dropping those that reach a kink or a bound on the way.

        The gradient comes from the residual that the exact minimum would have. That of the rounded
        β would bury the weak directions under its error along the strong ones.
        """
        while True:
            size = len(self.face)
            rotated = self.q.T @ (self.model.target - self.model.root @ self.beta)
            held = self._solve_triangle(self.l1[self.face] * self.sign[self.face], transposed=True)
            if self._advance(self.face, self._solve_triangle(rotated[:size] - held), 1.0):
                continue
            rotated[:size] = held
            return self.model.root.T @ (self.q @ rotated), float(np.linalg.norm(rotated))

    def _violations(self, gradient: FloatArray) -> FloatArray:
        """How fast the objective falls as each variable moves the better way, with its sign."""
        beta, l1 = self.beta, self.l1
        up = np.maximum(gradient - np.where(beta >= 0, l1, -l1), 0)
        down = np.minimum(gradient + np.where(beta <= 0, l1, -l1), 0)
        return up * (beta < self.upper) + down * (beta > self.lower)

    def _admit(self, j: int, violation: float, residual_norm: float) -> bool:
        """Lets variable j move, unless its violation is only rounding. Says whether it did."""
        size, column = len(self.face), self.model.root[:, j]
        rotated = self.q.T @ column
        combination = self._solve_triangle(rotated[:size])
        rounding = self.model.rounding[j] + abs(combination) @ self.model.rounding[self.face]
        unexplained = np.linalg.norm(rotated[size:])
        self.sign[j] = np.sign(self.beta[j] or violation)
        if unexplained > rounding:
            if abs(violation) <= unexplained * self._target_rounding():
                return False
            self.q, self.t = linalg.qr_insert(self.q, self.t, column, size, "col")
            self.face = np.append(self.face, j)
            return True
        # The face explains this column, so trading it for theirs changes only the penalty.
        if abs(violation) <= rounding * residual_norm:
            return False
        trade = np.sign(violation) * np.append(-combination, 1.0)
        return self._advance(np.append(self.face, j), trade, np.inf)

    def _advance(self, slots: IndexArray, step: FloatArray, longest: float) -> bool:
        """Moves along `step` as far as the first kink or bound. Says whether it met one."""
        has_kink, sign = self.l1[slots] > 0, self.sign[slots]
        low = np.where(has_kink & (sign > 0), 0.0, self.lower[slots])
        high = np.where(has_kink & (sign < 0), 0.0, self.upper[slots])
        ends = np.where(step > 0, high, low)
        times = np.full(len(slots), np.inf)
        with np.errstate(over="ignore"):
            np.divide(ends - self.beta[slots], step, out=times, where=step != 0)
        time = min(times.min(initial=np.inf), longest)
        if time == np.inf:
            return False
        self.beta[slots] = np.clip(self.beta[slots] + time * step, low, high)
        (stopped,) = np.nonzero(times <= time)
        self.beta[slots[stopped]] = ends[stopped]
        for place in stopped[stopped < len(self.face)][::-1]:
            self.q, self.t = linalg.qr_delete(self.q, self.t, place, which="col")
            self.face = np.delete(self.face, place)
        return stopped.size > 0
