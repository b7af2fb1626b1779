"""Clusters against the classes that the rows came with."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from .._display.text import counted
from .._ingest.fields import KeptFields
from .._results.clusters import Clusters
from .._types import Array, Sparse
from ..metrics import accuracy

#: The lines of a figure and of the page. With a class for every row, the page would have no bound.
MOST_CLASSES, MOST_LISTED = 40, 2_000
#: A kept field is tabled if it has at most this many values; and so many fields are.
_MOST_VALUES, _MOST_FIELDS = 50, 4
MISSING = "(missing)"

#: Each class or group, with its rows by cluster, most first. Those in no cluster are under -1.
Lines = list[tuple[object, dict[int, int]]]


def agreement(truth: Array | None, labels: Array) -> dict[str, float] | None:
    """Return scores against the rows that have a class."""
    if truth is None or not (known := (classes := pd.factorize(truth)[0]) >= 0).any():
        return None
    measures = {
        "nmi": normalized_mutual_info_score,
        "ari": adjusted_rand_score,
        "accuracy": accuracy,
    }
    return {name: float(f(classes[known], labels[known])) for name, f in measures.items()}


@dataclass(frozen=True, eq=False)
class ClassTable:
    names: Array
    #: Classes × clusters. It is sparse because there may be a class for every row.
    counts: Sparse
    #: Whether a last column counts the rows that are in no cluster.
    has_unassigned: bool

    @classmethod
    def of(cls, labels: Array, clusters: Array, n_clusters: int) -> Self | None:
        """Count the rows by class and cluster; return None if no row has both."""
        codes, names = pd.factorize(labels)
        codes, clusters = codes[codes >= 0], clusters[codes >= 0]
        if (clusters < 0).all():
            return None
        has_unassigned = bool((clusters < 0).any())
        cells = np.ones(len(codes), np.int64), (codes, np.where(clusters < 0, n_clusters, clusters))
        shape = len(names), n_clusters + has_unassigned
        return cls(names, scipy.sparse.csc_array(cells, shape=shape), has_unassigned)

    def main_class(self, cluster: int) -> tuple[object, float] | None:
        """Return the commonest class among a cluster's labelled rows, and its share of them."""
        own = self.counts[:, [cluster]]
        if not own.nnz:
            return None
        return self.names[own.indices[own.data.argmax()]], own.data.max() / own.data.sum()

    def _pooled(self, most: int) -> tuple[list[object], Sparse]:
        """Return the largest classes, and then the others as one."""
        sizes, by_class = self.counts.sum(axis=1), self.counts.tocsr()
        largest = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        kept = largest if len(largest) <= most else largest[: most - 1]
        names, counts = list(self.names[kept]), by_class[kept]
        if others := len(largest) - len(kept):
            names.append(f"({counted(others, 'other class')})")
            rest = scipy.sparse.csr_array((self.counts.sum(axis=0) - counts.sum(axis=0))[None])
            counts = scipy.sparse.vstack([counts, rest], "csr")
        return names, counts

    def table(self, most: int = MOST_CLASSES) -> tuple[list[object], Sparse]:
        """Return at most so many lines, ordered to make a diagonal. Any pooled one comes last."""
        names, counts = self._pooled(most)
        keys = np.ravel(counts.argmax(axis=1))
        if len(names) < np.count_nonzero(self.counts.sum(axis=1)):
            keys[-1] = counts.shape[1]
        order = np.argsort(keys, kind="stable")
        return [names[line] for line in order], counts[order]

    def lines(self) -> Lines:
        names, counts = self.table(MOST_LISTED)
        spans = map(slice, counts.indptr, counts.indptr[1:])
        numbers = np.arange(counts.shape[1])
        if self.has_unassigned:
            numbers[-1] = -1
        ranked = (_ranked(numbers[counts.indices[span]], counts.data[span]) for span in spans)
        return list(zip(names, ranked, strict=True))


def group_tables(clusters: Clusters) -> dict[str, Lines]:
    """Return the rows by value and cluster, for the first kept fields that have few values."""
    fields = clusters.fields or KeptFields({})
    found: dict[str, Lines] = {}
    for name in fields.columns:
        is_wanted = name != fields.time and len(found) < _MOST_FIELDS
        if is_wanted and 2 <= (values := fields.column(name)).nunique() <= _MOST_VALUES:
            groups = pd.Series(clusters.row_labels).groupby(values, dropna=False, observed=True)
            found[name] = [
                (MISSING if pd.isna(value) else value, _ranked(*np.unique(own, return_counts=True)))
                for value, own in groups
            ]
    return found


def _ranked(clusters: Any, counts: Any) -> dict[int, int]:
    pairs = zip(clusters.tolist(), counts.tolist(), strict=True)
    return dict(sorted(pairs, key=lambda pair: (-pair[1], pair[0])))
