"""Matrix Market. SciPy's reader holds the whole matrix, so this one streams."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..._storage.csr import offsets_of
from ...errors import InputError
from ..sources import Entries, ReadOptions, Source, check_shape
from .cells import whole_numbers
from .coordinates import EntryLines, counted_cells, top_lines
from .files import File, source_of

#: What an entry's mirror image is multiplied by.
_MIRRORS = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}
_FIELDS = ("real", "double", "integer", "unsigned-integer", "pattern")


def _banner(file: File) -> tuple[str, str, int]:
    [(line, text)] = top_lines(file, 1)
    match text.lower().split():
        case ["%%matrixmarket", "matrix", "coordinate" | "array" as layout, field, symmetry] if (
            field in _FIELDS and symmetry in _MIRRORS
        ):
            return layout, field, _MIRRORS[symmetry]
    raise InputError(
        f"{file.at(line)} must declare a matrix of real numbers, as in '%%MatrixMarket matrix "
        f"coordinate real general', but is {text[:60]!r}. Check the format."
    )


def _array_entries(
    file: File, start: int, shape: tuple[int, int], mirror: int
) -> Iterator[Entries]:
    """Values come column by column; of a mirrored matrix, only those in the lower triangle."""
    first_rows = np.arange(shape[1]) + (mirror < 0) if mirror else np.zeros(shape[1], np.int64)
    offsets, seen = offsets_of(shape[0] - first_rows), 0
    for cells in counted_cells(file, start, int(offsets[-1])):
        values = cells.grid(1)[:, 0]
        places = seen + np.flatnonzero(values)
        columns = np.searchsorted(offsets, places, "right") - 1
        yield Entries(first_rows[columns] + places - offsets[columns], columns, values[values != 0])
        seen += len(values)


def _mirrored(read: Callable[[], Iterator[Entries]], mirror: int) -> Iterator[Entries]:
    for batch in read():
        yield batch
        off = batch.rows != batch.columns
        yield Entries(batch.columns[off], batch.rows[off], mirror * batch.values[off])


def _swapped(read: Callable[[], Iterator[Entries]]) -> Iterator[Entries]:
    return (Entries(batch.columns, batch.rows, batch.values) for batch in read())


def read(file: File, options: ReadOptions, transposed: bool = False) -> Source:
    layout, field, mirror = _banner(file)
    sizes = ((at, line) for at, line in file.lines() if line.strip()[:1] not in ("", "%"))
    line, text = next(sizes, (2, ""))
    wanted = (3, "the rows, columns and entries") if layout == "coordinate" else (2, "the shape")
    n_rows, n_columns, *count = whole_numbers(file, line, text, wanted[:1], wanted[1])
    shape = n_rows, n_columns
    check_shape(file.at(line), shape)
    if mirror and n_rows != n_columns:
        raise InputError(f"{file.at(line)}: a symmetric matrix must be square. Mend the header.")
    part: Callable[[], Iterator[Entries]] = partial(_array_entries, file, line + 1, shape, mirror)
    if count:
        part = EntryLines(file, line + 1, shape, count[0], has_values=field != "pattern")
    if mirror:
        part = partial(_mirrored, part, mirror)
    if transposed:
        part, shape = partial(_swapped, part), shape[::-1]
    return source_of("entries", [file], [part], shape=shape)
