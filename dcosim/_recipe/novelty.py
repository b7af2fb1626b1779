"""How well a row fits the clusters, beside how well the fitted rows did.

A row's closeness to a cluster is the cosine of its terms with the cluster's, times the square of
the share of its terms that are known, plus the cosine of its vector.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from .._embedding.projection import unit_rows
from .._matrix.matrix import BlockMatrix
from .._matrix.profile import row_sums
from .._matrix.steps import with_values
from .._matrix.sweep import apply_narrow
from .._storage.state import stored
from .._types import Array, Sparse

#: `reject` turns away a row that fits worse than this share of the fitted rows did.
REJECTED_FROM = 0.96
_LEVELS = np.linspace(0.005, 1, 200)
#: More than single precision loses, so that the copy of a fitted row never fits worse than it.
_SLACK = 1e-4


def _discounted(n_terms: int, block: Sparse, known: Array) -> Sparse:
    factors = np.square(known, dtype=np.float32).repeat(np.diff(block.indptr))
    return with_values(block, block.data * np.where(block.indices < n_terms, factors, 1))


def _largest(_block: Sparse, products: Array) -> Array:
    return products.max(axis=0)


def closeness(rows: BlockMatrix, known: Array, sums: Array, n_terms: int) -> Array:
    """Return each row's closeness to the nearest of the clusters with these sums."""
    directions = np.hstack([unit_rows(view) for view in np.hsplit(sums, [n_terms])])
    discounted = rows.changed(partial(_discounted, n_terms), row_values=known)
    return np.concatenate(apply_narrow(discounted, directions, _largest, "Measuring fit"))


def closeness_left_out(rows: Sparse, known: Array, sums: Array, own: Array, n_terms: int) -> Array:
    """As `closeness`, for rows that are in the sums: each is first taken out of its `own`."""
    total, places = np.zeros((len(own), len(sums))), (np.arange(len(own)), own)
    for view, weights in (slice(n_terms), known[:, None] ** 2), (slice(n_terms, None), 1):
        part, centres = rows[:, view], sums[:, view]
        products, squares = (part @ centres.T).astype(float), row_sums(part, np.square(part.data))
        lengths = np.tile(np.einsum("ij,ij->i", centres, centres, dtype=float), (len(own), 1))
        lengths[places] += squares - 2 * products[places]
        products[places] -= squares
        total += weights * products / np.sqrt(np.maximum(lengths, 1e-3))
    return total.max(axis=1)


@stored("usual_closeness")
@dataclass(frozen=True, eq=False)
class UsualCloseness:
    """Quantiles of the closeness of so many fitted rows, each as if it were new."""

    quantiles: Array
    n_rows: int

    @classmethod
    def of(cls, sample: Array, n_rows: int) -> Self:
        return cls(np.quantile(sample, _LEVELS), n_rows)

    def joined(self, other: "UsualCloseness") -> "UsualCloseness":
        values = np.append(self.quantiles, other.quantiles)
        weights = np.repeat([self.n_rows, other.n_rows], len(_LEVELS))
        quantiles = np.quantile(values, _LEVELS, weights=weights, method="inverted_cdf")
        return UsualCloseness(quantiles, self.n_rows + other.n_rows)

    def novelty(self, found: Array) -> Array:
        """Return the share of the fitted rows that were closer; 1 for a row that is near none."""
        borders = np.append(0, np.maximum(self.quantiles - _SLACK, _SLACK))
        return (1 - np.interp(found, borders, np.append(0, _LEVELS))).astype(np.float32)
