"""Likely neighbours, at a cost that is linear in the entries.

A sparse row is searched for by its most telling entries, in an index that keeps each column's
heaviest postings. A dense row is first turned into a sparse one: its likeness to a few landmarks.
"""

from functools import partial

import numpy as np

from .._kernels.spread import telling_entries
from .._matrix.matrix import BlockMatrix
from .._matrix.profile import row_sums
from .._matrix.rows import Block, Rows, blocks_of, cut_by_entries, even_cuts
from .._matrix.shuffle import Bucket, EntryReader, entries_of_rows
from .._matrix.steps import reciprocal, scale_rows, with_values
from .._runtime import settings
from .._storage.csr import make_csr
from .._storage.folders import Folder
from .._types import Array, Sparse
from .best import arrays_of
from .exact import best_matches
from .index import Index, build_index, tile_entries
from .products import Products, read_inner
from .twins import hash_rows, twins_in

MOST_POSTINGS = 512
#: How many postings a row may visit: so many for each of its entries, and at least so many.
_BUDGET_PER_ENTRY, _LEAST_BUDGET = 48, 2_048
#: Looking a column up costs as much as this many postings.
_LOOKUP_COST = 16
#: An entry's priority is its square over this power of the number of rows that use its column.
_RARITY = 0.8
#: A column whose postings were cut counts by this power of the share that is left.
_TRUST = 0.5
#: Finding and scoring candidates costs about this many times their budget.
_OVERHEAD = 2
_DENSE = 0.25
_LANDMARKS_PER_ROOT, _NEAREST_LANDMARKS = 24, 32


def candidate_count(count: int) -> int:
    return 2 * count + 40


def _budgets(lengths: Array, wanted: int) -> Array:
    least = max(_LEAST_BUDGET, _LOOKUP_COST * wanted)
    return np.maximum(_BUDGET_PER_ENTRY * lengths.astype(np.int64), least)


def saves_work(products: Products, count: int) -> bool:
    """Return whether candidates cost less than every posting. With an S they are taken to."""
    if products.inner is not None:
        return True
    postings = np.square(products.df, dtype=float).sum()
    budgets = _budgets(products.matrix.length_bounds, candidate_count(count))
    return bool(postings > _OVERHEAD * budgets.sum())


def _likeness_to(landmarks: Index, block: Sparse) -> Sparse:
    """Return each row's nearest landmarks as a unit row, weighted by their lead over the last."""
    near = best_matches(block, landmarks, min(_NEAREST_LANDMARKS, landmarks.n_rows))
    lengths = np.diff(near.indptr)
    least = np.minimum.reduceat(np.append(near.data, np.inf), near.indptr[:-1]).repeat(lengths)
    margins = with_values(near, (near.data - least + 0.02 * abs(least)).astype(np.float32))
    return scale_rows(margins, reciprocal(np.sqrt(row_sums(margins, np.square(margins.data)))))


def _by_landmarks(products: Products, folder: Folder) -> Products:
    size = products.size
    count = min(size, int(_LANDMARKS_PER_ROOT * np.sqrt(size)))
    chosen = products.matrix.take(np.linspace(0, size - 1, count).astype(int))
    landmarks = build_index(chosen, products.df * count // size, folder / "landmarks")
    blocks = products.queries.changed(partial(_likeness_to, landmarks), count).blocks()
    makers = [block.rows.read_single for block in blocks]
    memory = 60 * settings.block_entries() + products.inner_memory
    return Products(BlockMatrix.made_by(makers, folder / "codes", memory, "Placing rows"))


def _oriented(own: Array, other: Array, folder: Folder) -> tuple[Array, Array, Array]:
    """Return each pair in one fixed order, as entries.

    Scoring costs the second row's length, so a much longer row comes first. Otherwise the later
    one does, which spreads the work: many copies of a row all name the same early ones.
    """
    sizes = folder.read("sizes")
    leads = (sizes[own] > sizes[other]) | ((sizes[own] == sizes[other]) & (own > other))
    return np.where(leads, own, other), np.where(leads, other, own), np.ones(len(own), np.float32)


def _twin_pairs(bucket: Bucket, folder: Folder) -> tuple[Array, Array, Array]:
    return _oriented(*twins_in(bucket), folder)


def _candidate_pairs(
    block: Block, inner: Rows | None, index: Index, count: int, folder: Folder
) -> tuple[Array, Array, Array]:
    """Return the pairs that a search by the rows' most telling entries finds."""
    rows, postings = block.rows.read_single(), index.counts()
    budgets = _budgets(np.diff(rows.indptr), count)
    df = np.maximum(folder.read("df").view(np.int64), 1)
    merits, capacity = (df**-_RARITY).astype(np.float32), (budgets // _LOOKUP_COST + 1).sum()
    related = arrays_of(read_inner(inner, rows.shape[1]))
    costs = (postings + _LOOKUP_COST).astype(np.int32)
    values, columns, indptr = telling_entries(
        arrays_of(rows), related, merits, costs, budgets, capacity
    )
    del related
    queries = make_csr(values, columns, indptr, rows.shape[1])
    queries.data *= ((postings / df) ** _TRUST).astype(np.float32)[queries.indices]
    own, other, _ = entries_of_rows(best_matches(queries, index, count, block.start), block.start)
    return _oriented(own, other, folder)


def candidate_memory(entries: int) -> int:
    return 30 * min(tile_entries(), entries)


def candidate_readers(products: Products, count: int, folder: Folder) -> list[EntryReader]:
    """Return tasks that give the pairs worth scoring, for each row's `count` nearest."""
    # Lengths are told apart only by their power of four.
    folder.write("sizes", (np.log2(products.matrix.length_bounds + 1) // 2).astype(np.uint8))
    if products.df.sum() > _DENSE * products.size * np.count_nonzero(products.df):
        products = _by_landmarks(products, folder)
    matrix, wanted = products.matrix, min(candidate_count(count), products.size - 1)
    folder.write("df", products.df.astype(np.int64))
    index = build_index(matrix, products.df, folder / "index", max(MOST_POSTINGS, wanted))
    sizes = _budgets(matrix.length_bounds, wanted) // _LOOKUP_COST + 4 * wanted
    cuts = (even_cuts if index.is_tall else cut_by_entries)(sizes, tile_entries())
    search = partial(_candidate_pairs, index=index, count=wanted, folder=folder)
    twins = [
        partial(_twin_pairs, bucket, folder) for bucket in hash_rows(matrix, folder / "hashes")
    ]
    searches = [
        partial(search, block, products.inner_rows) for block in blocks_of(matrix.rows, cuts)
    ]
    return [*searches, *twins]
