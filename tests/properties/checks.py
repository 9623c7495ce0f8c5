"""What holds for every path, whatever its method."""

import io
import pickle

import numpy as np
from numpy.testing import assert_array_equal

import shrinkpath as sp

EPS = np.finfo(float).eps


def assert_predicts(draw, path, X, offset=None):
    """`predict` is b₀ + Xβ, for rows in any form."""
    extra = {} if offset is None else {"offset": draw.array(offset)}
    found = path.predict(draw.matrix(X, frames=False), kind="link", **extra)
    shift = path.intercept + (0 if offset is None else offset[:, None])
    terms = np.tensordot(abs(X), abs(path.coef), (1, 1)) + abs(shift) + abs(path.intercept)
    miss = abs(found - np.tensordot(X, path.coef, (1, 1)) - shift)
    assert (miss <= 1e-11 * terms.max()).all()


def copy_of(draw, result):
    if draw.chance(0.7):
        return pickle.loads(pickle.dumps(result))
    result.save(stream := io.BytesIO())
    return sp.load(io.BytesIO(stream.getvalue()))


def assert_coherent(draw, path):
    """Its points, its summary and its saved copy all tell the same story."""
    assert isinstance(path, sp.Path) and repr(path)
    assert np.isfinite(path.coef).all() and np.isfinite(path.intercept).all()
    assert (path.kkt >= 0).all() and (path.df >= 0).all() and (path.deviance_ratio <= 1).all()
    i = int(draw.rng.integers(len(path)))
    for fit in (path[i], copy_of(draw, draw.pick(path, path[i]))):
        fit = fit if isinstance(fit, sp.Fit) else fit[i]
        assert repr(fit)
        for name in ("coef", "intercept", "df", "kkt", "n_nonzero", "deviance_ratio"):
            assert_array_equal(getattr(fit, name), getattr(path, name)[i])


def somewhere(draw, path, by_norm=True):
    """A fit on, between, above or below the points, found by its λ or by its norm.

    Under penalty factors, tied columns can make the plain norm jump.
    """
    i = int(draw.rng.integers(len(path)))
    if not by_norm or draw.chance(0.7) or path.l1_norm[i] <= path.l1_norm[0] * 1.01:
        return path.at((path.lambdas[i] or path.lambdas[0]) * draw.pick(1, 0.7, 0.1, 30))
    norm = (path.l1_norm[0] + 2 * path.l1_norm[i]) / 3
    fit = path.at(l1_norm=norm)
    assert abs(fit.l1_norm - norm) <= 1e-5 * norm
    return fit


def standardized(X, y, standardize=True, fit_intercept=True, sample_weight=None):
    """Z and t, such that the weighted mean squared error is ‖t − Z(scale·β)‖², and that scale."""
    w = np.ones(len(X)) if sample_weight is None else sample_weight
    X, y, w = X[w > 0], y[w > 0], w[w > 0] / w.sum()
    Z, t = ((a - a[0]) - w @ (a - a[0]) for a in (X, y))
    scale = np.where(Z.any(axis=0) & standardize, np.sqrt(w @ Z**2), 1.0)
    Z, t = (Z, t) if fit_intercept else (X, y)
    return np.sqrt(w)[:, None] * Z / scale, (np.sqrt(w) * t.T).T, scale


def assert_least_squares(Z, t, coef, used, tol=1e-6):
    """The residual is orthogonal to the used columns, as the certificate measures it."""
    size = np.linalg.norm(Z, axis=0)
    floor = 64 * EPS * size @ abs(coef)
    assert (abs((t - Z @ coef) @ Z) <= size * (tol * np.linalg.norm(t) + floor))[used].all()
