"""The E step of the block models: from scores to memberships, and to the clusters' sums.

Arrays are clusters × items, so that every loop runs along the items and vectorises. The sums are
whole numbers of a small unit, so slices of rows give the same sums in any order.
"""

import numpy as np
from numpy import float32, float64, int32, int64, uint32, uint64

from .._types import Array
from .jit import inline, kernel, summing_kernel
from .spread import Csr, fetch_ahead
from .vectors import LANES, LN2, exp2, lanes_reaching, load, log2, lowest_bit, uniform

SOFT, HARD, STOCHASTIC = range(3)
_BATCH = 256
#: Memberships below 2^-40 become 0: denormal floats would slow every product after.
_NEGLIGIBLE = float32(-40)
#: A smaller membership is lost in the rounding of a row's largest.
_LEAST_SUMMED = float32(1e-7)
#: With more entries than this for each column, a cluster's rows are first added up in a row of
#: doubles, which stays in cache. That is about twice as fast.
_FEW_A_COLUMN = 0.25
#: Of a longer row, the processor fetches the rest by itself.
_MOST_FETCHED = 256


@summing_kernel
def dot(first: Array, second: Array) -> float:
    """Return a dot product summed in double precision."""
    total = 0.0
    for i in range(len(first)):
        total += float64(first[i]) * float64(second[i])
    return total


@kernel
def row_dots(first: Array, second: Array) -> Array:
    """Return each row of `first` dotted with the same row of `second`, or with its only row."""
    dots = np.empty(len(first))
    for k in range(len(first)):
        dots[k] = dot(first[k], second[k % len(second)])
    return dots


@kernel
def best_rows(table: Array) -> Array:
    """Return `table.argmax(axis=0)` for a table without NaN. NumPy would first transpose it."""
    best, rows = table[0].copy(), np.zeros(table.shape[1], int32)
    for k in range(1, len(table)):
        own = table[k]
        for i in range(len(own)):
            rows[i] = int32(k) if own[i] > best[i] else rows[i]
            best[i] = max(best[i], own[i])
    return rows


@kernel
def assign(
    evidence: Array, offsets: Array, rates: Array, totals: Array,
    rule: int, key: uint64, first_item: int, out: Array, tallies: Array,
) -> float:  # fmt: skip
    """Write memberships to `out`, which may be `evidence`, and return their entropy.

    Item i scores offsets[k] + evidence[k, i] − rates[k] · totals[i] for cluster k.
    An item whose total is 0 belongs nowhere. Added to the three rows of `tallies` are each
    cluster's size, its share of the totals, and the number of items that score it highest.
    """
    n_clusters = len(evidence)
    scores = np.empty((n_clusters, _BATCH))
    best, winners = np.empty(_BATCH), np.empty(_BATCH, int32)
    present, sums = np.empty(_BATCH, float32), np.empty(_BATCH, float32)
    surprise = np.empty(_BATCH, float32)
    entropy = 0.0
    for start in range(0, len(totals), _BATCH):
        total = totals[start : start + _BATCH]
        size = len(total)
        best[:], winners[:], sums[:], surprise[:] = -np.inf, 0, 0, 0
        for k in range(n_clusters):
            score, seen = scores[k], evidence[k, start : start + size]
            offset, rate = offsets[k], rates[k]
            for i in range(size):
                score[i] = offset + seen[i] - rate * total[i]
            for i in range(size):
                winners[i] = int32(k) if score[i] > best[i] else winners[i]
                best[i] = max(best[i], score[i])
        for i in range(size):
            present[i] = total[i] > 0
            tallies[2, winners[i]] += present[i]

        if rule != HARD:
            for k in range(n_clusters):
                score, share = scores[k], out[k, start : start + size]
                for i in range(size):
                    gap = max(float32(score[i] - best[i]) * float32(1 / LN2), _NEGLIGIBLE)
                    weight = exp2(gap) if gap > _NEGLIGIBLE else float32(0)
                    share[i] = weight
                    sums[i] += weight
                    surprise[i] -= weight * gap
        if rule == SOFT:
            for i in range(size):
                surprise[i] = surprise[i] / sums[i] + log2(sums[i])
                sums[i] = present[i] / sums[i]
            entropy += LN2 * dot(surprise[:size], present)
        elif rule == STOCHASTIC:
            for i in range(size):
                sums[i] *= uniform(key, first_item + start + i)
            for k in range(n_clusters):
                share = out[k, start : start + size]
                for i in range(size):
                    winners[i] = int32(k) if (sums[i] >= 0) & (share[i] > 0) else winners[i]
                    sums[i] -= share[i]

        for k in range(n_clusters):
            share = out[k, start : start + size]
            if rule == SOFT:
                for i in range(size):
                    share[i] *= sums[i]
            else:
                for i in range(size):
                    share[i] = present[i] if winners[i] == k else float32(0)
            tallies[0, k] += dot(share, present)
            tallies[1, k] += dot(share, total)
    return entropy


@kernel
def count_members(shares: Array) -> int:
    """Return the number of the memberships that count."""
    count = 0
    for own in shares:
        for row in range(len(own)):
            count += own[row] >= _LEAST_SUMMED
    return count


@inline
def _list_members(shares: Array, cluster: int, members: Array) -> int:
    """Write the rows whose share in a cluster counts to `members`, and return their number."""
    n_rows, count = shares.shape[1], 0
    for first in range(0, n_rows - LANES + 1, LANES):
        found = lanes_reaching(load(shares, cluster, first), _LEAST_SUMMED)
        while found:
            members[count] = first + lowest_bit(found)
            found, count = found & (found - 1), count + 1
    for row in range(n_rows - n_rows % LANES, n_rows):
        members[count] = row
        count += shares[cluster, row] >= _LEAST_SUMMED
    return count


@inline
def _add_rows(rows: Csr, members: Array, shares: Array, scale: float32, total: Array) -> None:
    indptr, indices, values = rows
    reach = min(len(indices) // len(shares) + LANES, _MOST_FETCHED)
    for place in range(uint64(len(members))):
        fetch_ahead(rows, members, place, reach)
        row = members[place]
        weight = scale * shares[row]
        for at in range(uint64(indptr[row]), uint64(indptr[row + uint32(1)])):
            total[uint32(indices[at])] += total.dtype.type(weight * values[at])


@kernel
def add_members(rows: Csr, shares: Array, scale: float32, sums: Array) -> None:
    """Add scale × shares @ rows to `sums`, at a cost that follows the shares that count."""
    n_rows, n_columns = shares.shape[1], sums.shape[1]
    listed, floats = np.empty(n_rows, uint32), np.zeros(n_columns)
    for cluster in range(len(shares)):
        members, total = listed[: _list_members(shares, cluster, listed)], sums[cluster]
        if len(members) * len(rows[1]) <= _FEW_A_COLUMN * n_columns * n_rows:
            _add_rows(rows, members, shares[cluster], scale, total)
            continue
        _add_rows(rows, members, shares[cluster], scale, floats)
        for column in range(n_columns):
            total[column] += int64(floats[column])
            floats[column] = 0


@kernel
def add_table(table: Array, scale: float32, sums: Array) -> None:
    for cluster in range(len(table)):
        own, total = table[cluster], sums[cluster]
        for column in range(len(own)):
            total[column] += int64(scale * own[column])


@kernel
def as_floats(sums: Array, scale: float, out: Array) -> None:
    for cluster in range(len(sums)):
        own, total = out[cluster], sums[cluster]
        for column in range(len(own)):
            own[column] = float64(total[column]) * (1 / scale)
