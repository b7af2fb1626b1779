"""How one side of a matrix is cut up. It depends on the data and `block_size`, and nothing else."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._kernels.vectors import LANES
from .._runtime import settings
from .._types import Array

#: A task holds one panel and one row of tiles, each at most this many tiles long.
TILES_PER_RANGE = 20
#: Bands in one range, as `Axis.lower_bands` gives them.
Batch = list[tuple[int, int, range]]


def ceil_div(total: int, part: int) -> int:
    return -(-total // part)


def tile_side(size: int) -> int:
    """Return the side of equal tiles that cover `size`, in whole vectors if they are large."""
    most = settings.block_size()
    side = ceil_div(size, ceil_div(size, most))
    return min(most, ceil_div(side, 2 * LANES) * 2 * LANES) if side > LANES else side


@dataclass(frozen=True)
class Axis:
    """Items in tiles of `step`, and tiles in ranges. A block of an operand is range × range."""

    size: int
    step: int
    #: The first tile of each range, and the number of tiles.
    cuts: tuple[int, ...]
    #: If the tiles are random groups, the number of rows dealt; blanks fill up the short groups.
    members: int | None = None

    @classmethod
    def even(cls, size: int, step: int | None = None) -> Self:
        step = step or tile_side(size)
        n_tiles = ceil_div(size, step)
        per_range = ceil_div(n_tiles, ceil_div(n_tiles, TILES_PER_RANGE))
        return cls(size, step, (*range(0, n_tiles, per_range), n_tiles))

    @classmethod
    def of_rows(cls, lengths: Array, step: int | None = None, members: int | None = None) -> Self:
        """Cut rows into ranges that are limited in non-zeros as well as in tiles."""
        step, side = step or tile_side(len(lengths)), settings.block_size()
        most_tiles = max(1, TILES_PER_RANGE * side * min(side, step) // step**2)
        entries = np.add.reduceat(lengths, np.arange(0, len(lengths), step), dtype=np.int64)
        load = np.maximum(entries / (2 * settings.block_entries()), 1 / most_tiles)
        filled = np.append(0, np.cumsum(load))
        homes = (filled[:-1] * (np.ceil(filled[-1] - 1e-9) / filled[-1]) + 1e-9).astype(int)
        firsts = np.flatnonzero(np.diff(homes, prepend=-1)).tolist()
        return cls(len(lengths), step, (*firsts, len(entries)), members)

    @property
    def n_tiles(self) -> int:
        return self.cuts[-1]

    @property
    def ranges(self) -> range:
        return range(len(self.cuts) - 1)

    def tiles(self, number: int) -> range:
        return range(self.cuts[number], self.cuts[number + 1])

    def items(self, tiles: range | int) -> slice:
        first, stop = (tiles.start, tiles.stop) if isinstance(tiles, range) else (tiles, tiles + 1)
        return slice(first * self.step, min(stop * self.step, self.size))

    def locate(self, tile: int) -> tuple[int, int]:
        """Return the tile's range, and its first item's place within that range."""
        number = int(np.searchsorted(self.cuts, tile, "right")) - 1
        return number, (tile - self.cuts[number]) * self.step

    def height(self, tile: int) -> int:
        """Return the number of real items in a tile."""
        if self.members is None:
            return min(self.step, self.size - tile * self.step)
        return group_height(self.members, self.n_tiles, tile)

    @property
    def longest_range(self) -> int:
        return self.step * int(np.diff(self.cuts).max())

    @property
    def n_bands(self) -> int:
        if self.members:
            return len(self.ranges)
        return sum(self.n_tiles - first for first in self.cuts[:-1])

    @property
    def matrix_bytes(self) -> int:
        """The size of a stored similarity of these items."""
        count = self.n_tiles if self.members else self.n_tiles * (self.n_tiles + 1) // 2
        return 4 * count * self.step**2

    def lower_bands(self) -> list[tuple[int, int, range]]:
        """List the lower triangle's bands as (tile row, range, its tiles), longest first."""
        bands = [
            (i, number, range(self.cuts[number], min(self.cuts[number + 1], i + 1)))
            for i in range(self.n_tiles)
            for number in self.ranges
            if self.cuts[number] <= i
        ]
        return sorted(bands, key=lambda band: -len(band[2]))

    def batches(self, fewest: int = 1) -> list[Batch]:
        """Deal the lower bands into even batches of about a range's worth of tiles.

        A band computes the same in any batch, so `fewest` may follow the number of threads.
        """
        every, found = self.lower_bands(), []
        for number in self.ranges:
            bands = [band for band in every if band[1] == number]
            count = max(ceil_div(_tiles_in(bands), TILES_PER_RANGE), fewest)
            batches: list[Batch] = [[] for _ in bands[:count]]
            for band in bands:
                min(batches, key=_tiles_in).append(band)
            found += batches
        return sorted(found, key=_tiles_in, reverse=True)


def _tiles_in(batch: Batch) -> int:
    return sum(len(tiles) for *_, tiles in batch)


def group_height(members: int, n_groups: int, group: int) -> int:
    return members // n_groups + (group < members % n_groups)


def deal_into_groups(
    lengths: Array, group_size: int, random: np.random.Generator
) -> tuple[Axis, Array]:
    """Return an axis of random groups of nearly equal size, and each row's place on it."""
    n_groups = ceil_div(len(lengths), group_size)
    step = ceil_div(len(lengths), n_groups)
    seats, groups = np.divmod(random.permutation(len(lengths)), n_groups)
    places = groups * step + seats
    dealt = np.zeros(n_groups * step, lengths.dtype)
    dealt[places] = lengths
    return Axis.of_rows(dealt, step, members=len(lengths)), places
