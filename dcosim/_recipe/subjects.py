"""New subjects in a batch: groups of rows that fit each other well, and the clusters badly."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.cluster.hierarchy import linkage

from .._embedding.kmeans import kmeans
from .._embedding.projection import unit_rows
from .._runtime.run import Run
from .._runtime.stage import run_stage
from .._types import Array, Sparse
from .misfits import centre_of, likeness_of
from .novelty import UsualCloseness, closeness_left_out
from .rule import ClusterSums
from .survey import Survey, smoothed

FEWEST_ROWS, _ROWS_A_GROUP, _MOST_GROUPS = 10, 25, 256
#: A subject's rows are typically more novel than the first among the clusters, and less novel
#: than the second among themselves.
_NOVEL, _AT_HOME = 0.85, 0.6
#: Rows that are more novel still may be a looser subject: it need only bring them this share of
#: the way to the usual closeness.
_ALIEN, _LEAST_GAIN = 0.97, 0.5
#: Groups are one subject if they are more alike than this share of the clusters are to their
#: nearest, and have at least this cosine.
_CLOSER_THAN, _LEAST_LIKENESS = 0.5, 0.2
#: The standard deviations by which the misfits must outnumber those of any batch.
_BEYOND_CHANCE = 3
#: Not every row of a new subject is a misfit, so subjects may hold more rows than the surplus.
_ROWS_A_MISFIT = 2
#: A group that gains less than this share of what the best does is taken for a crumb of another.
_CRUMB = 0.08


def surplus_of(novelty: Array) -> int:
    """Return how many more misfits there are than rows like the fitted ones would bring."""
    shares = np.geomspace(0.005, 0.3, 12)
    expected, found = len(novelty) * shares, (novelty > 1 - shares[:, None]).sum(axis=1)
    is_sure = found - expected > _BEYOND_CHANCE * np.sqrt(expected) + 0.25 * expected
    return int(((found - expected) * is_sure).max())


@dataclass(frozen=True, eq=False)
class Standard:
    """What the clusters so far ask of a new one."""

    usual: UsualCloseness
    centre: Array
    #: The cosine, from the centre, above which two groups are one subject.
    likeness: float
    #: As `surplus_of` gives it for the batch.
    surplus: int

    @classmethod
    def of(cls, clusters: ClusterSums, usual: UsualCloseness, surplus: int) -> Self:
        centre = centre_of(clusters)
        nearest = (likeness_of(clusters, centre) - 2 * np.eye(len(clusters.sizes))).max(axis=1)
        likeness = max(float(np.quantile(nearest, _CLOSER_THAN)), _LEAST_LIKENESS)
        return cls(usual, centre, likeness, surplus)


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

    def are_pieces(self, first: Array, second: Array) -> bool:
        """Whether they are closer joined than apart, for more rows give a truer centre."""
        apart = self.among(first).sum() + self.among(second).sum()
        return bool(self.among(np.append(first, second)).sum() >= apart)

    def pieced_together(self, groups: list[Array], points: Array) -> list[Array]:
        """Join the groups along their tree, as far up each branch as they are pieces of one."""
        centres = unit_rows(np.array([points[group].sum(axis=0) for group in groups]))
        pairs = linkage(centres, "average")[:, :2].astype(int) if len(groups) > 1 else []
        whole = dict(enumerate(groups))
        for node, (first, second) in enumerate(pairs, len(groups)):
            if first in whole and second in whole and self.are_pieces(whole[first], whole[second]):
                whole[node] = np.append(whole.pop(first), whole.pop(second))
        return list(whole.values())


def _as_broad_as_clusters(groups: list[Array], rows: Sparse, standard: Standard) -> list[Array]:
    """Join the most alike groups, until all are as far apart as the clusters are."""
    sums = np.array([rows[group].sum(axis=0) - len(group) * standard.centre for group in groups])
    products = sums @ sums.T
    while len(groups) > 1:
        lengths = np.sqrt(np.maximum(products.diagonal(), 1e-12))
        cosines = np.triu(products / np.outer(lengths, lengths), 1)
        if cosines.max() < standard.likeness:
            break
        kept, gone = divmod(int(cosines.argmax()), len(groups))
        groups[kept] = np.append(groups[kept], groups.pop(gone))
        products[kept] += products[gone]
        products[:, kept] += products[:, gone]
        products = np.delete(np.delete(products, gone, 0), gone, 1)
    return groups


def _subjects(
    survey: Survey, known: Array, closeness: Array, standard: Standard, key: int
) -> Array:
    rows = survey.rows.read_single()
    misfits = _Misfits(rows, survey.space.n_terms, known, closeness, standard.usual)
    points = smoothed(survey.space.points(), survey.graph(), 2)
    count = int(np.clip(survey.n_rows // _ROWS_A_GROUP, min(2, survey.n_rows), _MOST_GROUPS))
    proposed = kmeans(points, count, np.random.default_rng(key), spherical=True, iterations=15)[0]
    groups = [np.flatnonzero(proposed == group) for group in np.unique(proposed)]
    cores = map(misfits.core, misfits.pieced_together(groups, points))
    groups = _as_broad_as_clusters([*filter(misfits.is_subject, cores)], rows, standard)
    # Every corpus has little knots of misfits. The groups that gain most use up the surplus.
    gains = np.array([(misfits.among(group) - closeness[group]).sum() for group in groups])
    subjects, room = np.full(survey.n_rows, -1, np.int32), _ROWS_A_MISFIT * standard.surplus
    for number, best in enumerate(np.argsort(-gains, kind="stable")):
        if len(groups[best]) / 2 > room or gains[best] < _CRUMB * gains.max():
            break
        subjects[groups[best]], room = number, room - len(groups[best])
    return subjects


def find_subjects(
    survey: Survey, known: Array, closeness: Array, standard: Standard, run: Run
) -> Array:
    """Return the new subject of each row of the survey, or -1."""
    task = partial(_subjects, survey, known, closeness, standard, run.key("subjects"))
    return run_stage("Looking for new subjects", [task], survey.memory(_MOST_GROUPS))[0]
