"""Choosing a point from the training fit and its degrees of freedom."""

from __future__ import annotations

from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from shrinkpath._data.signal import Signal
from shrinkpath._docstrings import documented
from shrinkpath._input.arrays import one_or_each, reject
from shrinkpath._input.options import as_choice, as_number
from shrinkpath._results.graphical_path import GraphicalPath
from shrinkpath._results.path import Path
from shrinkpath._results.problem import NoEstimate, Problem
from shrinkpath._results.tuning import Tuning
from shrinkpath._scores.score import as_score
from shrinkpath._tuning.graphical import graphical_criterion
from shrinkpath._tuning.interpolation import (
    contenders,
    gcv_contenders,
    refit_contenders,
    small_sample_charge,
    variance_bound,
)
from shrinkpath._tuning.selection import Curve, as_path, choose, tunes_per_target
from shrinkpath._types import BoolArray, FloatArray

_NAMES = {"aic": "AIC", "aicc": "AICc", "bic": "BIC", "ebic": "EBIC", "cp": "Cp"}


class _Fits:
    """What the criteria need of each of the L points of a path."""

    def __init__(self, path: Path, scales_deviance: bool = False) -> None:
        self.path = path
        self.problem = path._verified_problem()
        data, model = self.problem.data, path._model
        data.check_residuals_known()
        self.n_rows = data.n_rows
        self.n_columns = model.n_usable + model.has_intercept
        n_intercepts = 1
        if model.family.is_shift_invariant:
            n_intercepts = path.intercept.shape[1] - 1  # The classes' intercepts sum to zero.
        self.n_parameters = path.df + n_intercepts * model.has_intercept  # for each target
        self.n_parameters += model.family.is_profiled
        # The weighted mean, shape (L, targets).
        self.deviance = self._deviance(scales_deviance).reshape(len(path), -1)

    def _deviance(self, is_scaled: bool) -> FloatArray:
        """What outliers add at every λ would decide a product, and if gross, swamp a sum."""
        data, solutions = self.problem.data, self.path._solutions
        outliers = data.observed().outliers() if data.has_rows else None
        if outliers is None or not (is_scaled or outliers.are_gross):
            return self.problem.method.deviance(data, solutions)
        rows = data.observed()
        predict = partial(data.linear_predictor, solutions)
        (others,) = np.nonzero(~outliers.flags)
        return as_score("deviance", rows).evaluate_in_blocks(rows, predict, len(solutions), others)

    def count_events(self, weighted: bool) -> float:
        """The rows that limit the number of parameters, or their weight if asked for and more."""
        if self.path._model.family.is_quadratic:
            return self.n_rows
        rows = self.problem.data.observed()
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        count = rows.family.count_events(rows.y, np.sign(weights))
        return max(count, rows.family.count_events(rows.y, weights)) if weighted else count


@documented()
def gcv(path: Path, *, per_target: bool = False) -> Tuning:
    """Choose a point by generalized cross-validation: mean deviance / (1 − (df + intercept)/n)².

    For squared error the mean deviance is the weighted mean squared residual. n counts the rows
    that have weight. A point with no residual degrees of freedom scores infinity, except that
    ridge at λ = 0 scores its limit. `per_target` gives each target of a ridge path its own λ.

    Near interpolation GCV is noise. A point with over n/2 parameters (half the events, for classes
    and counts) is chosen only if it beats all smaller models by more than that noise allows.
    On wide data, a relaxed, marginal, MCP or SCAD path is also kept to the size that repays the
    search for its features.

    Parameters
    ----------
    path
        A path that has `df`, and still has its data.

    Returns
    -------
    Tuning
        The criterion as `score`, and the fit `best`.

    References
    ----------
    Golub, Heath and Wahba (1979). Generalized cross-validation as a method for choosing a good
    ridge parameter. Technometrics 21.

    Examples
    --------
    >>> import numpy as np, shrinkpath as sp
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 10))
    >>> y = 2 * X[:, 0] - X[:, 2] + rng.standard_normal(100)
    >>> sp.gcv(sp.ridge_path(X, y)).best.coef[:3].round(1).tolist()
    [2.1, -0.2, -1.1]
    """
    path = as_path(path)
    per_target = tunes_per_target(per_target, path)
    if not path._model.family.has_row_residuals:
        raise ValueError(
            f"gcv is not defined for the {path._model.family.name} family, whose rows are not one "
            "residual each; use information_criterion or cross_validate"
        )
    if path._model.family.is_profiled:
        raise ValueError(
            f"gcv is not defined where the {path._model.family.name} family's parameter is "
            "estimated; fix it, or use information_criterion or cross_validate"
        )
    fits = _Fits(path, scales_deviance=True)
    hat = fits.problem.hat
    residual_df = fits.n_rows - fits.n_parameters if hat is None else hat.residual_df(path.index)
    inflation = (fits.n_rows / np.where(residual_df > 0, residual_df, 1.0)) ** 2
    score = np.where(residual_df[:, None] > 0, fits.deviance * inflation[:, None], np.inf)
    score = score if per_target else score.mean(axis=1)
    return _choose(path, score, _gcv_eligible(fits, score, residual_df), "GCV")


