"""The changes that views make to each block, kept so that new rows can be given the same."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._kernels.rows import weigh_to_unit_length
from .._storage.csr import make_csr, offsets_of
from .._storage.state import stored
from .._types import Array, Sparse
from .profile import row_sums

WEIGHTINGS = ("tfidf", "log", "binary")


def with_values(block: Sparse, values: Array) -> Sparse:
    return make_csr(values, block.indices, block.indptr, block.shape[1])


def reciprocal(values: Array) -> Array:
    """Return 1 / values, with 0 for whatever is not positive."""
    return np.divide(1.0, values, out=np.zeros(np.shape(values)), where=values > 0)


def scale_rows(block: Sparse, factors: Array) -> Sparse:
    return with_values(
        block, block.data * factors.astype(block.dtype).repeat(np.diff(block.indptr))
    )


def unit_sum_rows(block: Sparse) -> Sparse:
    return scale_rows(block, reciprocal(row_sums(block, np.abs(block.data))))


@stored("weighting")
@dataclass(frozen=True, eq=False)
class Weighting:
    scheme: str
    idf: Array | None = None

    @classmethod
    def tfidf(cls, df: Array, n_rows: int) -> Self:
        return cls("tfidf", (1 + np.log((1 + n_rows) / (1 + df))).astype(np.float32))

    def __call__(self, block: Sparse) -> Sparse:
        if self.scheme == "binary":
            return with_values(block, np.ones(block.nnz, np.float32))
        counts = block.data.astype(np.float32, copy=False)
        # Below 1 the logarithm would turn negative; the count itself joins it smoothly there.
        values = np.maximum(counts, 1)
        np.log(values, out=values)
        values += np.minimum(counts, 1)
        if self.idf is not None:
            weigh_to_unit_length(block.indptr, block.indices, values, self.idf)
        return with_values(block, values)


@stored("column_map")
@dataclass(frozen=True, eq=False)
class ColumnMap:
    #: Each column's new number, or -1 to drop it.
    targets: Array
    n_columns: int

    @classmethod
    def keeping(cls, columns: Array, width: int) -> Self:
        targets = np.full(width, -1, np.int32)
        targets[columns] = np.arange(len(columns))
        return cls(targets, len(columns))

    def __call__(self, block: Sparse) -> Sparse:
        targets = self.targets.take(block.indices)
        kept = targets >= 0
        indptr = offsets_of(row_sums(block, kept).astype(np.int64))
        entries = np.flatnonzero(kept)
        mapped = make_csr(block.data.take(entries), targets.take(entries), indptr, self.n_columns)
        mapped.sort_indices()
        return mapped


@dataclass(frozen=True, eq=False)
class Scaling:
    factor: float

    def __call__(self, block: Sparse) -> Sparse:
        return with_values(block, (block.data * self.factor).astype(np.float32, copy=False))


#: A change that can be stored, and repeated on new rows.
ViewStep = Weighting | ColumnMap | Scaling
