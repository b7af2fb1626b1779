"""What every estimator with clusters offers beside its tables: counts by group, and exports."""

import os
from itertools import pairwise
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from .._checks import check_choice, check_count
from .._corpus.corpus import Corpus
from .._corpus.unknown import align_fitted
from .._display.tables import refuse_existing, write_file
from .._display.tallies import PERIODS, changes, period_starts, tally
from .._display.workbook import check_sheet_fits, workbook_bytes
from .._ingest.dataset import Dataset
from .._ingest.joining import Joined, join_datasets
from .._ingest.names import match_names
from .._storage.csr import offsets_of
from .._types import Array, Location
from ..errors import InputError
from .batches import spread_rows
from .cluster_tables import ClusterTables

_WORKBOOK_TERMS = 20
_STORES = ("s3://", "gs://", "gcs://", "az://", "abfs://")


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


class Clusterer(ClusterTables):
    def trends(self, period: str = "month") -> pd.DataFrame:
        """Return each cluster's rows in each period: period, cluster, title, rows, share.

        `period` is "hour", "day", "week", "month", "quarter" or "year", and stands in the table as
        its start. Rows with no date or no cluster are left out, and so are periods with no rows.
        """
        check_is_fitted(self)
        check_choice("period", period, PERIODS)
        if self._fields is None or self._fields.time is None:
            raise InputError(
                "These rows have no dates. Name their field: ingest(time=), or --time."
            )
        starts = period_starts(self._fields.column(self._fields.time), period)
        labels = np.where(starts.isna(), -1, self.row_labels_)
        return tally(starts, labels, self._all_titles(), with_zeros=True)

    def movers(self, period: str = "month", recent: int | None = None) -> pd.DataFrame:
        """Return the clusters that rise, down to those that fall: before, after, change, z.

        It compares each one's share of the last `recent` periods, by default the later half, with
        its share of those before. A change with z between -3 and 3 may well be chance.
        """
        trends = self.trends(period)
        periods = trends["period"].unique()
        recent = max(len(periods) // 2, 1) if recent is None else recent
        check_count("recent", recent)
        if recent >= len(periods):
            raise InputError(
                f"The rows fall in {len(periods)} {period}(s), so none comes before the last "
                f"{recent}. Choose a shorter period."
            )
        return changes(trends, periods[-recent])

    def breakdown(self, field: str) -> pd.DataFrame:
        """Return each cluster's rows by a kept field's values: field, cluster, title, rows, share.

        The shares of each value add up to 1. A missing value counts as one more.
        """
        check_is_fitted(self)
        kept = [] if self._fields is None else list(self._fields.columns)
        if self._fields is None or field not in kept:
            raise InputError(
                f"No field {field!r} was kept, only {kept}. Name it: ingest(keep=), or --keep."
            )
        groups = self._fields.column(field)
        return tally(groups, self.row_labels_, self._all_titles(), with_zeros=False)

    def annotate(self, adata: Any, key: str = "dcosim") -> None:
        """Put the clusters in an AnnData's `obs[key]` and `var[key]`, with `obs[key_title]`.

        Cells and genes are matched by name. One that was not fitted, or has no cluster, gets NaN.
        """
        rows = self._labels_of_cells(adata.obs_names)
        columns = _by_name(self.column_labels_, self.column_names_, adata.var_names, "genes")
        adata.obs[key], adata.var[key] = _as_categories(rows), _as_categories(columns)
        adata.obs[f"{key}_title"] = pd.Categorical(self._titles_of(rows))

    def to_excel(self, path: Location, X: Any = None, *, overwrite: bool = False) -> None:
        """Write the tables as a workbook. Given X, the fitted corpus, it shows the texts too."""
        if not str(path).lower().endswith(".xlsx"):
            raise InputError(f"{path} must end in .xlsx.")
        refuse_existing(path, overwrite)
        write_file(path, [self._workbook(None if X is None else self._fitted_rows(X))])

    def _workbook(self, data: Dataset | None) -> bytes:
        check_sheet_fits(len(self.labels_), "rows")
        rows = pd.DataFrame({"name": self.row_names_, "cluster": self.row_labels_})
        rows["title"] = self._titles_of(self.row_labels_)
        if self._confidence is not None:
            rows["confidence"] = self._confidence.astype(float).round(4)
        if data is not None and data.snippets is not None:
            rows["text"] = data.snippets[:]
        sheets = {"Clusters": self.cluster_table().round(4), "Rows": self._with_fields(rows)}
        sheets["Top terms"] = self.top_columns(_WORKBOOK_TERMS)
        if self._fields is not None and self._fields.time is not None:
            sheets["Trends"] = self.trends("month").round({"share": 4})
        return workbook_bytes(sheets)

    def _are_batches(self, X: Any) -> bool:
        """Return whether X is a list of corpora, tables or files, rather than of texts or rows."""
        if not isinstance(X, list | tuple) or not X:
            return False
        if isinstance(X[0], str) and len(X) < self._n_rows and all(map(_names_a_file, X)):
            return True
        return any(isinstance(each, Corpus | Dataset | PathLike) or _is_table(each) for each in X)

    def _fitted_rows(self, X: Any, is_raw: bool = False) -> Dataset:
        """Return the fitted corpus, or a list of it and the later batches, as one dataset."""
        name, given = type(self).__name__, X if self._are_batches(X) else [X]
        data = join_datasets([align_fitted(self._columns, each, name, is_raw) for each in given])
        advice = (
            "Give the rows that it was fitted on, in the same order; after partial_fit, a list of "
            "that corpus and each batch."
        )
        if data.shape[0] != self._n_rows:
            raise InputError(
                f"X has {data.shape[0]:,} rows, but the model {self._n_rows:,}. {advice}"
            )
        if data.row_names is not None and self._row_names is not None:
            some = spread_rows(self._n_rows)
            own, fitted = (pd.Index(n[some]).astype(str) for n in (data.row_names, self._row_names))
            # Other names may be harmless; the model's own in other places are not.
            if len(wrong := np.flatnonzero(own != fitted)) and own[
                place := wrong[0]
            ] in self.row_names_.astype(str):
                raise InputError(
                    f"X has {own[place]!r} where the model has {fitted[place]!r}. {advice}"
                )
        return data

    def _labels_of_cells(self, wanted: pd.Index) -> Array:
        """Return the named rows' labels. Samples share barcodes, so whole batches come first."""
        names, labels = self.row_names_, self.row_labels_
        sizes = self._row_names.sizes if isinstance(self._row_names, Joined) else [len(names)]
        batches = [slice(*borders) for borders in pairwise(offsets_of(sizes))]
        same = [rows for rows in batches if np.array_equal(names[rows], wanted)]
        if len(same) == 1:
            return labels[same[0]]
        surplus = pd.Index(names).value_counts().sub(wanted.value_counts()).dropna()
        if len(repeated := surplus.index[surplus > 0]):
            raise InputError(
                f"Several fitted rows are named {repeated[0]!r}, so this cell cannot be told. Give "
                "all the samples as one AnnData, or fit with names that include the sample."
            )
        return _by_name(labels, names, wanted, "cells")


def _names_a_file(value: Any) -> bool:
    return isinstance(value, str) and (os.path.exists(value) or value.startswith(_STORES))


def _is_table(value: Any) -> bool:
    return len(getattr(value, "shape", ())) == 2


def _by_name(labels: Array, names: Array, wanted: pd.Index, what: str) -> Array:
    """Return the labels of the wanted names. Labels that have only positions are taken in order."""
    if names.dtype.kind == "i" and np.array_equal(names, np.arange(len(wanted))):
        return labels
    places = match_names(wanted.to_numpy(), names)
    if (places < 0).all():
        raise InputError(
            f"None of the AnnData's {what}, such as {wanted[0]!r}, is among the fitted ones, such "
            f"as {str(names[0])!r}. Give the AnnData that was fitted."
        )
    return np.append(labels, -1)[places]


def _as_categories(labels: Array) -> pd.Categorical:
    """Return numbers as scanpy's plots want them: categories of strings, in rising order."""
    used = np.unique(labels[labels >= 0])
    return pd.Categorical.from_codes(pd.Index(used).get_indexer(labels), used.astype(str))
