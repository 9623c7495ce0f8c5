"""Degrees of freedom of a lasso or elastic-net solution."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from shrinkpath._methods.design import Design
from shrinkpath._types import FloatArray, IndexArray

# Beyond this many rows and active columns both, df is not computed.
LARGEST_ORDER = 5000
_RANK_TOLERANCE = 1e-13


def active_df(design: Design, support: IndexArray, ridge: FloatArray, centred: bool) -> float:
    """tr Z(ZᵀZ + diag(ridge))⁺Zᵀ over the weighted active columns: their rank if ridge is 0."""
    n_rows = np.inf if design.sample is None else len(design.sample)
    if min(len(support), n_rows) > LARGEST_ORDER:
        return np.nan
    if len(support) == 0:
        return 0.0
    if len(support) <= n_rows:
        return _trace(_column_gram(design, support, centred), ridge)
    # More columns than rows: the same trace from ZR⁻¹Zᵀ, after projecting out the free columns.
    free = ridge == 0
    if free.all():
        return _trace(_row_gram(design, support, 1.0, centred), np.zeros(int(n_rows)))
    kernel = _row_gram(design, support[~free], 1 / ridge[~free], centred)
    rank = 0
    if free.any():
        values, vectors = np.linalg.eigh(_row_gram(design, support[free], 1.0, centred))
        rest = vectors[:, values <= _RANK_TOLERANCE * len(values) * values[-1]]
        rank, kernel = len(values) - rest.shape[1], rest.T @ kernel @ rest
    return rank + _trace(kernel, np.ones(len(kernel)))


def _trace(gram: FloatArray, ridge: FloatArray) -> float:
    """rank(M) − tr(M⁺R) for M = gram + R. Pivoting leaves out only columns that have no ridge."""
    if gram.size == 0:
        return 0.0
    system = gram + np.diag(ridge)
    tolerance = _RANK_TOLERANCE * max(gram.diagonal().max(), 1e-300)
    factor, pivots, rank, _ = lapack.dpstrf(system.T, tol=tolerance, overwrite_a=True)
    if not ridge.any():
        return float(rank)
    inverse, _ = lapack.dtrtri(np.triu(factor[:rank, :rank]))
    return max(
        float(rank - np.einsum("ij,ij->i", inverse, inverse) @ ridge[pivots[:rank] - 1]), 0.0
    )


def _columns(design: Design, support: IndexArray) -> FloatArray:
    """√w·Z on the support; sparse if X is and no column needs centring."""
    features, sample = design.features, design.sample
    assert features is not None and sample is not None
    root, centre, gain = np.sqrt(sample.shares), design.centre[support], design.gain[support]
    if not features.is_sparse:
        return (features.native.pack(sample.rows, support) - centre) * gain * root[:, None]
    part = sample.pick(features.values[:, support])
    if centre.any():
        part = part - sparse.csc_array(np.ones((len(root), 1))) @ sparse.csr_array(centre[None])
    return sparse.diags_array(root) @ part @ sparse.diags_array(gain)


def _dense(matrix: FloatArray) -> FloatArray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _column_gram(design: Design, support: IndexArray, centred: bool) -> FloatArray:
    if design.sample is None:
        assert design.gram is not None
        gain = design.gain[support]
        return design.gram[np.ix_(support, support)] * gain * gain[:, None]
    columns = _columns(design, support)
    mean = np.sqrt(design.sample.shares) @ columns * centred
    return _dense(columns.T @ columns) - np.outer(mean, mean)


def _row_gram(
    design: Design, support: IndexArray, weights: FloatArray | float, centred: bool
) -> FloatArray:
    assert design.sample is not None
    columns = _columns(design, support) * np.sqrt(weights)
    kernel = _dense(columns @ columns.T)
    if centred:
        root = np.sqrt(design.sample.shares)
        kernel -= np.outer(root, root @ kernel)
        kernel -= np.outer(kernel @ root, root)
    return kernel
