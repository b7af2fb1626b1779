"""An inverted index: for each column, its postings, which are the rows that use it."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from .._matrix.matrix import BlockMatrix
from .._matrix.rows import Block, blocks_of, cut_by_entries, stack
from .._runtime import settings
from .._runtime.stage import Reduction, run_stage
from .._storage.folders import Folder
from .._storage.scratch import read_block, write_block
from .._types import Array, Sparse
from .best import best_entries

#: Looking up a column in a tile should find about this many postings, to be worth the lookup.
_POSTINGS_PER_LOOKUP = 128
#: However a column's postings are cut, it keeps this many in each tile.
_FEWEST_POSTINGS = 32
#: The most blocks of entries, and the most short tiles, that make one tile.
_BLOCKS_PER_TILE, _TALLEST = 4, 64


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
