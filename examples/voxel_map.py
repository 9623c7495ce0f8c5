"""A map of regression coefficients over a simulated brain slice, from fewer scans than voxels."""

import numpy as np
from matplotlib import pyplot

import shrinkpath as sp

rows, columns = np.indices((36, 30))
mask = np.hypot((rows - 17.5) / 18, (columns - 14.5) / 15) < 1
truth = 1.0 * (np.hypot(rows - 11, columns - 10) < 5) - (np.hypot(rows - 25, columns - 19) < 4)
rng = np.random.default_rng(0)
X = rng.normal(size=(150, mask.sum()))
y = X @ truth[mask] + rng.normal(0, 2, 150)

fused = sp.fused_lasso_path(y, X=X, graph=sp.lattice(mask.shape, mask), sparsity=0.3, n_lambdas=30)
maps = {
    "truth": truth[mask],
    "lasso": sp.cross_validate(sp.lasso_path(X, y), folds=5).best.coef,
    "sparse fused lasso": sp.cross_validate(fused, folds=5).one_se.coef,
}

figure, axes = pyplot.subplots(1, 3, figsize=(10, 4), layout="constrained")
for ax, (title, coef) in zip(axes, maps.items(), strict=True):
    picture = np.full(mask.shape, np.nan)
    picture[mask] = coef
    shown = ax.imshow(picture, cmap="coolwarm", vmin=-1.2, vmax=1.2)
    ax.set(title=title, xticks=[], yticks=[])
figure.colorbar(shown, ax=axes, label="coefficient")
pyplot.show()
