"""`Coclustering`."""

import logging
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._blockmodel.columns import fit_columns, labels_of
from .._blockmodel.models import Diagonal
from .._blockmodel.scorer import Scorer
from .._checks import check_count
from .._corpus.coerce import as_dataset
from .._matrix.contrast import scores_of_sums
from .._matrix.matrix import BlockMatrix
from .._matrix.steps import Weighting
from .._recipe.count import best_count
from .._recipe.features import Features
from .._recipe.recipe import Recipe
from .._recipe.rule import ClusterSums
from .._recipe.space import JoinedAxes
from .._runtime.run import Run
from .._types import Array, Location
from ..errors import InputError
from .base import Job
from .blockmodels import describe_fit
from .clusters import Clusterer, SpreadTable, check_cluster_count
from .xsim import UsesXSim, XSim

log = logging.getLogger("dcosim")


class Coclustering(TransformerMixin, Clusterer, UsesXSim):
    """Topics from counts, at any size, with nothing to tune.

    It embeds a sample by its weighted counts, χ-Sim's term similarities and the corpus's vectors
    if it has any, and links each row to its nearest. The best of many clusterings is refined by
    EM over all rows, and the rows that fit worst are searched for small clusters. Time is linear
    in the rows. Row cluster k and column cluster k belong together.

    Parameters
    ----------
    n_clusters
        A number, or "auto" to choose one, from 2 to a fifth of the rows.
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
    """

    _USES_VECTORS = True
    _REFUSED = ("row_prior", "column_prior", "value_similarity")
    n_clusters_: int
    cluster_count_scores_: pd.DataFrame | None
    #: A model stored by 0.1.0 has `_weighting` in place of `_features`, and no `_clusters`.
    _features: Features | None = None
    _weighting: Weighting
    _clusters: ClusterSums
    _scorer: Scorer
    _axes: JoinedAxes

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        xsim: XSim | None = None,
        store: Location | None = None,
        overwrite: bool = False,
        random_state: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.xsim = xsim
        self.store = store
        self.overwrite = overwrite
        self.random_state = random_state

    def predict(self, X: Any) -> Array:
        """Return the cluster of each new row of counts or raw text; -1 if none of it is known."""
        return self._label(X)[0]

    def predict_proba(self, X: Any) -> Array:
        """Return rows × clusters. A row's largest probability is its confidence."""
        rows = self._rows(X)
        return self._scorer.probabilities(rows)

    def transform(self, X: Any) -> Array:
        """Place rows in the space that was clustered, at unit length.

        Terms give four dimensions a cluster, up to 512, and vectors up to 128 more.
        """
        rows = self._rows(X)
        return self._axes.transform(rows, 2 * self.n_clusters_)

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """`fit`, then `transform`, reading X once."""
        data = as_dataset(X)
        return self.fit(data).transform(data)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self)
        width = self._axes.width(2 * self.n_clusters_)
        return np.array([f"coclustering{n}" for n in range(width)], dtype=object)

    def _label(self, X: Any) -> tuple[Array, Array]:
        rows = self._rows(X)
        return self._scorer.label(rows)

    def _rows(self, X: Any) -> BlockMatrix:
        data = self._align(X)
        data.refuse_negatives("Coclustering")
        return (self._features or Features(self._weighting)).rows(data.matrix, data.vectors)

    def _check(self) -> None:
        if not isinstance(self.n_clusters, str) or self.n_clusters != "auto":
            check_count("n_clusters, unless it is 'auto',", self.n_clusters)
        super()._check()
        if self._holder.n_iter < 2:
            raise InputError("Coclustering needs xsim with n_iter of 2 or more, to relate terms.")

    def _job(self, X: Any, y: Any) -> Job:
        data = as_dataset(X)
        data.refuse_negatives("Coclustering")
        count = None if self.n_clusters == "auto" else int(self.n_clusters)
        if data.vectors is None or not data.matrix.nnz:
            check_cluster_count("n_clusters", count or 1, data, "rows")
        features = Features.of(data.matrix, data.vectors)
        rows = features.rows(data.matrix, data.vectors)
        if data.vectors is not None:
            check_cluster_count("n_clusters", count or 1, replace(data, matrix=rows), "rows")
        recipe = Recipe(rows, features.n_terms, self._holder._settings(data))
        compute = partial(_compute, recipe, features, data.shape[1], count)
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


def _describe_columns(terms: Array, used: Array | None, width: int, run: Run) -> dict[str, Any]:
    """Return the columns' labels and scores, from the clusters' sums of the columns in use."""
    labels = labels_of(fit_columns(terms, Diagonal(len(terms), len(terms)), run.random("columns")))
    if used is None:
        return {"column_labels_": labels, "_column_scores": scores_of_sums(terms)}
    spread = np.full(width, -1, np.int32)
    spread[used] = labels
    return {
        "column_labels_": spread,
        "_column_scores": SpreadTable(scores_of_sums(terms), used, width),
    }


def _compute(
    recipe: Recipe, features: Features, width: int, count: int | None, run: Run
) -> dict[str, Any]:
    scores = recipe.score_counts(run) if count is None else None
    found = recipe.cluster(count or best_count(scores), count is not None, run)
    if count is None:
        log.info("Chose %d clusters", len(found.clusters.sizes))
    history = describe_fit(found.fit)
    del history["converged_"]
    terms = found.clusters.sums[:, : features.n_terms]
    return {
        **history,
        **_describe_columns(terms, features.columns, width, run),
        "n_clusters_": len(terms),
        "cluster_count_scores_": scores,
        "row_labels_": found.labels,
        "_confidence": found.confidence,
        "_features": features,
        "_axes": found.axes,
        "_clusters": found.clusters,
        "_scorer": found.scorer,
    }
