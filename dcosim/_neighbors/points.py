"""Each point's nearest, exactly, among dense points that one task can hold."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from .._kernels.product import empty
from .._kernels.search import search_tile
from .._kernels.vectors import LANES
from .._matrix.matrix import BlockMatrix
from .._runtime import cluster
from .._storage.folders import Folder
from .._types import Array, Sparse
from .best import new_heaps, rows_of_heaps

#: The products of so many queries with so many points stay in cache.
_QUERIES, _TARGETS = 256, 2_048


def _nearest_points(read: Callable[[], Array], start: int, stop: int, count: int) -> Sparse:
    points, heaps = read(), new_heaps(stop - start, count)
    # No sparse entries are left to add to the products.
    nothing = np.zeros(_QUERIES + 1, np.int32), np.zeros(0, np.int32), np.zeros(0, np.float32)
    for first in range(0, len(points), _TARGETS):
        some = points[first : first + _TARGETS]
        targets = np.zeros((points.shape[1], -(-len(some) // LANES) * LANES), np.float32)
        targets[:, : len(some)] = some.T
        sums = empty(_QUERIES, targets.shape[1])
        for at in range(start, stop, _QUERIES):
            own = np.arange(at, min(at + _QUERIES, stop))
            products = np.matmul(points[at : own[-1] + 1], targets, out=sums[: len(own)])
            queries, best = (nothing[0][: len(own) + 1], *nothing[1:]), heaps[at - start :]
            search_tile(queries, nothing, products, True, first, own, best)
    return rows_of_heaps(heaps, len(points))


def nearest_points(
    read: Callable[[], Array], shape: tuple[int, int], count: int, folder: Folder
) -> BlockMatrix:
    """As `nearest_graph`, for the points that each task gets by `read`."""
    size, n_batches = shape[0], -(-shape[0] // _QUERIES)
    # A batch of queries computes the same in any task.
    firsts = np.linspace(0, n_batches, min(cluster.parallel_tasks(), n_batches) + 1).astype(int)
    borders, count = np.minimum(firsts * _QUERIES, size).tolist(), max(1, min(count, size - 1))
    makers = [partial(_nearest_points, read, *ends, count) for ends in pairwise(borders)]
    memory = 8 * shape[1] * (size + _TARGETS) + 40 * size * count
    return BlockMatrix.made_by(makers, folder, memory, "Finding neighbours")
