"""From the clusters' sums to the rule that labels rows, and EM's update by that rule.

A row scores, for each cluster, the log-likelihood of its terms under the cluster's profile, plus
its products with the cluster's direction in each view. All of it is linear in the row.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._blockmodel.em import sums_by_label
from .._blockmodel.models import NO_SPLITS, log_of
from .._blockmodel.scorer import Scorer
from .._blockmodel.sweep import Report, Turn, Update
from .._embedding.projection import unit_rows
from .._kernels.memberships import row_dots
from .._matrix.matrix import BlockMatrix
from .._matrix.row_values import RowValues
from .._matrix.steps import reciprocal
from .._storage.folders import Folder
from .._storage.state import stored
from .._types import Array, Sparse
from .axes import ViewAxes

#: How many independent tokens the mean row counts as. Its terms are far from independent; at its
#: full length a row would be sure of whichever cluster it started in.
_TOKENS = 20
#: A profile is half smoothing, and a small cluster's more, which favours uneven sizes. The lean
#: fades as rows near their centres, for then it would outweigh the differences between clusters.
_LEAN = 1.0
#: A cluster under this share of the mean size would be dissolved by the lean and by its prior.
#: It has no lean, and the prior of one of this size.
SMALL_SHARE = 1 / 16
#: The nats that a cosine of 1 is worth: in the views of the terms, if centres are half of the
#: rows' square length, and for a vector.
_VIEW_CONCENTRATION, _VECTOR_CONCENTRATION = 30, 100
_TIGHTEST = 0.98
#: EM's own probabilities are nearly all 1. Scores times this give ones that can be believed.
SOFTENING = 0.18


@stored("cluster_sums")
@dataclass(frozen=True, eq=False)
class ClusterSums:
    """All that is known of the clusters. Both fields add up when clusters or batches are joined."""

    sizes: Array
    #: Clusters × features: the sums of the weighted terms, and then of the vectors.
    sums: Array

    def take(self, clusters: Array) -> "ClusterSums":
        return ClusterSums(self.sizes[clusters], self.sums[clusters])

    def followed_by(self, others: "ClusterSums") -> "ClusterSums":
        return ClusterSums(np.append(self.sizes, others.sizes), np.vstack([self.sums, others.sums]))

    def adding(self, first: "ClusterSums") -> "ClusterSums":
        """Return the sums with those of the first clusters added."""
        lacking = (0, len(self.sizes) - len(first.sizes))
        sums = self.sums + np.pad(first.sums, (lacking, (0, 0)))
        return ClusterSums(self.sizes + np.pad(first.sizes, lacking), sums)

    def scorer(self, views: list[ViewAxes]) -> Scorer:
        """Return the rule that labels rows."""
        terms, vectors = np.hsplit(self.sums, [len(views[0].is_used)])
        placed = [view.place(terms) for view in views]
        tightness = float(np.mean([_tightness(sums, self.sizes) for sums in placed]))
        weights = _log_profiles(terms, self.sizes, _LEAN * (1 - tightness))
        concentration = _VIEW_CONCENTRATION * tightness / (1 - tightness) / len(placed)
        for sums, view in zip(placed, views, strict=True):
            directions = unit_rows(sums) * np.float32(concentration)
            view.add_onto_terms(directions - directions.mean(axis=0), weights)
        if vectors.size:
            weights = np.hstack([weights, unit_rows(vectors) * np.float32(_VECTOR_CONCENTRATION)])
        shares = np.maximum(self.sizes, SMALL_SHARE * self.sizes.mean()) * (self.sizes > 0)
        return Scorer(weights, log_of(shares / shares.sum()), np.zeros(len(self.sizes)))


def _tightness(placed: Array, sizes: Array) -> float:
    """Return the centres' share of the rows' mean square length in a view, which is 1."""
    return min(row_dots(placed, placed) @ reciprocal(sizes) / sizes.sum(), _TIGHTEST)


def _log_profiles(terms: Array, sizes: Array, lean: float) -> Array:
    """Return the logs of smoothed profiles, times the tokens that a unit of weight counts as."""
    masses = terms.sum(axis=1, dtype=np.float64)
    if not masses.any():
        return np.zeros_like(terms)
    masses = np.maximum(masses, 1e-6 * masses.mean())
    added = masses * (masses.mean() / masses) ** (lean * (sizes >= SMALL_SHARE * sizes.mean()))
    used = terms.any(axis=0)
    logs = terms + (added / used.sum()).astype(np.float32)[:, None]
    logs /= (masses + added).astype(np.float32)[:, None]
    np.log(logs, out=logs)
    # Centred, so that single precision keeps the differences between clusters.
    logs -= logs.mean(axis=0)
    logs *= used * np.float32(_TOKENS * sizes.sum() / masses.sum())
    return logs


@dataclass(frozen=True)
class SumsUpdate(Update):
    n_clusters: int
    views: Callable[[], list[ViewAxes]]
    #: Gives sums that the first clusters have besides their rows: earlier rows, or hints.
    besides: Callable[[], ClusterSums] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_clusters, self.n_clusters

    def row_totals(self, block: Sparse) -> Array:
        """Count the entries, for a vector's values may add up to anything."""
        return np.diff(block.indptr).astype(np.float64)

    def counted(self, rows: BlockMatrix, labels: RowValues, sizes: Array) -> ClusterSums:
        """Add up the rows by their labels, of which there are `sizes`; -1 is none."""
        return ClusterSums(sizes, sums_by_label(rows, labels, replace(self, n_clusters=len(sizes))))

    def _table(self, checkpoint: Folder, name: str) -> Array:
        return checkpoint.read(name).view(np.float32).reshape(self.n_clusters, -1)

    def clusters(self, checkpoint: Folder) -> ClusterSums:
        return ClusterSums(
            checkpoint.read("sizes").view(np.float64), self._table(checkpoint, "sums")
        )

    def row_rule(self, checkpoint: Folder) -> tuple[Scorer, Array]:
        offsets = checkpoint.read("offsets").view(np.float64)
        return Scorer(
            self._table(checkpoint, "weights"), offsets, np.zeros(len(offsets))
        ), NO_SPLITS

    def update(self, turn: Turn, sums: Array, tallies: Array, entropy: float) -> Report:
        sizes, _, winners = tallies
        if self.besides is not None:
            whole = ClusterSums(sizes, sums).adding(self.besides())
            sizes, sums, winners = whole.sizes, whole.sums, whole.sizes
        scorer = ClusterSums(sizes, sums).scorer(self.views())
        kept = {"weights": scorer.weights, "offsets": scorer.offsets, "sizes": sizes, "sums": sums}
        for name, values in kept.items():
            turn.target.write(name, np.ascontiguousarray(values))
        criterion = sizes @ scorer.offsets + row_dots(sums, scorer.weights).sum() + entropy
        return Report(float(criterion), bool(winners.all()))
