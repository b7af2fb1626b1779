"""The graph of each row's nearest rows, as a sparse square matrix."""

from functools import partial

import numpy as np

from .._matrix.matrix import BlockMatrix
from .._matrix.rows import Block, blocks_of, cut_by_entries, even_cuts, even_share
from .._matrix.shuffle import Bucket, shuffle, shuffle_memory
from .._runtime import settings
from .._storage.folders import Folder
from .._types import Sparse
from .best import best_entries
from .candidates import candidate_count, candidate_memory, candidate_readers, saves_work
from .exact import best_matches
from .index import Index, build_index, short_tile, tile_entries
from .products import Products
from .scoring import scorers

#: Up to this many rows, "auto" scores every pair.
MOST_EXACT_ROWS = 50_000
#: Rows are shared out among at least this many tasks, if each then has a block's side of them.
_FEWEST_TASKS = 8


def is_approximate(neighbors: str, n_rows: int) -> bool:
    return n_rows > MOST_EXACT_ROWS if neighbors == "auto" else neighbors == "approximate"


def search_memory(entries: int, n_rows: int, count: int) -> int:
    """Return what one task of any stage of a search needs, besides S."""
    pairs = min(n_rows * candidate_count(count), settings.block_entries())
    return candidate_memory(entries) + 60 * pairs + n_rows


def _matches_of(block: Block, index: Index, count: int) -> Sparse:
    return best_matches(block.rows.read_single(), index, count, block.start)


def _exact(products: Products, count: int, folder: Folder, memory: int, label: str) -> BlockMatrix:
    index, queries = build_index(products.matrix, products.df, folder / "index"), products.queries
    share = max(products.size // _FEWEST_TASKS + 1, settings.block_size())
    most_rows = min(share, max(index.height, short_tile()))
    lengths, most = queries.length_bounds + count, 2 * settings.block_entries()
    most = even_share(int(lengths.sum()), most) if index.is_tall else most
    cuts = cut_by_entries(lengths, most, most_rows)
    makers = [partial(_matches_of, block, index, count) for block in blocks_of(queries.rows, cuts)]
    return BlockMatrix.made_by(makers, folder / "nearest", memory, label)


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
