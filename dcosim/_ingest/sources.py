"""What a reader gives to ingest: parts that can be read in parallel, each a stream of batches."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from .._types import Array
from ..errors import InputError

_Item = TypeVar("_Item")

#: Batches should hold about this many characters of text, or this many matrix entries.
BATCH_CHARACTERS = 8 * 2**20
BATCH_ENTRIES = 2**20
#: A batch of text ends after this many documents, however short they are.
BATCH_DOCUMENTS = 2**16
#: The longest line, field or document, in characters.
MAX_RECORD = 16 * 2**20
#: Column numbers are 32-bit, and every step holds a few numbers for each row and column.
MAX_SIDE = 2**31 - 1
#: The options that tables heed, those of delimited text, and those of cells.
FIELDS = ("text", "id", "label", "row", "column", "value", "carried")
DIALECT = ("delimiter", "decimal", "skip_rows")
CELLS = ("layer", "id", "label", "feature_type", "carried")
_CHOICES = (*FIELDS, *DIALECT, *CELLS, "sheet", "format", "encoding")


@dataclass(frozen=True)
class ReadOptions:
    """The options of `ingest` that concern reading. None leaves the choice to the reader."""

    format: str | None = None
    encoding: str | None = None
    text: str | Sequence[str] | None = None
    id: str | None = None
    label: str | None = None
    row: str | None = None
    column: str | None = None
    value: str | None = None
    layer: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    skip_rows: int | None = None
    sheet: str | int | None = None
    feature_type: str | Sequence[str] | None = None
    #: The fields that come along with the rows, with their types.
    carried: tuple[str, ...] | None = None
    #: The carried field in which a workbook's serial numbers are dates.
    time: str | None = None
    #: Whether the rows and columns will be swapped after reading.
    transpose: bool = False
    #: True if each row is a vector, and no row of a matrix.
    as_vectors: bool | None = None
    #: The fit's `Source.sample_depth`, with which even one sample is read as one of several.
    sample_depth: int | None = None

    def refuse(self, names: Iterable[str], reader: str, advice: str = "") -> None:
        """Refuse any of these options that was given, for the reader would ignore it."""
        for name in names:
            if getattr(self, name) not in (None, (), []):
                shown = name.replace("carried", "time, batch or keep")
                raise InputError(f"{reader} has no use for {shown}. Leave that option out{advice}.")

    def refuse_all_but(self, heeded: Collection[str], reader: str, advice: str = "") -> None:
        self.refuse((name for name in _CHOICES if name not in heeded), reader, advice)


@dataclass(frozen=True)
class Texts:
    """Documents. Each field is a list, a NumPy array or an Arrow array; None is an empty text."""

    #: Strings, or an Arrow array of lists of strings, which are tokens.
    texts: Any
    names: Any = None
    labels: Any = None
    #: An Arrow table of the carried fields.
    fields: Any = None


@dataclass(frozen=True)
class MatrixRows:
    """The next rows of a matrix: a NumPy array, or SciPy or pydata sparse of any format."""

    matrix: Any
    names: Any = None
    labels: Any = None
    snippets: Any = None
    fields: Any = None


@dataclass(frozen=True)
class Entries:
    """Entries in any order; repeats are summed.

    If the source has a `shape`, rows and columns are positions from 0, already checked against
    it. Otherwise they are names (strings or numbers), and come out sorted.
    """

    rows: Any
    columns: Any
    values: Any

    def swapped(self) -> "Entries":
        return Entries(self.columns, self.rows, self.values)


Batch = Texts | MatrixRows | Entries


@dataclass(frozen=True)
class Partition:
    """A part that is one partition of a dask collection: a `Delayed`, and how to read its value."""

    delayed: Any
    read: Callable[[Any], Iterable[Batch]]


@dataclass(frozen=True)
class Source:
    kind: Literal["text", "rows", "entries"]
    #: For messages: the path, or such words as "the DataFrame".
    name: str
    #: In order. Each runs in a task, maybe on a worker, so it must pickle small and be repeatable.
    parts: Sequence[Callable[[], Iterable[Batch]] | Partition]
    #: Roughly how many bytes the data takes, uncompressed.
    size: int
    #: Gives a digest that changes when the data does.
    identify: Callable[[], str]
    #: The paths or URLs that the parts open; a cluster's workers must see them.
    paths: Sequence[str] = ()
    #: True if the parts hold their data, and so must run in this process.
    on_driver: bool = False
    #: The declared shape. Without one, "rows" are as wide as the widest batch.
    shape: tuple[int, int] | None = None
    #: Names and labels that are known up front, for all rows or columns.
    row_names: Array | None = None
    column_names: Array | None = None
    labels: Array | None = None
    #: An Arrow table of the carried fields, if they are known up front too.
    fields: Any = None
    #: Classes of the columns, which become `labels` under `transpose`.
    column_labels: Array | None = None
    #: False if `size` is a mere guess; the corpus is then never built in memory.
    size_is_known: bool = True
    #: The number that the file gives its first column, where that had to be inferred.
    first_column: int | None = None
    #: Whether it holds cells × genes, as AnnData and 10x output do.
    of_cells: bool = False
    #: The genes' ids, where `column_names` are their symbols.
    column_ids: Array | None = None
    #: For several samples of cells: how many of the last parts of a path name each.
    sample_depth: int | None = None
    #: For rows that were counted from text, the `TextRecipe` that made them.
    recipe: Any = None
    #: Gives the same batches in more parts. That may take a pass, so a plan does without.
    finer_parts: Callable[[], Sequence[Callable[[], Iterable[Batch]]]] | None = None


def in_batches(items: Iterable[_Item], length: Callable[[_Item], int]) -> Iterator[list[_Item]]:
    """Yield runs of items that hold about one batch of characters each."""
    batch: list[_Item] = []
    characters = 0
    for item in items:
        batch.append(item)
        characters += length(item)
        if characters >= BATCH_CHARACTERS or len(batch) >= BATCH_DOCUMENTS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def check_shape(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise InputError(f"{name} must have 2 dimensions, rows and columns, but has {len(shape)}.")
    if not 0 <= min(shape) <= max(shape) <= MAX_SIDE:
        raise InputError(
            f"{name} claims the shape {shape}, but a side may be {MAX_SIDE:,} at most. "
            "Check the file's header."
        )
