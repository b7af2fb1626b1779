"""Sparse rows times an inverted index, keeping only each row's best products.

A row's best are a min-heap of keys. A key holds a score above the complement of a place, so one
comparison of integers ranks by score and, among equals, puts the earlier place first.
"""

import numpy as np
from numpy import float32, int32, int64, uint32, uint64

from .._types import Array
from .jit import inline, kernel
from .spread import fetch_ahead
from .vectors import LANES, bits_of, float_of, lanes_reaching, load, lowest_bit, store, zeros

_LOW_BITS = 0xFFFFFFFF
_MAGNITUDE = 0x7FFFFFFF
#: The key of a heap's unused seats: a score of minus infinity.
VACANT = (int(float32(-np.inf).view(int32)) ^ _MAGNITUDE) << 32
#: Walking the postings again costs about as much for each as scanning this many sums.
_SUMS_PER_POSTING = 10
#: So many postings stay in a core's own cache.
_CACHED_POSTINGS = 2**17


@inline
def _sortable(bits: int32) -> int32:
    """Turn a float's bits into an integer that sorts as the float does, or back again."""
    return int32(bits ^ (int32(bits >> 31) & _MAGNITUDE))


@inline
def _score_of(key: int64) -> float32:
    return float_of(_sortable(int32(key >> 32)))


@inline
def _offer(heaps: Array, row: int, score: float32, place: int) -> float32:
    """Put a score in a row's heap if it beats the least there, and return the new least."""
    key = int64(_sortable(bits_of(score))) << 32 | (_LOW_BITS - place)
    if key > heaps[row, 0]:
        at, child, size = uint64(0), uint64(1), uint64(heaps.shape[1])
        while child < size:
            other = min(child + uint64(1), size - uint64(1))
            child += uint64(heaps[row, other] < heaps[row, child])
            if heaps[row, child] >= key:
                break
            heaps[row, at] = heaps[row, child]
            at, child = child, child + child + uint64(1)
        heaps[row, at] = key
    return _score_of(heaps[row, 0])


@kernel
def search_tile(
    queries: tuple[Array, Array, Array], postings: tuple[Array, Array, Array],
    sums: Array, is_begun: bool, first: int, own: Array, heaps: Array,
) -> None:  # fmt: skip
    """Offer each query's non-zero products with one tile of targets to its heap.

    `queries` and `postings` are CSR arrays, and the tile's targets have places from `first` on.
    Place own[i] is passed over. If `is_begun`, `sums` has a row of partial products for each
    query; otherwise it is one row of zeros, and is left so. Its width is in whole vectors.
    """
    indptr, columns, values = queries
    starts, targets, weights = postings
    is_far = len(starts) + len(targets) > _CACHED_POSTINGS
    for row in range(len(indptr) - 1):
        line, work = row if is_begun else 0, uint64(0)
        total, bar, itself = sums[line], _score_of(heaps[row, 0]), own[row] - first
        for at in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            value, column = values[at], uint32(columns[at])
            start, stop = uint64(starts[column]), uint64(starts[column + uint32(1)])
            work += stop - start
            if is_far:
                fetch_ahead(postings, columns, at, LANES)
            for posting in range(start, stop):
                total[uint32(targets[posting])] += value * weights[posting]
        if 0 <= itself < len(total):
            total[itself] = 0
        if is_begun or int64(work) * _SUMS_PER_POSTING > len(total):
            for lane in range(0, len(total), LANES):
                found = lanes_reaching(load(sums, line, lane), bar)
                while found:
                    target = lane + lowest_bit(found)
                    bar = _offer(heaps, row, total[target], first + target)
                    found &= found - 1
                if not is_begun:
                    store(sums, line, lane, zeros())
            continue
        for at in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            column = uint32(columns[at])
            for posting in range(uint64(starts[column]), uint64(starts[column + uint32(1)])):
                touched = uint32(targets[posting])
                score, total[touched] = total[touched], 0
                if (score >= bar) & (score != 0):
                    bar = _offer(heaps, row, score, first + touched)


@kernel
def offer_rows(indptr: Array, places: Array, scores: Array, heaps: Array) -> None:
    """Offer the entries of each CSR row to its heap."""
    for row in range(len(indptr) - 1):
        for at in range(indptr[row], indptr[row + 1]):
            _offer(heaps, row, scores[at], places[at])


@kernel
def entries_of_heaps(heaps: Array) -> tuple[Array, Array, Array]:
    """Return what the heaps hold as CSR values, indices and offsets. Rows are in no order."""
    scores, places = np.empty(heaps.size, float32), np.empty(heaps.size, int32)
    indptr, count = np.zeros(len(heaps) + 1, int64), 0
    for row in range(len(heaps)):
        for key in heaps[row]:
            scores[count], places[count] = _score_of(key), _LOW_BITS - (key & _LOW_BITS)
            count += key != VACANT
        indptr[row + 1] = count
    return scores[:count], places[:count], indptr


@kernel
def split_off(rows: tuple[Array, Array, Array], places: Array, panel: Array) -> tuple[Array, ...]:
    """Write the entries of columns with a place into a panel of the rows' transpose.

    Return the others as CSR offsets, indices and values. A place of -1 is none.
    """
    indptr, columns, values = rows
    offsets, kept, rest = np.zeros_like(indptr), np.empty_like(columns), np.empty_like(values)
    count = 0
    for row in range(len(indptr) - 1):
        number, lane = divmod(row, panel.shape[2])
        if not lane:
            panel[number] = 0
        for at in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            place = places[uint32(columns[at])]
            if place >= 0:
                panel[number, uint32(place), lane] = values[at]
            else:
                kept[count], rest[count] = columns[at], values[at]
                count += 1
        offsets[row + 1] = count
    return offsets, kept, rest


@kernel
def first_kept(rows: Array, originals: Array, size: int) -> Array:
    """Mark each row's first link to an earlier row that has no marked link. `rows` rise."""
    is_dropped, marks = np.zeros(size, np.bool_), np.zeros(len(rows), np.bool_)
    for at in range(len(rows)):
        if not (is_dropped[rows[at]] or is_dropped[originals[at]]):
            is_dropped[rows[at]] = marks[at] = True
    return marks
