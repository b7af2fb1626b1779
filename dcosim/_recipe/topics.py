"""Clusters that can be edited. Each is a set of components, and a component is a sum of rows.

Edits regroup the components and leave their scores alone, so no row changes sides unasked.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from .._blockmodel.scorer import Score, Scorer, label_rows, probabilities_of_rows
from .._embedding.kmeans import members
from .._matrix.matrix import BlockMatrix
from .._storage.state import stored
from .._types import Array, Sparse
from .rule import ClusterSums

#: The homes of a component whose rows get no cluster, and of one that a split has dealt out.
ASIDE, DEALT = -1, -2


@stored("split")
@dataclass(frozen=True, eq=False)
class Split:
    """A rule that deals the rows of some components among new ones."""

    parents: Array
    scorer: Scorer


def _scores_of_homes(
    score: Score, splits: list[tuple[Array, slice]], homes: Array, wanted: Array,
    block: Sparse, evidence: Array,
) -> Array:  # fmt: skip
    """Return homes × rows: the score of each home's best component, with a row's best at 0."""
    scores = score(block, evidence)
    for parents, children in splits:
        # The best child takes its parents' score, so rows of other clusters stay where they are.
        scores[children] -= scores[children].max(axis=0)
        scores[children] += scores[parents].max(axis=0)
    best = np.array([scores[homes == home].max(axis=0) for home in wanted])
    return best - best.max(axis=0)


@stored("topics")
@dataclass(frozen=True, eq=False)
class Topics:
    #: Scores the first components. Those of each split follow.
    scorer: Scorer
    #: None for a model of 0.1.0, which kept no sums.
    components: ClusterSums | None
    #: Each component's cluster, or `ASIDE` or `DEALT`.
    homes: Array
    #: How many numbers have been given out. None is given twice.
    n_numbers: int
    splits: tuple[Split, ...] = ()

    @classmethod
    def of(cls, scorer: Scorer, components: ClusterSums | None) -> Self:
        count = len(scorer.offsets)
        return cls(scorer, components, np.arange(count), count)

    @property
    def live(self) -> Array:
        """The clusters' numbers, rising."""
        return np.unique(self.homes[self.homes >= 0])

    def sums(self, clusters: Array) -> ClusterSums:
        """Return these clusters' sums, in this order."""
        assert self.components is not None
        is_live = self.homes >= 0
        grouping = members(self.homes * is_live, self.n_numbers, is_live).tocsr()[clusters]
        return ClusterSums(grouping @ self.components.sizes, grouping @ self.components.sums)

    def moved(self, targets: Array) -> Self:
        """Return the topics with cluster c gone into `targets[c]`, which may be `ASIDE`."""
        return replace(self, homes=np.append(targets, [DEALT, ASIDE])[self.homes])

    def divided(self, cluster: int, scorer: Scorer, parts: ClusterSums) -> Self:
        """Return the topics with the cluster in parts, of which the first keeps its number."""
        assert self.components is not None
        is_parent, n_numbers = self.homes == cluster, self.n_numbers + len(parts.sizes) - 1
        children = np.append(cluster, np.arange(self.n_numbers, n_numbers))
        return replace(
            self,
            components=self.components.followed_by(parts),
            homes=np.append(np.where(is_parent, DEALT, self.homes), children),
            n_numbers=n_numbers,
            splits=(*self.splits, Split(np.flatnonzero(is_parent), scorer)),
        )

    def _rule(self, wanted: Array) -> tuple[Array, Score]:
        whole, splits = self.scorer, []
        for split in self.splits:
            first, whole = len(whole.offsets), whole.followed_by(split.scorer)
            splits.append((split.parents, slice(first, len(whole.offsets))))
        return whole.weights, partial(_scores_of_homes, whole.score, splits, self.homes, wanted)

    def label(self, rows: BlockMatrix) -> tuple[Array, Array]:
        """Return each row's cluster and its probability; -1 and 0 for an empty or unwanted row."""
        homes = np.append(self.live, [ASIDE] * (ASIDE in self.homes)).astype(np.int32)
        places, confidence = label_rows(rows, *self._rule(homes))
        labels = np.append(homes, np.int32(ASIDE))[places]
        return labels, confidence * (labels >= 0)

    def probabilities(self, rows: BlockMatrix, clusters: Array) -> Array:
        """Return rows × these clusters."""
        return probabilities_of_rows(rows, *self._rule(clusters))
