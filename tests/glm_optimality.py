"""Each family's loss and certificate in plain NumPy, sharing no code with the package."""

import numpy as np
from scipy import optimize, sparse, special

FAMILIES = ["binomial", "multinomial", "poisson", "gamma", "cox"]
EPS = np.finfo(float).eps


def simulate(rng, family, eta, n_classes=4):
    """A response for one linear predictor. Survival times come with ties and zeros."""
    n = len(eta)
    if family == "binomial":
        return np.r_[0.0, 1.0, rng.random(n - 2) < special.expit(eta[2:])]
    if family == "multinomial":
        utility = np.outer(eta, np.linspace(-1, 1, n_classes)) + rng.gumbel(size=(n, n_classes))
        return np.r_[np.arange(n_classes), utility.argmax(axis=1)[n_classes:]][:n]
    if family == "poisson":
        return rng.poisson(np.exp(np.minimum(eta, 10))) + (np.arange(n) == 0)
    if family == "gamma":
        return rng.gamma(2.0, np.exp(eta) / 2)
    time = np.round(rng.exponential(np.exp(-eta)), 1)
    return np.column_stack([time, (rng.random(n) < 0.7) | (np.arange(n) == 0)])


def problem(rng, family, n=80, p=6, strength=1.0, n_classes=4):
    X = rng.standard_normal((n, p)) + 0.5 * rng.standard_normal((n, 1))
    eta = X[:, :3] @ np.array([1.0, -0.7, 0.4])[:p]
    return X, simulate(rng, family, strength * eta, n_classes)


def cox_terms(y, weights, eta, ties="efron", strata=None):
    """The negative log partial likelihood, and minus its gradient."""
    time, event = y[:, 0], (y[:, 1] > 0) & (weights > 0)
    strata = np.zeros(len(y)) if strata is None else np.asarray(strata)
    are_counts = (weights == np.round(weights)).all() and weights.max() <= 1000
    loss, residual = -(weights * event) @ eta, weights * event
    for stratum, t in set(zip(strata[event], time[event], strict=True)):
        at_risk = (strata == stratum) & (time >= t) & (weights > 0)
        dying = at_risk & event & (time == t)
        m = 1 if ties == "breslow" else int(weights[dying].sum() if are_counts else dying.sum())
        top = eta[at_risk].max()
        risk = weights * np.exp(np.where(at_risk, eta - top, -np.inf))
        present = risk * (1 - np.outer(np.arange(m) / m, dying))
        share, totals = weights[dying].sum() / m, present.sum(axis=1)
        loss += share * (np.log(totals) + top).sum()
        residual = residual - share * (1 / totals) @ present
    return loss, residual


def residual(family, y, weights, eta, **cox):
    """Minus the gradient of the weighted mean loss in η, which has shape (n, outputs)."""
    if family == "cox":
        return cox_terms(y, weights, eta[:, 0], **cox)[1][:, None] / weights.sum()
    y = np.asarray(y)[:, None]
    if family == "multinomial":
        raw = (y == np.unique(y)) - special.softmax(eta, axis=1)
    elif family == "gamma":
        raw = y * np.exp(-eta) - 1
    else:
        raw = y - (special.expit if family == "binomial" else np.exp)(eta)
    return raw * (weights / weights.sum())[:, None]


def _null_rms(family, y, weights, offset, fit_intercept, **cox):
    def at(intercept):
        return residual(family, y, weights, offset + intercept, **cox)

    intercept = np.zeros(offset.shape[1])
    if fit_intercept and family == "multinomial":
        for _ in range(100):
            total = weights @ (np.asarray(y)[:, None] == np.unique(y)) / weights.sum()
            intercept += np.log(total / np.maximum(total - at(intercept).sum(axis=0), 1e-300))
    elif fit_intercept:
        intercept = optimize.brentq(lambda b: at(b).sum(), -200, 200)
    return np.sqrt(np.mean(weights.sum() / weights @ at(intercept) ** 2))


def violations(
    X,
    y,
    path,
    family,
    *,
    l1_ratio=1.0,
    standardize=True,
    fit_intercept=True,
    sample_weight=None,
    offset=None,
    penalty_factor=None,
    bounds=None,
    **cox,
):
    """The certificate at each point as the manual defines it, less what rounding explains."""
    X = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)
    n, p = X.shape
    n_outputs = path.intercept[0].size
    weights = np.ones(n) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    offset = np.zeros((n, n_outputs)) if offset is None else offset.reshape(n, n_outputs)
    kept = weights > 0
    X, y, weights, offset = X[kept], y[kept], weights[kept], offset[kept]
    if cox.get("strata") is not None:
        cox["strata"] = cox["strata"][kept]
    factor = np.broadcast_to(1.0 if penalty_factor is None else penalty_factor, p)
    lower, upper = (np.broadcast_to(b, p)[:, None] for b in bounds or (-np.inf, np.inf))
    usable, factor = np.isfinite(factor), np.where(np.isfinite(factor), factor, 0)[:, None]

    w = weights / weights.sum()
    mean = X[0] + w @ (X - X[0])
    sd = np.where(np.ptp(X, axis=0) == 0, 1.0, np.sqrt(w @ (X - mean) ** 2))[:, None]
    scale = sd if standardize else 1.0
    centre = mean * (fit_intercept or family == "cox")
    fit_intercept &= family != "cox"
    Z = X - centre
    size = np.sqrt(w @ Z**2)[:, None]
    sigma = _null_rms(family, y, weights, offset, fit_intercept, **cox) or 1.0
    level = np.sqrt(w @ y**2) if family == "poisson" else 1.0

    worst = []
    for lam, coef, intercept in zip(path.lambdas, path.coef, path.intercept, strict=True):
        coef = coef.reshape(p, n_outputs)
        assert (lower <= coef).all() and (coef <= upper).all() and not coef[~usable].any()
        assert fit_intercept or not np.any(intercept)
        shift = intercept + centre @ coef if fit_intercept else 0.0
        r = residual(family, y, weights, offset + shift + Z @ coef, **cox)
        threshold = lam * l1_ratio * factor * scale
        gradient = Z.T @ r - lam * (1 - l1_ratio) * factor * scale**2 * coef
        up = np.where(coef < upper, gradient - np.where(coef >= 0, threshold, -threshold), 0)
        down = np.where(coef > lower, -gradient - np.where(coef <= 0, threshold, -threshold), 0)
        terms = 1 + (np.sqrt(w @ X**2) @ np.abs(coef)).sum() + np.abs(offset + intercept).max()
        floor = 64 * EPS * level * terms
        unit = np.where(threshold > 0, np.minimum(threshold, sd * sigma), sd * sigma)
        features = ((np.maximum(up, down) - floor * size) / unit)[usable].max(initial=0.0)
        worst.append(max(features, fit_intercept * (np.abs(r.sum(axis=0)).max() - floor) / sigma))
    return np.array(worst)


def assert_optimal(X, y, path, family, tol=1e-6, **options):
    assert path.converged.all()
    found = violations(X, y, path, family, **options)
    assert found.max() <= tol
    # A sparse column is certified as it is stored, and here it is centred.
    assert sparse.issparse(X) or (found <= 1.01 * path.kkt + 1e-10).all()
