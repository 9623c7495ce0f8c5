"""Ridge trades bias for variance. With XᵀX = I, the best λ on average is pσ²/‖β‖²."""

import numpy as np
from matplotlib import pyplot

import shrinkpath as sp

rng = np.random.default_rng(0)
n, p, sigma, n_repeats = 100, 20, 1.0, 2000
X = np.linalg.qr(rng.standard_normal((n, p)))[0]
beta = rng.standard_normal(p)

# Each repeat of the experiment is one more target, so a single factorization serves them all.
Y = (X @ beta)[:, None] + sigma * rng.standard_normal((n, n_repeats))
path = sp.ridge_path(X, Y, lambdas=np.geomspace(100, 0.01), standardize=False, fit_intercept=False)
squared_bias = np.sum((path.coef.mean(axis=2) - beta) ** 2, axis=1)
variance = path.coef.var(axis=2).sum(axis=1)
error = squared_bias + variance

best = p * sigma**2 / (beta @ beta)
print(f"best lambda: {best:.2f} in theory, {path.lambdas[np.argmin(error)]:.2f} in the simulation")

figure, ax = pyplot.subplots(layout="constrained")
for name, values in {"squared bias": squared_bias, "variance": variance, "sum": error}.items():
    ax.semilogx(path.lambdas, values, label=name)
ax.axhline(p * sigma**2, color="0.6", linewidth=0.8, label="least squares")
ax.axvline(best, color="black", linestyle="--", linewidth=1, label="pσ²/‖β‖²")
ax.set(xlabel="λ", ylabel="mean squared error of the coefficients")
ax.legend(loc="center left")
pyplot.show()
