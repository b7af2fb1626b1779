"""CSV, TSV and workbooks: documents, long tables and dense tables.

The standard library parses the text. Arrow's parser is quicker, but it knows no ragged records,
no spaces before a quote and no line numbers, and it accepts broken quotes.
"""

import csv
import io
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._types import Array
from ...errors import InputError
from ..resuming import run_in_order
from ..sources import ReadOptions, Source
from .fields import named_fields
from .files import BLOCK_CHARACTERS, File
from .layout import Layout, Record, csv_reader, extent, find_decimal, find_delimiter, find_layout
from .numbered import is_coclust, read_coclust
from .shares import shares_of
from .sheets import is_workbook, open_sheets
from .tables import Records, Table, first_table, table_source
from .values import DATE, as_numbers, as_typed, fitting_types, is_number, split_lines, trimmed

_UNQUOTED = ("csv-unquoted", "tsv-unquoted")

log = logging.getLogger("dcosim")

#: The types that fit all of a field's cells, the narrowest first, by the field's name.
_Types = dict[Any, list[pa.DataType]]
#: Gives a file's records from a line on.
_Read = Callable[[File, int], Iterator[Record]]
#: Cells, record after record, and the line on which each record starts.
_Run = tuple[pa.Array, Sequence[int]]


def _unquoted(delimiter: str) -> str:
    return "format='tsv-unquoted'" if delimiter == "\t" else "format='csv-unquoted'"


def _text_records(delimiter: str, quotes: bool, file: File, start: int) -> Iterator[Record]:
    start = max(start, file.first_line)
    lines: Any = chain.from_iterable(io.StringIO(block) for _, block in file.blocks(2**16, start))
    if delimiter == " ":
        lines = (line if '"' in line else " ".join(line.split()) + "\n" for line in lines)
    quoting = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    reader, line = csv_reader(lines, delimiter, strict=True, quoting=quoting), start
    try:
        for cells in reader:
            yield line, cells
            line = start + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{file.at(line)}: a quoted cell is not closed properly ({error}). Check that the file "
            'is not cut off, and write a quote within quotes as "". If quotes in it are plain '
            f"text, give {_unquoted(delimiter)}."
        ) from None


def _seems_to_hold_records(cells: list[str], delimiter: str) -> bool:
    """Return whether a stray opening quote and a later stray closing one made this one record."""

    def look(line: str) -> tuple[bool, ...]:
        start = line.partition(delimiter)[0].strip()
        has_digit = delimiter != "\t" and any(map(str.isdigit, start))  # prose has few tabs
        is_code = has_digit and start[0].isalnum() and " " not in start
        return bool(start), start.isdecimal(), has_digit, is_code

    first, *later = filter(None, delimiter.join(cells).split("\n"))
    if first.count(delimiter) < len(cells) - 1:
        return False
    fitting = [line for line in later if line.count(delimiter) == len(cells) - 1]
    if delimiter != "\t" and not look(first)[2]:
        fitting = [line for line in fitting if f"{delimiter} " not in line]  # as it is in prose
    return 2 * len(fitting) > len(later) and look(first) in map(look, fitting)


@dataclass(frozen=True)
class _CellRecords(Records):
    cells: pa.Array
    layout: Layout
    types: _Types

    def names(self, field: int) -> pa.Array:
        fitting = self.types.get(self.layout.header.names[field], ())
        is_date = DATE in fitting and not self.layout.delimiter
        return self.carried(field) if is_date else as_typed(self.column(field))

    def carried(self, field: int) -> pa.Array:
        # Copied, for pyarrow 18's if_else misreads a slice of strings.
        cells = pa.concat_arrays([self.column(field)])
        if fitting := self.types.get(self.layout.header.names[field]):
            return trimmed(cells).cast(fitting[0])
        return pc.if_else(pc.equal(cells, ""), None, cells)

    def numbers(self, fields: Sequence[int]) -> Array:
        def place(cell: int) -> str:
            record, field = divmod(cell, len(fields))
            return f"{self.place(record)}, column {self.layout.header.names[fields[field]]!r}"

        cells = _take(self.cells, self.layout, fields)
        decimal = self.layout.decimal
        # If the first records had no marks, the later ones must show which is the decimal one.
        if decimal is None and self.layout.delimiter == ";" and _has_marks(cells):
            marked = np.flatnonzero(pc.match_substring_regex(cells, "[.,]")).tolist()
            decimal = find_decimal(((at, cells[at].as_py().strip()) for at in marked), place)
        return as_numbers(cells, place, decimal).reshape(-1, len(fields))


def _has_marks(cells: pa.Array) -> bool:
    """Return whether any cell may hold a point or a comma, far sooner than a search of each."""
    content = cells.buffers()[2].to_pybytes()
    return b"." in content or b"," in content


def _take(cells: pa.Array, layout: Layout, fields: Any) -> pa.Array:
    starts = np.arange(0, len(cells), len(layout.header.names))
    return cells.take(np.add.outer(starts, fields).ravel())


def _has_only_a_note_more(record: list[str], layout: Layout) -> bool:
    """Return whether what lies right of the header is a note, and no cell that slipped there."""
    next_cell = record[len(layout.header.names)].strip()
    if layout.delimiter:  # as a sheet is saved: all lines are as long, and a gap sets the note off
        return len(record) <= layout.n_cells and not next_cell
    return layout.fields.kind != "rows" or not is_number(next_cell)


