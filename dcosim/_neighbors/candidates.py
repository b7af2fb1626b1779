"""The approximate search: likely neighbours at a linear cost, and then their exact scores.

A sparse row is searched for by its most telling entries, in an index that keeps each column's
heaviest postings. A dense row is first turned into a sparse one: its likeness to a few landmarks.
A row whose columns are all common may be in no posting, so its twins are found by min-hashing.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._kernels.rows import pattern_hashes
from .._kernels.spread import Csr, score_pairs, telling_entries
from .._matrix.matrix import BlockMatrix
from .._matrix.profile import row_sums
from .._matrix.rows import Block, Rows, blocks_of, cut_by_entries, even_cuts, stack
from .._matrix.shuffle import Bucket, EntryReader, entries_of_rows, shuffle
from .._matrix.steps import reciprocal, scale_rows, with_values
from .._runtime import cluster, settings
from .._runtime.settings import memory_in_use
from .._storage.csr import make_csr, offsets_of
from .._storage.folders import Folder
from .._types import Array, Sparse
from .exact import Index, arrays_of, best_entries, best_matches, build_index, tile_entries
from .products import Products, read_inner

#: Rows that share nine tenths of their columns agree on some band 99 times in 100.
_BANDS, _BAND_SIZE = 6, 5
MOST_POSTINGS = 512
#: How many postings a row may visit: so many for each of its entries, and at least so many.
_BUDGET_PER_ENTRY, _LEAST_BUDGET = 48, 2_048
#: Looking a column up costs as much as this many postings.
_LOOKUP_COST = 16
#: An entry's priority is its square over this power of the number of rows that use its column.
_RARITY = 0.8
#: A column whose postings were cut counts by this power of the share that is left.
_TRUST = 0.5
#: Finding and scoring candidates costs about this many times their budget.
_OVERHEAD = 2
_DENSE = 0.25
_LANDMARKS_PER_ROOT, _NEAREST_LANDMARKS = 24, 32
#: The most tiles that a task holds at once, and the share of its room that they may fill.
_MOST_TILES, _ROOM_SHARE = 16, 0.8


def _hashed(block: Block, first: int, n_slots: int, n_bands: int) -> tuple[Array, Array, Array]:
    """Return the rows' min-hashes as entries to shuffle: slot, row, and the hash's low bits."""
    rows = block.rows.read_single()
    filled = np.flatnonzero(np.diff(rows.indptr))
    hashes = pattern_hashes(rows.indptr, rows.indices, n_bands, _BAND_SIZE)[filled].reshape(-1)
    slots, checks = ((hashes >> 32) * n_slots >> 32).astype(np.int32), hashes.astype(np.uint32)
    return slots, (first + block.start + filled).astype(np.int32).repeat(n_bands + 1), checks


def twins_in(bucket: Bucket, n_originals: int = 0) -> tuple[Array, Array]:
    """Return pairs that chain together the rows of each hash.

    With `n_originals`, each later row is paired with the last of those first rows instead.
    """
    if not len(bucket.slices):
        return np.zeros(0, np.int32), np.zeros(0, np.int32)
    slots, rows, checks = bucket.entries()
    keys = slots.astype(np.int64) << 32 | checks
    # Most hashes are alone, and one quick sort leaves them behind.
    order = np.argsort(keys)
    is_repeat = np.diff(keys[order]) == 0
    shared = order[np.append(is_repeat, False) | np.append(False, is_repeat)]
    shared = shared[np.lexsort((rows[shared], keys[shared]))]
    rows, keys, places = rows[shared], keys[shared], np.arange(len(shared))
    before = np.maximum.accumulate(places * (rows < n_originals)) if n_originals else places - 1
    paired = (before >= 0) & (keys == keys[before]) & (rows[before] < rows)
    if n_originals:
        paired &= rows[before] < n_originals
    return rows[paired], rows[before][paired]


def hash_rows(matrices: list[BlockMatrix], folder: Folder, n_bands: int = _BANDS) -> list[Bucket]:
    """Deal the hashes of the matrices' rows, numbered end to end, so that equal ones meet."""
    *firsts, size = offsets_of([matrix.shape[0] for matrix in matrices]).tolist()
    readers = [
        partial(_hashed, block, first, size, n_bands)
        for matrix, first in zip(matrices, firsts, strict=True)
        for block in blocks_of(matrix.rows, even_cuts(matrix.length_bounds + n_bands))
    ]
    return shuffle(readers, even_cuts(np.broadcast_to(n_bands + 1, size)), size, folder, None)


