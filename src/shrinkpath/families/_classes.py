"""The families whose response is a class, or each class's proportion."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy import special

from shrinkpath._core import _native
from shrinkpath._input.arrays import as_array, as_floats, as_numeric, check_finite, reject
from shrinkpath._input.frames import as_frame, in_order, is_frame, names_of
from shrinkpath._input.labels import as_labels, codes_among, distinct_labels, in_declared_order
from shrinkpath._input.options import as_choice
from shrinkpath._types import BoolArray, FloatArray, IndexArray, read_only
from shrinkpath.families._base import ABSENT, Family, margins_to_zero, offset_by_output
from shrinkpath.families._links import Link
from shrinkpath.families._log_link import finite_log

MAX_CLASSES = 1000


@dataclass(frozen=True, eq=False)
class _Categorical(Family):
    remembered: ClassVar[dict[str, str]] = {"classes": "classes"}
    has_classes: ClassVar[bool] = True

    classes: NDArray[Any] | None = field(default=None, kw_only=True)  # set by fitting

    def class_labels(self) -> NDArray[Any]:
        assert self.classes is not None
        return self.classes

    def output_labels(self, count: int) -> NDArray[Any]:
        return self.class_labels()

    def has_hard_labels(self, y: FloatArray) -> bool:
        return bool(((y == 0) | (y == 1)).all())

    def _check_two_present(self, present: NDArray[np.bool_]) -> None:
        if present.sum() < 2:
            only = self.class_labels()[present].tolist()[0]
            raise ValueError(
                f"y must have at least two classes, but has only one class, {only!r}, "
                "in the rows that have weight"
            )


def _class_labels(y: Any, n_rows: int) -> NDArray[Any]:
    labels = as_labels("y", y, n_rows)
    if labels.dtype.kind in "fc":
        check_finite("y", as_numeric("y", labels))
    return labels


def _has_fractions(labels: NDArray[Any]) -> bool:
    return labels.dtype.kind == "f" and bool(((labels > 0) & (labels < 1)).any())


@dataclass(frozen=True, eq=False)
class Binomial(_Categorical):
    """Two classes, under the log loss. η gives the probability μ of the second.

    y is two distinct labels of any type, or proportions with the trials as `sample_weight`.
    The classes keep the declared order of a categorical y, and are sorted otherwise.

    Parameters
    ----------
    link
        "logit" for η = log(μ/(1 − μ)), "probit" for μ = Φ(η), or "cloglog" for μ = 1 − exp(−exp η).

    Attributes
    ----------
    classes
        The two labels, in `fit.family`.

    References
    ----------
    McCullagh and Nelder (1989). Generalized Linear Models, 2nd edition. Chapman and Hall.

    Examples
    --------
    >>> import shrinkpath as sp
    >>> X, y = [[0], [0], [0], [1], [1], [1]], ["no", "no", "yes", "no", "yes", "yes"]
    >>> sp.lasso(X, y, 0, family=sp.families.Binomial("probit")).predict([[1]]).round(2).tolist()
    [0.67]
    """

    name: ClassVar[str] = "binomial"
    parameters: ClassVar[tuple[str, ...]] = ("link",)
    scores: ClassVar[tuple[str, ...]] = ("deviance", "mse", "mae", "error", "auc")

    if not TYPE_CHECKING:
        link: str = "logit"
    else:
        link: Any = "logit"  # becomes a `Link`, which serves as the method of that name

    def __post_init__(self) -> None:
        object.__setattr__(self, "link", Link(as_choice("link", self.link, list(Link))))

    def bind(self, y: Any, n_rows: int) -> tuple[Family, FloatArray]:
        labels = _class_labels(y, n_rows)
        classes, codes = distinct_labels("y", labels)
        if _has_fractions(labels) and (len(classes) != 2 or 0 <= classes[0] < classes[1] <= 1):
            bound = Binomial(self.link, classes=read_only(np.arange(2)))
            return bound, bound.encode(labels, n_rows)
        if len(classes) > 2:
            usual = np.argsort(-np.bincount(codes), kind="stable")[:2]
            rule = "must be two classes or proportions (for more classes use family='multinomial')"
            reject("y", labels, ~np.isin(codes, usual), rule)
        ordered = in_declared_order(classes, y)
        if ordered[0] != classes[0]:
            codes = 1 - codes
        return Binomial(self.link, classes=ordered), codes.astype(np.float64)

    def encode(self, y: Any, n_rows: int) -> FloatArray:
        labels = as_labels("y", y, n_rows)
        if _has_fractions(labels) and self.class_labels().tolist() == [0, 1]:
            outside = (labels < 0) | (labels > 1)
            reject("y", labels, outside, "must be two classes, or proportions from 0 to 1")
            return labels.astype(np.float64)
        return codes_among("y", labels, self.class_labels()).astype(np.float64)

    def check_informative(self, y: FloatArray) -> None:
        present = np.array([y.min() < 1, y.max() > 0])
        self._check_two_present(present[: len(self.class_labels())])

    def fold_strata(self, y: FloatArray) -> IndexArray:
        return (y > 0.5).astype(np.int64)

    def remarks(self) -> list[str]:
        other, modelled = self.class_labels().tolist()
        scale = "log odds" if self.link is Link.LOGIT else self.link
        return [f"The model is for the {scale} of {modelled!r} against {other!r}."]

    def outcomes(self, y: FloatArray) -> BoolArray:
        return np.array([y < 1, y > 0])

    def count_events(self, y: FloatArray, weights: FloatArray) -> float:
        """Those of the rarer class."""
        return float(np.min(self.outcomes(y) @ weights))

    def classify(self, eta: FloatArray) -> NDArray[Any]:
        return self.class_labels()[(self.log_odds(eta) > 0).astype(np.int64)]

    def mean(self, eta: FloatArray) -> FloatArray:
        return self.link.inverse(eta)

    def log_odds(self, eta: FloatArray) -> FloatArray:
        return eta if self.link is Link.LOGIT else np.subtract(*self.link.log_probabilities(eta))

    def deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        y = y[:, None]
        if self.link is Link.LOGIT:
            cross_entropy = np.log1p(np.exp(-np.abs(eta))) + ((eta > 0) - y) * eta
        else:
            success, failure = self.link.log_probabilities(eta)
            cross_entropy = (y - 1) * np.where(y < 1, failure, 0) - y * np.where(y > 0, success, 0)
        return 2 * (cross_entropy - _entropy(y))

    def native(
        self, y: FloatArray, w: FloatArray, offset: FloatArray | None = None
    ) -> _native.Response:
        loss = self.name if self.link is Link.LOGIT else self.link.value
        return _native.Response(loss, y.ravel(), w, offset)

    def attainable(self, y: FloatArray) -> FloatArray:
        return np.clip(y, ABSENT, 1 - ABSENT) if y.max() == 0 or y.min() == 1 else y

    def null_intercept(self, y: FloatArray, w: FloatArray, offset: FloatArray) -> FloatArray:
        return self.link.of_log_odds(np.log([w @ y]) - np.log(w @ (1 - y)))

    def saturated_loss(self, y: FloatArray, w: FloatArray) -> float:
        return float(w @ _entropy(y))

    def margins(self, y: FloatArray) -> tuple[IndexArray, IndexArray]:
        return margins_to_zero(y > 0, y < 1)


def _entropy(y: FloatArray) -> FloatArray:
    if not ((y > 0) & (y < 1)).any():
        return np.zeros(y.shape)
    return special.entr(y) + special.entr(1 - y)


@dataclass(frozen=True, eq=False)
class Multinomial(_Categorical):
    """Softmax regression, with one linear predictor per class: ℓ = log Σₖ exp(ηₖ) − Σₖ yₖηₖ.

    y is labels of any type, or an (n, K) array of proportions whose rows sum to 1.

    Attributes
    ----------
    classes
        The K labels, in `fit.family`.

    References
    ----------
    Friedman, Hastie and Tibshirani (2010). Regularization paths for generalized linear models via
    coordinate descent. Journal of Statistical Software 33.

    Examples
    --------
    >>> import numpy as np, shrinkpath as sp
    >>> fit = sp.lasso(np.eye(3), ["a", "b", "c"], 0.1, family="multinomial")
    >>> fit.predict([[0, 1, 0]], kind="class").tolist()
    ['b']
    """

    name: ClassVar[str] = "multinomial"
    scores: ClassVar[tuple[str, ...]] = ("deviance", "mse", "mae", "error")
    is_shift_invariant: ClassVar[bool] = True

    def bind(self, y: Any, n_rows: int) -> tuple[Family, FloatArray]:
        given = y
        y = as_array("y", given)
        if _is_table(y):
            classes = read_only(_column_classes(given, y.shape[1]))
        else:
            y = _class_labels(y, n_rows)
            classes = in_declared_order(distinct_labels("y", y)[0], given)
            if y.dtype.kind == "f" and 2 * len(classes) > n_rows:
                reject("y", y, y != np.round(y), "must be class labels, not continuous")
        if len(classes) > MAX_CLASSES:
            raise ValueError(f"y may have at most {MAX_CLASSES} classes, but has {len(classes)}")
        bound = Multinomial(classes=classes)
        return bound, bound.encode(y, n_rows)

    def encode(self, y: Any, n_rows: int) -> FloatArray:
        classes = self.class_labels()
        if classes.dtype.kind == "U" and len(names_of(y) or ()) > 1:
            y = in_order("y", y, classes.tolist())
        y = as_array("y", y)
        if not _is_table(y):
            return np.eye(len(classes))[codes_among("y", as_labels("y", y, n_rows), classes)]
        shares = self._per_class("y", y, n_rows)
        reject("y", shares, shares < 0, "must not be negative")
        totals = shares.sum(axis=1)
        rule = "must be labels, or proportions that sum to 1 in each row"
        reject("y", totals, np.abs(totals - 1) > 1e-6, rule)
        return shares / totals[:, None]

    def encode_offset(self, offset: Any, n_rows: int) -> FloatArray:
        names = [str(label) for label in self.class_labels()]
        offset = offset_by_output(offset, (n_rows, len(names)), names)
        return self._per_class("offset", offset, n_rows)

    def _per_class(self, name: str, value: Any, n_rows: int) -> FloatArray:
        table = as_floats(name, value)
        shape = (n_rows, len(self.class_labels()))
        if table.shape != shape:
            raise ValueError(
                f"{name} must have one value per row and class {shape}, but has shape {table.shape}"
            )
        check_finite(name, table)
        return table

    def check_informative(self, y: FloatArray) -> None:
        self._check_two_present(y.max(axis=0) > 0)

    def fold_strata(self, y: FloatArray) -> IndexArray:
        return y.argmax(axis=1)

    def outcomes(self, y: FloatArray) -> BoolArray:
        return np.ascontiguousarray(y.T > 0)

    def count_events(self, y: FloatArray, weights: FloatArray) -> float:
        """Those outside the commonest class."""
        return float(np.min(weights @ (y < 1)))

    def classify(self, eta: FloatArray) -> NDArray[Any]:
        return self.class_labels()[eta.argmax(axis=-1)]

    def mean(self, eta: FloatArray) -> FloatArray:
        return special.softmax(eta, axis=-1)

    def link(self, y: FloatArray) -> FloatArray:
        return finite_log(y)

    def deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        log_likelihood = np.einsum("ilk,ik->il", special.log_softmax(eta, axis=-1), y)
        return -2 * (log_likelihood + special.entr(y).sum(axis=1)[:, None])

    def attainable(self, y: FloatArray) -> FloatArray:
        absent = y.max(axis=0) == 0
        return np.where(absent, ABSENT, y * (1 - ABSENT * absent.sum()))

    def null_intercept(self, y: FloatArray, w: FloatArray, offset: FloatArray) -> FloatArray:
        return np.log(w @ y) - np.log(w @ y[:, -1])

    def saturated_loss(self, y: FloatArray, w: FloatArray) -> float:
        return float(w @ special.entr(y).sum(axis=1))

    def margins(self, y: FloatArray) -> tuple[IndexArray, IndexArray]:
        """Each class that a row shows, against its other classes."""
        count = y.shape[1]
        seen = np.flatnonzero(y)[:, None]
        others = seen - seen % count + (seen + np.arange(1, count)) % count
        return seen.repeat(count - 1), others.ravel()


def _column_classes(table: Any, count: int) -> NDArray[Any]:
    """The classes of a table of proportions: the names of a frame's columns, or their numbers."""
    if is_frame(table) and as_frame(table).has_text_names():
        return np.array(names_of(table))
    return np.arange(count)


def _is_table(y: NDArray[Any]) -> bool:
    return y.ndim == 2 and y.shape[1] > 1
