"""The adaptive lasso's weights, which each data set or fold makes from its own ridge fit."""

from dataclasses import replace

import numpy as np

from shrinkpath._core import _native
from shrinkpath._data.data import Data
from shrinkpath._data.observations import Observations
from shrinkpath._data.rows import Rows
from shrinkpath._methods.degrees_of_freedom import loss_hessian
from shrinkpath._methods.lasso.scaled_penalty import Settings
from shrinkpath._methods.lasso.smooth.solver import make_solver
from shrinkpath._methods.response import Response, prepare
from shrinkpath._methods.ridge.method import Ridge
from shrinkpath._methods.spectral.scaling import Scaling
from shrinkpath._methods.spectral.spectrum import Spectrum
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import FloatArray
from shrinkpath.families import Gaussian
from shrinkpath.penalties import Adaptive, Lasso

# The ridges that GCV compares, as shares of the mean eigenvalue. A stronger one would do little but
# scale the whole estimate down, by a factor that varies so much that λ could not serve every fold.
_RIDGES = np.geomspace(1, 1e-10, 81)

# With more rows and columns than this, the ridge is tuned on so many rows. The best ridge on a
# summed loss is about the noise's variance over the coefficients', however many rows there are.
_TUNING_ROWS = 1000

_MOST_LOADINGS = 2e7  # the numbers that are kept for an exact df: 160 MB

_TRACE = 1e-12  # a ridge that keeps a system of dependent columns solvable
_SAME_ROW = 1e-14  # Rows are the same if a random sum of their features agrees to this share.
_TIE = 1e-9  # GCV is flat where one categorical column is all there is. The largest ridge wins.


def adapted(settings: Settings, data: Data) -> Settings:
    """The settings with the weights that these data give, if the penalty is adaptive."""
    penalty = settings.penalty
    if not isinstance(penalty, Adaptive):
        return settings
    key = adapted, settings
    if key not in data.derived:
        scale = prepare(data, settings.fit_intercept)[0].penalty_scale(settings.standardize)
        first = _first_estimate(settings, data).reshape(len(scale), -1) * scale[:, None]
        size = np.hypot.reduce(first, axis=1) / np.sqrt(first.shape[1])
        size = _group_lengths(np.abs(size), settings) / settings.kind.weights()
        with np.errstate(divide="ignore", over="ignore"):
            weights = size**-penalty.power
        if settings.penalty_factor is not None:
            weights[settings.penalty_factor == 0] = 1.0
        if not weights.all():
            raise ValueError(
                f"power={penalty.power:g} takes the adaptive weights beyond float64, since the "
                f"first estimate reaches {size.max():g}; rescale y or use a smaller power"
            )
        data.derived[key] = replace(settings, l1_weights=weights)
    return data.derived[key]


def weights_df(settings: Settings, data: Data, point: Solutions) -> float:
    """The degrees of freedom that one point spends by taking its weights from y.

    With orthogonal columns of curvature h, and a ridge r, a coefficient is (z − t)/(h + r) for its
    gradient z at zero. The threshold t is proportional to z^−power, so Stein's formula gains
    power·(t/z)·h/(h + r). That serves as an approximation where `_exact_weights_df` is not known.
    """
    smallest = min(data.n_rows, data.n_features)
    is_small = smallest <= _TUNING_ROWS and smallest * data.n_features <= _MOST_LOADINGS
    if data.family.is_quadratic and settings.groups is None and is_small:
        return _exact_weights_df(settings, data, point)
    assert isinstance(settings.penalty, Adaptive) and settings.l1_weights is not None
    design, response = prepare(data, settings.fit_intercept)
    scale = design.penalty_scale(settings.standardize)
    coef = settings.off_bounds(point.coefficients.row(0)).reshape(len(scale), -1)
    size = _group_lengths(np.linalg.norm(coef, axis=1) * scale, settings)
    factor = np.ones(len(size)) if settings.penalty_factor is None else settings.penalty_factor
    (used,) = np.nonzero(coef.any(axis=1) & (factor > 0))
    curvature = (design.sd[used] / scale[used]) ** 2
    eta = response.eta_at(data, design, point)
    if eta is not None:
        curvature *= _slopes(response, eta)[1]
    root_size = (np.ones(len(size)) * settings.kind.weights())[used]
    strength = point.index[0] * factor[used]
    threshold = settings.l1_ratio * strength * settings.l1_weights[used] * root_size
    stiffness = curvature + (1 - settings.l1_ratio) * strength
    gains = threshold / (threshold + stiffness * size[used]) * curvature / stiffness
    # A group has one weight, which all its targets share.
    n_targets = coef.shape[1] if data.family.is_multi_task else 1
    return settings.penalty.power * float((gains / root_size**2).sum()) / n_targets


