"""A similarity as other libraries want it: a dask array, or a tree from SciPy's Ward."""

import uuid
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from .._matrix.matrix import BlockMatrix
from .._runtime.plan import Step
from .._runtime.stage import run_stage
from .._types import Array
from .layout import tile_side
from .similarity import Similarity, SparseSimilarity

if TYPE_CHECKING:
    import dask.array


@dataclass(frozen=True, eq=False)
class _Sliceable:
    similarity: Similarity
    ndim = 2
    dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, int]:
        return self.similarity.size, self.similarity.size

    def __getitem__(self, index: tuple[slice | int, slice | int]) -> Array:
        """Return one tile, or part of one, which is all that dask asks for."""
        size, step = self.similarity.size, self.similarity.step
        rows, columns = (np.array(range(size)[part], dtype=np.intp) for part in index)
        if not rows.size or not columns.size:
            return np.zeros(rows.shape + columns.shape, np.float32)
        tile = self.similarity.any_tile(int(rows.flat[0]) // step, int(columns.flat[0]) // step)
        return tile.take(rows % step, axis=0).take(columns % step, axis=-1)


def as_dask_array(similarity: Similarity) -> "dask.array.Array":
    import dask.array

    if isinstance(similarity, SparseSimilarity):
        return BlockMatrix.stored(similarity.matrix).to_dask()
    return dask.array.from_array(
        _Sliceable(similarity),
        chunks=similarity.step,
        name=f"similarity-{uuid.uuid4().hex}",
        fancy=False,
        meta=np.empty((0, 0), np.float32),
    )


def ward_step(size: int, what: str, advice: str) -> Step:
    """Price Ward's linkage. SciPy holds the distances twice, in double precision."""
    return Step(
        f"Ward on {size:,} {what}",
        1,
        9 * size**2 + 8 * size * tile_side(max(size, 1)),
        memory_advice=advice,
    )


def _ward(similarity: Similarity, present: Array) -> Array:
    from scipy.cluster.hierarchy import linkage

    count = len(present)
    if count < 2:
        return np.empty((0, 4))
    pairs, filled = np.empty(count * (count - 1) // 2), 0
    for which in np.split(present, np.flatnonzero(np.diff(present // similarity.step)) + 1):
        band = np.hstack([values for _, values in similarity.rows(which)])
        for item, row in zip(which, band, strict=True):
            later = row[present[np.searchsorted(present, item) + 1 :]]
            pairs[filled : filled + len(later)] = later
            filled += len(later)
    return linkage(np.subtract(pairs.max(), pairs, out=pairs), "ward")


def ward_linkage(similarity: Similarity, present: Array) -> Array:
    """Return Ward's tree over the items `present`, on the largest similarity minus each."""
    memory = ward_step(len(present), "", "").task_memory
    return run_stage("Ward", [partial(_ward, similarity, present)], memory)[0]


def cut_tree(tree: Array, present: Array, size: int, n_clusters: int) -> Array:
    """Label all `size` items, with clusters numbered by first appearance; -1 if not present."""
    count = len(present)
    roots = np.arange(2 * count)
    for merge in reversed(range(max(count - n_clusters, 0))):
        roots[tree[merge, :2].astype(int)] = roots[count + merge]
    _, firsts, clusters = np.unique(roots[:count], return_index=True, return_inverse=True)
    labels = np.full(size, -1, np.int32)
    labels[present] = np.argsort(np.argsort(firsts))[clusters]
    return labels
