"""The E step of the mixture: rows times a sparse table of weights, and the choice of a cluster.

Scores are rows × clusters, padded to whole vectors, for a few rows at a time: they stay in cache.
"""

import numpy as np
from numpy import float32, int32, uint32, uint64

from .._types import Array
from .jit import helper, inline, kernel, summing_kernel
from .spread import Csr
from .vectors import (
    LANES,
    LN2,
    add_scaled,
    exp2,
    lanes_equal,
    larger,
    load,
    log2,
    lowest_bit,
    store,
    uniform,
)

#: Features × clusters: each feature's line in the dense part or -1, that part, and the rest.
Table = tuple[Array, Array, Array, Array, Array]
#: The score of a cluster that is only padding, or that no row may join.
NEVER = float32(-1e30)
_PER_NAT, _LEAST_POWER = float32(1 / LN2), float32(-60)


@inline
def _add_dense(dense: Array, lines: Array, factors: Array, count: int, out: Array, i: int) -> None:
    """Add so many lines of the dense part to out[i]. Four sums hide each other's latency."""
    width = dense.shape[1]
    for k in range(0, width - 4 * LANES + 1, 4 * LANES):
        a, b = load(out, i, k), load(out, i, k + LANES)
        c, d = load(out, i, k + 2 * LANES), load(out, i, k + 3 * LANES)
        for at in range(count):
            line, factor = lines[at], factors[at]
            a = add_scaled(a, factor, load(dense, line, k))
            b = add_scaled(b, factor, load(dense, line, k + LANES))
            c = add_scaled(c, factor, load(dense, line, k + 2 * LANES))
            d = add_scaled(d, factor, load(dense, line, k + 3 * LANES))
        store(out, i, k, a)
        store(out, i, k + LANES, b)
        store(out, i, k + 2 * LANES, c)
        store(out, i, k + 3 * LANES, d)
    for k in range(width - width % (4 * LANES), width, LANES):
        a = load(out, i, k)
        for at in range(count):
            a = add_scaled(a, factors[at], load(dense, lines[at], k))
        store(out, i, k, a)


@helper
def _longest(indptr: Array) -> int:
    longest = 0
    for i in range(len(indptr) - 1):
        longest = max(longest, indptr[i + 1] - indptr[i])
    return longest


@kernel
def score_rows(rows: Csr, table: Table, offsets: Array, out: Array, is_known: Array) -> None:
    """Write offsets + rows @ table to `out`, and whether the table has any of a row's features."""
    indptr, features, values = rows
    places, dense, starts, clusters, weights = table
    lines, factors = np.empty(_longest(indptr), int32), np.empty(_longest(indptr), float32)
    for i in range(len(indptr) - 1):
        scores, count, n_sparse = out[i], 0, 0
        for k in range(0, len(scores), LANES):
            store(out, i, k, load(offsets, 0, k))
        for at in range(uint64(indptr[i]), uint64(indptr[i + 1])):
            j, value = uint32(features[at]), values[at]
            if places[j] >= 0:
                lines[count], factors[count] = places[j], value
                count += 1
                continue
            n_sparse += starts[j + 1] - starts[j]
            for cell in range(uint64(starts[j]), uint64(starts[j + 1])):
                scores[uint32(clusters[cell])] += value * weights[cell]
        _add_dense(dense, lines, factors, count, out, i)
        is_known[i] = count + n_sparse > 0


@kernel
def own_weights(rows: Csr, table: Table, own: Array, n_features: int) -> Array:
    """Return each entry's weight in its row's own cluster; 0 for all but the first features."""
    indptr, features, _ = rows
    places, dense, starts, clusters, weights = table
    found = np.zeros(indptr[-1] - indptr[0], float32)
    for i in range(len(own)):
        k = own[i]
        for at in range(indptr[i], indptr[i + 1] if k >= 0 else 0):
            j = uint32(features[at])
            if j >= n_features:
                break
            if places[j] >= 0:
                found[at - indptr[0]] = dense[uint32(places[j]), uint32(k)]
                continue
            low, high = uint32(starts[j]), uint32(starts[j + uint32(1)])
            while high > low + uint32(1):
                middle = uint32((low + high) >> uint32(1))
                low, high = (low, middle) if clusters[middle] > k else (middle, high)
            if low < high and clusters[low] == k:
                found[at - indptr[0]] = weights[low]
    return found


