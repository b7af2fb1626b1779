"""Scores for clusters of rows, and for the terms that name them."""

import logging
import operator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.optimize

from ._corpus.coerce import as_dataset
from ._ingest.names import are_strings, find_names
from ._matrix.profile import block_memory
from ._matrix.rows import Block
from ._runtime.stage import Reduction, run_stage
from ._types import Array
from .errors import InputError

__all__ = ["accuracy", "coherence"]

log = logging.getLogger("dcosim")


def accuracy(truth: Any, labels: Any) -> float:
    """The share of rows in the right class, under the best one-to-one match of clusters to classes.

    A row with the label -1 is in no cluster, and counts as wrong. A row whose truth is None
    is left out.
    """
    if np.ndim(truth) != 1 or np.shape(truth) != np.shape(labels):
        raise InputError(
            f"truth and labels must each have one value for every row, but their shapes are "
            f"{np.shape(truth)} and {np.shape(labels)}."
        )
    classes, names = pd.factorize(np.asarray(truth))
    clusters, found = pd.factorize(np.asarray(labels))
    if not len(names):
        raise InputError("truth holds no classes, so there is nothing to score against.")
    counted = (classes >= 0) & (clusters >= 0)
    cells = np.bincount(
        (classes * len(found) + clusters)[counted], minlength=len(names) * len(found)
    )
    table = cells.reshape(len(names), -1)[:, [label != -1 for label in found.tolist()]]
    matched = table[scipy.optimize.linear_sum_assignment(table, maximize=True)].sum()
    return float(matched / (classes >= 0).sum())


def _rows_in_common(block: Block, topics: list[Array]) -> Array:
    present = (block.rows.read() != 0).astype(np.int64).tocsc()
    return np.concatenate([(present[:, t].T @ present[:, t]).toarray().ravel() for t in topics])


def _mean_npmi(together: Array) -> float:
    """From the shares of rows that hold both of two columns."""
    first, second = np.triu_indices(len(together), 1)
    both, alone = together[first, second], together.diagonal()
    with np.errstate(divide="ignore", invalid="ignore"):
        npmi = np.log(both / (alone[first] * alone[second])) / -np.log(both)
    return float(np.where(both == 0, -1, np.where(both == 1, 1, npmi)).mean())


def _known(topics: Any, terms: set[str]) -> list[list[Any]]:
    """Return the topics that have two names or more, once unknown terms are left out."""
    kept = [[name for name in t if not isinstance(name, str) or name in terms] for t in topics]
    if missing := sum(map(len, topics)) - sum(map(len, kept)):
        log.warning("Coherence leaves out %d top columns that the corpus lacks", missing)
    return [topic for topic in kept if len(topic) >= 2]


def coherence(corpus: Any, top_columns: Any) -> float:
    """Return the mean over clusters of the mean NPMI of pairs of their top columns, from -1 to 1.

    `top_columns` is the table that an estimator's `top_columns` gives, or a list of column
    names (or numbers) for each cluster. Columns occur together when a row holds both.
    Terms that the corpus lacks are left out, and so is a cluster that has fewer than two others.
    """
    data = as_dataset(corpus, "corpus").needing_columns("Coherence")
    if isinstance(top_columns, pd.DataFrame):
        top_columns = [names.tolist() for _, names in top_columns.groupby("cluster")["name"]]
    if are_strings(data.column_names):
        top_columns = _known(top_columns, set(data.column_names_or_numbers)) or top_columns
    topics = [find_names(t, data.column_names, data.shape[1], "column") for t in top_columns]
    if not topics or min(map(len, topics)) < 2:
        raise InputError("coherence needs two columns at least for each cluster. Ask for more.")
    tasks = [partial(_rows_in_common, block, topics) for block in data.matrix.blocks()]
    [counts] = run_stage(None, [Reduction(tasks, operator.add)], block_memory())
    tables = np.split(counts / data.shape[0], np.cumsum([len(t) ** 2 for t in topics])[:-1])
    scores = [
        _mean_npmi(table.reshape(len(t), -1)) for table, t in zip(tables, topics, strict=True)
    ]
    return float(np.mean(scores))
