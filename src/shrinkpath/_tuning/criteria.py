"""Choosing a point from the training fit and its degrees of freedom."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaln

from shrinkpath._core.threads import may_be_long
from shrinkpath._input.arrays import as_floats, as_vector, reject
from shrinkpath._input.moments import Sample
from shrinkpath._input.options import as_choice
from shrinkpath._methods.spectral.design import Scaling
from shrinkpath._methods.spectral.factorization import Start
from shrinkpath._methods.spectral.of_moments import spectrum_of_moments
from shrinkpath._methods.spectral.routes import MAX_ORDER
from shrinkpath._methods.spectral.spectrum import Spectrum
from shrinkpath._results.path import Path
from shrinkpath._results.problem import Problem, Smoother
from shrinkpath._results.relaxed import RelaxedPath
from shrinkpath._results.rowless import Rowless
from shrinkpath._results.tuning import Tuning
from shrinkpath._tuning.interpolation import (
    contenders,
    gcv_contenders,
    small_sample_charge,
    variance_bound,
)
from shrinkpath._tuning.selection import Curve, as_path, choose, tunes_per_target
from shrinkpath._types import BoolArray, FloatArray

_NAMES = {"aic": "AIC", "aicc": "AICc", "bic": "BIC", "ebic": "EBIC", "cp": "Cp"}
_FAMILIES_WITH_DISPERSION = ("gaussian", "gamma")
_FAMILIES_THAT_SEPARATE = ("binomial", "multinomial", "cox")


@dataclass(frozen=True, eq=False)
class _Evidence:
    """What the criteria need, for each of L points."""

    problem: Problem
    n_rows: int  # that have weight
    total_weight: float
    n_parameters: FloatArray  # for each target
    deviance: FloatArray  # the weighted mean, shape (L, targets)

    @classmethod
    def of(cls, path: Path) -> "_Evidence":
        problem = path._verified_problem()
        census, is_gaussian = problem.census(), path._model.family.name == "gaussian"
        n_intercepts = 1
        if not is_gaussian and path.intercept.ndim == 2:
            n_intercepts = path.intercept.shape[1] - 1  # The classes' intercepts sum to zero.
        n_parameters = path.df + n_intercepts * path._model.has_intercept
        deviance = problem.training_deviance(path._solutions).reshape(len(path), -1)
        if is_gaussian:
            deviance = np.broadcast_to(deviance, (len(path), census.n_outputs))
        return cls(problem, census.n_rows, census.total_weight, n_parameters, deviance)


def gcv(path: Any, *, per_target: bool = False) -> Tuning:
    """Choose a point by generalized cross-validation: mean deviance / (1 − (df + intercept)/n)².

    For squared error the mean deviance is the weighted mean squared residual. n counts the rows
    that have weight. A point with no residual degrees of freedom scores infinity, except that
    ridge at λ = 0 scores its limit. `per_target` gives each target of a ridge path its own λ.

    Near interpolation GCV is noise. A point with over n/2 parameters (half the events, for classes
    and counts) is chosen only if it beats all smaller models by more than that noise allows.
    """
    path = as_path(path)
    per_target = tunes_per_target(per_target, path)
    if path._model.family.name in ("cox", "multinomial"):
        raise ValueError(
            f"gcv is not defined for the {path._model.family.name} family, whose rows are not one "
            "residual each; use information_criterion or cross_validate"
        )
    evidence = _Evidence.of(path)
    residual_df = evidence.n_rows - evidence.n_parameters
    if isinstance(evidence.problem, Smoother):
        residual_df = evidence.problem.residual_df(path.index)
    inflation = (evidence.n_rows / np.where(residual_df > 0, residual_df, 1.0)) ** 2
    score = np.where(residual_df[:, None] > 0, evidence.deviance * inflation[:, None], np.inf)
    score = score if per_target else score.mean(axis=1)
    return _choose(path, score, _gcv_eligible(path, evidence, score, residual_df), "GCV")


def _gcv_eligible(
    path: Path, evidence: _Evidence, score: FloatArray, residual_df: FloatArray
) -> BoolArray:
    problem, n = evidence.problem, evidence.n_rows
    if isinstance(problem, Smoother):
        # Ridge shrinks every residual and zeroes none, so Satterthwaite's df is what they keep.
        if residual_df.min() < n / 2:
            squares = problem.residual_df(path.index, power=2)
            residual_df = residual_df**2 / np.where(squares > 0, squares, 1)
        return gcv_contenders(score, residual_df, n, is_wide=False)
    k, n_events = evidence.n_parameters, _count_events(path, problem, weighted=False)
    is_wide, is_binomial = _n_columns(path) >= n_events, path._model.family.name == "binomial"
    # Neither deviance estimates a variance. That of labels vanishes as soon as they are separated,
    # and a refit's df does not count the search for its features.
    has_labels = is_binomial and np.isin(problem.observations.y, (0, 1)).all()
    if has_labels or (is_wide and isinstance(path, RelaxedPath) and path.gamma < 1):
        return contenders(np.full(len(k), np.inf), score, k, n_events)
    return gcv_contenders(score, n_events - k, n_events, is_wide)


def _count_events(path: Path, problem: Problem, weighted: bool) -> float:
    """The rows that limit the number of parameters, or their weight if that is asked and more."""
    if path._model.family.name == "gaussian":
        return problem.census().n_rows
    rows = problem.observations
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    count = rows.family.count_events(rows.y, np.sign(weights))
    return max(count, rows.family.count_events(rows.y, weights)) if weighted else count


def _choose(path: Path, score: FloatArray, eligible: BoolArray, name: str) -> Tuning:
    if (score.T.min(axis=-1) < np.where(eligible.T, score.T, np.inf).min(axis=-1)).any():
        name = f"{name} short of interpolation"
    return choose([Curve(path, score, eligible=eligible)], name)


def information_criterion(path: Any, kind: str = "bic", *, variance: Any = None) -> Tuning:
    """Choose a point by D/σ² + a penalty on k = df + intercept, where D is the total deviance.

    ====== =======================================
    aic    2k
    aicc   2k + 2k(k + 1)/(n − k − 1)
    bic    k log n
    ebic   k log n + 2 log C(p, df)
    cp     2k − n (Mallows', for squared error)
    ====== =======================================

    n counts the rows that have weight. Several targets add their scores. Where the fit can near
    interpolation or separation, a point with over n/2 parameters (half the events, for classes and
    survival times) is chosen only if it beats all smaller models despite a handicap.

    Parameters
    ----------
    variance
        σ² in Var(yᵢ) = σ²/wᵢ: a number, or one per target. For squared error the default is
        RSS/(n − rank − intercept) of least squares on all features. Where that leaves no residual,
        as for wide data, it must be given; so must the gamma family's dispersion. For a signal it
        comes from the median size of its differences Dy.
        For the other families it is 1, and a larger value allows for overdispersion.
    """
    path = as_path(path)
    kind = as_choice("kind", kind, tuple(_NAMES))
    family = path._model.family.name
    if kind == "cp" and family != "gaussian":
        raise ValueError(f"kind='cp' is for squared error; for the {family} family use 'aic'")
    evidence = _Evidence.of(path)
    n_targets = evidence.deviance.shape[1]
    if variance is not None:
        noise = _as_variances(variance, n_targets)
    elif family in _FAMILIES_WITH_DISPERSION:
        noise = _estimate_variance(path, evidence)
    else:
        noise = np.ones(1)
    misfit = evidence.total_weight * (evidence.deviance / noise).sum(axis=1)
    penalty = n_targets * _penalty(kind, path, evidence)
    is_estimated = variance is None and family == "gaussian"
    if kind == "aicc" and family not in _FAMILIES_THAT_SEPARATE:  # It has its own handicap.
        return choose([Curve(path, misfit + penalty)], _NAMES[kind])
    eligible = _eligible(path, evidence, misfit, penalty, is_estimated)
    return _choose(path, misfit + penalty, eligible, _NAMES[kind])


def _eligible(
    path: Path, evidence: _Evidence, misfit: FloatArray, penalty: FloatArray, is_estimated: bool
) -> BoolArray:
    k, score = evidence.n_parameters, misfit + penalty
    n: float = evidence.n_rows
    if _is_signal(evidence.problem):
        return np.ones(len(k), bool)
    if is_estimated:
        # Few residuals may put σ² far too low, which makes every larger model look needed.
        cautious = misfit / variance_bound(n - _n_columns(path)) + penalty
        return contenders(cautious, cautious, k, n)
    if path._model.family.name in _FAMILIES_THAT_SEPARATE:
        n = _count_events(path, evidence.problem, weighted=True)
    elif _n_columns(path) <= n:
        return np.ones(len(k), bool)
    return contenders(score + evidence.deviance.shape[1] * small_sample_charge(k, n), score, k, n)


def _is_signal(problem: Problem) -> bool:
    return not isinstance(problem, Rowless) and problem.features is None


def _penalty(kind: str, path: Path, evidence: _Evidence) -> FloatArray:
    k, n = evidence.n_parameters, evidence.n_rows
    if kind == "aicc":
        return 2 * k + small_sample_charge(k, n)
    if kind == "ebic":
        per_feature = (
            path._solutions.coefficients.shape[2:] if evidence.deviance.shape[1] == 1 else ()
        )
        size = _count_usable(path) * np.prod(per_feature)
        df = np.minimum(path.df, size)
        return k * np.log(n) + 2 * (gammaln(size + 1) - gammaln(df + 1) - gammaln(size - df + 1))
    return {"aic": 2 * k, "bic": k * np.log(n), "cp": 2 * k - n}[kind]


def _count_usable(path: Path) -> int:
    model, factor = path._model, path._model.penalty_factor
    return model.schema.n_independent(
        model.has_constant, None if factor is None else factor < np.inf
    )


def _n_columns(path: Path) -> int:
    return _count_usable(path) + path._model.has_intercept


def _as_variances(variance: Any, n_targets: int) -> FloatArray:
    values = as_floats("variance", variance)
    values = np.full(n_targets, values) if values.ndim == 0 else values
    values = as_vector("variance", values, n_targets, "target")
    reject("variance", values, values <= 0, "must be positive", "target")
    return values


def _estimate_variance(path: Path, evidence: _Evidence) -> FloatArray:
    """From least squares on every feature that the path may use, whatever method made it."""
    problem, family = evidence.problem, path._model.family.name
    factor, has_intercept = path._model.penalty_factor, path._model.has_intercept
    if family != "gaussian":
        raise _needs_variance(f"the {family} family's dispersion is not estimated")
    if _is_signal(problem):
        if (variance := problem.noise_variance()) is None:
            raise _needs_variance("most differences of this signal show no noise")
        return np.array([variance])
    n_usable = _count_usable(path)
    if evidence.n_rows <= n_usable + has_intercept:
        raise _needs_variance(f"least squares on {n_usable} features leaves no residual")
    if n_usable > MAX_ORDER:
        raise _needs_variance(f"least squares on {n_usable} features is too costly")
    usable = None if factor is None else factor < np.inf
    spans = path._model.schema.complete_spans(usable)
    factor = None if usable is None else np.where(usable, 1, np.inf)
    scaling = Scaling(True, has_intercept, factor, spans=spans)
    spectrum, floor = _least_squares(problem, scaling)
    residual = spectrum.penalized.unexplained
    if (residual <= floor * spectrum.response.mean_square).any():
        raise _needs_variance("least squares fits y exactly")
    return evidence.total_weight * residual / spectrum.n_unreachable


@may_be_long(lambda problem: float(min(problem.shape)) ** 3)
def _least_squares(problem: Problem, scaling: Scaling) -> tuple[Spectrum, float]:
    """The factorization, and the share of y's square below which its residual is rounding."""
    if isinstance(problem, Rowless):
        source = problem.source
        return spectrum_of_moments(source.whole, source.ledger.n_targets, scaling), 1e-13
    rows, features = problem.observations, problem.features
    assert features is not None
    y = rows.y if rows.offset is None else (rows.y.T - rows.offset.T).T
    start = Start.of(features, y, Sample.of(len(rows), rows.weights), scaling)
    return start.factorize().spectrum, 1e-26


def _needs_variance(reason: str) -> ValueError:
    return ValueError(
        f"variance is required, because {reason}. Give the noise variance, or use gcv or "
        "cross_validate, which need none"
    )
