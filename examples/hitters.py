"""From a CSV file to a table of coefficients: the salaries of baseball hitters in 1987.

The data are from StatLib (1988 ASA Graphics Section), and are public as `Hitters` in the R package
ISLR. Save them as data/hitters.csv, with the row names as `Player`, under SHRINKPATH_SHARED.
"""

import os

import pandas as pd
from matplotlib import pyplot

import shrinkpath as sp

file = os.path.join(os.environ["SHRINKPATH_SHARED"], "data", "hitters.csv")

hitters = pd.read_csv(file, index_col="Player").dropna()
cv = sp.cross_validate(sp.lasso_path(hitters.drop(columns="Salary"), hitters["Salary"]))
print(cv.one_se.to_frame())

_, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
cv.plot(ax=left)
cv.best.plot(ax=right)
pyplot.show()
