"""Choosing the best columns: of a whole matrix, or those that set each cluster of rows apart."""

import operator
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse

from .._runtime.plan import check_result_fits
from .._runtime.stage import Reduction, run_stage
from .._types import Array, Sparse
from ..errors import InputError
from .matrix import BlockMatrix
from .profile import block_memory, row_sums
from .row_values import RowValues, sizes_of, window
from .rows import Block
from .steps import reciprocal

RULES = ("df", "umi", "smi", "pam")


def _information(table: Sparse, column_totals: Array) -> Array:
    """Return each column's share of the mutual information, from some rows of the table."""
    total = column_totals.sum()
    expected = row_sums(table).repeat(np.diff(table.indptr)) * column_totals[table.indices] / total
    terms = table.data / total * np.log(table.data / expected)
    return np.bincount(table.indices, terms, minlength=table.shape[1])


def _block_information(block: Block, column_totals: Array) -> Array:
    return _information(block.rows.read(), column_totals)


def _class_sums(block: Block, read_classes: Callable[[], Array], n_classes: int) -> Sparse:
    classes = read_classes()
    rows = np.flatnonzero(classes >= 0)
    members = (np.ones(len(rows)), (classes[rows], rows))
    return scipy.sparse.csr_array(members, shape=(n_classes, len(classes))) @ block.rows.read()


def sum_by_class(matrix: BlockMatrix, classes: RowValues, n_classes: int) -> Sparse:
    """Return the sum of each class's rows; rows of class -1 are left out."""
    tasks = [
        partial(_class_sums, block, window(classes, block.start, block.stop), n_classes)
        for block in matrix.blocks()
    ]
    return run_stage(None, [Reduction(tasks, operator.add)], block_memory())[0]


def _scores(matrix: BlockMatrix, rule: str, classes: Array | None) -> Array:
    if rule == "df":
        return matrix.profile.df
    if rule == "umi":
        totals = matrix.profile.column_totals
        tasks = [partial(_block_information, block, totals) for block in matrix.blocks()]
        return run_stage(None, [Reduction(tasks, operator.add)], block_memory())[0]
    if classes is None:
        raise InputError("The rule 'smi' needs labels. Ingest with label=..., or use 'umi'.")
    codes, names = pd.factorize(classes)
    table = sum_by_class(matrix, codes, len(names))
    return _information(table, table.sum(axis=0))


def _medoids(matrix: BlockMatrix, count: int, seed: int | None) -> Array:
    import kmedoids

    shared = np.flatnonzero(matrix.profile.df > 1)
    if len(shared) <= count:
        return shared
    check_result_fits(
        f"The table of distances between {len(shared):,} columns for the rule 'pam'",
        4 * len(shared) ** 2 + block_memory(),
        "first keep fewer columns by 'df'",
    )
    distances = np.zeros((len(shared), len(shared)), np.float32)
    for block in matrix.blocks():
        rows = block.rows.read_single()[:, shared]
        columns = rows.T.tocsr()
        for start in range(0, len(shared), 512):
            distances[start : start + 512] += (columns[start : start + 512] @ rows).toarray()
    squares = distances.diagonal().copy()
    for j, products in enumerate(distances):
        products[:] = np.sqrt(np.maximum(squares + squares[j] - 2 * products, 0))
    # With several threads, FasterPAM's swaps depend on their timing.
    found = kmedoids.fasterpam(distances.T, count, random_state=seed, n_cpu=1)
    return np.sort(shared[found.medoids.astype(np.intp)])


def choose_columns(
    matrix: BlockMatrix, count: int, rule: str, seed: int | None, classes: Array | None
) -> Array:
    """Return the numbers of the best columns, rising. Among equals, the earlier column wins."""
    if rule == "pam":
        return _medoids(matrix, count, seed)
    return np.sort(np.argsort(-_scores(matrix, rule, classes), kind="stable")[:count])


def _extremes(block: Block) -> Array:
    matrix = block.rows.read()
    return np.stack([matrix.min(axis=1).toarray(), matrix.max(axis=1).toarray()])


def varying_rows(
    matrix: BlockMatrix, least_ratio: float | None, least_range: float | None
) -> Array:
    """Return a mask of the rows whose max / min and max - min reach these limits."""
    tasks = [partial(_extremes, block) for block in matrix.blocks()]
    low, high = np.hstack(run_stage(None, tasks, block_memory())).astype(np.float64)
    kept = high - low >= (least_range or 0)
    return kept if least_ratio is None else kept & (high >= least_ratio * low)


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
