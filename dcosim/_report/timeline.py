"""The clusters over time, by the period that suits the dates."""

from dataclasses import dataclass
from typing import Self

import pandas as pd

from .._results import tallies
from .._results.clusters import Clusters
from .._results.tallies import PERIODS
from .._types import Array

MOST_PERIODS = 60
#: Past this many periods, they are made finer only while a cluster has some rows in each.
_ENOUGH_PERIODS, _ROWS_PER_POINT = 6, 5
#: This share of the dates at each end may be left undrawn, for one stray year would flatten all.
_STRAY = 0.001


def suitable_periods(clusters: Clusters) -> tuple[str, pd.PeriodIndex] | None:
    """Return the finest periods that are neither crowded nor mostly chance; None without dates."""
    if (dates := tallies.dates_of(clusters)) is None:
        return None
    dates = dates[clusters.row_labels >= 0].dropna().sort_values()
    if dates.empty:
        return None
    stray = int(_STRAY * len(dates))
    first, last = dates.iloc[stray], dates.iloc[-1 - stray]
    affordable = len(dates) / (_ROWS_PER_POINT * len(clusters.numbers))
    found = "year", pd.period_range(first, last, freq=PERIODS["year"])[-MOST_PERIODS:]
    for period in ("quarter", "month", "week", "day", "hour"):
        count = (last.to_period(PERIODS[period]) - first.to_period(PERIODS[period])).n + 1
        if count > MOST_PERIODS or (len(found[1]) >= _ENOUGH_PERIODS and count > affordable):
            break
        found = period, pd.period_range(first, last, freq=PERIODS[period])
    return found


def _period_name(start: pd.Timestamp, period: str) -> str:
    if period == "quarter":
        return f"{start.year} Q{start.quarter}"
    return start.isoformat(" ")[: {"year": 4, "month": 7, "hour": 16}.get(period, 10)]


@dataclass(frozen=True, eq=False)
class Timeline:
    period: str
    names: list[str]
    #: Periods × clusters, by their numbers.
    rows: pd.DataFrame
    shares: pd.DataFrame
    #: By cluster: before, after, change and z; and the first period of "after".
    movers: pd.DataFrame
    since: str
    #: The rows that are dated outside these periods.
    n_outside: int

    @classmethod
    def of(cls, clusters: Clusters) -> Self | None:
        """Return None unless the dates span two periods at least."""
        if (found := suitable_periods(clusters)) is None:
            return None
        period, starts = found[0], found[1].start_time
        trends = tallies.trends(clusters, period)
        if len(used := trends["period"].unique()) < 2 or len(starts) < 2:
            return None
        table = trends.pivot(index="period", columns="cluster", values=["rows", "share"])
        table, recent = table.reindex(starts, fill_value=0), len(used) // 2
        rows = table["rows"].astype(int)
        return cls(
            period,
            [_period_name(start, period) for start in starts],
            rows,
            table["share"],
            tallies.movers(clusters, period, recent).set_index("cluster"),
            _period_name(used[-recent], period),
            int(trends["rows"].sum() - rows.to_numpy().sum()),
        )

    def moving(self, sign: int, count: int) -> list[int]:
        """Return the clusters that rose most, or with a sign of -1 fell most."""
        changes = sign * self.movers["change"]
        return changes[changes > 0].nlargest(count).index.tolist()

    @staticmethod
    def outline(values: Array) -> str:
        """Return the SVG path of bars that are 1 wide, and 100 high for the largest."""
        tops = (100 - 100 * values / (values.max() or 1)).round().astype(int)
        return "M0 100" + "".join(f"V{top}h1" for top in tops) + "V100z"
