"""Rows that are given to a fitted model: its own again, or others that it is to label."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Self

import numpy as np
import pandas as pd

from .._corpus.coerce import as_dataset, is_ready
from .._corpus.corpus import Corpus
from .._corpus.unknown import align_fitted
from .._ingest.batching import batch_digest
from .._ingest.dataset import Dataset
from .._ingest.joining import join_datasets
from .._ingest.names import match_names
from .._storage.state import fingerprint
from .._types import Array
from ..errors import InputError

#: A sample is runs of rows, evenly spread, so that it reads few chunks of a large corpus.
_RUNS, _RUN_LENGTH = 64, 32
_STORES = ("s3://", "gs://", "gcs://", "az://", "abfs://")


def spread_rows(n_rows: int) -> Array:
    """Return the rows of a sample. They depend on the number of rows alone."""
    starts = np.linspace(0, max(n_rows - _RUN_LENGTH, 0), _RUNS).astype(int)
    return np.unique(np.minimum(starts[:, None] + np.arange(_RUN_LENGTH), n_rows - 1))


def _names_a_file(value: Any) -> bool:
    return isinstance(value, str) and (os.path.exists(value) or value.startswith(_STORES))


def _are_batches(model: Any, X: Any) -> bool:
    """Return whether X is a list of corpora, tables or files, rather than of texts or rows."""
    if not isinstance(X, list | tuple) or not X:
        return False
    if isinstance(X[0], str) and len(X) < model._n_rows and all(map(_names_a_file, X)):
        return True
    kinds = Corpus | Dataset | os.PathLike
    return any(isinstance(each, kinds) or len(getattr(each, "shape", ())) == 2 for each in X)


def _aligned(model: Any, batches: Sequence[Any], is_raw: bool = False) -> Dataset:
    name = type(model).__name__
    return join_datasets([align_fitted(model._columns, each, name, is_raw) for each in batches])


def _without_overlaps(model: Any, data: Dataset) -> Dataset:
    """Return the model's rows among more, which repeat some as overlapping exports do."""
    if data.shape[0] <= model._n_rows or data.row_names is None or model._row_names is None:
        return data
    places = match_names(model.row_names_, data.row_names[:])
    return data.take(places) if (places >= 0).all() and (np.diff(places) > 0).all() else data


def _check_fitted(model: Any, data: Dataset) -> Dataset:
    advice = (
        "Give the rows that it was fitted on, in the same order; after partial_fit, a list of "
        "that corpus and each batch."
    )
    if data.shape[0] != model._n_rows:
        raise InputError(f"X has {data.shape[0]:,} rows, but the model {model._n_rows:,}. {advice}")
    if data.row_names is not None and model._row_names is not None:
        some = spread_rows(model._n_rows)
        own, fitted = (pd.Index(n[some]).astype(str) for n in (data.row_names, model._row_names))
        wrong = np.flatnonzero(own != fitted)
        # Other names may be harmless; the model's own in other places are not.
        if len(wrong) and own[wrong[0]] in model.row_names_.astype(str):
            raise InputError(
                f"X has {own[wrong[0]]!r} where the model has {fitted[wrong[0]]!r}. {advice}"
            )
    return data


def fitted_rows(model: Any, X: Any) -> Dataset:
    """Return the fitted corpus, or a list of it and the later batches, as one dataset."""
    data = _aligned(model, X if _are_batches(model, X) else [X])
    return _check_fitted(model, _without_overlaps(model, data))


def more_input(data: Dataset) -> Any:
    """Return digests of what `Coclustering` reads besides the matrix: vectors and batches."""
    of_vectors = data.vectors and data.vectors.fingerprint
    if data.fields is None or data.fields.batch is None:
        return of_vectors
    return [of_vectors, batch_digest(data.fields, data.shape[0])]


def _are_fitted_rows(model: Any, data: Dataset) -> bool:
    if data.shape != (model._n_rows, model.n_features_in_):
        return False
    extras = [None, more_input(data)]
    if any(model._record.input == fingerprint([data.matrix.fingerprint, e]) for e in extras):
        return True
    if not np.array_equal(data.column_names_or_numbers, model.column_names_):
        return False
    if data.row_names is None or model._row_names is None:
        # Nothing tells these from as many other rows, so a model that can label them does.
        return not hasattr(model, "predict")
    return np.array_equal(data.row_names[:], model.row_names_)


def _labels_by_name(model: Any, data: Dataset) -> Array:
    if data.row_names is not None:
        places = match_names(data.row_names[:], model.row_names_)
        if (places >= 0).all():
            return model.row_labels_[places]
    raise InputError(
        f"X has rows that this {type(model).__name__} was not fitted on, and it cannot label new "
        f"ones. Give the {model._n_rows:,} fitted rows, or some of them with their names."
    )


@dataclass(frozen=True, eq=False)
class LabelledRows:
    #: Over the model's columns.
    data: Dataset
    labels: Array
    #: Whether they are all of the model's rows; and if they are some of them, which.
    are_fitted: bool
    places: Array | None = None

    @classmethod
    def of(cls, model: Any, X: Any) -> Self:
        """Return the rows with their fitted clusters, or else with those the model gives them."""
        if _are_batches(model, X):
            return cls(fitted_rows(model, X), model.row_labels_, True)
        if is_ready(X) and _are_fitted_rows(model, data := as_dataset(X)):
            return cls(data, model.row_labels_, True)
        # A short list is counted by a quick way that keeps no texts.
        is_listed = isinstance(X, list | tuple) and X and all(isinstance(text, str) for text in X)
        data = model._align(pd.Series(X) if is_listed else X)
        if _are_fitted_rows(model, data):
            return cls(data, model.row_labels_, True)
        can_predict = hasattr(model, "predict")
        return cls(
            data, model.predict(data) if can_predict else _labels_by_name(model, data), False
        )

    @classmethod
    def of_stores(cls, model: Any, parts: Sequence[Dataset | None]) -> Self:
        """Return the model's rows from its corpus and batches; a lost batch is None.

        Rows between two lost batches are left out too, for nothing tells where they stand.
        """
        first = list(takewhile(bool, parts))
        if len(first) == len(parts):
            return cls(_check_fitted(model, _aligned(model, first, True)), model.row_labels_, True)
        last = list(takewhile(bool, parts[::-1]))[::-1]
        n_first, n_last = (sum(part.shape[0] for part in own if part) for own in (first, last))
        places = np.append(np.arange(n_first), np.arange(model._n_rows - n_last, model._n_rows))
        return cls(_aligned(model, first + last, True), model.row_labels_[places], False, places)

    def for_all_rows(self, values: Any, n_rows: int) -> Any:
        """Return values of these rows as values of all the model's, with None for the others."""
        if values is None or self.places is None:
            return values
        spread = np.full(n_rows, None)
        spread[self.places] = values[:]
        return spread
