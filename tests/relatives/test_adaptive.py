"""The manual's recipe for the adaptive lasso, run as it stands."""

import re
from pathlib import Path

import numpy as np
import pytest

import shrinkpath as sp

pytestmark = pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")


@pytest.fixture(scope="module")
def recipe():
    page = (Path(__file__).parents[2] / "docs" / "relatives.md").read_text(encoding="utf-8")
    names = {"np": np, "sp": sp}
    exec(re.search(r"def adaptive_path.*?(?=```)", page, re.DOTALL)[0], names)
    return names["adaptive_path"], names["held_out_error"]


def test_it_is_the_lasso_on_columns_scaled_by_the_first_estimate(rng, recipe):
    X = rng.standard_normal((80, 10)) * rng.uniform(0.1, 10, 10)
    y = X[:, 0] / X[:, 0].std() + rng.standard_normal(80)
    path, first = recipe[0](X, y), abs(sp.loo(sp.ridge_path(X, y)).best.coef)
    scaled = sp.lasso_path(X * first, y, lambdas=path.lambdas, standardize=False)
    np.testing.assert_allclose(path.coef, scaled.coef * first, atol=1e-9)


def test_on_noise_it_shows_no_skill_where_fixed_factors_would(rng, recipe):
    X, y, folds = rng.standard_normal((60, 500)), rng.standard_normal(60), np.arange(60) % 5
    path = recipe[0](X, y)
    assert recipe[1](X, y, path.lambdas, folds).min() > 0.95 * y.var()
    assert sp.cross_validate(path, folds=folds).score.min() < 0.75 * y.var()
