"""Tables as files. Users' text stays text in a spreadsheet."""

import csv
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from .._storage.folders import Folder, open_folder, remove_partials_of, without_secrets
from .._types import Location
from ..errors import InputError, StoreError

#: What a spreadsheet would take for a formula. A plain negative number is none.
_FORMULA = re.compile(r"(?!-[0-9]+(\.[0-9]+)?\Z)(\s*[=+\-@＝＋－＠]|[\t\r])")


def with_texts(table: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    """Return the table with a change to its header, and to each cell that is no number or date."""
    table = table.copy()
    for name in table.columns:
        if table[name].dtype.kind not in "biufM":
            cells = table[name].astype(object)
            table[name] = cells.map(lambda cell: change(str(cell)), na_action="ignore")
    return table.rename(columns=lambda name: change(str(name)))


def inert(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with an apostrophe before each text that starts like a formula."""
    return with_texts(table, lambda text: f"'{text}" if _FORMULA.match(text) else text)


def without_guard(cell: str) -> str:
    """Return a cell as it was before `inert`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def csv_of(table: pd.DataFrame, has_header: bool) -> str:
    write = partial(inert(table).to_csv, index=False, header=has_header, lineterminator="\n")
    # Older Pythons leave a lone carriage return unquoted, and it would end the row.
    return write(quoting=csv.QUOTE_NONNUMERIC) if re.search("\r(?!\n)", text := write()) else text


def csv_text(tables: Iterable[pd.DataFrame]) -> Iterator[str]:
    return (csv_of(table, has_header=number == 0) for number, table in enumerate(tables))


def parquet_bytes(tables: Iterable[pd.DataFrame | pa.Table]) -> Iterator[bytes]:
    """Yield a Parquet file in parts, with a row group for each table that has rows."""
    sink, writer, arrow = io.BytesIO(), None, pa.table({})
    for table in tables:
        is_arrow = isinstance(table, pa.Table)
        arrow = table if is_arrow else pa.Table.from_pandas(table, preserve_index=False)
        if len(arrow):
            writer = writer or pyarrow.parquet.ParquetWriter(sink, _with_types(arrow.schema))
            writer.write_table(arrow.cast(writer.schema))
            yield _drained(sink)
    (writer or pyarrow.parquet.ParquetWriter(sink, arrow.schema)).close()
    yield _drained(sink)


def _with_types(schema: pa.Schema) -> pa.Schema:
    """Take a column with no value so far for text, since later tables may have some."""
    fields = [f.with_type(pa.large_string()) if f.type == pa.null() else f for f in schema]
    return pa.schema(fields, schema.metadata)


def _drained(sink: io.BytesIO) -> bytes:
    content = sink.getvalue()
    sink.seek(0)
    sink.truncate()
    return content


def name_to_show(source: Any) -> str:
    """Return a file's name alone, for results are shared, and a path or URL may hold a secret.

    A glob keeps its folder's name, which says more than its pattern does.
    """
    parts = PurePath(without_secrets(os.fspath(source))).parts
    return "/".join(parts[-2 if "*" in "".join(parts[-1:]) else -1 :]).lstrip("/") or "."


def home_and_name(path: Location) -> tuple[Folder, str]:
    file = open_folder(path)
    home, name = os.path.split(file.path)
    return replace(file, path=home), name


def refuse_existing(path: Location, overwrite: bool) -> None:
    folder, name = home_and_name(path)
    if folder.exists(name) and not overwrite:
        raise StoreError(
            f"{path} exists. Choose another name, or pass overwrite=True (--overwrite)."
        )


def read_file(path: Location) -> bytes:
    folder, name = home_and_name(path)
    return folder.get(name).tobytes()


def write_file(path: Location, parts: Iterable[bytes]) -> None:
    """Write a file, whole or not at all."""
    folder, name = home_and_name(path)
    remove_partials_of(folder, [name])
    folder.put(name, parts)


def check_table_file(path: Location | None, overwrite: bool) -> None:
    """Refuse, before any work, a file that could not or should not be written."""
    if path is None:
        return
    if not str(path).lower().endswith((".csv", ".parquet")):
        raise InputError(f"{path} must end in .csv or .parquet, which says how to write it.")
    refuse_existing(path, overwrite)


def write_table_file(path: Location, tables: Iterable[pd.DataFrame], overwrite: bool) -> None:
    """Write the parts of one table as CSV or Parquet, whole or not at all."""
    check_table_file(path, overwrite)
    is_csv = str(path).lower().endswith(".csv")
    write_file(path, map(str.encode, csv_text(tables)) if is_csv else parquet_bytes(tables))
