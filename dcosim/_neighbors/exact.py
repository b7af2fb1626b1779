"""The exact search: every non-zero product of some queries with the rows of an index.

Columns that many of the queries use go through the dense kernel, which serves 16 queries with one
instruction. The others are looked up in the index.
"""

from collections.abc import Iterator

import numpy as np

from .._kernels.product import STRIP, densify, empty, empty_panel, multiply
from .._kernels.search import search_tile
from .._kernels.vectors import LANES
from .._matrix.rows import stack
from .._matrix.steps import ColumnMap
from .._types import Array, Sparse
from .best import arrays_of, new_heaps, rows_of_heaps
from .index import Index, short_tile

#: The dense kernel is quicker for a column that this share of the queries uses.
_COMMON_SHARE = 1 / 28
#: It must be spared this many lookups for each pair, for it writes and scans all of them.
_LEAST_SAVING = 0.25
#: BLAS takes over from this density of both sides, with this many queries at a time.
_BLAS_DENSITY, _BLAS_QUERIES = 0.4, 256


def _common_columns(queries: Sparse, index: Index) -> Array:
    """Return a mask of the columns for the dense kernel. It is the same for every tile."""
    n_queries, width = queries.shape
    if n_queries < LANES or index.height > 2 * short_tile():
        return np.zeros(width, bool)
    uses = np.bincount(queries.indices, minlength=width)
    common = uses > _COMMON_SHARE * n_queries
    saving = uses[common] @ index.counts()[common].astype(float)
    return common & (saving > _LEAST_SAVING * n_queries * index.n_rows)


def _in_vectors(count: int) -> int:
    return -(-count // LANES) * LANES


def _dense_sums(queries: Sparse, postings: Sparse) -> Iterator[tuple[int, Array]]:
    """Yield the products of a few queries at a time, with the first one's number."""
    (n_queries, width), height = queries.shape, _in_vectors(postings.shape[1])
    if min(side.nnz / np.prod(side.shape) for side in (queries, postings)) > _BLAS_DENSITY:
        targets, sums = np.zeros((width, height), np.float32), empty(_BLAS_QUERIES, height)
        targets[:, : postings.shape[1]] = postings.toarray()
        for first in range(0, n_queries, len(sums)):
            rows = queries[first : first + len(sums)].toarray()
            yield first, np.matmul(rows, targets, out=sums[: len(rows)])
        return
    targets, panel = stack([postings.T.tocsr()], width), empty_panel(width, 2 * STRIP)
    # An odd number of vectors keeps the rows from competing for the same lines of cache.
    sums = empty(1, 2 * STRIP, height | LANES)
    for first in range(0, n_queries, 2 * STRIP):
        indptr = queries.indptr[first : first + 2 * STRIP + 1]
        densify(indptr, queries.indices, queries.data, panel)
        multiply(targets, panel, sums)
        yield first, sums[0, : len(indptr) - 1]


def best_matches(queries: Sparse, index: Index, count: int, first: int | None = None) -> Sparse:
    """Return queries × indexed rows, with each query's `count` largest non-zero products.

    If the queries are themselves the indexed rows from `first` on, none matches itself.
    """
    n_queries, width = queries.shape
    own = np.full(n_queries, -1) if first is None else np.arange(first, first + n_queries)
    heaps, is_common = new_heaps(n_queries, count), _common_columns(queries, index)
    if not is_common.any():
        for place, postings in index.tiles():
            sums = np.zeros((1, _in_vectors(postings.shape[1])), np.float32)
            search_tile(arrays_of(queries), arrays_of(postings), sums, False, place, own, heaps)
        return rows_of_heaps(heaps, index.n_rows)
    common, others = np.flatnonzero(is_common), np.arange(width, dtype=np.int32)
    head = ColumnMap.keeping(common, width)(queries)
    indptr, *tail = arrays_of(ColumnMap(np.where(is_common, -1, others), width)(queries))
    for place, postings in index.tiles():
        for start, sums in _dense_sums(head, postings[common]):
            some = slice(start, start + len(sums))
            rest = (indptr[start : some.stop + 1], *tail)
            search_tile(rest, arrays_of(postings), sums, True, place, own[some], heaps[some])
    return rows_of_heaps(heaps, index.n_rows)
