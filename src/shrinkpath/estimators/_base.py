"""The conventions that all estimators share.

An estimator is a dataclass whose fields are its arguments, which gives it the plain constructor
that scikit-learn requires.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar, TypeVar, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from shrinkpath._input.arrays import as_weights
from shrinkpath._input.features import Features, as_features, numeric_features
from shrinkpath._input.options import as_flag, as_number
from shrinkpath._results.fit import Fit
from shrinkpath._types import FloatArray

_Model = TypeVar("_Model")

_LOOSEST_TOL, _TIGHTEST_TOL = 1e-6, 1e-15


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def estimator(cls: type[_Model]) -> type[_Model]:
    return dataclass(kw_only=True, eq=False, repr=False)(cls)


def positional(default: Any) -> Any:
    return field(default=default, kw_only=False)


@estimator
class LinearModel(BaseEstimator):
    """Reads the data, and keeps a fit as `coef_`, `intercept_`, `kkt_` and `result_`."""

    _takes_several_targets: ClassVar[bool] = False

    fit_intercept: bool = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._takes_several_targets
        return tags

    def _read(self, X: Any, y: Any, **checks: Any) -> tuple[Features, Any]:
        """The training data. Our kernels find non-finite values in X for free."""
        checks = {"multi_output": self._takes_several_targets, "y_numeric": True} | checks
        features = numeric_features(X)
        if features is None:
            X, y = validate_data(self, X, y, accept_sparse=True, ensure_all_finite=False, **checks)
            return as_features(X), y
        _, y = validate_data(self, features.values, y, ensure_all_finite=False, **checks)
        self.feature_names_in_ = np.array(features.schema.names, dtype=object)
        return features, y

    def _keep(self, result: Fit | Sequence[Fit], y: Any) -> None:
        """One fit, or one for each target. The shapes follow y's, as in scikit-learn."""
        fits = [result] if isinstance(result, Fit) else list(result)
        coef = np.vstack([fit.coef.T for fit in fits])
        intercept = np.hstack([fit.intercept for fit in fits])
        self.coef_ = coef[0] if len(coef) == 1 else coef
        is_scalar = (y.ndim == 1 and len(coef) == 1) or not self.fit_intercept
        self.intercept_ = intercept[0] if is_scalar else intercept
        self.kkt_ = max(fit.kkt for fit in fits)
        self.result_ = fits[0] if len(fits) == 1 else fits

    def _linear_predictor(self, X: Any) -> FloatArray:
        check_is_fitted(self, "coef_")
        features, names = numeric_features(X), getattr(self, "feature_names_in_", ())
        if features is None or features.schema.names != tuple(names):
            X = validate_data(self, X, reset=False, accept_sparse=True, ensure_all_finite=False)
            features = as_features(X)
        features.verify()
        return features.multiply(self.coef_.T) + self.intercept_

    def predict(self, X: Any) -> Any:
        """X @ coef_.T + intercept_."""
        return self._linear_predictor(X)


@estimator
class PenalizedModel(LinearModel):
    """Adds the options that scikit-learn lacks."""

    standardize: bool = False
    penalty_factor: Any = None

    def _options(self, weights: FloatArray | None) -> dict[str, Any]:
        return {
            "fit_intercept": self.fit_intercept,
            "standardize": self.standardize,
            "penalty_factor": self.penalty_factor,
            "sample_weight": weights,
        }


@estimator
class NetModel(PenalizedModel):
    """A model that `lasso_path` fits."""

    positive: bool = False
    tol: float = 1e-4

    def _options(self, weights: FloatArray | None) -> dict[str, Any]:
        return super()._options(weights) | {
            "bounds": (0, None) if as_flag("positive", self.positive) else None,
            "tol": min(max(as_number("tol", self.tol), _TIGHTEST_TOL), _LOOSEST_TOL),
        }


def read_weights(sample_weight: Any, n_rows: int) -> FloatArray | None:
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    return as_weights(sample_weight, n_rows)


def targets_of(y: Any) -> Any:
    return y.reshape(len(y), -1).T


def per_target(values: list[Any]) -> Any:
    """scikit-learn gives a list only if there are several targets."""
    return values[0] if len(values) == 1 else values
