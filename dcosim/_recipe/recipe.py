"""The stages of `Coclustering`. All but the last sweeps work on a sample, so time stays linear."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from .._blockmodel.em import Fit, Seeds, em_step, run_em
from .._blockmodel.profiles import ProfileUpdate
from .._blockmodel.schedule import Schedule
from .._matrix.matrix import BlockMatrix
from .._matrix.sample import draw_sample, sample_size
from .._matrix.steps import Weighting
from .._runtime.plan import Step
from .._runtime.run import Run
from .._xsim.costs import Extent, xsim_steps
from .._xsim.learn import Settings
from .._xsim.operands import COLUMNS
from .consensus import candidate_memory, consensus, most_dimensions
from .count import COUNTING_ROWS, counting_memory, most_clusters, score_counts
from .space import JoinedAxes, embedding_memory, frequent_columns, learn_space

_SWEEPS = Schedule("soft", max_iter=5, tol=0)
#: EM's own probabilities are nearly all 1. Scores times this give ones that can be believed.
_SOFTENING = 0.25
_FEWER = "ask for fewer clusters, or keep fewer columns with select_columns"


@dataclass(frozen=True, eq=False)
class Recipe:
    counts: BlockMatrix
    settings: Settings

    @cached_property
    def weighting(self) -> Weighting:
        return Weighting.tfidf(self.counts.profile.df, self.counts.shape[0])

    @cached_property
    def weighted(self) -> BlockMatrix:
        return self.counts.through(self.weighting)

    def steps(self, n_clusters: int | None) -> list[Step]:
        (n_rows, n_entries), n_columns = sample_size(self.counts), self.counts.shape[1]
        count = n_clusters or most_clusters(n_rows)
        lengths = np.full(n_rows, -(-n_entries // n_rows))
        wanted = {(self.settings.n_iter - 1, COLUMNS)}
        extent = Extent(lengths, frequent_columns(self.counts).n_columns, n_entries)
        steps = xsim_steps(extent, self.settings.measure, wanted, self.settings.group_size)
        width = most_dimensions(count)
        kept = 16 * n_entries + 8 * width * (n_rows + n_columns)
        held = 32 * self.counts.shape[0]
        embedding = embedding_memory(n_rows, n_entries, n_columns, width)
        clustering = candidate_memory(n_rows, n_entries, n_columns, count)
        if n_clusters is None:
            memory = counting_memory(*sample_size(self.counts, COUNTING_ROWS), n_columns)
            steps.insert(0, Step("choose n_clusters", 4, memory, kept, held, "give n_clusters"))
        return [
            *steps,
            Step("embedding", 2, embedding, kept + steps[-1].stored, held, _FEWER),
            Step("cluster the sample", 12, clustering, kept, held, _FEWER),
            em_step(self.counts, count, _SWEEPS, 1),
        ]

    def score_counts(self, run: Run) -> pd.DataFrame:
        def compute() -> pd.DataFrame:
            part = run.temporary("counting")
            return score_counts(draw_sample(self.counts, part, COUNTING_ROWS, self.weighting), run)

        scores = run.once("counts", compute)
        (run.work / "counting").remove()
        return scores

    def cluster(self, n_clusters: int, run: Run) -> tuple[Fit, JoinedAxes]:
        part, width = run.temporary("space"), most_dimensions(n_clusters)
        sample = draw_sample(self.counts, part, step=self.weighting)
        space = learn_space(sample, frequent_columns(self.counts), self.settings, width, part)

        def seeds() -> Seeds:
            labels = run.once("consensus", lambda: consensus(sample, space, n_clusters, run))
            return Seeds(sample, labels[None])

        update = ProfileUpdate(n_clusters)
        fit = run_em(self.weighted, update, _SWEEPS, 1, seeds, run.temporary("em"))
        return replace(fit, scorer=fit.scorer.softened(_SOFTENING)), space.axes(2 * n_clusters)
