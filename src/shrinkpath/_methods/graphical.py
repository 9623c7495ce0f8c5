"""The graphical lasso: a sparse inverse covariance matrix."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, cg

from shrinkpath._core import _native, lapack
from shrinkpath._core.threads import interruptible
from shrinkpath._input.covariance import as_covariance
from shrinkpath._input.features import as_features
from shrinkpath._input.options import as_flag, as_number
from shrinkpath._input.row_labels import check_row_labels
from shrinkpath._input.workload import threads_for
from shrinkpath._results.graphical import GraphicalFit
from shrinkpath._types import EPS, BoolArray, FloatArray
from shrinkpath._warnings import ConvergenceWarning, warn

_MOST_SWEEPS = 2000
_MOST_NEWTON_ORDER, _MOST_NEWTON_STEPS, _MOST_CG_STEPS = 1000, 12, 300
_LARGEST_PRECISION = 1e14  # of columns with variance 1; beyond it a matrix counts as singular
# Each round of the search for a start takes this share of the least eigenvalue off the diagonal.
_SHARE_OF_MARGIN, _FIRST_MARGIN = 0.8, 0.1
_SWEEPS_PER_ROUND, _MOST_ROUNDS = 2, 300
_ROUNDING, _FLOOR_CAP = 16 * EPS, 1e-6
_NEGLIGIBLE_GAP = 1e-9


def graphical_lasso(
    X: Any,
    lam: float,
    *,
    standardize: bool = False,
    sample_weight: Any = None,
    precomputed: bool = False,
    tol: float = 1e-6,
    n_threads: int | None = None,
) -> GraphicalFit:
    """The positive definite Θ that minimizes tr(SΘ) − log det Θ + λ Σᵢ≠ⱼ |Θᵢⱼ|.

    S is the covariance of the columns of X, with divisor Σw. This is scikit-learn's
    `GraphicalLasso(alpha=lam)`. Features that no chain of |Sᵢⱼ| > λ connects are solved apart.

    Parameters
    ----------
    X
        Shape (n, p), with at most 10,000 columns, none of them constant.
    lam
        λ. 0 gives the inverse of S, which must then be regular.
    standardize
        Penalize the precision of columns scaled to variance 1. Results are in the units of X.
    sample_weight
        w, one per row.
    precomputed
        X is S itself. It need not be positive semidefinite, as pairwise correlations often are not.
    tol
        The largest violation of the optimality conditions that counts as converged: each entry of
        Θ⁻¹ − S is held against min(λ, sᵢsⱼ), where s is the columns' sd.
    n_threads
        The most threads that BLAS may use.
    """
    lam, tol = as_number("lam", lam), as_number("tol", tol, 0.0, 1.0, strict=True)
    standardize = as_flag("standardize", standardize)
    check_row_labels(X=X, sample_weight=sample_weight)
    features = as_features(X, sample_weight=sample_weight)
    with threads_for(n_threads, (max(features.shape), features.n_features)):
        schema, mean, covariance = as_covariance(
            features, sample_weight, as_flag("precomputed", precomputed)
        )
        sd = np.sqrt(covariance.diagonal())
        units = np.outer(sd, sd)
        # On the scale of correlations, entry (i, j) has the penalty uᵢuⱼ.
        u = np.sqrt(lam) / (np.ones_like(sd) if standardize else sd)
        found = _by_components(covariance / units, u, tol)
    if not (converged := found.excess <= tol):
        warn(
            f"the graphical lasso did not converge (kkt {found.kkt:.1e}). The problem is very "
            "ill-conditioned: use a larger lambda or a larger tol.",
            ConvergenceWarning,
        )
    precision, fitted = found.precision / units, found.covariance * units
    return GraphicalFit(lam, precision, fitted, mean, found.gap, found.kkt, converged, schema)


class _Estimate(NamedTuple):
    precision: FloatArray
    covariance: FloatArray
    gap: float
    kkt: float
    # `kkt`, over the violations that rounding does not explain; or a large gap over p.
    excess: float


def _by_components(correlation: FloatArray, u: FloatArray, tol: float) -> _Estimate:
    links = sparse.csr_array(np.abs(correlation) > np.outer(u, u))
    labels = connected_components(links, directed=False)[1]
    precision, covariance, gap, kkt, excess = np.eye(len(u)), np.eye(len(u)), 0.0, 0.0, 0.0
    for label in np.flatnonzero(np.bincount(labels) > 1):
        members = np.flatnonzero(labels == label)
        block = np.ix_(members, members)
        part = _solve(correlation[block], u[members], tol)
        precision[block], covariance[block] = part.precision, part.covariance
        gap, kkt, excess = gap + part.gap, max(kkt, part.kkt), max(excess, part.excess)
    return _Estimate(precision, covariance, gap, kkt, excess)


def _solve(correlation: FloatArray, u: FloatArray, tol: float) -> _Estimate:
    """Block ascent on the dual, from a feasible start, which keeps it positive definite."""
    p, bound = len(u), np.outer(u, u)
    np.fill_diagonal(bound, 0.0)
    gram, coef = np.zeros((p + 1, p + 1)), np.zeros((p, p))
    dual = gram[:p, :p]
    with np.errstate(divide="ignore", invalid="ignore"):
        room = np.where(np.eye(p, dtype=bool) | (correlation == 0), 1.0, bound / abs(correlation))
    dual[:] = correlation * (1 - room.min())
    np.fill_diagonal(dual, 1.0)
    if (start := _regular_inverse(dual)) is None and u.any():
        _find_start(correlation, u, gram, coef)
        start = _regular_inverse(dual)
    if start is None:
        raise ValueError(
            "lam is too small for this covariance matrix: every matrix that has its diagonal and "
            "is within lam of its other entries is indefinite, or singular to within rounding, so "
            "the objective has no minimum that float64 can hold"
        )
    best = _certify(start, dual, correlation, bound)
    aim = tol
    for _ in range(_MOST_SWEEPS if u.any() else 0):
        change = _native.graphical_sweep(correlation, u, gram, coef)
        if change > aim:
            continue
        found = _certify(_precision(dual, coef), dual, correlation, bound)
        if found.excess <= tol or change == 0:
            break
        aim = change * min(tol / found.excess, 0.5) if np.isfinite(found.excess) else change / 10
    else:
        found = _certify(_precision(dual, coef), dual, correlation, bound)
    if found.excess <= tol:
        return found
    found = min(found, best, key=lambda estimate: estimate.gap)
    return _finish(found, dual, correlation, bound, tol) if p <= _MOST_NEWTON_ORDER else found


def _regular_inverse(matrix: FloatArray) -> FloatArray | None:
    found = _invert(matrix)
    return None if found is None or found[0].diagonal().max() > _LARGEST_PRECISION else found[0]


def _find_start(correlation: FloatArray, u: FloatArray, gram: FloatArray, coef: FloatArray) -> None:
    """Make the dual in `gram` positive definite, if any feasible one is, by the method of centres.

    With a shift added to the diagonal of S, there is such a dual. Sweeps raise its determinant, and
    with it the least eigenvalue, most of which then comes off the shift. That ends when no shift is
    left, or with a Θ along which the objective falls for ever.
    """
    p, bound = len(u), np.outer(u, u)
    np.fill_diagonal(bound, 0.0)
    dual, identity = gram[:p, :p], np.eye(p)
    shift = _FIRST_MARGIN - min(_least_eigenvalue(dual), 0.0)
    for _ in range(_MOST_ROUNDS):
        scale = 1 + shift  # The kernel needs a diagonal of ones.
        dual[:] = (dual + shift * identity) / scale
        shifted = (correlation + shift * identity) / scale
        for _ in range(_SWEEPS_PER_ROUND):
            _native.graphical_sweep(shifted, u / np.sqrt(scale), gram, coef)
        precision, margin = _precision(dual, coef), scale * _least_eigenvalue(dual)
        dual *= scale
        np.fill_diagonal(dual, 1.0)
        slope = np.vdot(correlation, precision) + np.vdot(bound, np.abs(precision))
        if slope <= 0 and lapack.cholesky(precision) is not None:
            return
        shift -= _SHARE_OF_MARGIN * margin
        if shift <= 0 or margin * _LARGEST_PRECISION < 1:
            return


def _least_eigenvalue(matrix: FloatArray) -> float:
    return float(interruptible(lambda: np.linalg.eigvalsh(matrix), len(matrix) ** 3)[0])


def _finish(
    found: _Estimate, dual: FloatArray, correlation: FloatArray, bound: FloatArray, tol: float
) -> _Estimate:
    """Newton steps on the nonzero entries of Θ and those that should be. Where Θ is ill-conditioned
    the sweeps crawl, and its columns, found one by one, do not quite fit together."""
    best = found
    for _ in range(_MOST_NEWTON_STEPS):
        if best.excess <= tol or not np.isfinite(found.gap):
            break
        precision, pull = found.precision, found.covariance - correlation
        sign = np.sign(np.where(precision != 0, precision, pull * (np.abs(pull) > bound)))
        slope = (pull - bound * sign) * (sign != 0)
        step = _newton_step(found, slope, sign != 0)
        moved = precision + step / (1 + np.sqrt(abs(np.vdot(step, slope))))
        moved[(moved * sign < 0) & (bound > 0)] = 0
        found = _certify(moved, dual, correlation, bound)
        best = min(best, found, key=lambda estimate: (estimate.excess > tol, estimate.gap))
    return best


def _newton_step(at: _Estimate, slope: FloatArray, free: BoolArray) -> FloatArray:
    """Δ on the free entries, with Θ⁻¹ΔΘ⁻¹ equal to the slope there."""

    def between(outer: FloatArray) -> LinearOperator:
        def multiply(inner: FloatArray) -> FloatArray:
            product = outer @ inner.reshape(outer.shape) @ outer
            return ((product + product.T) * free / 2).ravel()

        return LinearOperator((outer.size, outer.size), multiply, dtype=np.float64)

    hessian, inverse = between(at.covariance), between(at.precision)
    with np.errstate(all="ignore"):
        step = cg(hessian, slope.ravel(), rtol=1e-8, maxiter=_MOST_CG_STEPS, M=inverse)[0]
    return np.nan_to_num(step).reshape(slope.shape)


def _precision(dual: FloatArray, coef: FloatArray) -> FloatArray:
    """Θ from each column's regression on the others, which has exact zeros."""
    rows = (np.eye(len(coef)) - coef) / (1 - np.einsum("ij,ij->i", dual, coef))[:, None]
    return (rows + rows.T) / 2


