"""The few facts about a matrix that layouts, weights and checks rest on.

Of the rows' numbers of entries, the driver holds only an outline.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from .._kernels.rows import sum_rows
from .._runtime import settings
from .._runtime.stage import Reduction, run_stage
from .._storage.arrays import ChunkedArray
from .._storage.csr import offsets_of
from .._types import Array, Sparse
from .rows import Block, cut_by_entries

#: Up to this many rows, a block may begin at any row.
_FEW_ROWS = 2**18
#: Otherwise blocks are made of steps, which have at most so many rows and about so many entries.
_STEP_ROWS, _STEP_ENTRIES = 256, 2**15


def block_memory() -> int:
    """Return the bytes that a task needs to read one block of rows through its views."""
    return 40 * settings.block_entries()


def row_sums(block: Sparse, values: Array | None = None) -> Array:
    """Return each row's sum of `values`, by default its own, in double precision."""
    return sum_rows(block.indptr, block.data if values is None else values)


def position_of(block: Sparse, entry: int) -> tuple[int, int]:
    """Return the row and column of the block's entry with this number."""
    return int(np.searchsorted(block.indptr, entry, "right")) - 1, int(block.indices[entry])


@dataclass(frozen=True, eq=False)
class Profile:
    n_rows: int
    #: The rising numbers of the rows with no entries.
    empty_rows: Array
    #: For each column, the number of rows that use it, and its sum.
    df: Array
    column_totals: Array
    #: The row and column of the first negative value, if there is one.
    first_negative: tuple[int, int] | None
    #: Given by the matrix that this describes.
    find_row_lengths: Callable[[], Array] | None = None

    @classmethod
    def of(cls, block: Sparse, first_row: int = 0) -> Self:
        negative = None
        if block.nnz and block.data.min() < 0:
            row, column = position_of(block, int(np.argmax(block.data < 0)))
            negative = (first_row + row, column)
        columns, width = block.indices.astype(np.intp), block.shape[1]
        return cls(
            block.shape[0],
            first_row + np.flatnonzero(np.diff(block.indptr) == 0),
            np.bincount(columns, minlength=width),
            np.bincount(columns, block.data, minlength=width).astype(np.float64),
            negative,
        )

    @cached_property
    def row_lengths(self) -> Array:
        """Each row's number of entries. It takes memory for each row, and may take a pass."""
        assert self.find_row_lengths is not None
        return self.find_row_lengths()

    @property
    def n_filled_rows(self) -> int:
        return self.n_rows - len(self.empty_rows)

    @property
    def n_filled_columns(self) -> int:
        return int(np.count_nonzero(self.df))

    def filled_rows(self, ranks: Array) -> Array:
        """Return the numbers of the rows that have these ranks among those with entries."""
        filled_before = self.empty_rows - np.arange(len(self.empty_rows))
        return ranks + np.searchsorted(filled_before, ranks, "right")

    def followed_by(self, below: "Profile") -> "Profile":
        return Profile(
            self.n_rows + below.n_rows,
            np.append(self.empty_rows, below.empty_rows),
            self.df + below.df,
            self.column_totals + below.column_totals,
            self.first_negative or below.first_negative,
        )


def _profile_block(block: Block) -> Profile:
    return Profile.of(block.rows.read(), block.start)


def take_profile(blocks: list[Block]) -> Profile:
    job = Reduction([partial(_profile_block, block) for block in blocks], Profile.followed_by)
    return run_stage("Counting" if len(blocks) > 8 else None, [job], block_memory())[0]


def _lengths_in(block: Block) -> Array:
    return np.diff(block.rows.read().indptr).astype(np.int32)


def count_lengths(blocks: list[Block]) -> Array:
    tasks = [partial(_lengths_in, block) for block in blocks]
    return np.concatenate(run_stage(None, tasks, block_memory()))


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
        """Summarise a stored matrix's row lengths, reading its offsets a part at a time."""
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
