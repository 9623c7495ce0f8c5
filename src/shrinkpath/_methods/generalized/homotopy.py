"""The exact path (Tibshirani and Taylor 2011), for any way of solving its faces.

csrc/fused/events.h defines a face. Keeping the fused rows independent makes the dual unique on each
face, so no rank decision is needed along the way. Some events then only exchange dependent rows,
and leave β on its line; those are not knots.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from shrinkpath._core import _native
from shrinkpath._methods.generalized.solver import Point, Tick, Track, scaled_dual_gap
from shrinkpath._results.generalized_coefficients import MAX_PATH_BYTES
from shrinkpath._types import BoolArray, FloatArray

FUSED, IDLE = 0, 2

_SLIGHT = 1e-10
_EVENTS_PER_ROW = 200  # far more than any path has; only rounding could make one go round


@dataclass(frozen=True, eq=False)
class Line:
    """The solution on one face."""

    beta: FloatArray  # (2, p): the value at λ = 0, and the slope
    squared_error: float  # at λ = 0
    defect: tuple[float, float] = (
        0.0,
        0.0,
    )  # imbalance adds (defect[0] + λ·defect[1])²/2 to the gap


class Faces(ABC):
    """A problem that can be solved on any face. It starts on the one where all rows are fused."""

    keeps_knots = False

    def __init__(self, n_rows: int) -> None:
        self.face = _native.Face(n_rows)

    @abstractmethod
    def solve(self) -> Line:
        """Fill in the dual and the jumps of `face`."""

    @abstractmethod
    def df(self, apart: BoolArray) -> float:
        """The df of a solution on this face that has jumps in just these rows."""

    def clipping_cost(self, excess: float) -> float:
        """A bound on what the gap gains if each dual is moved by up to this much."""
        return np.inf

    def move(self, row: int, state: int) -> None:
        self.face.state[row] = state

    def snap(self, beta: FloatArray, apart: BoolArray) -> FloatArray:
        """β with no jumps at all in the other rows, where that is cheap."""
        return beta


class Homotopy:
    """Walks down the path. The present face holds from `high` to `low`."""

    def __init__(self, faces: Faces) -> None:
        self.faces = faces
        self.events_left = _EVENTS_PER_ROW * (len(faces.face.state) + 10)
        self.low = np.inf
        self._enter_face()
        self._pass(np.inf)

    @property
    def is_lost(self) -> bool:
        return self.events_left <= 0

    def _enter_face(self) -> None:
        self.line = self.faces.solve()
        self.low, self._row, self._state, self.signs = self.faces.face.next_event()

    def _pass(self, lam: float) -> None:
        """Take all events down to and at λ."""
        while self.low >= lam and self.low > 0 and not self.is_lost:
            self.events_left -= 1
            self.faces.move(self._row, self._state)
            self._enter_face()

    def _point(self, lam: float) -> Point:
        """The solution at a λ on the present face."""
        line, faces = self.line, self.faces
        apart, variation, slack, overshoot, curvature = faces.face.at(lam)
        squared_error = line.squared_error + lam * (lam * curvature)
        gap = scaled_dual_gap(squared_error, lam * variation, lam * slack, overshoot)
        if overshoot > _SLIGHT:  # Near the rounding level of y, clipping is the far better bound.
            gap = min(gap, lam * slack + faces.clipping_cost(lam * overshoot))
        return Point(
            lam,
            faces.snap(line.beta[0] + lam * line.beta[1], apart),
            squared_error,
            variation if apart.any() else 0.0,
            gap + (line.defect[0] + lam * line.defect[1]) ** 2 / 2,
            faces.df(apart),
            np.packbits(apart) if faces.keeps_knots else None,
        )

    def descend(self, lam: float) -> Point:
        """The solution at a λ below all that were asked for so far."""
        self._pass(lam * (1 + 1e-11))
        return self._point(lam)

    def next_knot(self, end: float) -> Point | None:
        """The next knot above `end`, if there is one."""
        while self.low > end and not self.is_lost:
            above, point = self.signs, self._point(self.low)
            self._pass(self.low)
            if above.tobytes() != self.signs.tobytes():
                return point
        return None


def first_knot(faces: Faces) -> float:
    knot = Homotopy(faces).next_knot(0.0)
    return 0.0 if knot is None else knot.lam


def check_path_size(n_knots: int, n_coefficients: int) -> None:
    size = 8 * n_knots * n_coefficients
    if size > MAX_PATH_BYTES:
        raise ValueError(
            f"exact=True needs about {n_knots} knots of {n_coefficients} coefficients, or "
            f"{size / 2**30:.1f} GiB, and the limit is {MAX_PATH_BYTES / 2**30:.0f} GiB of memory; "
            "use a grid of lambda instead (exact=False)"
        )


def trace(faces: Faces, min_ratio: float, tick: Tick) -> Track:
    """Every knot, and then the end of the path."""
    walk = Homotopy(faces)
    points: list[Point] = []
    piece_df, end = [], 0.0
    while True:
        piece_df.append(faces.df(walk.signs != 0))
        knot = walk.next_knot(end)
        if knot is None:
            break
        points.append(knot)
        end = min_ratio * points[0].lam
        check_path_size(len(points), len(knot.coef))
        if tick is not None:
            tick()
    points.append(
        walk.descend(min(walk.low, points[-1].lam / 2) if walk.is_lost and points else end)
    )
    reason = "rounding errors hid the next knot; use a grid of lambda" if walk.is_lost else None
    return replace(Track.of(points), piece_df=np.array(piece_df), stop_reason=reason)
