"""When does the lasso find the true features? Enough rows are needed, and so is a fair design.

With independent features the chance depends on n, p and the k true features through
n / (2k·log(p − k)) (Wainwright, 2009). If a false feature is too well explained by the true ones,
which breaks the irrepresentable condition, no number of rows is enough (Zhao and Yu, 2006).
"""

import numpy as np
from matplotlib import pyplot

import shrinkpath as sp

rng = np.random.default_rng(0)
ratios, n_repeats = np.array([0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3]), 40


def recovers(n, p, k, overlap):
    """Whether some λ selects exactly the first k features, with the right signs."""
    X = rng.standard_normal((n, p))
    # Regressed on the true features, feature k has coefficients that add up to `overlap`.
    X[:, k] = overlap * X[:, :k].mean(axis=1) + np.sqrt(1 - overlap**2 / k) * X[:, k]
    y = X[:, :k].sum(axis=1) + 0.5 * rng.standard_normal(n)
    path = sp.lasso_path(X, y, lambda_min_ratio=0.01, max_nonzero=2 * k)
    return (np.sign(path.coef) == (np.arange(p) < k)).all(axis=1).any()


def draw(ax, p, overlap, label):
    k = round(0.4 * p**0.5) + 2
    sizes = np.ceil(ratios * 2 * k * np.log(p - k)).astype(int)
    chance = [np.mean([recovers(n, p, k, overlap) for _ in range(n_repeats)]) for n in sizes]
    ax.plot(ratios, chance, marker="o", label=label)


figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
for p in (64, 128, 256):
    draw(left, p, 0.0, f"p = {p}")
for overlap in (0.5, 0.8, 1.6):
    draw(right, 128, overlap, f"overlap {overlap}")
left.set(title="Independent features", ylabel="chance of exactly the true support")
right.set(title="The condition asks for an overlap below 1")
for ax in (left, right):
    ax.set_xlabel("n / (2k log(p − k))")
    ax.legend()
pyplot.show()
