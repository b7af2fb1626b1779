"""The one EM loop, with what each start does next and when it stops.

An iteration is one pass over the rows and one reduction, for all starts.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

from .._kernels.memberships import HARD, SOFT, STOCHASTIC
from .._matrix.matrix import BlockMatrix
from .._matrix.row_values import RowValues, window
from .._matrix.rows import HeldRows
from .._matrix.steps import Scaling
from .._matrix.sweep import Span
from .._runtime import settings
from .._runtime.plan import Step
from .._runtime.run import Run, discard
from .._runtime.stage import Reduction, Task, progress, run_stage
from .._storage.folders import Folder
from .._storage.state import stored
from .._types import Array
from ..errors import InputError
from .scorer import Scorer
from .sweep import Report, Scales, Statistics, SweepLayout, Turn, Update, sweep, sweep_labels

ALGORITHMS = ("hybrid", "soft", "stochastic", "hard")
_STOCHASTIC_SHARE = 0.7
#: A start's pace is its largest change in so many iterations.
_RECENT = 3
#: A matrix of up to this many blocks has its views worked out once, not in every iteration.
_CACHED_BLOCKS = 16
#: Beyond one for each cluster, a start may refill this often; then it is left to converge.
_SPARE_REFILLS = 5

#: Returns the task that sums a span of rows for a team of starts.
_MakeTask = Callable[[range, Span], Task]


@dataclass(frozen=True)
class Schedule:
    algorithm: str
    max_iter: int
    tol: float
    #: Draws stop early after this many iterations without a better state.
    patience: int = 6

    @property
    def last_draw(self) -> int:
        shares = {"hybrid": _STOCHASTIC_SHARE, "stochastic": 1}
        return int(shares.get(self.algorithm, 0) * self.max_iter)


@stored("em_start")
@dataclass
class Start:
    number: int
    is_drawing: bool
    #: The iterations whose checkpoints hold the state to go on from, and the best one.
    current: int = 0
    best: int = 0
    best_is_full: bool = False
    history: list[float] = field(default_factory=list)
    refills: list[int] = field(default_factory=list)
    stale: int = 0
    #: Also for a start that was stopped, which is never the winner.
    converged: bool = False

    @property
    def merit(self) -> tuple[bool, float]:
        """A state that uses every cluster beats any that does not."""
        return self.best_is_full, self.history[self.best - 1] if self.best else float("-inf")

    def rule(self, schedule: Schedule) -> int:
        return STOCHASTIC if self.is_drawing else HARD if schedule.algorithm == "hard" else SOFT

    def record(self, report: Report, schedule: Schedule, may_refill: bool) -> None:
        previous = self.history[self.current - 1] if self.current else float("-inf")
        self.history.append(report.criterion)
        self.current = len(self.history)
        if report.refilled:
            self.refills.append(self.current)
        slack, was = schedule.tol * abs(report.criterion), self.merit
        # Outside the draws the criterion falls by rounding alone, so the later state wins a tie.
        rounding = 0 if self.is_drawing else 1e-6 * abs(report.criterion)
        if (report.is_full, report.criterion + rounding) >= was:
            self.best, self.best_is_full = self.current, report.is_full
        settled = not report.refilled and (report.is_full or not may_refill)
        if not self.is_drawing:
            self.converged = settled and abs(report.criterion - previous) < slack
            return
        self.stale = 0 if (report.is_full, report.criterion - slack) > was else self.stale + 1
        is_stuck = schedule.tol > 0 and self.stale >= schedule.patience and settled
        if schedule.algorithm == "stochastic":
            self.converged = is_stuck
        elif is_stuck or self.current >= schedule.last_draw:
            self.is_drawing, self.current = False, self.best


def stop_the_hopeless(starts: list[Start], schedule: Schedule) -> None:
    """Stop the starts that would still be behind if they kept their pace to the last iteration."""
    for start in starts if schedule.tol > 0 else ():
        recent = start.history[-_RECENT - 1 :]
        if start.converged or not start.best_is_full or len(recent) <= _RECENT:
            continue
        # Draws score lower than probabilities do, so they are measured only against draws.
        rivals = [rival for rival in starts if rival.is_drawing or not start.is_drawing]
        pace = max(abs(after - before) for before, after in pairwise(recent))
        reach = start.merit[1] + pace * (schedule.max_iter - len(start.history))
        start.converged = (True, reach) < max(rival.merit for rival in rivals)


@dataclass(frozen=True, eq=False)
class Seeds:
    """Row labels to start from, for each start: of the matrix or a sample of it."""

    matrix: BlockMatrix
    labels: Array | Sequence[RowValues]


@dataclass(frozen=True, eq=False)
class Fit:
    #: The best state's checkpoint. It goes when the run ends.
    checkpoint: Folder
    start: Start
    #: For the rows as they were given, before any scaling.
    scorer: Scorer


def check_scale(matrix: BlockMatrix) -> None:
    totals = matrix.profile.column_totals
    if totals.max() > 1e30 or totals.sum() < 1e-30 * matrix.nnz:
        raise InputError(
            f"The mean non-zero value is {totals.sum() / matrix.nnz:g}, too far from 1 to "
            "compute with. Multiply the matrix by a constant."
        )


def is_cached(matrix: BlockMatrix) -> bool:
    return matrix.nnz <= _CACHED_BLOCKS * settings.block_entries()


def em_step(matrix: BlockMatrix, width: int, schedule: Schedule, n_starts: int) -> Step:
    """`width` is the larger number of clusters."""
    cached = 8 * matrix.nnz * is_cached(matrix)
    return SweepLayout(matrix, width).step(n_starts, schedule.max_iter, cached)


def _scaled(matrix: BlockMatrix, scale: float) -> BlockMatrix:
    return matrix if scale == 1 else matrix.through(Scaling(scale))


class Loop(ABC):
    """The iterations of some starts, with their checkpoints. A model supplies the two passes."""

    def __init__(self, schedule: Schedule, run: Run) -> None:
        self.schedule, self.run = schedule, run

    @abstractmethod
    def count(self, turns: list[Turn]) -> None:
        """Write each start's first checkpoint, from the labels that it starts with."""

    @abstractmethod
    def sweep(self, turns: list[Turn]) -> list[Report]:
        """Take each start from one checkpoint to the next, in one pass over the rows."""

    def may_refill(self, start: Start) -> bool:
        return False

    def checkpoint(self, start: Start, iteration: int) -> Folder:
        return self.run.work / f"state-{start.number}-{iteration}"

    def begin(self, n_starts: int) -> list[Start]:
        starts = [Start(s, self.schedule.last_draw > 0) for s in range(n_starts)]
        self.count(
            [Turn(None, self.checkpoint(s, 0), key=self.run.key("em", s.number)) for s in starts]
        )
        return starts

    def advance(self, starts: list[Start], iteration: int) -> None:
        turns = [
            Turn(
                self.checkpoint(start, start.current),
                self.checkpoint(start, iteration),
                start.rule(self.schedule),
                self.run.key("em", start.number, iteration),
                self.may_refill(start),
            )
            for start in starts
        ]
        for start, turn, report in zip(starts, turns, self.sweep(turns), strict=True):
            start.record(report, self.schedule, turn.may_refill)

    def iterate(self, n_starts: int) -> tuple[Start, Folder]:
        """Run the starts side by side. Return the best, and the checkpoint of its best state."""
        run, schedule = self.run, self.schedule
        starts: list[Start] = run.recall("starts") or self.begin(n_starts)
        run.remember("starts", starts)
        done = max(len(start.history) for start in starts)
        with progress("EM", schedule.max_iter - done) as advance:
            for iteration in range(done + 1, schedule.max_iter + 1):
                if not (active := [start for start in starts if not start.converged]):
                    break
                held = [{start.current, start.best, iteration} for start in active]
                self.advance(active, iteration)
                stop_the_hopeless(starts, schedule)
                run.remember("starts", starts)
                spent = [
                    self.checkpoint(start, old)
                    for start, iterations in zip(active, held, strict=True)
                    for old in iterations - {start.current, start.best}
                ]
                discard(*spent)
                advance(1)
        winner = max(starts, key=lambda start: start.merit)
        return winner, self.checkpoint(winner, winner.best)


