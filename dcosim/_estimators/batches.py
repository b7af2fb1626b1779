"""What a model notes of each batch of rows, the fitted ones included."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._corpus.columns import Columns
from .._corpus.unknown import with_unknown_terms
from .._ingest.dataset import Dataset
from .._ingest.fields import KeptFields
from .._matrix.matrix import BlockMatrix
from .._matrix.row_values import RowValues, is_long
from .._matrix.steps import reciprocal
from .._recipe.features import Features
from .._recipe.novelty import UsualCloseness, closeness_left_out
from .._recipe.rule import ClusterSums
from .._storage.state import fingerprint
from .._types import Array

#: The sample is runs of rows, evenly spread, so that it reads few chunks of a large corpus.
_RUNS, _RUN_LENGTH = 64, 32
#: So many of the latest ids are compared with a batch's, so that time follows the batch.
_IDS_COMPARED = 100_000

log = logging.getLogger("dcosim")


def spread_rows(n_rows: int) -> Array:
    """Return the rows of the sample. They depend on the number of rows alone."""
    starts = np.linspace(0, max(n_rows - _RUN_LENGTH, 0), _RUNS).astype(int)
    return np.unique(np.minimum(starts[:, None] + np.arange(_RUN_LENGTH), n_rows - 1))


def spread_sample(columns: Columns, data: Dataset) -> Dataset:
    """Return the `spread_rows` of the fitted rows, with the terms that the vocabulary left out."""
    chosen = spread_rows(data.shape[0])
    some = replace(data, row_names=None, labels=None, snippets=None, fields=None).take(chosen)
    # They lie far apart, in many chunks. Texts need no fetching, for they are counted afresh.
    if is_long(data.shape[0]) and data.texts is None:
        some = replace(some, matrix=data.matrix.fetched(chosen))
    wide = with_unknown_terms(columns, some)
    return replace(wide, matrix=BlockMatrix.held(wide.matrix.to_scipy()))


def known_shares(features: Features, wide: Dataset) -> Array:
    """Return the share of each row's distinct columns that are among the model's terms."""
    known = features.terms(wide.matrix).profile.row_lengths
    return known * reciprocal(wide.matrix.profile.row_lengths)


def _sum_of_hashes(values: Any) -> int:
    return int(pd.util.hash_pandas_object(pd.Series(values), index=False).to_numpy().sum())


def counts_digest(data: Dataset, n_columns: int) -> str:
    """Return a digest of the rows' sums over the first columns, which is the same in any order."""
    profile = data.matrix.profile
    sums = [profile.df[:n_columns].astype(np.int64), profile.column_totals[:n_columns]]
    if data.vectors is not None and data.reading.encoder is None:
        sums.append(data.vectors.profile.column_totals)
    return fingerprint([data.shape[0], sums[0], *(each.astype(np.float32) for each in sums[1:])])


def batch_digest(wide: Dataset, n_columns: int) -> str:
    """As `counts_digest`, but also of the ids, the dates and the names of the other columns."""
    is_used = wide.matrix.profile.df[n_columns:] > 0
    more = [wide.column_names_or_numbers[n_columns:][is_used].astype(str)]
    if wide.row_names is not None:
        more.append(wide.row_names[:].astype(str))
    if wide.fields is not None and wide.fields.time is not None:
        more.append(wide.fields.column(wide.fields.time).astype(str))
    return fingerprint([counts_digest(wide, n_columns), *map(_sum_of_hashes, more)])


def warn_of_mismatch(batch: Dataset, names: Any, n_rows: int, fields: KeptFields | None) -> None:
    """Warn if a batch lacks what the earlier rows had, or repeats the ids of the latest."""
    own = batch.fields or KeptFields({})
    if fields is not None and fields.time is not None and own.time is None:
        log.warning("The batch has no dates, so trends leave it out. Name their field (--time)")
    for name in sorted(
        {*(fields.columns if fields else ())} - {*own.columns, fields and fields.time}
    ):
        log.warning("The batch lacks the kept field %r", name)
    if names is not None and batch.row_names is None:
        log.warning("The batch has no ids, so its rows are numbered. Name their field (--id)")
    elif names is not None and batch.row_names is not None:
        latest = names[max(n_rows - _IDS_COMPARED, 0) :]
        if count := int(pd.Index(batch.row_names[:]).isin(latest).sum()):
            log.warning(
                "%d of the batch's %d ids are in the model already. If they are the same rows, "
                "they now count twice: undo this, and give only the new ones",
                *(count, batch.shape[0]),
            )


def usual_closeness(
    sample: Dataset, components: RowValues, n_labelled: int, features: Features,
    sums: ClusterSums, df: Array | None,
) -> UsualCloseness:  # fmt: skip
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
    return UsualCloseness.of(found if len(found) else np.zeros(1), n_labelled)
