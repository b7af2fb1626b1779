"""What every estimator with clusters offers. It holds a `Clusters`, which does the work."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._corpus.columns import Columns
from .._display.tables import refuse_existing, write_file
from .._ingest.dataset import Dataset
from .._ingest.names import are_strings
from .._results import tallies
from .._results.averages import averages
from .._results.clusters import Clusters, check_title
from .._results.markers import Strata, markers
from .._results.samples import typical_texts, with_phrases
from .._storage.record import Record
from .._types import Array, Location
from ..errors import InputError
from .annotating import annotate, columns_of_genes, rows_of_cells
from .base import Estimator
from .given_rows import LabelledRows, fitted_rows
from .old_formats import upgraded
from .placing import place

_EXAMPLES = 8
#: The markers of each cluster in a folder of results.
_USUAL_MARKERS = 25


def check_cluster_count(name: str, count: Any, data: Dataset, side: str) -> None:
    profile, size = data.matrix.profile, data.shape[side != "rows"]
    filled = profile.n_filled_rows if side == "rows" else profile.n_filled_columns
    if count > filled:
        having = "" if filled == size else " with entries"
        unit = "sample" if side == "rows" else "feature"
        advice = "Ask for fewer clusters." if filled else "Check the source and its options."
        raise InputError(
            f"{name}={count} is more than the {filled:,} {side}{having} of X "
            f"(n_{unit}s={size}). {advice}"
        )


def clusters_of(model: "Clusterer") -> Clusters:
    """Return what a fitted model found. It is the one way in for the report and the command."""
    check_is_fitted(model)
    return model._clusters


def usual_markers(model: "Clusterer", given: LabelledRows) -> pd.DataFrame | None:
    """Return the markers that results show unasked: those of cells, or of rows in batches."""
    clusters, reading, data = clusters_of(model), model._columns.reading, given.data
    are_cells = reading.of_cells and not reading["transpose"]
    if not (are_cells or (clusters.fields and clusters.fields.batch)) or hasattr(model, "ranking_"):
        return None
    if data.has_only_vectors or data.matrix.profile.first_negative is not None:
        return None
    fields = clusters.fields if given.are_fitted else data.fields
    strata = Strata.of(given.labels, clusters.n_numbers, fields)
    return markers(clusters, data, strata, _USUAL_MARKERS)


class Clusterer(ClusterMixin, Estimator):
    _clusters: Clusters

    @property
    def row_labels_(self) -> Array:
        """The cluster of each row; -1 for one with no entries, or that is set aside."""
        return clusters_of(self).row_labels

    @property
    def labels_(self) -> Array:
        """The same as `row_labels_`."""
        return self.row_labels_

    @property
    def column_labels_(self) -> Array:
        """The cluster of each column; -1 for one with no entries, or that is set aside."""
        return clusters_of(self).column_labels

    @property
    def linkage_(self) -> Array:
        """Ward's tree of the clusters, as a SciPy linkage. Leaf i is line i of `cluster_table`."""
        return clusters_of(self).linkage

    @property
    def levels_(self) -> list[int]:
        """The number of clusters at each level, from level 0 up to the broadest groups."""
        return clusters_of(self).counts

    def cluster_table(self, level: int = 0) -> pd.DataFrame:
        """Return the clusters, largest first: cluster, title, size, nearest, share, terms, parent.

        `nearest` is the most alike other cluster, and `share` is of the rows that have a cluster.
        `parent` is its group one level up, or -1. With `level`, here as elsewhere, the groups of
        that level stand in for the clusters.
        """
        return clusters_of(self).at(level).table()

    def row_table(self, level: int = 0) -> pd.DataFrame:
        """Return each row's name, cluster, confidence (if the method gives one) and kept fields.

        Its broader groups, `level_1` and so on, come before the fields. Once any title has been
        given, there are columns of titles too.
        """
        clusters = clusters_of(self)
        is_named = bool(clusters.named) or any(each.named for each in clusters.levels)
        return clusters.rows("name cluster confidence" + " title" * is_named, level=level).whole()

    def column_table(self, level: int = 0) -> pd.DataFrame:
        """Return each column's name and cluster."""
        return clusters_of(self).at(level).column_table()

    def top_columns(self, n: int = 10, level: int = 0) -> pd.DataFrame:
        """For each row cluster, the `n` columns that best set it apart: cluster, rank, name, score.

        Any column that the cluster uses more than the others do is ranked, so there may be fewer
        than `n`. Ranks start at 1.
        """
        return clusters_of(self).at(level).top_columns(n)

    def markers(self, X: Any, n: int = 10, level: int = 0) -> pd.DataFrame:
        """Return each cluster's markers: cluster, title, rank, name, score, inside, outside.

        `inside` is the share of the cluster's rows that have the column, such as cells that express
        a gene, and `outside` that of the other clusters' rows. `score` is the gap between the two
        within batches. A marker must hold in most of the batches that have the cluster, so there
        may be fewer than `n`; with several batches, a column `batches` says in how many it does.
        X is the fitted corpus; after `partial_fit`, a list of it and each update.
        """
        clusters = clusters_of(self).at(level)
        data = fitted_rows(self, X)
        strata = Strata.of(clusters.labels, clusters.n_numbers, clusters.fields)
        return markers(clusters, data, strata, n)

    def rename(self, titles: Mapping[int, str], level: int = 0) -> Self:
        """Give clusters titles, as in `rename({3: "Lost cards"})`."""
        return self._change(_clusters=clusters_of(self).renamed(titles, level))

    def retitle(self, namer: Callable[[list[str], list[str]], str], X: Any, level: int = 0) -> Self:
        """Give each cluster the title `namer(terms, examples)`: a language model's, say.

        It gets ten top terms, and the starts of up to eight typical texts of X, the fitted corpus.
        These count as given titles, and replace any earlier ones.
        """
        clusters = clusters_of(self).at(level)
        if not callable(namer):
            raise InputError("retitle takes a function from terms and examples to a title first.")
        examples = typical_texts(clusters, fitted_rows(self, X), clusters.labels, _EXAMPLES)
        titles = {}
        for cluster in clusters.order.tolist():
            title = namer(clusters.top_names(cluster), examples[cluster])
            check_title(title, f"cluster {cluster}")
            titles[cluster] = title.strip()
        return self.rename(titles, level)

    def name_columns(self, names: Any) -> Self:
        """Name the columns of a matrix that came without names, as it does in a pipeline.

        `names` is a list, or what made the columns: `pipeline[-1].name_columns(pipeline[:-1])`.
        """
        clusters, columns = clusters_of(self), self._columns
        if are_strings(columns.names):
            raise InputError(f"The columns have names already, such as {self.column_names_[0]!r}.")
        given = names.get_feature_names_out() if hasattr(names, "get_feature_names_out") else names
        if np.shape(given) != (columns.count,):
            raise InputError(
                f"name_columns needs a list of {columns.count:,} names, or the fitted vectorizer."
            )
        given = np.array(list(map(str, given)), object)
        named = replace(columns, names=given)
        return self._change(_clusters=clusters.with_column_names(given), _columns=named)

    def trends(self, period: str = "month", level: int = 0) -> pd.DataFrame:
        """Return each cluster's rows in each period: period, cluster, title, rows, share.

        `period` is "hour", "day", "week", "month", "quarter" or "year", and stands in the table as
        its start. Rows with no date or no cluster are left out, and so are periods with no rows.
        """
        return tallies.trends(clusters_of(self).at(level), period)

    def movers(
        self, period: str = "month", recent: int | None = None, level: int = 0
    ) -> pd.DataFrame:
        """Return the clusters that rise, down to those that fall: before, after, change, z.

        It compares each one's share of the last `recent` periods, by default the later half, with
        its share of those before. A change with z between -3 and 3 may well be chance.
        """
        return tallies.movers(clusters_of(self).at(level), period, recent)

    def breakdown(self, field: str, level: int = 0) -> pd.DataFrame:
        """Return each cluster's rows by a kept field's values: field, cluster, title, rows, share.

        The shares of each value add up to 1. A missing value counts as one more.
        """
        return tallies.breakdown(clusters_of(self).at(level), field)

    def averages(self, field: str, level: int = 0) -> pd.DataFrame:
        """Return each cluster's mean of a kept number: cluster, title, rows, mean, error.

        `rows` counts those that have a value, and `error` is the standard error of their mean.
        """
        return averages(clusters_of(self).at(level), field)

    def annotate(self, adata: Any, key: str = "dcosim", X: Any = None) -> None:
        """Put the clusters in an AnnData's `obs[key]` and `var[key]`, with `obs[key_title]`.

        Cells and genes are matched by name. One that was not fitted, or has no cluster, gets NaN.
        Each level goes to `obs[key_level_1]` and so on. `Coclustering` also puts its embedding in
        `obsm[X_key]`. That needs the counts of the fitted genes: if the AnnData has lost them, give
        the fitted corpus as X.
        """
        has_embedding = isinstance(self, TransformerMixin)
        if X is not None and not has_embedding:
            raise InputError(f"X would be ignored: {type(self).__name__} has no embedding.")
        fitted = None if X is None else fitted_rows(self, X)
        clusters, of_samples = clusters_of(self), bool(self._columns.reading["sample_depth"])
        rows = rows_of_cells(clusters, self.row_names_, adata.obs, of_samples)
        annotate(adata, key, clusters, rows, columns_of_genes(self.column_names_, adata.var_names))
        if has_embedding:
            place(self, adata, f"X_{key}", rows, fitted)

    def to_excel(self, path: Location, X: Any = None, *, overwrite: bool = False) -> None:
        """Write the tables as a workbook. Given X, the fitted corpus, it shows the texts too."""
        clusters = clusters_of(self)
        if not str(path).lower().endswith(".xlsx"):
            raise InputError(f"{path} must end in .xlsx.")
        refuse_existing(path, overwrite)
        data = None if X is None else fitted_rows(self, X)
        table = tallies.full_table(clusters, data, clusters.labels)
        write_file(path, [tallies.workbook(clusters, table, data and data.snippets)])

    @property
    def _n_rows(self) -> int:  # type: ignore[override]
        return self._clusters.shape[0]

    @property
    def _row_names(self) -> Any:
        return self._clusters.names

    @property
    def _history(self) -> tuple[str, ...]:
        return self._clusters.history

    def _describe_input(self, data: Dataset) -> dict[str, Any]:
        return {"_columns": Columns.of(data, self._USES_VECTORS)}

    def _completed(self, fitted: dict[str, Any], data: Dataset) -> dict[str, Any]:
        if "ranking_" in fitted:  # a bicluster is known by its members
            return fitted
        found = fitted["_clusters"]
        return fitted | {"_clusters": with_phrases(found, data, found.labels, found.numbers)}

    def _adopt(self, content: dict[str, Any], record: Record) -> None:
        super()._adopt(content | {"fitted": upgraded(content["fitted"])}, record)
