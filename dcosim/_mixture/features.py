"""The rows as the model reads them: tf-idf of the columns in use, and then the vector if any."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._kernels.rows import append_directions
from .._matrix.matrix import BlockMatrix
from .._matrix.rows import Rows
from .._matrix.steps import ColumnMap, Scaling, Weighting
from .._neighbors.exact import arrays_of
from .._storage.csr import make_csr
from .._storage.state import fingerprint, stored
from .._types import Array, Sparse
from .sums import are_copies

#: Values whose mean lies outside these bounds are rescaled, or single precision would lose them.
_SMALLEST, _LARGEST = 1e-6, 1e20


#: Vectors up to this wide are seen from above their space, or a group at its centre would be lost.
_FEW_DIMENSIONS = 16
#: The vectors' centre is that of the distinct ones among so many, evenly spaced.
_CENTRED_ROWS = 8_192


@dataclass(frozen=True, eq=False)
class _WithDirections(Rows):
    terms: Rows
    vectors: Rows
    origin: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.terms.shape[0], self.terms.shape[1] + len(self.origin)

    def window(self, start: int, stop: int) -> Rows:
        terms, vectors = self.terms.window(start, stop), self.vectors.window(start, stop)
        return _WithDirections(terms, vectors, self.origin)

    def read(self) -> Sparse:
        terms, vectors = (arrays_of(rows.read_single()) for rows in (self.terms, self.vectors))
        found = append_directions(terms, vectors, self.origin, self.terms.shape[1])
        return make_csr(*found, self.shape[1])

    def for_workers(self, client: Any) -> Rows:
        terms, vectors = self.terms.for_workers(client), self.vectors.for_workers(client)
        return _WithDirections(terms, vectors, self.origin)


def _origin_of(vectors: BlockMatrix) -> Array:
    """Return the point from which the vectors are seen. It may have one more dimension."""
    n_filled, width = vectors.profile.n_filled_rows, vectors.shape[1]
    ranks = np.unique(np.linspace(0, n_filled - 1, min(n_filled, _CENTRED_ROWS)).astype(np.int64))
    if not n_filled:
        return np.zeros(width, np.float32)
    some = vectors.fetched(vectors.profile.filled_rows(ranks)).to_scipy()
    some = some[~are_copies(some)].toarray().astype(np.float64)
    origin = some.mean(axis=0)
    if width <= _FEW_DIMENSIONS:
        origin = np.append(origin, 4 * np.sqrt(some.var(axis=0).sum()) / width)
    return origin.astype(np.float32)


@stored("features")
@dataclass(frozen=True, eq=False)
class Features:
    weighting: Weighting
    #: The columns in use, or None if all are. They are the "terms".
    columns: Array | None = None
    scale: float = 1.0
    #: The point from which vectors are seen, or None if there were none.
    centre: Array | None = None

    @classmethod
    def of(cls, counts: BlockMatrix, vectors: BlockMatrix | None) -> Self:
        df = counts.profile.df
        mean = float(counts.profile.column_totals.sum()) / max(counts.nnz, 1)
        return cls(
            Weighting.tfidf(df[df > 0], counts.shape[0]),
            None if df.all() else np.flatnonzero(df),
            1.0 if _SMALLEST < mean < _LARGEST or not mean else 1 / mean,
            None if vectors is None else _origin_of(vectors),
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
        return replace(
            terms,
            rows=_WithDirections(terms.rows, vectors.rows, self.centre),
            bounds=terms.bounds.plus(len(self.centre)),
            identify=lambda: fingerprint([terms.fingerprint, vectors.fingerprint]),
        )