def _invert(matrix: FloatArray) -> tuple[FloatArray, float] | None:
    """The inverse and the log determinant, if the matrix is positive definite."""
    factor = lapack.cholesky(matrix)
    if factor is None:
        return None
    log_determinant = 2 * float(np.log(factor.diagonal()).sum())
    return lapack.invert_square(factor, overwrite=True), log_determinant


def _certify(
    precision: FloatArray, dual: FloatArray, correlation: FloatArray, bound: FloatArray
) -> _Estimate:
    change = np.clip(dual - correlation, -bound, bound)
    feasible = correlation + change
    primal_part, dual_part = _invert(precision), _invert(feasible)
    if primal_part is None or dual_part is None:
        return _Estimate(precision, dual, np.inf, np.inf, np.inf)
    covariance, log_determinant = primal_part
    pull = covariance - correlation
    violation = np.abs(pull - bound * np.sign(precision)) - bound * (precision == 0)
    # Rounding Θ moves its inverse by up to ε·|Θ⁻¹||Θ||Θ⁻¹|, and |Θᵢⱼ|² ≤ ΘᵢᵢΘⱼⱼ.
    reach = np.abs(covariance) @ np.sqrt(precision.diagonal())
    is_real = violation > np.minimum(np.outer(_ROUNDING * reach, reach), _FLOOR_CAP)
    violation /= np.where(bound > 0, np.clip(bound, 1e-300, 1.0), 1.0)
    kkt, excess = float(violation.max()), float(violation.max(initial=0, where=is_real))
    fit = np.vdot(correlation, precision) + np.vdot(bound, np.abs(precision))
    gap = fit - len(dual) - log_determinant - dual_part[1]
    if EPS * precision.trace() > _NEGLIGIBLE_GAP:
        gap = _gap_without_cancellation(precision, feasible, change, bound)
    # Where Θ is huge, violations that pass for rounding can still leave the objective far off.
    if gap > _FLOOR_CAP * len(dual):
        excess = max(excess, float(gap) / len(dual))
    return _Estimate(precision, covariance, max(float(gap), 0.0), kkt, excess)


def _gap_without_cancellation(
    precision: FloatArray, feasible: FloatArray, change: FloatArray, bound: FloatArray
) -> float:
    """The gap as Σ(boundᵢⱼ|Θᵢⱼ| − (W − S)ᵢⱼΘᵢⱼ) + D, where D = tr(WΘ) − log det(WΘ) − p."""
    slack = np.sum(bound * np.abs(precision) - change * precision)
    root = lapack.cholesky(feasible) @ lapack.cholesky(precision).T
    divergence = np.vdot(root, root) - 2 * np.linalg.slogdet(root)[1] - len(root)
    return float(slack + (np.sqrt(max(divergence, 0)) + 3 * EPS * precision.trace()) ** 2)
