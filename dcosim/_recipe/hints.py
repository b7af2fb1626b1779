"""Subjects that the user knows. Each starts a cluster of its own, from the rows nearest to it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._runtime.stage import run_stage
from .._types import Array
from .merging import FEWEST_ROWS, merged
from .rule import ClusterSums
from .survey import Survey

#: A hint weighs in EM as this share of a mean cluster's rows, so its cluster cannot drift away.
_WEIGHT = 0.05
#: A hint takes the best of the rows: up to this share of a mean cluster, and down to this share
#: of the score of its best few. It also takes the cluster whose mean score is that high.
_SEED_SHARE, _LEAST_SCORE = 0.5, 0.6


def anchors_of(hints: Array, n_rows: int, n_clusters: int) -> ClusterSums:
    weight = _WEIGHT * n_rows / n_clusters
    return ClusterSums(np.full(len(hints), weight), hints * np.float32(weight))


def _pin(survey: Survey, labels: Array, anchors: Callable[[], ClusterSums], count: int) -> Array:
    graph, hints = survey.graph(), anchors().sums
    scores = survey.rows.read_single() @ hints.T
    scores += graph @ scores / np.maximum(graph.sum(axis=1), 1e-9)[:, None]
    quota = max(FEWEST_ROWS, int(_SEED_SHARE * len(labels) / count))
    pinned, favourites = np.full(len(labels), -1, np.int32), scores.argmax(axis=1)
    for hint, own in enumerate(scores.T):
        # Rows that prefer another hint are taken last, so that two alike hints both get some.
        free = np.flatnonzero(pinned < 0)
        best = free[np.lexsort((-own[free], favourites[free] != hint))[:quota]]
        pinned[best[own[best] >= _LEAST_SCORE * np.median(own[best[: 2 * FEWEST_ROWS]])]] = hint
    for hint, own in enumerate(scores.T):
        if (free := pinned < 0).any() and (seeds := pinned == hint).any():
            sizes = np.maximum(np.bincount(labels[free]), 1)
            means = np.bincount(labels[free], (own * (favourites == hint))[free]) / sizes
            if means.max() >= _LEAST_SCORE * own[seeds].mean():
                pinned[free & (labels == means.argmax())] = hint
    if (free := pinned < 0).any() and count > len(hints):
        others = merged(survey.space.points()[free], labels[free], count - len(hints))
        pinned[free] = len(hints) + others
    return pinned


def pin_hints(
    survey: Survey, labels: Array, anchors: Callable[[], ClusterSums], n_clusters: int
) -> Array:
    """Return the sample's labels, changed so that cluster i is that of hint i."""
    task = partial(_pin, survey, labels, anchors, n_clusters)
    return run_stage(None, [task], survey.memory(n_clusters))[0]
