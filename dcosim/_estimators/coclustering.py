"""`Coclustering`."""

import logging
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
from .._matrix.selection import sum_by_class
from .._matrix.steps import Weighting
from .._recipe.recipe import Recipe
from .._recipe.space import JoinedAxes
from .._runtime.run import Run
from .._types import Array, Location
from ..errors import InputError
from .base import Job
from .blockmodels import describe_fit
from .clusters import Clusterer, check_cluster_count
from .xsim import UsesXSim, XSim

log = logging.getLogger("dcosim")


class Coclustering(TransformerMixin, Clusterer, UsesXSim):
    """Topics from counts, at any size, with nothing to tune.

    It weights the counts, learns χ-Sim term similarities and an embedding from a sample, lets
    the clusterings that SPLBM rates best vote, and refines the result by EM over all rows.
    Time is linear in the rows. Row cluster k and column cluster k belong together.

    Parameters
    ----------
    n_clusters
        A number, or "auto" to choose one from 2 to 60 on a sample.
    xsim
        An unfitted `XSim` that holds the settings of the term similarities; by default `XSim()`.
    store, overwrite, random_state
        Where to keep the run, so that it can be resumed and loaded; whether to replace another
        run there; and the seed.

    Attributes
    ----------
    row_labels_, column_labels_ : the clusters; -1 for a row or column with no entries.
    n_clusters_ : the number of clusters.
    cluster_count_scores_ : with "auto", a table of n_clusters and score; otherwise None.
    criterion_, criterion_history_, n_iter_ : of the closing EM.
    """

    _REFUSED = ("row_prior", "column_prior", "value_similarity")
    n_clusters_: int
    cluster_count_scores_: pd.DataFrame | None
    _weighting: Weighting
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
        """The cluster of each new row of counts or raw text; -1 for one with no known terms."""
        return self._label(X)[0]

    def predict_proba(self, X: Any) -> Array:
        """Rows × clusters. A row's largest probability is its confidence."""
        matrix = self._weighted(X)
        return self._scorer.probabilities(matrix)

    def transform(self, X: Any) -> Array:
        """Place rows in the space that was clustered: four dimensions a cluster, at unit length."""
        matrix = self._weighted(X)
        return self._axes.transform(matrix)

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """`fit`, then `transform`, reading X once."""
        data = as_dataset(X)
        return self.fit(data).transform(data)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self)
        return np.array([f"coclustering{n}" for n in range(4 * self.n_clusters_)], dtype=object)

    def _label(self, X: Any) -> tuple[Array, Array]:
        matrix = self._weighted(X)
        return self._scorer.label(matrix)

    def _weighted(self, X: Any) -> BlockMatrix:
        data = self._align(X)
        data.refuse_negatives("Coclustering")
        return data.matrix.through(self._weighting)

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
        check_cluster_count("n_clusters", count or 1, data, "rows")
        recipe = Recipe(data.matrix, self._holder._settings(data))
        return Job(data, recipe.steps(count), partial(_compute, recipe, count))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _compute(recipe: Recipe, count: int | None, run: Run) -> dict[str, Any]:
    scores = None
    if count is None:
        scores = recipe.score_counts(run)
        count = int(scores["n_clusters"][scores["score"].idxmax()])
        log.info("Chose %d clusters", count)
    fit, axes = recipe.cluster(count, run)
    scorer, labels, confidence = fit.scorer.label_using_all(recipe.weighted)
    sums = sum_by_class(recipe.weighted, labels, count).toarray()
    found = describe_fit(fit)
    del found["converged_"]
    return found | {
        "n_clusters_": count,
        "cluster_count_scores_": scores,
        "row_labels_": labels,
        "column_labels_": labels_of(
            fit_columns(sums, Diagonal(count, count), run.random("columns"))
        ),
        "_confidence": confidence,
        "_column_scores": scores_of_sums(sums),
        "_weighting": recipe.weighting,
        "_scorer": scorer,
        "_axes": axes,
    }
