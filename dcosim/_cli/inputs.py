"""From a command's INPUT and options to a corpus, and from there to a fitted estimator."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .._corpus.corpus import Corpus, dataset_of
from .._corpus.ingest import ingested, reading_options
from .._estimators.base import Estimator, NewRows, load
from .._estimators.inside import columns_of
from .._ingest.dataset import Dataset
from .._ingest.readers import open_source
from .._ingest.reading import CONTENT, Reading
from .._ingest.store import is_store, open_dataset
from .._results.folder import ResultsFolder, is_finished
from .._results.ledger import CORPUS_STORE, MODEL_STORE
from .._runtime.plan import Plan, refuse_unfit
from .._storage.folders import open_folder
from .._storage.record import find_record
from .._text.strip import REPEATS_IF_TEXT
from ..errors import InputError, StoreError
from .options import USUAL, refuse_unused
from .terminal import say


def ingest_options(reading: dict[str, Any]) -> dict[str, Any]:
    """Return the command's options as the arguments of `ingest`."""
    options = dict(reading)
    for name in {"encoder", "strip"} & set(options):
        options[name] = options[name] == USUAL or options[name]
    if "stem_language" in options:
        options["stem"] = options.pop("stem_language")
    for name in {"text", "feature_type", "keep"} & set(options):
        values = options[name]
        options[name] = values[0] if len(values) == 1 else list(values)
    return options


def new_rows(model: Estimator, source: str, reading: dict[str, Any]) -> NewRows:
    columns = columns_of(model)
    if columns.count:
        refuse_unused(reading, ("as_vectors",), "the model was not fitted on vectors alone")
    else:
        unused = ("vectors", *CONTENT)
        refuse_unused(reading, unused, "the model takes vectors alone, so INPUT must hold them")
    if columns.reading["batch"] is None:
        refuse_unused(reading, ("batch",), "the model was fitted without batches")
    if not columns.vector_width:
        refuse_unused(reading, ("vectors",), "the model was fitted without vectors")
    return NewRows(source, ingest_options(reading))


def is_read_in_place(source: str, reading: dict[str, Any]) -> bool:
    return not reading and is_store(source)


def is_text_file(source: str, reading: dict[str, Any]) -> bool:
    """Return whether INPUT is raw text, and neither a matrix nor a store."""
    how = Reading(reading_options(ingest_options(reading))).for_readers
    return not is_store(source) and open_source(source, how).kind == "text"


def read_input(
    source: str, store: str | None, reading: dict[str, Any], running: dict[str, Any]
) -> Dataset:
    """Return INPUT as a dataset. A corpus store is used where it lies, and all else is ingested."""
    if is_read_in_place(source, reading):
        return open_dataset(source)
    store = None if running.get("dry_run") else store
    options = ingest_options(reading) | {"overwrite": running.get("overwrite")}
    return ingested(source, store, options)


def results_folder(
    out: str, tables: Sequence[str], parquet: bool, running: dict[str, Any], **files: Any
) -> contextlib.AbstractContextManager[ResultsFolder]:
    flags: dict[str, Any] = {name: bool(running.get(name)) for name in ("overwrite", "dry_run")}
    return ResultsFolder.checked(out, tables, parquet=parquet, **flags, **files).held()


def fit_options(
    results: ResultsFolder, seed: int | None, running: dict[str, Any]
) -> dict[str, Any]:
    store, overwrite = str(results.stores / MODEL_STORE), bool(running.get("overwrite"))
    return {"store": store, "overwrite": overwrite, "random_state": seed}


def stripping_repeats(
    results: ResultsFolder, source: str, reading: dict[str, Any], running: dict[str, Any]
) -> dict[str, Any]:
    """Return the options with repeats stripped by default. A corpus made without it stays so."""
    found = None if running.get("overwrite") else find_record(results.folder / CORPUS_STORE)
    is_unstripped = found is not None and found.complete and not found.parameters.get("strip")
    if is_unstripped or is_read_in_place(source, reading):
        return reading
    return {"strip": REPEATS_IF_TEXT} | reading


def read_into(
    results: ResultsFolder, source: str, reading: dict[str, Any], running: dict[str, Any]
) -> Dataset:
    """Return INPUT as a dataset in the folder. Texts that were encoded are not encoded again."""
    if results.replaces and "encoder" in reading:
        for store in filter(
            is_finished, (results.stores / CORPUS_STORE, results.folder / CORPUS_STORE)
        ):
            with contextlib.suppress(StoreError):  # then it holds other input
                return read_input(source, str(store), reading, {})
    return read_input(source, str(results.stores / CORPUS_STORE), reading, running)


def prepared(data: Dataset, preparing: dict[str, Any], weigh_text: bool = True) -> Dataset:
    """Return the view that a method is fitted on. It records its steps, for `predict`."""
    if "by" in preparing and "keep_columns" not in preparing:
        raise InputError("--by says how to choose columns. Say how many with --keep-columns.")
    is_counted_text = data.is_text and data.recipe is not None and not data.recipe.steps
    weighting = preparing.get("weighting", "tfidf" if weigh_text and is_counted_text else "none")
    view = Corpus(data)
    if "keep_columns" in preparing:
        view = view.select_columns(preparing["keep_columns"], preparing.get("by", "df"))
    return dataset_of(view if weighting == "none" else view.weighted(weighting))


def show_plan(plan: Plan) -> None:
    say(replace(plan, problem=None))
    refuse_unfit(plan)


def fit_or_plan(model: Estimator, data: Dataset, running: dict[str, Any]) -> bool:
    """Fit the model and return True; or, in a dry run, print its plan and return False."""
    if running.get("dry_run"):
        show_plan(model.plan(data))
        return False
    model.fit(data)
    return True


def model_location(place: str) -> str:
    """Return the store, or the one within a folder of results."""
    inside = open_folder(place) / MODEL_STORE
    return str(inside) if find_record(inside) is not None else place


def load_model(place: str) -> Any:
    return load(model_location(place))
