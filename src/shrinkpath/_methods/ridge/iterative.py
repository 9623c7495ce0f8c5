"""(ZᵀZ + λI)β = Zᵀy by conjugate gradients, which never form a dense square of a sparse Z."""

import numpy as np

from shrinkpath._core.threads import check_cancelled
from shrinkpath._data.design import Design
from shrinkpath._methods.ridge.direct import Point
from shrinkpath._methods.spectral.primal import largest_gradient
from shrinkpath._types import BoolArray, FloatArray

_ERROR = 1e-8  # of β in norm, as proved by ‖β − optimum‖ ≤ ‖gradient‖ / λ


def solve_iteratively(
    design: Design, norm: FloatArray, targets: FloatArray, penalty: float, n_steps: int
) -> Point | None:
    """The solution without its df, or None if the steps do not suffice. `norm` is by column."""
    # Scaling would spread out the eigenvalue λ that a wide design has many times over.
    preconditioner = 1 / (norm[:, None] ** 2 + penalty) if design.n_rows > design.width else 1.0
    with np.errstate(all="ignore"):  # Whatever goes wrong shows in the real gradient below.
        coef = _conjugate_gradients(design, preconditioner, targets, penalty, n_steps)
        residual = targets - design.times(coef)
        gradient = design.transposed_times(residual) - penalty * coef
        if not _is_within(2 * _ERROR, gradient, coef, penalty).all():
            return None
    return Point(coef, float(np.sum(residual**2)), largest_gradient(gradient, norm), np.nan)


def _dots(a: FloatArray, b: FloatArray) -> FloatArray:
    return np.einsum("jk,jk->k", a, b)


def _is_within(error: float, gradient: FloatArray, coef: FloatArray, penalty: float) -> BoolArray:
    return np.sqrt(_dots(gradient, gradient)) / penalty <= error * np.sqrt(_dots(coef, coef))


def _conjugate_gradients(
    design: Design,
    preconditioner: FloatArray | float,
    targets: FloatArray,
    penalty: float,
    n_steps: int,
) -> FloatArray:
    """For all targets at once. One that has converged stands still."""
    gradient = design.transposed_times(targets)
    coef = np.zeros_like(gradient)
    direction = preconditioner * gradient
    size = _dots(gradient, direction)
    for _ in range(n_steps):
        check_cancelled()
        converged = _is_within(_ERROR, gradient, coef, penalty)
        if converged.all():
            break
        image = design.transposed_times(design.times(direction)) + penalty * direction
        step = np.where(converged, 0.0, size / _dots(direction, image))
        coef += step * direction
        gradient -= step * image
        scaled = preconditioner * gradient
        previous = size
        size = _dots(gradient, scaled)
        direction = scaled + np.where(converged, 0.0, size / previous) * direction
    return coef
