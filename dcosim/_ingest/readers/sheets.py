"""The sheets of a workbook, as the cells that a CSV file of them would hold.

calamine reads the values. It takes a formula with no saved value for an empty cell, and knows no
merged cells or errors in OpenDocument, so those are looked up in the workbook's XML.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ...errors import InputError
from ..dates import SERIAL_EPOCH
from ..sources import ReadOptions
from .fields import folded
from .files import File
from .layout import Layout, Record
from .values import shown

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

#: Dates from 1927 to 2173. A smaller number may be a year.
_SERIAL_NUMBER = re.compile(r"\d{5}([.,]\d+)?")
_XLSX_BOOK, _ODS_CONTENT = "xl/workbook.xml", "content.xml"
#: The error of a text that starts with =, + or -, and so was taken for a formula.
_MISTAKEN_TEXT = "#NAME?"

#: A cell's row and column, from 0.
_Cell = tuple[int, int]


class _Error(str):
    """What a cell with no value shows: an error such as #N/A, or its formula."""

    __slots__ = ()


def is_workbook(file: File, options: ReadOptions) -> bool:
    is_text = (options.format or "").startswith(("csv", "tsv", "quoted"))
    return options.format == "workbook" or (file.suffix in WORKBOOK_SUFFIXES and not is_text)


def _column_letters(column: int) -> str:
    from openpyxl.utils import get_column_letter

    return get_column_letter(column + 1)


@dataclass
class Sheet:
    name: str
    #: calamine's sheet.
    cells: Any
    options: ReadOptions
    #: The first and last cell of each merged range.
    merged: list[tuple[_Cell, _Cell]] = field(default_factory=list)
    #: The formulas with no saved value, and the errors that calamine does not report.
    unsaved: dict[_Cell, _Error] = field(default_factory=dict)
    #: The day that serial numbers count from, if it is known.
    epoch: np.datetime64 | None = None

    def _text(self, cell: Any) -> str:
        if isinstance(cell, float):
            mark = self.options.decimal or "."
            return str(int(cell)) if cell.is_integer() else repr(cell).replace(".", mark)
        return _Error(cell.value) if hasattr(cell, "value") else str(cell)

    @property
    def _left(self) -> int:
        """The first column that holds something."""
        own = [self.cells.start[1]] if self.cells.height else []
        return min([*own, *(column for _, column in self.unsaved)], default=0)

    def _rows(self) -> Iterator[list[str]]:
        """Yield every row from the sheet's first on, less the empty columns on the left."""
        left, (bottom, right) = self._left, self.cells.end if self.cells.height else (-1, -1)
        unsaved: dict[int, dict[int, _Error]] = {}
        for (row, column), formula in self.unsaved.items():
            unsaved.setdefault(row, {})[column - left] = formula
            bottom, right = max(bottom, row), max(right, column)
        rows = self.cells.iter_rows(preserve_errors=True) if self.cells.height else iter(())
        indent = [""] * (self.cells.start[1] - left if self.cells.height else 0)
        for number in range(bottom + 1):
            cells = [*indent, *map(self._text, next(rows, ()))]
            cells += [""] * (right + 1 - left - len(cells))
            for column, formula in unsaved.get(number, {}).items():
                cells[column] = formula
            yield cells

    def _unmerged_rows(self) -> Iterator[Record]:
        """Yield the rows with a merged cell's value in each of its rows.

        A row that has nothing of its own is only the lower part of the one above, and is left out.
        """
        left = self._left
        tops: dict[int, list[_Cell]] = {}
        for (top, column), (bottom, _) in self.merged:
            tops.setdefault(top, []).append((bottom, column - left))
        held: list[tuple[int, int, str]] = []
        for number, cells in enumerate(self._rows()):
            held = [each for each in held if each[0] >= number]
            if not held or any(cells):
                for _, column, value in held:
                    cells[column] = value
                yield number + 1, cells
            own = (each for each in tops.get(number, ()) if 0 <= each[1] < len(cells))
            held += [(bottom, column, cells[column]) for bottom, column in own]

    def filled_rows(self, start: int) -> Iterator[Record]:
        return (row for row in self._unmerged_rows() if row[0] >= start and any(row[1]))

    def _refusal(self, file: File, line: int, column: int, cell: str) -> InputError:
        address = f"{_column_letters(self._left + column)}{line}"
        fault = "a formula with no saved value" if cell.startswith("=") else "the error"
        return InputError(
            f"{file}, sheet {self.name!r}: the cell {address} holds {fault} {shown(cell)}. Mend or "
            "clear it in a spreadsheet program, and save the workbook there. A text that starts "
            "with =, + or - needs an apostrophe before it."
        )

    def records(self, layout: Layout, file: File, start: int) -> Iterator[Record]:
        """Yield a table's rows. Refuse a cell with no value, unless it is only a missing note."""
        fields, used = layout.fields, layout.fields.used
        needed = {*fields.content, *fields.keys, fields.id}
        time, epoch = fields.carried.get(self.options.time or ""), self.epoch
        keeps_blanks, blanks = fields.kind == "text" and len(used) == 1, []
        for line, cells in (row for row in self._unmerged_rows() if row[0] >= start):
            if not any(cells):
                blanks += [(line, cells)] * keeps_blanks
                continue
            for column in [column for column in used if isinstance(cells[column], _Error)]:
                if column in needed or cells[column].startswith(("=", _MISTAKEN_TEXT)):
                    raise self._refusal(file, line, column, cells[column])
                cells[column] = ""
            if time is not None and epoch is not None and _SERIAL_NUMBER.fullmatch(cells[time]):
                milliseconds = round(float(cells[time].replace(",", ".")) * 86_400_000)
                cells[time] = str(epoch + np.timedelta64(milliseconds, "ms"))
            if keeps_blanks and not cells[used[0]] and len(layout.header.names) == 1:
                blanks.append((line, cells))  # only a note, which may lie below the last answer
                continue
            yield from blanks
            yield line, cells
            blanks = []


