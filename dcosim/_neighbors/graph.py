"""The graph of each row's nearest rows, as a sparse matrix: made, made symmetric, and thinned."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._matrix.matrix import BlockMatrix
from .._matrix.profile import block_memory
from .._matrix.rows import Block, blocks_of, cut_by_entries, even_cuts, even_share, stack
from .._matrix.shuffle import Bucket, entries_of_rows, shuffle, shuffle_memory
from .._runtime import settings
from .._runtime.stage import Reduction, run_stage
from .._storage.csr import make_csr
from .._storage.folders import Folder
from .._types import Array, Sparse
from .candidates import candidate_count, candidate_memory, candidate_readers, saves_work, scorers
from .exact import (
    Index,
    best_entries,
    best_matches,
    build_index,
    ranked_entries,
    short_tile,
    tile_entries,
)
from .products import Products

#: Up to this many rows, "auto" scores every pair.
MOST_EXACT_ROWS = 50_000
#: Rows are shared out among at least this many tasks, if each then has a block's side of them.
_FEWEST_TASKS = 8
#: A row's worst edge that stays. Among equal scores, the earlier row wins.
_BAR = np.dtype([("score", np.float32), ("other", np.uint32)])


def is_approximate(neighbors: str, n_rows: int) -> bool:
    return n_rows > MOST_EXACT_ROWS if neighbors == "auto" else neighbors == "approximate"


def search_memory(entries: int, n_rows: int, count: int) -> int:
    """Return what one task of any stage of a search needs, besides S."""
    pairs = min(n_rows * candidate_count(count), settings.block_entries())
    return candidate_memory(entries) + 60 * pairs + n_rows


def _matches_of(block: Block, index: Index, count: int, is_indexed: bool) -> Sparse:
    return best_matches(block.rows.read_single(), index, count, block.start if is_indexed else None)


def _searches(
    queries: BlockMatrix, index: Index, count: int, is_indexed: bool
) -> list[Callable[[], Sparse]]:
    """Return tasks that each search for a block of the queries, which may be the indexed rows."""
    share = max(queries.shape[0] // _FEWEST_TASKS + 1, settings.block_size())
    most_rows = min(share, max(index.height, short_tile()))
    lengths, most = queries.length_bounds + count, 2 * settings.block_entries()
    most = even_share(int(lengths.sum()), most) if index.is_tall else most
    blocks = blocks_of(queries.rows, cut_by_entries(lengths, most, most_rows))
    return [partial(_matches_of, block, index, count, is_indexed) for block in blocks]


def _exact(products: Products, count: int, folder: Folder, memory: int, label: str) -> BlockMatrix:
    index = build_index(products.matrix, products.df, folder / "index")
    makers = _searches(products.queries, index, count, is_indexed=True)
    return BlockMatrix.made_by(makers, folder / "nearest", memory, label)


def nearest_of_others(
    matrix: BlockMatrix, others: BlockMatrix, count: int, folder: Folder
) -> BlockMatrix:
    """Return rows × others, with each row's `count` largest non-zero products, exactly."""
    index = build_index(others, others.profile.df, folder / "index")
    memory = search_memory(matrix.bounds.total + others.bounds.total, matrix.shape[0], count)
    makers = _searches(matrix, index, count, is_indexed=False)
    return BlockMatrix.made_by(makers, folder / "nearest", memory, "Finding neighbours")


def _best_in(bucket: Bucket, count: int) -> Sparse:
    return best_entries(bucket.read_single(), count)


def _approximate(
    products: Products, count: int, folder: Folder, memory: int, label: str
) -> BlockMatrix:
    size, wanted = products.size, candidate_count(count)
    # Each task of scoring reads all the rows, so their views are worked out first.
    entries = even_share(products.matrix.bounds.total, tile_entries())
    matrix = products.matrix.cached(folder / "rows", entries=entries)
    products = products.over(matrix)
    cuts = even_cuts(matrix.length_bounds + 2 * wanted, tile_entries())
    readers = candidate_readers(products, count, folder / "candidates")
    buckets = shuffle(readers, cuts, size, folder / "pairs", f"{label}, candidates", memory)
    (folder / "candidates").remove()
    tasks, needed = scorers(products, buckets, cuts, matrix.bounds.cuts(entries, size), count)
    homes = even_cuts(np.broadcast_to(wanted, size))
    scored = shuffle(tasks, homes, size, folder / "scored", label, max(memory, needed))
    makers = [partial(_best_in, bucket, count) for bucket in scored]
    graph = BlockMatrix.made_by(makers, folder / "nearest", shuffle_memory())
    for name in ("rows", "pairs", "scored"):
        (folder / name).remove()
    return graph


