"""Parquet: documents, long tables and dense tables, in one file or many."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from ..sources import BATCH_CHARACTERS, BATCH_DOCUMENTS, BATCH_ENTRIES, Batch, ReadOptions, Source
from .fields import Fields, Header, Records, check_alike, choose_fields, outline
from .files import File, source_of
from .values import as_typed, is_numeric

#: Decoding and decompressing make about this much of each stored byte.
_EXPANSION = 4


@contextlib.contextmanager
def _open(file: File) -> Iterator[pq.ParquetFile]:
    with file.open() as raw, file.parsing("Parquet"):
        # Without a buffer, a whole row group is read at once.
        yield pq.ParquetFile(raw, buffer_size=2**20, pre_buffer=False)


def _folder_fields(file: File, schema: pa.Schema) -> dict[str, str]:
    """A partitioned table keeps some fields in its folders' names, as in label=sport/."""
    found = re.findall(r"/([^/=]+)=([^/]*)(?=/)", file.path)
    return {
        unquote(name): "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, value in found
        if name not in schema.names
    }


def _header(file: File, schema: pa.Schema) -> Header:
    names, types = schema.names, schema.types
    stored = (schema.pandas_metadata or {}).get("index_columns", [])
    index = next((names.index(name) for name in stored if name in names), None)
    return Header(
        file.path,
        [*names, *_folder_fields(file, schema)],
        lambda field: field < len(types) and is_numeric(types[field]),
        index,
    )


def _rows_per_batch(metadata: pq.FileMetaData, fields: Fields) -> int:
    if fields.kind != "text":
        return max(256, BATCH_ENTRIES // max(len(fields.content), 1))
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    row_bytes = max(
        (group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0
    )
    # Repeated texts are stored once, so a row may be far longer than it seems.
    return max(1, min(BATCH_DOCUMENTS // 8, BATCH_CHARACTERS // (row_bytes + 1)))


def _column(batch: pa.RecordBatch, header: Header, constants: dict[str, str], field: int) -> Any:
    name = header.names[field]
    if name in constants:
        return as_typed(pa.repeat(pa.scalar(constants[name], pa.large_string()), len(batch)))
    return batch.column(name)


def _row(file: File, start: int, row: int) -> str:
    return f"{file}, row {start + row}"


def _read(file: File, options: ReadOptions, first: str) -> Iterator[Batch]:
    with _open(file) as table:
        if not table.metadata.num_rows:
            return
        header, constants = (
            _header(file, table.schema_arrow),
            _folder_fields(file, table.schema_arrow),
        )
        fields = choose_fields(header, options)
        check_alike(header, fields, first)
        names = [header.names[field] for field in fields.used]
        stored, start = [name for name in names if name not in constants], 0
        height = _rows_per_batch(table.metadata, fields)
        for batch in table.iter_batches(height, columns=stored, use_threads=False):
            column = partial(_column, batch, header, constants)
            yield fields.batch(Records(column, partial(_row, file, start)))
            start += len(batch)


def read(files: Sequence[File], options: ReadOptions) -> Source:
    for file in files:
        with _open(file) as table:
            header = _header(file, table.schema_arrow)
            if n_rows := table.metadata.num_rows:
                break
    fields = choose_fields(header, options)
    parts = [partial(_read, file, options, outline(header, fields)) for file in files]
    size = _EXPANSION * sum(file.size for file in files) + 24 * n_rows * len(files)
    return source_of(fields.kind, files, parts, size=size, column_names=fields.column_names(header))
