"""k-means, in space or on the unit sphere. Points are rows.

scikit-learn's has no spherical form, and its threads add up their parts in any order.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse

from .._kernels.centres import list_nearest, nearest_listed
from .._types import Array, Sparse
from .projection import unit_rows

#: Seeds are chosen among this many points, or so many for each centre.
_SEEDING_POINTS, _SEEDING_POINTS_EACH = 3_000, 8
_SEEDING_TRIALS, _SEEDED_AT_ONCE = 4, 12
_ITERATIONS = 100
#: Iterations stop once no more than this share of the points moves.
_SETTLED = 0.002
#: The most products of points with centres that are held at once.
_PRODUCTS = 2**20
#: With so many centres, a point lists its few nearest, and tries only those for a few iterations.
_MANY_CENTRES, _LISTED, _LISTED_ITERATIONS = 64, 4, 3


def members(labels: Array, count: int, weights: Array | None = None) -> Sparse:
    """Return clusters × points, whose product with the points is each cluster's sum."""
    values = np.ones(len(labels), np.float32) if weights is None else weights.astype(np.float32)
    arrays = (values, labels, np.arange(len(labels) + 1))
    return scipy.sparse.csc_array(arrays, shape=(count, len(labels)))


def _halves(centres: Array) -> Array:
    return np.square(centres).sum(axis=1) / 2


def _products(points: Array, centres: Array) -> Iterator[tuple[slice, Array]]:
    step = max(1, _PRODUCTS // len(centres))
    for at in range(0, len(points), step):
        yield slice(at, at + step), points[at : at + step] @ centres.T


def nearest_centre(points: Array, centres: Array) -> Array:
    labels, halves = np.empty(len(points), np.int32), _halves(centres)
    for some, products in _products(points, centres):
        products -= halves
        labels[some] = products.argmax(axis=1)
    return labels


class _CentreSearch:
    """Finds the points' nearest centres again and again, as the centres move."""

    def __init__(self, points: Array) -> None:
        self.points, self.lists = points, np.empty((len(points), _LISTED), np.int32)
        #: For how many more searches the lists serve.
        self.uses_left = 0

    def nearest(self, centres: Array) -> Array:
        if len(centres) < _MANY_CENTRES:
            return nearest_centre(self.points, centres)
        points, centres = (np.ascontiguousarray(x, np.float32) for x in (self.points, centres))
        halves = _halves(centres)
        if self.uses_left:
            self.uses_left -= 1
            return nearest_listed(points, centres, halves, self.lists)
        for some, products in _products(points, centres):
            list_nearest(products, halves, self.lists[some])
        self.uses_left = _LISTED_ITERATIONS
        return self.lists[:, 0].copy()


def _seeds(points: Array, count: int, weights: Array, random: np.random.Generator) -> Array:
    """Return centres by greedy k-means++."""
    some = random.permutation(len(points))[: max(_SEEDING_POINTS, _SEEDING_POINTS_EACH * count)]
    points, weights = points[some], weights[some]
    squares = np.square(points).sum(axis=1)

    def costs(centres: Array) -> Array:
        products = points[centres] @ points.T
        return np.maximum(squares + squares[centres, None] - 2 * products, 0) * weights

    chosen, [least] = [0], costs(np.array([0]))
    while len(chosen) < count:
        # Later centres share their trials, so that the points are read once for several.
        batch = min(1 + len(chosen) // 4, _SEEDED_AT_ONCE, count - len(chosen))
        filled = np.cumsum(least)
        trials = np.searchsorted(filled[:-1], random.random(_SEEDING_TRIALS * batch) * filled[-1])
        offers = costs(trials)
        for _ in range(batch):
            best = np.minimum(least, offers).sum(axis=1).argmin()
            chosen.append(trials[best])
            least = np.minimum(least, offers[best])
    return points[chosen]


def settle(
    points: Array,
    centres: Array,
    iterations: int,
    spherical: bool = False,
    weights: Array | None = None,
) -> tuple[Array, Array]:
    """Return labels and centres after Lloyd's iterations. An empty cluster takes a far point.

    With many centres, most iterations try only the few that were nearest to each point.
    """
    labels, search = np.full(len(points), -1), _CentreSearch(points)
    for _ in range(iterations):
        before, labels = labels, search.nearest(centres)
        if np.count_nonzero(before != labels) <= _SETTLED * len(labels):
            break
        shares = members(labels, len(centres), weights)
        sizes = shares.sum(axis=1)
        means = (shares @ points) / np.where(sizes > 0, sizes, 1)[:, None]
        if len(empty := np.flatnonzero(sizes == 0)):
            distances = np.square(points - means[labels]).sum(axis=1)
            means[empty] = points[np.argsort(-distances, kind="stable")[: len(empty)]]
            search.uses_left = 0
        centres = unit_rows(means) if spherical else means
    return labels, centres


def kmeans(
    points: Array,
    n_clusters: int,
    random: np.random.Generator,
    n_init: int = 1,
    weights: Array | None = None,
    spherical: bool = False,
    iterations: int = _ITERATIONS,
) -> tuple[Array, Array]:
    """Return the labels and centres of the best of `n_init` runs.

    With fewer distinct points than clusters, some clusters are empty.
    """
    count = min(n_clusters, len(points))
    shares = np.ones(len(points), np.float32) if weights is None else weights / weights.mean()
    runs = [
        settle(points, _seeds(points, count, shares, random), iterations, spherical, shares)
        for _ in range(n_init)
    ]
    if n_init == 1:
        return runs[0]
    return min(runs, key=lambda run: shares @ np.square(points - run[1][run[0]]).sum(axis=1))
