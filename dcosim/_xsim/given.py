"""Similarities that the user gives: priors, and the S of a single half step."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import scipy.sparse

from .._storage.folders import Folder
from .._types import Array
from ..errors import InputError
from .layout import Axis
from .similarity import PlainTiles


def _sliceable(matrix: Any) -> Any:
    if scipy.sparse.issparse(matrix) or hasattr(matrix, "to_scipy_sparse"):
        return scipy.sparse.csr_array(matrix.tocsr())
    return matrix if hasattr(matrix, "dask") else np.asarray(matrix)


def _dense(part: Any) -> Array:
    part = part.compute() if hasattr(part, "dask") else part
    return np.asarray(part.todense() if hasattr(part, "todense") else part, np.float32)


def _lower_tiles(axis: Axis) -> Iterator[tuple[int, int]]:
    return ((i, j) for i in range(axis.n_tiles) for j in range(i + 1))


def _tiles_in_use(matrix: Any, axis: Axis) -> Iterable[tuple[int, int]]:
    if not scipy.sparse.issparse(matrix):
        return _lower_tiles(axis)
    places = np.sort(np.stack(matrix.tocoo().coords) // axis.step, axis=0)[::-1]
    diagonal = np.tile(np.arange(axis.n_tiles), (2, 1))
    return np.unique(np.hstack([diagonal, places]), axis=1).T.tolist()


def checked_symmetric(given: Any, name: str, size: int, what: str, unit_diagonal: bool) -> Any:
    """The matrix in a form that can be sliced, if it is a finite symmetric `size` × `size`."""
    matrix, axis = _sliceable(given), Axis.even(size)
    if matrix.shape != (size, size) or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must be a matrix of numbers of shape ({size}, {size}), one row and column for "
            f"each of the {what}, but it has shape {matrix.shape} and type {matrix.dtype}."
        )
    for i, j in _tiles_in_use(matrix, axis):
        rows, columns = axis.items(i), axis.items(j)
        tile, facing = _dense(matrix[rows, columns]), _dense(matrix[columns, rows]).T
        for faults, problem in (
            (~np.isfinite(tile + facing), "has NaN or infinity at {0} or {1}. Fill them in"),
            (
                ~np.isclose(tile, facing, rtol=1e-4, atol=1e-6),
                "is not symmetric: {0} and {1} differ. Give (S + S.T) / 2",
            ),
        ):
            if faults.any():
                a, b = (np.argwhere(faults)[0] + [rows.start, columns.start]).tolist()
                raise InputError(f"{name} {problem.format([a, b], [b, a])}.")
        if unit_diagonal and i == j and (off := ~np.isclose(tile.diagonal(), 1, atol=1e-4)).any():
            a = rows.start + int(off.argmax())
            raise InputError(f"{name} must have 1 on its diagonal, but {[a, a]} is not. Set it.")
    return matrix


def store_symmetric(matrix: Any, folder: Folder) -> PlainTiles:
    """Write its lower tiles from this process, so that it never sits in a task graph."""
    axis = Axis.even(matrix.shape[0])
    tiles = PlainTiles(axis.size, axis.step, folder)
    tiles.create()
    for i, j in _lower_tiles(axis):
        tiles.array.write_chunk((i, j), _dense(matrix[axis.items(i), axis.items(j)]).copy())
    return tiles
