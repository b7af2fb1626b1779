"""From a reader's source to a corpus, as a planned run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import pyarrow as pa

from .._matrix.rows import HeldRows
from .._matrix.shuffle import shuffle_memory
from .._runtime.plan import Plan, Step, is_in_memory, make_plan, refuse_unfit, with_in_memory
from .._runtime.run import Run, open_run
from .._storage.folders import DamagedChunkError, Folder, open_folder
from .._storage.lease import lease
from .._storage.record import CORPUS, Record, find_record, replace_store
from .._types import Location
from ..errors import InputError, StoreError
from .attaching import ENCODED, attach
from .dataset import Dataset
from .gathering import Treatment, gather, task_memory
from .sources import BATCH_ENTRIES, Source, Texts, check_shape
from .store import open_dataset, read_dataset, refuse_file_name, write_dataset
from .texts import KeptTexts
from .vectors import ENCODING_TASK_MEMORY

__all__ = ["Treatment", "build_dataset", "plan_ingest", "recount"]

#: The bytes of vectors for each byte of text, in the store and in scratch, were the texts short.
_VECTOR_BYTES = 40
_PARTS_JOINED = 8


def plan_ingest(source: Source, store: Location | None, treatment: Treatment | None = None) -> Plan:
    if source.shape is not None:
        check_shape(source.name, source.shape)
    treatment = treatment or Treatment()
    given = treatment.vectors.matrix if treatment.vectors else None
    given = given or (treatment.parent.vectors if treatment.parent else None)
    # Entries lie in scratch twice over while they are sorted, and texts are kept whole.
    copies = {"entries": 4, "text": 3, "rows": 2}[source.kind]
    step = Step(
        "ingest",
        tasks=len(source.parts) + 3 * (1 + source.size // (8 * BATCH_ENTRIES)),
        task_memory=task_memory(source),
        stored=copies * source.size + (4 * given.shape[0] * given.shape[1] if given else 0),
        held=32 * sum(source.shape or ()),
        memory_advice="check the declared shape" if source.shape else "",
    )
    if (encoder := treatment.reading.encoder) is None:
        plan = make_plan([step], store)
        return plan if source.size_is_known else with_in_memory(plan, False)
    step = replace(step, held=step.held + encoder.weight_bytes())
    # A shuffle brings the vectors of repeated texts to their rows.
    memory = max(ENCODING_TASK_MEMORY, min(shuffle_memory(), _VECTOR_BYTES * source.size))
    encoding = replace(step, name="encode", task_memory=memory, memory_advice="")
    # The number of texts is not known yet, so the worst case decides only where they are kept.
    worst = make_plan([replace(encoding, stored=_VECTOR_BYTES * source.size)], store)
    plan = make_plan([step, encoding], store, ["The texts' vectors need disk besides."])
    return with_in_memory(plan, is_in_memory(worst) and source.size_is_known)


def _write(source: Source, treatment: Treatment, run: Run) -> dict[str, Any]:
    try:
        contents = attach(gather(source, treatment, run), treatment, source.name, run)
        if source.kind == "entries" and source.shape is None:
            contents = replace(contents, may_be_wider=True)
        return write_dataset(contents, run.root)
    except InputError as error:
        # A full disk or a store out of reach is an interruption, and the next try resumes.
        if isinstance(error, StoreError) and not isinstance(error, DamagedChunkError):
            raise
        # The input may be mended, and reading is quick beside encoding, which alone is kept.
        names = run.work.names()
        spent = [run.work / n for n in names if n != ENCODED] if ENCODED in names else [run.work]
        for folder in (*spent, *(run.root / name for name in ("X", "obs", "obsm", "var"))):
            folder.remove_or_warn()
        raise


def _build(
    source: Source,
    treatment: Treatment,
    plan: Plan,
    store: Location | None,
    record: Callable[[], Record],
) -> Dataset:
    with open_run(plan, store, record, overwrite=False) as run:
        if run.record is not None and run.record.complete:
            return read_dataset(run.root, run.record.details)
        details = _write(source, treatment, run)
        run.finish(**details)
    data = read_dataset(run.root, details)
    if run.root.is_shared:
        return data
    held = data.matrix.with_bounds(data.matrix.length_bounds)
    data = replace(
        data,
        matrix=replace(held, rows=HeldRows(held.rows.read())),
        row_names=None if data.row_names is None else data.row_names[:],
        snippets=None if data.snippets is None else data.snippets[:],
    )
    for name in ("X", "obs/_index", "obs/snippet"):
        (run.root / name).remove()
    return data


def _rebuild(
    source: Source, treatment: Treatment, plan: Plan, root: Folder, record: Record
) -> Dataset:
    """Build the corpus inside the store that it replaces, which stays whole until then."""
    work = root / f"work-{record.token}"
    refuse_unfit(plan)
    with lease(root) as check:
        try:
            _build(source, treatment, plan, str(work / "next"), lambda: record)
        except BaseException:
            if not (work / "next" / f"work-{record.token}").names():
                work.remove_or_warn()
            raise
        check()
        replace_store(root, work / "next")
        work.remove()
    return open_dataset(str(root))


def _with_live_objects(data: Dataset, treatment: Treatment) -> Dataset:
    """Return the dataset with the call's encoder, which may have moved, and its tokenizer.

    No store holds a user's own objects.
    """
    parent = treatment.parent
    inherited = parent.reading.encoder if parent else None
    encoder = treatment.reading.encoder or (inherited == data.reading.encoder and inherited)
    if encoder:
        encoder = encoder.as_precise_as(data.reading.encoder)
        data = replace(data, reading=replace(data.reading, encoder=encoder))
    tokenizer = parent.recipe.tokenizer if parent and parent.recipe else treatment.tokenizer
    if data.recipe is not None and tokenizer is not None and tokenizer == data.recipe.tokenizer:
        tokenizer = tokenizer.stripping_as(data.recipe.tokenizer)
        data = replace(data, recipe=replace(data.recipe, tokenizer=tokenizer))
    return data


def build_dataset(
    source: Source,
    treatment: Treatment,
    store: Location | None = None,
    parameters: dict[str, Any] | None = None,
    overwrite: bool = False,
) -> Dataset:
    """Ingest a source. If that fails, a finished store that was to be overwritten is unchanged."""
    if store is not None:
        refuse_file_name(store)
    plan = plan_ingest(source, store, treatment)
    found = None if store is None else find_record(open_folder(store))

    def record() -> Record:
        return Record(CORPUS, parameters or {}, source.identify())

    if store is not None and overwrite and found and (found.complete or found.kind != CORPUS):
        data = _rebuild(source, treatment, plan, open_folder(store), record())
    else:
        data = _build(source, treatment, plan, store, record)
    return _with_live_objects(data, treatment)


def _batches_of(readers: Sequence[Callable[[], pa.Array]]) -> Iterator[Texts]:
    for _, alike in groupby((read() for read in readers), lambda texts: texts.type):
        yield Texts(pa.concat_arrays(list(alike)))


def recount(texts: KeptTexts, treatment: Treatment) -> Dataset:
    """Ingest the texts of a corpus again, in the order of its rows."""
    readers, places = texts.in_use()
    # A few texts from each of many parts are not worth a batch each.
    are_few = texts.chosen is not None and _PARTS_JOINED * len(texts.chosen) < sum(texts.sizes)
    step = _PARTS_JOINED if are_few else 1
    parts = [partial(_batches_of, readers[at : at + step]) for at in range(0, len(readers), step)]
    is_held = not texts.parts[0].folder.is_shared
    source = Source("text", "The corpus", parts, texts.n_bytes, str, on_driver=is_held)
    data = build_dataset(source, treatment)
    return data if places is None else data.take(places)
