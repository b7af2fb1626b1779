"""Clusters' rows counted by period or by group, and the workbook that holds all the tables."""

from typing import Any

import numpy as np
import pandas as pd

from .._checks import check_choice, check_count
from .._display.workbook import check_sheet_fits, workbook_bytes
from .._ingest.dataset import Dataset
from .._matrix.row_values import RowValues
from .._types import Array
from ..errors import InputError
from .averages import kept_field, ranked_averages
from .clusters import Clusters
from .periods import PERIODS, Periods, dates_of
from .samples import typical_texts

_WORKBOOK_TERMS = 20


def _tally(groups: pd.Series, labels: Array, titles: pd.Series, with_zeros: bool) -> pd.DataFrame:
    """Return each cluster's rows in each group, and its share of the group's clustered rows.

    `titles` is indexed by cluster, in the order that the lines are to have.
    """
    is_clustered = labels >= 0
    codes, names = pd.factorize(groups[is_clustered], sort=True, use_na_sentinel=False)
    pairs = codes * len(titles) + titles.index.get_indexer(labels[is_clustered])
    pairs, rows = np.unique(pairs, return_counts=True)
    if with_zeros:
        rows = np.bincount(pairs, rows, len(names) * len(titles)).astype(np.int64)
        pairs = np.arange(len(rows))
    group, line = np.divmod(pairs, len(titles))
    counts = {"cluster": titles.index[line], "title": titles.to_numpy()[line], "rows": rows}
    counts["share"] = rows / np.bincount(codes)[group]
    name = f"{groups.name}_kept" if groups.name in counts else groups.name
    return pd.DataFrame({name: names[group], **counts})


def _changes(trends: pd.DataFrame, since: pd.Timestamp) -> pd.DataFrame:
    """Return each cluster's share before and from a time, with the largest rise first.

    z is that of the test of two proportions: a change under 3 may well be chance.
    """
    is_late = (trends["period"] >= since).rename("is_late")
    rows = trends.groupby(["cluster", "title", is_late], sort=False)["rows"].sum().unstack()
    totals = rows.sum()
    before, after = rows[False] / totals[False], rows[True] / totals[True]
    pooled = rows.sum(axis=1) / totals.sum()
    error = np.sqrt(pooled * (1 - pooled) * (1 / totals).sum())
    table = {"before": before, "after": after, "change": after - before}
    moved = pd.DataFrame(table | {"z": (table["change"] / error).fillna(0)}).reset_index()
    return moved.sort_values("change", ascending=False, kind="stable", ignore_index=True)


def trends(clusters: Clusters, period: str) -> pd.DataFrame:
    check_choice("period", period, PERIODS)
    if (dates := dates_of(clusters)) is None:
        raise InputError("These rows have no dates. Name their field: ingest(time=), or --time.")
    starts = dates.dt.to_period(PERIODS[period]).dt.start_time.rename("period")
    labels = np.where(starts.isna(), -1, clusters.row_labels)
    return _tally(starts, labels, clusters.titles, with_zeros=True)


def movers(clusters: Clusters, period: str, recent: int | None) -> pd.DataFrame:
    table = trends(clusters, period)
    periods = table["period"].unique()
    recent = max(len(periods) // 2, 1) if recent is None else recent
    check_count("recent", recent)
    if recent >= len(periods):
        raise InputError(
            f"The rows fall in {len(periods)} {period}(s), so none comes before the last "
            f"{recent}. Choose a shorter period."
        )
    return _changes(table, periods[-recent])


def breakdown(clusters: Clusters, field: str) -> pd.DataFrame:
    groups = kept_field(clusters, field)
    return _tally(groups, clusters.row_labels, clusters.titles, with_zeros=False)


def full_table(clusters: Clusters, data: Dataset | None, labels: RowValues) -> pd.DataFrame:
    """Return the table of clusters with their levels, and a typical text of the labelled rows."""
    table = clusters.table().round(4)
    table = table.assign(**{n: of[clusters.order] for n, of in clusters.level_columns().items()})
    if data is not None and data.snippets is not None:
        texts = typical_texts(clusters, data, labels, 1)
        table["example"] = ["".join(texts[cluster]) for cluster in clusters.order]
    return table


def workbook(clusters: Clusters, table: pd.DataFrame, snippets: Any) -> bytes:
    """Return the `full_table` and the others as a workbook, with any starts of the rows' texts."""
    check_sheet_fits(clusters.shape[0], "rows")
    rows = clusters.rows("name cluster title confidence text", is_rounded=True, text=snippets)
    sheets = {"Clusters": table, "Rows": rows.whole()}
    if levels := {n: clusters.at(n).table() for n in range(len(clusters.levels), 0, -1)}:
        sheets["Levels"] = pd.concat(levels, names=["level"]).reset_index("level").round(4)
    sheets["Top terms"] = clusters.top_columns(_WORKBOOK_TERMS)
    if periods := Periods.of(clusters):
        if (rising := periods.rising()) is not None:
            shares = dict.fromkeys(["before", "after", "change"], 4)
            sheets["Rising"] = rising.round({"expected": 1, **shares})
        sheets["Trends"] = trends(clusters, periods.period).round({"share": 4})
    if means := ranked_averages(clusters):
        sheets["Averages"] = pd.concat(means, names=["field"]).reset_index("field")
    return workbook_bytes(sheets)
