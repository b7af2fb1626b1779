"""The fields that come along with the rows, stored as columns of AnnData's `obs`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._storage.arrays import TEXT, TEXTS_PER_CHUNK, create_group, dtype_for
from .._storage.folders import Folder
from .._storage.state import fingerprint, stored
from .._types import Array
from .names import Names, as_names
from .packing import anndata_type, new_column, pack, write_column
from .pieces import Piece, as_arrow, cast_names, common_type

#: Names that any file system and Zarr take for a folder, and that `obs` does not use itself.
_SAFE_KEY = re.compile(r"(?!(label|snippet|zarr\.json|field_\d+)$)[a-z0-9]([\w .-]{0,98}\w)?", re.A)


@stored("field")
@dataclass(frozen=True, eq=False)
class KeptField:
    """The values of one field, or their codes among `categories`, in memory or in a store."""

    values: Names
    #: True where an integer, a boolean or a string is missing.
    missing: Names | None = None
    categories: Array | None = None
    ordered: bool = False

    def read(self, rows: slice | Array) -> Any:
        values = self.values[rows]
        if self.categories is not None:
            return pd.Categorical.from_codes(values, self.categories, self.ordered)
        if self.missing is None:
            return values
        if values.dtype == object:
            return np.where(self.missing[rows], np.array(None), values)
        nullable = pd.arrays.BooleanArray if values.dtype == bool else pd.arrays.IntegerArray
        return nullable(values, self.missing[rows])


@stored("fields")
@dataclass(frozen=True, eq=False)
class KeptFields:
    columns: dict[str, KeptField]
    #: The name of the field of dates.
    time: str | None = None
    #: The stored row behind each row of a view.
    chosen: Array | None = None
    #: The name of the field of batches.
    batch: str | None = None

    def take(self, chosen: Array) -> Self:
        return replace(self, chosen=chosen if self.chosen is None else self.chosen[chosen])

    def table(self, rows: slice = slice(None)) -> pd.DataFrame:
        which = rows if self.chosen is None else self.chosen[rows]
        return pd.DataFrame({name: field.read(which) for name, field in self.columns.items()})

    def column(self, name: str) -> pd.Series:
        return replace(self, columns={name: self.columns[name]}).table()[name]

    def held(self) -> Self:
        """Return the fields in memory, where they outlive their store."""
        rows = slice(None) if self.chosen is None else self.chosen

        def read(field: KeptField) -> KeptField:
            missing = None if field.missing is None else field.missing[rows]
            return replace(field, values=field.values[rows], missing=missing)

        return replace(self, columns={n: read(f) for n, f in self.columns.items()}, chosen=None)


def beside(table: pd.DataFrame, kept: pd.DataFrame) -> pd.DataFrame:
    """Return the table with the kept fields after it. A name that is taken gets `_kept`."""
    names = {}
    for name in table.columns.intersection(kept.columns):
        names[name] = f"{name}_kept"
        while names[name] in kept.columns:
            names[name] += "_kept"
    return pd.concat([table, kept.rename(columns=names).set_axis(table.index)], axis=1)


def _storable(kind: pa.DataType) -> pa.DataType:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if pa.types.is_decimal(kind):
        return pa.float64()
    if pa.types.is_date(kind):
        return pa.timestamp("s")
    is_plain = pa.types.is_primitive(kind) and not pa.types.is_time(kind)
    return kind if is_plain or kind == pa.null() else pa.large_string()


def common_field_type(columns: Sequence[pa.ChunkedArray]) -> pa.DataType:
    kinds = {_storable(column.type) for column in columns} - {pa.null()}
    are_numbers = all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds)
    if len(kinds) > 1 and are_numbers and pa.uint64() not in kinds:
        return pa.int64() if all(map(pa.types.is_integer, kinds)) else pa.float64()
    return common_type(kinds)


def _values(name: str, kind: pa.DataType, piece: Piece) -> pa.Array:
    if piece.fields is None or name not in piece.fields.column_names:
        return pa.nulls(len(piece.lengths), kind)
    values = piece.read_fields()[name].combine_chunks()
    if kind == pa.large_string():
        return cast_names(as_arrow(values), kind)
    return values.cast(kind, safe=not pa.types.is_floating(kind))


def _marks_gaps_itself(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_temporal(kind)


def _values_and_gaps(name: str, kind: pa.DataType, piece: Piece) -> list[Array]:
    values = _values(name, kind, piece)
    gaps = values.is_null().to_numpy(zero_copy_only=False)
    if not _marks_gaps_itself(kind):
        values = values.fill_null("" if kind == pa.large_string() else pa.scalar(0).cast(kind))
    return [values.to_numpy(zero_copy_only=False), gaps]


def _plain_values(name: str, kind: pa.DataType, piece: Piece) -> list[Array]:
    return _values_and_gaps(name, kind, piece)[:1]


def _codes(name: str, categories: pa.Array, piece: Piece) -> list[Array]:
    codes = pc.index_in(_values(name, categories.type, piece), value_set=categories)
    return [codes.fill_null(-1).to_numpy()]


def _write_field(name: str, pieces: Sequence[Piece], folder: Folder) -> tuple[KeptField, str]:
    having = [p for p in pieces if p.fields is not None and name in p.fields.column_names]
    columns = [piece.fields[name] for piece in having if piece.fields is not None]
    kind, n_rows = common_field_type(columns), sum(len(piece.lengths) for piece in pieces)
    if all(pa.types.is_dictionary(column.type) for column in columns):
        known = pa.concat_arrays([column.chunk(0).dictionary.cast(kind) for column in columns])
        known, ordered = known.unique().drop_null(), bool(columns[0].type.ordered)
        create_group(folder, anndata_type("categorical") | {"ordered": ordered})
        categories = known.to_numpy(zero_copy_only=False)
        categories = as_names(known.to_pandas()) if pa.types.is_timestamp(kind) else categories
        write_column(folder / "categories", categories)
        codes = new_column(folder / "codes", n_rows, "int32")
        digest = pack(None, partial(_codes, name, known), pieces, [codes])
        return KeptField(codes, None, categories, ordered), fingerprint([digest, categories])
    dtype = dtype_for(kind)
    has_gaps = len(having) < len(pieces) or any(name in piece.gaps for piece in having)
    if not has_gaps or _marks_gaps_itself(kind):
        values = new_column(folder, n_rows, dtype)
        return KeptField(values), pack(None, partial(_plain_values, name, kind), pieces, [values])
    nullable = {TEXT: "string-array", "bool": "boolean"}.get(dtype, "integer")
    create_group(folder, anndata_type(f"nullable-{nullable}", "0.1.0"))
    values = new_column(folder / "values", n_rows, dtype, TEXTS_PER_CHUNK)
    mask = new_column(folder / "mask", n_rows, "bool", TEXTS_PER_CHUNK)
    digest = pack(None, partial(_values_and_gaps, name, kind), pieces, [values, mask])
    return KeptField(values, mask), digest


def write_fields(
    pieces: Sequence[Piece], time: str | None, batch: str | None, obs: Folder
) -> tuple[KeptFields | None, list[str], list[str]]:
    """Write the pieces' fields. Return them, their keys in `obs`, and digests of their content."""
    tables = (piece.fields for piece in pieces if piece.fields is not None)
    keys: list[str] = []
    columns, digests = {}, []
    for number, name in enumerate(dict.fromkeys(n for t in tables for n in t.column_names)):
        is_free = name.lower() not in map(str.lower, keys)
        keys.append(name if is_free and _SAFE_KEY.fullmatch(name.lower()) else f"field_{number}")
        columns[name], digest = _write_field(name, pieces, obs / keys[-1])
        digests.append(fingerprint([name, name == time, digest, *["batch"] * (name == batch)]))
    return KeptFields(columns, time, batch=batch) if columns else None, keys, digests
