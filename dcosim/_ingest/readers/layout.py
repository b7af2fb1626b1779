"""How a file of cells is laid out: its titles, its header and its decimal mark."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from ..._checks import check_choice
from ...errors import InputError
from ..sources import ReadOptions
from .cells import Record, commonest, extent, first_records
from .fields import folded, is_key_name, named_fields
from .files import File
from .values import is_number

_SAMPLE_RECORDS, _SAMPLE_CHARACTERS, _MOST_TITLES = 1000, 2**20, 30
_THOUSANDS = re.compile(r"[+−-]?[1-9]\d{0,2}[.,]\d{3}")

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


def find_decimal(
    file: File, layout: Layout, fields: Sequence[int], given: str | None
) -> str | None:
    """Return the decimal mark, or None for plain numbers, in which a point is the only mark."""
    if given is not None:
        check_choice("decimal", given, (".", ","))
        return given
    marked = [
        (line, cell.strip())
        for line, cells in layout.sample
        for cell in (cells[field] for field in fields if field < len(cells))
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
