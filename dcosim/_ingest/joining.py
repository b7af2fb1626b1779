"""Datasets over the same columns, end to end. Nothing is copied."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from .._matrix.matrix import BlockMatrix
from .._matrix.profile import Lengths
from .._matrix.rows import Rows, stack
from .._storage.csr import offsets_of
from .._storage.state import fingerprint, stored
from .._types import Array, Sparse
from .dataset import Dataset
from .fields import KeptFields
from .names import as_labels, as_names
from .texts import KeptTexts


@dataclass(frozen=True, eq=False)
class _JoinedRows(Rows):
    parts: list[Rows]
    n_columns: int

    @property
    def shape(self) -> tuple[int, int]:
        return sum(part.shape[0] for part in self.parts), self.n_columns

    def window(self, start: int, stop: int) -> Rows:
        borders = pairwise(offsets_of([part.shape[0] for part in self.parts]).tolist())
        parts = [
            part.window(max(start, low) - low, min(stop, high) - low)
            for part, (low, high) in zip(self.parts, borders, strict=True)
            if low < stop and high > start
        ]
        return replace(self, parts=parts)

    def read(self) -> Sparse:
        return stack([part.read() for part in self.parts], self.n_columns)

    def for_workers(self, client: Any) -> Rows:
        return replace(self, parts=[part.for_workers(client) for part in self.parts])


@stored("joined")
@dataclass(frozen=True, eq=False)
class Joined:
    """Names, or the values of a field, in parts."""

    #: Each is names, or `KeptFields` with one field, or None where the values are missing.
    parts: list[Any]
    sizes: list[int]

    @classmethod
    def of(cls, parts: Sequence[Any], sizes: Sequence[int]) -> "Joined":
        flat = [
            each if isinstance(each, Joined) else cls([each], [size])
            for each, size in zip(parts, sizes, strict=True)
        ]
        return cls([p for each in flat for p in each.parts], [n for e in flat for n in e.sizes])

    def __len__(self) -> int:
        return sum(self.sizes)

    @cached_property
    def _harmonise(self) -> Callable[[pd.Series], pd.Series]:
        """What gives the parts one type. All of them decide, so that any rows read alike."""
        types = [_values(part, np.zeros(1, int)).dtype for part in self.parts if part is not None]
        kinds = {each.kind for each in types}
        if len(set(types)) <= 1 or kinds <= set("iuf"):
            return lambda values: values
        if kinds == {"M"}:
            is_one_zone = len({str(getattr(each, "tz", None)) for each in types}) == 1
            return lambda values: values if is_one_zone else values.dt.tz_localize(None)
        return lambda values: values.astype(object).map(str, na_action="ignore")

    def __getstate__(self) -> dict[str, Any]:
        return {"parts": self.parts, "sizes": self.sizes}

    def read(self, rows: slice | Array) -> Any:
        wanted = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        offsets, found = offsets_of(self.sizes), []
        homes = np.searchsorted(offsets, wanted, "right") - 1
        for home in np.unique(homes):
            if (part := self.parts[home]) is not None:
                places = np.flatnonzero(homes == home)
                values = _values(part, wanted[places] - offsets[home])
                found.append(self._harmonise(values).set_axis(places))
        whole = pd.concat(found) if found else pd.Series([], dtype=object)
        if len(whole) < len(wanted) and whole.dtype.kind in "iub":
            whole = whole.convert_dtypes()
        return whole.reindex(range(len(wanted))).array

    def __getitem__(self, rows: slice | Array) -> Array:
        return as_names(self.read(rows))


def _values(part: Any, rows: Array) -> pd.Series:
    if isinstance(part, KeptFields):
        return part.take(rows).table().iloc[:, 0]
    return pd.Series(part[rows])


def join_row_names(names: Sequence[Any], sizes: Sequence[int]) -> Any:
    """Return the names of all the rows. Those with none keep their number among all."""
    if all(each is None for each in names):
        return None
    offsets = offsets_of(list(sizes))
    numbers = map(np.arange, offsets, offsets[1:])
    return Joined.of(
        [n if own is None else own for own, n in zip(names, numbers, strict=True)], sizes
    )


def join_fields(tables: Sequence[KeptFields | None], sizes: Sequence[int]) -> KeptFields | None:
    """Return the fields of all the rows. The fields of dates are one, under the first's name."""
    time = next((table.time for table in tables if table and table.time), None)
    parts: dict[str, list[Any]] = {}
    for number, table in enumerate(tables):
        for name, field in table.columns.items() if table else ():
            assert table is not None
            part = field if isinstance(field, Joined) else replace(table, columns={name: field})
            # A field with no values has no type of its own to set against the others'.
            if number and table.column(name).isna().all():
                continue
            home = time if time and name == table.time else name
            parts.setdefault(home, [None] * len(tables))[number] = part
    columns: dict[str, Any] = {name: Joined.of(own, sizes) for name, own in parts.items()}
    return KeptFields(columns, time) if columns else None


def _join_matrices(matrices: Sequence[BlockMatrix]) -> BlockMatrix:
    return BlockMatrix(
        _JoinedRows([each.rows for each in matrices], matrices[0].shape[1]),
        Lengths.of(np.concatenate([each.length_bounds for each in matrices])),
        partial(_fingerprint_of_all, matrices),
    )


def _fingerprint_of_all(matrices: Sequence[BlockMatrix]) -> str:
    return fingerprint([each.fingerprint for each in matrices])


def _join_texts(texts: Sequence[KeptTexts]) -> KeptTexts:
    sizes = [size for each in texts for size in each.sizes]
    offsets = offsets_of([sum(each.sizes) for each in texts])
    chosen = [
        np.arange(low, high) if each.chosen is None else low + each.chosen
        for each, (low, high) in zip(texts, pairwise(offsets), strict=True)
    ]
    return KeptTexts([part for each in texts for part in each.parts], sizes, np.concatenate(chosen))


def join_datasets(parts: Sequence[Dataset]) -> Dataset:
    """Return the rows of all. Only if all have vectors, texts or snippets does the result."""
    if len(parts) == 1:
        return parts[0]
    sizes = [part.shape[0] for part in parts]

    def joined(name: str, join: Any) -> Any:
        values = [getattr(part, name) for part in parts]
        return None if any(each is None for each in values) else join(values)

    labels = [part.labels for part in parts]
    has_labels = any(each is not None for each in labels)
    return replace(
        parts[0],
        matrix=joined("matrix", _join_matrices),
        vectors=joined("vectors", _join_matrices),
        texts=joined("texts", _join_texts),
        snippets=joined("snippets", partial(Joined.of, sizes=sizes)),
        row_names=join_row_names([part.row_names for part in parts], sizes),
        fields=join_fields([part.fields for part in parts], sizes),
        labels=as_labels(Joined.of(labels, sizes).read(slice(None))) if has_labels else None,
    )
