"""What passes between the EM loop, the sweep over the rows, and a model's update."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from .._kernels.memberships import HARD
from .._matrix.matrix import BlockMatrix
from .._matrix.profile import row_sums
from .._storage.folders import Folder
from .._types import Array, Sparse
from .scorer import Scorer
from .statistics import Statistics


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

    def row_totals(self, block: Sparse) -> Array:
        """Return each row's mass. A row with none belongs to no cluster."""
        return row_sums(block)

    def scale(self, matrix: BlockMatrix) -> float:
        """Return the factor by which the values are multiplied before they are scored."""
        return 1.0

    def finish(self, team: Sequence[Turn], statistics: Statistics) -> list[Report]:
        return [self.update(turn, *statistics.of_start(s)) for s, turn in enumerate(team)]
