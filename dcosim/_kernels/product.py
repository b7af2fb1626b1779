"""Sparse matrix times dense panel: the product that χ-Sim, EM and the embedding all spend on.

A *panel* holds a dense matrix as strips of 32 columns, with shape (strips, height, 32). One strip
is contiguous and stays in cache while every sparse row passes over it. Products come out
transposed, which is how the second pass of a half step and the softmax both want them.
"""

import math

import numpy as np
import pyarrow
from numpy import uint64

from .._types import Array, Sparse
from .jit import helper, inline, kernel
from .vectors import LANES, add_scaled, load, prefetch, store, transpose_square, zeros

STRIP = 2 * LANES
#: How many entries ahead a panel's rows are fetched, and the sums of a transposed product.
_AHEAD, _SUMS_AHEAD = uint64(6), uint64(32)
#: Two strips of up to this height stay in the last cache, where prefetching only costs time.
_CACHED_HEIGHT = 32_768
#: Past this density BLAS wins, if the panel is wide enough to repay filling in the zeros.
_BLAS_DENSITY, _BLAS_WIDTH = 0.5, 512


def empty(*shape: int) -> Array:
    """Allocate floats from Arrow's pool.

    It starts them on a cache line, and reuses large buffers that NumPy would map afresh, at a
    page fault for each page.
    """
    return np.ndarray(shape, np.float32, pyarrow.allocate_buffer(4 * math.prod(shape)))


