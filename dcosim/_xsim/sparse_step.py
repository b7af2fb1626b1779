"""The half step's sparse output: each row's best `top_k`, so that nothing square ever exists."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse

from .._matrix.matrix import BlockMatrix
from .._matrix.profile import block_memory, row_sums
from .._matrix.rows import Block, Rows, stack
from .._matrix.shuffle import entries_of_rows
from .._matrix.steps import reciprocal, scale_rows, with_values
from .._neighbors.exact import Index, best_matches
from .._neighbors.graph import nearest_graph, symmetrised, thinned
from .._neighbors.products import Products
from .._runtime.run import Run
from .._runtime.stage import Reduction, run_stage
from .._storage.arrays import ChunkedArray
from .._storage.folders import Folder, MemoryFolder
from .._types import Array, Sparse
from .measure import Measure
from .operands import WholeRows
from .similarity import SparseSimilarity, finish_values
from .threshold import BinCounter, CountedTile, Histogram, count_within, find_threshold

#: A similarity that the next half step goes through keeps so many times `top_k` in a row. Many
#: rare columns choose the same common one, and through it every row would reach them all.
HUB_FACTOR = 5


def _squared_lengths(block: Sparse) -> Array:
    return row_sums(block, np.square(block.data, dtype=float))


@dataclass(frozen=True, eq=False)
class Expansion:
    """Add to a row b the `count` largest entries of b (S − I) N, at a length of |b| · weight / n.

    N holds the columns' norms. n is the row's effective number of entries, (Σ|b|)² / Σb², so a
    long row hardly changes.
    """

    related: Index
    count: int
    weight: float

    @classmethod
    def of(cls, inner: SparseSimilarity, measure: Measure) -> Self:
        others = inner.whole().copy()
        others.setdiag(0)
        others.eliminate_zeros()
        # Without their norms, rare columns would win, which few other rows could match.
        if (scales := inner.known_scales()) is not None:
            others.data *= reciprocal(scales).astype(np.float32)[others.indices]
        related = Index.of_postings(MemoryFolder(), others)
        return cls(related, measure.added_entries(inner.size), measure.expand)

    def __call__(self, block: Sparse) -> Sparse:
        added, squares = best_matches(block, self.related, self.count), _squared_lengths(block)
        share = self.weight * squares * reciprocal(row_sums(block, abs(block.data)) ** 2)
        factors = share * np.sqrt(squares * reciprocal(_squared_lengths(added)))
        return stack([block + scale_rows(added, factors)], block.shape[1])


def _absolute_sums(block: Block) -> Array:
    return row_sums(abs(block.rows.read_single()))


def _expanded(inner: SparseSimilarity, measure: Measure, rows: Rows) -> Sparse:
    return Expansion.of(inner, measure)(rows.read_single())


def _products(rows: WholeRows, inner: Any, measure: Measure, folder: Folder) -> Products:
    """Return B S Bᵀ; or with `expand`, the plain products of the rows that S has filled out."""
    matrix = rows.matrix
    if not isinstance(inner, SparseSimilarity):
        return Products(matrix)
    products = Products(matrix, BlockMatrix.stored(inner.matrix))
    if not (measure.expand and rows.may_expand):
        return products
    bounds = matrix.length_bounds + measure.added_entries(matrix.shape[1])
    blocks = matrix.with_bounds(bounds).blocks()
    makers = [partial(_expanded, inner, measure, block.rows) for block in blocks]
    memory = block_memory() + 2 * products.inner_memory
    return Products(BlockMatrix.made_by(makers, folder, memory, "Adding related columns"))


def _scales(products: Products, measure: Measure) -> Array:
    if measure.norm == "l2":
        return measure.scales(products.diagonal)
    tasks = [partial(_absolute_sums, block) for block in products.matrix.blocks()]
    return measure.scales(np.concatenate(run_stage(None, tasks, block_memory())))


def _below_diagonal(block: Block) -> CountedTile:
    """Return the block's entries below the diagonal, as if they were a tile of one row."""
    rows, columns, values = entries_of_rows(block.rows.read_single(), block.start)
    return values[columns < rows][None], 1, False


def _histogram(block: Block) -> Histogram:
    counter = BinCounter()
    counter.add(_below_diagonal(block))
    return counter.histogram()


def _count_within(block: Block, coarse_bin: int) -> Array:
    return count_within([_below_diagonal(block)], coarse_bin)


def _threshold(graph: BlockMatrix, measure: Measure) -> tuple[float, float]:
    """Find the threshold among all pairs, where those that were not kept count as 0."""

    def total(count: Any, *more: int) -> Any:
        job = Reduction([partial(count, block, *more) for block in graph.blocks()], operator.add)
        return run_stage(None, [job], block_memory())[0]

    size, within = graph.shape[0], partial(total, _count_within)
    zeros = (size * (size - 1) - graph.bounds.total) // 2
    return find_threshold(total(_histogram), size, measure, within, zeros)


def _finished(measure: Measure, cut: float, block: Sparse, numbers: Array) -> Sparse:
    """Prune and root some rows, and put 1 on their diagonal."""
    values = with_values(block, finish_values(block.data, cut, measure.power, measure.decay))
    ones = (np.ones(len(numbers), np.float32), numbers, np.arange(len(numbers) + 1))
    return stack([values + scipy.sparse.csr_array(ones, shape=block.shape)], block.shape[1])


def keep_top_k(
    terms: Sequence[Any], measure: Measure, folder: Folder, run: Run, label: str, is_last: bool
) -> SparseSimilarity:
    """Keep the pairs in which either row is among the other's best. Operands are `WholeRows`."""
    [term], count = terms, measure.top_k or 1
    products = _products(term.left, term.inner, measure, run.work / "expanded")
    scales, size = _scales(products, measure), products.size
    products = products.over(products.matrix.changed(scale_rows, row_values=scales))
    nearest = nearest_graph(products, count, run.work / "search", measure.neighbors, label)
    graph = symmetrised(nearest, run.work / "graph")
    graph = graph if is_last else thinned(graph, HUB_FACTOR * count, run.work / "thinned")
    threshold, cut = _threshold(graph, measure) if measure.prune else (-np.inf, -np.inf)
    finished = graph.changed(partial(_finished, measure, cut), row_values=np.arange(size))
    finished.write(folder)
    ChunkedArray.of(folder / "scales", scales)
    return SparseSimilarity(size, term.left.outer.step, folder, count, threshold)
