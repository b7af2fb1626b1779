"""What `cocluster` and `bicluster` write and print of a fitted model."""

import logging
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
import pandas as pd

from .._estimators.clusters import Clusterer
from .._ingest.dataset import Dataset
from .._report.classes import agreement
from .._report.page import render
from .._types import Array
from .outputs import SUMMARY, WORKBOOK, ResultsFolder
from .row_tables import Derived, pieces_of
from .terminal import harmless, say, say_table

log = logging.getLogger("dcosim")

TABLES = ["rows", "columns", "clusters"]
_TOP = 10
#: Of more clusters than this, only the largest are printed.
PRINTED = 40
#: Texts count as short if half of them have no more distinct terms than this.
_SHORT_TERMS = 20


def _describe(model: Clusterer, data: Dataset) -> dict[str, Any]:
    top = model.top_columns(_TOP)
    names = top[top["score"] > 0].groupby("cluster")["name"].agg(pd.Series.tolist)
    sizes, titles = model._sizes().sort_index(), model._all_titles()
    return {
        "n_clusters": len(sizes),
        "unassigned_rows": len(model.labels_) - int(sizes.sum()),
        "clusters": [
            {
                "cluster": cluster,
                "size": size,
                "top_columns": list(names.get(cluster, [])),
                "title": titles[cluster],
                "is_named": cluster in model._titles,
            }
            for cluster, size in sizes.items()
        ],
        "changes": list(model._history),
        "scores": agreement(data.labels, model.row_labels_),
    }


def publish(
    model: Clusterer,
    data: Dataset,
    results: ResultsFolder,
    source: str,
    settings: dict[str, Any],
    kept_rows: Array | None = None,
    is_revision: bool = False,
    **more: Any,
) -> dict[str, Any]:
    """Write the tables, the summary and the report. `kept_rows` numbers rows as the input did."""
    ranking = getattr(model, "ranking_", None)
    # As they are stored, so that tasks read their own shares.
    labels, confidence = map(model._content["fitted"].get, ("row_labels_", "_confidence"))
    titles = model._titles_of(np.append(np.arange(len(model._column_scores)), -1))
    columns = {
        "index": kept_rows,
        "cluster": labels,
        "confidence": None if confidence is None else Derived(confidence, methodcaller("round", 4)),
        "label": data.labels,
        "title": Derived(labels, titles.take) if ranking is None else None,
    }
    facts = _describe(model, data) | more
    # Should a revision be interrupted, the next one needs the summary to begin from.
    with results.writing(sparing=[SUMMARY] * is_revision):
        results.write_table("rows", pieces_of(data, columns))
        results.write_table("columns", [model.column_table().reset_index])
        if ranking is None:
            results.write_table("clusters", [partial(model.cluster_table().round, 4)])
        else:
            results.write_table("biclusters", [ranking.copy])
        if WORKBOOK in results.files:
            results.write_bytes(WORKBOOK, model._workbook(data))
        summary = results.write_summary(source, model, data, settings=settings, **facts)
        results.write_text("report.html", render(model, data, summary))
    return summary


def _listed(names: list[Any]) -> str:
    return ", ".join(harmless(name)[:40] for name in names)


def print_topics(summary: dict[str, Any]) -> None:
    shown, others = summary["clusters"], []
    if len(shown) > PRINTED:
        by_size = sorted(shown, key=lambda cluster: -cluster["size"])
        shown, others = by_size[:PRINTED], by_size[PRINTED:]
    header: tuple[str, ...] = ("cluster", "size", "top columns")
    rows = [[c["cluster"], c["size"], _listed(c["top_columns"])] for c in shown]
    if any(cluster["is_named"] for cluster in shown):
        header = ("cluster", "size", "title", "top columns")
        for row, cluster in zip(rows, shown, strict=True):
            row.insert(2, cluster["title"] * cluster["is_named"])
    say_table(header, rows)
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
        which = "with no entries or set aside" if summary["changes"] else "with no entries"
        say(f"\nRows {which}, given cluster -1: {summary['unassigned_rows']:,}")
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
