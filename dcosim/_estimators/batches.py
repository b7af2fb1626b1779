"""What a model notes of each batch of rows, the fitted ones included, from a sample of it."""

import numpy as np
import pandas as pd

from .._ingest.dataset import Dataset
from .._ingest.texts import joined
from .._matrix.row_values import RowValues, sizes_of
from .._matrix.steps import reciprocal
from .._recipe.features import Features
from .._recipe.novelty import UsualCloseness, closeness_left_out
from .._recipe.rule import ClusterSums
from .._storage.state import fingerprint
from .._types import Array

#: The sample is runs of rows, evenly spread, so that it reads few chunks of a large corpus.
_RUNS, _RUN_LENGTH = 64, 32


def spread_rows(n_rows: int) -> Array:
    """Return the rows of the sample. They depend on the number of rows alone."""
    starts = np.linspace(0, max(n_rows - _RUN_LENGTH, 0), _RUNS).astype(int)
    return np.unique(np.minimum(starts[:, None] + np.arange(_RUN_LENGTH), n_rows - 1))


def known_shares(features: Features, wide: Dataset) -> Array:
    """Return the share of each row's distinct columns that are among the model's terms."""
    known = features.terms(wide.matrix).profile.row_lengths
    return known * reciprocal(wide.matrix.profile.row_lengths)


def identity_of(data: Dataset) -> str:
    """Return a digest of the size, and of the sample's content, ids and fields.

    It does not depend on the model's columns, which may have grown since it first saw the batch.
    """
    sample = data.take(spread_rows(data.shape[0]))
    content: list[object]
    if sample.texts is not None:
        readers, places = sample.texts.in_use()
        texts = np.concatenate([joined(read()).to_numpy(zero_copy_only=False) for read in readers])
        content = [texts if places is None else texts[places]]
    else:
        rows = sample.matrix.to_scipy()
        names = pd.util.hash_array(sample.column_names_or_numbers)[rows.indices]
        content = [rows.indptr.tolist(), int(names @ rows.data.astype(np.float32).view(np.uint32))]
    if data.row_names is not None:
        content.append(pd.util.hash_array(np.asarray(sample.row_names)))
    if sample.fields is not None and sample.fields.time is not None:
        content.append(sample.fields.column(sample.fields.time).astype(str).to_numpy(object))
    return fingerprint([data.shape[0], *content])


def usual_closeness(
    sample: Dataset, components: RowValues, features: Features, sums: ClusterSums, df: Array | None
) -> UsualCloseness:
    """Return how close a batch's rows would be to the clusters if they were new.

    `sample` is its `spread_rows`, with their unknown terms. `components` is for all of its rows.
    For the fitted rows, `df` counts those that use each term.
    """
    own = components[spread_rows(len(components))]
    rows = features.rows(sample.matrix, sample.vectors).to_scipy()[own >= 0]
    # Without this row, the rarest of its terms would not have been kept.
    is_safe = np.ones(features.n_terms) if df is None or df.min() > 2 else df > df.min()
    known = (rows[:, : features.n_terms] != 0) @ is_safe.astype(float)
    known *= reciprocal(sample.matrix.profile.row_lengths[own >= 0])
    found = closeness_left_out(rows, known, sums.sums, own[own >= 0], features.n_terms)
    n_labelled = int(sizes_of(components, len(sums.sizes)).sum())
    return UsualCloseness.of(found if len(found) else np.zeros(1), n_labelled)
