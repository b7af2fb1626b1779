"""Copying rows to a store, where each task writes whole chunks."""

from functools import partial
from itertools import pairwise

import numpy as np

from .._runtime import cluster, settings
from .._runtime.stage import run_stage
from .._storage.csr import StoredCSR, offsets_of
from .._storage.folders import Folder
from .._types import Array
from .profile import block_memory
from .rows import Rows, cut_by_entries


def _copy_entries(windows: list[Rows], skip: int, count: int, target: StoredCSR, at: int) -> None:
    blocks = [rows.read() for rows in windows]
    for name, array in (("data", target.data), ("indices", target.indices)):
        values = np.concatenate([getattr(block, name) for block in blocks])
        array.write_rows(at, values[skip : skip + count])


def copy_rows(
    rows: Rows, lengths: Array, length_bounds: Array, folder: Folder, dtype: np.dtype
) -> StoredCSR:
    """Write rows whose exact `lengths` are known. `length_bounds` says how many to read at once."""
    offsets = offsets_of(lengths)
    if (client := cluster.active_client()) is not None:
        rows = rows.for_workers(client)
    target = StoredCSR.create(folder, offsets, rows.shape[1], dtype.name)
    chunk = target.data.chunks[0]
    span, tasks = chunk * max(1, settings.block_entries() // chunk), []
    for at in range(0, offsets[-1], span):
        first, stop = np.searchsorted(offsets, [at + 1, min(at + span, offsets[-1])]) - [1, 0]
        cuts = (first + cut_by_entries(length_bounds[first:stop])).tolist()
        windows = [rows.window(low, high) for low, high in pairwise(cuts)]
        tasks.append(partial(_copy_entries, windows, at - offsets[first], span, target, at))
    run_stage(None, tasks, block_memory())
    return target
