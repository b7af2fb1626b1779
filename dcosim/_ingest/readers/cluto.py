"""CLUTO's matrices: a line for each row, of columns and values in pairs, or of all its values."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from ..._storage.csr import offsets_of
from ...errors import InputError
from ..sources import MatrixRows, ReadOptions, Source, check_shape
from .cells import Cells, read_cells, whole_numbers
from .coordinates import counted_cells, cut_off, top_lines
from .files import File, source_of
from .values import as_positions, first_true


def _sparse_block(cells: Cells, width: int) -> Any:
    if (bad := first_true(cells.widths % 2)) is not None:
        raise InputError(f"{cells.at(bad)}: a column has no value. Check that the file is whole.")
    numbers = cells.numbers()
    columns = as_positions(numbers[::2], width, 1, "column", lambda pair: cells.at_cell(2 * pair))
    arrays = numbers[1::2].copy(), columns, offsets_of(cells.widths // 2)
    return scipy.sparse.csr_array(arrays, (len(cells), width))


def _sparse_rows(
    file: File, start: int, shape: tuple[int, int], count: int
) -> Iterator[MatrixRows]:
    end, rows, entries = start + shape[0], 0, 0
    for cells in read_cells(file, start):
        # A blank line is an empty row, unless it comes after the last one.
        if (bad := first_true(np.logical_and(cells.lines >= end, cells.widths))) is not None:
            raise InputError(
                f"{cells.at(bad)}: there are more rows than the {shape[0]:,} that the header "
                "declares. Mend the header; and mind that a blank line is an empty row."
            )
        block = _sparse_block(cells.where(cells.lines < end), shape[1])
        rows, entries = rows + block.shape[0], entries + block.nnz
        yield MatrixRows(block)
    if rows < shape[0]:
        raise cut_off(file, start + rows - 1, rows, shape[0], "rows")
    if entries != count:
        raise InputError(
            f"{file.at(start - 1)} declares {count:,} entries, but the file holds {entries:,}. "
            "Check that it is not cut off."
        )


def _dense_rows(file: File, start: int, shape: tuple[int, int]) -> Iterator[MatrixRows]:
    return (MatrixRows(cells.grid(shape[1])) for cells in counted_cells(file, start, shape[0]))


def read(file: File, options: ReadOptions) -> Source:
    [(line, text)] = top_lines(file, 1)
    n_rows, n_columns, *count = whole_numbers(file, line, text, (2, 3), "the shape, as CLUTO does")
    shape = n_rows, n_columns
    check_shape(file.at(line), shape)
    part = partial(_sparse_rows if count else _dense_rows, file, line + 1, shape, *count)
    return source_of("rows", [file], [part], shape=shape)
