"""Adding rows to their clusters' sums.

The sums are whole numbers of a small unit. So they are exact, and the same in any order.
"""

from numpy import float32, float64, int64, uint32, uint64

from .._types import Array
from .jit import inline, kernel
from .vectors import LANES, lanes_reaching, load, lowest_bit

#: A smaller membership is lost in the rounding of a row's largest.
_NEGLIGIBLE = float32(1e-7)


@kernel
def count_members(shares: Array) -> int:
    """Return the number of the memberships that count."""
    count = 0
    for own in shares:
        for row in range(len(own)):
            count += own[row] >= _NEGLIGIBLE
    return count


@inline
def _add_row(
    indptr: Array, indices: Array, values: Array, row: int, weight: float32, total: Array
) -> None:
    for at in range(uint64(indptr[row]), uint64(indptr[row + 1])):
        total[uint32(indices[at])] += int64(weight * values[at])


@kernel
def add_members(
    indptr: Array, indices: Array, values: Array, shares: Array, scale: float32, sums: Array
) -> None:
    """Add scale × shares @ rows to `sums`, at a cost that follows the shares that count."""
    n_rows = shares.shape[1]
    for cluster in range(len(shares)):
        own, total = shares[cluster], sums[cluster]
        for first in range(0, n_rows - LANES + 1, LANES):
            found = lanes_reaching(load(shares, cluster, first), _NEGLIGIBLE)
            while found:
                row = first + lowest_bit(found)
                _add_row(indptr, indices, values, row, scale * own[row], total)
                found &= found - 1
        for row in range(n_rows - n_rows % LANES, n_rows):
            if own[row] >= _NEGLIGIBLE:
                _add_row(indptr, indices, values, row, scale * own[row], total)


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
