"""The rows' batches: the values of one kept field, as names and codes."""

import operator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from .._matrix.row_values import RowValues, is_long, make_values, over_parts
from .._runtime.run import scratch_folder
from .._runtime.stage import Reduction, run_stage
from .._storage.arrays import ChunkedArray
from .._storage.state import fingerprint
from .._types import Array
from .fields import KeptField, KeptFields
from .names import comparable

_CHUNKS_PER_TASK = 8
_BYTES_PER_ROW = 200


def _factorized(fields: KeptFields, rows: slice) -> tuple[Array, list[str | None]]:
    """Return codes and names for some rows. Names are strings, so that 1 is "1" in any input."""
    codes, values = pd.factorize(fields.table(rows).iloc[:, 0])
    names = [name if name.strip() else None for name in comparable(values)]
    return codes, names + [None] * bool((codes < 0).any())


def _names_in(fields: KeptFields, rows: slice) -> set[str | None]:
    return set(_factorized(fields, rows)[1])


def _codes_in(fields: KeptFields, rows: slice, names: list[str | None]) -> Array:
    codes, own = _factorized(fields, rows)
    places = {name: place for place, name in enumerate(names)}
    return np.array([places[name] for name in own], np.int32)[codes]


def _write_codes(
    fields: KeptFields, rows: slice, names: list[str | None], target: ChunkedArray, start: int
) -> None:
    target.write_rows(start, _codes_in(fields, rows, names))


def _in_order(names: set[str | None]) -> list[str | None]:
    return sorted(names, key=lambda name: (name is None, name))


def batch_codes(fields: KeptFields, n_rows: int) -> tuple[Array, RowValues]:
    """Return the batches' sorted names, with None last for missing values, and each row's code."""
    assert fields.batch is not None
    fields = replace(fields, columns={fields.batch: fields.columns[fields.batch]})
    if not is_long(n_rows):
        names = _in_order(_names_in(fields, slice(None)))
        return np.array(names, object), _codes_in(fields, slice(None), names)
    codes = make_values(scratch_folder(), n_rows, "int32")
    step = _CHUNKS_PER_TASK * codes.chunks[0]

    def share(start: int) -> tuple[KeptFields, slice]:
        rows = slice(start, start + step)
        if fields.chosen is None:
            return fields, rows
        return replace(fields, chosen=fields.chosen[rows]), slice(None)  # a task gets only its own

    shares = {start: share(start) for start in range(0, n_rows, step)}
    job = Reduction([partial(_names_in, *each) for each in shares.values()], set.union)
    names = _in_order(run_stage(None, [job], _BYTES_PER_ROW * step)[0])
    tasks = [partial(_write_codes, *each, names, codes, start) for start, each in shares.items()]
    run_stage(None, tasks, _BYTES_PER_ROW * step)
    return np.array(names, object), codes


def _digest(_first: int, codes: Array) -> str:
    return fingerprint(codes)


def batch_digest(fields: KeptFields, n_rows: int) -> str:
    """Return a digest that changes when any row's batch does."""
    names, codes = batch_codes(fields, n_rows)
    return fingerprint([names, over_parts(_digest, operator.add, codes)])


def as_one_batch(fields: KeptFields | None, n_rows: int, field: str, name: str) -> KeptFields:
    """Return the fields with one more, which puts all the rows in the batch of this name."""
    fields = fields or KeptFields({})
    n_stored = n_rows if fields.chosen is None else int(fields.chosen.max()) + 1
    values = KeptField(np.zeros(n_stored, np.int8), categories=np.array([name], object))
    return replace(fields, columns=fields.columns | {field: values}, batch=field)
