"""The graphical lasso, by block coordinate ascent on its dual.

With S the correlation matrix and Λᵢⱼ = uᵢuⱼ the penalty of an entry off the diagonal,

    primal:  minimize tr(SΘ) − log det Θ + Σ Λᵢⱼ|Θᵢⱼ|
    dual:    maximize log det W + p, subject to |W − S| ≤ Λ

and W = Θ⁻¹ at the optimum.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, cg

from shrinkpath._core import _native, lapack
from shrinkpath._core.routes import Choice
from shrinkpath._core.threads import interruptible
from shrinkpath._data.workload import threads_for
from shrinkpath._input.features import Schema, as_features
from shrinkpath._input.options import as_flag, as_number
from shrinkpath._input.row_labels import check_row_labels
from shrinkpath._methods.graphical.covariance import as_covariance
from shrinkpath._results.graphical import GraphicalFit
from shrinkpath._types import EPS, BoolArray, FloatArray
from shrinkpath._warnings import ConvergenceWarning, warn

_SOLVER = Choice("graphical", "sweeps", "newton")
_START = Choice("graphical_start", "shrunk", "centres")

_MOST_SWEEPS = 2000  # after which they count as stalled
_MOST_NEWTON_ORDER = 1000  # a conjugate-gradient step takes four products of this order
_MOST_NEWTON_STEPS = 12
_MOST_CG_STEPS = 300

# The method of centres.
_FIRST_MARGIN = 0.1  # the least eigenvalue of the first shifted W
_SHARE_OF_MARGIN = 0.8  # of the least eigenvalue, which each round takes off the diagonal
_SWEEPS_PER_ROUND = 2
_MOST_ROUNDS = 300

# The certificate.
_LARGEST_PRECISION = 1e14  # a W with a larger entry in its inverse counts as singular
_FLOOR_CAP = 1e-6  # no larger violation, nor gap per feature, is put down to rounding
_NEGLIGIBLE_GAP = 1e-9  # up to this rounding error, the gap is a plain difference of objectives
_ENTRY_ROUNDING = 3 * EPS  # the error of an entry of S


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
    lam = as_number("lam", lam)
    tol = as_number("tol", tol, 0.0, 1.0, strict=True)
    standardize = as_flag("standardize", standardize)
    precomputed = as_flag("precomputed", precomputed)
    check_row_labels(X=X, sample_weight=sample_weight)
    features = as_features(X, sample_weight=sample_weight)
    with threads_for(n_threads, (max(features.shape), features.n_features)):
        schema, mean, covariance = as_covariance(features, sample_weight, precomputed)
        sd = np.sqrt(covariance.diagonal())
        units = np.outer(sd, sd)
        correlation = covariance / units
        u = np.sqrt(lam) / (np.ones_like(sd) if standardize else sd)
        found = _by_components(correlation, u, tol)
        if found is None:
            raise ValueError(
                "lam is too small for this covariance matrix: every matrix that has its diagonal "
                "and is within lam of its other entries is indefinite, or singular to within "
                "rounding, so the objective has no minimum that float64 can hold"
                + _name_dependent_column(correlation, schema)
            )
    converged = found.error <= tol
    if not converged:
        warn(
            f"the graphical lasso did not converge (kkt {found.kkt:.1e}). The problem is very "
            "ill-conditioned: use a larger lambda or a larger tol.",
            ConvergenceWarning,
        )
    precision = found.precision / units
    fitted = found.covariance * units
    return GraphicalFit(lam, precision, fitted, mean, found.gap, found.kkt, converged, schema)


def _name_dependent_column(correlation: FloatArray, schema: Schema) -> str:
    """The end of the error message. It is empty if S is indefinite rather than singular."""
    if lapack.cholesky(correlation + _FLOOR_CAP * np.eye(len(correlation))) is None:
        return ""
    for factor in schema.factors:
        if not factor.drops_first:
            return f". The indicators of X column {factor.name!r} sum to 1"
    # Pivoting leaves for last the columns that the others explain best.
    earlier = lapack.pivoted_cholesky(correlation, 0.0)[1][: len(correlation) - 1]
    column = int(np.delete(schema.column_of_feature, earlier)[-1])
    label = column if schema.column_names is None else schema.column_names[column]
    return f". X column {label!r} is a linear combination of the others"


class _Estimate(NamedTuple):
    precision: FloatArray
    covariance: FloatArray
    gap: float
    kkt: float
    error: float  # `kkt` over the violations that rounding does not explain, or a large gap over p


def _by_components(correlation: FloatArray, u: FloatArray, tol: float) -> _Estimate | None:
    """Θ is block diagonal over the components of the graph |Sᵢⱼ| > Λᵢⱼ. None without an optimum."""
    links = sparse.csr_array(np.abs(correlation) > np.outer(u, u))
    labels = connected_components(links, directed=False)[1]
    precision = np.eye(len(u))
    covariance = np.eye(len(u))
    gap = kkt = error = 0.0
    for label in np.flatnonzero(np.bincount(labels) > 1):
        members = np.flatnonzero(labels == label)
        block = np.ix_(members, members)
        part = _Component(correlation[block], u[members]).solve(tol)
        if part is None:
            return None
        precision[block] = part.precision
        covariance[block] = part.covariance
        gap += part.gap
        kkt = max(kkt, part.kkt)
        error = max(error, part.error)
    return _Estimate(precision, covariance, gap, kkt, error)


class _Component:
    """The sweeps start from a feasible, positive definite W, and keep it so."""

    def __init__(self, correlation: FloatArray, u: FloatArray) -> None:
        p = len(u)
        self.correlation = correlation
        self.u = u
        self.penalty = np.outer(u, u)
        np.fill_diagonal(self.penalty, 0.0)
        self.gram = np.zeros((p + 1, p + 1))  # W, and room for the target of a column's lasso
        self.dual = self.gram[:p, :p]
        self.coef = np.zeros((p, p))  # row j regresses column j on the others

    def solve(self, tol: float) -> _Estimate | None:
        inverse = self._start()
        if inverse is None:
            return None
        route = _SOLVER.pick("sweeps")
        has_sweeps = route == "sweeps" and self.u.any()
        found = self._sweep(_MOST_SWEEPS if has_sweeps else 0, tol)
        if found.error <= tol:
            return found
        found = min(found, self._certify(inverse), key=lambda estimate: estimate.gap)
        return self._newton(found, tol) if len(self.u) <= _MOST_NEWTON_ORDER else found

    def _start(self) -> FloatArray | None:
        """Sets W, by shrinking S toward I as far as is feasible. Returns W⁻¹ if W is regular."""
        is_link = (self.correlation != 0) & ~np.eye(len(self.u), dtype=bool)
        shrinkage = np.min(self.penalty[is_link] / abs(self.correlation[is_link]), initial=1.0)
        self.dual[:] = self.correlation * (1 - shrinkage)
        np.fill_diagonal(self.dual, 1.0)
        inverse = _regular_inverse(self.dual)
        needs_search = inverse is None and self.u.any()
        if _START.pick("centres" if needs_search else "shrunk") == "shrunk":
            return inverse
        self._search_by_centres()
        return _regular_inverse(self.dual)

    def _search_by_centres(self) -> None:
        """Makes W positive definite, if any feasible W is.

        With a shift added to the diagonal of S, there is such a W. Sweeps raise its determinant,
        and with it the least eigenvalue, most of which then comes off the shift. That ends when no
        shift is left, or with a Θ along which the objective falls for ever.
        """
        dual = self.dual
        identity = np.eye(len(dual))
        shift = _FIRST_MARGIN - min(_least_eigenvalue(dual), 0.0)
        for _ in range(_MOST_ROUNDS):
            scale = 1 + shift  # The kernel needs a diagonal of ones.
            dual[:] = (dual + shift * identity) / scale
            shifted = (self.correlation + shift * identity) / scale
            for _ in range(_SWEEPS_PER_ROUND):
                _native.graphical_sweep(shifted, self.u / np.sqrt(scale), self.gram, self.coef)
            precision = self._precision()
            margin = scale * _least_eigenvalue(dual)
            dual *= scale
            np.fill_diagonal(dual, 1.0)
            if self._linear_terms(precision) <= 0 and lapack.cholesky(precision) is not None:
                return
            shift -= _SHARE_OF_MARGIN * margin
            if shift <= 0 or margin * _LARGEST_PRECISION < 1:
                return

    def _sweep(self, most: int, tol: float) -> _Estimate:
        """A certificate costs two factorizations, so it waits until W changes by at most `aim`."""
        aim = tol
        for _ in range(most):
            change = _native.graphical_sweep(self.correlation, self.u, self.gram, self.coef)
            if change > aim:
                continue
            found = self._certify(self._precision())
            if found.error <= tol or change == 0:
                return found
            aim = change * min(tol / found.error, 0.5) if np.isfinite(found.error) else change / 10
        return self._certify(self._precision())

    def _newton(self, found: _Estimate, tol: float) -> _Estimate:
        """Damped Newton steps on the nonzero entries of Θ and those that should be. Where Θ is
        ill-conditioned the sweeps crawl, and its columns, found one by one, do not quite agree."""
        best = found
        for _ in range(_MOST_NEWTON_STEPS):
            if best.error <= tol or not np.isfinite(found.gap):
                break
            _SOLVER.record("newton")
            precision = found.precision
            residual = found.covariance - self.correlation
            violating = residual * (np.abs(residual) > self.penalty)
            sign = np.sign(np.where(precision != 0, precision, violating))
            slope = (residual - self.penalty * sign) * (sign != 0)
            step = _newton_step(found, slope, sign != 0)
            moved = precision + step / (1 + np.sqrt(abs(np.vdot(step, slope))))
            moved[(moved * sign < 0) & (self.penalty > 0)] = 0
            found = self._certify(moved)
            best = min(best, found, key=lambda estimate: (estimate.error > tol, estimate.gap))
        return best

    def _precision(self) -> FloatArray:
        """Θ from each column's regression on the others, which has exact zeros."""
        unexplained = 1 - np.einsum("ij,ij->i", self.dual, self.coef)
        rows = (np.eye(len(self.coef)) - self.coef) / unexplained[:, None]
        return (rows + rows.T) / 2

    def _linear_terms(self, precision: FloatArray) -> float:
        """tr(SΘ) + Σ Λᵢⱼ|Θᵢⱼ|"""
        return float(np.vdot(self.correlation, precision) + np.vdot(self.penalty, abs(precision)))

    def _certify(self, precision: FloatArray) -> _Estimate:
        penalty = self.penalty
        factor = lapack.cholesky(precision)
        gap = np.inf if factor is None else self._duality_gap(precision, factor, self.dual)
        if factor is None or gap == np.inf:
            return _Estimate(precision, self.dual, np.inf, np.inf, np.inf)
        covariance = lapack.invert_square(factor)
        largest_gap = _FLOOR_CAP * len(precision)
        if gap > largest_gap:  # Newton steps leave W behind.
            gap = min(gap, self._duality_gap(precision, factor, covariance))
        residual = covariance - self.correlation
        violation = np.abs(residual - penalty * np.sign(precision)) - penalty * (precision == 0)
        # Rounding Θ moves its inverse by up to ε·|Θ⁻¹||Θ||Θ⁻¹|, and |Θᵢⱼ|² ≤ ΘᵢᵢΘⱼⱼ.
        size = np.abs(covariance) @ np.sqrt(precision.diagonal())
        noise = np.outer(4 * _native.GRADIENT_NOISE * size, size)
        is_real = violation > np.minimum(noise, _FLOOR_CAP)
        violation /= np.where(penalty > 0, np.clip(penalty, 1e-300, 1.0), 1.0)
        error = float(violation.max(initial=0, where=is_real))
        # Where Θ is huge, violations that pass for rounding can still leave the objective far off.
        if gap > largest_gap:
            error = max(error, gap / len(precision))
        return _Estimate(precision, covariance, max(gap, 0.0), float(violation.max()), error)

    def _duality_gap(self, precision: FloatArray, factor: FloatArray, dual: FloatArray) -> float:
        """Against the feasible W nearest to `dual`; infinite unless that is positive definite."""
        p = len(precision)
        change = np.clip(dual - self.correlation, -self.penalty, self.penalty)
        dual_factor = lapack.cholesky(self.correlation + change)
        if dual_factor is None:
            return np.inf
        if EPS * precision.trace() <= _NEGLIGIBLE_GAP:
            return self._linear_terms(precision) - p - _log_det(factor) - _log_det(dual_factor)
        # Σ (Λ|Θ| − (W − S)Θ)ᵢⱼ and tr(WΘ) − log det(WΘ) − p, which are never negative. An error δ
        # in the entries of S moves the root of the second by up to δ·tr Θ.
        slack = np.sum(self.penalty * np.abs(precision) - change * precision)
        root = interruptible(lambda: dual_factor @ factor.T, p**3)
        divergence = np.vdot(root, root) - _log_det(factor) - _log_det(dual_factor) - p
        distance = np.sqrt(max(divergence, 0)) + _ENTRY_ROUNDING * precision.trace()
        return float(slack + distance**2)


