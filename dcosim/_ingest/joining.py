"""Datasets over the same columns, end to end. Nothing is copied."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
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
    #: Values that came later: each is some rows' numbers, and a part that takes their place.
    patches: list[tuple[Array, Any]] = field(default_factory=list)

    @classmethod
    def of(cls, parts: Sequence[Any], sizes: Sequence[int]) -> "Joined":
        whole = cls([], [])
        for part, size in zip(parts, sizes, strict=True):
            own = part if isinstance(part, Joined) else cls([part], [size])
            patches = [(len(whole) + rows, values) for rows, values in own.patches]
            whole = cls(whole.parts + own.parts, whole.sizes + own.sizes, whole.patches + patches)
        return whole

    def __len__(self) -> int:
        return sum(self.sizes)

    @cached_property
    def _harmonise(self) -> Callable[[pd.Series], pd.Series]:
        """A function that casts values to the type common to all parts, whichever are read."""
        parts = [*self.parts, *(part for _, part in self.patches)]
        firsts = [_values(part, np.zeros(1, int)) for part in parts if part is not None]
        kinds = {each.dtype.kind for each in firsts}
        if kinds == {"M"} and len({str(each.dt.tz) for each in firsts}) > 1:
            return lambda values: values.dt.tz_localize(None)
        if len({each.dtype for each in firsts}) > 1 and kinds != {"M"} and kinds - set("iuf"):
            return lambda values: values.astype(object).map(str, na_action="ignore")
        common = pd.concat(firsts) if firsts else pd.Series([], dtype=object)
        if len(firsts) < len(parts) and common.dtype.kind in "iub":
            common = common.convert_dtypes()
        return lambda values: values.astype(common.dtype)

    def __getstate__(self) -> dict[str, Any]:
        return {"parts": self.parts, "sizes": self.sizes, "patches": self.patches}

    def read(self, rows: slice | Array) -> Any:
        wanted = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        offsets = offsets_of(self.sizes)
        homes = np.searchsorted(offsets, wanted, "right") - 1
        inner = wanted - offsets[homes]
        for number, (patched, _) in enumerate(self.patches, len(self.parts)):
            places = pd.Index(patched).get_indexer(wanted)
            homes, inner = np.where(places < 0, homes, number), np.where(places < 0, inner, places)
        parts, found = [*self.parts, *(part for _, part in self.patches)], []
        for home in np.unique(homes):
            if parts[home] is not None:
                places = np.flatnonzero(homes == home)
                found.append(self._harmonise(_values(parts[home], inner[places])).set_axis(places))
        typed = (_values(part, np.zeros(1, int))[:0] for part in parts if part is not None)
        whole = pd.concat(found or [self._harmonise(next(typed, pd.Series([], dtype=object)))])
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


def _as_part(table: KeptFields, name: str) -> Any:
    """Return a field as a part of a `Joined`. With no values it has no type, and is None."""
    if isinstance(values := table.columns[name], Joined):
        return values
    return None if table.column(name).isna().all() else replace(table, columns={name: values})


def join_fields(tables: Sequence[KeptFields | None], sizes: Sequence[int]) -> KeptFields | None:
    """Return the fields of all the rows. The fields of dates are one, under the first's name."""
    time = next((table.time for table in tables if table and table.time), None)
    parts: dict[str, list[Any]] = {}
    for number, table in enumerate(tables):
        for name in table.columns if table else ():
            assert table is not None
            home = time if time and name == table.time else name
            parts.setdefault(home, [None] * len(tables))[number] = _as_part(table, name)
    columns: dict[str, Any] = {name: Joined.of(own, sizes) for name, own in parts.items()}
    batch = next((table.batch for table in tables if table and table.batch), None)
    return KeptFields(columns, time, batch=batch) if columns else None


def refresh_fields(
    fields: KeptFields | None, n_rows: int, rows: Array, later: KeptFields
) -> tuple[KeptFields | None, int]:
    """Return the fields with the `later` values of these rows, and how many rows that changes.

    A later value that is missing changes nothing. A row stays in the batch that it was summed in.
    """
    whole = join_fields([fields], [n_rows]) or KeptFields({})
    columns: dict[str, Any] = dict(whole.columns)
    time, is_changed = whole.time or later.time, np.zeros(len(rows), bool)
    for name in (each for each in later.columns if each != whole.batch):
        home = time if time and name == later.time else name
        old, part = columns.get(home, Joined([None], [n_rows])), _as_part(later, name)
        # Side by side in one type, so that 4 equals 4.0.
        both = Joined.of([old, part], [n_rows, len(rows)])
        both = pd.Series(both.read(np.append(rows, n_rows + np.arange(len(rows)))))
        before, after = pd.factorize(both)[0].reshape(2, -1)
        if len(places := np.flatnonzero((after >= 0) & (after != before))):
            patch = rows[places], part.take(places).held()
            columns[home] = replace(old, patches=[*old.patches, patch])
            is_changed[places] = True
    fresh = replace(whole, columns=columns, time=time)
    return (fresh if is_changed.any() else fields), int(is_changed.sum())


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
