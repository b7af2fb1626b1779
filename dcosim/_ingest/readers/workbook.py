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


def open_sheets(file: File, options: ReadOptions) -> Iterator[Sheet]:
    """Load the chosen sheet; or else each visible one in turn."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with file.open() as raw, file.parsing("a workbook", "save it as CSV"):
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw.read()))
        names, is_chosen = book.sheet_names, options.sheet is not None
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        for name in visible if options.sheet is None else [_named(file, names, options.sheet)]:
            others = [] if is_chosen else [other for other in names if other != name]
            yield Sheet(file, book.get_sheet_by_name(name), options.decimal or ".", others)
