"""From a reader's source to pieces of rows in scratch, checked and with their columns chosen."""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from .._matrix.canonical import check_not_empty, named, unusable_value
from .._matrix.shuffle import shuffle_memory
from .._matrix.steps import ColumnMap
from .._runtime import cluster
from .._runtime.plan import check_result_fits
from .._runtime.run import Run
from .._runtime.stage import OnPartition, on_driver, run_stage
from .._storage import remote
from .._storage.csr import offsets_of
from .._storage.folders import Folder
from .._text.tokens import Tokenizer
from .._text.vocabulary import TermLimits
from .._types import Array
from ..errors import InputError
from . import from_matrix, from_text
from .dataset import Dataset, TextRecipe
from .pieces import Piece
from .reading import SAMPLE_FIELD, Reading
from .resuming import READ, Markers, run_in_order
from .sources import Batch, Entries, Partition, Source
from .store import TEXTS, Contents
from .texts import KeptTexts
from .vectors import with_carried

#: Writes a part's batches to a folder, and returns their pieces.
_Spooler = Callable[[Iterable[Any], Folder, int], list[Any]]


@dataclass(frozen=True)
class Treatment:
    """What ingest does with a source once it is opened."""

    tokenizer: Tokenizer | None = None
    limits: TermLimits = field(default_factory=TermLimits)
    reading: Reading = field(default_factory=Reading)
    #: Count these terms, instead of choosing some.
    vocabulary: Array | None = None
    #: The rows' vectors, with their names if they have any.
    vectors: Dataset | None = None
    #: The corpus that the source reads, whose fields, texts and vectors are copied.
    parent: Dataset | None = None

    @property
    def transpose(self) -> bool:
        return bool(self.reading["transpose"])


def task_memory(source: Source) -> int:
    ceiling = from_text.TEXT_TASK_MEMORY if source.kind == "text" else shuffle_memory()
    return min(ceiling, 20 * source.size)


def _spool_part(
    spool: _Spooler, read: Callable[..., Iterable[Batch]], folder: Folder, part: int, *data: Any
) -> list[Any]:
    return spool(read(*data), folder, part)


def _spool_swapped(batches: Iterable[Entries], folder: Folder, part: int) -> list[Any]:
    return from_matrix.spool_entries(map(Entries.swapped, batches), folder, part)


def _all_exist(paths: list[str], options: dict[str, Any]) -> bool:
    found = (remote.filesystem(path, options) for path in paths)
    return all(system.exists(path) for system, path in found)


def _spool(source: Source, spool: _Spooler, folder: Folder, markers: Markers) -> list[Any]:
    client = cluster.active_client()
    if client is not None and source.paths and not source.on_driver:
        ends = [source.paths[0], source.paths[-1]]
        cluster.check_visible(
            client, source.name, partial(_all_exist, ends, remote.public_options())
        )
    jobs: list[Any] = [
        OnPartition(part.delayed, partial(_spool_part, spool, part.read, folder, number))
        if isinstance(part, Partition)
        else (markers / READ).task(number, partial(_spool_part, spool, part, folder, number))
        for number, part in enumerate(source.finer_parts() if source.finer_parts else source.parts)
    ]
    with on_driver() if source.on_driver else contextlib.nullcontext():
        parts = run_in_order("Reading", jobs, task_memory(source))
    return [piece for part in parts for piece in part]


def _check(source: Source, contents: Contents) -> None:
    first_row = 0
    for piece in contents.pieces:
        if piece.fault is not None:
            row, column, value = piece.fault
            place = named(first_row + row, contents.row_names), named(column, contents.column_names)
            raise unusable_value(source.name, *place, value)
        first_row += len(piece.lengths)
    check_not_empty(source.name, (contents.n_rows, contents.n_columns))
    for what, values, count, unit in (
        ("row names", contents.row_names, contents.n_rows, "rows"),
        ("labels", contents.labels, contents.n_rows, "rows"),
        ("column names", contents.column_names, contents.n_columns, "columns"),
    ):
        if values is not None and len(values) != count:
            raise InputError(
                f"{source.name} has {count:,} {unit} but {len(values):,} {what}. "
                "Check that the files belong together and that none is cut off."
            )


def _transposed(source: Source) -> Source:
    return replace(
        source,
        shape=source.shape and source.shape[::-1],
        row_names=source.column_names,
        column_names=source.row_names,
        labels=source.column_labels,
    )


