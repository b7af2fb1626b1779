"""Turning whatever `fit` or `predict` was given into a dataset."""

from typing import Any

import numpy as np
import pandas as pd

from .._ingest.dataset import Dataset
from .._ingest.names import are_strings, as_names, index_names
from .._ingest.pieces import as_arrow
from .._ingest.readers import is_plain_matrix
from .._ingest.readers.fields import folded
from .._ingest.readers.totals import total_columns, without_total_rows
from .._ingest.sources import MatrixRows
from .._ingest.store import is_store, open_dataset
from .._matrix.canonical import canonical, check_not_empty, first_unusable, named, unusable_value
from .._matrix.matrix import BlockMatrix
from ..errors import InputError
from .corpus import Corpus, dataset_of
from .ingest import ingest

#: A dense array with more cells is converted a batch at a time.
_DENSE_CELLS = 2**23
#: Rows' names that typically have so many words are more likely their texts.
_SENTENCE_WORDS = 4


def _is_frame(data: Any) -> bool:
    """Return whether this is a DataFrame of pandas or polars."""
    return isinstance(data, pd.DataFrame) or hasattr(type(data), "iter_columns")


def field_names(data: Any) -> set[str]:
    """Return a DataFrame's fields, in the form in which options match them."""
    return set(map(folded, data.columns)) if _is_frame(data) else set()


def from_memory(data: Any, name: str = "X") -> Dataset:
    """Return a matrix or a DataFrame of numbers, with all its rows and columns."""
    rows = columns = None
    if is_frame := _is_frame(data):
        data = data if isinstance(data, pd.DataFrame) else data.to_pandas()
        rows, columns = index_names(data.index), index_names(data.columns)
        is_sparse = data.shape[1] and all(isinstance(t, pd.SparseDtype) for t in data.dtypes)
        zero_filled = is_sparse and all(kind.fill_value == 0 for kind in data.dtypes)
        data = data.sparse.to_coo() if zero_filled else data.to_numpy(np.float64, na_value=np.nan)
    matrix = canonical(data, name)
    check_not_empty(name, matrix.shape)
    if (fault := first_unusable(matrix)) is not None:
        raise unusable_value(name, named(fault[0], rows), named(fault[1], columns), fault[2])
    return Dataset(BlockMatrix.held(matrix, rows, columns), rows, columns, is_frame=is_frame)


def _without_totals(data: Dataset, name: str) -> Dataset:
    """Return a DataFrame's dataset less a pivot table's margins."""
    rows, columns = None if data.row_names is None else data.row_names[:], data.column_names
    whole = matrix = data.matrix.to_scipy()
    if columns is not None and (found := total_columns(list(columns), [MatrixRows(matrix)], name)):
        kept = np.delete(np.arange(len(columns)), found)
        matrix, columns = matrix[:, kept], columns[kept]
    if rows is not None and are_strings(rows):
        batch = MatrixRows(matrix, as_arrow(rows))
        last = None if columns is None else columns[-1]
        [left] = without_total_rows([batch], lambda: [batch], name, last)
        if len(left.names) < len(rows):
            matrix, rows = left.matrix, as_names(left.names.to_pandas())
    if matrix.shape == whole.shape:
        return data
    held = BlockMatrix.held(canonical(matrix, name), rows, columns)
    return Dataset(held, rows, columns, is_frame=True)


def is_corpus(data: Any) -> bool:
    """Return whether this is a corpus, or the path or URL of a store."""
    return isinstance(data, Corpus | Dataset) or is_store(data)


def is_ready(data: Any) -> bool:
    """Return whether this is a corpus, a store or a small matrix, which need no ingest."""
    large = isinstance(data, np.ndarray) and data.ndim == 2 and data.size > _DENSE_CELLS
    is_long = field_names(data) - {"value"} in ({"row", "column"}, {"row", "col"})
    return is_corpus(data) or (is_plain_matrix(data) and not large and not is_long)


def _from_frame(frame: Any) -> Dataset:
    """Ingest a DataFrame with the defaults. An estimator has no options, so say who has."""
    advice = 'Fields are named in ingest, as in fit(dcosim.ingest(frame, text="FIELD")).'
    try:
        data = dataset_of(ingest(frame))
    except InputError as error:
        raise InputError(f"{error} {advice}") from None
    names = None if data.is_text or data.row_names is None else data.row_names[:1_000]
    if are_strings(names) and pd.Series(names).str.split().str.len().median() >= _SENTENCE_WORDS:
        raise InputError(
            "The DataFrame has no field named 'text', so its sentences would only name the rows. "
            f'{advice} If they are names, give id="FIELD".'
        )
    return data


def as_dataset(data: Any, name: str = "X") -> Dataset:
    """Use a corpus, store or matrix as it is, and ingest anything else with the defaults."""
    if isinstance(data, Corpus | Dataset):
        return dataset_of(data) if isinstance(data, Corpus) else data
    if is_store(data):
        return open_dataset(data)
    if not is_ready(data):
        return _from_frame(data) if _is_frame(data) else dataset_of(ingest(data))
    held = from_memory(data, name)
    return _without_totals(held, name) if held.is_frame else held
