"""A classifier of leukemia from 7129 genes and 38 patients, tested on 34 more.

The data are from Golub et al. (1999, Science), as data/golub.RData in the GitHub repository
ramhiser/datamicroarray. Save them as data/leukemia.npz, with arrays X, y (1 for AML) and train, in
the folder that SHRINKPATH_SHARED names.
"""

import os
from pathlib import Path

import numpy as np
from matplotlib import pyplot

import shrinkpath as sp

with np.load(Path(os.environ["SHRINKPATH_SHARED"], "data", "leukemia.npz")) as data:
    X, y, train = data["X"], np.where(data["y"], "AML", "ALL"), data["train"].astype(bool)

path = sp.lasso_path(X[train], y[train], family="binomial")
cv = sp.cross_validate(path, folds=np.arange(train.sum()) % 10)
errors = cv.best.predict(X[~train], kind="class") != y[~train]
auc = cv.best.score(X[~train], y[~train], "auc")
print(f"{cv.best.n_nonzero} genes, {errors.sum()} of {errors.size} test errors, AUC {auc:.3f}")

figure, axes = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
path.plot(ax=axes[0])
cv.plot(ax=axes[1])
pyplot.show()
