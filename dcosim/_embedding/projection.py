"""The embedding: leading eigenvectors of the centred B C Bᵀ, as a map that places new rows too."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._kernels.product import panel_of, times, transposed_times
from .._matrix.matrix import BlockMatrix
from .._matrix.steps import reciprocal
from .._matrix.sweep import apply_narrow
from .._runtime.plan import check_result_fits
from .._types import Array, Sparse
from .eigen import DEPTH, krylov_memory, leading_eigenvectors, leading_of_matrix

#: Up to this many rows the eigenvectors are exact. Past it, the diagonal makes no difference.
SMALL = 2_000


def unit_rows(points: Array) -> Array:
    return points * reciprocal(np.linalg.norm(points, axis=1)).astype(points.dtype)[:, None]


def place(offset: Array, block: Sparse, products: Array) -> Array:
    """Unit-length points from a block's products with the axes. An empty row stays at 0."""
    return unit_rows((products.T - offset) * (np.diff(block.indptr) > 0)[:, None])


@dataclass(frozen=True, eq=False)
class Projection:
    #: Dimensions × columns, and where the mean row lands.
    axes: Array
    offset: Array

    def points(self, block: Sparse) -> Array:
        return place(self.offset, block, times(block, panel_of(self.axes), len(self.axes)))

    def transform(self, matrix: BlockMatrix) -> Array:
        size = 8 * matrix.shape[0] * len(self.axes)
        check_result_fits("The embedding", size, "transform fewer rows at a time (select_rows)")
        return np.vstack(apply_narrow(matrix, self.axes, partial(place, self.offset)))


def projection_memory(
    n_rows: int, n_entries: int, n_columns: int, count: int, depth: int = DEPTH
) -> int:
    exact = 4 * min(n_rows, SMALL) * (5 * min(n_rows, SMALL))
    return (
        24 * n_entries
        + 24 * n_columns * (count + 64)
        + max(exact, krylov_memory(n_rows, count, depth))
    )


def _centred(vectors: Array) -> Array:
    return vectors - vectors.mean(axis=1, keepdims=True, dtype=np.float64).astype(np.float32)


def learn_projection(
    rows: Sparse,
    count: int,
    random: np.random.Generator,
    smooth: Callable[[Array], Array] | None = None,
    power: float = 0.5,
    zero_diagonal: bool = False,
    centred: bool = True,
    depth: int = DEPTH,
) -> Projection:
    """`smooth` multiplies by C. Axes are scaled by the eigenvalues to the `power`."""
    size, centre = rows.shape[0], _centred if centred else np.asarray

    def onto_columns(vectors: Array) -> Array:
        sums = transposed_times(rows, vectors)
        return sums if smooth is None else smooth(sums)

    def gram(vectors: Array) -> Array:
        return times(rows, panel_of(onto_columns(vectors)), len(vectors))

    if zero_diagonal and size <= SMALL:
        identity = np.eye(size, dtype=np.float32)
        matrix = np.vstack([gram(identity[at : at + 64]) for at in range(0, size, 64)])
        np.fill_diagonal(matrix, 0)
        values, vectors = leading_of_matrix(centre(centre(matrix).T), count)
    else:
        values, vectors = leading_eigenvectors(
            lambda block: centre(gram(centre(block))), size, count, random, depth
        )
    axes = np.zeros((count, rows.shape[1]), np.float32)
    if len(values):
        # An eigenvector's sign is arbitrary; this one does not depend on the random start.
        signs = np.sign((vectors.astype(np.float64) ** 3).sum(axis=1) + 1e-30)
        scales = (signs * values ** (power - 1)).astype(np.float32)
        axes[: len(values)] = onto_columns(centre(vectors)) * scales[:, None]
    mean_row = np.bincount(rows.indices, rows.data, rows.shape[1]) * (centred / size)
    return Projection(axes, (axes @ mean_row).astype(np.float32))
