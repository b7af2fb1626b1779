"""One small reader for each kind of source."""

import contextlib
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from ...errors import InputError
from ..dataset import Dataset
from ..sources import CELLS, FIELDS, ReadOptions, Source
from . import objects, single_cell
from .formats import read_paths

__all__ = ["is_plain_matrix", "open_source"]


def _comes_from(data: Any, *modules: str) -> bool:
    """Return whether an object is of one of these libraries, without importing them."""
    homes = (f"{kind.__module__}." for kind in type(data).__mro__)
    return any(home.startswith(tuple(f"{module}." for module in modules)) for home in homes)


def _are_documents(items: Any) -> bool:
    """Return whether items are texts or lists of tokens, or all missing; else they are numbers."""
    if any(isinstance(item, str | bytes | os.PathLike | set | dict) for item in items):
        return True
    lists = (item for item in items if objects.is_sequence(item) and len(item))
    if (first := next(lists, None)) is None:
        is_blank = (pd.isna(item) is True or objects.is_token_list(item) for item in items)
        return len(items) > 0 and all(is_blank)
    with contextlib.suppress(ValueError, TypeError):
        # Rows of numbers that are still strings, as the csv module gives them.
        return objects.is_token_list(first) and np.array(items, float).ndim != 2
    return True


def is_plain_matrix(data: Any) -> bool:
    """Return whether this is a matrix of numbers in memory, not text, a file or a lazy object."""
    if _comes_from(data, "polars"):
        kinds = data.dtypes if hasattr(data, "iter_columns") else None
        return kinds is not None and all(k.is_numeric() or k.to_python() is bool for k in kinds)
    if isinstance(data, pd.DataFrame):
        return all(objects.holds_numbers(data, *column) for column in enumerate(data.dtypes))
    if isinstance(data, list | tuple | pd.Series | pd.Index) or (
        isinstance(data, np.ndarray) and data.ndim == 1
    ):
        return not _are_documents(data)
    if isinstance(data, str) or _comes_from(data, "dask", "anndata", "pyarrow", "zarr"):
        return False
    return scipy.sparse.issparse(data) or hasattr(data, "__array__")


def _refuse_ignored(source: Any, options: ReadOptions) -> None:
    """Refuse the options that this kind of object has no use for."""
    heeded: tuple[str, ...] = ()
    if isinstance(source, Dataset):
        heeded = ("carried",)  # which `attach` looks for among its fields
    elif _comes_from(source, "anndata"):
        heeded = CELLS
    elif _comes_from(source, "pandas", "dask.dataframe", "pyarrow", "polars"):
        heeded = (*FIELDS, *["format"] * (options.format == "dense"))
    kind = "Corpus" if isinstance(source, Dataset) else type(source).__name__
    options.refuse_all_but(heeded, f"The source, of type {kind},")


def open_source(source: Any, options: ReadOptions) -> Source:
    """Look at a source just enough to know its kind and its parts."""
    if isinstance(source, str | os.PathLike):
        return read_paths([source], options)
    if isinstance(source, list | tuple) and source and isinstance(source[0], os.PathLike):
        return read_paths(source, options)
    _refuse_ignored(source, options)
    if isinstance(source, Dataset):
        return objects.read_dataset(source)
    if _comes_from(source, "anndata"):
        return single_cell.read_object(source, options)
    if _comes_from(source, "zarr") and hasattr(source, "chunks"):
        import dask.array

        source = dask.array.from_zarr(source)
    if _comes_from(source, "dask.array"):
        return objects.read_dask_array(source)
    if _comes_from(source, "dask.dataframe"):
        return objects.read_dask_frame(source, options)
    if _comes_from(source, "polars") and hasattr(source, "collect"):
        source = source.collect()
    if _comes_from(source, "pyarrow", "polars") and hasattr(source, "to_pandas"):
        source = source.to_pandas(integer_object_nulls=True)  # so that no gap makes floats of ids
    if options.as_vectors and getattr(source, "ndim", 2) == 1 and source.dtype == object:
        return objects.read_frame(pd.Series(source), options)
    if not isinstance(source, pd.DataFrame) and is_plain_matrix(source):
        options.refuse_all_but((), "A matrix")
        return objects.read_matrix(source)
    if isinstance(source, pd.DataFrame | pd.Series):
        return objects.read_frame(source, options)
    # A set has no order, and a dict would give its keys.
    is_unfit = isinstance(source, Mapping | set | frozenset | bytes)
    if isinstance(source, Iterable) and not is_unfit:
        return objects.read_strings(source)
    raise InputError(
        f"A {type(source).__name__} cannot be read. Give a path, a matrix, a DataFrame, a Series, "
        "an AnnData or a list of strings."
    )
