"""Arrow arrays of strings: cutting them up, changing them in Python, and counting their parts."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._kernels.words import count_words
from .._storage.csr import make_csr, offsets_of
from .._types import Array, Sparse

STRING = pa.large_string()
STRINGS = pa.large_list(STRING)
#: Python's strings are ten times the size of Arrow's, so it gets this many bytes at a time.
_PYTHON_BYTES = 2**19


def cut_by_bytes(strings: pa.Array, most: int) -> list[slice]:
    """Return runs of strings that hold about this many bytes at most; at least one run."""
    ends = np.cumsum(pc.binary_length(strings).fill_null(0).to_numpy())
    cuts = np.flatnonzero(np.diff(ends // most)) + 1
    return [slice(*span) for span in pairwise([0, *cuts.tolist(), len(strings)])]


def in_python(
    strings: pa.Array, change: Callable[[list[str]], Any], kind: pa.DataType = STRING
) -> pa.Array:
    """Return what `change` makes of the strings, which it is given a list at a time."""
    runs = cut_by_bytes(strings, _PYTHON_BYTES)
    return pa.concat_arrays([pa.array(change(strings[run].to_pylist()), kind) for run in runs])


def as_mask(flags: pa.Array) -> Array:
    """Return Arrow's booleans as NumPy's."""
    return flags.to_numpy(zero_copy_only=False)


def ones_at(codes: Array, offsets: Array, width: int) -> Sparse:
    """Return rows of ones at these codes, with repeats not yet summed."""
    return make_csr(np.ones(len(codes), np.float32), codes, offsets, width)


def count_lists(lists: pa.Array) -> tuple[pa.Array, Sparse]:
    """Return the distinct strings of these lists, and the lists × strings counts."""
    encoded = pc.dictionary_encode(lists.flatten().cast(STRING), null_encoding="encode")
    offsets = offsets_of(pc.list_value_length(lists).fill_null(0).to_numpy())
    codes = encoded.indices.to_numpy(zero_copy_only=False, writable=True)
    counts = ones_at(codes, offsets, len(encoded.dictionary))
    counts.sum_duplicates()
    return encoded.dictionary, counts


def count_runs(texts: pa.Array, table: bytes) -> tuple[pa.Array, Sparse]:
    """Return the distinct runs between spaces, and the texts × runs counts.

    The texts' bytes first pass through `table`, as in `bytes.translate`.
    """
    _, ends, content = texts.buffers()
    offsets = np.frombuffer(ends, np.int64, len(texts) + 1, 8 * texts.offset).copy()
    text = np.frombuffer(content or b"", np.uint8)
    text.flags.writeable = False  # or a writable buffer would need a kernel of its own
    letters, bounds, *counts = count_words(text, offsets, np.frombuffer(table, np.uint8))
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(letters)]
    runs = pa.Array.from_buffers(STRING, len(bounds) - 1, buffers)
    return runs, make_csr(counts[0], counts[1], counts[2], len(runs))
