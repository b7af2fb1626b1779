"""Matrices in arrays that are read a slice at a time: HDF5, Zarr, .npy and .npz."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse

from ..._matrix.canonical import canonical
from ..._matrix.rows import cut_by_entries
from ..._runtime.plan import check_result_fits
from ..._storage import remote
from ..._types import Array
from ...errors import InputError
from ..sources import BATCH_ENTRIES, Batch, Entries, MatrixRows, Source, check_shape
from .files import File
from .identity import source_of
from .values import as_positions

#: Opens the file anew, in whichever process calls it, and gives an array or a group of them.
Opener = Callable[[], contextlib.AbstractContextManager[Any]]

CSR_ARRAYS = ("data", "indices", "indptr")
_BATCHES_PER_PART = 8


@contextlib.contextmanager
def open_node(file: File, path: str = "") -> Iterator[Any]:
    """Open the root of an HDF5 file or a Zarr folder, or the group or array at a path in it."""
    root: Any
    if file.is_folder:
        import zarr

        system, place = remote.filesystem(file.path, file.options)
        with file.parsing("Zarr"):
            root = zarr.open(system.get_mapper(place) if "://" in file.path else place, mode="r")
            yield root[path] if path else root
        return
    import h5py

    with file.open("HDF5") as raw:
        try:
            is_plain = not (remote.is_url(file.path) or file.compression)
            root = h5py.File(file.path if is_plain else raw, "r", locking=False)
        except OSError:  # by its path, HDF5 refuses a file that this process holds open
            root = h5py.File(raw, "r")
        with root:
            yield root[path] if path else root


def is_array(node: Any) -> bool:
    return hasattr(node, "dtype")


def entry_place(file: File, first: int, number: int) -> str:
    return f"{file}, entry {first + number}"


def _with_fields(read: Callable[..., Any], fields: Any, *data: Any) -> Iterator[MatrixRows]:
    for batch in read(*data):
        yield replace(batch, fields=fields[: batch.matrix.shape[0]])
        fields = fields[batch.matrix.shape[0] :]


def carrying(read: Any, fields: Any, start: int, stop: int) -> Any:
    """Return a part that also gives its rows of a table of fields, if there is one."""
    # A slice would pickle with all of the table.
    return (
        read if fields is None else partial(_with_fields, read, fields.take(np.arange(start, stop)))
    )


def entries_of(matrix: Any, first_row: int = 0, first_column: int = 0) -> Entries:
    block = canonical(matrix, "The input").tocoo()
    return Entries(block.row + first_row, block.col + first_column, block.data)


@dataclass(frozen=True)
class SlicedMatrix:
    """A matrix stored row by row, or column by column: dense, or as CSR or CSC."""

    file: File
    open: Opener
    shape: tuple[int, int]
    by_columns: bool = False
    #: What the values, indices and offsets of a sparse matrix are called. None if it is dense.
    arrays: tuple[str, str, str] | None = None

    @property
    def _stored_shape(self) -> tuple[int, int]:
        return self.shape[::-1] if self.by_columns else self.shape

    def source(self, in_one_part: bool = False, fields: Any = None, **known: Any) -> Source:
        """`in_one_part` is for a compressed stream, which cannot be entered halfway."""
        check_shape(self.file.path, self.shape)
        cuts, size = self._dense_cuts() if self.arrays is None else self._sparse_cuts()
        step = len(cuts) if in_one_part else _BATCHES_PER_PART
        runs = [cuts[i : i + step + 1] for i in range(0, len(cuts) - 1, step)]
        parts = [partial(self._read, run) for run in runs]
        kind, ends = "entries" if self.by_columns else "rows", [0, *(run[-1] for run in runs)]
        if fields is not None:
            if self.by_columns:  # fields travel with rows, which each part must then gather
                kind, ends = (
                    "rows",
                    np.linspace(0, self.shape[0], len(runs) + 1, dtype=int).tolist(),
                )
                parts = [partial(self._gather_rows, cuts, *span) for span in pairwise(ends)]
            parts = [
                carrying(part, fields, *span)
                for part, span in zip(parts, pairwise(ends), strict=True)
            ]
        return source_of(kind, [self.file], parts, shape=self.shape, size=size, **known)

    def _dense_cuts(self) -> tuple[list[int], int]:
        height, width = self._stored_shape
        # Mostly zeros, as a rule; and a header may claim cells that the file does not hold.
        size = (
            4 * height * width
            if self.file.is_folder
            else min(8 * height * width, 20 * self.file.size)
        )
        step = max(1, BATCH_ENTRIES // max(width, 1), height // 2**20)
        return [*range(0, height, step), height], size

    def _sparse_cuts(self) -> tuple[list[int], int]:
        with self.open() as group:
            data, indices, indptr = (group[name] for name in self.arrays or ())
            if indptr.shape != (self._stored_shape[0] + 1,):
                raise self._damaged(f"its offsets do not fit the shape {self.shape}")
            check_result_fits(f"The index of {self.file}", 32 * indptr.shape[0], "check its header")
            offsets = np.asarray(indptr[:], np.int64)
            lengths = np.diff(offsets)
            if (
                offsets[0]
                or (lengths < 0).any()
                or offsets[-1] > min(data.shape[0], indices.shape[0])
            ):
                raise self._damaged("its offsets do not fit its entries")
        return cut_by_entries(lengths, BATCH_ENTRIES, 2**20).tolist(), 8 * int(offsets[-1])

    def _damaged(self, fault: str) -> InputError:
        return InputError(f"{self.file} is damaged: {fault}. Write it again.")

    def _read(self, cuts: list[int]) -> Iterator[Batch]:
        for block, start in zip(self._blocks(cuts), cuts, strict=False):
            yield entries_of(block.T, 0, start) if self.by_columns else MatrixRows(block)

    def _gather_rows(self, cuts: list[int], start: int, stop: int) -> Iterator[Batch]:
        yield MatrixRows(scipy.sparse.vstack([b[:, start:stop] for b in self._blocks(cuts)]).T)

    def _blocks(self, cuts: list[int]) -> Iterator[Any]:
        with self.open() as stored:
            arrays = [stored[name] for name in self.arrays or ()]
            offsets = np.asarray(arrays[2][cuts[0] : cuts[-1] + 1], np.int64) if arrays else None
            for start, stop in pairwise(cuts):
                if offsets is None:
                    yield canonical(stored[start:stop], self.file.path)
                else:
                    yield self._sparse_block(arrays, offsets[start - cuts[0] : stop - cuts[0] + 1])

    def _sparse_block(self, arrays: list[Any], offsets: Array) -> Any:
        first, last, width = int(offsets[0]), int(offsets[-1]), self._stored_shape[1]
        indices = as_positions(
            np.asarray(arrays[1][first:last], np.int64),
            width,
            0,
            "row" if self.by_columns else "column",
            partial(entry_place, self.file, first),
        )
        values = real_numbers(arrays[0][first:last], self.file)
        return scipy.sparse.csr_array((values, indices, offsets - first), (len(offsets) - 1, width))


def real_numbers(values: Array, file: File) -> Array:
    if values.dtype.kind not in "biuf":
        raise InputError(f"{file} holds values of type {values.dtype}; it must hold real numbers.")
    return values if values.dtype == np.float32 else values.astype(np.float64)
