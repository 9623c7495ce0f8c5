"""The LARS paths by a QR factorization, for data whose cross-products have too few digits."""

import numpy as np

from shrinkpath._core._native import KNOT
from shrinkpath._core.blocks import ALL
from shrinkpath._core.threads import check_cancelled
from shrinkpath._input.moments import Sample
from shrinkpath._input.products import streamed_qr
from shrinkpath._input.source import Rows
from shrinkpath._methods.lars_homotopy import QRHomotopy, Reduced, Rule
from shrinkpath._methods.spectral.design import Columns, Scaling, make_design
from shrinkpath._methods.spectral.factorization import centre_targets
from shrinkpath._methods.spectral.linalg import column_rounding
from shrinkpath._methods.stepwise import TOLERANCE, Knots, Regression

_MOST_ELEMENTS = 2**27


def is_affordable(regression: Regression) -> bool:
    """It takes a dense copy of a wide X, and as much as the Gram matrix for a tall one."""
    p = len(regression.design.gain)
    return regression.design.gram is not None or min(regression.n_rows, p) * p <= _MOST_ELEMENTS


def _least_squares(
    regression: Regression, rows: Rows, sample: Sample, positive: bool
) -> tuple[Reduced, Columns]:
    """In at most p + 1 rows."""
    design, has_intercept = regression.design, regression.fit_intercept
    penalty_factor = np.ones(len(design.gain))
    penalty_factor[design.later_twins(negated=not positive)] = np.inf
    columns = Columns.of(
        design.moments, Scaling(regression.standardize, has_intercept, penalty_factor)
    )
    scaled = make_design(rows.features, sample, columns)
    targets = centre_targets(rows.observations.y, sample, has_intercept)[1]
    if scaled.n_rows > scaled.width + 1:
        blocks = ((block, targets[part]) for part, block in scaled.row_blocks())
        triangle, rotated, outside = streamed_qr(blocks, scaled.width, 1)
        Z, t = np.pad(triangle, ((0, 1), (0, 0))), np.r_[rotated[:, 0], np.sqrt(outside)]
    else:
        Z, t = scaled.block(ALL, ALL), targets[:, 0]
    Z /= columns.norm
    share, sizes = column_rounding(columns.norm, columns.magnitude, max(len(sample), scaled.width))
    rounding, max_rank = share * sizes / columns.norm, len(sample) - has_intercept
    t = t / regression.response.size
    return Reduced(Z, t, 1 / columns.norm, rounding, max_rank), columns


def lars_by_qr(
    regression: Regression,
    rows: Rows,
    sample: Sample,
    rule: Rule,
    lambda_min: float,
    max_steps: int,
) -> Knots:
    """What the kernel returns."""
    data, columns = _least_squares(regression, rows, sample, rule.positive)
    design, size, used = regression.design, regression.response.size, columns.used
    # From β to the coefficients of the kernel's columns, which need not be centred.
    units = size / (columns.norm * columns.divisor * design.gain[used])
    mean = (regression.leftover_mean * design.gain)[used] * (design.gram is None)
    homotopy, stop = QRHomotopy(data, rule, TOLERANCE), lambda_min / size
    signs, shown = np.zeros(len(used)), np.inf
    knots, features, values, events, n_values = [], [], [], [], 0
    while True:
        support, lam = np.flatnonzero(homotopy.beta), homotopy.lam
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
