"""The exact search for nearest rows: through an inverted index, or among dense points.

The index holds each column's postings, which are the rows that use it. Columns that many of the
queries use go through the dense kernel instead, which serves 16 queries with one instruction.
Among equal products, the lower column wins.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from .._kernels.product import STRIP, empty, empty_panel, multiply, unpack_transposed
from .._kernels.search import VACANT, entries_of_heaps, offer_rows, search_tile, split_off
from .._kernels.spread import Csr
from .._kernels.vectors import LANES
from .._matrix.matrix import BlockMatrix
from .._matrix.rows import Block, blocks_of, cut_by_entries, stack
from .._matrix.steps import ColumnMap
from .._runtime import cluster, settings
from .._runtime.stage import Reduction, run_stage
from .._storage.csr import make_csr, offsets_of
from .._storage.folders import Folder
from .._storage.scratch import read_block, write_block
from .._types import Array, Sparse

#: Looking up a column in a tile should find about this many postings, to be worth the lookup.
_POSTINGS_PER_LOOKUP = 128
#: However a column's postings are cut, it keeps this many in each tile.
_FEWEST_POSTINGS = 32
#: The most blocks of entries, and the most short tiles, that make one tile.
_BLOCKS_PER_TILE, _TALLEST = 4, 64
#: The dense kernel is quicker for a column that this share of the queries uses.
_COMMON_SHARE = 1 / 28
#: The dense kernel writes and scans every pair, so it must save this many lookups for each.
_LEAST_SAVING = 0.25
#: The queries' dense part has at most this many blocks' worth of cells.
_PANEL_BLOCKS = 8
#: BLAS takes over from this density of the postings, with this many queries at a time.
_BLAS_DENSITY, _BLAS_QUERIES = 0.4, 256
#: The products of so many queries with so many points stay in cache.
_QUERIES, _TARGETS = 256, 2_048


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


def short_tile() -> int:
    """Return the height of a tile whose sums stay in the nearest cache."""
    return 4 * settings.block_size()


def tile_entries() -> int:
    return _BLOCKS_PER_TILE * settings.block_entries()


@dataclass(frozen=True)
class Index:
    """Postings in tiles of consecutive rows, so that a task holds one tile at a time."""

    folder: Folder
    #: The first row of each tile, and the number of rows.
    cuts: tuple[int, ...]

    @property
    def n_rows(self) -> int:
        return self.cuts[-1]

    @property
    def height(self) -> int:
        return int(np.diff(self.cuts).max())

    @property
    def is_tall(self) -> bool:
        """Whether the tiles are too tall for the dense kernel. Then no query affects another."""
        return self.height > 2 * short_tile()

    def counts(self) -> Array:
        """Return each column's number of postings."""
        return self.folder.read("counts").view(np.int64)

    def tiles(self) -> Iterator[tuple[int, Sparse]]:
        """Yield each tile's first row, and its postings as columns × rows."""
        for first in self.cuts[:-1]:
            yield first, read_block(self.folder, str(first))

    @classmethod
    def of_postings(cls, folder: Folder, postings: Sparse) -> "Index":
        """Make an index of one tile."""
        write_block(folder, "0", postings)
        folder.write("counts", np.diff(postings.indptr).astype(np.int64))
        return cls(folder, (0, postings.shape[1]))


def _write_tile(block: Block, most_postings: int | None, folder: Folder) -> Array:
    postings = stack([block.rows.read_single().T.tocsr()], block.stop - block.start)
    postings = postings if most_postings is None else best_entries(postings, most_postings, abs)
    write_block(folder, str(block.start), postings)
    return np.diff(postings.indptr).astype(np.int64)


def _tile_cuts(matrix: BlockMatrix, df: Array) -> Array:
    typical = np.square(df, dtype=float).sum() / max(df.sum(), 1)
    wanted = _POSTINGS_PER_LOOKUP * matrix.shape[0] / max(typical, 1)
    height = int(np.clip(wanted, short_tile(), _TALLEST * short_tile()))
    return cut_by_entries(matrix.length_bounds, tile_entries(), height)


def build_index(
    matrix: BlockMatrix, df: Array, folder: Folder, most_postings: int | None = None
) -> Index:
    """Index the rows, given about how many use each column.

    With `most_postings`, a column keeps about that many: its heaviest in each tile.
    """
    cuts = _tile_cuts(matrix, df if most_postings is None else np.minimum(df, most_postings))

    def share(start: int, stop: int) -> int | None:
        if most_postings is None:
            return None
        return max(_FEWEST_POSTINGS, -(-most_postings * (stop - start) // matrix.shape[0]))

    blocks = zip(blocks_of(matrix.rows, cuts), pairwise(cuts.tolist()), strict=True)
    tasks = [partial(_write_tile, block, share(*borders), folder) for block, borders in blocks]
    job = Reduction(tasks, operator.add, partial(folder.write, "counts"))
    entries = min(int(matrix.length_bounds.sum()), tile_entries())
    run_stage(None, [job], 36 * entries + 24 * matrix.shape[1])
    return Index(folder, tuple(cuts.tolist()))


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


def _nearest_points(read: Callable[[], Array], start: int, stop: int, count: int) -> Sparse:
    points, heaps = read(), new_heaps(stop - start, count)
    # No sparse entries are left to add to the products.
    nothing = np.zeros(_QUERIES + 1, np.int32), np.zeros(0, np.int32), np.zeros(0, np.float32)
    for first in range(0, len(points), _TARGETS):
        some = points[first : first + _TARGETS]
        targets = np.zeros((points.shape[1], -(-len(some) // LANES) * LANES), np.float32)
        targets[:, : len(some)] = some.T
        sums = empty(_QUERIES, targets.shape[1])
        for at in range(start, stop, _QUERIES):
            own = np.arange(at, min(at + _QUERIES, stop))
            products = np.matmul(points[at : own[-1] + 1], targets, out=sums[: len(own)])
            queries, best = (nothing[0][: len(own) + 1], *nothing[1:]), heaps[at - start :]
            search_tile(queries, nothing, products, True, first, own, best)
    return rows_of_heaps(heaps, len(points))


def nearest_points(
    read: Callable[[], Array], shape: tuple[int, int], count: int, folder: Folder
) -> BlockMatrix:
    """As `nearest_graph`, for the points that each task gets by `read`."""
    size, n_batches = shape[0], -(-shape[0] // _QUERIES)
    # A batch of queries computes the same in any task.
    firsts = np.linspace(0, n_batches, min(cluster.parallel_tasks(), n_batches) + 1).astype(int)
    borders, count = np.minimum(firsts * _QUERIES, size).tolist(), max(1, min(count, size - 1))
    makers = [partial(_nearest_points, read, *ends, count) for ends in pairwise(borders)]
    memory = 8 * shape[1] * (size + _TARGETS) + 40 * size * count
    return BlockMatrix.made_by(makers, folder, memory, "Finding neighbours")
