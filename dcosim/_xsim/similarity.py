"""Symmetric matrices of similarities, each of which can give any of its tiles."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import scipy.sparse

from .._kernels.product import empty, pack, pack_transposed
from .._kernels.tiles import gather_nonzeros, prune_and_root, scatter_nonzeros
from .._runtime.run import Run
from .._runtime.stage import run_stage
from .._storage.arrays import ChunkedArray, create_group
from .._storage.csr import StoredCSR
from .._storage.folders import Folder
from .._storage.state import stored
from .._types import Array, Sparse
from .layout import Axis, ceil_div, group_height
from .measure import Measure

#: With less pruning than this, packing would save too little for its pass over the tiles.
_LEAST_PRUNE = 0.2


@dataclass(frozen=True, eq=False)
class Similarity:
    size: int
    step: int

    def tile(self, i: int, j: int) -> Array:
        """Return tile (i, j), where j <= i, padded to step × step. Do not change it."""
        raise NotImplementedError

    def discard(self) -> None:
        """Delete whatever is stored."""

    def known_scales(self) -> Array | None:
        """Return 1 / each item's norm, if the half step that made this left them here."""
        return None

    @property
    def axis(self) -> Axis:
        return Axis.even(self.size, self.step)

    def any_tile(self, i: int, j: int) -> Array:
        """Return tile (i, j) of either triangle, without its padding."""
        tile = self.tile(i, j) if j <= i else self.tile(j, i).T
        return tile[: self.size - i * self.step, : self.size - j * self.step]

    def fill(self, j: int, inner: Axis, panel: Array, number: int) -> None:
        """Fill a panel with tile column j, over one range of the inner axis."""
        for place, i in enumerate(inner.tiles(number)):
            if i >= j:
                pack(self.tile(i, j), panel, place * self.step)
            else:
                pack_transposed(self.tile(j, i), panel, place * self.step)

    def rows(self, which: Array) -> Iterator[tuple[int, Array]]:
        """Yield rising rows that share a tile, as (first column, values) from left to right."""
        i = int(which[0]) // self.step
        for j in range(ceil_div(self.size, self.step)):
            yield j * self.step, self._tile_rows(i, j, which % self.step)

    def times(self, block: Sparse) -> Sparse:
        """Return block @ S, reading only the rows of S that the block uses."""
        used, product = np.unique(block.indices), np.zeros(block.shape, np.float32)
        for which in np.split(used, np.flatnonzero(np.diff(used // self.step)) + 1):
            if len(which):
                product += block[:, which] @ np.hstack([part for _, part in self.rows(which)])
        return scipy.sparse.csr_array(product)

    def _tile_rows(self, i: int, j: int, rows: Array) -> Array:
        return self.any_tile(i, j)[rows]


@stored("identity")
@dataclass(frozen=True, eq=False)
class Identity(Similarity):
    def tile(self, i: int, j: int) -> Array:
        return np.eye(self.step, dtype=np.float32) * np.float32(i == j)

    def times(self, block: Sparse) -> Sparse:
        return block


@dataclass(frozen=True, eq=False)
class StoredSimilarity(Similarity):
    folder: Folder

    def known_scales(self) -> Array | None:
        place = self.folder / "scales"
        return ChunkedArray.open(place)[:] if place.exists("zarr.json") else None

    def discard(self) -> None:
        self.folder.remove()


@stored("sparse")
@dataclass(frozen=True, eq=False)
class SparseSimilarity(StoredSimilarity):
    """Both triangles and the diagonal, as CSR: a result with `top_k`, or a prior for one."""

    top_k: int
    threshold: float = -np.inf

    @cached_property
    def matrix(self) -> StoredCSR:
        """Opened when first wanted: a resumed run recalls steps whose data it has deleted."""
        return StoredCSR.open(self.folder)

    def whole(self) -> Sparse:
        return self.matrix.read(0, self.size)

    def tile(self, i: int, j: int) -> Array:
        rows, tile = self.axis.items(i), np.zeros((self.step, self.step), np.float32)
        part = self.matrix.read(rows.start, rows.stop)[:, self.axis.items(j)].toarray()
        tile[: part.shape[0], : part.shape[1]] = part
        return tile

    def rows(self, which: Array) -> Iterator[tuple[int, Array]]:
        yield 0, self.matrix.read(int(which[0]), int(which[-1]) + 1)[which - which[0]].toarray()


@stored("plain_tiles")
@dataclass(frozen=True, eq=False)
class PlainTiles(StoredSimilarity):
    """The lower tiles of a Zarr array, to be read as they are."""

    @property
    def array(self) -> ChunkedArray:
        return ChunkedArray(self.folder, (self.size,) * 2, (self.step,) * 2, "float32")

    def create(self) -> None:
        ChunkedArray.create(self.folder, self.array.shape, "float32", self.array.chunks)

    def tile(self, i: int, j: int) -> Array:
        return self.array.read_chunk((i, j))


def finish_values(raw: Array, cut: float, power: float, factor: float) -> Array:
    """Prune, root and scale normalised products."""
    values = empty(*raw.shape)
    prune_and_root(raw, np.float32(cut), np.float32(1 / power), np.float32(factor), values)
    return values


@stored("tiles")
@dataclass(frozen=True, eq=False)
class Tiles(PlainTiles):
    """The output of a half step: stored before pruning and rooting, which reading applies."""

    power: float
    decay: float
    #: The threshold as a similarity, and the least stored value that survives it.
    threshold: float = -np.inf
    cut: float = -np.inf
    #: If the tiles on the diagonal are random groups, and no others exist: the rows in all.
    members: int | None = None

    def tile(self, i: int, j: int) -> Array:
        factor = self.decay
        if self.members is not None:
            # Scale up, for a group is only a sample of each row's pairs.
            height = group_height(self.members, self.size // self.step, i)
            factor *= (self.members - 1) / max(height - 1, 1)
        tile = finish_values(self.array.read_chunk((i, j)), self.cut, self.power, factor)
        if i == j:
            np.fill_diagonal(tile, 1)
        return tile

    def _tile_rows(self, i: int, j: int, rows: Array) -> Array:
        """Take the root of these rows alone, which for a few is far less work."""
        raw = self.array.read_chunk((i, j)) if j <= i else self.array.read_chunk((j, i)).T
        raw = np.ascontiguousarray(raw[rows, : self.size - j * self.step])
        values = finish_values(raw, self.cut, self.power, self.decay)
        if i == j:
            values[np.arange(len(rows)), rows] = 1
        return values


@dataclass(frozen=True, eq=False)
class Damped(Similarity):
    """Another similarity, scaled down between rows of different classes."""

    whole: Similarity
    #: Padded to whole tiles.
    classes: ChunkedArray
    weight: float

    def tile(self, i: int, j: int) -> Array:
        rows, columns = (self.classes[k * self.step : (k + 1) * self.step] for k in (i, j))
        tile = self.whole.tile(i, j)
        return np.where(rows[:, None] == columns, tile, tile * np.float32(self.weight))

    def discard(self) -> None:
        self.whole.discard()


@stored("mean")
@dataclass(frozen=True, eq=False)
class Mean(Similarity):
    parts: list[Similarity]
    #: They sum to 1.
    weights: list[float]

    def tile(self, i: int, j: int) -> Array:
        total = np.zeros((self.step, self.step), np.float32)
        for part, weight in zip(self.parts, self.weights, strict=True):
            total += np.float32(weight) * part.tile(i, j)
        if i == j:
            np.fill_diagonal(total, 1)
        return total

    def discard(self) -> None:
        for part in self.parts:
            part.discard()


@stored("packed_tiles")
@dataclass(frozen=True, eq=False)
class PackedTiles(StoredSimilarity):
    threshold: float

    @property
    def _bits(self) -> ChunkedArray:
        count, length = self.axis.n_tiles, -(-(self.step**2) // 8)
        return ChunkedArray(self.folder / "bits", (count, count, length), (1, 1, length), "uint8")

    def create(self) -> None:
        create_group(self.folder)
        create_group(self.folder / "values")
        ChunkedArray.create(self._bits.folder, self._bits.shape, "uint8", self._bits.chunks)

    def write_band(self, source: Tiles, i: int, columns: range) -> None:
        for j in columns:
            cells = source.tile(i, j).reshape(-1)
            self._bits.write_chunk((i, j, 0), np.packbits(cells != 0)[None, None])
            values = gather_nonzeros(cells)
            ChunkedArray.of(self.folder / "values" / f"{i}.{j}", values, chunks=values.shape)

    def tile(self, i: int, j: int) -> Array:
        values = (self.folder / "values" / f"{i}.{j}").read("c.0").view(np.float32)
        present = np.unpackbits(self._bits.read_chunk((i, j, 0)), count=self.step**2)
        return scatter_nonzeros(present, values).reshape(self.step, self.step)


def packed_if_smaller(found: Similarity, measure: Measure, run: Run) -> Similarity:
    """Replace a named store's pruned tiles by packed ones. Return anything else as it is."""
    if not isinstance(found, Tiles) or run.record is None or measure.prune < _LEAST_PRUNE:
        return found

    def pack() -> PackedTiles:
        folder: Folder = replace(found.folder, path=f"{found.folder.path}-packed")
        packed = PackedTiles(found.size, found.step, folder, found.threshold)
        packed.create()
        bands = found.axis.lower_bands()
        tasks = [partial(packed.write_band, found, i, columns) for i, _, columns in bands]
        run_stage("Packing", tasks, 16 * found.step**2)
        if (scales := found.known_scales()) is not None:
            ChunkedArray.of(folder / "scales", scales)
        return packed

    packed = run.once("packed", pack)
    found.discard()
    return packed
