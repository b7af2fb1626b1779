"""A pruned result on disk: a bit for each entry, and the values of those that are not 0."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._kernels.tiles import gather_nonzeros, scatter_nonzeros
from .._runtime.run import Run
from .._runtime.stage import run_stage
from .._storage.arrays import ChunkedArray, create_group
from .._storage.folders import Folder
from .._storage.state import stored
from .._types import Array
from .measure import Measure
from .similarity import Similarity, StoredSimilarity, Tiles

#: With less pruning than this, packing would save too little for its pass over the tiles.
_LEAST_PRUNE = 0.2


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
