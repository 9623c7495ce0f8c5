"""Decoding words that the model has never seen from fMRI, after Palatucci et al. (2009).

Ridge maps a brain image to 218 semantic features, and the nearest word wins. The images are one
subject's from Mitchell et al. (2008, Science), as the principal components in the GitHub repository
prashar/FMRIClassifier. Save them as data/fmri_mitchell_pca.npz, with arrays X, y and word_id (a row
per trial), in the folder that SHRINKPATH_SHARED names.
"""

import os
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from scipy.spatial.distance import cdist

import shrinkpath as sp

with np.load(Path(os.environ["SHRINKPATH_SHARED"], "data", "fmri_mitchell_pca.npz")) as data:
    trials = data["word_id"] == np.unique(data["word_id"])[:, None]
    images, features = (trials @ data[key] / trials.sum(axis=1)[:, None] for key in ("X", "y"))
n_words = len(images)

# Scaling principal components to equal variance would drown the signal.
path = sp.ridge_path(images, features, lambdas=[1.0], standardize=False)


def decoded(groups=None):
    """Each word's features, as predicted by the fit without its group."""
    return sp.loo(path, groups=groups, keep_predictions=True).predictions[:, 0]


def round_robin():
    """n − 1 ways to pair off the words, in which every pair occurs once."""
    for turn in range(n_words - 1):
        circle = np.r_[np.roll(np.arange(n_words - 1), turn), n_words - 1]
        partner = np.empty(n_words, dtype=int)
        partner[circle] = circle[::-1]
        yield partner


words = np.arange(n_words)
rounds = [(partner, decoded(np.minimum(words, partner))) for partner in round_robin()]

figure, ax = pyplot.subplots(layout="constrained")
for metric in ("euclidean", "cosine"):
    both, one = [], []
    for partner, guess in rounds:
        distance = cdist(guess, features, metric)
        margin = distance[words, partner] - distance[words, words]
        both.append(margin + margin[partner] > 0)
        one.append(margin > 0)
    distance = cdist(decoded(), features, metric)
    rank = np.sum(distance < distance.diagonal()[:, None], axis=1)
    print(
        f"{metric}: two images against two words {np.mean(both):.4f}, one image against two words "
        f"{np.mean(one):.3f}, rank accuracy {1 - rank.mean() / (n_words - 1):.3f}"
    )
    ax.step(words + 1, np.mean(rank <= words[:, None], axis=1), where="post", label=metric)
ax.plot([1, n_words], [1 / n_words, 1], color="0.6", linewidth=0.8, label="chance")
ax.set(xlabel="k", ylabel="share of unseen words among their k nearest candidates")
ax.legend()
pyplot.show()
