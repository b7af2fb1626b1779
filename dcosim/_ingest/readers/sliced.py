"""Matrices in arrays that are read a slice at a time: HDF5, Zarr, .npy and .npz."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse

from ..._matrix.canonical import canonical
from ..._matrix.rows import cut_by_entries
from ..._runtime.plan import check_result_fits
from ..._types import Array
from ...errors import InputError
from ..sources import BATCH_ENTRIES, Batch, Entries, MatrixRows, Source, check_shape
from .files import File, source_of
from .values import as_positions

#: Opens the file anew, in whichever process calls it, and gives an array or a group of them.
Opener = Callable[[], AbstractContextManager[Any]]

CSR_ARRAYS = ("data", "indices", "indptr")
_BATCHES_PER_PART = 8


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

    def source(self, in_one_part: bool = False, **known: Any) -> Source:
        """`in_one_part` is for a compressed stream, which cannot be entered halfway."""
        check_shape(self.file.path, self.shape)
        cuts, size = self._dense_cuts() if self.arrays is None else self._sparse_cuts()
        step = len(cuts) if in_one_part else _BATCHES_PER_PART
        parts = [partial(self._read, cuts[i : i + step + 1]) for i in range(0, len(cuts) - 1, step)]
        kind = "entries" if self.by_columns else "rows"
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
        with self.open() as stored:
            arrays = [stored[name] for name in self.arrays or ()]
            offsets = np.asarray(arrays[2][cuts[0] : cuts[-1] + 1], np.int64) if arrays else None
            for start, stop in pairwise(cuts):
                if offsets is None:
                    block = canonical(stored[start:stop], self.file.path)
                else:
                    block = self._sparse_block(
                        arrays, offsets[start - cuts[0] : stop - cuts[0] + 1]
                    )
                yield entries_of(block.T, 0, start) if self.by_columns else MatrixRows(block)

    def _sparse_block(self, arrays: list[Any], offsets: Array) -> Any:
        first, last, width = int(offsets[0]), int(offsets[-1]), self._stored_shape[1]
        indices = as_positions(
            np.asarray(arrays[1][first:last], np.int64),
            width,
            0,
            "row" if self.by_columns else "column",
            lambda entry: f"{self.file}, entry {first + entry}",
        )
        values = real_numbers(arrays[0][first:last], self.file)
        return scipy.sparse.csr_array((values, indices, offsets - first), (len(offsets) - 1, width))


def real_numbers(values: Array, file: File) -> Array:
    if values.dtype.kind not in "biuf":
        raise InputError(f"{file} holds values of type {values.dtype}; it must hold real numbers.")
    return values if values.dtype == np.float32 else values.astype(np.float64)
