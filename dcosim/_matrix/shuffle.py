"""The shuffle by buckets: transposition, random groups, and long tables in any order."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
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
#: With more readers and more buckets than this, a second round costs less than all their slices.
_MOST_IN_ONE_ROUND = 512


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

    def entries(self, first_row: int = 0) -> tuple[Array, Array, Array]:
        """Return the rows, columns and values as they were dealt."""
        tables = [read_table(self.folder, str(file), *span) for file, *span in self.slices.tolist()]
        rows, columns, values = (
            np.concatenate([table[name].to_numpy() for table in tables])
            for name in ("rows", "columns", "values")
        )
        rows += first_row
        return rows, columns, values

    def in_parts(self, size: int) -> list["Bucket"]:
        """Return buckets of the same rows, with about so many bytes of the slices each."""
        turns = np.cumsum(self.slices[:, 2] - self.slices[:, 1]) // size
        parts = np.split(self.slices, np.flatnonzero(np.diff(turns)) + 1)
        return [replace(self, slices=part) for part in parts if len(part)]

    def read(self) -> Sparse:
        """Return the rows, with repeated entries summed."""
        total = None
        # In rounds, so that a cell which is repeated very often is summed as it comes.
        for turn in self.in_parts(shuffle_memory()):
            rows, columns, values = turn.entries()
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
    """Deal entries into buckets, the runs of rows between `cuts`. Each reader writes one file.

    A file has a slice for each bucket. So if there are many of both, the entries are first dealt
    into as few wide buckets as the root of that number.
    """
    if min(len(readers), len(cuts)) <= _MOST_IN_ONE_ROUND:
        return _one_round(readers, cuts, n_columns, folder, label, reader_memory)
    wide = np.append(cuts[: -1 : math.isqrt(len(cuts))], cuts[-1])
    buckets = _one_round(readers, wide, n_columns, folder / "wide", label, reader_memory)
    again = [
        partial(part.entries, first)
        for bucket, first in zip(buckets, wide.tolist(), strict=False)
        for part in bucket.in_parts(12 * settings.block_entries())
    ]
    buckets = _one_round(again, cuts, n_columns, folder, label, 0)
    (folder / "wide").remove()
    return buckets


def _one_round(
    readers: Sequence[EntryReader], cuts: Array, n_columns: int, folder: Folder,
    label: str | None, reader_memory: int,
) -> list[Bucket]:  # fmt: skip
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
