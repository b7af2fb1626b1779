"""Tables as an Excel workbook. Users' text stays text, and is never a formula or an error."""

import io
import re
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import Any

import pandas as pd

from ..errors import InputError

#: Excel's limits: a sheet's lines under its header, and the largest whole number it keeps whole.
_MOST_LINES, _LARGEST = 1_048_575, 10**15
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_WIDEST = 70


def check_sheet_fits(n_lines: int, what: str) -> None:
    if n_lines > _MOST_LINES:
        raise InputError(
            f"A sheet of Excel holds {_MOST_LINES:,} lines, and there are {n_lines:,} {what}. "
            "Use CSV or Parquet."
        )


def _cell(new_cell: Callable[[str], Any], value: Any) -> Any:
    if pd.isna(value):
        return None
    if isinstance(value, datetime) and value.year >= 1900:
        return value.replace(tzinfo=None)
    if isinstance(value, int | float) and abs(value) < _LARGEST:
        return value
    cell = new_cell(_NOT_XML.sub("\ufffd", str(value)))
    cell.data_type = "s"
    return cell


def _add_sheet(book: Any, name: str, table: pd.DataFrame) -> None:
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    check_sheet_fits(len(table), f"lines for the sheet {name}")
    sheet, header = book.create_sheet(name), []
    new_cell = partial(WriteOnlyCell, sheet)
    sheet.freeze_panes = "A2"
    sheet.auto_filter.ref = f"A1:{get_column_letter(table.shape[1])}{len(table) + 1}"
    for number, (title, values) in enumerate(table.head(200).items(), 1):
        longest = max(len(str(each)) for each in (title, *values))
        sheet.column_dimensions[get_column_letter(number)].width = min(longest + 4, _WIDEST)
        header.append(_cell(new_cell, str(title)))
        header[-1].font = Font(bold=True)
    sheet.append(header)
    for line in table.astype(object).itertuples(index=False):
        sheet.append([_cell(new_cell, value) for value in line])


def workbook_bytes(sheets: Mapping[str, pd.DataFrame]) -> bytes:
    from openpyxl import Workbook  # slow to import, and seldom wanted

    book, sink = Workbook(write_only=True), io.BytesIO()
    for name, table in sheets.items():
        _add_sheet(book, name, table)
    book.save(sink)
    return sink.getvalue()
