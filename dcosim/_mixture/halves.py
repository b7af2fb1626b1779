"""The test of evidence: whether the two halves of a row, each by itself, choose the same cluster.

Any rows can be cut into clusters that fit them, noise too. But only what holds for the whole row
makes one half foretell the other.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import xlogy

from .._embedding.projection import unit_rows
from .._kernels.mixture import best_clusters
from .._matrix.profile import row_sums
from .._matrix.steps import reciprocal
from .._storage.csr import make_csr, offsets_of
from .._types import Array, Sparse
from .likelihood import Mixture, Scoring
from .sums import Sums

#: A vector's halves are itself plus and minus another row's residual, times this. At 1, Gaussian
#: noise has clusters.
_SPREAD = 1.5


def _information(first: Array, second: Array) -> float:
    """Return the nats that one choice tells of the other, by SPLBM's gain."""
    has_both = (first >= 0) & (second >= 0)
    first, second = first[has_both], second[has_both]
    shares = np.bincount(np.append(first, second)) / max(2 * len(first), 1)
    agreed = np.bincount(first[first == second], minlength=len(shares)) / max(len(first), 1)
    if agreed.sum() <= shares @ shares:
        return 0.0
    seen, expected = (np.append(x, max(1 - x.sum(), 0)) for x in (agreed, shares**2))
    return float(xlogy(seen, np.maximum(seen * reciprocal(expected), 1e-300)).sum())


class Choices(NamedTuple):
    """The cluster that each row chooses, whole and by each of its parts; -1 if it knows none."""

    whole: Array
    first: Array
    second: Array
    #: By the second half without its terms, if the rows have vectors.
    termless: Array | None = None

    def information(self) -> float:
        """Return the nats that the first half's choice tells of the second's.

        The vector must bear them out by itself too, or a subject's languages would part.
        """
        others = (each for each in (self.second, self.termless) if each is not None)
        return min(_information(self.first, other) for other in others)

    def agreement(self, labels: Array, count: int) -> Array:
        """Return the share of each cluster's rows whose halves both choose it."""
        inside, agree = labels >= 0, (self.first == labels) & (self.second == labels)
        sizes = np.bincount(labels[inside], minlength=count)
        return np.bincount(labels[inside], agree[inside], count) * reciprocal(sizes)


def _entries(rows: Sparse, kept: Array) -> Sparse:
    indptr = offsets_of(row_sums(rows, kept).astype(np.int64))
    return make_csr(rows.data[kept], rows.indices[kept], indptr, rows.shape[1])


@dataclass(frozen=True, eq=False)
class Halves:
    """Rows with their terms dealt at random into two halves. Both halves have the vector."""

    parts: list[Sparse]
    #: A shuffle of the rows, which gives each a partner.
    shuffle: Array
    vectors: Array

    @classmethod
    def of(cls, rows: Sparse, n_terms: int, random: np.random.Generator) -> Self:
        is_term, shuffle = rows.indices < n_terms, random.permutation(rows.shape[0])
        # Each two consecutive entries go one to a half, so that the halves are even.
        sides = random.integers(2, size=rows.nnz // 2 + 1, dtype=bool).repeat(2)[: rows.nnz]
        sides[1::2] ^= True
        parts = [_entries(rows, sides | ~is_term), _entries(rows, ~sides | ~is_term)]
        if is_term.any() and not is_term.all():
            parts.append(_entries(rows, ~is_term))
        return cls(parts, shuffle, rows[:, n_terms:].toarray())

    def choose(self, sums: Sums, labels: Array) -> Choices:
        """Return the rows' choices, with each left out of the cluster that it is in."""
        scoring, count = Scoring.of(sums), len(sums)
        mixture = Mixture.of(sums, replace(scoring, concentration=scoring.concentration / 2))
        means = sums.vectors * reciprocal(sums.sizes).astype(np.float32)[:, None]
        directions = unit_rows(sums.vectors) * np.float32(_SPREAD * scoring.concentration / 2)
        # Only a row in a cluster has a residual.
        partners = np.resize(self.shuffle[labels[self.shuffle] >= 0], len(labels))
        found = np.empty((1 + len(self.parts), len(labels)), np.int32)
        scored = (mixture.score(part, labels, has_prior=False) for part in self.parts)
        for first, *others in zip(*scored, strict=True):
            if means.size:
                chosen = partners[first.place]
                residuals = self.vectors[chosen] - means[labels[chosen]]
                first.scores[:, :count] += (noise := residuals @ directions.T)
                for other in others:
                    other.scores[:, :count] -= noise
            whole = best_clusters(first.scores + others[0].scores)
            found[0, first.place] = np.where(first.is_known | others[0].is_known, whole, -1)
            for line, part in zip(found[1:], [first, *others], strict=True):
                line[first.place] = np.where(part.is_known, best_clusters(part.scores), -1)
        return Choices(*found)
