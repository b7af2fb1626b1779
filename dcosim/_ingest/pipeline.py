"""From a reader's source to a corpus."""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from .._matrix.canonical import check_not_empty, named, unusable_value
from .._matrix.rows import HeldRows
from .._matrix.shuffle import shuffle_memory
from .._matrix.steps import ColumnMap
from .._runtime import cluster
from .._runtime.plan import Plan, Step, check_result_fits, make_plan
from .._runtime.run import Run, open_run
from .._runtime.stage import OnPartition, on_driver, run_stage
from .._storage import remote
from .._storage.folders import Folder, open_folder
from .._storage.record import CORPUS, Record, find_record
from .._text.tokens import Tokenizer
from .._text.vocabulary import TermLimits
from .._types import Array, Location
from ..errors import InputError
from . import from_entries, from_matrix, from_text
from .dataset import Dataset, TextRecipe
from .sources import BATCH_ENTRIES, Batch, Entries, Partition, Source, check_shape
from .store import Contents, note_column, read_dataset, write_dataset

_SPOOLERS: dict[str, Callable[..., list[Any]]] = {
    "text": from_text.spool_texts,
    "rows": from_matrix.spool_rows,
    "entries": from_entries.spool_entries,
}


@dataclass(frozen=True)
class Treatment:
    """What ingest does with a source once it is read."""

    tokenizer: Tokenizer | None = None
    limits: TermLimits = field(default_factory=TermLimits)
    transpose: bool = False
    #: Count these terms, instead of choosing some.
    vocabulary: Array | None = None


def _task_memory(source: Source) -> int:
    ceiling = from_text.TEXT_TASK_MEMORY if source.kind == "text" else shuffle_memory()
    return min(ceiling, 20 * source.size)


def plan_ingest(source: Source, store: Location | None) -> Plan:
    if source.shape is not None:
        check_shape(source.name, source.shape)
    step = Step(
        "ingest",
        tasks=len(source.parts) + 3 * (1 + source.size // (8 * BATCH_ENTRIES)),
        task_memory=_task_memory(source),
        # Entries lie in scratch twice over while they are sorted.
        stored=(4 if source.kind == "entries" else 2) * source.size,
        held=32 * sum(source.shape or ()),
        memory_advice="check the declared shape" if source.shape else "",
    )
    plan = make_plan([step], store)
    return plan if source.size_is_known else replace(plan, _in_memory=False)


def _spool_part(
    kind: str,
    read: Callable[..., Iterable[Batch]],
    swap: bool,
    folder: Folder,
    part: int,
    *data: Any,
) -> list[Any]:
    batches: Iterable[Any] = read(*data)
    if swap:
        batches = (Entries(batch.columns, batch.rows, batch.values) for batch in batches)
    return _SPOOLERS[kind](batches, folder, part)


def _all_exist(paths: list[str], options: dict[str, Any]) -> bool:
    found = (remote.filesystem(path, options) for path in paths)
    return all(system.exists(path) for system, path in found)


def _spool(source: Source, swap: bool, folder: Folder) -> list[Any]:
    client = cluster.active_client()
    if client is not None and source.paths and not source.on_driver:
        ends = [source.paths[0], source.paths[-1]]
        cluster.check_visible(
            client, source.name, partial(_all_exist, ends, remote.public_options())
        )
    jobs: list[Any] = [
        OnPartition(
            part.delayed, partial(_spool_part, source.kind, part.read, swap, folder, number)
        )
        if isinstance(part, Partition)
        else partial(_spool_part, source.kind, part, swap, folder, number)
        for number, part in enumerate(source.parts)
    ]
    with on_driver() if source.on_driver else contextlib.nullcontext():
        parts = run_stage("Reading", jobs, _task_memory(source))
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


def _gather_text(source: Source, treatment: Treatment, folder: Folder) -> Contents:
    if treatment.transpose or treatment.tokenizer is None:
        raise InputError(f"{source.name} holds text, whose rows are documents; drop transpose.")
    pieces = _spool(source, False, folder)
    check_not_empty(source.name, (len(pieces), 1))
    pieces, terms = from_text.count_terms(
        pieces, treatment.tokenizer, treatment.limits, treatment.vocabulary
    )
    recipe = TextRecipe(treatment.tokenizer, terms)
    return Contents(pieces, len(terms), source.row_names, terms, source.labels, recipe)


def _gather_entries(source: Source, treatment: Treatment, folder: Folder) -> Contents:
    spooled = _spool(source, treatment.transpose, folder)
    source = _transposed(source) if treatment.transpose else source
    check_not_empty(source.name, source.shape or (len(spooled), 1))
    if source.shape is None:
        pieces, columns = from_entries.sort_named(spooled, folder)
        return Contents(pieces, len(columns), column_names=columns)
    pieces = from_entries.sort_numbered(spooled, source.shape, folder)
    return Contents(pieces, source.shape[1], source.row_names, source.column_names, source.labels)


def _gather_rows(source: Source, treatment: Treatment, folder: Folder) -> Contents:
    pieces = _spool(source, False, folder)
    width = max([source.shape[1] if source.shape else 0, *(piece.width for piece in pieces)])
    check_result_fits(
        f"An index of the {width:,} columns of {source.name}", 32 * width, "check its indices"
    )
    contents = Contents(pieces, width, source.row_names, source.column_names, source.labels)
    if not treatment.transpose:
        # Only now is it known whether the columns' classes fit the rows too.
        if source.labels is None and contents.n_rows == width:
            contents = replace(contents, labels=source.column_labels)
        return replace(contents, recipe=source.recipe)
    _check(source, contents)
    names = contents.row_names
    if names is None and (kind := contents.note_type("name")) is not None:
        names = np.concatenate([note_column("name", kind, piece)[0] for piece in pieces])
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


def _write(source: Source, treatment: Treatment, run: Run) -> dict[str, Any]:
    gather = {"text": _gather_text, "rows": _gather_rows, "entries": _gather_entries}[source.kind]
    contents = gather(source, treatment, run.work)
    _check(source, contents)
    if source.kind != "text" and treatment.limits != TermLimits():
        contents = _limit_columns(contents, treatment.limits)
    return write_dataset(contents, run.root)


def _identify(source: Source, store: Location) -> str:
    """Return the source's digest, or its older stamp if the store knows it by that."""
    found = find_record(open_folder(store))
    is_old = found is not None and found.format_version == 1 and found.complete
    if found and is_old and source.identify_as_format_1 is not None:
        return found.input if found.input == source.identify_as_format_1() else source.identify()
    return source.identify()


def build_dataset(
    source: Source,
    treatment: Treatment,
    store: Location | None = None,
    parameters: dict[str, Any] | None = None,
    overwrite: bool = False,
) -> Dataset:
    def record() -> Record:
        identity = source.identify() if overwrite or store is None else _identify(source, store)
        return Record(CORPUS, parameters or {}, identity)

    with open_run(plan_ingest(source, store), store, record, overwrite) as run:
        if run.record is not None and run.record.complete:
            return read_dataset(run.root, run.record.details)
        try:
            details = _write(source, treatment, run)
        except BaseException:
            run.work.remove()
            raise
        run.finish(**details)
    data = read_dataset(run.root, details)
    if run.root.is_shared:
        return data
    return replace(
        data,
        matrix=replace(data.matrix, rows=HeldRows(data.matrix.rows.read())),
        row_names=None if data.row_names is None else data.row_names[:],
        snippets=None if data.snippets is None else data.snippets[:],
    )
