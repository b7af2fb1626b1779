"""`dcosim ingest` and `dcosim info`."""

from typing import TYPE_CHECKING, Any

import click

from . import options
from .session import session
from .terminal import harmless, say

if TYPE_CHECKING:
    from .._ingest.dataset import Dataset

_Options = dict[str, Any]


def _first(names: Any) -> str:
    return "none" if names is None else ", ".join(harmless(n)[:40] for n in names[:5]) + ", ..."


def _corpus_facts(data: "Dataset") -> dict[str, Any]:
    labels, encoder = data.labels, data.reading.encoder
    facts = {
        "shape": "{:,} rows x {:,} columns".format(*data.shape),
        "non-zeros": f"{data.matrix.nnz:,}",
        "empty rows": f"{int((data.matrix.profile.row_lengths == 0).sum()):,}",
        "row names": _first(data.row_names),
        "column names": _first(data.column_names),
        "labels": "none" if labels is None else f"{len(set(labels) - {None}):,} classes",
    }
    if data.has_only_vectors:
        del facts["non-zeros"], facts["empty rows"], facts["column names"]
    if data.fields is not None:
        facts["fields"] = ", ".join(data.fields.columns)
    if data.fields is not None and data.fields.batch is not None:
        facts["batches"] = f"by {data.fields.batch}"
    if data.vectors is not None:
        origin = f", by {encoder.name}" if encoder else ""
        facts["vectors"] = f"{data.vectors.shape[1]:,} numbers each{origin}"
    return facts | {f"repeat {n}": passage for n, passage in enumerate(data.repeats, 1)}


def _model_facts(model: Any) -> dict[str, Any]:
    from .._estimators.clusterer import Clusterer, clusters_of
    from .._estimators.inside import rows_of

    facts = {"fitted on": f"{rows_of(model)[0]:,} rows x {model.n_features_in_:,} columns"}
    if isinstance(model, Clusterer):
        facts["clusters"] = f"{len(clusters_of(model).numbers):,}"
    return facts | {"seed": model.seed_}


def _say_facts(facts: dict[str, Any]) -> None:
    for name, value in facts.items():
        say(f"{name + ':':<16}{harmless(value)}")


@click.command()
@click.argument("source", metavar="INPUT")
@click.argument("store")
@options.running
@options.ingesting
def ingest(source: str, store: str, running: _Options, reading: _Options) -> None:
    """Read text, a table or a matrix into a corpus STORE, which can serve as any INPUT."""
    with session(running):
        from .._corpus.ingest import ingested, plan_of_ingest
        from .inputs import ingest_options, show_plan

        given = ingest_options(reading)
        if running.get("dry_run"):
            show_plan(plan_of_ingest(source, store, given))
            return
        made = ingested(source, store, given | {"overwrite": running.get("overwrite")})
        _say_facts(_corpus_facts(made))


@click.command()
@click.argument("store")
def info(store: str) -> None:
    """Describe a STORE, or the model in a folder of results."""
    with session({}):
        from .._ingest.store import open_dataset
        from .._storage.folders import open_folder
        from .._storage.record import CORPUS, read_record
        from .inputs import load_model, model_location

        record = read_record(open_folder(model_location(store)))
        facts: dict[str, Any] = {
            "kind": record.kind,
            "state": "finished" if record.complete else "unfinished; repeat its command to resume",
            "format": f"version {record.format_version}, written by dcosim {record.written_by}",
        }
        if record.complete and record.kind == CORPUS:
            facts |= _corpus_facts(open_dataset(store))
        elif record.complete:
            facts |= _model_facts(load_model(store))
        if record.kind != CORPUS:
            facts["settings"] = ", ".join(
                f"{k}={v}" for k, v in record.parameters.items() if v is not None
            )
        _say_facts(facts)
