"""Tables of whole texts with their names and fields: in memory, or as a file that tasks write."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from .._display.tables import csv_of, parquet_bytes, refuse_existing, write_file
from .._ingest.dataset import Dataset
from .._ingest.fields import KeptFields, beside
from .._ingest.sources import BATCH_CHARACTERS, BATCH_DOCUMENTS
from .._ingest.texts import KeptTexts, joined
from .._matrix.rows import cut_by_entries
from .._runtime.plan import check_result_fits
from .._runtime.run import unnamed_run
from .._runtime.stage import run_stage
from .._storage.csr import offsets_of
from .._storage.folders import Folder
from .._storage.scratch import read_table, write_tables
from .._text.splitting import STRING
from .._types import Array, Location
from ..errors import InputError

_KINDS = ("csv", "jsonl", "parquet")
_PIECE_MEMORY = 16 * BATCH_CHARACTERS
_as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode

_Piece = Callable[[], pd.DataFrame]


def _read_in_order(readers: list[Callable[[], pa.Array]], places: Array | None) -> pa.Array:
    parts = [joined(read()).cast(STRING) for read in readers]
    texts = pa.concat_arrays([pa.array([], STRING), *parts]).fill_null("")
    return texts if places is None else texts.take(places)


def text_reader(texts: KeptTexts, rows: Array) -> Callable[[], pa.Array]:
    """Return what gives a task the texts of these rows, as they were written."""
    return partial(_read_in_order, *texts.take(rows).in_use())


def _names_reader(data: Dataset, rows: Array) -> Callable[[], Array]:
    names = data.row_names
    if names is None or isinstance(names, np.ndarray):
        return partial(np.asarray, rows if names is None else names[rows])
    return partial(names.__getitem__, rows)


def names_at(data: Dataset, rows: Array) -> Array:
    """Return the names of these rows, or their numbers if they have none."""
    return _names_reader(data, rows)()


def _make_piece(
    names: Callable[[], Array],
    columns: dict[str, Array],
    texts: Callable[[], pa.Array] | None,
    fields: KeptFields | None,
) -> pd.DataFrame:
    table = pd.DataFrame({"name": names(), **columns})
    if texts is not None:
        table["text"] = texts().to_pandas()
    return table if fields is None else beside(table, fields.table())


def _write_piece(piece: _Piece, kind: str, number: int, folder: Folder) -> None:
    table = piece()
    if kind == "csv":
        folder.write(str(number), csv_of(table, has_header=number == 0).encode())
        return
    arrow = pa.Table.from_pandas(table, preserve_index=False)
    if kind == "parquet":
        write_tables(folder, str(number), [arrow])
    else:
        folder.write(str(number), "".join(_as_json(r) + "\n" for r in arrow.to_pylist()).encode())


def checked_kind(path: Location, overwrite: bool) -> str:
    """Return the kind of a file of texts, and refuse one that could or should not be written."""
    kind = str(path).lower().rpartition(".")[2]
    if kind not in _KINDS:
        raise InputError(
            f"{path} must end in .csv, .jsonl or .parquet, which says how to write it."
        )
    refuse_existing(path, overwrite)
    return kind


@dataclass(frozen=True, eq=False)
class TextTable:
    """A line for each of some rows: name, further columns, text, kept fields."""

    data: Dataset
    rows: Array
    #: The further columns, with a value for each of `rows`.
    columns: Mapping[str, Array] = field(default_factory=dict)

    def _cuts(self) -> tuple[Array, int]:
        """Return the borders of the pieces, and about the bytes of all their texts."""
        texts, size = self.data.texts, len(self.rows)
        if texts is None or not size:
            return np.append(np.arange(0, max(size, 1), BATCH_DOCUMENTS), size), 0
        stored = self.rows if texts.chosen is None else texts.chosen[self.rows]
        homes = np.searchsorted(offsets_of(texts.sizes), stored, "right") - 1
        lengths = (np.array([*map(len, texts.parts)]) // np.maximum(texts.sizes, 1))[homes]
        if (np.diff(homes) < 0).any():
            return cut_by_entries(lengths, BATCH_CHARACTERS, BATCH_DOCUMENTS), int(lengths.sum())
        return np.append(np.flatnonzero(np.diff(homes, prepend=-1)), size), int(lengths.sum())

    def _pieces(self, cuts: Array) -> Iterator[_Piece]:
        texts, fields = self.data.texts, self.data.fields
        for low, high in pairwise(cuts.tolist()):
            rows = self.rows[low:high]
            yield partial(
                _make_piece,
                _names_reader(self.data, rows),
                {name: values[low:high] for name, values in self.columns.items()},
                None if texts is None else text_reader(texts, rows),
                fields and fields.take(rows),
            )

    def to_pandas(self) -> pd.DataFrame:
        cuts, n_bytes = self._cuts()
        advice = "choose fewer rows with select_rows"
        check_result_fits("The table of texts", 3 * n_bytes + 200 * len(self.rows), advice)
        pieces = run_stage(None, list(self._pieces(cuts)), _PIECE_MEMORY)
        return pd.concat(pieces, ignore_index=True)

    def write(self, path: Location, overwrite: bool) -> None:
        """Write CSV, JSON Lines or Parquet, whole or not at all. The driver only joins pieces."""
        kind, pieces = checked_kind(path, overwrite), self._pieces(self._cuts()[0])
        with unnamed_run(in_memory=False) as run:
            tasks = [partial(_write_piece, p, kind, n, run.work) for n, p in enumerate(pieces)]
            run_stage("Writing the texts", tasks, _PIECE_MEMORY)
            names = map(str, range(len(tasks)))
            if kind == "parquet":
                write_file(path, parquet_bytes(read_table(run.work, name) for name in names))
            else:
                write_file(path, (run.work.read(name).tobytes() for name in names))
