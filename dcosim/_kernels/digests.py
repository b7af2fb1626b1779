"""Digests of rows."""

import numpy as np

from .._types import Array
from .jit import kernel


@kernel
def row_digests(indptr: Array, indices: Array, bits: Array, n_columns: int) -> Array:
    """Return a sum of hashes of each row's entries in the first columns. `bits` are the values."""
    digests = np.zeros(len(indptr) - 1, np.uint64)
    for row in range(len(digests)):
        total = np.uint64(0)
        for entry in range(indptr[row], indptr[row + 1]):
            mixed = np.uint64(indices[entry]) << np.uint64(32) | np.uint64(bits[entry])
            for _ in range(2):
                mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
            total += (mixed ^ mixed >> np.uint64(32)) * np.uint64(indices[entry] < n_columns)
        digests[row] = total
    return digests
