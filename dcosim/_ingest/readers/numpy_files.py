"""NumPy's .npy, and .npz as SciPy and NumPy write it. Neither is loaded whole, nor unpickled."""

import contextlib
import math
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from numpy.lib import format as npy

from ..._types import Array
from ...errors import InputError
from ..sources import BATCH_ENTRIES, Entries, MatrixRows, ReadOptions, Source, check_shape
from .files import File
from .identity import source_of
from .sliced import CSR_ARRAYS, SlicedMatrix, entry_place, real_numbers
from .values import as_positions


class _Stream:
    """An array in an open .npy stream. One in Fortran order is seen transposed."""

    def __init__(self, stream: Any, size: int | None) -> None:
        is_old = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
        shape, self.is_transposed, self.dtype = read_header(stream)
        self.shape = shape[::-1] if self.is_transposed else shape
        self._stream, self._start = stream, stream.tell()
        if self.dtype.hasobject:
            raise ValueError("it holds pickled objects, which could run code")
        if size is not None and self._start + math.prod(shape) * self.dtype.itemsize > size:
            raise ValueError(f"its header claims the shape {shape}, but it has {size:,} bytes")

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self.shape[0] if self.shape else 1)
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        self._stream.seek(self._start + start * row_bytes)
        content = self._stream.read((stop - start) * row_bytes)
        if len(content) < (stop - start) * row_bytes:
            raise ValueError("it is cut off")
        return np.frombuffer(content, self.dtype).reshape(stop - start, *self.shape[1:])


class _Archive:
    def __init__(self, raw: Any) -> None:
        self._zip = zipfile.ZipFile(raw)
        self.names = [name[:-4] for name in self._zip.namelist() if name.endswith(".npy")]

    def __getitem__(self, name: str) -> _Stream:
        member = self._zip.getinfo(f"{name}.npy")
        return _Stream(self._zip.open(member), member.file_size)


@contextlib.contextmanager
def _open_npy(file: File) -> Iterator[_Stream]:
    with file.open("NumPy .npy") as raw:
        yield _Stream(raw, None if file.compression else file.size)


@contextlib.contextmanager
def _open_npz(file: File, member: str | None = None) -> Iterator[Any]:
    with file.open(".npz") as raw:
        yield _Archive(raw) if member is None else _Archive(raw)[member]


def _dense(file: File, opener: Any, in_one_part: bool) -> Source:
    with opener() as array:
        shape = array.shape[::-1] if array.is_transposed else array.shape
    return SlicedMatrix(file, opener, shape, array.is_transposed).source(in_one_part)


def read_npy(file: File, options: ReadOptions) -> Source:
    return _dense(file, partial(_open_npy, file), bool(file.compression))


def _coordinates(file: File, shape: tuple[int, int]) -> Iterator[Entries]:
    with _open_npz(file) as archive:
        data, rows, columns = archive["data"], archive["row"], archive["col"]
        for start in range(0, data.shape[0], BATCH_ENTRIES):
            span = slice(start, start + BATCH_ENTRIES)
            place = partial(entry_place, file, start)
            yield Entries(
                as_positions(rows[span], shape[0], 0, "row", place),
                as_positions(columns[span], shape[1], 0, "column", place),
                real_numbers(data[span], file),
            )


def _whole(file: File) -> Iterator[MatrixRows]:
    with file.open(".npz") as raw:
        yield MatrixRows(scipy.sparse.load_npz(raw))


def _dense_member(file: File, names: list[str], layer: str | None) -> Source:
    if layer not in names and (layer is not None or len(names) != 1):
        raise InputError(f"{file} holds the arrays {names}. Choose one with layer (--layer).")
    return _dense(file, partial(_open_npz, file, layer or names[0]), in_one_part=True)


def read_npz(file: File, options: ReadOptions) -> Source:
    with _open_npz(file) as archive:
        if not {"format", "shape", "data"} <= set(archive.names):
            return _dense_member(file, archive.names, options.layer)
        layout = archive["format"][:1].astype(str)[0]
        shape: Any = tuple(archive["shape"][:3].tolist())
        size = 8 * math.prod(archive["data"].shape)
    check_shape(file.path, shape)
    if layout in ("csr", "csc"):
        matrix = SlicedMatrix(file, partial(_open_npz, file), shape, layout == "csc", CSR_ARRAYS)
        return matrix.source(in_one_part=True)
    if "row" in archive.names:
        parts = [partial(_coordinates, file, shape)]
        return source_of("entries", [file], parts, shape=shape, size=size)
    return source_of("rows", [file], [partial(_whole, file)], shape=shape, size=size)
