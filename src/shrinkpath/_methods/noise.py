"""The noise variance of a regression: RSS/(n − rank) of least squares on every usable feature."""

from functools import partial

import numpy as np

from shrinkpath._core.threads import interruptible
from shrinkpath._data.data import Data
from shrinkpath._methods.spectral.factorization import spectrum_of
from shrinkpath._methods.spectral.routes import MAX_ORDER
from shrinkpath._methods.spectral.scaling import Scaling
from shrinkpath._results.model import Model
from shrinkpath._results.problem import Method, NoEstimate
from shrinkpath._types import FloatArray

# A residual below this share of y's square is rounding.
_FLOOR_OF_ROWS = 1e-26
_FLOOR_OF_MOMENTS = 1e-13


class RegressionMethod(Method):
    """A method that fits y on the columns of X, whatever its penalty."""

    def noise_variance(self, data: Data, model: Model) -> FloatArray:
        if not data.family.is_quadratic:
            raise NoEstimate(f"the {data.family.name} family's dispersion is not estimated")
        if data.n_rows <= model.n_usable + model.has_intercept:
            raise NoEstimate(f"least squares on {model.n_usable} features leaves no residual")
        if model.n_usable > MAX_ORDER:
            raise NoEstimate(f"least squares on {model.n_usable} features is too costly")
        usable = model.is_usable
        factor = None if usable is None else np.where(usable, 1, np.inf)
        spans = model.schema.complete_spans(usable)
        scaling = Scaling(True, model.has_intercept, factor, spans=spans)
        spectrum = interruptible(partial(spectrum_of, data, scaling), float(min(data.shape)) ** 3)
        residual = spectrum.penalized.unexplained
        floor = _FLOOR_OF_ROWS if data.has_rows else _FLOOR_OF_MOMENTS
        if (residual <= floor * spectrum.response.mean_square).any():
            raise NoEstimate("least squares fits y exactly")
        return data.total_weight * residual / spectrum.n_unreachable
