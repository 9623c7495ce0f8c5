"""The response as the path solver takes it."""

from dataclasses import dataclass

import numpy as np

from shrinkpath._core import _native
from shrinkpath._input.moments import CrossMoments, Sample
from shrinkpath._input.observations import Observations
from shrinkpath._types import FloatArray


@dataclass(frozen=True, eq=False)
class Response:
    native: _native.Response | None  # None if the Gram matrix stands in for the rows
    size: float  # of the numbers that a residual is the difference of
    shift: float = 0.0  # taken out of y beforehand, and owed to the intercept
    intercept: FloatArray | None = None  # where the solver starts its intercepts, if it has any
    null_residual: FloatArray | None = None  # weighted, at the intercept-only fit, if known
    saturated_loss: float = 0.0
    output_shape: tuple[int, ...] = ()


def gaussian_target(rows: Observations) -> FloatArray:
    """With squared error an offset just moves y."""
    return rows.y if rows.offset is None else rows.y - rows.offset


def response_of_rows(rows: Observations, sample: Sample, fit_intercept: bool) -> Response:
    y, shift = sample.pick(gaussian_target(rows)), 0.0
    if fit_intercept:
        # Centring in two steps leaves exact zeros for a constant y.
        origin = y[np.argmax(sample.shares)]
        mean = sample.shares @ (y - origin)
        y, shift = (y - origin) - mean, float(origin + mean)
    residual = sample.shares * y
    return Response(
        _native.Response("gaussian", y, sample.shares),
        size=float(np.sqrt(residual @ y)),
        shift=shift,
        intercept=np.zeros(1) if fit_intercept else None,
        null_residual=residual,
    )


def response_of_moments(cross: CrossMoments, fit_intercept: bool) -> Response:
    mean = float(cross.columns.shift[-1] + cross.columns.shifted_mean[-1])
    sd = float(np.sqrt(cross.covariance[-1, -1]))
    return Response(None, sd, mean) if fit_intercept else Response(None, float(np.hypot(sd, mean)))
