"""The best few entries of each row. Among equals, the lower column wins."""

from collections.abc import Callable

import numpy as np

from .._kernels.search import VACANT, entries_of_heaps, offer_rows
from .._kernels.spread import Csr
from .._storage.csr import make_csr, offsets_of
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


def best_entries(block: Sparse, count: int, key: Callable[[Array], Array] = np.asarray) -> Sparse:
    """Return a block of sorted rows with only the `count` entries of each whose key is largest."""
    lengths = np.diff(block.indptr)
    long = np.flatnonzero(lengths > count)
    if not len(long):
        return block
    kept = (lengths <= count).repeat(lengths)
    # Ranked by their own numbers in place of their columns, so that they can be found again.
    entries, heaps = np.flatnonzero(~kept), new_heaps(len(long), count)
    offer_rows(offsets_of(lengths[long]), entries, key(block.data[entries]), heaps)
    kept[entries_of_heaps(heaps)[1]] = True
    indptr = offsets_of(np.minimum(lengths, count))
    return make_csr(block.data[kept], block.indices[kept], indptr, block.shape[1])


def ranked_entries(block: Sparse) -> tuple[Array, Array, Array]:
    """Return the block's rows, columns and values, with each row's largest first."""
    rows = np.arange(block.shape[0]).repeat(np.diff(block.indptr))
    order = np.lexsort((block.indices, -block.data, rows))
    return rows, block.indices[order].astype(np.int64), block.data[order]
