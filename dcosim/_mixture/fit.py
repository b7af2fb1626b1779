"""The stages of a fit and of an update. A sample gives the start, and then every row teaches."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Self

import numpy as np
import pandas as pd

from .._blockmodel.em import Schedule, Start
from .._kernels.memberships import HARD
from .._matrix.matrix import BlockMatrix
from .._matrix.row_values import RowValues, renumbered, rows_held, sizes_of
from .._matrix.steps import reciprocal
from .._runtime.plan import Step
from .._runtime.run import Run, discard
from .._storage.folders import Folder
from .._types import Array
from .._xsim.costs import Extent, xsim_steps
from .._xsim.learn import Settings
from .._xsim.operands import COLUMNS
from .axes import JoinedAxes
from .batches import BatchCodes, Effects
from .candidates import best_candidate, dimensions_for, most_centres
from .count import FIRST_MOST, GROWTH, choose_count, counting_dimensions, most_clusters
from .likelihood import Mixture, Scoring
from .merging import FEWEST_ROWS
from .moves import MISFIT_DIMENSIONS, MOST_MISFITS, find_births, keeping_apart, merges
from .novelty import UsualCloseness, closeness, has_surplus
from .related import XSIM_COLUMNS, relate_terms
from .rule import Rule, Scored
from .space import Relate, embedding_bytes, embedding_memory
from .sums import FEWEST_NEW_ROWS, Sums
from .survey import (
    DistinctRows,
    Survey,
    draw_sample,
    sample_size,
    survey_memory,
    take_survey,
)
from .sweeps import Besides, Relabelling, Sweeps, sweeps_step
from .topics import labelling

#: Rows that the start has seen need only settle. More sweeps gain nothing on the small sets.
_SETTLING = Schedule("hard", max_iter=3, tol=1e-3)
#: Other rows are drawn first, for as long as the held-out score rises. Titles gain .05 by it.
_DRAWING = Schedule("hybrid", max_iter=60, tol=2e-3, patience=1, closing=HARD)
#: The share of the rows that are looked at for clusters that the sample missed.
_MISFIT_SHARE = 1 / 16
#: A first look can free rows that only a second one parts.
_LOOKS = 2
#: A cluster that is lifted may empty another.
_LIFTS = 3
#: A hint weighs as this share of a mean cluster's rows, so that its cluster cannot drift away.
_HINT_WEIGHT = 0.2
#: A new subject's rows are typically more novel than this.
_NOVEL = 0.85
_FEWER = "ask for fewer clusters, or keep fewer columns with select_columns"


#: Given a number of clusters and a width, gives a large enough sample with a wide enough survey.
_Surveyor = Callable[[int, int], tuple[DistinctRows, Survey]]


@dataclass(frozen=True, eq=False)
class Labelled:
    rule: Rule
    labels: RowValues
    confidence: RowValues
    #: Counted from the labels.
    sums: Sums


@dataclass(frozen=True, eq=False)
class Clustering:
    found: Labelled
    history: Start
    axes: JoinedAxes
    #: The cluster of each hint.
    hinted: Array
    #: The scores of the numbers of clusters, unless one was given.
    count_scores: pd.DataFrame | None


def _besides(sums: Sums, run: Run) -> Besides:
    if not sums.sizes.any():
        return None
    sums.write(folder := run.work / "besides")
    return partial(Sums.read, folder)


def _shortfalls(clusters: Array, some: Scored) -> tuple[Array]:
    shortfalls = some.scores.max(axis=1, keepdims=True) - some.scores[:, clusters]
    return (shortfalls[some.is_known].min(axis=0, initial=np.inf)[None],)


def _lifted(rule: Rule, empty: Array, rows: BlockMatrix) -> Rule:
    """Return the rule with the offsets of these clusters raised until each wins a row."""
    found = rule.applied(partial(_shortfalls, empty), "Labelling").results(rows)
    offsets = rule.offsets.copy()
    offsets[empty] += np.vstack([least for (least,) in found]).min(axis=0) + 1e-3
    return Rule(rule.weights, offsets)


def _label(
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


@dataclass(frozen=True, eq=False)
class Fitting:
    #: As `Features.rows` gives them: so many terms, and then the vector.
    rows: BlockMatrix
    n_terms: int
    settings: Settings
    #: A made-up row for each subject that must have a cluster.
    hints: Sums | None = None

    def _survey_steps(self, count: int, is_counting: bool = False) -> list[Step]:
        n_rows, n_entries = sample_size(self.rows, self.n_terms, count)
        drawn = (
            self.rows.profile.df[: self.n_terms] * n_rows / max(self.rows.profile.n_filled_rows, 1)
        )
        n_terms = max(int(np.minimum(drawn, 1).sum()), 1)
        lengths = np.full(n_rows, -(-n_entries // n_rows))
        wanted = {(self.settings.n_iter - 1, COLUMNS)}
        extent = Extent(lengths, min(n_terms, XSIM_COLUMNS), n_entries)
        steps = xsim_steps(extent, self.settings.measure, wanted, self.settings.group_size)
        width = dimensions_for(count)
        kept = 16 * n_entries + 8 * width * (n_rows + n_terms)
        related = kept + steps[-1].stored + embedding_bytes(n_rows, n_terms, width)
        held = 32 * rows_held(self.rows.shape[0]) + 24 * width * n_rows
        embedding = embedding_memory(n_rows, n_entries, n_terms, width)
        of_survey = partial(survey_memory, n_rows, n_entries)
        vector_width = self.rows.shape[1] - self.n_terms
        clustering = of_survey(width, vector_width, most_centres(count))
        if is_counting:
            memory = of_survey(counting_dimensions(count), vector_width, FIRST_MOST)
            steps.insert(0, Step("choose n_clusters", 1, memory, related, held, "give n_clusters"))
        return [
            *steps,
            Step("embedding", 2, embedding, related, held, _FEWER),
            Step("cluster the sample", 16, clustering, kept, held, _FEWER),
        ]

    def _schedule(self, count: int) -> Schedule:
        n_sampled = sample_size(self.rows, self.n_terms, count)[0]
        return _DRAWING if n_sampled < self.rows.profile.n_filled_rows else _SETTLING

    def steps(self, n_clusters: int | None) -> list[Step]:
        """Return the plan's steps. With "auto", they are those for a usual number of clusters."""
        count = n_clusters or min(most_clusters(self.rows.profile.n_filled_rows), 60)
        sweeps = sweeps_step(self.rows, count, self._schedule(count))
        return [*self._survey_steps(count, n_clusters is None), sweeps]

    def update_steps(self, count: int) -> list[Step]:
        survey = self._survey_steps(MISFIT_DIMENSIONS // 4)
        return [*survey, sweeps_step(self.rows, count, _SETTLING)]

    def _relater(self, run: Run, rows: BlockMatrix) -> Relate:
        return cache(partial(relate_terms, rows, self.n_terms, self.settings, run))

    def _surveyor(self, run: Run) -> _Surveyor:
        """Return what takes surveys. Those of one size share their sample and its χ-Sim."""
        taken: dict[int, Survey] = {}

        @cache
        def draw(size: int) -> tuple[DistinctRows, Relate]:
            sample = draw_sample(self.rows, self.n_terms, size, run.temporary(f"sample-{size}"))
            return sample, self._relater(run.temporary(f"related/{size}"), sample.rows)

        def survey(n_clusters: int, width: int) -> tuple[DistinctRows, Survey]:
            sample, relate = draw(size := sample_size(self.rows, self.n_terms, n_clusters)[0])
            if size not in taken or taken[size].space.width < width:
                part = run.temporary(f"surveys/{size}-{width}")
                taken[size] = take_survey(sample.rows, self.n_terms, relate, width, part)
            return sample, taken[size]

        return survey

    def _choose_count(self, surveyor: _Surveyor, run: Run) -> tuple[int, pd.DataFrame]:
        """Return the number of clusters, from a range that grows while its top scores best."""
        most = FIRST_MOST
        while True:
            sample, survey = surveyor(most // 4, counting_dimensions(most))
            limit = min(most, most_clusters(survey.n_rows))
            choose = partial(choose_count, survey, limit, sample.stands_for, run)
            count, scores = run.once(f"counts-{most}", choose)
            if limit < most or scores["n_clusters"][scores["score"].idxmax()] < 0.85 * most:
                return count, scores
            most *= GROWTH

    def _births(
        self, sweeps: Sweeps, checkpoint: Folder, hinted: Array, n_clusters: int | None, run: Run
    ) -> tuple[Relabelling, Array] | None:
        """Return labels with the clusters that the misfits show, and each cluster's new number."""
        sizes, n_rows = Sums.read(checkpoint).sizes, self.rows.profile.n_filled_rows
        most = min(
            MOST_MISFITS, sample_size(self.rows, self.n_terms, 1)[0], int(_MISFIT_SHARE * n_rows)
        )
        # The sample held few rows of a small cluster, so it may be several, or half chance.
        order = np.argsort(sizes, kind="stable")
        small = (sizes[order].cumsum() <= most / 2) & (sizes[order] < _MISFIT_SHARE * sizes.mean())
        misfits = sweeps.misfits(checkpoint, len(sizes), np.setdiff1d(order[small], hinted), most)
        if len(misfits.rows) < FEWEST_NEW_ROWS:
            return None
        # A small cluster shows in rare terms, and χ-Sim's view has only the frequent ones.
        read = partial(Sums.read, checkpoint)
        births = find_births(
            sweeps.rows, misfits.rows, misfits.labels, read, self.n_terms, None, 1, run
        )
        homes = merges(births.sums, partial(keeping_apart, hinted), n_clusters)
        if np.array_equal(np.unique(homes), np.arange(len(sizes))):
            return None
        homes = np.unique(homes, return_inverse=True)[1]
        labels = np.append(homes, -1)[births.labels]
        return Relabelling(int(homes.max()) + 1, misfits.rows, labels, checkpoint, homes), homes

    def cluster(self, n_clusters: int | None, run: Run) -> Clustering:
        """Find `n_clusters` clusters, the largest first. With None, choose their number."""
        surveyor, scores = self._surveyor(run), None
        if (count := n_clusters) is None:
            count, scores = self._choose_count(surveyor, run)
        sample, survey = surveyor(count, dimensions_for(count))
        discard(run.work / "related")
        count = min(count, survey.n_rows)
        labels = run.once("candidates", partial(best_candidate, survey, count, run))
        count = int(labels.max()) + 1

        # Hints and much-copied rows are made-up rows, each pinned to a further cluster.
        n_hints, copied = len(self.hints or ()), sample.copied
        usual_size = sample.stands_for / max(count, n_hints)
        pins = copied.times(np.minimum(usual_size / copied.sizes, 1))
        if self.hints is not None:
            pins = self.hints.times(np.full(n_hints, _HINT_WEIGHT * usual_size)).followed_by(pins)
        hinted: Array = count + np.arange(n_hints)
        pins = pins.padded(count + len(pins), count)
        sweeps, schedule = Sweeps.over(self.rows, self.n_terms, run), self._schedule(count)

        def settle(given: Relabelling, how: Schedule, name: str) -> tuple[Start, Folder]:
            part = run.temporary(name)
            return sweeps.run_em(given, _besides(pins, part), how, part)

        history, state = settle(Relabelling(len(pins), sample.numbers, labels), schedule, "sweeps")
        if len(pins) > count:
            # A hint's weight is no evidence for its cluster.
            surplus = np.isin(np.arange(len(pins)), hinted) * np.maximum(
                1 - reciprocal(pins.sizes), 0
            )
            homes = _placed(Sums.read(state).minus(pins.times(surplus)), count, hinted, n_clusters)
            hinted, pins = homes[hinted], pins.grouped(homes)
            state = settle(Relabelling(len(pins), source=state, homes=homes), _SETTLING, "pinned")[
                1
            ]
        for look in range(_LOOKS if schedule is _DRAWING and n_clusters != 1 else 0):
            part = run.temporary(f"misfits-{look}")
            find = partial(self._births, sweeps, state, hinted, n_clusters, part)
            if (found := run.once(f"births-{look}", find)) is None:
                break
            given, homes = found
            hinted, pins = homes[hinted], pins.grouped(homes[: len(pins)], given.count)
            state = settle(given, _SETTLING, f"born-{look}")[1]

        rule = Mixture.read(state).softened
        is_kept = np.isin(np.arange(len(rule)), hinted) | (n_clusters is not None)
        labelled, left = _label(sweeps, rule, is_kept, n_clusters is not None, run)
        order = np.argsort(-labelled.sums.sizes, kind="stable")
        numbers = np.argsort(order).astype(np.int32)
        final = renumbered(labelled.labels, numbers, run.results / "labels")
        labelled = Labelled(
            labelled.rule.take(order), final, labelled.confidence, labelled.sums.take(order)
        )
        hinted = numbers[np.searchsorted(left, hinted)]
        return Clustering(labelled, history, survey.space.axes(), hinted, scores)

    def without_batches(
        self, batches: BatchCodes, count: int | None, run: Run
    ) -> tuple[Self, Effects]:
        """Return the fit of the rows without their batches' effects, and those effects."""

        def pilot(rows: BlockMatrix) -> Rule:
            part, size = run.temporary("pilot"), sample_size(rows, self.n_terms, count or 1)[0]
            sample = draw_sample(rows, self.n_terms, size, part.temporary("rows")).rows
            return replace(self, rows=sample, hints=None).cluster(count, part).found.rule

        learn = partial(Effects.learn, self.rows, self.n_terms, batches, pilot, run)
        effects = run.once("effects", learn)
        discard(run.work / "pilot")
        return replace(self, rows=effects.corrected(self.rows, batches)), effects

    def _subjects(self, earlier: Sums, known: Array, usual: UsualCloseness, run: Run) -> Array:
        """Return each row's cluster, with any new subjects numbered after the earlier ones."""
        found = labelling(Mixture.of(earlier).rule).results(self.rows)
        labels = np.concatenate([labels for labels, _ in found])
        filled = np.flatnonzero(self.rows.profile.row_lengths)
        novelty = usual.novelty(closeness(self.rows, known, earlier))
        if not has_surplus(novelty[filled]):
            return labels
        most = min(MOST_MISFITS, sample_size(self.rows, self.n_terms, 1)[0])
        doubted = filled[novelty[filled] > 0.5]
        worst = np.sort(doubted[np.argsort(-novelty[doubted], kind="stable")[:most]])
        earlier.write(folder := run.work / "earlier")
        read, relate = partial(Sums.read, folder), partial(self._relater, run)
        # Its parts stay apart only if they are as distinct as the earlier clusters are.
        none, price = np.full(len(worst), -1), Scoring.of(earlier).worth
        births = find_births(self.rows, worst, none, read, self.n_terms, relate, price, run)
        count = len(earlier)
        for group in range(len(earlier), len(births.sums)):
            if np.median(novelty[members := worst[births.labels == group]]) > _NOVEL:
                labels[members], count = count, count + 1
        return labels

    def take_in(self, earlier: Sums, known: Array, usual: UsualCloseness, run: Run) -> Labelled:
        """Add the rows to clusters with these sums, or to new ones that follow them.

        `known` is each row's share of known terms. The sums that come back include the earlier.
        """
        labels = self._subjects(earlier, known, usual, run.temporary("subjects"))
        count = max(len(earlier), int(labels.max()) + 1)
        sweeps, part = Sweeps.over(self.rows, self.n_terms, run), run.temporary("sweeps")
        given = Relabelling(count, np.arange(len(labels)), labels)
        state = sweeps.run_em(given, _besides(earlier.padded(count), part), _SETTLING, part)[1]
        found = _label(
            sweeps, Mixture.read(state).softened, np.arange(count) < len(earlier), False, run
        )[0]
        sums = found.sums.plus(earlier.padded(len(found.sums)))
        return replace(found, labels=found.labels[:], confidence=found.confidence[:], sums=sums)


def _placed(sums: Sums, first: int, hinted: Array, n_clusters: int | None) -> Array:
    """Return the clusters' numbers, once each pinned one from `first` on has found its twin."""

    def allow(homes: Array) -> Array:
        is_lone = np.arange(len(homes)) >= first
        return keeping_apart(hinted, homes) & (is_lone | is_lone[:, None])

    homes = np.unique(merges(sums, allow, price=1), return_inverse=True)[1]
    if n_clusters is not None:
        further = merges(sums.grouped(homes), partial(keeping_apart, homes[hinted]), n_clusters)
        homes = np.unique(further, return_inverse=True)[1][homes]
    return homes
