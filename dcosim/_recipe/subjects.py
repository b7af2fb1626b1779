"""New subjects in a batch: groups of rows that fit each other well, and the clusters badly."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.cluster.hierarchy import linkage

from .._embedding.kmeans import kmeans
from .._embedding.projection import unit_rows
from .._runtime.run import Run
from .._runtime.stage import run_stage
from .._types import Array, Sparse
from .novelty import UsualCloseness, closeness_left_out
from .survey import Survey, smoothed

FEWEST_ROWS, _ROWS_A_GROUP, _MOST_GROUPS = 10, 25, 256
#: A subject's rows are typically more novel than the first among the clusters, and less novel
#: than the second among themselves.
_NOVEL, _AT_HOME = 0.85, 0.6
#: Rows that are more novel still may be a looser subject: it need only bring them this share of
#: the way to the usual closeness.
_ALIEN, _LEAST_GAIN = 0.97, 0.5
#: Two groups are one subject if joining them leaves this share of their closeness, or leaves them
#: as tight as the clusters are.
_KEPT_CLOSENESS = 0.93


@dataclass(frozen=True, eq=False)
class _Misfits:
    rows: Sparse
    n_terms: int
    #: Each row's share of known terms, and its closeness to the clusters.
    known: Array
    closeness: Array
    usual: UsualCloseness

    def among(self, group: Array) -> Array:
        """Return the closeness of each of these rows to the others."""
        rows, own = self.rows[group], np.zeros(len(group), int)
        return closeness_left_out(
            rows, self.known[group], rows.sum(axis=0)[None], own, self.n_terms
        )

    def novelty(self, found: Array) -> float:
        return float(np.median(self.usual.novelty(found)))

    def core(self, group: Array) -> Array:
        """Return the rows that are closer to the group than to any cluster."""
        return group[self.among(group) > self.closeness[group]]

    def is_subject(self, group: Array) -> bool:
        if len(group) < FEWEST_ROWS:
            return False
        before, after = self.closeness[group], self.among(group)
        gain, gap = after.mean() - before.mean(), np.median(self.usual.quantiles) - before.mean()
        if self.novelty(before) > _ALIEN and gain > _LEAST_GAIN * gap:
            return True
        return self.novelty(before) > _NOVEL and self.novelty(after) < _AT_HOME

    def are_pieces(self, first: Array, second: Array, share: float = 1.0) -> bool:
        """Whether joined they keep this share of their closeness. More rows give a truer centre."""
        apart = self.among(first).sum() + self.among(second).sum()
        return bool(self.among(np.append(first, second)).sum() >= share * apart)

    def are_one_subject(self, first: Array, second: Array) -> bool:
        is_tight = self.novelty(self.among(np.append(first, second))) < 0.5
        return is_tight or self.are_pieces(first, second, _KEPT_CLOSENESS)


def _joined(
    groups: list[Array], points: Array, belong: Callable[[Array, Array], bool]
) -> list[Array]:
    """Join the groups along their tree, as far up each branch as they belong together."""
    if len(groups) < 2:
        return groups
    centres = unit_rows(np.array([points[group].sum(axis=0) for group in groups]))
    whole = dict(enumerate(groups))
    for node, pair in enumerate(linkage(centres, "average")[:, :2].astype(int), len(groups)):
        if all(each in whole for each in pair) and belong(*map(whole.__getitem__, pair)):
            whole[node] = np.concatenate([whole.pop(each) for each in pair])
    return list(whole.values())


def _subjects(
    survey: Survey, known: Array, closeness: Array, usual: UsualCloseness, key: int
) -> Array:
    misfits = _Misfits(survey.rows.read_single(), survey.space.n_terms, known, closeness, usual)
    points = smoothed(survey.space.points(), survey.graph(), 2)
    count = int(np.clip(survey.n_rows // _ROWS_A_GROUP, min(2, survey.n_rows), _MOST_GROUPS))
    proposed = kmeans(points, count, np.random.default_rng(key), spherical=True, iterations=15)[0]
    groups = [np.flatnonzero(proposed == group) for group in np.unique(proposed)]
    cores = map(misfits.core, _joined(groups, points, misfits.are_pieces))
    groups = _joined([*filter(misfits.is_subject, cores)], points, misfits.are_one_subject)
    subjects = np.full(survey.n_rows, -1, np.int32)
    for number, group in enumerate(sorted(groups, key=len, reverse=True)):
        subjects[group] = number
    return subjects


def find_subjects(
    survey: Survey, known: Array, closeness: Array, usual: UsualCloseness, run: Run
) -> Array:
    """Return the new subject of each row of the survey, the largest first, or -1."""
    task = partial(_subjects, survey, known, closeness, usual, run.key("subjects"))
    return run_stage("Looking for new subjects", [task], survey.memory(_MOST_GROUPS))[0]
