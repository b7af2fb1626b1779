"""Rows times a narrow dense matrix, a block at a time: prediction, and placing rows in space."""

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from .._kernels.product import panel_of, times
from .._runtime import cluster, settings
from .._runtime.run import unnamed_run
from .._runtime.stage import run_stage
from .._storage.arrays import ChunkedArray
from .._storage.csr import make_csr, offsets_of
from .._storage.folders import Folder
from .._types import Array, Sparse
from .matrix import BlockMatrix
from .profile import block_memory
from .row_values import RowValues, is_long, make_values
from .rows import Rows, slice_rows

#: Gets a block, and its products as width × rows.
Finish = Callable[[Sparse, Array], Any]
#: Each task reads the dense matrix, so it makes up to so many chunks of stored values.
_CHUNKS_A_TASK = 8
#: A row's fixed cost, in entries.
_ROW_COST = 8
#: Each slice has a fixed cost, so few are cut in two for balance, and none near its border.
_FEWEST_TO_HALVE, _SLICES_A_SHARE, _THINNEST_PART = 8, 16, 0.1


def rows_per_block(width: int) -> int:
    """Return the most rows for which a block's rows × width products are no larger than it."""
    return max(1, min(32 * settings.block_size(), settings.block_entries() // max(width, 1)))


def narrow_memory(n_columns: int, width: int) -> int:
    return block_memory() + 32 * width * rows_per_block(width) + 8 * n_columns * (width + 32)


@dataclass(frozen=True, eq=False)
class Span:
    """Consecutive rows that one task goes through, holding a block at a time."""

    rows: Rows
    #: The borders of the blocks to read, and of the slices to work on, as rows of the matrix.
    reads: Array
    cuts: Array

    @property
    def start(self) -> int:
        return int(self.reads[0])

    @property
    def stop(self) -> int:
        return int(self.reads[-1])

    def slices(self) -> Iterator[tuple[int, Sparse]]:
        """Yield each slice's first row, and its rows in single precision."""
        for low, high in pairwise(self.reads.tolist()):
            block = self.rows.window(low - self.start, high - self.start).read_single()
            for first, stop in pairwise(_within(self.cuts, low, high).tolist()):
                yield first, slice_rows(block, first - low, stop - low)


def _within(cuts: Array, low: int, high: int) -> Array:
    inner = cuts[np.searchsorted(cuts, low, "right") : np.searchsorted(cuts, high)]
    return np.concatenate([[low], inner, [high]])


class Slicing:
    """A matrix's blocks, each in slices of at most `height` rows."""

    def __init__(self, matrix: BlockMatrix, height: int) -> None:
        self.matrix, self.reads = matrix, matrix.bounds.cuts()
        counts = -(-np.diff(self.reads) // height)
        places = np.interp(np.arange(counts.sum() + 1), offsets_of(counts), self.reads)
        self._cut_at(places)
        if self.n_slices >= _FEWEST_TO_HALVE:
            self._cut_at(np.append(self.cuts, self._halving_rows()))

    def _cut_at(self, rows: Array) -> None:
        self.cuts = np.unique(rows.round().astype(np.int64))
        self._work_before = self.matrix.bounds.before(self.cuts) + _ROW_COST * self.cuts

    def _shares(self, count: int) -> Array:
        """Return the borders of equal shares of the work, in slices and fractions of one."""
        amounts = np.linspace(0, self._work_before[-1], count + 1)
        return np.interp(amounts, self._work_before, np.arange(len(self.cuts)))

    def _halving_rows(self) -> Array:
        """Return extra slice borders, so that the work divides evenly among 2, 4, 8, … tasks."""
        halvings = max(1, int(np.log2(self.n_slices / _SLICES_A_SHARE)))
        places = self._shares(2**halvings)
        inner = places[np.abs(places - places.round()) > _THINNEST_PART]
        return np.interp(inner, np.arange(len(self.cuts)), self.cuts)

    @property
    def n_slices(self) -> int:
        return len(self.cuts) - 1

    @cached_property
    def _whole(self) -> Rows:
        """The rows where workers can read them. Asking the workers takes a while, so ask once."""
        return self.matrix.whole()

    def between(self, borders: Array) -> list[Span]:
        return [
            Span(
                self._whole.window(start, stop),
                _within(self.reads, start, stop),
                _within(self.cuts, start, stop),
            )
            for start, stop in pairwise(borders.tolist())
        ]

    def spans(self, count: int) -> list[Span]:
        """Return at most so many spans of about equal work. Their slices are always the same."""
        if count >= self.n_slices:
            return self.between(self.cuts)
        return self.between(self.cuts[np.unique(self._shares(count).round().astype(int))])


def _apply(folder: Folder, dtype: str, finish: Finish, span: Span) -> list[Any]:
    wide, found = folder.read("narrow").view(dtype).reshape(-1, span.rows.shape[1]), []
    whole_panel = cache(partial(panel_of, wide))
    for _, block in span.slices():
        if 4 * block.nnz < block.shape[1]:  # a panel of all the columns would be most of the work
            used, places = np.unique(block.indices, return_inverse=True)
            packed = make_csr(block.data, places, block.indptr, len(used))
            found.append(finish(block, times(packed, panel_of(wide[:, used]), len(wide))))
        else:
            found.append(finish(block, times(block, whole_panel(), len(wide))))
    return found


#: Writes what its tasks need to a folder, and returns what gives a span's results, in parts.
Send = Callable[[Folder], Callable[[Span], list[Any]]]


@dataclass(frozen=True)
class Pass:
    """One pass over the rows, whose tasks all read the same table."""

    send: Send
    #: The most rows of a slice, and the memory of a task.
    height: int
    memory: int
    label: str | None = None
    #: How many blocks a task takes, if the table is dear to read.
    blocks_a_task: int = 1

    def _run(self, task: Callable[..., Any], spans: list[Span]) -> list[Any]:
        with unnamed_run(in_memory=True) as run:
            work = self.send(run.work)
            return run_stage(self.label, [partial(task, work, span) for span in spans], self.memory)

    def results(self, matrix: BlockMatrix) -> list[Any]:
        """Return the results of consecutive parts of the rows."""
        slicing, threads = Slicing(matrix, self.height), cluster.parallel_tasks()
        spans = slicing.spans(max((len(slicing.reads) - 1) // self.blocks_a_task, threads))
        return [each for found in self._run(operator.call, spans) for each in found]

    def values(self, matrix: BlockMatrix, places: Mapping[str, Folder]) -> list[RowValues]:
        """Join results that are some arrays with a value for each row.

        For a long matrix they stay in the store. `places` has each one's dtype and folder.
        """
        n_rows = matrix.shape[0]
        if not is_long(n_rows):
            return [np.concatenate(parts) for parts in zip(*self.results(matrix), strict=True)]
        targets = [make_values(folder, n_rows, dtype) for dtype, folder in places.items()]
        firsts, threads = np.arange(0, n_rows, targets[0].chunks[0]), cluster.parallel_tasks()
        n_tasks = min(threads * -(-len(firsts) // (threads * _CHUNKS_A_TASK)), len(firsts))
        borders = [*(own[0] for own in np.array_split(firsts, n_tasks)), n_rows]
        self._run(partial(_store, targets), Slicing(matrix, self.height).between(np.array(borders)))
        return list(targets)


def _store(targets: list[ChunkedArray], work: Callable[[Span], list[Any]], span: Span) -> None:
    for target, parts in zip(targets, zip(*work(span), strict=True), strict=True):
        target.write_rows(span.start, np.concatenate(parts))


def _narrow_pass(wide: Array, finish: Finish, label: str | None) -> Pass:
    def send(folder: Folder) -> Callable[[Span], list[Any]]:
        folder.write("narrow", wide)
        return partial(_apply, folder, wide.dtype.name, finish)

    return Pass(send, rows_per_block(len(wide)), narrow_memory(wide.shape[1], len(wide)), label)


def apply_narrow(
    matrix: BlockMatrix, wide: Array, finish: Finish, label: str | None = None
) -> list[Any]:
    """Return finish(block, wide @ blockᵀ) for consecutive blocks."""
    return _narrow_pass(wide, finish, label).results(matrix)


def values_of_rows(
    matrix: BlockMatrix, wide: Array, finish: Finish, places: Mapping[str, Folder], label: str
) -> list[RowValues]:
    """As `apply_narrow`, with the results joined as by `Pass.values`."""
    return _narrow_pass(wide, finish, label).values(matrix, places)
