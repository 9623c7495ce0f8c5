"""The sentiment of 5000 film reviews, from sparse counts of 71,726 words and word pairs.

The reviews are from Maas et al. (2011, ACL), as `movie_review` in the R package text2vec, counted
with scikit-learn's CountVectorizer(ngram_range=(1, 2), min_df=3). Save them as data/imdb.npz, with
a CSC matrix's arrays data, indices, indptr and shape, and y, in the folder that SHRINKPATH_SHARED
names.
"""

import os
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from scipy import sparse

import shrinkpath as sp

with np.load(Path(os.environ["SHRINKPATH_SHARED"], "data", "imdb.npz")) as data:
    parts = data["data"], data["indices"], data["indptr"]
    counts, y = sparse.csc_array(parts, shape=tuple(data["shape"])), data["y"]
X, train = counts.log1p().tocsr(), np.arange(len(y)) % 5 > 0

# X stays sparse. Standardizing would favour rare words, so the counts keep their own scale.
path = sp.lasso_path(X[train], y[train], family="binomial", standardize=False, n_lambdas=40)
tuned = sp.validate(path, X[~train], y[~train], score="error")
print(f"{tuned.one_se.n_nonzero} terms, {tuned.score[tuned.one_se_index]:.1%} held-out errors")

tuned.plot()
pyplot.show()
