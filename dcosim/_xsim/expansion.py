"""`expand`: filling out short rows with the columns that are related to theirs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._matrix.profile import row_sums
from .._matrix.rows import stack
from .._matrix.steps import reciprocal, scale_rows
from .._neighbors.exact import best_matches
from .._neighbors.index import Index
from .._storage.folders import MemoryFolder
from .._types import Array, Sparse
from .measure import Measure
from .similarity import SparseSimilarity


def _squared_lengths(block: Sparse) -> Array:
    return row_sums(block, np.square(block.data, dtype=float))


@dataclass(frozen=True, eq=False)
class Expansion:
    """Add to a row b the `count` largest entries of b (S − I) N, at a length of |b| · weight / n.

    N holds the columns' norms. n is the row's effective number of entries, (Σ|b|)² / Σb², so a
    long row hardly changes.
    """

    related: Index
    count: int
    weight: float

    @classmethod
    def of(cls, inner: SparseSimilarity, measure: Measure) -> Self:
        others = inner.whole().copy()
        others.setdiag(0)
        others.eliminate_zeros()
        # Without their norms, rare columns would win, which few other rows could match.
        if (scales := inner.known_scales()) is not None:
            others.data *= reciprocal(scales).astype(np.float32)[others.indices]
        related = Index.of_postings(MemoryFolder(), others)
        return cls(related, measure.added_entries(inner.size), measure.expand)

    def __call__(self, block: Sparse) -> Sparse:
        added, squares = best_matches(block, self.related, self.count), _squared_lengths(block)
        share = self.weight * squares * reciprocal(row_sums(block, abs(block.data)) ** 2)
        factors = share * np.sqrt(squares * reciprocal(_squared_lengths(added)))
        return stack([block + scale_rows(added, factors)], block.shape[1])
