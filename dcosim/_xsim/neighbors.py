"""Reading a similarity: each item's nearest, groups of near copies, and searches by new rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from .._kernels.tiles import keep_best
from .._matrix.matrix import BlockMatrix
from .._matrix.profile import block_memory, row_sums
from .._matrix.rows import Block, Rows, stack
from .._matrix.steps import scale_rows, with_values
from .._neighbors.exact import Index, best_matches, build_index, ranked_entries
from .._neighbors.graph import search_memory
from .._runtime.plan import Step, check_result_fits, is_in_memory, make_plan, refuse_unfit
from .._runtime.run import unnamed_run
from .._runtime.stage import run_stage
from .._types import Array, Sparse
from ..errors import InputError
from .cross import Comparison, OnDemand, rows_per_task
from .measure import safe_scale
from .similarity import Similarity, SparseSimilarity
from .threshold import MARGIN

_ABOVE_ZERO = float(np.finfo(np.float32).tiny)
#: Items, others, and the score of each pair.
Links = tuple[Array, Array, Array]


def best_of(
    parts: Iterable[tuple[int, Array]], own: Array, count: int, floor: float
) -> tuple[Array, Array]:
    """Return the places and scores of each row's best, falling. Place -1 fills up a short row."""
    scores = np.full((len(own), count), -np.inf, np.float32)
    places = np.full(scores.shape, -1, np.int64)
    for first, values in parts:
        keep_best(np.ascontiguousarray(values), first, own, np.float32(floor), scores, places)
    return places, scores


def _stored_links(rows: Rows, which: Array, floor: float) -> Links:
    places, others, scores = ranked_entries(rows.read_single())
    kept = (scores >= floor) & (others != which[places])
    return which[places[kept]], others[kept], scores[kept]


def _best_stored(rows: Rows, which: Array, count: int, floor: float) -> Links:
    items, others, scores = _stored_links(rows, which, floor)
    kept = np.arange(len(items)) - np.searchsorted(items, items) < count
    return items[kept], others[kept], scores[kept]


def _best_in_tiles(similarity: Similarity, which: Array, count: int, floor: float) -> Links:
    places, scores = best_of(similarity.rows(which), which, count, floor)
    kept = places >= 0
    return which.repeat(kept.sum(axis=1)), places[kept], scores[kept]


def _batches(similarity: Similarity, which: Array) -> tuple[list[tuple[Any, Array]], int]:
    """Return each task's source and items, and the memory of one task. `which` is sorted."""
    if isinstance(similarity, SparseSimilarity):
        blocks = BlockMatrix.stored(similarity.matrix).take(which).blocks()
        return [(b.rows, which[b.start : b.stop]) for b in blocks], 2 * block_memory()
    # Stored rows are read by the tile; computed ones may come from anywhere.
    homes, memory = which // similarity.step, 80 * similarity.step**2
    if isinstance(similarity, OnDemand):
        homes = np.arange(len(which)) // rows_per_task(similarity.comparison.inner)
        memory += similarity.comparison.task_memory
    shares = np.split(which, np.flatnonzero(np.diff(homes)) + 1)
    return [(similarity, share) for share in shares], memory


def nearest(similarity: Similarity, which: Array, count: int, min_score: float | None) -> Links:
    """Return the items' neighbours, best first. With no `min_score`, scores must be positive."""
    if min_score is not None and not (isinstance(min_score, Real) and min_score <= np.inf):
        raise InputError(f"min_score must be a number or None, not {min_score!r}.")
    count, best = max(1, min(count, similarity.size - 1)), _best_in_tiles
    if isinstance(similarity, SparseSimilarity):
        count, best = min(count, similarity.top_k), _best_stored  # type: ignore[assignment]
    size, advice = 64 * len(which) * count, "ask for fewer, or use write_neighbors"
    check_result_fits(f"A table of {len(which) * count:,} neighbours", size, advice)
    if not len(which):
        return which, which, np.zeros(0, np.float32)
    batches, memory = _batches(similarity, np.unique(which))
    floor = _ABOVE_ZERO if min_score is None else min_score
    tasks = [partial(best, *batch, count, floor) for batch in batches]
    found = run_stage("Finding neighbours" if len(tasks) > 1 else None, tasks, memory)
    items, others, scores = map(np.concatenate, zip(*found, strict=True))
    starts, stops = np.searchsorted(items, [which, which + 1])
    ends = np.cumsum(stops - starts)
    order = np.arange(ends[-1]) + (stops - ends).repeat(stops - starts)
    return items[order], others[order], scores[order]


def _stars(links: Iterable[Links]) -> Links:
    """Replace links by one from each item to the first of its group, with the item's best score."""
    items, others, scores = map(np.concatenate, zip(*links, strict=True))
    members, ends = np.unique(np.append(items, others), return_inverse=True)
    starts, shape = ends[: len(items)], (len(members),) * 2
    graph = scipy.sparse.coo_array((np.ones(len(items), bool), (starts, ends[len(items) :])), shape)
    groups = connected_components(graph, directed=False)[1]
    best = np.full(len(members), -np.inf, np.float32)
    np.maximum.at(best, starts, scores)
    return members, members[np.unique(groups, return_index=True)[1][groups]], best


def _links_in_tiles(similarity: Similarity, which: Array, floor: float) -> Iterator[Links]:
    for first, values in similarity.rows(which):
        places, others = np.nonzero(values >= floor)
        kept = which[places] != first + others
        yield which[places[kept]], first + others[kept], values[places[kept], others[kept]]


def _groups_in(source: Similarity | Rows, which: Array, floor: float) -> Links:
    if isinstance(source, Rows):
        return _stars([_stored_links(source, which, floor)])
    return _stars(_stars([links]) for links in _links_in_tiles(source, which, floor))


def linked_groups(similarity: Similarity, min_score: float) -> Links:
    """Return the items that a chain of scores of at least `min_score` joins to another.

    Beside each are the first item of its group, and its best score.
    """
    batches, memory = _batches(similarity, np.arange(similarity.size))
    # With the margin, rounding cannot part exact copies at a score of 1.
    tasks = [partial(_groups_in, *batch, min_score * (1 - MARGIN)) for batch in batches]
    return _stars(run_stage("Finding copies", tasks, memory))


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
