"""Similarities that the user gives: priors, and the S of a single half step."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from .._matrix.canonical import canonical
from .._storage.csr import StoredCSR
from .._storage.folders import Folder
from .._types import Array
from ..errors import InputError
from .layout import Axis
from .similarity import PlainTiles, SparseSimilarity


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
