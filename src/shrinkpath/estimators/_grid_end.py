"""Whether a better alpha may lie beyond a grid, which is in decreasing order."""

import math

import numpy as np

from shrinkpath._types import FloatArray
from shrinkpath._warnings import GridWarning, warn

# A tenfold step in alpha that gains less than this share of the loss promises nothing more.
# It is about the rate below which `cross_validate` is silent on a default grid.
_FLAT_DECADE = 2e-3

# A minimum within this factor of the last alpha may be a mere ripple. On the raw breast-cancer
# data, one at 1.75 times the last alpha has 5 features, and hides a lower one with more.
_NEAR = 3.0

# A grid is extended to this share of its last alpha.
_EXTENSION = 0.01

# Below this share of the first alpha, tol·alpha is lost in the gradient's rounding.
_LEAST_EPS = 1e-9


def report_end(alphas: FloatArray, loss: FloatArray, best: int) -> None:
    """Warn if `best` ends the grid and the last step still gained."""
    end = alphas[best]
    if end == 0 or end not in (alphas[0], alphas[-1]) or alphas[0] == alphas[-1]:
        return
    others = np.flatnonzero(alphas != end)
    side, neighbour = ("larger", others[0]) if end == alphas[0] else ("smaller", others[-1])
    if not _gains(alphas, loss, int(neighbour), best):
        return
    warn(
        f"the best alpha, {end:.3g}, is at the end of the grid, where the score is still "
        f"improving; {side} alphas may do better",
        GridWarning,
    )


def wider_eps(alphas: FloatArray, loss: FloatArray) -> float | None:
    """The last alpha of a longer grid, over the first. None unless the held-out loss fell over
    this grid's last tenfold step, to a minimum at or near its end."""
    best = int(np.nanargmin(loss))
    earlier = max(int((alphas >= 10 * alphas[-1]).sum()) - 1, 0)
    is_near = earlier < best and alphas[best] <= _NEAR * alphas[-1]
    if not (is_near and _gains(alphas, loss, earlier, best)):
        return None
    eps = _EXTENSION * float(alphas[-1] / alphas[0])
    return eps if eps >= _LEAST_EPS else None


def _gains(alphas: FloatArray, loss: FloatArray, start: int, stop: int) -> bool:
    decades = abs(math.log10(alphas[start] / alphas[stop])) if alphas[start] else math.inf
    return float(loss[start]) - float(loss[stop]) > _FLAT_DECADE * decades * abs(float(loss[stop]))
