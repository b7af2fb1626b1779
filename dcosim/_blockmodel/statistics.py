"""Sums over slices, in fixed point. They are exact, so the slices may be shared out at will."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._kernels.cluster_sums import add_members, add_table, as_floats, count_members
from .._kernels.product import empty, transposed_times
from .._matrix.matrix import BlockMatrix
from .._types import Array, Sparse

#: Beside adding one entry to one cluster's sum: the dense kernel's cost for an entry and a
#: cluster, and for a cell of its table.
_DENSE_ENTRY_COST, _DENSE_CELL_COST = 0.08, 0.5
#: No row's entropy reaches this.
_MOST_NATS = 32


def _scale_for(bound: float) -> float:
    """Return a power of two by which no sum up to the bound overflows 64 bits."""
    return math.ldexp(1, 61 - math.frexp(bound)[1])


def _added(first: Array, second: Array, *others: Array) -> Array:
    total = first + second
    for each in others:
        total += each
    return total


@dataclass(frozen=True)
class Scales:
    """The units that make 1: of a column's sum, of a number of rows, and of a mass."""

    sums: float
    rows: float
    masses: float

    @classmethod
    def of(cls, matrix: BlockMatrix, factor: float) -> Self:
        """Choose them for the matrix times `factor`. Signed values must lie between -1 and 1."""
        n_rows, totals = matrix.shape[0], factor * matrix.profile.column_totals
        bounds = max(n_rows, totals.max()), _MOST_NATS * n_rows, max(matrix.nnz, totals.sum())
        return cls(*map(_scale_for, bounds))

    @property
    def tallies(self) -> Array:
        return np.array([[self.rows], [self.masses], [self.rows]])


@dataclass(frozen=True)
class Statistics:
    """For each start of a team."""

    #: T, as starts × clusters × columns.
    sums: Array
    #: Starts × 3 × clusters: z, a, and how many rows score the cluster highest.
    tallies: Array
    entropies: Array
    scales: Scales

    @classmethod
    def zeros(cls, n_starts: int, n_clusters: int, n_columns: int, scales: Scales) -> Self:
        shapes = (n_starts, n_clusters, n_columns), (n_starts, 3, n_clusters), n_starts
        sums, tallies, entropies = (np.zeros(shape, np.int64) for shape in shapes)
        return cls(sums, tallies, entropies, scales)

    @property
    def _arrays(self) -> tuple[Array, Array, Array]:
        return self.sums, self.tallies, self.entropies

    def plus(self, *others: "Statistics") -> "Statistics":
        sums, tallies, entropies = map(_added, self._arrays, *(each._arrays for each in others))
        return Statistics(sums, tallies, entropies, self.scales)

    def take_in(self, block: Sparse, memberships: Array, tallies: Array, entropies: Array) -> None:
        """Add some rows, given their memberships as starts × clusters × rows."""
        self.tallies[:] += np.rint(tallies * self.scales.tallies).astype(np.int64)
        self.entropies[:] += np.rint(entropies * self.scales.rows).astype(np.int64)
        (n_rows, n_columns), scale = block.shape, np.float32(self.scales.sums)
        cost_of_cluster = _DENSE_ENTRY_COST * block.nnz + _DENSE_CELL_COST * n_columns
        unsure = []
        for start, shares in enumerate(memberships):
            if count_members(shares) * block.nnz > len(shares) * cost_of_cluster * n_rows:
                unsure.append(start)
            else:
                arrays = block.indptr, block.indices, block.data
                add_members(arrays, shares, scale, self.sums[start])
        if unsure:
            shares = memberships if len(unsure) == len(memberships) else memberships[unsure]
            tables = np.split(transposed_times(block, shares.reshape(-1, n_rows)), len(unsure))
            for start, table in zip(unsure, tables, strict=True):
                add_table(table, scale, self.sums[start])

    def of_start(self, start: int) -> tuple[Array, Array, float]:
        """Return one start's sums, tallies and entropy as floats."""
        sums = empty(*self.sums.shape[1:])
        as_floats(self.sums[start], self.scales.sums, sums)
        entropy = float(self.entropies[start] / self.scales.rows)
        return sums, self.tallies[start] / self.scales.tallies, entropy
