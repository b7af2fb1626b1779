"""Many clusterings of the sample, of which the best by SPLBM's criterion vote."""

import operator
from functools import partial

import numpy as np
import scipy.optimize
import scipy.special

from .._embedding.projection import unit_rows
from .._matrix.matrix import BlockMatrix
from .._matrix.rows import Rows
from .._runtime.run import Run
from .._runtime.stage import Reduction, run_stage
from .._types import Array
from .judge import gain, sums_of
from .space import Space
from .spherical import merged, spherical_kmeans

CANDIDATES, _VOTERS = 24, 8
_TASKS = 6
#: A candidate's gain is divided by this power of the entropy of its cluster sizes. By the gain
#: alone, a large class would be cut up to make the sizes even.
_ENTROPY_POWER = 0.75


def most_dimensions(n_clusters: int) -> int:
    return 2 * n_clusters + 25


def candidate_memory(n_rows: int, n_entries: int, n_columns: int, n_clusters: int) -> int:
    return 16 * n_entries + 40 * n_rows * most_dimensions(n_clusters) + 24 * n_columns * n_clusters


def _candidates(
    rows: Rows, space: Space, n_clusters: int, numbers: range, key: int
) -> list[tuple[float, int, Array]]:
    """Each has its own view, number of dimensions, and number of centres to merge down from."""
    matrix, found = rows.read_single(), []
    dimensions = np.linspace(n_clusters, most_dimensions(n_clusters), CANDIDATES).astype(int)
    for number in numbers:
        turn, view = divmod(number, len(space.folders))
        points = unit_rows(space.points(view)[:, : dimensions[number]])
        centres = min(round(n_clusters + (1.2 * n_clusters + 2) * (turn % 4) / 3), len(points))
        labels = spherical_kmeans(points, centres, np.random.default_rng([key, number]))
        labels = merged(points, labels, n_clusters).astype(np.int32)
        entropy = scipy.special.entr(np.bincount(labels) / len(labels)).sum()
        merit = gain(sums_of(matrix, labels, n_clusters)) / max(entropy, 1e-9) ** _ENTROPY_POWER
        found.append((-merit, number, labels))
    return found


def _vote(n_clusters: int, candidates: list[tuple[float, int, Array]]) -> Array:
    """Match each voter's clusters to those of the best, which also settles ties."""
    voters = [labels for *_, labels in sorted(candidates)[:_VOTERS]]
    best, rows = voters[0], np.arange(len(voters[0]))
    votes = np.zeros((len(best), n_clusters), np.float32)
    votes[rows, best] = 0.5
    for labels in voters:
        shared = np.bincount(labels * n_clusters + best, minlength=n_clusters**2)
        table = shared.reshape(n_clusters, n_clusters)
        votes[rows, scipy.optimize.linear_sum_assignment(table, maximize=True)[1][labels]] += 1
    winners = votes.argmax(axis=1)
    by_size = np.argsort(-np.bincount(winners, minlength=n_clusters), kind="stable")
    return np.argsort(by_size).astype(np.int32)[winners]


def consensus(sample: BlockMatrix, space: Space, n_clusters: int, run: Run) -> Array:
    """Labels for the sample's rows, with the largest cluster first."""
    rows, key = sample.whole(), run.key("candidates")
    tasks = [
        partial(_candidates, rows, space, n_clusters, range(first, CANDIDATES, _TASKS), key)
        for first in range(_TASKS)
    ]
    entries = int(sample.length_bounds.sum())
    memory = candidate_memory(sample.shape[0], entries, sample.shape[1], n_clusters)
    job = Reduction(tasks, operator.add, partial(_vote, n_clusters))
    return run_stage("Clustering the sample", [job], memory)[0]
