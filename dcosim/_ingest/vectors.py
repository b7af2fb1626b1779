"""The rows' vectors: taking them from a field, checking them, and storing them in `obsm`."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._matrix.matrix import BlockMatrix
from .._matrix.rows import Rows, blocks_of
from .._runtime.stage import run_stage
from .._storage.arrays import NUMBERS_PER_CHUNK, ChunkedArray, create_group
from .._storage.folders import Folder
from .._storage.state import fingerprint
from .._types import Array
from ..errors import InputError
from .packing import SPAN_CHUNKS, anndata_type, spans_of
from .pieces import Piece

#: The vectors' place in a store.
VECTORS = "obsm/vectors"
_SPAN_MEMORY = 40 * SPAN_CHUNKS * NUMBERS_PER_CHUNK


def field_named(names: Sequence[str], wanted: str) -> str | None:
    """Return the name that a reader gave a field, which may differ from `wanted` in case."""
    alike = (name for name in names if name.strip().casefold() == wanted.strip().casefold())
    return wanted if wanted in names else next(alike, None)


def ambiguous_index() -> InputError:
    return InputError(
        "The vectors' index holds numbers that could be matched to the rows in more than one way. "
        "If they are in the order of the rows, give vectors.to_numpy(); if the numbers are ids, "
        "name the index, as in vectors.rename_axis('id'); if they are the table's own index, give "
        "vectors.loc[table.index]."
    )


def _as_matrix(lists: pa.Array, name: str) -> Array:
    """Return a field of lists as rows. Delimited files hold such lists as JSON."""
    try:
        if pa.types.is_string(lists.type) or pa.types.is_large_string(lists.type):
            lists = pa.array([json.loads(text or "null") for text in lists.to_pylist()])
        lists = lists.cast(pa.large_list(pa.float32()), safe=False)
    except (pa.ArrowException, ValueError):
        raise InputError(
            f"The field {name!r} does not hold vectors. Each row needs a list of numbers, "
            "such as [0.1, 0.2]."
        ) from None
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    if not 0 < lengths.min() == lengths.max():
        raise _uneven(name, lengths.min(), lengths.max())
    return lists.flatten().to_numpy(zero_copy_only=False).reshape(len(lists), -1)


def _uneven(name: str, least: int, most: int) -> InputError:
    return InputError(
        f"The vectors in {name!r} have from {least:,} to {most:,} numbers. "
        "Give every row a vector, and all of one length."
    )


def with_carried(piece: Piece, fields: pa.Table | None, vector_field: str | None) -> Piece:
    """Write a batch's carried fields, with the one of vectors apart."""
    if fields is None or vector_field is None:
        return piece.with_fields(fields)
    if (name := field_named(fields.column_names, vector_field)) is None:
        return piece.with_fields(fields)
    values = _as_matrix(fields[name].combine_chunks(), name)
    vectors = ChunkedArray.of(piece.folder / "vectors" / piece.name, values)
    return replace(piece, vectors=vectors).with_fields(fields.drop_columns(name))


def _read_rows(rows: Rows) -> Array:
    return rows.read().toarray()


def _read_slices(slices: list[tuple[ChunkedArray, slice]]) -> Array:
    return np.concatenate([array[rows] for array, rows in slices])


def _write_span(read: Callable[[], Array], array: ChunkedArray, start: int) -> str:
    values = read().astype(np.float32, copy=False)
    if not (is_finite := np.isfinite(values).all(axis=1)).all():
        raise InputError(
            f"The vector of row {start + is_finite.argmin():,} holds NaN or infinity. "
            "Replace it, with zeros if the row has no vector."
        )
    array.write_rows(start, values)
    return fingerprint(values)


def _create(root: Folder, shape: tuple[int, int]) -> tuple[ChunkedArray, int]:
    create_group(root / "obsm", anndata_type("dict", "0.1.0"))
    array = ChunkedArray.create(root / VECTORS, shape, "float32", None, anndata_type("array"))
    return array, SPAN_CHUNKS * array.chunks[0]


def write_vectors(vectors: BlockMatrix, root: Folder) -> str:
    """Store vectors, and return their digest."""
    array, span = _create(root, vectors.shape)
    blocks = blocks_of(vectors.rows, np.append(np.arange(0, len(array), span), len(array)))
    tasks = [partial(_write_span, partial(_read_rows, b.rows), array, b.start) for b in blocks]
    return fingerprint(run_stage("Writing vectors", tasks, _SPAN_MEMORY))


def write_field_of_vectors(pieces: Sequence[Piece], name: str, root: Folder) -> str:
    """Store the vectors that came with the pieces, and return their digest."""
    parts = [piece.vectors for piece in pieces if piece.vectors is not None]
    widths = [0 if piece.vectors is None else piece.vectors.shape[1] for piece in pieces]
    if not 0 < min(widths) == max(widths):
        raise _uneven(name, min(widths), max(widths))
    array, span = _create(root, (sum(map(len, parts)), widths[0]))
    tasks = [
        partial(_write_span, partial(_read_slices, slices), array, start)
        for start, slices in spans_of(parts, [len(part) for part in parts], span)
    ]
    return fingerprint(run_stage("Writing vectors", tasks, _SPAN_MEMORY))
