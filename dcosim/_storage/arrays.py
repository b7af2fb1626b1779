"""Zarr arrays that are read and written one whole chunk at a time."""

import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numcodecs
import numpy as np
import pandas as pd
import pyarrow as pa

from .._types import Array
from .folders import Folder

TEXT = "str"
NUMBERS_PER_CHUNK = 1 << 18
TEXTS_PER_CHUNK = 1 << 15


@lru_cache(maxsize=256)
def _metadata(shape: tuple[int, ...], chunks: tuple[int, ...], dtype: str) -> dict[str, Any]:
    import zarr
    from zarr.codecs import Crc32cCodec

    files: dict[str, Any] = {}
    zarr.create_array(
        zarr.storage.MemoryStore(files),
        shape=shape,
        chunks=chunks,
        dtype=str if dtype == TEXT else dtype,
        compressors=[Crc32cCodec()],
        chunk_key_encoding={"name": "default", "separator": "."},
        zarr_format=3,
    )
    return json.loads(files["zarr.json"].to_bytes())


def create_group(folder: Folder, attributes: dict[str, Any] | None = None) -> None:
    content = {"zarr_format": 3, "node_type": "group", "attributes": attributes or {}}
    folder.write_json("zarr.json", content)


def dtype_name(values: Array) -> str:
    """Return a `ChunkedArray`'s dtype for these values. Dates with a time zone are objects."""
    present = (each for each in values.flat if each is not pd.NaT)
    if values.dtype == object and isinstance(first := next(present, None), pd.Timestamp):
        return dtype_for(pa.array(pd.DatetimeIndex([first])).type)
    return TEXT if values.dtype.kind in "OUT" else values.dtype.name


def dtype_for(kind: pa.DataType) -> str:
    """Return a `ChunkedArray`'s dtype for an Arrow type."""
    if pa.types.is_timestamp(kind):
        return f"datetime64[{kind.unit}, {kind.tz}]" if kind.tz else f"datetime64[{kind.unit}]"
    return TEXT if kind == pa.large_string() else np.dtype(kind.to_pandas_dtype()).name


def _without_zone(dtype: str) -> tuple[str, str | None]:
    plain, _, zone = dtype.partition(", ")
    return (f"{plain}]", zone[:-1]) if zone else (dtype, None)


def _dtype_in(metadata: dict[str, Any]) -> str:
    kind = metadata["data_type"]
    if isinstance(kind, str):
        return TEXT if kind == "string" else kind
    details = [kind["configuration"]["unit"], metadata["attributes"].get("time-zone")]
    return f"{kind['name'].removeprefix('numpy.')}[{', '.join(filter(None, details))}]"


@dataclass(frozen=True)
class ChunkedArray:
    """A Zarr array with a checksum on each chunk. Indexing reads along the first axis."""

    folder: Folder
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: str

    @classmethod
    def create(
        cls,
        folder: Folder,
        shape: tuple[int, ...],
        dtype: str,
        chunks: tuple[int, ...] | None = None,
        attributes: dict[str, Any] | None = None,
    ) -> Self:
        """Write an empty array's metadata. By default, its chunks are runs of whole rows."""
        shape = tuple(int(side) for side in shape)
        if chunks is None:
            cells = TEXTS_PER_CHUNK if dtype == TEXT else NUMBERS_PER_CHUNK
            chunks = (min(shape[0], cells // max(1, int(np.prod(shape[1:])))), *shape[1:])
        chunks = tuple(max(1, int(side)) for side in chunks)
        plain, zone = _without_zone(dtype)
        attributes = (attributes or {}) | ({"time-zone": zone} if zone else {})
        metadata = _metadata(shape, chunks, plain) | {"attributes": attributes}
        folder.write_json("zarr.json", metadata)
        return cls(folder, shape, chunks, dtype)

    @classmethod
    def open(cls, folder: Folder) -> Self:
        metadata = folder.read_json("zarr.json")
        chunks = metadata["chunk_grid"]["configuration"]["chunk_shape"]
        return cls(folder, tuple(metadata["shape"]), tuple(chunks), _dtype_in(metadata))

    @classmethod
    def of(
        cls,
        folder: Folder,
        values: Array,
        attributes: dict[str, Any] | None = None,
        chunks: tuple[int, ...] | None = None,
    ) -> Self:
        """Write a whole array."""
        array = cls.create(folder, values.shape, dtype_name(values), chunks, attributes)
        array.write_rows(0, values)
        return array

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def numpy_dtype(self) -> np.dtype:
        return np.dtype(object if self.dtype == TEXT else _without_zone(self.dtype)[0])

    def write_chunk(self, index: tuple[int, ...], values: Array) -> None:
        """Write one chunk. In a memory folder the values are kept, so do not change them after."""
        if values.dtype == object and self.numpy_dtype.kind == "M":
            values = pd.to_datetime(values, utc=True).tz_localize(None).to_numpy()
        chunk = np.asarray(values, self.numpy_dtype)
        if chunk.shape != self.chunks:
            chunk = np.full(self.chunks, "" if self.dtype == TEXT else 0, self.numpy_dtype)
            chunk[tuple(slice(side) for side in values.shape)] = values
        encoded = numcodecs.VLenUTF8().encode(chunk) if self.dtype == TEXT else chunk
        self.folder.write(".".join(map(str, ("c", *index))), encoded)

    def read_chunk(self, index: tuple[int, ...]) -> Array:
        """Return one chunk, at full size. It may be the store's own copy: do not change it."""
        payload = self.folder.read(".".join(map(str, ("c", *index))))
        if self.dtype == TEXT:
            return numcodecs.VLenUTF8().decode(payload).reshape(self.chunks)
        return payload.view(self.numpy_dtype).reshape(self.chunks)

    def write_rows(self, start: int, values: Array) -> None:
        """Write rows from a chunk's border to another, or to the end."""
        step, others = self.chunks[0], (0,) * (len(self.shape) - 1)
        for offset in range(0, len(values) if values.size else 0, step):
            self.write_chunk(((start + offset) // step, *others), values[offset : offset + step])

    def __getitem__(self, which: slice | Array) -> Array:
        rows, zone = self._read(which), _without_zone(self.dtype)[1]
        return pd.DatetimeIndex(rows, tz="UTC").tz_convert(zone).to_numpy() if zone else rows

    def _read(self, which: slice | Array) -> Array:
        step, others = self.chunks[0], (0,) * (len(self.shape) - 1)
        if isinstance(which, slice):
            start, stop, _ = which.indices(len(self))
            rows = np.empty((max(stop - start, 0), *self.shape[1:]), self.numpy_dtype)
            for first in range(start - start % step, stop if rows.size else 0, step):
                low, high = max(first, start), min(first + step, stop)
                chunk = self.read_chunk((first // step, *others))
                rows[low - start : high - start] = chunk[low - first : high - first]
            return rows
        rows = np.empty((len(which), *self.shape[1:]), self.numpy_dtype)
        order = np.argsort(which // step, kind="stable")
        homes, firsts = np.unique(which[order] // step, return_index=True)
        for home, here in zip(homes, np.split(order, firsts[1:]), strict=False):
            rows[here] = self.read_chunk((int(home), *others))[which[here] % step]
        return rows
