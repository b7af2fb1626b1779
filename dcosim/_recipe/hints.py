"""Subjects that the user knows. Each starts a cluster of its own.

A few terms find only some of a subject's rows, and some of others. So the sample is clustered
several times, coarsely and finely, and the clusters that match a hint best vote on its rows.
"""

from collections.abc import Callable
from functools import partial
from operator import add

import numpy as np

from .._embedding.kmeans import kmeans
from .._matrix.steps import reciprocal
from .._runtime.run import Run
from .._runtime.stage import Reduction, run_stage
from .._types import Array
from .merging import FEWEST_ROWS, merged
from .rule import ClusterSums
from .survey import Survey, smoothed

Anchors = Callable[[], ClusterSums]
#: A hint weighs in EM as this share of a mean cluster's rows, so its cluster cannot drift away.
_WEIGHT = 0.2
_VOTERS = 12
#: In mean clusters: how many of its best rows match a hint fully, and how many match it at all.
_SURE, _POSSIBLE = 0.25, 2.5
#: A row joins if its match and its share of the vote add up to this.
_LEAST_SUPPORT = 0.7


def anchors_of(hints: Array, n_rows: int, n_clusters: int) -> ClusterSums:
    weight = _WEIGHT * n_rows / n_clusters
    return ClusterSums(np.full(len(hints), weight), hints * np.float32(weight))


def _matches(survey: Survey, anchors: ClusterSums, n_clusters: int) -> Array:
    """Return rows × hints from 0 to 1, by the share of a hint's terms in and around each row."""
    rows, graph, n_terms = survey.rows.read_single(), survey.graph(), survey.space.n_terms
    terms, vectors = np.hsplit(anchors.sums / anchors.sizes[:, None], [n_terms])
    shares = (rows[:, :n_terms] != 0) @ terms.T * reciprocal(terms.sum(axis=1))
    scores = shares**2 + rows[:, n_terms:] @ vectors.T / 2
    scores += 2 * (graph @ scores) * reciprocal(graph.sum(axis=1))[:, None]
    ranked, size = -np.sort(-scores, axis=0), len(scores) / n_clusters
    floor = ranked[min(int(_POSSIBLE * size), len(scores) // 2)]
    top = ranked[: max(FEWEST_ROWS, int(_SURE * size))].mean(axis=0)
    return np.clip((scores - floor) * reciprocal(top - floor), 0, 1)


def _voter(survey: Survey, number: int, count: int, key: int) -> list[Array]:
    points = smoothed(survey.space.points(), survey.graph(), 2 * (number % 2))
    random = np.random.default_rng([key, number])
    return [kmeans(points, count, random, spherical=True, iterations=10)[0]]


def _votes(match: Array, voters: list[Array]) -> Array:
    """Return each row's share of the votes. A voter counts by its best cluster's F1."""
    votes, total = np.zeros(len(match)), 1e-30
    for labels in voters:
        f1 = 2 * np.bincount(labels, match) * reciprocal(np.bincount(labels) + match.sum())
        votes += f1.max() ** 4 * (labels == f1.argmax())
        total += f1.max() ** 4
    return votes / total


def _pin(survey: Survey, labels: Array, anchors: Anchors, count: int, voters: list[Array]) -> Array:
    matches = _matches(survey, anchors(), count)
    support = matches + np.column_stack([_votes(match, voters) for match in matches.T])
    pinned = np.where(support.max(axis=1) > _LEAST_SUPPORT, support.argmax(axis=1), -1)
    if (free := pinned < 0).any() and (n_others := count - matches.shape[1]):
        pinned[free] = matches.shape[1] + merged(
            survey.space.points()[free], labels[free], n_others
        )
    return pinned.astype(np.int32)


def pin_hints(survey: Survey, labels: Array, anchors: Anchors, n_clusters: int, run: Run) -> Array:
    """Return the sample's labels, changed so that cluster i is that of hint i."""
    counts = np.geomspace(0.6 * n_clusters + 1, 1.7 * n_clusters + 4, _VOTERS).astype(int)
    tasks = [
        partial(_voter, survey, number, min(int(count), survey.n_rows), run.key("hints"))
        for number, count in enumerate(counts)
    ]
    job = Reduction(tasks, add, partial(_pin, survey, labels, anchors, n_clusters))
    return run_stage("Following the hints", [job], survey.memory(int(counts[-1])))[0]