def _gcv_eligible(fits: _Fits, score: FloatArray, residual_df: FloatArray) -> BoolArray:
    data, hat = fits.problem.data, fits.problem.hat
    if hat is not None:
        # Ridge shrinks every residual and zeroes none, so Satterthwaite's df is what they keep.
        if residual_df.min() < fits.n_rows / 2:
            squares = hat.residual_df(fits.path.index, power=2)
            residual_df = residual_df**2 / np.where(squares > 0, squares, 1)
        return gcv_contenders(score, residual_df, fits.n_rows, is_wide=False)
    k = fits.n_parameters
    n_events = fits.count_events(weighted=False)
    is_wide = fits.n_columns >= n_events
    # The deviance of labels estimates no variance: it vanishes as soon as they are separated.
    if data.family.has_classes and data.family.has_hard_labels(data.observed().y):
        return contenders(np.full(len(k), np.inf), score, k, n_events)
    share = fits.problem.method.search_share
    if is_wide and share:
        n_residuals = fits.n_rows * fits.deviance.shape[1]
        chosen = fits.problem.method.search_size(data, fits.path._solutions)
        search = share * _log_n_supports(fits, chosen) / n_residuals
        return refit_contenders(score, search, k, n_events)
    return gcv_contenders(score, n_events - k, n_events, is_wide)


def _choose(path: Path, score: FloatArray, eligible: BoolArray, name: str) -> Tuning:
    if (score.T.min(axis=-1) < np.where(eligible.T, score.T, np.inf).min(axis=-1)).any():
        name = f"{name} short of interpolation"
    return choose([Curve(path, score, eligible=eligible)], name)


