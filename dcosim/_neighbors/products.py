"""`Products`: the table X S Xᵀ, which is searched but never held."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from .._kernels.spread import self_products, spread_rows
from .._matrix.matrix import BlockMatrix
from .._matrix.profile import block_memory, row_sums
from .._matrix.rows import Rows
from .._runtime.stage import run_stage
from .._storage.csr import make_csr
from .._types import Array, Sparse
from .exact import arrays_of


def read_inner(inner: Rows | None, size: int) -> Sparse:
    if inner is not None:
        return inner.read_single()
    return make_csr(np.ones(size, np.float32), np.arange(size), np.arange(size + 1), size)


def _diagonal(rows: Rows, inner: Rows | None) -> tuple[Array, Array]:
    block = rows.read_single()
    if inner is None:
        return row_sums(block, np.square(block.data, dtype=float)), np.diff(block.indptr)
    return self_products(arrays_of(block), arrays_of(inner.read_single()))


def _times(inner: Rows, block: Sparse, lengths: Array) -> Sparse:
    related, entries = arrays_of(inner.read_single()), int(lengths.sum())
    values, columns, indptr = spread_rows(arrays_of(block), related, block.shape[1], entries)
    return make_csr(values, columns, indptr, block.shape[1])


@dataclass(frozen=True, eq=False)
class Products:
    """The inner products of the rows X, through a sparse symmetric S that each task holds."""

    matrix: BlockMatrix
    #: S, or None for the identity.
    inner: BlockMatrix | None = None
    #: If known already: each column's number of entries in X, and each row's in X S.
    pattern: tuple[Array, Array] | None = None

    @property
    def size(self) -> int:
        return self.matrix.shape[0]

    @cached_property
    def inner_rows(self) -> Rows | None:
        return None if self.inner is None else self.inner.whole()

    @property
    def inner_memory(self) -> int:
        """What a task needs for S, which it reads in parts and joins, and for one row's sums."""
        entries = 0 if self.inner is None else self.inner.bounds.total
        return 10 * entries + 32 * self.matrix.shape[1]

    @cached_property
    def df(self) -> Array:
        return self.matrix.profile.df if self.pattern is None else self.pattern[0]

    @cached_property
    def _measured(self) -> tuple[Array, Array]:
        tasks = [
            partial(_diagonal, block.rows, self.inner_rows) for block in self.matrix.even_blocks()
        ]
        found = run_stage(None, tasks, block_memory() + self.inner_memory)
        diagonal, lengths = map(np.concatenate, zip(*found, strict=True))
        return diagonal, lengths

    @property
    def diagonal(self) -> Array:
        return self._measured[0]

    @property
    def _query_lengths(self) -> Array:
        if self.inner is None:
            return self.matrix.length_bounds
        return (self.pattern or self._measured)[1]

    @property
    def queries(self) -> BlockMatrix:
        """X S, as a view whose rows' entries are in no order."""
        if self.inner_rows is None:
            return self.matrix
        view = self.matrix.changed(partial(_times, self.inner_rows), None, self._query_lengths)
        return view.with_bounds(self._query_lengths)

    def over(self, matrix: BlockMatrix) -> Self:
        """Return the products of a matrix that has its entries in the same places."""
        return replace(self, matrix=matrix, pattern=(self.df, self._query_lengths))
