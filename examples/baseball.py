"""James–Stein on 18 batting averages (Efron and Morris 1975, JASA 70:311).

Each player's first 45 at-bats predict the rest of his 1970 season. The data are `EfronMorris` in
the R package pscl. Save them as data/efron_morris.csv in the folder that SHRINKPATH_SHARED names.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot

import shrinkpath as sp

players = pd.read_csv(Path(os.environ["SHRINKPATH_SHARED"], "data", "efron_morris.csv"))
early, later = players["r"] / 45, players["p"]
shrunk = sp.james_stein(early, variance=early.mean() * (1 - early.mean()) / 45)
print(shrunk)

figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
shrunk.plot(ax=left).set(xlabel="batting average", title=f"Shrunk by a factor {shrunk.factor:.2f}")
for name, guess in {"first 45 at-bats": early, "James–Stein": shrunk.estimate}.items():
    label = f"{name}: squared error {np.sum((guess - later) ** 2):.4f}"
    print(label)
    right.plot(later, guess, "o", label=label)
right.axline((0.25, 0.25), slope=1, color="0.6", linewidth=0.8)
right.set(xlabel="rest of the season", ylabel="prediction", ylim=(0.13, 0.47))
right.legend(loc="upper left")
pyplot.show()
