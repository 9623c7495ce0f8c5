"""The lasso and the elastic net, for squared error."""

from __future__ import annotations

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.metadata_routing import UNUSED

from shrinkpath._docstrings import documented
from shrinkpath._input.features import Features
from shrinkpath._input.options import as_number
from shrinkpath._input.penalty import as_penalty_factor
from shrinkpath._methods.lasso.functions import lasso
from shrinkpath._methods.lasso.grid import head_start
from shrinkpath._methods.lasso.targets import lasso_by_target
from shrinkpath._results.fit import Fit
from shrinkpath._results.path import Path
from shrinkpath._types import FloatArray, Matrix, Vector
from shrinkpath.estimators._base import NetModel, estimator, per_target, positional
from shrinkpath.estimators._scoring import Regressor
from shrinkpath.estimators._selection import NetSearch


@estimator
class _Descent(Regressor, NetModel):
    """What the four estimators for squared error share.

    Attributes
    ----------
    dual_gap_
        A bound on the duality gap, if every feature has an ℓ1 penalty.
    n_iter_
        1 for each target.
    """

    precompute: bool | str | ArrayLike = False
    max_iter: int = 1000
    copy_X: bool = True
    random_state: int | np.random.RandomState | None = None
    selection: str = "cyclic"

    def _keep_fits(self, fits: list[Fit], y: Any, weights: FloatArray | None) -> None:
        self._keep(fits, y)
        shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
        deviations = y - shares @ y * self.fit_intercept
        # A certificate of k bounds the duality gap by 2k times the objective, which y alone bounds.
        gaps = shares @ deviations**2 * np.array([fit.kkt for fit in fits])
        self.dual_gap_ = gaps[0] if len(fits) == 1 else gaps
        self.n_iter_ = per_target([1] * len(fits))

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix with a row per target."""
        return sparse.csr_matrix(np.atleast_2d(self.coef_))


@estimator
class _AtOneAlpha(_Descent):
    _takes_several_targets = True

    alpha: float = positional(1.0)
    warm_start: bool = False

    # It is an argument of scikit-learn's `fit`, and no metadata.
    __metadata_request__fit: ClassVar[dict[str, str]] = {"check_input": UNUSED}

    def fit(
        self, X: Matrix, y: Matrix, sample_weight: Vector | None = None, check_input: bool = True
    ) -> Self:
        """Fit each target by itself. The input is always checked."""
        features, y, weights = self._read(X, y, sample_weight)
        alpha = as_number("alpha", self.alpha)
        options = self._options(weights) | {"l1_ratio": self.l1_ratio}
        if y.size == len(y):
            fits = [lasso(features, y.ravel(), alpha, **options)]
        else:
            fits = lasso_by_target(features, y, alpha, **options)
        self._keep_fits(fits, y, weights)
        return self


@documented(lasso)
@estimator
class Lasso(_AtOneAlpha):
    """Minimizes Σ wᵢ(yᵢ − b₀ − xᵢᵀβ)² / (2 Σ wᵢ) + alpha · Σ fⱼ|βⱼ|, by `shrinkpath.lasso`.

    Examples
    --------
    >>> from shrinkpath.estimators import Lasso
    >>> Lasso(alpha=1).fit([[-1], [1]], [-4, 4]).coef_.round(6).tolist()
    [3.0]
    """

    l1_ratio: ClassVar[float] = 1.0


@documented(lasso)
@estimator
class ElasticNet(_AtOneAlpha):
    """`Lasso` with the penalty alpha · Σ fⱼ(ρ|βⱼ| + (1 − ρ)βⱼ²/2), where ρ is `l1_ratio`.

    Examples
    --------
    >>> from shrinkpath.estimators import ElasticNet
    >>> ElasticNet(alpha=2, l1_ratio=0.5).fit([[-1], [1]], [-4, 4]).coef_.round(6).tolist()
    [1.5]
    """

    l1_ratio: float = 0.5


@estimator
class _AtBestAlpha(NetSearch, _Descent):
    """Chooses alpha by the folds' mean squared error.

    Attributes
    ----------
    mse_path_
        The held-out error at each `l1_ratio` (if there are several), alpha and fold.
    """

    precompute: bool | str | ArrayLike = "auto"

    def fit(
        self, X: Matrix, y: Matrix, sample_weight: Vector | None = None, **params: object
    ) -> Self:
        """Choose alpha by the folds' mean squared error. `params`, such as `groups`, go to `cv`."""
        features, y, weights = self._read(X, y, sample_weight)
        splits = self._split(features, y, self._route(weights, params)[0])
        paths = self._paths(features, y, **self._options(weights))
        curves = [self._losses(path, splits) for path in paths]
        _, fit = self._choose(curves)
        self._keep_fits([fit], y, weights)
        grids = [path.index for path in paths]
        is_shared = not isinstance(self.alphas, Integral)
        self.alphas_ = np.array(grids[0] if is_shared else per_target(grids))
        self.mse_path_ = np.squeeze(np.array([curve.by_fold for curve in curves]).swapaxes(1, 2))
        return self

    def _path(self, features: Features, y: Any, eps: float | None, **options: Any) -> Path:
        """`eps` counts from where features with an ordinary `penalty_factor` can enter."""
        factor = as_penalty_factor(self.penalty_factor, features.schema, self.fit_intercept)
        if factor is not None and eps is not None and eps < 1:
            eps *= head_start(factor)
        return super()._path(features, y, eps, **options)


@documented(lasso)
@estimator
class LassoCV(_AtBestAlpha):
    """`Lasso` with `alpha_` chosen by cross-validation. `rule="one_se"` takes the 1-SE choice.

    Examples
    --------
    >>> import numpy as np
    >>> from shrinkpath.estimators import LassoCV
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 10))
    >>> y = 2 * X[:, 0] - X[:, 2] + rng.standard_normal(100)
    >>> LassoCV(rule="one_se").fit(X, y).coef_.nonzero()[0].tolist()
    [0, 2]
    """

    l1_ratio: ClassVar[float] = 1.0


@documented(lasso)
@estimator
class ElasticNetCV(_AtBestAlpha):
    """`ElasticNet` with `alpha_` and `l1_ratio_` chosen as in `LassoCV`.

    Attributes
    ----------
    l1_ratio_
        The chosen ρ.

    Examples
    --------
    >>> import numpy as np
    >>> from shrinkpath.estimators import ElasticNetCV
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 10))
    >>> y = 2 * X[:, 0] - X[:, 2] + rng.standard_normal(100)
    >>> float(ElasticNetCV(l1_ratio=[0.1, 1.0]).fit(X, y).l1_ratio_)
    1.0
    """

    l1_ratio: float | ArrayLike = 0.5
