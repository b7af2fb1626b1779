"""Which fields of a table hold what, and the batches that they make. Shared by all tables."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._storage.state import fingerprint
from ..._types import Array
from ...errors import InputError
from ..names import as_names
from ..pieces import as_arrow, as_text
from ..sources import Batch, Entries, MatrixRows, ReadOptions, Texts
from .values import Place, as_numbers, first_true, shown

#: With more fields than this, numbers under "row" and "column" are counts of those words.
_LONG_TABLE_WIDTH = 5
_KEY_NAME = re.compile(
    r"(?i:(.*[\W_])?id|name|index|doc|document|gene|sample|cell|barcode|row|user|customer|item"
    r"|product|movie|term|word|feature|col|column|source|target)(?i:s|id)?|.*[a-z]I[dD]"
)


def folded(name: Any) -> str:
    return str(name).strip().casefold()


def is_key_name(name: Any) -> bool:
    """Whether a field of this name is likely to say which, rather than how many."""
    return _KEY_NAME.fullmatch(str(name).strip()[:100]) is not None


def text_fields(options: ReadOptions) -> list[Any]:
    text = options.text
    return [] if text is None else [text] if isinstance(text, str | int) else list(text)


@dataclass(frozen=True)
class Header:
    """The names of a table's fields."""

    where: str
    names: Sequence[Any]
    is_numeric: Callable[[int], bool]
    #: The field that names the rows, unless one is called id: a DataFrame's index, say.
    index: int | None = None

    def listing(self) -> str:
        return ", ".join(map(shown_name, self.names[:12])) + ", …" * (len(self.names) > 12)

    def matches(self, name: Any) -> list[int]:
        """The fields of exactly this name, or failing that, of this name in any case."""
        exact = [i for i, each in enumerate(self.names) if each == name]
        return exact or [i for i, each in enumerate(self.names) if folded(each) == folded(name)]

    def find(self, option: str, given: Any, *defaults: str) -> int | None:
        wanted = defaults if given is None else [given]
        found = next(filter(None, map(self.matches, wanted)), [])
        if len(found) > 1:
            raise InputError(
                f"{self.where} has {len(found)} fields named {self.names[found[0]]!r}, so "
                f"{option} could be any of them. Rename all but one."
            )
        if given is not None and not found:
            raise InputError(
                f"{self.where} has no field {given!r}. Set {option} to one of {self.listing()}."
            )
        return found[0] if found else None


def shown_name(name: Any) -> str:
    return shown(name) if name != "" else "''"


@dataclass(frozen=True)
class Records:
    """A run of a table's records. A format overrides what it can do better."""

    column: Callable[[int], Any]
    place: Place

    def names(self, field: int) -> pa.Array:
        return as_arrow(self.column(field))

    def numbers(self, fields: Sequence[int]) -> Any:
        columns = [as_numbers(as_arrow(self.column(field)), self.place) for field in fields]
        return np.column_stack(columns)


@dataclass(frozen=True)
class Fields:
    """Fields by position: those of text, of a long table, or of a dense one."""

    kind: Literal["text", "rows", "entries"]
    #: The texts, the value of a long table (if it has one), or the columns of a dense table.
    content: Sequence[int]
    id: int | None = None
    label: int | None = None
    keys: Sequence[int] = ()

    @property
    def used(self) -> list[int]:
        return sorted({*self.content, *self.keys, self.id, self.label} - {None})  # type: ignore[arg-type]

    def column_names(self, header: Header) -> Array | None:
        names = [header.names[field] for field in self.content]
        return as_names(names) if self.kind == "rows" and names != [*range(len(names))] else None

    def batch(self, records: Records) -> Batch:
        if self.kind == "entries":
            rows, columns = (_keys(records, field) for field in self.keys)
            values = records.numbers(self.content)[:, 0] if self.content else np.ones(len(rows))
            return Entries(rows, columns, values)
        notes = [None if field is None else records.names(field) for field in (self.id, self.label)]
        if self.kind == "rows":
            return MatrixRows(records.numbers(self.content), *notes)
        texts = [as_text(records.column(field), records.place) for field in self.content]
        return Texts(pc.binary_join_element_wise(*texts, pa.scalar("\n", texts[0].type)), *notes)


