"""A cluster is a sum of rows. So a merge, a level and an update are all additions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import scipy.sparse

from .._kernels.rows import row_digests
from .._kernels.spread import spread_rows
from .._matrix.profile import row_sums
from .._matrix.rows import stack
from .._matrix.steps import reciprocal, scale_rows
from .._neighbors.exact import arrays_of
from .._storage.csr import make_csr, offsets_of
from .._storage.folders import Folder
from .._storage.scratch import read_block, write_block
from .._storage.state import stored
from .._types import Array, Sparse

#: Less than this is what a subtraction leaves of a sum that should be 0.
_ROUNDING = 1e-4
#: A row that this share of the corpus copies, such as an automatic reply, may have a cluster.
_COPIED_SHARE = 0.01
#: The fewest rows that found a cluster beside those of the sample.
FEWEST_NEW_ROWS = 10


def sum_rows(rows: Sparse, labels: Array, count: int) -> Sparse:
    """Return the sum of the rows with each label below `count`. Negative labels are left out."""
    sizes, width = np.bincount(labels[labels >= 0], minlength=count), rows.shape[1]
    order = np.argsort(labels, kind="stable")[len(labels) - sizes.sum() :]
    grouping = make_csr(np.ones(len(order), np.float32), order, offsets_of(sizes), len(labels))
    # SciPy's product would go through the rows twice, first to count.
    most = min(rows.nnz, int(count) * width)
    values, columns, indptr = spread_rows(arrays_of(grouping), arrays_of(rows), width, most)
    return make_csr(values.copy(), columns.copy(), indptr, width)


def _digests_of(rows: Sparse) -> Array:
    return row_digests(rows.indptr, rows.indices, rows.data.view(np.uint32), rows.shape[1])


def are_copies(rows: Sparse, order: Array | slice = slice(None)) -> Array:
    """Return which rows equal one that comes before them, in this order."""
    found = np.empty(rows.shape[0], bool)
    found[order] = pd.Index(_digests_of(rows)[order]).duplicated()
    return found


def count_copies(rows: Sparse) -> Array:
    """Return how many rows equal each one that is the first of its kind; 0 for the others."""
    _, firsts, counts = np.unique(_digests_of(rows), return_index=True, return_counts=True)
    return np.bincount(firsts, counts * (np.diff(rows.indptr)[firsts] > 0), rows.shape[0])


def is_much_copied(counts: Array) -> Array:
    return counts >= max(_COPIED_SHARE * len(counts), FEWEST_NEW_ROWS)


@stored("sums")
@dataclass(frozen=True, eq=False)
class Sums:
    """All that is known of some clusters: their numbers of rows, and the sums of those."""

    sizes: Array
    #: Clusters × features: so many terms, and then the vector.
    table: Sparse
    n_terms: int

    @classmethod
    def of(cls, rows: Sparse, n_terms: int, labels: Array, count: int | None = None) -> Self:
        count = int(labels.max(initial=-1)) + 1 if count is None else count
        sizes = np.bincount(labels[labels >= 0], minlength=count).astype(np.float64)
        return cls(sizes, sum_rows(rows, labels, count), n_terms)

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def terms(self) -> Sparse:
        is_all = self.n_terms == self.table.shape[1]
        return self.table if is_all else stack([self.table[:, : self.n_terms]], self.n_terms)

    @cached_property
    def vectors(self) -> Array:
        if self.n_terms == self.table.shape[1]:
            return np.zeros((len(self), 0), np.float32)
        return self.table[:, self.n_terms :].toarray()

    @cached_property
    def masses(self) -> Array:
        """Each cluster's total weight of terms."""
        return row_sums(self.terms)

    def _with(self, sizes: Array, table: Sparse) -> Self:
        return replace(self, sizes=sizes, table=stack([table], table.shape[1]))

    def take(self, clusters: Array) -> Self:
        return self._with(self.sizes[clusters], self.table[clusters])

    def times(self, factors: Array) -> Self:
        return self._with(self.sizes * factors, scale_rows(self.table, factors))

    def followed_by(self, others: "Sums") -> Self:
        table = stack([self.table, others.table], self.table.shape[1])
        return self._with(np.append(self.sizes, others.sizes), table)

    def plus(self, others: "Sums") -> Self:
        return self._with(self.sizes + others.sizes, self.table + others.table)

    def minus(self, others: "Sums") -> Self:
        table = self.table - others.table
        is_term = table.indices < self.n_terms
        table.data[is_term & (table.data < _ROUNDING)] = 0
        table.eliminate_zeros()
        return self._with(np.maximum(self.sizes - others.sizes, 0), table)

    def grouped(self, homes: Array, count: int | None = None) -> Self:
        """Return the sums of the clusters with each home. Those with a negative one are dropped."""
        count = int(homes.max(initial=-1)) + 1 if count is None else count
        sizes = np.bincount(homes[homes >= 0], self.sizes[homes >= 0], count)
        return self._with(sizes, sum_rows(self.table, homes, count))

    def padded(self, count: int, first: int = 0) -> Self:
        """Return `count` clusters: these from `first` on, and empty ones around them."""
        return self.grouped(first + np.arange(len(self)), count)

    def write(self, folder: Folder) -> None:
        write_block(folder, "sums", self.table)
        folder.write("sizes", np.append(self.sizes, self.n_terms).astype(np.float64))

    @staticmethod
    def n_terms_in(folder: Folder) -> int:
        return int(folder.read("sizes").view(np.float64)[-1])

    @classmethod
    def read(cls, folder: Folder) -> Self:
        numbers = folder.read("sizes").view(np.float64)
        return cls(numbers[:-1], read_block(folder, "sums"), int(numbers[-1]))

    def over(self, n_terms: int) -> Self:
        """Return the sums with room for more terms, which come after the present ones."""
        table, more = self.table, n_terms - self.n_terms
        columns = table.indices + more * (table.indices >= self.n_terms)
        wider = make_csr(table.data, columns, table.indptr, table.shape[1] + more)
        return replace(self, table=wider, n_terms=n_terms)

    def term_scores(self) -> Sparse:
        """Return p log(p / q) where it is positive: p is a term's share of a cluster, q of all.

        A lone cluster has nothing to be set apart from, and gets p.
        """
        terms, shares = self.terms, scale_rows(self.terms, reciprocal(self.masses))
        if np.count_nonzero(self.masses) > 1:
            overall = np.bincount(terms.indices, terms.data) / self.masses.sum()
            shares.data *= np.log(np.maximum(shares.data / overall[terms.indices], 1))
        scores = shares.copy()
        scores.eliminate_zeros()
        return scores

    def term_labels(self) -> Array:
        """Return the cluster that each term is the largest share of, as in SPLBM; -1 for none.

        A cluster that would get no term takes the one that it has most nearly won.
        """
        shares = by_feature(scale_rows(self.terms, reciprocal(self.masses)))
        terms = np.arange(self.n_terms).repeat(np.diff(shares.indptr))
        most, labels = np.zeros(self.n_terms, np.float32), np.full(self.n_terms, -1, np.int32)
        np.maximum.at(most, terms, shares.data)
        winners = np.flatnonzero(shares.data == most[terms])[::-1]
        labels[terms[winners]] = shares.indices[winners]
        counts = np.bincount(labels[labels >= 0], minlength=len(self))
        for cluster in np.flatnonzero(counts == 0):
            own = self.terms[[cluster]]
            if len(spare := np.flatnonzero(counts[labels[own.indices]] > 1)):
                term = own.indices[spare[np.argmax(own.data[spare] / most[own.indices[spare]])]]
                counts[labels[term]] -= 1
                labels[term] = cluster
        return labels

    def shares_of_centre(self, enough: float) -> Array:
        """Return each mean's weight in their centre. That of under `enough` rows is less sure."""
        weights = np.minimum(self.sizes, enough)
        return weights * reciprocal(weights.sum())

    def products(self) -> Array:
        """Return the dot products of the clusters' means, seen from their centre."""
        means = scale_rows(self.table, reciprocal(self.sizes)).tocsc()
        # SciPy's product is slow on the columns that most clusters use.
        is_dense = 16 * np.diff(means.indptr) > len(self)
        dense, rest = means[:, is_dense].toarray(), means[:, ~is_dense]
        products = (dense @ dense.T + rest @ rest.T).astype(np.float64)
        along = products @ (shares := self.shares_of_centre(self.sizes.mean()))
        return products - along - along[:, None] + along @ shares

    def likeness(self) -> Array:
        """Return the cosines of the clusters' means, seen from their centre."""
        products = self.products()
        scales = reciprocal(np.sqrt(np.maximum(products.diagonal(), 0)))
        return np.clip(products * scales * scales[:, None], -1, 1)


def by_feature(table: Sparse) -> Sparse:
    """Return features × clusters, with each feature's clusters in order."""
    return stack([scipy.sparse.csr_array(table.T)], table.shape[0])
