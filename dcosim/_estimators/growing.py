"""The changes to a fitted `Coclustering` that read rows: splits and updates."""

import logging
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np
import pandas as pd

from .._blockmodel.models import Diagonal, fit_columns, labels_of
from .._checks import check_count
from .._corpus.unknown import admit, over
from .._embedding.projection import unit_rows
from .._ingest.dataset import Dataset
from .._ingest.joining import join_fields, join_row_names
from .._matrix.matrix import BlockMatrix
from .._matrix.row_values import sizes_of
from .._recipe.axes import JoinedAxes
from .._recipe.features import Features
from .._recipe.merging import FEWEST_ROWS
from .._recipe.novelty import UsualCloseness
from .._recipe.recipe import Recipe
from .._recipe.topics import Topics
from .._recipe.update import Intake
from .._runtime.plan import Step, make_plan
from .._runtime.run import Run, open_run
from .._storage.state import fingerprint
from .._types import Array
from ..errors import InputError
from .base import describe_input
from .batches import (
    batch_digest,
    counts_digest,
    known_shares,
    spread_rows,
    usual_closeness,
    warn_of_mismatch,
)
from .topic_model import TopicModel, describe_topics
from .xsim import UsesXSim

log = logging.getLogger("dcosim")
#: The cosine, with the cluster's sum, below which rows cannot be the ones that were summed.
_SAME_ROWS = 0.98


def label_columns(topics: Topics, features: Features, width: int, run: Run) -> Array:
    """Return the columns' clusters, from the clusters' sums of the columns in use."""
    terms = topics.sums(topics.live).sums[:, : features.n_terms]
    places = labels_of(fit_columns(terms, Diagonal(len(terms), len(terms)), run.random("columns")))
    labels = np.full(width, -1, np.int32)
    labels[features.used] = np.append(topics.live, -1)[places]
    return labels


