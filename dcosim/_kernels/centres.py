"""Each point's few nearest centres, and the nearest among those.

A centre scores its product with the point, less half its square length.
"""

import numpy as np
from numpy import float32, uint32

from .._types import Array
from .jit import kernel, summing_kernel


@kernel
def list_nearest(products: Array, halves: Array, lists: Array) -> None:
    """Fill each point's list with its best centres, falling. Among equals the lower one wins."""
    length = lists.shape[1]
    best = np.empty(length, float32)
    for point in range(len(products)):
        own, listed = products[point], lists[point]
        best[:], listed[:], bar = -np.inf, 0, float32(-np.inf)
        for centre in range(len(own)):
            score = own[centre] - halves[centre]
            if score > bar:
                place = length - 1
                while place and score > best[place - 1]:
                    best[place], listed[place] = best[place - 1], listed[place - 1]
                    place -= 1
                best[place], listed[place] = score, centre
                bar = best[length - 1]


@summing_kernel
def nearest_listed(points: Array, centres: Array, halves: Array, lists: Array) -> Array:
    labels = lists[:, 0].copy()
    for point in range(len(points)):
        own, best = points[point], -np.inf
        for listed in lists[point]:
            centre, score = centres[uint32(listed)], -halves[uint32(listed)]
            for axis in range(len(own)):
                score += own[axis] * centre[axis]
            if score > best:
                best, labels[point] = score, listed
    return labels