def _exact_weights_df(settings: Settings, data: Data, point: Solutions) -> float:
    """For squared error: tr (H + ridge)⁻¹·D·S on the free coefficients, but at least 0.

    D is minus the derivative of the signed thresholds in the first estimate b̃, and row j of S has
    b̃ⱼ for each column taken as y. The first estimate's λ counts as given.
    """
    assert isinstance(settings.penalty, Adaptive) and settings.l1_weights is not None
    design, response = prepare(data, settings.fit_intercept)
    coef = point.coefficients.row(0)
    (used,) = np.nonzero(settings.off_bounds(coef))
    if len(used) == 0:
        return 0.0
    factor = np.ones(len(coef)) if settings.penalty_factor is None else settings.penalty_factor
    strength = point.index[0] * factor[used]
    first, root = _first_derivative(settings, data)
    scale = design.penalty_scale(settings.standardize)[used]
    root = root[used] * (scale * (strength > 0))[:, None]
    threshold = settings.l1_ratio * strength * settings.l1_weights[used] * np.sign(coef[used])
    relief = settings.penalty.power * threshold / np.where(threshold, first[used] * scale, 1.0)

    unit = scale * design.gain[used]
    hessian = loss_hessian(design, response, used, None, settings.fit_intercept)
    ridge = (1 - settings.l1_ratio) * strength * unit**2 + _TRACE * hessian.diagonal().max()
    moved = np.linalg.solve(hessian + np.diag(ridge), (relief * unit)[:, None] * root)
    return max(float(np.vdot(unit[:, None] * root, moved)), 0.0)


def _first_derivative(settings: Settings, data: Data) -> tuple[FloatArray, FloatArray]:
    """The ridge estimate, and R with S = RRᵀ on the penalized features, in the units of X."""
    key = _first_derivative, settings
    if key not in data.derived:
        ridge = _first_ridge(settings, data)
        spectrum = ridge.spectrum(data)
        grid = np.array([_best_ridge(spectrum, *_repeats(data, settings.fit_intercept))])
        shares = spectrum.gains(grid)[0] * spectrum.penalized.values
        root = spectrum.user_loadings[:, spectrum.free_rank :] * np.sqrt(shares)
        data.derived[key] = spectrum.coefficients(grid).row(0), root
        del data.derived[ridge]
    return data.derived[key]


def _group_lengths(sizes: FloatArray, settings: Settings) -> FloatArray:
    """For each feature, the length of its group's part of this vector."""
    groups = settings.groups
    return sizes if groups is None else np.sqrt(np.bincount(groups, sizes**2))[groups]


def _first_ridge(settings: Settings, data: Data) -> Ridge:
    factor = settings.plain_factor
    spans = data.schema.complete_spans(None if factor is None else np.isfinite(factor))
    return Ridge(Scaling(settings.standardize, settings.fit_intercept, factor, spans=spans))


def _first_estimate(settings: Settings, data: Data) -> FloatArray:
    """A ridge fit without bounds."""
    data.check_residuals_known()
    ridge, factor = _first_ridge(settings, data), settings.plain_factor
    linear, curvature = _linearized(data, settings.fit_intercept)
    tuning = _few_enough(linear)
    lam = _best_ridge(ridge.spectrum(tuning), *_repeats(tuning, settings.fit_intercept))
    if tuning is data:
        coef = ridge.solve(data, np.array([lam])).coefficients.row(0)
        del data.derived[ridge]
        return coef
    groups = np.arange(data.n_features) if data.family.is_multi_task else None
    plain = replace(
        settings, l1_ratio=0.0, penalty_factor=factor, bounds=None, groups=groups, penalty=Lasso()
    )
    solver = make_solver(*prepare(data, settings.fit_intercept), plain)
    return solver.solve(np.array([lam * curvature / data.total_weight])).coefficients.row(0)


