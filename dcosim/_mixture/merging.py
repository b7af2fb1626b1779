"""Clusters of points on the unit sphere: finding them, and merging the cheapest pair first."""

import numpy as np
from scipy.special import xlogy

from .._embedding.kmeans import kmeans, members, settle
from .._types import Array

#: A merge's loss is divided by this power of the entropy that it removes. At 0, as in Ward,
#: small clusters would always be the first to go. At ½, one group of a large corpus takes most.
_MERGE_POWER, _LEVEL_POWER = 0.5, 0.15
#: A cluster of fewer rows is a stray, and is merged before any other.
FEWEST_ROWS = 3
#: The most levels, the clusters included, and the least ratio that is aimed at between two.
MOST_LEVELS, _LEAST_RATIO = 5, 1.7
_ITERATIONS, _LAST_ITERATIONS = 12, 3
_EARLY_POINTS, _EARLY_POINTS_EACH = 5_000, 50


class _Pairs:
    """The cost of merging each pair, and each cluster's cheapest partner."""

    def __init__(self, sums: Array, sizes: Array, power: float = _MERGE_POWER) -> None:
        self.power = power
        self.products, self.sizes = sums @ sums.T, sizes.astype(np.float64)
        self.is_gone = np.zeros(len(sizes), bool)
        self.costs = np.array([self._costs_of(cluster) for cluster in range(len(sizes))])
        self.partners = self.costs.argmin(axis=1)

    def _costs_of(self, cluster: int) -> Array:
        squares, sizes, size = self.products.diagonal(), self.sizes, self.sizes[cluster]
        together = np.maximum(squares + squares[cluster] + 2 * self.products[cluster], 0)
        loss = np.sqrt(squares) + np.sqrt(squares[cluster]) - np.sqrt(together)
        entropy = xlogy(sizes + size, sizes + size) - xlogy(sizes, sizes) - xlogy(size, size)
        costs = loss / entropy**self.power
        costs[np.minimum(sizes, size) < FEWEST_ROWS] -= 1e6
        costs[self.is_gone] = costs[cluster] = np.inf
        return costs

    def merge_cheapest(self) -> tuple[int, int, float]:
        """Return the cluster that is kept, the one that has gone into it, and the cost."""
        first = int(self.costs[np.arange(len(self.sizes)), self.partners].argmin())
        kept, gone = sorted((first, int(self.partners[first])))
        cost = float(self.costs[kept, gone])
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
        return kept, gone, cost


def merged(points: Array, labels: Array, count: int) -> Array:
    """Return the labels after the merges that leave at most `count` clusters, numbered from 0."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    homes = np.arange(len(sizes))
    if len(sizes) > count:
        pairs = _Pairs((members(labels, len(sizes)) @ points).astype(np.float64), sizes)
        for _ in range(len(sizes) - count):
            kept, gone, _ = pairs.merge_cheapest()
            homes[homes == gone] = kept
    return np.unique(homes, return_inverse=True)[1].astype(np.int32)[labels]


def quick_labels(points: Array, count: int, random: np.random.Generator) -> Array:
    """Return labels by spherical k-means, whose early iterations need only some of the points."""
    some = random.permutation(len(points))[: max(_EARLY_POINTS, _EARLY_POINTS_EACH * count)]
    centres = kmeans(points[some], count, random, spherical=True, iterations=_ITERATIONS)[1]
    return settle(points, centres, _LAST_ITERATIONS, spherical=True)[0]


def levels_above(sums: Array, sizes: Array) -> list[Array]:
    """Return the parents of the clusters with these sums of points, then theirs, and so on.

    The levels' numbers of groups fall by about equal ratios. Each stops where the next merge
    costs most, beside the last. Groups are numbered from the largest.
    """
    count, pairs = len(sizes), _Pairs(sums.astype(np.float64), np.maximum(sizes, 1), _LEVEL_POWER)
    merges = [pairs.merge_cheapest() for _ in range(count - 1)]
    logs = np.log(np.maximum.accumulate([max(cost, 1e-9) for *_, cost in merges]))
    # After merge i there are count - 1 - i groups.
    jumps = dict(zip(range(count - 1, 1, -1), np.diff(logs), strict=True))
    below, homes, parents = np.arange(count), np.arange(count), []
    for levels_left in range(MOST_LEVELS - 1, 0, -1):
        n_below = int(below.max()) + 1
        ratio = max((n_below / 2) ** (1 / (levels_left + 0.5)), _LEAST_RATIO)
        near = [k for k in jumps if ratio**0.5 <= n_below / k <= ratio**1.5]
        if not near:
            break
        for kept, gone, _ in merges[count - n_below : count - max(near, key=jumps.__getitem__)]:
            homes[homes == gone] = kept
        groups = by_size(np.unique(homes, return_inverse=True)[1], sizes)
        parents.append(groups[np.unique(below, return_index=True)[1]])
        below = groups
    return parents


def by_size(labels: Array, weights: Array | None = None) -> Array:
    """Return the labels renumbered so that the largest cluster is first."""
    order = np.argsort(-np.bincount(labels, weights), kind="stable")
    return np.argsort(order).astype(np.int32)[labels]
