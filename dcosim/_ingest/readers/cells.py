"""Delimited text cut into cells.

Arrow parses each block that is regular. It knows no ragged records, no spaces before a quote and
no line numbers, and it accepts broken quotes, so the standard library takes the other blocks.
"""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..._types import Array
from ...errors import InputError
from ..sources import BATCH_CHARACTERS, MAX_RECORD, ReadOptions, in_batches
from .fields import folded, named_fields
from .files import File, split_lines

#: A cell of two characters takes some twenty times that, on its way to being a number.
BLOCK_CHARACTERS = BATCH_CHARACTERS // 2
#: Arrow's CSV reader spends more on so many columns than on their cells.
_WIDE = 1000
#: In order of preference, for a tie: in 1,5;2,5 the commas are decimal marks.
_DELIMITERS = ("\t", ";", ",", "|")

#: The number of a record's first line, and its cells.
Record = tuple[int, list[str]]
#: Cells, column after column, and the line on which each record starts.
Grid = tuple[pa.Array, Array]

log = logging.getLogger("dcosim")


def extent(cells: Sequence[str]) -> int:
    """Return a record's width, less the empty cells at its end."""
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1].strip()), 0)


def is_filled(record: Record) -> bool:
    # "" is an empty document in a table of one column.
    return extent(record[1]) > 0 or record[1] == [""]


def commonest(widths: Iterable[int]) -> int:
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _length(record: Record) -> int:
    return sum(map(len, record[1])) + 16 * len(record[1])


def first_records(records: Iterable[Record], most: int, characters: int) -> list[Record]:
    sample: list[Record] = []
    for record in records:
        sample.append(record)
        characters -= _length(record)
        if len(sample) == most or characters < (0 if len(sample) > 12 else -MAX_RECORD):
            break
    return sample


def as_grids(records: Iterable[Record], width: int, file: File, advice: str) -> Iterator[Grid]:
    """Yield records in batches. One of another width is refused, unless it is blank."""

    def fitted(line: int, cells: list[str]) -> Record:
        if len(cells) < width or (len(cells) > width and extent(cells) > width):
            raise InputError(f"{file.at(line)} has {len(cells):,} cells, not {width:,}. {advice}")
        return line, cells[:width]

    filled = (each for each in records if (each[1] if width == 1 else extent(each[1])))
    for batch in in_batches((fitted(*record) for record in filled), _length):
        lines, rows = zip(*batch, strict=True)
        cells = list(chain.from_iterable(zip(*rows, strict=True)))
        yield pa.array(cells, pa.large_string()), np.array(lines)


def _reader(lines: Iterable[str], delimiter: str, **dialect: Any) -> Any:
    # The limit is the whole process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, **dialect)


def find_delimiter(file: File, start: int, options: ReadOptions) -> str:
    if options.delimiter is not None:
        delimiter = {"\\t": "\t", "tab": "\t"}.get(options.delimiter, options.delimiter)
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise InputError(f"delimiter must be one character, such as ';', not {delimiter!r}.")
        return delimiter
    if options.format in ("tsv", "tsv-unquoted"):
        return "\t"
    # Cutting lines short would change their widths, so a wide table gives only a few.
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


def _parse(has_quotes: bool, content: bytes, delimiter: str, width: int) -> pa.Array | None:
    """Return the cells, column after column, or None if a record has another width."""
    names = list(map(str, range(width)))
    reading = pyarrow.csv.ReadOptions(
        use_threads=False, block_size=len(content) + 1, column_names=names
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=delimiter,
        quote_char=has_quotes and '"',
        newlines_in_values=True,
        ignore_empty_lines=False,
    )
    types = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()))
    try:
        table = pyarrow.csv.read_csv(pa.BufferReader(content), reading, parsing, types)
    except pa.ArrowInvalid:
        return None
    return pa.concat_arrays([chunk for column in table.columns for chunk in column.chunks])


def _split_wide(content: bytes, delimiter: str, width: int) -> pa.Array | None:
    lines = pa.array(content.removesuffix(b"\n").split(b"\n"), pa.large_string())
    records = pc.split_pattern(lines, delimiter)
    if (pc.list_value_length(records).to_numpy() != width).any():
        return None
    return records.flatten().take(np.arange(len(lines) * width).reshape(-1, width).T.ravel())


