"""Which rows of a batch a model has already. Each row is known by a digest of its content."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import xxhash

from .._ingest.dataset import Dataset
from .._ingest.fields import KeptFields
from .._ingest.names import comparable
from .._ingest.sources import BATCH_CHARACTERS
from .._ingest.texts import joined
from .._kernels.rows import row_digests
from .._matrix.matrix import BlockMatrix
from .._matrix.row_values import RowValues, over_parts, stored_if_long
from .._matrix.sweep import values_of_rows
from .._runtime.run import unnamed_run
from .._runtime.stage import run_stage
from .._storage.folders import Folder
from .._storage.state import fingerprint, stored
from .._types import Array, Sparse
from .clusters import Clusters

#: The earlier rows' names are compared with a batch's so many at a time.
_NAMES_AT_ONCE = 2**18

log = logging.getLogger("dcosim")


def _text_digests(read: Callable[[], pa.Array]) -> Array:
    texts = joined(read()).fill_null("").to_pylist()
    # Exports of one ticket differ in their line ends.
    digests = (xxhash.xxh3_64_intdigest(t.strip().replace("\r\n", "\n").encode()) for t in texts)
    return np.fromiter(digests, np.uint64, len(texts))


def _entry_digests(n_columns: int, block: Sparse, _products: Array) -> tuple[Array]:
    bits = block.data.view(np.uint32)
    return (row_digests(block.indptr, block.indices, bits, n_columns),)


def _matrix_digests(matrix: BlockMatrix, n_columns: int, folder: Folder) -> RowValues:
    nothing, finish = np.zeros((1, matrix.shape[1]), np.float32), partial(_entry_digests, n_columns)
    return values_of_rows(matrix, nothing, finish, {"uint64": folder}, "Noting the rows")[0]


def _digests_of(data: Dataset, of_texts: bool, n_columns: int, folder: Folder) -> RowValues:
    """Return a digest of each row's text; or else of its first columns, or of its vector."""
    if data.texts is None or not of_texts:
        if data.vectors is not None and not data.matrix.nnz:
            return _matrix_digests(data.vectors, data.vectors.shape[1], folder)
        return _matrix_digests(data.matrix, n_columns, folder)
    readers, places = data.texts.in_use()
    tasks = [partial(_text_digests, read) for read in readers]
    digests = np.concatenate(run_stage(None, tasks, 8 * BATCH_CHARACTERS))
    return stored_if_long(digests if places is None else digests[places], folder)


def _total(_first: int, digests: Array) -> int:
    return int(digests.sum())


def _sum_of_hashes(values: Any) -> int:
    return int(pd.util.hash_pandas_object(pd.Series(values), index=False).to_numpy().sum())


def content_of(digests: RowValues, fields: KeptFields | None) -> str:
    """Return a digest of a batch's rows and their dates, which is the same in any order."""
    sums = [len(digests), over_parts(_total, int.__add__, digests) % 2**64]
    if fields is not None and fields.time is not None:
        dates = pd.to_datetime(fields.column(fields.time)).dt.tz_localize(None)
        sums.append(_sum_of_hashes(dates.dt.as_unit("s")))
    return fingerprint(sums)


def _contents_in_format_2(wide: Dataset, n_columns: int) -> set[str]:
    """Return the digests by which format 2 knew these rows: if fitted, and if in a batch."""
    profile = wide.matrix.profile
    sums = [profile.column_totals[:n_columns]]
    if wide.vectors is not None and wide.reading.encoder is None:
        sums.append(wide.vectors.profile.column_totals)
    df = profile.df[:n_columns].astype(np.int64)
    counts = fingerprint([wide.shape[0], df, *(each.astype(np.float32) for each in sums)])
    more = [wide.column_names_or_numbers[n_columns:][profile.df[n_columns:] > 0].astype(str)]
    if wide.row_names is not None:
        more.append(wide.row_names[:].astype(str))
    if wide.fields is not None and wide.fields.time is not None:
        more.append(wide.fields.column(wide.fields.time).astype(str))
    return {counts, fingerprint([counts, *map(_sum_of_hashes, more)])}


def _rows_named(names: Any, ids: Array) -> pd.DataFrame:
    """Return the `row` and `id` of each earlier row whose name is among these."""
    found = []
    for start in range(0, len(names), _NAMES_AT_ONCE):
        own = pd.Series(comparable(names[start : start + _NAMES_AT_ONCE]))
        own = own[own.isin(ids)]
        found.append(pd.DataFrame({"row": start + own.index, "id": own.to_numpy()}))
    return pd.concat(found, ignore_index=True)


