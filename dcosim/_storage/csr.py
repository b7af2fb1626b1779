"""A sparse matrix in Zarr: CSR in AnnData's layout, with 64-bit offsets."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse

from .._types import Array, Sparse
from .arrays import ChunkedArray, create_group
from .folders import Folder

#: Each block of rows reads whole chunks of offsets, so these are kept near a block's length.
_OFFSETS_PER_CHUNK = 1 << 16


def make_csr(data: Array, indices: Array, indptr: Array, n_columns: int) -> Sparse:
    """Wrap arrays as a CSR block, with the kernels' 32-bit indices where they suffice."""
    index = np.int32 if len(data) < 2**31 else np.int64
    # Given the arrays, the constructor would copy any that is a small view of a larger one.
    block = scipy.sparse.csr_array((len(indptr) - 1, n_columns), dtype=data.dtype)
    block.data = data
    block.indices = indices.astype(index, copy=False)
    block.indptr = indptr.astype(index, copy=False)
    return block


def offsets_of(lengths: Array | list[int]) -> Array:
    """Return where each of these runs starts, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


@dataclass(frozen=True)
class StoredCSR:
    folder: Folder
    shape: tuple[int, int]
    data: ChunkedArray
    indices: ChunkedArray
    indptr: ChunkedArray

    @classmethod
    def create(cls, folder: Folder, indptr: Array, n_columns: int, dtype: str) -> Self:
        """Write the offsets, and make room for the entries."""
        shape, nnz = (len(indptr) - 1, int(n_columns)), int(indptr[-1])
        encoding = {"encoding-type": "csr_matrix", "encoding-version": "0.1.0"}
        create_group(folder, encoding | {"shape": shape})
        chunks = (min(len(indptr), _OFFSETS_PER_CHUNK),)
        return cls(
            folder,
            shape,
            ChunkedArray.create(folder / "data", (nnz,), dtype),
            ChunkedArray.create(folder / "indices", (nnz,), "int32"),
            ChunkedArray.of(folder / "indptr", indptr.astype(np.int64, copy=False), chunks=chunks),
        )

    @classmethod
    def open(cls, folder: Folder) -> Self:
        n_rows, n_columns = folder.read_json("zarr.json")["attributes"]["shape"]
        arrays = (ChunkedArray.open(folder / name) for name in ("data", "indices", "indptr"))
        return cls(folder, (n_rows, n_columns), *arrays)

    @classmethod
    def of(cls, folder: Folder, matrix: Sparse) -> Self:
        """Write a whole matrix."""
        stored = cls.create(folder, matrix.indptr, matrix.shape[1], matrix.dtype.name)
        stored.data.write_rows(0, matrix.data)
        stored.indices.write_rows(0, matrix.indices)
        return stored

    def read(self, start: int, stop: int) -> Sparse:
        indptr = self.indptr[start : stop + 1]
        entries = slice(indptr[0], indptr[-1])
        return make_csr(
            self.data[entries], self.indices[entries], indptr - indptr[0], self.shape[1]
        )
