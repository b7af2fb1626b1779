"""The axes that place rows in the views of a sample, and how the views are joined."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.linalg

from .._embedding.projection import unit_rows
from .._kernels.product import panel_of, times
from .._matrix.matrix import BlockMatrix
from .._matrix.steps import ColumnMap
from .._matrix.sweep import apply_narrow
from .._runtime.plan import check_result_fits
from .._storage.state import stored
from .._types import Array, Sparse
from .sums import Sums

#: The length of a point's terms, beside a vector of length 1.
_TERM_WEIGHT = 0.5


def keeping_terms(terms: Array, n_terms: int, width: int) -> ColumnMap:
    """Return the step that leaves rows with only these of their terms, and with their vector."""
    return ColumnMap.keeping(np.append(terms, np.arange(n_terms, width)), width)


def joined(terms: list[Array], vectors: Array | None) -> Array:
    """Return unit points, in which each view of the terms weighs alike."""
    if vectors is not None and not terms:
        return unit_rows(vectors)
    points = unit_rows(np.hstack([unit_rows(view) for view in terms]))
    if vectors is None:
        return points
    return unit_rows(np.hstack([np.float32(_TERM_WEIGHT) * points, unit_rows(vectors)]))


def _join_products(n_views: int, width: int, _block: Sparse, products: Array) -> Array:
    terms, vectors = np.hsplit(products.T, [n_views * width])
    return joined(
        np.hsplit(terms, n_views) if n_views else [], vectors if vectors.shape[1] else None
    )


@stored("joined_axes")
@dataclass(frozen=True, eq=False)
class JoinedAxes:
    """What places any row in the sample's space."""

    #: Views × dimensions × terms.
    axes: Array
    #: Dimensions × the vectors' width.
    vector_axes: Array | None = None
    #: The terms that the axes have. Before format 3 they had all those of the fit.
    terms: Array | None = None

    @property
    def _terms(self) -> Array:
        return np.arange(self.axes.shape[2]) if self.terms is None else self.terms

    def place(self, sums: Sums) -> Array:
        """Return about the sum of each cluster's points. Those of rows are each at unit length."""
        known = ColumnMap.keeping(self._terms, sums.n_terms)(sums.terms)
        views = [
            times(known, panel_of(view), len(view)).T / len(self.axes) ** 0.5 for view in self.axes
        ]
        if self.vector_axes is None:
            return np.hstack(views)
        return np.hstack(
            [*(_TERM_WEIGHT * view for view in views), sums.vectors @ self.vector_axes.T]
        )

    def width(self, dimensions: int) -> int:
        """Return the width of `transform`'s points."""
        of_vectors = 0 if self.vector_axes is None else len(self.vector_axes)
        return len(self.axes) * min(dimensions, self.axes.shape[1]) + of_vectors

    def transform(self, rows: BlockMatrix, n_terms: int, dimensions: int) -> Array:
        """Return the rows' points, with at most so many dimensions for each view of the terms."""
        size = 8 * rows.shape[0] * self.width(dimensions)
        check_result_fits("The embedding", size, "transform fewer rows at a time (select_rows)")
        rows = rows.through(keeping_terms(self._terms, n_terms, rows.shape[1]))
        axes = self.axes[:, :dimensions]
        wide = axes.reshape(len(axes) * axes.shape[1], axes.shape[2])
        if self.vector_axes is not None:
            wide = scipy.linalg.block_diag(wide, self.vector_axes)
        finish = partial(_join_products, *axes.shape[:2])
        return np.vstack(apply_narrow(rows, np.ascontiguousarray(wide), finish))
