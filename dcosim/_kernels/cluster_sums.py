"""Adding rows to their clusters' sums.

The sums are whole numbers of a small unit. So slices of rows give the same sums in any order.
"""

import numpy as np
from numpy import float32, float64, int64, uint32, uint64

from .._types import Array
from .jit import inline, kernel
from .spread import Csr, fetch_ahead
from .vectors import LANES, lanes_reaching, load, lowest_bit

#: A smaller membership is lost in the rounding of a row's largest.
_NEGLIGIBLE = float32(1e-7)
#: With more entries than this for each column, a cluster's rows are first added up in a row of
#: doubles, which stays in cache. That is about twice as fast.
_FEW_A_COLUMN = 0.25
#: Of a longer row, the processor fetches the rest by itself.
_MOST_FETCHED = 256


@kernel
def count_members(shares: Array) -> int:
    """Return the number of the memberships that count."""
    count = 0
    for own in shares:
        for row in range(len(own)):
            count += own[row] >= _NEGLIGIBLE
    return count


@inline
def _list_members(shares: Array, cluster: int, members: Array) -> int:
    """Write the rows whose share in a cluster counts to `members`, and return their number."""
    n_rows, count = shares.shape[1], 0
    for first in range(0, n_rows - LANES + 1, LANES):
        found = lanes_reaching(load(shares, cluster, first), _NEGLIGIBLE)
        while found:
            members[count] = first + lowest_bit(found)
            found, count = found & (found - 1), count + 1
    for row in range(n_rows - n_rows % LANES, n_rows):
        members[count] = row
        count += shares[cluster, row] >= _NEGLIGIBLE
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
