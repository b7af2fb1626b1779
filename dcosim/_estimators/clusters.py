"""What every estimator that gives row and column labels shares."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from .._checks import check_count
from .._ingest.dataset import Dataset
from .._storage.state import stored
from .._types import Array
from ..errors import InputError
from .base import Estimator


def check_cluster_count(name: str, count: Any, data: Dataset, side: str) -> None:
    lengths = data.matrix.profile.row_lengths if side == "rows" else data.matrix.profile.df
    filled = np.count_nonzero(lengths)
    if count > filled:
        having = "" if filled == len(lengths) else " with entries"
        unit = "sample" if side == "rows" else "feature"
        advice = "Ask for fewer clusters." if filled else "Check the source and its options."
        raise InputError(
            f"{name}={count} is more than the {filled:,} {side}{having} of X "
            f"(n_{unit}s={len(lengths)}). {advice}"
        )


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


class Clusterer(ClusterMixin, Estimator):
    #: The cluster of each row and column; -1 for one with no entries.
    row_labels_: Array
    column_labels_: Array
    #: Row clusters × columns: how well each column sets each cluster apart.
    _column_scores: Array | SpreadTable
    _confidence: Array | None = None

    @property
    def labels_(self) -> Array:
        """The same as `row_labels_`."""
        check_is_fitted(self)
        return self.row_labels_

    def row_table(self) -> pd.DataFrame:
        """Return each row's name, cluster, confidence (if the method gives one) and kept fields."""
        table = pd.DataFrame({"name": self.row_names_, "cluster": self.row_labels_})
        table = table if self._confidence is None else table.assign(confidence=self._confidence)
        return self._with_fields(table)

    def column_table(self) -> pd.DataFrame:
        """Each column's name and cluster."""
        return pd.DataFrame({"name": self.column_names_, "cluster": self.column_labels_})

    def top_columns(self, n: int = 10) -> pd.DataFrame:
        """For each row cluster, the `n` columns that best set it apart: cluster, rank, name, score.

        All columns are ranked, not only those of the matching column cluster. Ranks start at 1.
        """
        check_count("n", n)
        names, scores = self.column_names_, self._column_scores
        in_use = np.unique(self.row_labels_[self.row_labels_ >= 0])
        used = np.arange(len(names))
        if isinstance(scores, SpreadTable):
            used, scores = scores.columns, scores.values
        best = np.array([np.argsort(-scores[cluster], kind="stable")[:n] for cluster in in_use])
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
