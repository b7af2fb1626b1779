"""Copying the pieces' columns end to end into Zarr arrays, with AnnData's attributes."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .._matrix.profile import block_memory
from .._runtime.stage import run_stage
from .._storage.arrays import TEXT, ChunkedArray, dtype_name
from .._storage.csr import offsets_of
from .._storage.folders import Folder
from .._storage.state import fingerprint
from .._types import Array
from .pieces import Piece

_Part = TypeVar("_Part")
#: A task writes this many chunks of each array.
SPAN_CHUNKS = 8


def anndata_type(kind: str, version: str = "0.2.0") -> dict[str, Any]:
    return {"encoding-type": kind, "encoding-version": version}


def array_type(dtype: str) -> dict[str, Any]:
    return anndata_type("string-array" if dtype == TEXT else "array")


def write_column(folder: Folder, values: Array) -> None:
    ChunkedArray.of(folder, values, array_type(dtype_name(values)))


def new_column(folder: Folder, n_rows: int, dtype: str, chunk: int | None = None) -> ChunkedArray:
    chunks = None if chunk is None else (min(n_rows, chunk),)
    return ChunkedArray.create(folder, (n_rows,), dtype, chunks, array_type(dtype))


def spans_of(
    parts: Sequence[_Part], sizes: Sequence[int], span: int
) -> Iterator[tuple[int, list[tuple[_Part, slice]]]]:
    """Yield the start of each span of the joined parts, and the slices of parts that fill it."""
    offsets = offsets_of(list(sizes))
    for start in range(0, offsets[-1], span):
        first, last = np.searchsorted(offsets, [start + 1, min(start + span, offsets[-1])])
        within = (start - offsets).tolist()
        numbers = range(first - 1, last)
        yield start, [(parts[i], slice(max(within[i], 0), within[i] + span)) for i in numbers]


def _pack_span(
    read: Callable[[Piece], list[Array]],
    slices: list[tuple[Piece, slice]],
    arrays: list[ChunkedArray],
    start: int,
    digest: bool,
) -> str:
    parts = [[column[span].copy() for column in read(piece)] for piece, span in slices]
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    for array, values in zip(arrays, columns, strict=True):
        array.write_rows(start, values)
    return fingerprint(columns) if digest else ""


def pack(
    label: str | None,
    read: Callable[[Piece], list[Array]],
    pieces: Sequence[Piece],
    arrays: list[ChunkedArray],
    sizes: list[int] | None = None,
    digest: bool = True,
) -> str:
    """Fill arrays of like chunks from the pieces, and return a digest of what was written.

    `sizes` are the numbers of values that the pieces give; by default, one for each row.
    """
    sizes = [len(piece.lengths) for piece in pieces] if sizes is None else sizes
    pieces = [replace(piece, labels=None) for piece in pieces]  # or they would travel with them
    spans = spans_of(pieces, sizes, SPAN_CHUNKS * arrays[0].chunks[0])
    tasks = [partial(_pack_span, read, slices, arrays, start, digest) for start, slices in spans]
    digests = run_stage(label, tasks, max(block_memory(), 2**26))
    return hashlib.sha256("".join(digests).encode()).hexdigest()
