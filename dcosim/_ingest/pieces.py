"""Runs of rows in scratch. Ingest tasks each write their own, for blocks do not end on chunks."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._matrix.canonical import first_unusable
from .._storage.csr import make_csr, offsets_of
from .._storage.folders import Folder
from .._storage.scratch import read_table, write_tables
from .._types import Array, Sparse
from ..errors import InputError
from .sources import MAX_RECORD


def _as_string(value: Any) -> str | None:
    if pd.isna(value) is True:
        return None
    # JSON and file names can hold half of a surrogate pair, which Arrow refuses.
    return str(value).encode(errors="replace").decode()


def _as_array(values: Any, convert: Callable[[int, Any], str | None]) -> pa.Array:
    """The values with their own type, or as strings if they have no plain one in common."""
    try:
        is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
        array = values if is_arrow else pa.array(values, from_pandas=True)
        if isinstance(array, pa.ChunkedArray):
            array = pa.concat_arrays([_as_array(chunk, convert) for chunk in array.chunks])
        if pa.types.is_dictionary(array.type):
            array = array.dictionary_decode()
        if pa.types.is_null(array.type):
            return array
        if pa.types.is_boolean(array.type) or pa.types.is_integer(array.type):
            return array.cast(pa.int64())
        return array.cast(pa.float64() if pa.types.is_floating(array.type) else pa.large_string())
    except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
        values = values.to_pylist() if isinstance(values, pa.Array | pa.ChunkedArray) else values
        return pa.array([convert(*each) for each in enumerate(values)], pa.large_string())


def as_arrow(values: Any) -> pa.Array:
    """Names or labels as 64-bit numbers or as strings; a mixture becomes strings."""
    return _as_array(values, lambda _, value: _as_string(value))


def as_text(values: Any, place: Callable[[int], str]) -> pa.Array:
    """Documents as strings. A missing one is empty, and a list of strings is joined."""

    def convert(number: int, value: Any) -> str | None:
        if isinstance(value, list | tuple | np.ndarray) and all(isinstance(x, str) for x in value):
            return _as_string(" ".join(value))
        if isinstance(value, bytes) or not (value is None or pd.api.types.is_scalar(value)):
            raise InputError(
                f"{place(number)}: the text is a {type(value).__name__}. Choose a field of strings."
            )
        return _as_string(value)

    texts = _as_array(values, convert).cast(pa.large_string()).fill_null("")
    if len(texts) and pc.max(pc.binary_length(texts)).as_py() > MAX_RECORD:
        lengths = pc.utf8_length(texts).to_numpy()
        if lengths.max() > MAX_RECORD:
            raise InputError(
                f"{place(int(lengths.argmax()))}: the document is longer than the limit of "
                f"{MAX_RECORD:,} characters. Split it."
            )
    return texts


def common_type(types: set[pa.DataType]) -> pa.DataType:
    kinds = types - {pa.null()}
    return kinds.pop() if len(kinds) == 1 else pa.large_string()


@dataclass(frozen=True, eq=False)
class Piece:
    """What the driver knows of a run of rows: a few numbers for each."""

    folder: Folder
    name: str
    lengths: Array
    #: Where the entries are: a piece that is changed gets a new folder, so tasks can be repeated.
    stage: str = ""
    width: int = 0
    dtype: str = "float32"
    fault: tuple[int, int, float] | None = None
    #: The type of each column of notes ("name", "snippet") that was written for these rows.
    notes: dict[str, pa.DataType] = field(default_factory=dict)
    labels: pa.DictionaryArray | None = None

    def with_notes(self, labels: Any, **columns: Any) -> "Piece":
        notes = {name: as_arrow(values) for name, values in columns.items() if values is not None}
        if notes:
            write_tables(self.folder / "notes", self.name, [pa.table(notes)])
        return replace(
            self,
            # A missing id must not pass for a number.
            notes={n: pa.large_string() if a.null_count else a.type for n, a in notes.items()},
            labels=None if labels is None else as_arrow(labels).dictionary_encode(),
        )

    def with_entries(self, block: Sparse, stage: str) -> "Piece":
        table = pa.table(
            {"indices": block.indices.astype(np.int32, copy=False), "data": block.data}
        )
        write_tables(self.folder / stage, self.name, [table])
        return replace(
            self,
            stage=stage,
            lengths=np.diff(block.indptr).astype(np.int32),
            width=block.shape[1],
            dtype=block.dtype.name,
            fault=first_unusable(block),
        )

    def read_entries(self) -> pa.Table:
        return read_table(self.folder / self.stage, self.name)

    def read_notes(self) -> pa.Table:
        return read_table(self.folder / "notes", self.name)

    def read(self, width: int | None = None) -> Sparse:
        table = self.read_entries()
        data, indices = table["data"].to_numpy(), table["indices"].to_numpy()
        return make_csr(data, indices, offsets_of(self.lengths), width or self.width)


def new_piece(folder: Folder, name: str, n_rows: int = 0) -> Piece:
    return Piece(folder, name, np.zeros(n_rows, np.int32))