def _runs(file: File, read: _Read, layout: Layout, is_wary: bool, start: int) -> Iterator[_Run]:
    """Yield the records in batches, less blank ones, notes, and repeats of the header."""
    names, delimiter = layout.header.names, layout.delimiter or ""
    width, size, cells, lines = len(names), 0, [], []
    last_name = names[-1] if width > 1 and not is_number(str(names[-1])) else None
    for line, record in read(file, start):
        if len(record) > width and (
            extent(record) <= width or _has_only_a_note_more(record, layout)
        ):
            del record[width:]
        text = "".join(record)
        own = text if layout.edge is None else "".join(record[: layout.edge])
        if not own.strip() and (width > 1 or not record):
            continue
        if len(record) != width:
            raise InputError(
                f"{file.at(line)} has {len(record):,} cells, not {width:,}. Check the header, "
                "skip_rows, the delimiter, that cells which hold it are quoted, and that the "
                "file is not cut off."
            )
        if record[-1].strip() == last_name and [c.strip("\ufeff ") for c in record] == names:
            continue
        if is_wary and "\n" in text and _seems_to_hold_records(record, delimiter):
            raise InputError(
                f"{file.at(line)}: a quoted cell holds lines that look like records, which would "
                f"be lost as rows. If quotes in the file are plain text, give "
                f"{_unquoted(delimiter)}; if the lines do belong in the cell, give format='quoted'."
            )
        cells += record
        lines.append(line)
        if (size := size + len(text) + 4 * width) >= BLOCK_CHARACTERS:
            yield pa.array(cells, pa.large_string()), lines
            size, cells, lines = 0, [], []
    if lines:
        yield pa.array(cells, pa.large_string()), lines


def _quick_runs(
    file: File, read: _Read, layout: Layout, is_wary: bool, start: int
) -> Iterator[_Run]:
    """Cut many short cells at once, for as long as the lines are unquoted and complete."""
    names = layout.header.names
    for first, block in file.blocks(BLOCK_CHARACTERS, start):
        records = pc.split_pattern(split_lines(block.rstrip("\n")), layout.delimiter)
        lasts = pc.utf8_trim_whitespace(records.values.take(records.offsets.to_numpy()[1:] - 1))
        is_odd = pc.is_in(lasts, pa.array(["", str(names[-1])])).true_count  # blank, or a header
        if '"' in block or is_odd or (records.value_lengths().to_numpy() != len(names)).any():
            yield from _runs(file, read, layout, is_wary, first)
            return
        yield records.values, range(first, first + len(records))


def _table(file: File, read: _Read, layout: Layout, options: ReadOptions, types: _Types) -> Table:
    # Quick runs keep the spaces before a cell, which only names and numbers lose later.
    is_plain = layout.fields.kind != "text" and not layout.fields.carried and layout.edge is None
    runs = _quick_runs if layout.delimiter and is_plain else _runs
    is_wary = bool(layout.delimiter) and len(layout.header.names) > 1 and options.format != "quoted"

    def records(share: File) -> Iterator[Records]:
        for cells, lines in runs(share, read, layout, is_wary, layout.first_line):
            yield _CellRecords(partial(_take, cells, layout), file.on(lines), cells, layout, types)

    return Table(layout.header, layout.fields, file, records)


def _open(options: ReadOptions, types: _Types | None, file: File) -> Table | None:
    """Open a file, or its first sheet with a table. Without `types`, this is only a first look."""
    start = 1 + (options.skip_rows or 0)
    if not is_workbook(file, options):
        delimiter = find_delimiter(file.whole, options)
        read = partial(_text_records, delimiter, options.format not in _UNQUOTED)
        layout = find_layout(file, read(file.whole, start), delimiter, options)
        return layout and _table(file, read, layout, options, types or {})
    faults = []
    for sheet, others in open_sheets(file, options):
        note = f"reading the sheet {sheet.name!r}"
        note += f" and leaving out {str(others)[1:-1]}; see sheet (--sheet)" if others else ""
        try:
            if layout := find_layout(file, sheet.filled_rows(start), None, options):
                if others and types is not None:
                    log.warning("%s: %s", file, note)
                return _table(file, partial(sheet.records, layout), layout, options, types or {})
        except InputError as error:
            cause = ", in which some formulas have no saved value" if sheet.unsaved else ""
            faults.append(InputError(f"{error} This is from {note}{cause}."))
            if sheet.cells.width > 2:  # no cover or page of notes, so it is the one that is meant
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
    named = (table.fields.id, *table.fields.keys) if is_workbook(file, options) else ()
    wanted = {i for i in (*table.fields.carried.values(), *named) if i is not None}
    for records in table.records(file) if wanted else ():
        columns = {table.header.names[i]: trimmed(records.column(i)) for i in wanted}
        _narrow(types, {n: fitting_types(c) for n, c in columns.items() if c.null_count < len(c)})
        if len(types) == len(wanted) and not any(types.values()):
            break
    return types


def read(files: Sequence[File], options: ReadOptions) -> Source:
    is_sheet = is_workbook(files[0], options)
    is_plain = options.format in (None, "csv") and not (named_fields(options) or options.carried)
    is_plain &= not options.as_vectors
    if len(files) == 1 and is_plain and not is_sheet and is_coclust(files[0]):
        return read_coclust(files[0], options)
    first = first_table(files, partial(_open, options, None))
    if first.header.doubt:
        log.warning("%s: %s", first.header.where, first.header.doubt)
    quoting = partial(find_delimiter, options=options)

    @cache
    def shares() -> list[File]:
        return shares_of(
            files,
            lambda file: is_workbook(file, options) or not quoting(file).isascii(),
            None if options.format in _UNQUOTED else quoting,
            options.skip_rows or 0,
        )

    typed = shares() if is_sheet or options.carried else []
    found = run_in_order(None, [partial(_types_in, options, each) for each in typed], 2**27)
    types: _Types = reduce(_narrow, found, {})
    return table_source(first, files, partial(_open, options, types), shares)