def empty_panel(height: int, width: int) -> Array:
    return empty(-(-width // STRIP), height, STRIP)


@helper
def _transpose(
    source: Array, top: int, left: int, height: int, width: int,
    target: Array, row: int, column: int, add: bool,
) -> None:  # fmt: skip
    """Write or add the transposed rectangle at source[top, left] to target[row, column]."""
    square_height, square_width = height - height % LANES, width - width % LANES
    for j in range(0, square_width, LANES):
        for i in range(0, square_height, LANES):
            transpose_square(source, top + i, left + j, target, row + j, column + i, add)
    for j in range(width):
        for i in range(square_height if j < square_width else 0, height):
            before = target[row + j, column + i] if add else np.float32(0)
            target[row + j, column + i] = before + source[top + i, left + j]


@kernel
def pack(tile: Array, panel: Array, top: int) -> None:
    """Copy `tile` into the panel's rows from `top` on, as far as the panel goes."""
    whole, rest = divmod(tile.shape[1], STRIP)
    height = min(len(tile), panel.shape[1] - top)
    for band in range(0, height, LANES):
        for s in range(whole):
            strip = panel[s]
            for i in range(band, min(band + LANES, height)):
                store(strip, top + i, 0, load(tile, i, s * STRIP))
                store(strip, top + i, LANES, load(tile, i, s * STRIP + LANES))
    if rest:
        for i in range(height):
            for j in range(STRIP):
                panel[whole, top + i, j] = tile[i, whole * STRIP + j] if j < rest else 0


@kernel
def pack_transposed(tile: Array, panel: Array, top: int) -> None:
    """Copy the transpose of `tile` into the panel's rows from `top` on."""
    height = min(tile.shape[1], panel.shape[1] - top)
    for s in range(len(panel)):
        width = min(STRIP, len(tile) - s * STRIP)
        if width < STRIP:
            panel[s, top : top + height] = 0
        _transpose(tile, s * STRIP, 0, width, height, panel[s], top, 0, False)


@kernel
def unpack_transposed(panel: Array, target: Array) -> None:
    for s in range(len(panel)):
        width = min(STRIP, len(target) - s * STRIP)
        _transpose(panel[s], 0, 0, panel.shape[1], width, target, s * STRIP, 0, False)


@inline
def _row_times_strip(
    indices: Array, values: Array, start: uint64, stop: uint64, strip: Array,
    sums: Array, i: int, reach: int,
) -> None:  # fmt: skip
    low, high = zeros(), zeros()
    for at in range(start, stop):
        low = add_scaled(low, values[at], load(strip, indices[at], 0))
        if reach > LANES:
            high = add_scaled(high, values[at], load(strip, indices[at], LANES))
    store(sums, i, 0, low)
    store(sums, i, LANES, high)


@inline
def _row_times_two_strips(
    indices: Array, values: Array, start: uint64, stop: uint64, left: Array, right: Array,
    sums: Array, i: int, ahead: uint64,
) -> None:  # fmt: skip
    """Multiply a sparse row by two strips. Four sums at once hide each other's latency."""
    a, b, c, d = zeros(), zeros(), zeros(), zeros()
    last = uint64(len(indices) - 1)
    for at in range(start, stop):
        j, value = indices[at], values[at]
        if ahead:
            soon = indices[min(at + ahead, last)]
            for lane in (0, LANES):
                prefetch(left, soon, lane)
                prefetch(right, soon, lane)
        a, b = add_scaled(a, value, load(left, j, 0)), add_scaled(b, value, load(left, j, LANES))
        c, d = add_scaled(c, value, load(right, j, 0)), add_scaled(d, value, load(right, j, LANES))
    store(sums, i, 0, a)
    store(sums, i, LANES, b)
    store(sums, i, 2 * LANES, c)
    store(sums, i, 3 * LANES, d)


@kernel
def _multiply(
    indptr: Array, indices: Array, values: Array, panel: Array, tiles: Array, add: bool,
    sums: Array, ahead: uint64,
) -> None:  # fmt: skip
    n_rows, (_, width, step) = len(indptr) - 1, tiles.shape
    for s in range(0, len(panel), 2):
        left, right = panel[s], panel[min(s + 1, len(panel) - 1)]
        reach = min(2 * STRIP, width - s * STRIP)
        for t in range(len(tiles)):
            tile = tiles[t]
            for first in range(0, step, LANES):
                top, height = t * step + first, min(LANES, step - first)
                for i in range(height):
                    start = uint64(indptr[min(top + i, n_rows)])
                    stop = uint64(indptr[min(top + i + 1, n_rows)])
                    # The lines that these sums will go to lie too far apart to be foreseen.
                    for lane in range(i, reach, LANES):
                        prefetch(tile, s * STRIP + lane, first)
                    if reach > STRIP:
                        _row_times_two_strips(
                            indices, values, start, stop, left, right, sums, i, ahead
                        )
                    else:
                        _row_times_strip(indices, values, start, stop, left, sums, i, reach)
                _transpose(sums, 0, 0, height, reach, tile, s * STRIP, first, add)


def _sparse_product(block: Sparse, indptr: Array, panel: Array, tiles: Array, add: bool) -> None:
    ahead = _AHEAD if panel.shape[1] > _CACHED_HEIGHT else uint64(0)
    _multiply(indptr, block.indices, block.data, panel, tiles, add, empty(LANES, 2 * STRIP), ahead)


def multiply(block: Sparse, panel: Array, tiles: Array, add: bool = False, first: int = 0) -> None:
    """Write or add (block[first:] @ panel)ᵀ to `tiles`: (count, panel's width, rows per tile).

    Rows of the block past the last tile are skipped; tiles past its last row get zeros.
    """
    count, width, step = tiles.shape
    indptr = block.indptr[first : first + count * step + 1]
    cells = (len(indptr) - 1) * block.shape[1]
    if width < _BLAS_WIDTH or indptr[-1] - indptr[0] <= _BLAS_DENSITY * cells:
        _sparse_product(block, indptr, panel, tiles, add)
        return
    wide = empty(width, panel.shape[1])
    unpack_transposed(panel, wide)
    if not add:
        tiles[:] = 0
    for tile, top in zip(tiles, range(first, block.shape[0], step), strict=False):
        rows = block[top : top + step].toarray()
        tile[:, : len(rows)] += wide @ rows.T


@kernel
def _scatter(
    indptr: Array, indices: Array, values: Array, wide: Array, product: Array,
    strip: Array, total: Array,
) -> None:  # fmt: skip
    """Write wide @ rows to `product`. Every strip uses the same two buffers, so they stay hot."""
    last = uint64(len(indices) - 1)
    strip[:] = 0
    for first in range(0, len(wide), STRIP):
        reach = min(STRIP, len(wide) - first)
        _transpose(wide, first, 0, reach, len(strip), strip, 0, 0, False)
        total[:] = 0
        for row in range(len(strip)):
            low, high = load(strip, row, 0), load(strip, row, LANES)
            for at in range(uint64(indptr[row]), uint64(indptr[row + 1])):
                j, value, soon = indices[at], values[at], indices[min(at + _SUMS_AHEAD, last)]
                prefetch(total, soon, 0)
                store(total, j, 0, add_scaled(load(total, j, 0), value, low))
                if reach > LANES:
                    prefetch(total, soon, LANES)
                    store(total, j, LANES, add_scaled(load(total, j, LANES), value, high))
        _transpose(total, 0, 0, len(total), reach, product, first, 0, False)


def panel_of(wide: Array) -> Array:
    """Return the panel that holds `wide`ᵀ."""
    panel = empty_panel(wide.shape[1], len(wide))
    pack_transposed(np.ascontiguousarray(wide, np.float32), panel, 0)
    return panel


def times(block: Sparse, panel: Array, width: int) -> Array:
    """Return (block @ panel)ᵀ, as width × rows. No column's rounding depends on the others."""
    product = empty(1, width, block.shape[0])
    _sparse_product(block, block.indptr, panel, product, False)
    return product[0]


def transposed_times(block: Sparse, wide: Array) -> Array:
    """Return wide @ block, without transposing the block."""
    (n_rows, n_columns), wide = block.shape, np.ascontiguousarray(wide, np.float32)
    product, buffers = empty(len(wide), n_columns), (empty(n_rows, STRIP), empty(n_columns, STRIP))
    _scatter(block.indptr, block.indices, block.data, wide, product, *buffers)
    return product


@kernel
def densify(indptr: Array, indices: Array, values: Array, panel: Array) -> None:
    """Fill the panel with the transpose of the sparse rows."""
    n_rows = len(indptr) - 1
    for s in range(len(panel)):
        strip = panel[s]
        strip[:] = 0
        for row in range(s * STRIP, min((s + 1) * STRIP, n_rows)):
            for at in range(uint64(indptr[row]), uint64(indptr[row + 1])):
                strip[indices[at], row - s * STRIP] = values[at]


@kernel
def add_row_products(
    indptr: Array, indices: Array, values: Array, tiles: Array, first: int, sums: Array
) -> None:
    """Add to sums[i] the dot product of sparse row i, from column `first`, with tiled row i."""
    _, width, step = tiles.shape
    for row in range(len(indptr) - 1):
        tile, i = tiles[row // step], row % step
        start, stop = indptr[row], indptr[row + 1]
        at = start + np.searchsorted(indices[start:stop], first)
        while at < stop and indices[at] < first + width:
            sums[row] += np.float64(values[at]) * tile[indices[at] - first, i]
            at += 1
