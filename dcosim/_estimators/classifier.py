"""`XSimClassifier`."""

import logging
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from .._checks import check_choice, check_count, check_number
from .._corpus.coerce import as_dataset
from .._ingest.dataset import Dataset
from .._runtime.plan import check_result_fits
from .._runtime.run import Run
from .._storage.csr import StoredCSR
from .._types import Array, Location
from .._xsim.classify import Finish, Training, best_class, class_scores, neighbor_votes
from .._xsim.exchange import as_dask_array
from .._xsim.similarity import Similarity
from ..errors import InputError
from .base import Job
from .xsim import UsesXSim, XSim

if TYPE_CHECKING:
    import dask.array

log = logging.getLogger("dcosim")


def _encode(y: Any, data: Dataset) -> tuple[Array, Array]:
    """Return each row's class number, -1 where it has none; and the classes."""
    if y is None and data.labels is None:
        raise InputError(
            "XSimClassifier requires y to be passed, but the target y is None and X has no "
            "labels. Give y, or ingest with label=... (--label)."
        )
    labels = column_or_1d(data.labels if y is None else y, warn=True)
    if len(labels) != data.shape[0]:
        raise InputError(f"X has {data.shape[0]:,} rows but y has {len(labels):,} labels.")
    known = ~pd.isna(labels) if labels.dtype == object else np.ones(len(labels), bool)
    given = np.array(labels[known].tolist()) if y is None and not known.all() else labels[known]
    check_classification_targets(given)
    codes = np.full(len(labels), -1, np.int32)
    classes, codes[known] = np.unique(given, return_inverse=True)
    if len(classes) < 2:
        raise InputError(
            f"There is only one class, {classes.tolist()}. A classifier needs rows of two at least."
        )
    return codes, classes


class XSimClassifier(ClassifierMixin, UsesXSim):
    """Classification with χ-Sim (Hussain and Bisson, 2010): labels shape the term similarities.

    `fit(X)` without `y` uses the corpus's labels. Rows whose label is None are left out.

    Parameters
    ----------
    rule
        "nearest_class" compares a row with the sum of each class. With "knn", the `n_neighbors`
        nearest training rows vote, weighted by their scores.
    class_column_weight
        w: each class adds a column that holds this in its rows.
    between_class_weight
        λ: a factor on the similarity of rows of different classes. At 0, and with no pruning,
        those pairs are never computed.
    xsim
        An unfitted `XSim` that holds settings. The default is
        `XSim(n_iter=4, norm="l1", power=1, prune=0)`.
    store, overwrite, random_state
        As in `XSim`.

    Attributes
    ----------
    classes_ : the classes, sorted.
    column_similarity_ : the learnt C, as a dask array.
    """

    _DEFAULTS: ClassVar[dict[str, Any]] = {"n_iter": 4, "norm": "l1", "power": 1.0, "prune": 0.0}
    _REFUSED = ("row_prior", "column_prior", "value_similarity")
    classes_: Array
    _similarity: Similarity
    _classes: Array
    _profiles: Array | None
    _matrix: StoredCSR | None

    def __init__(
        self,
        *,
        rule: str = "nearest_class",
        class_column_weight: float = 2.0,
        between_class_weight: float = 0.0,
        n_neighbors: int = 3,
        xsim: XSim | None = None,
        store: Location | None = None,
        overwrite: bool = False,
        random_state: int | None = None,
    ) -> None:
        self.rule = rule
        self.class_column_weight = class_column_weight
        self.between_class_weight = between_class_weight
        self.n_neighbors = n_neighbors
        self.xsim = xsim
        self.store = store
        self.overwrite = overwrite
        self.random_state = random_state

    @property
    def column_similarity_(self) -> "dask.array.Array":
        check_is_fitted(self)
        return as_dask_array(self._similarity)[: self._columns.count, : self._columns.count]

    def decision_function(self, X: Any) -> Array:
        """Return rows × classes of scores; with two classes, the second's minus the first's."""
        data = self._align(X)
        size = 8 * data.shape[0] * len(self.classes_)
        check_result_fits("The table of scores", size, "give fewer rows at a time (select_rows)")
        scores = np.vstack(self._score_blocks(data, np.asarray))
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> Array:
        """Return the class of each row or text. With no evidence, it is the largest class."""
        return self._best(X)[0]

    def _best(self, X: Any) -> tuple[Array, Array]:
        data = self._align(X)
        finish = partial(best_class, int(np.bincount(self._classes).argmax()))
        classes, scores = zip(*self._score_blocks(data, finish), strict=True)
        return self.classes_[np.concatenate(classes)], np.concatenate(scores)

    def _score_blocks(self, data: Dataset, finish: Finish) -> list[Any]:
        if self._profiles is not None:
            return class_scores(data.matrix, self._profiles, finish)
        assert self._matrix is not None
        count = self._content["parameters"]["n_neighbors"]
        return neighbor_votes(
            data.matrix, self._matrix, self._classes, self._similarity, count, finish
        )

    def _check(self) -> None:
        check_choice("rule", self.rule, ("nearest_class", "knn"))
        check_count("n_neighbors", self.n_neighbors)
        check_number("class_column_weight", self.class_column_weight)
        check_number("between_class_weight", self.between_class_weight, most=1)
        super()._check()

    def _job(self, X: Any, y: Any) -> Job:
        data, holder = as_dataset(X).needing_columns(type(self).__name__), self._holder
        codes, classes = _encode(y, data)
        known = np.flatnonzero(codes >= 0)
        if unlabelled := len(codes) - len(known):
            log.info("Leaving out %d rows that have no label", unlabelled)
        rows = data.take(known) if unlabelled else data
        weights = float(self.class_column_weight), float(self.between_class_weight)
        training = Training(
            rows.matrix, codes[known], len(classes), holder._settings(rows), *weights
        )
        compute = partial(self._compute, training, classes)
        return Job(data, training.steps(), compute, more_input=[codes, classes])

    def _compute(self, training: Training, classes: Array, run: Run) -> dict[str, Any]:
        similarity, by_class = training.column_similarity(run), self.rule == "nearest_class"
        return {
            "classes_": classes,
            "_classes": training.classes,
            "_similarity": similarity,
            "_profiles": training.class_profiles(similarity) if by_class else None,
            "_matrix": None if by_class else training.matrix.write(run.results / "rows"),
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # It is made for many sparse columns; scikit-learn's checks have two dense ones.
        tags.classifier_tags.poor_score = True
        return tags
