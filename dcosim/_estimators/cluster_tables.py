"""The tables and titles of a fitted model's clusters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from .._checks import check_count
from .._display.clusters import best_columns, highest
from .._embedding.projection import unit_rows
from .._matrix.row_values import ReadWhenAsked
from .._storage.state import stored
from .._types import Array
from ..errors import InputError
from .base import Estimator

_TITLE_TERMS, _TABLE_TERMS = 3, 10


@stored("spread_table")
@dataclass(frozen=True, eq=False)
class SpreadTable:
    """A table that holds only its columns in use, and gives rows with zeros in the others."""

    values: Array
    columns: Array
    width: int

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, key: Any) -> Array:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        values = self.values[rows]
        full = np.zeros((*values.shape[:-1], self.width), values.dtype)
        full[..., self.columns] = values
        return full[..., columns]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


class ClusterTables(ClusterMixin, Estimator):
    #: The cluster of each row and column; -1 for one with no entries, or that is set aside.
    row_labels_ = ReadWhenAsked()
    column_labels_: Array
    #: Row clusters × columns: how well each column sets each cluster apart.
    _column_scores: Array | SpreadTable
    _confidence = ReadWhenAsked(is_optional=True)
    #: The titles that the user gave, and those from top columns that are to outlast a change.
    _titles: Mapping[int, str] = {}
    _settled_titles: Mapping[int, str] = {}

    @property
    def labels_(self) -> Array:
        """The same as `row_labels_`."""
        check_is_fitted(self)
        return self.row_labels_

    def cluster_table(self) -> pd.DataFrame:
        """Return the clusters, largest first: cluster, title, size, nearest, share, terms.

        `nearest` is the most alike other cluster, and `share` is of the rows that have a cluster.
        """
        sizes, likeness = self._sizes(), self._likeness().copy()
        np.fill_diagonal(likeness, -np.inf)
        nearest = sizes.index[likeness.argmax(axis=1)] if len(sizes) > 1 else -1
        columns = {
            "cluster": sizes.index,
            "title": self._all_titles().to_numpy(),
            "size": sizes.to_numpy(),
            "nearest": nearest,
            "share": sizes.to_numpy() / sizes.sum(),
            "terms": [", ".join(names) for names in self._top_names()],
        }
        return pd.DataFrame(columns)

    def row_table(self) -> pd.DataFrame:
        """Return each row's name, cluster, confidence (if the method gives one) and kept fields.

        Once any cluster has been given a title, there is a column of titles too.
        """
        table = pd.DataFrame({"name": self.row_names_, "cluster": self.row_labels_})
        table = table if self._confidence is None else table.assign(confidence=self._confidence)
        table = table.assign(title=self._titles_of(self.row_labels_)) if self._titles else table
        return self._with_fields(table)

    def column_table(self) -> pd.DataFrame:
        """Return each column's name and cluster."""
        return pd.DataFrame({"name": self.column_names_, "cluster": self.column_labels_})

    def top_columns(self, n: int = 10) -> pd.DataFrame:
        """For each row cluster, the `n` columns that best set it apart: cluster, rank, name, score.

        All columns are ranked, not only those of the matching column cluster. Ranks start at 1.
        """
        check_count("n", n)
        names, (scores, used) = self.column_names_, self._scores_in_use()
        in_use = np.unique(self.row_labels_[self.row_labels_ >= 0])
        best = np.array([highest(scores[cluster], n) for cluster in in_use])
        places, ranks = np.indices(best.shape).reshape(2, -1)
        clusters, columns = in_use[places], best.reshape(-1)
        return pd.DataFrame(
            {
                "cluster": clusters,
                "rank": ranks + 1,
                "name": names[used[columns]],
                "score": scores[clusters, columns],
            }
        )

    @property
    def linkage_(self) -> Array:
        """Ward's tree of the clusters, as a SciPy linkage. Leaf i is line i of `cluster_table`."""
        distances = np.sqrt(np.maximum(2 - 2 * self._likeness(), 0, dtype=float))
        if len(distances) < 2:
            return np.empty((0, 4))
        return linkage(squareform(distances, checks=False), "ward")

    def rename(self, titles: Mapping[int, str]) -> Self:
        """Give clusters titles, as in `rename({3: "Lost cards"})`."""
        if not isinstance(titles, Mapping):
            raise InputError('rename takes clusters and their titles, as in {3: "Lost cards"}.')
        given = dict(zip(self._checked(list(titles)), titles.values(), strict=True))
        for cluster, title in given.items():
            if not isinstance(title, str) or not title.strip():
                raise InputError(f"The title of cluster {cluster} must be text, not {title!r}.")
        return self._change(f"rename {given}", _titles={**self._titles, **given})

    def _once(self, name: str, compute: Callable[[], Any]) -> Any:
        """Return what follows from the fitted attributes, working it out only once for them."""
        check_is_fitted(self)
        if name not in self._derived:
            self._derived[name] = compute()
        return self._derived[name]

    def _live(self) -> Array:
        """Return the clusters' numbers, rising."""
        return np.arange(len(self._column_scores))

    def _sizes(self) -> pd.Series:
        """Return the sizes by cluster, largest first. Every table of clusters has this order."""

        def count() -> pd.Series:
            sizes = np.bincount(self.row_labels_ + 1, minlength=len(self._column_scores) + 1)[1:]
            return pd.Series(sizes)[self._live()].sort_values(ascending=False, kind="stable")

        return self._once("sizes", count)

    def _in_order(self) -> Array:
        return self._sizes().index.to_numpy()

    def _scores_in_use(self) -> tuple[Array, Array]:
        """Return the scores of the columns in use, and those columns' numbers."""
        scores = self._column_scores
        if isinstance(scores, SpreadTable):
            return scores.values, scores.columns
        return scores, np.arange(scores.shape[1])

    def _compare_clusters(self, clusters: Array) -> Array:
        directions = unit_rows(self._scores_in_use()[0][clusters])
        return directions @ directions.T

    def _likeness(self) -> Array:
        """Return the cosines between the clusters, in the order of the table."""
        return self._once("likeness", lambda: self._compare_clusters(self._in_order()))

    def _top_names(self) -> list[list[str]]:
        def find() -> list[list[str]]:
            scores, used = self._scores_in_use()
            best = (used[best_columns(scores[c], _TABLE_TERMS)] for c in self._sizes().index)
            return [list(map(str, self.column_names_[columns])) for columns in best]

        return self._once("top names", find)

    def _all_titles(self) -> pd.Series:
        clusters, fixed = self._sizes().index, {**self._settled_titles, **self._titles}
        titles = [
            fixed.get(cluster) or ", ".join(names[:_TITLE_TERMS]) or f"Cluster {cluster}"
            for cluster, names in zip(clusters, self._top_names(), strict=True)
        ]
        return pd.Series(titles, clusters, object)

    def _titles_but(self, changed: list[int]) -> dict[int, str]:
        """Return the present titles, less those of clusters whose top columns are to name anew."""
        return self._all_titles().drop(changed).to_dict()

    def _titles_of(self, labels: Array) -> Array:
        """Return the title for each label, and None for -1."""
        titles, by_number = self._all_titles(), np.full(len(self._column_scores) + 1, None)
        by_number[titles.index] = titles
        return by_number[labels]

    def _checked(self, clusters: Any) -> list[int]:
        """Return one cluster's number or several as a list, and refuse any that is not live."""
        check_is_fitted(self)
        listed = list(clusters) if pd.api.types.is_list_like(clusters) else [clusters]
        live = set(self._live().tolist())
        for cluster in listed:
            if isinstance(cluster, bool) or not isinstance(cluster, Integral):
                raise InputError(f"A cluster is named by its number, not by {cluster!r}.")
            if cluster not in live:
                is_gone = 0 <= int(cluster) < len(self._column_scores)
                why = "was merged or set aside" if is_gone else "does not exist"
                raise InputError(f"Cluster {cluster} {why}. See cluster_table(), or clusters.csv.")
        return [int(cluster) for cluster in listed]
