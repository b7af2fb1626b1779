"""What `cocluster` and `bicluster` write and print of a fitted model."""

import logging
from typing import Any

import numpy as np

from .._display.text import visible
from .._estimators.clusterer import Clusterer, clusters_of, usual_markers
from .._estimators.given_rows import LabelledRows
from .._estimators.inside import settings_of
from .._ingest.dataset import Dataset
from .._report.classes import agreement
from .._report.page import page_of
from .._results.clusters import Clusters
from .._results.folder import REPORT, WORKBOOK, ResultsFolder
from .._results.tallies import full_table, workbook
from .._runtime.progress import progress
from .._types import Array
from .terminal import harmless, say, say_table

log = logging.getLogger("dcosim")

_TOP = 10
#: Of more clusters than this, only the largest are printed.
PRINTED = 40
_PRINTED_REPEATS, _FEW_GROUPS = 8, 15
#: Texts count as short if half of them have no more distinct terms than this.
_SHORT_TERMS = 20


def _describe_level(clusters: Clusters, level: int) -> list[dict[str, Any]]:
    groups, homes = clusters.at(level), clusters.groups_at(level)[clusters.order]
    return [
        {
            "group": group,
            "size": size,
            "title": groups.titles[group],
            "clusters": clusters.order[homes == group].tolist(),
        }
        for group, size in groups.sizes.items()
    ]


def _describe(clusters: Clusters) -> dict[str, Any]:
    names = clusters.column_names_or_numbers
    return {
        "n_clusters": len(clusters.numbers),
        "unassigned_rows": clusters.n_unassigned,
        "clusters": [
            {
                "cluster": cluster,
                "size": size,
                "top_columns": names[clusters.best_columns(cluster, _TOP)[0]].tolist(),
                "title": clusters.titles[cluster],
                "is_named": cluster in clusters.named,
            }
            for cluster, size in clusters.sizes.sort_index().items()
        ],
        "has_phrases": clusters.phrases is not None,
        "levels": [_describe_level(clusters, n) for n in range(1, len(clusters.levels) + 1)],
        "changes": list(clusters.history),
    }


def write_summary(results: ResultsFolder, model: Any, data: Dataset, **more: Any) -> dict[str, Any]:
    facts = {"method": type(model).__name__, "seed": model.seed_, "nnz": data.matrix.nnz}
    facts |= dict(zip(("n_rows", "n_columns"), data.shape, strict=True))
    return results.write_summary(data, settings_of(model), **facts | more)


def publish(
    model: Clusterer, given: LabelledRows, results: ResultsFolder, kept_rows: Array | None = None
) -> dict[str, Any]:
    """Write the tables, the summary and the report. `kept_rows` numbers rows as the input did."""
    clusters, data, ranking = clusters_of(model), given.data, getattr(model, "ranking_", None)
    n_rows = clusters.shape[0]
    wanted = "index name cluster confidence label" + " title" * (ranking is None)
    classes = given.for_all_rows(data.labels, n_rows)
    facts = _describe(clusters) | {"n_rows": n_rows, "scores": agreement(data.labels, given.labels)}
    table = full_table(clusters, data, given.labels) if ranking is None else ranking
    if (markers := usual_markers(model, given)) is not None:
        results = results.with_table("markers")
    with results.writing():
        results.write_table("rows", clusters.rows(wanted, True, index=kept_rows, label=classes))
        results.write_table("columns", clusters.column_table().reset_index())
        results.write_table("clusters" if ranking is None else "biclusters", table)
        if markers is not None:
            results.write_table("markers", markers.round(4))
        if WORKBOOK in results.files:
            snippets = given.for_all_rows(data.snippets, n_rows)
            with progress("Writing the workbook", 1):
                results.write_file(WORKBOOK, workbook(clusters, table, snippets))
        summary = write_summary(results, model, data, **facts)
        with progress("Writing the report", 1):
            results.write_file(REPORT, page_of(model, given, summary, markers=markers))
    return summary


def _listed(names: list[Any]) -> str:
    return ", ".join(harmless(name)[:40] for name in names)


def _print_groups(levels: list[list[dict[str, Any]]], level: int) -> None:
    """Print a level's groups: by default, of the finest level that has only a few."""
    few = (n for n, groups in enumerate(levels, 1) if len(groups) <= _FEW_GROUPS)
    level = level or next(few, len(levels))
    counts = ", ".join(f"{len(groups):,} at level {n}" for n, groups in enumerate(levels, 1))
    say(f"\nBroader groups: {counts}.")
    rows = [
        (g["group"], g["size"], g["title"], visible(", ".join(map(str, g["clusters"]))))
        for g in levels[level - 1][:PRINTED]
    ]
    say_table((f"level {level}", "size", "title", "clusters"), rows)


def print_topics(summary: dict[str, Any], level: int = 0) -> None:
    shown, others = summary["clusters"], []
    if len(shown) > PRINTED:
        by_size = sorted(shown, key=lambda cluster: -cluster["size"])
        shown, others = by_size[:PRINTED], by_size[PRINTED:]
    header: tuple[str, ...] = ("cluster", "size", "top columns")
    rows = [[c["cluster"], c["size"], _listed(c["top_columns"])] for c in shown]
    if summary["has_phrases"] or any(cluster["is_named"] for cluster in shown):
        header = ("cluster", "size", "title", "top columns")
        for row, cluster in zip(rows, shown, strict=True):
            row.insert(2, cluster["title"] * (cluster["is_named"] or summary["has_phrases"]))
    say_table(header, rows)
    if others:
        n_rows = sum(cluster["size"] for cluster in others)
        say(f"\nSmaller clusters: {len(others):,}, with {n_rows:,} rows. summary.json lists all.")
    if summary["levels"]:
        _print_groups(summary["levels"], level)
    print_scores(summary)


def print_repeats(data: Dataset) -> None:
    if passages := data.repeats:
        say("Left out as footers or greetings (--no-strip keeps them):")
        for passage in passages[:_PRINTED_REPEATS]:
            say(f"  {visible(passage, 96)}")
        more = len(passages) - _PRINTED_REPEATS
        say(f"  and {more:,} more, which `dcosim info` lists for the corpus\n" if more > 0 else "")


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
