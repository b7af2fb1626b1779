"""The last pass of a fit: labelling all the rows by the rule that will label new ones."""

import itertools
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from .._matrix.matrix import BlockMatrix
from .._matrix.row_values import RowValues, renumbered, sizes_of
from .._runtime.run import Run, discard
from .._types import Array
from .merging import FEWEST_ROWS
from .rule import Rule, Scored
from .sums import Sums
from .sweeps import Sweeps
from .topics import labelling

#: A cluster that is lifted may empty another, so it is tried so many times.
_LIFTS = 3


@dataclass(frozen=True, eq=False)
class Labelled:
    rule: Rule
    labels: RowValues
    confidence: RowValues
    #: Counted from the labels.
    sums: Sums

    def by_size(self, run: Run) -> tuple[Self, Array]:
        """Return the clusters renumbered from the largest, and each one's new number."""
        order = np.argsort(-self.sums.sizes, kind="stable")
        numbers = np.argsort(order).astype(np.int32)
        labels = renumbered(self.labels, numbers, run.results / "labels")
        rule, sums = self.rule.take(order), self.sums.take(order)
        return replace(self, rule=rule, labels=labels, sums=sums), numbers


def _shortfalls(clusters: Array, some: Scored) -> tuple[Array]:
    shortfalls = some.scores.max(axis=1, keepdims=True) - some.scores[:, clusters]
    return (shortfalls[some.is_known].min(axis=0, initial=np.inf)[None],)


def _lifted(rule: Rule, empty: Array, rows: BlockMatrix) -> Rule:
    """Return the rule with the offsets of these clusters raised until each wins a row."""
    found = rule.applied(partial(_shortfalls, empty), "Labelling").results(rows)
    offsets = rule.offsets.copy()
    offsets[empty] += np.vstack([least for (least,) in found]).min(axis=0) + 1e-3
    return Rule(rule.weights, offsets)


def label_all(
    sweeps: Sweeps, rule: Rule, is_kept: Array, uses_all: bool, run: Run
) -> tuple[Labelled, Array]:
    """Label the rows. Clusters that `is_kept` marks stay, and others unless they are strays.

    With `uses_all`, none is left empty if that can be helped. Return also which are left.
    """
    left, lifts_left = np.arange(len(rule)), _LIFTS * uses_all
    for attempt in itertools.count():
        places = {
            "int32": run.work / f"labels-{attempt}",
            "float32": run.results / f"confidence-{attempt}",
        }
        labels, confidence = labelling(rule).values(sweeps.rows, places)
        sizes = sizes_of(labels, len(rule))
        stays = is_kept[left] | (sizes >= min(FEWEST_ROWS, max(sizes.max(), 1)))
        if not stays.all():
            rule, left = rule.take(np.flatnonzero(stays)), left[stays]
        elif lifts_left and not sizes.all():
            rule, lifts_left = (
                _lifted(rule, np.flatnonzero(sizes == 0), sweeps.rows),
                lifts_left - 1,
            )
        else:
            break
        discard(*places.values())
    return Labelled(rule, labels, confidence, sweeps.sums(labels, len(rule))), left
