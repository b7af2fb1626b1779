"""Clusters against the classes that the rows came with."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import scipy.sparse

from .._display.text import counted
from .._types import Array, Sparse

MOST_CLASSES = 40


@dataclass(frozen=True, eq=False)
class ClassTable:
    names: Array
    #: Classes × clusters. It is sparse because there may be a class for every row.
    counts: Sparse

    @classmethod
    def of(cls, labels: Array, clusters: Array, n_clusters: int) -> Self | None:
        """Count the rows by class and cluster; return None if no row has both."""
        codes, names = pd.factorize(labels)
        both = (codes >= 0) & (clusters >= 0)
        if not both.any():
            return None
        cells = (np.ones(both.sum(), np.int64), (codes[both], clusters[both]))
        return cls(names, scipy.sparse.csc_array(cells, shape=(len(names), n_clusters)))

    def main_class(self, cluster: int) -> tuple[object, float] | None:
        """Return the commonest class among a cluster's labelled rows, and its share of them."""
        own = self.counts[:, [cluster]]
        if not own.nnz:
            return None
        return self.names[own.indices[own.data.argmax()]], own.data.max() / own.data.sum()

    def table(self) -> tuple[list[object], Array]:
        """Return the largest classes, ordered to make a diagonal, and then the others as one."""
        sizes = self.counts.sum(axis=1)
        largest = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        kept = largest if len(largest) <= MOST_CLASSES else largest[: MOST_CLASSES - 1]
        counts = self.counts.tocsr()[kept].toarray()
        order = np.argsort(counts.argmax(axis=1), kind="stable")
        names, counts = self.names[kept[order]].tolist(), counts[order]
        if others := len(largest) - len(kept):
            names.append(f"({counted(others, 'other class')})")
            counts = np.vstack([counts, self.counts.sum(axis=0) - counts.sum(axis=0)])
        return names, counts
