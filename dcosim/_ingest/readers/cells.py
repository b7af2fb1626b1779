"""Lines of text cut into cells, which remember the line that they came from."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._types import Array
from ...errors import InputError
from ..sources import BATCH_CHARACTERS, MAX_RECORD, in_batches
from .files import File
from .values import as_numbers, first_true

#: A cell of two characters takes some twenty times that, on its way to being a number.
BLOCK_CHARACTERS = BATCH_CHARACTERS // 2
_CELL_OVERHEAD = 16

#: The number of a record's first line, and its cells.
Record = tuple[int, list[str]]


@dataclass(frozen=True)
class Cells:
    file: File
    #: A list of strings for each record, and the number of its first line.
    records: pa.Array
    lines: Array

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def widths(self) -> Array:
        return pc.list_value_length(self.records).to_numpy()

    def at(self, record: int) -> str:
        return self.file.at(self.lines[record])

    def at_cell(self, cell: int) -> str:
        return self.at(int(np.searchsorted(self.widths.cumsum(), cell, "right")))

    def where(self, mask: Array) -> "Cells":
        return self if mask.all() else Cells(self.file, self.records.filter(mask), self.lines[mask])

    def take(self, fields: Sequence[int]) -> pa.Array:
        """These cells of each record, record by record."""
        starts = self.records.offsets.to_numpy()[:-1]
        return self.records.values.take((starts[:, None] + np.asarray(fields)).ravel())

    def extents(self) -> Array:
        """Each record's width, less the empty cells at its end."""
        is_filled = pc.binary_length(pc.utf8_trim_whitespace(self.records.flatten())).to_numpy() > 0
        if is_filled.all():
            return self.widths
        ends = self.widths.cumsum()
        filled = np.append(-1, np.flatnonzero(is_filled))
        last = filled[np.searchsorted(filled, ends) - 1]
        return np.maximum(last + 1 - (ends - self.widths), 0)

    def numbers(self) -> Array:
        return as_numbers(self.records.flatten(), self.at_cell)

    def grid(self, width: int) -> Array:
        """The records as rows of this many numbers."""
        if (bad := first_true(self.widths != width)) is not None:
            raise self.wrong_width(bad, width)
        return self.numbers().reshape(-1, width)

    def wrong_width(self, record: int, width: int, advice: str = "") -> InputError:
        return InputError(
            f"{self.at(record)} has {self.widths[record]:,} cells, not {width:,}. "
            f"Check that the file is not cut off{advice}."
        )


def _split(file: File, first: int, block: str, delimiter: str) -> Cells:
    text = pa.array([block.removesuffix("\n")], pa.large_string())
    lines = pc.split_pattern(text, "\n").flatten()
    if delimiter == " ":
        lines = pc.ascii_trim_whitespace(lines)
        records = pc.ascii_split_whitespace(lines)
    else:
        records = pc.split_pattern(lines, delimiter)
    if (is_blank := pc.equal(lines, "")).true_count:
        records = pc.if_else(is_blank, pa.scalar([], records.type), records)
    return Cells(file, records, np.arange(first, first + len(lines)))


def _blocks_from(file: File, start: int, characters: int) -> Iterator[tuple[int, str]]:
    for first, block in file.blocks(characters):
        if first >= start:
            yield first, block
        elif len(rest := block.split("\n", start - first)) > start - first and rest[-1]:
            yield start, rest[-1]


def allow_long_cells() -> None:
    # The limit is the whole process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))


def _quoted(
    file: File, blocks: Iterable[tuple[int, str]], start: int, delimiter: str
) -> Iterator[Record]:
    allow_long_cells()
    lines = (f"{line}\n" for _, block in blocks for line in block.removesuffix("\n").split("\n"))
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    line = start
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


def read_records(file: File, start: int, delimiter: str, quotes: bool) -> Iterator[Record]:
    """Records one at a time, for a look at the top of a file."""
    if quotes:
        return _quoted(file, _blocks_from(file, start, 2**16), start, delimiter)
    return ((at, line.split(delimiter)) for at, line in file.lines() if at >= start and line)


def record_length(record: Record) -> int:
    return sum(map(len, record[1])) + _CELL_OVERHEAD * len(record[1])


def read_cells(
    file: File, start: int, delimiter: str = " ", quotes: bool = False
) -> Iterator[Cells]:
    """The records from line `start` on. A space as the delimiter means any run of white space."""
    blocks = _blocks_from(file, start, BLOCK_CHARACTERS)
    for first, block in blocks:
        if not (quotes and '"' in block):
            yield _split(file, first, block, delimiter)
            continue
        # Quotes can hide delimiters and line breaks, so the slower parser takes the rest.
        records = _quoted(file, chain([(first, block)], blocks), first, delimiter)
        for batch in in_batches(records, record_length):
            lines, cells = zip(*batch, strict=True)
            yield Cells(file, pa.array(cells, pa.list_(pa.large_string())), np.array(lines))


def whole_numbers(
    file: File, line: int, text: str, counts: tuple[int, ...], what: str
) -> list[int]:
    """The numbers on a header's line."""
    words = text.replace(",", " ").split()
    if len(words) not in counts or not all(
        w.isascii() and w.isdigit() and len(w) < 40 for w in words
    ):
        raise InputError(f"{file.at(line)} must give {what}, not {text[:40]!r}. Check the format.")
    return [int(word) for word in words]
