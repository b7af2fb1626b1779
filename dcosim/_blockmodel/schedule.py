"""What each start does next, and when it stops. Only a few numbers are kept for each."""

from dataclasses import dataclass, field
from itertools import pairwise

from .._kernels.memberships import HARD, SOFT, STOCHASTIC
from .._storage.state import stored
from .turn import Report

ALGORITHMS = ("hybrid", "soft", "stochastic", "hard")
_STOCHASTIC_SHARE = 0.7
#: Draws stop early after this many iterations without a better state.
_PATIENCE = 6
#: A start's pace is its largest change in so many iterations.
_RECENT = 3


@dataclass(frozen=True)
class Schedule:
    algorithm: str
    max_iter: int
    tol: float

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
        is_stuck = schedule.tol > 0 and self.stale >= _PATIENCE and settled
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