def nearest_graph(
    products: Products,
    count: int,
    folder: Folder,
    neighbors: str = "auto",
    label: str = "Finding neighbours",
) -> BlockMatrix:
    """Return rows × rows, with each row's `count` largest non-zero products with the others.

    Among equals the lower row wins. For dense points at unit length, give
    `Products(BlockMatrix.of_vectors(points))`. The graph lies in `folder`, which is a run's.
    """
    count, entries = max(1, min(count, products.size - 1)), products.matrix.bounds.total
    memory = search_memory(entries, products.size, count) + products.inner_memory
    approximate = products.size > 1 and is_approximate(neighbors, products.size)
    approximate = approximate and saves_work(products, count)
    return (_approximate if approximate else _exact)(products, count, folder, memory, label)


def _both_ways(block: Block) -> tuple[Array, Array, Array]:
    """Return each edge and its reverse, in even and in odd columns so that they are not summed."""
    own, others, scores = entries_of_rows(block.rows.read_single(), block.start)
    return np.append(own, others), np.append(2 * others, 2 * own + 1), np.tile(scores, 2)


def _joined(bucket: Bucket) -> Sparse:
    both, width = bucket.read_single(), bucket.shape[1] // 2
    if not both.nnz:
        return stack([both[:, :width]], width)
    columns, is_first = both.indices // 2, np.zeros(both.nnz + 1, bool)
    is_first[1:-1] = np.diff(columns) != 0
    is_first[both.indptr] = True
    firsts = np.flatnonzero(is_first[:-1])
    scores = np.maximum.reduceat(both.data, firsts)
    return make_csr(scores, columns[firsts], np.searchsorted(firsts, both.indptr), width)


def symmetrised(graph: BlockMatrix, folder: Folder) -> BlockMatrix:
    """Return the graph with each edge in both directions, and the larger score if they differ."""
    cuts = even_cuts(graph.length_bounds + graph.profile.df)
    readers = [partial(_both_ways, block) for block in graph.even_blocks()]
    buckets = shuffle(
        readers, cuts, 2 * graph.shape[0], folder / "dealt", None, 2 * shuffle_memory()
    )
    makers = [partial(_joined, bucket) for bucket in buckets]
    joined = BlockMatrix.made_by(makers, folder / "joined", shuffle_memory())
    (folder / "dealt").remove()
    return joined


def _bars_of(block: Block, most: int) -> Array:
    """Return the `most`-th best edge of each longer row, and a score of -inf for the others."""
    rows = block.rows.read_single()
    is_long, last = np.diff(rows.indptr) > most, slice(most - 1, None, most)
    bars = np.full(rows.shape[0], np.array((-np.inf, 0), _BAR))
    _, others, scores = ranked_entries(best_entries(rows[is_long], most))
    bars["score"][is_long], bars["other"][is_long] = scores[last], others[last]
    return bars


def _reaches(scores: Array, others: Array, bars: Array) -> Array:
    return (scores > bars["score"]) | (scores == bars["score"]) & (others <= bars["other"])


def _above_bars(block: Block, folder: Folder) -> Sparse:
    rows, bars = block.rows.read_single(), folder.read("bars").view(_BAR)
    own, others, scores = entries_of_rows(rows, block.start)
    kept = np.flatnonzero(_reaches(scores, others, bars[own]) & _reaches(scores, own, bars[others]))
    return make_csr(scores[kept], others[kept], np.searchsorted(kept, rows.indptr), len(bars))


def thinned(graph: BlockMatrix, most: int, folder: Folder) -> BlockMatrix:
    """Return a symmetric graph less each edge that is below the best `most` of either end."""
    if graph.length_bounds.max() <= most:
        return graph
    blocks = graph.even_blocks()
    tasks = [partial(_bars_of, block, most) for block in blocks]
    run_stage(None, [Reduction(tasks, np.append, partial(folder.write, "bars"))], block_memory())
    makers = [partial(_above_bars, block, folder) for block in blocks]
    return BlockMatrix.made_by(makers, folder / "edges", block_memory())
