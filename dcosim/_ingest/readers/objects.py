"""Data that Python holds: strings, matrices, dask arrays, corpora, DataFrames and Series."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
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
    BATCH_DOCUMENTS,
    BATCH_ENTRIES,
    Batch,
    Entries,
    MatrixRows,
    Partition,
    ReadOptions,
    Source,
    Texts,
    check_shape,
    in_batches,
)
from .fields import Fields, Header, choose_fields, folded
from .sliced import entries_of
from .tables import Records, Table
from .values import Place, counting, starts_with_vector

#: Stands in for the size of what cannot be measured without using it up.
_UNKNOWN_SIZE = 2**26
#: A length of vector by which batches of them are cut.
_USUAL_VECTOR = 1024
_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "complex")


def _digest(read: Callable[..., Iterable[Batch]], *data: Any) -> str:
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


def lazy_source(kind: Any, name: str, parts: Sequence[Any], meaning: Any, **known: Any) -> Source:
    """Return the source that a dask collection makes. `meaning` joins its content's digest."""

    def identify() -> str:
        # A dask collection keeps its name when the files under it change, so the name will not do.
        jobs = [OnPartition(part.delayed, partial(_digest, part.read)) for part in parts]
        return fingerprint([fingerprint(run_stage(None, jobs, block_memory())), *meaning])

    return Source(kind, name, parts, _UNKNOWN_SIZE, identify, size_is_known=False, **known)


def held_source(kind: Any, name: str, read: Any, size: int | None, **known: Any) -> Source:
    def identify() -> str:
        return fingerprint([_digest(read), known])

    source = Source(kind, name, [read], size or 0, identify, on_driver=True, **known)
    return replace(source, size=_UNKNOWN_SIZE, size_is_known=False) if size is None else source


def with_fields(source: Source, fields: Any) -> Source:
    def identify() -> str:
        return fingerprint([source.identify(), *map(_printed, fields.columns)])

    return source if fields is None else replace(source, fields=fields, identify=identify)


def is_sequence(item: Any) -> bool:
    return isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim > 0)


def is_token_list(item: Any) -> bool:
    return is_sequence(item) and all(isinstance(x, str) for x in item)


def text_length(text: Any) -> int:
    return len(text) if isinstance(text, str) else sum(map(len, text)) if is_token_list(text) else 0


def as_documents(items: Sequence[Any], place: Place) -> pa.Array:
    """Return strings, or lists of tokens if there is nothing else."""
    present = (item for item in items if pd.isna(item) is not True)
    if any(map(is_token_list, items)) and all(map(is_token_list, present)):
        lists = [list(item) if is_token_list(item) else [] for item in items]
        tokens = as_text([token for each in lists for token in each], str)
        return pa.ListArray.from_arrays(offsets_of(list(map(len, lists))), tokens)
    return as_text(items, place)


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
        yield Texts(as_documents(batch, counting("Document", start)))
        start += len(batch)


def read_strings(strings: Iterable[Any]) -> Source:
    read = partial(_texts, strings)
    if isinstance(strings, list | tuple | np.ndarray):
        size = sum(map(text_length, strings)) + 8 * len(strings)
        return held_source("text", "The text", read, size)
    # A stream can be read only once, so no later call can be known to be the same.
    return replace(held_source("text", "The text", read, None), identify=partial(str, uuid.uuid4()))


def row_slices(matrix: Any, cells: int) -> Iterator[MatrixRows]:
    step = max(1, cells // max(matrix.shape[1], 1))
    return (MatrixRows(matrix[at : at + step]) for at in range(0, matrix.shape[0], step))


def row_batches(matrix: Any) -> Iterator[MatrixRows]:
    if isinstance(matrix, np.ndarray) and matrix.ndim == 2:
        return row_slices(matrix, BATCH_ENTRIES)
    whole = canonical(matrix, "The matrix")
    cuts = cut_by_entries(np.diff(whole.indptr), BATCH_ENTRIES, 2**20)
    return (MatrixRows(slice_rows(whole, *span)) for span in pairwise(cuts))


def read_matrix(matrix: Any, name: str = "The matrix", **known: Any) -> Source:
    if not isinstance(matrix, np.ndarray) or matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        matrix = canonical(matrix, name)
    size = 8 * int(np.count_nonzero(matrix) if isinstance(matrix, np.ndarray) else matrix.nnz)
    return held_source(
        "rows", name, partial(row_batches, matrix), size, shape=matrix.shape, **known
    )


def _chunk_entries(first_row: int, first_column: int, chunk: Any) -> Iterator[Batch]:
    for batch in row_batches(chunk):
        yield entries_of(batch.matrix, first_row, first_column)
        first_row += batch.matrix.shape[0]


def read_dask_array(array: Any, name: str = "The dask array", **known: Any) -> Source:
    check_shape(name, (0,) * array.ndim)
    kind: Any = "rows" if array.numblocks[1] == 1 else "entries"
    if kind == "rows":
        reads: list[Any] = [row_batches] * array.numblocks[0]
    else:
        # A row of chunks may be far too large to hold, so each chunk is read alone.
        array = array.copy().compute_chunk_sizes() if np.isnan(array.size) else array
        corners = product(*(offsets_of(list(sizes))[:-1].tolist() for sizes in array.chunks))
        reads = [partial(_chunk_entries, *corner) for corner in corners]
    parts = list(map(Partition, array.to_delayed().flat, reads))
    shape = None if np.isnan(array.size) else array.shape
    source = lazy_source(kind, name, parts, [shape, known], shape=shape, **known)
    is_small = 8 * array.size <= _UNKNOWN_SIZE
    return replace(source, size=8 * array.size, size_is_known=True) if is_small else source


def _block_rows(block: Block, notes: Sequence[Any], span: slice) -> Iterator[MatrixRows]:
    names, snippets = (None if each is None else each[span] for each in notes)
    yield MatrixRows(block.rows.read(), names, snippets=snippets)


def _block_part(data: Dataset, block: Block) -> Callable[[], Iterator[MatrixRows]]:
    span, notes = slice(block.start, block.stop), [data.row_names, data.snippets]
    if any(isinstance(each, np.ndarray) for each in notes):  # or every task would carry them all
        span, notes = slice(None), [None if each is None else each[span] for each in notes]
    return partial(_block_rows, block, notes, span)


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
        of_cells=data.reading.of_cells and not data.reading["transpose"],
    )