def _newton_step(at: _Estimate, slope: FloatArray, free: BoolArray) -> FloatArray:
    """Δ on the free entries, with Θ⁻¹ΔΘ⁻¹ equal to the slope there."""

    def between(outer: FloatArray) -> LinearOperator:
        def multiply(inner: FloatArray) -> FloatArray:
            product = outer @ inner.reshape(outer.shape) @ outer
            return ((product + product.T) * free / 2).ravel()

        return LinearOperator((outer.size, outer.size), multiply, dtype=np.float64)

    hessian = between(at.covariance)
    preconditioner = between(at.precision)
    with np.errstate(all="ignore"):
        step = cg(hessian, slope.ravel(), rtol=1e-8, maxiter=_MOST_CG_STEPS, M=preconditioner)[0]
    return np.nan_to_num(step).reshape(slope.shape)


def _regular_inverse(matrix: FloatArray) -> FloatArray | None:
    factor = lapack.cholesky(matrix)
    if factor is None:
        return None
    inverse = lapack.invert_square(factor, overwrite=True)
    return None if inverse.diagonal().max() > _LARGEST_PRECISION else inverse


def _log_det(factor: FloatArray) -> float:
    """Of the matrix that has this Cholesky factor."""
    return 2 * float(np.log(factor.diagonal()).sum())


def _least_eigenvalue(matrix: FloatArray) -> float:
    return float(interruptible(lambda: np.linalg.eigvalsh(matrix), len(matrix) ** 3)[0])
