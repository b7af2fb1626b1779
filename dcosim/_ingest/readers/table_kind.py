"""What a delimited file holds, judged by its header and its first records."""

import re
from dataclasses import replace
from functools import partial

from ...errors import InputError
from ..sources import ReadOptions
from .fields import Fields, Header, choose_fields, is_key_name, long_or_dense
from .files import File
from .layout import Layout, extent, is_number

_MISSING = ("", "na", "nan", "n/a", "null", "none", "-", "inf", "-inf")
#: So many rows make it unlikely that counts are all different, or that names are few, by chance.
_TELLING_ROWS = 20


def _is_numeric(layout: Layout, field: int) -> bool:
    """By the majority, so that a stray word among numbers is reported with its line."""
    cells = [cell for cell in layout.column(field)[:100] if cell.lower() not in _MISSING]
    if not cells:
        return any(layout.column(field))
    numbers = sum(map(is_number, cells))
    if field == 0 or (layout.header and is_key_name(layout.header[field])):
        return 2 * numbers > len(cells) and not any(re.match(r"0\d", cell) for cell in cells)
    return 2 * numbers >= len(cells)


def _settle_first_column(header: Header, fields: Fields, layout: Layout) -> Fields:
    """A dense table's first column may hold ids that are numbers, or a long table's rows."""
    cells = layout.column(0)
    is_telling = len(cells) >= _TELLING_ROWS
    is_repeated = is_telling and len(header.names) == 3 and 2 * len(set(cells)) <= len(cells)
    may_be_keys = fields.id == 0 or is_key_name(header.names[0])
    if is_repeated and may_be_keys and all(map(str.isdigit, layout.column(1))):
        raise long_or_dense(header)
    are_ids = 2 * len(set(cells)) > len(cells) and not any("." in c or "," in c for c in cells)
    if fields.id is not None or 0 not in fields.content or len(fields.content) < 2 or not are_ids:
        return fields
    if is_key_name(header.names[0]):
        return replace(fields, id=0, content=fields.content[1:])
    second = layout.column(fields.content[1])
    is_unique = len(set(cells)) == len(cells) and all(map(str.isdigit, cells))
    is_like_the_rest = len(set(second)) == len(second) and all(map(str.isdigit, second))
    if is_telling and is_unique and not is_like_the_rest:
        raise InputError(
            f"{header.where}: the first column could hold ids or values. "
            f"Give id={header.names[0]!r} if they are ids, or format='dense' if they are values."
        )
    return fields


def _headless_fields(file: File, layout: Layout, options: ReadOptions) -> tuple[Header, Fields]:
    width = extent(layout.sample[0][1])
    header = Header(file.path, list(range(width)), partial(_is_numeric, layout))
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
    if layout.header is None:
        return _headless_fields(file, layout, options)
    index = 0 if layout.header[0] in ("", "Unnamed: 0") else None
    header = Header(file.path, layout.header, partial(_is_numeric, layout), index)
    fields = choose_fields(header, options)
    if fields.kind == "rows" and options.format != "dense" and options.id is None:
        fields = _settle_first_column(header, fields, layout)
    return header, fields
