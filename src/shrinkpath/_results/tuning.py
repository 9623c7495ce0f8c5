"""The outcome of tuning a path."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkpath._output import plots, text
from shrinkpath._results.fit import Fit
from shrinkpath._results.path import Path
from shrinkpath._types import FloatArray, read_only


@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """A score at each point of a path, and the points that it picks.

    Attributes
    ----------
    path
        The path that won.
    score, se
        The score at each of its L points, and its standard error (0 where there is none).
    fold_scores
        Shape (folds, L), or None for a criterion that has no folds.
    predictions
        Each row's held-out prediction, shape (n, L[, K]), if they were kept.
    best, one_se
        The best point, and the most penalized one within a standard error of it.
    best_index, one_se_index
        Their positions on `path`.
    at_grid_end
        Whether the best point is at an end of the grid beyond which a better one may lie.
    criterion
        What was measured, in words.
    """

    path: Path
    score: FloatArray
    se: FloatArray
    fold_scores: FloatArray | None
    predictions: FloatArray | None
    best: Fit
    one_se: Fit
    best_index: Any
    one_se_index: Any
    at_grid_end: bool
    criterion: str

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                read_only(value)

    @property
    def lambdas(self) -> FloatArray | None:
        """The λ of `path`."""
        return self.path.lambdas

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the score with error bars, and mark the two chosen points."""
        return plots.tuning_curve(
            self.path._model.index_name,
            self.path.index,
            self.criterion,
            self.score,
            self.se,
            self._chosen(),
            ax,
        )

    def __repr__(self) -> str:
        chosen = self._chosen()
        rows = list(chosen.values())
        return text.describe_tuning(
            self.path._model.title,
            self.criterion,
            {
                "": list(chosen),
                self.path._model.index_name: self.path.index[rows],
                "score": self.score[rows],
                "se": self.se[rows],
                "n_nonzero": [self.best.n_nonzero, self.one_se.n_nonzero],
            },
            self.at_grid_end,
        )

    def _chosen(self) -> dict[str, int]:
        return {"best": self.best_index, "one_se": self.one_se_index}
