"""Refilling clusters that have emptied out."""

import numpy as np

from .._kernels.memberships import best_rows
from .._matrix.steps import reciprocal
from .._types import Array
from .models import BlockModel

NO_SPLITS = np.empty((0, 4))
#: A split is drawn among this many of the best, so that one which fails is not simply repeated.
_CHOICES = 3


def plan_splits(sums: Array, tallies: Array, df: Array, random: np.random.Generator) -> Array:
    """For each empty row cluster, a heavy donor, and a column that divides the donor's rows.

    Only sums are known here. The next sweep, which sees the rows, carries the splits out.
    """
    _, masses, winners = tallies
    donors = [k for k in np.argsort(-masses, kind="stable") if winners[k] > 1]
    splits, per_total = [], reciprocal(sums.sum(axis=0, dtype=np.float64))
    for empty, donor in zip(np.flatnonzero(winners == 0), donors, strict=False):
        owned = sums[donor] * per_total
        users = np.minimum(df * owned / winners[donor], 1)
        merit = owned * np.maximum(users * (1 - users), 1e-3 * users)
        best = np.flatnonzero(merit >= np.sort(merit)[-_CHOICES:][0])
        column = random.choice(best[np.argsort(-merit[best], kind="stable")[:_CHOICES]])
        splits.append([donor, empty, column, sums[donor, column] / masses[donor]])
    return np.array(splits, np.float64).reshape(-1, 4)


def one_hot(labels: Array, used: Array, n_clusters: int) -> Array:
    memberships = np.zeros((n_clusters, len(used)), np.float32)
    memberships[labels, np.flatnonzero(used)] = 1
    return memberships


def _ratios(sums: Array, masses: Array, used: Array) -> Array:
    return (sums if used.all() else sums.compress(used, axis=1)) * reciprocal(masses)[:, None]


def _fill(labels: Array, ratios: Array, totals: Array, model: BlockModel) -> Array:
    sizes = np.bincount(labels, minlength=model.n_column_clusters)
    for empty in np.flatnonzero(sizes == 0).tolist():
        labels[model.recruits(empty, ratios, labels, totals)] = empty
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
