"""The fitted attributes of a clusterer in formats 1 and 2, put into today's form."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._recipe.features import Features
from .._recipe.model import Model
from .._recipe.topics import Topics
from .._results.batches import Batches
from .._results.clusters import Clusters
from .._storage.state import stored
from .._types import Array


@stored("spread_table")
@dataclass(frozen=True, eq=False)
class SpreadTable:
    """The scores of the columns in use. They now follow from the sums."""

    values: Array
    columns: Array
    width: int


def upgraded(fitted: dict[str, Any]) -> dict[str, Any]:
    if "_clusters" in fitted:
        return fitted
    old, columns = dict(fitted), fitted["_columns"]
    scores = old.pop("_column_scores")
    del old["_n_rows"]
    if "_weighting" in old:  # a `Coclustering` of format 1
        old["_topics"] = Topics.of(old.pop("_scorer"), None)
        old["_features"] = Features(old.pop("_weighting"))
    topics = old.pop("_topics", None)
    sums = topics and topics.components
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
        parts = old.pop("_features"), topics.scorer, topics.splits, old.pop("_axes")
        old["_model"] = Model(*parts, width, old.pop("_usual", None))
    if sums:
        of_texts = bool(columns.recipe and columns.recipe.tokenizer)
        notes = old.pop("_n_fitted_columns"), old.pop("_unwanted"), old.pop("_n_last_rows", None)
        old["_batches"] = Batches(old["_batches"], [], of_texts, *notes)
    return old
