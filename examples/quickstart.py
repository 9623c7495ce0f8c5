"""The lasso on the diabetes data of Efron, Hastie, Johnstone and Tibshirani (2004)."""

from sklearn.datasets import load_diabetes

import shrinkpath as sp

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)

path = sp.lasso_path(X, y)
cv = sp.cross_validate(path, folds=10)

print(path, cv, cv.one_se, sep="\n\n")
