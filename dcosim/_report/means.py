"""What the page says of each kept number."""

import math
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pandas as pd

from .._results.averages import FEWEST_VALUES, ranked_averages
from .._results.clusters import Clusters

_MOST_FIELDS = 4


@dataclass(frozen=True, eq=False)
class Means:
    field: str
    overall: float
    #: The lines of `ranked_averages` that have enough values, by cluster.
    table: pd.DataFrame

    def extreme(self, sign: int, count: int) -> list[Any]:
        """Return the lines furthest above the overall mean, or with a sign of -1 below it.

        Those beyond chance come first, so that small clusters' luck cannot hide them.
        """
        own = self.table[sign * (self.table["mean"] - self.overall) > 0][::-sign]
        own = own.sort_values("beyond_chance", ascending=False, kind="stable")
        return list(own.head(count).itertuples())

    def shown(self, value: float) -> str:
        """Format a value with the decimals that show two digits of the usual error."""
        scale = self.table["error"].median() or self.table["mean"].abs().max() / 100 or 1
        return f"{value:,.{min(max(1 - math.floor(math.log10(scale)), 0), 12)}f}"


def means_of(clusters: Clusters) -> list[Means]:
    found = (
        Means(field, table["overall"][0], enough.set_index("cluster"))
        for field, table in ranked_averages(clusters).items()
        if len(enough := table[table["rows"] >= FEWEST_VALUES]) > 1
    )
    return list(islice(found, _MOST_FIELDS))
