"""Segmenting the DNA copy number of two brain tumours (array CGH; Bredel et al. 2005).

The data are `CGH$GBM.y` in the R package cghFLasso. Save them as data/cgh_gbm.csv, under a header
row, in the folder that SHRINKPATH_SHARED names.
"""

import os
from pathlib import Path

import numpy as np
from matplotlib import pyplot

import shrinkpath as sp

y = np.loadtxt(Path(os.environ["SHRINKPATH_SHARED"], "data", "cgh_gbm.csv"), skiprows=1)
cv = sp.cross_validate(sp.fused_lasso_path(y, lambdas=2 ** (np.arange(-6, 15) / 2)), folds=5)
sparse = sp.fused_lasso(y, cv.one_se.lam, sparsity=0.05)

figure, axes = pyplot.subplot_mosaic("aac;bbc", figsize=(11, 5), layout="constrained")
cv.one_se.plot(ax=axes["a"]).set(title=f"{len(cv.one_se.segments)} segments", ylabel="log ratio")
sparse.plot(ax=axes["b"]).set(title="With sparsity: normal stretches are zero", ylabel="log ratio")
cv.plot(ax=axes["c"])
pyplot.show()
