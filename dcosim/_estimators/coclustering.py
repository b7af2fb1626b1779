"""`Coclustering`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._checks import check_count
from .._corpus.coerce import as_dataset, is_corpus
from .._corpus.columns import Columns
from .._corpus.corpus import Corpus, dataset_of
from .._corpus.ingest import ingest
from .._corpus.unknown import align_widely, unwanted_terms
from .._ingest.dataset import Dataset
from .._matrix.matrix import BlockMatrix
from .._matrix.row_values import sizes_of
from .._mixture.batches import BatchCodes
from .._mixture.features import Features
from .._mixture.fit import Fitting
from .._mixture.merging import levels_above
from .._mixture.novelty import REJECTED_FROM, closeness
from .._mixture.start import Starter
from .._mixture.topics import Model
from .._results.batches import Batches
from .._results.clusters import Clusters, Level
from .._results.history import batches_in
from .._runtime.run import Run
from .._types import Array, Location
from ..errors import InputError
from .base import Job, NewRows
from .changes import (
    Fitted,
    batches_of,
    known_shares,
    rows_of,
    spread_sample,
    usual_closeness,
    with_column_labels,
)
from .clusterer import Clusterer, check_cluster_count, clusters_of
from .corrections import dissolved, moved
from .given_rows import fitted_rows, more_input, spread_rows
from .hints import checked_hints, rows_of_hints
from .xsim import UsesXSim, XSim

log = logging.getLogger("dcosim")


class Coclustering(TransformerMixin, Clusterer, UsesXSim):
    """Topics from counts, at any size, with nothing to tune.

    It fits a mixture in which each cluster is a sum of rows: of their weighted terms, and of the
    corpus's vectors if it has any. A sample, embedded through χ-Sim, gives the start, and EM then
    learns from all the rows, in time linear in them. Row cluster k and column cluster k belong
    together. Broader groups of the clusters are kept as levels.

    Parameters
    ----------
    n_clusters
        A number, or "auto" for as many as the evidence bears: 1 if it bears none.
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
    row_labels_, column_labels_ : the clusters; -1 for a column with no entries, or a row that
        shares nothing with any cluster.
    n_clusters_ : the number of clusters.
    levels_ : the numbers of clusters and of the broader groups above them, finest first.
    cluster_count_scores_ : with "auto", a table of n_clusters and score; otherwise None.
    criterion_, criterion_history_, n_iter_ : the best held-out score, that of each sweep over all
        rows, and their number, before any births and merges.
    linkage_ : the tree of the clusters.
    last_update_ : after `partial_fit`, a table of cluster, title, before, added and is_new.
    """

    _USES_VECTORS = True
    _REFUSED = ("row_prior", "column_prior", "value_similarity")
    cluster_count_scores_: pd.DataFrame | None
    _model: Model
    _batches: Batches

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

    @property
    def n_clusters_(self) -> int:
        return len(clusters_of(self).numbers)

    def predict(self, X: Any, reject: bool = False, level: int = 0) -> Array:
        """Return the cluster of each new row of counts or raw text, or its group at a level.

        A row gets -1 if none of it is known, or if it is like rows that were set aside. With
        `reject`, so does one whose `novelty` is above 0.96.
        """
        groups = clusters_of(self).groups_at(level)
        found = self._label_misfits_apart(self._align_widely(X)) if reject else self._label(X)
        return groups[found[0]]

    def predict_proba(self, X: Any) -> Array:
        """Return rows × clusters, in the order of `cluster_table`.

        An unedited model of dcosim 0.1.0 gives them in the order of their numbers.
        """
        rows, clusters = self._rows(self._align(X)), self._clusters
        order = clusters.order if clusters.sums or clusters.history else clusters.numbers
        return self._model.probabilities(rows, clusters.homes, order)

    def novelty(self, X: Any) -> Array:
        """Return how badly each row fits every cluster, from 0 to 1.

        It is the share of the fitted rows that would fit better, were they new. So it is about
        even over rows like them, and near 1 for other subjects.
        """
        return self._novelty(self._align_widely(X))

    def mixtures(self, X: Any) -> Array:
        """Return rows × clusters: the share of each row that each cluster explains.

        The clusters are in the order of `cluster_table`. A row adds up to 1, or to 0 if nothing in
        it is known. `predict_proba` says how sure one subject is; this says how many there are.
        """
        blender = clusters_of(self).blender()
        return blender.shares(self._rows(self._align(X)))

    def merge(self, clusters: Any) -> Self:
        """Join clusters under the lowest number. Only a part with a third of the rows names it."""
        return self._change(_clusters=clusters_of(self).merged(clusters))

    def coarsen(self, n: int) -> Self:
        """Merge along the tree `linkage_` until `n` clusters are left."""
        return self._change(_clusters=clusters_of(self).coarsened(n))

    def set_aside(self, clusters: Any) -> Self:
        """Give -1 to the rows and columns of these clusters, and to new rows like them."""
        return self._change(_clusters=clusters_of(self).set_aside(clusters))

    def split(self, cluster: int, X: Any, n_clusters: int = 2) -> Self:
        """Divide a cluster. Its largest part keeps the number, and no other row changes.

        X is the fitted corpus; after `partial_fit`, a list of it and each batch.
        """
        [cluster] = clusters_of(self).checked([cluster])
        check_count("n_clusters", n_clusters, least=2)
        self._clusters.require_sums("split")
        data = fitted_rows(self, X)
        data.require_counts("Coclustering")
        settings = self._holder._settings(data)
        return self._become(self._fitted.split(cluster, data, int(n_clusters), settings))

    def move(self, moves: Mapping[Any, int], X: Any) -> Self:
        """Put rows in other clusters, as in `move({"T1042": 3}, corpus)`; -1 sets one aside.

        They stay there, and like rows are drawn after them. X is as for `split`.
        """
        rows = self._own_rows(X)
        return self._become(moved(self._fitted, moves, rows))

    def dissolve(self, cluster: Any, X: Any) -> Self:
        """Remove one cluster or more. Each row joins the best other one. X is as for `split`."""
        rows = self._own_rows(X)
        return self._become(dissolved(self._fitted, cluster, rows))

    def _own_rows(self, X: Any) -> BlockMatrix:
        clusters_of(self).require_sums("Moving rows")
        (data := fitted_rows(self, X)).require_counts("Coclustering")
        return self._fitted.own_rows(data)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Take in more rows, without the earlier ones. On an unfitted model this is `fit`.

        Earlier rows keep their clusters, and clusters their numbers and titles. New terms join
        the columns, and new subjects get new clusters; `last_update_` says what changed. A row
        that the model has already, by its id and its content, counts once, and gives its kept
        fields their later values. The store changes only on `save`.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X)
        wide = self._align_widely(X, "partial_fit")
        wide.require_counts("Coclustering")
        state, added = self._fitted.updated(wide, self._holder._settings(wide))
        if added is not None and self._unsaved is not None:
            # The user's own store may be gone or overwritten by the time of the save.
            own = dataset_of(ingest(Corpus(added))) if is_corpus(X) else added
            self._unsaved = self._unsaved | {batches_in(state.clusters.history)[-1]: own}
        return self._become(state)

    @property
    def last_update_(self) -> pd.DataFrame:
        """What the last batch did, new clusters first: cluster, title, before, added, is_new."""
        if (n_rows := self._batches.n_last_rows) is None:
            raise AttributeError("There is no last_update_ until partial_fit has added a batch.")
        clusters = self._clusters
        latest = clusters.row_labels[clusters.shape[0] - n_rows :]
        added = sizes_of(latest, clusters.n_numbers)[clusters.order]
        columns = {"title": clusters.titles, "before": clusters.sizes - added, "added": added}
        table = pd.DataFrame(columns).rename_axis("cluster").reset_index()
        table["is_new"] = table["before"] == 0
        return table.sort_values(["is_new", "added"], ascending=False, ignore_index=True)

    def transform(self, X: Any) -> Array:
        """Place rows in the space that was clustered, at unit length.

        Terms give four dimensions a cluster, up to 512, and vectors up to 128 more.
        """
        rows, model = self._rows(self._align(X)), self._model
        return model.axes.transform(rows, model.features.n_terms, model.dimensions)

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """`fit`, then `transform`, reading X once."""
        data = as_dataset(X)
        return self.fit(data).transform(data)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self)
        width = self._model.axes.width(self._model.dimensions)
        return np.array([f"coclustering{n}" for n in range(width)], dtype=object)

    @property
    def _fitted(self) -> Fitted:
        return Fitted(self._columns, self._model, self._clusters, self._batches, self.seed_)

    def _become(self, state: Fitted) -> Self:
        values = {"_columns": state.columns, "_model": state.model, "_batches": state.batches}
        return self._change(_clusters=state.clusters, **values)

    def _rows(self, data: Dataset) -> BlockMatrix:
        data.require_counts("Coclustering")
        return rows_of(data, self._model, self._clusters)[0]

    def _label(self, X: Any) -> tuple[Array, Array]:
        rows = self._rows(self._align(X))
        return self._model.label(rows, self._clusters.homes)

    def _align_widely(self, X: Any, user: str = "novelty") -> Dataset:
        clusters_of(self).require_sums(user)
        new = X if isinstance(X, NewRows) else NewRows(X, is_raw=False)
        return align_widely(self._columns, new.source, type(self).__name__, new.options, new.is_raw)

    def _novelty(self, wide: Dataset) -> Array:
        clusters, model = self._clusters, self._model
        assert model.usual is not None
        sums = clusters.require_sums("novelty").take(np.flatnonzero(clusters.homes >= 0))
        known = known_shares(model.features, wide)
        return model.usual.novelty(closeness(self._rows(wide), known, sums))

    def _label_misfits_apart(self, wide: Dataset) -> tuple[Array, Array, Array]:
        """Return the labels with -1 for misfits, their confidence, and the novelty."""
        labels, confidence = self._model.label(self._rows(wide), self._clusters.homes)
        fits = (novelty := self._novelty(wide)) <= REJECTED_FROM
        return np.where(fits, labels, np.int32(-1)), confidence * fits, novelty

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
        data.require_counts("Coclustering")
        count = None if self.n_clusters == "auto" else int(self.n_clusters)
        hints = checked_hints(self.hints)
        least = count or max(len(hints), 1)
        if data.vectors is None:
            check_cluster_count("n_clusters", least, data, "rows")
        batches = batches_of(data)
        features = Features.of(data.matrix, data.vectors, spread_rows(data.shape[0]), bool(batches))
        rows = features.rows(data.matrix, data.vectors)
        if batches is not None:
            batches.check_width(rows.shape[1])
        if data.vectors is not None:
            check_cluster_count("n_clusters", least, replace(data, matrix=rows), "rows")
        settings, hinted = self._holder._settings(data), rows_of_hints(hints, data, features)
        fitting = Fitting(Starter(rows, features.n_terms, settings), hinted)
        compute = partial(_compute, fitting, features, data, batches, count, list(hints))
        vectors, steps = data.vectors, fitting.steps(count)
        return Job(data, steps, compute, (), more_input(data), vectors and vectors.rows)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _compute(
    fitting: Fitting,
    features: Features,
    data: Dataset,
    batches: BatchCodes | None,
    count: int | None,
    titles: list[str],
    run: Run,
) -> dict[str, Any]:
    effects = None
    if batches is not None:
        fitting, effects = fitting.without_batches(batches, count, run)
    clustering = fitting.cluster(count, run)
    found, axes = clustering.found, clustering.axes
    columns, sums = Columns.of(data), found.sums
    _say_count(count, sums.sizes)
    sample, df = spread_sample(columns, data), data.matrix.profile.df[features.used]
    clusters = replace(
        Clusters.of(data, found.labels, np.zeros(0), len(sums), found.confidence),
        sums=sums,
        terms=features.used,
        named=dict(zip(clustering.hinted.tolist(), titles, strict=True)),
        levels=tuple(map(Level, levels_above(axes.place(sums), sums.sizes))),
    )
    model = Model(features, found.rule, (), axes, 2 * len(sums), None, effects)
    usual = usual_closeness(sample, found.labels, int(sums.sizes.sum()), model, clusters, df)
    return {
        "criterion_": float(clustering.criteria.max(initial=0)),
        "criterion_history_": clustering.criteria,
        "n_iter_": len(clustering.criteria),
        "cluster_count_scores_": clustering.count_scores,
        "_clusters": with_column_labels(clusters, data.shape[1]),
        "_model": replace(model, usual=usual),
        "_batches": Batches.of(data, unwanted_terms(columns, sample), run.results / "digests"),
    }


def _say_count(asked: int | None, sizes: Array) -> None:
    if asked is None and len(sizes) == 1:
        log.warning(
            "The rows show no clusters beyond chance, so all are in one. More rows or an encoder "
            "may show some; n_clusters (-k) divides them all the same"
        )
    elif asked is None:
        log.info("Chose %d clusters", len(sizes))
    elif (used := np.count_nonzero(sizes)) < asked:
        log.warning("Only %d clusters are in use: the rows are too alike for %d", used, asked)
