"""The embedding: leading eigenvectors of the centred B C Bᵀ, as a map that places new rows too."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from .._kernels.memberships import row_dots
from .._kernels.product import panel_of, times, transposed_times
from .._matrix.matrix import BlockMatrix
from .._matrix.steps import reciprocal
from .._matrix.sweep import apply_narrow
from .._runtime.plan import check_result_fits
from .._types import Array, Sparse
from .eigen import DEPTH, krylov_memory, leading_eigenvectors, leading_of_matrix

#: Up to this many rows the eigenvectors are exact. Past it, the diagonal makes no difference.
SMALL = 2_000
#: Multiplies row vectors by C.
Smooth = Callable[[Array], Array]


def unit_rows(points: Array, out: Array | None = None) -> Array:
    lengths = np.sqrt(np.einsum("ij,ij->i", points, points))
    return np.multiply(points, reciprocal(lengths).astype(points.dtype)[:, None], out)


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


@dataclass(frozen=True, eq=False)
class Gram:
    """B C Bᵀ for the rows B, centred or not. Vectors are rows."""

    rows: Sparse
    smooth: Smooth | None
    centred: bool

    def centre(self, vectors: Array) -> Array:
        if not self.centred:
            return vectors
        return vectors - vectors.mean(axis=1, keepdims=True, dtype=np.float64).astype(np.float32)

    def onto_columns(self, vectors: Array) -> Array:
        sums = transposed_times(self.rows, vectors)
        return sums if self.smooth is None else self.smooth(sums)

    def onto_rows(self, sums: Array) -> Array:
        return times(self.rows, panel_of(sums), len(sums))

    def uncentred_times(self, vectors: Array) -> Array:
        return self.onto_rows(self.onto_columns(vectors))

    def times(self, vectors: Array) -> Array:
        return self.centre(self.uncentred_times(self.centre(vectors)))

    def axes(self, values: Array, vectors: Array, power: float) -> Array:
        """Return the axes that place the rows at the eigenvectors times values ** power."""
        # An eigenvector's sign is arbitrary; this one does not depend on the random start.
        signs = np.sign(row_dots(np.square(vectors), vectors) + 1e-30)
        scales = (signs * values ** (power - 1)).astype(np.float32)
        return self.onto_columns(self.centre(vectors)) * scales[:, None]

    @cached_property
    def _mean_row(self) -> Array:
        n_rows, width = self.rows.shape
        return np.bincount(self.rows.indices, self.rows.data, width) * (1 / n_rows)

    def offset(self, axes: Array) -> Array:
        offset = axes @ self._mean_row if self.centred else np.zeros(len(axes))
        return offset.astype(np.float32)


def learn_projection(
    rows: Sparse,
    count: int,
    random: np.random.Generator,
    smooth: Smooth | None = None,
    power: float = 0.5,
    zero_diagonal: bool = False,
    centred: bool = True,
    depth: int = DEPTH,
) -> Projection:
    """Learn a projection in this task, with axes scaled by the eigenvalues to the `power`."""
    size, gram = rows.shape[0], Gram(rows, smooth, centred)
    if zero_diagonal and size <= SMALL:
        identity = np.eye(size, dtype=np.float32)
        bands = [gram.uncentred_times(identity[at : at + 64]) for at in range(0, size, 64)]
        matrix = np.vstack(bands)
        np.fill_diagonal(matrix, 0)
        values, vectors = leading_of_matrix(gram.centre(gram.centre(matrix).T), count)
    else:
        values, vectors = leading_eigenvectors(gram.times, size, count, random, depth)
    axes = np.zeros((count, rows.shape[1]), np.float32)
    if len(values):
        axes[: len(values)] = gram.axes(values, np.ascontiguousarray(vectors), power)
    return Projection(axes, gram.offset(axes))
