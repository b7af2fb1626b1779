"""SPLBM as the judge of a clustering of the rows."""

import numpy as np

from .._blockmodel.models import Diagonal
from .._blockmodel.refill import one_hot
from .._kernels.memberships import row_dots
from .._kernels.product import transposed_times
from .._matrix.steps import reciprocal
from .._types import Array, Sparse


def sums_of(matrix: Sparse, labels: Array, count: int) -> Array:
    """T = Zᵀ A."""
    return transposed_times(matrix, (labels == np.arange(count)[:, None]).astype(np.float32))


def gain(sums: Array, learnt_from: Array | None = None) -> float:
    """How much better SPLBM explains these sums than independence does, per unit of weight.

    The column clusters come from `learnt_from`, by default the sums themselves.
    """
    source = sums if learnt_from is None else learnt_from
    used, model = source.max(axis=0) > 0, Diagonal(len(sums), len(sums))
    ratios = source * reciprocal(source.sum(axis=1)).astype(np.float32)[:, None]
    columns, sums = one_hot(ratios.argmax(axis=0)[used], used, len(sums)), sums * used
    a, totals = sums.sum(axis=1, dtype=np.float64), sums.sum(axis=0, dtype=np.float64)
    if not a.any():
        return 0.0
    _, fit = model.estimate(sums, columns, a, row_dots(columns, totals[None]))
    return float(fit / a.sum() + 1 + np.log(a.sum()))
