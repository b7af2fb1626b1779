"""Turning whatever `fit` or `predict` was given into a dataset."""

from typing import Any

import numpy as np
import pandas as pd

from .._ingest.dataset import Dataset
from .._ingest.names import as_names
from .._ingest.readers import is_plain_matrix
from .._ingest.store import is_store, open_dataset
from .._matrix.canonical import canonical, check_not_empty, first_unusable, named, unusable_value
from .._matrix.matrix import BlockMatrix
from .._types import Array
from .corpus import Corpus, dataset_of
from .ingest import ingest

#: A dense array with more cells is converted a batch at a time.
_DENSE_CELLS = 2**23


def _index_names(index: pd.Index) -> Array | None:
    return None if index.equals(pd.RangeIndex(len(index))) else as_names(index)


def _from_memory(data: Any, name: str) -> Dataset:
    rows = columns = None
    if is_frame := isinstance(data, pd.DataFrame):
        rows, columns = _index_names(data.index), _index_names(data.columns)
        is_sparse = data.shape[1] and all(isinstance(t, pd.SparseDtype) for t in data.dtypes)
        zero_filled = is_sparse and all(kind.fill_value == 0 for kind in data.dtypes)
        data = data.sparse.to_coo() if zero_filled else data.to_numpy(np.float64, na_value=np.nan)
    matrix = canonical(data, name)
    check_not_empty(name, matrix.shape)
    if (fault := first_unusable(matrix)) is not None:
        raise unusable_value(name, named(fault[0], rows), named(fault[1], columns), fault[2])
    return Dataset(BlockMatrix.held(matrix, rows, columns), rows, columns, is_frame=is_frame)


def is_ready(data: Any) -> bool:
    """Return whether this is a corpus, a store or a small matrix, which need no ingest."""
    large = isinstance(data, np.ndarray) and data.ndim == 2 and data.size > _DENSE_CELLS
    return (
        isinstance(data, Corpus | Dataset)
        or is_store(data)
        or (is_plain_matrix(data) and not large)
    )


def as_dataset(data: Any, name: str = "X") -> Dataset:
    """Use a corpus, store or matrix as it is, and ingest anything else with the defaults."""
    if isinstance(data, Corpus | Dataset):
        return dataset_of(data) if isinstance(data, Corpus) else data
    if is_store(data):
        return open_dataset(data)
    return _from_memory(data, name) if is_ready(data) else dataset_of(ingest(data))
