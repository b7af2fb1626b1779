"""Data that Python holds: strings, matrices, dask arrays and corpora."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise, product
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xxhash

from ..._matrix.canonical import canonical
from ..._matrix.profile import block_memory
from ..._matrix.rows import Block, cut_by_entries, slice_rows
from ..._runtime.stage import OnPartition, run_stage
from ..._storage.csr import offsets_of
from ..._storage.state import fingerprint
from ...errors import InputError
from ..dataset import Dataset
from ..pieces import as_text
from ..sources import (
    BATCH_ENTRIES,
    Batch,
    Entries,
    MatrixRows,
    Partition,
    Source,
    Texts,
    check_shape,
    in_batches,
)
from .sliced import carrying, entries_of

#: Stands in for the size of what cannot be measured without using it up.
UNKNOWN_SIZE = 2**26


def digest(read: Callable[..., Iterable[Batch]], *data: Any) -> str:
    """Return a digest of the batches of a part."""

    def plain(batch: Batch) -> list[Any]:
        if isinstance(batch, Entries):
            return [batch.rows, batch.columns, batch.values]
        carried = [] if batch.fields is None else [list(map(_printed, batch.fields.columns))]
        if isinstance(batch, MatrixRows):
            return [canonical(batch.matrix, "The input"), batch.names, batch.labels, *carried]
        is_tokens = pa.types.is_list(batch.texts.type)
        texts = _printed(batch.texts) if is_tokens else batch.texts
        return [texts, batch.names, batch.labels, *carried]

    return fingerprint([fingerprint(plain(batch)) for batch in read(*data)])


def _printed(values: Any) -> str:
    return xxhash.xxh3_128_hexdigest(ascii([str(values.type), values.to_pylist()]).encode())


def digest_partitions(parts: Sequence[Partition]) -> str:
    # A dask collection keeps its name when the files under it change, so the name will not do.
    jobs = [OnPartition(part.delayed, partial(digest, part.read)) for part in parts]
    return fingerprint(run_stage(None, jobs, block_memory()))


def held_source(kind: Any, name: str, read: Callable[[], Any], size: int, **known: Any) -> Source:
    def identify() -> str:
        return fingerprint([digest(read), known])

    return Source(kind, name, [read], size, identify, on_driver=True, **known)


def is_sequence(item: Any) -> bool:
    return isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim > 0)


def is_token_list(item: Any) -> bool:
    return is_sequence(item) and all(isinstance(x, str) for x in item)


def text_length(text: Any) -> int:
    return len(text) if isinstance(text, str) else sum(map(len, text)) if is_token_list(text) else 0


def as_documents(items: Sequence[Any], start: int) -> pa.Array:
    """Return strings, or lists of tokens if there is nothing else."""
    present = (item for item in items if pd.isna(item) is not True)
    if any(map(is_token_list, items)) and all(map(is_token_list, present)):
        lists = [list(item) if is_token_list(item) else [] for item in items]
        tokens = as_text([token for each in lists for token in each], str)
        return pa.ListArray.from_arrays(offsets_of(list(map(len, lists))), tokens)
    return as_text(items, lambda number: f"Document {start + number}")


def _texts(strings: Iterable[Any]) -> Iterator[Texts]:
    start = 0
    for batch in in_batches(strings, text_length):
        for number, text in enumerate(batch, start):
            is_plain = isinstance(text, str | Number) or is_token_list(text)
            if not is_plain and pd.isna(text) is not True:
                raise InputError(
                    f"Document {number} is a {type(text).__name__}, not a string. "
                    "Give strings or lists of tokens, with None for an empty document."
                )
        yield Texts(as_documents(batch, start))
        start += len(batch)


def read_strings(strings: Iterable[Any]) -> Source:
    read = partial(_texts, strings)
    if isinstance(strings, list | tuple | np.ndarray):
        return held_source(
            "text", "The text", read, sum(map(text_length, strings)) + 8 * len(strings)
        )
    # A stream can be read only once, so no later call can be known to be the same.
    once = partial(str, uuid.uuid4())
    return Source(
        "text", "The text", [read], UNKNOWN_SIZE, once, on_driver=True, size_is_known=False
    )


def row_batches(matrix: Any) -> Iterator[MatrixRows]:
    if isinstance(matrix, np.ndarray) and matrix.ndim == 2:
        step = max(1, BATCH_ENTRIES // max(matrix.shape[1], 1))
        yield from (MatrixRows(matrix[at : at + step]) for at in range(0, len(matrix), step))
        return
    whole = canonical(matrix, "The matrix")
    cuts = cut_by_entries(np.diff(whole.indptr), BATCH_ENTRIES, 2**20)
    yield from (MatrixRows(slice_rows(whole, *span)) for span in pairwise(cuts))


def read_matrix(matrix: Any, name: str = "The matrix", fields: Any = None, **known: Any) -> Source:
    if not isinstance(matrix, np.ndarray) or matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        matrix = canonical(matrix, name)
    size = 8 * int(np.count_nonzero(matrix) if isinstance(matrix, np.ndarray) else matrix.nnz)
    read = carrying(partial(row_batches, matrix), fields, 0, matrix.shape[0])
    return held_source("rows", name, read, size, shape=matrix.shape, **known)


def _chunk_entries(first_row: int, first_column: int, chunk: Any) -> Iterator[Batch]:
    for batch in row_batches(chunk):
        yield entries_of(batch.matrix, first_row, first_column)
        first_row += batch.matrix.shape[0]


def read_dask_array(
    array: Any, name: str = "The dask array", fields: Any = None, **known: Any
) -> Source:
    check_shape(name, (0,) * array.ndim)
    array = array if fields is None else array.rechunk({0: "auto", 1: -1})
    kind: Any = "rows" if array.numblocks[1] == 1 else "entries"
    if kind == "rows":
        spans = zip(
            array.to_delayed().flat, pairwise(np.cumsum([0, *array.chunks[0]])), strict=True
        )
        parts = [Partition(chunk, carrying(row_batches, fields, *span)) for chunk, span in spans]
    else:
        # A row of chunks may be far too large to hold, so each chunk is read alone.
        array = array.copy().compute_chunk_sizes() if np.isnan(array.size) else array
        corners = product(*(offsets_of(list(sizes))[:-1].tolist() for sizes in array.chunks))
        chunks = zip(array.to_delayed().flat, corners, strict=True)
        parts = [Partition(chunk, partial(_chunk_entries, *corner)) for chunk, corner in chunks]
    shape = None if np.isnan(array.size) else array.shape
    is_small = shape is not None and 8 * array.size <= UNKNOWN_SIZE

    def identify() -> str:
        return fingerprint([digest_partitions(parts), shape, known])

    size = 8 * array.size if is_small else UNKNOWN_SIZE
    return Source(kind, name, parts, size, identify, shape=shape, size_is_known=is_small, **known)


def _block_rows(block: Block, names: Any, snippets: Any, span: slice) -> Iterator[MatrixRows]:
    names, snippets = (None if notes is None else notes[span] for notes in (names, snippets))
    yield MatrixRows(block.rows.read(), names, snippets=snippets)


def _block_part(data: Dataset, block: Block) -> Callable[[], Iterator[MatrixRows]]:
    span, notes = slice(block.start, block.stop), (data.row_names, data.snippets)
    if not any(isinstance(each, np.ndarray) for each in notes):
        return partial(_block_rows, block, *notes, span)
    # Notes in memory are cut here, or every task would carry them all.
    names, snippets = (None if each is None else each[span] for each in notes)
    return partial(_block_rows, block, names, snippets, slice(None))


def read_dataset(data: Dataset) -> Source:
    return Source(
        "rows",
        "The corpus",
        [_block_part(data, block) for block in data.matrix.blocks()],
        8 * int(data.matrix.length_bounds.sum()),
        lambda: data.matrix.fingerprint,
        shape=data.shape,
        column_names=data.column_names,
        labels=data.labels,
        recipe=data.recipe,
    )
