"""The two block models: what sets them apart, their parameters, and their update.

An update is an M step, a column step and an M step, and refills clusters that have emptied out.
Memberships and sums are clusters × columns. In the formulas, T = Zᵀ A, a and b are the row and
column clusters' totals, and s = T Wᵀ.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import entr

from .._embedding.kmeans import kmeans
from .._kernels.memberships import SOFT, assign, best_rows, row_dots
from .._kernels.product import empty
from .._matrix.matrix import BlockMatrix
from .._matrix.steps import reciprocal
from .._storage.arrays import ChunkedArray
from .._storage.folders import Folder
from .._types import Array
from .scorer import Scorer
from .sweep import Report, Turn, Update

#: No γ falls below this share of 1/N, its value under independence: clean blocks would give 0.
FLOOR = 1e-10
NO_SPLITS = np.empty((0, 4))
#: A split is drawn among this many of the best, so that one which fails is not simply repeated.
_CHOICES = 3


def _rates(sums: Array, expected: Array, total: float) -> tuple[Array, float]:
    """The best γ for these blocks, and Σ s log γ − N."""
    sums = np.maximum(sums, 0)
    gamma = np.maximum(sums * reciprocal(expected * (expected > 1e-14 * total**2)), FLOOR / total)
    return gamma, float((sums * np.log(gamma)).sum() - total)


@dataclass(frozen=True)
class BlockModel:
    n_row_clusters: int
    n_column_clusters: int

    def estimate(self, sums: Array, columns: Array, a: Array, b: Array) -> tuple[Array, float]:
        """The M step: γ, and the blocks' part of the criterion."""
        raise NotImplementedError

    def evidence(self, gamma: Array, other_side: Array) -> Array:
        """log γ @ other_side, up to a term that is the same for every cluster."""
        raise NotImplementedError

    def derive(self, ratios: Array, totals: Array, random: np.random.Generator) -> Array:
        """Labels for columns from their ratios T / a alone."""
        raise NotImplementedError

    def recruits(self, empty: int, ratios: Array, labels: Array, totals: Array) -> Array:
        """A mask of the columns that should move to an empty column cluster."""
        raise NotImplementedError


def _shares(ratios: Array) -> Array:
    return ratios * reciprocal(ratios.sum(axis=0))


class Full(BlockModel):
    """PLBM: each block has its own γ."""

    def estimate(self, sums: Array, columns: Array, a: Array, b: Array) -> tuple[Array, float]:
        overlap = sums.astype(np.float64) @ columns.T.astype(np.float64)
        return _rates(overlap, np.outer(a, b), a.sum())

    def evidence(self, gamma: Array, other_side: Array) -> Array:
        logs = np.log(gamma)
        # Centred, so that single precision keeps the differences between clusters.
        return (logs - logs.max(axis=0)).astype(np.float32) @ other_side

    def derive(self, ratios: Array, totals: Array, random: np.random.Generator) -> Array:
        points = np.ascontiguousarray(_shares(ratios).T, np.float32)
        return kmeans(points, self.n_column_clusters, random, weights=totals)[0]

    def recruits(self, empty: int, ratios: Array, labels: Array, totals: Array) -> Array:
        donor = np.argmax(np.bincount(labels, totals) * (np.bincount(labels) > 1))
        members, shares = labels == donor, _shares(ratios)
        widest = shares[np.argmax(shares[:, members].var(axis=1))]
        return members & (widest > widest[members].mean())


class Diagonal(BlockModel):
    """SPLBM: each diagonal block has its own γ, and all the others share one."""

    def estimate(self, sums: Array, columns: Array, a: Array, b: Array) -> tuple[Array, float]:
        inside, total = row_dots(sums, columns), a.sum()
        expected = np.append(a * b, total * b.sum() - a @ b)
        # b comes from the same sums as `inside`, so their rounding cancels. That of a would not.
        rates, fit = _rates(np.append(inside, b.sum() - inside.sum()), expected, total)
        gamma = np.full((len(a), len(a)), rates[-1])
        np.fill_diagonal(gamma, rates[:-1])
        return gamma, fit

    def evidence(self, gamma: Array, other_side: Array) -> Array:
        return np.log(gamma.diagonal() / gamma[0, -1]).astype(np.float32)[:, None] * other_side

    def derive(self, ratios: Array, totals: Array, random: np.random.Generator) -> Array:
        return best_rows(ratios)

    def recruits(self, empty: int, ratios: Array, labels: Array, totals: Array) -> Array:
        own = ratios[empty]
        shares = own * reciprocal(ratios.sum(axis=0)) * (np.bincount(labels)[labels] > 1)
        is_best = (own == ratios.max(axis=0)) & (own > ratios[:empty].max(axis=0, initial=0))
        return (shares > 0) & (is_best | (shares == shares.max()))