def _keys(records: Records, field: int) -> pa.Array:
    keys = records.names(field)
    if (bad := first_true(keys.is_null(nan_is_null=True))) is not None:
        raise InputError(
            f"{records.place(bad)}: an entry lacks its row or column. Fill it in, or remove it."
        )
    return keys


def _long_fields(header: Header, options: ReadOptions) -> Fields | None:
    asked = (options.row, options.column, options.value) != (None, None, None)
    if not asked and (options.text is not None or not header.matches("row")):
        return None
    row = header.find("row", options.row, "row")
    column = header.find("column", options.column, "column", "col")
    if row is None or column is None:
        if asked:
            raise InputError(
                f"{header.where}: a long table needs both row and column. "
                f"Choose them from {header.listing()}."
            )
        return None
    if row == column:
        raise InputError(f"{header.where}: row and column name the same field. Choose two.")
    is_wide = len(header.names) > _LONG_TABLE_WIDTH
    if not asked and is_wide and header.is_numeric(row) and header.is_numeric(column):
        return None
    value = header.find("value", options.value, "value")
    others = [i for i in range(len(header.names)) if i not in (row, column, header.index)]
    if value is None and not asked and others:
        raise InputError(
            f"{header.where} is a long table with no field 'value'. Set value to one of "
            f"{header.listing()}; or set only row and column, to count each line as 1."
        )
    return Fields("entries", [] if value is None else [value], keys=(row, column))


def _text_fields(header: Header, options: ReadOptions) -> Fields | None:
    given = text_fields(options)
    if not given and all(header.is_numeric(field) for field in header.matches("text")):
        return None
    texts: list[Any] = [header.find("text", name, "text") for name in given or [None]]
    names = header.find("id", options.id, "id")
    label = header.find("label", options.label, "label")
    return Fields("text", texts, header.index if names is None else names, label)


def _dense_fields(header: Header, options: ReadOptions) -> Fields:
    width = len(header.names)

    def note(option: str, given: Any, usual: tuple[int, ...]) -> int | None:
        if given is not None:
            return header.find(option, given)
        # Counts of the words "id" and "label" lie somewhere among the other counts.
        found = (i for i in header.matches(option) if i in usual or not header.is_numeric(i))
        return next(found, None)

    label = note("label", options.label, (0, 1, width - 1))
    names = note("id", options.id, (0,) if header.index is None else ())
    names = header.index if names is None else names
    if names is None:
        worded = (i for i in range(width) if i != label and not header.is_numeric(i))
        names = next((i for i in worded if i == 0 or is_key_name(header.names[i])), None)
    content = [field for field in range(width) if field not in (names, label, header.index)]
    if not content or not all(map(header.is_numeric, content)):
        wordy = [header.names[field] for field in content if not header.is_numeric(field)]
        cause = f"{shown_name(wordy[0])} does not hold numbers" if wordy else "it has no numbers"
        raise InputError(
            f"{header.where} has no field named 'text', and {cause}. Its fields are "
            f"{header.listing()}. Name the documents with text (--text), a long table's fields "
            "with row, column and value, or a dense table's with id and label."
        )
    return Fields("rows", content, names, label)


def choose_fields(header: Header, options: ReadOptions) -> Fields:
    if options.format == "dense":
        return _dense_fields(header, options)
    if fields := _long_fields(header, options) or _text_fields(header, options):
        return fields
    fields = _dense_fields(header, options)
    keys = [name for i, name in enumerate(header.names[:3]) if i != fields.label and name != ""][:2]
    is_narrow = len(header.names) <= _LONG_TABLE_WIDTH and options.id is None
    if is_narrow and len(keys) == 2 and all(map(is_key_name, keys)):
        raise long_or_dense(header)
    return fields


def long_or_dense(header: Header) -> InputError:
    return InputError(
        f"{header.where} could be a long table or a dense one. If it is long, set row, column and "
        f"value (--row, --column, --value) from {header.listing()}; if not, give format='dense'."
    )


def outline(header: Header, fields: Fields) -> str:
    """What the parts of one table must agree on, in a form that pickles small."""
    names = [str(header.names[field]) for field in fields.content if fields.kind == "rows"]
    return fingerprint([fields.kind, len(fields.content), names])


def check_alike(header: Header, fields: Fields, first: str) -> None:
    if outline(header, fields) != first:
        raise InputError(
            f"{header.where} has other fields than the first file: {header.listing()}. "
            "Give all files the same fields, or narrow the glob."
        )
