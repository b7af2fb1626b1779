"""Where a matrix's rows come from. A view wraps other rows and copies nothing."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse

from .._runtime import cluster, settings
from .._runtime.run import scratch_folder
from .._storage.arrays import ChunkedArray
from .._storage.csr import StoredCSR, make_csr, offsets_of
from .._storage.folders import Folder
from .._storage.scratch import read_block
from .._types import Array, Sparse

#: A task for less than this part of a block would cost more than it saves.
_SMALLEST_SHARE = 16
#: The clients' workers that are known to see each stored matrix, or every pass would ask them.
_SEEN_BY: weakref.WeakKeyDictionary[Folder, set[tuple[str, str]]] = weakref.WeakKeyDictionary()


def cut_by_entries(
    lengths: Array, entries: int | None = None, most_rows: int | None = None
) -> Array:
    """Return the borders of blocks that hold about as many non-zeros each, `entries` at most."""
    entries = entries or settings.block_entries()
    most_rows = most_rows or 32 * settings.block_size()
    offsets = offsets_of(lengths)
    total = int(offsets[-1])
    share = -(-total // max(1, -(-total // entries)))
    cuts = [0]
    while cuts[-1] < len(lengths):
        stop = int(np.searchsorted(offsets, offsets[cuts[-1]] + max(share, 1)))
        cuts.append(min(stop, cuts[-1] + most_rows, len(lengths)))
    return np.array(cuts)


def even_share(total: int, most: int | None = None) -> int:
    """Return a block size in non-zeros, up to `most`, that gives all threads equal work.

    It follows the threads, so it is only for work whose result does not depend on the blocks.
    """
    most, threads = most or settings.block_entries(), cluster.parallel_tasks()
    count = threads * max(1, -(-total // (most * threads)))
    return min(most, max(-(-total // count), settings.block_entries() // _SMALLEST_SHARE))


def even_cuts(lengths: Array, most: int | None = None) -> Array:
    """Return the borders of blocks of an `even_share` each."""
    return cut_by_entries(lengths, even_share(int(lengths.sum()), most), len(lengths))


def stack(blocks: list[Sparse], n_columns: int) -> Sparse:
    if not blocks:
        return scipy.sparse.csr_array((0, n_columns), dtype=np.float32)
    whole = blocks[0] if len(blocks) == 1 else scipy.sparse.vstack(blocks, format="csr")
    return make_csr(whole.data, whole.indices, whole.indptr, n_columns)


def slice_rows(matrix: Sparse, start: int, stop: int) -> Sparse:
    indptr = matrix.indptr[start : stop + 1]
    entries = slice(indptr[0], indptr[-1])
    return make_csr(
        matrix.data[entries], matrix.indices[entries], indptr - indptr[0], matrix.shape[1]
    )


def _check_workers_see(client: Any, folder: Folder) -> None:
    present = {(client.id, address) for address in cluster.workers(client)}
    if present <= _SEEN_BY.get(folder, set()):
        return
    cluster.check_versions(client)
    cluster.check_visible(client, str(folder), partial(folder.exists, "zarr.json"))
    _SEEN_BY[folder] = present


class Rows(ABC):
    """Rows of a sparse matrix, with sorted indices and no stored zeros."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @abstractmethod
    def window(self, start: int, stop: int) -> "Rows":
        """Return some of the rows, as an object small enough to send to a task."""

    @abstractmethod
    def read(self) -> Sparse:
        """Return all of the rows. They may share memory with their source: do not change them."""

    def for_workers(self, client: Any) -> "Rows":
        """Return the same rows, where a cluster's workers can read them."""
        return self

    def read_single(self) -> Sparse:
        """Return all of the rows, in the single precision that the kernels use."""
        block = self.read()
        data = block.data.astype(np.float32, copy=False)
        return make_csr(data, block.indices, block.indptr, block.shape[1])


@dataclass(frozen=True, eq=False)
class StoredRows(Rows):
    matrix: StoredCSR
    start: int
    stop: int
    #: Raises if the store no longer holds what it did when it was opened.
    check: Callable[[], None] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.stop - self.start, self.matrix.shape[1]

    def window(self, start: int, stop: int) -> Rows:
        return replace(self, start=self.start + start, stop=self.start + stop)

    def read(self) -> Sparse:
        if self.check is not None:
            self.check()
        return self.matrix.read(self.start, self.stop)

    def for_workers(self, client: Any) -> Rows:
        folder = self.matrix.folder
        if not folder.is_shared:
            return HeldRows(self.read()).for_workers(client)
        _check_workers_see(client, folder)
        return self


@dataclass(frozen=True, eq=False)
class HeldRows(Rows):
    """Rows in this process's memory."""

    matrix: Sparse
    start: int = 0
    stop: int | None = None

    @property
    def _end(self) -> int:
        return self.matrix.shape[0] if self.stop is None else self.stop

    @property
    def shape(self) -> tuple[int, int]:
        return self._end - self.start, self.matrix.shape[1]

    def window(self, start: int, stop: int) -> Rows:
        return HeldRows(self.matrix, self.start + start, self.start + stop)

    def read(self) -> Sparse:
        return slice_rows(self.matrix, self.start, self._end)

    @cached_property
    def _spilled(self) -> StoredRows:
        return StoredRows(StoredCSR.of(scratch_folder(), self.read()), 0, self.shape[0])

    def for_workers(self, client: Any) -> Rows:
        return self._spilled.for_workers(client)

    def __reduce__(self) -> tuple[Any, ...]:
        return HeldRows, (self.read(),)


