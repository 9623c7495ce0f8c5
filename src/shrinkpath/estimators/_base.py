"""The conventions that all estimators share.

An estimator is a dataclass whose fields are its arguments, which gives it the plain constructor
that scikit-learn requires.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar, TypeVar, cast, dataclass_transform

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from shrinkpath._data.moments.chunks import is_dask
from shrinkpath._input.arrays import as_array, as_weights, repeat_scalar
from shrinkpath._input.coded_features import outline
from shrinkpath._input.factors import Coding
from shrinkpath._input.features import (
    UNSEEN,
    Features,
    Schema,
    SparseRows,
    as_features,
    numeric_features,
)
from shrinkpath._input.frames import as_frame, is_a, is_frame, names_of, resolve
from shrinkpath._input.level_graph import joined_columns
from shrinkpath._input.options import as_choice, as_flag, as_number
from shrinkpath._input.row_labels import check_row_labels
from shrinkpath._results.fit import Fit
from shrinkpath._results.references import with_references
from shrinkpath._types import BoolArray, Constraints, FloatArray, Matrix, PerFeature

_Model = TypeVar("_Model")

# scikit-learn's `tol` may tighten the certificate, but not loosen it.
_LOOSEST_TOL = 1e-6
_TIGHTEST_TOL = 1e-15

# For `validate_data`. Our kernels find non-finite values in X for free.
_X_CHECKS = {"accept_sparse": True, "ensure_all_finite": False}


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def estimator(cls: type[_Model]) -> type[_Model]:
    return dataclass(kw_only=True, eq=False, repr=False)(cls)


def positional(default: Any) -> Any:
    return field(default=default, kw_only=False)


@estimator
class LinearModel(BaseEstimator):
    """Reads the data, and keeps a fit as `coef_`, `intercept_`, `kkt_` and `result_`.

    Attributes
    ----------
    coef_, intercept_
        β and b₀ in the units of X. Several targets or classes have a row of `coef_` each.
    kkt_
        The certificate of optimality.
    result_
        The `Fit`, with `plot`, `to_frame` and `save`; a list if targets are fitted one by one.
    n_features_in_, feature_names_in_
        The number of X's columns, and their names if it had any.
    """

    _takes_several_targets: ClassVar[bool] = False
    _schema = cast(Schema | None, None)  # of a training frame that was encoded; no field

    fit_intercept: bool = True
    unseen: str = "error"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._takes_several_targets
        return tags

    def _has_constant(self) -> bool:
        return bool(self.fit_intercept)

    def _read(
        self, X: Any, y: Any, sample_weight: Any = None, **checks: Any
    ) -> tuple[Features, Any, FloatArray | None]:
        """X, y and the weights. `checks` are what `validate_data` should ask of y."""
        checks = {"multi_output": self._takes_several_targets, "y_numeric": True} | checks
        X = _in_memory(X)
        check_row_labels(X=X, y=y, sample_weight=sample_weight)
        as_choice("unseen", self.unseen, UNSEEN)
        targets = names_of(y) or ()
        self._target_names = targets if len(targets) > 1 else None
        if isinstance(y, list) or is_a(y, "polars", "Series"):
            y = as_array("y", y)
        self._schema = None
        features = _plain_features(X)
        if features is None and _needs_encoding(X):
            joined = joined_columns(getattr(self, "graph", ()), X)
            coding = Coding(self._has_constant(), getattr(self, "penalty_factor", None), joined)
            features = as_features(X, coding, repeat_scalar(sample_weight, (len(as_frame(X)),)))
            self._schema = features.schema
        if features is None:
            with _advising_frames(X):
                values, y = validate_data(self, X, y, **_X_CHECKS, **checks)
            return as_features(values).labelled_like(X), y, _read_weights(sample_weight, len(y))
        if _is_plain_response(y, features.n_rows, checks["multi_output"]):
            y = np.asarray(y)
        else:
            _, y = validate_data(self, outline(features), y, **_X_CHECKS, **checks)
        self.n_features_in_ = features.schema.n_columns
        if features.schema.names is not None:
            self.feature_names_in_ = np.array(features.schema.column_names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return features, y, _read_weights(sample_weight, len(y))

    def _keep(self, result: Fit | Sequence[Fit], y: Any) -> None:
        """One fit, or one for each target. The shapes follow y's, as in scikit-learn."""
        fits = [fit._for_estimator() for fit in ([result] if isinstance(result, Fit) else result)]
        points = [with_references(fit._model, fit._solutions) for fit in fits]
        by_fit = np.array([point.coefficients.row(0).T for point in points])
        coef = by_fit.reshape(-1, by_fit.shape[-1])
        intercept = np.concatenate([point.intercept for point in points], axis=None)
        self.coef_ = coef[0] if len(coef) == 1 else coef
        is_scalar = (y.ndim == 1 and len(coef) == 1) or not self.fit_intercept
        self.intercept_ = intercept[0] if is_scalar else intercept
        self.kkt_ = max(fit.kkt for fit in fits)
        self.result_ = fits[0] if len(fits) == 1 else fits

    def _read_new(self, X: Any, unseen: str | None) -> Features:
        """Columns go by name if the training frame was encoded, and else as in scikit-learn."""
        if self._schema is not None:
            return self._schema.read(X, self.unseen if unseen is None else unseen, self._used)
        features = _plain_features(X, SparseRows)
        if features is not None and self._has_same_columns(features.schema):
            return features
        X = validate_data(self, X, reset=False, **_X_CHECKS)
        return as_features(X)

    def _linear_predictor(self, X: Any, unseen: str | None = None) -> FloatArray:
        if not hasattr(self, "coef_"):
            check_is_fitted(self, "coef_")
        X = _in_memory(X)
        features = self._read_new(X, unseen)
        with np.errstate(invalid="ignore"):
            product = features.multiply(self.coef_.T)
        if is_frame(X) and not features.is_finite():  # A column without effect may have gaps.
            schema = self._schema or features.labelled_like(X).schema
            features = schema.read(X, unseen or self.unseen, self._used)
            product = features.multiply(self.coef_.T)
        features.check_finite()
        return product + self.intercept_

    def _used(self) -> BoolArray:
        return np.asarray(np.atleast_2d(self.coef_).any(axis=0))

    @property
    def feature_importances_(self) -> FloatArray:
        """For each column of X, the ℓ2 norm of its coefficients over all levels and outputs."""
        squares = np.square(np.atleast_2d(self.coef_)).sum(axis=0)
        if self._schema is not None:
            squares = np.bincount(self._schema.column_of_feature, squares)
        return np.sqrt(squares)

    def _has_same_columns(self, schema: Schema) -> bool:
        names = tuple(np.asarray(getattr(self, "feature_names_in_", ())).tolist()) or None
        return (schema.n_features, schema.names) == (self.coef_.shape[-1], names)

    def predict(self, X: Matrix, *, unseen: str | None = None) -> Any:
        """X @ coef_.T + intercept_. `unseen` overrides the estimator's own."""
        return self._linear_predictor(X, unseen)


