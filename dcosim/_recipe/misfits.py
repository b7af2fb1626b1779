"""Small clusters that the sample missed, found among the rows that fit their clusters worst."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from .._blockmodel.scorer import Scorer
from .._embedding.kmeans import kmeans, members
from .._embedding.projection import unit_rows
from .._matrix.matrix import BlockMatrix
from .._matrix.profile import row_sums
from .._matrix.steps import reciprocal
from .._matrix.sweep import apply_narrow
from .._runtime.run import Run
from .._runtime.stage import run_stage
from .._types import Array, Sparse
from .judge import gain, sums_of
from .rule import ClusterSums
from .survey import Survey, smoothed

MISFIT_DIMENSIONS = 64
#: The most rows that are looked at again, and the largest share of all the rows.
_MOST_MISFITS, _MISFIT_SHARE = 16_384, 1 / 16
_MOST_GROUPS, _FEWEST_ROWS = 128, 20
#: A group must fit its rows this many times as well as their clusters do, and at least this
#: share as well as the typical row is fitted.
_IMPROVEMENT, _LEAST_FIT = 1.5, 0.6
#: Groups whose centres have this cosine, seen from the corpus's centre, are parts of one.
_SAME = 0.5


def _lengths(block: Sparse) -> Array:
    return np.sqrt(row_sums(block, np.square(block.data)))


def _fit_of_block(offsets: Array, block: Sparse, products: Array) -> tuple[Array, Array]:
    evidence, along = np.vsplit(products, 2)
    labels, present = (evidence + offsets[:, None]).argmax(axis=0), np.diff(block.indptr) > 0
    cosines = along[labels, np.arange(len(labels))] * reciprocal(_lengths(block))
    fits = np.where(present, cosines, np.inf)
    return np.where(present, labels, -1).astype(np.int32), fits.astype(np.float32)


def fit_of_rows(rows: BlockMatrix, scorer: Scorer, clusters: ClusterSums) -> tuple[Array, Array]:
    """Return each row's cluster, and its cosine with that cluster's sum, or inf if it is empty."""
    wide = np.vstack([scorer.weights, unit_rows(clusters.sums)])
    found = apply_narrow(rows, wide, partial(_fit_of_block, scorer.offsets), "Finding misfits")
    labels, fits = map(np.concatenate, zip(*found, strict=True))
    return labels, fits


def worst_rows(fits: Array, n_filled: int, most: int) -> Array:
    count = max(1, min(_MOST_MISFITS, most, int(_MISFIT_SHARE * n_filled)))
    return np.sort(np.argpartition(fits, count - 1)[:count])


def _fit_among(rows: Sparse) -> Array:
    """Return each row's cosine with the sum of the others, but for the heaviest column.

    Rows that have one word in common, and no more, are not a subject.
    """
    total = rows.sum(axis=0, dtype=np.float64)
    rows = rows[:, np.arange(len(total)) != total.argmax()]
    total = np.delete(total, total.argmax())
    along, squares = rows @ total, _lengths(rows) ** 2
    others = np.maximum(total @ total - 2 * along + squares, 0)
    return (along - squares) * reciprocal(np.sqrt(others * squares))


def _likeness(sums: Array, sizes: Array, centre: Array) -> Array:
    """Return the cosines of the clusters' means, seen from the centre."""
    directions = unit_rows((sums * reciprocal(sizes)[:, None] - centre).astype(np.float32))
    return directions @ directions.T


def _groups(survey: Survey, fits: Array, typical: float, centre: Array, key: int) -> Array:
    """Return each misfit's new cluster, or -1."""
    rows, random = survey.rows.read_single(), np.random.default_rng(key)
    points = smoothed(survey.space.points(), survey.graph(), 2)
    count = int(np.clip(survey.n_rows // (2 * _FEWEST_ROWS), 1, _MOST_GROUPS))
    proposed = kmeans(points, count, random, spherical=True, iterations=15)[0]
    groups = np.full(len(proposed), -1)
    for group in range(count):
        if len(own := np.flatnonzero(proposed == group)) >= _FEWEST_ROWS:
            better = _fit_among(rows[own]) > np.maximum(
                _IMPROVEMENT * fits[own], _LEAST_FIT * typical
            )
            if better.sum() >= max(_FEWEST_ROWS, len(own) / 2):
                groups[own[better]] = groups.max() + 1
    if (found := groups >= 0).any():
        sums = sums_of(rows[found], groups[found]).toarray()
        same = _likeness(sums, np.bincount(groups[found]), centre) > _SAME
        groups[found] = connected_components(same, directed=False)[1][groups[found]]
    return groups


def _propose(
    survey: Survey, labels: Array, fits: Array, typical: float, centre: Array, key: int
) -> "Newcomers | None":
    groups = _groups(survey, fits, typical, centre, key)
    if not (found := groups >= 0).any():
        return None
    rows = survey.rows.read_single()[found]
    sums = sums_of(rows, groups[found]).toarray()
    hosts = [np.bincount(labels[groups == group]).argmax() for group in range(len(sums))]
    return Newcomers(groups, ClusterSums(np.bincount(groups[found]), sums), np.array(hosts))


@dataclass(frozen=True, eq=False)
class Newcomers:
    #: Each misfit's new cluster, or -1.
    groups: Array
    clusters: ClusterSums
    #: The cluster that holds most of each one's rows so far.
    hosts: Array


def find_newcomers(
    survey: Survey, labels: Array, fits: Array, typical: float, clusters: ClusterSums, run: Run
) -> Newcomers | None:
    """Return the clusters that the survey of the misfits shows, given their labels and fits."""
    centre = clusters.sums.sum(axis=0) / clusters.sizes.sum()
    task = partial(_propose, survey, labels, fits, typical, centre, run.key("misfits"))
    return run_stage("Clustering the misfits", [task], survey.memory(_MOST_GROUPS))[0]


def _merges_to_try(sums: Array, sizes: Array) -> list[tuple[int, int]]:
    """Return the closest pair of clusters, and the smallest cluster with its nearest."""
    likeness = _likeness(sums, sizes, sums.sum(axis=0) / sizes.sum())
    np.fill_diagonal(likeness, -np.inf)
    firsts = (int(likeness.max(axis=1).argmax()), int(sizes.argmin()))
    return [(int(likeness[first].argmax()), first) for first in firsts]


def make_room(clusters: ClusterSums, newcomers: Newcomers, n_terms: int) -> Array:
    """Return numbers for the clusters and then the newcomers, with no more of them in use.

    A newcomer takes the number that a merge sets free, if SPLBM's gain rises by the exchange.
    Otherwise it gets that of its host.
    """
    count, fresh = len(clusters.sizes), newcomers.clusters
    taken = members(newcomers.hosts, count)
    sums = np.vstack([clusters.sums - taken @ fresh.sums, fresh.sums])
    sizes = np.append(np.maximum(clusters.sizes - taken @ fresh.sizes, 0), fresh.sizes)
    terms = scipy.sparse.csr_array(np.maximum(sums[:, :n_terms], 0))
    homes = np.append(np.arange(count), newcomers.hosts)
    for newcomer in count + np.argsort(-fresh.sizes, kind="stable"):
        options, together = [homes], members(homes, count)
        for kept, gone in _merges_to_try(together @ sums, together @ sizes):
            options.append(np.where(homes == gone, kept, homes))
            options[-1][newcomer] = gone
        homes = max(options, key=lambda option: gain(sums_of(terms, option)))
    return homes
