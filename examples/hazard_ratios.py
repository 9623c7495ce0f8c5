"""From a CSV file to hazard ratios and survival curves, with named confounders left unpenalized.

The data are the Rotterdam breast cancer cohort (Royston and Altman 2013), public as `rotterdam` in
the R package survival. Save them as data/rotterdam.csv under SHRINKPATH_SHARED.
"""

import os

import pandas as pd
from matplotlib import pyplot

import shrinkpath as sp

patients = pd.read_csv(os.path.join(os.environ["SHRINKPATH_SHARED"], "data", "rotterdam.csv"))
sizes = ["<=20", "20-50", ">50"]  # in mm; the first is the reference
patients["size"] = pd.Categorical(patients["size"], sizes)
X = patients.drop(columns=["pid", "rtime", "recur", "dtime", "death"])
y = sp.censored(patients["dtime"] / 365.25, patients["death"])

confounders = {"age": 0, "size": 0, "nodes": 0}
fit = sp.cross_validate(sp.lasso_path(X, y, family="cox", penalty_factor=confounders)).best
print(fit.to_frame(exponentiate=True))

fit.plot_survival(pd.DataFrame({**X.median(numeric_only=True), "size": sizes}, index=sizes))
pyplot.show()
