import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

os.environ.setdefault("MPLBACKEND", "agg")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and outside answers. Tests that use it skip without it."""
    folder = os.environ.get("SHRINKPATH_SHARED")
    if not folder:
        pytest.skip("SHRINKPATH_SHARED is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def load(shared):
    """load("wheat.npz") is a dict of arrays, and load("prostate.csv") a data frame."""

    def read(name):
        file = shared / "data" / name
        if file.suffix == ".csv":
            return pd.read_csv(file)
        with np.load(file) as arrays:
            return dict(arrays)

    return read


@pytest.fixture
def rng():
    return np.random.default_rng(0)
