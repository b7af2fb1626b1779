"""Text files of numbers: Matrix Market, UCI, coclust and CLUTO, which declare a shape; svmlight.

scikit-learn parses svmlight. SciPy's reader of Matrix Market holds the whole matrix, and no
library reads the others.
"""

import io
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow.compute as pc
import scipy.sparse

from ..._storage.csr import offsets_of
from ..._types import Array
from ...errors import InputError
from ..sources import BATCH_CHARACTERS, Entries, MatrixRows, ReadOptions, Source, check_shape
from .files import BLOCK_CHARACTERS, File
from .finding import depending_on, source_of
from .values import as_numbers, as_positions, first_true, split_lines

#: What an entry's mirror image is multiplied by.
_MIRRORS = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}
_BANNER = re.compile(
    r"%%matrixmarket matrix (coordinate|array) (real|double|(?:unsigned-)?integer|pattern) "
    f"({'|'.join(_MIRRORS)})"
)
_SIGN_OF_ZERO = re.compile(r"^[^#\n]*(?<!\S)0:|^# Column indices are zero-based", re.MULTILINE)
#: Fewer entries could lie within the first line's numbers by chance.
_TELLING_ENTRIES = 10
_split_at_commas = partial(pc.split_pattern, pattern=",")

log = logging.getLogger("dcosim")


