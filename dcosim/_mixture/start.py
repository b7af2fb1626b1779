"""The start of a fit: a sample's clusters, with their number chosen if need be."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd

from .._matrix.matrix import BlockMatrix
from .._matrix.row_values import rows_held
from .._runtime.plan import Step
from .._runtime.run import Run, discard
from .._types import Array
from .._xsim.costs import Extent, xsim_steps
from .._xsim.learn import Settings
from .._xsim.operands import COLUMNS
from .candidates import best_candidate, dimensions_for, most_centres
from .count import FIRST_MOST, GROWTH, choose_count, counting_dimensions, most_clusters
from .related import XSIM_COLUMNS, relate_terms
from .space import Relate, Space, embedding_bytes, embedding_memory
from .survey import (
    DistinctRows,
    Survey,
    draw_sample,
    sample_size,
    survey_memory,
    take_survey,
)
from .sweeps import FEWER

#: Given a number of clusters and a width, gives a large enough sample with a wide enough survey.
_Surveyor = Callable[[int, int], tuple[DistinctRows, Survey]]


@dataclass(frozen=True, eq=False)
class Opening:
    sample: DistinctRows
    labels: Array
    space: Space
    #: The scores of the numbers of clusters, unless one was given.
    count_scores: pd.DataFrame | None


@dataclass(frozen=True, eq=False)
class Starter:
    #: As `Features.rows` gives them: so many terms, and then the vector.
    rows: BlockMatrix
    n_terms: int
    settings: Settings

    def sample_size(self, n_clusters: int = 1) -> int:
        return sample_size(self.rows, self.n_terms, n_clusters)[0]

    def steps(self, count: int, is_counting: bool = False) -> list[Step]:
        """Return the plan's steps for so many clusters, and for choosing their number if so."""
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
            Step("embedding", 2, embedding, related, held, FEWER),
            Step("cluster the sample", 16, clustering, kept, held, FEWER),
        ]

    def relater(self, run: Run, rows: BlockMatrix) -> Relate:
        """Return what gives χ-Sim's related terms of these rows, once and only if asked."""
        return cache(partial(relate_terms, rows, self.n_terms, self.settings, run))

    def _surveyor(self, run: Run) -> _Surveyor:
        """Return what takes surveys. Those of one size share their sample and its χ-Sim."""
        taken: dict[int, Survey] = {}

        @cache
        def draw(size: int) -> tuple[DistinctRows, Relate]:
            sample = draw_sample(self.rows, self.n_terms, size, run.temporary(f"sample-{size}"))
            return sample, self.relater(run.temporary(f"related/{size}"), sample.rows)

        def survey(n_clusters: int, width: int) -> tuple[DistinctRows, Survey]:
            sample, relate = draw(size := self.sample_size(n_clusters))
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
            if limit < most or scores["n_clusters"][scores["score"].idxmax()] < 0.7 * most:
                return count, scores
            most *= GROWTH

    def open(self, n_clusters: int | None, run: Run) -> Opening:
        surveyor, scores = self._surveyor(run), None
        if (count := n_clusters) is None:
            count, scores = self._choose_count(surveyor, run)
        sample, survey = surveyor(count, dimensions_for(count))
        discard(run.work / "related")
        choose = partial(best_candidate, survey, min(count, survey.n_rows), run)
        return Opening(sample, run.once("candidates", choose), survey.space, scores)
