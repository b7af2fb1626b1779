"""What untyped cells hold, judged by the first records: delimiter, titles, header and fields."""

import csv
import io
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise, zip_longest
from statistics import median, multimode
from typing import Any, NamedTuple

from ..._checks import check_choice
from ...errors import InputError
from ..sources import MAX_RECORD, ReadOptions
from .fields import Fields, Header, choose_fields, folded, is_key_name, long_or_dense, named_fields
from .files import File
from .totals import is_total_name
from .values import Place, is_number, starts_with_vector

#: In order of preference, for a tie: in 1,5;2,5 the commas are decimal marks.
_DELIMITERS = ("\t", ";", ",", "|")
_SAMPLE_RECORDS, _SAMPLE_CHARACTERS, _MOST_TITLES = 1000, 2**20, 30
_THOUSANDS = re.compile(r"[+−-]?[1-9]\d{0,2}[.,]\d{3}")
_MISSING = ("", "na", "nan", "n/a", "null", "none", "-", "inf", "-inf")
_ID_NAME = re.compile(r"(?i)ids?$|index|barcode")
#: So many rows make it unlikely that counts are all different, or that names are few, by chance.
_TELLING_ROWS = 20
#: More columns than this do not count up from 0 by chance.
_TELLING_COLUMNS = 7

log = logging.getLogger("dcosim")

#: The number of a record's first line, and its cells.
Record = tuple[int, list[str]]
_Columns = list[list[str]]


class Layout(NamedTuple):
    header: Header
    fields: Fields
    #: None for a sheet.
    delimiter: str | None
    decimal: str | None
    first_line: int
    #: How many cells the first record has, with the empty ones at its end.
    n_cells: int
    #: The empty column beyond which no field is used, if there is one. Notes may lie there.
    edge: int | None


def extent(cells: Sequence[str]) -> int:
    """Return a record's width, less the empty cells at its end."""
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1].strip()), 0)


def _commonest(widths: Iterable[int]) -> int:
    return max(multimode(widths), default=0)


def _first(records: Iterable[Record], most: int, characters: int) -> Iterator[Record]:
    """Yield records up to about so many characters, but a dozen if they are not huge."""
    for number, (line, cells) in enumerate(islice(records, most)):
        yield line, cells
        characters -= sum(map(len, cells)) + 16 * len(cells)
        if characters < (0 if number >= 12 else -MAX_RECORD):
            return


def csv_reader(lines: Iterable[str], delimiter: str, **dialect: Any) -> Any:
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
    head = "\n".join(cells[0] for _, cells in _first(lines, 200, 2**17))
    wanted = named_fields(options) or {"text"}
    if {folded(head.partition("\n")[0].strip('"'))} == wanted:
        return "\t" if file.suffix == ".tsv" else ","

    def score(delimiter: str) -> tuple[bool, float]:
        records = list(csv_reader(io.StringIO(head), delimiter))
        widths = [len(cells) for cells in records if len(cells) > 1]
        has_names = any(wanted <= set(map(folded, cells)) for cells in records[:5] if cells[1:])
        return has_names, widths.count(_commonest(widths)) / max(len(records), 1)

    best = max(_DELIMITERS, key=score)
    return best if score(best) >= (False, 0.25) else " " if score(" ")[1] > 0.5 else ","


def _count_titles(records: list[list[str]], options: ReadOptions) -> int:
    """Return how many records lie above the table."""
    wanted = named_fields(options)
    for number, cells in enumerate(records[:_MOST_TITLES]):
        names = set(map(folded, cells))
        has_usual = "text" in names or {"row", "column"} <= names
        if wanted <= names if wanted else has_usual and not any(map(is_number, cells)):
            return number
    width = _commonest(map(extent, records))
    for number, (cells, below) in enumerate(pairwise(records[:_MOST_TITLES])):
        is_short = extent(cells) < width and not all(map(is_number, cells))
        # R leaves out the header's first cell; below such a header come numbers, not names.
        may_be_header = 1 < extent(cells) == width - 1 and any(map(is_number, below))
        if not is_short or may_be_header:
            return number
    return max(len(records[:_MOST_TITLES]) - 1, 0)


def _is_rising(cells: Sequence[str]) -> bool:
    numbers = [int(cell) for cell in cells if re.fullmatch(r"\s*\d{1,18}\s*", cell)]
    return len(numbers) == len(cells) > 1 and all(a < b for a, b in pairwise(numbers))


