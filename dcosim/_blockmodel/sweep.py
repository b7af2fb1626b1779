"""The row step: one pass over a span of rows, shared by a team of starts."""

from collections.abc import Sequence

import numpy as np

from .._kernels.cluster_sums import add_members
from .._kernels.memberships import assign
from .._kernels.product import empty, panel_of, times, transposed_times
from .._matrix.rows import Block
from .._types import Array, Sparse
from .scorer import Scorer
from .turn import Statistics, Turn, Update

_NEVER = np.float32(-1e30)
#: From here on, a dense table of sums for every block would cost far more than the block itself.
_MANY_CLUSTERS = 256


def _with_twins(scorer: Scorer, splits: Array) -> Scorer:
    """Make each empty cluster a copy of its donor."""
    if not len(splits):
        return scorer
    origins = np.arange(len(scorer.offsets))
    origins[splits[:, 1].astype(int)] = splits[:, 0]
    return Scorer(scorer.weights[origins], scorer.offsets[origins], scorer.rates[origins])


def _part_twins(splits: Array, block: Sparse, totals: Array, evidence: Array) -> None:
    """Rows that use a column more than the donor does go to its twin, and no others may."""
    for donor, twin, column, rate in splits:
        leaves = block[:, [int(column)]].toarray()[:, 0] > rate * totals
        evidence[int(donor), leaves] = _NEVER
        evidence[int(twin), ~leaves] = _NEVER


class _Accumulator:
    def __init__(self, n_starts: int, n_clusters: int) -> None:
        self.sums: Array | None = None
        self.tallies, self.entropies = np.zeros((n_starts, 3, n_clusters)), np.zeros(n_starts)

    def add(self, block: Sparse, memberships: Array) -> None:
        shares = memberships.reshape(-1, block.shape[0])
        if memberships.shape[1] >= _MANY_CLUSTERS:
            if self.sums is None:
                self.sums = np.zeros((len(shares), block.shape[1]))
            add_members(block.indptr, block.indices, block.data, shares, self.sums)
            return
        sums = transposed_times(block, shares)
        if self.sums is None:
            self.sums = sums
        else:
            # Single precision serves within a block, but would drift over many.
            self.sums = self.sums.astype(np.float64, copy=False)
            self.sums += sums

    def statistics(self) -> Statistics:
        assert self.sums is not None
        n_starts, _, n_clusters = self.tallies.shape
        return Statistics(self.sums.reshape(n_starts, n_clusters, -1), self.tallies, self.entropies)


def _side_by_side(team: Sequence[Turn], update: Update) -> tuple[Array, list[tuple[Array, ...]]]:
    """One panel of all the starts' weights, and each one's offsets, rates and splits."""
    rules = [update.row_rule(turn.source) for turn in team if turn.source]
    scorers = [(_with_twins(scorer, splits), splits) for scorer, splits in rules]
    panel = panel_of(np.vstack([scorer.weights for scorer, _ in scorers]))
    return panel, [(scorer.offsets, scorer.rates, splits) for scorer, splits in scorers]


def sweep(blocks: Sequence[Block], team: Sequence[Turn], update: Update) -> Statistics:
    (panel, rules), count = _side_by_side(team, update), update.shape[0]
    total = _Accumulator(len(team), count)
    for block in blocks:
        matrix = block.rows.read_single()
        totals = update.row_totals(matrix)
        evidence = times(matrix, panel, len(team) * count).reshape(len(team), count, -1)
        memberships = empty(*evidence.shape)
        for s, (turn, (offsets, rates, splits)) in enumerate(zip(team, rules, strict=True)):
            _part_twins(splits, matrix, totals, evidence[s])
            total.entropies[s] += assign(
                evidence[s], offsets, rates, totals,
                turn.rule, np.uint64(turn.key), block.start, memberships[s], total.tallies[s],
            )  # fmt: skip
        total.add(matrix, memberships)
    return total.statistics()


def sweep_labels(blocks: Sequence[Block], labels: Array, update: Update) -> Statistics:
    """The same sums from given labels: starts × the rows of these blocks, with -1 for none."""
    n_clusters = update.shape[0]
    total, first = _Accumulator(len(labels), n_clusters), blocks[0].start
    for block in blocks:
        matrix = block.rows.read_single()
        totals = update.row_totals(matrix)
        own = labels[:, None, block.start - first : block.stop - first]
        members = (own == np.arange(n_clusters)[:, None]) & (totals > 0)
        sizes = members.sum(axis=2)
        total.tallies += np.stack([sizes, members @ totals, sizes], axis=1)
        total.add(matrix, members.astype(np.float32))
    return total.statistics()