def _summing_labels(labels: list[RowValues], update: Update, scales: Scales, span: Span) -> Task:
    readers = [window(each, span.start, span.stop) for each in labels]
    return partial(sweep_labels, span, readers, update, scales)


class _BlockLoop(Loop):
    def __init__(
        self, matrix: BlockMatrix, update: Update, seeds: Callable[[], Seeds], schedule: Schedule,
        run: Run,
    ) -> None:  # fmt: skip
        super().__init__(schedule, run)
        self.update, self.seeds, self.scale = update, seeds, update.scale(matrix)
        self.scales, rows = Scales.of(matrix, self.scale), _scaled(matrix, self.scale)
        if is_cached(matrix) and not isinstance(rows.rows, HeldRows):
            rows = rows.cached(run.work / "rows")
        self.layout = SweepLayout(rows, update.shape[1])

    def may_refill(self, start: Start) -> bool:
        return len(start.refills) < self.update.shape[0] + _SPARE_REFILLS

    def _pass(self, turns: list[Turn], layout: SweepLayout, task: _MakeTask) -> list[Report]:
        teams, spans = layout.share_out(len(turns))
        jobs = [
            Reduction(
                [task(team, span) for span in spans],
                Statistics.plus,
                partial(self.update.finish, [turns[s] for s in team]),
            )
            for team in teams
        ]
        memory = layout.task_memory(teams)
        return [report for reports in run_stage(None, jobs, memory) for report in reports]

    def count(self, turns: list[Turn]) -> None:
        seeds = self.seeds()

        def task(team: range, span: Span) -> Task:
            return _summing_labels([seeds.labels[s] for s in team], self.update, self.scales, span)

        layout = SweepLayout(_scaled(seeds.matrix, self.scale), self.update.shape[1])
        self._pass(turns, layout, task)

    def sweep(self, turns: list[Turn]) -> list[Report]:
        def task(team: range, span: Span) -> Task:
            return partial(sweep, [turns[s] for s in team], self.update, self.scales, span)

        return self._pass(turns, self.layout, task)


def _sums_alone(statistics: Statistics) -> Array:
    return statistics.of_start(0)[0]


def sums_by_label(matrix: BlockMatrix, labels: RowValues, update: Update) -> Array:
    """Return each cluster's sum of the rows with its label, at the update's scale."""
    scale = update.scale(matrix)
    layout, scales = SweepLayout(_scaled(matrix, scale), update.shape[1]), Scales.of(matrix, scale)
    teams, spans = layout.share_out(1)
    tasks = [_summing_labels([labels], update, scales, span) for span in spans]
    job = Reduction(tasks, Statistics.plus, _sums_alone)
    return run_stage(None, [job], layout.task_memory(teams))[0]


def run_em(
    matrix: BlockMatrix,
    update: Update,
    schedule: Schedule,
    n_starts: int,
    seeds: Callable[[], Seeds],
    run: Run,
) -> Fit:
    """Fit a block model from several starts, and give the best state that any of them reached."""
    loop = _BlockLoop(matrix, update, seeds, schedule, run)
    winner, best = loop.iterate(n_starts)
    return Fit(best, winner, update.row_rule(best)[0].for_values_times(loop.scale))
