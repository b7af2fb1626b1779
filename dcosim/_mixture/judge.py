"""Measures of a clustering of the rows. None of them sees a label."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import entr, xlogy

from .._embedding.kmeans import members
from .._matrix.profile import row_sums
from .._matrix.steps import reciprocal
from .._types import Array, Sparse


def gain(sums: Sparse) -> float:
    """Return how much better SPLBM explains these sums than independence does, in nats a token.

    Each column goes to the cluster that it is the largest share of.
    """
    (count, width), columns, masses = sums.shape, sums.indices, row_sums(sums)
    clusters = np.arange(count).repeat(np.diff(sums.indptr))
    shares, best = sums.data * reciprocal(masses)[clusters], np.zeros(width)
    np.maximum.at(best, columns, shares)
    owners, is_best = np.zeros(width, np.intp), shares == best[columns]
    owners[columns[is_best]] = clusters[is_best]
    homes, total = owners[columns], max(masses.sum(), 1e-300)
    inside = np.bincount(clusters, sums.data * (homes == clusters), count) / total
    expected = masses * np.bincount(homes, sums.data, count) / total**2
    inside, expected = (np.append(part, max(1 - part.sum(), 0)) for part in (inside, expected))
    return max(float(xlogy(inside, np.maximum(inside * reciprocal(expected), 1e-300)).sum()), 0.0)


def cohesion(parts: Iterable[Array], labels: Array) -> float:
    """Return how much nearer unit points are to their cluster's centre than to that of all.

    The points come in consecutive parts.
    """
    sums, count, done = np.zeros(1), labels.max() + 1, 0
    for points in parts:
        sums = sums + members(labels[done : done + len(points)], count) @ points
        done += len(points)
    excess = np.linalg.norm(sums, axis=1).sum() - np.linalg.norm(sums.sum(axis=0))
    return max(float(excess) / len(labels), 0.0)


def entropy(labels: Array) -> float:
    return float(entr(np.bincount(labels) / len(labels)).sum())


def neighbour_information(graph: Sparse, labels: Array) -> float:
    """Return the mutual information of a row's cluster and its neighbour's."""
    own, others = labels.repeat(np.diff(graph.indptr)), labels[graph.indices]
    pairs = pd.factorize(own.astype(np.int64) * (labels.max() + 1) + others)[0]
    weights = graph.data / max(graph.data.sum(dtype=float), 1e-30)
    first, second, both = (entr(np.bincount(x, weights)).sum() for x in (own, others, pairs))
    return float(first + second - both)
