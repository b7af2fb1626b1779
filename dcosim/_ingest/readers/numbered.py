"""Text files of numbers below a declared shape: Matrix Market, UCI, coclust and CLUTO.

SciPy's reader of Matrix Market holds the whole matrix, and no library reads the others.
"""

import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from ..._storage.csr import offsets_of
from ..._types import Array
from ...errors import InputError
from ..sources import Entries, MatrixRows, ReadOptions, Source, check_shape
from .files import BLOCK_CHARACTERS, File
from .finding import depending_on, source_of
from .values import as_numbers, as_positions, first_true, split_lines

#: What an entry's mirror image is multiplied by.
_MIRRORS = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}
_BANNER = re.compile(
    r"%%matrixmarket matrix (coordinate|array) (real|double|(?:unsigned-)?integer|pattern) "
    f"({'|'.join(_MIRRORS)})"
)
#: Fewer entries could lie within the first line's numbers by chance.
_TELLING_ENTRIES = 10

log = logging.getLogger("dcosim")


@dataclass(frozen=True)
class _Lines:
    """A run of lines, each cut into words."""

    file: File
    words: pa.Array
    widths: Array
    numbers: Array

    def at(self, line: int) -> str:
        return self.file.at(self.numbers[line])

    def at_word(self, word: int) -> str:
        return self.at(int(np.searchsorted(self.widths.cumsum(), word, "right")))

    def grid(self, width: int) -> Array:
        if (bad := first_true(self.widths != width)) is not None:
            raise InputError(
                f"{self.at(bad)} has {self.widths[bad]:,} cells, not {width:,}. "
                "Check that the file is not cut off."
            )
        return as_numbers(self.words, self.at_word).reshape(-1, width)


def _lines(file: File, header: int, count: int | None, what: str = "entries") -> Iterator[_Lines]:
    """Yield the `count` lines below the header. coclust's have no count, and are cut at commas."""
    seen, last = 0, header
    blanks, note = (count or 0, "; a blank line is a row") if what == "rows" else (0, "")
    for first, block in file.blocks(BLOCK_CHARACTERS, header + 1):
        lines = pc.ascii_trim_whitespace(split_lines(block))
        is_filled = pc.binary_length(lines).to_numpy() > 0
        lines = lines.filter(is_filled)
        words = pc.split_pattern(lines, ",") if count is None else pc.ascii_split_whitespace(lines)
        widths, numbers = np.zeros(len(is_filled), np.int64), first + np.arange(len(is_filled))
        widths[is_filled] = words.value_lengths().to_numpy()
        kept = is_filled | (numbers <= header + blanks)
        widths, numbers = widths[kept], numbers[kept]
        if count is not None and seen + len(numbers) > count:
            raise InputError(
                f"{file.at(numbers[count - seen])}: there are more {what} than the {count:,} that "
                f"the header declares. Mend the header{note}."
            )
        if len(numbers):
            yield _Lines(file, words.flatten(), widths, numbers)
            seen, last = seen + len(numbers), numbers[-1]
    if seen < (count or 0):
        raise InputError(
            f"{file.at(last)}: the file ends after {seen:,} of the {count:,} {what} that its "
            "header declares. It is cut off; fetch it again."
        )


def _entries(
    file: File, line: int, shape: tuple[int, int], count: int | None, width: int = 3
) -> Iterator[Entries]:
    """Yield lines of a row, a column and perhaps a value. coclust's count from 0."""
    base = int(count is not None)
    for lines in _lines(file, line, count):
        numbers = lines.grid(width)
        yield Entries(
            as_positions(numbers[:, 0], shape[0], base, "row", lines.at),
            as_positions(numbers[:, 1], shape[1], base, "column", lines.at),
            numbers[:, 2] if width == 3 else np.ones(len(numbers)),
        )


def _header(
    file: File, height: int, counts: tuple[int, ...], what: str
) -> tuple[int, tuple[int, int], list[int]]:
    """Return the header's last line, the shape that it declares, and its further numbers."""
    filled = (each for each in file.lines() if each[1].strip()[:1] not in ("", "%"))
    top = list(islice(filled, height)) or [(1, "")]
    line, text = top[0][0], " ".join(text for _, text in top)
    words = text.replace(",", " ").split()
    if len(words) not in counts or not all(re.fullmatch("[0-9]{1,39}", word) for word in words):
        raise InputError(f"{file.at(line)} must give {what}, not {text[:40]!r}. Check the format.")
    n_rows, n_columns, *more = map(int, words)
    check_shape(file.at(line), (n_rows, n_columns))
    return top[-1][0], (n_rows, n_columns), more


