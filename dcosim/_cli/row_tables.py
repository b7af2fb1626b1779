"""The table with a line for each row. Tasks make it, in pieces."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._display.tables import csv_of
from .._ingest.dataset import Dataset
from .._ingest.fields import KeptFields, beside
from .._matrix.row_values import window
from .._runtime.run import unnamed_run
from .._runtime.stage import run_stage
from .._storage.folders import Folder
from .._types import Array

_ROWS_A_PIECE = 2**15
_PIECE_MEMORY = 2**26


@dataclass(frozen=True)
class Derived:
    """A column that a task works out from its share of other values."""

    values: Any
    change: Callable[[Array], Array]


def _changed(change: Callable[[Array], Array], read: Callable[[], Array]) -> Array:
    return change(read())


def _reader(column: Any, start: int, stop: int) -> Callable[[], Array]:
    if isinstance(column, Derived):
        return partial(_changed, column.change, window(column.values, start, stop))
    return window(column, start, stop)


def _piece(
    start: int, stop: int, readers: Mapping[str, Callable[[], Array]], fields: KeptFields | None
) -> pd.DataFrame:
    numbers = np.arange(start, stop)
    columns = {"index": numbers, "name": numbers} | {name: read() for name, read in readers.items()}
    if fields is None or fields.chosen is not None:
        return beside(pd.DataFrame(columns), fields)
    return beside(pd.DataFrame(columns), fields, slice(start, stop))


def pieces_of(data: Dataset, columns: Mapping[str, Any]) -> list[Callable[[], pd.DataFrame]]:
    """Return makers of the rows' index, name, each column that is not None, and kept fields."""
    given = {n: c for n, c in {"name": data.row_names, **columns}.items() if c is not None}
    pieces: list[Callable[[], pd.DataFrame]] = []
    for start in range(0, data.shape[0], _ROWS_A_PIECE):
        stop, fields = min(start + _ROWS_A_PIECE, data.shape[0]), data.fields
        if fields is not None and fields.chosen is not None:
            fields = fields.take(np.arange(start, stop))
        readers = {name: _reader(column, start, stop) for name, column in given.items()}
        pieces.append(partial(_piece, start, stop, readers, fields))
    return pieces


def _write_csv(piece: Callable[[], pd.DataFrame], number: int, folder: Folder) -> None:
    folder.write(str(number), csv_of(piece(), has_header=number == 0).encode())


def csv_by_tasks(pieces: list[Callable[[], pd.DataFrame]]) -> Iterator[Any]:
    """Yield the pieces as CSV. The driver only passes their bytes on, one piece at a time."""
    if len(pieces) == 1:
        yield csv_of(pieces[0](), has_header=True).encode()
        return
    with unnamed_run(in_memory=False) as run:
        tasks = [partial(_write_csv, piece, n, run.work) for n, piece in enumerate(pieces)]
        run_stage("Writing the table", tasks, _PIECE_MEMORY)
        yield from (run.work.read(str(number)) for number in range(len(pieces)))
