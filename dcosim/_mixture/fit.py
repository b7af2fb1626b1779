"""A fit. A sample gives the start; then every row teaches, and clusters are born and merged."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from .._matrix.matrix import BlockMatrix
from .._matrix.steps import reciprocal
from .._runtime.plan import Step
from .._runtime.run import Run, discard
from .._storage.folders import Folder
from .._types import Array
from .axes import JoinedAxes
from .batches import BatchCodes, Effects
from .count import most_clusters
from .labels import Labelled, label_all
from .likelihood import Mixture
from .moves import MOST_MISFITS, Bar, closed_up, find_births, merges, with_new
from .rule import Rule
from .start import Starter
from .sums import FEWEST_NEW_ROWS, Sums
from .survey import (
    DistinctRows,
    draw_sample,
)
from .sweeps import DRAWING, SETTLING, Relabelling, Sweeps, sweeps_step

#: The share of the rows that are looked at for clusters that the sample missed.
_MISFIT_SHARE = 1 / 16
#: A first look can free rows that only a second one parts.
_LOOKS = 2
#: Real short texts have many knots of a few rows whose halves agree less often than this.
_BIRTH = Bar(agreement=0.6, price=1)
#: A hint weighs as this share of a mean cluster's rows, so that its cluster cannot drift away.
_HINT_WEIGHT = 0.2


@dataclass(frozen=True, eq=False)
class Clustering:
    found: Labelled
    #: The held-out score at each sweep, before any births and merges.
    criteria: Array
    axes: JoinedAxes
    #: The cluster of each hint.
    hinted: Array
    #: The scores of the numbers of clusters, unless one was given.
    count_scores: pd.DataFrame | None


@dataclass(frozen=True, eq=False)
class _Progress:
    """The clusters after some sweeps."""

    sweeps: Sweeps
    checkpoint: Folder
    #: Each cluster's made-up rows: hints, and much-copied rows. And the cluster of each hint.
    pins: Sums
    hinted: Array

    def settled(self, given: Relabelling, run: Run) -> Self:
        """Return the clusters after some moves, and the sweeps that follow them."""
        pins = self.pins.grouped(given.homes[: len(self.pins)], given.count)
        _, checkpoint = self.sweeps.run_em(given, pins, SETTLING, run)
        return replace(self, checkpoint=checkpoint, pins=pins, hinted=given.homes[self.hinted])

    def twins_merged(self, first: int, n_clusters: int | None) -> Relabelling:
        """Merge each pinned cluster, from `first` on, with any other that has the same subject."""
        is_hint = np.isin(np.arange(len(self.pins)), self.hinted)
        # A hint's weight is no evidence for its cluster.
        surplus = self.pins.times(is_hint * np.maximum(1 - reciprocal(self.pins.sizes), 0))
        sums = Sums.read(self.checkpoint).minus(surplus)
        homes = closed_up(merges(sums, self.hinted, partial(with_new, first), price=1))
        if n_clusters is not None:
            homes = closed_up(merges(sums.grouped(homes), homes[self.hinted], count=n_clusters))[
                homes
            ]
        return Relabelling(int(homes.max()) + 1, source=self.checkpoint, homes=homes)

    def births(self, most: int, n_clusters: int | None, run: Run) -> Relabelling | None:
        """Look for clusters among the `most` rows that fit worst, and merge any that do not pay."""
        sizes = Sums.read(self.checkpoint).sizes
        # The sample held few rows of a small cluster, so it may be several, or half chance.
        order = np.argsort(sizes, kind="stable")
        small = (sizes[order].cumsum() <= most / 2) & (sizes[order] < _MISFIT_SHARE * sizes.mean())
        doubted = np.setdiff1d(order[small], self.hinted)
        misfits = self.sweeps.misfits(self.checkpoint, len(sizes), doubted, most)
        if len(misfits.rows) < FEWEST_NEW_ROWS:
            return None
        # A small cluster shows in rare terms, and χ-Sim's view has only the frequent ones.
        rows = self.sweeps.rows
        born = find_births(rows, misfits.rows, misfits.labels, self.checkpoint, None, _BIRTH, run)
        homes = merges(born.sums, self.hinted, count=n_clusters)
        if n_clusters is None:  # what is left of a doubted cluster has failed the test
            homes[np.setdiff1d(doubted, np.delete(homes, doubted))] = -1
        if np.array_equal(np.unique(homes), np.arange(len(sizes))):
            return None
        labels = np.append(homes := closed_up(homes), -1)[born.labels]
        return Relabelling(int(homes.max()) + 1, misfits.rows, labels, self.checkpoint, homes)


@dataclass(frozen=True, eq=False)
class Fitting:
    starter: Starter
    #: A made-up row for each subject that must have a cluster.
    hints: Sums | None = None

    def _is_sampled(self, count: int) -> bool:
        return self.starter.sample_size(count) < self.starter.rows.profile.n_filled_rows

    def steps(self, n_clusters: int | None) -> list[Step]:
        """Return the plan's steps. With "auto", they are those for a usual number of clusters."""
        rows = self.starter.rows
        count = n_clusters or min(most_clusters(rows.profile.n_filled_rows), 60)
        sweeps = sweeps_step(rows, count, DRAWING if self._is_sampled(count) else SETTLING)
        return [*self.starter.steps(count, n_clusters is None), sweeps]

    def _pins(self, sample: DistinctRows, count: int) -> Sums:
        """Return the hints and then the much-copied rows, each in a cluster past the `count`."""
        usual_size = sample.stands_for / max(count, len(self.hints or ()))
        pins = sample.copied.times(np.minimum(usual_size / sample.copied.sizes, 1))
        if self.hints is not None:
            pins = self.hints.times(self.hints.sizes * _HINT_WEIGHT * usual_size).followed_by(pins)
        return pins.padded(count + len(pins), count)

    def cluster(self, n_clusters: int | None, run: Run) -> Clustering:
        """Find `n_clusters` clusters, the largest first. With None, choose their number."""
        rows, opening = self.starter.rows, self.starter.open(n_clusters, run)
        count, sweeps = int(opening.labels.max()) + 1, Sweeps.over(rows, self.starter.n_terms, run)
        pins, is_sampled = self._pins(opening.sample, count), self._is_sampled(count)
        given = Relabelling(len(pins), opening.sample.numbers, opening.labels)
        criteria: list[float] = []
        for schedule in [DRAWING] * is_sampled + [SETTLING]:
            start, checkpoint = sweeps.run_em(
                given, pins, schedule, run.temporary(schedule.algorithm)
            )
            given = Relabelling(len(pins), source=checkpoint, homes=np.arange(len(pins)))
            criteria += start.history
        state = _Progress(sweeps, checkpoint, pins, count + np.arange(len(self.hints or ())))
        if len(pins) > count:
            state = state.settled(state.twins_merged(count, n_clusters), run.temporary("pinned"))

        share = int(_MISFIT_SHARE * rows.profile.n_filled_rows)
        most = min(MOST_MISFITS, self.starter.sample_size(), share)
        for look in range(_LOOKS if is_sampled and n_clusters != 1 else 0):
            find = partial(state.births, most, n_clusters, run.temporary(f"misfits-{look}"))
            if (moves := run.once(f"births-{look}", find)) is None:
                break
            state = state.settled(moves, run.temporary(f"born-{look}"))

        rule, is_exact = Mixture.read(state.checkpoint).softened, n_clusters is not None
        is_kept = np.isin(np.arange(len(rule)), state.hinted) | is_exact
        labelled, left = label_all(sweeps, rule, is_kept, is_exact, run)
        labelled, numbers = labelled.by_size(run)
        hinted, axes = numbers[np.searchsorted(left, state.hinted)], opening.space.axes()
        return Clustering(labelled, np.array(criteria), axes, hinted, opening.count_scores)

    def without_batches(
        self, batches: BatchCodes, count: int | None, run: Run
    ) -> tuple[Self, Effects]:
        """Return the fit of the rows without their batches' effects, and those effects."""
        starter = self.starter

        def pilot(rows: BlockMatrix) -> Rule:
            part, size = run.temporary("pilot"), starter.sample_size(count or 1)
            sample = draw_sample(rows, starter.n_terms, size, part.temporary("rows")).rows
            return Fitting(replace(starter, rows=sample)).cluster(count, part).found.rule

        learn = partial(Effects.learn, starter.rows, starter.n_terms, batches, pilot, run)
        effects = run.once("effects", learn)
        discard(run.work / "pilot")
        corrected = replace(starter, rows=effects.corrected(starter.rows, batches))
        return replace(self, starter=corrected), effects
