"""Markers: the columns that more of a cluster's rows have than other rows of the same batches."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Self

import numpy as np
import pandas as pd
import scipy.sparse

from .._checks import check_count
from .._ingest.batching import batch_codes
from .._ingest.dataset import Dataset
from .._ingest.fields import KeptFields
from .._matrix.matrix import BlockMatrix
from .._matrix.profile import block_memory
from .._matrix.row_values import RowValues, over_parts, sizes_of, window
from .._matrix.rows import Rows
from .._matrix.steps import reciprocal, with_values
from .._mixture.sums import sum_rows
from .._runtime.stage import Reduction, run_stage
from .._types import Array, Sparse
from ..errors import InputError
from .clusters import Clusters

#: A batch judges a cluster's markers if it has so many rows inside the cluster and outside it, and
#: this part of the cluster's usual share. A few strays would veto the markers of a type it lacks.
_FEWEST_ROWS, _PART_OF_USUAL_SHARE = 5, 0.1
#: A marker holds in a batch whose own gap is this part of its score. Half of all gaps pass 0.
_PART_OF_SCORE = 0.25
#: Only a cluster's best columns are counted batch by batch: so many, or so many times those wanted.
_CANDIDATES, _CANDIDATES_EACH = 200, 4


def _count_pairs(shape: tuple[int, int], _first: int, labels: Array, batches: RowValues) -> Array:
    pairs = (labels.astype(np.int64) * shape[1] + batches[:])[labels >= 0]
    return np.bincount(pairs, minlength=shape[0] * shape[1]).reshape(shape)


@dataclass(frozen=True, eq=False)
class Strata:
    """Rows by cluster and batch. With no field of batches, all are in one."""

    labels: RowValues
    batches: RowValues
    names: Array
    #: Clusters' numbers × batches.
    sizes: Array

    @classmethod
    def of(cls, labels: RowValues, n_numbers: int, fields: KeptFields | None) -> Self:
        if fields is None or fields.batch is None:
            zeros = np.broadcast_to(np.int32(0), len(labels))
            return cls(labels, zeros, np.array([None]), sizes_of(labels, n_numbers)[:, None])
        names, batches = batch_codes(fields, len(labels))
        count = partial(_count_pairs, (n_numbers, len(names)))
        return cls(labels, batches, names, over_parts(count, np.add, labels, batches))

    def judges(self, cluster: int) -> Array:
        """Return the batches in which the cluster can be compared with other rows."""
        inside, totals = self.sizes[cluster], self.sizes.sum(axis=0)
        has_it = inside >= _PART_OF_USUAL_SHARE * totals * inside.sum() / totals.sum()
        return np.flatnonzero(has_it & (np.minimum(inside, totals - inside) >= _FEWEST_ROWS))

    def summed(
        self, matrix: BlockMatrix, count: Callable[[Sparse, Array, Array], Sparse]
    ) -> Sparse:
        """Return the sum over the blocks of count(presence, labels, batches)."""
        tasks = [
            partial(
                _count_block,
                count,
                block.rows,
                window(self.labels, block.start, block.stop),
                window(self.batches, block.start, block.stop),
            )
            for block in matrix.blocks()
        ]
        label = "Counting markers" if len(tasks) > 8 else None
        return run_stage(label, [Reduction(tasks, add)], 2 * block_memory())[0]


def _count_block(
    count: Callable[[Sparse, Array, Array], Sparse],
    rows: Rows,
    labels: Callable[[], Array],
    batches: Callable[[], Array],
) -> Sparse:
    block, own = rows.read(), labels()
    present = with_values(block, (block.data > 0).astype(np.float32))
    return count(present, own, np.where(own < 0, -1, batches())).astype(np.int64)


def _margins(shape: tuple[int, int], present: Sparse, labels: Array, batches: Array) -> Sparse:
    """Return the counts of each cluster, above those of each batch."""
    parts = [sum_rows(present, labels, shape[0]), sum_rows(present, batches, shape[1])]
    return scipy.sparse.vstack(parts, "csr")


def _by_pair(
    wanted: Sparse, n_batches: int, present: Sparse, labels: Array, batches: Array
) -> Sparse:
    """Return the counts of each cluster's `wanted` columns, in a row for each of its batches."""
    pairs, places = np.unique(labels.astype(np.int64) * n_batches + batches, return_inverse=True)
    sums = sum_rows(present, np.where(labels < 0, -1, places), len(pairs))
    kept = sums.multiply(wanted[np.maximum(pairs, 0) // n_batches]).tocoo()
    shape = wanted.shape[0] * n_batches, wanted.shape[1]
    return scipy.sparse.csr_array((kept.data, (pairs[kept.row], kept.col)), shape)


def _candidates(
    strata: Strata, cluster: int, own: Sparse, by_batch: Sparse, everywhere: Array, most: int
) -> pd.DataFrame:
    """Return a cluster's best columns by the Mantel-Haenszel difference of shares."""
    sizes, totals = strata.sizes[cluster], strata.sizes.sum(axis=0)
    columns, counts = own.indices, own.data
    inside = counts / max(sizes.sum(), 1)
    outside = (everywhere[columns] - counts) / max(totals.sum() - sizes.sum(), 1)
    scores = (inside - outside) * (sizes.sum() < totals.sum())
    if len(sizes) > 1 and len(strata.judges(cluster)):
        shares = sizes * reciprocal(totals.astype(float))
        scores = (counts - (shares @ by_batch)[columns]) / (shares @ (totals - sizes))
    scores = scores.round(12)  # or rounding would make a marker of a column that all rows have
    best = np.lexsort((columns, -scores))[: min(most, np.count_nonzero(scores > 0))]
    table = {"column": columns, "score": scores, "inside": inside, "outside": outside}
    return pd.DataFrame({name: values[best] for name, values in table.items()})


def _held(
    strata: Strata, cluster: int, found: pd.DataFrame, by_pair: Sparse, by_batch: Sparse
) -> pd.DataFrame:
    """Return the candidates that hold in most of the batches that can judge them."""
    judges, columns = strata.judges(cluster), found["column"].to_numpy()
    sizes, totals = strata.sizes[cluster, judges, None], strata.sizes.sum(axis=0)[judges, None]
    inside = by_pair[cluster * len(strata.names) + judges][:, columns].toarray()
    gaps = inside / sizes - (by_batch[judges][:, columns].toarray() - inside) / (totals - sizes)
    votes = (gaps >= _PART_OF_SCORE * found["score"].to_numpy()).sum(axis=0)
    return found.assign(batches=votes)[(2 * votes > len(judges)) | (len(judges) == 0)]


def markers(clusters: Clusters, data: Dataset, strata: Strata, n: int) -> pd.DataFrame:
    """Return at most `n` markers of each cluster among the rows of `data`, which `strata` sorts."""
    check_count("n", n)
    if data.needing_columns("markers").matrix.profile.first_negative is not None:
        raise InputError(
            "markers counts the rows that have each column, so it needs values of at least 0. "
            "For signed data, use top_columns."
        )
    n_numbers, n_batches = strata.sizes.shape
    margins = strata.summed(data.matrix, partial(_margins, (n_numbers, n_batches)))
    by_batch, most = margins[n_numbers:], max(_CANDIDATES, _CANDIDATES_EACH * n)
    everywhere = by_batch.sum(axis=0)
    found = {
        c: _candidates(strata, c, margins[[c]], by_batch, everywhere, most)
        for c in clusters.numbers.tolist()
    }
    if n_batches > 1:
        listed = pd.concat(found)["column"]
        places = listed.index.get_level_values(0), listed.to_numpy()
        wanted = scipy.sparse.csr_array((np.ones(len(listed)), places), (n_numbers, data.shape[1]))
        by_pair = strata.summed(data.matrix, partial(_by_pair, wanted, n_batches))
        found = {c: _held(strata, c, own, by_pair, by_batch) for c, own in found.items()}
    table = pd.concat({c: own.head(n) for c, own in found.items()})
    numbers = table.index.get_level_values(0).to_numpy(np.int64)
    names = {
        "cluster": numbers,
        "title": clusters.titles_by_label[numbers],
        "rank": table.groupby(numbers).cumcount().to_numpy() + 1,
        "name": clusters.column_names_or_numbers[table.pop("column").to_numpy()],
    }
    return pd.DataFrame(names).join(table.reset_index(drop=True))
