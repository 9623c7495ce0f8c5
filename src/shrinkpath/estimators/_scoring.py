"""scikit-learn's `score`, with the rows and targets of a frame checked by their labels."""

from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin

from shrinkpath._input.frames import in_order
from shrinkpath._input.row_labels import check_row_labels


class Regressor(RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the targets."""
        check_row_labels(X=X, y=y, sample_weight=sample_weight)
        y = in_order("y", y, getattr(self, "_target_names", None))
        return super().score(X, y, sample_weight)


class Classifier(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows whose class is predicted correctly."""
        check_row_labels(X=X, y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)
