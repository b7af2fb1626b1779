"""`dcosim classify` and `dcosim predict`."""

import logging
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
from . import options
from .session import session
from .terminal import say

if TYPE_CHECKING:
    from .._ingest.dataset import Dataset
    from .._types import Array

log = logging.getLogger("dcosim")
_Options = dict[str, Any]
#: C is quadratic in the terms, and terms that say little of the class add only noise.
_TEXT_DEFAULTS = {"keep_columns": 5_000, "by": "smi"}


def _predictions(model: Any, data: "Dataset") -> dict[str, "Array"]:
    if hasattr(model, "classes_"):
        classes, scores = model._best(data)
        if blank := int((scores == 0).sum()):
            log.warning("Rows with no known column, given the largest class and score 0: %d", blank)
        return {"class": classes, "score": scores}
    clusters, confidence = model._label(data)
    if blank := int((clusters < 0).sum()):
        which = "with no known column" + " or like those set aside" * bool(model._history)
        log.warning("Rows %s, given cluster -1: %d", which, blank)
    return {"cluster": clusters, "confidence": confidence.round(4)}


def _with_misfits_apart(model: Any, wide: "Dataset") -> dict[str, "Array"]:
    clusters, confidence, novelty = model._label_misfits_apart(wide)
    log.info("Rows that fit no cluster, given -1: %d of %d", (clusters < 0).sum(), len(clusters))
    return {"cluster": clusters, "confidence": confidence.round(4), "novelty": novelty.round(4)}


def _spelling(label: Any) -> str:
    """Return one spelling for a class that files write in several, such as 1, 1.0 and True."""
    return {"true": "1", "false": "0"}.get(str(label).lower(), str(label).removesuffix(".0"))


def _share_right(truth: "Array", classes: "Array") -> float:
    import pandas as pd

    pairs = pd.DataFrame({"truth": truth, "class": classes}).value_counts()
    return float(
        sum(n for (a, b), n in pairs.items() if _spelling(a) == _spelling(b)) / pairs.sum()
    )


@click.command()
@click.argument("source", metavar="INPUT")
@options.out
@click.option(
    "--rule",
    type=click.Choice(["nearest_class", "knn"]),
    default="nearest_class",
    show_default=True,
    help="Compare with each class, or with each row.",
)
@click.option("--n-neighbors", default=3, show_default=True, help="How many rows vote, with knn.")
@click.option("--class-column-weight", default=2.0, show_default=True, help="The weight w.")
@click.option("--between-class-weight", default=0.0, show_default=True, help="The damping lambda.")
@options.seed
@options.parquet
@options.running
@options.ingesting
@options.preparing
@options.xsim
def classify(
    source: str, out: str, seed: int | None, parquet: bool,
    running: _Options, reading: _Options, preparing: _Options, xsim: _Options, **own: Any,
) -> None:  # fmt: skip
    """Train a classifier on labelled INPUT, for `predict` to use.

    From text it keeps the 5,000 terms that say most about the class; see --keep-columns.
    """
    with session(running, out) as stack:
        from .. import XSimClassifier
        from .inputs import fit_or_plan, prepared
        from .outputs import ResultsFolder
        from .row_tables import pieces_of

        folder = ResultsFolder.checked(out, ["rows"], parquet, running, report=False)
        results, holder = stack.enter_context(folder.held()), XSimClassifier._settings_with(xsim)
        model = XSimClassifier(xsim=holder, **own, **results.fit_options(seed, running))
        model._check()
        data = results.read(source, reading, running)
        if (truth := data.labels) is None:
            raise InputError(
                f"{source} has no labels to learn from. Name their field with --label."
            )
        preparing = (_TEXT_DEFAULTS if data.is_text else {}) | preparing
        data = prepared(data, preparing)
        if not fit_or_plan(model, data, running):
            return
        found = _predictions(model, data)
        right, classes = _share_right(truth, found["class"]), model.classes_.tolist()
        more = {"settings": reading | preparing, "classes": classes, "training_accuracy": right}
        with results.writing():
            results.write_table("rows", pieces_of(data, found | {"label": truth}))
            results.write_summary(source, model, data, **more)
        say(f"Learnt {len(classes):,} classes from {len(model._classes):,} rows.")
        say(f"Accuracy on those same rows, which flatters it: {right:.3f}")
        log.info("Classify new rows with: dcosim predict %s INPUT", out)


@click.command()
@click.argument("place", metavar="DIR")
@click.argument("source", metavar="INPUT")
@click.option("--reject", is_flag=True, help="Give -1 to rows that fit no cluster; show novelty.")
@options.querying
@options.reading
def predict(place: str, source: str, reject: bool, running: _Options, reading: _Options) -> None:
    """Print, as CSV, the cluster or class of each row of INPUT.

    DIR holds the results of `cocluster` or `classify`. INPUT is read with the options of the
    training rows, where they apply, and gets their terms and weights.
    """
    with session(running, place):
        from .._display.tables import csv_text
        from .._report.classes import agreement
        from .inputs import ingest_options, load_model
        from .outputs import printable
        from .row_tables import pieces_of

        model, given = load_model(place), ingest_options(reading)
        name = type(model).__name__
        if not hasattr(model, "predict"):
            raise InputError(
                f"{place} holds a fitted {name}, which cannot place new rows. "
                "Use the results of `classify`, or of `cocluster` with any method but xsim."
            )
        if reject and not hasattr(model, "novelty"):
            raise InputError(f"--reject needs the results of --method auto, not of {name}.")
        if reject:
            data = model._align_widely(source, given, is_raw=True, user="--reject")
            found = _with_misfits_apart(model, data)
        else:
            data = model._align(source, given, is_raw=True)
            found = _predictions(model, data)
        if getattr(model, "_titles", None):
            found["title"] = model._titles_of(found["cluster"])
        tables = (piece() for piece in pieces_of(data, found))
        for text in csv_text(map(printable, tables)):
            click.echo(text, nl=False)
        if data.labels is not None and "class" in found:
            log.info("Accuracy against the labels: %.3f", _share_right(data.labels, found["class"]))
        elif "cluster" in found and (scores := agreement(data.labels, found["cluster"])):
            log.info("NMI against the labels: %.3f", scores["nmi"])
