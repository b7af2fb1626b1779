"""Births and merges: for small clusters, hints, much-copied rows and an update's subjects."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._matrix.matrix import BlockMatrix
from .._runtime.run import Run
from .._runtime.stage import run_stage
from .._storage.folders import Folder
from .._types import Array
from .halves import Halves
from .likelihood import SIZE_WEIGHT, Mixture, Scoring, naming
from .merging import quick_labels
from .space import Relate
from .sums import FEWEST_NEW_ROWS, Sums
from .survey import Survey, keep_rows, smoothed, take_survey

#: The most rows that are looked at for births, and the dimensions of their embedding.
MOST_MISFITS, MISFIT_DIMENSIONS = 16_384, 64
#: They are first cut into groups of so many rows, but into no more than so many groups.
_ROWS_A_GROUP, _MOST_GROUPS = 25, 128


@dataclass(frozen=True)
class Bar:
    """What a group of misfits must reach to be born."""

    #: The share of its rows whose halves both choose it. Knots in noise reach 0.2.
    agreement: float
    #: The held-out nats that it must gain beside another group, for each nat of their entropy.
    price: float


def _nearest_pairs(
    sums: Sums, allowed: Array, price: float, scoring: Scoring
) -> list[tuple[float, int, int]]:
    """Return each cluster with its nearest allowed one, after the worth of keeping them apart."""
    firsts = np.flatnonzero(allowed.any(axis=1))
    seconds = np.where(allowed, sums.likeness(), -np.inf)[firsts].argmax(axis=1)

    def worth(some: Sums) -> Array:
        return scoring.held_out(some) - price * naming(some.sizes)

    apart = worth(sums)
    losses = apart[firsts] + apart[seconds] - worth(sums.take(firsts).plus(sums.take(seconds)))
    return sorted(zip(losses.tolist(), firsts.tolist(), seconds.tolist(), strict=True))


def among_new(first: int, left: Array) -> Array:
    """Return the pairs of the clusters `left` in which both are from `first` on."""
    return np.outer(left >= first, left >= first)


def with_new(first: int, left: Array) -> Array:
    """Return the pairs of the clusters `left` in which either is from `first` on."""
    return ~np.outer(left < first, left < first)


def closed_up(homes: Array) -> Array:
    """Return the homes numbered from 0, with no gaps. -1 stays."""
    return np.unique(np.append(homes, -1), return_inverse=True)[1][:-1] - 1


def merges(
    sums: Sums, apart: Array | None = None, allow: Callable[[Array], Array] | None = None,
    count: int | None = None, price: float = SIZE_WEIGHT,
) -> Array:  # fmt: skip
    """Return each cluster's home, the lowest of those that it has merged with.

    Pairs merge if the held-out score gains less by them than the `price` of naming them; or, the
    cheapest first, down to `count`. No two of `apart` do, and only those that `allow` gives.
    """
    homes, scoring = np.arange(len(sums)), Scoring.of(sums)
    while True:
        left, places = np.unique(homes, return_inverse=True)
        is_apart = np.isin(left, [] if apart is None else homes[apart])
        allowed = ~np.outer(is_apart, is_apart) & ~np.eye(len(left), dtype=bool)
        allowed &= True if allow is None else allow(left)
        if not allowed.any() or len(left) <= (count or 1):
            return homes
        pairs, taken = _nearest_pairs(sums.grouped(places), allowed, price, scoring), set[int]()
        # Merges change their neighbours' costs, so a round makes only the cheaper half.
        wanted = [p for p in pairs if p[0] < 0] if count is None else pairs[: len(left) - count]
        if not wanted:
            return homes
        for _, *pair in wanted[: -(-len(wanted) // 2)]:
            if taken.isdisjoint(pair):
                taken.update(pair)
                homes[homes == left[max(pair)]] = left[min(pair)]


@dataclass(frozen=True, eq=False)
class Births:
    #: Each misfit's label, where the new clusters follow the old; and the sums of them all.
    labels: Array
    sums: Sums


def _births(survey: Survey, folder: Folder, own: Array, bar: Bar, key: int) -> Births:
    rows, random, sums = survey.rows.read_single(), np.random.default_rng(key), Sums.read(folder)
    n_old, n_terms = len(sums), sums.n_terms
    others = sums.minus(Sums.of(rows, n_terms, own, n_old))
    n_groups = int(np.clip(survey.n_rows // _ROWS_A_GROUP, 1, _MOST_GROUPS))
    count = n_old + n_groups

    def with_rows(labels: Array) -> Sums:
        return others.padded(count).plus(Sums.of(rows, n_terms, labels, count))

    def kept(labels: Array, is_born: Array) -> Array:
        """Return the labels with the rows of other groups, or too small ones, as they were."""
        sizes = np.bincount(labels[labels >= 0], minlength=count)
        is_born = is_born & (sizes >= FEWEST_NEW_ROWS) & (np.arange(count) >= n_old)
        return np.where(is_born[labels] & (labels >= 0), labels, own)

    points = smoothed(survey.space.points(), survey.graph(), 2)
    labels = n_old + quick_labels(points, n_groups, random)
    for _ in range(2):
        homes = merges(with_rows(labels), allow=partial(among_new, n_old), price=bar.price)
        labels = np.append(homes, -1)[labels]
        labels = Mixture.of(with_rows(labels)).assign(rows, labels)[0]
    labels = kept(labels, np.ones(count, bool))
    choices = Halves.of(rows, n_terms, random).choose(with_rows(labels), labels)
    labels = kept(labels, choices.agreement(labels, count) >= bar.agreement)
    born, is_born = np.unique(labels[labels >= n_old]), labels >= n_old
    labels[is_born], count = n_old + np.searchsorted(born, labels[is_born]), n_old + len(born)
    return Births(labels.astype(np.int32), with_rows(labels))


def find_births(
    rows: BlockMatrix, chosen: Array, own: Array, folder: Folder,
    relate: Callable[[BlockMatrix], Relate] | None, bar: Bar, run: Run,
) -> Births:  # fmt: skip
    """Look for new clusters among the `chosen` rows. The folder's sums have each in its `own`."""
    misfits, n_terms = keep_rows(rows, chosen, run), Sums.n_terms_in(folder)
    survey = take_survey(misfits, n_terms, relate and relate(misfits), MISFIT_DIMENSIONS, run)
    task = partial(_births, survey, folder, own, bar, run.key("births"))
    return run_stage("Looking for new clusters", [task], survey.memory(_MOST_GROUPS))[0]