def log_of(proportions: Array) -> Array:
    return np.log(np.maximum(proportions, 1e-300))


@dataclass(frozen=True, eq=False)
class State:
    #: W, as column clusters × columns.
    columns: Array
    gamma: Array
    row_proportions: Array
    column_proportions: Array
    #: b, each column cluster's total.
    column_masses: Array
    #: Refills for the next sweep. A row each: the donor, the empty cluster, a column, a rate.
    splits: Array

    def scorer(self, model: BlockModel) -> Scorer:
        weights = model.evidence(self.gamma, self.columns)
        return Scorer(weights, log_of(self.row_proportions), self.gamma @ self.column_masses)

    def write(self, folder: Folder) -> None:
        small = (self.gamma, self.row_proportions, self.column_proportions, self.column_masses)
        folder.write("columns", self.columns)
        folder.write("parameters", np.concatenate([*small, self.splits], axis=None))

    @classmethod
    def read(cls, folder: Folder, model: BlockModel) -> Self:
        g, h = model.n_row_clusters, model.n_column_clusters
        parameters = folder.read("parameters").view(np.float64)
        gamma, pi, rho, masses, splits = np.split(parameters, np.cumsum([g * h, g, h, h]))
        columns = folder.read("columns").view(np.float32).reshape(h, -1)
        return cls(columns, gamma.reshape(g, h), pi, rho, masses, splits.reshape(-1, 4))


def plan_splits(sums: Array, tallies: Array, df: Array, random: np.random.Generator) -> Array:
    """For each empty row cluster, a heavy donor, and a column that divides the donor's rows.

    Only sums are known here. The next sweep, which sees the rows, carries the splits out.
    """
    _, masses, winners = tallies
    donors = [k for k in np.argsort(-masses, kind="stable") if winners[k] > 1]
    splits, per_total = [], reciprocal(sums.sum(axis=0, dtype=np.float64))
    for vacant, donor in zip(np.flatnonzero(winners == 0), donors, strict=False):
        owned = sums[donor] * per_total
        users = np.minimum(df * owned / winners[donor], 1)
        merit = owned * np.maximum(users * (1 - users), 1e-3 * users)
        best = np.flatnonzero(merit >= np.sort(merit)[-_CHOICES:][0])
        column = random.choice(best[np.argsort(-merit[best], kind="stable")[:_CHOICES]])
        splits.append([donor, vacant, column, sums[donor, column] / masses[donor]])
    return np.array(splits, np.float64).reshape(-1, 4)


def one_hot(labels: Array, used: Array, n_clusters: int) -> Array:
    memberships = np.zeros((n_clusters, len(used)), np.float32)
    memberships[labels, np.flatnonzero(used)] = 1
    return memberships


def _ratios(sums: Array, masses: Array, used: Array) -> Array:
    return (sums if used.all() else sums.compress(used, axis=1)) * reciprocal(masses)[:, None]


def _fill(labels: Array, ratios: Array, totals: Array, model: BlockModel) -> Array:
    sizes = np.bincount(labels, minlength=model.n_column_clusters)
    for vacant in np.flatnonzero(sizes == 0).tolist():
        labels[model.recruits(vacant, ratios, labels, totals)] = vacant
    return labels


def derive_columns(
    sums: Array, masses: Array, totals: Array, model: BlockModel, random: np.random.Generator
) -> Array:
    """W from Z alone. From a random W, EM would collapse into one cluster."""
    used = totals > 0
    ratios = _ratios(sums, masses, used)
    labels = _fill(model.derive(ratios, totals[used], random), ratios, totals[used], model)
    return one_hot(labels, used, model.n_column_clusters)


def refill_columns(
    columns: Array, sums: Array, masses: Array, totals: Array, model: BlockModel
) -> Array:
    """The same W, but for the columns that are moved to empty clusters."""
    used = totals > 0
    before = best_rows(columns)[used]
    if np.bincount(before, minlength=len(columns)).all():
        return columns
    after = _fill(before.copy(), _ratios(sums, masses, used), totals[used], model)
    moved, refilled = np.flatnonzero(used)[before != after], columns.copy()
    refilled[:, moved] = 0
    refilled[after[before != after], moved] = 1
    return refilled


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
