"""Many clusterings of the sample, of which the one with the highest merit is kept."""

import operator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from .._runtime import cluster
from .._runtime.run import Run
from .._runtime.stage import Reduction, run_stage
from .._types import Array, Sparse
from .judge import cohesion, entropy, gain, neighbour_information
from .merging import by_size, merged, quick_labels
from .space import TERM_VIEWS, Space
from .sums import sum_rows
from .survey import Survey, smoothed

_MOST_DIMENSIONS = 256
_MOST_CANDIDATES, _FEWEST_CANDIDATES = 24, 2
#: Fewer candidates are made when rows × clusters × dimensions × candidates would pass this.
_BUDGET = 2**33
#: The candidates are dealt to at least so many tasks, and to more if there are threads for them.
_FEWEST_TASKS = 8
_SMOOTHING_ROUNDS = (2, 0)
_VIEWS = (TERM_VIEWS, *((view,) for view in TERM_VIEWS))
#: The most centres that are merged down from, for each cluster.
_SURPLUS = 2.2
#: Merit is divided by this power of the entropy of the sizes. Otherwise a large class would be
#: cut up to make the sizes even.
_ENTROPY_POWER = 0.75
#: Merits within this share of the best are a tie, which goes to the one that neighbours agree on.
_TIE = 0.01


def dimensions_for(n_clusters: int) -> int:
    return min(2 * n_clusters + 25, _MOST_DIMENSIONS)


def most_centres(n_clusters: int) -> int:
    return round(_SURPLUS * n_clusters + 2)


@dataclass(frozen=True)
class _Design:
    number: int
    views: tuple[str, ...]
    rounds: int
    dimensions: int
    n_centres: int


def _designs(n_rows: int, n_clusters: int) -> list[_Design]:
    """Return designs that cycle through the views, the smoothing and the surplus of centres."""
    most = dimensions_for(n_clusters)
    count = np.clip(_BUDGET // (n_rows * n_clusters * most), _FEWEST_CANDIDATES, _MOST_CANDIDATES)
    centres = np.linspace(most_centres(n_clusters), n_clusters, 4).round().astype(int)[[1, 3, 0, 2]]
    fewest = min(n_clusters, most)

    def design(number: int) -> _Design:
        views, rounds = _VIEWS[number // 2 % len(_VIEWS)], _SMOOTHING_ROUNDS[number % 2]
        # The golden ratio spreads any number of them evenly.
        dimensions = round(most - (most - fewest) * (0.618 * number % 1))
        if count < _MOST_CANDIDATES:  # the budget binds, so two views may be no wider than one
            dimensions = min(dimensions, max(most // len(views), fewest))
        return _Design(number, views, rounds, dimensions, int(centres[number // 6]))

    return [design(number) for number in range(count)]


def merit(terms: Sparse, space: Space, labels: Array) -> float:
    """Return how good a clustering is, by SPLBM's gain and by the points' cohesion.

    The gain alone favours clusters of rare terms, and cohesion alone those of common ones.
    """
    of_terms = gain(sum_rows(terms, labels, labels.max() + 1)) if space.views else 1
    fit = (of_terms * cohesion(space.parts_of_points(), labels)) ** 0.5
    return fit / max(entropy(labels), 1e-9) ** _ENTROPY_POWER


class _Candidate(NamedTuple):
    merit: float
    information: float
    number: int
    labels: Array


def _make(survey: Survey, designs: list[_Design], n_clusters: int, key: int) -> list[_Candidate]:
    terms, graph, space, found = survey.terms(), survey.graph(), survey.space, []
    for design in designs:
        points = smoothed(space.points(design.dimensions, design.views), graph, design.rounds)
        labels = quick_labels(points, design.n_centres, np.random.default_rng([key, design.number]))
        labels = merged(points, labels, n_clusters)
        information = neighbour_information(graph, labels)
        del points  # so that what follows can have its memory
        found.append(_Candidate(merit(terms, space, labels), information, design.number, labels))
    return found


def _choose(found: list[_Candidate]) -> Array:
    bar = (1 - _TIE) * max(candidate.merit for candidate in found)
    tied = (candidate for candidate in found if candidate.merit >= bar)
    return by_size(max(tied, key=lambda c: (c.information, -c.number)).labels)


def best_candidate(survey: Survey, n_clusters: int, run: Run) -> Array:
    """Return labels for the sample's rows, with the largest cluster first."""
    designs = _designs(survey.n_rows, n_clusters)
    n_tasks = min(len(designs), max(_FEWEST_TASKS, cluster.parallel_tasks()))
    tasks = [
        partial(_make, survey, designs[first::n_tasks], n_clusters, run.key("candidates"))
        for first in range(n_tasks)
    ]
    job = Reduction(tasks, operator.add, _choose)
    return run_stage("Clustering the sample", [job], survey.memory(most_centres(n_clusters)))[0]
