"""LARS from a QR factorization of the rows, for data whose cross-products have too few digits.

This reduces the rows to a triangle, and gives the knots of `QRHomotopy` the form of the kernel's.
"""

import numpy as np

from shrinkpath._core._native import KNOT
from shrinkpath._core.threads import check_cancelled
from shrinkpath._data.rows import Rows
from shrinkpath._methods.spectral.factorization import centre_targets
from shrinkpath._methods.spectral.linalg import column_rounding, compress_rows
from shrinkpath._methods.spectral.scaling import Columns, Scaling, make_design
from shrinkpath._methods.stepwise.qr_homotopy import QRHomotopy, Reduced, Rule
from shrinkpath._methods.stepwise.regression import TOLERANCE, Knots, Regression

_MOST_ELEMENTS = 2**27  # of a dense copy of a wide X, which is a gigabyte


def is_affordable(regression: Regression) -> bool:
    """It takes a dense copy of a wide X, and as much as the Gram matrix for a tall one."""
    p = regression.design.width
    return regression.design.gram is not None or min(regression.n_rows, p) * p <= _MOST_ELEMENTS


def lars_by_qr(
    regression: Regression, rows: Rows, rule: Rule, lambda_min: float, max_steps: int
) -> Knots:
    design = regression.design
    size = regression.response.size
    reduced, columns = _reduce(regression, rows, rule.positive)
    used = columns.used
    # From β to the coefficients of the kernel's columns, which need not be centred.
    units = size / (columns.norm * columns.divisor * design.gain[used])
    mean = (regression.leftover_mean * design.gain)[used] * (design.gram is None)

    homotopy = QRHomotopy(reduced, rule, TOLERANCE)
    stop = lambda_min / size
    signs = np.zeros(len(used))
    shown = np.inf
    n_values = 0
    knots, features, values, events = [], [], [], []
    while True:
        lam = homotopy.lam
        support = np.flatnonzero(homotopy.beta)
        features.append(used[support])
        values.append(homotopy.beta[support] * units[support])
        n_values += len(support)
        ratio, kkt, converged = homotopy.certify(signs)
        # Knots must differ, also after this product is rounded.
        shown = lambda_min if lam <= stop else min(lam * size, np.nextafter(shown, 0))
        intercept = -mean[support] @ values[-1]
        knots.append((shown, intercept, ratio, kkt, converged, converged, n_values))
        if lam <= stop or len(knots) > max_steps:
            break
        before = signs
        while homotopy.lam == lam:
            check_cancelled()
            signs = homotopy.advance(stop)
        events += [(len(knots) - 1, used[j], signs[j]) for j in np.flatnonzero(signs != before)]
    changes = np.array(events, dtype=np.int64).reshape(-1, 3)
    return np.array(knots, dtype=KNOT), np.concatenate(features), np.concatenate(values), changes


def _reduce(regression: Regression, rows: Rows, positive: bool) -> tuple[Reduced, Columns]:
    design = regression.design
    penalty_factor = np.ones(design.width)
    penalty_factor[design.later_twins(negated=not positive)] = np.inf
    scaling = Scaling(regression.standardize, regression.fit_intercept, penalty_factor)
    columns = Columns.of(design.moments, scaling)
    scaled = make_design(rows.features, rows.sample, columns)
    t = centre_targets(rows.observations.y, rows.sample, regression.fit_intercept)[1][:, 0]
    is_tall = scaled.n_rows > scaled.width + 1
    Z, t = compress_rows(scaled, t) if is_tall else (scaled.block(), t)
    Z /= columns.norm
    length = max(scaled.n_rows, scaled.width)
    share, sizes = column_rounding(columns.norm, columns.magnitude, length)
    rounding = share * sizes / columns.norm
    t = t / regression.response.size
    return Reduced(Z, t, 1 / columns.norm, rounding, regression.max_rank), columns
