"""`XSimBiclustering`."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from .._corpus.coerce import as_dataset
from .._ingest.dataset import Dataset
from .._matrix.selection import cluster_means
from .._results.clusters import Clusters
from .._runtime.run import Run
from .._types import Location
from .._xsim.learn import Settings, learn
from .._xsim.standardise import (
    block_means,
    rank_biclusters,
    with_standard_columns,
    with_standard_rows,
)
from .base import Job
from .xsim import XSim
from .xsim_coclustering import SimilarityClusterer, cluster_by_ward, ward_steps


class XSimBiclustering(SimilarityClusterer):
    """Biclusters of genes (rows) by conditions (columns), in dense and signed data.

    Row steps see the matrix with standardised rows, and column steps with standardised columns.
    Ward then clusters each side.

    Parameters
    ----------
    n_clusters, n_column_clusters
        The numbers of gene clusters and of condition clusters.
    xsim
        An unfitted `XSim` that holds settings. The default is
        `XSim(n_iter=4, norm="l1", power=1, prune=0.5, quantile="exact")`.
    store, overwrite, random_state
        As in `XSim`.

    Attributes
    ----------
    ranking_ : a table of row_cluster, column_cluster and contrast, best first. Each gene cluster
        is paired with the condition cluster of its largest mean.
    block_means_ : gene clusters × condition clusters, the means of the row-standardised matrix.
    row_labels_, column_labels_, row_linkage_, column_linkage_, xsim_ : as in `XSimCoclustering`.
    """

    _DEFAULTS: ClassVar[dict[str, Any]] = {
        "n_iter": 4,
        "norm": "l1",
        "power": 1.0,
        "prune": 0.5,
        "quantile": "exact",
    }
    _REFUSED = ("value_similarity",)

    def __init__(
        self,
        n_clusters: int = 3,
        *,
        n_column_clusters: int | None = 2,
        xsim: XSim | None = None,
        store: Location | None = None,
        overwrite: bool = False,
        random_state: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_column_clusters = n_column_clusters
        self.xsim = xsim
        self.store = store
        self.overwrite = overwrite
        self.random_state = random_state

    def _job(self, X: Any, y: Any) -> Job:
        data = as_dataset(X).needing_columns(type(self).__name__)
        counts, settings = self._counts(data), self._holder._settings(data)
        steps = settings.steps(with_standard_rows(data.matrix))
        steps += ward_steps(data.matrix, steps[-1].stored, "filter the genes first")
        return Job(data, steps, partial(_compute, data, settings, counts), reads=settings.priors)


def _compute(
    data: Dataset, settings: Settings, counts: tuple[int, int], run: Run
) -> dict[str, Any]:
    matrix = data.matrix
    by_row = with_standard_rows(matrix)
    settings.warn_about(matrix)
    results = learn(by_row, settings, run, for_columns=with_standard_columns(matrix))
    (rows, columns), trees = cluster_by_ward(matrix, results, counts, run)
    profiles = cluster_means(by_row, rows, counts[0])
    means = block_means(profiles, columns, counts[1])
    scores = profiles.astype(np.float32)
    return trees | {
        "ranking_": rank_biclusters(means),
        "block_means_": means,
        "_results": replace(results, comparison=None, matrix=None),
        "_clusters": Clusters.of(data, rows, columns, counts[0], given_scores=scores),
    }
