"""Clusters of points on the unit sphere: finding them, and merging the cheapest pair first."""

import numpy as np
from scipy.special import xlogy

from .._embedding.kmeans import kmeans, members, settle
from .._embedding.projection import unit_rows
from .._types import Array

#: A merge's loss is divided by this power of the entropy that it removes. At 0, as in Ward,
#: small clusters would always be the first to go.
_MERGE_POWER = 0.5
#: A cluster of fewer rows is a stray, and is merged before any other.
FEWEST_ROWS = 3
_ITERATIONS, _LAST_ITERATIONS = 12, 3
_EARLY_POINTS, _EARLY_POINTS_EACH = 5_000, 50


class _Pairs:
    """The cost of merging each pair, and each cluster's cheapest partner."""

    def __init__(self, sums: Array, sizes: Array) -> None:
        self.products, self.sizes = sums @ sums.T, sizes.astype(np.float64)
        self.is_gone = np.zeros(len(sizes), bool)
        self.costs = np.array([self._costs_of(cluster) for cluster in range(len(sizes))])
        self.partners = self.costs.argmin(axis=1)

    def _costs_of(self, cluster: int) -> Array:
        squares, sizes, size = self.products.diagonal(), self.sizes, self.sizes[cluster]
        together = np.maximum(squares + squares[cluster] + 2 * self.products[cluster], 0)
        loss = np.sqrt(squares) + np.sqrt(squares[cluster]) - np.sqrt(together)
        entropy = xlogy(sizes + size, sizes + size) - xlogy(sizes, sizes) - xlogy(size, size)
        costs = loss / entropy**_MERGE_POWER
        costs[np.minimum(sizes, size) < FEWEST_ROWS] -= 1e6
        costs[self.is_gone] = costs[cluster] = np.inf
        return costs

    def merge_cheapest(self) -> tuple[int, int]:
        """Return the cluster that is kept, and the one that has gone into it."""
        first = int(self.costs[np.arange(len(self.sizes)), self.partners].argmin())
        kept, gone = sorted((first, int(self.partners[first])))
        self.products[kept] += self.products[gone]
        self.products[:, kept] += self.products[:, gone]
        self.products[kept, kept] = max(self.products[kept, kept], 0)
        self.sizes[kept] += self.sizes[gone]
        self.is_gone[gone] = True
        self.costs[gone] = self.costs[:, gone] = np.inf
        self.costs[kept] = self.costs[:, kept] = self._costs_of(kept)
        # The cheapest pair is always known to one of its two, so others need no new partner.
        stale = ((self.partners == kept) | (self.partners == gone)) & ~self.is_gone
        stale[kept] = True
        self.partners[stale] = self.costs[stale].argmin(axis=1)
        return kept, gone


def merged(points: Array, labels: Array, count: int) -> Array:
    """Return the labels after the merges that leave at most `count` clusters, numbered from 0."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    homes = np.arange(len(sizes))
    if len(sizes) > count:
        pairs = _Pairs((members(labels, len(sizes)) @ points).astype(np.float64), sizes)
        for _ in range(len(sizes) - count):
            kept, gone = pairs.merge_cheapest()
            homes[homes == gone] = kept
    return np.unique(homes, return_inverse=True)[1].astype(np.int32)[labels]


def quick_labels(points: Array, count: int, random: np.random.Generator) -> Array:
    """Return labels by spherical k-means, whose early iterations need only some of the points."""
    some = random.permutation(len(points))[: max(_EARLY_POINTS, _EARLY_POINTS_EACH * count)]
    centres = kmeans(points[some], count, random, spherical=True, iterations=_ITERATIONS)[1]
    return settle(points, centres, _LAST_ITERATIONS, spherical=True)[0]


def settled(points: Array, labels: Array, iterations: int) -> Array:
    """Return the labels after a few iterations of spherical k-means."""
    centres = unit_rows(members(labels, labels.max() + 1) @ points)
    return settle(points, centres, iterations, spherical=True)[0]
