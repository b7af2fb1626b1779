"""The model's equations: from sums to the rule, a row's step, and the held-out score.

docs/coclustering.md states them, with the same symbols.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse
from scipy.special import xlogy

from .._embedding.projection import unit_rows
from .._kernels.mixture import NEVER, best_clusters, drawn_clusters, leave_out, own_weights
from .._matrix.profile import row_sums
from .._matrix.steps import reciprocal, with_values
from .._storage.folders import Folder
from .._types import Array, Sparse
from .rule import Rule, Scored
from .sums import Sums, by_feature

#: The label of a row that copies another, and so is in no sum.
COPY = -2
#: τ: the tokens that a unit of weight counts as. At its full length, a long row would be sure of
#: whichever cluster it started in.
_TOKENS = 3.3
#: The background's power of the terms' totals. At 0 the large sets lose .01, and at ½ the small.
_FLATNESS = 0.25
#: c is this, times the share of the entries that are the first of their term in their cluster. A
#: third of it costs short texts .015. With no floor, a small cluster of a large corpus dissolves.
_SMOOTHING, _LEAST_SMOOTHING = 12, 0.3
#: κ is this over the share of the vectors' variance that is inside clusters.
_CONCENTRATION = 16
#: τ and κ grow by up to this until the clusters gain their entropy, or faint ones would collapse.
_MOST_SHARPENING = 30
#: α: the weight of a cluster's log size. At 1, cells lose .02.
SIZE_WEIGHT = 0.6
#: Draws are from the scores times this. At 1 they mix more slowly.
_COOLING = 0.8
#: Probabilities are from the scores times this over the root of the worth. They then follow the
#: share of rows in their cluster's main class; unsoftened, nearly all are 1.
_SOFTENING = 0.56


def naming(sizes: Array) -> Array:
    """Return -n log n of each size. A split raises their sum by the entropy that it adds."""
    return -xlogy(sizes, sizes)


@dataclass(frozen=True, eq=False)
class Scoring:
    """What all the clusters share."""

    #: 1 / (c q): how much a term's share of a cluster says.
    rarities: Array
    #: A term's usual weight in a row that uses it.
    usual: Array
    #: τ and κ
    tokens: float
    concentration: float
    #: The held-out nats that the clusters gain, for each nat of their entropy; at least 1.
    worth: float = 1.0

    @classmethod
    def of(cls, sums: Sums) -> Self:
        terms, sizes = sums.terms, sums.sizes
        totals = np.bincount(terms.indices, terms.data, sums.n_terms)
        background = totals**_FLATNESS
        # A row of unit length with mass m has about m² entries.
        n_entries = np.square(sums.masses) @ reciprocal(sizes)
        smoothing = max(_SMOOTHING * terms.nnz / max(n_entries, 1), _LEAST_SMOOTHING)
        rarities = reciprocal(smoothing * background) * background.sum()
        usual = np.log1p(sizes.sum() * reciprocal(totals))
        usual *= sizes.sum() * reciprocal(usual @ totals)
        squares = np.square(sums.vectors, dtype=float).sum(axis=1)
        tightness = (squares - sizes) @ reciprocal(sizes - 1) / max(sizes.sum(), 1)
        concentration = _CONCENTRATION / np.clip(1 - tightness, 1e-3, 1)
        of_terms = rarities.astype(np.float32), usual.astype(np.float32)
        plain, whole = (
            cls(*of_terms, _TOKENS, concentration),
            sums.grouped(np.zeros(len(sums), int)),
        )
        entropy = naming(sizes).sum() - naming(whole.sizes).sum()
        gain = plain.held_out(sums).sum() - plain.held_out(whole).sum()
        worth = float(gain / entropy) if entropy > 1 else 1.0
        sharpening = 1 / np.clip(worth, 1 / _MOST_SHARPENING, 1)
        return cls(*of_terms, _TOKENS * sharpening, concentration * sharpening, max(worth, 1))

    def _logs(self, terms: Sparse, values: Array, masses: Array) -> Array:
        per_mass = reciprocal(masses).astype(np.float32).repeat(np.diff(terms.indptr))
        return np.float32(self.tokens) * np.log1p(
            values * per_mass * self.rarities.take(terms.indices)
        )

    def weights(self, sums: Sums) -> Sparse:
        """Return features × clusters."""
        terms = with_values(sums.terms, self._logs(sums.terms, sums.terms.data, sums.masses))
        if not sums.vectors.size:
            return by_feature(terms)
        vectors = scipy.sparse.csr_array(unit_rows(sums.vectors) * np.float32(self.concentration))
        return by_feature(scipy.sparse.hstack([terms, vectors], format="csr"))

    def held_out(self, sums: Sums) -> Array:
        """Return the evidence of each cluster's rows for it, with each row left out in turn."""
        terms, rest = sums.terms, np.maximum(1 - reciprocal(sums.sizes), 0)
        others = np.maximum(terms.data - self.usual.take(terms.indices), 0)
        of_terms = row_sums(terms, terms.data * self._logs(terms, others, sums.masses * rest))
        squares = np.square(sums.vectors, dtype=float).sum(axis=1)
        lengths = np.sqrt(np.maximum(squares * (2 * rest - 1) + 1, 1))
        return of_terms + self.concentration * (squares - sums.sizes * (squares > 0)) / lengths