@estimator
class PenalizedModel(LinearModel):
    """Adds the options that scikit-learn lacks."""

    standardize: bool = False
    penalty_factor: PerFeature | None = None

    def _options(self, weights: FloatArray | None) -> dict[str, Any]:
        return {
            "fit_intercept": self.fit_intercept,
            "standardize": self.standardize,
            "penalty_factor": self.penalty_factor,
            "sample_weight": weights,
        }


@estimator
class NetModel(PenalizedModel):
    """A model that `lasso_path` fits.

    Parameters
    ----------
    positive
        Keep β ≥ 0.
    tol
        The largest `kkt_` that counts as converged. A value above 1e-6 acts as 1e-6.
    """

    positive: bool = False
    constraints: Constraints | None = None
    tol: float = 1e-4

    def _options(self, weights: FloatArray | None) -> dict[str, Any]:
        return super()._options(weights) | {
            "bounds": (0, None) if as_flag("positive", self.positive) else None,
            "constraints": self.constraints,
            "tol": certified_tol(self.tol),
        }


def certified_tol(tol: Any) -> float:
    return min(max(as_number("tol", tol), _TIGHTEST_TOL), _LOOSEST_TOL)


def _plain_features(X: Any, of_sparse: Callable[[Any], Features] = as_features) -> Features | None:
    """X, if it is of a kind that `validate_data` would pass, for more than a small fit costs."""
    is_array = type(X) in (np.ndarray, np.memmap)
    if not (is_array or sparse.issparse(X)):
        return numeric_features(X)
    if X.ndim != 2 or 0 in X.shape or X.dtype.kind not in "fiub":
        return None
    return as_features(X) if is_array else of_sparse(X)


@contextmanager
def _advising_frames(X: Any) -> Iterator[None]:
    """By default a pipeline's earlier steps turn a frame with text into an array of objects."""
    try:
        yield
    except ValueError as error:
        if getattr(X, "dtype", None) == np.dtype(object):
            error.add_note(
                "Only a data frame may have columns of text. In a pipeline, keep X one by "
                'set_output(transform="pandas")'
            )
        raise


def _in_memory(X: Any) -> Any:
    return X.compute() if is_dask(X) and is_frame(X) else X


def _needs_encoding(X: Any) -> bool:
    """Whether X is a frame with any column that is not of a numeric type."""
    if not is_frame(X):
        return False
    frame = as_frame(X)
    return len(frame.numeric_positions()) < len(resolve(frame.names()))


def _is_plain_response(y: Any, n_rows: int, multi_output: bool) -> bool:
    """The same for y, which may also be a pandas series."""
    if not (type(y) is np.ndarray or hasattr(y, "iloc")):
        return False
    y = np.asarray(y)
    has_shape = 1 <= y.ndim <= 1 + multi_output and len(y) == n_rows > 1 and y.size > 0
    return has_shape and y.dtype.kind in "fiub" and bool(np.isfinite(y).all())


def _read_weights(sample_weight: Any, n_rows: int) -> FloatArray | None:
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    return as_weights(sample_weight, n_rows)


def targets_of(y: Any) -> Any:
    return y.reshape(len(y), -1).T


def per_target(values: list[Any]) -> Any:
    """scikit-learn gives a list only if there are several targets."""
    return values[0] if len(values) == 1 else values
