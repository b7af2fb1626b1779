"""DataFrames and Series of pandas, dask, polars and Arrow: of text, of long rows, or wide."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..sources import BATCH_DOCUMENTS, BATCH_ENTRIES, Partition, ReadOptions, Source, in_batches
from .fields import Fields, Header, choose_fields, folded
from .objects import as_documents, held_source, lazy_source, text_length
from .tables import Records, Table
from .values import counting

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
    fields = choose_fields(header, replace(options, text="text") if data.ndim == 1 else options)
    return Table(header, fields, data, partial(_records, fields))


def read_frame(data: pd.DataFrame | pd.Series, options: ReadOptions) -> Source:
    is_numbered = data.index.name is None and data.index.equals(pd.RangeIndex(len(data)))
    table = _table(data, not is_numbered, options)
    table, kind = table.without(table.totals()), table.fields.kind
    size = int(np.sum(data.memory_usage(deep=kind == "text")))
    return held_source(kind, "The DataFrame", table.batches, size, column_names=table.column_names)


def read_dask_frame(data: Any, options: ReadOptions) -> Source:
    index = data._meta.index
    # A plain index starts again in each partition, so it names nothing.
    table = _table(data._meta, index.name is not None or index.dtype.kind not in "iu", options)
    read, names = table.batches_of, table.column_names
    parts = [Partition(each, read) for each in data.to_delayed()]
    return lazy_source(table.fields.kind, "The DataFrame", parts, [names], column_names=names)