def candidate_count(count: int) -> int:
    return 2 * count + 40


def _budgets(lengths: Array, wanted: int) -> Array:
    least = max(_LEAST_BUDGET, _LOOKUP_COST * wanted)
    return np.maximum(_BUDGET_PER_ENTRY * lengths.astype(np.int64), least)


def saves_work(products: Products, count: int) -> bool:
    """Return whether the approximate search is cheaper than the exact one; with an S, always."""
    if products.inner is not None:
        return True
    postings = np.square(products.df, dtype=float).sum()
    budgets = _budgets(products.matrix.length_bounds, candidate_count(count))
    return bool(postings > _OVERHEAD * budgets.sum())


def _likeness_to(landmarks: Index, block: Sparse) -> Sparse:
    """Return each row's nearest landmarks as a unit row, weighted by their lead over the last."""
    near = best_matches(block, landmarks, min(_NEAREST_LANDMARKS, landmarks.n_rows))
    lengths = np.diff(near.indptr)
    least = np.minimum.reduceat(np.append(near.data, np.inf), near.indptr[:-1]).repeat(lengths)
    margins = with_values(near, (near.data - least + 0.02 * abs(least)).astype(np.float32))
    return scale_rows(margins, reciprocal(np.sqrt(row_sums(margins, np.square(margins.data)))))


