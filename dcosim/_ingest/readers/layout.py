"""What a table of untyped cells holds, judged by its first records: titles, header and fields."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from statistics import median

from ..._checks import check_choice
from ...errors import InputError
from ..sources import ReadOptions
from .cells import Record, commonest, extent, first_records
from .fields import Fields, Header, choose_fields, folded, is_key_name, long_or_dense, named_fields
from .files import File
from .totals import is_total_name
from .values import is_number

_SAMPLE_RECORDS, _SAMPLE_CHARACTERS, _MOST_TITLES = 1000, 2**20, 30
_THOUSANDS = re.compile(r"[+−-]?[1-9]\d{0,2}[.,]\d{3}")
_MISSING = ("", "na", "nan", "n/a", "null", "none", "-", "inf", "-inf")
_ID_NAME = re.compile(r"(?i)ids?$|index|barcode")
#: So many rows make it unlikely that counts are all different, or that names are few, by chance.
_TELLING_ROWS = 20

log = logging.getLogger("dcosim")


@dataclass(frozen=True)
class Layout:
    delimiter: str | None
    #: None for a file with no header.
    header: list[str] | None
    #: The first records below the header.
    sample: list[Record]

    @cached_property
    def first(self) -> int:
        """The first field that has a name or a cell: a sheet's table may start in any column."""
        filled = (i for i, name in enumerate(self.header or ()) if name or any(self.column(i)))
        return next(filled, 0)

    def column(self, field: int) -> list[str]:
        return [cells[field].strip() for _, cells in self.sample if field < len(cells)]


def _count_titles(records: list[list[str]], options: ReadOptions) -> int:
    """Return how many records lie above the table."""
    wanted = named_fields(options)
    for number, cells in enumerate(records[:_MOST_TITLES]):
        names = set(map(folded, cells))
        has_usual = "text" in names or {"row", "column"} <= names
        if wanted <= names if wanted else has_usual and not any(map(is_number, cells)):
            return number
    width = commonest(map(extent, records))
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
    if is_number(corner):
        is_doubtful = len(rest) > 2 and _is_rising(top) and not _is_rising(below)
    else:
        is_doubtful = len(set(rest)) == len(rest)
    if is_doubtful:
        raise InputError(
            f"{file.at(line)} holds numbers that could be a header or data. "
            "Give format='dense' if it is a header, or format='grid' if it is data."
        )
    return False


def _header(top: list[str], sample: list[Record]) -> list[str]:
    names = [cell.strip() for cell in top[: extent(top)]]
    records = [cells for _, cells in sample]
    # R writes no cell above the rows' names, and so every record is one longer.
    is_short = commonest(map(len, records)) == len(top) + 1 and len(names) > 1
    return ["", *names] if is_short and max(map(extent, records)) > len(names) else names


def find_layout(
    file: File, records: Iterable[Record], delimiter: str | None, options: ReadOptions
) -> Layout:
    # "" is an empty document in a table of one column.
    filled = ((line, cells) for line, cells in records if extent(cells) or cells == [""])
    sample = list(first_records(filled, _SAMPLE_RECORDS, _SAMPLE_CHARACTERS))
    if options.skip_rows is None and (titles := _count_titles([c for _, c in sample], options)):
        log.info("%s: the table starts here; see skip_rows", file.at(sample[titles][0]))
        sample = sample[titles:]
    if not sample or not _has_header(file, sample, options):
        return Layout(delimiter, None, sample)
    return Layout(delimiter, _header(sample[0][1], sample[1:]), sample[1:])


def find_decimal(file: File, layout: Layout, fields: Fields, given: str | None) -> str | None:
    """Return the decimal mark, or None for plain numbers, in which a point is the only mark."""
    if given is not None:
        check_choice("decimal", given, (".", ","))
        return given
    numbers = () if fields.kind == "text" else fields.content
    marked = [
        (line, cell.strip())
        for line, cells in layout.sample
        for cell in (cells[field] for field in numbers if field < len(cells))
        if ("," in cell or "." in cell) and is_number(cell)
    ]
    # A workbook, which has no delimiter, stores numbers as numbers.
    has_commas = layout.delimiter == ";" or any("," in cell for _, cell in marked)
    if not (marked and has_commas and layout.delimiter):
        return None
    for _, cell in marked:
        if not _THOUSANDS.fullmatch(cell):
            last = max(".,", key=cell.rfind)
            return last if cell.count(last) == 1 else ".,".replace(last, "")
    line, cell = marked[0]
    raise InputError(
        f"{file.at(line)}: {cell!r} could be a fraction or thousands. "
        "Give the decimal mark (--decimal): '.' or ','."
    )


