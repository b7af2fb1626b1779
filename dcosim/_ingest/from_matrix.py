"""Ingest of numbers: rows that come in order, entries that are sorted into rows, and transposes."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from .._matrix.canonical import canonical, narrowed
from .._matrix.profile import block_memory
from .._matrix.rows import cut_by_entries
from .._matrix.shuffle import Bucket, EntryReader, shuffle, shuffle_memory
from .._matrix.steps import ColumnMap, with_values
from .._runtime.settings import releasing_memory
from .._runtime.stage import Reduction, run_stage
from .._storage.csr import offsets_of
from .._storage.folders import Folder
from .._storage.scratch import read_table, write_tables
from .._text.vocabulary import sum_by_key
from .._types import Array
from .names import as_names, merge_spellings
from .pieces import EntryPiece, Piece, as_arrow, cast_names, common_type, has_numbers, new_piece
from .resuming import READ, Markers
from .sources import BATCH_ENTRIES, Entries, MatrixRows
from .vectors import with_carried

_AXES = ("rows", "columns")
#: A name's share of a hash table, while the table grows.
_KEY_MEMORY = 120
#: Each task builds a hash table of up to all the names, so it must have many entries to look up.
_SPAN_ENTRIES = 4 * BATCH_ENTRIES


def spool_rows(
    vector_field: str | None, batches: Iterable[MatrixRows], folder: Folder, part: int
) -> list[Piece]:
    pieces = []
    for number, batch in enumerate(batches):
        block = canonical(batch.matrix, "The input")
        if not block.shape[0]:
            continue
        piece = new_piece(folder, f"{part}-{number}").with_entries(block, "read")
        piece = piece.with_labels(batch.labels).with_note("name", batch.names)
        piece = piece.with_note("snippet", batch.snippets)
        piece = replace(piece, came_sparse=scipy.sparse.issparse(batch.matrix))
        pieces.append(with_carried(piece, batch.fields, vector_field))
        if piece.fault:
            break
    return pieces


def _column_counts(piece: Piece, width: int) -> Array:
    block = piece.read(width)
    return np.stack([np.bincount(block.indices, weights, width) for weights in (None, block.data)])


def count_columns(pieces: Sequence[Piece], width: int) -> tuple[Array, Array]:
    """Return each column's number of entries, and its sum."""
    job = Reduction([partial(_column_counts, piece, width) for piece in pieces], operator.add)
    df, totals = run_stage(None, [job], block_memory() + 48 * width)[0]
    return df.astype(np.int64), totals.astype(np.float64)


def _keep_columns(piece: Piece, choice: ColumnMap) -> Piece:
    return piece.with_entries(choice(piece.read(len(choice.targets))), "chosen")


def keep_columns(pieces: Sequence[Piece], choice: ColumnMap) -> list[Piece]:
    return run_stage(
        None, [partial(_keep_columns, each, choice) for each in pieces], block_memory()
    )


def _collect(bucket: Bucket, folder: Folder, number: int) -> Piece:
    block = bucket.read()
    block = with_values(block, narrowed(block.data))
    return new_piece(folder, str(number)).with_entries(block, "collected")


def into_rows(
    readers: Sequence[EntryReader], lengths: Array, width: int, folder: Folder
) -> list[Piece]:
    buckets = shuffle(readers, cut_by_entries(lengths, most_rows=2**20), width, folder / "dealt")
    tasks = [partial(_collect, bucket, folder, number) for number, bucket in enumerate(buckets)]
    pieces = run_stage("Sorting rows", tasks, shuffle_memory())
    (folder / "dealt").remove()
    return pieces


def _transposed_entries(piece: Piece, first_row: int) -> tuple[Array, Array, Array]:
    block = piece.read()
    rows = np.arange(first_row, first_row + block.shape[0]).repeat(piece.lengths)
    return block.indices, rows, block.data


def transpose_pieces(pieces: Sequence[Piece], width: int) -> list[Piece]:
    starts = offsets_of([len(piece.lengths) for piece in pieces]).tolist()
    readers = [partial(_transposed_entries, *pair) for pair in zip(pieces, starts, strict=False)]
    folder = pieces[0].folder / "transposed"
    return into_rows(readers, count_columns(pieces, width)[0], starts[-1], folder)


def _full_tables(batches: Iterable[Entries]) -> Iterator[pa.Table]:
    """Join small batches of one type, for the shuffle's cost grows with the number of pieces."""
    tables: list[pa.Table] = []
    for batch in (each for each in batches if len(each.values)):
        columns = [as_arrow(batch.rows), as_arrow(batch.columns), np.asarray(batch.values, float)]
        table = pa.table(columns, [*_AXES, "values"])
        if tables and tables[0].schema != table.schema:
            yield pa.concat_tables(tables)
            tables = []
        tables.append(table)
        if sum(map(len, tables)) >= 0.75 * BATCH_ENTRIES:
            yield pa.concat_tables(tables)
            tables = []
    if tables:
        yield pa.concat_tables(tables)


