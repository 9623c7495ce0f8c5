"""The fused lasso, as a regression."""

from typing import Any, Self

from shrinkpath import fused_lasso
from shrinkpath._input.options import as_number
from shrinkpath.estimators._base import LinearModel, estimator, positional
from shrinkpath.estimators._scoring import Regressor


@estimator
class FusedLasso(Regressor, LinearModel):
    """Minimizes ½ Σ wᵢ(yᵢ − b₀ − xᵢᵀβ)² + alpha · (Σ |βⱼ − βₖ| + sparsity · ‖β‖₁).

    The pairs (j, k) are neighbouring columns, or the edges of `graph`, as in `fused_lasso`.
    """

    alpha: float = positional(1.0)
    sparsity: float = 0.0
    graph: Any = None
    tol: float = 1e-8

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the columns as they are, since differences need their common units."""
        features, y, weights = self._read(X, y, sample_weight)
        options = self.get_params() | {"sample_weight": weights}
        del options["unseen"]
        alpha = as_number("alpha", options.pop("alpha"))
        self._keep(fused_lasso(y, alpha, X=features, **options), y)
        return self
