"""What `cocluster` and `bicluster` write and print of a fitted model."""

import logging
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from .._estimators.clusters import Clusterer
from .._ingest.dataset import Dataset
from .._report.page import render
from .._types import Array
from ..metrics import accuracy
from .outputs import ResultsFolder, in_pieces, numbered_rows
from .terminal import harmless, say, say_table

log = logging.getLogger("dcosim")

_TOP = 10
#: Of more clusters than this, only the largest are printed.
_PRINTED = 40
#: Texts count as short if half of them have no more distinct terms than this.
_SHORT_TERMS = 20


def agreement(truth: Array | None, labels: Array) -> dict[str, float] | None:
    """Return scores against the rows that have a class."""
    if truth is None or not (known := (classes := pd.factorize(truth)[0]) >= 0).any():
        return None
    measures = {
        "nmi": normalized_mutual_info_score,
        "ari": adjusted_rand_score,
        "accuracy": accuracy,
    }
    return {name: float(f(classes[known], labels[known])) for name, f in measures.items()}


def _describe(model: Clusterer, data: Dataset) -> dict[str, Any]:
    top = model.top_columns(_TOP)
    names = top[top["score"] > 0].groupby("cluster")["name"].agg(pd.Series.tolist)
    count = len(model._column_scores)
    sizes = np.bincount(model.row_labels_ + 1, minlength=count + 1).tolist()
    return {
        "n_clusters": count,
        "unassigned_rows": sizes[0],
        "clusters": [
            {
                "cluster": cluster,
                "size": sizes[cluster + 1],
                "top_columns": list(names.get(cluster, [])),
            }
            for cluster in range(count)
        ],
        "scores": agreement(data.labels, model.row_labels_),
    }


def publish(
    model: Clusterer,
    data: Dataset,
    results: ResultsFolder,
    source: str,
    settings: dict[str, Any],
    kept_rows: Array | None = None,
) -> dict[str, Any]:
    """Write the tables, the summary and the report. `kept_rows` numbers rows as the input did."""
    confidence = None if model._confidence is None else model._confidence.round(4)
    columns = {"index": kept_rows, "cluster": model.row_labels_, "confidence": confidence}
    rows = partial(numbered_rows, data, columns | {"label": data.labels})
    facts = _describe(model, data)
    with results.writing():
        results.write_table("rows", partial(in_pieces, data.shape[0], rows))
        results.write_table("columns", lambda: [model.column_table().reset_index()])
        if (ranking := getattr(model, "ranking_", None)) is not None:
            results.write_table("biclusters", lambda: [ranking])
        summary = results.write_summary(source, model, data, settings=settings, **facts)
        results.write_text("report.html", render(model, data, summary))
    return summary


def _listed(names: list[Any]) -> str:
    return ", ".join(harmless(name)[:40] for name in names)


def print_topics(summary: dict[str, Any]) -> None:
    shown, others = summary["clusters"], []
    if len(shown) > _PRINTED:
        by_size = sorted(shown, key=lambda cluster: -cluster["size"])
        shown, others = by_size[:_PRINTED], by_size[_PRINTED:]
    rows = [(c["cluster"], c["size"], _listed(c["top_columns"])) for c in shown]
    say_table(("cluster", "size", "top columns"), rows)
    if others:
        n_rows = sum(cluster["size"] for cluster in others)
        say(f"\nSmaller clusters: {len(others):,}, with {n_rows:,} rows. summary.json lists all.")
    print_scores(summary)


def suggest_encoder(data: Dataset) -> None:
    is_short = np.median(data.matrix.length_bounds) <= _SHORT_TERMS
    if data.is_text and data.vectors is None and is_short:
        log.info(
            "These texts are short, so they share few terms. A sentence model would help: "
            "add --encoder, which downloads one."
        )


def print_scores(summary: dict[str, Any]) -> None:
    if summary["unassigned_rows"]:
        say(f"\nRows with no entries, given cluster -1: {summary['unassigned_rows']:,}")
    if scores := summary["scores"]:
        say(
            "\nAgainst the labels: NMI {nmi:.3f}, ARI {ari:.3f}, accuracy {accuracy:.3f}".format(
                **scores
            )
        )


def print_biclusters(model: Any) -> None:
    rows = []
    for best in model.ranking_.itertuples():
        genes = model.row_names_[model.row_labels_ == best.row_cluster]
        conditions = int((model.column_labels_ == best.column_cluster).sum())
        sizes = (len(genes), best.column_cluster, conditions)
        rows.append((best.row_cluster, *sizes, best.contrast, _listed(genes[:5].tolist())))
    say_table(("row cluster", "rows", "column cluster", "columns", "contrast", "first rows"), rows)
