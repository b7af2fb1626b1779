"""Runs of rows in scratch. Ingest tasks each write their own, for blocks do not end on chunks."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._matrix.canonical import first_unusable
from .._storage.arrays import ChunkedArray
from .._storage.csr import make_csr, offsets_of
from .._storage.folders import Folder
from .._storage.scratch import read_table, write_tables
from .._types import Array, Sparse
from ..errors import InputError
from .names import as_strings
from .sources import MAX_RECORD


def _as_string(value: Any) -> str | None:
    if pd.isna(value) is True:
        return None
    # JSON and file names can hold half of a surrogate pair, which Arrow refuses.
    return str(value).encode(errors="replace").decode()


def _inferred(values: Any) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except OverflowError:
        return pa.array(values, pa.uint64(), from_pandas=True)


def _written_out(array: pa.Array) -> pa.Array:
    """Return periods, intervals and UUIDs as they print. A cast would give their inner numbers."""
    if pa.types.is_dictionary(array.type):
        known = _written_out(array.dictionary)
        return pa.DictionaryArray.from_arrays(array.indices, known, ordered=array.type.ordered)
    name = getattr(array.type, "extension_name", "")
    if name != "arrow.uuid" and not name.startswith("pandas."):
        return array
    values = array.to_pylist() if name == "arrow.uuid" else array.to_pandas()
    return pa.array(map(_as_string, values), pa.large_string())


def _as_array(values: Any, convert: Callable[[int, Any], str | None]) -> pa.Array:
    """Return the values with their own type, or as strings if they have no plain one in common."""
    try:
        array = values if isinstance(values, pa.Array | pa.ChunkedArray) else _inferred(values)
        if isinstance(array, pa.ChunkedArray):
            array = pa.concat_arrays([_as_array(chunk, convert) for chunk in array.chunks])
        if pa.types.is_dictionary((array := _written_out(array)).type):
            array = array.dictionary_decode()
        if pa.types.is_duration(array.type):
            return pa.array(map(_as_string, array.to_pandas()), pa.large_string())
        if array.type in (pa.null(), pa.uint64()) or pa.types.is_timestamp(array.type):
            return array
        if pa.types.is_date(array.type):
            return array.cast(pa.timestamp("s"))
        if pa.types.is_boolean(array.type) or pa.types.is_integer(array.type):
            return array.cast(pa.int64())
        return array.cast(pa.float64() if pa.types.is_floating(array.type) else pa.large_string())
    except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
        values = values.to_pylist() if isinstance(values, pa.Array | pa.ChunkedArray) else values
        return pa.array([convert(*each) for each in enumerate(values)], pa.large_string())


def as_arrow(values: Any) -> pa.Array:
    """Return names or labels as 64-bit numbers, dates or strings. A mixture becomes strings."""
    return _as_array(values, lambda _, value: _as_string(value))


def as_text(values: Any, place: Callable[[int], str]) -> pa.Array:
    """Return documents as strings. A missing one is empty, and a list of strings is joined."""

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
    """Return the type that names of all these types are brought to."""
    kinds = types - {pa.null()}
    if len(kinds) > 1 and all(map(pa.types.is_timestamp, kinds)):
        # No finer than need be, for nanoseconds end in the year 2262.
        unit = max((kind.unit for kind in kinds), key=["s", "ms", "us", "ns"].index)
        zones = {kind.tz for kind in kinds}
        return pa.timestamp(unit, zones.pop() if len(zones) == 1 else "UTC")
    return kinds.pop() if len(kinds) == 1 else pa.large_string()


def has_numbers(types: set[pa.DataType]) -> bool:
    return any(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in types)


def cast_names(names: Any, kind: pa.DataType) -> Any:
    """Return Arrow names as their `common_type`."""
    is_spelt_out = pa.types.is_floating(names.type) and names.type != kind
    return (as_strings(names) if is_spelt_out else names).cast(kind)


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
    #: Whether some name is a negative number, and whether the rows came as a sparse matrix.
    has_negative_names: bool = False
    came_sparse: bool = False
    #: The carried fields with no rows: their types, and the categories of those that have some.
    fields: pa.Table | None = None
    #: Where the fields are, and which of them lack some value.
    fields_stage: str = ""
    gaps: frozenset[str] = frozenset()
    #: Where the rows' texts and given vectors are.
    texts: ChunkedArray | None = None
    vectors: ChunkedArray | None = None

    def with_labels(self, labels: Any) -> "Piece":
        return (
            self if labels is None else replace(self, labels=as_arrow(labels).dictionary_encode())
        )

    def with_note(self, note: str, given: Any) -> "Piece":
        if given is None:
            return self
        values = as_arrow(given)
        write_tables(self.folder / f"{note}s", self.name, [pa.table({note: values})])
        # A missing id must not pass for a number.
        kind = pa.large_string() if values.null_count else values.type
        is_negative = self.has_negative_names or (kind == pa.int64() and pc.min(values).as_py() < 0)
        return replace(self, notes=self.notes | {note: kind}, has_negative_names=is_negative)

    def with_fields(self, table: pa.Table | None, stage: str = "fields") -> "Piece":
        if table is None or not table.num_columns:
            return self
        columns = [pa.chunked_array(map(_written_out, each.chunks)) for each in table.columns]
        table = pa.table(columns, table.column_names).unify_dictionaries().combine_chunks()
        write_tables(self.folder / stage, self.name, [table])
        empty = [column.chunk(0).take(pa.array([], pa.int64())) for column in table.columns]
        gaps = frozenset(name for name in table.column_names if table[name].null_count)
        fields = pa.table(empty, table.column_names)
        return replace(self, fields=fields, fields_stage=stage, gaps=gaps)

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

    def read_fields(self) -> pa.Table:
        return read_table(self.folder / self.fields_stage, self.name)

    def read_note(self, note: str) -> pa.ChunkedArray:
        return read_table(self.folder / f"{note}s", self.name)[note]

    def read(self, width: int | None = None) -> Sparse:
        table = self.read_entries()
        data, indices = table["data"].to_numpy(), table["indices"].to_numpy()
        return make_csr(data, indices, offsets_of(self.lengths), width or self.width)


@dataclass(frozen=True)
class EntryPiece:
    """Entries in any order, before they are sorted into rows."""

    folder: Folder
    name: str
    size: int
    types: dict[str, pa.DataType]

    def read(self) -> pa.Table:
        return read_table(self.folder, self.name)

    def arrays(self) -> tuple[Array, Array, Array]:
        rows, columns, values = (column.to_numpy() for column in self.read().columns)
        return rows, columns, values


def new_piece(folder: Folder, name: str, n_rows: int = 0) -> Piece:
    return Piece(folder, name, np.zeros(n_rows, np.int32))
