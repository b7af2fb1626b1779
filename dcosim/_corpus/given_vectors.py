"""What the option `vectors` names: a field, an array or file that is read here, or all there is."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from .._ingest.dataset import Dataset
from .._ingest.names import as_names, index_names, match_names
from .._ingest.pipeline import Treatment, build_dataset
from .._ingest.readers import open_source
from .._ingest.reading import Reading
from .._ingest.sources import ReadOptions
from .._ingest.vectors import ambiguous_index, field_named
from .._matrix.canonical import canonical
from .._matrix.matrix import BlockMatrix
from .._matrix.steps import ColumnMap
from .._storage import remote
from .._types import Array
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
    names = None
    if isinstance(given, pd.Series):
        names = index_names(given.index) if given.index.name is None else as_names(given.index)
    return Dataset(BlockMatrix.of_vectors(array), row_names=names)


def _is_numbering(index: pd.Index) -> bool:
    """Return whether an index may be no more than the numbers that pandas gave the rows."""
    return index.name is None and index.dtype.kind in "iu"


def _places_in(index: pd.Index, table: pd.DataFrame | pd.Series, id_field: Any) -> Array | None:
    """Return where each row of a table is in the vectors' index, if the table itself tells."""

    def find(keys: Any) -> Array:
        return match_names(keys.to_numpy(), index.to_numpy())

    fields = list(table.columns) if table.ndim == 2 else []
    if index.name is not None and index.name in fields:
        places = find(keys := table.iloc[:, fields.index(index.name)])
        if places.min(initial=0) < 0:
            raise InputError(
                f"vectors has no row named {str(keys.iloc[places.argmin()])!r}. Add it, or give "
                "an array whose rows are in the order of the input's."
            )
        return places
    if index.equals(table.index):
        return np.arange(len(index))
    is_plain, has_plain = index_names(index) is None, index_names(table.index) is None
    if has_plain and (len(index) != len(table) or not _is_numbering(index)):
        return None
    if (places := find(table.index)).min(initial=0) < 0:
        return None
    if not _is_numbering(index):
        return places
    # Numbers that are the table's index could also be its ids, or be left from before a sort.
    names = [str(field) for field in fields]
    if not is_plain and (name := field_named(names, str(id_field or "id"))) is not None:
        by_id = find(table.iloc[:, names.index(name)])
        if by_id.min() >= 0:
            if not np.array_equal(by_id, places):
                raise ambiguous_index()
            return places
    if len(index) == len(table) and (is_plain or has_plain):
        raise ambiguous_index()
    return places


def _has_own_ids(vectors: pd.DataFrame | pd.Series) -> bool:
    return vectors.ndim == 2 and (
        field_named([str(name) for name in vectors.columns], "id") is not None
        or not all(map(pd.api.types.is_numeric_dtype, vectors.dtypes))
    )


def read_vectors(vectors: Any, table: Any = None, id_field: Any = None) -> Dataset | None:
    """Return the vectors of an array or a file, with their names. A field is left to the reader.

    `table` is the source, if it has a line for each row. Where it and the vectors are of pandas
    and share an index, the vectors come in its order, with no names.
    """
    if vectors is None or is_field_name(vectors):
        return None
    if not isinstance(vectors, pd.DataFrame | pd.Series) or _has_own_ids(vectors):
        return _read(vectors)
    is_table = isinstance(table, pd.DataFrame | pd.Series)
    if is_table and (places := _places_in(vectors.index, table, id_field)) is not None:
        return _read(vectors.iloc[places].reset_index(drop=True))
    return replace(_read(vectors), is_frame=_is_numbering(vectors.index))


def vectors_as_matrix(data: Dataset) -> Dataset:
    """Return a corpus's vectors, or else its numbers, as a matrix with names and fields."""
    if data.vectors is None and data.is_text:
        raise InputError("The corpus has texts but no vectors. Ingest them with an encoder.")
    names = None if data.vectors else data.column_names
    names = data.reading.source_columns if data.has_only_vectors else names
    options = {name: value for name, value in data.reading.options.items() if name != "vectors"}
    reading = replace(data.reading, options=options, encoder=None)
    matrix = data.vectors or data.matrix
    known = data.row_names, names, data.labels, data.snippets
    return Dataset(matrix, *known, fields=data.fields, reading=reading)


def vectors_alone(data: Dataset, fitted: Reading) -> Dataset:
    """Return new rows as vectors alone. Named dimensions are put in the fitted order."""
    data = vectors_as_matrix(data)
    vectors, given, known = data.matrix, data.column_names, fitted.source_columns
    if given is not None and known is not None and len(given) == len(known):
        places = match_names(given, known).astype(np.int32)
        if places.min() < 0 <= places.max():
            raise InputError(
                f"The new vectors have a dimension {str(given[places.argmin()])!r}, which the "
                "fitted ones lack. Give the same fields, or an array in their order."
            )
        if (np.diff(places) != 1).any() and places.min() >= 0:
            vectors, given = vectors.through(ColumnMap(places, len(known))), known
    nothing = BlockMatrix.held(canonical(scipy.sparse.csr_array((data.shape[0], 0)), "X"))
    reading = replace(data.reading, source_columns=given)
    return replace(data, matrix=nothing, column_names=None, vectors=vectors, reading=reading)


def _read(vectors: Any) -> Dataset:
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