def holds_numbers(frame: pd.DataFrame, field: int, dtype: Any) -> bool:
    if pd.api.types.is_object_dtype(dtype):
        return pd.api.types.infer_dtype(frame.iloc[:, field]) in _NUMERIC
    # pandas makes floats of texts that are all missing.
    if folded(frame.columns[field]) == "text" and len(frame) and frame.iloc[:, field].isna().all():
        return False
    return pd.api.types.is_numeric_dtype(dtype)


def _column(frame: pd.DataFrame, field: int) -> Any:
    """Return a column; the one after the last is the index."""
    is_index = field == frame.shape[1]
    return frame.index.to_flat_index().to_series() if is_index else frame.iloc[:, field]


def _is_sparse(frame: pd.DataFrame) -> bool:
    return all(isinstance(kind, pd.SparseDtype) and kind.fill_value == 0 for kind in frame.dtypes)


@dataclass(frozen=True)
class _FrameRecords(Records):
    frame: pd.DataFrame
    is_series: bool

    def numbers(self, fields: Sequence[int]) -> Any:
        if len(fields) == 1:
            return super().numbers(fields)
        table = self.frame.iloc[:, list(fields)]
        if _is_sparse(table):
            return table.sparse.to_coo()
        return table.to_numpy(np.float64, na_value=np.nan)

    def texts(self, field: int) -> Any:
        column = self.column(field)
        may_be_tokens = self.is_series and not pd.api.types.is_string_dtype(column)
        return as_documents(list(column), self.place) if may_be_tokens else super().texts(field)


def _heights(frame: pd.DataFrame, fields: Fields) -> Iterator[int]:
    if fields.kind != "text":
        width = 1 if _is_sparse(frame) else max(len(fields.content), 1)
        width = _USUAL_VECTOR if fields.is_packed else width
        step = max(64, BATCH_ENTRIES // width)
        yield from [step] * -(-len(frame) // step)
        return
    for start in range(0, len(frame), BATCH_DOCUMENTS):
        run = frame.iloc[start : start + BATCH_DOCUMENTS]
        texts = zip(*(_column(run, field) for field in fields.content), strict=True)
        yield from map(len, in_batches((sum(map(text_length, row)) for row in texts), int))


def _records(fields: Fields, data: Any) -> Iterator[Records]:
    frame, start = _as_frame(data), 0
    for height in _heights(frame, fields):
        run, place = frame.iloc[start : start + height], counting("The DataFrame, row", start)
        yield _FrameRecords(partial(_column, run), place, run, data.ndim == 1)
        start += height


def _as_frame(data: Any) -> pd.DataFrame:
    return data.to_frame("text") if data.ndim == 1 else data


def _table(data: Any, has_names: bool, options: ReadOptions) -> Table:
    frame = _as_frame(data)
    names, dtypes, index = list(frame.columns), list(frame.dtypes), frame.index.name
    names += ["" if index is None or index in frame.columns else index] * has_names

    def is_numeric(field: int) -> bool:
        return field < len(dtypes) and holds_numbers(frame, field, dtypes[field])

    header = Header("The DataFrame", names, is_numeric, len(dtypes) if has_names else None)
    header = replace(header, is_vector=lambda field: starts_with_vector(_column(frame, field)))
    is_text = data.ndim == 1 and not options.as_vectors
    if is_text and folded(options.text or "text") not in ("text", folded(data.name)):
        options.refuse(["text"], "A Series")
    fields = choose_fields(header, replace(options, text="text") if is_text else options)
    return Table(header, fields, data, partial(_records, fields))


def read_frame(data: pd.DataFrame | pd.Series, options: ReadOptions) -> Source:
    is_numbered = data.index.name is None and data.index.equals(pd.RangeIndex(len(data)))
    table = _table(data, not is_numbered, options)
    table, kind = table.without(table.totals()), table.fields.kind
    size = int(np.sum(data.memory_usage(deep=kind == "text" or table.fields.is_packed)))
    return held_source(kind, "The DataFrame", table.batches, size, column_names=table.column_names)


def read_dask_frame(data: Any, options: ReadOptions) -> Source:
    index = data._meta.index
    # A plain index starts again in each partition, so it names nothing.
    table = _table(data._meta, index.name is not None or index.dtype.kind not in "iu", options)
    read, names = table.batches_of, table.column_names
    parts = [Partition(each, read) for each in data.to_delayed()]
    return lazy_source(table.fields.kind, "The DataFrame", parts, [names], column_names=names)
