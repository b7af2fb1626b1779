"""CSV, TSV and workbooks: documents, long tables and dense tables."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from itertools import starmap
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._types import Array
from ...errors import InputError
from ..resuming import run_in_order
from ..sources import ReadOptions, Source
from . import cells as parser
from .fields import named_fields
from .files import BLOCK_CHARACTERS, File
from .layout import find_decimal, find_fields, find_layout, tell_of_first_field
from .numbered import is_coclust, read_coclust
from .shares import shares_of
from .tables import Records, Table, first_table, table_source
from .values import DATE, as_numbers, as_typed, fitting_types, is_number, split_lines, trimmed

log = logging.getLogger("dcosim")

#: The types that fit all of a field's cells, the narrowest first, by the field's name.
_Types = dict[Any, list[pa.DataType]]
#: Gives a file's records from a line on.
_Read = Callable[[File, int], Iterator[parser.Record]]
#: Cells, record after record, and the line on which each record starts.
_Run = tuple[pa.Array, Sequence[int]]


@dataclass(frozen=True)
class _CellRecords(Records):
    cells: pa.Array
    header: Sequence[Any]
    decimal: str | None
    types: _Types
    is_sheet: bool

    def names(self, field: int) -> pa.Array:
        is_date = self.is_sheet and DATE in self.types.get(self.header[field], ())
        return self.carried(field) if is_date else as_typed(self.column(field))

    def carried(self, field: int) -> pa.Array:
        # Copied, for pyarrow 18's if_else misreads a slice of strings.
        cells = pa.concat_arrays([self.column(field)])
        if fitting := self.types.get(self.header[field]):
            return trimmed(cells).cast(fitting[0])
        return pc.if_else(pc.equal(cells, ""), None, cells)

    def numbers(self, fields: Sequence[int]) -> Array:
        def place(cell: int) -> str:
            record, field = divmod(cell, len(fields))
            return f"{self.place(record)}, column {self.header[fields[field]]!r}"

        cells = _take(self.cells, len(self.header), fields)
        return as_numbers(cells, place, self.decimal).reshape(-1, len(fields))


def _take(cells: pa.Array, width: int, fields: Any) -> pa.Array:
    return cells.take(np.add.outer(np.arange(0, len(cells), width), fields).ravel())


def _runs(file: File, read: _Read, names: Any, delimiter: Any, start: int) -> Iterator[_Run]:
    """Yield the records in batches, less blank ones and repeats of the header."""
    width, size, cells, lines = len(names), 0, [], []
    is_wary = delimiter and width > 1
    last_name = names[-1] if width > 1 and not is_number(str(names[-1])) else None
    for line, record in read(file, start):
        if not (text := "".join(record)).strip() and (width > 1 or not record):
            continue
        if len(record) != width:
            if len(record) < width or parser.extent(record) > width:
                raise InputError(
                    f"{file.at(line)} has {len(record):,} cells, not {width:,}. Check the header, "
                    "skip_rows, the delimiter, that cells which hold it are quoted, and that the "
                    "file is not cut off."
                )
            del record[width:]
        if record[-1].strip() == last_name and [c.strip("\ufeff ") for c in record] == names:
            continue
        if is_wary and "\n" in text and parser.seems_to_hold_records(record, delimiter):
            is_wary = False
            log.warning(
                "%s: a quoted cell holds lines that look like records. If its quote was not "
                "meant to open a cell, they are lost as rows: double it, and quote the cell",
                file.at(line),
            )
        cells += record
        lines.append(line)
        if (size := size + len(text) + 4 * width) >= BLOCK_CHARACTERS:
            yield pa.array(cells, pa.large_string()), lines
            size, cells, lines = 0, [], []
    if lines:
        yield pa.array(cells, pa.large_string()), lines


def _quick_runs(file: File, read: _Read, names: Any, delimiter: Any, start: int) -> Iterator[_Run]:
    """Cut many short cells at once, for as long as the lines are unquoted and complete."""
    for first, block in file.blocks(BLOCK_CHARACTERS, start):
        records = pc.split_pattern(split_lines(block.rstrip("\n")), delimiter)
        lasts = pc.utf8_trim_whitespace(records.values.take(records.offsets.to_numpy()[1:] - 1))
        is_odd = pc.is_in(lasts, pa.array(["", str(names[-1])])).true_count  # blank, or a header
        if '"' in block or is_odd or (records.value_lengths().to_numpy() != len(names)).any():
            yield from _runs(file, read, names, delimiter, first)
            return
        yield records.values, range(first, first + len(records))


def _table(
    file: File, read: _Read, delimiter: Any, options: ReadOptions, types: _Types
) -> Table | None:
    layout = find_layout(file, read(file.whole, 1 + (options.skip_rows or 0)), delimiter, options)
    if not layout.sample:
        return None
    header, fields = find_fields(file, layout, options)
    names, decimal = header.names, find_decimal(file, layout, fields, options.decimal)

    def as_records(cells: pa.Array, lines: Sequence[int]) -> Records:
        column, rules = partial(_take, cells, len(names)), (names, decimal, types, not delimiter)
        return _CellRecords(column, lambda record: file.at(lines[record]), cells, *rules)

    # Quick runs keep the spaces before a cell, which only names and numbers lose later.
    is_quick = delimiter and fields.kind != "text" and not fields.carried
    runs, start = _quick_runs if is_quick else _runs, layout.sample[0][0]

    def records(share: File) -> Iterator[Records]:
        return starmap(as_records, runs(share, read, names, delimiter, start))

    return Table(header, fields, file, records)


def _open(options: ReadOptions, types: _Types | None, file: File) -> Table | None:
    """Open a file, or its first sheet with a table. Without `types`, this is only a first look."""
    if not parser.is_workbook(file, options):
        delimiter = parser.find_delimiter(file.whole, options)
        read = partial(parser.text_records, delimiter, options.format != "tsv-unquoted")
        return _table(file, read, delimiter, options, types or {})
    faults = []
    for sheet, others in parser.open_sheets(file, options.sheet):
        note = f"reading the sheet {sheet.name!r}"
        note += f" and leaving out {str(others)[1:-1]}; see sheet (--sheet)" if others else ""
        read = partial(parser.sheet_records, sheet, options.decimal or ".")
        try:
            if table := _table(file, read, None, options, types or {}):
                if others and types is not None:
                    log.warning("%s: %s", file, note)
                return table
        except InputError as error:
            faults.append(InputError(f"{error} This is from {note}."))
            if sheet.width > 2:  # no cover or page of notes, so it is the one that is meant
                raise faults[-1] from None
    if faults:
        raise faults[0]
    return None


def _narrow(types: _Types, more: _Types) -> _Types:
    for name, fitting in more.items():
        types[name] = [kind for kind in types.get(name, fitting) if kind in fitting]
    return types


def _types_in(options: ReadOptions, file: File) -> _Types:
    """Return the types of the carried fields, and of a sheet's names, which may be dates."""
    types: _Types = {}
    if (table := _open(options, None, file)) is None:
        return types
    named = (table.fields.id, *table.fields.keys) if parser.is_workbook(file, options) else ()
    wanted = {i for i in (*table.fields.carried.values(), *named) if i is not None}
    for records in table.records(file) if wanted else ():
        columns = {table.header.names[i]: trimmed(records.column(i)) for i in wanted}
        _narrow(types, {n: fitting_types(c) for n, c in columns.items() if c.null_count < len(c)})
        if len(types) == len(wanted) and not any(types.values()):
            break
    return types


def read(files: Sequence[File], options: ReadOptions) -> Source:
    is_sheet = parser.is_workbook(files[0], options)
    is_plain = options.format in (None, "csv") and not (named_fields(options) or options.carried)
    if len(files) == 1 and is_plain and not is_sheet and is_coclust(files[0]):
        return read_coclust(files[0], options)
    first = first_table(files, partial(_open, options, None))
    tell_of_first_field(first.header, first.fields, options)
    quoting = partial(parser.find_delimiter, options=options)

    @cache
    def shares() -> list[File]:
        return shares_of(
            files,
            lambda file: parser.is_workbook(file, options) or not quoting(file).isascii(),
            None if options.format == "tsv-unquoted" else quoting,
            options.skip_rows or 0,
        )

    typed = shares() if is_sheet or options.carried else []
    found = run_in_order(None, [partial(_types_in, options, each) for each in typed], 2**27)
    types: _Types = reduce(_narrow, found, {})
    return table_source(first, files, partial(_open, options, types), shares)