def _array_entries(file: File, line: int, shape: tuple[int, int], mirror: int) -> Iterator[Entries]:
    """Values come column by column; of a mirrored matrix, only those in the lower triangle."""
    first_rows = np.arange(shape[1]) + (mirror < 0) if mirror else np.zeros(shape[1], np.int64)
    offsets, seen = offsets_of(shape[0] - first_rows), 0
    for lines in _lines(file, line, int(offsets[-1])):
        values = lines.grid(1)[:, 0]
        places = seen + np.flatnonzero(values)
        columns = np.searchsorted(offsets, places, "right") - 1
        yield Entries(first_rows[columns] + places - offsets[columns], columns, values[values != 0])
        seen += len(values)


def _mirrored(read: Callable[[], Iterator[Entries]], mirror: int) -> Iterator[Entries]:
    for batch in read():
        yield batch
        if mirror:
            off = batch.rows != batch.columns
            yield Entries(batch.columns[off], batch.rows[off], mirror * batch.values[off])


def read_mtx(file: File, options: ReadOptions) -> Source:
    line, text = next((each for each in file.lines() if each[1].strip()), (1, ""))
    if not (banner := _BANNER.fullmatch(" ".join(text.lower().split()))):
        raise InputError(
            f"{file.at(line)} must declare a matrix of real numbers, as in '%%MatrixMarket matrix "
            f"coordinate real general', but is {text[:60]!r}. Check the format."
        )
    is_array, mirror = banner[1] == "array", _MIRRORS[banner[3]]
    what = "the shape" if is_array else "the rows, columns and entries"
    line, shape, count = _header(file, 1, (3 - is_array,), what)
    if mirror and shape[0] != shape[1]:
        raise InputError(f"{file.at(line)}: a symmetric matrix must be square. Mend the header.")
    if is_array:
        part = partial(_array_entries, file, line, shape, mirror)
    else:
        part = partial(_entries, file, line, shape, count[0], 2 if banner[2] == "pattern" else 3)
    return source_of("entries", [file], [partial(_mirrored, part, mirror)], shape=shape)


def read_uci(file: File, options: ReadOptions) -> Source:
    line, shape, [count] = _header(file, 3, (3,), "the numbers of documents, words and entries")
    words = file.beside(file.name.replace("docword", "vocab")) if "docword" in file.name else None
    # Word n is line n, so spare words at the end shift nothing.
    if words and (n_words := max(len(words.items()), shape[1])) > shape[1]:
        log.warning("%s has %d words; only the first %d are columns", words, n_words, shape[1])
    terms = words.items(n_words, "columns")[: shape[1]] if words else None
    parts = [partial(_entries, file, line, shape, count)]
    return depending_on(source_of("entries", [file], parts, shape=shape, column_names=terms), words)


def read_coclust(file: File, options: ReadOptions) -> Source:
    line, shape, _ = _header(file, 1, (2, 3), "the rows, columns and classes")
    return source_of("entries", [file], [partial(_entries, file, line, shape, None)], shape=shape)


def is_coclust(file: File) -> bool:
    """Return whether the first line is exactly the shape of the entries below it."""
    if not re.match(r"\d+,\d+,\d+\s", file.head()):
        return False
    reach, count = (0, 0), 0
    try:
        line, shape, _ = _header(file, 1, (3,), "the shape")
        for batch in _entries(file, line, shape, None):
            reach = max(reach[0], batch.rows.max() + 1), max(reach[1], batch.columns.max() + 1)
            count += len(batch.rows)
    except InputError:
        return False
    return reach == shape and count >= _TELLING_ENTRIES


def _sparse_rows(file: File, line: int, shape: tuple[int, int], count: int) -> Iterator[MatrixRows]:
    entries = 0
    for lines in _lines(file, line, shape[0], "rows"):
        if (bad := first_true(lines.widths % 2)) is not None:
            raise InputError(
                f"{lines.at(bad)}: a column has no value. Check that the file is whole."
            )
        numbers = as_numbers(lines.words, lines.at_word)
        pairs = replace(lines, widths=lines.widths // 2)
        columns = as_positions(numbers[::2], shape[1], 1, "column", pairs.at_word)
        arrays = numbers[1::2].copy(), columns, offsets_of(pairs.widths)
        yield MatrixRows(scipy.sparse.csr_array(arrays, (len(pairs.widths), shape[1])))
        entries += len(columns)
    if entries != count:
        raise InputError(
            f"{file.at(line)} declares {count:,} entries, but the file holds {entries:,}. "
            "Check that it is not cut off."
        )


def _dense_rows(file: File, line: int, shape: tuple[int, int]) -> Iterator[MatrixRows]:
    return (MatrixRows(lines.grid(shape[1])) for lines in _lines(file, line, shape[0]))


def read_cluto(file: File, options: ReadOptions) -> Source:
    line, shape, count = _header(file, 1, (2, 3), "the shape, as CLUTO does")
    part = partial(_sparse_rows if count else _dense_rows, file, line, shape, *count)
    return source_of("rows", [file], [part], "cluto", shape=shape)
