"""The elastic net for classes, counts, amounts and survival times."""

from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import d2_tweedie_score
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from shrinkpath._input.features import Features
from shrinkpath._input.labels import as_labels
from shrinkpath._input.observations import as_observations
from shrinkpath._input.options import as_number
from shrinkpath._input.scores import as_score
from shrinkpath._methods.lasso import lasso
from shrinkpath._results.fit import Fit
from shrinkpath._types import FloatArray
from shrinkpath.estimators._base import NetModel, estimator, positional, read_weights, targets_of
from shrinkpath.estimators._selection import NetSearch
from shrinkpath.families import as_family

_TWEEDIE_POWERS = {"gaussian": 0, "poisson": 1, "gamma": 2}
_SCORE_OF_SCORING = {
    "accuracy": "error",
    "neg_brier_score": "mse",
    "neg_log_loss": "deviance",
    "neg_mean_absolute_error": "mae",
    "neg_mean_gamma_deviance": "deviance",
    "neg_mean_poisson_deviance": "deviance",
    "neg_mean_squared_error": "mse",
    "roc_auc": "auc",
}


@estimator
class _AtOneAlpha(NetModel):
    alpha: float = positional(0.01)
    l1_ratio: float = 1.0

    def _solve(self, features: Features, y: Any, **options: Any) -> Fit:
        return lasso(features, y, as_number("alpha", self.alpha), l1_ratio=self.l1_ratio, **options)


@estimator
class _AtBestAlpha(NetSearch):
    l1_ratio: Any = 1.0
    scoring: str | None = None

    def _solve(self, features: Features, y: Any, params: dict[str, Any], **options: Any) -> Fit:
        if not isinstance(self.scoring, str | None):
            raise TypeError(f"scoring must be a name, such as {', '.join(_SCORE_OF_SCORING)}")
        score = _SCORE_OF_SCORING.get(self.scoring or "", self.scoring)
        splits = self._split(features, y, params)
        paths = self._paths(features, y, self.l1_ratio, **options)
        tuning = self._cross_validate(paths, splits, score)
        fit = tuning.one_se if self._wants_one_se() else tuning.best
        self.alpha_, self.alphas_ = fit.lam, tuning.path.index.copy()
        self.l1_ratio_ = np.ravel(self.l1_ratio)[paths.index(tuning.path)]
        self.score_path_, self.se_path_ = tuning.score.copy(), tuning.se.copy()
        return fit


@estimator
class _Classifier(ClassifierMixin, NetModel):
    class_weight: Any = None

    def _fit(self, X: Any, y: Any, sample_weight: Any, *params: dict[str, Any]) -> Self:
        features, y = self._read(X, y, y_numeric=False)
        dtype = y.dtype
        if dtype.kind == "O" and isinstance(y[0], str):
            y = as_labels("y", y, len(y))  # Python's strings are slow to sort.
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        self.classes_ = classes.astype(dtype)
        weights = read_weights(sample_weight, len(y))
        if self.class_weight is not None:
            by_class = compute_class_weight(
                self.class_weight, classes=classes, y=y, sample_weight=weights
            )
            weights = by_class[codes] * (1 if weights is None else weights)
        family = "multinomial" if len(self.classes_) > 2 else "binomial"
        self._keep(self._solve(features, y, *params, family=family, **self._options(weights)), y)
        self.coef_ = np.atleast_2d(self.coef_)
        self.intercept_ = np.full(len(self.coef_), self.intercept_)
        return self

    def decision_function(self, X: Any) -> FloatArray:
        """The log odds of the second class, or with more classes each one's linear predictor."""
        eta = self._linear_predictor(X)
        return eta[:, 0] if eta.shape[1] == 1 else eta

    def predict_log_proba(self, X: Any) -> FloatArray:
        """The logarithm of `predict_proba`."""
        return special.log_softmax(self._class_scores(X), axis=1)

    def predict_proba(self, X: Any) -> FloatArray:
        """The probability of each of `classes_`."""
        return special.softmax(self._class_scores(X), axis=1)

    def predict(self, X: Any) -> Any:
        """The likeliest class."""
        likeliest = self._class_scores(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _class_scores(self, X: Any) -> FloatArray:
        eta = self._linear_predictor(X)
        return np.column_stack([np.zeros(len(eta)), eta]) if eta.shape[1] == 1 else eta


@estimator
class LogisticNet(_Classifier, _AtOneAlpha):
    """Logistic or softmax regression: the mean log loss plus the penalty of `ElasticNet`.

    `LogisticRegression(C=c)` with the same `l1_ratio` has alpha = 1 / (c Σ wᵢ).
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the binomial family to two classes, and the multinomial to more."""
        return self._fit(X, y, sample_weight)


@estimator
class LogisticNetCV(_Classifier, _AtBestAlpha):
    """`LogisticNet` with `alpha_` and `l1_ratio_` chosen by `shrinkpath.cross_validate`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """`params`, such as `groups`, go to `cv`."""
        return self._fit(X, y, sample_weight, params)


@estimator
class _Regressor(RegressorMixin, NetModel):
    family: Any = "gaussian"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        name = getattr(self.family, "name", self.family)
        tags.target_tags.positive_only = isinstance(name, str) and name in ("poisson", "gamma")
        return tags

    def _fit(self, X: Any, y: Any, sample_weight: Any, offset: Any, *params: Any) -> Self:
        family = as_family(self.family)
        if family.name not in (*_TWEEDIE_POWERS, "cox"):
            raise ValueError(f"family={family.name!r} is for classes: use LogisticNet")
        features, y = self._read(X, y, multi_output=family.name == "cox")
        options = self._options(read_weights(sample_weight, len(y)))
        fit = self._solve(features, y, *params, family=family, offset=offset, **options)
        self._keep(fit, targets_of(y)[0])
        self._model = fit._model
        return self

    def _link(self, X: Any, offset: Any) -> FloatArray:
        eta = self._linear_predictor(X)
        shift = self._model.read_offset(offset, len(eta))
        return eta if shift is None else eta + shift

    def predict(self, X: Any, offset: Any = None) -> FloatArray:
        """The mean, or for the Cox family the relative risk."""
        eta = self._link(X, offset)
        return self._model.family.mean(eta)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The share of the deviance about y's mean that is explained, or Cox's C-index."""
        eta, family = self._link(X, offset), self._model.family
        if family.name == "cox":
            rows = as_observations(family, y, len(eta), sample_weight)
            return float(as_score("cindex", rows).evaluate(rows, eta[:, None])[0])
        power = _TWEEDIE_POWERS[family.name]
        return d2_tweedie_score(y, family.mean(eta), sample_weight=sample_weight, power=power)


@estimator
class GLMNet(_Regressor, _AtOneAlpha):
    """`shrinkpath.lasso` with λ = alpha, for the Gaussian, Poisson, gamma or Cox `family`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """For the Cox family, y has the columns time and event."""
        return self._fit(X, y, sample_weight, offset)


@estimator
class GLMNetCV(_Regressor, _AtBestAlpha):
    """`GLMNet` with `alpha_` and `l1_ratio_` chosen by `shrinkpath.cross_validate`."""

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, **params: Any
    ) -> Self:
        """`params`, such as `groups`, go to `cv`."""
        return self._fit(X, y, sample_weight, offset, params)
