"""Testing features one at a time, against fitting them together, when they are correlated."""

import warnings

import numpy as np
from matplotlib import pyplot
from scipy import stats

import shrinkpath as sp

rng = np.random.default_rng(0)
n, p, block, n_repeats = 100, 300, 10, 20
beta = np.zeros(p)
beta[: 3 * block] = np.tile([1, 0.7, 0.7, -0.5, 0.5, 0, 0, 0, 0, 0], 3)


def simulate(n):
    """Blocks of ten features, with correlation 0.6 inside each."""
    shared = rng.standard_normal((n, p // block)).repeat(block, axis=1)
    X = np.sqrt(0.6) * shared + np.sqrt(0.4) * rng.standard_normal((n, p))
    return X, X @ beta + 2 * rng.standard_normal(n)


def fit_all(X, y):
    r = stats.zscore(y) @ stats.zscore(X) / n
    p_values = 2 * stats.t.sf(np.abs(r) * np.sqrt((n - 2) / (1 - r**2)), n - 2)
    n_discoveries = np.sum(stats.false_discovery_control(p_values) <= 0.05)
    marginal = sp.marginal_path(X, y)  # The smallest p-values are the largest correlations.
    return {
        "marginal tests,\n5% false discoveries": marginal[n_discoveries],
        "top ten\nmarginals": marginal[10],
        "ridge": sp.loo(sp.ridge_path(X, y)).best,
        "lasso": sp.cross_validate(sp.lasso_path(X, y), folds=5).best,
        "elastic net": sp.cross_validate(sp.lasso_path(X, y, l1_ratio=0.5), folds=5).best,
    }


X_test, y_test = simulate(5000)
with warnings.catch_warnings(action="ignore", category=sp.GridWarning):
    repeats = [fit_all(*simulate(n)) for _ in range(n_repeats)]
errors = {name: [fits[name].score(X_test, y_test) for fits in repeats] for name in repeats[0]}
for name, values in errors.items():
    print(f"{' '.join(name.split()):40} median test error {np.median(values):.1f}")

figure, ax = pyplot.subplots(figsize=(7, 4), layout="constrained")
ax.boxplot(list(errors.values()))
ax.set_xticks(range(1, len(errors) + 1), list(errors))
ax.axhline(4, color="0.5", linestyle="--", label="noise alone")
ax.set(ylabel="mean squared test error", ylim=(0, None))
ax.legend(loc="lower left")
pyplot.show()
