"""Matrices in arrays that are read a slice at a time: NumPy's files, HDF5 and Zarr."""

import contextlib
import math
import zipfile
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse
from numpy.lib import format as npy

from ..._matrix.canonical import canonical
from ..._matrix.rows import cut_by_entries
from ..._runtime.plan import check_result_fits
from ..._storage import remote
from ..._types import Array
from ...errors import InputError
from ..sources import BATCH_ENTRIES, Batch, Entries, MatrixRows, ReadOptions, Source, check_shape
from .files import File
from .finding import source_of
from .values import as_positions, counting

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


def choose_layer(where: Any, names: Collection[str], given: str | None) -> str:
    """Return the given name, or else that of the only matrix."""
    chosen = next(iter(names)) if given is None and len(names) == 1 else given
    if chosen is None or chosen not in names:
        fault = f"has no layer {given!r}" if given else "holds several matrices, or none"
        raise InputError(f"{where} {fault}. Choose one with layer (--layer): {list(names)}.")
    return chosen


def entries_of(matrix: Any, first_row: int = 0, first_column: int = 0) -> Entries:
    block = canonical(matrix, "The input").tocoo()
    return Entries(block.row + first_row, block.col + first_column, block.data)


@dataclass(frozen=True)
class SlicedMatrix:
    """A matrix stored row by row, or column by column: dense, or as CSR or CSC."""

    file: File
    #: Opens the file anew, in whichever process calls it, and gives an array or a group of them.
    open: Callable[[], Any]
    shape: tuple[int, int]
    by_columns: bool = False
    #: What the values, indices and offsets of a sparse matrix are called. Empty if it is dense.
    arrays: tuple[str, ...] = ()

    def source(self, in_one_part: bool = False, **known: Any) -> Source:
        """`in_one_part` is for a compressed stream, which cannot be entered halfway."""
        check_shape(str(self.file), self.shape)
        height, width = self.shape[::-1] if self.by_columns else self.shape
        cuts, size = self._sparse_cuts(height) if self.arrays else self._dense_cuts(height, width)
        step = len(cuts) if in_one_part else _BATCHES_PER_PART
        parts = [partial(self._read, cuts[i : i + step + 1]) for i in range(0, len(cuts) - 1, step)]
        kind = "entries" if self.by_columns else "rows"
        return source_of(kind, [self.file], parts, shape=self.shape, size=size, **known)

    def _dense_cuts(self, height: int, width: int) -> tuple[list[int], int]:
        # Mostly zeros, as a rule; and a header may claim cells that the file does not hold.
        most = 4 * height * width if self.file.is_folder else 20 * self.file.size
        step = max(1, BATCH_ENTRIES // max(width, 1), height // 2**20)
        return [*range(0, height, step), height], min(8 * height * width, most)

    def _sparse_cuts(self, height: int) -> tuple[list[int], int]:
        with self.open() as group:  # which makes a message of each ValueError
            data, indices, indptr = (group[name] for name in self.arrays)
            if indptr.shape != (height + 1,):
                raise ValueError(f"its offsets do not fit the shape {self.shape}")
            check_result_fits(f"The index of {self.file}", 32 * height, "check its header")
            offsets, room = np.asarray(indptr[:], np.int64), min(data.shape[0], indices.shape[0])
            if offsets[0] or offsets[-1] > room or (np.diff(offsets) < 0).any():
                raise ValueError("its offsets do not fit its entries")
        return cut_by_entries(np.diff(offsets), BATCH_ENTRIES, 2**20).tolist(), 8 * int(offsets[-1])

    def _read(self, cuts: list[int]) -> Iterator[Batch]:
        for block, start in zip(self._blocks(cuts), cuts, strict=False):
            yield entries_of(block.T, 0, start) if self.by_columns else MatrixRows(block)

    def _blocks(self, cuts: list[int]) -> Iterator[Any]:
        width, what = (self.shape[0], "row") if self.by_columns else (self.shape[1], "column")
        with self.open() as stored:
            if not self.arrays:
                yield from (canonical(stored[a:b], str(self.file)) for a, b in pairwise(cuts))
                return
            data, indices, indptr = (stored[name] for name in self.arrays)
            all_offsets = np.asarray(indptr[cuts[0] : cuts[-1] + 1], np.int64)
            for start, stop in pairwise(cuts):
                offsets = all_offsets[start - cuts[0] : stop - cuts[0] + 1]
                span = slice(int(offsets[0]), int(offsets[-1]))
                places = _positions(self.file, indices, span, width, what)
                arrays = _real_numbers(data[span]), places, offsets - span.start
                yield scipy.sparse.csr_array(arrays, (stop - start, width))


def _positions(file: File, indices: Any, span: slice, size: int, what: str) -> Array:
    return as_positions(indices[span], size, 0, what, counting(f"{file}, entry", span.start))


def _real_numbers(values: Array) -> Array:
    if values.dtype.kind not in "biuf":
        raise ValueError(f"its values are of type {values.dtype}, not real numbers")
    return values if values.dtype == np.float32 else values.astype(np.float64)


class _Stream:
    """An array in an open .npy stream. One in Fortran order is seen transposed."""

    def __init__(self, stream: Any, size: int | None) -> None:
        is_old = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
        shape, self.is_transposed, self.dtype = read_header(stream)
        self.shape = shape[::-1] if self.is_transposed else shape
        self._stream, self._start = stream, stream.tell()
        end = self._start + math.prod(shape) * self.dtype.itemsize
        if size is not None and end > size and not self.dtype.hasobject:
            raise ValueError(f"its header claims the shape {shape}, but it has {size:,} bytes")

    def __getitem__(self, rows: slice) -> Array:
        if self.dtype.hasobject:
            raise ValueError("it holds pickled objects, which could run code")
        start, stop, _ = rows.indices(self.shape[0] if self.shape else 1)
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        self._stream.seek(self._start + start * row_bytes)
        content = self._stream.read((stop - start) * row_bytes)
        if len(content) < (stop - start) * row_bytes:
            raise ValueError("it is cut off")
        return np.frombuffer(content, self.dtype).reshape(stop - start, *self.shape[1:])


@contextlib.contextmanager
def _open_npy(file: File) -> Iterator[_Stream]:
    with file.open("NumPy .npy") as raw:
        yield _Stream(raw, None if file.compression else file.size)


@contextlib.contextmanager
def _open_npz(file: File, member: str | None = None) -> Iterator[Any]:
    with file.open(".npz") as raw, zipfile.ZipFile(raw) as archive:
        members = (each for each in archive.infolist() if each.filename.endswith(".npy"))
        arrays = {m.filename[:-4]: _Stream(archive.open(m), m.file_size) for m in members}
        yield arrays if member is None else arrays[member]


def _dense(file: File, opener: Any, in_one_part: bool) -> Source:
    with opener() as array:
        shape = array.shape[::-1] if array.is_transposed else array.shape
    return SlicedMatrix(file, opener, shape, array.is_transposed).source(in_one_part)


def read_npy(file: File, options: ReadOptions) -> Source:
    return _dense(file, partial(_open_npy, file), bool(file.compression))


def _coordinates(file: File, shape: tuple[int, int]) -> Iterator[Entries]:
    with _open_npz(file) as arrays:
        for start in range(0, arrays["data"].shape[0], BATCH_ENTRIES):
            span = slice(start, start + BATCH_ENTRIES)
            rows = _positions(file, arrays["row"], span, shape[0], "row")
            columns = _positions(file, arrays["col"], span, shape[1], "column")
            yield Entries(rows, columns, _real_numbers(arrays["data"][span]))


def _whole(file: File) -> Iterator[MatrixRows]:
    with file.open(".npz") as raw:
        yield MatrixRows(scipy.sparse.load_npz(raw))


def read_npz(file: File, options: ReadOptions) -> Source:
    with _open_npz(file) as arrays:
        if not {"format", "shape", "data"} <= set(arrays):
            name = choose_layer(file, arrays, options.layer)
            return _dense(file, partial(_open_npz, file, name), in_one_part=True)
        options.refuse(["layer"], f"{file} holds one sparse matrix, and")
        layout = arrays["format"][:1].astype(str)[0]
        shape: Any = tuple(arrays["shape"][:3].tolist())
    check_shape(str(file), shape)
    if layout in ("csr", "csc"):
        matrix = SlicedMatrix(file, partial(_open_npz, file), shape, layout == "csc", CSR_ARRAYS)
        return matrix.source(in_one_part=True)
    size = 8 * math.prod(arrays["data"].shape)
    if "row" in arrays:
        parts = [partial(_coordinates, file, shape)]
        return source_of("entries", [file], parts, shape=shape, size=size)
    return source_of("rows", [file], [partial(_whole, file)], shape=shape, size=size)
