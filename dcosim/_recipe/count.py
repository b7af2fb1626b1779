"""Choosing the number of clusters, on a sample of bounded size.

Clusters are found from three quarters of the entries, and SPLBM judges them by the rest. Entries
are held out, not rows: a short row can always be filed under its own commonest term.
"""

import operator
from functools import partial

import numpy as np
import pandas as pd

from .._embedding.projection import projection_memory, unit_rows
from .._matrix.matrix import BlockMatrix
from .._matrix.rows import Rows
from .._matrix.steps import with_values
from .._runtime.run import Run
from .._runtime.stage import Reduction, run_stage
from .._types import Array
from .judge import gain, sums_of
from .space import rarity_projection
from .spherical import cluster_sums, merged, settle, spherical_kmeans

COUNTING_ROWS = 8_192
MOST_CLUSTERS = 60
_FOLDS = 4
_MOST_TRIALS = 16
#: Each further cluster must add this share to the gain.
_PENALTY = 0.0075


def most_clusters(n_rows: int) -> int:
    return min(max(min(MOST_CLUSTERS, n_rows // 5), 2), n_rows)


def _dimensions(count: int) -> int:
    return 3 * count // 2 + 12


def _trials(n_rows: int) -> int:
    """Two for a full sample, and more for fewer rows, on which each is noisier."""
    return min(int(2 * (COUNTING_ROWS / n_rows) ** 0.5), _MOST_TRIALS)


def counting_memory(n_rows: int, n_entries: int, n_columns: int) -> int:
    width = _dimensions(most_clusters(n_rows))
    return 16 * n_entries + projection_memory(n_rows, n_entries, n_columns, width)


def _held_out_gains(rows: Rows, fold: int, key: int) -> Array:
    """For 2, 3, … clusters, by one walk down from the most."""
    matrix, random = rows.read_single(), np.random.default_rng(key)
    held = random.integers(_FOLDS, size=matrix.nnz) == fold
    seen, unseen = (with_values(matrix, matrix.data * part).copy() for part in (~held, held))
    seen.eliminate_zeros()
    unseen.eliminate_zeros()
    most, gains = most_clusters(matrix.shape[0]), []
    embedding = rarity_projection(seen, _dimensions(most), key).points(seen)
    labels = spherical_kmeans(embedding, most, random)
    for count in range(most, 1, -1):
        points = unit_rows(embedding[:, : _dimensions(count)])
        labels = settle(points, cluster_sums(points, merged(points, labels, count), count), 3)
        gains.append(gain(sums_of(unseen, labels, count), sums_of(seen, labels, count)))
    return np.array(gains[::-1])


def score_counts(sample: BlockMatrix, run: Run) -> pd.DataFrame:
    """A score for each number of clusters; the highest is the best."""
    if sample.shape[0] == 1:
        return pd.DataFrame({"n_clusters": [1], "score": [0.0]})
    rows, trials = sample.whole(), _trials(sample.shape[0])
    tasks = [
        partial(_held_out_gains, rows, trial % _FOLDS, run.key("count", trial // _FOLDS))
        for trial in range(trials)
    ]
    memory = counting_memory(sample.shape[0], int(sample.length_bounds.sum()), sample.shape[1])
    [gains] = run_stage("Choosing the number of clusters", [Reduction(tasks, operator.add)], memory)
    counts = np.arange(2, len(gains) + 2)
    return pd.DataFrame({"n_clusters": counts, "score": gains / trials / (1 + _PENALTY * counts)})
