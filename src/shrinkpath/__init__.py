"""Shrinkage and penalized regression: the certified optimum, fast."""

from shrinkpath import families
from shrinkpath._methods.lasso import lasso, lasso_path
from shrinkpath._results.fit import Fit
from shrinkpath._results.path import Path
from shrinkpath._results.tuning import Tuning
from shrinkpath._tuning.cross_validation import cross_validate
from shrinkpath._tuning.validation import validate
from shrinkpath._warnings import ConvergenceWarning, GridWarning

__version__ = "0.1.0"

__all__ = [
    "ConvergenceWarning",
    "Fit",
    "GridWarning",
    "Path",
    "Tuning",
    "cross_validate",
    "families",
    "lasso",
    "lasso_path",
    "validate",
]
