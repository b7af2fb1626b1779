"""Rows on several subjects: the share of each row that each cluster explains."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._embedding.projection import unit_rows
from .._kernels.blends import term_shares, vector_shares
from .._matrix.matrix import BlockMatrix
from .._matrix.profile import block_memory, row_sums
from .._matrix.steps import reciprocal, scale_rows, with_values
from .._matrix.sweep import Pass, Span, rows_per_block
from .._neighbors.exact import arrays_of
from .._runtime.plan import check_result_fits
from .._storage.folders import Folder
from .._types import Array, Sparse
from .sums import Sums, by_feature

#: A cluster's profile is so many parts of its own to one of the corpus's.
_OWN_PARTS = 4
#: A cluster must explain this much of a row's weight, or of a short row this share, to stay in it.
#: With no price, stray terms give every row a second subject: AUROC falls by .07.
_PRICE, _PRICE_SHARE = 0.7, 0.12
#: Which steps of EM charge the price. The first ones find out which clusters matter, and the last
#: what those explain.
_PLAN = np.repeat([False, True, False], [3, 16, 1])
#: The lasso's penalty, as a share of a vector's highest cosine; and its steps.
_VECTOR_PRICE, _VECTOR_STEPS = 0.5, 30

#: Gets rows × clusters, and returns some arrays with a line for each row.
_Finish = Callable[[Array], tuple[Array, ...]]


def _as_shares(weights: Array) -> Array:
    return weights * reciprocal(weights.sum(axis=1))[:, None]


@dataclass(frozen=True, eq=False)
class Blender:
    #: The components, and each one's column in the result.
    sums: Sums
    places: Array

    @cached_property
    def _lifts(self) -> Sparse:
        terms, masses = self.sums.terms, self.sums.masses
        rarities = masses.sum() * reciprocal(np.bincount(terms.indices, terms.data))
        shares = scale_rows(terms, reciprocal(masses))
        lifts = _OWN_PARTS * shares.data * rarities[terms.indices]
        return by_feature(with_values(terms, lifts.astype(np.float32)))

    @cached_property
    def _directions(self) -> tuple[Array, Array]:
        directions = unit_rows(self.sums.vectors).astype(np.float64)
        return directions, directions @ directions.T

    def _of_block(self, block: Sparse) -> Array:
        """Return rows × clusters. Terms and vectors have an equal say."""
        n_terms, has_vectors = self.sums.n_terms, bool(self.sums.vectors.size)
        terms = block[:, :n_terms] if has_vectors else block
        prices = np.minimum(_PRICE, _PRICE_SHARE * row_sums(terms))
        shares = np.empty((block.shape[0], len(self.sums)))
        term_shares(arrays_of(terms), arrays_of(self._lifts), prices, _PLAN, shares)
        if has_vectors and block.shape[1] > n_terms:
            directions, cosines = self._directions
            products = block[:, n_terms:] @ directions.T
            shares += _as_shares(vector_shares(products, cosines, _VECTOR_PRICE, _VECTOR_STEPS))
        found = np.zeros((self.places.max() + 1, len(shares)))
        np.add.at(found, self.places, shares.T)
        return _as_shares(found.T)

    def _applied(self, finish: _Finish, rows: BlockMatrix) -> list[Array]:
        def send(folder: Folder) -> Callable[[Span], list[Any]]:
            self.sums.write(folder)
            return partial(_blend, folder, self.places, finish)

        count = len(self.sums)
        memory = 4 * block_memory() + 32 * self.sums.table.nnz
        memory += 8 * count**2 * bool(self.sums.vectors.size)
        found = Pass(send, rows_per_block(count), memory, "Finding mixtures").results(rows)
        return [np.concatenate(parts) for parts in zip(*found, strict=True)]

    def shares(self, rows: BlockMatrix) -> Array:
        """Return rows × clusters. A row adds up to 1, or to 0 if nothing in it is known."""
        size = 16 * rows.shape[0] * (int(self.places.max()) + 1)
        advice = "give fewer rows at a time, or use dcosim predict --mixtures"
        check_result_fits("The table of mixtures", size, advice)
        return self._applied(_whole, rows)[0]

    def largest(self, rows: BlockMatrix, count: int) -> list[Array]:
        """Return the columns of each row's largest few shares, and those shares."""
        return self._applied(partial(_largest, count), rows)


def _blend(folder: Folder, places: Array, finish: _Finish, span: Span) -> list[Any]:
    blender = Blender(Sums.read(folder), places)
    return [finish(blender._of_block(block)) for _, block in span.slices()]


def _whole(shares: Array) -> tuple[Array]:
    return (shares,)


def _largest(count: int, shares: Array) -> tuple[Array, Array]:
    best = np.argsort(-shares, axis=1, kind="stable")[:, :count].astype(np.int32)
    return best, np.take_along_axis(shares, best, axis=1).astype(np.float32)
