"""Tables as an Excel workbook. Users' text stays text, and is never a formula or an error."""

import io
import logging
import re
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import Any

import pandas as pd

from ..errors import InputError

#: Excel's limits: a sheet's lines under its header, and the largest whole number it keeps whole.
_MOST_LINES, _LARGEST = 1_048_575, 10**15
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
#: Its columns, and a cell's characters, counted in UTF-16.
_MOST_COLUMNS, _LONGEST = 16_384, 32_767
#: Excel reads _x000D_ as a character's code, and XML would read a carriage return as a line feed.
_MISREAD = re.compile(r"_(?=x[0-9A-Fa-f]{4}[_\r])|\r")
_WIDEST = 70

log = logging.getLogger("dcosim")


def check_sheet_fits(n_lines: int, what: str) -> None:
    if n_lines > _MOST_LINES:
        raise InputError(
            f"A sheet of Excel holds {_MOST_LINES:,} lines, and there are {n_lines:,} {what}. "
            "Use CSV or Parquet."
        )


def _text_cell(new_cell: Callable[[str], Any], losses: Counter[str], text: str) -> Any:
    text, n_replaced = _NOT_XML.subn("\ufffd", text)
    text = _MISREAD.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
    losses["hold control characters, which are shown as \ufffd"] += n_replaced > 0
    if 2 * len(text) > _LONGEST and len(units := text.encode("utf-16-le")) > 2 * _LONGEST:
        text = units[: 2 * _LONGEST - 2].decode("utf-16-le", "ignore") + "…"
        losses[f"are cut off at Excel's limit of {_LONGEST:,} characters"] += 1
    cell = new_cell(text)
    cell.data_type = "s"
    return cell


def _cell(text_cell: Callable[[str], Any], value: Any) -> Any:
    if pd.isna(value):
        return None
    if isinstance(value, datetime) and value.year >= 1900:
        return value.replace(tzinfo=None)
    if isinstance(value, int | float) and abs(value) < _LARGEST:
        return value
    return text_cell(str(value))


def _add_sheet(book: Any, name: str, table: pd.DataFrame) -> None:
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    check_sheet_fits(len(table), f"lines for the sheet {name}")
    if table.shape[1] > _MOST_COLUMNS:
        raise InputError(
            f"A sheet of Excel holds {_MOST_COLUMNS:,} columns, and {name} has "
            f"{table.shape[1]:,}. Use CSV or Parquet."
        )
    sheet, header = book.create_sheet(name), []
    losses: Counter[str] = Counter()
    text_cell = partial(_text_cell, partial(WriteOnlyCell, sheet), losses)
    sheet.freeze_panes = "A2"
    sheet.auto_filter.ref = f"A1:{get_column_letter(table.shape[1])}{len(table) + 1}"
    for number, (title, values) in enumerate(table.head(200).items(), 1):
        longest = max(len(str(each)) for each in (title, *values))
        sheet.column_dimensions[get_column_letter(number)].width = min(longest + 4, _WIDEST)
        header.append(text_cell(str(title)))
        header[-1].font = Font(bold=True)
    sheet.append(header)
    for line in table.astype(object).itertuples(index=False):
        sheet.append([_cell(text_cell, value) for value in line])
    for loss, count in (+losses).items():
        log.warning("In the sheet %s, %d cells %s. CSV and Parquet keep them", name, count, loss)


def workbook_bytes(sheets: Mapping[str, pd.DataFrame]) -> bytes:
    from openpyxl import Workbook  # slow to import, and seldom wanted

    book, sink = Workbook(write_only=True), io.BytesIO()
    for name, table in sheets.items():
        _add_sheet(book, name, table)
    book.save(sink)
    return sink.getvalue()
