"""Survival after chemotherapy for lymphoma, from 7399 genes and 240 patients.

The data are from Rosenwald et al. (2002, NEJM), as in the R package ROC632. Save them as
data/dlbcl.npz, with arrays X and y (years, death), in the folder that SHRINKPATH_SHARED names.
"""

import os
from pathlib import Path

import numpy as np
from matplotlib import pyplot

import shrinkpath as sp

with np.load(Path(os.environ["SHRINKPATH_SHARED"], "data", "dlbcl.npz")) as data:
    X, y = data["X"], sp.censored(*data["y"].T)

cv = sp.cross_validate(sp.lasso_path(X, y, family="cox", lambda_min_ratio=0.2))
print(cv)

figure, axes = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
cv.plot(ax=axes[0])
percentiles = np.array([5, 50, 95])
patients = np.argsort(cv.best.predict(X))[percentiles * len(X) // 100]
cv.best.plot_survival(X[patients], ax=axes[1])
axes[1].set(xlabel="years")
axes[1].legend([f"{percentile}th percentile of risk" for percentile in percentiles])
pyplot.show()
