"""A sheet of an Excel or OpenDocument workbook, as the cells that a CSV file would hold."""

import io
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ...errors import InputError
from ..sources import ReadOptions
from .cells import Grid, Record, as_grids
from .files import File

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

log = logging.getLogger("dcosim")


def is_workbook(file: File, options: ReadOptions) -> bool:
    if options.format in ("csv", "tsv", "tsv-unquoted"):
        return False
    return options.format == "workbook" or file.suffix in WORKBOOK_SUFFIXES


@dataclass(frozen=True)
class Sheet:
    file: File
    sheet: Any
    decimal: str
    #: The other sheets, if the user did not choose one.
    left_out: list[str]
    delimiter = None

    def _text(self, cell: Any) -> str:
        if not isinstance(cell, float):
            return str(cell)
        return str(int(cell)) if cell.is_integer() else repr(cell).replace(".", self.decimal)

    def records(self, start: int) -> Iterator[Record]:
        # The rows count from the sheet's first, though empty columns on the left are skipped.
        for line, row in enumerate(self.sheet.iter_rows() if self.sheet.height else (), 1):
            if line >= start and any(cell != "" for cell in row):
                yield line, list(map(self._text, row))

    def grids(self, start: int, width: int, padded_width: int) -> Iterator[Grid]:
        if self.left_out:
            log.warning(
                "%s: reading the sheet %r and leaving out %s; see sheet (--sheet)",
                *(self.file, self.sheet.name, ", ".join(map(repr, self.left_out))),
            )
        advice = "Give every column a header, and check skip_rows."
        return as_grids(self.records(start), width, self.file, advice)


def _named(file: File, names: list[str], given: str | int) -> str:
    same = [name for name in names if name.strip().casefold() == str(given).strip().casefold()]
    if isinstance(given, str) and same:
        return given if given in same else same[0]
    if str(given).isdecimal() and int(given) < len(names):
        return names[int(given)]
    raise InputError(
        f"{file} has no sheet {given!r}. Set sheet (--sheet) to one of {names}, "
        "or to its number, from 0."
    )


def open_sheet(file: File, options: ReadOptions) -> Sheet:
    """Load the chosen sheet, or else the first visible one that holds anything."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with file.open() as raw, file.parsing("a workbook", "save it as CSV"):
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw.read()))
        if options.sheet is not None:
            sheet = book.get_sheet_by_name(_named(file, book.sheet_names, options.sheet))
            return Sheet(file, sheet, options.decimal or ".", [])
        listed = sorted(book.sheets_metadata, key=lambda s: s.visible != SheetVisibleEnum.Visible)
        sheets = (book.get_sheet_by_name(each.name) for each in listed)
        sheet = next((each for each in sheets if each.height), None) or book.get_sheet_by_index(0)
        others = [name for name in book.sheet_names if name != sheet.name]
    return Sheet(file, sheet, options.decimal or ".", others)
