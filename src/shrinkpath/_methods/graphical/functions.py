"""The graphical lasso, one connected component at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shrinkpath._core import _native, lapack
from shrinkpath._data.workload import threads_for
from shrinkpath._input.features import Schema, as_features
from shrinkpath._input.options import as_flag, as_number
from shrinkpath._input.row_labels import check_row_labels
from shrinkpath._methods.graphical.certificate import FLOOR_CAP, Estimate, Problem
from shrinkpath._methods.graphical.covariance import as_correlation
from shrinkpath._methods.graphical.sweeps import Sweeps
from shrinkpath._results.graphical import GraphicalFit
from shrinkpath._types import FloatArray, IndexArray
from shrinkpath._warnings import ConvergenceWarning, warn

_BATCH = 64  # features of small components that are solved together, to share the cost of a call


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
        schema, mean, sd, correlation = as_correlation(features, sample_weight, precomputed)
        u = np.sqrt(lam) / (np.ones_like(sd) if standardize else sd)
        found = _by_components(Problem(correlation, u), sd, tol)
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
    return GraphicalFit(
        lam, found.precision, found.covariance, mean, found.gap, found.kkt, converged, schema
    )


def _name_dependent_column(correlation: FloatArray, schema: Schema) -> str:
    """The end of the error message. It is empty if S is indefinite rather than singular."""
    if lapack.cholesky(correlation + FLOOR_CAP * np.eye(len(correlation))) is None:
        return ""
    for factor in schema.factors:
        if not factor.drops_first:
            return f". The indicators of X column {factor.name!r} sum to 1"
    # Pivoting leaves for last the columns that the others explain best.
    earlier = lapack.pivoted_cholesky(correlation, 0.0)[1][: len(correlation) - 1]
    column = int(np.delete(schema.column_of_feature, earlier)[-1])
    label = column if schema.column_names is None else schema.column_names[column]
    return f". X column {label!r} is a linear combination of the others"


def _by_components(problem: Problem, sd: FloatArray, tol: float) -> Estimate | None:
    """Θ is block diagonal over the components of the graph |Sᵢⱼ| > Λᵢⱼ. None without an optimum.

    The matrices are in the units of X.
    """
    labels = _native.graphical_components(*problem)
    if len(labels) > 1 and not labels.any():
        found = Sweeps(problem).solve(tol)
        if found is not None:
            everyone = np.arange(len(sd))
            _native.put_block(found.precision, everyone, found.precision, 1 / sd)
            _native.put_block(found.covariance, everyone, found.covariance, sd)
        return found
    precision = np.diag(1 / sd**2)
    covariance = np.diag(sd**2)
    gap = kkt = error = 0.0
    for members, part in _solved_blocks(problem, labels, tol):
        if part is None:
            return None
        _native.put_block(precision, members, part.precision, 1 / sd[members])
        _native.put_block(covariance, members, part.covariance, sd[members])
        gap += part.gap
        kkt = max(kkt, part.kkt)
        error = max(error, part.error)
    return Estimate(precision, covariance, gap, kkt, error)


def _solved_blocks(
    problem: Problem, labels: IndexArray, tol: float
) -> Iterator[tuple[IndexArray, Estimate | None]]:
    """Small components are tried together, and solved apart if that proves hard."""
    for batch in _batches(labels):
        if len(batch) > 1:
            members = np.concatenate(batch)
            joint = problem.restricted(members)
            own = labels[members]
            unlinked = Problem(joint.correlation * (own[:, None] == own), joint.u)
            found = Sweeps(unlinked).attempt(tol)
            if found is not None and found.gap <= FLOOR_CAP:
                yield members, found
                continue
        for members in batch:
            yield members, Sweeps(problem.restricted(members)).solve(tol)


def _batches(labels: IndexArray) -> Iterator[list[IndexArray]]:
    """The components of more than one feature, smallest first."""
    sizes = np.bincount(labels)
    order = np.lexsort((labels, sizes[labels]))
    end = int(np.count_nonzero(sizes == 1))
    batch: list[IndexArray] = []
    room = _BATCH
    for size in sorted(sizes[sizes > 1].tolist()):
        if batch and size > room:
            yield batch
            batch = []
            room = _BATCH
        batch.append(order[end : end + size])
        end += size
        room -= size
    if batch:
        yield batch
