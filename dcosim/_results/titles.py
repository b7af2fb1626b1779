"""`Phrases`: the candidates for the clusters' titles, and the choice among them.

Their counts add up, so a merged cluster or a broader group gets its title with no text at hand.
"""

import re
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import scipy.sparse

from .._mixture.sums import sum_rows
from .._storage.state import stored
from .._types import Array, Sparse

#: A phrase is worth its terms' scores, times this power of the share of the texts that use it.
_COMMONNESS = 0.4
#: The scores enter by this power, or the best term would leave the others no say.
_EVENNESS = 0.5
#: What is left of its worth to a phrase of one term, and to any phrase for each character.
_LONE_TERM, _A_CHARACTER = 0.4, 0.995
#: So many phrases are kept for each cluster and group.
_KEPT = 16
_ENDING = re.compile(r"(?<=...)(ing|e[ds]?|s)$")


def _resized(matrix: Sparse, n_rows: int, n_columns: int) -> Sparse:
    matrix = matrix.copy()
    matrix.resize(n_rows, n_columns)
    return matrix


@stored("phrases")
@dataclass(frozen=True, eq=False)
class Phrases:
    texts: Array
    #: Phrases × columns: the terms of each.
    terms: Sparse
    #: Clusters' numbers × phrases: about how many of its rows use each.
    counts: Sparse

    def grouped(self, homes: Array, count: int) -> Self:
        """Return the phrases once each cluster has gone to its home. Negative homes drop out."""
        counts = sum_rows(self.counts, homes[: self.counts.shape[0]], count)
        return type(self)(self.texts, self.terms, counts)

    def take(self, phrases: Array) -> Self:
        return type(self)(self.texts[phrases], self.terms[phrases], self.counts[:, phrases])

    def replacing(self, numbers: Array, later: Self) -> Self:
        """Return the phrases with those of these clusters, new or not, taken from `later`."""
        n_numbers, n_columns = later.counts.shape[0], later.terms.shape[1]
        homes = np.arange(n_numbers)
        homes[numbers] = -1
        texts = np.append(self.texts, later.texts)
        places = pd.factorize(np.array([text.casefold() for text in texts], object))[0]
        firsts = np.unique(places, return_index=True)[1]
        terms = scipy.sparse.vstack([_resized(self.terms, len(self.texts), n_columns), later.terms])
        counts = scipy.sparse.hstack([self.grouped(homes, n_numbers).counts, later.counts]).tocoo()
        cells = counts.data, (counts.row, places[counts.col])
        joined = scipy.sparse.csr_array(cells, (n_numbers, len(firsts)))
        return type(self)(texts[firsts], scipy.sparse.csr_array(terms)[firsts], joined)

    def ranked(self, scores: Sparse, sizes: pd.Series) -> pd.DataFrame:
        """Return the best pairs of `cluster` and `phrase` for the clusters in `sizes`, best first.

        `scores` is numbers × columns: how well each column sets each cluster apart.
        """
        uses = self.counts.tocoo()
        rows = sizes.reindex(range(uses.shape[0]), fill_value=0).to_numpy()[uses.row]
        clusters, phrases, counts = (each[rows > 0] for each in (uses.row, uses.col, uses.data))
        terms = _resized(self.terms, len(self.texts), scores.shape[1])[phrases].tocoo()
        own = scores[clusters[terms.row], terms.col] if terms.nnz else np.zeros(0)
        own = np.maximum(own, 0) ** _EVENNESS
        worth, n_terms = (np.bincount(terms.row, each, len(phrases)) for each in (own, own > 0))
        lengths = np.fromiter(map(len, self.texts), int, len(self.texts))[phrases]
        worth = worth * (counts / rows[rows > 0]) ** _COMMONNESS * _A_CHARACTER**lengths
        worth[n_terms == 1] *= _LONE_TERM
        order = np.lexsort((phrases, clusters, -worth))[: np.count_nonzero(worth)]
        table = pd.DataFrame({"cluster": clusters[order], "phrase": phrases[order]})
        return table.groupby("cluster").head(_KEPT)

    def titles(
        self, scores: Sparse, sizes: pd.Series, columns: Array, taken: Collection[str]
    ) -> dict[int, str]:
        """Return the best phrase for each cluster in `sizes` that has one. No two are alike.

        Phrases are alike if their terms are, in any order and with any English ending.
        """

        def meaning(phrase: int) -> Hashable:
            terms = self.terms.indices[slice(*self.terms.indptr[phrase : phrase + 2])]
            return frozenset(_ENDING.sub("", term) for term in columns[terms])

        folded = {title.casefold() for title in taken}
        used = {meaning(n) for n, text in enumerate(self.texts) if text.casefold() in folded}
        titles: dict[int, str] = {}
        for cluster, phrase in self.ranked(scores, sizes).to_numpy().tolist():
            if cluster not in titles and meaning(phrase) not in used:
                titles[cluster] = self.texts[phrase]
                used.add(meaning(phrase))
        return titles