class GrowingModel(TopicModel, UsesXSim):
    _axes: JoinedAxes
    #: Common terms that the fit left out, and that no update is to bring back.
    _unwanted: list[str]
    #: The digest of the fitted rows, and of each batch since.
    _batches: list[str]
    _n_fitted_columns: int
    _n_last_rows = 0

    def split(self, cluster: int, X: Any, n_clusters: int = 2) -> Self:
        """Divide a cluster. Its largest part keeps the number, and no other row changes.

        X is the fitted corpus; after `partial_fit`, a list of it and each batch.
        """
        [cluster] = self._checked([cluster])
        check_count("n_clusters", n_clusters, least=2)
        self._require_sums("split")
        members, data = np.flatnonzero(self.row_labels_ == cluster), self._fitted_rows(X)
        if len(members) < n_clusters:
            raise InputError(
                f"Cluster {cluster} has {len(members)} rows: too few for {n_clusters}."
            )
        rows = self._rows(data).take(members)
        self._check_rows_of(cluster, rows)
        recipe = Recipe(rows, self._features.n_terms, self._holder._settings(data))
        with self._open_run(recipe.steps(n_clusters), "split", cluster) as run:
            found = recipe.cluster(int(n_clusters), run)
        if not found.clusters.sizes.all():
            raise InputError(f"The rows of cluster {cluster} are too alike for {n_clusters} parts.")
        if (least := found.clusters.sizes.min()) < FEWEST_ROWS:
            log.warning(
                "A part of cluster %d has only %d row(s): it hardly divides", cluster, least
            )
        topics = self._topics.divided(cluster, found.scorer, found.clusters)
        numbers = topics.homes[-n_clusters:]
        labels, confidence = self.row_labels_.copy(), self._confidence.copy()
        labels[members] = numbers[found.labels[:]]
        confidence[members] *= found.confidence[:]
        return self._change(
            f"split {cluster} in {n_clusters}",
            **self._described(topics),
            row_labels_=labels,
            column_labels_=self._dealt_columns(cluster, numbers, found.clusters.sums),
            _confidence=confidence,
            _settled_titles=self._titles_but([cluster]),
        )

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Take in more rows, without the earlier ones. On an unfitted model this is `fit`.

        Earlier rows keep their clusters, and clusters their numbers and titles. New terms join
        the columns, and new subjects get new clusters; `last_update_` says what changed. A batch
        that the model has already is passed over. The store changes only on `save`.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X)
        self._take_in(self._align_widely(X, user="partial_fit"))
        return self

    @property
    def last_update_(self) -> pd.DataFrame:
        """What the last batch did, new clusters first: cluster, title, before, added, is_new."""
        if not self._n_last_rows:
            raise AttributeError("There is no last_update_ until partial_fit has added a batch.")
        n_rows, sizes = self._n_last_rows, self._sizes()
        added = sizes_of(self.row_labels_[-n_rows:], self._topics.n_numbers)[sizes.index]
        columns = {"title": self._all_titles(), "before": sizes - added, "added": added}
        table = pd.DataFrame(columns).rename_axis("cluster").reset_index()
        table["is_new"] = table["before"] == 0
        return table.sort_values(["is_new", "added"], ascending=False, ignore_index=True)

    def _take_in(self, wide: Dataset) -> Dataset | None:
        """Update the model, and return the batch over its columns; or None if it had the batch."""
        wide.refuse_negatives("Coclustering")
        identity = batch_digest(wide, self._n_fitted_columns)
        if {identity, counts_digest(wide, self._n_fitted_columns)} & set(self._batches):
            log.warning(
                "The model has these %s rows already: nothing changes", f"{wide.shape[0]:,}"
            )
            return None
        warn_of_mismatch(wide, self._row_names, self._n_rows, self._fields)
        columns, wide = admit(self._columns, wide, self._unwanted)
        data, sizes = over(columns, wide), [self._n_rows, wide.shape[0]]
        features = self._features.admitting(data.matrix.profile.df, sum(sizes))
        rows = features.rows(data.matrix, data.vectors)
        recipe = Recipe(rows, features.n_terms, self._holder._settings(data))
        intake = Intake.of(
            recipe, known_shares(features, wide), self._topics, self._axes, self._usual
        )
        with self._open_run(intake.steps(), "update", identity) as run:
            topics, components, confidence = intake.run(run)
            column_labels = label_columns(topics, features, columns.count, run)
        labels = np.append(topics.homes, -1).astype(np.int32)[components]
        n_before, n_new_columns = self.n_clusters_, columns.count - self._columns.count
        own = describe_input(data)
        self._change(
            f"update with {sizes[1]} rows, {identity}",
            **describe_topics(topics, features, columns.count),
            row_labels_=np.append(self.row_labels_, labels),
            column_labels_=column_labels,
            _confidence=np.append(self._confidence, confidence * (labels >= 0)),
            _settled_titles=self._titles_but([]),
            _n_rows=sum(sizes),
            _row_names=join_row_names([self._row_names, own["_row_names"]], sizes),
            _fields=join_fields([self._fields, own["_fields"]], sizes),
            _columns=columns,
            _features=features,
            _axes=intake.axes,
            _usual=self._usual_after(wide, components, features, topics),
            _batches=[*self._batches, identity],
            _n_last_rows=sizes[1],
        )
        n_new = self.n_clusters_ - n_before
        log.info("Took in %d rows, %d new columns, %d new clusters", sizes[1], n_new_columns, n_new)
        return data

    def _usual_after(
        self, wide: Dataset, components: Array, features: Features, topics: Topics
    ) -> UsualCloseness:
        assert topics.components is not None
        sample, n_labelled = wide.take(spread_rows(wide.shape[0])), int((components >= 0).sum())
        return self._usual.joined(
            usual_closeness(sample, components, n_labelled, features, topics.components, None)
        )

    def _open_run(self, steps: list[Step], *purpose: object) -> AbstractContextManager[Run]:
        seed = int(fingerprint([self.seed_, *purpose]), 16)
        return open_run(make_plan(steps, None), None, lambda: self._record, False, seed)

    def _check_rows_of(self, cluster: int, rows: BlockMatrix) -> None:
        known = self._topics.sums(np.array([cluster])).sums
        totals = rows.profile.column_totals[None].astype(np.float32)
        if (unit_rows(known) @ unit_rows(totals).T).item() < _SAME_ROWS:
            raise InputError(
                f"The rows of X that stand where cluster {cluster}'s stood are not its rows. Give "
                "the corpus that the model was fitted on, in the same order."
            )

    def _dealt_columns(self, cluster: int, numbers: Array, sums: Array) -> Array:
        """Return the columns' labels, with the cluster's each in the part that uses it most."""
        used, labels = self._features.used, self.column_labels_.copy()
        terms = sums[:, : len(used)]
        shares = terms / np.maximum(terms.sum(axis=1, keepdims=True), 1e-30)
        own = np.flatnonzero(labels[used] == cluster)
        labels[used[own]] = numbers[shares[:, own].argmax(axis=0)]
        return labels