@dataclass(frozen=True, eq=False)
class DenseRows(Rows):
    """Rows of a dense array, in memory or in a store."""

    array: Array | ChunkedArray
    start: int
    stop: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.stop - self.start, self.array.shape[1]

    def window(self, start: int, stop: int) -> Rows:
        return replace(self, start=self.start + start, stop=self.start + stop)

    def read(self) -> Sparse:
        values = np.ascontiguousarray(self.array[self.start : self.stop], np.float32)
        height, width = values.shape
        indices = np.tile(np.arange(width, dtype=np.int32), height)
        block = make_csr(values.reshape(-1), indices, width * np.arange(height + 1), width)
        if not values.all():
            block.data = block.data.copy()
            block.eliminate_zeros()
        return block

    @cached_property
    def _spilled(self) -> "DenseRows":
        array = ChunkedArray.of(scratch_folder(), self.array[self.start : self.stop])
        return DenseRows(array, 0, len(array))

    def for_workers(self, client: Any) -> Rows:
        if not isinstance(self.array, ChunkedArray) or not self.array.folder.is_shared:
            return self._spilled.for_workers(client)
        _check_workers_see(client, self.array.folder)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self.array, ChunkedArray):
            return DenseRows, (self.array, self.start, self.stop)
        return DenseRows, (self.array[self.start : self.stop], 0, self.shape[0])


@dataclass(frozen=True, eq=False)
class CachedRows(Rows):
    """Rows that were worked out once and left in a run's folder, one file for each block."""

    folder: Folder
    cuts: Array
    n_columns: int
    start: int
    stop: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.stop - self.start, self.n_columns

    def window(self, start: int, stop: int) -> Rows:
        return replace(self, start=self.start + start, stop=self.start + stop)

    def read(self) -> Sparse:
        parts = [
            slice_rows(
                read_block(self.folder, str(number)),
                max(self.start, low) - low,
                min(self.stop, high) - low,
            )
            for number, (low, high) in enumerate(pairwise(self.cuts.tolist()))
            if low < self.stop and high > self.start
        ]
        return stack(parts, self.n_columns)


@dataclass(frozen=True, eq=False)
class ChosenRows(Rows):
    """Some rows of a parent that is read in blocks."""

    parent: Rows
    chosen: Array
    #: Borders of the parent's blocks; no more than one of them is in memory at a time.
    parent_cuts: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.chosen), self.parent.shape[1]

    def window(self, start: int, stop: int) -> Rows:
        chosen = self.chosen[start:stop]
        low, high = (int(chosen.min()), int(chosen.max()) + 1) if len(chosen) else (0, 0)
        cuts = np.unique(self.parent_cuts.clip(low, high)) - low
        return ChosenRows(self.parent.window(low, high), chosen - low, cuts)

    def read(self) -> Sparse:
        order = np.argsort(self.chosen, kind="stable")
        rising = self.chosen[order]
        runs = np.split(rising, np.searchsorted(rising, self.parent_cuts[1:-1]))
        parts = [
            self.parent.window(int(run[0]), int(run[-1]) + 1).read()[run - run[0]]
            for run in runs
            if len(run)
        ]
        block = stack(parts, self.shape[1])
        if np.array_equal(rising, self.chosen):
            return block
        return stack([block[np.argsort(order)]], self.shape[1])

    def for_workers(self, client: Any) -> Rows:
        return replace(self, parent=self.parent.for_workers(client))


@dataclass(frozen=True, eq=False)
class ChangedRows(Rows):
    """Rows put through a function, which gets a block and its share of `row_values`, if any."""

    parent: Rows
    change: Callable[..., Sparse]
    n_columns: int
    row_values: Array | ChunkedArray | None = None
    #: Where the first row's value lies, if the values are stored.
    first: int = 0

    @property
    def shape(self) -> tuple[int, int]:
        return self.parent.shape[0], self.n_columns

    def own_values(self) -> Array | None:
        stop = self.first + self.shape[0]
        return None if self.row_values is None else self.row_values[self.first : stop]

    def window(self, start: int, stop: int) -> Rows:
        parent = self.parent.window(start, stop)
        if isinstance(self.row_values, np.ndarray):
            return replace(self, parent=parent, row_values=self.row_values[start:stop])
        return replace(self, parent=parent, first=self.first + start)

    def read(self) -> Sparse:
        extra = () if self.row_values is None else (self.own_values(),)
        return stack([self.change(self.parent.read(), *extra)], self.n_columns)

    @cached_property
    def _spilled_values(self) -> Array | ChunkedArray | None:
        most = 32 * settings.block_size()
        if not isinstance(self.row_values, np.ndarray) or len(self.row_values) <= most:
            return self.row_values
        return ChunkedArray.of(scratch_folder(), self.row_values, chunks=(most,))

    def for_workers(self, client: Any) -> Rows:
        parent = self.parent.for_workers(client)
        return replace(self, parent=parent, row_values=self._spilled_values)


@dataclass(frozen=True)
class Block:
    """A run of consecutive rows: what one task reads at a time."""

    start: int
    stop: int
    rows: Rows


def blocks_of(rows: Rows, cuts: Array) -> list[Block]:
    if (client := cluster.active_client()) is not None:
        rows = rows.for_workers(client)
    return [Block(low, high, rows.window(low, high)) for low, high in pairwise(cuts.tolist())]
