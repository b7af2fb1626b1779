"""A fitted `Coclustering`: how it labels new rows, and the edits of its clusters."""

import logging
from itertools import compress
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._checks import check_count
from .._corpus.unknown import align_widely
from .._ingest.dataset import Dataset
from .._matrix.matrix import BlockMatrix
from .._matrix.selection import scores_of_sums
from .._recipe.features import Features
from .._recipe.misfits import centre_of, likeness_of
from .._recipe.novelty import REJECTED_FROM, UsualCloseness, closeness
from .._recipe.topics import ASIDE, Topics
from .._storage.record import Record
from .._types import Array
from .._xsim.exchange import cut_tree
from ..errors import InputError
from .batches import known_shares
from .cluster_tables import SpreadTable
from .clusters import Clusterer

log = logging.getLogger("dcosim")


def describe_topics(topics: Topics, features: Features, width: int) -> dict[str, Any]:
    """Return the fitted attributes that follow from the clusters' sums, over so many columns."""
    scores = np.zeros((topics.n_numbers, features.n_terms), np.float32)
    scores[topics.live] = scores_of_sums(topics.sums(topics.live).sums[:, : features.n_terms])
    table = scores if features.columns is None else SpreadTable(scores, features.columns, width)
    return {"_topics": topics, "n_clusters_": len(topics.live), "_column_scores": table}


class TopicModel(Clusterer):
    n_clusters_: int
    _topics: Topics
    _features: Features
    _usual: UsualCloseness

    def predict(self, X: Any, reject: bool = False) -> Array:
        """Return the cluster of each new row of counts or raw text.

        A row gets -1 if none of it is known, or if it is like rows that were set aside. With
        `reject`, so does one whose `novelty` is above 0.96.
        """
        return self._label_misfits_apart(self._align_widely(X))[0] if reject else self._label(X)[0]

    def novelty(self, X: Any) -> Array:
        """Return how badly each row fits every cluster, from 0 to 1.

        It is the share of the fitted rows that would fit better, were they new. So it is about
        even over rows like them, and near 1 for other subjects.
        """
        return self._novelty(self._align_widely(X))

    def predict_proba(self, X: Any) -> Array:
        """Return rows × clusters, in the order of `cluster_table`.

        An unedited model of dcosim 0.1.0 gives them in the order of their numbers.
        """
        rows = self._rows(self._align(X))
        is_old = self._topics.components is None and not self._history
        return self._topics.probabilities(rows, self._live() if is_old else self._in_order())

    def merge(self, clusters: Any) -> Self:
        """Join clusters under the lowest number, and the given title of the lowest with one."""
        clusters = sorted(set(self._checked(clusters)))
        if len(clusters) < 2:
            raise InputError(f"merge needs two clusters or more, as in [3, 7], not {clusters}.")
        self._require_sums("merge")
        return self._move(f"merge {clusters}", dict.fromkeys(clusters, clusters[0]))

    def coarsen(self, n: int) -> Self:
        """Merge along the tree `linkage_` until `n` clusters are left."""
        check_count("n", n)
        clusters = self._in_order()
        if n > len(clusters):
            raise InputError(f"There are only {len(clusters)} clusters, so {n} cannot be left.")
        self._require_sums("coarsen")
        groups = cut_tree(self.linkage_, np.arange(len(clusters)), len(clusters), n)
        lowest = [int(clusters[groups == group].min()) for group in groups]
        is_merged = np.bincount(groups)[groups] > 1
        moves = zip(clusters[is_merged].tolist(), compress(lowest, is_merged), strict=True)
        return self._move(f"coarsen to {n}", dict(moves))

    def set_aside(self, clusters: Any) -> Self:
        """Give -1 to the rows and columns of these clusters, and to new rows like them."""
        clusters = sorted(set(self._checked(clusters)))
        if self._sizes().drop(clusters).sum() == 0:
            raise InputError("That would set all the rows aside. Leave at least one cluster.")
        return self._move(f"set aside {clusters}", dict.fromkeys(clusters, ASIDE))

    def _move(self, what: str, moves: dict[int, int]) -> Self:
        targets = np.arange(self._topics.n_numbers, dtype=np.int32)
        targets[list(moves)] = list(moves.values())
        topics, homes = self._topics.moved(targets), np.append(targets, np.int32(ASIDE))
        labels, titles = homes[self.row_labels_], {}
        for cluster in sorted(self._titles, reverse=True):
            titles[int(homes[cluster])] = self._titles[cluster]
        titles.pop(ASIDE, None)
        for cluster, title in self._titles.items():
            if titles.get(int(homes[cluster]), title) != title:
                log.warning("%r is now a part of %r", title, titles[int(homes[cluster])])
        return self._change(
            what,
            **self._described(topics),
            row_labels_=labels,
            column_labels_=homes[self.column_labels_],
            _confidence=self._confidence * (labels >= 0),
            _titles=titles,
            _settled_titles=self._titles_but(list(moves)),
        )

    def _described(self, topics: Topics) -> dict[str, Any]:
        if topics.components is not None:
            return describe_topics(topics, self._features, self.n_features_in_)
        is_live = np.isin(np.arange(topics.n_numbers), topics.live)
        scores = self._column_scores * is_live[:, None]
        return {"_topics": topics, "n_clusters_": len(topics.live), "_column_scores": scores}

    def _require_sums(self, user: str) -> None:
        if self._topics.components is None:
            raise InputError(
                f"{user} needs the clusters' sums, which dcosim 0.1.0 did not store. Fit the model "
                "again. As it is, its clusters can be renamed and set aside."
            )

    def _adopt(self, content: dict[str, Any], record: Record) -> None:
        if "_scorer" in (fitted := dict(content["fitted"])):  # as 0.1.0 stored it
            fitted["_topics"] = Topics.of(fitted.pop("_scorer"), None)
            fitted["_features"] = Features(fitted.pop("_weighting"))
            content = content | {"fitted": fitted}
        super()._adopt(content, record)

    def _live(self) -> Array:
        return self._topics.live

    def _compare_clusters(self, clusters: Array) -> Array:
        if self._topics.components is None:
            return super()._compare_clusters(clusters)
        sums = self._topics.sums(clusters)
        return likeness_of(sums, centre_of(sums))

    def _label(self, X: Any) -> tuple[Array, Array]:
        rows = self._rows(self._align(X))
        return self._topics.label(rows)

    def _align_widely(
        self, X: Any, options: dict[str, Any] | None = None, is_raw: bool = False,
        user: str = "novelty",
    ) -> Dataset:  # fmt: skip
        check_is_fitted(self)
        self._require_sums(user)
        return align_widely(self._columns, X, type(self).__name__, options, is_raw)

    def _novelty(self, wide: Dataset) -> Array:
        topics, features = self._topics, self._features
        assert topics.components is not None
        sums, known = topics.components.sums[topics.homes >= 0], known_shares(features, wide)
        return self._usual.novelty(closeness(self._rows(wide), known, sums, features.n_terms))

    def _label_misfits_apart(self, wide: Dataset) -> tuple[Array, Array, Array]:
        """Return the labels with -1 for misfits, their confidence, and the novelty."""
        (labels, confidence), novelty = self._topics.label(self._rows(wide)), self._novelty(wide)
        fits = novelty <= REJECTED_FROM
        return np.where(fits, labels, np.int32(-1)), confidence * fits, novelty

    def _rows(self, data: Dataset) -> BlockMatrix:
        data.refuse_negatives("Coclustering")
        return self._features.rows(data.matrix, data.vectors)
