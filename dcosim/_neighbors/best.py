"""The best few entries of each row. Among equals, the lower column wins."""

import numpy as np

from .._kernels.search import VACANT, entries_of_heaps, offer_rows
from .._kernels.spread import Csr
from .._storage.csr import make_csr
from .._types import Array, Sparse


def arrays_of(matrix: Sparse) -> Csr:
    return matrix.indptr, matrix.indices, matrix.data


def new_heaps(n_rows: int, count: int) -> Array:
    return np.full((n_rows, count), VACANT, np.int64)


def rows_of_heaps(heaps: Array, n_columns: int) -> Sparse:
    scores, places, indptr = entries_of_heaps(heaps)
    rows = make_csr(scores, places, indptr, n_columns)
    rows.sort_indices()
    return rows


def best_entries(block: Sparse, count: int) -> Sparse:
    """Return the block with only the `count` largest entries of each row."""
    heaps = new_heaps(block.shape[0], count)
    offer_rows(*arrays_of(block), heaps)
    return rows_of_heaps(heaps, block.shape[1])


def ranked_entries(block: Sparse) -> tuple[Array, Array, Array]:
    """Return the block's rows, columns and values, with each row's largest first."""
    rows = np.arange(block.shape[0]).repeat(np.diff(block.indptr))
    order = np.lexsort((block.indices, -block.data, rows))
    return rows, block.indices[order].astype(np.int64), block.data[order]
