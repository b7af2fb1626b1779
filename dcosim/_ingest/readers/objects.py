"""Data that Python holds: strings, matrices, dask arrays and corpora."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise, product
from typing import Any

import numpy as np
import pandas as pd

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
    MatrixRows,
    Partition,
    Source,
    Texts,
    check_shape,
    in_batches,
)
from .sliced import entries_of

#: Stands in for the size of what cannot be measured without using it up.
UNKNOWN_SIZE = 2**26


def digest(read: Callable[..., Iterable[Batch]], *data: Any) -> str:
    """A digest of what a part gives, for data that has no name and date to go by."""

    def plain(batch: Batch) -> list[Any]:
        if isinstance(batch, MatrixRows):
            return [canonical(batch.matrix, "The input"), batch.names, batch.labels]
        return list(vars(batch).values())

    return fingerprint([fingerprint(plain(batch)) for batch in read(*data)])


def digest_partitions(parts: Sequence[Partition]) -> str:
    # A dask collection keeps its name when the files under it change, so the name will not do.
    jobs = [OnPartition(part.delayed, partial(digest, part.read)) for part in parts]
    return fingerprint(run_stage(None, jobs, block_memory()))


def held_source(kind: Any, name: str, read: Callable[[], Any], size: int, **known: Any) -> Source:
    def identify() -> str:
        return fingerprint([digest(read), known])

    return Source(kind, name, [read], size, identify, on_driver=True, **known)


def _length(text: Any) -> int:
    return len(text) if isinstance(text, str) else 0


def _texts(strings: Iterable[Any]) -> Iterator[Texts]:
    start = 0
    for batch in in_batches(strings, _length):
        for number, text in enumerate(batch, start):
            if not isinstance(text, str) and pd.isna(text) is not True:
                raise InputError(
                    f"Document {number} is a {type(text).__name__}, not a string. "
                    "Give strings only, with None for an empty document."
                )
        yield Texts(as_text(batch, partial(_document, start)))
        start += len(batch)


def _document(start: int, number: int) -> str:
    return f"Document {start + number}"


def read_strings(strings: Iterable[Any]) -> Source:
    read = partial(_texts, strings)
    if isinstance(strings, list | tuple | np.ndarray):
        return held_source("text", "The text", read, sum(map(_length, strings)) + 8 * len(strings))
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


def read_matrix(matrix: Any, name: str = "The matrix", **known: Any) -> Source:
    if not isinstance(matrix, np.ndarray) or matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        matrix = canonical(matrix, name)
    size = 8 * int(np.count_nonzero(matrix) if isinstance(matrix, np.ndarray) else matrix.nnz)
    read = partial(row_batches, matrix)
    return held_source("rows", name, read, size, shape=matrix.shape, **known)


def _chunk_entries(first_row: int, first_column: int, chunk: Any) -> Iterator[Batch]:
    for batch in row_batches(chunk):
        yield entries_of(batch.matrix, first_row, first_column)
        first_row += batch.matrix.shape[0]


def read_dask_array(array: Any, name: str = "The dask array", **known: Any) -> Source:
    check_shape(name, (0,) * array.ndim)
    kind: Any = "rows" if array.numblocks[1] == 1 else "entries"
    if kind == "rows":
        parts = [Partition(chunk, row_batches) for chunk in array.to_delayed().flat]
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
