"""What the page says of the clusters over time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from .._display.text import percent
from .._results.clusters import Clusters
from .._results.periods import Periods
from .._types import Array


def _period_name(start: pd.Timestamp, period: str) -> str:
    if period == "quarter":
        return f"{start.year} Q{start.quarter}"
    return start.isoformat(" ")[: {"year": 4, "month": 7, "hour": 16}.get(period, 10)]


@dataclass(frozen=True, eq=False)
class Timeline:
    periods: Periods
    names: list[str]
    #: The table of `Periods.rising`.
    changes: pd.DataFrame | None

    @classmethod
    def of(cls, clusters: Clusters) -> Self | None:
        """Return None unless the dates span two periods at least."""
        if (periods := Periods.of(clusters)) is None or len(periods.rows) < 2:
            return None
        names = [_period_name(start, periods.period) for start in periods.rows.index]
        return cls(periods, names, periods.rising())

    @cached_property
    def shares(self) -> pd.DataFrame:
        """Periods × clusters. A thin period has none, or its one row would dwarf the others."""
        return self.periods.rows.div(np.where(self.periods.is_thin, np.inf, self.periods.totals), 0)

    def peak(self, cluster: int) -> str:
        """Return a remark on the cluster's largest share of a whole period."""
        shares = self.shares[cluster].to_numpy()[self.periods.whole]
        if not shares.any():
            return ""
        return f"peak {percent(shares.max())} in {self.names[self.periods.whole[shares.argmax()]]}"

    def moving(self, sign: int, count: int) -> list[Any]:
        """Return the lines of the surest rises, or with a sign of -1 falls.

        There are `count` at most, unless more are beyond chance.
        """
        if self.changes is None:
            return []
        own = self.changes[sign * self.changes["change"] > 0][::sign].drop_duplicates("cluster")
        return list(own.head(max(count, own["beyond_chance"].sum())).itertuples())

    @cached_property
    def ranks(self) -> dict[int, int]:
        """Each cluster's place from the surest rise, above 0, to the surest fall, below it."""
        ranked = ((sign, self.moving(sign, len(self.periods.titles))) for sign in (-1, 1))
        return {
            line.cluster: sign * (len(lines) - place)
            for sign, lines in ranked
            for place, line in enumerate(lines)
        }

    @staticmethod
    def outline(values: Array) -> str:
        """Return the SVG path of bars that are 1 wide, and 100 high for the largest."""
        tops = (100 - 100 * values / (values.max() or 1)).round().astype(int)
        return "M0 100" + "".join(f"V{top}h1" for top in tops) + "V100z"
