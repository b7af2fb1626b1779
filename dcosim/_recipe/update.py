"""Taking a batch of rows into the clusters. The earlier rows take part through their sums alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._blockmodel.em import Schedule, Seeds, em_step, run_em
from .._blockmodel.scorer import Scorer
from .._runtime.plan import Step
from .._runtime.run import Run
from .._types import Array
from .axes import JoinedAxes, ViewAxes
from .misfits import MISFIT_DIMENSIONS, MOST_MISFITS
from .novelty import UsualCloseness, closeness
from .recipe import Recipe
from .related import relate_terms
from .rule import SOFTENING, ClusterSums, SumsUpdate
from .subjects import FEWEST_ROWS, Standard, find_subjects, surplus_of
from .survey import keep_rows, sample_size, take_survey
from .topics import DEALT, Topics

_SWEEPS = Schedule("soft", max_iter=2, tol=0)


def _views_of(read: Callable[[], JoinedAxes]) -> list[ViewAxes]:
    return read().views()


@dataclass(frozen=True, eq=False)
class Intake:
    #: Over the batch's rows.
    recipe: Recipe
    #: Each row's share of known terms.
    known: Array
    #: The components of the earlier rows and their homes, over the batch's terms.
    earlier: ClusterSums
    homes: Array
    n_numbers: int
    axes: JoinedAxes
    usual: UsualCloseness

    @classmethod
    def of(
        cls, recipe: Recipe, known: Array, topics: Topics, n_old: int, axes: JoinedAxes,
        usual: UsualCloseness,
    ) -> "Intake":  # fmt: skip
        """The batch's terms are the `n_old` earlier ones, and then any that it brings."""
        assert topics.components is not None
        is_kept = topics.homes != DEALT
        earlier, n_new = topics.components.take(is_kept), recipe.n_terms - n_old
        earlier = replace(earlier, sums=np.insert(earlier.sums, [n_old] * n_new, 0, axis=1))
        axes = axes.over(recipe.n_terms)
        return cls(recipe, known, earlier, topics.homes[is_kept], topics.n_numbers, axes, usual)

    def steps(self) -> list[Step]:
        survey = self.recipe.steps(MISFIT_DIMENSIONS // 4)[:-1]
        return [*survey, em_step(self.recipe.rows, len(self.homes), _SWEEPS, 1)]

    def _scorer(self) -> Scorer:
        return self.earlier.scorer(self.axes.views()).softened(SOFTENING)

    def _first_labels(self, run: Run) -> Array:
        """Return each row's component, with any new subjects numbered after the earlier ones."""
        rows, n_terms = self.recipe.rows, self.recipe.n_terms
        labels = self._scorer().label(rows)[0]
        found = closeness(rows, self.known, self.earlier.sums, n_terms)
        novelty = self.usual.novelty(found)
        doubted = np.flatnonzero((novelty > 0.5) & (labels >= 0))
        most = min(MOST_MISFITS, sample_size(rows, n_terms, 1)[0])
        worst = np.sort(doubted[np.argsort(found[doubted], kind="stable")[:most]])
        if (surplus := surplus_of(novelty[labels >= 0])) >= FEWEST_ROWS / 2:
            standard = Standard.of(self.earlier, self.usual, surplus)
            misfits = keep_rows(rows, worst, run)
            related = partial(relate_terms, misfits, n_terms, self.recipe.settings, run)
            survey = take_survey(misfits, n_terms, related, MISFIT_DIMENSIONS, run)
            subjects = find_subjects(survey, self.known[worst], found[worst], standard, run)
            labels[worst[subjects >= 0]] = len(self.homes) + subjects[subjects >= 0]
        return labels

    def run(self, run: Run) -> tuple[Topics, Array, Array]:
        """Return the topics with the batch in them, and its rows' components and confidence."""
        rows, n_old = self.recipe.rows, len(self.homes)
        if not rows.nnz:
            topics = Topics(self._scorer(), self.earlier, self.homes, self.n_numbers)
            return topics, *topics.scorer.label(rows)
        labels = self._first_labels(run.temporary("subjects"))
        update = SumsUpdate(
            max(n_old, int(labels.max()) + 1),
            partial(_views_of, run.share("axes", self.axes)),
            run.share("earlier", self.earlier),
        )
        seeds = partial(Seeds, rows, labels[None])
        scorer = run_em(rows, update, _SWEEPS, 1, seeds, run.temporary("sweeps")).scorer
        found = self.recipe.label_without_strays(scorer.softened(SOFTENING), n_old, run)
        scorer, labels, confidence = found.scorer, found.labels[:], found.confidence[:]
        count = len(scorer.offsets)
        components = update.counted(rows, labels, found.sizes).adding(self.earlier)
        homes = np.append(self.homes, self.n_numbers + np.arange(count - n_old))
        return Topics(scorer, components, homes, self.n_numbers + count - n_old), labels, confidence
