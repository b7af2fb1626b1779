"""The sparse side of a product: a matrix in blocks, kept in both orientations."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from .._kernels.product import empty_panel, multiply
from .._matrix.matrix import BlockMatrix
from .._matrix.rows import Block, blocks_of, cut_by_entries, stack
from .._matrix.shuffle import shuffle
from .._runtime.run import Run
from .._runtime.stage import run_stage
from .._storage.folders import Folder, MemoryFolder
from .._storage.scratch import read_block, write_block
from .._types import Array, Sparse
from .layout import Axis, deal_into_groups
from .measure import Change, Measure, safe_scale

ROWS, COLUMNS = "rows", "columns"
#: Fills a panel with the dense factor's rows in one range of the inner axis.
Fill = Callable[[Array, int], None]


@dataclass(frozen=True)
class Operand:
    folder: Folder
    outer: Axis
    inner: Axis
    #: About the most non-zeros in one block.
    entries: int

    @classmethod
    def held(cls, block: Sparse, inner: Axis) -> Self:
        """Make an operand of one block of rows, in this task's memory."""
        operand = cls(MemoryFolder(), Axis.even(block.shape[0], block.shape[0]), inner, block.nnz)
        for k, part in enumerate(_split_columns(block, inner)):
            operand.write(0, k, part)
        return operand

    def write(self, outer: int, inner: int, block: Sparse) -> None:
        write_block(self.folder, f"{outer}.{inner}", stack([block], block.shape[1]))

    def block(self, outer: int, inner: int) -> Sparse:
        return read_block(self.folder, f"{outer}.{inner}")

    def holding(self, outer: int) -> Self:
        """Return the operand with one range of its rows in this task's memory, and no others."""
        held = replace(self, folder=MemoryFolder())
        for name in (f"{outer}.{k}" for k in self.inner.ranges):
            held.folder.write(name, self.folder.read(name))
        return held

    def with_panels(
        self, outer: int, width: int, ranges: range
    ) -> Iterator[tuple[int, Sparse, Array]]:
        """Yield each range's number and block, and an empty panel to multiply it by."""
        # One allocation serves all ranges: fresh memory costs a page fault for each page.
        room = empty_panel(self.inner.longest_range, width)
        strips, _, lanes = room.shape
        for k in ranges:
            block = self.block(outer, k)
            panel = room.reshape(-1, lanes)[: strips * block.shape[1]]
            yield k, block, panel.reshape(strips, -1, lanes)

    def multiply(self, outer: int, fill: Fill, tiles: Array, add: bool = False) -> None:
        """Write or add (one range of rows @ a dense panel)ᵀ to `tiles`."""
        for k, block, panel in self.with_panels(outer, tiles.shape[1], self.inner.ranges):
            fill(panel, k)
            multiply(block, panel, tiles, add or k > 0)


@dataclass(frozen=True)
class WholeRows:
    """An operand whose rows are not cut at all: choosing a row's best needs its complete sums."""

    matrix: BlockMatrix
    #: Whether `expand` applies. Not to columns: each would be nearest to its rarest companions.
    may_expand: bool

    @property
    def outer(self) -> Axis:
        return Axis.even(self.matrix.shape[0])

    @property
    def inner(self) -> Axis:
        return Axis.even(self.matrix.shape[1])


@dataclass(frozen=True)
class Operands:
    """For each side, the pairs (L, M) of its half step."""

    pairs: dict[str, list[tuple[Any, Any]]]
    rows: Axis
    columns: Axis
    scale: float
    #: Where each row was dealt, if there are groups.
    places: Array | None


def _split_columns(block: Sparse, axis: Axis) -> list[Sparse]:
    if len(axis.ranges) == 1:
        return [block]
    return [block[:, axis.items(axis.tiles(k))] for k in axis.ranges]


def _read_blocks(blocks: Sequence[Block], n_columns: int) -> Sparse:
    return stack([block.rows.read() for block in blocks], n_columns)


