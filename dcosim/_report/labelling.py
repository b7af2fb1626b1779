"""The clusters of the rows that a report is given, which need not be the fitted ones."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from .._corpus.coerce import as_dataset, is_ready
from .._ingest.dataset import Dataset
from .._ingest.names import match_names
from .._storage.state import fingerprint
from .._types import Array
from ..errors import InputError


def _has_fitted_digest(model: Any, data: Dataset) -> bool:
    extras = [None] if data.vectors is None else [None, data.vectors.fingerprint]
    return any(model._record.input == fingerprint([data.matrix.fingerprint, e]) for e in extras)


def _are_fitted_rows(model: Any, data: Dataset, is_vouched: bool) -> bool:
    if data.shape != (len(model.row_labels_), model.n_features_in_):
        return False
    if _has_fitted_digest(model, data):
        return True
    if not np.array_equal(data.column_names_or_numbers, model.column_names_):
        return False
    if data.row_names is None or model._row_names is None:
        # Nothing tells these from as many other rows, so a model that can label them does.
        return is_vouched or not hasattr(model, "predict")
    return np.array_equal(data.row_names[:], model.row_names_)


def _labels_by_name(model: Any, data: Dataset) -> Array:
    if data.row_names is not None:
        places = match_names(data.row_names[:], model.row_names_)
        if (places >= 0).all():
            return model.row_labels_[places]
    raise InputError(
        f"X has rows that this {type(model).__name__} was not fitted on, and it cannot label new "
        f"ones. Give the {len(model.row_labels_):,} fitted rows, or some of them with their names."
    )


@dataclass(frozen=True, eq=False)
class LabelledRows:
    #: Over the model's columns.
    data: Dataset
    clusters: Array
    are_fitted: bool

    @classmethod
    def of(cls, model: Any, X: Any, is_vouched: bool = False) -> Self:
        """Return the rows with their fitted clusters, or else with those the model gives them.

        If X `is_vouched`, as many nameless rows as were fitted are taken to be those.
        """
        if model._are_batches(X):
            return cls(model._fitted_rows(X), model.row_labels_, True)
        if is_ready(X) and _are_fitted_rows(model, data := as_dataset(X), is_vouched):
            return cls(data, model.row_labels_, True)
        # A short list is counted by a quick way that keeps no texts.
        is_listed = isinstance(X, list | tuple) and X and all(isinstance(text, str) for text in X)
        data = model._align(pd.Series(X) if is_listed else X)
        if _are_fitted_rows(model, data, is_vouched):
            return cls(data, model.row_labels_, True)
        can_predict = hasattr(model, "predict")
        return cls(
            data, model.predict(data) if can_predict else _labels_by_name(model, data), False
        )
