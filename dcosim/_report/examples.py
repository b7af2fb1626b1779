"""Choosing rows that cover a cluster."""

from collections import ChainMap
from functools import partial

import numpy as np

from .._matrix.profile import block_memory, row_sums
from .._matrix.rows import stack
from .._matrix.steps import reciprocal, scale_rows, with_values
from .._runtime import cluster
from .._runtime.run import unnamed_run
from .._runtime.stage import run_stage
from .._storage.folders import Folder
from .._storage.scratch import read_block, write_block
from .._types import Array, Sparse
from .sample import Sample

#: Examples are chosen among this many of a cluster's rows.
_CANDIDATES = 256
#: A row with this cosine to an example would say the same again.
_NEAR_COPY = 0.9
#: A row with none of the top terms shows little of why it belongs, so it counts for less.
_TOP_TERMS, _WITHOUT_TOP_TERM = 12, 0.2


def candidates(sample: Sample, number: int) -> Array:
    """Return places in the sample, spread from the cluster's most typical row to its least."""
    ranked = sample.by_typicality[number]
    return ranked[np.linspace(0, len(ranked) - 1, min(len(ranked), _CANDIDATES)).astype(int)]


def _covering(rows: Sparse, top_terms: Array, count: int) -> list[int]:
    """Return the first row, then each time the one most like the rows not yet covered.

    This is greedy facility location on the rows' cosines, with a bias against repeating a choice.
    """
    has_top_term = np.diff(rows[:, top_terms].indptr) > 0
    worth = np.where(has_top_term, 1, _WITHOUT_TOP_TERM)
    # What all of the cluster's rows share cannot tell its parts from each other.
    used, columns, uses = np.unique(rows.indices, return_inverse=True, return_counts=True)
    rows = with_values(rows, rows.data * np.log1p(len(worth) / uses)[columns])
    rows = scale_rows(rows, reciprocal(np.sqrt(row_sums(rows, np.square(rows.data)))))
    shared = rows[:, used[uses > 1]]
    cosines = shared @ shared.toarray().T
    np.fill_diagonal(cosines, 1)
    chosen: list[int] = []
    covered = np.zeros(len(worth))
    while len(chosen) < count and (is_new := covered < _NEAR_COPY).any():
        gains = np.maximum(cosines - covered, 0).sum(axis=1) * (1 - covered) ** 2 * worth
        chosen.append(int(np.where(is_new, gains, -1).argmax()) if chosen else 0)
        covered = np.maximum(covered, cosines[chosen[-1]])
    return chosen


def _cover_each(folder: Folder, top_terms: dict[int, Array], count: int) -> dict[int, list[int]]:
    return {c: _covering(read_block(folder, str(c)), top, count) for c, top in top_terms.items()}


def covering_rows(sample: Sample, clusters: list[int], count: int) -> dict[int, Array]:
    """Return so many rows that cover each cluster, its most typical one first."""
    places = {c: candidates(sample, c) for c in clusters}
    tops = [(c, sample.clusters.best_columns(c, _TOP_TERMS)[0]) for c in clusters]
    n_tasks = min(len(clusters), cluster.parallel_tasks())
    with unnamed_run(in_memory=True) as run:
        for c in clusters:
            write_block(run.work, str(c), stack([sample.matrix[places[c]]], sample.matrix.shape[1]))
        tasks = [
            partial(_cover_each, run.work, dict(tops[n::n_tasks]), count) for n in range(n_tasks)
        ]
        chosen = ChainMap(*run_stage(None, tasks, block_memory()))
    return {c: sample.which[places[c][chosen[c]]] for c in clusters}