@releasing_memory()
def spool_entries(batches: Iterable[Entries], folder: Folder, part: int) -> list[EntryPiece]:
    pieces = []
    for number, table in enumerate(_full_tables(batches)):
        types = {axis: table[axis].type for axis in _AXES}
        pieces.append(EntryPiece(folder / "entries", f"{part}-{number}", len(table), types))
        write_tables(pieces[-1].folder, pieces[-1].name, [table])
    return pieces


def _spans(pieces: Sequence[EntryPiece]) -> list[Sequence[EntryPiece]]:
    cuts = cut_by_entries(np.array([piece.size for piece in pieces]), _SPAN_ENTRIES, 64)
    return [pieces[start:stop] for start, stop in pairwise(cuts.tolist())]


def _keys(pieces: Sequence[EntryPiece], axis: str, kind: pa.DataType) -> pa.ChunkedArray:
    # Copied, or they would keep each piece's other columns in memory.
    columns = (cast_names(piece.read()[axis], kind) for piece in pieces)
    return pa.chunked_array([pa.concat_arrays(column.chunks) for column in columns])


@releasing_memory()
def _count_keys(pieces: Sequence[EntryPiece], axis: str, kind: pa.DataType) -> pa.Table:
    return pa.table(pc.value_counts(_keys(pieces, axis, kind)).flatten(), ["key", "count"])


def _distinct_keys(pieces: Sequence[EntryPiece], axis: str) -> pa.Table:
    kind = common_type({piece.types[axis] for piece in pieces})
    kind = pa.string() if kind == pa.large_string() else kind
    job = Reduction([partial(_count_keys, span, axis, kind) for span in _spans(pieces)], sum_by_key)
    memory = _KEY_MEMORY * min(sum(piece.size for piece in pieces), _SPAN_ENTRIES)
    return run_stage(f"Finding the {axis}", [job], memory)[0].sort_by("key")


def _name_axis(pieces: Sequence[EntryPiece], axis: str, folder: Folder) -> tuple[pa.Array, Array]:
    """Return an axis's sorted names and their counts. Leave each key's place for the tasks."""
    keys, counts = (column.combine_chunks() for column in _distinct_keys(pieces, axis).columns)
    names, places = merge_spellings(keys, has_numbers({piece.types[axis] for piece in pieces}))
    if names is not keys:
        order = pc.sort_indices(names).to_numpy()
        names, places = names.take(order), order.argsort()[places]
    write_tables(folder, axis, [pa.table({"key": keys, "place": places.astype(np.int32)})])
    return names, np.bincount(places, counts.to_numpy()).astype(np.int64)


def _number_span(pieces: Sequence[EntryPiece], folder: Folder) -> list[EntryPiece]:
    @releasing_memory()
    def positions(axis: str) -> pa.ChunkedArray:
        forms, places = (column.combine_chunks() for column in read_table(folder, axis).columns)
        return places.take(pc.index_in(_keys(pieces, axis, forms.type), value_set=forms))

    rows, columns = map(positions, _AXES)
    for piece, start in zip(pieces, offsets_of([piece.size for piece in pieces]), strict=False):
        arrays = [rows.slice(start, piece.size), columns.slice(start, piece.size)]
        table = pa.table([*arrays, piece.read()["values"]], [*_AXES, "values"])
        write_tables(folder / "numbered", piece.name, [table])
    return [replace(piece, folder=folder / "numbered") for piece in pieces]


def _discard_spooled(folder: Folder, markers: Markers) -> None:
    (markers / READ).forget()  # first, or a later try would count on what is gone
    (folder / "entries").remove()


def sort_numbered(
    pieces: Sequence[EntryPiece], shape: tuple[int, int], folder: Folder, markers: Markers
) -> list[Piece]:
    """Turn entries whose rows and columns are positions into rows."""
    lengths = np.zeros(shape[0], np.int64)
    if pieces:
        rows = _distinct_keys(pieces, "rows")
        lengths[rows["key"].to_numpy()] = rows["count"].to_numpy()
    in_rows = into_rows([piece.arrays for piece in pieces], lengths, shape[1], folder)
    _discard_spooled(folder, markers)
    return in_rows


def sort_named(
    pieces: Sequence[EntryPiece], folder: Folder, markers: Markers
) -> tuple[list[Piece], Array]:
    """Turn entries whose rows and columns are names into named rows, and the columns' names."""
    (rows, lengths), (columns, _) = (_name_axis(pieces, axis, folder) for axis in _AXES)
    tasks = [partial(_number_span, span, folder) for span in _spans(pieces)]
    entries = min(sum(piece.size for piece in pieces), _SPAN_ENTRIES)
    spans = run_stage(None, tasks, _KEY_MEMORY * max(len(rows), len(columns)) + 50 * entries)
    _discard_spooled(folder, markers)
    numbered = [piece.arrays for span in spans for piece in span]
    in_rows = into_rows(numbered, lengths, len(columns), folder)
    (folder / "numbered").remove()
    starts = offsets_of([len(piece.lengths) for piece in in_rows])
    named = [
        piece.with_note("name", rows[start:stop])
        for piece, (start, stop) in zip(in_rows, pairwise(starts), strict=True)
    ]
    return named, as_names(columns.to_pandas())
