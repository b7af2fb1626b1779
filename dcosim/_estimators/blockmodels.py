"""`SPLBM` and `PLBM`."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._blockmodel.em import (
    ALGORITHMS,
    Schedule,
    Seeds,
    Start,
    check_scale,
    em_step,
    run_em,
    sums_by_label,
)
from .._blockmodel.models import BlockModel, BlockUpdate, Diagonal, Full, State, labels_of
from .._blockmodel.scorer import Scorer, label_fitted
from .._blockmodel.seeds import embedding_seeds, random_seeds, seeding_step
from .._checks import check_choice, check_count, check_number
from .._corpus.coerce import as_dataset
from .._ingest.dataset import Dataset
from .._matrix.matrix import BlockMatrix
from .._matrix.row_values import stored_if_long
from .._matrix.selection import scores_of_sums
from .._results.clusters import Clusters
from .._runtime.run import Run
from .._storage.arrays import ChunkedArray
from .._types import Array, Location
from ..errors import InputError
from .base import Job
from .clusterer import Clusterer, check_cluster_count

_STARTERS = {"embedding": embedding_seeds, "random": random_seeds}


def _given_labels(init: Any, data: Dataset, n_clusters: int) -> Array:
    labels = np.asarray(init)
    if labels.shape != (data.shape[0],):
        raise InputError(
            f"init must be 'embedding', 'random', or a label for each of the {data.shape[0]:,} "
            f"rows, but it has shape {labels.shape}."
        )
    if labels.dtype.kind not in "iu" or labels.min() < -1 or labels.max() >= n_clusters:
        labels = pd.factorize(pd.Series(labels).mask(lambda given: given == -1), sort=True)[0]
    used = labels[data.matrix.profile.row_lengths > 0]
    if not 0 <= used.max() < n_clusters or labels.max() >= n_clusters:
        raise InputError(
            f"init has {labels.max() + 1} distinct labels; give from 1 to n_clusters={n_clusters}."
        )
    return labels.astype(np.int32)


def _describe_fit(start: Start) -> dict[str, Any]:
    return {
        "criterion_": start.merit[1],
        "criterion_history_": np.array(start.history),
        "n_iter_": len(start.history),
        "converged_": start.converged,
    }


class _BlockModelEstimator(Clusterer):
    n_clusters: int
    algorithm: str
    init: Any
    n_init: int
    max_iter: int
    tol: float
    equal_proportions: bool
    _scorer: Scorer

    def _model(self) -> BlockModel:
        raise NotImplementedError

    def predict(self, X: Any) -> Array:
        """The cluster of each new row, which may be raw text; -1 for one with no known entries."""
        return self._label(X)[0]

    def predict_proba(self, X: Any) -> Array:
        """Rows × clusters: the posterior probabilities. An empty row gets the proportions."""
        matrix = self._counts(X)
        return self._scorer.probabilities(matrix)

    def _label(self, X: Any) -> tuple[Array, Array]:
        matrix = self._counts(X)
        return self._scorer.label(matrix)

    def _counts(self, X: Any) -> BlockMatrix:
        data = self._align(X)
        data.require_counts(type(self).__name__)
        return data.matrix

    def _check(self) -> None:
        for name in ("n_clusters", "n_init", "max_iter"):
            check_count(name, getattr(self, name))
        check_choice("algorithm", self.algorithm, ALGORITHMS)
        check_number("tol", self.tol)
        if isinstance(self.init, str):
            check_choice("init", self.init, _STARTERS)
        if (count := getattr(self, "n_column_clusters", None)) is not None:
            check_count("n_column_clusters", count)

    def _job(self, X: Any, y: Any) -> Job:
        model, data = self._model(), as_dataset(X).needing_columns(type(self).__name__)
        data.require_counts(type(self).__name__)
        check_cluster_count("n_clusters", model.n_row_clusters, data, "rows")
        if getattr(self, "n_column_clusters", None) is not None:
            check_cluster_count("n_column_clusters", model.n_column_clusters, data, "columns")
        check_scale(data.matrix)
        schedule = Schedule(self.algorithm, self.max_iter, self.tol)
        labels, n_starts = None, self.n_init
        if not isinstance(self.init, str):
            labels = _given_labels(self.init, data, self.n_clusters)
            # From one labelling, only draws can make starts differ.
            n_starts = n_starts if schedule.last_draw else 1
        steps = [
            em_step(
                data.matrix, max(model.n_row_clusters, model.n_column_clusters), schedule, n_starts
            )
        ]
        if labels is None and self.init == "embedding":
            steps.insert(0, seeding_step(data.matrix, self.n_clusters))
        return Job(data, steps, partial(self._compute, data, model, schedule, n_starts, labels))

    def _compute(
        self, data: Dataset, model: BlockModel, schedule: Schedule, n_starts: int,
        given: Array | None, run: Run,
    ) -> dict[str, Any]:  # fmt: skip
        matrix = data.matrix

        def seeds() -> Seeds:
            if given is not None:
                return Seeds(matrix, [stored_if_long(given, run.work / "given")] * n_starts)
            return _STARTERS[self.init](matrix, self.n_clusters, n_starts, run.temporary("seeds"))

        df = ChunkedArray.of(run.work / "df", matrix.profile.df)
        update = BlockUpdate(model, bool(self.equal_proportions), df)
        fit = run_em(matrix, update, schedule, n_starts, seeds, run.temporary("em"))
        state = State.read(fit.checkpoint, model)
        found = label_fitted(
            fit.scorer, matrix, (run.results / "labels", run.results / "confidence")
        )
        scores = scores_of_sums(sums_by_label(matrix, found.labels, update))
        labels = found.labels, labels_of(state.columns)
        return _describe_fit(fit.start) | {
            "_clusters": Clusters.of(
                data, *labels, len(scores), found.confidence, given_scores=scores
            ),
            "column_proba_": state.columns.T.copy(),
            "gamma_": state.gamma.copy(),
            "row_proportions_": state.row_proportions.copy(),
            "column_proportions_": state.column_proportions.copy(),
            "refill_iterations_": np.array(fit.start.refills, np.int64),
            "_scorer": found.scorer,
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


class SPLBM(_BlockModelEstimator):
    """The Sparse Poisson Latent Block Model (Ailem, Role and Nadif, 2017).

    Row cluster k and column cluster k belong together. Each iteration is one pass over the
    rows, which all starts share. Values must be at least 0, and are used as they are, except
    that they are scaled up if the mean non-zero value is below 1.

    Parameters
    ----------
    n_clusters
        The number of clusters on each side.
    algorithm
        "soft" (variational EM), "hard" (classification EM), "stochastic", or "hybrid":
        stochastic for at most 70% of `max_iter`, then soft from the best state seen.
    init
        "embedding" (k-means on an embedding of a sample), "random", or a label for each row.
    n_init, max_iter, tol
        The number of starts; the most iterations; and the relative change of the criterion
        below which a start stops.
    equal_proportions
        Fix the clusters' proportions, instead of estimating them.
    store, overwrite, random_state
        Where to keep the run, so that it can be resumed and loaded; whether to replace another
        run there; and the seed.

    Attributes
    ----------
    row_labels_, column_labels_ : the clusters; -1 for a row or column with no entries.
    column_proba_ : columns × column clusters, the posterior probabilities.
    gamma_ : row clusters × column clusters, the blocks' rates.
    row_proportions_, column_proportions_ : π and ρ.
    criterion_, criterion_history_ : the best start's criterion, and its value by iteration.
    refill_iterations_ : the iterations, from 1, in which an empty cluster was refilled.
    n_iter_, converged_ : how the best start ended.
    """

    def __init__(
        self,
        n_clusters: int = 3,
        *,
        algorithm: str = "hybrid",
        init: Any = "embedding",
        n_init: int = 8,
        max_iter: int = 50,
        tol: float = 1e-6,
        equal_proportions: bool = False,
        store: Location | None = None,
        overwrite: bool = False,
        random_state: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.algorithm = algorithm
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.equal_proportions = equal_proportions
        self.store = store
        self.overwrite = overwrite
        self.random_state = random_state

    def _model(self) -> BlockModel:
        return Diagonal(self.n_clusters, self.n_clusters)


class PLBM(_BlockModelEstimator):
    """The Poisson Latent Block Model (Govaert and Nadif): every block has its own rate.

    `n_column_clusters` defaults to `n_clusters`. All else is as in `SPLBM`.
    """

    def __init__(
        self,
        n_clusters: int = 3,
        *,
        n_column_clusters: int | None = None,
        algorithm: str = "hybrid",
        init: Any = "embedding",
        n_init: int = 8,
        max_iter: int = 50,
        tol: float = 1e-6,
        equal_proportions: bool = False,
        store: Location | None = None,
        overwrite: bool = False,
        random_state: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_column_clusters = n_column_clusters
        self.algorithm = algorithm
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.equal_proportions = equal_proportions
        self.store = store
        self.overwrite = overwrite
        self.random_state = random_state

    def _model(self) -> BlockModel:
        return Full(self.n_clusters, self.n_column_clusters or self.n_clusters)