def _write_range(
    read: Callable[[], Sparse], number: int, targets: list[tuple[Change, dict[str, Operand]]],
    columns: Axis,
) -> None:  # fmt: skip
    rows = read()
    for change, operands in targets:
        for k, block in enumerate(_split_columns(change(rows), columns)):
            if ROWS in operands:
                operands[ROWS].write(number, k, block)
            if COLUMNS in operands:
                operands[COLUMNS].write(k, number, block.T.tocsr())


def _dealt_entries(block: Block, places: Array) -> tuple[Array, Array, Array]:
    matrix = block.rows.read()
    return places.repeat(np.diff(matrix.indptr)), matrix.indices, matrix.data


def _range_readers(
    matrix: BlockMatrix, rows: Axis, places: Array | None, folder: Folder
) -> list[Callable[[], Sparse]]:
    borders, width = np.minimum(np.array(rows.cuts) * rows.step, rows.size), matrix.shape[1]
    if places is not None:
        entries = [partial(_dealt_entries, b, places[b.start : b.stop]) for b in matrix.blocks()]
        return [bucket.read for bucket in shuffle(entries, borders, width, folder)]
    cuts = np.union1d(borders, cut_by_entries(matrix.length_bounds))
    blocks, firsts = blocks_of(matrix.rows, cuts), np.searchsorted(cuts, borders)
    return [partial(_read_blocks, blocks[firsts[r] : firsts[r + 1]], width) for r in rows.ranges]


def row_layout(
    lengths: Array, group_size: int | None, random: np.random.Generator
) -> tuple[Axis, Array | None]:
    if group_size is None or group_size >= len(lengths):
        return Axis.of_rows(lengths), None
    return deal_into_groups(lengths, group_size, random)


def _whole_rows(
    matrix: BlockMatrix, change: Change, sides: Collection[str], scale: float, folder: Folder
) -> Operands:
    rows = matrix.changed(change).cached(folder / ROWS)
    operands = {ROWS: WholeRows(rows, may_expand=True)}
    if COLUMNS in sides:
        operands[COLUMNS] = WholeRows(rows.transposed(folder / COLUMNS), may_expand=False)
    pairs = {side: [(operand, operand)] for side, operand in operands.items()}
    return Operands(pairs, Axis.even(matrix.shape[0]), Axis.even(matrix.shape[1]), scale, None)


def prepare_operands(
    matrix: BlockMatrix,
    measure: Measure,
    run: Run,
    sides: Collection[str] = (ROWS, COLUMNS),
    group_size: int | None = None,
    scale: float | None = None,
    column_step: int | None = None,
) -> Operands:
    """Write the factors of the matrix in blocks, after dealing its rows into groups if asked."""
    scale = scale or run.once("scale", partial(safe_scale, matrix, measure.power))
    factors = measure.factors(scale)
    if measure.top_k is not None:
        return _whole_rows(matrix, factors[0][0], sides, scale, run.work)
    lengths = measure.entry_bounds(matrix)
    rows, places = row_layout(lengths, group_size, run.random("groups"))
    columns = Axis.even(matrix.shape[1], column_step)
    axes = {ROWS: (rows, columns), COLUMNS: (columns, rows)}
    entries = range_entries(lengths, rows)
    changes = dict.fromkeys(change for pair in factors for change in pair)
    targets = {
        change: {side: Operand(run.work / side / number, *axes[side], entries) for side in sides}
        for number, change in enumerate(changes)
    }

    def write() -> None:
        readers = _range_readers(matrix, rows, places, run.work / "dealt")
        tasks = [
            partial(_write_range, read, number, list(targets.items()), columns)
            for number, read in enumerate(readers)
        ]
        run_stage("Preparing blocks", tasks, 48 * entries)

    run.once("operands", write)
    (run.work / "dealt").remove()
    pairs = {side: [(targets[L][side], targets[M][side]) for L, M in factors] for side in sides}
    return Operands(pairs, rows, columns, scale, places)


def range_entries(lengths: Array, rows: Axis) -> int:
    """Return about the most non-zeros in one range of rows."""
    if rows.members is not None:
        return int(min(lengths.sum(), 1.1 * lengths.mean() * rows.longest_range))
    firsts = np.array(rows.cuts[:-1]) * rows.step
    return int(np.add.reduceat(lengths, firsts, dtype=np.int64).max())
