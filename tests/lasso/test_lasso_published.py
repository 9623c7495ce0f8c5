"""Published results, and real data on which other packages' defaults are far off."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from optimality import assert_optimal

import shrinkpath as sp


def test_prostate(load):
    """The Elements of Statistical Learning, table 3.3."""
    data = load("prostate.csv")
    predictors = data.drop(columns=["lpsa", "train"])
    train = data["train"] == 1
    Z, y = ((predictors - predictors.mean()) / predictors.std())[train], data["lpsa"][train]
    for fit in (sp.lasso(Z, y, 0.2092), sp.lasso_path(Z, y).at(fraction=0.375)):
        assert_allclose(fit.coef, [0.533, 0.169, 0, 0.002, 0.094, 0, 0, 0], atol=5e-4)
        assert fit.intercept == pytest.approx(2.468, abs=5e-4)


def test_hitters(load):
    data = load("hitters.csv").dropna().drop(columns="Player")
    X = pd.get_dummies(data.drop(columns="Salary"), drop_first=True).to_numpy(float)
    cv = sp.cross_validate(sp.lasso_path(X, data["Salary"]), folds=np.arange(263) % 10)
    assert (round(cv.best.lam, 3), cv.best.n_nonzero) == (2.674, 13)
    # cv.glmnet(X, y, foldid=folds, lambda=grid, thresh=1e-20). Without `lambda` it interpolates
    # each fold from a grid of its own, and gives 115851.6.
    assert cv.score.min() == pytest.approx(115859.6568, abs=1e-3)
    assert (round(cv.one_se.lam, 2), cv.one_se.n_nonzero) == (91.74, 5)


@pytest.mark.parametrize("name", ["gasoline", "meats", "riboflavin", "wheat"])
def test_real_data_is_solved_to_rounding_level(load, name):
    data = load(f"{name}.npz")
    X, y = data["X"], data["y"].reshape(len(data["X"]), -1)[:, 0]
    assert_optimal(X, y, sp.lasso_path(X, y, n_lambdas=20))
