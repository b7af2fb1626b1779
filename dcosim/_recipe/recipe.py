"""The stages of `Coclustering`. All but the sweeps work on a sample, so time stays linear."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd

from .._blockmodel.em import Fit, Schedule, Seeds, em_step, run_em
from .._blockmodel.scorer import Labelling, Scorer, label_fitted
from .._matrix.matrix import BlockMatrix
from .._matrix.row_values import RowValues, largest_of, renumbered, rows_held
from .._runtime.plan import Step
from .._runtime.run import Run, discard
from .._storage.folders import Folder
from .._types import Array
from .._xsim.costs import Extent, xsim_steps
from .._xsim.learn import Settings
from .._xsim.operands import COLUMNS
from .axes import JoinedAxes
from .candidates import best_candidate, dimensions_for, most_centres
from .count import FIRST_MOST, GROWTH, best_count, counting_dimensions, most_clusters, score_counts
from .hints import anchors_of, pin_hints
from .merging import FEWEST_ROWS
from .misfits import (
    MISFIT_DIMENSIONS,
    Usual,
    find_newcomers,
    fit_of_rows,
    make_room,
    misfit_count,
    smallest_clusters,
)
from .related import XSIM_COLUMNS, relate_terms
from .rule import SOFTENING, ClusterSums, SumsUpdate
from .space import Relate, embedding_bytes, embedding_memory
from .survey import Survey, draw_rows, keep_rows, sample_size, survey_memory, take_survey
from .worst import worst_rows

_SWEEPS, _LATER_SWEEPS = Schedule("soft", max_iter=5, tol=0), Schedule("soft", max_iter=2, tol=0)
#: The misfits are looked at again for as long as that finds clusters, but no more often than this.
_MOST_LOOKS = 3
_FEWER = "ask for fewer clusters, or keep fewer columns with select_columns"

#: Given a number of clusters, a width and a run, gives a large enough sample with its survey.
_Surveyor = Callable[[int, int, Run], tuple[BlockMatrix, Survey]]


def _homes_of_labels(run: Run) -> tuple[Folder, Folder]:
    """Return the places of labels that are still to be renumbered, and of their confidence."""
    return run.work / "labels", run.results / "confidence"


@dataclass(frozen=True, eq=False)
class Clustering:
    fit: Fit
    scorer: Scorer
    labels: RowValues
    confidence: RowValues
    #: Counted from the labels.
    clusters: ClusterSums
    axes: JoinedAxes
    #: The cluster of each hint.
    hinted: Array
    #: The scores of the numbers of clusters, unless one was given.
    count_scores: pd.DataFrame | None


@dataclass(frozen=True, eq=False)
class Recipe:
    #: As `Features.rows` gives them: so many terms, and then the vector.
    rows: BlockMatrix
    n_terms: int
    settings: Settings
    #: A row for each subject that must have a cluster. Until the end, theirs are the first.
    hints: Array | None = None

    @property
    def n_hints(self) -> int:
        return 0 if self.hints is None else len(self.hints)

    def steps(self, n_clusters: int | None) -> list[Step]:
        """Return the plan's steps. With "auto", they are those for a usual number of clusters."""
        count = n_clusters or min(most_clusters(self.rows.profile.n_filled_rows), 60)
        n_rows, n_entries = sample_size(self.rows, self.n_terms, count)
        lengths = np.full(n_rows, -(-n_entries // n_rows))
        wanted = {(self.settings.n_iter - 1, COLUMNS)}
        extent = Extent(lengths, min(self.n_terms, XSIM_COLUMNS), n_entries)
        steps = xsim_steps(extent, self.settings.measure, wanted, self.settings.group_size)
        width = dimensions_for(count)
        kept = 16 * n_entries + 8 * width * (n_rows + self.n_terms)
        related = kept + steps[-1].stored + embedding_bytes(n_rows, self.n_terms, width)
        held = 32 * rows_held(self.rows.shape[0]) + 24 * width * n_rows
        embedding = embedding_memory(n_rows, n_entries, self.n_terms, width)
        of_survey = partial(survey_memory, n_rows, n_entries)
        vector_width = self.rows.shape[1] - self.n_terms
        clustering = of_survey(width, vector_width, most_centres(count))
        if n_clusters is None:
            memory = of_survey(counting_dimensions(count), vector_width, 2 * FIRST_MOST)
            steps.insert(0, Step("choose n_clusters", 1, memory, related, held, "give n_clusters"))
        return [
            *steps,
            Step("embedding", 2, embedding, related, held, _FEWER),
            Step("cluster the sample", 16, clustering, kept, held, _FEWER),
            em_step(self.rows, count, _SWEEPS, 1),
        ]

    def _surveyor(self, run: Run) -> _Surveyor:
        """Return what takes surveys. Those of one size share their sample and its χ-Sim."""

        @cache
        def draw(count: int) -> tuple[BlockMatrix, Relate]:
            sample = draw_rows(self.rows, count, run.temporary(f"sample-{count}"))
            part = run.temporary(f"related/{count}")
            return sample, cache(partial(relate_terms, sample, self.n_terms, self.settings, part))

        def survey(n_clusters: int, width: int, part: Run) -> tuple[BlockMatrix, Survey]:
            sample, relate = draw(sample_size(self.rows, self.n_terms, n_clusters)[0])
            return sample, take_survey(sample, self.n_terms, relate, width, part)

        return survey

    def _score_counts(self, surveyor: _Surveyor, run: Run) -> pd.DataFrame:
        """Return scores for numbers of clusters, in a range that grows until the best is inside."""

        def score(most: int, part: Run) -> pd.DataFrame:
            return score_counts(surveyor(most // 2, counting_dimensions(most), part)[1], most, run)

        limit = most_clusters(self.rows.profile.n_filled_rows)
        most = min(FIRST_MOST, limit)
        while True:
            part = run.temporary(f"counting-{most}")
            scores = run.once(f"counts-{most}", partial(score, most, part))
            discard(part.work)
            if most == limit or best_count(scores) < 0.8 * most:
                return scores
            most = min(GROWTH * most, limit)

    def _with_newcomers(
        self, fit: Fit, update: SumsUpdate, is_exact: bool, is_first: bool, run: Run
    ) -> RowValues | None:
        """Return labels for all the rows with the misfits' clusters among them, if any join."""
        clusters, count = update.clusters(fit.checkpoint), update.n_clusters
        profile, part = self.rows.profile, run.temporary("survey")
        labels, fits = fit_of_rows(self.rows, fit.scorer, clusters, run.work)
        n_misfits = misfit_count(profile.n_filled_rows, sample_size(self.rows, self.n_terms, 1)[0])
        doubted = smallest_clusters(clusters.sizes, n_misfits // 2 if is_first else 0)
        doubted = doubted[doubted >= self.n_hints]
        worst = worst_rows(labels, fits, doubted, n_misfits)
        df = profile.df[: self.n_terms]
        usual = Usual.of(profile.n_filled_rows, df, worst.usual_fits, clusters)
        # A small cluster shows in rare terms, and χ-Sim's view has only the frequent ones.
        misfits = keep_rows(self.rows, worst.rows, part)
        survey = take_survey(misfits, self.n_terms, None, MISFIT_DIMENSIONS, part)
        newcomers = find_newcomers(survey, worst.labels, worst.fits, usual, run)
        if newcomers is None:
            return None
        homes: Array | None
        if not is_exact:
            homes = np.arange(count + len(newcomers.hosts))
            homes[np.intersect1d(doubted, newcomers.hosts)] = -1
        elif (homes := make_room(clusters, newcomers, self.n_terms, self.n_hints)) is None:
            return None
        moved = newcomers.groups >= 0
        moves = worst.rows[moved], count + newcomers.groups[moved]
        return renumbered(labels, homes, run.work / "joined", moves)

    def _refine(self, seeds: Seeds, update: SumsUpdate, is_exact: bool, run: Run) -> Fit:
        """Run EM over all the rows, and again whenever the misfits give new clusters."""
        fit = run_em(self.rows, update, _SWEEPS, 1, lambda: seeds, run.temporary("sweeps"))
        is_whole = seeds.matrix.shape[0] == self.rows.profile.n_filled_rows
        for look in range(0 if is_whole or update.n_clusters == 1 else _MOST_LOOKS):
            part = run.temporary(f"misfits-{look}")
            look_again = partial(self._with_newcomers, fit, update, is_exact, look == 0, part)
            labels = run.once(f"newcomers-{look}", look_again)
            discard(part.work / "survey")
            if labels is None:
                break
            update = replace(update, n_clusters=max(update.n_clusters, largest_of(labels) + 1))
            start, part = partial(Seeds, self.rows, [labels]), run.temporary(f"sweeps-{look}")
            fit = run_em(self.rows, update, _LATER_SWEEPS, 1, start, part)
        return fit

    def label_without_strays(self, scorer: Scorer, n_pinned: int, run: Run) -> Labelling:
        """Label the rows, dropping any cluster of a stray row or two but for the first so many."""
        while True:
            found = label_fitted(scorer, self.rows, _homes_of_labels(run), uses_all=False)
            sizes = found.sizes
            kept = (sizes >= min(FEWEST_ROWS, sizes.max())) | (np.arange(len(sizes)) < n_pinned)
            if kept.all():
                return found
            scorer = scorer.take(kept)

    def _label(self, scorer: Scorer, is_exact: bool, run: Run) -> Labelling:
        """Label the rows, with no cluster empty; and if the number is free, with no stray one."""
        if not is_exact:
            if (found := self.label_without_strays(scorer, self.n_hints, run)).sizes.all():
                return found
            scorer = found.scorer
        return label_fitted(scorer, self.rows, _homes_of_labels(run))

    def cluster(self, n_clusters: int | None, run: Run) -> Clustering:
        """Find so many clusters, the largest first. With no number, choose one."""
        surveyor, scores, is_exact = self._surveyor(run), None, n_clusters is not None
        if n_clusters is None:
            scores = self._score_counts(surveyor, run)
            n_clusters = max(best_count(scores), self.n_hints)
        part = run.temporary("survey")
        sample, survey = surveyor(n_clusters, dimensions_for(n_clusters), part)
        discard(run.work / "related")
        labels = run.once("candidates", partial(best_candidate, survey, n_clusters, run))
        anchors = None
        if self.hints is not None:
            anchors = part.share("hints", anchors_of(self.hints, self.rows.shape[0], n_clusters))
            labels = pin_hints(survey, labels, anchors, n_clusters, run)
        update = SumsUpdate(n_clusters, survey.space.view_axes, anchors)
        fit = self._refine(Seeds(sample, labels[None]), update, is_exact, run)
        found = self._label(fit.scorer.softened(SOFTENING), is_exact, run)
        order = np.argsort(-found.sizes, kind="stable")
        numbers, scorer = np.argsort(order).astype(np.int32), found.scorer.take(order)
        final = renumbered(found.labels, numbers, run.results / "labels")
        clusters, axes = update.counted(self.rows, final, found.sizes[order]), survey.space.axes()
        hinted = numbers[: self.n_hints]
        return Clustering(fit, scorer, final, found.confidence, clusters, axes, hinted, scores)
