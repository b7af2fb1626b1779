"""The files of names and labels that lie beside a matrix, one to a line."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ..._types import Array
from ...errors import InputError
from ..names import as_labels
from ..sources import Source
from .files import File
from .identity import depending_on
from .values import as_typed


def read_list(file: File, count: int | None = None) -> Array:
    """Return a file's lines, less spare blank ones at the end."""
    lines = [line for _, line in file.lines()]
    while len(lines) > (count or 0) and not lines[-1].strip():
        lines.pop()
    return np.array([line.strip() for line in lines], dtype=object)


def read_matching(file: File, count: int, what: str) -> Array:
    names = read_list(file, count)
    if len(names) != count:
        raise InputError(
            f"{file} has {len(names):,} lines, but its matrix has {count:,} {what}. "
            "Check that the files belong together and that none is cut off."
        )
    return names


def typed_labels(lines: Array) -> Array | None:
    return as_labels(
        as_typed(pa.array(lines, pa.large_string())).to_pandas(integer_object_nulls=True)
    )


def _labels(source: Source, file: File) -> dict[str, Any]:
    n_rows, n_columns = source.shape or (None, None)
    if source.column_names is not None:
        n_columns = len(source.column_names)
    lines = read_list(file)
    # A table of genes × samples has its classes on the columns, which transpose makes rows.
    if len(lines) == n_columns != n_rows:
        return {"column_labels": typed_labels(lines)}
    return {
        "labels": typed_labels(lines if n_rows is None else read_matching(file, n_rows, "rows"))
    }


def with_companions(source: Source, file: File) -> Source:
    """Add what NAME.labels.txt, NAME.terms.txt and NAME.rows.txt, or CLUTO's files, hold."""
    stem = file.name.removesuffix(file.name[len(file.name) - len(file.suffix) :])
    labels = file.beside(f"{stem}.labels.txt", f"{file.name}.rclass", f"{stem}.rclass")
    terms = file.beside(f"{stem}.terms.txt", f"{file.name}.clabel", f"{stem}.clabel")
    rows = file.beside(f"{stem}.rows.txt", f"{file.name}.rlabel", f"{stem}.rlabel")
    found: dict[str, Any] = {}
    for axis, (what, names) in enumerate((("row", rows), ("column", terms))):
        if names and source.shape:
            found[f"{what}_names"] = read_matching(names, source.shape[axis], f"{what}s")
        elif names:
            found[f"{what}_names"] = read_list(names)
    source = replace(source, **found)
    if labels:
        source = replace(source, **_labels(source, labels))
    return depending_on(source, labels, terms, rows)
