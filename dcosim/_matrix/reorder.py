"""Copying rows to a store, in their order or another, in time that is linear in their number."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from .._runtime import cluster, settings
from .._runtime.run import scratch_folder
from .._runtime.stage import run_stage
from .._storage.csr import StoredCSR, offsets_of
from .._storage.folders import Folder
from .._types import Array, Sparse
from .profile import block_memory, count_lengths
from .rows import (
    Block,
    ChangedRows,
    ChosenRows,
    HeldRows,
    Rows,
    StoredRows,
    blocks_of,
    cut_by_entries,
    slice_rows,
    stack,
)
from .shuffle import Bucket, shuffle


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


def _entries_in_place(block: Block, own: Array, places: Array) -> tuple[Array, Array, Array]:
    matrix = block.rows.read()[own]
    return places.repeat(np.diff(matrix.indptr)), matrix.indices, matrix.data


@dataclass(frozen=True, eq=False)
class _BucketRows(Rows):
    """The rows that a shuffle left in its buckets."""

    buckets: list[Bucket]
    #: The first row of each bucket, and the end of the last.
    cuts: Array
    start: int
    stop: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.stop - self.start, self.buckets[0].shape[1]

    def window(self, start: int, stop: int) -> Rows:
        start, stop = self.start + start, self.start + stop
        first, last = np.searchsorted(self.cuts, [start + 1, stop]) - [1, 0]
        return _BucketRows(self.buckets[first:last], self.cuts[first : last + 1], start, stop)

    def read(self) -> Sparse:
        whole = stack([bucket.read() for bucket in self.buckets], self.shape[1])
        return slice_rows(whole, self.start - self.cuts[0], self.stop - self.cuts[0])


@dataclass(frozen=True, eq=False)
class _ShuffledRows(Rows):
    """Rows chosen from all over a store. They are shuffled into scratch when first wanted."""

    source: ChosenRows

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape

    def window(self, start: int, stop: int) -> Rows:
        return self._stored.window(start, stop)

    def read(self) -> Sparse:
        return self._stored.read()

    def for_workers(self, client: Any) -> Rows:
        return self._stored.for_workers(client)

    def __reduce__(self) -> tuple[Any, ...]:
        return _ShuffledRows, (self.source,)  # scratch goes with this process

    @cached_property
    def _stored(self) -> StoredRows:
        chosen, blocks = self.source.chosen, blocks_of(self.source.parent, self.source.parent_cuts)
        order = np.argsort(chosen, kind="stable")
        shares = np.split(order, np.searchsorted(chosen[order], self.source.parent_cuts[1:-1]))
        readers = [
            partial(_entries_in_place, block, chosen[places] - block.start, places)
            for block, places in zip(blocks, shares, strict=True)
            if len(places)
        ]
        lengths = count_lengths(blocks)[chosen]
        cuts, folder = cut_by_entries(lengths), scratch_folder()
        buckets = shuffle(readers, cuts, self.shape[1], folder / "dealt")
        rows = _BucketRows(buckets, cuts, 0, len(chosen))
        dtype = self.source.parent.window(0, 1).read().dtype
        matrix = copy_rows(rows, lengths, lengths, folder / "rows", dtype)
        (folder / "dealt").remove()
        return StoredRows(matrix, 0, len(chosen))


def _is_scattered(chosen: Array, cuts: Array, parent_cuts: Array) -> bool:
    """Return whether reading block by block would read the parent's blocks many times."""
    homes = np.searchsorted(parent_cuts, chosen, "right")
    reads = sum(len(np.unique(homes[start:stop])) for start, stop in pairwise(cuts.tolist()))
    return reads > 2 * (len(cuts) + len(parent_cuts))


@dataclass(frozen=True, eq=False)
class _PickedRows(Rows):
    """Rows chosen from a matrix in memory, where any row can be read alone."""

    parent: HeldRows
    chosen: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.chosen), self.parent.shape[1]

    def window(self, start: int, stop: int) -> Rows:
        return _PickedRows(self.parent, self.chosen[start:stop])

    def read(self) -> Sparse:
        return stack([self.parent.matrix[self.parent.start + self.chosen]], self.shape[1])

    @cached_property
    def _held(self) -> HeldRows:
        return HeldRows(self.read())

    def for_workers(self, client: Any) -> Rows:
        return self._held.for_workers(client)

    def __reduce__(self) -> tuple[Any, ...]:
        return HeldRows, (self.read(),)


def take_rows(rows: Rows, parent_cuts: Array, chosen: Array, cuts: Array) -> Rows:
    """Return the chosen rows, which will be read in the blocks between `cuts`.

    The choice passes beneath all views, so they work on fewer rows.
    """
    if isinstance(rows, ChangedRows):
        values = None if (own := rows.own_values()) is None else own[chosen]
        parent = take_rows(rows.parent, parent_cuts, chosen, cuts)
        return replace(rows, parent=parent, row_values=values, first=0)
    if isinstance(rows, HeldRows):
        return _PickedRows(rows, chosen)
    if isinstance(rows, _PickedRows):
        return _PickedRows(rows.parent, rows.chosen[chosen])
    earlier = rows.source if isinstance(rows, _ShuffledRows) else rows
    if isinstance(earlier, ChosenRows):
        found = replace(earlier, chosen=earlier.chosen[chosen])
    else:
        found = ChosenRows(rows, chosen, parent_cuts)
    return _ShuffledRows(found) if _is_scattered(found.chosen, cuts, found.parent_cuts) else found