def _paired(batch: pd.DataFrame, earlier: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return each `place` in the batch with the earlier `row` of its keys. Repeats pair in turn."""
    left, right = (each.assign(turn=each.groupby(keys).cumcount()) for each in (batch, earlier))
    return left.merge(right, on=[*keys, "turn"])[["place", "row"]]


@dataclass(frozen=True, eq=False)
class Overlap:
    """The rows of a batch that the model has: their places in the batch, and in the model."""

    places: Array
    rows: Array

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0, int), np.zeros(0, int))


@stored("batches")
@dataclass(frozen=True, eq=False)
class Batches:
    """What a model notes of the rows that it has taken in, the fitted ones included."""

    #: The `content_of` the fitted rows, and of each batch since.
    contents: list[str]
    #: The digests of the last rows, in parts. Rows that came before format 3 have none.
    digests: list[RowValues]
    of_texts: bool
    #: The number of fitted columns.
    n_columns: int
    #: Common terms that the fit left out, and that no update is to bring back.
    unwanted: list[str]
    n_last_rows: int | None = None

    @classmethod
    def of(cls, data: Dataset, unwanted: list[str], folder: Folder) -> Self:
        """Note the fitted rows. The digests of very many go to the folder."""
        how = data.texts is not None, data.shape[1]
        digests = _digests_of(data, *how, folder)
        return cls([content_of(digests, data.fields)], [digests], *how, unwanted)

    def digests_of(self, wide: Dataset) -> Array:
        with unnamed_run(in_memory=True) as run:
            return _digests_of(wide, self.of_texts, self.n_columns, run.work)[:]

    def followed_by(self, content: str, digests: Array) -> Self:
        """Return the notes after a batch, of which the rows with these digests were new."""
        parts = [*self.digests, digests] if len(digests) else self.digests
        contents = [*self.contents, content]
        return replace(self, contents=contents, digests=parts, n_last_rows=len(digests))

    def _digests_at(self, rows: Array, n_rows: int) -> tuple[Array, Array]:
        """Return these rows' digests, and which of them are known."""
        digests, first = np.zeros(len(rows), np.uint64), n_rows
        for part in reversed(self.digests):
            first -= len(part)
            is_here = (first <= rows) & (rows < first + len(part))
            digests[is_here] = part[rows[is_here] - first]
        return digests, rows >= first

    def overlap(self, clusters: Clusters, wide: Dataset, digests: Array) -> Overlap | None:
        """Return the rows that the model has, or None if it has the whole batch. Say which."""
        by_ids = clusters.names is not None and wide.row_names is not None
        if by_ids and len((found := self._by_ids(clusters, wide, digests)).rows):
            return found
        # Rows with nothing in the fitted columns all have the digest 0, however they differ.
        is_known = (
            not by_ids and digests.any() and content_of(digests, wide.fields) in self.contents
        )
        if sum(map(len, self.digests)) < clusters.shape[0]:
            is_known |= not _contents_in_format_2(wide, self.n_columns).isdisjoint(self.contents)
        if is_known:
            return None
        if not by_ids:
            self._say_copies(digests)
        return Overlap.none()

    def _by_ids(self, clusters: Clusters, wide: Dataset, digests: Array) -> Overlap:
        assert wide.row_names is not None
        ids = comparable(wide.row_names[:])
        batch = pd.DataFrame({"place": np.arange(len(ids)), "id": ids, "digest": digests})
        earlier = _rows_named(clusters.names, ids)
        earlier["digest"], is_known = self._digests_at(earlier["row"].to_numpy(), clusters.shape[0])
        is_known &= wide.texts is not None or not self.of_texts
        same = _paired(batch, earlier[is_known], ["id", "digest"])
        left = batch[~batch["place"].isin(same["place"])]
        others = _paired(left, earlier[~earlier["row"].isin(same["row"])], ["id"])
        # With no digest to compare, the ids of texts are trusted, and those of a matrix are not.
        n_trusted = self.of_texts * int(others["row"].isin(earlier["row"][~is_known]).sum())
        n_changed, n_repeated = len(others) - n_trusted, len(same) + len(others)
        if not n_repeated:
            return Overlap.none()
        if 2 * n_changed >= n_repeated:
            log.warning(
                "%s of the batch's ids are in the model, but mostly for other content. So they "
                "are taken to be reused, as barcodes are, and all its rows are added",
                f"{n_repeated:,}",
            )
            return Overlap.none()
        what = "text" if self.of_texts else "content"
        changed = f". The {what} of {n_changed:,} changed; each keeps its cluster"
        log.warning(
            "The model has %s of the batch's %s rows already, and counts them once%s",
            f"{n_repeated:,}",
            f"{len(ids):,}",
            changed if n_changed else "",
        )
        both = pd.concat([same, others])
        return Overlap(both["place"].to_numpy(), both["row"].to_numpy())

    def _say_copies(self, digests: Array) -> None:
        copies = partial(_among, digests)
        is_copy = np.zeros(len(digests), bool)
        for part in self.digests:
            is_copy |= over_parts(copies, np.logical_or, part)
        if count := int(is_copy[digests != 0].sum()):
            log.warning(
                "%s of the batch's %s rows copy earlier ones, and are added too. If exports "
                "overlap, give the rows ids (--id), so that each counts once",
                *(f"{count:,}", f"{len(digests):,}"),
            )


def _among(digests: Array, _first: int, earlier: Array) -> Array:
    return pd.Index(digests).isin(earlier)


def warn_of_lacks(batch: Dataset, clusters: Clusters) -> None:
    """Warn if a batch lacks the ids, dates or fields that the earlier rows had."""
    own, earlier = batch.fields or KeptFields({}), clusters.fields or KeptFields({})
    if earlier.time is not None and own.time is None:
        log.warning("The batch has no dates, so trends leave it out. Name their field (--time)")
    for name in sorted({*earlier.columns} - {*own.columns, earlier.time}):
        log.warning("The batch lacks the kept field %r", name)
    if clusters.names is not None and batch.row_names is None:
        log.warning("The batch has no ids, so its rows are numbered. Name their field (--id)")
