"""Adding rows to the sums of the few clusters, among many, that each belongs to."""

from numpy import float64, uint64

from .._types import Array
from .jit import kernel

#: A smaller membership is lost in the rounding of a row's largest.
_NEGLIGIBLE = 1e-7


@kernel
def add_members(indptr: Array, indices: Array, values: Array, shares: Array, sums: Array) -> None:
    """Add shares @ rows to `sums`, at a cost that follows the shares that count."""
    for cluster in range(len(shares)):
        own, total = shares[cluster], sums[cluster]
        for row in range(len(own)):
            if own[row] > _NEGLIGIBLE:
                for at in range(uint64(indptr[row]), uint64(indptr[row + 1])):
                    total[uint64(indices[at])] += float64(own[row]) * values[at]
