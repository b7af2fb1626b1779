"""A sample of the rows that one task can hold, whatever the size of the matrix."""

import numpy as np

from .._runtime.run import Run
from .._types import Array
from .matrix import BlockMatrix
from .steps import ViewStep

SAMPLE_ROWS = 65_536
SAMPLE_ENTRIES = 2**22
#: A sample has at least this many rows, even if they exceed `SAMPLE_ENTRIES`.
_FEWEST_ROWS = 2_000


def sample_size(matrix: BlockMatrix, most_rows: int = SAMPLE_ROWS) -> tuple[int, int]:
    """Return the sample's number of rows, and about its number of non-zeros."""
    filled = max(1, matrix.profile.n_filled_rows)
    mean_length = max(1.0, matrix.nnz / filled)
    count = min(filled, most_rows, max(_FEWEST_ROWS, int(SAMPLE_ENTRIES / mean_length)))
    return count, int(count * mean_length)


def random_rows(matrix: BlockMatrix, count: int, run: Run) -> Array:
    """Draw the rising numbers of so many rows that have entries, by the run's seed."""
    ranks = run.random("sample").choice(matrix.profile.n_filled_rows, count, replace=False)
    return matrix.profile.filled_rows(np.sort(ranks))


def draw_sample(
    matrix: BlockMatrix, run: Run, most_rows: int = SAMPLE_ROWS, step: ViewStep | None = None
) -> BlockMatrix:
    """Draw rows that have entries, put them through `step`, and keep them."""
    which = random_rows(matrix, sample_size(matrix, most_rows)[0], run)
    return (matrix if step is None else matrix.through(step)).kept(which, run.work / "sample")
