"""What χ-Sim will need, for the plan; and the settings that would need less."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from .._matrix.matrix import BlockMatrix
from .._matrix.shuffle import shuffle_memory
from .._neighbors.candidates import candidate_count
from .._neighbors.graph import is_approximate, search_memory
from .._runtime import settings
from .._runtime.plan import Remedy, Step
from .._types import Array
from .iterate import Node, schedule
from .layout import Axis, ceil_div
from .measure import Measure
from .operands import COLUMNS, ROWS, range_entries, row_layout
from .products import product_kind

OTHER = {ROWS: COLUMNS, COLUMNS: ROWS}
_ADVISED_TOP_K, _ADVISED_GROUP_SIZE = (50, 10), 512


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

    @property
    def sizes(self) -> dict[str, int]:
        return {ROWS: len(self.lengths), COLUMNS: self.n_columns}


@dataclass(frozen=True, eq=False)
class Workload:
    """A run of χ-Sim, as far as its costs go."""

    extent: Extent
    measure: Measure
    wanted: Collection[Node]
    group_size: int | None = None
    #: The number of entries in each side's prior.
    priors: Mapping[str, int] = field(default_factory=dict)
    #: The share of the pairs of rows that is computed.
    row_share: float = 1.0
    #: The settings that the user may be told to change.
    offered: Collection[str] = ()

    def steps(self) -> list[Step]:
        steps = self._dense_steps() if self.measure.top_k is None else self._sparse_steps()
        return [replace(step, remedies=self._remedies) for step in steps]

    @property
    def order(self) -> list[Node]:
        return schedule({COLUMNS: [ROWS], ROWS: [COLUMNS]}, self.wanted)

    @property
    def _held(self) -> int:
        return 48 * sum(self.extent.sizes.values())

    def _stored_results(self, sizes: Mapping[str, int], priors: Mapping[str, int]) -> Iterator[int]:
        """Yield the bytes of the similarities that exist during each half step."""
        alive = {(0, side): size for side, size in priors.items()}
        for at, side in self.order:
            alive[at, side] = sizes[side]
            yield sum(alive.values())
            if (at - 1, OTHER[side]) not in self.wanted:
                alive.pop((at - 1, OTHER[side]), None)

    def _dense_steps(self) -> list[Step]:
        lengths, n_terms = self.extent.lengths, len(self.measure.factors(1))
        rows = row_layout(lengths, self.group_size, np.random.default_rng(0))[0]
        axes = {ROWS: rows, COLUMNS: Axis.even(self.extent.n_columns)}
        entries = self.extent.entries * (1 if self.measure.table is None else 2 * n_terms)
        # The operands in both orientations, and a copy of the rows.
        base = 24 * entries + 8 * rows.size * len(axes[COLUMNS].ranges)
        block, held = range_entries(lengths, rows), self._held
        steps = [Step("prepare blocks", len(rows.ranges), 48 * block, base + 4 * entries, held)]
        sizes = {side: axis.matrix_bytes for side, axis in axes.items()}
        priors = {side: sizes[side] for side in self.priors}
        sizes[ROWS] = int(sizes[ROWS] * (1 if rows.members else self.row_share))
        for (at, side), kept in zip(self.order, self._stored_results(sizes, priors), strict=True):
            outer, inner = axes[side], axes[OTHER[side]]
            kind = product_kind(outer, inner, at == 1 and OTHER[side] not in self.priors)
            tasks, between = kind.first_pass_costs(outer, inner)
            # A result and its packed form exist side by side, once the first pass's tiles are gone.
            packed = sizes[side] * (1.04 - self.measure.prune) * ((at, side) in self.wanted)
            stored = base + max(n_terms * between, int(packed) if self.measure.prune else 0) + kept
            memory, tasks = kind.task_memory(outer, inner, block), n_terms * tasks + outer.n_bands
            steps.append(Step(f"{side} similarity {at}", tasks, memory, stored, held))
        return steps

    def _sparse_steps(self) -> list[Step]:
        sizes, entries, held = self.extent.sizes, self.extent.entries, self._held
        blocks = ceil_div(entries + 1, settings.block_entries())
        steps = [
            Step(
                "prepare blocks",
                3 * blocks,
                min(shuffle_memory(), 60 * entries),
                36 * entries,
                held,
            )
        ]
        counts = {side: min(self.measure.top_k or 1, size) for side, size in sizes.items()}
        links = {side: size * min(2 * counts[side] + 1, size) for side, size in sizes.items()}
        results = self._stored_results(
            {side: 8 * count for side, count in links.items()},
            {side: 8 * count for side, count in self.priors.items()},
        )
        for (at, side), kept in zip(self.order, results, strict=True):
            size, count, other = sizes[side], counts[side], OTHER[side]
            inner = self.priors.get(other, 0) if at == 1 else links[other]
            expands = bool(inner and self.measure.expand and side == ROWS)
            searched = entries + expands * size * count
            memory = search_memory(searched, size, count) + 32 * sizes[other]
            memory += (20 if expands else 10) * inner
            approximate = is_approximate(self.measure.neighbors, size)
            pairs = size * (2 * candidate_count(count) if approximate else count)
            stored = 24 * entries + 24 * searched + 12 * pairs + 20 * links[side] + kept
            tasks = 8 + 6 * ceil_div(searched + pairs, settings.block_entries())
            steps.append(Step(f"{side} similarity {at}", tasks, memory, stored, held))
        return steps

    def _remedies(self) -> Iterator[Remedy]:
        """Yield other settings, the least drastic first, for the plan to try."""
        for side in (settings.block_size() // 2, settings.block_size() // 4):
            if side >= 32:
                yield f"lower block_size (--block-size) to {side}", partial(self._steps_at, side)
        for words, changed in self._alternatives():
            yield words, changed.steps

    def _steps_at(self, block_size: int) -> list[Step]:
        with settings.config(block_size=block_size):
            return self.steps()

    def _alternatives(self) -> Iterator[tuple[str, "Workload"]]:
        measure, last = self.measure, max(at for at, _ in self.wanted)
        if "top_k" in self.offered and measure.table is None:
            also = " in place of group_size" if self.group_size else ""
            for count in (k for k in _ADVISED_TOP_K if k < (measure.top_k or np.inf)):
                sparse = replace(self, measure=replace(measure, top_k=count), group_size=None)
                yield f"set top_k (--top-k) to {count}{also}", sparse
            count = min(measure.top_k or _ADVISED_TOP_K[-1], _ADVISED_TOP_K[-1])
            sparse = replace(self, measure=replace(measure, top_k=count), group_size=None)
            first = {(1, side) for at, side in self.wanted if at == last}
            yield (
                f"set top_k (--top-k) to {count}{also} and n_iter to 1",
                replace(sparse, wanted=first),
            )
        if measure.top_k is not None:
            return
        options = [("", self)]
        can_group = "group_size" in self.offered and ROWS not in self.priors
        if can_group and (self.group_size or np.inf) > _ADVISED_GROUP_SIZE:
            words = f"set group_size (--group-size) to {_ADVISED_GROUP_SIZE}"
            options.append((f"{words} and ", replace(self, group_size=_ADVISED_GROUP_SIZE)))
            yield words, options[-1][1]
        for width in (50_000, 20_000, 10_000, 5_000, 2_000):
            for words, each in options if width < self.extent.n_columns else ():
                narrower = replace(each, extent=replace(self.extent, n_columns=width))
                yield (
                    f"{words}keep {width:,} columns with select_columns (--keep-columns)",
                    narrower,
                )


def xsim_steps(
    extent: Extent, measure: Measure, wanted: Collection[Node], group_size: int | None
) -> list[Step]:
    return Workload(extent, measure, wanted, group_size).steps()