@summing_kernel
def leave_out(
    rows: Csr, weights: Array, own: Array, offsets: Array, scores: Array, rarities: Array,
    masses: Array, lengths: Array, tokens: float32, concentration: float32,
) -> None:  # fmt: skip
    """Change each row's score for its `own` cluster to what it would be, were the row not in it.

    A term's weight is tokens · log(1 + sum · rarity / mass), and a vector's is the concentration
    times the cluster's sum over its length. The sums are worked back from the `own_weights`.
    """
    indptr, features, values = rows
    parts, per_token = np.empty(_longest(indptr), float32), _PER_NAT / tokens
    for i in range(len(own)):
        k, first, n_terms, mass = own[i], uint64(indptr[i]), uint64(0), float32(0)
        if k < 0:
            continue
        for at in range(first, uint64(indptr[i + 1])):
            if features[at] >= len(rarities):
                break
            parts[n_terms] = values[at] * rarities[uint32(features[at])]
            n_terms, mass = n_terms + uint64(1), mass + values[at]
        whole, start = masses[k], uint64(indptr[i] - indptr[0])
        per_rest, before, after = (
            float32(1) / max(whole - mass, float32(0.5)),
            float32(0),
            float32(0),
        )
        for at in range(n_terms):
            value, weight = values[first + at], weights[start + at]
            rest = (exp2(weight * per_token) - float32(1)) * whole - parts[at]
            before += value * weight
            after += value * log2(float32(1) + max(rest, float32(0)) * per_rest)
        score = offsets[k] + after / per_token
        if first + n_terms < uint64(indptr[i + 1]):
            product = (scores[i, k] - offsets[k] - before) / concentration * lengths[k]
            square = max(lengths[k] ** 2 - 2 * product + 1, 1e-3)
            score += concentration * (product - 1) / np.sqrt(square)
        scores[i, k] = score


@helper
def _best(scores: Array, i: int, lanes: Array) -> int:
    """Return the first cluster with the highest score in row i."""
    highest = load(scores, i, 0)
    for k in range(LANES, scores.shape[1], LANES):
        highest = larger(highest, load(scores, i, k))
    store(lanes, 0, 0, highest)
    most = lanes[0, 0]
    for lane in range(1, LANES):
        most = max(most, lanes[0, lane])
    for k in range(0, scores.shape[1], LANES):
        found = lanes_equal(load(scores, i, k), most)
        if found:
            return k + lowest_bit(found)
    return 0


@inline
def _exponentials(row: Array, most: float32, factor: float32, out: Array) -> float32:
    total = float32(0)
    for k in range(len(row)):
        out[k] = exp2(max((row[k] - most) * (factor * _PER_NAT), _LEAST_POWER))
        total += out[k]
    return total


@kernel
def best_clusters(scores: Array) -> Array:
    """Return `scores.argmax(axis=1)`, sooner."""
    lanes, labels = np.empty((1, LANES), float32), np.empty(len(scores), int32)
    for i in range(len(scores)):
        labels[i] = _best(scores, i, lanes)
    return labels


@summing_kernel
def drawn_clusters(
    scores: Array, best: Array, factor: float32, key: uint64, first_row: int
) -> Array:
    """Draw from the softmax of each row's scores times a factor, by the key and its number."""
    shares, labels = np.empty(scores.shape[1], float32), best.copy()
    for i in range(len(scores)):
        left = _exponentials(scores[i], scores[i, best[i]], factor, shares)
        left *= uniform(key, first_row + i)
        # The best comes first, for it is the usual draw. The others are passed by whole vectors.
        left, shares[best[i]] = left - shares[best[i]], 0
        for start in range(0, len(shares) if left >= 0 else 0, LANES):
            total = float32(0)
            for k in range(LANES):
                total += shares[uint64(start + k)]
            if total <= left:
                left -= total
                continue
            for k in range(start, start + LANES):
                left -= shares[k]
                if left < 0 and scores[i, k] > NEVER:
                    labels[i] = k
                    break
            break
    return labels


@summing_kernel
def shares_of_homes(scores: Array, best: Array, homes: Array) -> Array:
    """Return the softmax of each row's scores, summed over the clusters with its best's home."""
    shares, found = np.empty(scores.shape[1], float32), np.empty(len(scores), float32)
    lanes = np.empty((1, LANES), float32)
    for i in range(len(scores)):
        total = _exponentials(scores[i], scores[i, _best(scores, i, lanes)], float32(1), shares)
        home, inside = homes[best[i]], float32(0)
        for k in range(len(homes)):
            inside += shares[k] if homes[k] == home else float32(0)
        found[i] = min(inside / total, float32(1))
    return found
