"""The exact search: every non-zero product of some queries with the rows of an index.

Columns that many of the queries use go through the dense kernel, which serves 16 queries with one
instruction. The others are looked up in the index.
"""

from collections.abc import Iterator

import numpy as np

from .._kernels.product import STRIP, empty, empty_panel, multiply, unpack_transposed
from .._kernels.search import search_tile, split_off
from .._kernels.vectors import LANES
from .._matrix.rows import stack
from .._matrix.steps import ColumnMap
from .._runtime import settings
from .._types import Array, Sparse
from .best import arrays_of, new_heaps, rows_of_heaps
from .index import Index

#: The dense kernel is quicker for a column that this share of the queries uses.
_COMMON_SHARE = 1 / 28
#: It must be spared this many lookups for each pair, for it writes and scans all of them.
_LEAST_SAVING = 0.25
#: The queries' dense part has at most this many blocks' worth of cells.
_PANEL_BLOCKS = 8
#: BLAS takes over from this density of the postings, with this many queries at a time.
_BLAS_DENSITY, _BLAS_QUERIES = 0.4, 256


def _common_columns(queries: Sparse, index: Index) -> Array:
    """Return the columns for the dense kernel, rising. They are the same for every tile."""
    n_queries, width = queries.shape
    if n_queries < LANES or index.is_tall:
        return np.zeros(0, int)
    uses = np.bincount(queries.indices, minlength=width)
    common = np.flatnonzero(uses > _COMMON_SHARE * n_queries)
    most = _PANEL_BLOCKS * settings.block_entries() // n_queries
    common = np.sort(common[np.argsort(-uses[common], kind="stable")[:most]])
    saving = uses[common] @ index.counts()[common].astype(float)
    return common if saving > _LEAST_SAVING * n_queries * index.n_rows else common[:0]


def _in_vectors(count: int) -> int:
    return -(-count // LANES) * LANES


def _dense_sums(panel: Array, n_queries: int, postings: Sparse) -> Iterator[tuple[int, Array]]:
    """Yield the products of a few of the panel's queries at a time, with the first one's number."""
    width, height = postings.shape[0], _in_vectors(postings.shape[1])
    if postings.nnz > _BLAS_DENSITY * width * postings.shape[1]:
        targets, sums = np.zeros((width, height), np.float32), empty(_BLAS_QUERIES, height)
        targets[:, : postings.shape[1]] = postings.toarray()
        for first in range(0, n_queries, _BLAS_QUERIES):
            rows = empty(min(_BLAS_QUERIES, n_queries - first), width)
            unpack_transposed(panel[first // STRIP : (first + _BLAS_QUERIES) // STRIP], rows)
            yield first, np.matmul(rows, targets, out=sums[: len(rows)])
        return
    # An odd number of vectors keeps the rows from competing for the same lines of cache.
    targets, sums = stack([postings.T.tocsr()], width), empty(1, 2 * STRIP, height | LANES)
    for first in range(0, n_queries, 2 * STRIP):
        multiply(targets, panel[first // STRIP : first // STRIP + 2], sums)
        yield first, sums[0, : n_queries - first]


def best_matches(queries: Sparse, index: Index, count: int, first: int | None = None) -> Sparse:
    """Return queries × indexed rows, with each query's `count` largest non-zero products.

    If the queries are themselves the indexed rows from `first` on, none matches itself.
    """
    n_queries, width = queries.shape
    own = np.full(n_queries, -1) if first is None else np.arange(first, first + n_queries)
    heaps, common = new_heaps(n_queries, count), _common_columns(queries, index)
    if not len(common):
        for place, postings in index.tiles():
            sums = np.zeros((1, _in_vectors(postings.shape[1])), np.float32)
            search_tile(arrays_of(queries), arrays_of(postings), sums, False, place, own, heaps)
        return rows_of_heaps(heaps, index.n_rows)
    panel, places = empty_panel(len(common), n_queries), ColumnMap.keeping(common, width).targets
    indptr, *tail = split_off(arrays_of(queries), places, panel)
    for place, postings in index.tiles():
        for start, sums in _dense_sums(panel, n_queries, postings[common]):
            some = slice(start, start + len(sums))
            rest = (indptr[start : some.stop + 1], *tail)
            search_tile(rest, arrays_of(postings), sums, True, place, own[some], heaps[some])
    return rows_of_heaps(heaps, index.n_rows)
