"""Which columns set each cluster of rows apart."""

import numpy as np

from .._types import Array
from .matrix import BlockMatrix
from .row_values import RowValues, sizes_of
from .selection import sum_by_class
from .steps import reciprocal


def cluster_means(matrix: BlockMatrix, labels: RowValues, n_clusters: int) -> Array:
    sizes = sizes_of(labels, n_clusters)
    return sum_by_class(matrix, labels, n_clusters).toarray() * reciprocal(sizes)[:, None]


def scores_of_sums(sums: Array) -> Array:
    """Score each column by p log(p / q): p is its share of a cluster, and q of the matrix.

    Where p < q it is p - q instead, so that a column which the cluster lacks ranks lowest. A lone
    cluster has nothing to be set apart from, and gets p.
    """
    if np.count_nonzero(sums.any(axis=1)) == 1:
        return (sums / sums.sum()).astype(np.float32)
    overall, scores = sums.sum(axis=0) / sums.sum(), np.empty(sums.shape, np.float32)
    per_overall = reciprocal(overall)
    # Cluster by cluster, which stays in the cache.
    for own, per_total, out in zip(sums, reciprocal(sums.sum(axis=1)), scores, strict=True):
        shares = own * per_total
        lift = np.maximum(shares * per_overall, 1)
        out[:] = shares * np.log(lift) + np.minimum(shares - overall, 0)
    return scores


def column_scores(matrix: BlockMatrix, labels: RowValues, n_clusters: int) -> Array:
    """Score clusters × columns. Signed data gets the cluster's mean minus the matrix's."""
    if matrix.profile.first_negative is None:
        return scores_of_sums(sum_by_class(matrix, labels, n_clusters).toarray())
    overall = matrix.profile.column_totals / matrix.shape[0]
    return (cluster_means(matrix, labels, n_clusters) - overall).astype(np.float32)
