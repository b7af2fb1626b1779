"""`XSimCoclustering`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._checks import check_choice, check_count
from .._corpus.coerce import as_dataset
from .._ingest.dataset import Dataset
from .._matrix.matrix import BlockMatrix
from .._matrix.selection import column_scores
from .._results.clusters import Clusters
from .._runtime.plan import Step
from .._runtime.run import Run
from .._types import Array, Location
from .._xsim.embed import cluster_embedding, embedding_step
from .._xsim.exchange import cut_tree, ward_linkage, ward_step
from .._xsim.learn import Results, Settings, learn
from .._xsim.operands import COLUMNS, ROWS
from ..errors import InputError
from .base import Job
from .clusterer import Clusterer, check_cluster_count
from .xsim import UsesXSim, XSim


class SimilarityClusterer(Clusterer, UsesXSim):
    """What the estimators that cluster both R and C share."""

    _TAKES_TOP_K = True

    n_clusters: int
    n_column_clusters: int | None
    _results: Results

    @property
    def xsim_(self) -> XSim:
        """The fitted `XSim` whose similarities were clustered."""
        check_is_fitted(self)
        if "xsim" not in self._derived:
            given = self._content["parameters"]["xsim"] or self._DEFAULTS
            fitted = self._derived["xsim"] = XSim(**given)
            parameters = {
                k: v for k, v in fitted.get_params().items() if k not in ("store", "overwrite")
            }
            shared = ("_n_rows", "_row_names", "_columns", "seed_", "_results")
            content = {"parameters": parameters, "fitted": {k: getattr(self, k) for k in shared}}
            fitted._adopt(content, replace(self._record, kind="XSim"))
        return self._derived["xsim"]

    def _check(self) -> None:
        super()._check()
        check_count("n_clusters", self.n_clusters)
        if self.n_column_clusters is not None:
            check_count("n_column_clusters", self.n_column_clusters)
        if self._holder.sides != "both":
            raise InputError(f"{type(self).__name__} needs xsim with sides='both'.")

    def _counts(self, data: Dataset) -> tuple[int, int]:
        check_cluster_count("n_clusters", self.n_clusters, data, "rows")
        columns = self.n_column_clusters or min(
            self.n_clusters, data.matrix.profile.n_filled_columns
        )
        check_cluster_count("n_column_clusters", columns, data, "columns")
        return self.n_clusters, columns


def ward_steps(matrix: BlockMatrix, kept: int, advice: str) -> list[Step]:
    profile = matrix.profile
    steps = [
        ward_step(profile.n_filled_rows, ROWS, advice),
        ward_step(profile.n_filled_columns, COLUMNS, "keep fewer columns with select_columns"),
    ]
    return [replace(step, stored=kept) for step in steps]


def cluster_by_ward(
    matrix: BlockMatrix, results: Results, counts: tuple[int, int], run: Run
) -> tuple[Sequence[Array], dict[str, Array]]:
    """Return the labels of the rows and of the columns, and their trees as fitted attributes."""
    labels, trees, lengths = [], {}, (matrix.profile.row_lengths, matrix.profile.df)
    for side, own, count in zip((ROWS, COLUMNS), lengths, counts, strict=True):
        present = np.flatnonzero(own)
        tree = run.once(f"ward-{side}", partial(ward_linkage, results.similarities[side], present))
        trees[f"{side[:-1]}_linkage_"] = tree
        labels.append(cut_tree(tree, present, len(own), count))
    return labels, trees


class XSimCoclustering(SimilarityClusterer):
    """The χ-Sim papers' co-clustering: learn R and C, then cluster each.

    Parameters
    ----------
    n_clusters, n_column_clusters
        The numbers of row and of column clusters; the second defaults to the first.
    xsim
        An unfitted `XSim` that holds settings. The default is the 2010 setting, `XSim(n_iter=4)`.
    method
        "ward", whose memory is quadratic; or "kmeans" on the embedding, in two dimensions for
        each row cluster.
    store, overwrite, random_state
        As in `XSim`.

    Attributes
    ----------
    row_labels_, column_labels_ : the clusters; -1 for a row or column with no entries.
    xsim_ : the fitted `XSim`.
    row_linkage_, column_linkage_ : with Ward, SciPy's trees over the items that have entries.
    """

    _DEFAULTS: ClassVar[dict[str, Any]] = {"n_iter": 4}

    def __init__(
        self,
        n_clusters: int = 3,
        *,
        n_column_clusters: int | None = None,
        xsim: XSim | None = None,
        method: str = "ward",
        store: Location | None = None,
        overwrite: bool = False,
        random_state: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_column_clusters = n_column_clusters
        self.xsim = xsim
        self.method = method
        self.store = store
        self.overwrite = overwrite
        self.random_state = random_state

    def _check(self) -> None:
        super()._check()
        check_choice("method", self.method, ("ward", "kmeans"))

    def _job(self, X: Any, y: Any) -> Job:
        data = as_dataset(X).needing_columns(type(self).__name__)
        counts, settings = self._counts(data), self._holder._settings(data)
        steps = settings.steps(data.matrix)
        if self.method == "ward":
            steps += ward_steps(
                data.matrix, steps[-1].stored, "use method='kmeans' or Coclustering"
            )
        else:
            steps.append(
                replace(embedding_step(data.matrix, 2 * counts[0]), stored=steps[-1].stored)
            )
        return Job(
            data,
            steps,
            partial(self._compute, data, settings, counts),
            reads=settings.priors,
        )

    def _compute(
        self, data: Dataset, settings: Settings, counts: tuple[int, int], run: Run
    ) -> dict[str, Any]:
        matrix = data.matrix
        settings.warn_about(matrix)
        results = learn(matrix, settings, run)
        if self.method == "ward":
            labels, trees = cluster_by_ward(matrix, results, counts, run)
        else:
            assert results.comparison is not None
            labels = cluster_embedding(matrix, results.comparison.inner, counts, run)
            trees = {}
        rows, columns = labels
        scores = column_scores(matrix, rows, counts[0])
        clusters = Clusters.of(data, rows, columns, counts[0], given_scores=scores)
        return trees | {"_results": results, "_clusters": clusters}
