"""Names of rows and columns: making them, finding them, and matching them up."""

import contextlib
import difflib
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._storage.arrays import ChunkedArray
from .._types import Array
from ..errors import InputError

#: Names in memory, or still in their store: ten million strings are a gigabyte in Python.
Names = Array | ChunkedArray


def as_names(values: Any) -> Array:
    """Return the values as names: numbers and dates keep their type, and all else is a string."""
    index = pd.Index(values, tupleize_cols=False).infer_objects()
    if isinstance(index, pd.CategoricalIndex):
        index = pd.Index(np.asarray(index))
    if index.inferred_type == "date" or index.dtype.kind == "M":
        return pd.DatetimeIndex(index).to_numpy()
    if index.dtype.kind in "iuf" and not index.hasnans:
        plain = np.asarray(index.to_numpy(getattr(index.dtype, "numpy_dtype", None)))
        widest = np.float64 if plain.dtype.kind == "f" else np.int64
        return plain.astype(np.uint64 if plain.dtype == np.uint64 else widest)
    return np.array([str(name) for name in index], dtype=object)


def index_names(index: pd.Index) -> Array | None:
    """Return the names in an index of pandas, or None if it only counts from 0."""
    return None if index.equals(pd.RangeIndex(len(index))) else as_names(index)


def are_strings(names: Array | None) -> bool:
    return names is not None and pd.api.types.infer_dtype(names[:1]) == "string"


def as_strings(names: pa.Array) -> pa.Array:
    """Return Arrow names as strings. A whole number has no point or exponent."""
    strings = names.cast(pa.large_string())
    if not pa.types.is_floating(names.type):
        return strings
    is_whole = pc.and_(pc.equal(pc.floor(names), names), pc.less(pc.abs(names), 2.0**63))
    wholes = pc.if_else(is_whole, names, 0).cast(pa.int64(), safe=False)
    return pc.if_else(is_whole, wholes.cast(pa.large_string()), strings)


def _spellings(strings: pa.Array) -> pa.Array:
    """Return one spelling for all forms of each name: Unicode's NFC, and 1 for 1.0."""
    spelt = pc.replace_substring_regex(strings, r"^(0|-?[1-9]\d*)\.0+$", r"\1")
    is_wide = pc.invert(pc.string_is_ascii(spelt)).fill_null(False)
    composed = [unicodedata.normalize("NFC", name) for name in spelt.filter(is_wide).to_pylist()]
    return pc.replace_with_mask(spelt, is_wide, pa.array(composed, spelt.type))


def merge_spellings(names: pa.Array, has_numbers: bool) -> tuple[pa.Array, Array]:
    """Merge distinct names that are forms of one. Return the names, and each old one's place.

    A name with one form stays as it is. `has_numbers` says that some were numbers before they
    became strings; they then all become integers, if they can.
    """
    if not pa.types.is_large_string(names.type) and not pa.types.is_string(names.type):
        return names, np.arange(len(names))
    spelt = _spellings(names)
    if not has_numbers and spelt.equals(names):
        return names, np.arange(len(names))
    encoded = spelt.dictionary_encode()
    places, merged = encoded.indices.to_numpy(), encoded.dictionary
    for kind in (pa.int64(), pa.uint64()) if has_numbers else ():
        with contextlib.suppress(pa.ArrowInvalid):
            if (numbers := merged.cast(kind)).cast(merged.type).equals(merged):
                return numbers, places
    _, firsts, forms = np.unique(places, return_index=True, return_counts=True)
    return pc.if_else(forms > 1, merged, names.take(firsts)), places


def comparable(names: Any) -> Array:
    """Return strings that are equal where the names are the same name."""
    plain = as_names(names)
    if plain.dtype.kind in "iuf":
        return as_strings(pa.array(plain)).to_numpy(zero_copy_only=False)
    if not are_strings(plain):
        plain = pd.Index(plain).map(str).str.removesuffix(" 00:00:00")
    texts = [name.encode(errors="replace") for name in plain]
    return _spellings(pa.array(texts, pa.large_string())).to_numpy(zero_copy_only=False)


def merge_classes(codes: Array, classes: Array) -> tuple[Array, Array]:
    """Return the codes and classes, with the forms of one name as one class. -1 is no class."""
    if not are_strings(classes):
        return codes, classes
    texts = pa.array([name.encode(errors="replace") for name in classes], pa.large_string())
    merged, places = merge_spellings(texts, has_numbers=False)
    return np.append(places, -1)[codes], merged.to_numpy(zero_copy_only=False)


def as_labels(values: Any) -> Array | None:
    """Return classes as names, with None where one is missing; or None if they all are."""
    codes, classes = pd.factorize(pd.Series(values))
    return decode_labels(*merge_classes(codes, as_names(classes))) if len(classes) else None


def decode_labels(codes: Array, classes: Array) -> Array:
    if (codes < 0).any():
        classes = np.append(pd.Index(classes).astype(object), np.array([None]))
    return classes[codes]


def are_positions(names: Array | None) -> bool:
    """Return whether the names are 0, 1, 2, … in some order."""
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
    """Return positions from a slice, a mask, names or numbers.

    Whole numbers are names where the names are whole numbers, and positions otherwise.
    A name that is repeated gives all its positions.
    """
    if isinstance(which, slice):
        return np.arange(size)[which]
    given = list(which) if pd.api.types.is_list_like(which) else [which]
    wanted = pd.Index(given, tupleize_cols=False).infer_objects()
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
    if known.dtype.kind == "M" and wanted.dtype.kind == "O":
        with contextlib.suppress(ValueError, TypeError):
            wanted = pd.to_datetime(wanted, format="ISO8601")
    positions, missing = pd.Index(known).get_indexer_non_unique(wanted)
    if len(missing):
        spelt = pd.Index(comparable(known))
        positions, missing = spelt.get_indexer_non_unique(pd.Index(comparable(wanted)))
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
    """Return each name's position among the known ones, or -1. Repeats are matched in turn."""

    def numbered(values: Array) -> pd.MultiIndex:
        series = pd.Series(comparable(values))
        return pd.MultiIndex.from_arrays([series, series.groupby(series).cumcount()])

    return numbered(known).get_indexer(numbered(names))
