"""How the clusters relate: each one's nearest, the tree, and places on a map."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self
from unicodedata import east_asian_width

import numpy as np
import pandas as pd
import scipy.cluster.hierarchy
import scipy.linalg
import scipy.spatial
from threadpoolctl import threadpool_limits

from .._display.clusters import COLOURS, highest
from .._results.clusters import Clusters
from .._runtime.stage import single_threaded_blas
from .._types import Array

#: The map's width and height, in the units of its places and radii.
MAP_SIZE = np.array([600.0, 540.0])
#: The share of the map that its discs cover, and the least and greatest radius of one.
_COVERED, _RADII = 0.24, (2.5, 62.0)
#: A plane has room for the distances of this few clusters. Of more, it can keep only neighbours.
_MOST_PROJECTED = 6
_NUDGES = 150
#: Below this cosine, only the very nearest cluster is worth naming.
ALIKE = 0.02


@dataclass(frozen=True, eq=False)
class Kinship:
    """Everything here is in the order of the table's lines."""

    table: pd.DataFrame
    cosines: Array
    linkage: Array

    @classmethod
    def of(cls, clusters: Clusters) -> Self:
        return cls(clusters.table(), clusters.likeness, clusters.linkage)

    @cached_property
    def numbers(self) -> list[int]:
        return self.table["cluster"].tolist()

    def nearest(self, line: int, count: int) -> list[tuple[int, float]]:
        """Return the numbers of the clusters most like one, with their cosines."""
        cosines = self.cosines[line]
        others = [each for each in np.argsort(-cosines, kind="stable")[: count + 1] if each != line]
        others = others[:1] + [other for other in others[1:count] if cosines[other] >= ALIKE]
        return [(self.numbers[other], float(cosines[other])) for other in others]

    def closest_pairs(self, count: int) -> list[tuple[int, int, float]]:
        """Return the most alike pairs of clusters, lower number first, with their cosines."""
        cosines = np.triu(self.cosines, 1).ravel()
        best = [place for place in highest(cosines, count) if cosines[place] >= ALIKE]
        pairs = (sorted(self.numbers[n] for n in divmod(at, len(self.table))) for at in best)
        return [
            (low, high, float(cosines[at])) for (low, high), at in zip(pairs, best, strict=True)
        ]

    @cached_property
    def leaves(self) -> Array:
        """The lines, from the top of the tree to its bottom."""
        if not len(self.linkage):
            return np.arange(len(self.table))
        return scipy.cluster.hierarchy.leaves_list(self.linkage)

    @cached_property
    def leaf_places(self) -> dict[int, int]:
        return {self.numbers[line]: place for place, line in enumerate(self.leaves)}

    @cached_property
    def _node_colours(self) -> Array:
        """Give each of ten branches a colour, by dividing the largest in turn; -1 above them."""
        n, children = len(self.table), self.linkage[:, :2].astype(int)
        counts, lowest = np.r_[np.ones(n), self.linkage[:, 3]], list(self.numbers)
        for left, right in children:
            lowest.append(min(lowest[left], lowest[right]))
        branches = [2 * n - 2] if n else []
        while len(branches) < min(n, len(COLOURS)):
            branches.remove(largest := max(branches, key=counts.__getitem__))
            branches += children[largest - n].tolist()
        colours = np.full(len(counts), -1)
        colours[sorted(branches, key=lowest.__getitem__)] = range(len(branches))
        for node in range(2 * n - 2, n - 1, -1):
            if colours[node] >= 0:
                colours[children[node - n]] = colours[node]
        return colours

    @cached_property
    def colours(self) -> dict[int, int]:
        """Each cluster's place in `COLOURS`. Clusters of one branch share it."""
        return dict(zip(self.numbers, self._node_colours.tolist(), strict=False))

    def forks(self) -> list[tuple[int, Array]]:
        """Return each join's colour and four corners: a height, and a place among the leaves."""
        n = len(self.table)
        points = np.zeros((n + len(self.linkage), 2))
        points[self.leaves, 1] = np.arange(n)
        forks = []
        for node, (left, right, height, _) in enumerate(self.linkage, n):
            one, other = points[int(left)], points[int(right)]
            points[node] = height, (one[1] + other[1]) / 2
            corners = np.array([one, (height, one[1]), (height, other[1]), other])
            forks.append((int(self._node_colours[node]), corners))
        return forks

    @cached_property
    def radii(self) -> Array:
        sizes = self.table["size"].to_numpy()
        areas = _COVERED * MAP_SIZE.prod() * sizes / max(sizes.sum(), 1)
        radii = np.sqrt(areas / np.pi)
        return np.maximum(radii * _RADII[1] / radii.max(initial=_RADII[1]), _RADII[0])

    @cached_property
    def places(self) -> Array:
        """Each disc's centre. Like clusters lie close, and discs are nudged off each other."""
        # Or the sums' order, and so the map, would follow the machine.
        with single_threaded_blas(), threadpool_limits(1, "openmp"):
            points = _flattened(self.cosines.astype(float))
        extent = np.ptp(points, axis=0)
        shares = np.where(extent > 1e-6, (points - points.min(axis=0)) / (extent + 1e-12), 0.5)
        margin = np.maximum(self.radii[:, None] + 2, [30, 12])
        points, random = margin + shares * (MAP_SIZE - 2 * margin), np.random.default_rng(0)
        for _ in range(_NUDGES):
            # Discs on one spot, as in a corner, need a direction in which to part.
            points += random.uniform(-0.1, 0.1, points.shape)
            points = np.clip(_nudged(points, self.radii + 1), margin, MAP_SIZE - margin)
        return points

    def name_places(self, names: Sequence[str], font_size: float) -> dict[int, Array]:
        """Return where to centre the names that have room, by line. The largest choose first."""
        ems = [sum(1 if east_asian_width(c) in "WF" else 0.6 for c in name) for name in names]
        halves = font_size * np.c_[np.array(ems) + 0.4, np.full(len(ems), 1.3)] / 2
        shifts = np.minimum(0.8 * self.radii, 1.4 * font_size)
        places = self.places.copy()
        shown: list[int] = []
        for line, half in enumerate(halves):
            for shift in (0, shifts[line], -shifts[line]):
                place = np.clip(self.places[line] + (0, shift), half, MAP_SIZE - half)
                if not (np.abs(places[shown] - place) < halves[shown] + half).all(axis=1).any():
                    places[line] = place
                    shown.append(line)
                    break
        return {line: places[line] for line in shown}


