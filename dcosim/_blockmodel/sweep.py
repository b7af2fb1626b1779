"""The row step of EM: one pass over the rows, cut into spans of rows and teams of starts.

Its sums are in fixed point. They are exact, so the slices may be shared out at will.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from .._kernels.memberships import HARD, add_members, add_table, as_floats, assign, count_members
from .._kernels.product import empty, panel_of, times, transposed_times
from .._matrix.matrix import BlockMatrix
from .._matrix.profile import block_memory, row_sums
from .._matrix.row_values import rows_held
from .._matrix.sweep import Slicing, Span, rows_per_block
from .._runtime import cluster, settings
from .._runtime.plan import Step
from .._runtime.settings import BASE_MEMORY
from .._storage.folders import Folder
from .._types import Array, Sparse
from .scorer import Scorer

#: Beside adding one entry to one cluster's sum: the dense kernel's cost for an entry and a
#: cluster, and for a cell of its table.
_DENSE_ENTRY_COST, _DENSE_CELL_COST = 0.08, 0.5
#: No row's entropy reaches this.
_MOST_NATS = 32
_NEVER = np.float32(-1e30)
#: W, its panel, the sums, and those that wait to be merged.
_BYTES_PER_CELL = 32
#: What one start's update needs besides, in double precision.
_UPDATE_BYTES_PER_CELL = 24
#: A span should hold this many non-zeros for each cell of the sums that it returns. It may hold
#: as few as the second if threads would be idle, and it is split for balance past the third.
_ENTRIES_PER_CELL, _FEWEST_PER_CELL, _PLENTY_PER_CELL = 4, 0.5, 32
#: The most tasks for each thread. With several, a slow worker holds the others up less.
_MOST_WAVES = 4


def _scale_for(bound: float) -> float:
    """Return a power of two by which no sum up to the bound overflows 64 bits."""
    return math.ldexp(1, 61 - math.frexp(bound)[1])


@dataclass(frozen=True)
class Scales:
    """The units that make 1: of a column's sum, of a number of rows, and of a mass."""

    sums: float
    rows: float
    masses: float

    @classmethod
    def of(cls, matrix: BlockMatrix, factor: float) -> Self:
        """Choose them for the matrix times `factor`. Signed values must lie between -1 and 1."""
        n_rows, totals = matrix.shape[0], factor * matrix.profile.column_totals
        bounds = max(n_rows, totals.max()), _MOST_NATS * n_rows, max(matrix.nnz, totals.sum())
        return cls(*map(_scale_for, bounds))

    @property
    def tallies(self) -> Array:
        return np.array([[self.rows], [self.masses], [self.rows]])


@dataclass(frozen=True)
class Statistics:
    """For each start of a team."""

    #: T, as starts × clusters × columns.
    sums: Array
    #: Starts × 3 × clusters: z, a, and how many rows score the cluster highest.
    tallies: Array
    entropies: Array
    scales: Scales

    @classmethod
    def zeros(cls, n_starts: int, n_clusters: int, n_columns: int, scales: Scales) -> Self:
        shapes = (n_starts, n_clusters, n_columns), (n_starts, 3, n_clusters), n_starts
        sums, tallies, entropies = (np.zeros(shape, np.int64) for shape in shapes)
        return cls(sums, tallies, entropies, scales)

    def plus(self, other: Self) -> "Statistics":
        sums, tallies = self.sums + other.sums, self.tallies + other.tallies
        return Statistics(sums, tallies, self.entropies + other.entropies, self.scales)

    def take_in(self, block: Sparse, memberships: Array, tallies: Array, entropies: Array) -> None:
        """Add some rows, given their memberships as starts × clusters × rows."""
        self.tallies[:] += np.rint(tallies * self.scales.tallies).astype(np.int64)
        self.entropies[:] += np.rint(entropies * self.scales.rows).astype(np.int64)
        (n_rows, n_columns), scale = block.shape, np.float32(self.scales.sums)
        cost_of_cluster = _DENSE_ENTRY_COST * block.nnz + _DENSE_CELL_COST * n_columns
        unsure = []
        for start, shares in enumerate(memberships):
            if count_members(shares) * block.nnz > len(shares) * cost_of_cluster * n_rows:
                unsure.append(start)
            else:
                arrays = block.indptr, block.indices, block.data
                add_members(arrays, shares, scale, self.sums[start])
        if unsure:
            shares = memberships if len(unsure) == len(memberships) else memberships[unsure]
            tables = np.split(transposed_times(block, shares.reshape(-1, n_rows)), len(unsure))
            for start, table in zip(unsure, tables, strict=True):
                add_table(table, scale, self.sums[start])

    def of_start(self, start: int) -> tuple[Array, Array, float]:
        """Return one start's sums, tallies and entropy as floats."""
        sums = empty(*self.sums.shape[1:])
        as_floats(self.sums[start], self.scales.sums, sums)
        entropy = float(self.entropies[start] / self.scales.rows)
        return sums, self.tallies[start] / self.scales.tallies, entropy


