"""From the records of any table to batches, and from files of tables to a source."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype

from ..._storage.state import fingerprint
from ..._types import Array
from ...errors import InputError
from ..names import as_names
from ..pieces import as_arrow, as_text
from ..sources import Batch, Entries, MatrixRows, Source, Texts
from ..vectors import lists_as_rows
from .fields import Fields, Header
from .files import File
from .finding import source_of
from .totals import total_columns, without_total_rows
from .values import Place, as_numbers, first_true


def _has_several_zones(values: Any) -> bool:
    if getattr(values, "dtype", None) != np.dtype(object) or infer_dtype(values) != "datetime":
        return False
    return len({str(value.tzinfo) for value in values if pd.notna(value)}) > 1


def with_own_type(values: Any) -> pa.Array:
    """Return values as Arrow, and as strings only if they have no type in common."""
    if _has_several_zones(values):  # Arrow would bring them all to the first one's clock
        values = [None if pd.isna(value) else str(value) for value in values]
    try:
        return values if isinstance(values, pa.Array) else pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError):
        return as_arrow(values)


@dataclass(frozen=True)
class Records:
    """A run of a table's records. A format overrides what it can do better."""

    column: Callable[[int], Any]
    place: Place

    def names(self, field: int) -> pa.Array:
        return as_arrow(self.column(field))

    def texts(self, field: int) -> pa.Array:
        return as_text(self.column(field), self.place)

    def carried(self, field: int) -> pa.Array:
        return with_own_type(self.column(field))

    def numbers(self, fields: Sequence[int]) -> Any:
        columns = [as_numbers(as_arrow(self.column(field)), self.place) for field in fields]
        return np.column_stack(columns)

    def keys(self, field: int) -> pa.Array:
        keys = self.names(field)
        if (bad := first_true(keys.is_null(nan_is_null=True))) is not None:
            raise InputError(
                f"{self.place(bad)}: an entry lacks its row or column. Fill it in, or remove it."
            )
        return keys

    def batch(self, fields: Fields) -> Batch:
        if fields.kind == "entries":
            rows, columns = map(self.keys, fields.keys)
            values = self.numbers(fields.content)[:, 0] if fields.content else np.ones(len(rows))
            return Entries(rows, columns, values)
        names, labels = (None if i is None else self.names(i) for i in (fields.id, fields.label))
        labels = None if labels is None or labels.null_count == len(labels) else labels
        carried = {name: self.carried(field) for name, field in fields.carried.items()}
        table = pa.table(carried) if carried else None
        if fields.is_packed:
            where = f"{self.place(0)} onward"
            vectors = lists_as_rows(self.carried(fields.content[0]), where)
            return MatrixRows(vectors, names, labels, fields=table)
        if fields.kind == "rows":
            return MatrixRows(self.numbers(fields.content), names, labels, fields=table)
        texts, *more = map(self.texts, fields.content)
        if more:
            texts = pc.binary_join_element_wise(texts, *more, pa.scalar("\n", texts.type))
        return Texts(texts, names, labels, table)


@dataclass(frozen=True)
class Table:
    header: Header
    fields: Fields
    #: The file, the share of one, or the DataFrame; and what yields its records.
    data: Any
    records: Callable[[Any], Iterable[Records]]

    @property
    def column_names(self) -> Array | None:
        names = [self.header.names[field] for field in self.fields.content]
        is_named = self.fields.kind == "rows" and names != [*range(len(names))]
        return as_names(names) if is_named and not self.fields.is_packed else None

    @property
    def outline(self) -> str:
        """What the files of one table must agree on, in a form that pickles small."""
        names = [str(self.header.names[i]) for i in self.fields.content]
        return fingerprint([self.fields.kind, names if self.fields.kind == "rows" else len(names)])

    def batches_of(self, data: Any) -> Iterator[Any]:
        return (records.batch(self.fields) for records in self.records(data))

    def batches(self) -> Iterator[Batch]:
        batches = self.batches_of(self.data)
        if self.fields.kind != "rows":
            return batches
        whole = self.data.whole if isinstance(self.data, File) else self.data
        last = self.header.names[self.fields.content[-1]]
        return without_total_rows(batches, partial(self.batches_of, whole), self.header.where, last)

    def totals(self) -> list[int]:
        """Return the columns of a dense table that are sums of the others."""
        names = [self.header.names[i] for i in self.fields.content if self.fields.kind == "rows"]
        return total_columns(names, self.batches_of(self.data), self.header.where)

    def without(self, columns: Sequence[int]) -> "Table":
        content = [field for i, field in enumerate(self.fields.content) if i not in columns]
        return replace(self, fields=replace(self.fields, content=content))


#: Opens a file or a share of one as a table, or gives None if the file has no records.
TableOpener = Callable[[File], Table | None]


def _read(opener: TableOpener, outline: str, totals: list[int], file: File) -> Iterator[Batch]:
    if (table := opener(file)) is None:
        return
    if table.outline != outline:
        raise InputError(
            f"{table.header.where} has other fields than the first file: "
            f"{table.header.listing()}. Give all files the same fields, or narrow the glob."
        )
    yield from table.without(totals).batches()


def first_table(files: Sequence[File], opener: TableOpener) -> Table:
    if (table := next(filter(None, map(opener, files)), None)) is None:
        raise InputError(f"{files[0]} has no rows of data. Check the path, and skip_rows.")
    return table


def table_source(
    first: Table,
    files: Sequence[File],
    opener: TableOpener,
    shares: Callable[[], Iterable[File]],
    **known: Any,
) -> Source:
    """Return files as one table, like the first. `shares` cuts them up when they are read."""
    totals = first.totals()
    read, names = partial(_read, opener, first.outline, totals), first.without(totals).column_names
    parts = [partial(read, file) for file in files]
    source = source_of(first.fields.kind, files, parts, column_names=names, **known)
    return replace(source, finer_parts=lambda: [partial(read, share) for share in shares()])
