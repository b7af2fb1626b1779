"""CSV, TSV and workbooks: documents, long tables and dense tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._checks import check_count
from ..._runtime.stage import run_stage
from ..._types import Array
from ...errors import InputError
from ..sources import ReadOptions, Source
from .cells import DelimitedText, Grid, find_delimiter
from .fields import named_fields
from .files import File
from .layout import find_decimal, find_layout
from .numbered import is_coclust, read_coclust
from .tables import Records, Table, first_table, table_source
from .untyped import find_fields, tell_of_first_field
from .values import DATE, as_numbers, as_typed, fitting_types, is_number, trimmed
from .workbook import is_workbook, open_sheets

#: The type of each field that is to have one, by its name and its role: "carried" or "name".
_Types = dict[Any, pa.DataType]


@dataclass(frozen=True)
class _CellRecords(Records):
    cells: pa.Array
    header: Sequence[Any]
    decimal: str | None
    types: _Types

    def names(self, field: int) -> pa.Array:
        is_date = self.types.get((self.header[field], "name"))
        return trimmed(self.column(field)).cast(DATE) if is_date else as_typed(self.column(field))

    def carried(self, field: int) -> pa.Array:
        cells = self.column(field)
        if kind := self.types.get((self.header[field], "carried")):
            return trimmed(cells).cast(kind)
        return pc.if_else(pc.equal(cells, ""), None, cells)

    def numbers(self, fields: Sequence[int]) -> Array:
        def place(cell: int) -> str:
            record, field = divmod(cell, len(fields))
            return f"{self.place(record)}, column {self.header[fields[field]]!r}"

        height = len(self.cells) // len(self.header)
        cells = self.cells.take((np.arange(height)[:, None] + height * np.array(fields)).ravel())
        return as_numbers(cells, place, self.decimal).reshape(-1, len(fields))


def _are_blank(cells: pa.Array) -> Array:
    return np.array(pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells)))


def _table_rows(cells: pa.Array, lines: Array, names: Sequence[Any]) -> Grid:
    """Return the records that are neither blank nor the header again."""
    width, height = len(names), len(lines)
    last = cells[-height:]
    is_dropped: Any = _are_blank(last) & (width > 1)
    if is_dropped.any():
        is_dropped = _are_blank(cells).reshape(width, height).all(axis=0)
    if width > 1 and isinstance(names[-1], str) and not is_number(names[-1]):
        for record in np.flatnonzero(pc.equal(pc.utf8_trim_whitespace(last), names[-1])):
            again = cells.take(record + height * np.arange(width)).to_pylist()
            is_dropped[record] = [cell.strip("\ufeff ") for cell in again] == names
    if not is_dropped.any():
        return cells, lines
    return cells.filter(np.tile(~is_dropped, width)), lines[~is_dropped]


def _open(options: ReadOptions, types: _Types, file: File) -> Table | None:
    start = 1 + (options.skip_rows or 0)
    if not is_workbook(file, options):
        delimiter, quotes = find_delimiter(file, start, options), options.format != "tsv-unquoted"
        return _table(file, DelimitedText(file, delimiter, quotes), start, options, types)
    faults = []
    for sheet in open_sheets(file, options):
        try:
            if table := _table(file, sheet, start, options, types):
                return table
        except InputError as error:
            others = f"; see sheet (--sheet) for {sheet.left_out}" if sheet.left_out else ""
            faults.append(InputError(f"{error} This is the sheet {sheet.sheet.name!r}{others}."))
            if sheet.sheet.width > 2:  # no cover or page of notes, so it is the one that is meant
                raise faults[-1] from None
    if faults:
        raise faults[0]
    return None


def _table(file: File, cells: Any, start: int, options: ReadOptions, types: _Types) -> Table | None:
    layout = find_layout(file, cells.records(start), cells.delimiter, options)
    if not layout.sample:
        return None
    header, fields = find_fields(file, layout, options)
    numbers = () if fields.kind == "text" else fields.content
    decimal = find_decimal(file, layout, numbers, options.decimal)
    (line, top), width = layout.sample[0], len(header.names)

    def as_records(flat: pa.Array, lines: Array) -> Records:
        return _CellRecords(
            lambda field: flat.slice(field * len(lines), len(lines)),
            lambda record: file.at(lines[record]),
            *(flat, header.names, decimal, types),
        )

    def records() -> Iterator[Records]:
        grids = cells.grids(line, width, max(width, len(top)))
        kept = (_table_rows(flat, lines, header.names) for flat, lines in grids)
        return (as_records(flat, lines) for flat, lines in kept if len(lines))

    return Table(header, fields, records)


def _types_in(options: ReadOptions, file: File) -> dict[Any, list[pa.DataType]]:
    """Return the types that fit each field in all of a file. Reading stops once none does."""
    if (table := _open(options, {}, file)) is None:
        return {}
    fields = table.fields
    found: dict[Any, list[pa.DataType]] = {}
    wanted = [(field, "carried") for field in fields.carried.values()]
    if is_workbook(file, options):  # whose dates are dates, even as names
        wanted += [(field, "name") for field in (fields.id, *fields.keys) if field is not None]
    for records in table.records() if wanted else ():
        for field, role in wanted:
            if (cells := trimmed(records.column(field))).null_count < len(cells):
                key = table.header.names[field], role
                fitting = [kind for kind in fitting_types(cells) if role != "name" or kind == DATE]
                found[key] = [kind for kind in found.get(key, fitting) if kind in fitting]
        if len(found) == len(wanted) and not any(found.values()):
            break
    return found


def _find_types(files: Sequence[File], options: ReadOptions) -> _Types:
    if not (options.carried or is_workbook(files[0], options)):
        return {}
    found: dict[Any, list[pa.DataType]] = {}
    for each in run_stage(None, [partial(_types_in, options, file) for file in files], 2**27):
        for key, fitting in each.items():
            found[key] = [kind for kind in found.get(key, fitting) if kind in fitting]
    return {key: fitting[0] for key, fitting in found.items() if fitting}


def read(files: Sequence[File], options: ReadOptions) -> Source:
    check_count("skip_rows", options.skip_rows or 0, least=0)
    is_plain = options.format in (None, "csv") and not (named_fields(options) or options.carried)
    if len(files) == 1 and is_plain and not is_workbook(files[0], options) and is_coclust(files[0]):
        return read_coclust(files[0], options)
    first = first_table(files, partial(_open, options, {}))
    tell_of_first_field(first.header, first.fields, options)
    return table_source(first, files, partial(_open, options, _find_types(files, options)))
