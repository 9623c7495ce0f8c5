"""Simulated insurance claims: an offset keeps long policies from looking risky."""

import numpy as np
from matplotlib import pyplot

import shrinkpath as sp

rng = np.random.default_rng(0)
n, p = 5000, 40
X = rng.standard_normal((n, p))
effects = np.r_[0.5, -0.3, 0.2, np.zeros(p - 3)]
# Feature 5 says how long a policy runs, and nothing about its risk.
years = np.exp(0.6 * X[:, 5] + rng.normal(0, 0.3, n))
claims = rng.poisson(years * np.exp(X @ effects - 1))

figure, ax = pyplot.subplots(layout="constrained")
ax.bar(np.arange(p), effects, color="0.8", label="true effect on the rate")
for label, offset, marker in [("offset log(years)", np.log(years), "o"), ("no offset", None, "x")]:
    fit = sp.cross_validate(sp.lasso_path(X, claims, family="poisson", offset=offset)).one_se
    print(f"{label}: features {fit.support}")
    ax.plot(fit.support, fit.coef[fit.support], marker, label=label)
ax.set(xlabel="feature", ylabel="coefficient", xlim=(-1, 10))
ax.legend(loc="lower right")
pyplot.show()
