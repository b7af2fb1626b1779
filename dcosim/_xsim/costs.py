"""What χ-Sim will need, for the plan."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._matrix.matrix import BlockMatrix
from .._runtime.plan import Step
from .._types import Array
from .iterate import Node, schedule
from .layout import TILES_PER_RANGE, Axis, ceil_div
from .measure import Measure
from .operands import COLUMNS, ROWS, range_entries, row_layout
from .products import RANGES_PER_SPAN, task_memory

OTHER = {ROWS: COLUMNS, COLUMNS: ROWS}
_ADVICE = {
    ROWS: "Set group_size (--group-size), such as 512",
    COLUMNS: "Keep fewer columns with select_columns (--max-features)",
}


def matrix_bytes(axis: Axis) -> int:
    count = axis.n_tiles if axis.members else axis.n_tiles * (axis.n_tiles + 1) // 2
    return 4 * count * axis.step**2


def _half_step_costs(outer: Axis, inner: Axis, from_identity: bool) -> tuple[int, int]:
    """The number of tasks, and the bytes that lie between the passes."""
    if outer.members:
        return len(outer.ranges), 0
    runs = sum(len(range(outer.cuts[number], outer.n_tiles)) for number in outer.ranges)
    spans = ceil_div(len(inner.ranges), RANGES_PER_SPAN)
    if from_identity and spans == 1:
        return runs, 0
    if from_identity or inner.members:
        # Estimated, for listing the batches of a huge matrix would delay its refusal.
        batches = ceil_div(outer.n_tiles * (outer.n_tiles + 1) // 2, TILES_PER_RANGE)
        return runs + spans * batches, spans * matrix_bytes(outer)
    staged = 4 * outer.n_tiles * outer.step * inner.n_tiles * inner.step
    return runs + inner.n_tiles * len(outer.ranges), staged


@dataclass(frozen=True, eq=False)
class Extent:
    """What costs depend on: a bound on each row's non-zeros, the width, and their total."""

    lengths: Array
    n_columns: int
    entries: int

    @classmethod
    def of(cls, matrix: BlockMatrix, measure: Measure) -> Self:
        lengths = measure.entry_bounds(matrix)
        # Counting the entries of a dense view would be long work before a refusal.
        is_dense = lengths.min() == matrix.shape[1]
        return cls(lengths, matrix.shape[1], int(lengths.sum()) if is_dense else matrix.nnz)


def xsim_steps(
    extent: Extent,
    measure: Measure,
    wanted: Collection[Node],
    group_size: int | None = None,
    priors: Collection[str] = (),
    row_share: float = 1.0,
) -> list[Step]:
    """`row_share` is the share of the pairs of rows that is computed."""
    lengths, n_terms = extent.lengths, len(measure.factors(1))
    rows = row_layout(lengths, group_size, np.random.default_rng(0))[0]
    axes = {ROWS: rows, COLUMNS: Axis.even(extent.n_columns)}
    entries = extent.entries * (1 if measure.table is None else 2 * n_terms)
    held = 48 * (len(lengths) + extent.n_columns)
    # The operands in both orientations, and a copy of the rows.
    base = 24 * entries + 8 * rows.size * len(axes[COLUMNS].ranges)
    block = range_entries(lengths, rows)
    steps = [Step("prepare blocks", len(rows.ranges), 48 * block, base + 4 * entries, held)]
    alive = {(0, side): matrix_bytes(axes[side]) for side in priors}
    larger = max(axes, key=lambda side: matrix_bytes(axes[side]))
    for at, side in schedule({COLUMNS: [ROWS], ROWS: [COLUMNS]}, wanted):
        outer, inner, source = axes[side], axes[OTHER[side]], (at - 1, OTHER[side])
        tasks, between = _half_step_costs(outer, inner, source not in alive)
        share = row_share if side == ROWS and not rows.members else 1
        alive[at, side] = int(share * matrix_bytes(outer))
        memory = task_memory(outer, inner, block)
        steps.append(
            Step(
                f"{side} similarity {at}",
                n_terms * tasks,
                memory,
                base + n_terms * between + sum(alive.values()),
                held,
                "lower group_size or block_size" if rows.members else "lower block_size",
                "Lower group_size" if rows.members and larger == ROWS else _ADVICE[larger],
            )
        )
        if source not in wanted:
            alive.pop(source, None)
    return steps
