"""The spectrum of any training data."""

from shrinkpath._data.data import Data
from shrinkpath._data.moment_data import MomentData
from shrinkpath._data.rows import Rows
from shrinkpath._methods.spectral.factorization import Factorization, Reduction
from shrinkpath._methods.spectral.of_moments import spectrum_of_moments
from shrinkpath._methods.spectral.scaling import Scaling
from shrinkpath._methods.spectral.spectrum import Spectrum


def factorize(rows: Rows, scaling: Scaling) -> Factorization:
    target = rows.observations.target
    return Reduction.of(rows.features, target, rows.sample, scaling, rows.moments).factorize()


def spectrum_of(data: Data, scaling: Scaling) -> Spectrum:
    if isinstance(data, MomentData):
        n_targets = data.by_fold.n_targets
        return spectrum_of_moments(data.moments, n_targets, scaling, data.knows_residuals)
    assert isinstance(data, Rows)
    return factorize(data, scaling).spectrum
