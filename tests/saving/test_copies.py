import copy

import numpy as np
import pytest
from specimens import FRAME, ROW, Y, observe, specimens

import shrinkpath as sp

pytestmark = pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])


def test_a_copy_shows_what_the_original_does(duplicate):
    for result in specimens().values():
        np.testing.assert_equal(observe(duplicate(result)), observe(result))


@pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")
@pytest.mark.parametrize("name", ["lasso_path", "ridge_path", "poisson", "trend_path", "relaxed"])
def test_a_copied_path_solves_and_tunes_again(duplicate, name):
    path = specimens()[name]
    assert observe(duplicate(path).at(0.3)) == observe(path.at(0.3))
    scores = [sp.cross_validate(each, folds=3).score for each in (duplicate(path), path)]
    np.testing.assert_array_equal(*scores)


def test_the_path_of_a_copied_tuning_solves_again(duplicate):
    tuning = specimens()["cross_validate"]
    assert observe(duplicate(tuning).path.at(0.3)) == observe(tuning.path.at(0.3))


def test_copied_moments_take_rows_of_their_own(duplicate):
    moments = sp.Moments().update(FRAME, Y, fold=ROW % 3)
    mean = moments.mean.copy()
    assert duplicate(moments).update(FRAME, Y + 1, fold=0).n_rows == 24
    assert moments.n_rows == 12
    np.testing.assert_array_equal(moments.mean, mean)
