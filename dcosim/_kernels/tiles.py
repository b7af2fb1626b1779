"""What happens to a tile of similarities after the product: scaling, counting, rooting."""

import numpy as np
from numpy import float32, int32, uint32

from .._types import Array
from .jit import inline, kernel
from .vectors import bits_of, exp2, log2

#: A float's 32 bits are counted in two rounds: the leading 20, then the last 12 of one bin.
FINE_BITS = 12
COARSE_BINS = 1 << (32 - FINE_BITS)
_SMALLEST = float32(1e-30)


@inline
def _key(value: float32) -> uint32:
    """Return the float's bits, rearranged to sort as the floats do. Adding 0 turns -0 into 0."""
    bits = bits_of(value + float32(0))
    return uint32(bits ^ (int32(bits >> 31) | int32(-(2**31))))


def key_of(value: float) -> int:
    bits = int(float32(value).view(uint32))
    return bits ^ (0xFFFFFFFF if bits >> 31 else 0x80000000)


def value_of(key: int) -> float:
    return float(uint32(key ^ (0x80000000 if key >> 31 else 0xFFFFFFFF)).view(float32))


@kernel
def scale(tile: Array, row_scales: Array, column_scales: Array) -> None:
    for i in range(len(row_scales)):
        row, row_scale = tile[i], row_scales[i]
        for j in range(len(column_scales)):
            row[j] = row[j] * row_scale * column_scales[j]


@kernel
def mirror(tile: Array) -> None:
    """Copy the lower triangle over the upper, so that both halves of a pair prune alike."""
    for band in range(0, len(tile), 16):
        for j in range(min(band + 16, len(tile))):
            for i in range(max(band, j + 1), min(band + 16, len(tile))):
                tile[j, i] = tile[i, j]


@kernel
def count_coarse(tile: Array, height: int, on_diagonal: bool, counts: Array) -> None:
    """Count the entries below the matrix's diagonal by their leading bits."""
    bins = np.empty(tile.shape[1], uint32)
    for i in range(height):
        row = tile[i]
        width = i if on_diagonal else len(row)
        for j in range(width):
            bins[j] = _key(row[j]) >> FINE_BITS
        for j in range(width):
            counts[bins[j]] += 1


@kernel
def count_fine(tile: Array, height: int, on_diagonal: bool, coarse_bin: int, counts: Array) -> None:
    """Count the entries of one coarse bin by their last bits."""
    for i in range(height):
        row = tile[i]
        for j in range(i if on_diagonal else len(row)):
            key = _key(row[j])
            if key >> FINE_BITS == coarse_bin:
                counts[key & ((1 << FINE_BITS) - 1)] += 1


@kernel
def prune_and_root(raw: Array, cut: float32, root: float32, factor: float32, out: Array) -> None:
    """Write factor · sign(raw) · |raw|^root to `out` where raw reaches the cut, and 0 elsewhere."""
    source, target = raw.reshape(-1), out.reshape(-1)
    if root == 1:
        for i in range(len(source)):
            target[i] = source[i] * factor if source[i] >= cut else float32(0)
        return
    for i in range(len(source)):
        value = source[i]
        exponent = log2(max(abs(value), _SMALLEST)) * root
        rooted = exp2(min(max(exponent, float32(-100)), float32(127))) * factor
        signed = rooted if value > 0 else -rooted
        kept = (value >= cut) & (abs(value) > _SMALLEST)
        target[i] = signed if kept else float32(0)


@kernel
def keep_best(
    values: Array, first: int, own: Array, floor: float32, scores: Array, places: Array
) -> None:
    """Merge values[i], which begin at place `first`, into row i of the falling `scores`.

    Place own[i] and values under `floor` are passed over. Among equals the earlier place wins.
    """
    last = scores.shape[1] - 1
    for i in range(len(values)):
        row, best, where = values[i], scores[i], places[i]
        bar = best[last]
        for j in range(len(row)):
            if row[j] > bar and row[j] >= floor and first + j != own[i]:
                at = last
                while at and best[at - 1] < row[j]:
                    best[at], where[at] = best[at - 1], where[at - 1]
                    at -= 1
                best[at], where[at] = row[j], first + j
                bar = best[last]


@kernel
def gather_nonzeros(cells: Array) -> Array:
    """Return the cells that are not 0, and then one 0. It has no branch to mispredict."""
    values, count = np.empty(len(cells) + 1, float32), 0
    for cell in cells:
        values[count] = cell
        count += cell != 0
    values[count] = 0
    return values[: count + 1]


@kernel
def scatter_nonzeros(present: Array, values: Array) -> Array:
    """Undo `gather_nonzeros`, given 1 for each cell that it kept and 0 for the others."""
    cells, count, last = np.empty(len(present), float32), 0, len(values) - 1
    for at in range(len(present)):
        cells[at] = values[min(count, last)] * present[at]
        count += present[at]
    return cells
