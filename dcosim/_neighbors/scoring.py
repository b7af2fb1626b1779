"""Scoring candidate pairs exactly. A task has some rows' pairs, and goes through all the others."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._kernels.spread import Csr, score_pairs
from .._matrix.rows import Block, Rows, blocks_of, stack
from .._matrix.shuffle import Bucket, EntryReader, entries_of_rows
from .._runtime import cluster, settings
from .._runtime.machine import memory_in_use
from .._types import Array
from .best import arrays_of, best_entries
from .index import tile_entries
from .products import Products, read_inner

#: The most tiles that a task holds at once, and the share of its room that they may fill.
_MOST_TILES, _ROOM_SHARE = 16, 0.8


@dataclass(frozen=True)
class _Targets:
    """Consecutive tiles that a task holds together. Its own rows go through S once for all."""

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