def _attribute(element: Any, name: str, default: str = "") -> str:
    """Return an attribute in any namespace, for each edition of a format has its own."""
    return next((v for key, v in element.items() if key.rpartition("}")[2] == name), default)


def _add_xlsx_details(sheet: Sheet, archive: zipfile.ZipFile) -> None:
    book = ElementTree.fromstring(archive.read(_XLSX_BOOK))

    def is_set(tag: str, name: str) -> bool:
        return any(each.get(name) in ("1", "true") for each in book.iterfind(f"{{*}}{tag}"))

    sheet.epoch = np.datetime64("1904", "us") if is_set("workbookPr", "date1904") else SERIAL_EPOCH
    [entry] = (each for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet.name)
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {link.get("Id"): link.get("Target", "") for link in links}[_attribute(entry, "id")]
    content = archive.read(posixpath.join("/xl", target).lstrip("/"))
    if not any(tag in content for tag in (b"</f>", b":f>")):
        return
    from openpyxl.utils import coordinate_to_tuple

    # XlsxWriter saves 0 for every formula, and asks for them to be worked out on loading.
    no_values = (None, "", "0") if is_set("calcPr", "fullCalcOnLoad") else (None, "")
    for _, element in ElementTree.iterparse(io.BytesIO(content)):
        if not element.tag.endswith("}row"):
            continue
        for cell in element.iterfind("{*}c[@r]"):
            formula = cell.findtext("{*}f")
            is_text = cell.get("t") in ("str", "inlineStr") and len(cell) > 1  # which may be empty
            if formula is not None and not is_text and cell.findtext("{*}v") in no_values:
                row, column = coordinate_to_tuple(cell.attrib["r"])
                sheet.unsaved[row - 1, column - 1] = _Error(f"={formula}")
        element.clear()


def _add_ods_details(sheet: Sheet, content: bytes) -> None:
    if not re.search(rb'number-rows-spanned="(?!1")|:formula=', content):
        return
    tables = ElementTree.fromstring(content).iterfind(".//{*}table")
    table, top = next(each for each in tables if _attribute(each, "name") == sheet.name), 0
    for row in table.iterfind(".//{*}table-row"):
        left = 0
        for cell in row:
            if (height := int(_attribute(cell, "number-rows-spanned", "1"))) > 1:
                sheet.merged.append(((top, left), (top + height - 1, left)))
            kinds = [value for key, value in cell.items() if key.endswith("}value-type")]
            if "error" in kinds:
                sheet.unsaved[top, left] = _Error("".join(cell.itertext()))
            elif (formula := _attribute(cell, "formula")) and not kinds and not len(cell):
                sheet.unsaved[top, left] = _Error(f"={formula.partition('=')[2]}")
            left += int(_attribute(cell, "number-columns-repeated", "1"))
        top += int(_attribute(row, "number-rows-repeated", "1"))


def _load(book: Any, content: io.BytesIO, name: str, options: ReadOptions) -> Sheet:
    archive = zipfile.ZipFile(content) if content.getvalue().startswith(b"PK") else None
    members = archive.namelist() if archive else []
    is_ods = _ODS_CONTENT in members
    sheet = Sheet(name, book.get_sheet_by_name(name, load_merged_cells=not is_ods), options)
    if archive and is_ods:
        _add_ods_details(sheet, archive.read(_ODS_CONTENT))
        return sheet
    sheet.merged = sheet.cells.merged_cell_ranges
    if archive and _XLSX_BOOK in members:
        _add_xlsx_details(sheet, archive)
    return sheet


def open_sheets(file: File, options: ReadOptions) -> Iterator[tuple[Sheet, list[str]]]:
    """Yield the chosen sheet; or else each visible one in turn, with the names of the others."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with file.open("a workbook", "save it as CSV") as raw:
        content = io.BytesIO(raw.read())
        book, given = CalamineWorkbook.from_filelike(content), options.sheet
        names = book.sheet_names
        if given is None:
            visible = (s for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible)
            for name in (each.name for each in visible):
                yield _load(book, content, name, options), [n for n in names if n != name]
            return
        found = [name for name in names if isinstance(given, str) and folded(name) == folded(given)]
        found += [name for number, name in enumerate(names) if str(number) == str(given)]
        if not found:
            raise InputError(
                f"{file} has no sheet {given!r}. Set sheet (--sheet) to one of {names}, "
                "or to its number, from 0."
            )
        yield _load(book, content, found[0], options), []
