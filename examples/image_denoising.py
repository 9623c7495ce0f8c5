"""Removing noise from an image, and filling a scratch, by total variation."""

import numpy as np
from matplotlib import pyplot

import shrinkpath as sp

rows, columns = np.indices((200, 200))
truth = 1.0 * (np.hypot(rows - 80, columns - 70) < 45)
truth[110:170, 90:180] += 0.6
image = truth + np.random.default_rng(0).normal(0, 0.3, truth.shape)
image[np.abs(rows - 0.5 * columns - 40) < 2] = np.nan

path = sp.fused_lasso_path(image, lambdas=[2, 0.4, 0.1], sample_weight=np.isfinite(image))

figure, axes = pyplot.subplots(1, 4, figsize=(12, 3.4), layout="constrained")
titles = [f"λ = {fit.lam:g}: {fit.df:.0f} regions" for fit in path]
for ax, picture, title in zip(
    axes, [image, *path.coef[::-1]], ["data", *titles[::-1]], strict=True
):
    ax.imshow(picture, vmin=-0.3, vmax=1.8)
    ax.set(title=title, xticks=[], yticks=[])
pyplot.show()
