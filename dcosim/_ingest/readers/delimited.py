"""CSV and TSV: documents, long tables and dense tables."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._types import Array
from ...errors import InputError
from ..sources import Batch, MatrixRows, ReadOptions, Source
from .cells import Cells, read_cells
from .coordinates import is_coclust, read_coclust
from .fields import (
    Header,
    Records,
    check_alike,
    folded,
    outline,
)
from .files import File, source_of
from .layout import find_decimal, find_layout, is_number
from .table_kind import find_fields
from .values import as_numbers, as_typed, first_true

_TOTALS = ("total", "grand total", "sum")

log = logging.getLogger("dcosim")


@dataclass(frozen=True)
class _CellRecords(Records):
    cells: Cells
    header: Header
    decimal: str | None

    def names(self, field: int) -> pa.Array:
        return as_typed(self.column(field))

    def numbers(self, fields: Sequence[int]) -> Array:
        def place(cell: int) -> str:
            record, field = divmod(cell, len(fields))
            return f"{self.place(record)}, column {self.header.names[fields[field]]!r}"

        return as_numbers(self.cells.take(fields), place, self.decimal).reshape(-1, len(fields))


def _table_rows(cells: Cells, names: Sequence[str], delimiter: str) -> Cells:
    """The records that are neither blank nor the header again, all checked for their width."""
    width, extents = len(names), cells.extents()
    is_kept = extents > 0 if width > 1 else cells.widths > 0
    is_misfit = is_kept & ((cells.widths < width) | (extents > width))
    if (bad := first_true(is_misfit)) is not None:
        advice = f", that cells which hold {delimiter!r} are quoted, and delimiter and skip_rows"
        raise cells.wrong_width(bad, width, advice)
    cells = cells.where(is_kept)
    if width == 1 or not isinstance(names[-1], str) or is_number(names[-1]):
        return cells
    is_header = np.array(pc.equal(cells.take([width - 1]), names[-1]))
    for record in np.flatnonzero(is_header).tolist():
        is_header[record] = [c.strip("\ufeff ") for c in cells.records[record].as_py()] == names
    return cells.where(~is_header)


def _column(cells: Cells, field: int) -> pa.Array:
    return cells.take([field])


def _without_total(batches: Iterable[Any], file: File) -> Iterator[MatrixRows]:
    """Drop a spreadsheet's row of totals: one so named that is the sum of those above it."""
    sums, height = 0.0, 0
    for batch in batches:
        above, last = batch.matrix[:-1], batch.matrix[-1]
        sums, height = sums + above.sum(axis=0), height + len(above)
        is_named = batch.names is not None and folded(batch.names[-1]).rstrip(":s") in _TOTALS
        if is_named and height > 1 and np.allclose(sums, last, rtol=1e-3):
            log.warning("Leaving out the row of totals in %s", file)
            yield MatrixRows(above, batch.names[:-1], batch.labels and batch.labels[:-1])
        else:
            sums, height = sums + last, height + 1
            yield batch


def _read(file: File, options: ReadOptions, first: str) -> Iterator[Batch]:
    layout = find_layout(file, options)
    if not layout.sample:
        return
    header, fields = find_fields(file, layout, options)
    check_alike(header, fields, first)
    numbers = () if fields.kind == "text" else fields.content
    decimal = find_decimal(file, layout, numbers, options.decimal)
    blocks = read_cells(file, layout.sample[0][0], layout.delimiter, layout.quotes)
    tables = filter(None, (_table_rows(cells, header.names, layout.delimiter) for cells in blocks))
    batches = (
        fields.batch(_CellRecords(partial(_column, cells), cells.at, cells, header, decimal))
        for cells in tables
    )
    yield from _without_total(batches, file) if fields.kind == "rows" else batches


def read(files: Sequence[File], options: ReadOptions) -> Source:
    for file in files:
        if (layout := find_layout(file, options)).sample:
            break
    else:
        raise InputError(f"{files[0]} has no rows of data. Check the path, and skip_rows.")
    may_be_coclust = len(files) == 1 and options.format in (None, "csv") and layout.header is None
    if may_be_coclust and is_coclust(file):
        return read_coclust(file, options)
    header, fields = find_fields(file, layout, options)
    parts = [partial(_read, file, options, outline(header, fields)) for file in files]
    return source_of(fields.kind, files, parts, column_names=fields.column_names(header))
