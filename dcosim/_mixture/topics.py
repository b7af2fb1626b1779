"""Labelling rows by clusters that can be edited. Each is a set of components, or sums of rows.

Edits regroup the components and leave their scores alone, so no row changes sides unasked.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._embedding.kmeans import members
from .._kernels.mixture import NEVER, best_clusters, shares_of_homes
from .._matrix.matrix import BlockMatrix
from .._matrix.sweep import Pass
from .._runtime.plan import check_result_fits
from .._storage.state import stored
from .._types import Array
from .axes import JoinedAxes
from .batches import Effects
from .features import Features
from .novelty import UsualCloseness
from .rule import Rule, Scored

#: The homes of a component whose rows get no cluster, and of one that a split has dealt out.
ASIDE, DEALT = -1, -2
#: For each split: the components that it deals out, and the first and last of its own.
Splits = tuple[tuple[Array, int, int], ...]


def _dealt(join: Callable[..., Array], splits: Splits, scores: Array) -> Array:
    """Return the scores with each split's best part at the `join` of its parents' scores.

    So rows of other clusters stay where they are.
    """
    scores = scores.copy() if splits else scores
    for parents, first, stop in splits:
        parts = scores[:, first:stop]
        parts += (join(scores[:, parents], axis=1) - parts.max(axis=1))[:, None]
        scores[:, parents] = NEVER
    return scores


def _label(splits: Splits, homes: Array, some: Scored) -> tuple[Array, Array]:
    """A row goes to the home of its best component, so that a merge moves no row."""
    best = best_clusters(_dealt(np.max, splits, some.scores))
    shares = shares_of_homes(_dealt(np.logaddexp.reduce, splits, some.scores), best, homes)
    labels = np.where(some.is_known, homes[best], np.int32(-1))
    return labels, shares * (labels >= 0)


def _probabilities(splits: Splits, places: Array, some: Scored) -> tuple[Array]:
    scores = _dealt(np.logaddexp.reduce, splits, some.scores)[:, np.flatnonzero(places >= 0)]
    shares = np.exp(scores - scores.max(axis=1, keepdims=True), dtype=np.float64)
    shares = shares @ members(places[places >= 0], places.max() + 1).T
    return (shares / shares.sum(axis=1, keepdims=True),)


def labelling(rule: Rule, homes: Array | None = None, splits: Splits = ()) -> Pass:
    """Return the pass that gives each row's cluster and its probability; -1 and 0 for none."""
    homes = np.arange(len(rule)) if homes is None else homes
    return rule.applied(partial(_label, splits, homes.astype(np.int32)), "Labelling")


@stored("model")
@dataclass(frozen=True, eq=False)
class Model:
    """What a fitted `Coclustering` needs, besides its clusters, to place new rows."""

    features: Features
    #: Scores the components.
    rule: Rule
    splits: Splits
    #: The fit's axes, and how many of each view `transform` gives. Edits leave them alone.
    axes: JoinedAxes
    dimensions: int
    #: None for a model of format 1.
    usual: UsualCloseness | None
    #: None unless the rows came in batches.
    effects: Effects | None = None

    def label(self, rows: BlockMatrix, homes: Array) -> tuple[Array, Array]:
        """Return each row's cluster and its probability, given each component's cluster."""
        found = labelling(self.rule, homes, self.splits).results(rows)
        labels, confidence = map(np.concatenate, zip(*found, strict=True))
        return labels, confidence

    def probabilities(self, rows: BlockMatrix, homes: Array, clusters: Array) -> Array:
        """Return rows × these clusters. A cluster's probability is the sum of its components'."""
        size = 16 * rows.shape[0] * len(clusters)
        check_result_fits("The table of probabilities", size, "give fewer rows at a time")
        places = np.where(homes >= 0, (homes[:, None] == clusters).argmax(axis=1), -1)
        found = self.rule.applied(partial(_probabilities, self.splits, places), "Labelling")
        return np.vstack([shares for (shares,) in found.results(rows)])
