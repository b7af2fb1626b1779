"""The fitted attributes of a clusterer in formats 1 and 2, put into today's form."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from .._blockmodel.scorer import Scorer
from .._mixture.features import Features
from .._mixture.rule import Rule
from .._mixture.sums import Sums
from .._mixture.topics import Model, Splits
from .._results.batches import Batches
from .._results.clusters import Clusters
from .._storage.csr import make_csr
from .._storage.state import stored
from .._types import Array


@stored("spread_table")
@dataclass(frozen=True, eq=False)
class SpreadTable:
    """The scores of the columns in use. They now follow from the sums."""

    values: Array
    columns: Array
    width: int


@stored("cluster_sums")
@dataclass(frozen=True, eq=False)
class DenseSums:
    sizes: Array
    sums: Array

    def sparse(self, n_terms: int) -> Sums:
        table = scipy.sparse.csr_array(self.sums.astype(np.float32))
        return Sums(self.sizes.astype(np.float64), table, n_terms)


@stored("split")
@dataclass(frozen=True, eq=False)
class DenseSplit:
    parents: Array
    scorer: Scorer


@stored("topics")
@dataclass(frozen=True, eq=False)
class DenseTopics:
    scorer: Scorer
    components: DenseSums | None
    homes: Array
    n_numbers: int
    splits: tuple[DenseSplit, ...] = ()

    def rule(self) -> tuple[Rule, Splits]:
        """Return one rule for all the components. It keeps its zeros, so every feature is known."""
        scorers = [self.scorer, *(split.scorer for split in self.splits)]
        weights = np.vstack([s.weights - s.rates[:, None] for s in scorers]).astype(np.float32)
        (count, width), ends = weights.shape, np.cumsum([len(s.offsets) for s in scorers]).tolist()
        columns, indptr = np.tile(np.arange(count), width), count * np.arange(width + 1)
        offsets = np.concatenate([scorer.offsets for scorer in scorers])
        splits = zip((split.parents for split in self.splits), ends, ends[1:], strict=False)
        return Rule(make_csr(weights.T.ravel(), columns, indptr, count), offsets), tuple(splits)


def upgraded(fitted: dict[str, Any]) -> dict[str, Any]:
    if "_clusters" in fitted:
        return fitted
    old, columns = dict(fitted), fitted["_columns"]
    scores = old.pop("_column_scores")
    del old["_n_rows"]
    if "_weighting" in old:  # a `Coclustering` of format 1
        count = len((scorer := old.pop("_scorer")).offsets)
        old["_topics"] = DenseTopics(scorer, None, np.arange(count), count)
        old["_features"] = Features(old.pop("_weighting"))
    topics = old.pop("_topics", None)
    sums = topics and topics.components and topics.components.sparse(old["_features"].n_terms)
    old["_clusters"] = Clusters(
        old.pop("row_labels_"),
        old.pop("_confidence", None),
        old.pop("_row_names"),
        old.pop("_fields", None),
        old.pop("column_labels_"),
        columns.names,
        topics.homes if topics else np.arange(len(scores)),
        topics.n_numbers if topics else len(scores),
        sums,
        old["_features"].used if sums else None,
        None if sums else scores,
        old.pop("_titles", {}),
        old.pop("_settled_titles", {}),
        old.pop("_history", ()),
    )
    if topics:
        del old["n_clusters_"]
        width = 2 * old.pop("_n_fitted_clusters", topics.n_numbers)
        rule, splits = topics.rule()
        parts = old.pop("_features"), rule, splits, old.pop("_axes")
        old["_model"] = Model(*parts, width, old.pop("_usual", None))
    if sums:
        of_texts = bool(columns.recipe and columns.recipe.tokenizer)
        notes = old.pop("_n_fitted_columns"), old.pop("_unwanted"), old.pop("_n_last_rows", None)
        old["_batches"] = Batches(old["_batches"], [], of_texts, *notes)
    return old
