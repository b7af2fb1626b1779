"""Sparse rows times a sparse matrix S, one row at a time, so that the product is never held.

Matrices are CSR arrays: offsets, indices, values.
"""

import numpy as np
from numpy import float32, float64, int32, int64, uint32, uint64

from .._types import Array
from .jit import inline, kernel, summing_kernel
from .vectors import LANES, bits_of, prefetch

Csr = tuple[Array, Array, Array]

#: Priorities are ranked by their leading bits: eight bins for each power of two.
_BIN_SHIFT = 20
_BINS = 1 << (31 - _BIN_SHIFT)
#: How many lookups ahead a row is fetched. Its offset is fetched twice as far ahead.
_AHEAD = uint64(6)


@inline
def fetch_ahead(matrix: Csr, wanted: Array, at: uint64, length: int) -> None:
    """Start fetching so many entries of the row that comes soon after wanted[at].

    The rows of a large matrix are each a wait for memory, which costs more than their arithmetic.
    """
    indptr, columns, values = matrix
    last = uint64(len(wanted) - 1)
    prefetch(indptr, wanted[min(at + _AHEAD + _AHEAD, last)], 0)
    # Past its last row's end, `wanted` may hold anything.
    start = indptr[min(uint32(wanted[min(at + _AHEAD, last)]), uint32(len(indptr) - 1))]
    for offset in range(0, length + 1, LANES):
        prefetch(columns, start + offset, 0)
        prefetch(values, start + offset, 0)


@inline
def _spread(rows: Csr, row: int, inner: Csr, sums: Array, touched: Array) -> int64:
    """Add one row times S to `sums`, list the columns that it reaches, and return their number."""
    indptr, columns, values = rows
    starts, related, weights = inner
    count = uint64(0)
    for at in range(uint64(indptr[row]), uint64(indptr[row + 1])):
        value, column = values[at], uint32(columns[at])
        fetch_ahead(inner, columns, at, LANES)
        for link in range(uint64(starts[column]), uint64(starts[column + uint32(1)])):
            other = uint32(related[link])
            before = sums[other]
            after = float32(before + value * weights[link])
            # A sum that cancels becomes -0, which is not listed again.
            sums[other] = after if after != 0 else float32(-0.0)
            touched[count] = other
            count += uint64(bits_of(before) == 0)
    return int64(count)


@inline
def _room(width: int) -> tuple[Array, Array]:
    return np.zeros(width, float32), np.empty(width + 1, uint32)


@inline
def _dot(rows: Csr, row: int, sums: Array) -> float:
    indptr, columns, values = rows
    at, stop, one = uint64(indptr[row]), uint64(indptr[row + 1]), uint64(1)
    # Two sums hide each other's latency.
    even, odd = 0.0, 0.0
    while at + one < stop:
        even += float64(values[at]) * sums[uint32(columns[at])]
        odd += float64(values[at + one]) * sums[uint32(columns[at + one])]
        at += one + one
    if at < stop:
        even += float64(values[at]) * sums[uint32(columns[at])]
    return even + odd


@inline
def _clear(sums: Array, touched: Array, count: int) -> None:
    for at in range(count):
        sums[touched[at]] = 0


@kernel
def self_products(rows: Csr, inner: Csr) -> tuple[Array, Array]:
    """Return x S xᵀ for each row x, and the number of entries in x S."""
    sums, touched = _room(len(inner[0]) - 1)
    products, lengths = np.empty(len(rows[0]) - 1), np.empty(len(rows[0]) - 1, int32)
    for row in range(len(products)):
        lengths[row] = _spread(rows, row, inner, sums, touched)
        products[row] = _dot(rows, row, sums)
        _clear(sums, touched, lengths[row])
    return products, lengths


@kernel
def score_pairs(rows: Csr, inner: Csr, targets: Csr, first: int, pairs: Csr) -> None:
    """Set the pairs' values to x S yᵀ, where y is among `targets`, whose places begin at `first`.

    `pairs` has a row of places for each row x.
    """
    sums, touched = _room(len(inner[0]) - 1)
    indptr, places, scores = pairs
    height = len(targets[0]) - 1
    within = np.flatnonzero((places >= first) & (places < first + height))
    wanted, ends = places[within] - first, np.searchsorted(within, indptr)
    length = min(len(targets[1]) // height, 4 * LANES)
    for row in range(len(indptr) - 1):
        if ends[row] < ends[row + 1]:
            count = _spread(rows, row, inner, sums, touched)
            for at in range(uint64(ends[row]), uint64(ends[row + 1])):
                fetch_ahead(targets, wanted, at, length + LANES - 1)
                scores[within[at]] = _dot(targets, wanted[at], sums)
            _clear(sums, touched, count)


@summing_kernel
def telling_entries(
    rows: Csr, inner: Csr, merits: Array, costs: Array, budgets: Array, capacity: int
) -> Csr:
    """Return the entries of rows @ S that each row's budget pays for, by priority.

    An entry's priority is its square times its column's merit. Gives values, indices, offsets.
    """
    sums, touched = _room(len(inner[0]) - 1)
    bins, spent = np.empty(len(sums), np.uint16), np.zeros(_BINS, int64)
    values, columns = np.empty(capacity, float32), np.empty(capacity, int32)
    indptr, filled = np.zeros(len(budgets) + 1, int64), 0
    for row in range(len(budgets)):
        count, last, lowest = _spread(rows, row, inner, sums, touched), 0, _BINS
        for at in range(count):
            column = touched[at]
            rank = bits_of(sums[column] * sums[column] * merits[column]) >> _BIN_SHIFT
            bins[at], last, lowest = rank, max(last, rank), min(lowest, rank)
            spent[rank] += costs[column]
        # Whole bins are taken from the top, and then as much of the last one as there is room for.
        left, highest = budgets[row], last
        while last > lowest and spent[last] < left:
            left -= spent[last]
            last -= 1
        for at in range(count):
            column = touched[at]
            if bins[at] > last or (bins[at] == last and left > 0):
                left -= costs[column] if bins[at] == last else 0
                values[filled], columns[filled] = sums[column], column
                filled += 1
            sums[column] = 0
        spent[lowest : highest + 1] = 0
        indptr[row + 1] = filled
    return values[:filled], columns[:filled], indptr


def spread_rows(rows: Csr, inner: Csr, width: int, capacity: int) -> Csr:
    """Return rows @ S as values, indices and offsets, with each row's entries in no order.

    Only here need S not be square.
    """
    values, columns = np.empty(capacity, float32), np.empty(capacity, int32)
    indptr = np.zeros(len(rows[0]), int64)
    sums, touched = np.zeros(width, float32), np.empty(width + 1, uint32)
    _spread_rows(rows, inner, sums, touched, (indptr, columns, values))
    return values[: indptr[-1]], columns[: indptr[-1]], indptr


@kernel
def _spread_rows(rows: Csr, inner: Csr, sums: Array, touched: Array, out: Csr) -> None:
    indptr, columns, values = out
    for row in range(len(indptr) - 1):
        start, count = indptr[row], _spread(rows, row, inner, sums, touched)
        for at in range(count):
            column = touched[at]
            values[start + at], columns[start + at], sums[column] = sums[column], column, 0
        indptr[row + 1] = start + count
