"""Where the block models start."""

from functools import partial

import numpy as np

from .._embedding.kmeans import kmeans
from .._embedding.projection import learn_projection, projection_memory, unit_rows
from .._embedding.staged import Search, is_staged, learn_in_stages, staged_bytes, staged_memory
from .._matrix.matrix import BlockMatrix
from .._matrix.rows import Rows
from .._matrix.sample import draw_sample, sample_size
from .._matrix.steps import Weighting
from .._runtime.plan import Step
from .._runtime.run import Run, discard
from .._runtime.stage import run_stage
from .._types import Array
from .em import Seeds

_DEPTH = 4


def random_seeds(matrix: BlockMatrix, n_clusters: int, n_starts: int, run: Run) -> Seeds:
    sample = draw_sample(matrix, run)
    dealt = np.tile(np.arange(sample.shape[0], dtype=np.int32) % n_clusters, (n_starts, 1))
    return Seeds(sample, run.random("labels").permuted(dealt, axis=1))


def seeding_step(matrix: BlockMatrix, n_clusters: int) -> Step:
    n_rows, n_entries = sample_size(matrix)
    memory = projection_memory(n_rows, n_entries, matrix.shape[1], 2 * n_clusters)
    stored = 8 * n_entries
    if is_staged(n_rows, 2 * n_clusters, _DEPTH):
        memory = max(
            memory, staged_memory(n_rows, n_entries, matrix.shape[1], 2 * n_clusters, _DEPTH)
        )
        stored += staged_bytes(n_rows, matrix.shape[1], 2 * n_clusters, _DEPTH)
    return Step("starts", 1, memory, stored, memory_advice="use init='random'")


def _cluster_sample(rows: Rows, n_clusters: int, n_starts: int, key: int) -> Array:
    matrix, random = rows.read_single(), np.random.default_rng(key)
    points = learn_projection(matrix, 2 * n_clusters, random, depth=_DEPTH).points(matrix)
    return np.array([kmeans(points, n_clusters, random)[0] for _ in range(n_starts)], np.int32)


def _place_part(search: Search, part: slice) -> None:
    search.folder.write(f"points-{part.start}", unit_rows(search.points(part)))


def _cluster_points(search: Search, n_clusters: int, key: int) -> Array:
    parts = [search.table(f"points-{p.start}", search.count) for p in search.parts]
    return kmeans(np.vstack(parts), n_clusters, np.random.default_rng(key))[0]


def _cluster_in_stages(sample: BlockMatrix, n_clusters: int, n_starts: int, run: Run) -> Array:
    rows = sample.cached(run.work / "weighted").whole()
    search = Search(rows, 2 * n_clusters, run.key("embedding"), run.work / "embedding")
    memory = staged_memory(rows.shape[0], sample.bounds.total, rows.shape[1], search.count, _DEPTH)
    learn_in_stages([search], _DEPTH, memory)
    run_stage(None, [partial(_place_part, search, part) for part in search.parts], memory)
    keys = [run.key("labels", start) for start in range(n_starts)]
    tasks = [partial(_cluster_points, search, n_clusters, key) for key in keys]
    labels = run_stage("Finding starts", tasks, memory + 8 * rows.shape[0] * search.count)
    discard(run.work / "weighted", run.work / "embedding")
    return np.array(labels)


def embedding_seeds(matrix: BlockMatrix, n_clusters: int, n_starts: int, run: Run) -> Seeds:
    """Runs of k-means on an embedding of a sample. Its tf-idf weights serve the start alone."""
    sample = draw_sample(matrix, run)
    weighted = sample.through(Weighting.tfidf(sample.profile.df, sample.shape[0]))
    if is_staged(sample.shape[0], 2 * n_clusters, _DEPTH):
        return Seeds(sample, _cluster_in_stages(weighted, n_clusters, n_starts, run))
    task = partial(_cluster_sample, weighted.whole(), n_clusters, n_starts, run.key("labels"))
    [labels] = run_stage("Finding starts", [task], seeding_step(matrix, n_clusters).task_memory)
    return Seeds(sample, labels)
