"""From score curves to the chosen points."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkpath._results.path import Path
from shrinkpath._results.tuning import Tuning
from shrinkpath._types import FloatArray
from shrinkpath._warnings import GridWarning, warn

_TIE = 1e-13  # scores this close differ by rounding alone
_FLAT = 1e-4  # a last step that gains less than this share of the score promises nothing more


@dataclass(frozen=True, eq=False)
class Curve:
    """A score at each point of one path."""

    path: Path
    score: FloatArray
    se: FloatArray | None = None
    fold_scores: FloatArray | None = None
    predictions: FloatArray | None = None


def as_paths(name: str, value: Any) -> list[Path]:
    paths = list(value) if isinstance(value, list | tuple) else [value]
    if not paths or not all(isinstance(path, Path) for path in paths):
        raise TypeError(f"{name} must be a Path, such as lasso_path returns, or a list of them")
    return paths


def choose(curves: Sequence[Curve], criterion: str, maximize: bool = False) -> Tuning:
    """The best point of all curves. Ties go to the larger λ, then to the earlier path."""
    sign = -1.0 if maximize else 1.0
    losses = [np.where(np.isnan(curve.score), np.inf, sign * curve.score) for curve in curves]
    winner = int(np.argmin([loss.min() for loss in losses]))
    curve, loss = curves[winner], losses[winner]
    if loss.min() == np.inf:
        raise ValueError(f"score: the {criterion} is not finite at any point of the path")
    se = np.zeros_like(loss) if curve.se is None else curve.se
    best = _first_within(loss, loss.min())
    one_se = _first_within(loss, loss[best] + se[best])

    at_end = _is_open_end(curve.path, best)
    if at_end and np.partition(loss, 1)[1] - loss[best] > _FLAT * abs(loss[best]):
        side = "more" if best == 0 else "less"
        warn(
            f"the best {criterion} is at the end of the grid; "
            f"a path that reaches {side} penalized fits may do better",
            GridWarning,
        )
    best_fit = curve.path[best]
    return Tuning(
        path=curve.path,
        score=curve.score,
        se=se,
        fold_scores=curve.fold_scores,
        predictions=curve.predictions,
        best=best_fit,
        one_se=best_fit if one_se == best else curve.path[one_se],
        best_index=best,
        one_se_index=one_se,
        at_grid_end=at_end,
        criterion=criterion,
    )


def _first_within(loss: FloatArray, limit: float) -> int:
    return int(np.argmax(loss <= limit + _TIE * abs(limit)))


def _is_open_end(path: Path, i: int) -> bool:
    """Whether there are other solutions beyond point i, which the grid does not reach."""
    if len(path) == 1:
        return False
    if i == 0:
        return bool(path._measure("l1_norm", path._solutions.point(0))[0] > 0)
    return i == len(path) - 1 and path.index[i] > 0
