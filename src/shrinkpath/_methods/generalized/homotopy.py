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
from shrinkpath._solutions.generalized import MAX_PATH_BYTES
from shrinkpath._types import BoolArray, FloatArray

FUSED = 0
IDLE = 2

_SLIGHT_OVERSHOOT = 1e-10  # up to this, scaling the dual is bound enough
_SIMULTANEOUS = 1e-11  # as in events.c
_EVENTS_PER_ROW = 200  # far more than any path has; only rounding could make one go round
_CYCLING = "rounding errors hid the next knot; use a grid of lambda"


@dataclass(frozen=True, eq=False)
class FaceSolution:
    """The solution on one face."""

    beta: FloatArray  # (2, p): the value at λ = 0, and the slope
    squared_error: float  # at λ = 0
    # The error in Aᵀr = Dᵀu adds (defect[0] + λ·defect[1])²/2 to the gap.
    defect: tuple[float, float] = (0.0, 0.0)


class Faces(ABC):
    """A problem that can be solved on any face. It starts on the one where all rows are fused."""

    keeps_knots = False

    def __init__(self, n_rows: int) -> None:
        self.face = _native.Face(n_rows)

    @abstractmethod
    def solve(self) -> FaceSolution:
        """Fill in the dual and the jumps of `face`."""

    @abstractmethod
    def df(self, has_jump: BoolArray) -> float:
        """The df of a solution on this face that has jumps in just these rows."""

    def clipping_cost(self, excess: float) -> float:
        """A bound on what the gap gains if each dual is moved by up to this much."""
        return np.inf

    def move(self, row: int, state: int) -> None:
        self.face.state[row] = state

    def snap(self, beta: FloatArray, has_jump: BoolArray) -> FloatArray:
        """β with no jumps at all in the other rows, where that is cheap."""
        return beta


class Homotopy:
    """Walks down the path. The present face holds down to λ = `low`."""

    def __init__(self, faces: Faces) -> None:
        self.faces = faces
        self.events_left = _EVENTS_PER_ROW * (len(faces.face.state) + 10)
        self.low = np.inf
        self._enter_face()
        self._pass(np.inf)

    @property
    def is_cycling(self) -> bool:
        return self.events_left <= 0

    def _enter_face(self) -> None:
        self.line = self.faces.solve()
        self.low, self._row, self._state, self.signs = self.faces.face.next_event()

    def _pass(self, lam: float) -> None:
        """Take all events down to and at λ."""
        while self.low >= lam and self.low > 0 and not self.is_cycling:
            self.events_left -= 1
            self.faces.move(self._row, self._state)
            self._enter_face()

    def _point(self, lam: float) -> Point:
        """The solution at a λ on the present face."""
        line = self.line
        faces = self.faces
        has_jump, variation, slack, overshoot, curvature = faces.face.at(lam)
        squared_error = line.squared_error + lam * (lam * curvature)
        gap = scaled_dual_gap(squared_error, lam * variation, lam * slack, overshoot)
        if overshoot > _SLIGHT_OVERSHOOT:  # Near the rounding level of y, clipping does far better.
            gap = min(gap, lam * slack + faces.clipping_cost(lam * overshoot))
        return Point(
            lam,
            faces.snap(line.beta[0] + lam * line.beta[1], has_jump),
            squared_error,
            variation if has_jump.any() else 0.0,
            gap + (line.defect[0] + lam * line.defect[1]) ** 2 / 2,
            faces.df(has_jump),
            np.packbits(has_jump) if faces.keeps_knots else None,
        )

    def solve(self, lam: float) -> Point:
        """The solution at a λ below all that were asked for so far."""
        self._pass(lam * (1 + _SIMULTANEOUS))
        return self._point(lam)

    def next_knot(self, end: float) -> Point | None:
        """The next knot above `end`, if there is one."""
        while self.low > end and not self.is_cycling:
            above = self.signs
            point = self._point(self.low)
            self._pass(self.low)
            if above.tobytes() != self.signs.tobytes():
                return point
        return None

    def path(self, min_ratio: float, tick: Tick) -> Track:
        """Every knot, and then the end of the path."""
        points: list[Point] = []
        piece_df = []
        end = 0.0
        while True:
            piece_df.append(self.faces.df(self.signs != 0))
            knot = self.next_knot(end)
            if knot is None:
                break
            points.append(knot)
            end = min_ratio * points[0].lam
            check_path_size(len(points), len(knot.coef))
            if tick is not None:
                tick()
        if self.is_cycling and points:
            end = min(self.low, points[-1].lam / 2)
        track = replace(Track.of([*points, self.solve(end)]), piece_df=np.array(piece_df))
        return replace(track, stop_reason=_CYCLING) if self.is_cycling else track


def check_path_size(n_knots: int, n_coefficients: int) -> None:
    size = 8 * n_knots * n_coefficients
    if size > MAX_PATH_BYTES:
        raise ValueError(
            f"exact=True needs about {n_knots} knots of {n_coefficients} coefficients, or "
            f"{size / 2**30:.1f} GiB, and the limit is {MAX_PATH_BYTES / 2**30:.0f} GiB of memory; "
            "use a grid of lambda instead (exact=False)"
        )
