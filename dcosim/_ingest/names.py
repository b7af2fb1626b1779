"""Names of rows and columns: making them, finding them, and matching them up."""

import difflib
from typing import Any

import numpy as np
import pandas as pd

from .._storage.arrays import ChunkedArray
from .._types import Array
from ..errors import InputError

#: Names in memory, or still in their store: ten million strings are a gigabyte in Python.
Names = Array | ChunkedArray


def as_names(values: Any) -> Array:
    """Numbers stay numbers; anything else becomes strings."""
    index = pd.Index(values, tupleize_cols=False).infer_objects()
    if index.dtype.kind in "iuf" and not index.hasnans:
        return np.array(index.to_numpy().tolist())
    return np.array([str(name) for name in index], dtype=object)


def as_labels(values: Any) -> Array | None:
    """Classes as names, with None where one is missing; or None if they all are."""
    codes, classes = pd.factorize(pd.Series(values))
    return decode_labels(codes, as_names(np.asarray(classes))) if len(classes) else None


def decode_labels(codes: Array, classes: Array) -> Array:
    if (codes < 0).any():
        classes = np.append(classes.astype(object), np.array([None]))
    return classes[codes]


def are_positions(names: Array | None) -> bool:
    """Whether the names are 0, 1, 2, … in some order."""
    if names is None or names.dtype.kind not in "iu":
        return False
    return np.array_equal(np.sort(names), np.arange(len(names)))


def _unknown(name: Any, names: Array, what: str) -> InputError:
    close = difflib.get_close_matches(str(name), [str(each) for each in names[:200_000]], 3)
    advice = f"Did you mean {' or '.join(map(repr, close))}?" if close else "Check the spelling."
    if names.dtype.kind in "iu":
        advice = "The names are whole numbers here, so give positions as a slice or a mask."
    return InputError(f"There is no {what} named {name!r}. {advice}")


def find_names(which: Any, names: Names | None, size: int, what: str) -> Array:
    """Positions from a slice, a mask, names or numbers.

    Whole numbers are names where the names are whole numbers, and positions otherwise.
    A name that is repeated gives all its positions.
    """
    if isinstance(which, slice):
        return np.arange(size)[which]
    wanted = pd.Index([which] if np.isscalar(which) else list(which)).infer_objects()
    if wanted.dtype.kind == "b":
        if len(wanted) != size:
            raise InputError(f"The mask has {len(wanted):,} values for {size:,} {what}s.")
        return np.flatnonzero(wanted)
    numbered = names is not None and str(names.dtype).startswith(("int", "uint"))
    if (wanted.dtype.kind in "iu" and not numbered) or not len(wanted):
        positions = wanted.to_numpy(np.int64)
        if len(outside := positions[(positions < -size) | (positions >= size)]):
            raise InputError(f"There is no {what} {outside[0]}: they run from 0 to {size - 1}.")
        return positions % size
    known = np.arange(size) if names is None else names[:]
    positions, missing = pd.Index(known).get_indexer_non_unique(wanted)
    if len(missing):
        raise _unknown(wanted.tolist()[missing[0]], known, what)
    return positions


def in_order_of(names: Names | None, matrix: Any, name: str) -> Any:
    """Put a square DataFrame's rows and columns in the order of `names`. Leave all else alone."""
    if names is None or not isinstance(matrix, pd.DataFrame):
        return matrix
    known = names[:]
    if not are_positions(known) and matrix.index.equals(pd.RangeIndex(len(matrix))):
        return matrix
    rows, columns = (match_names(known, side.to_numpy()) for side in matrix.axes)
    if len(absent := known[(rows < 0) | (columns < 0)]):
        raise InputError(f"{name} has no row and column named {absent[0]!r}. Add them.")
    return matrix.to_numpy()[np.ix_(rows, columns)]


def match_names(names: Array, known: Array) -> Array:
    """Each name's position among the known ones, or -1. Repeats are matched in turn."""

    def numbered(values: Array) -> pd.MultiIndex:
        series = pd.Series(values).astype(str)
        return pd.MultiIndex.from_arrays([series, series.groupby(series).cumcount()])

    return numbered(known).get_indexer(numbered(names))
