"""Each row as a blend of clusters: its terms by EM, and its vector by least squares."""

import numpy as np
from numpy import float64, uint32, uint64

from .._types import Array
from .jit import kernel
from .spread import Csr

#: What is left to a cluster that cannot pay the price, so that it may still come back.
_LEFT = 0.01


@kernel
def term_shares(rows: Csr, lifts: Csr, prices: Array, plan: Array, out: Array) -> None:
    """Write each row's shares of the clusters, or zeros if no cluster has any of its terms.

    Term j is 1 + lifts[j, k] times as likely in cluster k as in none. In the steps that `plan`
    marks, each cluster pays the row's price out of the weight that it explains.
    """
    indptr, terms, values = rows
    starts, clusters, ratios = lifts
    count = out.shape[1]
    shares, gains = np.empty(count, float64), np.empty(count, float64)
    for i in range(len(indptr) - 1):
        shares[:] = 1 / count
        for pays in plan:
            gains[:], common = 0, 0.0
            for at in range(indptr[i], indptr[i + 1]):
                first, stop, likelihood = starts[terms[at]], starts[terms[at] + 1], 1.0
                for cell in range(uint64(first), uint64(stop)):
                    likelihood += shares[uint32(clusters[cell])] * ratios[cell]
                weight = values[at] / likelihood if first < stop else 0.0
                common += weight
                for cell in range(uint64(first), uint64(stop)):
                    gains[uint32(clusters[cell])] += weight * ratios[cell]
            for k in range(count):
                explained = shares[k] * (common + gains[k])
                shares[k] = max(explained - pays * prices[i], _LEFT * explained)
            shares *= 1 / shares.sum() if common else 0.0
        for k in range(count):
            out[i, k] = shares[k]


@kernel
def vector_shares(products: Array, cosines: Array, price: float, n_steps: int) -> Array:
    """Return the weights, of at least 0, with which unit directions best add up to each vector.

    `products` is vectors × directions, and `cosines` is of the directions. It is a lasso by greedy
    coordinate descent, whose penalty is `price` times the vector's highest product.
    """
    found = np.zeros(products.shape, float64)
    for i in range(len(products)):
        weights, slopes = found[i], products[i] - price * max(products[i].max(), 0)
        for _ in range(n_steps):
            best, step = 0, 0.0
            for k in range(len(weights)):
                change = max(slopes[k], -weights[k])
                if abs(change) > abs(step):
                    best, step = k, change
            weights[best] += step
            for k in range(len(weights)):
                slopes[k] -= step * cosines[best, k]
    return found
