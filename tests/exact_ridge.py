"""Ridge in 150-digit arithmetic: an oracle that no conditioning can fool."""

from decimal import Decimal, localcontext

import numpy as np

_exact = np.frompyfunc(lambda value: Decimal(float(value)), 1, 1)


def penalty_scale(X, weights=None):
    """The weighted sd of each column, or 1 for a constant one."""
    X = X if weights is None else X[weights > 0]
    weights = None if weights is None else weights[weights > 0]
    centred = X - X[0]
    centred = centred - np.average(centred, axis=0, weights=weights)
    sd = np.sqrt(np.average(centred**2, axis=0, weights=weights))
    return np.where(np.ptp(X, axis=0) == 0, 1.0, sd)


def _solve(matrix, right):
    """Elimination without pivoting, which suits a positive definite matrix."""
    table = np.column_stack([matrix, right])
    for k in range(len(matrix)):
        row = table[k] / table[k, k]
        table -= np.outer(table[:, k], row)
        table[k] = row
    return table[:, len(matrix) :]


class ExactRidge:
    """One problem, whose scaling stays that of all its rows when some are left out."""

    def __init__(
        self, X, y, standardize=True, fit_intercept=True, sample_weight=None, penalty_factor=None
    ):
        n, p = X.shape
        factor = np.ones(p) if penalty_factor is None else np.asarray(penalty_factor, float)
        scale = penalty_scale(X, sample_weight) if standardize else np.ones(p)
        self.kept = np.r_[fit_intercept, factor < np.inf]
        self.design = _exact(np.column_stack([np.ones(n), X])[:, self.kept])
        self.penalty = _exact(np.r_[0, factor * scale**2][self.kept])
        self.free_penalty = _exact(np.r_[0, scale**2][self.kept])
        self.y, self.target_shape = _exact(y.reshape(n, -1)), y.shape[1:]
        self.weights = _exact(np.ones(n) if sample_weight is None else sample_weight)

    def _solution(self, lam, rows):
        weighted = self.design[rows].T * self.weights[rows]
        # Vanishing penalties select the limit of the path, where the solution is not unique.
        diagonal = self.penalty * (Decimal(lam) + Decimal("1e-50"))
        diagonal += self.free_penalty * Decimal("1e-90")
        return _solve(weighted @ self.design[rows] + np.diag(diagonal), weighted @ self.y[rows])

    def fit(self, lam):
        """The intercept and the coefficients."""
        solution = np.zeros((len(self.kept), self.y.shape[1]))
        with localcontext(prec=150):
            solution[self.kept] = self._solution(lam, slice(None))
        solution = solution.reshape(-1, *self.target_shape)
        return solution[0], solution[1:]

    def held_out(self, lam, groups=None):
        """Each row's prediction from a real refit without its group."""
        groups = np.arange(len(self.y)) if groups is None else groups
        predictions = np.empty(self.y.shape)
        with localcontext(prec=150):
            for label in np.unique(groups):
                solution = self._solution(lam, groups != label)
                predictions[groups == label] = self.design[groups == label] @ solution
        return predictions.reshape(-1, *self.target_shape)
