"""Clusters that can be edited. Each is a set of components, and a component is a sum of rows.

Edits regroup the components and leave their scores alone, so no row changes sides unasked.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from .._blockmodel.scorer import Score, Scorer
from .._matrix.matrix import BlockMatrix
from .._matrix.sweep import apply_narrow
from .._runtime.plan import check_result_fits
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


def _by_home(
    join: Callable[..., Array], splits: list[tuple[Array, slice]], homes: Array, wanted: Array,
    scores: Array,
) -> Array:  # fmt: skip
    """Return homes × rows: the `join` of the scores of each home's components."""
    scores = scores.copy() if splits else scores
    for parents, children in splits:
        # The best child takes its parents' score, so rows of other clusters stay where they are.
        scores[children] -= scores[children].max(axis=0)
        scores[children] += join(scores[parents])
    return np.array([join(scores[homes == home]) for home in wanted])


def _shares(scores: Array) -> Array:
    weights = np.exp(scores - scores.max(axis=0))
    return weights / weights.sum(axis=0)


def _probabilities(
    score: Score, by_home: Callable[..., Array], block: Sparse, evidence: Array
) -> Array:
    return _shares(by_home(np.logaddexp.reduce, scores=score(block, evidence))).T


def _label(
    score: Score, by_home: Callable[..., Array], block: Sparse, evidence: Array
) -> tuple[Array, Array]:
    """A row goes to the home of its best component, so that a merge moves no row."""
    scores, present = score(block, evidence), np.diff(block.indptr) > 0
    places = by_home(np.maximum.reduce, scores=scores).argmax(axis=0)
    shares = _shares(by_home(np.logaddexp.reduce, scores=scores))[places, np.arange(len(places))]
    return np.where(present, places, -1), (shares * present).astype(np.float32)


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

    def _apply(self, finish: Callable[..., Any], rows: BlockMatrix, wanted: Array) -> list[Any]:
        whole, splits = self.scorer, []
        for split in self.splits:
            first, whole = len(whole.offsets), whole.followed_by(split.scorer)
            splits.append((split.parents, slice(first, len(whole.offsets))))
        by_home = partial(_by_home, splits=splits, homes=self.homes, wanted=wanted)
        return apply_narrow(rows, whole.weights, partial(finish, whole.score, by_home), "Labelling")

    def label(self, rows: BlockMatrix) -> tuple[Array, Array]:
        """Return each row's cluster and its probability; -1 and 0 for an empty or unwanted row."""
        homes = np.append(self.live, [ASIDE] * (ASIDE in self.homes)).astype(np.int32)
        places, confidence = map(
            np.concatenate, zip(*self._apply(_label, rows, homes), strict=True)
        )
        labels = np.append(homes, np.int32(ASIDE))[places]
        return labels, confidence * (labels >= 0)

    def probabilities(self, rows: BlockMatrix, clusters: Array) -> Array:
        """Return rows × these clusters. A cluster's probability is the sum of its components'."""
        size = 16 * rows.shape[0] * len(self.homes)
        check_result_fits("The table of probabilities", size, "give fewer rows at a time")
        return np.vstack(self._apply(_probabilities, rows, clusters))
