"""`dcosim classify` and `dcosim predict`."""

import logging
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
from . import options
from .session import session
from .terminal import printable, say, say_as_it_is

if TYPE_CHECKING:
    from .._ingest.dataset import Dataset
    from .._results.row_tables import RowTable
    from .._types import Array

log = logging.getLogger("dcosim")
_Options = dict[str, Any]
#: C is quadratic in the terms, and terms that say little of the class add only noise.
_TEXT_DEFAULTS = {"keep_columns": 5_000, "by": "smi"}


def _table_of(data: "Dataset", found: dict[str, Any]) -> "RowTable":
    from .._results.row_tables import RowTable, rounded

    found = found | {n: rounded(found[n]) for n in ("confidence", "novelty") if n in found}
    return RowTable(data.shape[0], {"index": None, "name": data.row_names, **found}, data.fields)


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
@click.option("--n-neighbors", type=int, help="How many rows vote, with knn.  [default: 3]")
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
        from .._estimators.inside import check_settings, predictions, xsim_with
        from .inputs import fit_options, fit_or_plan, prepared, read_into, results_folder
        from .topics import write_summary

        own = {name: value for name, value in own.items() if value is not None}
        options.refuse_vectors(reading, "classify")
        if own["rule"] != "knn":
            options.refuse_unused(own, ["n_neighbors"], "only --rule knn counts votes")
        results = stack.enter_context(results_folder(out, ["rows"], parquet, running, report=False))
        holder = xsim_with(XSimClassifier, xsim)
        model = XSimClassifier(xsim=holder, **own, **fit_options(results, seed, running))
        check_settings(model)
        data = read_into(results, source, reading, running)
        if (truth := data.labels) is None:
            raise InputError(
                f"{source} has no labels to learn from. Name their field with --label."
            )
        preparing = (_TEXT_DEFAULTS if data.is_text else {}) | preparing
        data = prepared(data, preparing)
        if not fit_or_plan(model, data, running):
            return
        found = predictions(model, data)[1]
        right, classes = _share_right(truth, found["class"]), model.classes_.tolist()
        results = results.coming_from(source, reading | preparing)
        with results.writing():
            results.write_table("rows", _table_of(data, found | {"label": truth}))
            write_summary(results, model, data, classes=classes, training_accuracy=right)
        n_labelled = sum(label is not None for label in truth)
        say(f"Learnt {len(classes):,} classes from {n_labelled:,} rows.")
        say(f"Accuracy on those same rows, which flatters it: {right:.3f}")
        log.info("Classify new rows with: dcosim predict %s INPUT", out)


@click.command()
@click.argument("place", metavar="DIR")
@click.argument("source", metavar="INPUT")
@click.option("--reject", is_flag=True, help="Give -1 to rows that fit no cluster; show novelty.")
@click.option("--level", default=0, metavar="N", help="Give the broader groups of this level.")
@click.option("--mixtures", is_flag=True, help="Add each row's three largest parts and shares.")
@options.querying
@options.reading
def predict(
    place: str, source: str, reject: bool, level: int, mixtures: bool,
    running: _Options, reading: _Options,
) -> None:  # fmt: skip
    """Print, as CSV, the cluster or class of each row of INPUT.

    DIR holds the results of `cocluster` or `classify`. INPUT is read with the options of the
    training rows, where they apply, and gets their terms and weights.
    """
    with session(running, place):
        from .._display.tables import csv_text
        from .._estimators.clusterer import clusters_of
        from .._estimators.inside import largest_shares, predictions
        from .._report.classes import agreement
        from .inputs import load_model, new_rows

        model = load_model(place)
        name = type(model).__name__
        if not hasattr(model, "predict"):
            raise InputError(
                f"{place} holds a fitted {name}, which cannot place new rows. "
                "Use the results of `classify`, or of `cocluster` with any method but xsim."
            )
        for flag, value in {"--reject": reject, "--level": level, "--mixtures": mixtures}.items():
            if value and not hasattr(model, "novelty"):
                raise InputError(f"{flag} needs the results of --method auto, not of {name}.")
        groups = clusters_of(model).at(level) if hasattr(model, "levels_") else None
        data, found = predictions(model, new_rows(model, source, reading), reject)
        if groups is not None:
            found["cluster"] = clusters_of(model).groups_at(level)[found["cluster"]]
            if groups.named or level:
                found["title"] = groups.titles_by_label[found["cluster"]]
        if mixtures:
            found |= largest_shares(model, data, level)
        for text in csv_text(map(printable, _table_of(data, found))):
            say_as_it_is(text)
        if data.labels is not None and "class" in found:
            log.info("Accuracy against the labels: %.3f", _share_right(data.labels, found["class"]))
        elif "cluster" in found and (scores := agreement(data.labels, found["cluster"])):
            log.info("NMI against the labels: %.3f", scores["nmi"])
