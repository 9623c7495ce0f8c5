"""One λ on a large sparse X by conjugate gradients, which never form a dense square."""

import numpy as np

from shrinkpath._core.blocks import ALL
from shrinkpath._core.threads import check_cancelled
from shrinkpath._input.features import Features
from shrinkpath._input.moments import Sample, survey
from shrinkpath._methods.design import Design
from shrinkpath._methods.spectral.design import Columns, Scaling, make_design
from shrinkpath._methods.spectral.factorization import centre_targets
from shrinkpath._methods.spectral.spectrum import Response
from shrinkpath._results.solutions import Solutions
from shrinkpath._types import BoolArray, FloatArray

_FEWEST_STEPS, _MOST_STEPS = 50, 5000
_ERROR = 1e-8  # of β in norm, as proved by ‖β − optimum‖ ≤ ‖gradient‖ / λ


def solve_iteratively(
    features: Features, y: FloatArray, sample: Sample, scaling: Scaling, lam: float
) -> tuple[Response, Columns, Solutions] | None:
    """The solution without its df, or None if that takes half as long as a factorization."""
    n, p, penalty = len(sample), features.n_features, lam / sample.total_weight
    step_cost = y[0].size * (3 * features.values.nnz + 10 * (n + p) + 50_000)
    n_steps = min(min(n, p) ** 3 // (75 * step_cost), _MOST_STEPS)
    if n_steps < _FEWEST_STEPS or not 0 < penalty < np.inf:
        return None
    columns = Columns.of(survey(features, sample)[0], scaling)
    if columns.n_free or columns.n_penalized == 0:
        return None
    design = make_design(features, sample, columns)
    response, targets = centre_targets(y, sample, scaling.has_intercept)
    with np.errstate(all="ignore"):  # Whatever goes wrong shows in the real gradient below.
        coef = _conjugate_gradients(design, columns.norm, targets, penalty, n_steps)
        residual = targets - design.times(coef, ALL)
        gradient = design.transposed_times(residual) - penalty * coef
        if not _is_settled(gradient, coef, penalty, 2 * _ERROR).all():
            return None
    largest = (np.abs(gradient) / columns.norm[:, None]).max(axis=0)
    point = response.point(columns, lam, coef, float(np.sum(residual**2)), largest, np.nan)
    return (response, columns, point) if point.converged[0] else None


def _dots(a: FloatArray, b: FloatArray) -> FloatArray:
    return np.einsum("jk,jk->k", a, b)


def _is_settled(gradient: FloatArray, coef: FloatArray, penalty: float, error: float) -> BoolArray:
    return np.sqrt(_dots(gradient, gradient)) / penalty <= error * np.sqrt(_dots(coef, coef))


def _conjugate_gradients(
    design: Design, norm: FloatArray, targets: FloatArray, penalty: float, n_steps: int
) -> FloatArray:
    """(ZᵀZ + λI)⁻¹Zᵀy for each target, to `_ERROR` if the steps suffice."""
    # Scaling would spread out the eigenvalue λ that a wide design has many times over.
    is_tall = design.n_rows > design.width
    gain = 1 / (norm[:, None] ** 2 + penalty) if is_tall else 1.0
    gradient = design.transposed_times(targets)
    coef, direction = np.zeros_like(gradient), gain * gradient
    size = _dots(gradient, direction)
    for _ in range(n_steps):
        check_cancelled()
        if (is_settled := _is_settled(gradient, coef, penalty, _ERROR)).all():
            break
        image = design.transposed_times(design.times(direction, ALL)) + penalty * direction
        step = np.where(is_settled, 0.0, size / _dots(direction, image))
        coef += step * direction
        gradient -= step * image
        scaled, previous = gain * gradient, size
        size = _dots(gradient, scaled)
        direction = scaled + np.where(is_settled, 0.0, size / previous) * direction
    return coef
