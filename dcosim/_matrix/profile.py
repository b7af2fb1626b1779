"""The few facts about a matrix that layouts, weights and checks rest on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from .._kernels.rows import sum_rows
from .._runtime import settings
from .._runtime.stage import Reduction, run_stage
from .._types import Array, Sparse
from .rows import Block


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
