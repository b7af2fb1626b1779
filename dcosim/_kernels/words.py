"""Counting the words of UTF-8 text, in one pass over its bytes."""

import numpy as np
from numpy import uint64

from .._types import Array
from .jit import kernel

SPACE = 32
#: A word's record in the hash table: its bytes folded into eight, their number, the next word in
#: its bucket, and one more than the place of its latest count. Together they share a cache line.
_KEY, _LENGTH, _NEXT, _ENTRY = range(4)
_ONE, _MIXER = uint64(1), uint64(0x9E3779B97F4A7C15)


@kernel
def _are_equal(letters: Array, first: uint64, second: uint64, length: uint64) -> bool:
    differing = 0
    for k in range(length):
        differing |= letters[first + uint64(k)] ^ letters[second + uint64(k)]
    return differing == 0


@kernel
def count_words(text: Array, offsets: Array, table: Array) -> tuple[Array, ...]:
    """Return the distinct words (bytes, bounds) and their counts by row (data, indices, indptr).

    Each byte is first replaced by its entry in `table`, and words are parted by `SPACE`.
    """
    size, n_rows = offsets[-1] - offsets[0], len(offsets) - 1
    # Room for the worst case costs little, for pages that are never touched take no memory.
    most = (size + n_rows) // 2 + 1
    letters, bounds = np.empty(size, np.uint8), np.empty(most + 2, np.uint64)
    data, indices = np.empty(most, np.float32), np.empty(most, np.int32)
    indptr, records = np.zeros(n_rows + 1, np.int64), np.empty((most + 1, 4), np.uint64)
    bits = int(np.log2(size // 32 + 2))
    buckets, shift = np.zeros(1 << bits, np.uint32), uint64(64 - bits)
    # Words are numbered from 1, so that 0 can end a bucket's chain.
    n_words = n_entries = used = bounds[1] = uint64(0)
    for row in range(n_rows):
        at, end, first_entry = uint64(offsets[row]), uint64(offsets[row + 1]), n_entries
        while at < end:
            # Each word is written as if it were new, and stays only if it is.
            key = length = uint64(0)
            while at < end:
                letter, at = table[text[at]], at + _ONE
                if letter != SPACE:
                    letters[used + length], length = letter, length + _ONE
                    key = (key << uint64(8)) + uint64(letter) + (key >> uint64(56)) * _MIXER
                elif length:
                    break
            if not length:
                break
            bucket = (key * _MIXER) >> shift
            word = uint64(buckets[bucket])
            while word:
                is_alike = records[word, _KEY] == key and records[word, _LENGTH] == length
                if is_alike and (length <= 8 or _are_equal(letters, bounds[word], used, length)):
                    break
                word = uint64(records[word, _NEXT])
            if not word:
                word = n_words = n_words + _ONE
                records[word, _KEY], records[word, _LENGTH] = key, length
                records[word, _NEXT], records[word, _ENTRY] = buckets[bucket], 0
                buckets[bucket] = word
                bounds[word + _ONE] = used = used + length
            if records[word, _ENTRY] <= first_entry:
                indices[n_entries], data[n_entries] = word - _ONE, 0
                records[word, _ENTRY] = n_entries = n_entries + _ONE
            data[records[word, _ENTRY] - _ONE] += 1
        indptr[row + 1] = n_entries
    ends = bounds[1 : np.int64(n_words) + 2]
    return letters[:used], ends, data[:n_entries], indices[:n_entries], indptr


@kernel
def column_sums(data: Array, indices: Array, width: int) -> tuple[Array, Array]:
    """Return the number of entries in each column of counts, and their total."""
    entries, totals = np.zeros(width, np.int64), np.zeros(width, np.int64)
    for k in range(len(data)):
        entries[indices[k]] += 1
        totals[indices[k]] += np.int64(data[k])
    return entries, totals
