"""The shuffle by buckets: transposition, random groups, and long tables in any order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import scipy.sparse

from .._runtime import settings
from .._runtime.stage import run_stage
from .._storage.csr import offsets_of
from .._storage.folders import Folder
from .._storage.scratch import read_table, write_tables
from .._types import Array, Sparse
from .rows import stack

#: Gives the new rows, the columns and the values of some entries.
EntryReader = Callable[[], tuple[Array, Array, Array]]


def entries_of_rows(block: Sparse, first_row: int = 0) -> tuple[Array, Array, Array]:
    """Return the rows, columns and values of a block's entries."""
    rows = np.arange(first_row, first_row + block.shape[0], dtype=np.int32)
    return rows.repeat(np.diff(block.indptr)), block.indices, block.data


def shuffle_memory() -> int:
    return 60 * settings.block_entries()


@dataclass(frozen=True, eq=False)
class Bucket:
    """One run of the new rows, as slices of the files that were dealt."""

    folder: Folder
    shape: tuple[int, int]
    #: A row for each slice: the file's number, and the first and last byte.
    slices: Array

    def read(self) -> Sparse:
        """Return the rows, with repeated entries summed."""
        total = None
        # In rounds, so that a cell which is repeated very often is summed as it comes.
        rounds = np.cumsum(self.slices[:, 2] - self.slices[:, 1]) // shuffle_memory()
        for turn in np.unique(rounds):
            slices = self.slices[rounds == turn].tolist()
            tables = [read_table(self.folder, str(file), *span) for file, *span in slices]
            rows, columns, values = (
                np.concatenate([table[name].to_numpy() for table in tables])
                for name in ("rows", "columns", "values")
            )
            part = scipy.sparse.csr_array((values, (rows, columns)), shape=self.shape)
            total = part if total is None else total + part
        if total is None:
            return scipy.sparse.csr_array(self.shape, dtype=np.float32)
        total.eliminate_zeros()
        return stack([total], self.shape[1])

    def read_single(self) -> Sparse:
        return self.read().astype(np.float32, copy=False)


def _deal(read: EntryReader, cuts: Array, folder: Folder, number: int) -> tuple[Array, Array]:
    rows, columns, values = read()
    homes = np.searchsorted(cuts, rows, "right") - 1
    # A narrow type makes NumPy sort by radix.
    order = np.argsort(homes.astype(np.min_scalar_type(len(cuts))), kind="stable")
    table = pa.table(
        {
            "rows": (rows - cuts[homes]).astype(np.int32)[order],
            "columns": columns.astype(np.int32, copy=False)[order],
            "values": values[order],
        }
    )
    sizes = np.bincount(homes, minlength=len(cuts) - 1)
    starts, filled = offsets_of(sizes), np.flatnonzero(sizes)
    hands = [table.slice(starts[bucket], sizes[bucket]) for bucket in filled]
    return filled, write_tables(folder, str(number), hands) if hands else np.zeros(1, np.int64)


def shuffle(
    readers: Sequence[EntryReader],
    cuts: Array,
    n_columns: int,
    folder: Folder,
    label: str | None = "Shuffling",
    reader_memory: int = 0,
) -> list[Bucket]:
    """Deal entries into buckets, the runs of rows between `cuts`. Each reader writes one file."""
    tasks = [partial(_deal, read, cuts, folder, number) for number, read in enumerate(readers)]
    dealt = run_stage(label, tasks, max(reader_memory, shuffle_memory()))
    index = np.concatenate(
        [np.empty((0, 4), np.int64)]
        + [
            np.column_stack([filled, np.full(len(filled), number), offsets[:-1], offsets[1:]])
            for number, (filled, offsets) in enumerate(dealt)
        ]
    )
    index = index[np.argsort(index[:, 0], kind="stable")]
    borders = np.searchsorted(index[:, 0], np.arange(len(cuts)))
    return [
        Bucket(folder, (high - low, n_columns), index[first:last, 1:])
        for (low, high), (first, last) in zip(
            pairwise(cuts.tolist()), pairwise(borders), strict=True
        )
    ]
