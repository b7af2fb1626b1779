"""The two standardised matrices of biclustering, and the ranking of its biclusters."""

import operator
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse

from .._matrix.matrix import BlockMatrix
from .._matrix.profile import block_memory
from .._matrix.rows import Block
from .._matrix.steps import reciprocal
from .._runtime.stage import Reduction, run_stage
from .._types import Array, Sparse


def _scales(means: Array, variances: Array) -> Array:
    """Return 1 / the standard deviation, or 0 where all that varies is rounding."""
    return reciprocal(np.sqrt(variances) * (variances > 1e-24 * means**2))


def _standard_rows(block: Sparse) -> Sparse:
    dense = block.toarray().astype(np.float64)
    means = dense.mean(axis=1, keepdims=True)
    scaled = (dense - means) * _scales(means, dense.var(axis=1, keepdims=True))
    return scipy.sparse.csr_array(scaled.astype(np.float32))


def _standard_columns(means: Array, scales: Array, block: Sparse) -> Sparse:
    return scipy.sparse.csr_array(((block.toarray() - means) * scales).astype(np.float32))


def _squared_deviations(block: Block, means: Array) -> Array:
    return np.square(block.rows.read().toarray() - means).sum(axis=0)


def with_standard_rows(matrix: BlockMatrix) -> BlockMatrix:
    return matrix.changed(_standard_rows, dense=True)


def with_standard_columns(matrix: BlockMatrix) -> BlockMatrix:
    means = matrix.profile.column_totals / matrix.shape[0]
    blocks = matrix.changed(operator.methodcaller("copy"), dense=True).blocks()
    job = Reduction([partial(_squared_deviations, block, means) for block in blocks], operator.add)
    variances = run_stage(None, [job], block_memory())[0] / matrix.shape[0]
    return matrix.changed(partial(_standard_columns, means, _scales(means, variances)), dense=True)


def block_means(row_cluster_means: Array, column_labels: Array, n_column_clusters: int) -> Array:
    members = column_labels[:, None] == np.arange(n_column_clusters)
    return row_cluster_means @ members * reciprocal(members.sum(axis=0))


def rank_biclusters(means: Array) -> pd.DataFrame:
    """Pair each row cluster with the column cluster of its largest mean, by falling contrast."""
    table = pd.DataFrame(
        {
            "row_cluster": np.arange(len(means)),
            "column_cluster": means.argmax(axis=1),
            "contrast": np.ptp(means, axis=1),
        }
    )
    return table.sort_values("contrast", ascending=False, kind="stable", ignore_index=True)
