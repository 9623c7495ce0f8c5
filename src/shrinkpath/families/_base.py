"""What every family provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from shrinkpath._core import _native
from shrinkpath._input.arrays import as_floats, as_vector, check_finite, check_length
from shrinkpath._types import BoolArray, FloatArray, IndexArray

# The mean of a class or a count that the rows never show, as can happen in a fold. The optimum has
# an intercept of −∞ there, and this is as close to it as the certificate can tell.
ABSENT = 1e-14


@dataclass(frozen=True, eq=False)
class Family(ABC):
    """A response family. In its methods η has shape (n, L), or (n, L, K) for K outputs."""

    name: ClassVar[str]
    has_intercept: ClassVar[bool] = True

    def bind(self, y: Any, n_rows: int) -> tuple["Family", FloatArray]:
        """This family with what it must remember of the training response, and that encoded."""
        return self, self.encode(y, n_rows)

    def encode(self, y: Any, n_rows: int) -> FloatArray:
        """Check a response and turn it into numbers."""
        return as_vector("y", y, n_rows)

    def encode_offset(self, offset: Any, n_rows: int) -> FloatArray:
        return as_vector("offset", offset, n_rows)

    def check_informative(self, y: FloatArray) -> None:
        """Raise if these rows, which are those that have weight, leave nothing to model."""
        return None

    def fold_strata(self, y: FloatArray) -> IndexArray | None:
        """Labels of the rows that every fold should get its share of."""
        return None

    def outcomes(self, y: FloatArray) -> BoolArray | None:
        """Which rows show each outcome that a fit rules out unless it has seen it, (m, n)."""
        return None

    def count_events(self, y: FloatArray, weights: FloatArray) -> float:
        """The weight of the rows that limit how many parameters can be estimated."""
        return float(weights.sum())

    def class_labels(self) -> NDArray[Any] | None:
        return None

    def classify(self, eta: FloatArray) -> NDArray[Any]:
        """The likeliest class."""
        raise ValueError(f"kind='class' needs a family with classes, not {self.name}")

    @abstractmethod
    def mean(self, eta: FloatArray) -> FloatArray:
        """The inverse link."""

    def deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        """The unit deviance of each row at each of L points, shape (n, L)."""
        raise ValueError(f"the {self.name} family's deviance is not a sum over rows")


@dataclass(frozen=True, eq=False)
class Likelihood(Family):
    """A family that Newton's method fits. In its methods the weights w are positive with sum 1."""

    def native(
        self, y: FloatArray, w: FloatArray, offset: FloatArray | None = None
    ) -> _native.Response:
        """The rows as the kernels take them: one output after another."""
        return _native.Response(
            self.name, y.T.ravel(), w, None if offset is None else offset.T.ravel()
        )

    def attainable(self, y: FloatArray) -> FloatArray:
        """y, with `ABSENT` where an intercept would otherwise have no finite optimum."""
        return y

    @abstractmethod
    def null_intercept(self, y: FloatArray, w: FloatArray, offset: FloatArray) -> FloatArray:
        """One per output: the intercept-only fit, or a start for it if there is no closed form."""

    @abstractmethod
    def saturated_loss(self, y: FloatArray, w: FloatArray) -> float:
        """The infimum of the kernels' loss, which is where the deviance is zero."""

    def margins(self, y: FloatArray) -> tuple[IndexArray, IndexArray]:
        """Pairs of places in η.ravel(), where −1 stands for a fixed ground. The loss never rises
        along a direction just if that is at least as high at each first place as at the second."""
        return np.empty(0, np.int64), np.empty(0, np.int64)

    def has_hard_labels(self, y: FloatArray) -> bool:
        """Whether only an infinite η fits y, so that a deviance near zero means separation."""
        return False

    def residual_size(self, y: FloatArray, w: FloatArray) -> float:
        """The size of the numbers that a residual is the difference of."""
        return float(np.sqrt(np.mean(w @ y**2)))


def against_ground(above: BoolArray, below: BoolArray) -> tuple[IndexArray, IndexArray]:
    """The margins of rows whose η may not fall, and of those whose η may not rise."""
    up, down = np.flatnonzero(above), np.flatnonzero(below)
    return np.r_[up, np.full(len(down), -1)], np.r_[np.full(len(up), -1), down]


@dataclass(frozen=True)
class Gaussian(Family):
    """Squared error: the unit deviance is (y − η)², averaged over targets if there are several."""

    name: ClassVar[str] = "gaussian"
    n_targets: int | None = None

    def encode(self, y: Any, n_rows: int) -> FloatArray:
        if self.n_targets is None:
            return super().encode(y, n_rows)
        return self._by_target("y", y, n_rows)

    def encode_offset(self, offset: Any, n_rows: int) -> FloatArray:
        if self.n_targets is None:
            return super().encode_offset(offset, n_rows)
        return self._by_target("offset", offset, n_rows)

    def _by_target(self, name: str, value: Any, n_rows: int) -> FloatArray:
        targets = as_floats(name, value)
        check_length(name, targets, n_rows)
        if targets.shape[1:] != (self.n_targets,):
            raise ValueError(
                f"{name} must have {self.n_targets} columns, but has shape {targets.shape}"
            )
        check_finite(name, targets)
        return targets

    def mean(self, eta: FloatArray) -> FloatArray:
        return eta

    def deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        squares = eta - y[:, None]
        squares *= squares
        return squares if squares.ndim == 2 else squares.mean(axis=2)
