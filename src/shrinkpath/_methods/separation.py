"""Whether a likelihood has no optimum along its unpenalized features.

The kernel guesses that from the way its steps shrink. This settles it. A direction separates if it
narrows none of the family's margins and widens some. It cannot change a margin that still pulls on
a stationary fit, so a linear program is needed only for those whose pull has faded.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shrinkpath._core.threads import check_cancelled
from shrinkpath._methods.degrees_of_freedom import weighted_columns
from shrinkpath._methods.design import Design
from shrinkpath._methods.response import Response
from shrinkpath._results.solutions import Solutions
from shrinkpath._types import BoolArray, FloatArray, IndexArray

_HIDDEN = 1e6  # Ill-conditioning can hide a pull this many times the gradient.
_RANK_TOLERANCE = 1e-9
# Beyond these the guess stands: multiplications for a rank, and entries of a linear program.
_MOST_WORK, _MOST_ENTRIES = 2e9, 2e5


def settle_separation(
    design: Design,
    response: Response,
    solutions: Solutions,
    points: IndexArray,
    guesses: BoolArray,
    free: Callable[[int], IndexArray],
) -> list[bool]:
    """For each of these points, whether its features `free(point)` separate the rows."""
    assert response.family is not None and response.y is not None
    assert design.features is not None and design.sample is not None
    higher, lower = response.family.margins(response.y)
    shares = design.sample.shares / design.sample.shares.max()
    weights = np.r_[shares.repeat(solutions.intercept[0].size), 1.0]
    log_weight = np.log(np.minimum(weights[higher], weights[lower]))
    ground = np.log(response.size)
    verdicts = []
    for i in points.tolist():
        check_cancelled()
        point, features = solutions.point(i), free(i)
        eta = point.linear_predictor(design.features, design.sample.rows, None)[:, 0]
        own = np.r_[eta.ravel(), 0.0]
        is_direction = not np.delete(point.coefficients.row(0), features, axis=0).any()
        if is_direction and higher.size and (own[higher] > own[lower] + 1).all():
            verdicts.append(True)
            continue
        fitted = np.r_[(eta + response.offset).ravel(), ground]
        pull = log_weight - (fitted[higher] - fitted[lower])
        faded = ~(pull > np.log(_HIDDEN * max(point.kkt[0], 1e-15)))
        found: bool | None = False
        if faded.any() or guesses[i]:
            size = (len(features) + 1) * eta[0].size
            found = None
            if max(len(higher), eta.size) * size * max(size, 100) <= _MOST_WORK:
                moves = _moves(design, features, response.intercept is not None, eta[0].size)
                found = _can_widen(moves[higher] - moves[lower], faded)
        verdicts.append(bool(guesses[i]) if found is None else found)
    return verdicts


def _moves(design: Design, features: IndexArray, has_intercept: bool, count: int) -> FloatArray:
    """An orthonormal basis of the changes to η.ravel(), and a last row of zeros for the ground."""
    assert design.sample is not None
    ones = np.ones(len(design.sample))
    columns = weighted_columns(
        replace(design, sample=replace(design.sample, shares=ones)), features
    )
    columns = columns if isinstance(columns, np.ndarray) else columns.toarray()
    columns = np.c_[columns, ones * has_intercept]
    left, values, _ = np.linalg.svd(columns, full_matrices=False)
    basis = np.kron(left[:, values > _RANK_TOLERANCE * values[0]], np.eye(count))
    return np.pad(basis, ((0, 1), (0, 0)))


def _can_widen(changes: FloatArray, faded: BoolArray) -> bool | None:
    """Whether some d has changes·d ≥ 0, not all 0, and 0 in the rows that have not faded."""
    size = changes.shape[1]
    firm = np.vstack([changes[~faded], np.zeros((size, size))])
    _, values, right = np.linalg.svd(np.linalg.qr(firm, mode="r"))
    rows = changes[faded] @ right[values <= _RANK_TOLERANCE].T
    rows = rows[np.abs(rows).max(axis=1, initial=0) > _RANK_TOLERANCE]
    if rows.size == 0:
        return False
    if rows.size > _MOST_ENTRIES:
        return None
    from scipy.optimize import linprog

    # The factor tightens the program's own tolerance, which is absolute.
    program = linprog(-rows.sum(axis=0), -1e3 * rows, np.zeros(len(rows)), bounds=(-1, 1))
    return bool(-program.fun > 1e-6) if program.success else None
