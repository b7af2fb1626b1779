"""A value for each row, such as its label. Those of a long matrix stay in the store."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._runtime import settings
from .._runtime.run import scratch_folder
from .._runtime.stage import Reduction, run_stage
from .._storage.arrays import ChunkedArray
from .._storage.folders import Folder
from .._types import Array

#: `values[:]` is an array in either case.
RowValues = Array | ChunkedArray
#: In units of `block_size` rows: one task's chunk, and the most that the driver holds.
_CHUNK, _LONG = 16, 1_024
_CHUNKS_PER_PART = 64


def is_long(n_rows: int) -> bool:
    return n_rows > _LONG * settings.block_size()


def rows_held(n_rows: int) -> int:
    """Return the number of rows to charge to the driver's memory in a plan."""
    return min(n_rows, _LONG * settings.block_size()) + n_rows // 64


def make_values(folder: Folder, n_rows: int, dtype: str) -> ChunkedArray:
    return ChunkedArray.create(folder, (n_rows,), dtype, (_CHUNK * settings.block_size(),))


def stored_if_long(values: Array, folder: Folder) -> RowValues:
    if not is_long(len(values)):
        return values
    stored = make_values(folder, len(values), values.dtype.name)
    stored.write_rows(0, values)
    return stored


def _read(values: ChunkedArray, start: int, stop: int) -> Array:
    return values[start:stop]


def window(values: RowValues, start: int, stop: int) -> Callable[[], Array]:
    """Return a function that reads values[start:stop], and pickles without the rest."""
    if isinstance(values, ChunkedArray):
        return partial(_read, values, start, stop)
    return partial(np.asarray, values[start:stop])


def _on_part(function: Callable[..., Any], start: int, stop: int, *arrays: RowValues) -> Any:
    return function(start, *(array[start:stop] for array in arrays))


def over_parts(
    function: Callable[..., Any], merge: Callable[[Any, Any], Any], *arrays: RowValues
) -> Any:
    """Return function(first row, *values) of all the rows, merged from parts if they are stored."""
    if not isinstance(arrays[0], ChunkedArray):
        return function(0, *arrays)
    step = _CHUNKS_PER_PART * arrays[0].chunks[0]
    tasks = [
        partial(_on_part, function, at, at + step, *arrays) for at in range(0, len(arrays[0]), step)
    ]
    return run_stage(None, [Reduction(tasks, merge)], 64 * step)[0]


def _count(n_clusters: int, _first: int, labels: Array) -> Array:
    return np.bincount(labels + 1, minlength=n_clusters + 1)[1:]


def sizes_of(labels: RowValues, n_clusters: int) -> Array:
    """Return the number of rows with each label. Those with -1 are left out."""
    return over_parts(partial(_count, n_clusters), np.add, labels)


def _renumber(numbers: Array, target: ChunkedArray | None, first: int, old: Array) -> Array | None:
    if target is None:
        return numbers[old]
    target.write_rows(first, numbers[old])
    return None


def _nothing(*_: None) -> None:
    return None


def renumbered(labels: RowValues, numbers: Array, folder: Folder | None = None) -> RowValues:
    """Return numbers[labels], where -1 stays. Stored ones go to the folder, or to scratch."""
    target = None
    if isinstance(labels, ChunkedArray):
        target = make_values(folder or scratch_folder(), len(labels), "int32")
    change = partial(_renumber, np.append(numbers, -1).astype(np.int32), target)
    found = over_parts(change, _nothing, labels)
    return found if target is None else target


class ReadWhenAsked:
    """An attribute that may be set to stored values, and reads them when it is first used."""

    def __init__(self, is_optional: bool = False) -> None:
        self._is_optional = is_optional

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, holder: Any, owner: type) -> Any:
        if holder is None:
            return self
        if self._name not in vars(holder):
            if self._is_optional:
                return None
            raise AttributeError(f"{owner.__name__!r} object has no attribute {self._name!r}")
        if isinstance(values := vars(holder)[self._name], ChunkedArray):
            values = vars(holder)[self._name] = values[:]
        return values

    def __set__(self, holder: Any, values: RowValues | None) -> None:
        vars(holder)[self._name] = values

    def __delete__(self, holder: Any) -> None:
        del vars(holder)[self._name]