def _has_header(file: File, sample: list[Record], options: ReadOptions) -> bool:
    if options.format in ("grid", "triplets", "dense"):
        return options.format == "dense"
    (line, top), below = sample[0], sample[-1][1]
    corner, *rest = top[: extent(top)] or [""]
    if named_fields(options) or not corner.strip() or extent(top) < extent(below):
        return True
    if len(rest) == 2 and is_number(rest[1]) and not is_number(rest[0]):
        return len(sample) > 1 and is_number(below[1 % len(below)])
    if not all(map(is_number, rest or [corner])) or (rest and is_key_name(corner)):
        return True
    if [cell.strip() for cell in top] == list(map(str, range(max(len(top), 2)))):
        # pandas numbers the columns of a DataFrame that has no names.
        has_fractions = not all(cell.strip().lstrip("-").isdecimal() for cell in below)
        if len(top) > (2 if has_fractions else _TELLING_COLUMNS) and not _is_rising(below):
            return True
        is_doubtful = has_fractions or (len(rest) > 2 and not _is_rising(below))
    elif is_number(corner):
        is_doubtful = len(rest) > 2 and _is_rising(top) and not _is_rising(below)
    else:
        is_doubtful = len(set(rest)) == len(rest)
    if is_doubtful:
        raise InputError(
            f"{file.at(line)} holds numbers that could be a header or data. "
            "Give format='dense' if it is a header, or format='grid' if it is data."
        )
    return False


def _names(top: list[str], records: list[list[str]]) -> list[str]:
    names = [cell.strip() for cell in top[: extent(top) or 1]]
    # R writes no cell above the rows' names, and so every record is one longer.
    is_short = _commonest(map(len, records)) == len(top) + 1 and len(names) > 1
    return ["", *names] if is_short and max(map(extent, records)) > len(names) else names


def find_decimal(marked: Iterable[tuple[int, str]], place: Place) -> str | None:
    """Infer the decimal mark from (line, cell) pairs. Return None if no cell is a number."""
    doubtful = None
    for at, cell in (each for each in marked if is_number(each[1])):
        if not _THOUSANDS.fullmatch(cell):
            last = max(".,", key=cell.rfind)
            return last if cell.count(last) == 1 else ".,".replace(last, "")
        doubtful = doubtful or (at, cell)
    if doubtful:
        raise InputError(
            f"{place(doubtful[0])}: {doubtful[1]!r} could be a fraction or thousands. "
            "Give the decimal mark (--decimal): '.' or ','."
        )
    return None


def _sampled_decimal(
    file: File, sample: list[Record], fields: Fields, delimiter: str
) -> str | None:
    """Return the decimal mark, or None for plain numbers, in which a point is the only mark."""
    marked = [
        (line, cell.strip())
        for line, cells in (() if fields.kind == "text" else sample)
        for cell in (cells[field] for field in fields.content if field < len(cells))
        if ("," in cell or "." in cell) and is_number(cell)
    ]
    is_plain = delimiter != ";" and not any("," in cell for _, cell in marked)
    return None if is_plain else find_decimal(marked, file.at)


def _is_numeric(names: Sequence[Any], columns: _Columns, first: int, field: int) -> bool:
    """Judge by the majority, so that a stray word among numbers is reported with its line."""
    column = columns[field]
    if not (cells := [cell for cell in column[:100] if cell.lower() not in _MISSING]):
        return any(column)
    numbers = sum(map(is_number, cells))
    if len(names) < 6 and folded(names[field]) == "text":
        return numbers == len(cells)
    if field == first or is_key_name(names[field]):
        has_total = is_total_name(column[0]) or is_total_name(column[-1])
        is_padded = any(re.match(r"0\d", cell) for cell in cells)
        return 2 * numbers > len(cells) and not (has_total or is_padded)
    return 2 * numbers >= len(cells)


def _are_distinct(cells: list[str]) -> bool:
    return len(set(cells)) == len(cells) and all(map(str.isdigit, cells))


def _may_be_counts(cells: list[str], others: _Columns) -> bool:
    """Return whether a first column named like `product` could count that word, as others do."""
    rest = [cell for column in others[:50] for cell in column]
    if not all(cell.isdecimal() and len(cell) < 19 for cell in cells + rest):
        return False
    numbers, is_distinct = list(map(int, cells)), _are_distinct(cells)
    is_in_order = numbers == sorted(numbers) and (is_distinct or len(cells) >= _TELLING_ROWS)
    is_a_run = is_distinct and len(cells) > 6 and max(numbers) - min(numbers) == len(cells) - 1
    return not (is_in_order or is_a_run or median(numbers) > 2 * max(map(int, rest), default=0))


