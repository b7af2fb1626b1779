"""What a table holds when its cells have no types, judged by its header and its first records."""

import logging
import re
from dataclasses import replace
from functools import partial
from statistics import median

from ...errors import InputError
from ..sources import ReadOptions
from .cells import extent
from .fields import Fields, Header, choose_fields, folded, is_key_name, long_or_dense
from .files import File
from .layout import Layout
from .totals import is_total_name
from .values import is_number

_MISSING = ("", "na", "nan", "n/a", "null", "none", "-", "inf", "-inf")
_ID_NAME = re.compile(r"(?i)ids?$|index|barcode")
#: So many rows make it unlikely that counts are all different, or that names are few, by chance.
_TELLING_ROWS = 20

log = logging.getLogger("dcosim")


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
    if _ID_NAME.search(name) or not all(
        cell.isdecimal() and len(cell) < 19 for cell in first + rest
    ):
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
        reading = (
            "ids; if not, give format='dense'" if fields.id == 0 else "counts; if not, give id"
        )
        log.warning("%s: taking %r for %s", header.where, name, reading)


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
