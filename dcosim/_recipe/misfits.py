"""Small clusters that the sample missed, found among the rows that fit their clusters worst."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from .._blockmodel.scorer import Scorer
from .._embedding.kmeans import members
from .._embedding.projection import unit_rows
from .._matrix.matrix import BlockMatrix
from .._matrix.profile import row_sums
from .._matrix.row_values import RowValues
from .._matrix.rows import slice_rows
from .._matrix.steps import reciprocal
from .._matrix.sweep import values_of_rows
from .._runtime.run import Run
from .._runtime.stage import run_stage
from .._storage.csr import offsets_of
from .._storage.folders import Folder
from .._types import Array, Sparse
from .judge import gain, sums_of
from .merging import quick_labels
from .rule import SMALL_SHARE, ClusterSums
from .survey import Survey, smoothed

MISFIT_DIMENSIONS = 64
#: The most rows that are looked at again, and the largest share of all the rows.
MOST_MISFITS, _MISFIT_SHARE = 16_384, 1 / 16
_MOST_GROUPS, _FEWEST_ROWS = 128, 20
#: A group must fit its rows this many times as well as their clusters do, and at least this
#: share as well as the typical row is fitted.
_IMPROVEMENT, _LEAST_FIT = 1.5, 0.4
#: Groups whose centres have this cosine, seen from the corpus's centre, are parts of one.
_SAME = 0.4
#: In the test against chance: the share of a row's terms that are drawn from its group's, and the
#: nats a row that are asked for besides.
_OWN_SHARE, _MARGIN = 0.4, 1.0


def centre_of(clusters: ClusterSums) -> Array:
    """Return the mean of the clusters' means, leaving out those that are too small to be sure."""
    weights = np.minimum(clusters.sizes, clusters.sizes.mean())
    return (weights * reciprocal(clusters.sizes) / weights.sum()).astype(np.float32) @ clusters.sums


def _directions(clusters: ClusterSums, centre: Array, out: Array | None = None) -> Array:
    """Return unit vectors from the centre to the clusters' means."""
    means = np.multiply(clusters.sums, reciprocal(clusters.sizes).astype(np.float32)[:, None], out)
    means -= centre
    return unit_rows(means, out=means)


def _fit_of_block(
    offsets: Array, origins: Array, block: Sparse, products: Array
) -> tuple[Array, Array]:
    evidence, along = np.vsplit(products, 2)
    labels, present = (evidence + offsets[:, None]).argmax(axis=0), np.diff(block.indptr) > 0
    fits = np.where(present, along[labels, np.arange(len(labels))] - origins[labels], np.inf)
    return np.where(present, labels, -1).astype(np.int32), fits.astype(np.float32)


def fit_of_rows(
    rows: BlockMatrix, scorer: Scorer, clusters: ClusterSums, folder: Folder
) -> list[RowValues]:
    """Return each row's cluster, and how far it lies from the centre in that one's direction."""
    centre, wide = centre_of(clusters), np.vstack([scorer.weights, clusters.sums])
    directions = _directions(clusters, centre, out=wide[len(scorer.weights) :])
    finish = partial(_fit_of_block, scorer.offsets, directions @ centre)
    places = {"int32": folder / "labels", "float32": folder / "fits"}
    return values_of_rows(rows, wide, finish, places, "Finding misfits")


def misfit_count(n_rows: int, most: int) -> int:
    return max(1, min(MOST_MISFITS, most, int(_MISFIT_SHARE * n_rows)))


def smallest_clusters(sizes: Array, n_rows: int) -> Array:
    """Return the small clusters, as many as hold at most so many rows.

    The sample held few of their rows, so one of them may be several, or half chance.
    """
    order = np.argsort(sizes, kind="stable")
    return order[(sizes[order].cumsum() <= n_rows) & (sizes[order] < SMALL_SHARE * sizes.mean())]


def _fit_among(rows: Sparse, centre: Array) -> Array:
    """Return each row's fit to the mean of the others."""
    total = np.bincount(rows.indices, rows.data, len(centre)) - rows.shape[0] * centre
    along = rows @ total - centre @ total
    squares = row_sums(rows, np.square(rows.data)) - 2 * (rows @ centre) + centre @ centre
    return (along - squares) * reciprocal(np.sqrt(np.abs(total @ total - 2 * along + squares)))


def likeness_of(clusters: ClusterSums, centre: Array) -> Array:
    """Return the cosines of the clusters' means, seen from the centre."""
    directions = _directions(clusters, centre)
    return directions @ directions.T


