"""A user's score function or scikit-learn scorer: what it takes, and which way it points."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shrinkpath._data.observations import Observations
from shrinkpath._types import FloatArray
from shrinkpath.families import Family
from shrinkpath.families._base import NEAR_LIMIT

_TIE = 1e-6  # of the largest change that a poor prediction makes to the score
_REFUSALS = (ValueError, TypeError, IndexError, AttributeError)  # of input in the wrong form


def scorer_named(name: str) -> Callable[..., Any] | None:
    """scikit-learn's scorer of that name, if it is installed and has one."""
    try:
        from sklearn.metrics import get_scorer, get_scorer_names
    except ImportError:
        return None
    return get_scorer(name) if name in get_scorer_names() else None


def is_scorer(score: Callable[..., Any]) -> bool:
    """Whether it is called as `score(estimator, X, y)`, and not as `score(y, prediction)`."""
    try:
        parameters = inspect.signature(score).parameters.values()
    except ValueError:  # Compiled functions may have no signature.
        return False
    required = [
        one.name
        for one in parameters
        if one.default is one.empty and one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)
    ]
    return len(required) == 3 and "sample_weight" not in required


def name_of(score: Any) -> str:
    """Seen through `make_scorer` and `functools.partial`."""
    function = getattr(score, "_score_func", score)
    name = getattr(getattr(function, "func", function), "__name__", "score")
    return f"neg_{name}" if getattr(score, "_sign", 1) < 0 else name


@dataclass(frozen=True)
class _Regressor:
    """Stands in for an estimator, whose predictions a scorer asks for. It ignores X."""

    family: Family
    eta: FloatArray

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        kind = "classifier" if isinstance(self, _Classifier) else "regressor"
        return Tags(estimator_type=kind, target_tags=TargetTags(required=True))

    def predict(self, X: None) -> NDArray[Any]:
        return self.family.mean(self.eta)


@dataclass(frozen=True)
class _Classifier(_Regressor):
    classes_: NDArray[Any]

    def predict(self, X: None) -> NDArray[Any]:
        return self.classes_[_likeliest(self.eta, 0)]

    def decision_function(self, X: None) -> FloatArray:
        is_two_columns = self.eta.shape[1:] == (2,)
        return self.eta[:, 1] - self.eta[:, 0] if is_two_columns else self.eta

    def predict_proba(self, X: None) -> FloatArray:
        mean = self.family.mean(self.eta)
        return np.column_stack([1 - mean, mean]) if mean.ndim == 1 else mean


def _likeliest(values: FloatArray, threshold: float) -> NDArray[Any]:
    return (values > threshold).astype(np.int64) if values.ndim == 1 else values.argmax(axis=1)


@dataclass(frozen=True, eq=False)
class UserScore:
    """A callable, with the form in which it gets y and the predictions."""

    name: str
    function: Callable[..., Any]
    is_scorer: bool
    classes: NDArray[Any] | None = None  # y as these labels; None leaves it encoded
    takes_classes: bool = False  # as predictions, in place of probabilities

    def __call__(self, rows: Observations, eta: FloatArray) -> FloatArray:
        """The score at each point, for η of shape (n, L[, K])."""
        return np.array([self.at(rows, point) for point in np.moveaxis(eta, 1, 0)])

    def at(self, rows: Observations, eta: FloatArray) -> float:
        """The callable gets copies, which it may overwrite."""
        keywords = {} if rows.weights is None else {"sample_weight": rows.weights.copy()}
        if self.classes is None:
            y = rows.y.copy()
            model = _Regressor(rows.family, eta.copy())
        else:
            y = self.classes[_likeliest(rows.y, 0.5)]
            model = _Classifier(rows.family, eta.copy(), self.classes)
        if self.is_scorer:
            return float(self.function(model, None, y, **keywords))
        prediction = model.predict(None) if self.takes_classes else rows.family.mean(model.eta)
        return float(self.function(y, prediction, **keywords))

    def is_defined(self, rows: Observations) -> bool:
        """Whether these rows have a score at all, which R² lacks on one and AUC on one class."""
        perfect = rows.family.link(rows.y)
        etas = chain([perfect], _poor(rows.family, perfect))
        return any(not np.isnan(self.attempt(rows, eta)[0]) for eta in etas)

    def attempt(self, rows: Observations, eta: FloatArray) -> tuple[float, Exception | None]:
        """The score of made-up predictions, or NaN and the reason. Their warnings mean nothing."""
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            try:
                return self.at(rows, eta), None
            except _REFUSALS as error:
                return np.nan, error


