"""The pruning threshold, from histograms of the floats' bits that add up across tiles."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._kernels.tiles import COARSE_BINS, FINE_BITS, count_coarse, count_fine, key_of, value_of
from .._runtime.stage import Reduction, run_stage
from .._types import Array
from .layout import Axis
from .measure import Measure
from .similarity import Tiles

#: Entries this close under the threshold survive, so that rounding cannot split tied ones.
MARGIN = 1e-5
#: The nearer edge of a bin with no more than this share of the entries is within 0.001 in rank.
_FULLEST_BIN = 0.0018

Place = tuple[int, int]
#: A tile, its number of real rows, and whether it lies on the diagonal.
CountedTile = tuple[Array, int, bool]


@dataclass(frozen=True)
class Histogram:
    """Counts of the entries below the diagonal, in the bins that have any."""

    bins: Array
    counts: Array

    def __add__(self, other: "Histogram") -> "Histogram":
        bins, homes = np.unique(np.append(self.bins, other.bins), return_inverse=True)
        return Histogram(bins, np.bincount(homes, np.append(self.counts, other.counts)))


NOTHING_COUNTED = Histogram(np.zeros(0, np.int64), np.zeros(0))


class BinCounter:
    """Accumulates a histogram in a dense array of all the bins."""

    def __init__(self) -> None:
        self._counts = np.zeros(COARSE_BINS, np.uint32)

    def add(self, tile: CountedTile) -> None:
        count_coarse(*tile, self._counts)

    def histogram(self) -> Histogram:
        bins = np.flatnonzero(self._counts != 0)
        return Histogram(bins, self._counts[bins].astype(np.float64))


def count_within(tiles: Iterable[CountedTile], coarse_bin: int) -> Array:
    """Count the entries of one coarse bin by their last bits."""
    counts = np.zeros(1 << FINE_BITS, np.int64)
    for tile in tiles:
        count_fine(*tile, coarse_bin, counts)
    return counts


def _count_band(tiles: Tiles, axis: Axis, places: Sequence[Place], coarse_bin: int) -> Array:
    band = ((tiles.array.read_chunk((i, j)), axis.height(i), i == j) for i, j in places)
    return count_within(band, coarse_bin)


def count_tiles_within(
    tiles: Tiles, axis: Axis, bands: list[list[Place]], coarse_bin: int
) -> Array:
    tasks = [partial(_count_band, tiles, axis, band, coarse_bin) for band in bands]
    return run_stage(None, [Reduction(tasks, operator.add)], 8 * axis.step**2)[0]


def _find(counts: Array, position: float) -> tuple[int, float]:
    """Return the bin that holds the entry at this position, and the entry's position within it."""
    filled = np.cumsum(counts)
    found = min(int(np.searchsorted(filled, position, "right")), int(np.flatnonzero(counts)[-1]))
    return found, position - (filled[found] - counts[found])


def find_threshold(
    pairs: Histogram, size: int, measure: Measure, within: Callable[[int], Array], zeros: int = 0
) -> tuple[float, float]:
    """Return the threshold as a similarity, and the least normalised product that survives it.

    `within` counts the pairs of one coarse bin more finely. `zeros` more pairs are not stored.
    """
    # A counted pair stands for two entries, or for many more if only groups were counted.
    weight = size * (size - 1) / max(pairs.counts.sum() + zeros, 1)
    known = [(key_of(measure.raw(1)), size), (key_of(0), weight * zeros)]
    entries = Histogram(pairs.bins, pairs.counts * weight)
    for key, count in known:
        entries += Histogram(np.array([key >> FINE_BITS]), np.array([count]))
    found, place = _find(entries.counts, min(int(measure.prune * size**2), size**2 - 1))
    coarse_bin, in_bin = int(entries.bins[found]), entries.counts[found]
    if measure.exact or in_bin > _FULLEST_BIN * size**2:
        fine = weight * within(coarse_bin)
        for key, count in known:
            fine[key % len(fine)] += count * (key >> FINE_BITS == coarse_bin)
        key = (coarse_bin << FINE_BITS) + _find(fine, place)[0]
    else:
        key = (coarse_bin + (2 * place > in_bin)) << FINE_BITS
    threshold = measure.rooted(value_of(int(key)))
    return threshold, measure.raw(threshold - MARGIN * abs(threshold))
