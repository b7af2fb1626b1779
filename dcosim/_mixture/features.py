"""The rows as the model reads them: tf-idf of the columns in use, and then the vector if any."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse

from .._kernels.rows import append_directions
from .._matrix.matrix import BlockMatrix
from .._matrix.profile import row_sums
from .._matrix.rows import Rows, stack
from .._matrix.steps import ColumnMap, Scaling, Weighting, reciprocal, scale_rows, with_values
from .._neighbors.exact import arrays_of
from .._storage.csr import make_csr
from .._storage.state import fingerprint, stored
from .._types import Array, Sparse
from .sums import count_copies, is_much_copied

#: Values whose mean lies outside these bounds are rescaled, or single precision would lose them.
_SMALLEST, _LARGEST = 1e-6, 1e20


#: Vectors up to this wide are seen from above their space, or a group at its centre would be lost.
_FEW_DIMENSIONS = 16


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
        # On a map, with no terms, the point (0, 0) is a place like any other.
        is_map = not self.terms.shape[1] and len(self.origin) > self.vectors.shape[1]
        values, indices, indptr = append_directions(
            terms, vectors, self.origin, self.terms.shape[1], is_map
        )
        return make_csr(values, indices, indptr, self.shape[1])

    def for_workers(self, client: Any) -> Rows:
        terms, vectors = self.terms.for_workers(client), self.vectors.for_workers(client)
        return _WithDirections(terms, vectors, self.origin)


def _origin_of(vectors: BlockMatrix, some: Sparse, copies: Array) -> Array:
    """Return the point from which the vectors are seen. It may have one more dimension.

    `some` of them stand for so many `copies` each, which do not count.
    """
    profile, values = vectors.profile, some.toarray().astype(np.float64)
    is_filled = values.any(axis=1)
    origin = profile.column_totals - copies @ values
    origin /= max(profile.n_filled_rows - copies @ is_filled, 1)
    if len(origin) <= _FEW_DIMENSIONS and is_filled.any():
        radius = np.sqrt(np.square(values[is_filled] - origin).sum(axis=1).mean())
        origin = np.append(origin, 4 * radius / len(origin) or 1)
    elif is_filled.any() and np.allclose(values[is_filled], origin, 1e-5, 0):
        origin[:] = 0  # equal vectors have no direction from their centre
    return origin.astype(np.float32)


def _usual_depth(counts: Sparse) -> float | None:
    totals = row_sums(counts)
    return float(np.median(totals[totals > 0])) if totals.any() else None


def _to_depth(depth: float, block: Sparse) -> Sparse:
    block = with_values(block, block.data.astype(np.float32, copy=False))
    return scale_rows(block, depth * reciprocal(row_sums(block)))


@stored("features")
@dataclass(frozen=True, eq=False)
class Features:
    weighting: Weighting
    #: The columns in use, or None if all are. They are the "terms".
    columns: Array | None = None
    scale: float = 1.0
    #: The point from which vectors are seen, or None if there were none.
    centre: Array | None = None
    #: The total that each row's counts are scaled to, if batches may differ in their depth.
    depth: float | None = None

    @classmethod
    def of(
        cls, counts: BlockMatrix, vectors: BlockMatrix | None, probed: Array, has_batches: bool
    ) -> Self:
        """The `probed` rows show any that much of the corpus copies. Those count as one row."""
        df, n_rows = counts.profile.df, counts.shape[0]
        mean = float(counts.profile.column_totals.sum()) / max(counts.nnz, 1)
        parts = [
            each.take(probed).to_scipy().astype(np.float32) for each in (counts, vectors) if each
        ]
        n_copies = count_copies(
            stack([scipy.sparse.hstack(parts, "csr")], sum(p.shape[1] for p in parts))
        )
        copies = (n_copies - 1) * is_much_copied(n_copies) * (n_rows / len(probed))
        # A corpus of nothing but copies, of a few rows, is weighted as it stands.
        copies *= copies.sum() < 0.9 * n_rows
        n_rows -= round(copies.sum())
        return cls(
            Weighting.tfidf(np.minimum(df[df > 0], n_rows), n_rows),
            None if df.all() else np.flatnonzero(df),
            1.0 if _SMALLEST < mean < _LARGEST or not mean else 1 / mean,
            None if vectors is None else _origin_of(vectors, parts[1], copies),
            _usual_depth(parts[0]) if has_batches else None,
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
        if self.depth is not None:
            counts = counts.changed(partial(_to_depth, self.depth))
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
