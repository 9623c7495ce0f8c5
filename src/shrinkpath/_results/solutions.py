"""What a method hands to the results: one `Model`, and its `Solutions` along a grid."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkpath._core.threads import interruptible
from shrinkpath._input.arrays import reject
from shrinkpath._input.features import Features, Schema
from shrinkpath._input.moments import LARGEST_VALUE
from shrinkpath._input.options import as_choice
from shrinkpath._input.row_labels import check_row_labels
from shrinkpath._results.coefficients import Coefficients
from shrinkpath._types import BoolArray, FloatArray, IndexArray, read_only
from shrinkpath._warnings import ConvergenceWarning, warn
from shrinkpath.families import Family


@dataclass(frozen=True, eq=False)
class Model:
    """What every point of a path shares. It holds no training rows."""

    method: str  # as shown to users, such as "lasso"
    schema: Schema
    family: Family
    has_intercept: bool
    scale: FloatArray  # coefficients times this are penalized: the columns' sd, or ones
    column_sd: FloatArray | None = None  # whether or not the fit was standardized
    penalty_factor: FloatArray | None = None
    has_offset: bool = False
    by_step: bool = False  # indexed by increasing step, not by decreasing λ
    piecewise_linear: bool = False  # exactly linear between neighbouring points
    is_bounded: BoolArray | None = None  # which coefficients had a finite bound

    @property
    def title(self) -> str:
        return self.method if self.family.is_quadratic else f"{self.family.name} {self.method}"

    @property
    def has_constant(self) -> bool:
        """Whether an intercept, or Cox's baseline, absorbs a constant in η."""
        return self.has_intercept or not self.family.has_intercept

    @property
    def is_usable(self) -> BoolArray | None:
        """The features that no infinite penalty leaves out, or None for all."""
        return None if self.penalty_factor is None else self.penalty_factor < np.inf

    @property
    def n_usable(self) -> int:
        """How many of those there are, less the levels that only repeat the constant."""
        return self.schema.n_independent(self.has_constant, self.is_usable)

    @property
    def index_name(self) -> str:
        return "step" if self.by_step else "lambda"

    @property
    def norm_scale(self) -> FloatArray:
        """`scale`, with zeros for the unpenalized features, which norms leave out."""
        return self.scale if self.penalty_factor is None else self.scale * (self.penalty_factor > 0)

    def output_names(self, solutions: "Solutions") -> list[str]:
        """Those of the classes or targets; none if there is one linear predictor."""
        if solutions.intercept.ndim == 1:
            return []
        return list(map(str, self.family.output_labels(solutions.intercept.shape[1])))

    def signal_axes(self) -> dict[str, Any] | None:
        """Where each coefficient lies, if the coefficients are a fitted signal."""
        return None

    def read_offset(self, offset: Any, n_rows: int) -> FloatArray | None:
        if offset is not None:
            values = self.family.encode_offset(offset, n_rows)
            reject(
                "offset", values, np.abs(values) > LARGEST_VALUE, f"must be below {LARGEST_VALUE:g}"
            )
            return values
        if self.has_offset:
            raise ValueError("offset is required, because the model was fitted with one")
        return None

    def predict(self, solutions: "Solutions", X: Any, kind: str, offset: Any, unseen: str) -> Any:
        """Predictions (n, L[, K]) of the given kind."""
        as_choice("kind", kind, ("response", "link", "class"))
        check_row_labels(X=X, offset=offset)

        def link(features: Features) -> FloatArray:
            shift = self.read_offset(offset, features.n_rows)
            return solutions.linear_predictor(features, None, shift)

        eta = self.schema.apply(link, X, unseen, solutions.coefficients.used)
        if kind == "class":
            return self.family.classify(eta)
        return eta if kind == "link" else self.family.mean(eta)


@dataclass(frozen=True, eq=False)
class Solutions:
    """L solutions in the user's units. `df` is None until someone has paid for it."""

    index: FloatArray  # λ, or the step
    coefficients: Coefficients
    intercept: FloatArray
    deviance_ratio: FloatArray
    kkt: FloatArray
    converged: BoolArray
    df: FloatArray | None
    stop_reason: str | None = None
    separated: bool = False  # some point has no finite optimum

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                read_only(value)

    def __len__(self) -> int:
        return len(self.index)

    def point(self, i: int) -> "Solutions":
        """Point i alone, sharing no memory with the others."""
        return Solutions(
            self.index[[i]],
            self.coefficients.point(i),
            self.intercept[[i]],
            self.deviance_ratio[[i]],
            self.kkt[[i]],
            self.converged[[i]],
            None if self.df is None else self.df[[i]],
            separated=self.separated and not self.converged[i],
        )

    def linear_predictor(
        self, features: Features, rows: IndexArray | None, offset: FloatArray | None
    ) -> FloatArray:
        """offset + b₀ + X β on the given rows (all if None), shape (n, L[, K])."""
        n_entries = features.values.size * (1 if rows is None else len(rows) / features.n_rows)
        work = n_entries * self.intercept.size / 10
        eta = interruptible(lambda: self.coefficients.apply(features, rows), work)
        eta += self.intercept
        if offset is not None:
            eta += (offset if rows is None else offset[rows])[:, None]
        return eta


ILL_CONDITIONED = "The problem is very ill-conditioned there: use a larger λ or a larger tol."


def separation_advice(names: str = "") -> str:
    return (
        f"The cause is separation: features without a penalty{names} predict some rows perfectly, "
        "so their coefficients grow without limit. Use λ > 0 and a positive penalty_factor for "
        "them, or leave them out."
    )


def report_unconverged(
    index: FloatArray,
    converged: BoolArray,
    advice: str = ILL_CONDITIONED,
    separated: bool = False,
) -> None:
    """The one warning of a call, if any of its points lacks a certificate."""
    if not converged.all():
        failed = index[~converged]
        if separated:
            advice = separation_advice()
        warn(
            f"{len(failed)} of {len(index)} points did not converge, the first at "
            f"{failed[0]:.4g} (see `converged` and `kkt`). {advice}",
            ConvergenceWarning,
        )
