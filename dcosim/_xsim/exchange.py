"""Similarities in other libraries' forms: given as priors, or exported to dask and SciPy's Ward."""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse

from .._matrix.canonical import canonical
from .._matrix.matrix import BlockMatrix
from .._runtime.plan import Step
from .._runtime.stage import run_stage
from .._storage.csr import StoredCSR
from .._storage.folders import Folder
from .._types import Array
from ..errors import InputError
from .layout import Axis, tile_side
from .similarity import PlainTiles, Similarity, SparseSimilarity

if TYPE_CHECKING:
    import dask.array


def csr_if_sparse(matrix: Any) -> Any:
    """Return any sparse matrix, or dask array of sparse chunks, as CSR; all else as it is."""
    if hasattr(matrix, "dask") and hasattr(getattr(matrix, "_meta", None), "to_scipy_sparse"):
        matrix = matrix.compute()
    return scipy.sparse.csr_array(matrix.tocsr()) if hasattr(matrix, "tocsr") else matrix


def _sliceable(matrix: Any) -> Any:
    if scipy.sparse.issparse(matrix := csr_if_sparse(matrix)):
        return matrix
    return matrix if hasattr(matrix, "dask") else np.asarray(matrix)


def _dense(part: Any) -> Array:
    part = part.compute() if hasattr(part, "dask") else part
    return np.asarray(part.todense() if hasattr(part, "todense") else part, np.float32)


def _lower_tiles(axis: Axis) -> Iterator[tuple[int, int]]:
    return ((i, j) for i in range(axis.n_tiles) for j in range(i + 1))


def _facing_entries(matrix: Any) -> Iterator[tuple[Array, Array, Callable[[int], list[int]]]]:
    """Yield some entries, those across the diagonal from them, and what gives one's position."""
    if scipy.sparse.issparse(matrix):
        rows, columns = matrix.tocoo().coords
        if len(rows):
            values, facing = (_dense(each) for each in (matrix.data, matrix[columns, rows]))
            yield values, facing, lambda at: [int(rows[at]), int(columns[at])]
        return
    axis = Axis.even(matrix.shape[0])
    for i, j in _lower_tiles(axis):
        down, across = axis.items(i), axis.items(j)
        tile, corner = _dense(matrix[down, across]), np.array([down.start, across.start])
        locate = partial(_position_in, corner, tile.shape)
        yield tile.reshape(-1), _dense(matrix[across, down]).T.reshape(-1), locate


def _position_in(corner: Array, shape: tuple[int, ...], at: int) -> list[int]:
    return (corner + np.unravel_index(at, shape)).tolist()


def checked_symmetric(given: Any, name: str, size: int, what: str, unit_diagonal: bool) -> Any:
    """Return the matrix in a form that can be sliced, if it is finite, symmetric and this size."""
    matrix = _sliceable(given)
    if matrix.shape != (size, size) or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must be a matrix of numbers of shape ({size}, {size}), one row and column for "
            f"each of the {what}, but it has shape {matrix.shape} and type {matrix.dtype}."
        )
    for values, facing, locate in _facing_entries(matrix):
        for faults, problem in (
            (~np.isfinite(values + facing), "has NaN or infinity at {0} or {1}. Fill them in"),
            (
                ~np.isclose(values, facing, rtol=1e-4, atol=1e-6),
                "is not symmetric: {0} and {1} differ. Give (S + S.T) / 2",
            ),
        ):
            if faults.any():
                place = locate(int(faults.argmax()))
                raise InputError(f"{name} {problem.format(place, place[::-1])}.")
    if unit_diagonal and (off := ~np.isclose(_diagonal(matrix), 1, atol=1e-4)).any():
        place = [int(off.argmax())] * 2
        raise InputError(f"{name} must have 1 on its diagonal, but {place} is not. Set it.")
    return matrix


def _diagonal(matrix: Any) -> Array:
    if not hasattr(matrix, "dask"):
        return matrix.diagonal()
    axis = Axis.even(matrix.shape[0])
    squares = (matrix[axis.items(i), axis.items(i)] for i in range(axis.n_tiles))
    return np.concatenate([_dense(square).diagonal().copy() for square in squares])


def store_sparse(matrix: Any, folder: Folder) -> SparseSimilarity:
    """Write its non-zero entries from this process, so that it never sits in a task graph."""
    axis = Axis.even(matrix.shape[0])
    if not scipy.sparse.issparse(matrix):
        bands = (_dense(matrix[axis.items(i)]) for i in range(axis.n_tiles))
        matrix = scipy.sparse.vstack([scipy.sparse.csr_array(band) for band in bands])
    StoredCSR.of(folder, canonical(matrix, "The prior").astype(np.float32))
    return SparseSimilarity(axis.size, axis.step, folder, axis.size)


def store_symmetric(matrix: Any, folder: Folder) -> PlainTiles:
    """Write its lower tiles from this process, so that it never sits in a task graph."""
    axis = Axis.even(matrix.shape[0])
    tiles = PlainTiles(axis.size, axis.step, folder)
    tiles.create()
    for i, j in _lower_tiles(axis):
        tiles.array.write_chunk((i, j), _dense(matrix[axis.items(i), axis.items(j)]).copy())
    return tiles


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
