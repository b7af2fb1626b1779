"""How an iteration is cut into tasks: spans of rows, and teams of starts."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

from .._matrix.matrix import BlockMatrix
from .._matrix.profile import block_memory
from .._matrix.rows import Block, cut_by_entries
from .._matrix.sweep import rows_per_block
from .._runtime import cluster, settings
from .._runtime.machine import BASE_MEMORY
from .._runtime.plan import Step

#: W, its panel, the sums in both precisions, and those that wait to be merged.
_BYTES_PER_CELL = 32
#: What one start's update needs besides, in double precision.
_UPDATE_BYTES_PER_CELL = 24
#: A span holds at least this many non-zeros for each cell of the sums that it returns.
_ENTRIES_PER_CELL = 4
_Item = TypeVar("_Item")


def _in_parts(items: Sequence[_Item], count: int) -> list[Sequence[_Item]]:
    borders = np.linspace(0, len(items), min(count, len(items)) + 1).round().astype(int)
    return [items[low:high] for low, high in pairwise(borders.tolist())]


class SweepLayout:
    """Spans decide the order of sums, so only the data and the parameters decide them.

    A start computes the same in any team, so teams may follow the memory and the threads. Each
    team reads the rows, so teams are as large as memory allows, even if threads must then wait.
    """

    def __init__(self, matrix: BlockMatrix, width: int, n_starts: int) -> None:
        self.matrix, self.n_starts = matrix, n_starts
        self.most_rows = rows_per_block(4 * width)
        cuts = cut_by_entries(matrix.length_bounds, most_rows=self.most_rows)
        cells = width * matrix.shape[1]
        affordable = matrix.nnz // (_ENTRIES_PER_CELL * n_starts * cells)
        # A power of two shares out evenly among most numbers of threads.
        self.n_spans = 1 << (max(1, min(affordable, len(cuts) - 1)).bit_length() - 1)
        self.start_memory = _BYTES_PER_CELL * cells + 12 * width * int(np.diff(cuts).max())
        self.block_memory = min(block_memory(), 40 * matrix.nnz) + _UPDATE_BYTES_PER_CELL * cells
        self.checkpoint = 4 * cells
        self.held = 32 * matrix.shape[0] + 6 * self.checkpoint

    def spans(self, matrix: BlockMatrix) -> list[Sequence[Block]]:
        return _in_parts(matrix.blocks(self.most_rows), self.n_spans)

    def teams(self, starts: Sequence[_Item]) -> list[Sequence[_Item]]:
        threads = cluster.parallel_tasks()
        room = (
            cluster.task_room(settings.memory_limit() - BASE_MEMORY - self.held) - self.block_memory
        )
        largest = max(1, room // self.start_memory)
        return _in_parts(starts, max(-(-len(starts) // largest), -(-threads // self.n_spans)))

    def task_memory(self, team_size: int) -> int:
        return self.block_memory + team_size * self.start_memory

    def step(self, max_iter: int, cached: int) -> Step:
        teams = self.teams(range(self.n_starts))
        return Step(
            "EM",
            (max_iter + 1) * 2 * self.n_spans * len(teams),
            self.task_memory(max(map(len, teams))),
            cached + 3 * self.n_starts * self.checkpoint,
            self.held,
            "ask for fewer clusters, or keep fewer columns with select_columns",
        )
