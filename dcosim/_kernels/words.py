"""Counting the words of UTF-8 text, in one pass over its bytes."""

import numpy as np
from numpy import uint64

from .._types import Array
from .jit import inline, kernel

SPACE = 32
_PRIME = uint64(0x9E3779B97F4A7C15)


@inline
def _home(digest: uint64, slots: Array) -> uint64:
    return (digest >> uint64(32)) & uint64(len(slots) - 1)


@inline
def _next(slot: uint64, slots: Array) -> uint64:
    return (slot + uint64(1)) & uint64(len(slots) - 1)


@kernel
def _hash_table(digests: Array, size: int) -> Array:
    """Return an open-addressed table of the words' numbers, with -1 where it is free."""
    slots = np.full(size, -1, np.int32)
    for word in range(len(digests)):
        slot = _home(digests[word], slots)
        while slots[slot] >= 0:
            slot = _next(slot, slots)
        slots[slot] = word
    return slots


@inline
def _find(slots: Array, digests: Array, bounds: Array, letters: Array, new: int) -> uint64:
    """Return the slot of the word that equals word `new`, or the free slot where it belongs."""
    start, length = uint64(bounds[new]), uint64(bounds[new + 1] - bounds[new])
    slot = _home(digests[new], slots)
    while slots[slot] >= 0:
        word = uint64(slots[slot])
        if digests[word] == digests[new]:
            other, differing = uint64(bounds[word]), 0
            if uint64(bounds[word + uint64(1)]) - other == length:
                for k in range(length):
                    differing |= letters[other + uint64(k)] ^ letters[start + uint64(k)]
                if not differing:
                    break
        slot = _next(slot, slots)
    return slot


@kernel
def count_words(text: Array, offsets: Array, table: Array) -> tuple[Array, ...]:
    """Return the distinct words (bytes, bounds) and their counts by row (data, indices, indptr).

    Each byte is first replaced by its entry in `table`, and words are parted by `SPACE`.
    """
    size, n_rows = offsets[-1] - offsets[0], len(offsets) - 1
    # Room for the worst case costs little, for pages that are never touched take no memory.
    most = (size + n_rows) // 2 + 1
    letters, bounds = np.empty(size, np.uint8), np.empty(most + 1, np.int64)
    digests, last_entry = np.empty(most, np.uint64), np.empty(most, np.int64)
    data, indices = np.empty(most, np.float32), np.empty(most, np.int32)
    indptr, slots = np.zeros(n_rows + 1, np.int64), _hash_table(digests[:0], 1024)
    n_words = n_entries = bounds[0] = 0
    for row in range(n_rows):
        at, end = uint64(offsets[row]), uint64(offsets[row + 1])
        while at < end:
            # Each word is written as if it were new, and stays only if it is.
            stop, digest = uint64(bounds[n_words]), uint64(0)
            while at < end and table[text[at]] != SPACE:
                letters[stop] = letter = table[text[at]]
                digest = (digest + uint64(letter)) * _PRIME
                at, stop = at + uint64(1), stop + uint64(1)
            at += uint64(1)
            if stop == uint64(bounds[n_words]):
                continue
            digests[n_words], bounds[n_words + 1] = digest, stop
            slot = _find(slots, digests, bounds, letters, n_words)
            word = slots[slot]
            if word < 0:
                slots[slot] = word = n_words
                last_entry[word] = -1
                n_words += 1
                if 3 * n_words > len(slots):
                    slots = _hash_table(digests[:n_words], 4 * len(slots))
            if last_entry[word] < indptr[row]:
                last_entry[word], indices[n_entries], data[n_entries] = n_entries, word, 0
                n_entries += 1
            data[last_entry[word]] += 1
        indptr[row + 1] = n_entries
    used = letters[: bounds[n_words]]
    return used, bounds[: n_words + 1], data[:n_entries], indices[:n_entries], indptr


@kernel
def column_sums(data: Array, indices: Array, width: int) -> tuple[Array, Array]:
    """Return the number of entries in each column of counts, and their total."""
    entries, totals = np.zeros(width, np.int64), np.zeros(width, np.int64)
    for k in range(len(data)):
        entries[indices[k]] += 1
        totals[indices[k]] += np.int64(data[k])
    return entries, totals