@documented(gcv)
def information_criterion(
    path: Path | GraphicalPath,
    kind: str = "bic",
    *,
    variance: ArrayLike | None = None,
    gamma: float | None = None,
) -> Tuning:
    """Choose a point by D/σ² + a penalty on k = df + intercept, where D is the total deviance.

    ====== =======================================
    aic    2k
    aicc   2k + 2k(k + 1)/(n − k − 1)
    bic    k log n
    ebic   k log n + 2γ log C(p, df)
    cp     2k − n (Mallows', for squared error)
    ====== =======================================

    n counts the rows that have weight. Several targets add their scores. Where the fit can near
    interpolation or separation, a point with over n/2 parameters (half the events, for classes and
    survival times) is chosen only if it beats all smaller models despite a handicap.

    A graphical lasso path with E edges scores n(tr SΘ − log det Θ), plus 2E for "aic", E log n for
    "bic", or E log n + 4γE log p for "ebic", as in qgraph.

    Parameters
    ----------
    variance
        σ² in Var(yᵢ) = σ²/wᵢ: a number, or one per target. For squared error the default is
        RSS/(n − rank − intercept) of least squares on all features. Where that leaves no residual,
        as for wide data, it must be given; so must the dispersion of the gamma, Tweedie, Huber and
        custom families. For a signal it comes from the median size of its differences Dy.
        For the other families it is 1, and a larger value allows for overdispersion.
    gamma
        γ of "ebic": by default 1, or 0.5 for a graphical lasso path. 0 gives BIC.
    kind
        "aic", "aicc", "bic", "ebic" or "cp".

    Returns
    -------
    Tuning
        The criterion as `score`, and the fit `best`.

    References
    ----------
    Schwarz (1978). Estimating the dimension of a model. Annals of Statistics 6.

    Zou, Hastie and Tibshirani (2007). On the "degrees of freedom" of the lasso. Annals of
    Statistics 35.

    Chen and Chen (2008). Extended Bayesian information criteria for model selection with large
    model spaces. Biometrika 95.

    Examples
    --------
    >>> import numpy as np, shrinkpath as sp
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 10))
    >>> y = 2 * X[:, 0] - X[:, 2] + rng.standard_normal(100)
    >>> sp.information_criterion(sp.lasso_path(X, y), "bic").best.support.tolist()
    [0, 2]
    """
    if gamma is not None:
        gamma = as_number("gamma", gamma)
        if as_choice("kind", kind, tuple(_NAMES)) != "ebic":
            raise ValueError(f"gamma is an option of kind='ebic', but kind is {kind!r}")
    if isinstance(path, GraphicalPath):
        return graphical_criterion(path, kind, variance, gamma)
    path = as_path(path)
    kind = as_choice("kind", kind, tuple(_NAMES))
    family = path._model.family
    if kind == "cp" and not family.is_quadratic:
        raise ValueError(f"kind='cp' is for squared error; for the {family.name} family use 'aic'")
    fits = _Fits(path)
    n_targets = fits.deviance.shape[1]
    if variance is not None:
        noise = one_or_each("variance", variance, n_targets)
        reject("variance", noise, noise <= 0, "must be positive", "target")
    elif family.has_dispersion:
        noise = _estimate_variance(path, fits.problem)
    else:
        noise = np.ones(1)
    misfit = fits.problem.data.total_weight * (fits.deviance / noise).sum(axis=1)
    penalty = n_targets * _penalty(kind, fits, 1.0 if gamma is None else gamma)
    if kind == "aicc" and not family.can_separate:  # It has its own handicap.
        return choose([Curve(path, misfit + penalty)], _NAMES[kind])
    is_estimated = variance is None and family.is_quadratic
    eligible = _eligible(fits, misfit, penalty, is_estimated)
    return _choose(path, misfit + penalty, eligible, _NAMES[kind])


def _eligible(
    fits: _Fits, misfit: FloatArray, penalty: FloatArray, is_estimated: bool
) -> BoolArray:
    k = fits.n_parameters
    n: float = fits.n_rows
    if isinstance(fits.problem.data, Signal) and not fits.path._model.family.can_separate:
        return np.ones(len(k), bool)
    if is_estimated:
        # Few residuals may put σ² far too low, which makes every larger model look needed.
        cautious = misfit / variance_bound(n - fits.n_columns) + penalty
        return contenders(cautious, cautious, k, n)
    if fits.path._model.family.can_separate:
        n = fits.count_events(weighted=True)
    elif fits.n_columns <= n:
        return np.ones(len(k), bool)
    score = misfit + penalty
    return contenders(score + fits.deviance.shape[1] * small_sample_charge(k, n), score, k, n)


def _log_n_supports(fits: _Fits, chosen: FloatArray | None = None) -> FloatArray:
    """log C(p, df). Classes choose their features one by one, and targets together."""
    path = fits.path
    n_classes = path.intercept[0].size // fits.deviance.shape[1]
    size = path._model.n_usable * n_classes
    df = np.minimum(path.df if chosen is None else chosen, size)
    return gammaln(size + 1) - gammaln(df + 1) - gammaln(size - df + 1)


def _penalty(kind: str, fits: _Fits, gamma: float) -> FloatArray:
    k = fits.n_parameters
    n = fits.n_rows
    if kind == "aicc":
        return 2 * k + small_sample_charge(k, n)
    if kind == "ebic":
        return k * np.log(n) + 2 * gamma * _log_n_supports(fits)
    return {"aic": 2 * k, "bic": k * np.log(n), "cp": 2 * k - n}[kind]


def _estimate_variance(path: Path, problem: Problem) -> FloatArray:
    try:
        return problem.method.noise_variance(problem.data, path._model)
    except NoEstimate as reason:
        raise ValueError(
            f"variance is required, because {reason}. Give the noise variance, or use gcv or "
            "cross_validate, which need none"
        ) from None
