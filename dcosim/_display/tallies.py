"""Clusters' rows counted by period or by group."""

import numpy as np
import pandas as pd

from .._types import Array

PERIODS = {"hour": "h", "day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}


def period_starts(times: pd.Series, period: str) -> pd.Series:
    """Return the start of each time's period, by its own clock. A week starts on Monday."""
    local = pd.to_datetime(times).dt.tz_localize(None)
    return local.dt.to_period(PERIODS[period]).dt.start_time.rename("period")


def tally(groups: pd.Series, labels: Array, titles: pd.Series, with_zeros: bool) -> pd.DataFrame:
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


def changes(trends: pd.DataFrame, since: pd.Timestamp) -> pd.DataFrame:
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
