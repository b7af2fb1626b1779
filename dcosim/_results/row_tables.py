"""The table with a line for each row: whole, or in pieces that tasks make."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._display.tables import csv_of
from .._ingest.fields import KeptFields, beside
from .._matrix.row_values import window
from .._runtime.run import unnamed_run
from .._runtime.stage import run_stage
from .._storage.arrays import ChunkedArray
from .._storage.folders import Folder
from .._types import Array

_ROWS_A_PIECE = 2**15
_PIECE_MEMORY = 2**26
#: The columns that count the rows, unless they are given.
_NUMBERED = ("index", "name")

Piece = Callable[[], pd.DataFrame]


@dataclass(frozen=True)
class Derived:
    """A column that a task works out from its share of other values."""

    values: Any
    change: Callable[[Array], Array]


def _four_places(values: Array) -> Array:
    return values.astype(float).round(4)


def rounded(values: Any) -> Derived | None:
    return None if values is None else Derived(values, _four_places)


def _changed(change: Callable[[Array], Array], read: Callable[[], Array]) -> Array:
    return change(read())


def _reader(column: Any, start: int, stop: int) -> Callable[[], Array]:
    if column is None:
        return partial(np.arange, start, stop)
    if isinstance(column, Derived):
        return partial(_changed, column.change, window(column.values, start, stop))
    return window(column, start, stop)


def _fields_reader(fields: KeptFields, start: int, stop: int) -> Piece:
    """Return what gives a task these rows' fields, and carries no others."""
    values = [getattr(field, "values", None) for field in fields.columns.values()]
    if fields.chosen is None and all(isinstance(each, ChunkedArray) for each in values):
        return partial(fields.table, slice(start, stop))
    return fields.table(slice(start, stop)).copy


def _make(readers: Mapping[str, Callable[[], Array]], fields: Piece | None) -> pd.DataFrame:
    table = pd.DataFrame({name: read() for name, read in readers.items()})
    return table if fields is None else beside(table, fields())


def _write_csv(piece: Piece, number: int, folder: Folder) -> None:
    folder.write(str(number), csv_of(piece(), has_header=number == 0).encode())


@dataclass(frozen=True, eq=False)
class RowTable:
    n_rows: int
    #: Values for each row by name. A column that is None is left out. The kept fields follow.
    columns: Mapping[str, Any]
    fields: KeptFields | None

    def _piece(self, start: int, stop: int) -> Piece:
        readers = {
            name: _reader(column, start, stop)
            for name, column in self.columns.items()
            if column is not None or name in _NUMBERED
        }
        fields = None if self.fields is None else _fields_reader(self.fields, start, stop)
        return partial(_make, readers, fields)

    def _pieces(self) -> Iterator[Piece]:
        for start in range(0, self.n_rows, _ROWS_A_PIECE):
            yield self._piece(start, min(start + _ROWS_A_PIECE, self.n_rows))

    def whole(self) -> pd.DataFrame:
        return self._piece(0, self.n_rows)()

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return (piece() for piece in self._pieces())

    def csv(self) -> Iterator[Any]:
        """Yield the table as CSV. The driver only passes the bytes on, one piece at a time."""
        if self.n_rows <= _ROWS_A_PIECE:
            yield csv_of(self.whole(), has_header=True).encode()
            return
        with unnamed_run(in_memory=False) as run:
            tasks = [partial(_write_csv, p, n, run.work) for n, p in enumerate(self._pieces())]
            run_stage("Writing the table", tasks, _PIECE_MEMORY)
            yield from (run.work.read(str(number)) for number in range(len(tasks)))
