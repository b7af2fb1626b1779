"""Rows times a narrow dense matrix, a block at a time: prediction, and placing rows in space."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._kernels.product import panel_of, times
from .._runtime import settings
from .._runtime.run import unnamed_run
from .._runtime.stage import run_stage
from .._storage.csr import make_csr
from .._storage.folders import Folder
from .._types import Array, Sparse
from .matrix import BlockMatrix
from .profile import block_memory
from .rows import Rows


def rows_per_block(width: int) -> int:
    """Return the most rows for which a block's rows × width products are no larger than it."""
    return max(1, min(32 * settings.block_size(), settings.block_entries() // max(width, 1)))


def narrow_memory(n_columns: int, width: int) -> int:
    return block_memory() + 32 * width * rows_per_block(width) + 8 * n_columns * (width + 32)


def _apply(rows: Rows, folder: Folder, dtype: str, finish: Callable[[Sparse, Array], Any]) -> Any:
    block = rows.read_single()
    wide = folder.read("narrow").view(dtype).reshape(-1, block.shape[1])
    packed = block
    if 4 * block.nnz < block.shape[1]:  # a panel of all the columns would be most of the work
        used, places = np.unique(block.indices, return_inverse=True)
        packed, wide = make_csr(block.data, places, block.indptr, len(used)), wide[:, used]
    return finish(block, times(packed, panel_of(wide), len(wide)))


def apply_narrow(
    matrix: BlockMatrix,
    wide: Array,
    finish: Callable[[Sparse, Array], Any],
    label: str | None = None,
) -> list[Any]:
    """Return finish(block, wide @ blockᵀ) for each block."""
    with unnamed_run(in_memory=True) as run:
        run.work.write("narrow", wide)
        blocks = matrix.blocks(rows_per_block(len(wide)))
        tasks = [partial(_apply, block.rows, run.work, wide.dtype.name, finish) for block in blocks]
        return run_stage(label, tasks, narrow_memory(matrix.shape[1], len(wide)))
