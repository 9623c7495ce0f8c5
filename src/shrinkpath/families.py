"""Response families: what y may be, and what the linear predictor η says about it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from shrinkpath._input.arrays import as_floats, as_vector, check_finite, check_length
from shrinkpath._input.options import as_choice
from shrinkpath._types import FloatArray, IndexArray

__all__ = ["Family", "Gaussian"]


@dataclass(frozen=True)
class Family(ABC):
    """A response family. In its methods η has shape (n, L), or (n, L, K) for K outputs."""

    name: ClassVar[str]

    def bind(self, y: Any) -> "Family":
        """This family with whatever it must remember of the training response."""
        return self

    def encode(self, y: Any, n_rows: int) -> FloatArray:
        """Check a response and turn it into numbers."""
        return as_vector("y", y, n_rows)

    def encode_offset(self, offset: Any, n_rows: int) -> FloatArray:
        return as_vector("offset", offset, n_rows)

    def fold_strata(self, y: FloatArray) -> IndexArray | None:
        """Labels of the rows that every fold should get its share of."""
        return None

    @abstractmethod
    def mean(self, eta: FloatArray) -> FloatArray:
        """The inverse link."""

    @abstractmethod
    def deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        """The unit deviance of each row at each of L points, shape (n, L)."""


@dataclass(frozen=True)
class Gaussian(Family):
    """Squared error: the unit deviance is (y − η)², averaged over targets if there are several."""

    name: ClassVar[str] = "gaussian"
    n_targets: int | None = None

    def encode(self, y: Any, n_rows: int) -> FloatArray:
        if self.n_targets is None:
            return super().encode(y, n_rows)
        targets = as_floats("y", y)
        check_length("y", targets, n_rows)
        if targets.shape[1:] != (self.n_targets,):
            raise ValueError(f"y must have {self.n_targets} columns, but has shape {targets.shape}")
        check_finite("y", targets)
        return targets

    def mean(self, eta: FloatArray) -> FloatArray:
        return eta

    def deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        squares = eta - y[:, None]
        squares *= squares
        return squares if squares.ndim == 2 else squares.mean(axis=2)


def as_family(family: Any) -> Family:
    """A family object, from itself or its name."""
    if isinstance(family, Family):
        return family
    by_name = {"gaussian": Gaussian}
    return by_name[as_choice("family", family, list(by_name))]()