@dataclass(frozen=True)
class DelimitedText:
    file: File
    delimiter: str
    quotes: bool

    def records(self, start: int) -> Iterator[Record]:
        blocks = self.file.blocks(2**16, start)
        return (record for block in blocks for record in self._records(*block, blocks))

    def grids(self, start: int, width: int, padded_width: int) -> Iterator[Grid]:
        """Yield the records from a line on. `padded_width` counts trailing empty cells too."""
        advice = (
            f"Check that the file is not cut off, that cells which hold {self.delimiter!r} are "
            "quoted, and delimiter and skip_rows."
        )
        blocks = self.file.blocks(BLOCK_CHARACTERS, start, self.quotes)
        for first, block in blocks:
            grid = self._regular_grid(first, block, width, padded_width)
            slowly = as_grids(self._records(first, block, blocks), width, self.file, advice)
            for cells, lines in [grid] if grid else slowly:
                if self.quotes and '"' in block and 1 < width < 200:
                    self._warn_of_swallowed_records(cells, lines, width)
                yield cells, lines

    def _records(self, first: int, block: str, more: Iterator[tuple[int, str]]) -> Iterator[Record]:
        """Yield the records of a block, and of later ones until a record ends with its block."""
        end = first

        def lines() -> Iterator[str]:
            nonlocal end
            for text in chain([block], (text for _, text in more)):
                end += len(split := split_lines(text))
                if self.delimiter == " ":
                    split = [line if '"' in line else " ".join(line.split()) for line in split]
                yield from (f"{line}\n" for line in split)

        quoting = csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE
        reader, line = _reader(lines(), self.delimiter, strict=True, quoting=quoting), first
        try:
            for cells in reader:
                yield line, cells
                if (line := first + reader.line_num) == end:
                    return
        except csv.Error as error:
            raise InputError(
                f"{self.file.at(line)}: a quoted cell is not closed properly ({error}). Check that "
                'the file is not cut off, and write a quote within quotes as "". If quotes in it '
                "are plain text, give format='tsv-unquoted'."
            ) from None

    def _regular_grid(self, first: int, block: str, width: int, padded_width: int) -> Grid | None:
        has_blank = width == 1 and (block.startswith("\n") or "\n\n" in block)
        if has_blank or "\0" in block or not self.delimiter.isascii():
            return None
        content, gap = block.encode(), re.escape(self.delimiter)
        if has_quotes := self.quotes and b'"' in content:
            cell = rf'("([^"]|"")*"| *([^ "\n{gap}][^\n{gap}]*)?)'
            whole = pa.scalar(content, pa.large_binary())
            if not pc.match_substring_regex(whole, rf"^({cell}[\n{gap}])*{cell}$").as_py():
                return None
        is_wide = padded_width > _WIDE and not has_quotes
        parse = _split_wide if is_wide else partial(_parse, has_quotes)
        if (cells := parse(content, self.delimiter, padded_width)) is None:
            return None
        height = len(cells) // padded_width
        cells, padding = cells[: width * height], cells[width * height :]
        if pc.any(pc.not_equal(padding, "")).as_py():
            return None
        heights = np.ones(height, np.int64)
        if has_quotes and content.count(b"\n") != height:
            heights += pc.count_substring(cells, "\n").to_numpy().reshape(width, -1).sum(axis=0)
        return cells, first + heights.cumsum() - heights

    def _warn_of_swallowed_records(self, cells: pa.Array, lines: Array, width: int) -> None:
        """A stray opening quote and a later stray closing one make valid CSV of fewer records."""
        gap = re.escape(self.delimiter)
        # In prose, a space follows a comma.
        more = rf"({gap}([^ \n{gap}][^\n{gap}]*)?)"
        is_numbered = pc.all(pc.ascii_is_decimal(cells[: len(lines)])).as_py()
        start = r"\n+\d+" if is_numbered else rf"\n+[^\n{gap}]*"
        for field in range(width):
            pattern = (
                rf"^[^\n]*{more}{{{width - 1 - field}}}({start}{more}{{{width - 1}}})*"
                rf"{start}{more}{{{field}}}$|^[^\n]*({start}{more}{{{width - 1}}}){{3}}\n"
            )
            column = cells.slice(field * len(lines), len(lines))
            if (found := pc.index(pc.match_substring_regex(column, pattern), True).as_py()) >= 0:
                log.warning(
                    "%s: a quoted cell holds lines that look like records. If its quote was not "
                    "meant to open a cell, they are lost as rows: double it, and quote the cell",
                    self.file.at(lines[found]),
                )
