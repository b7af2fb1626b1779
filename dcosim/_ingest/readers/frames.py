"""pandas and dask DataFrames and Series: of text, of long rows, or wide."""

from collections.abc import Iterator, Sequence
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
from .fields import Fields, Header, Records, choose_fields
from .objects import UNKNOWN_SIZE, digest_partitions, held_source

_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "complex")


def holds_numbers(frame: pd.DataFrame, field: int, dtype: Any) -> bool:
    if pd.api.types.is_object_dtype(dtype):
        return pd.api.types.infer_dtype(frame.iloc[:, field]) in _NUMERIC
    return pd.api.types.is_numeric_dtype(dtype)


def _column(frame: pd.DataFrame, field: int) -> Any:
    """A column; the one after the last is the index."""
    return (
        frame.iloc[:, field] if field < frame.shape[1] else frame.index.to_flat_index().to_series()
    )


def _is_sparse(frame: pd.DataFrame) -> bool:
    return all(isinstance(kind, pd.SparseDtype) and kind.fill_value == 0 for kind in frame.dtypes)


@dataclass(frozen=True)
class _FrameRecords(Records):
    frame: pd.DataFrame

    def numbers(self, fields: Sequence[int]) -> Any:
        if len(fields) == 1:
            return super().numbers(fields)
        table = self.frame.iloc[:, list(fields)]
        if _is_sparse(table):
            return table.sparse.to_coo()
        return table.to_numpy(np.float64, na_value=np.nan)


def _heights(frame: pd.DataFrame, fields: Fields) -> Iterator[int]:
    if fields.kind != "text":
        width = 1 if _is_sparse(frame) else max(len(fields.content), 1)
        step = max(64, BATCH_ENTRIES // width)
        yield from [step] * -(-len(frame) // step)
        return
    for start in range(0, len(frame), BATCH_DOCUMENTS):
        run = frame.iloc[start : start + BATCH_DOCUMENTS]
        texts = zip(*(_column(run, field) for field in fields.content), strict=True)
        lengths = (sum(len(text) for text in row if isinstance(text, str)) for row in texts)
        yield from map(len, in_batches(lengths, int))


def _row(start: int, row: int) -> str:
    return f"The DataFrame, row {start + row}"


def _batches(fields: Fields, frame: pd.DataFrame) -> Iterator[Batch]:
    start = 0
    for height in _heights(frame, fields):
        run = frame.iloc[start : start + height]
        yield fields.batch(_FrameRecords(partial(_column, run), partial(_row, start), run))
        start += height


def _header(frame: pd.DataFrame, has_names: bool) -> Header:
    dtypes = list(frame.dtypes)

    def is_numeric(field: int) -> bool:
        return field < len(dtypes) and holds_numbers(frame, field, dtypes[field])

    if not has_names:
        return Header("The DataFrame", list(frame.columns), is_numeric)
    name = frame.index.name
    names = [*frame.columns, "" if name is None or name in frame.columns else name]
    return Header("The DataFrame", names, is_numeric, index=len(dtypes))


def _as_frame(data: Any, options: ReadOptions) -> tuple[Any, ReadOptions]:
    return (
        (data.to_frame("text"), replace(options, text="text"))
        if data.ndim == 1
        else (data, options)
    )


def read_frame(data: pd.DataFrame | pd.Series, options: ReadOptions) -> Source:
    frame, options = _as_frame(data, options)
    is_numbered = frame.index.name is None and frame.index.equals(pd.RangeIndex(len(frame)))
    header = _header(frame, has_names=not is_numbered)
    fields = choose_fields(header, options)
    size = int(frame.memory_usage(deep=fields.kind == "text").sum())
    read = partial(_batches, fields, frame)
    return held_source(
        fields.kind, header.where, read, size, column_names=fields.column_names(header)
    )


def read_dask_frame(data: Any, options: ReadOptions) -> Source:
    frame, options = _as_frame(data, options)
    index = frame._meta.index
    # A plain index starts again in each partition, so it names nothing.
    header = _header(frame._meta, has_names=index.name is not None or index.dtype.kind not in "iu")
    fields = choose_fields(header, options)
    parts = [Partition(each, partial(_batches, fields)) for each in frame.to_delayed()]
    names = fields.column_names(header)
    return Source(
        fields.kind,
        header.where,
        parts,
        UNKNOWN_SIZE,
        lambda: fingerprint([digest_partitions(parts), names]),
        column_names=names,
        size_is_known=False,
    )
