"""How an iteration is cut into tasks: spans of rows, and teams of starts."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from .._matrix.matrix import BlockMatrix
from .._matrix.profile import block_memory
from .._matrix.row_values import rows_held
from .._matrix.sweep import Slicing, Span, rows_per_block
from .._runtime import cluster, settings
from .._runtime.machine import BASE_MEMORY
from .._runtime.plan import Step

#: W, its panel, the sums, and those that wait to be merged.
_BYTES_PER_CELL = 32
#: What one start's update needs besides, in double precision.
_UPDATE_BYTES_PER_CELL = 24
#: A span should hold this many non-zeros for each cell of the sums that it returns. It may hold
#: as few as the second if threads would be idle, and it is split for balance past the third.
_ENTRIES_PER_CELL, _FEWEST_PER_CELL, _PLENTY_PER_CELL = 4, 0.5, 32
#: The most tasks for each thread. With several, a slow worker holds the others up less.
_MOST_WAVES = 4


def _in_parts(count: int, n_parts: int) -> list[range]:
    borders = np.linspace(0, count, min(n_parts, count) + 1).round().astype(int)
    return [range(low, high) for low, high in pairwise(borders.tolist())]


class SweepLayout:
    """A start computes the same in any team and any spans, so both follow memory and threads.

    Each team reads all the rows, and each span returns a table for each of its starts. So there
    are as few teams as memory allows, unless the tables would then outweigh the rows.
    """

    def __init__(self, matrix: BlockMatrix, width: int) -> None:
        cells = width * matrix.shape[1]
        self.entries_per_cell = matrix.bounds.total / cells
        # Each slice goes over all the cells, so it should be as tall as the shortest span.
        height = int(_FEWEST_PER_CELL * cells * matrix.shape[0] / max(matrix.bounds.total, 1))
        height = min(max(height, rows_per_block(4 * width)), rows_per_block(width))
        self.slicing = Slicing(matrix, height)
        longest = int(np.diff(self.slicing.cuts).max())
        self.start_memory = _BYTES_PER_CELL * cells + 12 * width * longest
        self.block_memory = min(block_memory(), 40 * matrix.bounds.total)
        self.block_memory += _UPDATE_BYTES_PER_CELL * cells
        self.checkpoint = 4 * cells
        self.held = 32 * rows_held(matrix.shape[0]) + 6 * self.checkpoint

    def _affordable(self, team_size: int, entries_per_cell: float) -> int:
        count = self.entries_per_cell / (team_size * entries_per_cell)
        return int(np.clip(count, 1, self.slicing.n_slices))

    def _counts(self, n_starts: int) -> tuple[int, int]:
        """Return the numbers of teams and of spans."""
        threads = cluster.parallel_tasks()
        room = cluster.task_room(settings.memory_limit() - BASE_MEMORY - self.held)
        largest = max(1, (room - self.block_memory) // self.start_memory)
        for_threads = -(-threads // self._affordable(n_starts, _ENTRIES_PER_CELL))
        n_teams = min(n_starts, max(-(-n_starts // largest), for_threads))
        size, wave = -(-n_starts // n_teams), max(1, threads // n_teams)
        waves = np.clip(self._affordable(size, _PLENTY_PER_CELL) // wave, 1, _MOST_WAVES)
        return n_teams, min(int(waves) * wave, self._affordable(size, _FEWEST_PER_CELL))

    def share_out(self, n_starts: int) -> tuple[list[range], list[Span]]:
        n_teams, n_spans = self._counts(n_starts)
        return _in_parts(n_starts, n_teams), self.slicing.spans(n_spans)

    def task_memory(self, teams: Sequence[range]) -> int:
        return self.block_memory + max(map(len, teams)) * self.start_memory

    def step(self, n_starts: int, max_iter: int, cached: int) -> Step:
        n_teams, n_spans = self._counts(n_starts)
        return Step(
            "EM",
            (max_iter + 1) * 2 * n_spans * n_teams,
            self.task_memory(_in_parts(n_starts, n_teams)),
            cached + 3 * n_starts * self.checkpoint,
            self.held,
            "ask for fewer clusters, or keep fewer columns with select_columns",
        )
