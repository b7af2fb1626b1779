"""Files of numbered entries below a declared shape: UCI bag of words, and coclust's CSV."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ..._types import Array
from ...errors import InputError
from ..sources import Entries, ReadOptions, Source, check_shape
from .cells import Cells, read_cells, whole_numbers
from .companions import depending_on, read_list, read_matching
from .files import File, source_of
from .values import as_positions

#: Fewer entries could lie within the first line's numbers by chance.
_TELLING_ENTRIES = 10

log = logging.getLogger("dcosim")


def counted_cells(
    file: File, start: int, count: int | None, delimiter: str = " "
) -> Iterator[Cells]:
    """The lines that are not blank, which must be as many as the header declares."""
    seen, last = 0, start - 1
    for cells in read_cells(file, start, delimiter):
        if not (cells := cells.where(cells.widths > 0)):
            continue
        if count is not None and seen + len(cells) > count:
            raise InputError(
                f"{cells.at(count - seen)}: there are more entries than the {count:,} that the "
                "header declares. Mend the header."
            )
        yield cells
        seen, last = seen + len(cells), cells.lines[-1]
    if count is not None and seen < count:
        raise cut_off(file, last, seen, count, "entries")


def cut_off(file: File, line: int, seen: int, count: int, what: str) -> InputError:
    return InputError(
        f"{file.at(line)}: the file ends after {seen:,} of the {count:,} {what} that its header "
        "declares. It is cut off; fetch it again."
    )


@dataclass(frozen=True)
class EntryLines:
    """Lines of a row, a column and, unless every value is 1, a value."""

    file: File
    start: int
    shape: tuple[int, int]
    count: int | None
    base: int = 1
    has_values: bool = True
    delimiter: str = " "

    def __call__(self) -> Iterator[Entries]:
        for cells in counted_cells(self.file, self.start, self.count, self.delimiter):
            numbers = cells.grid(3 if self.has_values else 2)
            yield Entries(
                as_positions(numbers[:, 0], self.shape[0], self.base, "row", cells.at),
                as_positions(numbers[:, 1], self.shape[1], self.base, "column", cells.at),
                numbers[:, 2] if self.has_values else np.ones(len(cells)),
            )


def top_lines(file: File, count: int) -> list[tuple[int, str]]:
    """The first lines that are not blank, padded with empty ones."""
    lines = list(islice(((at, line) for at, line in file.lines() if line.strip()), count))
    return lines + [(lines[-1][0] + 1 if lines else 1, "")] * (count - len(lines))


def _uci_terms(vocabulary: File, count: int) -> Array:
    """Word n is line n, so spare words at the end shift nothing."""
    terms = read_list(vocabulary, count)
    if len(terms) <= count:
        return read_matching(vocabulary, count, "columns")
    log.warning("%s has %d words; only the first %d are columns", vocabulary, len(terms), count)
    return terms[:count]


def read_uci(file: File, options: ReadOptions) -> Source:
    top = top_lines(file, 3)
    n_rows, n_columns, count = (
        whole_numbers(file, *line, (1,), f"the number of {what}")[0]
        for line, what in zip(top, ("documents", "words", "entries"), strict=True)
    )
    shape = n_rows, n_columns
    check_shape(file.at(top[0][0]), shape)
    vocabulary = (
        file.beside(file.name.replace("docword", "vocab")) if "docword" in file.name else None
    )
    terms = None if vocabulary is None else _uci_terms(vocabulary, n_columns)
    parts = [EntryLines(file, top[2][0] + 1, shape, count)]
    source = source_of("entries", [file], parts, shape=shape, column_names=terms)
    return depending_on(source, vocabulary)


def _coclust_lines(file: File) -> EntryLines:
    [(line, text)] = top_lines(file, 1)
    n_rows, n_columns, *_ = whole_numbers(file, line, text, (2, 3), "the rows, columns and classes")
    check_shape(file.at(line), (n_rows, n_columns))
    return EntryLines(file, line + 1, (n_rows, n_columns), None, base=0, delimiter=",")


def is_coclust(file: File) -> bool:
    """Whether the first line is exactly the shape of the entries below it."""
    if not re.match(r"\d+,\d+,\d+\s", file.head()):
        return False
    reach, count = (0, 0), 0
    try:
        lines = _coclust_lines(file)
        for batch in lines():
            reach = max(reach[0], batch.rows.max() + 1), max(reach[1], batch.columns.max() + 1)
            count += len(batch.rows)
    except InputError:
        return False
    return reach == lines.shape and count >= _TELLING_ENTRIES


def read_coclust(file: File, options: ReadOptions) -> Source:
    lines = _coclust_lines(file)
    return source_of("entries", [file], [lines], shape=lines.shape)
