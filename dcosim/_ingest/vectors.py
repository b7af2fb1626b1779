"""The rows' vectors: taking them from a field or an encoder, and storing them in `obsm`."""

import hashlib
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
from .._text.encoders import ENCODING_MEMORY, SAME_VECTORS, Encoder
from .._text.tokens import Tokenizer
from .._types import Array
from ..errors import InputError
from .dataset import Dataset
from .packing import SPAN_CHUNKS, anndata_type, spans_of
from .pieces import Piece
from .sources import BATCH_CHARACTERS
from .texts import KeptTexts, readable

#: The vectors' place in a store.
VECTORS = "obsm/vectors"
_SPAN_MEMORY = 40 * SPAN_CHUNKS * NUMBERS_PER_CHUNK
ENCODING_TASK_MEMORY = ENCODING_MEMORY + 6 * BATCH_CHARACTERS
#: A task's texts: few in a small corpus, to keep every core busy, and more in a large one.
_FEWEST_TEXTS, _MOST_TEXTS, _ENOUGH_TASKS = 128, 2048, 256
_DIGEST_BYTES = 12
_CHECKED_TEXTS = 8

_Reader = Callable[[], pa.Array]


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


def lists_as_rows(lists: pa.Array, where: str) -> Array:
    """Return a field of lists as rows. Delimited files hold such lists as JSON."""
    try:
        if pa.types.is_string(lists.type) or pa.types.is_large_string(lists.type):
            lists = pa.array([json.loads(text or "null") for text in lists.to_pylist()])
        lists = lists.cast(pa.large_list(pa.float32()), safe=False)
    except (pa.ArrowException, ValueError):
        raise InputError(
            f"{where} does not hold vectors. Each row needs a list of numbers, such as [0.1, 0.2]."
        ) from None
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    if not 0 < lengths.min() == lengths.max():
        raise _uneven(where, lengths.min(), lengths.max())
    return lists.flatten().to_numpy(zero_copy_only=False).reshape(len(lists), -1)


def _uneven(where: str, least: int, most: int) -> InputError:
    return InputError(
        f"{where} has vectors of from {least:,} to {most:,} numbers. "
        "Give every row a vector, and all of one length."
    )


def with_carried(piece: Piece, fields: pa.Table | None, vector_field: str | None) -> Piece:
    """Write a batch's carried fields, with the one of vectors apart."""
    if fields is None or vector_field is None:
        return piece.with_fields(fields)
    if (name := field_named(fields.column_names, vector_field)) is None:
        return piece.with_fields(fields)
    values = lists_as_rows(fields[name].combine_chunks(), f"The field {name!r}")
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
        raise _uneven(f"The field {name!r}", min(widths), max(widths))
    array, span = _create(root, (sum(map(len, parts)), widths[0]))
    tasks = [
        partial(_write_span, partial(_read_slices, slices), array, start)
        for start, slices in spans_of(parts, [len(part) for part in parts], span)
    ]
    return fingerprint(run_stage("Writing vectors", tasks, _SPAN_MEMORY))


def _read_entries(slices: list[tuple[Piece, slice]], width: int) -> Array:
    return np.concatenate([piece.read(width)[rows].toarray() for piece, rows in slices])


def write_rows_as_vectors(pieces: Sequence[Piece], width: int, name: str, root: Folder) -> str:
    """Store the pieces' own rows as vectors, and return their digest."""
    least = min(width if piece.came_sparse else piece.width for piece in pieces)
    if least < width:
        raise _uneven(name, least, width)
    sizes = [len(piece.lengths) for piece in pieces]
    array, span = _create(root, (sum(sizes), width))
    tasks = [
        partial(_write_span, partial(_read_entries, slices, width), array, start)
        for start, slices in spans_of(pieces, sizes, span)
    ]
    return fingerprint(run_stage("Writing vectors", tasks, _SPAN_MEMORY))


def _digests(read: _Reader, tokenizer: Tokenizer) -> Array:
    texts = readable(read(), tokenizer).cast(pa.large_binary()).to_pylist()
    digests = (hashlib.blake2b(text, digest_size=_DIGEST_BYTES).digest() for text in texts)
    return np.frombuffer(b"".join(digests), f"S{_DIGEST_BYTES}")


def _texts_of(readers: list[_Reader], tokenizer: Tokenizer) -> list[str]:
    return [text for read in readers for text in readable(read(), tokenizer).to_pylist()]


def _encode_chunk(
    readers: list[_Reader],
    tokenizer: Tokenizer,
    encoder: Encoder,
    folder: Folder,
    step: int,
    n: int,
) -> int:
    """Write chunk `n` of the vectors, unless an earlier try did, and return their width."""
    if folder.exists(name := f"c.{n}.0"):
        return len(folder.read(name)) // (4 * step)
    vectors = encoder.encode(_texts_of(readers, tokenizer))
    shape = (step, vectors.shape[1])
    ChunkedArray(folder, shape, shape, "float32").write_chunk((n, 0), vectors)
    return shape[1]


def encode_texts(
    texts: KeptTexts, tokenizer: Tokenizer, encoder: Encoder, folder: Folder
) -> BlockMatrix:
    """Return the vectors of all the parts' texts, which lie in `folder`. Copies are encoded once.

    A second call with the same texts and folder encodes only what the first did not finish.
    """
    tasks = [partial(_digests, read, tokenizer) for read in texts.in_use()[0]]
    digests = np.concatenate(run_stage(None, tasks, ENCODING_TASK_MEMORY))
    _, firsts, copies = np.unique(digests, return_index=True, return_inverse=True)
    distinct, identity = np.sort(firsts), fingerprint(digests)
    step = int(np.clip(len(distinct) // _ENOUGH_TASKS, _FEWEST_TEXTS, _MOST_TEXTS))
    step, folder = min(step, len(distinct)), folder / identity
    chunks = [
        partial(_encode_chunk, texts.readers(distinct[at : at + step]), tokenizer, encoder)
        for at in range(0, len(distinct), step)
    ]
    jobs = [partial(chunk, folder, step, number) for number, chunk in enumerate(chunks)]
    widths = run_stage("Encoding", jobs, ENCODING_TASK_MEMORY)
    if min(widths) != max(widths):
        folder.remove()
        raise InputError(
            f"The encoder {encoder.name} gave vectors of {min(widths):,} numbers and of "
            f"{max(widths):,}. They must all have one length."
        )
    array = ChunkedArray.create(folder, (len(distinct), widths[0]), "float32", (step, widths[0]))
    vectors = BlockMatrix.of_vectors(array, identity)
    if len(distinct) == len(digests):
        return vectors
    return vectors.take(np.searchsorted(distinct, firsts)[copies])


def gives_vectors_of(encoder: Encoder, data: Dataset) -> bool:
    """Return whether the encoder gives a few of a corpus's texts the vectors they have."""
    tokenizer = data.recipe.tokenizer if data.recipe else None
    if data.texts is None or data.vectors is None or tokenizer is None:
        return False
    rows = np.unique(np.linspace(0, data.shape[0] - 1, _CHECKED_TEXTS).astype(np.int64))
    readers, places = data.texts.take(rows).in_use()
    found = encoder.as_precise_as(data.reading.encoder).encode(_texts_of(readers, tokenizer))
    found = found if places is None else found[places]
    held = data.vectors.fetched(rows).to_scipy().toarray()
    return found.shape == held.shape and np.linalg.norm(found - held, axis=1).max() <= SAME_VECTORS