def _by_landmarks(products: Products, folder: Folder) -> Products:
    size = products.size
    count = min(size, int(_LANDMARKS_PER_ROOT * np.sqrt(size)))
    chosen = products.matrix.take(np.linspace(0, size - 1, count).astype(int))
    landmarks = build_index(chosen, products.df * count // size, folder / "landmarks")
    blocks = products.queries.changed(partial(_likeness_to, landmarks), count).blocks()
    makers = [block.rows.read_single for block in blocks]
    memory = 60 * settings.block_entries() + products.inner_memory
    return Products(BlockMatrix.made_by(makers, folder / "codes", memory, "Placing rows"))


def _oriented(own: Array, other: Array, folder: Folder) -> tuple[Array, Array, Array]:
    """Return each pair in one fixed order, as entries.

    Scoring costs the second row's length, so a much longer row comes first. Otherwise the later
    one does, which spreads the work: many copies of a row all name the same early ones.
    """
    sizes = folder.read("sizes")
    leads = (sizes[own] > sizes[other]) | ((sizes[own] == sizes[other]) & (own > other))
    return np.where(leads, own, other), np.where(leads, other, own), np.ones(len(own), np.float32)


def _twin_pairs(bucket: Bucket, folder: Folder) -> tuple[Array, Array, Array]:
    return _oriented(*twins_in(bucket), folder)


def _candidate_pairs(
    block: Block, inner: Rows | None, index: Index, count: int, folder: Folder
) -> tuple[Array, Array, Array]:
    """Return the pairs that a search by the rows' most telling entries finds."""
    rows, postings = block.rows.read_single(), index.counts()
    budgets = _budgets(np.diff(rows.indptr), count)
    df = np.maximum(folder.read("df").view(np.int64), 1)
    merits, capacity = (df**-_RARITY).astype(np.float32), (budgets // _LOOKUP_COST + 1).sum()
    related = arrays_of(read_inner(inner, rows.shape[1]))
    costs = (postings + _LOOKUP_COST).astype(np.int32)
    values, columns, indptr = telling_entries(
        arrays_of(rows), related, merits, costs, budgets, capacity
    )
    del related
    queries = make_csr(values, columns, indptr, rows.shape[1])
    queries.data *= ((postings / df) ** _TRUST).astype(np.float32)[queries.indices]
    own, other, _ = entries_of_rows(best_matches(queries, index, count, block.start), block.start)
    return _oriented(own, other, folder)


def candidate_memory(entries: int) -> int:
    return 30 * min(tile_entries(), entries)


def candidate_readers(products: Products, count: int, folder: Folder) -> list[EntryReader]:
    """Return tasks that give the pairs worth scoring, for each row's `count` nearest."""
    # Lengths are told apart only by their power of four.
    folder.write("sizes", (np.log2(products.matrix.length_bounds + 1) // 2).astype(np.uint8))
    if products.df.sum() > _DENSE * products.size * np.count_nonzero(products.df):
        products = _by_landmarks(products, folder)
    matrix, wanted = products.matrix, min(candidate_count(count), products.size - 1)
    folder.write("df", products.df.astype(np.int64))
    index = build_index(matrix, products.df, folder / "index", max(MOST_POSTINGS, wanted))
    sizes = _budgets(matrix.length_bounds, wanted) // _LOOKUP_COST + 4 * wanted
    cuts = (even_cuts if index.is_tall else cut_by_entries)(sizes, tile_entries())
    search = partial(_candidate_pairs, index=index, count=wanted, folder=folder)
    twins = [
        partial(_twin_pairs, bucket, folder) for bucket in hash_rows([matrix], folder / "hashes")
    ]
    searches = [
        partial(search, block, products.inner_rows) for block in blocks_of(matrix.rows, cuts)
    ]
    return [*searches, *twins]


@dataclass(frozen=True)
class _Targets:
    """Consecutive tiles of target rows, held together so that each query meets S only once."""

    tiles: list[Block]
    #: At least their number of non-zeros.
    entries: int

    def read(self) -> Csr:
        columns, values = np.empty(self.entries, np.int32), np.empty(self.entries, np.float32)
        offsets = [np.zeros(1, np.int32)]
        for tile in self.tiles:
            rows, filled = tile.rows.read_single(), offsets[-1][-1]
            columns[filled : filled + rows.nnz] = rows.indices
            values[filled : filled + rows.nnz] = rows.data
            offsets.append(filled + rows.indptr[1:])
        return np.concatenate(offsets), columns, values


def _scored_pairs(
    bucket: Bucket, block: Block, inner: Rows | None, targets: list[_Targets], count: int
) -> tuple[Array, Array, Array]:
    """Score a bucket's pairs, and return those that either of their rows may keep."""
    pairs, rows = bucket.read_single(), block.rows.read_single()
    related = arrays_of(read_inner(inner, rows.shape[1]))
    for held in targets:
        score_pairs(arrays_of(rows), related, held.read(), held.tiles[0].start, arrays_of(pairs))
    del related, rows
    pairs.eliminate_zeros()
    own, others, scores = entries_of_rows(best_entries(pairs, count), block.start)
    # The other direction is cut here too, or a row that all others name would swamp its bucket.
    reverse = best_entries(stack([pairs.T.tocsr()], pairs.shape[0]), count)
    named, namers, theirs = entries_of_rows(reverse)
    first, second = np.append(own, named), np.append(others, block.start + namers)
    return first, second, np.append(scores, theirs)


def scorers(
    products: Products, buckets: list[Bucket], cuts: Array, tile_cuts: Array, count: int
) -> tuple[list[EntryReader], int]:
    """Return a task for each bucket of pairs, and the memory that one needs.

    A task holds as many tiles at once as its memory allows. The scores do not depend on that.
    """
    matrix = products.matrix
    tiles = blocks_of(matrix.rows, tile_cuts)
    sizes = np.add.reduceat(matrix.length_bounds, tile_cuts[:-1], dtype=np.int64)
    working_bytes = products.inner_memory + 32 * int(sizes.max())
    room = _ROOM_SHARE * cluster.thread_room(settings.memory_limit() - memory_in_use())
    held_entries = min((room - working_bytes) // 8, _MOST_TILES * tile_entries())
    at_once = max(int(held_entries // max(sizes.max(), 1)), 1)
    runs = np.array_split(np.arange(len(tiles)), -(-len(tiles) // at_once))
    targets = [_Targets([tiles[at] for at in run], int(sizes[run].sum())) for run in runs]
    tasks: list[EntryReader] = [
        partial(_scored_pairs, bucket, block, products.inner_rows, targets, count)
        for bucket, block in zip(buckets, blocks_of(matrix.rows, cuts), strict=True)
    ]
    return tasks, working_bytes + 8 * max(held.entries for held in targets)
