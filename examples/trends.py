"""Piecewise linear and quadratic trends of the S&P 500 (Kim, Koh, Boyd and Gorinevsky 2009).

The data are snp500.txt in those authors' l1_tf software. Save them as data/snp500.csv, under a
header row, in the folder that SHRINKPATH_SHARED names.
"""

import os
from pathlib import Path

import numpy as np
from matplotlib import pyplot

import shrinkpath as sp

y = np.loadtxt(Path(os.environ["SHRINKPATH_SHARED"], "data", "snp500.csv"), skiprows=1)

figure, axes = pyplot.subplots(2, figsize=(9, 6), sharex=True, layout="constrained")
for ax, order, lam in zip(axes, (1, 2), (100, 5000), strict=True):
    fit = sp.trend_filter(y, lam, order=order)
    fit.plot(ax=ax).plot(fit.knots, fit.predict(fit.knots), "ko", markersize=4)
    ax.set(title=f"order {order}: {len(fit.knots)} knots", xlabel="day", ylabel="log price")
pyplot.show()
