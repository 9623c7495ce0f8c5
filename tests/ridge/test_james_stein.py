import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shrinkpath as sp


def test_published_baseball_averages(load):
    data = load("efron_morris.csv")
    x = data["r"] / 45
    variance = x.mean() * (1 - x.mean()) / 45
    to_mean, to_zero = (sp.james_stein(x, variance=variance, toward=t) for t in ("mean", 0))
    assert to_mean.factor == pytest.approx(0.21165, abs=5e-6)
    errors = [np.sum((guess - data["p"]) ** 2) for guess in (x, to_mean.estimate, to_zero.estimate)]
    assert_allclose(errors, [0.075317, 0.021307, 0.071838], atol=5e-7)


def test_the_factor_and_its_positive_part():
    x, target = np.array([1.0, 2.0, 2.0]), np.array([1.0, 0.0, 2.0])
    assert_allclose(sp.james_stein(x, variance=3, toward=0).estimate, x * (1 - 3 / 9))
    plain = sp.james_stein(x, variance=8, toward=target, positive_part=False)
    assert_allclose(plain.estimate, [1, -2, 2])
    assert_array_equal(sp.james_stein(x, variance=8, toward=target).estimate, target)
    assert_array_equal(sp.james_stein([0.1] * 7, variance=1, positive_part=False).estimate, 0.1)


def test_replicates_divide_the_variance(rng):
    x = rng.standard_normal((2, 8)) + np.arange(8)
    means = x.mean(axis=0)
    assert sp.james_stein(x, variance=3).factor == sp.james_stein(means, variance=1.5).factor
    variance = np.sum((x - means) ** 2) / (8 + 2) / 2
    assert sp.james_stein(x).factor == pytest.approx(
        sp.james_stein(means, variance=variance).factor
    )


@pytest.mark.parametrize("toward", ["mean", 0.0])
@pytest.mark.parametrize("variance", [1.0, None, np.geomspace(0.1, 10, 8)])
def test_the_risk_is_below_that_of_the_means(rng, toward, variance):
    truth, sd = np.linspace(-1, 1, 8), np.sqrt(1.0 if variance is None else variance)
    gains = []
    for x in truth + sd * rng.standard_normal((600, 3, 8)):
        shrunk = sp.james_stein(x, variance=variance, toward=toward)
        raw, ours = (np.sum(((g - truth) / sd) ** 2) for g in (x.mean(axis=0), shrunk.estimate))
        gains.append(raw - ours)
    assert np.mean(gains) > 4 * np.std(gains) / np.sqrt(len(gains))


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([1, 2, 3], {"variance": 1}, "at least 4 estimates"),
        (np.eye(50, 2), {"toward": 0}, "at least 3 estimates"),
        ([1, 2, 3, 4], {}, "variance is required"),
        (np.ones((3, 4)), {}, "variance is required"),
        ([1, 2, 3, np.nan], {"variance": 1}, "x must be finite"),
        ([1, 2, 3, 4], {"variance": [1, 1, 0, 1]}, "variance must be positive"),
        ([1, 2, 3, 4], {"variance": 1, "toward": [0, 0]}, "toward must have one value per"),
        ([1, 2, 3, 4], {"variance": 1, "toward": "median"}, "toward must be 'mean', a number"),
    ],
)
def test_bad_input_is_named(x, options, message):
    with pytest.raises(ValueError, match=message):
        sp.james_stein(x, **options)
