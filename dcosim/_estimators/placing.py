"""The embedding of an AnnData's cells, from the fitted corpus or from the AnnData's own counts."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._ingest.batching import batch_codes
from .._ingest.dataset import Dataset, are_counts
from .._ingest.fields import KeptField, KeptFields
from .._types import Array
from ..errors import InputError, PlanError
from .base import NewRows

log = logging.getLogger("dcosim")


def _batch_of_each(fields: KeptFields, n_rows: int) -> Array:
    names, codes = batch_codes(fields, n_rows)
    return names[codes[:]]


def _in_fitted_batches(data: Dataset, fitted: KeptFields | None, rows: Array) -> Dataset:
    """Put the fitted cells in the batches that the fit had, whatever `obs` says of them now."""
    if fitted is None or fitted.batch is None or data.fields is None:
        return data
    batches, known = _batch_of_each(data.fields, len(rows)), rows[rows >= 0]
    batches[rows >= 0] = _batch_of_each(fitted.take(known), len(known))
    codes, names = pd.factorize(batches)
    field = KeptField(codes, categories=names)
    return replace(data, fields=KeptFields({fitted.batch: field}, batch=fitted.batch))


def _counts_in(model: Any, adata: Any) -> Dataset:
    """Return the AnnData's counts of the fitted genes. `raw` may have them if X was cut down."""
    columns = model._columns
    if not columns.of_counts:
        raise InputError("the fitted values were not counts, so later changes would not show")
    try:
        data = model._align(NewRows(adata, is_raw=True))
    except InputError:
        if adata.raw is None:
            raise
        raw = type(adata)(adata.raw.X, adata.obs, adata.raw.var, obsm=dict(adata.obsm))
        data = model._align(NewRows(raw, is_raw=True))
    # A layer that was named at the fit is read whatever it holds now.
    if columns.reading["layer"] and not are_counts(data.matrix.profile.column_totals):
        raise InputError("the fitted layer has been normalised")
    return data


def _points(model: Any, data: Dataset, rows: Array) -> Array:
    return np.asarray(model.transform(_in_fitted_batches(data, model._clusters.fields, rows)))


def place(model: Any, adata: Any, key: str, rows: Array, fitted: Dataset | None) -> None:
    """Write the cells' points to `obsm[key]`. `rows` has each one's fitted row, or -1."""
    adata.obsm.pop(key, None)  # an earlier model's would pass for this one's
    from_corpus = (rows >= 0) & (fitted is not None)
    known, others = np.flatnonzero(from_corpus), np.flatnonzero(~from_corpus)
    parts = []
    try:
        if fitted is not None:
            parts.append((known, _points(model, fitted.take(rows[known]), rows[known])))
        if len(others):
            data = _counts_in(model, adata)
            parts.append((others, _points(model, data.take(others), rows[others])))
    except PlanError as error:
        log.warning("The clusters are in obs, but obsm[%r] is not written. %s", key, error)
        return
    except InputError as error:
        log.debug("The AnnData's own values cannot be used: %s", error)
        if not parts:
            log.warning(
                "The clusters are in obs, but obsm[%r] needs what was fitted, and this AnnData may "
                "have been normalised or cut to fewer genes since. Give the fitted corpus too: "
                "annotate(adata, X=corpus)",
                key,
            )
            return
        log.warning(
            "%s cells were not fitted, and the AnnData lacks their counts of the fitted genes, so "
            "they are NaN in obsm[%r]. Leave them out before looking for neighbours",
            f"{len(others):,}",
            key,
        )
    points = np.full((len(rows), parts[0][1].shape[1]), np.nan, np.float32)
    for cells, own in parts:
        points[cells] = own
    adata.obsm[key] = points
