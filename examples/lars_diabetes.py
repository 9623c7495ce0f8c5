"""The lasso, stagewise and ridge paths of the diabetes data, side by side against Σ|β|.

The data are from Efron, Hastie, Johnstone and Tibshirani (2004), and come with scikit-learn.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes

import shrinkpath as sp

X, y = load_diabetes(return_X_y=True, as_frame=True)
paths = {
    "Lasso": sp.lars_path(X, y),
    "Forward stagewise": sp.lars_path(X, y, method="stagewise"),
    "Ridge": sp.ridge_path(X, y),
}

figure, axes = plt.subplots(1, 3, figsize=(14, 4.5), sharex=True, sharey=True, layout="constrained")
for ax, (title, path) in zip(axes, paths.items(), strict=True):
    path.plot("l1_norm", ax=ax)
    ax.set_title(title)

for event in paths["Lasso"].events:
    print(f"lambda = {event.lam:7.3f}  {event.kind:5}  {X.columns[event.feature]}")
plt.show()
