"""From a command's INPUT and options to a corpus, and from there to a fitted estimator."""

from dataclasses import replace
from typing import Any

from .._corpus.coerce import is_store
from .._corpus.corpus import Corpus, dataset_of
from .._corpus.ingest import ingest
from .._estimators.base import Estimator, load
from .._ingest.dataset import Dataset, TextRecipe
from .._ingest.store import open_dataset
from .._runtime.plan import Plan
from .._storage.folders import open_folder
from .._storage.record import find_record
from ..errors import InputError
from .terminal import say

CORPUS_STORE, MODEL_STORE = "corpus.zarr", "model.zarr"


def ingest_options(reading: dict[str, Any]) -> dict[str, Any]:
    options = dict(reading)
    if "stem_language" in options:
        options["stem"] = options.pop("stem_language")
    for name in {"text", "feature_type", "keep"} & set(options):
        values = options[name]
        options[name] = values[0] if len(values) == 1 else list(values)
    return options


def read_input(
    source: str, store: str | None, reading: dict[str, Any], running: dict[str, Any]
) -> Dataset:
    """A corpus store is used where it lies; anything else is ingested."""
    if not reading and is_store(source):
        return open_dataset(source)
    store = None if running.get("dry_run") else store
    overwrite = bool(running.get("overwrite"))
    return dataset_of(ingest(source, store, overwrite=overwrite, **ingest_options(reading)))


def prepared(data: Dataset, preparing: dict[str, Any], weigh_text: bool = True) -> Dataset:
    """The view that a method is fitted on. It records its steps, for `predict` to repeat."""
    if "by" in preparing and "keep_columns" not in preparing:
        raise InputError("--by says how to choose columns. Say how many with --keep-columns.")
    is_counted_text = data.is_text and data.recipe is not None and not data.recipe.steps
    weighting = preparing.get("weighting", "tfidf" if weigh_text and is_counted_text else "none")
    if data.recipe is None and (weighting != "none" or "keep_columns" in preparing):
        data = replace(data, recipe=TextRecipe(None, data.column_names_or_numbers))
    view = Corpus(data)
    if "keep_columns" in preparing:
        view = view.select_columns(preparing["keep_columns"], preparing.get("by", "df"))
    return dataset_of(view if weighting == "none" else view.weighted(weighting))


def show_plan(plan: Plan) -> None:
    say(replace(plan, problem=None))
    plan._check()


def fit_or_plan(model: Estimator, data: Dataset, running: dict[str, Any]) -> bool:
    """Whether the model was fitted; a dry run only prints its plan."""
    if running.get("dry_run"):
        show_plan(model.plan(data))
        return False
    model.fit(data)
    return True


def model_location(place: str) -> str:
    """A store, or the one within a folder of results."""
    inside = open_folder(place) / MODEL_STORE
    return str(inside) if find_record(inside) is not None else place


def load_model(place: str) -> Any:
    return load(model_location(place))
