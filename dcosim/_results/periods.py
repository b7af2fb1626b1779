"""The clusters' rows in each period, and which clusters rise or fall in the last one."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
import scipy.stats

from .._types import Array
from .clusters import Clusters

PERIODS = {"hour": "h", "day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
#: The chance that a table stresses any cluster when nothing is going on.
FALSE_ALARMS = 0.02
MOST_PERIODS = 105
#: Days give way to weeks early, for a Sunday's topics are not a Monday's.
_MOST_OF = {"hour": 60, "day": 14}
#: A period should have this many rows, unless a longer one would leave too few periods.
_ENOUGH_ROWS, _FEWEST_PERIODS = 20, 4
#: This share of the dates at each end may be strays. One mistyped year would flatten all.
_STRAY = 0.01
#: A period is thin under this share of the usual rows. A whole one with many rows never is.
_THIN, _MANY_ROWS = 0.25, 50
#: The last period is whole once it is as far on as this share of the earlier rows were in theirs.
_WHOLE = 0.9
#: The periods that make the baseline. With all, what rose long ago would rise for ever.
_BASELINE = 12


def dates_of(clusters: Clusters) -> pd.Series | None:
    """Return the rows' dates by their own clock, or None if they have none."""
    fields = clusters.fields
    if fields is None or fields.time is None:
        return None
    return pd.to_datetime(fields.column(fields.time)).dt.tz_localize(None)


def _without_strays(dates: pd.Series) -> pd.Series:
    """Return the dates less those that lie beyond most of them by half of their span."""
    moments = dates.to_numpy().astype("datetime64[s]").astype(np.int64)
    ends = int(_STRAY * len(dates))
    first, last = np.sort(moments)[[ends, -1 - ends]]
    return dates[np.abs(moments - (first + last) / 2) <= last - first]


def _suitable_period(dates: pd.Series) -> str:
    """Return the shortest period that suits the dates' span, precision and number."""
    ordinals = {name: dates.dt.to_period(code).array.asi8 for name, code in PERIODS.items()}
    in_use = {name: len(pd.unique(own)) for name, own in ordinals.items()}
    for period, longer in pairwise(PERIODS):
        is_crowded = np.ptp(ordinals[period]) >= _MOST_OF.get(period, MOST_PERIODS)
        # Monthly dates would leave three weeks in four empty.
        has_gaps = np.ptp(ordinals[period]) >= in_use[period] == in_use[longer]
        is_sparse = len(dates) < _ENOUGH_ROWS * in_use[period] and in_use[longer] >= _FEWEST_PERIODS
        if not (is_crowded or has_gaps or is_sparse):
            return period
    return "year"


def _ends_whole(dates: pd.Series, period: str) -> bool:
    """Return whether the last period is over. So is a week on Friday, if weekends have no rows."""
    starts = dates.dt.to_period(PERIODS[period]).dt.start_time
    ages, is_last = dates - starts, starts == starts.max()
    return bool(is_last.all() or (ages[~is_last] <= ages[is_last].max()).mean() >= _WHOLE)


@dataclass(frozen=True, eq=False)
class Periods:
    period: str
    #: The periods' starts × the clusters, with no period left out between the first and the last.
    rows: pd.DataFrame
    titles: pd.Series
    ends_whole: bool
    #: The rows that are dated outside these periods.
    n_outside: int

    @classmethod
    def of(cls, clusters: Clusters) -> Self | None:
        """Return None if no row has both a date and a cluster."""
        if (dates := dates_of(clusters)) is None:
            return None
        dates = dates[(clusters.row_labels >= 0) & dates.notna()]
        if dates.empty:
            return None
        usual = _without_strays(dates)
        period = _suitable_period(usual)
        span = pd.period_range(usual.min(), usual.max(), freq=PERIODS[period])[-MOST_PERIODS:]
        places = span.get_indexer(dates.dt.to_period(PERIODS[period]))
        is_inside = places >= 0
        rows = np.zeros((len(span), clusters.n_numbers), np.int64)
        np.add.at(rows, (places[is_inside], clusters.row_labels[dates.index[is_inside]]), 1)
        table = pd.DataFrame(rows, span.start_time)[clusters.order]
        ends_whole = _ends_whole(dates[is_inside], period)
        return cls(period, table, clusters.titles, ends_whole, int((~is_inside).sum()))

    @cached_property
    def totals(self) -> Array:
        return self.rows.to_numpy().sum(axis=1)

    @cached_property
    def is_thin(self) -> Array:
        """Whether each period has too few rows for its shares to mean much."""
        # The median row's period, which any number of nearly empty ones cannot pull down.
        rising = np.sort(self.totals)
        usual = rising[np.searchsorted(rising.cumsum(), rising.sum() / 2)]
        is_thin = self.totals < min(_THIN * usual, _MANY_ROWS)
        if not self.ends_whole:
            is_thin[-1] = self.totals[-1] < _THIN * usual
        return is_thin

    @cached_property
    def whole(self) -> Array:
        """The places of the periods that are over and not thin."""
        return np.flatnonzero(~self.is_thin[: None if self.ends_whole else -1])

    def baseline(self, place: int) -> Array:
        """Return the places of the periods with which one is compared."""
        return np.flatnonzero(self.totals[:place])[-_BASELINE:]

    @cached_property
    def compared(self) -> list[int]:
        """The places of the last whole period and of an unfinished one, if they can be compared."""
        last = self.whole[-1:].tolist()
        if not (self.ends_whole or self.is_thin[-1]):
            last.append(len(self.totals) - 1)
        return [place for place in last if not self.is_thin[self.baseline(place)].all()]

    def _against_baseline(self, place: int) -> pd.DataFrame:
        now, earlier = self.rows.iloc[place], self.rows.iloc[self.baseline(place)].sum()
        before, after = earlier / earlier.sum(), now / now.sum()
        # Fisher's exact test, for a small cluster's counts are far from normal.
        chance = scipy.stats.hypergeom(now.sum() + earlier.sum(), now + earlier, now.sum())
        tail = np.where(after > before, chance.sf(now - 1), chance.cdf(now))
        columns = {
            "period": self.rows.index[place],
            "is_whole": place in self.whole,
            "cluster": self.rows.columns,
            "title": self.titles,
            "rows": now,
            "expected": before * now.sum(),
            "before": before,
            "after": after,
            "change": after - before,
            "p": np.minimum(2 * tail, 1),
        }
        return pd.DataFrame(columns)

    def rising(self) -> pd.DataFrame | None:
        """Return each cluster's change, from the surest rise to the surest fall.

        An unfinished period has lines only for the changes that are beyond chance already.
        """
        if not self.compared:
            return None
        table = pd.concat(map(self._against_baseline, self.compared), ignore_index=True)
        table["beyond_chance"] = table["p"] * len(table) < FALSE_ALARMS
        table = table[table["is_whole"] | table["beyond_chance"]]
        surprise = -np.log(table["p"].clip(lower=1e-300)) * np.sign(table["change"])
        return table.iloc[np.lexsort((-table["change"], -surprise))].reset_index(drop=True)
