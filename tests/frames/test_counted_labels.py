"""Labels that are counted come out as those that NumPy sorts."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from shrinkpath._input.labels import distinct_labels


@pytest.mark.parametrize(
    "values",
    [
        np.array([False, True]),
        np.array([3]),
        np.array([0, 2, 255], np.uint8),
        np.array([0, 2**63 + 1], np.uint64),
        np.array([-1, 1]),
        np.array([1, 2, 5], np.float32),
        np.array([0, 0.5, 1]),
        np.array([0, np.inf]),
    ],
)
def test_distinct_labels(rng, values):
    labels = rng.choice(values, 2000)
    found = distinct_labels("y", labels)
    for own, expected in zip(found, np.unique(labels, return_inverse=True), strict=True):
        assert_array_equal(own, expected, strict=True)