def _offsets(sizes: Array, weight: float) -> Array:
    shares = np.maximum(sizes * reciprocal(sizes.mean()), 1e-30)
    return np.where(sizes > 0, weight * np.log(shares), NEVER)


@dataclass(frozen=True, eq=False)
class Mixture:
    """The rule of some sums, with what it takes to leave a row out of its cluster."""

    rule: Rule
    scoring: Scoring
    #: For each cluster: its rows, the total weight of its terms, and the length of its vector.
    sizes: Array
    masses: Array
    lengths: Array

    @classmethod
    def of(cls, sums: Sums, scoring: Scoring | None = None) -> Self:
        scoring = scoring or Scoring.of(sums)
        rule = Rule(scoring.weights(sums), _offsets(sums.sizes, SIZE_WEIGHT))
        totals = np.array([sums.sizes, sums.masses, np.linalg.norm(sums.vectors, axis=1)], "f4")
        return cls(rule, scoring, *totals)

    def write(self, folder: Folder) -> None:
        self.rule.write(folder)
        rarities, usual, *factors = vars(self.scoring).values()
        parts = self.sizes, self.masses, self.lengths, factors, rarities, usual
        folder.write("totals", np.concatenate(parts, dtype=np.float32))

    @classmethod
    def read(cls, folder: Folder) -> Self:
        rule, numbers = Rule.read(folder), folder.read("totals").view(np.float32).copy()
        *totals, factors, of_terms = np.split(numbers, np.cumsum([len(rule)] * 3 + [3]))
        rarities, usual = np.split(of_terms, 2)
        return cls(rule, Scoring(rarities, usual, *factors.tolist()), *totals)

    @property
    def softened(self) -> Rule:
        """The rule for labelling rows, whose softmax is their confidence."""
        return self.rule.times(_SOFTENING / self.scoring.worth**0.5)

    def score(self, block: Sparse, own: Array, has_prior: bool = True) -> Iterator[Scored]:
        """Yield the rows' scores, each with the row left out of its `own` cluster, if not -1."""
        offsets = _offsets(self.sizes, has_prior * SIZE_WEIGHT).astype(np.float32)
        factors = np.array([self.scoring.tokens, self.scoring.concentration], np.float32)
        shared = self.scoring.rarities, self.masses, self.lengths, *factors
        # A row that is alone in its cluster has nothing to be compared with, and stays.
        own = np.where(self.sizes[np.maximum(own, 0)] > 1, own, -1).astype(np.int32)
        for some in self.rule.score(block, offsets):
            homes = own[some.place]
            weights = own_weights(some.rows, self.rule.table, homes, len(self.scoring.rarities))
            leave_out(some.rows, weights, homes, offsets, some.scores, *shared)
            yield some

    def assign(
        self, block: Sparse, own: Array, draws: tuple[int, int] | None = None
    ) -> tuple[Array, float]:
        """Return each row's best cluster by `score`, and the total of the best scores.

        A row gets -1 if it shares nothing with any cluster. Given `draws`, a key and the first
        row's number, its cluster is drawn instead, with no prior.
        """
        labels, total = np.empty(len(own), np.int32), 0.0
        for some in self.score(block, own, has_prior=draws is None):
            best = best_clusters(some.scores)
            counted = np.flatnonzero(some.is_known & (own[some.place] != COPY))
            total += some.scores[counted, best[counted]].sum(dtype=float)
            if draws is not None:
                key, first = np.uint64(draws[0]), draws[1] + some.place.start
                best = drawn_clusters(some.scores, best, np.float32(_COOLING), key, first)
            labels[some.place] = np.where(some.is_known, best, -1)
        # Without the sharpening, so that the totals of different sweeps can be compared.
        return np.where(own == COPY, own, labels), total * _TOKENS / self.scoring.tokens
