"""Covariances: σ² V diag(d² / (d² + λ)²) Vᵀ by sampling, and σ² (ZᵀZ + λI)⁻¹ a posteriori."""

import numpy as np

from shrinkpath._core.blocks import slices
from shrinkpath._methods.spectral.routes import MAX_ORDER
from shrinkpath._methods.spectral.spectrum import Spectrum
from shrinkpath._results.references import move_to_references
from shrinkpath._types import FloatArray


def _variance_of_mean(spectrum: Spectrum, lam: float, variance: float | None) -> FloatArray:
    """σ² / Σw for each target."""
    if variance is not None:
        return np.full(len(spectrum.response.centre), variance / spectrum.response.total_weight)
    if spectrum.n_unreachable == 0 and (lam == 0 or spectrum.rank == 0):
        raise ValueError("variance is required, because this fit leaves no residual to estimate it")
    grid = np.array([lam])
    return spectrum.mean_squared_residual(grid)[0] / spectrum.residual_df(grid, power=2)


def _free_factor(spectrum: Spectrum) -> FloatArray:
    """A factor of the covariance that the unpenalized columns contribute."""
    count = spectrum.free_rank
    penalized = np.zeros((spectrum.columns.n_penalized, count))
    return spectrum.columns.to_user_units(spectrum.embed(penalized, np.eye(count)))


def _against_references(factor: FloatArray, spectrum: Spectrum, spans: list[slice]) -> FloatArray:
    move_to_references(factor, spans, spectrum.columns.has_intercept)
    return factor


def standard_errors(
    spectrum: Spectrum, lam: float, variance: float | None, spans: list[slice]
) -> FloatArray:
    """`spans` are the columns' levels that are measured against their first."""
    noise = _variance_of_mean(spectrum, lam, variance)
    weights = np.diag(spectrum.gains(np.array([lam]))[0])
    squares = (_against_references(_free_factor(spectrum), spectrum, spans) ** 2).sum(axis=1)
    for part in slices(spectrum.rank, len(squares), 64):
        factor = spectrum.weighted_sum(weights[:, part], 0.0)
        squares += (_against_references(factor, spectrum, spans) ** 2).sum(axis=1)
    errors = np.sqrt(np.outer(squares, noise))
    return errors[:, 0] if spectrum.response.is_vector else errors


def posterior_covariance(
    spectrum: Spectrum, lam: float, variance: float | None, spans: list[slice]
) -> FloatArray:
    columns = spectrum.columns
    if len(columns.sd) > MAX_ORDER:
        raise ValueError(f"a covariance matrix is formed for at most {MAX_ORDER} features")
    if variance is None and len(spectrum.response.centre) > 1:
        raise ValueError("variance is required with several targets, since each has its own")
    n_unseen = columns.n_penalized - spectrum.rank
    # A reference fixes the one direction that its column's levels leave open.
    n_fixed = sum(span.stop - span.start > 1 for span in spans[not columns.has_intercept :])
    n_open = columns.n_free - spectrum.free_rank + (n_unseen if lam == 0 else 0)
    if n_open > n_fixed:
        raise ValueError("the posterior is improper: the unpenalized columns of X are dependent")
    noise = _variance_of_mean(spectrum, lam, variance)[0]
    penalty = lam / spectrum.response.total_weight
    right = spectrum.penalized.directions(np.eye(spectrum.rank))
    factor = right / np.sqrt(spectrum.penalized.values**2 + penalty)
    if n_unseen and lam > 0:
        # The directions that the data do not reach keep their prior.
        unseen = np.linalg.qr(right, mode="complete")[0][:, spectrum.rank :]
        factor = np.hstack([factor, unseen / np.sqrt(penalty)])
    factor = np.hstack([columns.to_user_units(spectrum.embed(factor)), _free_factor(spectrum)])
    factor = _against_references(factor, spectrum, spans)
    return noise * (factor @ factor.T)
