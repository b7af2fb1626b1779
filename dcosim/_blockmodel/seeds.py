"""Where the block models start."""

from functools import partial

import numpy as np

from .._embedding.kmeans import kmeans
from .._embedding.projection import learn_projection, projection_memory
from .._matrix.matrix import BlockMatrix
from .._matrix.rows import Rows
from .._matrix.sample import draw_sample, sample_size
from .._matrix.steps import Weighting
from .._runtime.plan import Step
from .._runtime.run import Run
from .._runtime.stage import run_stage
from .._types import Array
from .em import Seeds


def random_seeds(matrix: BlockMatrix, n_clusters: int, n_starts: int, run: Run) -> Seeds:
    sample = draw_sample(matrix, run)
    dealt = np.tile(np.arange(sample.shape[0], dtype=np.int32) % n_clusters, (n_starts, 1))
    return Seeds(sample, run.random("labels").permuted(dealt, axis=1))


def seeding_step(matrix: BlockMatrix, n_clusters: int) -> Step:
    n_rows, n_entries = sample_size(matrix)
    memory = projection_memory(n_rows, n_entries, matrix.shape[1], 2 * n_clusters)
    return Step("starts", 1, memory, 8 * n_entries, memory_advice="use init='random'")


def _cluster_sample(rows: Rows, n_clusters: int, n_starts: int, key: int) -> Array:
    matrix, random = rows.read_single(), np.random.default_rng(key)
    df = np.bincount(matrix.indices, minlength=matrix.shape[1])
    matrix = Weighting.tfidf(df, matrix.shape[0])(matrix)
    points = learn_projection(matrix, 2 * n_clusters, random, depth=4).points(matrix)
    return np.array([kmeans(points, n_clusters, random)[0] for _ in range(n_starts)], np.int32)


def embedding_seeds(matrix: BlockMatrix, n_clusters: int, n_starts: int, run: Run) -> Seeds:
    """Runs of k-means on an embedding of a sample. Its tf-idf weights serve the start alone."""
    sample = draw_sample(matrix, run)
    task = partial(_cluster_sample, sample.whole(), n_clusters, n_starts, run.key("labels"))
    [labels] = run_stage("Finding starts", [task], seeding_step(matrix, n_clusters).task_memory)
    return Seeds(sample, labels)