def _linearized(data: Data, fit_intercept: bool) -> tuple[Data, float]:
    """The squared error that matches the loss at the null model, and the loss's curvature there."""
    if data.family.is_quadratic:
        return data, 1.0
    assert isinstance(data, Rows)
    response = prepare(data, fit_intercept)[1]
    sample = data.sample
    eta = np.zeros((len(sample), *response.output_shape)) + response.offset + response.shift
    if response.intercept is not None:
        eta += response.intercept
    residual, curvature = _slopes(response, eta)
    y = np.zeros((len(data.observations), *response.output_shape))
    y[slice(None) if sample.rows is None else sample.rows] = (residual.T / sample.shares).T
    working = Observations(Gaussian(*response.output_shape), y, data.observations.weights)
    return Rows(data.features, working, data.subset), curvature


def _slopes(response: Response, eta: FloatArray) -> tuple[FloatArray, float]:
    """The weighted residuals at η, which includes the offset, and the loss's mean curvature."""
    assert response.native is not None
    loss = _native.Loss(response.native)
    residual = loss.evaluate(eta.T.ravel())[1]
    return residual.reshape(eta.T.shape).T, float(loss.freeze().sum()) / loss.n_outputs


def _few_enough(data: Data) -> Data:
    if not isinstance(data, Rows) or min(data.n_rows, data.n_features) <= _TUNING_ROWS:
        return data
    places = np.linspace(0, data.n_rows - 1, _TUNING_ROWS).astype(np.int64)
    kept = places if data.sample.rows is None else data.sample.rows[places]
    return Rows(data.features, data.observations, lambda: kept)


def _repeats(data: Data, fit_intercept: bool) -> tuple[int, float]:
    """How many rows repeat another's features, and y's mean square about the means of such rows."""
    if not isinstance(data, Rows):
        return 0, 0.0
    sample = data.sample
    design = prepare(data, fit_intercept)[0]
    mixture = np.random.default_rng(0).uniform(1, 2, data.n_features) * design.gain
    keys = sample.pick(data.features.multiply(mixture))
    is_new = np.diff(np.sort(keys)) > _SAME_ROW * np.abs(keys).max()
    if is_new.all():
        return 0, 0.0
    order = np.argsort(keys)
    starts = np.flatnonzero(np.r_[True, is_new])
    shares = sample.shares[order, None]
    y = sample.pick(data.observations.target)[order].reshape(len(order), -1)
    means = np.add.reduceat(shares * y, starts) / np.add.reduceat(shares, starts)
    within = y - np.repeat(means, np.diff(starts, append=len(y)), axis=0)
    return len(y) - len(starts), float((shares * within**2).sum())


def _best_ridge(spectrum: Spectrum, n_repeats: int, pure_error: float) -> float:
    """The λ of `ridge_path` with the least GCV. Rows with the same features count as one, at their
    mean y, so that a whole weight is the same as repeating its row."""
    part = spectrum.penalized
    values = part.values
    typical = float(np.mean(values**2)) if len(values) else 1.0
    grid = np.maximum(_RIDGES * typical * spectrum.response.total_weight, spectrum.least_lambda)
    if len(values) == 0:
        return float(grid[0])
    n_unreachable = max(spectrum.n_unreachable - n_repeats, 0)
    lack_of_fit = max(part.unexplained.sum() - pure_error, 0.0) if n_unreachable else 0.0
    shares = spectrum.residual_shares(grid)
    error = lack_of_fit + (shares**2 @ part.coordinates**2).sum(axis=1)
    gcv = error / (n_unreachable + shares.sum(axis=1)) ** 2
    return float(grid[np.argmax(gcv <= gcv.min() * (1 + _TIE))])
