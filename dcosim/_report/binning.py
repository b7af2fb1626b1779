"""The matrix, reordered by cluster and shrunk to a grid that can be drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.optimize
import scipy.sparse

from .._matrix.steps import reciprocal
from .._types import Array, Sparse
from .sample import Sample

MOST_BINS = 200
#: With fewer entries to a cell, chance would hide the blocks.
_ENTRIES_PER_CELL = 12
_FEWEST_BINS = 48


@dataclass(frozen=True, eq=False)
class Side:
    """One side of the grid. No bin straddles two clusters."""

    #: The clusters, in the order drawn, and the borders between them.
    clusters: Array
    borders: Array
    #: The borders between bins; and bins × items, 1 where a bin holds an item.
    edges: Array
    members: Sparse

    @classmethod
    def of(
        cls, clusters: Array, items: Sequence[Array], extents: Array, n_items: int, n_bins: int
    ) -> Self:
        """Cut the clusters into bins, given their members in order and their lengths."""
        borders = np.r_[0, np.cumsum(extents)]
        bins: list[Array] = []
        edges = [np.zeros(1)]
        for own, start, extent in zip(items, borders, extents, strict=False):
            count = int(np.clip(round(n_bins * extent / borders[-1]), 1, len(own)))
            bins += np.array_split(own, count)
            edges.append(np.linspace(start, start + extent, count + 1)[1:])
        held, offsets = np.concatenate(bins), np.cumsum([0, *map(len, bins)])
        members = (np.ones(len(held), np.float32), held, offsets)
        shape = (len(bins), n_items)
        return cls(clusters, borders, np.concatenate(edges), scipy.sparse.csr_array(members, shape))

    @property
    def bin_clusters(self) -> Array:
        middles = (self.edges[:-1] + self.edges[1:]) / 2
        return self.clusters[np.searchsorted(self.borders, middles) - 1]

    def span(self, cluster: int) -> tuple[float, float]:
        [place] = np.flatnonzero(self.clusters == cluster)
        return self.borders[place], self.borders[place + 1]


@dataclass(frozen=True, eq=False)
class Grid:
    rows: Side
    columns: Side
    #: For signed data, each cell's mean. For counts, its sum against what its margins would give.
    values: Array
    is_signed: bool


def _diagonal_order(scores: Sparse, column_labels: Array) -> Array:
    """Return the column clusters, each at the place of the row cluster that it suits best."""
    clusters = np.unique(column_labels[column_labels >= 0])
    used = np.flatnonzero(column_labels >= 0)
    cells = np.ones(len(used)), (np.searchsorted(clusters, column_labels[used]), used)
    members = scipy.sparse.csr_array(cells, (len(clusters), len(column_labels)))
    affinity = (members @ scores.T).toarray()
    places = affinity.argmax(axis=1)
    paired, partners = scipy.optimize.linear_sum_assignment(affinity, maximize=True)
    places[paired] = partners
    return clusters[np.argsort(places, kind="stable")]


def _column_side(sample: Sample, labels: Array, row_clusters: Array, n_bins: int) -> Side:
    scores = sample.clusters.scores[row_clusters]
    clusters = _diagonal_order(scores, labels)
    items = [np.flatnonzero(labels == cluster) for cluster in clusters]
    # Like goes with like, or signs would cancel and one frequent column decide its whole bin.
    if sample.is_signed:
        keys = scores.toarray().argmax(axis=0)
    else:
        keys = -np.bincount(sample.matrix.indices, minlength=len(labels))
    items = [own[np.argsort(keys[own], kind="stable")] for own in items]
    return Side.of(clusters, items, np.array([len(own) for own in items]), len(labels), n_bins)


def bin_matrix(
    sample: Sample, column_labels: Array, clusters: Array | None = None, even: bool = False
) -> Grid:
    """Return the grid of these row clusters, by default all. `even` makes them equally high."""
    clusters = np.arange(len(sample.sizes)) if clusters is None else clusters
    clusters = clusters[sample.sizes[clusters] > 0]
    affordable = np.sqrt(sample.matrix.nnz / _ENTRIES_PER_CELL)
    n_bins = MOST_BINS if sample.is_signed else int(np.clip(affordable, _FEWEST_BINS, MOST_BINS))
    heights = np.ones(len(clusters)) if even else sample.sizes[clusters]
    items = [sample.by_typicality[cluster] for cluster in clusters]
    rows = Side.of(clusters, items, heights, len(sample.labels), n_bins)
    columns = _column_side(sample, column_labels, clusters, n_bins)
    sums = (rows.members @ sample.matrix @ columns.members.T).toarray().astype(np.float64)
    if sample.is_signed:
        expected = np.outer(rows.members.sum(axis=1), columns.members.sum(axis=1))
    else:
        expected = np.outer(sums.sum(axis=1), sums.sum(axis=0)) * reciprocal(sums.sum())
        # Where next to nothing is expected, one chance entry would look like a block.
        expected += sums.sum() / max(sample.matrix.nnz, 1)
    return Grid(rows, columns, sums * reciprocal(expected), sample.is_signed)
