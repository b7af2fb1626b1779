"""`Coclustering`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._checks import check_count
from .._corpus.coerce import as_dataset
from .._corpus.columns import Columns
from .._corpus.unknown import unwanted_terms
from .._ingest.dataset import Dataset
from .._recipe.features import Features
from .._recipe.recipe import Recipe
from .._recipe.topics import Topics
from .._runtime.run import Run
from .._types import Array, Location
from ..errors import InputError
from .base import Job
from .batches import counts_digest, spread_sample, usual_closeness
from .blockmodels import describe_fit
from .clusters import check_cluster_count
from .growing import GrowingModel, label_columns
from .hints import checked_hints, rows_of_hints
from .topic_model import describe_topics
from .xsim import XSim

log = logging.getLogger("dcosim")


class Coclustering(TransformerMixin, GrowingModel):
    """Topics from counts, at any size, with nothing to tune.

    It embeds a sample by its weighted counts, χ-Sim's term similarities and the corpus's vectors
    if it has any, and links each row to its nearest. The best of many clusterings is refined by
    EM over all rows, and the rows that fit worst are searched for small clusters. Time is linear
    in the rows. Row cluster k and column cluster k belong together.

    Parameters
    ----------
    n_clusters
        A number, or "auto" to choose one, from 2 to a fifth of the rows.
    hints
        Subjects that are known to exist, as {title: [terms or example texts]}. Each gets a
        cluster with that title.
    xsim
        An unfitted `XSim` that holds the settings of the term similarities; by default `XSim()`.
    store, overwrite, random_state
        Where to keep the run, so that it can be resumed and loaded; whether to replace another
        run there; and the seed.

    Attributes
    ----------
    row_labels_, column_labels_ : the clusters; -1 for a column with no entries, or a row with
        neither entries nor a vector.
    n_clusters_ : the number of clusters.
    cluster_count_scores_ : with "auto", a table of n_clusters and score; otherwise None.
    criterion_, criterion_history_, n_iter_ : of the closing EM.
    linkage_ : the tree of the clusters.
    last_update_ : after `partial_fit`, a table of cluster, title, before, added and is_new.
    """

    _USES_VECTORS = True
    _REFUSED = ("row_prior", "column_prior", "value_similarity")
    cluster_count_scores_: pd.DataFrame | None

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        hints: Mapping[str, Sequence[str]] | None = None,
        xsim: XSim | None = None,
        store: Location | None = None,
        overwrite: bool = False,
        random_state: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.hints = hints
        self.xsim = xsim
        self.store = store
        self.overwrite = overwrite
        self.random_state = random_state

    def transform(self, X: Any) -> Array:
        """Place rows in the space that was clustered, at unit length.

        Terms give four dimensions a cluster, up to 512, and vectors up to 128 more.
        """
        rows = self._rows(self._align(X))
        return self._axes.transform(rows, self._dimensions)

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """`fit`, then `transform`, reading X once."""
        data = as_dataset(X)
        return self.fit(data).transform(data)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self)
        width = self._axes.width(self._dimensions)
        return np.array([f"coclustering{n}" for n in range(width)], dtype=object)

    @property
    def _dimensions(self) -> int:
        """The width of each view of the terms. It follows the fit, so that edits leave it alone."""
        return 2 * vars(self).get("_n_fitted_clusters", self._topics.n_numbers)

    def _plain_parameters(self, data: Dataset, seed: int) -> dict[str, Any]:
        return super()._plain_parameters(data, seed) | {"hints": checked_hints(self.hints) or None}

    def _check(self) -> None:
        if not isinstance(self.n_clusters, str) or self.n_clusters != "auto":
            check_count("n_clusters, unless it is 'auto',", self.n_clusters)
        n_hints = len(checked_hints(self.hints))
        if self.n_clusters != "auto" and n_hints > int(self.n_clusters):
            raise InputError(
                f"Each of the {n_hints} hints gets a cluster, but n_clusters={self.n_clusters}. "
                "Ask for more clusters, or for 'auto'."
            )
        super()._check()
        if self._holder.n_iter < 2:
            raise InputError("Coclustering needs xsim with n_iter of 2 or more, to relate terms.")

    def _job(self, X: Any, y: Any) -> Job:
        data = as_dataset(X)
        data.refuse_negatives("Coclustering")
        count = None if self.n_clusters == "auto" else int(self.n_clusters)
        hints = checked_hints(self.hints)
        least = count or max(len(hints), 1)
        if data.vectors is None or not data.matrix.nnz:
            check_cluster_count("n_clusters", least, data, "rows")
        features = Features.of(data.matrix, data.vectors)
        rows = features.rows(data.matrix, data.vectors)
        if data.vectors is not None:
            check_cluster_count("n_clusters", least, replace(data, matrix=rows), "rows")
        settings, hinted = self._holder._settings(data), rows_of_hints(hints, data, features)
        recipe = Recipe(rows, features.n_terms, settings, hinted)
        compute = partial(_compute, recipe, features, data, count, list(hints))
        vectors = data.vectors
        return Job(
            data,
            recipe.steps(count),
            compute,
            (),
            vectors and vectors.fingerprint,
            vectors and vectors.rows,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _compute(
    recipe: Recipe,
    features: Features,
    data: Dataset,
    count: int | None,
    titles: list[str],
    run: Run,
) -> dict[str, Any]:
    found = recipe.cluster(count, run)
    if count is None:
        log.info("Chose %d clusters", len(found.clusters.sizes))
    history = describe_fit(found.fit)
    del history["converged_"]
    topics, columns = Topics.of(found.scorer, found.clusters), Columns.of(data)
    sample = spread_sample(columns, data)
    df, n_labelled = data.matrix.profile.df[features.used], int(found.clusters.sizes.sum())
    return {
        **history,
        **describe_topics(topics, features, data.shape[1]),
        "cluster_count_scores_": found.count_scores,
        "row_labels_": found.labels,
        "column_labels_": label_columns(topics, features, data.shape[1], run),
        "_confidence": found.confidence,
        "_titles": dict(zip(found.hinted.tolist(), titles, strict=True)),
        "_features": features,
        "_axes": found.axes,
        "_n_fitted_clusters": topics.n_numbers,
        "_usual": usual_closeness(sample, found.labels, n_labelled, features, found.clusters, df),
        "_unwanted": unwanted_terms(columns, sample),
        "_batches": [counts_digest(data, data.shape[1])],
        "_n_fitted_columns": data.shape[1],
    }