def _settle_first_column(header: Header, fields: Fields, columns: _Columns, first: int) -> Fields:
    """Decide whether a numeric first column holds ids or values, and refuse if it is unclear."""
    cells, name, others = columns[first], header.names[first], fields.content[1:]
    is_telling, is_varied = len(cells) >= _TELLING_ROWS, 2 * len(set(cells)) > len(cells)
    may_be_long = is_telling and len(header.names) == 3 and (fields.id == 0 or is_key_name(name))
    if may_be_long and not is_varied and all(map(str.isdigit, columns[1])):
        raise long_or_dense(header)
    are_ids = is_varied and not any("." in cell or "," in cell for cell in cells)
    if fields.id is not None or first not in fields.content or not others or not are_ids:
        return fields
    rest = [columns[field] for field in others]
    stands_out = is_telling and _are_distinct(cells) and not _are_distinct(rest[0])
    is_sure = stands_out or _ID_NAME.search(name)
    if is_key_name(name) and (is_sure or not _may_be_counts(cells, rest)):
        return replace(fields, id=first, content=others)
    if stands_out or (is_key_name(name) and _are_distinct(cells) and "0" not in cells):
        raise InputError(
            f"{header.where}: the first column could hold ids or values. "
            f"Give id={name!r} if they are ids, or format='dense' if they are values."
        )
    return fields


def _notes(names: Sequence[Any], columns: _Columns, blank: set[int]) -> set[int]:
    """Return the columns that an empty one sets off from the table, and that are mostly empty."""

    def is_note(field: int) -> bool:
        filled = list(filter(None, columns[field]))
        return 2 * len(filled) <= len(columns[field]) and (
            names[field] == "" or not any(map(is_number, filled))
        )

    beside = {field + side for field in blank for side in (-1, 1)} & set(range(len(names)))
    return set(filter(is_note, beside))


def _headless(header: Header, columns: _Columns, options: ReadOptions) -> Fields:
    file, width = header.where, len(header.names)
    if options.carried:
        raise InputError(f"{file} has no header, so it has no fields for time, batch or keep.")
    if options.format == "triplets":
        if width not in (2, 3):
            raise InputError(f"{file} has {width} columns, but triplets are row, column and value.")
        return Fields("entries", [2][: width - 2], keys=(0, 1))
    is_grid = options.format == "grid" or options.as_vectors
    if width == 3 and not is_grid and not any("." in c for c in columns[1]):
        raise InputError(
            f"{file} has three columns and no header. Give format='triplets' if they are row, "
            "column and value, 'coclust' if the first line is also the shape, or 'grid' if they "
            "are a dense table."
        )
    first = int(width > 1 and not header.is_numeric(0))
    return Fields("rows", range(first, width), id=0 if first else None)


def find_layout(
    file: File, records: Iterable[Record], delimiter: str | None, options: ReadOptions
) -> Layout | None:
    """Return None if there are no records below the header."""
    # "" is an empty document in a table of one column.
    filled = ((line, cells) for line, cells in records if extent(cells) or cells == [""])
    sample = list(_first(filled, _SAMPLE_RECORDS, _SAMPLE_CHARACTERS))
    if options.skip_rows is None and (titles := _count_titles([c for _, c in sample], options)):
        log.info("%s: the table starts here; see skip_rows", file.at(sample[titles][0]))
        sample = sample[titles:]
    has_header = bool(sample) and _has_header(file, sample, options)
    if not (body := sample[has_header:]):
        return None
    top, rows = sample[0][1], [cells for _, cells in body]
    names: list[Any] = _names(top, rows) if has_header else list(range(extent(top) or 1))
    columns = [[c.strip() for c in each[1:] if c is not None] for each in zip_longest(names, *rows)]
    # A sheet's table may start in any column.
    blank = {i for i, name in enumerate(names) if name == "" and not any(columns[i])}
    aside = blank | _notes(names, columns, blank)
    first = min(set(range(len(names))) - aside, default=0)
    index = first if names[first] in ("", "Unnamed: 0") else None
    header = Header(str(file), names, partial(_is_numeric, names, columns, first), index, aside)
    header = replace(header, is_vector=lambda field: starts_with_vector(columns[field]))
    fields = choose_fields(header, options) if has_header else _headless(header, columns, options)
    is_dense = has_header and fields.kind == "rows" and not fields.is_packed
    if is_dense and options.format != "dense" and options.id is None:
        fields = _settle_first_column(header, fields, columns, first)
        # A first field of numbers whose name could be that of ids or of a word.
        if is_key_name(names[0]) and not _ID_NAME.search(names[0]) and header.is_numeric(0):
            taken, option = ("ids", "format='dense'") if fields.id == 0 else ("counts", "id")
            doubt = f"taking {names[0]!r} for {taken}; if not, give {option}"
            header = replace(header, doubt=doubt)
    if options.decimal is not None:
        check_choice("decimal", options.decimal, (".", ","))
    # A workbook, which has no delimiter, stores numbers as numbers.
    decimal = options.decimal or (delimiter and _sampled_decimal(file, body, fields, delimiter))
    edge = min((i for i in blank if i > max(fields.used)), default=None)
    # A sheet's empty rows below the header may be empty answers.
    start = sample[0][0] + 1 if has_header and not delimiter else body[0][0]
    return Layout(header, fields, delimiter, decimal, start, len(top), edge)
