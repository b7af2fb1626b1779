"""How a delimited file is laid out: its delimiter, its header and its decimal mark."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from ..._checks import check_choice, check_count
from ...errors import InputError
from ..sources import MAX_RECORD, ReadOptions
from .cells import Record, allow_long_cells, read_records, record_length
from .fields import folded, is_key_name, text_fields
from .files import File
from .values import NUMBER

#: In order of preference, for a tie: in 1,5;2,5 the commas are decimal marks.
_DELIMITERS = ("\t", ";", ",", "|")
_SAMPLE_RECORDS, _SAMPLE_CHARACTERS, _MOST_TITLES = 1000, 2**20, 30
_ANY_NUMBER = re.compile(rf"{NUMBER}|[+−-]?\d[\d.,'’ \u00a0\u202f]*([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+−-]?[1-9]\d{0,2}[.,]\d{3}")

log = logging.getLogger("dcosim")


@dataclass(frozen=True)
class Layout:
    delimiter: str
    quotes: bool
    #: None for a file with no header.
    header: list[str] | None
    #: The first records below the header.
    sample: list[Record]

    def column(self, field: int) -> list[str]:
        return [cells[field].strip() for _, cells in self.sample if field < len(cells)]


def is_number(cell: str) -> bool:
    return _ANY_NUMBER.fullmatch(cell.strip()) is not None


def extent(cells: Sequence[str]) -> int:
    """A record's width, less the empty cells at its end."""
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1].strip()), 0)


def _commonest(widths: Iterable[int]) -> int:
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _named_fields(options: ReadOptions) -> set[str]:
    given = (*text_fields(options), options.id, options.label, options.row, options.column)
    return {folded(name) for name in given if name is not None}


def _find_delimiter(file: File, start: int, options: ReadOptions) -> str:
    if options.delimiter is not None:
        delimiter = {"\\t": "\t", "tab": "\t"}.get(options.delimiter, options.delimiter)
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise InputError(f"delimiter must be one character, such as ';', not {delimiter!r}.")
        return delimiter
    if options.format in ("tsv", "tsv-unquoted"):
        return "\t"
    # Cutting lines short would change their widths, so a wide table gives only a few.
    lines = ((number, [line]) for number, line in file.lines() if number >= start and line.strip())
    head = "\n".join(cells[0] for _, cells in _first(lines, 200, 2**17))
    wanted = _named_fields(options) or {"text"}
    if {folded(head.partition("\n")[0].strip('"'))} == wanted:
        return "\t" if file.suffix == ".tsv" else ","

    def score(delimiter: str) -> tuple[bool, float]:
        records = list(csv.reader(io.StringIO(head), delimiter=delimiter, skipinitialspace=True))
        widths = [len(cells) for cells in records if len(cells) > 1]
        has_names = any(wanted <= set(map(folded, cells)) for cells in records[:5] if cells[1:])
        return has_names, widths.count(_commonest(widths)) / max(len(records), 1)

    allow_long_cells()
    best = max(_DELIMITERS, key=score)
    return best if score(best) >= (False, 0.25) else " " if score(" ")[1] > 0.5 else ","


def _first(records: Iterable[Record], most: int, characters: int) -> list[Record]:
    sample: list[Record] = []
    for record in islice(records, most):
        sample.append(record)
        characters -= record_length(record)
        if characters < 0 and (len(sample) > 12 or characters < -MAX_RECORD):
            break
    return sample


def _count_titles(records: list[list[str]], options: ReadOptions) -> int:
    """How many records lie above the table."""
    wanted = _named_fields(options)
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
    if _named_fields(options) or not corner.strip() or extent(top) < extent(below):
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
    is_short = _commonest(map(len, records)) == len(top) + 1 and len(names) > 1
    return ["", *names] if is_short and max(map(extent, records)) > len(names) else names


def find_layout(file: File, options: ReadOptions) -> Layout:
    if options.skip_rows is not None:
        check_count("skip_rows", options.skip_rows, least=0)
    start, quotes = 1 + (options.skip_rows or 0), options.format != "tsv-unquoted"
    delimiter = _find_delimiter(file, start, options)
    records = (each for each in read_records(file, start, delimiter, quotes) if is_kept(each[1]))
    sample = _first(records, _SAMPLE_RECORDS, _SAMPLE_CHARACTERS)
    if options.skip_rows is None and (titles := _count_titles([c for _, c in sample], options)):
        log.info("%s: the table starts here; see skip_rows", file.at(sample[titles][0]))
        sample = sample[titles:]
    if not sample or not _has_header(file, sample, options):
        return Layout(delimiter, quotes, None, sample)
    return Layout(delimiter, quotes, _header(sample[0][1], sample[1:]), sample[1:])


def is_kept(cells: list[str]) -> bool:
    """Blank records go, but for "", which is an empty document in a table of one column."""
    return extent(cells) > 0 or cells == [""]


def find_decimal(
    file: File, layout: Layout, fields: Sequence[int], given: str | None
) -> str | None:
    """The decimal mark; None for plain numbers, in which a point is the only mark."""
    if given is not None:
        check_choice("decimal", given, (".", ","))
        return given
    marked = [
        (line, cell.strip())
        for line, cells in layout.sample
        for cell in (cells[field] for field in fields if field < len(cells))
        if ("," in cell or "." in cell) and is_number(cell)
    ]
    if not marked or (layout.delimiter != ";" and not any("," in cell for _, cell in marked)):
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