@dataclass(frozen=True, eq=False)
class Usual:
    """The corpus as a whole, which a group of misfits must stand out from."""

    n_rows: int
    #: The number of rows that use each term.
    df: Array
    #: The median of the rows' fits, and the centre that they are measured from.
    fit: float
    centre: Array

    @classmethod
    def of(cls, n_rows: int, df: Array, fits: Array, clusters: ClusterSums) -> Self:
        return cls(n_rows, df, float(np.median(fits)), centre_of(clusters))

    def is_beyond_chance(self, group: Sparse) -> bool:
        """Whether the rows foretell each other's terms by more nats than it takes to name them.

        Among very many rows, some always share a few terms.
        """
        terms, size = group[:, : len(self.df)], group.shape[0]
        others = np.bincount(terms.indices)[terms.indices] - 1
        lifts = others / max(terms.nnz, 1) / (self.df[terms.indices] / self.df.sum())
        nats = np.log(1 - _OWN_SHARE + _OWN_SHARE * lifts).sum()
        return bool(nats > size * (np.log(self.n_rows / size) + _MARGIN))


@dataclass(frozen=True, eq=False)
class Newcomers:
    #: Each misfit's new cluster, or -1.
    groups: Array
    clusters: ClusterSums
    #: The cluster that holds most of each one's rows so far.
    hosts: Array


def _sums_of_groups(rows: Sparse, groups: Array) -> ClusterSums:
    found = groups >= 0
    return ClusterSums(np.bincount(groups[found]), sums_of(rows[found], groups[found]).toarray())


def _newcomers(
    survey: Survey, labels: Array, fits: Array, usual: Usual, key: int
) -> Newcomers | None:
    rows, random = survey.rows.read_single(), np.random.default_rng(key)
    points = smoothed(survey.space.points(), survey.graph(), 2)
    count = int(np.clip(survey.n_rows // (2 * _FEWEST_ROWS), 1, _MOST_GROUPS))
    proposed = quick_labels(points, count, random)
    groups, bars = (
        np.full(len(proposed), -1),
        np.maximum(_IMPROVEMENT * fits, _LEAST_FIT * usual.fit),
    )
    order = np.argsort(proposed, kind="stable")
    by_group = rows[order]
    for low, high in pairwise(np.unique(offsets_of(np.bincount(proposed))).tolist()):
        own = order[low:high]
        better = own[_fit_among(slice_rows(by_group, low, high), usual.centre) > bars[own]]
        if len(better) >= _FEWEST_ROWS and usual.is_beyond_chance(rows[better]):
            groups[better] = groups.max() + 1
    if not (found := groups >= 0).any():
        return None
    same = likeness_of(_sums_of_groups(rows, groups), usual.centre) > _SAME
    groups[found] = connected_components(same, directed=False)[1][groups[found]]
    hosts = [np.bincount(labels[groups == group]).argmax() for group in range(groups.max() + 1)]
    return Newcomers(groups, _sums_of_groups(rows, groups), np.array(hosts))


def find_newcomers(
    survey: Survey, labels: Array, fits: Array, usual: Usual, run: Run
) -> Newcomers | None:
    """Return the clusters that the survey of the misfits shows, given their labels and fits."""
    task = partial(_newcomers, survey, labels, fits, usual, run.key("misfits"))
    return run_stage("Clustering the misfits", [task], survey.memory(_MOST_GROUPS))[0]


def _merges_to_try(sums: Array, sizes: Array) -> list[tuple[int, int]]:
    """Return the closest pair of clusters, and the smallest cluster with its nearest."""
    clusters = ClusterSums(sizes, sums)
    likeness = likeness_of(clusters, centre_of(clusters))
    np.fill_diagonal(likeness, -np.inf)
    firsts = (int(likeness.max(axis=1).argmax()), int(sizes.argmin()))
    return [(int(likeness[first].argmax()), first) for first in firsts]


def make_room(
    clusters: ClusterSums, newcomers: Newcomers, n_terms: int, n_pinned: int
) -> Array | None:
    """Return numbers for the clusters and then the newcomers, with no more of them in use.

    A newcomer takes the number that a merge sets free, if SPLBM's gain rises by the exchange.
    Otherwise it gets that of its host. If none takes a number, return None. The first
    `n_pinned` clusters keep theirs.
    """
    count, fresh = len(clusters.sizes), newcomers.clusters
    taken = members(newcomers.hosts, count)
    sums = np.vstack([clusters.sums - taken @ fresh.sums, fresh.sums])
    sizes = np.append(np.maximum(clusters.sizes - taken @ fresh.sizes, 0), fresh.sizes)
    terms = scipy.sparse.csr_array(np.maximum(sums[:, :n_terms], 0))
    homes = unchanged = np.append(np.arange(count), newcomers.hosts)
    for newcomer in count + np.argsort(-fresh.sizes, kind="stable"):
        options, together = [homes], members(homes, count)
        for kept, gone in _merges_to_try(together @ sums, together @ sizes):
            kept, gone = (gone, kept) if gone < n_pinned else (kept, gone)
            if gone >= n_pinned:
                options.append(np.where(homes == gone, kept, homes))
                options[-1][newcomer] = gone
        homes = max(options, key=lambda option: gain(sums_of(terms, option)))
    return None if homes is unchanged else homes
