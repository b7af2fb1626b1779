"""From a row to its cluster: labelling fitted rows and new ones by a fitted block model."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._matrix.matrix import BlockMatrix
from .._matrix.profile import row_sums
from .._matrix.row_values import RowValues, sizes_of
from .._matrix.sweep import apply_narrow, values_of_rows
from .._runtime.plan import check_result_fits
from .._storage.folders import Folder
from .._storage.state import stored
from .._types import Array, Sparse

log = logging.getLogger("dcosim")
#: From a block and its products with the weights, to clusters × rows with each row's best at 0.
Score = Callable[[Sparse, Array], Array]


def _scores(offsets: Array, rates: Array, block: Sparse, evidence: Array) -> Array:
    scores = evidence + offsets[:, None] - np.outer(rates, row_sums(block))
    return scores - scores.max(axis=0)


def _probabilities(score: Score, block: Sparse, evidence: Array) -> Array:
    weights = np.exp(score(block, evidence))
    return (weights / weights.sum(axis=0)).T


def _label(score: Score, block: Sparse, evidence: Array) -> tuple[Array, Array]:
    shares, present = _probabilities(score, block, evidence), np.diff(block.indptr) > 0
    labels = np.where(present, shares.argmax(axis=1), -1).astype(np.int32)
    return labels, (shares.max(axis=1) * present).astype(np.float32)


def _shortfall(cluster: int, offsets: Array, rates: Array, block: Sparse, evidence: Array) -> Array:
    return -_scores(offsets, rates, block, evidence)[cluster]


@stored("scorer")
@dataclass(frozen=True, eq=False)
class Scorer:
    """Row x scores offsets[k] + weights[k] · x − rates[k] Σx for cluster k."""

    weights: Array
    offsets: Array
    rates: Array

    def for_values_times(self, factor: float) -> "Scorer":
        """The scorer that scores x as this one does factor · x."""
        return Scorer(self.weights * np.float32(factor), self.offsets, self.rates * factor)

    @property
    def score(self) -> Score:
        return partial(_scores, self.offsets, self.rates)

    def label(self, matrix: BlockMatrix) -> tuple[Array, Array]:
        """Return each row's best cluster and its probability; -1 and 0 for an empty row."""
        found = apply_narrow(matrix, self.weights, partial(_label, self.score), "Labelling")
        labels, confidence = map(np.concatenate, zip(*found, strict=True))
        return labels, confidence

    def probabilities(self, matrix: BlockMatrix) -> Array:
        size = 16 * matrix.shape[0] * len(self.weights)
        check_result_fits("The table of probabilities", size, "give fewer rows at a time")
        return np.vstack(apply_narrow(matrix, self.weights, partial(_probabilities, self.score)))

    def label_using_all(self, matrix: BlockMatrix) -> tuple["Scorer", Array, Array]:
        """As `label`, with the offset of a cluster that would be empty raised to win one row."""
        scorer, count = self, len(self.offsets)
        for attempt in range(count + 1):
            labels, confidence = scorer.label(matrix)
            sizes = np.bincount(labels + 1, minlength=count + 1)[1:]
            if sizes.all() or attempt == count:
                break
            empty = int(sizes.argmin())
            finish = partial(_shortfall, empty, scorer.offsets, scorer.rates)
            shortfalls = np.concatenate(apply_narrow(matrix, scorer.weights, finish))
            spare = (labels >= 0) & (sizes[labels] > 1)
            lift = shortfalls[spare].min() * (1 + 1e-9) + 1e-6
            scorer = replace(scorer, offsets=scorer.offsets + lift * (np.arange(count) == empty))
        if not sizes.all():
            log.warning(
                "Only %d clusters are in use: the rows are too alike, or the start was poor",
                np.count_nonzero(sizes),
            )
        return scorer, labels, confidence


@dataclass(frozen=True, eq=False)
class Labelling:
    scorer: Scorer
    labels: RowValues
    confidence: RowValues
    sizes: Array


def label_fitted(scorer: Scorer, matrix: BlockMatrix, folders: tuple[Folder, Folder]) -> Labelling:
    """Label the rows, given where labels and confidences may go.

    The scorer is changed if a cluster would be empty.
    """
    finish = partial(_label, scorer.score)
    places = dict(zip(("int32", "float32"), folders, strict=True))
    labels, confidence = values_of_rows(matrix, scorer.weights, finish, places, "Labelling")
    sizes = sizes_of(labels, len(scorer.offsets))
    if not sizes.all():
        for folder in folders:
            folder.remove()
        scorer, labels, confidence = scorer.label_using_all(matrix)
        sizes = sizes_of(labels, len(sizes))
    return Labelling(scorer, labels, confidence, sizes)
