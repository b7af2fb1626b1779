"""The rows' numbers of entries, of which the driver holds only an outline."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from .._runtime import settings
from .._storage.arrays import ChunkedArray
from .._storage.csr import offsets_of
from .._types import Array
from .rows import cut_by_entries

#: Up to this many rows, a block may begin at any row.
_FEW_ROWS = 2**18
#: Otherwise blocks are made of steps, which have at most so many rows and about so many entries.
_STEP_ROWS, _STEP_ENTRIES = 256, 2**15


def _step(n_rows: int, entries: int) -> int:
    if n_rows <= _FEW_ROWS:
        return 1
    most = int(np.clip(_STEP_ENTRIES * n_rows // max(entries, 1), 1, _STEP_ROWS))
    return 1 << (most.bit_length() - 1)


def _sums_of_steps(lengths: Array, step: int) -> Array:
    if step == 1:
        return lengths
    return np.add.reduceat(lengths, np.arange(0, len(lengths), step), dtype=np.int64)


def _between(offsets: ChunkedArray, start: int, stop: int) -> Array:
    return np.diff(offsets[start : stop + 1]).astype(np.int32)


def _stored(offsets: ChunkedArray, rows: Array | None = None) -> Array:
    if rows is None:
        return _between(offsets, 0, len(offsets) - 1)
    return np.subtract(*np.split(offsets[np.append(rows + 1, rows)], 2)).astype(np.int32)


def _held(lengths: Array, rows: Array | None = None) -> Array:
    return lengths if rows is None else lengths[rows]


def _equal(n_rows: int, length: int, rows: Array | None = None) -> Array:
    return np.broadcast_to(length, n_rows if rows is None else len(rows))


def _widened(lengths: "Lengths", extra: int, rows: Array | None = None) -> Array:
    return lengths.read(rows) + extra


@dataclass(frozen=True, eq=False)
class Lengths:
    n_rows: int
    #: The entries in each run of `step` rows.
    step: int
    sums: Array
    #: The rising numbers of the rows that have none.
    empty_rows: Array
    #: Gives the lengths of some rows, or by default of all.
    read: Callable[..., Array]

    @classmethod
    def of(cls, lengths: Array) -> Self:
        step, empty = _step(len(lengths), int(lengths.sum())), np.flatnonzero(lengths == 0)
        sums = _sums_of_steps(lengths, step)
        return cls(len(lengths), step, sums, empty, partial(_held, lengths))

    @classmethod
    def equal(cls, n_rows: int, length: int) -> Self:
        step = _step(n_rows, n_rows * length)
        sums = length * np.diff(np.arange(0, n_rows, step), append=n_rows)
        empty = np.arange(0 if length else n_rows)
        return cls(n_rows, step, sums, empty, partial(_equal, n_rows, length))

    @classmethod
    def between(cls, offsets: ChunkedArray) -> Self:
        """Outline a stored matrix's rows, reading its offsets a part at a time."""
        n_rows, part = len(offsets) - 1, 4 * _FEW_ROWS
        if n_rows <= _FEW_ROWS:
            return cls.of(_between(offsets, 0, n_rows))
        step, sums, empty = _step(n_rows, int(offsets[n_rows:][0])), [], []
        for start in range(0, n_rows, part):
            lengths = _between(offsets, start, start + part)
            sums.append(_sums_of_steps(lengths, step))
            empty.append(start + np.flatnonzero(lengths == 0))
        read = partial(_stored, offsets)
        return cls(n_rows, step, np.concatenate(sums), np.concatenate(empty), read)

    @cached_property
    def each(self) -> Array:
        """Every row's length. Unlike the rest, it takes memory for each row."""
        return self.read()

    @cached_property
    def total(self) -> int:
        return int(self.sums.sum())

    def before(self, rows: Array) -> Array:
        """Return about how many entries lie before each of these rows."""
        return np.interp(rows / self.step, np.arange(len(self.sums) + 1), offsets_of(self.sums))

    def plus(self, extra: int) -> Self:
        """Return the lengths of rows that have so many more entries each."""
        heights = np.diff(np.arange(0, self.n_rows, self.step), append=self.n_rows)
        sums, empty = self.sums + extra * heights, self.empty_rows[: 0 if extra else None]
        return replace(self, sums=sums, empty_rows=empty, read=partial(_widened, self, extra))

    def cuts(self, entries: int | None = None, most_rows: int | None = None) -> Array:
        """Return the borders of blocks, as `cut_by_entries` does."""
        most_rows = most_rows or 32 * settings.block_size()
        if most_rows < self.step:
            return cut_by_entries(self.each, entries, most_rows)
        steps = cut_by_entries(self.sums, entries, -(-most_rows // self.step))
        return np.minimum(steps * self.step, self.n_rows)
