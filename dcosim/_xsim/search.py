"""Searching the training rows for those nearest to new ones."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import scipy.sparse

from .._matrix.matrix import BlockMatrix
from .._matrix.profile import row_sums
from .._matrix.rows import Block, stack
from .._matrix.steps import scale_rows, with_values
from .._neighbors.best import ranked_entries
from .._neighbors.exact import best_matches
from .._neighbors.graph import search_memory
from .._neighbors.index import Index, build_index
from .._runtime.plan import Step, check_result_fits, is_in_memory, make_plan, refuse_unfit
from .._runtime.run import unnamed_run
from .._runtime.stage import run_stage
from .._types import Array, Sparse
from .cross import Comparison, rows_per_task
from .measure import safe_scale
from .neighbors import Links


def _side_by_side(factors: list[Sparse]) -> Sparse:
    """Join the terms' factors, so that one product gives the sum over the terms."""
    joined = factors[0] if len(factors) == 1 else scipy.sparse.hstack(factors, format="csr")
    return stack([joined], joined.shape[1])


def _targets(comparison: Comparison, factor: float, rows: Sparse, scales: Array) -> Sparse:
    return scale_rows(_side_by_side(comparison.right_factors(rows, factor)), scales)


@dataclass(frozen=True, eq=False)
class Searcher:
    """An index of the normalised training rows. It is held in memory if it fits, or in scratch."""

    comparison: Comparison
    index: Index
    task_memory: int

    @classmethod
    def of(cls, comparison: Comparison, matrix: BlockMatrix, scales: Array | None) -> Self:
        measure, factor = comparison.measure, safe_scale(matrix, comparison.measure.power)
        scales = comparison.all_scales(matrix, factor) if scales is None else scales
        n_terms, added = len(measure.factors(1)), measure.added_entries(matrix.shape[1])
        targets = matrix.changed(
            partial(_targets, comparison, factor), n_terms * matrix.shape[1], scales
        )
        targets = targets.with_bounds(n_terms * measure.entry_bounds(matrix) + added)
        entries = targets.bounds.total
        memory = search_memory(entries, 0, 0) + comparison.task_memory
        plan = make_plan([Step("index the rows", 1, memory, 12 * entries)], None)
        refuse_unfit(plan)
        with unnamed_run(is_in_memory(plan)) as run:
            return cls(comparison, build_index(targets, matrix.profile.df, run.results), memory)

    def search(self, matrix: BlockMatrix, count: int) -> Links:
        """Return each new row's number, training rows and positive scores, best first."""
        count = min(count, self.index.n_rows)
        size = 64 * matrix.shape[0] * count
        check_result_fits("The table of matches", size, "search for fewer rows at a time")
        blocks = matrix.blocks(rows_per_task(self.comparison.inner))
        tasks = [partial(self._search_block, block, count) for block in blocks]
        found = run_stage("Searching" if len(tasks) > 1 else None, tasks, self.task_memory)
        queries, rows, scores = map(np.concatenate, zip(*found, strict=True))
        return queries[scores > 0], rows[scores > 0], scores[scores > 0]

    def _search_block(self, block: Block, count: int) -> Links:
        comparison, rows = self.comparison, block.rows.read()
        if comparison.measure.table is None:
            # Scores do not depend on a row's scale, but float32 would lose a huge or tiny one.
            exponents = np.frexp(row_sums(rows, abs(rows.data)))[1]
            rows = with_values(rows, np.ldexp(rows.data, -exponents.repeat(np.diff(rows.indptr))))
        lefts, rights = zip(*comparison.factors(rows, 1), strict=True)
        queries = _side_by_side([comparison.times_inner(left) for left in lefts])
        own = _side_by_side(list(rights))
        lengths = abs(own) if comparison.measure.norm == "l1" else queries * own
        scales = comparison.measure.scales(row_sums(lengths))
        found = best_matches(scale_rows(queries, scales), self.index, count)
        numbers, places, scores = ranked_entries(with_values(found, comparison.finish(found.data)))
        return block.start + numbers, places, scores
