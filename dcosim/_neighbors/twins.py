"""Rows with the same columns, or nearly so, found by min-hashing.

The index cannot be trusted with them: a row whose columns are all common may be in no posting.
"""

from functools import partial

import numpy as np

from .._kernels.rows import pattern_hashes
from .._matrix.matrix import BlockMatrix
from .._matrix.rows import Block, even_cuts
from .._matrix.shuffle import Bucket, entries_of_rows, shuffle
from .._storage.folders import Folder
from .._types import Array

#: Rows that share nine tenths of their columns agree on some band 99 times in 100.
_BANDS, _BAND_SIZE = 6, 5


def _hashed(block: Block, n_slots: int) -> tuple[Array, Array, Array]:
    """Return entries that put each hash's row in a slot, with more of the hash as the value."""
    rows = block.rows.read_single()
    filled = np.flatnonzero(np.diff(rows.indptr))
    hashes = pattern_hashes(rows.indptr, rows.indices, _BANDS, _BAND_SIZE)[filled].reshape(-1)
    slots, checks = (hashes >> 24) % n_slots, hashes % 2**23 + 1
    return (
        slots.astype(np.int32),
        block.start + filled.repeat(_BANDS + 1),
        checks.astype(np.float32),
    )


def twins_in(bucket: Bucket) -> tuple[Array, Array]:
    """Return pairs that chain together the rows of each hash."""
    slots, rows, checks = entries_of_rows(bucket.read_single())
    order = np.lexsort((rows, checks, slots))
    same = (np.diff(slots[order]) == 0) & (np.diff(checks[order]) == 0)
    return rows[order][1:][same], rows[order][:-1][same]


def hash_rows(matrix: BlockMatrix, folder: Folder) -> list[Bucket]:
    """Deal the rows' hashes into buckets, so that equal ones meet."""
    size = matrix.shape[0]
    cuts = even_cuts(np.broadcast_to(_BANDS + 1, size))
    readers = [partial(_hashed, block, size) for block in matrix.even_blocks()]
    return shuffle(readers, cuts, size, folder, None)
