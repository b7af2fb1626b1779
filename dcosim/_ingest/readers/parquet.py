"""Parquet: documents, long tables and dense tables, in one file or many."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ..sources import BATCH_CHARACTERS, BATCH_DOCUMENTS, BATCH_ENTRIES, ReadOptions, Source
from .fields import Fields, Header, choose_fields
from .files import File
from .tables import Records, Table, first_table, table_source
from .values import as_typed, counting, is_numeric

#: Decoding and decompressing make about this much of each stored byte.
_EXPANSION = 4

log = logging.getLogger("dcosim")


def _folder_fields(file: File) -> dict[str, str]:
    """Return the fields in folders' names, as in label=sport/. Arrow would make 7 of 007."""
    return {
        unquote(name): "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, value in re.findall(r"([^/=]+)=([^/]*)/", file.below)
    }


def _is_vector(kind: pa.DataType) -> bool:
    return pa.types.is_nested(kind) and is_numeric(getattr(kind, "value_type", pa.string()))


def _rows_per_batch(groups: Sequence[Any], fields: Fields) -> int:
    if fields.kind != "text" and not fields.is_packed:
        return max(256, BATCH_ENTRIES // max(len(fields.content), 1))
    row_bytes = max(
        (group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0
    )
    # Repeated texts are stored once, so a row may be far longer than it seems.
    return max(1, min(BATCH_DOCUMENTS // 8, BATCH_CHARACTERS // (row_bytes + 1)))


def _range_index(stored: pq.ParquetFile) -> pd.RangeIndex | None:
    """Return the RangeIndex that pandas saved as a note, unless the note is of another table."""
    notes = (stored.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    if len(notes) != 1 or not isinstance(note := notes[0], dict):
        return None
    index = pd.RangeIndex(note["start"], note["stop"], note["step"], name=note["name"])
    return index if len(index) == stored.metadata.num_rows else None


def _names_rows(file: File) -> bool:
    """Return whether a file has a RangeIndex that does more than count its rows."""
    if not file.stored_size:
        return False
    with file.open("Parquet") as raw:
        index = _range_index(pq.ParquetFile(raw))
    return index is not None and (index.name, index.start, index.step) != (None, 0, 1)


def _records(
    header: Header, fields: Fields, index: pd.RangeIndex | None, file: File
) -> Iterator[Records]:
    names, constants = header.names, _folder_fields(file)

    def column(batch: pa.RecordBatch, start: int, field: int) -> pa.Array:
        if index is not None and field == header.index:
            return pa.array(index[start : start + len(batch)])
        if batch.schema.get_all_field_indices(name := names[field]):
            return batch.column(name)
        return as_typed(pa.repeat(pa.scalar(constants[name], pa.large_string()), len(batch)))

    with file.whole.open("Parquet") as raw:
        # Without a buffer, a whole row group is read at once.
        # Spark's timestamps overflow silently as nanoseconds, from the year 2262 on.
        stored = pq.ParquetFile(
            raw, buffer_size=2**20, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )
        groups = list(map(stored.metadata.row_group, range(stored.num_row_groups)))
        # A share has that share of the row groups.
        cuts = [at * len(groups) // file.stored_size for at in file.span or ()]
        first, last = cuts or (0, len(groups))
        if first == last:
            return  # pyarrow 18 fails on an empty choice
        chosen, start = list(range(first, last)), sum(group.num_rows for group in groups[:first])
        used = [names[field] for field in fields.used if field < len(stored.schema_arrow)]
        for batch in stored.iter_batches(_rows_per_batch(groups, fields), chosen, used, False):
            yield Records(partial(column, batch, start), counting(f"{file}, row", start))
            start += len(batch)


def _open(options: ReadOptions, uses_range: bool, file: File) -> Table | None:
    if not file.stored_size and not file.suffix:
        return None
    with file.whole.open("Parquet") as raw:
        stored = pq.ParquetFile(raw)
        schema = stored.schema_arrow
    if not stored.metadata.num_rows:
        return None
    names, types = schema.names, schema.types
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    index = next((names.index(name) for name in indexes if name in names), None)
    names += [name for name in _folder_fields(file) if name not in names]
    aside = range(len(types), len(names))
    if (numbers := _range_index(stored) if uses_range else None) is not None:
        index = len(names)
        names.append("" if numbers.name is None or numbers.name in names else numbers.name)
    header = Header(
        str(file), names, lambda i: i < len(types) and is_numeric(types[i]), index, aside
    )
    header = replace(header, is_vector=lambda i: i < len(types) and _is_vector(types[i]))
    fields = choose_fields(header, options)
    return Table(header, fields, file, partial(_records, header, fields, numbers))


def read(files: Sequence[File], options: ReadOptions) -> Source:
    # Of a table that was saved in slices, only the first counts from 0.
    uses_range = any(map(_names_rows, [files[0], *files[1:][-1:]]))
    first = first_table(files, opener := partial(_open, options, uses_range))
    unused = [first.header.names[i] for i in first.header.aside if i not in first.fields.used]
    if unused and first.fields.kind == "rows" and not first.fields.is_packed:
        log.warning("%s: the folders' fields %s are not columns; see keep", files[0], unused)
    with first.data.open("Parquet") as raw:
        n_rows = pq.read_metadata(raw).num_rows
    size = sum(_EXPANSION * file.size + 24 * n_rows for file in files)
    shares = [share for file in files for share in file.spans()]
    meaning = [sorted(_folder_fields(file).items()) for file in files]
    return table_source(first, files, opener, shares.copy, meaning=meaning, size=size)