@dataclass(frozen=True)
class _Body:
    """The lines below a header that ends on `line`, and the shape and count that it declares."""

    file: File
    line: int
    shape: tuple[int, int]
    count: int | None = None

    def _runs(self, count: int | None, width: int | None) -> Iterator[tuple[Array, Array, Array]]:
        """Yield the numbers on `count` lines of this width, with the lines' numbers and widths.

        coclust's lines have no count, and are cut at commas. CLUTO's have no width, but pairs.
        """
        file, seen, last = self.file, 0, self.line
        split = _split_at_commas if count is None else pc.ascii_split_whitespace
        is_pairs = width is None
        what, note = ("rows", "; a blank line is a row") if is_pairs else ("entries", "")
        for first, block in file.blocks(BLOCK_CHARACTERS, self.line + 1):
            text = pc.ascii_trim_whitespace(split_lines(block))
            text = text.filter(is_filled := pc.binary_length(text).to_numpy() > 0)
            words = split(text)
            widths, lines = np.zeros(len(is_filled), np.int64), first + np.arange(len(is_filled))
            widths[is_filled] = words.value_lengths().to_numpy()
            kept = is_filled | (is_pairs & (lines <= self.line + self.shape[0]))
            widths, lines = widths[kept], lines[kept]
            if count is not None and seen + len(lines) > count:
                raise InputError(
                    f"{file.at(lines[count - seen])}: there are more {what} than the {count:,} "
                    f"that the header declares. Mend the header{note}."
                )
            if (bad := first_true(widths % 2 if is_pairs else widths != width)) is not None:
                cells = f" has {widths[bad]:,} cells, not {width}"
                fault = ": a column has no value" if is_pairs else cells
                raise InputError(f"{file.at(lines[bad])}{fault}. Check that the file is whole.")
            if len(lines):
                yield as_numbers(words.flatten(), file.on(lines, widths)), lines, widths
                seen, last = seen + len(lines), lines[-1]
        if seen < (count or 0):
            raise InputError(
                f"{file.at(last)}: the file ends after {seen:,} of the {count:,} {what} that its "
                "header declares. It is cut off; fetch it again."
            )

    def entries(self, width: int = 3) -> Iterator[Entries]:
        """Yield lines of a row, a column and perhaps a value. coclust's count from 0."""
        base = int(self.count is not None)
        for numbers, lines, _ in self._runs(self.count, width):
            yield Entries(
                as_positions(numbers[::width], self.shape[0], base, "row", self.file.on(lines)),
                as_positions(numbers[1::width], self.shape[1], base, "column", self.file.on(lines)),
                numbers[2::3] if width == 3 else np.ones(len(lines)),
            )

    def dense_columns(self, mirror: int) -> Iterator[Entries]:
        """Yield values that come column by column; if mirrored, only from the lower triangle."""
        height, width = self.shape
        tops = np.arange(width) + (mirror < 0) if mirror else np.zeros(width, np.int64)
        offsets, seen = offsets_of(height - tops), 0
        for values, *_ in self._runs(int(offsets[-1]), 1):
            places = seen + np.flatnonzero(values)
            columns = np.searchsorted(offsets, places, "right") - 1
            yield Entries(tops[columns] + places - offsets[columns], columns, values[values != 0])
            seen += len(values)

    def dense_rows(self) -> Iterator[MatrixRows]:
        for values, lines, _ in self._runs(*self.shape):
            yield MatrixRows(values.reshape(len(lines), -1))

    def sparse_rows(self) -> Iterator[MatrixRows]:
        (height, width), entries = self.shape, 0
        for numbers, lines, widths in self._runs(height, None):
            columns = as_positions(
                numbers[::2], width, 1, "column", self.file.on(lines, widths // 2)
            )
            arrays = numbers[1::2].copy(), columns, offsets_of(widths // 2)
            yield MatrixRows(scipy.sparse.csr_array(arrays, (len(lines), width)))
            entries += len(columns)
        if entries != self.count:
            raise InputError(
                f"{self.file.at(self.line)} declares {self.count:,} entries, but the file holds "
                f"{entries:,}. Check that it is not cut off."
            )


def _body(file: File, height: int, counts: tuple[int, ...], what: str) -> _Body:
    """Read a header of so many lines, which hold one of these counts of numbers."""
    filled = (each for each in file.lines() if each[1].strip()[:1] not in ("", "%"))
    top = list(islice(filled, height)) or [(1, "")]
    line, text = top[0][0], " ".join(text for _, text in top)
    words = text.replace(",", " ").split()
    if len(words) not in counts or not all(re.fullmatch("[0-9]{1,39}", word) for word in words):
        raise InputError(f"{file.at(line)} must give {what}, not {text[:40]!r}. Check the format.")
    n_rows, n_columns, *count = map(int, words)
    check_shape(file.at(line), (n_rows, n_columns))
    return _Body(file, top[-1][0], (n_rows, n_columns), *count)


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
    body = _body(file, 1, (3 - is_array,), what)
    if mirror and body.shape[0] != body.shape[1]:
        raise InputError(
            f"{file.at(body.line)}: a symmetric matrix must be square. Mend the header."
        )
    width = 2 if banner[2] == "pattern" else 3
    part = partial(body.dense_columns, mirror) if is_array else partial(body.entries, width)
    return source_of("entries", [file], [partial(_mirrored, part, mirror)], shape=body.shape)


def read_uci(file: File, options: ReadOptions) -> Source:
    body = _body(file, 3, (3,), "the numbers of documents, words and entries")
    shape = body.shape
    words = file.beside(file.name.replace("docword", "vocab")) if "docword" in file.name else None
    # Word n is line n, so spare words at the end shift nothing.
    if words and (n_words := max(len(words.items()), shape[1])) > shape[1]:
        log.warning("%s has %d words; only the first %d are columns", words, n_words, shape[1])
    terms = words.items(n_words, "columns")[: shape[1]] if words else None
    source = source_of("entries", [file], [body.entries], shape=shape, column_names=terms)
    return depending_on(source, words)


def read_coclust(file: File, options: ReadOptions) -> Source:
    body = replace(_body(file, 1, (2, 3), "the rows, columns and classes"), count=None)
    return source_of("entries", [file], [body.entries], shape=body.shape)


def is_coclust(file: File) -> bool:
    """Return whether the first line is exactly the shape of the entries below it."""
    if not re.match(r"\d+,\d+,\d+\s", file.head()):
        return False
    reach, count = (0, 0), 0
    try:
        body = replace(_body(file, 1, (3,), "the shape"), count=None)
        for batch in body.entries():
            reach = max(reach[0], batch.rows.max() + 1), max(reach[1], batch.columns.max() + 1)
            count += len(batch.rows)
    except InputError:
        return False
    return reach == body.shape and count >= _TELLING_ENTRIES


def read_cluto(file: File, options: ReadOptions) -> Source:
    body = _body(file, 1, (2, 3), "the shape, as CLUTO does")
    part = body.dense_rows if body.count is None else body.sparse_rows
    return source_of("rows", [file], [part], "cluto", shape=body.shape)


def _parse_svmlight(file: File, first: int, block: str, from_zero: bool) -> MatrixRows:
    from sklearn.datasets import load_svmlight_file

    try:
        stream = io.BytesIO(block.encode())
        matrix, classes = load_svmlight_file(stream, zero_based=from_zero, multilabel=True)
        if not np.isfinite(matrix.data).all():
            raise ValueError("a value is not a finite number")
    except (ValueError, OverflowError) as error:
        # The parser names no line, so each is tried alone.
        for number, line in enumerate(block.split("\n") if "\n" in block else (), first):
            _parse_svmlight(file, number, line, from_zero)
        raise InputError(
            f"{file.at(first)} is not svmlight: {str(error)[:100].rstrip('.')}. "
            "A line must be a label and then rising columns, as in '1 3:0.5 7:2'."
        ) from None
    return MatrixRows(matrix, labels=[_label(each) for each in classes])


def _label(classes: tuple[float, ...]) -> Any:
    plain = [int(each) if each.is_integer() else each for each in classes]
    return plain[0] if len(plain) == 1 else ",".join(map(str, plain)) or None


def _svmlight_rows(file: File, from_zero: bool) -> Iterator[MatrixRows]:
    return (_parse_svmlight(file, *block, from_zero) for block in file.blocks(BATCH_CHARACTERS))


def read_svmlight(files: Sequence[File], options: ReadOptions) -> Source:
    # Nothing declares it, so as in scikit-learn, one column 0 anywhere decides.
    from_zero = any(_SIGN_OF_ZERO.search(block) for file in files for _, block in file.blocks())
    parts = [partial(_svmlight_rows, file, from_zero) for file in files]
    return source_of("rows", files, parts, "svm", first_column=int(not from_zero))
