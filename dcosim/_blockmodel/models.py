"""What sets the two block models apart. Memberships and sums are clusters × columns.

In the formulas, T = Zᵀ A, a and b are the row and column clusters' totals, and s = T Wᵀ.
"""

from dataclasses import dataclass

import numpy as np

from .._embedding.kmeans import kmeans
from .._kernels.memberships import best_rows, row_dots
from .._matrix.steps import reciprocal
from .._types import Array

#: No γ falls below this share of 1/N, its value under independence: clean blocks would give 0.
FLOOR = 1e-10


def _rates(sums: Array, expected: Array, total: float) -> tuple[Array, float]:
    """The best γ for these blocks, and Σ s log γ − N."""
    sums = np.maximum(sums, 0)
    gamma = np.maximum(sums * reciprocal(expected * (expected > 1e-14 * total**2)), FLOOR / total)
    return gamma, float((sums * np.log(gamma)).sum() - total)


@dataclass(frozen=True)
class BlockModel:
    n_row_clusters: int
    n_column_clusters: int

    def estimate(self, sums: Array, columns: Array, a: Array, b: Array) -> tuple[Array, float]:
        """The M step: γ, and the blocks' part of the criterion."""
        raise NotImplementedError

    def evidence(self, gamma: Array, other_side: Array) -> Array:
        """log γ @ other_side, up to a term that is the same for every cluster."""
        raise NotImplementedError

    def derive(self, ratios: Array, totals: Array, random: np.random.Generator) -> Array:
        """Labels for columns from their ratios T / a alone."""
        raise NotImplementedError

    def recruits(self, empty: int, ratios: Array, labels: Array, totals: Array) -> Array:
        """A mask of the columns that should move to an empty column cluster."""
        raise NotImplementedError


def _shares(ratios: Array) -> Array:
    return ratios * reciprocal(ratios.sum(axis=0))


class Full(BlockModel):
    """PLBM: each block has its own γ."""

    def estimate(self, sums: Array, columns: Array, a: Array, b: Array) -> tuple[Array, float]:
        overlap = sums.astype(np.float64) @ columns.T.astype(np.float64)
        return _rates(overlap, np.outer(a, b), a.sum())

    def evidence(self, gamma: Array, other_side: Array) -> Array:
        logs = np.log(gamma)
        # Centred, so that single precision keeps the differences between clusters.
        return (logs - logs.max(axis=0)).astype(np.float32) @ other_side

    def derive(self, ratios: Array, totals: Array, random: np.random.Generator) -> Array:
        points = np.ascontiguousarray(_shares(ratios).T, np.float32)
        return kmeans(points, self.n_column_clusters, random, weights=totals)[0]

    def recruits(self, empty: int, ratios: Array, labels: Array, totals: Array) -> Array:
        donor = np.argmax(np.bincount(labels, totals) * (np.bincount(labels) > 1))
        members, shares = labels == donor, _shares(ratios)
        widest = shares[np.argmax(shares[:, members].var(axis=1))]
        return members & (widest > widest[members].mean())


class Diagonal(BlockModel):
    """SPLBM: each diagonal block has its own γ, and all the others share one."""

    def estimate(self, sums: Array, columns: Array, a: Array, b: Array) -> tuple[Array, float]:
        inside, total = row_dots(sums, columns), a.sum()
        expected = np.append(a * b, total * b.sum() - a @ b)
        # b comes from the same sums as `inside`, so their rounding cancels. That of a would not.
        rates, fit = _rates(np.append(inside, b.sum() - inside.sum()), expected, total)
        gamma = np.full((len(a), len(a)), rates[-1])
        np.fill_diagonal(gamma, rates[:-1])
        return gamma, fit

    def evidence(self, gamma: Array, other_side: Array) -> Array:
        return np.log(gamma.diagonal() / gamma[0, -1]).astype(np.float32)[:, None] * other_side

    def derive(self, ratios: Array, totals: Array, random: np.random.Generator) -> Array:
        return best_rows(ratios)

    def recruits(self, empty: int, ratios: Array, labels: Array, totals: Array) -> Array:
        own = ratios[empty]
        shares = own * reciprocal(ratios.sum(axis=0)) * (np.bincount(labels)[labels] > 1)
        is_best = (own == ratios.max(axis=0)) & (own > ratios[:empty].max(axis=0, initial=0))
        return (shares > 0) & (is_best | (shares == shares.max()))
