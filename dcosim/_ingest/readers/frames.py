"""DataFrames and Series of pandas, dask, polars and Arrow: of text, of long rows, or wide."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..._storage.state import fingerprint
from ..sources import (
    BATCH_DOCUMENTS,
    BATCH_ENTRIES,
    Batch,
    Partition,
    ReadOptions,
    Source,
    in_batches,
)
from .fields import Fields, Header, choose_fields, folded
from .objects import UNKNOWN_SIZE, as_documents, digest_partitions, held_source, text_length
from .tables import Records, Table

_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "complex")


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
    start: int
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
        return as_documents(list(column), self.start) if may_be_tokens else super().texts(field)


def _heights(frame: pd.DataFrame, fields: Fields) -> Iterator[int]:
    if fields.kind != "text":
        width = 1 if _is_sparse(frame) else max(len(fields.content), 1)
        step = max(64, BATCH_ENTRIES // width)
        yield from [step] * -(-len(frame) // step)
        return
    for start in range(0, len(frame), BATCH_DOCUMENTS):
        run = frame.iloc[start : start + BATCH_DOCUMENTS]
        texts = zip(*(_column(run, field) for field in fields.content), strict=True)
        yield from map(len, in_batches((sum(map(text_length, row)) for row in texts), int))


def _row(start: int, row: int) -> str:
    return f"The DataFrame, row {start + row}"


def _records(frames: Iterable[Any], fields: Fields) -> Iterator[Records]:
    start = 0
    for data in frames:
        frame = _as_frame(data)
        for height in _heights(frame, fields):
            run, frame = frame.iloc[:height], frame.iloc[height:]
            yield _FrameRecords(
                partial(_column, run), partial(_row, start), run, start, data.ndim == 1
            )
            start += len(run)


def _as_frame(data: Any) -> pd.DataFrame:
    return data.to_frame("text") if data.ndim == 1 else data


def _table(
    sample: Any, has_names: bool, frames: Callable[[], Iterable[Any]], options: ReadOptions
) -> Table:
    frame = _as_frame(sample)
    names, dtypes, index = list(frame.columns), list(frame.dtypes), frame.index.name
    names += ["" if index is None or index in frame.columns else index] * has_names

    def is_numeric(field: int) -> bool:
        return field < len(dtypes) and holds_numbers(frame, field, dtypes[field])

    header = Header("The DataFrame", names, is_numeric, len(dtypes) if has_names else None)
    fields = choose_fields(header, replace(options, text="text") if sample.ndim == 1 else options)
    return Table(header, fields, lambda: _records(frames(), fields))


def _held(table: Table, size: int) -> Source:
    table = table.without(table.totals())
    where, names = table.header.where, table.column_names
    return held_source(table.fields.kind, where, table.batches, size, column_names=names)


def read_frame(data: pd.DataFrame | pd.Series, options: ReadOptions) -> Source:
    is_numbered = data.index.name is None and data.index.equals(pd.RangeIndex(len(data)))
    table = _table(data, not is_numbered, lambda: [data], options)
    return _held(table, int(np.sum(data.memory_usage(deep=table.fields.kind == "text"))))


def as_pandas(data: Any) -> Any:
    """Return a table or column of polars or Arrow in pandas, where no gap makes floats of ids."""
    return data.to_pandas(integer_object_nulls=True)


def read_lazy_frame(data: Any, options: ReadOptions) -> Source:
    """Read a polars LazyFrame, a batch at a time where polars is new enough."""

    def frames() -> Iterator[pd.DataFrame]:
        can_stream = hasattr(data, "collect_batches")
        return map(
            as_pandas, data.collect_batches(chunk_size=2**14) if can_stream else [data.collect()]
        )

    table = _table(as_pandas(data.head(1000).collect()), False, frames, options)
    return replace(_held(table, UNKNOWN_SIZE), size_is_known=False)


def _partition_batches(fields: Fields, data: Any) -> Iterator[Batch]:
    return (records.batch(fields) for records in _records([data], fields))


def read_dask_frame(data: Any, options: ReadOptions) -> Source:
    index = data._meta.index
    # A plain index starts again in each partition, so it names nothing.
    table = _table(
        data._meta, index.name is not None or index.dtype.kind not in "iu", list, options
    )
    parts = [
        Partition(each, partial(_partition_batches, table.fields)) for each in data.to_delayed()
    ]
    names = table.column_names
    return Source(
        table.fields.kind,
        table.header.where,
        parts,
        UNKNOWN_SIZE,
        lambda: fingerprint([digest_partitions(parts), names]),
        column_names=names,
        size_is_known=False,
    )
