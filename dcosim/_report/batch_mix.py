"""What the page says of the batches that each cluster's rows come from."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.stats import binom

from .._display.clusters import COLOURS
from .._results.clusters import Clusters
from .._results.markers import Strata
from .._types import Array
from .classes import MISSING

#: A bar shows so many of a cluster's batches.
_MOST_PARTS = 20
#: A cluster is of one batch if the others give under this share of it, and this part of their due.
_OTHERS_SHARE, _PART_OF_DUE = 0.05, 0.1
#: The chance that a page points out any cluster, where the batches are dealt at random.
_FALSE_ALARMS = 0.02


@dataclass(frozen=True)
class BarPart:
    name: Any
    colour: int
    #: Where it starts in its bar, and its share of it.
    start: float
    share: float


@dataclass(frozen=True, eq=False)
class BatchMix:
    field: str
    names: list[Any]
    #: Clusters' numbers × batches.
    sizes: Array

    @classmethod
    def of(cls, clusters: Clusters) -> Self | None:
        """Return the mix, or None unless the clustered rows come from two batches or more."""
        if clusters.fields is None or clusters.fields.batch is None:
            return None
        strata = Strata.of(clusters.labels, clusters.n_numbers, clusters.fields)
        used = np.flatnonzero(strata.sizes.any(axis=0))
        names = [MISSING if name is None else name for name in strata.names[used]]
        return cls(clusters.fields.batch, names, strata.sizes[:, used]) if len(used) > 1 else None

    @property
    def has_own_colours(self) -> bool:
        return len(self.names) <= len(COLOURS)

    def bar(self, cluster: int | None = None) -> list[BarPart]:
        """Return the largest batches of a cluster, or of all the rows, in the names' order."""
        sizes = self.sizes.sum(axis=0) if cluster is None else self.sizes[cluster]
        largest = np.argsort(-sizes, kind="stable")[: min(_MOST_PARTS, np.count_nonzero(sizes))]
        shown = np.sort(largest)
        shares = sizes[shown] / max(sizes.sum(), 1)
        return [
            BarPart(self.names[batch], batch % len(COLOURS), end - share, share)
            for batch, share, end in zip(shown.tolist(), shares, shares.cumsum(), strict=True)
        ]

    def lone(self) -> dict[int, str]:
        """Return the clusters that come all, or all but a few, from one batch; and its name."""
        totals, main = self.sizes.sum(axis=1), self.sizes.argmax(axis=1)
        others = totals - self.sizes.max(axis=1)
        due = 1 - self.sizes.sum(axis=0)[main] / totals.sum()
        are_few = others <= np.minimum(_OTHERS_SHARE, _PART_OF_DUE * due) * totals
        n_tests = np.count_nonzero(totals) * len(self.names)
        is_sure = binom.cdf(others, totals, due) < _FALSE_ALARMS / n_tests
        return {c: self.names[main[c]] for c in np.flatnonzero(are_few & is_sure).tolist()}
