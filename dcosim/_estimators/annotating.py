"""Finding an AnnData's cells and genes among the fitted ones. Samples share barcodes."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from .._ingest.joining import Joined
from .._ingest.names import comparable, match_names
from .._ingest.reading import SAMPLE_MARK
from .._ingest.vectors import field_named
from .._results.clusters import Clusters
from .._types import Array
from ..errors import InputError

#: Two samples share a few barcodes in a hundred by chance, and far fewer than this.
_BEYOND_CHANCE = 0.25
#: A barcode, and the sample that `anndata.concat(index_unique=)` puts after it.
_SUFFIXED = r"^([ACGT]{8,}(?:-\d+)??)[-_]((?<=\d.).+|\D.*)$"


@dataclass(frozen=True)
class _Cells:
    """Fitted rows: their numbers, their barcodes as codes, and the samples that they came in."""

    rows: Array
    barcodes: Array
    samples: Array

    def only(self, mask: Array) -> Self:
        return type(self)(self.rows[mask], self.barcodes[mask], self.samples[mask])

    def as_whole_samples(self, wanted: Array) -> Array | None:
        """Return the rows, if the wanted barcodes are whole samples end to end, in any order."""
        left = list(pd.Series(self.rows).groupby(self.samples).indices.values())
        found, start = [], 0
        while start < len(wanted):
            fits = [np.array_equal(self.barcodes[s], wanted[start : start + len(s)]) for s in left]
            if sum(fits) != 1:
                return None
            found.append(self.rows[left.pop(fits.index(True))])
            start += len(found[-1])
        return np.concatenate(found)

    def of_likely_samples(self, wanted: Array) -> Self:
        """Return the samples that the wanted cells come from, to judge by all their barcodes."""
        is_hit = np.isin(self.barcodes, wanted)
        sizes = np.bincount(self.samples)
        hits = np.bincount(self.samples[is_hit], minlength=len(sizes))
        if (hits >= len(wanted)).any():
            return self.only((hits >= len(wanted))[self.samples])
        if np.isin(wanted, self.barcodes).all():
            return self
        return self.only((hits >= _BEYOND_CHANCE * np.minimum(sizes, len(wanted)))[self.samples])

    def find(self, wanted: Array, names: Array) -> Array:
        """Return the row of each wanted barcode, or -1. Refuse one that could be two cells."""
        if (rows := self.as_whole_samples(wanted)) is not None:
            return rows
        cells = self.of_likely_samples(wanted)
        fitted, given = (np.bincount(b, minlength=len(names)) for b in (cells.barcodes, wanted))
        if len(shared := np.flatnonzero(fitted * given > 1)):
            owners = "fitted rows" if fitted[shared[0]] > 1 else "of the AnnData's cells"
            raise InputError(
                f"Several {owners} are named {names[shared[0]]!r}, as cells of different samples "
                "may be, so this cell cannot be told. Fit with batch, and give the AnnData that "
                "field; or give the cells names that include their sample."
            )
        rows = np.full(len(names), -1)
        rows[cells.barcodes] = cells.rows
        return rows[wanted]


def _are_positions_of(names: Array, wanted: pd.Index) -> bool:
    return names.dtype.kind == "i" and np.array_equal(names, np.arange(len(wanted)))


def _none_found(what: str, wanted: pd.Index, names: Array) -> InputError:
    chance = ", but for those that another sample would share by chance" * (what == "cells")
    return InputError(
        f"None of the AnnData's {what}, such as {wanted[0]!r}, is among the fitted ones, such as "
        f"{str(names[0])!r}{chance}. Give the AnnData that was fitted."
    )


def _batches(clusters: Clusters, obs: pd.DataFrame) -> tuple[Array, Array] | None:
    """Return the batch of each fitted row and of each cell, if both have that field."""
    fields = clusters.fields
    if fields is None or fields.batch is None:
        return None
    if (column := field_named(list(map(str, obs.columns)), fields.batch)) is None:
        return None
    return comparable(fields.column(fields.batch)), comparable(obs.rename(columns=str)[column])


def rows_of_cells(clusters: Clusters, names: Array, obs: pd.DataFrame, of_samples: bool) -> Array:
    """Return the fitted row of each cell, or -1. `of_samples` says that names hold samples."""
    if _are_positions_of(names, obs.index):
        return names
    fitted, wanted = pd.Series(comparable(names)), pd.Series(comparable(obs.index))
    sizes = clusters.names.sizes if isinstance(clusters.names, Joined) else [len(names)]
    origins = pd.DataFrame({"input": np.repeat(np.arange(len(sizes)), sizes)})
    batches = _batches(clusters, obs)
    has_sample = of_samples & fitted.str.contains(SAMPLE_MARK)
    if has_sample.any() and not wanted.isin(fitted[has_sample]).any():
        parts = fitted.str.partition(SAMPLE_MARK)
        fitted, origins["sample"] = parts[2].where(has_sample, fitted), parts[0][has_sample]
    if not wanted.isin(fitted).any():
        parts = wanted.str.extract(_SUFFIXED).fillna("")
        wanted = parts[0]
        batches = batches or (
            origins.get("sample", origins["input"]).to_numpy(),
            parts[1].to_numpy(),
        )
    samples = origins.groupby(list(origins), dropna=False).ngroup().to_numpy()
    codes, barcodes = pd.factorize(pd.concat([fitted, wanted]).to_numpy())
    cells, asked = _Cells(np.arange(len(names)), codes[: len(names)], samples), codes[len(names) :]

    own, given = batches or (np.zeros(len(names)), np.ones(len(obs)))
    groups = pd.Series(given).groupby(given).indices
    # Cells of a batch that the fit does not know by that name may be of any other.
    homes = pd.Index(list(groups)).get_indexer(own)
    rows = np.full(len(obs), -1)
    for number, places in enumerate(groups.values()):
        is_home = homes == (number if number in homes else -1)
        rows[places] = cells.only(is_home).find(asked[places], barcodes)
    if (rows < 0).all():
        raise _none_found("cells", obs.index, names)
    return rows


def columns_of_genes(names: Array, wanted: pd.Index) -> Array:
    """Return the fitted column of each gene, or -1. scanpy calls a repeated symbol A-1, A-2, …"""
    from anndata.utils import make_index_unique

    if _are_positions_of(names, wanted):
        return names
    unique = make_index_unique(pd.Index(comparable(names), dtype=object)).to_numpy()
    places, others = (match_names(wanted.to_numpy(), known) for known in (names, unique))
    if ((places := np.where(places < 0, others, places)) < 0).all():
        raise _none_found("genes", wanted, names)
    return places


def annotate(adata: Any, key: str, clusters: Clusters, rows: Array, columns: Array) -> None:
    """Write the clusters of these fitted rows and columns, where -1 is none, to the AnnData."""
    labels = np.append(clusters.row_labels, -1)[rows]
    adata.var[key] = as_categories(np.append(clusters.column_labels, -1)[columns])
    # An earlier model may have had more levels.
    for name in list(adata.obs.columns):
        if re.fullmatch(rf"{re.escape(key)}_level_\d+(_title)?", str(name)):
            del adata.obs[name]
    for level in range(len(clusters.levels) + 1):
        name, groups = f"{key}_level_{level}" if level else key, clusters.groups_at(level)[labels]
        adata.obs[name] = as_categories(groups)
        adata.obs[f"{name}_title"] = pd.Categorical(clusters.at(level).titles_by_label[groups])


def as_categories(labels: Array) -> pd.Categorical:
    """Return numbers as scanpy's plots want them: categories of strings, in rising order."""
    used = np.unique(labels[labels >= 0])
    return pd.Categorical.from_codes(pd.Index(used).get_indexer(labels), used.astype(str))
