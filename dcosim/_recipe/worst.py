"""The rows that fit their clusters worst, picked out part by part."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._matrix.row_values import RowValues, over_parts
from .._types import Array

#: The typical fit is judged by about so many rows, evenly spaced.
_TYPICAL_ROWS = 2**18


@dataclass(frozen=True, eq=False)
class Worst:
    #: Their rising numbers, with their labels and fits.
    rows: Array
    labels: Array
    fits: Array
    #: The fits of rows from all over the matrix.
    usual_fits: Array

    def keeping(self, count: int) -> "Worst":
        """Return only the worst so many. Among equals, the earlier row stays."""
        if len(self.fits) <= count:
            return self
        near = np.flatnonzero(self.fits <= np.partition(self.fits, count - 1)[count - 1])
        kept = np.sort(near[np.argsort(self.fits[near], kind="stable")[:count]])
        return Worst(self.rows[kept], self.labels[kept], self.fits[kept], self.usual_fits)


def _worst_in(
    doubted: Array, count: int, stride: int, first: int, labels: Array, fits: Array
) -> Worst:
    rows, usual = np.arange(first, first + len(fits)), fits[np.isfinite(fits)][::stride].copy()
    fits = np.where(np.isin(labels, doubted), np.float32(-np.inf), fits)
    return Worst(rows, labels, fits, usual).keeping(count)


def _worst_of_both(count: int, above: Worst, below: Worst) -> Worst:
    return Worst(*map(np.append, vars(above).values(), vars(below).values())).keeping(count)


def worst_rows(labels: RowValues, fits: RowValues, doubted: Array, count: int) -> Worst:
    """Return so many rows. Those of the doubted clusters count as fitting not at all."""
    pick = partial(_worst_in, doubted, count, -(-len(fits) // _TYPICAL_ROWS))
    return over_parts(pick, partial(_worst_of_both, count), labels, fits)