def _gather_text(source: Source, treatment: Treatment, run: Run, markers: Markers) -> Contents:
    if treatment.reading["as_vectors"]:
        raise InputError(f"{source.name} holds text, not vectors. Give rows of numbers.")
    if treatment.transpose or treatment.tokenizer is None:
        raise InputError(f"{source.name} holds text, whose rows are documents; drop transpose.")
    spool = partial(from_text.spool_texts, run.root / TEXTS, treatment.reading["vectors"])
    pieces = _spool(source, spool, run.work, markers)
    check_not_empty(source.name, (len(pieces), 1))
    texts = KeptTexts([p.texts for p in pieces if p.texts], [len(p.lengths) for p in pieces])
    tokenizer = from_text.with_repeats(texts, treatment.tokenizer, markers)
    pieces, terms = from_text.count_terms(
        pieces, tokenizer, treatment.limits, treatment.vocabulary, markers
    )
    recipe = TextRecipe(tokenizer, terms)
    return Contents(pieces, len(terms), source.row_names, terms, source.labels, recipe, texts)


def _gather_entries(source: Source, treatment: Treatment, run: Run, markers: Markers) -> Contents:
    spool = _spool_swapped if treatment.transpose else from_matrix.spool_entries
    source = _transposed(source) if treatment.transpose else source

    def sort() -> tuple[list[Piece], Array | None]:
        spooled = _spool(source, spool, run.work, markers)
        check_not_empty(source.name, source.shape or (len(spooled), 1))
        if source.shape is None:
            return from_matrix.sort_named(spooled, run.work, markers)
        pieces = from_matrix.sort_numbered(spooled, source.shape, run.work, markers)
        return pieces, source.column_names

    pieces, columns = (markers / "sorted").pieces(sort)
    width = source.shape[1] if source.shape else len(columns)
    return Contents(pieces, width, source.row_names, columns, source.labels)


def _gather_rows(source: Source, treatment: Treatment, run: Run, markers: Markers) -> Contents:
    spool = partial(from_matrix.spool_rows, treatment.reading["vectors"])
    pieces = _spool(source, spool, run.work, markers)
    width = max([source.shape[1] if source.shape else 0, *(piece.width for piece in pieces)])
    check_result_fits(
        f"An index of the {width:,} columns of {source.name}", 32 * width, "check its indices"
    )
    contents = Contents(pieces, width, source.row_names, source.column_names, source.labels)
    if not treatment.transpose:
        # Only now is it known whether the columns' classes fit the rows too.
        if source.labels is None and contents.n_rows == width:
            contents = replace(contents, labels=source.column_labels)
        # A dense table has all its columns, whether or not its shape is declared.
        is_open = bool(source.paths) and not source.shape and all(p.came_sparse for p in pieces)
        return replace(contents, recipe=source.recipe, may_be_wider=is_open)
    _check(source, contents)
    names = contents.all_row_names()
    turned = from_matrix.transpose_pieces(pieces, width)
    return Contents(turned, contents.n_rows, source.column_names, names, source.column_labels)


def _limit_columns(contents: Contents, limits: TermLimits) -> Contents:
    df, totals = from_matrix.count_columns(contents.pieces, contents.n_columns)
    kept = limits.choose(df, totals, contents.n_rows, for_text=False)
    choice, recipe = ColumnMap.keeping(kept, len(df)), contents.recipe
    return replace(
        contents,
        pieces=from_matrix.keep_columns(contents.pieces, choice),
        recipe=recipe and replace(recipe, steps=(*recipe.steps, choice)),
        n_columns=len(kept),
        column_names=kept if contents.column_names is None else contents.column_names[kept],
    )


def _with_fields(pieces: list[Piece], fields: Any, vector_field: str | None) -> list[Piece]:
    starts = offsets_of([len(piece.lengths) for piece in pieces])
    # A slice would pickle with all of the table.
    shares = map(fields.take, map(np.arange, starts, starts[1:]))
    tasks = [
        partial(with_carried, *pair, vector_field) for pair in zip(pieces, shares, strict=True)
    ]
    return run_stage(None, tasks, 2**26)


def gather(source: Source, treatment: Treatment, run: Run) -> Contents:
    """Read the whole source into the run's scratch, and refuse it if it is unusable."""
    kinds = {"text": _gather_text, "rows": _gather_rows, "entries": _gather_entries}
    contents = kinds[source.kind](source, treatment, run, Markers.of(run, source))
    _check(source, contents)
    if source.fields is not None and not treatment.transpose:
        contents.pieces = _with_fields(contents.pieces, source.fields, treatment.reading["vectors"])
    width = contents.n_columns
    if source.kind != "text" and treatment.limits != TermLimits():
        contents = _limit_columns(contents, treatment.limits)
    first = None if treatment.transpose else source.first_column
    reading = replace(treatment.reading, first_column=first, of_cells=source.of_cells)
    reading = replace(reading, source_columns=None, source_ids=None)  # the fit's, for new rows
    if source.column_ids is not None and not treatment.transpose:
        reading = replace(reading, source_columns=source.column_names, source_ids=source.column_ids)
    if source.sample_depth is not None:
        options = {"batch": SAMPLE_FIELD} | reading.options
        reading = reading.using(options | {"sample_depth": source.sample_depth})
    return replace(contents, reading=replace(reading, columns_left_out=width - contents.n_columns))
