"""Ingest of numbers: rows that come in order, and their transposition."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse

from .._matrix.canonical import canonical, narrowed
from .._matrix.profile import block_memory
from .._matrix.rows import cut_by_entries
from .._matrix.shuffle import Bucket, EntryReader, shuffle, shuffle_memory
from .._matrix.steps import ColumnMap, with_values
from .._runtime.stage import Reduction, run_stage
from .._storage.csr import offsets_of
from .._storage.folders import Folder
from .._types import Array
from .pieces import Piece, new_piece
from .sources import MatrixRows
from .vectors import with_carried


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