def _flattened(cosines: Array) -> Array:
    """Return points in a plane: the principal axes, refined by t-SNE if the points are many."""
    n = len(cosines)
    centred = cosines - cosines.mean(axis=0) - cosines.mean(axis=1)[:, None] + cosines.mean()
    if n < 3:
        return np.c_[np.arange(n), np.zeros(n)]
    values, axes = scipy.linalg.eigh(centred, subset_by_index=(n - 2, n - 1))
    points = (axes * np.sqrt(np.maximum(values, 0)))[:, ::-1]
    if n <= _MOST_PROJECTED or points.std() < 1e-6:
        return points
    from sklearn.manifold import TSNE

    start, distances = 1e-4 * points / points.std(), np.sqrt(np.maximum(1 - cosines, 0))
    # The usual steps are made for thousands of points, and would scatter so few.
    settings = {"early_exaggeration": 4, "learning_rate": max(n / 8, 5), "max_iter": 500}
    settings |= {"perplexity": float(np.clip(n / 5, 2, 15)), "random_state": 0}
    return TSNE(metric="precomputed", init=start, **settings).fit_transform(distances)


def _nudged(points: Array, radii: Array) -> Array:
    pairs = scipy.spatial.KDTree(points).query_pairs(2 * radii.max(), output_type="ndarray")
    one, other = pairs.T
    gaps = points[one] - points[other]
    distances = np.maximum(np.hypot(*gaps.T), 1e-9)
    pushes = gaps * (np.maximum(radii[one] + radii[other] - distances, 0) / distances / 2)[:, None]
    moves = np.zeros_like(points)
    np.add.at(moves, one, pushes)
    np.add.at(moves, other, -pushes)
    # In small steps, or a disc that many push at once would leap among strangers.
    return points + moves / np.maximum(4 * np.hypot(*moves.T) / radii, 1)[:, None]
