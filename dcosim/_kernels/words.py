"""Counting the words of UTF-8 text, without the GIL."""

import numpy as np
from numpy import uint64

from .._types import Array
from .jit import helper, kernel

SPACE = 32
#: A word's record in the hash table: its hash, its length, the next word in its bucket, and one
#: more than the place of its latest count. They share a cache line.
_KEY, _LENGTH, _NEXT, _ENTRY = range(4)
_ONE, _EIGHT, _HALF, _MIXER = uint64(1), uint64(8), uint64(32), uint64(0x9E3779B97F4A7C15)


@helper
def _find_edges(text: Array, table: Array, letters: Array, edges: Array) -> np.int64:
    """Translate the text into `letters`, and write where its words begin and end, in turn.

    Nothing here branches, for a processor cannot guess where a word will end.
    """
    n_edges, was_in_word = uint64(0), False
    for at in range(uint64(len(text))):
        letters[at] = letter = table[text[at]]
        edges[n_edges] = at
        n_edges += uint64((letter != SPACE) != was_in_word)
        was_in_word = letter != SPACE
    edges[n_edges] = len(text)
    return (np.int64(n_edges) + 1) // 2


@helper
def _eight_at(letters: Array, at: uint64, count: uint64) -> uint64:
    """Return the first `count` bytes from here, 1 to 8, as a number. LLVM makes it one load."""
    value = uint64(0)
    for k in range(8):
        value |= uint64(letters[at + uint64(k)]) << uint64(8 * k)
    return value << (_EIGHT * (_EIGHT - count))


@helper
def _key_of(letters: Array, at: uint64, length: uint64) -> uint64:
    """Return a hash of a word. Among words of one length up to 8, no two share it."""
    key = uint64(0)
    while length > _EIGHT:
        key = (key ^ _eight_at(letters, at, _EIGHT)) * _MIXER
        key, at, length = key ^ (key >> _HALF), at + _EIGHT, length - _EIGHT
    key ^= _eight_at(letters, at, length)
    return (key ^ (key >> _HALF)) * _MIXER


@helper
def _are_equal(first: Array, at: uint64, second: Array, other: uint64, length: uint64) -> bool:
    """Compare two words of 8 bytes or more."""
    last = length - _EIGHT
    differing = _eight_at(first, at + last, _EIGHT) ^ _eight_at(second, other + last, _EIGHT)
    for k in range(uint64(0), last, _EIGHT):
        differing |= _eight_at(first, at + k, _EIGHT) ^ _eight_at(second, other + k, _EIGHT)
    return differing == 0


@helper
def _enter(records: Array, buckets: Array, bucket: uint64, last: uint64, word: uint64) -> None:
    """Put a new word last in its bucket's chain, for the common words tend to come first."""
    records[word, _NEXT] = records[word, _ENTRY] = 0
    if last:
        records[last, _NEXT] = word
    else:
        buckets[bucket] = word


def count_words(text: Array, offsets: Array, table: Array) -> tuple[Array, ...]:
    """Return the distinct words (bytes, bounds) and their counts by row (data, indices, indptr).

    Each byte is first replaced by its entry in `table`, and words are parted by `SPACE`.
    """
    size, n_rows = int(offsets[-1] - offsets[0]), len(offsets) - 1
    # Room for the worst case costs little, for pages that are never touched take no memory.
    most, longest = (size + n_rows) // 2 + 2, np.diff(offsets).max(initial=0)
    letters, edges = np.empty(longest + 8, np.uint8), np.empty(longest + 2, np.uint32)
    words, bounds = np.empty(size, np.uint8), np.empty(most, np.uint64)
    data, indices = np.empty(most, np.float32), np.empty(most, np.int32)
    indptr, records = np.zeros(n_rows + 1, np.int64), np.empty((most, 4), np.uint64)
    bits = int(np.log2(size // 16 + 2))
    buckets, shift = np.zeros(1 << bits, np.uint32), uint64(64 - bits)
    found = words, bounds, data, indices, indptr
    n_words = _count(text, offsets, table, (letters, edges, records, buckets), shift, found)
    ends, n_entries = bounds[1 : n_words + 2], indptr[-1]
    return words[: ends[-1]], ends, data[:n_entries], indices[:n_entries], indptr


@kernel
def _count(
    text: Array, offsets: Array, table: Array, scratch: tuple[Array, ...], shift: uint64,
    found: tuple[Array, ...],
) -> uint64:  # fmt: skip
    """Fill `found` as `count_words` returns it, and return the number of distinct words."""
    letters, edges, records, buckets = scratch
    words, bounds, data, indices, indptr = found
    # Words are numbered from 1, so that 0 can end a bucket's chain.
    n_words = n_entries = used = bounds[1] = uint64(0)
    for row in range(len(offsets) - 1):
        first_entry = n_entries
        for k in range(_find_edges(text[offsets[row] : offsets[row + 1]], table, letters, edges)):
            at, length = uint64(edges[2 * k]), uint64(edges[2 * k + 1] - edges[2 * k])
            key = _key_of(letters, at, length)
            word, previous = uint64(buckets[key >> shift]), uint64(0)
            while word:
                is_alike = records[word, _KEY] == key and records[word, _LENGTH] == length
                if is_alike and (
                    length <= 8 or _are_equal(letters, at, words, bounds[word], length)
                ):
                    break
                word, previous = uint64(records[word, _NEXT]), word
            if not word:
                word = n_words = n_words + _ONE
                _enter(records, buckets, key >> shift, previous, word)
                records[word, _KEY], records[word, _LENGTH] = key, length
                for j in range(length):
                    words[used + j] = letters[at + j]
                bounds[word + _ONE] = used = used + length
            # The next entry is made ready, and is taken only if the word is new to this row.
            is_new = records[word, _ENTRY] <= first_entry
            indices[n_entries], data[n_entries] = word - _ONE, 0
            n_entries += uint64(is_new)
            records[word, _ENTRY] = entry = n_entries if is_new else records[word, _ENTRY]
            data[entry - _ONE] += 1
        indptr[row + 1] = n_entries
    return n_words


@kernel
def column_sums(data: Array, indices: Array, width: int) -> tuple[Array, Array]:
    """Return the number of entries in each column of counts, and their total."""
    entries, totals = np.zeros(width, np.int64), np.zeros(width, np.int64)
    for k in range(len(data)):
        entries[indices[k]] += 1
        totals[indices[k]] += np.int64(data[k])
    return entries, totals
