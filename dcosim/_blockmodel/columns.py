"""The block models' update: M step, column step, M step."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from .._kernels.memberships import SOFT, assign, best_rows, row_dots
from .._kernels.product import empty
from .._matrix.matrix import BlockMatrix
from .._storage.arrays import ChunkedArray
from .._storage.folders import Folder
from .._types import Array
from .models import BlockModel
from .refill import NO_SPLITS, derive_columns, plan_splits, refill_columns
from .scorer import Scorer
from .state import State, log_of
from .turn import Report, Turn, Update

#: With the rows held still, the columns get a few steps, until γ moves by less than this share.
_SETTLING_STEPS, _SETTLED = 5, 1e-3


def _column_step(
    model: BlockModel, sums: Array, totals: Array, gamma: Array, a: Array, rho: Array,
    rule: int = SOFT, key: int = 0,
) -> tuple[Array, Array, float]:  # fmt: skip
    """W, its tallies and its entropy."""
    columns, tallies = empty(len(rho), len(totals)), np.zeros((3, len(rho)))
    evidence = model.evidence(gamma.T, sums)
    # The complement of the key, so that column j does not repeat the draw of row j.
    draws = ~np.uint64(key)
    entropy = assign(evidence, log_of(rho), a @ gamma, totals, rule, draws, 0, columns, tallies)
    return columns, tallies, entropy


def labels_of(columns: Array) -> Array:
    return np.where(columns.any(axis=0), best_rows(columns), -1)


def fit_columns(sums: Array, model: BlockModel, random: np.random.Generator) -> Array:
    """The model's W for fixed row clusters, given their sums T. Every cluster gets a column."""
    sums = np.ascontiguousarray(sums, np.float32)
    a, totals = sums.sum(axis=1, dtype=np.float64), sums.sum(axis=0, dtype=np.float64)
    columns = derive_columns(sums, a, totals, model, random)
    rho, gamma = np.full(len(columns), 1 / len(columns)), np.zeros(1)
    for _ in range(_SETTLING_STEPS):
        before, gamma = gamma, model.estimate(sums, columns, a, row_dots(columns, totals[None]))[0]
        if np.allclose(before, gamma, _SETTLED, atol=0):
            break
        columns = _column_step(model, sums, totals, gamma, a, rho)[0]
    return refill_columns(columns, sums, a, totals, model)


@dataclass(frozen=True)
class BlockUpdate(Update):
    model: BlockModel
    equal_proportions: bool
    df: ChunkedArray

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self.model.n_row_clusters, self.model.n_column_clusters
        return rows, max(rows, columns)

    def row_rule(self, checkpoint: Folder) -> tuple[Scorer, Array]:
        state = State.read(checkpoint, self.model)
        return state.scorer(self.model), state.splits

    def scale(self, matrix: BlockMatrix) -> float:
        """Lift the mean non-zero value to 1. On smaller values, log π would outweigh the rows."""
        return max(1.0, matrix.nnz / float(matrix.profile.column_totals.sum()))

    def _proportions(self, sizes: Array) -> Array:
        shares = np.ones(len(sizes)) if self.equal_proportions else sizes
        return shares / shares.sum()

    def update(self, turn: Turn, sums: Array, tallies: Array, entropy: float) -> Report:
        model, (z, a, winners) = self.model, tallies
        totals, random = sums.sum(axis=0).astype(np.float64), np.random.default_rng(turn.key)
        before = State.read(turn.source, model) if turn.source else None
        refilled = before is not None and len(before.splits) > 0
        if before is None or refilled:
            columns = derive_columns(sums, a, totals, model, random)
            w = columns.sum(axis=1, dtype=np.float64)
        else:
            columns, w = before.columns, before.column_proportions
        b = row_dots(columns, totals[None])
        gamma, fit = model.estimate(sums, columns, a, b)

        if before is not None:
            columns, (w, b, chosen), column_entropy = _column_step(
                model, sums, totals, gamma, a, self._proportions(w), turn.rule, turn.key
            )
            if turn.may_refill and not chosen.all() and np.count_nonzero(totals) >= len(chosen):
                stepped, columns = columns, refill_columns(columns, sums, a, totals, model)
                moved, refilled = (stepped != columns).any(axis=0), True
                w, b = columns.sum(axis=1, dtype=np.float64), row_dots(columns, totals[None])
                # A moved column lies wholly in one cluster.
                column_entropy -= entr(stepped[:, moved]).sum(dtype=np.float64)
            gamma, fit = model.estimate(sums, columns, a, b)
            entropy += column_entropy

        pi, rho, splits = self._proportions(z), self._proportions(w), NO_SPLITS
        if turn.may_refill and not winners.all():
            splits = plan_splits(sums, tallies, self.df[:], random)
        State(columns, gamma, pi, rho, b, splits).write(turn.target)
        criterion = z @ log_of(pi) + w @ log_of(rho) + fit + entropy
        return Report(float(criterion), bool(winners.all()), refilled)