@dataclass(frozen=True)
class Turn:
    """What one start does in one iteration."""

    #: The checkpoints to read and to write. A start's first turn reads labels instead.
    source: Folder | None
    target: Folder
    rule: int = HARD
    key: int = 0
    may_refill: bool = True


@dataclass(frozen=True)
class Report:
    """All that the driver hears of one start's iteration."""

    criterion: float
    #: Whether every row cluster is in use, and whether a refill took place.
    is_full: bool
    refilled: bool = False


class Update(ABC):
    """A model's part in an iteration. It runs on a worker, where the rows' sums lie."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """The number of row clusters, and the most numbers that it keeps for each column."""

    @abstractmethod
    def row_rule(self, checkpoint: Folder) -> tuple[Scorer, Array]:
        """How rows are to be scored, and the splits that refill empty clusters."""

    @abstractmethod
    def update(self, turn: Turn, sums: Array, tallies: Array, entropy: float) -> Report:
        """Write the start's next checkpoint."""

    def scale(self, matrix: BlockMatrix) -> float:
        """Return the factor by which the values are multiplied before they are scored."""
        return 1.0

    def finish(self, team: Sequence[Turn], statistics: Statistics) -> list[Report]:
        return [self.update(turn, *statistics.of_start(s)) for s, turn in enumerate(team)]


def _with_twins(scorer: Scorer, splits: Array) -> Scorer:
    """Make each empty cluster a copy of its donor."""
    if not len(splits):
        return scorer
    origins = np.arange(len(scorer.offsets))
    origins[splits[:, 1].astype(int)] = splits[:, 0]
    return Scorer(scorer.weights[origins], scorer.offsets[origins], scorer.rates[origins])


def _part_twins(splits: Array, block: Sparse, totals: Array, evidence: Array) -> None:
    """Rows that use a column more than the donor does go to its twin, and no others may."""
    for donor, twin, column, rate in splits:
        entries, uses = np.flatnonzero(block.indices == int(column)), np.zeros(len(totals))
        uses[np.searchsorted(block.indptr, entries, "right") - 1] = block.data[entries]
        leaves = uses > rate * totals
        evidence[int(donor), leaves] = _NEVER
        evidence[int(twin), ~leaves] = _NEVER


def _side_by_side(team: Sequence[Turn], update: Update) -> tuple[Array, list[tuple[Array, ...]]]:
    """One panel of all the starts' weights, and each one's offsets, rates and splits."""
    rules = [update.row_rule(turn.source) for turn in team if turn.source]
    scorers = [(_with_twins(scorer, splits), splits) for scorer, splits in rules]
    panel = panel_of(np.vstack([scorer.weights for scorer, _ in scorers]))
    return panel, [(scorer.offsets, scorer.rates, splits) for scorer, splits in scorers]


def sweep(team: Sequence[Turn], update: Update, scales: Scales, span: Span) -> Statistics:
    (panel, rules), count = _side_by_side(team, update), update.shape[0]
    total = Statistics.zeros(len(team), count, panel.shape[1], scales)
    for first, block in span.slices():
        totals, tallies = row_sums(block), np.zeros(total.tallies.shape)
        # The memberships take the place of the evidence, which is in the cache.
        scores = times(block, panel, len(team) * count).reshape(len(team), count, -1)
        entropies = np.empty(len(team))
        for s, (turn, (offsets, rates, splits)) in enumerate(zip(team, rules, strict=True)):
            _part_twins(splits, block, totals, scores[s])
            entropies[s] = assign(
                scores[s], offsets, rates, totals,
                turn.rule, np.uint64(turn.key), first, scores[s], tallies[s],
            )  # fmt: skip
        total.take_in(block, scores, tallies, entropies)
    return total


def sweep_labels(
    span: Span, readers: Sequence[Callable[[], Array]], update: Update, scales: Scales
) -> Statistics:
    """The same sums from each start's labels for the span's rows, with -1 for none."""
    labels, count = np.array([read() for read in readers]), update.shape[0]
    total = Statistics.zeros(len(labels), count, span.rows.shape[1], scales)
    for first, block in span.slices():
        totals, tallies = row_sums(block), np.zeros(total.tallies.shape)
        members = empty(len(labels), count, len(totals))
        members[:] = 0
        for s, own in enumerate(labels[:, first - span.start :][:, : len(totals)]):
            rows = np.flatnonzero((own >= 0) & (totals > 0))
            members[s, own[rows], rows] = 1
            tallies[s] = [np.bincount(own[rows], by, count) for by in (None, totals[rows], None)]
        total.take_in(block, members, tallies, np.zeros(len(labels)))
    return total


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
