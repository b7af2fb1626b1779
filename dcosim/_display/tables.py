"""Tables as files. Users' text stays text in a spreadsheet."""

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from .._storage.folders import Folder, open_folder, remove_partials_of, without_secrets
from .._types import Location
from ..errors import InputError, StoreError

#: What a spreadsheet would take for a formula. A plain negative number is none.
_FORMULA = re.compile(r"(?!-[0-9]+(\.[0-9]+)?\Z)(\s*[=+\-@＝＋－＠]|[\t\r])")
#: What makes a CSV cell need quotes.
_QUOTED = r'[",\r\n]'
_TEXT = pa.large_string()
_COMMA, _NEWLINE = pa.scalar(",", _TEXT), pa.scalar("\n", _TEXT)


def with_texts(table: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    """Return the table with a change to its header, and to each cell that is no number or date."""
    table = table.copy()
    for name in table.columns:
        if table[name].dtype.kind not in "biufM":
            cells = table[name].astype(object)
            table[name] = cells.map(lambda cell: change(str(cell)), na_action="ignore")
    return table.rename(columns=lambda name: change(str(name)))


def _guarded(text: str) -> str:
    """Put an apostrophe before a text that starts like a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def without_guard(cell: str) -> str:
    """Return a cell as it was before `_guarded`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def _as_cell(text: str) -> str:
    text = _guarded(text)
    return '"' + text.replace('"', '""') + '"' if re.search(_QUOTED, text) else text


def _in_arrow(column: pd.Series, kind: pa.DataType | None = None) -> pa.Array:
    values = pa.array(column, kind, from_pandas=True)
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _text_cells(column: pd.Series) -> pa.Array:
    if pd.api.types.infer_dtype(column) != "string":
        column = column.astype(object).map(str, na_action="ignore").astype(object)
    distinct = _in_arrow(column, _TEXT).dictionary_encode()
    texts = distinct.dictionary
    # Only a text that starts with no letter or digit can be a formula.
    starts_oddly = pc.invert(pc.utf8_is_alnum(pc.utf8_slice_codeunits(texts, 0, 1)))
    is_odd = pc.or_(starts_oddly, pc.match_substring_regex(texts, _QUOTED))
    odd = pa.array(map(_as_cell, texts.filter(is_odd).to_pylist()), _TEXT)
    return pc.replace_with_mask(texts, is_odd, odd).take(distinct.indices)


def _cells(column: pd.Series) -> pa.Array:
    """Return a column as pandas would write it to CSV, formatting each distinct value once."""
    if column.dtype.kind not in "biufM":
        return _text_cells(column)
    if column.dtype.kind in "iu":
        return _in_arrow(column).cast(_TEXT)
    distinct = _in_arrow(column).dictionary_encode()
    values = distinct.dictionary.to_pandas().astype(column.dtype)
    return pa.array(values.astype(str).tolist(), _TEXT).take(distinct.indices)


def csv_of(table: pd.DataFrame, has_header: bool) -> str:
    """Return the table as CSV, with formulas guarded. Arrow does this far faster than pandas."""
    columns = [_cells(column).fill_null("") for _, column in table.items()]
    header = pa.array([",".join(_as_cell(str(name)) for name in table)] * has_header, _TEXT)
    lines = pa.concat_arrays([header, pc.binary_join_element_wise(*columns, _COMMA)])
    lines = pc.if_else(pc.equal(lines, ""), '""', lines)  # readers would skip an empty line
    text = pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), _NEWLINE)
    return f"{text[0].as_py()}\n" if len(lines) else ""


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
