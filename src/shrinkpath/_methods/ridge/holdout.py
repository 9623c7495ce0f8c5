"""Held-out errors in closed form: for a group G they are (I − H)_GG⁻¹ r_G.

Where that system is too close to singular to be trusted, or costs more than a refit, the group
is left in `unsolved` for the caller to refit. Rows count within the sample.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shrinkpath._core.blocks import ALL, slices
from shrinkpath._core.locks import cached_property
from shrinkpath._methods.ridge.hat import Hat, TallHat
from shrinkpath._methods.spectral.routes import HOLD_OUT
from shrinkpath._results.hat import HeldOut, MixedErrors
from shrinkpath._solutions.factored import expand
from shrinkpath._types import EPS, BoolArray, FloatArray, IndexArray

_HIGH_LEVERAGE = 1e-3  # of 1 − h
_UNSUPPORTED = 1e-8  # A row with this little left after the unpenalized fit decides that fit.
_SINGULAR = 1e-5  # the least eigenvalue of a group's I − H that is solved
_MANY_TARGETS = 16  # From here a low-rank form of the shares may save work.
_SMALL_GROUP = 16  # Up to here all systems are eliminated together, and not by LAPACK.


def _only(kept: BoolArray, *arrays: Any) -> list[Any]:
    return [array[kept] for array in arrays]


def _solve_small(
    projection: FloatArray, left: FloatArray, shares: FloatArray, errors: FloatArray
) -> None:
    """Solves (M + U diag(shares) Uᵀ)x = errors in place, for every group and λ at once.

    `left` is (size, groups, rank) and `errors` (size, groups, L, K). LAPACK would spend most of its
    time on starting each system. They are positive definite, so elimination needs no pivoting.
    """
    size = len(left)
    upper = [(left[i] * left[i:]) @ shares.T + projection.T[i:, i, :, None] for i in range(size)]
    for i, row in enumerate(upper):
        for j in range(i + 1, size):
            ratio = row[j - i] / row[0]
            upper[j] -= ratio * row[j - i :]
            errors[j] -= ratio[..., None] * errors[i]
    for i, row in reversed([*enumerate(upper)]):
        for j in range(i + 1, size):
            errors[i] -= row[j - i, ..., None] * errors[j]
        errors[i] /= row[0, ..., None]


class HoldOut:
    def __init__(self, hat: Hat, grid: FloatArray) -> None:
        self.hat = hat
        self._roots = hat.design.roots
        self.shares = hat.spectrum.residual_shares(grid)
        self._shares_and_one = np.column_stack([self.shares, np.ones(len(grid))])
        self.least_shares = self.shares[np.argmin(grid)]
        self.coordinates = hat.spectrum.penalized.coordinates
        self.n_points = len(grid)
        self.n_targets = self.coordinates.shape[1]
        self.unsolved: list[IndexArray] = []

    def single_rows(self, rows: IndexArray) -> Iterator[HeldOut | MixedErrors]:
        hat = self.hat
        deferred = [rows[:0]]
        width = 4 * (hat.width + self.n_points + self.n_targets)  # which keeps blocks in the cache
        for part in slices(len(rows), width, 256):
            chosen = rows[part]
            left, basis, residual = hat.rows(chosen)
            diagonal = hat.diagonal(basis)
            if hat.by_subtraction and diagonal.min() < _HIGH_LEVERAGE:
                kept = diagonal + left**2 @ self.least_shares >= _HIGH_LEVERAGE
                deferred.append(chosen[~kept])
                chosen, left, diagonal, residual = _only(kept, chosen, left, diagonal, residual)
            yield from self._divide(chosen, left, diagonal, residual)
        high = np.concatenate(deferred)
        if high.size:
            assert isinstance(hat, TallHat)
            yield from self._divide(high, *hat.high_leverage_rows(high))

    def _divide(
        self, rows: IndexArray, left: FloatArray, diagonal: FloatArray, residual: FloatArray
    ) -> Iterator[HeldOut | MixedErrors]:
        """rᵢ / (1 − hᵢ), in the units of y."""
        squares = left**2
        remaining = np.column_stack([squares, diagonal]) @ self._shares_and_one.T
        kept = diagonal + squares.sum(axis=1) >= _UNSUPPORTED
        kept &= ~self._amplifies_errors(diagonal, remaining)
        if not kept.all():
            self.unsolved.extend(rows[~kept, None])
            rows, left, remaining, residual = _only(kept, rows, left, remaining, residual)
        roots = self._roots[rows, None]
        left = left / roots
        residual = residual / roots
        if self._low_rank_shares is not None:
            yield from self._mix(rows, left, residual, remaining, *self._low_rank_shares)
            return
        if self.n_targets == 1:
            errors = np.hstack([left * self.coordinates.T, residual]) @ self._shares_and_one.T
            errors /= remaining
            yield HeldOut(rows[:, None], ALL, errors[:, None, :, None])
            return
        for part in slices(len(rows), self.n_points * self.n_targets):
            errors = expand(left[part], self.shares, self.coordinates)
            errors += residual[part, None]
            errors /= remaining[part, :, None]
            yield HeldOut(rows[part, None], ALL, errors[:, None])

    def _amplifies_errors(self, diagonal: FloatArray, remaining: FloatArray) -> BoolArray:
        """Whether dividing by 1 − h would magnify the singular vectors' errors too far."""
        design = self.hat.design
        part = self.hat.spectrum.penalized
        # A wide design is backward stable anyway, and all of its rows might ask for a refit.
        is_costly = not self.hat.by_subtraction and design.n_rows**3 * design.width > 1e10
        if (
            is_costly
            or self.hat.is_graded
            or part.values.size == 0
            or diagonal.min(initial=1.0) > _HIGH_LEVERAGE
        ):
            return np.zeros(len(diagonal), dtype=bool)
        noise = EPS * min(part.condition, part.values[0] / part.values[-1])
        carried = np.sqrt(np.abs(diagonal))[:, None] + self.shares[:, -1]
        return np.any(carried > max(1e-8 / noise, 1e3) * remaining, axis=1)

    @cached_property
    def _low_rank_shares(self) -> tuple[FloatArray, FloatArray] | None:
        """The shares as a product (L, m)(m, rank) to rounding level, if that saves work.

        They are smooth in λ, so m is about 20, and m products with the targets serve every λ.
        """
        if self.n_targets < _MANY_TARGETS or self.shares.size == 0:
            return None
        largest = self.shares[:, -1:]
        if (self.shares[:, :1] < 1e-8 * largest).any():
            return None
        left, values, right = np.linalg.svd(self.shares / largest, full_matrices=False)
        terms = np.count_nonzero(values > 2 * EPS * values[0])
        if 2 * terms > self.n_points:
            return None
        return largest * left[:, :terms] * values[:terms], right[:terms]

    def _mix(
        self,
        rows: IndexArray,
        left: FloatArray,
        residual: FloatArray,
        divisor: FloatArray,
        mixture: FloatArray,
        patterns: FloatArray,
    ) -> Iterator[HeldOut | MixedErrors]:
        # The residual that no λ shrinks is one more term, in the place of a pattern of zeros.
        mixture = np.pad(mixture, ((0, 0), (0, 1)), constant_values=1.0)
        patterns = np.pad(patterns, ((0, 1), (0, 0)))
        for part in slices(len(rows), len(patterns) * self.n_targets, 32):
            terms = expand(left[part], patterns, self.coordinates)
            terms[:, -1] = residual[part]
            yield MixedErrors(rows[part], mixture / divisor[part, :, None], terms)

    def groups(self, members: IndexArray) -> Iterator[HeldOut | MixedErrors]:
        """For groups of one size: `members` has shape (groups, size)."""
        size = members.shape[1]
        if size == 1:
            cheapest = "rows"
        elif self._is_refit_cheaper(size):
            cheapest = "refit"
        else:
            cheapest = "small_groups" if size <= _SMALL_GROUP else "large_groups"
        route = HOLD_OUT.pick(cheapest, (cheapest, "small_groups", "large_groups", "refit"))
        if route == "rows":
            yield from self.single_rows(members[:, 0])
        elif route == "refit":
            self.unsolved.extend(members)
        else:
            is_small = route == "small_groups"
            width = self.hat.width + self.n_targets
            if is_small:
                width += self.n_points * (size + self.n_targets)
            for part in slices(len(members), size * width):
                yield from self._solve_groups(members[part], is_small)

    def _is_refit_cheaper(self, size: int) -> bool:
        n_rows = self.hat.design.n_rows
        width = self.hat.design.width
        order = min(size, self.hat.width)
        smaller = min(n_rows, width)
        closed_form = self.n_points * order**2 * (2 * self.hat.spectrum.rank + 2 * order)
        return closed_form > 5e7 + n_rows * width * (smaller + 200) + 10 * smaller**3

    def _solve_groups(self, members: IndexArray, is_small: bool) -> Iterator[HeldOut]:
        left, basis, residual = (
            values.reshape(*members.shape, values.shape[1])
            for values in self.hat.rows(members.ravel())
        )
        frame = None
        inner_left = left
        if not is_small and self.hat.by_subtraction and basis.shape[1] > basis.shape[2]:
            # Outside the span of its rows of the basis, a large group's I − H is the identity.
            frame, basis = np.linalg.qr(basis)
            inner_left = frame.mT @ left
        projection = self.hat.projection(basis)
        kept = self._is_regular(projection + (inner_left * self.least_shares) @ inner_left.mT)
        self.unsolved.extend(members[~kept])
        if not kept.any():
            return
        members, left, inner_left, projection, residual = _only(
            kept, members, left, inner_left, projection, residual
        )
        frame = None if frame is None else frame[kept]
        if is_small:
            yield from self._solve_small_groups(members, left, projection, residual)
            return
        for points in slices(self.n_points, residual.size + projection.size + inner_left.size):
            system = projection + (inner_left * self.shares[points, None, None]) @ inner_left.mT
            errors = expand(left.reshape(members.size, -1), self.shares[points], self.coordinates)
            errors = np.moveaxis(errors.reshape(*members.shape, *errors.shape[1:]), 2, 0) + residual
            if frame is None:
                errors = np.linalg.solve(system, errors)
            else:
                inner = frame.mT @ errors
                errors += frame @ (np.linalg.solve(system, inner) - inner)
            errors /= self._roots[members, None]
            yield HeldOut(members, points, np.moveaxis(errors, 0, 2))

    def _solve_small_groups(
        self, members: IndexArray, left: FloatArray, projection: FloatArray, residual: FloatArray
    ) -> Iterator[HeldOut]:
        left = np.ascontiguousarray(left.swapaxes(0, 1))
        for points in slices(self.n_points, residual.size + projection.size):
            errors = expand(left.reshape(members.size, -1), self.shares[points], self.coordinates)
            errors = errors.reshape(*members.T.shape, *errors.shape[1:])
            errors += residual.swapaxes(0, 1)[:, :, None]
            _solve_small(projection, left, self.shares[points], errors)
            errors /= self._roots[members.T, None, None]
            yield HeldOut(members, points, errors.swapaxes(0, 1))

    def _is_regular(self, systems: FloatArray) -> BoolArray:
        """Whether each group's least eigenvalue stands clear of the errors in its entries."""
        values = np.linalg.eigvalsh(systems)
        if self.hat.by_subtraction:
            return values[:, 0] > _SINGULAR
        floor = self.least_shares.min(initial=1.0)
        return values[:, 0] > _SINGULAR * np.maximum(values[:, -1], floor)
