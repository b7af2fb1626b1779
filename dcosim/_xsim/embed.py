"""The embedding of χ-Sim, and k-means on it."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from .._embedding.kmeans import kmeans, nearest_centre
from .._embedding.projection import (
    Projection,
    learn_projection,
    place,
    projection_memory,
    unit_rows,
)
from .._kernels.product import panel_of, times
from .._matrix.matrix import BlockMatrix
from .._matrix.rows import Rows
from .._matrix.sample import draw_sample, sample_size
from .._matrix.steps import unit_sum_rows
from .._matrix.sweep import apply_narrow
from .._runtime.plan import Step
from .._runtime.run import Run
from .._runtime.stage import run_stage
from .._types import Array, Sparse
from .layout import Axis
from .similarity import Identity, Similarity, SparseSimilarity

#: A C of up to this size is read once, and held for all the sweeps.
_HELD_SIZE = 5_760
_STARTS = 10


def _times_sparse(symmetric: Sparse, vectors: Array) -> Array:
    return times(symmetric, panel_of(vectors), len(vectors))


def smoother(similarity: Similarity) -> Callable[[Array], Array] | None:
    """Return the function that multiplies row vectors by the similarity."""
    if isinstance(similarity, Identity):
        return None
    if isinstance(similarity, SparseSimilarity):
        return partial(_times_sparse, similarity.whole())
    axis = similarity.axis
    read = cache(similarity.any_tile) if axis.size <= _HELD_SIZE else similarity.any_tile

    def smooth(vectors: Array) -> Array:
        # As columns, for BLAS is then twice as fast on a few vectors.
        columns = np.ascontiguousarray(vectors.T)
        product = np.zeros_like(columns)
        for i in range(axis.n_tiles):
            for j in range(i + 1):
                tile = read(i, j)
                product[axis.items(i)] += tile @ columns[axis.items(j)]
                if i != j:
                    product[axis.items(j)] += tile.T @ columns[axis.items(i)]
        return np.ascontiguousarray(product.T)

    return smooth


def smoother_memory(size: int) -> int:
    axis = Axis.even(size)
    held = axis.n_tiles * (axis.n_tiles + 1) // 2 if size <= _HELD_SIZE else 0
    return 4 * axis.step**2 * (3 + held)


def embedding_step(matrix: BlockMatrix, count: int) -> Step:
    n_rows, n_entries = sample_size(matrix)
    memory = projection_memory(n_rows, n_entries, matrix.shape[1], count)
    memory += smoother_memory(matrix.shape[1])
    return Step("embedding", 1, memory, 8 * n_entries, memory_advice="ask for fewer dimensions")


def _project(rows: Rows, inner: Similarity, count: int, key: int, zeroed: bool) -> Projection:
    matrix, random = unit_sum_rows(rows.read_single()), np.random.default_rng(key)
    return learn_projection(matrix, count, random, smoother(inner), zero_diagonal=zeroed)


def embed(matrix: BlockMatrix, inner: Similarity, count: int, run: Run) -> Projection:
    """Learn the map from rows of unit sum to `count` dimensions."""
    if not matrix.nnz:
        return Projection(
            np.zeros((count, matrix.shape[1]), np.float32), np.zeros(count, np.float32)
        )
    rows = draw_sample(matrix, run).whole()
    task = partial(_project, rows, inner, count, run.key("embedding"), False)
    return run_stage("Embedding", [task], embedding_step(matrix, count).task_memory)[0]


def _cluster_sample(
    rows: Rows, inner: Similarity, counts: tuple[int, int], used_columns: Array, key: int
) -> tuple[Projection, Array, Array]:
    projection, random = _project(rows, inner, 2 * counts[0], key, True), np.random.default_rng(key)
    points = projection.points(unit_sum_rows(rows.read_single()))
    centres = kmeans(points, counts[0], random, _STARTS)[1]
    column_labels = np.full(len(used_columns), -1, np.int32)
    column_points = unit_rows(projection.axes.T[used_columns])
    column_labels[used_columns] = kmeans(column_points, counts[1], random, _STARTS)[0]
    return projection, centres, column_labels


def _nearest(offset: Array, centres: Array, block: Sparse, products: Array) -> Array:
    labels = nearest_centre(place(offset, block, products), centres)
    return np.where(np.diff(block.indptr) > 0, labels, np.int32(-1))


def cluster_embedding(
    matrix: BlockMatrix, inner: Similarity, counts: tuple[int, int], run: Run
) -> tuple[Array, Array]:
    """Return row and column labels by k-means, in two dimensions for each row cluster."""
    rows, used = draw_sample(matrix, run).whole(), matrix.profile.df > 0
    task = partial(_cluster_sample, rows, inner, counts, used, run.key("k-means"))
    memory = embedding_step(matrix, 2 * counts[0]).task_memory
    [(projection, centres, column_labels)] = run_stage("Embedding and k-means", [task], memory)
    finish = partial(_nearest, projection.offset, centres)
    labels = apply_narrow(matrix.changed(unit_sum_rows), projection.axes, finish, "Labelling")
    return np.concatenate(labels), column_labels
