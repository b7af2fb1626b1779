"""What the option `vectors` names: a field, or an array or file that is read here."""

import os
from typing import Any

import numpy as np
import pandas as pd

from .._ingest.dataset import Dataset
from .._ingest.names import index_names
from .._ingest.pipeline import Treatment, build_dataset
from .._ingest.readers import open_source
from .._ingest.sources import ReadOptions
from .._matrix.matrix import BlockMatrix
from .._storage import remote
from ..errors import InputError

_FILE_ENDINGS = (".npy", ".npz", ".csv", ".tsv", ".parquet", ".zarr", ".gz")


def is_field_name(vectors: Any) -> bool:
    if not isinstance(vectors, str):
        return False
    return not (
        remote.is_url(vectors) or vectors.endswith(_FILE_ENDINGS) or os.path.isfile(vectors)
    )


def _from_array(given: Any) -> Dataset:
    try:
        array = np.asarray(given)
        array = np.array(array.tolist(), np.float32) if array.dtype == object else array
    except (TypeError, ValueError):
        raise InputError("vectors must be rows of numbers, all of one length.") from None
    if array.ndim != 2 or not array.size or array.dtype.kind not in "biuf":
        raise InputError(
            "vectors must hold a row of numbers for each row of the input, but it has the shape "
            f"{array.shape} and the type {array.dtype}."
        )
    names = index_names(given.index) if isinstance(given, pd.Series) else None
    return Dataset(BlockMatrix.of_vectors(array), row_names=names)


def read_vectors(vectors: Any) -> Dataset | None:
    """Return the vectors of an array or a file, with their names. A field is left to the reader."""
    if vectors is None or is_field_name(vectors):
        return None
    is_read_in_parts = any(hasattr(vectors, name) for name in ("columns", "chunks", "nnz"))
    if not isinstance(vectors, str | os.PathLike) and not is_read_in_parts:
        return _from_array(vectors)
    try:
        source = open_source(vectors, ReadOptions())
        if source.kind == "text":
            raise InputError(f"{source.name} holds text. Give a matrix of numbers.")
        return build_dataset(source, Treatment())
    except InputError as error:
        raise type(error)(f"The vectors cannot be used. {error}") from None
