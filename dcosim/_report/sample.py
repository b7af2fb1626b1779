"""The rows that the report looks at. Their number is bounded, whatever the corpus's size."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from .._display.clusters import is_biclustering
from .._estimators.clusterer import clusters_of
from .._estimators.given_rows import LabelledRows
from .._matrix.matrix import BlockMatrix
from .._matrix.profile import block_memory, row_sums
from .._matrix.rows import Block, blocks_of, stack
from .._matrix.steps import reciprocal, with_values
from .._results.clusters import Clusters
from .._runtime.stage import run_stage
from .._types import Array, Sparse
from .._xsim.standardise import with_standard_rows

MOST_ROWS = 32_768
MOST_ENTRIES = 2**22
#: Rows are read in runs: as many rows drawn singly would touch every chunk of the store.
_RUNS = 64
_FEWEST_PER_CLUSTER = 8


def choose_rows(matrix: BlockMatrix, labels: Array) -> Array:
    """Return a mask of evenly spaced runs of rows, and some rows of each cluster they miss."""
    n_rows = len(labels)
    mean_length = max(1.0, float(matrix.length_bounds.mean()))
    count = min(MOST_ROWS, max(_RUNS, int(MOST_ENTRIES / mean_length)))
    if n_rows <= count:
        return np.ones(n_rows, bool)
    chosen, length = np.zeros(n_rows, bool), count // _RUNS
    for start in np.linspace(0, n_rows - length, _RUNS).astype(int):
        chosen[start : start + length] = True
    seen = np.bincount(labels[chosen & (labels >= 0)], minlength=labels.max() + 1)
    for cluster in np.flatnonzero(seen < _FEWEST_PER_CLUSTER):
        chosen[np.flatnonzero(labels == cluster)[:_FEWEST_PER_CLUSTER]] = True
    return chosen


def _read_block(block: Block) -> Sparse:
    return block.rows.read_single()


def _read_rows(matrix: BlockMatrix, chosen: Array) -> Sparse:
    cuts = np.r_[0, np.flatnonzero(np.diff(chosen)) + 1, len(chosen)]
    runs = [block for block in blocks_of(matrix.rows, cuts) if chosen[block.start]]
    pieces = run_stage(None, [partial(_read_block, run) for run in runs], block_memory())
    return stack(pieces, matrix.shape[1])


@dataclass(frozen=True, eq=False)
class Sample:
    #: The rows' numbers in the corpus, rising; their values; and their clusters.
    which: Array
    matrix: Sparse
    labels: Array
    is_signed: bool
    clusters: Clusters
    #: Each cluster's size among all the rows given.
    sizes: Array

    @classmethod
    def of(cls, model: Any, given: LabelledRows) -> Self:
        """Return the sample, standardised for biclustering and otherwise with damped counts."""
        data, labels = given.data, given.labels
        is_signed = is_biclustering(model) or data.matrix.profile.first_negative is not None
        rows = with_standard_rows(data.matrix) if is_biclustering(model) else data.matrix
        chosen = choose_rows(rows, labels)
        matrix = _read_rows(rows, chosen)
        if not is_signed:
            matrix = with_values(matrix, np.sqrt(matrix.data))
        which, clusters = np.flatnonzero(chosen), clusters_of(model)
        sizes = np.bincount(labels[labels >= 0], minlength=clusters.n_numbers)
        return cls(which, matrix, labels[which], is_signed, clusters, sizes)

    def scores_of(self, cluster: int) -> Array:
        """Return how well each column sets the cluster apart."""
        return self.clusters.scores[[cluster]].toarray()[0]

    @cached_property
    def by_typicality(self) -> list[Array]:
        """Return each cluster's rows in the sample, by falling cosine with its scores."""
        lengths = np.sqrt(row_sums(self.matrix, np.square(self.matrix.data, dtype=float)))
        # Without a floor, a row that holds one top term and nothing else would come first.
        inverse = reciprocal(np.maximum(lengths, np.median(lengths)))
        ranked = []
        for cluster in range(len(self.sizes)):
            own = np.maximum(self.scores_of(cluster), -np.inf if self.is_signed else 0)
            members = np.flatnonzero(self.labels == cluster)
            cosines = self.matrix[members] @ own * inverse[members]
            ranked.append(members[np.argsort(-cosines, kind="stable")])
        return ranked