def examine(
    name: str, function: Callable[..., Any], rows: Observations, needs_direction: bool
) -> tuple[UserScore, bool]:
    """The first form in which the callable tells perfect predictions from poor ones, and whether
    it gives the perfect ones the larger score. A scorer always does."""
    perfect = rows.family.link(rows.y)
    errors = []
    accepted = []
    for form in _forms(name, function, rows):
        best, error = form.attempt(rows, perfect)
        if error is not None:
            errors.append(error)
            continue
        if form.is_scorer:
            return form, True
        if not needs_direction and not rows.family.has_classes:
            return form, False
        direction = _direction(form, rows, perfect, best)
        if direction:
            return form, direction > 0
        accepted.append(form)
    if not accepted:
        raise _refusal(name, function, rows, errors) from errors[-1]
    if needs_direction:
        raise ValueError(
            f"score={name!r} does not rank perfect predictions of these rows above, or below, "
            "all constant and shuffled ones, so it is unclear whether larger is better. Say which "
            "with sklearn.metrics.make_scorer(function, greater_is_better=...)"
        )
    return accepted[0], False


def _forms(name: str, function: Callable[..., Any], rows: Observations) -> Iterator[UserScore]:
    """Probabilities come before classes, and the user's labels before 0, 1, ..."""
    scorer = is_scorer(function)
    labels = rows.family.class_labels()
    if labels is None or not np.isin(rows.y, (0, 1)).all():  # Proportions have no labels.
        yield UserScore(name, function, scorer)
        return
    if not scorer:
        yield UserScore(name, function, scorer)
        yield UserScore(name, function, scorer, labels)
    yield UserScore(name, function, scorer, labels, takes_classes=True)
    yield UserScore(name, function, scorer, np.arange(len(labels)), takes_classes=True)


def _direction(form: UserScore, rows: Observations, perfect: FloatArray, best: float) -> int:
    """1 if poor predictions only ever lower the score, −1 if they only raise it, and else 0."""
    gains = np.array([best - form.attempt(rows, eta)[0] for eta in _poor(rows.family, perfect)])
    rounding = _TIE * np.abs(gains[np.isfinite(gains)]).max(initial=0)
    return int((gains > rounding).any()) - int((gains < -rounding).any())


def _poor(family: Family, perfect: FloatArray) -> Iterator[FloatArray]:
    """A low and a high constant, and the perfect η in another order, for correlations."""
    sure = -np.log(NEAR_LIMIT)
    if family.is_shift_invariant:
        constants = sure * np.eye(perfect.shape[1])[[0, -1]]
    elif family.has_classes:
        constants = np.array([-sure, sure])
    else:
        low = perfect.min(axis=0)
        high = perfect.max(axis=0)
        constants = np.array([low - (low == high), high + (low == high)])
    yield from (np.broadcast_to(constant, perfect.shape) for constant in constants)
    yield np.random.default_rng(0).permutation(perfect)


def _refusal(
    name: str, function: Callable[..., Any], rows: Observations, errors: list[Exception]
) -> ValueError:
    reasons = list(dict.fromkeys(map(str, errors)))
    if rows.weights is not None and "sample_weight" in reasons[0]:
        return ValueError(f"score={name!r} must take sample_weight, because the rows have weights")
    call = "score(y, prediction)"
    if is_scorer(function):
        call = "score(model, None, y), with a model that only predicts"
    return ValueError(
        f"score={name!r} cannot score this {rows.family.name} response as {call}: "
        + "; or: ".join(reasons)
    )
