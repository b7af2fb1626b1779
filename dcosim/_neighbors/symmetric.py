"""Making a graph of nearest rows symmetric, and thinning the hubs that this leaves."""

from functools import partial

import numpy as np

from .._matrix.matrix import BlockMatrix
from .._matrix.profile import block_memory
from .._matrix.rows import Block, even_cuts, stack
from .._matrix.shuffle import Bucket, entries_of_rows, shuffle, shuffle_memory
from .._runtime.stage import Reduction, run_stage
from .._storage.csr import make_csr
from .._storage.folders import Folder
from .._types import Array, Sparse
from .best import best_entries, ranked_entries

#: A row's worst edge that stays. Among equal scores, the earlier row wins.
_BAR = np.dtype([("score", np.float32), ("other", np.uint32)])


def _both_ways(block: Block) -> tuple[Array, Array, Array]:
    """Return each edge and its reverse, in even and in odd columns so that they are not summed."""
    own, others, scores = entries_of_rows(block.rows.read_single(), block.start)
    return np.append(own, others), np.append(2 * others, 2 * own + 1), np.tile(scores, 2)


def _joined(bucket: Bucket) -> Sparse:
    both, width = bucket.read_single(), bucket.shape[1] // 2
    if not both.nnz:
        return stack([both[:, :width]], width)
    columns, is_first = both.indices // 2, np.zeros(both.nnz + 1, bool)
    is_first[1:-1] = np.diff(columns) != 0
    is_first[both.indptr] = True
    firsts = np.flatnonzero(is_first[:-1])
    scores = np.maximum.reduceat(both.data, firsts)
    return make_csr(scores, columns[firsts], np.searchsorted(firsts, both.indptr), width)


def symmetrised(graph: BlockMatrix, folder: Folder) -> BlockMatrix:
    """Return the graph with each edge in both directions, and the larger score if they differ."""
    cuts = even_cuts(graph.length_bounds + graph.profile.df)
    readers = [partial(_both_ways, block) for block in graph.even_blocks()]
    buckets = shuffle(
        readers, cuts, 2 * graph.shape[0], folder / "dealt", None, 2 * shuffle_memory()
    )
    makers = [partial(_joined, bucket) for bucket in buckets]
    joined = BlockMatrix.made_by(makers, folder / "joined", shuffle_memory())
    (folder / "dealt").remove()
    return joined


def _bars_of(block: Block, most: int) -> Array:
    """Return the `most`-th best edge of each longer row, and a score of -inf for the others."""
    rows = block.rows.read_single()
    is_long, last = np.diff(rows.indptr) > most, slice(most - 1, None, most)
    bars = np.full(rows.shape[0], np.array((-np.inf, 0), _BAR))
    _, others, scores = ranked_entries(best_entries(rows[is_long], most))
    bars["score"][is_long], bars["other"][is_long] = scores[last], others[last]
    return bars


def _reaches(scores: Array, others: Array, bars: Array) -> Array:
    return (scores > bars["score"]) | (scores == bars["score"]) & (others <= bars["other"])


def _above_bars(block: Block, folder: Folder) -> Sparse:
    rows, bars = block.rows.read_single(), folder.read("bars").view(_BAR)
    own, others, scores = entries_of_rows(rows, block.start)
    kept = np.flatnonzero(_reaches(scores, others, bars[own]) & _reaches(scores, own, bars[others]))
    return make_csr(scores[kept], others[kept], np.searchsorted(kept, rows.indptr), len(bars))


def thinned(graph: BlockMatrix, most: int, folder: Folder) -> BlockMatrix:
    """Return a symmetric graph less each edge that is below the best `most` of either end."""
    if graph.length_bounds.max() <= most:
        return graph
    blocks = graph.even_blocks()
    tasks = [partial(_bars_of, block, most) for block in blocks]
    run_stage(None, [Reduction(tasks, np.append, partial(folder.write, "bars"))], block_memory())
    makers = [partial(_above_bars, block, folder) for block in blocks]
    return BlockMatrix.made_by(makers, folder / "edges", block_memory())
