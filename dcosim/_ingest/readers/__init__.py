"""One small reader for each kind of source."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from ...errors import InputError
from ..dataset import Dataset
from ..sources import ReadOptions, Source
from . import frames, objects
from .formats import FORMATS, read_paths

__all__ = ["FORMATS", "is_plain_matrix", "open_source"]


def _comes_from(data: Any, *modules: str) -> bool:
    """Tells an object's library without importing it."""
    homes = (f"{kind.__module__}." for kind in type(data).__mro__)
    return any(home.startswith(tuple(f"{module}." for module in modules)) for home in homes)


def _starts_with(items: Iterable[Any], kind: Any) -> bool:
    present = (item for item in items if pd.isna(item) is not True)
    return isinstance(next(present, None), kind)


def is_plain_matrix(data: Any) -> bool:
    """Whether this is a matrix of numbers in memory, rather than text, a file or a lazy object."""
    if isinstance(data, pd.DataFrame):
        return all(frames.holds_numbers(data, *column) for column in enumerate(data.dtypes))
    if isinstance(data, list | tuple | pd.Series | pd.Index) or (
        isinstance(data, np.ndarray) and data.ndim == 1
    ):
        is_blank = len(data) > 0 and all(item is None for item in data)
        return not (is_blank or _starts_with(data, str | bytes | os.PathLike))
    if isinstance(data, str) or _comes_from(data, "dask", "anndata", "pyarrow", "zarr"):
        return False
    return scipy.sparse.issparse(data) or hasattr(data, "__array__")


def open_source(source: Any, options: ReadOptions) -> Source:
    """Look at a source just enough to know its kind and its parts."""
    if isinstance(source, str | os.PathLike):
        return read_paths([source], options)
    if isinstance(source, list | tuple) and _starts_with(source, os.PathLike):
        return read_paths(source, options)
    if isinstance(source, Dataset):
        return objects.read_dataset(source)
    if _comes_from(source, "anndata"):
        from .annotated import read_object

        return read_object(source, options)
    if _comes_from(source, "zarr") and hasattr(source, "chunks"):
        import dask.array

        source = dask.array.from_zarr(source)
    if _comes_from(source, "dask.array"):
        return objects.read_dask_array(source)
    if _comes_from(source, "dask.dataframe"):
        return frames.read_dask_frame(source, options)
    if _comes_from(source, "pyarrow", "polars") and hasattr(source, "to_pandas"):
        source = source.to_pandas()
    if isinstance(source, pd.DataFrame):
        return frames.read_frame(source, options)
    if is_plain_matrix(source):
        return objects.read_matrix(source)
    if isinstance(source, pd.Series):
        return frames.read_frame(source, options)
    # A set has no order, and a dict would give its keys.
    is_unfit = isinstance(source, Mapping | set | frozenset | bytes)
    if isinstance(source, Iterable) and not is_unfit:
        return objects.read_strings(source)
    raise InputError(
        f"A {type(source).__name__} cannot be read. Give a path, a matrix, a DataFrame, a Series, "
        "an AnnData or a list of strings."
    )
