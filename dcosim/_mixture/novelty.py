"""How well a row fits the clusters, beside how well the fitted rows did.

A row's closeness to a cluster is the cosine of its terms with the cluster's, times the square of
the share of its terms that are known, plus the cosine of its vector.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import scipy.sparse

from .._matrix.matrix import BlockMatrix
from .._matrix.profile import row_sums
from .._matrix.rows import stack
from .._matrix.steps import reciprocal, scale_rows, with_values
from .._storage.state import stored
from .._types import Array, Sparse
from .rule import Rule, Scored
from .sums import Sums, by_feature

#: `reject` turns away a row that fits worse than this share of the fitted rows did.
REJECTED_FROM = 0.96
_LEVELS = np.linspace(0.005, 1, 200)
#: More than single precision loses, so that the copy of a fitted row never fits worse than it.
_SLACK = 1e-4


def _discounted(n_terms: int, block: Sparse, known: Array) -> Sparse:
    factors = np.square(known, dtype=np.float32).repeat(np.diff(block.indptr))
    return with_values(block, block.data * np.where(block.indices < n_terms, factors, 1))


def _largest(some: Scored) -> tuple[Array]:
    return (some.scores.max(axis=1),)


def _products_with(table: Sparse) -> Rule:
    return Rule(by_feature(table), np.zeros(table.shape[0]))


def _views(table: Sparse, n_terms: int) -> list[Sparse]:
    return [stack([part], part.shape[1]) for part in (table[:, :n_terms], table[:, n_terms:])]


def _squares(rows: Sparse) -> Array:
    return row_sums(rows, np.square(rows.data))


def closeness(rows: BlockMatrix, known: Array, sums: Sums) -> Array:
    """Return each row's closeness to the nearest of the clusters with these sums."""
    views = _views(sums.table, sums.n_terms)
    directions = [scale_rows(view, reciprocal(np.sqrt(_squares(view)))) for view in views]
    rule = _products_with(scipy.sparse.hstack(directions, format="csr"))
    discounted = rows.changed(partial(_discounted, sums.n_terms), row_values=known)
    return np.hstack(rule.applied(_largest, "Measuring fit").results(discounted))[0]


def closeness_left_out(rows: Sparse, known: Array, sums: Sums, own: Array) -> Array:
    """As `closeness`, for rows that are in the sums: each is first taken out of its `own`."""
    total, places = np.zeros((len(own), len(sums))), (np.arange(len(own)), own)
    views = _views(rows, sums.n_terms), _views(sums.table, sums.n_terms)
    for part, centres, weights in zip(*views, (known[:, None] ** 2, 1), strict=True):
        if not centres.nnz:
            continue
        products, squares = _products_with(centres).all_scores(part), _squares(part)
        lengths = np.tile(_squares(centres), (len(own), 1))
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


def has_surplus(novelty: Array) -> bool:
    """Return whether there are more misfits than rows like the fitted ones would bring."""
    shares = np.geomspace(0.005, 0.3, 12)
    expected, found = len(novelty) * shares, (novelty > 1 - shares[:, None]).sum(axis=1)
    return bool((found > 1.25 * expected + 3 * np.sqrt(expected) + 4).any())
