"""The rows as the recipe reads them: tf-idf of the columns in use, and then the vector if any."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse

from .._embedding.projection import unit_rows
from .._matrix.matrix import BlockMatrix
from .._matrix.rows import Rows, stack
from .._matrix.steps import ColumnMap, Scaling, Weighting
from .._storage.csr import make_csr
from .._storage.state import fingerprint, stored
from .._types import Array, Sparse

#: Values whose mean lies outside these bounds are rescaled, or single precision would lose them.
_SMALLEST, _LARGEST = 1e-6, 1e20


@dataclass(frozen=True, eq=False)
class _SideBySide(Rows):
    left: Rows
    right: Rows

    @property
    def shape(self) -> tuple[int, int]:
        return self.left.shape[0], self.left.shape[1] + self.right.shape[1]

    def window(self, start: int, stop: int) -> Rows:
        return _SideBySide(self.left.window(start, stop), self.right.window(start, stop))

    def read(self) -> Sparse:
        parts = [self.left.read_single(), self.right.read_single()]
        return stack([scipy.sparse.hstack(parts, format="csr")], self.shape[1])

    def for_workers(self, client: Any) -> Rows:
        return _SideBySide(self.left.for_workers(client), self.right.for_workers(client))


def _directions(centre: Array, block: Sparse) -> Sparse:
    """Return unit vectors from the centre. A vector of zeros is a missing one, and stays so."""
    present = np.diff(block.indptr) > 0
    values = block.toarray()[present] - centre
    values = unit_rows(values / max(float(np.abs(values).max(initial=0)), 1e-30))
    indices = np.tile(np.arange(len(centre), dtype=np.int32), len(values))
    indptr = len(centre) * np.append(0, np.cumsum(present))
    return make_csr(values.astype(np.float32).reshape(-1), indices, indptr, len(centre))


@stored("features")
@dataclass(frozen=True, eq=False)
class Features:
    weighting: Weighting
    #: The columns in use, or None if all are. They are the "terms".
    columns: Array | None = None
    scale: float = 1.0
    #: The mean of the training vectors, or None if there were none.
    centre: Array | None = None

    @classmethod
    def of(cls, counts: BlockMatrix, vectors: BlockMatrix | None) -> Self:
        df, centre = counts.profile.df, None
        mean = float(counts.profile.column_totals.sum()) / max(counts.nnz, 1)
        if vectors is not None:
            centre = vectors.profile.column_totals / max(vectors.profile.n_filled_rows, 1)
        return cls(
            Weighting.tfidf(df[df > 0], counts.shape[0]),
            None if df.all() else np.flatnonzero(df),
            1.0 if _SMALLEST < mean < _LARGEST else 1 / mean,
            None if centre is None else centre.astype(np.float32),
        )

    @property
    def n_terms(self) -> int:
        assert self.weighting.idf is not None
        return len(self.weighting.idf)

    @property
    def used(self) -> Array:
        """Each term's column."""
        return np.arange(self.n_terms) if self.columns is None else self.columns

    def admitting(self, df: Array, n_rows: int) -> Self:
        """Return the features with more terms: the other columns that a batch uses so often.

        The earlier terms keep their weights, or the clusters' sums would no longer add up.
        """
        new = np.setdiff1d(np.flatnonzero(df), self.used)
        assert self.weighting.idf is not None
        idf = np.concatenate([self.weighting.idf, Weighting.tfidf(df[new], n_rows).idf])
        columns = np.append(self.used, new)
        are_all = np.array_equal(columns, np.arange(len(df)))
        return replace(
            self, weighting=Weighting("tfidf", idf), columns=None if are_all else columns
        )

    def terms(self, counts: BlockMatrix) -> BlockMatrix:
        if self.columns is not None or counts.shape[1] > self.n_terms:
            counts = counts.through(ColumnMap.keeping(self.used, counts.shape[1]))
        if self.scale != 1:
            counts = counts.through(Scaling(self.scale))
        return counts.through(self.weighting)

    def rows(self, counts: BlockMatrix, vectors: BlockMatrix | None) -> BlockMatrix:
        """Return the terms, with the vectors beside them if there are any."""
        terms = self.terms(counts)
        if self.centre is None or vectors is None:
            return terms
        directions = vectors.changed(partial(_directions, self.centre), dense=True)
        return replace(
            terms,
            rows=_SideBySide(terms.rows, directions.rows),
            bounds=terms.bounds.plus(directions.shape[1]),
            identify=lambda: fingerprint([terms.fingerprint, vectors.fingerprint]),
        )