def _is_numeric(layout: Layout, field: int) -> bool:
    """Judge by the majority, so that a stray word among numbers is reported with its line."""
    column, names = layout.column(field), layout.header or []
    cells = [cell for cell in column[:100] if cell.lower() not in _MISSING]
    if not cells:
        return any(column)
    numbers = sum(map(is_number, cells))
    if 0 < len(names) < 6 and folded(names[field]) == "text":
        return numbers == len(cells)
    if field == layout.first or (names and is_key_name(names[field])):
        has_total = is_total_name(column[0]) or is_total_name(column[-1])
        is_padded = any(re.match(r"0\d", cell) for cell in cells)
        return 2 * numbers > len(cells) and not (has_total or is_padded)
    return 2 * numbers >= len(cells)


def _are_distinct(cells: list[str]) -> bool:
    return len(set(cells)) == len(cells) and all(map(str.isdigit, cells))


def _may_be_counts(layout: Layout, name: str, others: list[int]) -> bool:
    """Return whether a first column named like `product` could count that word, as others do."""
    first = layout.column(layout.first)
    rest = [cell for field in others[:50] for cell in layout.column(field)]
    if _ID_NAME.search(name) or not all(c.isdecimal() and len(c) < 19 for c in first + rest):
        return False
    numbers, is_telling = list(map(int, first)), len(first) >= _TELLING_ROWS
    is_distinct = _are_distinct(first)
    is_in_order = numbers == sorted(numbers) and (is_distinct or is_telling)
    is_a_run = is_distinct and len(first) > 6 and max(numbers) - min(numbers) == len(numbers) - 1
    stands_out = is_telling and is_distinct and not _are_distinct(layout.column(others[0]))
    is_larger = median(numbers) > 2 * max(map(int, rest), default=0)
    return not (is_in_order or is_a_run or stands_out or is_larger)


def _settle_first_column(header: Header, fields: Fields, layout: Layout) -> Fields:
    """A dense table's first column may hold ids that are numbers, or a long table's rows."""
    first = layout.first
    cells, name, others = layout.column(first), header.names[first], list(fields.content[1:])
    is_telling, is_varied = len(cells) >= _TELLING_ROWS, 2 * len(set(cells)) > len(cells)
    may_be_long = is_telling and len(header.names) == 3 and (fields.id == 0 or is_key_name(name))
    if may_be_long and not is_varied and all(map(str.isdigit, layout.column(1))):
        raise long_or_dense(header)
    are_ids = is_varied and not any("." in cell or "," in cell for cell in cells)
    if fields.id is not None or first not in fields.content or not others or not are_ids:
        return fields
    if not is_key_name(name):
        is_doubtful = is_telling and _are_distinct(cells)
        is_doubtful = is_doubtful and not _are_distinct(layout.column(others[0]))
    elif not _may_be_counts(layout, name, others):
        return replace(fields, id=first, content=others)
    else:
        is_doubtful = _are_distinct(cells) and "0" not in cells
    if is_doubtful:
        raise InputError(
            f"{header.where}: the first column could hold ids or values. "
            f"Give id={name!r} if they are ids, or format='dense' if they are values."
        )
    return fields


def tell_of_first_field(header: Header, fields: Fields, options: ReadOptions) -> None:
    """Say how a first field of numbers was read, if its name could be that of ids or of a word."""
    name, is_settled = header.names[0], options.format == "dense" or options.id is not None
    is_word = is_key_name(name) and not _ID_NAME.search(name)
    if fields.kind == "rows" and is_word and header.is_numeric(0) and not is_settled:
        reading, option = ("ids", "format='dense'") if fields.id == 0 else ("counts", "id")
        log.warning("%s: taking %r for %s; if not, give %s", header.where, name, reading, option)


def _headless_fields(file: File, layout: Layout, options: ReadOptions) -> tuple[Header, Fields]:
    width = extent(layout.sample[0][1])
    header = Header(file.path, list(range(width)), partial(_is_numeric, layout))
    if options.carried:
        raise InputError(f"{file} has no header, so it has no fields for time or keep.")
    if options.format == "triplets":
        if width not in (2, 3):
            raise InputError(f"{file} has {width} columns, but triplets are row, column and value.")
        return header, Fields("entries", [2][: width - 2], keys=(0, 1))
    if width == 3 and options.format != "grid" and not any("." in c for c in layout.column(1)):
        raise InputError(
            f"{file} has three columns and no header. Give format='triplets' if they are row, "
            "column and value, 'coclust' if the first line is also the shape, or 'grid' if they "
            "are a dense table."
        )
    first = int(width > 1 and not header.is_numeric(0))
    return header, Fields("rows", range(first, width), id=0 if first else None)


def find_fields(file: File, layout: Layout, options: ReadOptions) -> tuple[Header, Fields]:
    if (names := layout.header) is None:
        return _headless_fields(file, layout, options)
    blank = [i for i, name in enumerate(names) if not name and not any(layout.column(i))]
    index = layout.first if names[layout.first] in ("", "Unnamed: 0") else None
    header = Header(file.path, names, partial(_is_numeric, layout), index, blank)
    fields = choose_fields(header, options)
    if fields.kind == "rows" and options.format != "dense" and options.id is None:
        fields = _settle_first_column(header, fields, layout)
    return header, fields
