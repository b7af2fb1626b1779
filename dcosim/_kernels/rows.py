"""Passes over the rows of a sparse block, which NumPy would make slowly and holding the GIL."""

import numpy as np
from numpy import float64, uint32, uint64

from .._types import Array
from .jit import inline, kernel, summing_kernel
from .spread import Csr


@summing_kernel
def sum_rows(indptr: Array, values: Array) -> Array:
    sums = np.empty(len(indptr) - 1)
    for row in range(len(sums)):
        own, total = values[indptr[row] : indptr[row + 1]], 0.0
        for at in range(len(own)):
            total += float64(own[at])
        sums[row] = total
    return sums


@summing_kernel
def weigh_to_unit_length(indptr: Array, indices: Array, values: Array, weights: Array) -> None:
    """Multiply the values by their columns' weights, then scale each row to length 1."""
    for row in range(len(indptr) - 1):
        span = slice(indptr[row], indptr[row + 1])
        own, columns, squares = values[span], indices[span], 0.0
        for at in range(len(own)):
            own[at] *= weights[np.uint32(columns[at])]
            squares += float64(own[at]) ** 2
        scale = 1 / np.sqrt(squares) if squares > 0 else 0.0
        for at in range(len(own)):
            own[at] *= scale


@summing_kernel
def add_neighbours(graph: Csr, order: Array, points: Array, out: Array) -> None:
    """Write points + graph @ points to `out`, with each row scaled to length 1."""
    indptr, indices, weights = graph
    for row in order:
        own, total, squares = points[row], out[row], 0.0
        for axis in range(len(total)):
            total[axis] = own[axis]
        for at in range(indptr[row], indptr[row + 1]):
            weight, other = weights[at], points[indices[at]]
            for axis in range(len(total)):
                total[axis] += weight * other[axis]
        for axis in range(len(total)):
            squares += float64(total[axis]) ** 2
        scale = np.float32(1 / np.sqrt(squares) if squares > 0 else 0.0)
        for axis in range(len(total)):
            total[axis] *= scale


@inline
def _mixed(value: uint64) -> uint64:
    value = (value ^ (value >> uint64(31))) * uint64(0xBF58476D1CE4E5B9)
    return (value ^ (value >> uint64(29))) * uint64(0x94D049BB133111EB)


@kernel
def pattern_hashes(indptr: Array, indices: Array, n_bands: int, band_size: int) -> Array:
    """Return a hash of each band of a row's min-hashes, and last a hash of all its columns."""
    hashes, least = (
        np.zeros((len(indptr) - 1, n_bands + 1), uint64),
        np.empty(n_bands * band_size, uint32),
    )
    factors = np.array(
        [uint32(_mixed(uint64(n + 1)) >> uint64(32)) | uint32(1) for n in range(len(least))]
    )
    for row in range(len(hashes)):
        least[:] = 0xFFFFFFFF
        for column in indices[indptr[row] : indptr[row + 1]]:
            code = _mixed(uint64(column + 1))
            hashes[row, n_bands] += code
            for n in range(len(least)):
                least[n] = min(least[n], uint32(uint32(code >> uint64(32)) * factors[n]))
        for n in range(len(least)):
            hashes[row, n // band_size] = _mixed(hashes[row, n // band_size] + uint64(least[n]))
    return hashes


@kernel
def row_digests(indptr: Array, indices: Array, bits: Array, n_columns: int) -> Array:
    """Return a sum of hashes of each row's entries in the first columns. `bits` are the values."""
    digests = np.empty(len(indptr) - 1, np.uint64)
    for row in range(len(digests)):
        total = np.uint64(0)
        for entry in range(indptr[row], indptr[row + 1]):
            mixed = np.uint64(indices[entry]) << np.uint64(32) | np.uint64(bits[entry])
            for _ in range(2):
                mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
            total += (mixed ^ mixed >> np.uint64(32)) * np.uint64(indices[entry] < n_columns)
        digests[row] = total
    return digests


@summing_kernel
def append_directions(
    terms: tuple[Array, Array, Array], vectors: tuple[Array, Array, Array], origin: Array,
    n_terms: int, keeps_zeros: bool,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """Return rows of the terms, each followed by the unit vector from `origin` to its vector.

    Unless it `keeps_zeros`, a vector of zeros is missing. Gives values, indices and offsets.
    """
    starts, columns, weights = terms
    borders, places, numbers = vectors
    width, n_rows = len(origin), len(starts) - 1
    total = starts[-1]
    for row in range(n_rows):
        total += width * (keeps_zeros or borders[row] < borders[row + 1])
    values, indices = np.empty(total, np.float32), np.empty(total, np.int32)
    indptr, vector = np.zeros(n_rows + 1, np.int64), np.empty(width)
    for row in range(n_rows):
        at = indptr[row]
        for entry in range(starts[row], starts[row + 1]):
            values[at], indices[at] = weights[entry], columns[entry]
            at += 1
        indptr[row + 1] = at + width * (keeps_zeros or borders[row] < borders[row + 1])
        if indptr[row + 1] == at:
            continue
        square, own_values, own_indices = 0.0, values[at:], indices[at:]
        for j in range(width):
            vector[j] = -origin[j]
        for entry in range(np.uint64(borders[row]), np.uint64(borders[row + 1])):
            vector[np.uint32(places[entry])] += numbers[entry]
        for j in range(width):
            square += vector[j] * vector[j]
        scale = 1 / np.sqrt(square) if square > 0 else 0.0
        for j in range(width):
            own_values[j], own_indices[j] = vector[j] * scale, n_terms + j
    return values, indices, indptr


@summing_kernel
def correct_rows(
    rows: tuple[Array, Array, Array], table: Array, codes: Array, n_terms: int
) -> Array:
    """Return the values with each row's line of the table applied, and both parts at unit length.

    The line has factors for the terms, and then offsets for the vector.
    """
    indptr, indices, values = rows
    found = np.empty(len(values), np.float32)
    for row in range(len(codes)):
        line, of_terms, of_vector = table[codes[row]], 1e-30, 1e-30
        entries = range(np.uint64(indptr[row]), np.uint64(indptr[row + 1]))
        for at in entries:
            column = np.uint32(indices[at])
            if column < n_terms:
                found[at] = values[at] * line[column]
                of_terms += found[at] * found[at]
            else:
                found[at] = values[at] + line[column]
                of_vector += found[at] * found[at]
        per_term, per_vector = of_terms**-0.5, of_vector**-0.5
        for at in entries:
            found[at] *= per_term if indices[at] < n_terms else per_vector
    return found
