"""Which fields of a table hold what. One rule serves every kind of table."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ...errors import InputError
from ..reading import listed
from ..sources import ReadOptions
from .values import shown

#: With more fields than this, numbers under "row" and "column" are counts of those words.
_LONG_TABLE_WIDTH = 5
#: Each kind of table, and the options that it has no use for.
_IGNORED = {
    "text": ("a table of texts", ("decimal",)),
    "rows": ("a dense table", ("text", "row", "column", "value")),
    "entries": ("a long table", ("text", "id", "label")),
}
_KEY_NAME = re.compile(
    r"(?i:(.*[\W_])?id|name|index|doc|document|gene|sample|cell|barcode|row|user|customer|item"
    r"|product|movie|term|word|feature|col|column|source|target)(?i:s|id)?|.*[a-z]I[dD]"
)


def folded(name: Any) -> str:
    return str(name).strip().casefold()


def is_key_name(name: Any) -> bool:
    """Return whether a field's name suggests identifiers rather than counts."""
    return _KEY_NAME.fullmatch(str(name).strip()[:100]) is not None


def named_fields(options: ReadOptions) -> set[str]:
    given = (*listed(options.text), options.id, options.label, options.row, options.column)
    return {folded(name) for name in given if name is not None}


@dataclass(frozen=True)
class Header:
    """The names of a table's fields."""

    where: str
    names: Sequence[Any]
    is_numeric: Callable[[int], bool] = lambda _: False
    #: The field that names the rows, unless one is called id: a DataFrame's index, say.
    index: int | None = None
    #: Fields that are never columns of a matrix, such as those in the names of folders.
    aside: Collection[int] = ()
    #: A guess about the fields that the user should hear of, once.
    doubt: str = ""
    #: Whether a field has a list of numbers in each record.
    is_vector: Callable[[int], bool] = lambda _: False

    def listing(self) -> str:
        return ", ".join(map(shown, self.names[:12])) + ", …" * (len(self.names) > 12)

    def matches(self, name: Any) -> list[int]:
        """Return the fields of exactly this name, or failing that, of this name in any case."""
        exact = [i for i, each in enumerate(self.names) if each == name]
        wanted = folded(name)
        return exact or [i for i, each in enumerate(self.names) if folded(each) == wanted]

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

    def carried(self, options: ReadOptions) -> dict[str, Any]:
        return {name: self.find("time, batch or keep", name) for name in options.carried or ()}


@dataclass(frozen=True)
class Fields:
    """Fields by position: those of text, of a long table, or of a dense one."""

    kind: Literal["text", "rows", "entries"]
    #: The texts, the value of a long table (if it has one), or the columns of a dense table.
    content: Sequence[int]
    id: int | None = None
    label: int | None = None
    keys: Sequence[int] = ()
    carried: dict[str, int] = field(default_factory=dict)
    #: Whether the content is one field, which has each row's numbers as a list.
    is_packed: bool = False

    @property
    def used(self) -> list[int]:
        every = {*self.content, *self.keys, *self.carried.values(), self.id, self.label}
        return sorted(each for each in every if each is not None)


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


def _named_rows(header: Header, options: ReadOptions, fields: Fields) -> Fields:
    names = header.find("id", options.id, "id")
    label = header.find("label", options.label, "label")
    return replace(fields, id=header.index if names is None else names, label=label)


def _text_fields(header: Header, options: ReadOptions) -> Fields | None:
    given = listed(options.text)
    if not given and all(header.is_numeric(i) for i in header.matches("text")):
        return None
    texts: list[Any] = [header.find("text", name, "text") for name in given or [None]]
    return _named_rows(header, options, Fields("text", texts))


def _packed_fields(header: Header, options: ReadOptions, carried: Collection[int]) -> Fields | None:
    found = [i for i in range(len(header.names)) if i not in carried and header.is_vector(i)]
    if len(found) > 1:
        raise InputError(
            f"{header.where} has lists of numbers in {[header.names[i] for i in found]}, and "
            "any could be the vectors. Drop all but one, or carry the others along with keep."
        )
    return _named_rows(header, options, Fields("rows", found, is_packed=True)) if found else None


def _dense_fields(header: Header, options: ReadOptions, carried: Collection[int]) -> Fields:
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
        first = next((i for i in range(width) if header.names[i] != ""), 0)
        worded = (i for i in range(width) if i != label and not header.is_numeric(i))
        named = (i for i in worded if i == first or is_key_name(header.names[i]))
        names = next(named, None)
    notes = {names, label, header.index, *header.aside, *carried}
    content = [i for i in range(width) if i not in notes]
    if not content or not all(map(header.is_numeric, content)):
        wordy = [header.names[i] for i in content if not header.is_numeric(i)]
        cause = f"{shown(wordy[0])} does not hold numbers" if wordy else "it has no numbers"
        if options.as_vectors:
            raise InputError(
                f"{header.where} is to hold vectors, but {cause}. Its fields are "
                f"{header.listing()}. Name those that are no dimension with id, label or keep."
            )
        raise InputError(
            f"{header.where} has no field named 'text', and {cause}. Its fields are "
            f"{header.listing()}. Name the documents with text (--text), a long table's fields "
            "with row, column and value, or a dense table's with id and label."
        )
    return Fields("rows", content, names, label)


def _vector_fields(header: Header, options: ReadOptions, carried: Collection[int]) -> Fields:
    """Return the fields of vectors. Numbers under a name such as doc_id are no dimension."""
    if packed := _packed_fields(header, options, carried):
        return packed
    usual = [name for name in ("id", "label") if header.matches(name)]
    named: dict[str, Any] = {name: getattr(options, name) or name for name in usual}
    fields = _dense_fields(header, replace(options, **named), carried)
    keys = [i for i in fields.content if options.format != "dense" and is_key_name(header.names[i])]
    if fields.id is None and keys == [fields.content[0]] and fields.content[1:]:
        return replace(fields, id=keys[0], content=fields.content[1:])
    if keys:
        raise InputError(
            f"{header.where}: {shown(header.names[keys[-1]])} does not seem to be a dimension of "
            "the vectors. Name it with id, label or keep; or, if it is one, give format='dense'."
        )
    return fields


def choose_fields(header: Header, options: ReadOptions) -> Fields:
    """Return what the table is, and which fields it takes for what."""
    carried, may_be_any = header.carried(options), options.format != "dense"
    if options.as_vectors:
        return replace(_vector_fields(header, options, carried.values()), carried=carried)
    fields = may_be_any and (_long_fields(header, options) or _text_fields(header, options))
    if not fields:
        fields = _dense_fields(header, options, carried.values())
        keys = [name for i, name in enumerate(header.names[:3]) if i != fields.label and name != ""]
        is_narrow = len(header.names) <= _LONG_TABLE_WIDTH and options.id is None
        if may_be_any and is_narrow and len(keys) >= 2 and all(map(is_key_name, keys[:2])):
            raise long_or_dense(header)
    kind, ignored = _IGNORED[fields.kind]
    options.refuse(ignored, f"{header.where} is read as {kind}, which")
    if carried and fields.kind == "entries":
        raise InputError(
            f"{header.where} is a long table, whose lines are not rows. Leave out time, batch "
            "and keep."
        )
    return replace(fields, carried=carried)


def long_or_dense(header: Header) -> InputError:
    return InputError(
        f"{header.where} could be a long table or a dense one. If it is long, set row, column and "
        f"value (--row, --column, --value) from {header.listing()}; if not, give format='dense'."
    )
