"""EM over all the rows. A checkpoint holds each span's labels, their sums, and the rule of those.

The spans depend on the data and `block_size` alone, and their sums are added in a fixed tree.
Only the first copy of a row in a span is summed, so copies teach nothing more.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from .._blockmodel.em import Loop, Schedule, Start, is_cached
from .._blockmodel.sweep import Report, Turn
from .._kernels.memberships import STOCHASTIC
from .._kernels.mixture import own_weights
from .._matrix.matrix import BlockMatrix
from .._matrix.profile import block_memory, row_sums
from .._matrix.row_values import RowValues, rows_held, window
from .._matrix.rows import Block, blocks_of
from .._matrix.steps import reciprocal, scale_rows
from .._neighbors.exact import arrays_of
from .._runtime import settings
from .._runtime.plan import Step
from .._runtime.run import Run
from .._runtime.stage import Reduction, run_stage
from .._storage.folders import Folder
from .._storage.state import stored
from .._types import Array
from .likelihood import COPY, Mixture
from .rule import Rule
from .sums import FEWEST_NEW_ROWS, Sums, are_copies, by_feature

#: Besides its entries, a row is about as much work as so many more.
_ROW_COST = 8
#: For each cell that a cluster uses: the sums, those that wait, the weights and their dense part.
_BYTES_A_CELL = 96

FEWER = "ask for fewer clusters, or keep fewer columns with select_columns"
#: Rows that the start has seen need only settle. More sweeps gain nothing on the small sets.
SETTLING = Schedule("hard", max_iter=3, tol=1e-3)
#: Other rows are drawn first, while the held-out score rises clearly. Titles gain .05 by it, and
#: twice the draws would add .006. The score can stall for a sweep or two as the smoothing settles.
DRAWING = Schedule("stochastic", max_iter=40, tol=3e-3, patience=3)


@stored("relabelling")
@dataclass(frozen=True, eq=False)
class Relabelling:
    """The labels that EM starts from: some rows' own, and a checkpoint's for the others."""

    count: int
    #: Rising numbers of rows, and their labels.
    rows: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    labels: Array = field(default_factory=lambda: np.zeros(0, np.int32))
    source: Folder | None = None
    #: The new label for each of the source's.
    homes: Array = field(default_factory=lambda: np.zeros(0, np.int32))

    def of_span(self, start: int, stop: int) -> "Relabelling":
        here = slice(*np.searchsorted(self.rows, [start, stop]))
        rows, labels = self.rows[here] - start, self.labels[here]
        return Relabelling(self.count, rows, labels, self.source, self.homes)


@dataclass(frozen=True, eq=False)
class _Total:
    sums: Sums
    evidence: float

    def plus(self, other: "_Total") -> "_Total":
        return _Total(self.sums.plus(other.sums), self.evidence + other.evidence)


def _read_labels(checkpoint: Folder, span: Block) -> Array:
    return checkpoint.read(f"rows-{span.start}").view(np.int32)


def _count(span: Block, n_terms: int, given: Relabelling, target: Folder) -> _Total:
    rows = span.rows.read_single()
    if given.source is None:
        # Of some copies, the one that has a label is the one to keep.
        order = np.append(given.rows, np.delete(np.arange(rows.shape[0]), given.rows))
        labels = np.where(are_copies(rows, order), COPY, -1).astype(np.int32)
    else:
        homes = np.append(given.homes, [COPY, -1]).astype(np.int32)
        labels = homes[_read_labels(given.source, span)]
    labels[given.rows] = np.where(labels[given.rows] == COPY, COPY, given.labels)
    target.write(f"rows-{span.start}", labels)
    return _Total(Sums.of(rows, n_terms, labels, given.count), 0.0)


def _sweep(span: Block, n_terms: int, turn: Turn) -> _Total:
    assert turn.source is not None
    rows, own = span.rows.read_single(), _read_labels(turn.source, span)
    mixture, draws = Mixture.read(turn.source), (turn.key, span.start)
    labels, evidence = mixture.assign(rows, own, draws if turn.rule == STOCHASTIC else None)
    turn.target.write(f"rows-{span.start}", labels)
    return _Total(Sums.of(rows, n_terms, labels, len(mixture.rule)), evidence)


def _finish(turn: Turn, besides: Folder | None, total: _Total) -> Report:
    sums = total.sums if besides is None else total.sums.plus(Sums.read(besides))
    if turn.source is not None and not sums.sizes.all():
        # An emptied cluster keeps its last sums, and so wins its rows back.
        sums = sums.plus(Sums.read(turn.source).times(sums.sizes == 0))
    sums.write(turn.target)
    Mixture.of(sums).write(turn.target)
    return Report(total.evidence, is_full=True)


@dataclass(frozen=True, eq=False)
class Misfits:
    """Some rows by their rising numbers, with their labels and how well they fit those."""

    rows: Array
    labels: Array
    fits: Array

    def worst(self, count: int) -> "Misfits":
        kept = np.sort(np.argsort(self.fits, kind="stable")[:count])
        kept = kept[self.fits[kept] < np.inf]
        return Misfits(self.rows[kept], self.labels[kept], self.fits[kept])


def _worst_in(span: Block, checkpoint: Folder, doubted: Array, count: int) -> Misfits:
    """A row's fit is how far it lies from the centre, in the direction of its cluster.

    Its score would not do: rows with terms of their own score well in any cluster that has them.
    """
    rows, labels, sums = (
        span.rows.read_single(),
        _read_labels(checkpoint, span),
        Sums.read(checkpoint),
    )
    means = scale_rows(sums.table, reciprocal(sums.sizes))
    centre = (sums.shares_of_centre(FEWEST_NEW_ROWS) @ means).astype(np.float32)
    own = np.maximum(labels, 0)
    along, square = means @ centre, centre @ centre
    lengths = np.sqrt(np.maximum(row_sums(means, means.data**2) - 2 * along + square, 0))
    weights = own_weights(
        arrays_of(rows), Rule(by_feature(means), sums.sizes).table, own, rows.shape[1]
    )
    products = row_sums(rows, rows.data * weights)
    fits = (products - rows @ centre - along[own] + square) * reciprocal(lengths)[own]
    fits[np.isin(labels, doubted) | (labels == -1)] = -np.inf
    fits[(labels == COPY) | (np.diff(rows.indptr) == 0)] = np.inf
    return Misfits(np.arange(span.start, span.stop), labels, fits).worst(count)


def _worst_of_both(count: int, above: Misfits, below: Misfits) -> Misfits:
    return Misfits(*map(np.append, vars(above).values(), vars(below).values())).worst(count)


def _sum_span(span: Block, n_terms: int, count: int, read: Callable[[], Array]) -> Sums:
    return Sums.of(span.rows.read_single(), n_terms, read(), count)


def _cuts(rows: BlockMatrix) -> Array:
    """Return the borders of the spans: about a block's work each, and an even number of them."""
    n_rows, n_entries = rows.shape[0], rows.bounds.total
    blocks = (n_entries + _ROW_COST * n_rows) / settings.block_entries()
    count = 1 if blocks < 1 / 8 else 2 * int(np.ceil(blocks / 2))
    return rows.bounds.cuts(max(1, -(-n_entries // count)), 2 * -(-n_rows // count))


def _cells(rows: BlockMatrix, count: int) -> int:
    """Return about the most cells that so many clusters use: no term is in more than its rows."""
    return int(np.minimum(rows.profile.df, count).sum())


def _task_memory(rows: BlockMatrix, count: int) -> int:
    return min(block_memory(), 40 * rows.bounds.total) + _BYTES_A_CELL * _cells(rows, count)


def sweeps_step(rows: BlockMatrix, count: int, schedule: Schedule) -> Step:
    table = 16 * _cells(rows, count)
    return Step(
        "EM",
        (schedule.max_iter + 1) * 2 * (len(_cuts(rows)) - 1),
        _task_memory(rows, count),
        8 * rows.nnz * is_cached(rows) + 3 * (table + 8 * rows.shape[0]),
        32 * rows_held(rows.shape[0]) + 4 * table,
        FEWER,
    )


@dataclass(frozen=True, eq=False)
class Sweeps:
    """The rows of a corpus in spans, for all the passes of one fit."""

    rows: BlockMatrix
    n_terms: int
    spans: list[Block]

    @classmethod
    def over(cls, rows: BlockMatrix, n_terms: int, run: Run) -> "Sweeps":
        cuts = _cuts(rows)
        if is_cached(rows):
            rows = rows.cached_between(cuts, run.work / "rows", block_memory())
        return cls(rows, n_terms, blocks_of(rows.rows, cuts))

    def run_em(
        self, given: Relabelling, besides: Sums, schedule: Schedule, run: Run
    ) -> tuple[Start, Folder]:
        """Return the history of the sweeps, and the checkpoint of the best state.

        The clusters have the sums `besides` as well as their rows: earlier rows, or made-up ones.
        """
        if (folder := run.work / "besides" if besides.sizes.any() else None) is not None:
            besides.write(folder)
        return _MixtureLoop(self, given, folder, schedule, run).iterate(1)

    def misfits(self, checkpoint: Folder, n_clusters: int, doubted: Array, count: int) -> Misfits:
        """Return the rows that fit worst. Those of the doubted clusters fit not at all."""
        tasks = [partial(_worst_in, span, checkpoint, doubted, count) for span in self.spans]
        job = Reduction(tasks, partial(_worst_of_both, count))
        return run_stage("Finding misfits", [job], _task_memory(self.rows, n_clusters))[0]

    def sums(self, labels: RowValues, count: int) -> Sums:
        """Return the sums of all the rows with each label, copies too."""
        tasks = [
            partial(_sum_span, span, self.n_terms, count, window(labels, span.start, span.stop))
            for span in self.spans
        ]
        [sums] = run_stage(None, [Reduction(tasks, Sums.plus)], _task_memory(self.rows, count))
        return sums


class _MixtureLoop(Loop):
    def __init__(
        self,
        sweeps: Sweeps,
        given: Relabelling,
        besides: Folder | None,
        schedule: Schedule,
        run: Run,
    ) -> None:
        super().__init__(schedule, run)
        self.sweeps, self.given, self.besides = sweeps, given, besides

    def _pass(self, turn: Turn, tasks: list[partial[_Total]]) -> list[Report]:
        job = Reduction(tasks, _Total.plus, partial(_finish, turn, self.besides))
        return run_stage(None, [job], _task_memory(self.sweeps.rows, self.given.count))

    def count(self, turns: list[Turn]) -> None:
        [turn], n_terms = turns, self.sweeps.n_terms
        tasks = [
            partial(_count, span, n_terms, self.given.of_span(span.start, span.stop), turn.target)
            for span in self.sweeps.spans
        ]
        self._pass(turn, tasks)

    def sweep(self, turns: list[Turn]) -> list[Report]:
        [turn], n_terms = turns, self.sweeps.n_terms
        return self._pass(
            turn, [partial(_sweep, span, n_terms, turn) for span in self.sweeps.spans]
        )
