"""Delimited text, and the sheets of workbooks, as records of cells.

The standard library parses the text. Arrow's parser is quicker, but it knows no ragged records,
no spaces before a quote and no line numbers, and it accepts broken quotes.
"""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from statistics import multimode
from typing import Any

from ...errors import InputError
from ..sources import MAX_RECORD, ReadOptions
from .fields import folded, named_fields
from .files import File

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
#: In order of preference, for a tie: in 1,5;2,5 the commas are decimal marks.
_DELIMITERS = ("\t", ";", ",", "|")

#: The number of a record's first line, and its cells.
Record = tuple[int, list[str]]


def extent(cells: Sequence[str]) -> int:
    """Return a record's width, less the empty cells at its end."""
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1].strip()), 0)


def commonest(widths: Iterable[int]) -> int:
    return max(multimode(widths), default=0)


def first_records(records: Iterable[Record], most: int, characters: int) -> Iterator[Record]:
    """Yield records up to about so many characters, but a dozen if they are not huge."""
    for number, (line, cells) in enumerate(islice(records, most)):
        yield line, cells
        characters -= sum(map(len, cells)) + 16 * len(cells)
        if characters < (0 if number >= 12 else -MAX_RECORD):
            return


def _reader(lines: Iterable[str], delimiter: str, **dialect: Any) -> Any:
    # The limit is the whole process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, **dialect)


def find_delimiter(file: File, options: ReadOptions) -> str:
    if options.delimiter is not None:
        delimiter = {"\\t": "\t", "tab": "\t"}.get(options.delimiter, options.delimiter)
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise InputError(f"delimiter must be one character, such as ';', not {delimiter!r}.")
        return delimiter
    if options.format in ("tsv", "tsv-unquoted"):
        return "\t"
    # Cutting lines short would change their widths, so a wide table gives only a few.
    start = 1 + (options.skip_rows or 0)
    lines = ((number, [line]) for number, line in file.lines(start) if line.strip())
    head = "\n".join(cells[0] for _, cells in first_records(lines, 200, 2**17))
    wanted = named_fields(options) or {"text"}
    if {folded(head.partition("\n")[0].strip('"'))} == wanted:
        return "\t" if file.suffix == ".tsv" else ","

    def score(delimiter: str) -> tuple[bool, float]:
        records = list(_reader(io.StringIO(head), delimiter))
        widths = [len(cells) for cells in records if len(cells) > 1]
        has_names = any(wanted <= set(map(folded, cells)) for cells in records[:5] if cells[1:])
        return has_names, widths.count(commonest(widths)) / max(len(records), 1)

    best = max(_DELIMITERS, key=score)
    return best if score(best) >= (False, 0.25) else " " if score(" ")[1] > 0.5 else ","


def text_records(delimiter: str, quotes: bool, file: File, start: int) -> Iterator[Record]:
    start = max(start, file.first_line)
    lines: Any = chain.from_iterable(io.StringIO(block) for _, block in file.blocks(2**16, start))
    if delimiter == " ":
        lines = (line if '"' in line else " ".join(line.split()) + "\n" for line in lines)
    quoting = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    reader, line = _reader(lines, delimiter, strict=True, quoting=quoting), start
    try:
        for cells in reader:
            yield line, cells
            line = start + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{file.at(line)}: a quoted cell is not closed properly ({error}). Check that the file "
            'is not cut off, and write a quote within quotes as "". If quotes in it are plain '
            "text, give format='tsv-unquoted'."
        ) from None


def seems_to_hold_records(cells: list[str], delimiter: str) -> bool:
    """Return whether a stray opening quote and a later stray closing one made this one record."""
    first, *later = filter(None, delimiter.join(cells).split("\n"))
    return (
        first.count(delimiter) >= len(cells) - 1
        and bool(later)
        and all(
            line.count(delimiter) == len(cells) - 1
            and f"{delimiter} " not in line  # as it is in prose
            and (line[0].isdecimal() or not cells[0].isdecimal())
            for line in later[:3]
        )
    )


def is_workbook(file: File, options: ReadOptions) -> bool:
    is_text = options.format in ("csv", "tsv", "tsv-unquoted")
    return options.format == "workbook" or (file.suffix in WORKBOOK_SUFFIXES and not is_text)


def sheet_records(sheet: Any, decimal: str, file: File, start: int) -> Iterator[Record]:
    """Yield a sheet's rows as the cells that a CSV file would hold."""

    def text(cell: Any) -> str:
        if not isinstance(cell, float):
            return str(cell)
        return str(int(cell)) if cell.is_integer() else repr(cell).replace(".", decimal)

    # The rows count from the sheet's first, though empty columns on the left are skipped.
    for line, row in enumerate(sheet.iter_rows() if sheet.height else (), 1):
        if line >= start and any(cell != "" for cell in row):
            yield line, list(map(text, row))


def open_sheets(file: File, given: str | int | None) -> Iterator[tuple[Any, list[str]]]:
    """Yield the chosen sheet; or else each visible one in turn, with the names of the others."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with file.open("a workbook", "save it as CSV") as raw:
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw.read()))
        names = book.sheet_names
        if given is None:
            shown = (s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible)
            for name in shown:
                yield book.get_sheet_by_name(name), [other for other in names if other != name]
            return
        found = [name for name in names if isinstance(given, str) and folded(name) == folded(given)]
        found += [name for number, name in enumerate(names) if str(number) == str(given)]
        if not found:
            raise InputError(
                f"{file} has no sheet {given!r}. Set sheet (--sheet) to one of {names}, "
                "or to its number, from 0."
            )
        yield book.get_sheet_by_name(found[0]), []
