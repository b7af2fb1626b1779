"""The row step: one pass over a span of rows, shared by a team of starts."""

from collections.abc import Callable, Sequence

import numpy as np

from .._kernels.memberships import assign
from .._kernels.product import empty, panel_of, times
from .._matrix.sweep import Span
from .._types import Array, Sparse
from .scorer import Scorer
from .statistics import Scales, Statistics
from .turn import Turn, Update

_NEVER = np.float32(-1e30)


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
        entries, uses = np.flatnonzero(block.indices == int(column)), np.zeros(len(totals))
        uses[np.searchsorted(block.indptr, entries, "right") - 1] = block.data[entries]
        leaves = uses > rate * totals
        evidence[int(donor), leaves] = _NEVER
        evidence[int(twin), ~leaves] = _NEVER


def _side_by_side(team: Sequence[Turn], update: Update) -> tuple[Array, list[tuple[Array, ...]]]:
    """One panel of all the starts' weights, and each one's offsets, rates and splits."""
    rules = [update.row_rule(turn.source) for turn in team if turn.source]
    scorers = [(_with_twins(scorer, splits), splits) for scorer, splits in rules]
    panel = panel_of(np.vstack([scorer.weights for scorer, _ in scorers]))
    return panel, [(scorer.offsets, scorer.rates, splits) for scorer, splits in scorers]


def sweep(team: Sequence[Turn], update: Update, scales: Scales, span: Span) -> Statistics:
    (panel, rules), count = _side_by_side(team, update), update.shape[0]
    total = Statistics.zeros(len(team), count, panel.shape[1], scales)
    for first, block in span.slices():
        totals, tallies = update.row_totals(block), np.zeros(total.tallies.shape)
        # The memberships take the place of the evidence, which is in the cache.
        scores = times(block, panel, len(team) * count).reshape(len(team), count, -1)
        entropies = np.empty(len(team))
        for s, (turn, (offsets, rates, splits)) in enumerate(zip(team, rules, strict=True)):
            _part_twins(splits, block, totals, scores[s])
            entropies[s] = assign(
                scores[s], offsets, rates, totals,
                turn.rule, np.uint64(turn.key), first, scores[s], tallies[s],
            )  # fmt: skip
        total.take_in(block, scores, tallies, entropies)
    return total


def sweep_labels(
    span: Span, readers: Sequence[Callable[[], Array]], update: Update, scales: Scales
) -> Statistics:
    """The same sums from each start's labels for the span's rows, with -1 for none."""
    labels, count = np.array([read() for read in readers]), update.shape[0]
    total = Statistics.zeros(len(labels), count, span.rows.shape[1], scales)
    for first, block in span.slices():
        totals, tallies = update.row_totals(block), np.zeros(total.tallies.shape)
        members = empty(len(labels), count, len(totals))
        members[:] = 0
        for s, own in enumerate(labels[:, first - span.start :][:, : len(totals)]):
            rows = np.flatnonzero((own >= 0) & (totals > 0))
            members[s, own[rows], rows] = 1
            tallies[s] = [np.bincount(own[rows], by, count) for by in (None, totals[rows], None)]
        total.take_in(block, members, tallies, np.zeros(len(labels)))
    return total
