"""Batches' effects: a factor for each batch and term, and an offset for each batch's vectors.

An effect is a ratio of sums: what a batch's rows hold, over what their clusters foretell.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from .._kernels.mixture import best_clusters
from .._kernels.rows import correct_rows
from .._matrix.matrix import BlockMatrix
from .._matrix.profile import block_memory, row_sums
from .._matrix.row_values import RowValues, sizes_of, window
from .._matrix.rows import Block
from .._matrix.steps import reciprocal, scale_rows, with_values
from .._neighbors.exact import arrays_of
from .._runtime import cluster
from .._runtime.run import Run, scratch_folder, unnamed_run
from .._runtime.stage import Reduction, run_stage
from .._storage.arrays import ChunkedArray
from .._storage.state import stored
from .._types import Array, Sparse
from ..errors import InputError
from .rule import Rule
from .sums import Sums

#: A ratio counts only beyond this many times its variance by chance, or random batches do harm.
_CHANCE = 3
#: Each sum is padded by so many entries or rows, so that a small batch changes little.
_PADDING = 3
#: A term's weight is divided by 1 plus this times the variance of its log ratios. A gene that a
#: batch changes, it changes unevenly among the types. Without this, ifnb loses .05. The pilot
#: fit has less, or a type that one batch lacks would lose its markers.
_DISTRUST, _PILOT_DISTRUST = 30, 3
#: A new batch's effect is measured so many times, without this share of its rows that fit worst.
#: Otherwise a type that the model lacks would pass for an effect.
_ROUNDS, _UNFITTING = 3, 0.25
#: A cluster may be a batch's effect if it has under this part of the usual share of other batches.
_FEW_OTHERS = 1 / 3
#: A batch with this share of all the rows fills most clusters anyway, so no warning is given.
_DOMINANT = 0.8
#: The effect of a new batch with fewer rows is measured again when more of them come.
_FEWEST_ROWS = 100
_MOST_CELLS = 2**26

log = logging.getLogger("dcosim")


@dataclass(frozen=True, eq=False)
class BatchCodes:
    """The batches' names, and the place of each row's among them."""

    names: Array
    codes: RowValues

    @property
    def large(self) -> Array:
        """The names of the batches with rows enough to show their effect for good."""
        return self.names[sizes_of(self.codes, len(self.names)) >= _FEWEST_ROWS]

    def check_width(self, width: int) -> None:
        if len(self.names) * width > _MOST_CELLS:
            raise InputError(
                f"The batch field has {len(self.names):,} values, and {_MOST_CELLS // width:,} are "
                f"the most for {width:,} columns. Name a field such as the sample or the donor."
            )


def _correct(table: Array | ChunkedArray, n_terms: int, block: Sparse, codes: Array) -> Sparse:
    return with_values(block, correct_rows(arrays_of(block), table[:], codes, n_terms))


def _sendable(table: Array) -> Array | ChunkedArray:
    """Return the table where a cluster's tasks can read it, or each would carry a copy."""
    return table if cluster.active_client() is None else ChunkedArray.of(scratch_folder(), table)


def _corrected(rows: BlockMatrix, n_terms: int, table: Array, codes: RowValues) -> BlockMatrix:
    return rows.changed(partial(_correct, _sendable(table), n_terms), row_values=codes)


@dataclass(frozen=True, eq=False)
class _Tally:
    by_batch: Sums
    by_cluster: Sums
    #: Batches × clusters: the rows, and the weight of their terms.
    sizes: Array
    masses: Array

    def plus(self, other: "_Tally") -> "_Tally":
        sums = self.by_batch.plus(other.by_batch), self.by_cluster.plus(other.by_cluster)
        return _Tally(*sums, self.sizes + other.sizes, self.masses + other.masses)

    def effects(self, clusters: Sums) -> Array:
        """Return batches × features: the factors and offsets that make each like these clusters."""
        seen = self.by_batch.terms.toarray()
        expected = self.masses @ scale_rows(clusters.terms, reciprocal(clusters.masses))
        entry = max(self.sizes.sum(), 1) / max(self.masses.sum(), 1)
        chance = _CHANCE * entry * (seen + expected) / 2
        sure = np.maximum(1 - chance / np.maximum(np.square(seen - expected), 1e-30), 0)
        factors = ((expected + _PADDING * entry) / (seen + _PADDING * entry)) ** sure
        means = clusters.vectors * reciprocal(clusters.sizes)[:, None]
        offsets = (self.sizes @ means - self.by_batch.vectors) / (
            self.by_batch.sizes[:, None] + _PADDING
        )
        return np.hstack([factors, offsets]).astype(np.float32)

    def trust(self, effects: Array, distrust: float) -> Array:
        """Return a factor for each term, which is low for those that differ among the batches."""
        logs, shares = np.log(effects[:, : self.by_batch.n_terms]), self.sizes.sum(axis=1)
        shares = shares * reciprocal(shares.sum())
        return (1 / (1 + distrust * shares @ np.square(logs - shares @ logs))).astype(np.float32)


def _tally_block(
    block: Block, n_terms: int, read_codes: Callable[[], Array], table: Array | ChunkedArray,
    read_rule: Callable[[], Rule] | None, unfitting: float,
) -> _Tally:  # fmt: skip
    rows, codes = block.rows.read_single(), read_codes()
    labels, count = np.where(np.diff(rows.indptr) > 0, 0, -1), 1
    if read_rule is not None:
        rule, corrected = read_rule(), _correct(table, n_terms, rows, codes)
        count, fits = len(rule), reciprocal(row_sums(corrected, np.abs(corrected.data)))
        for some in rule.score(corrected):
            labels[some.place] = np.where(some.is_known, best_clusters(some.scores), -1)
            fits[some.place] *= some.scores.max(axis=1)
        labels[pd.Series(fits).groupby(codes).rank(pct=True).to_numpy() <= unfitting] = -1
    shape, inside = (table.shape[0], count), labels >= 0
    masses = row_sums(rows, rows.data * (rows.indices < n_terms))
    cells = (codes * count + labels)[inside]
    return _Tally(
        Sums.of(rows, n_terms, np.where(inside, codes, -1), shape[0]),
        Sums.of(rows, n_terms, labels, count),
        *(np.bincount(cells, by, np.prod(shape)).reshape(shape) for by in (None, masses[inside])),
    )


def _tally(
    rows: BlockMatrix, n_terms: int, codes: RowValues, table: Array, rule: Rule | None, run: Run,
    unfitting: float = 0,
) -> _Tally:  # fmt: skip
    """Sum the rows as they are, by batch and by the cluster that they get once corrected."""
    read, sent = None, _sendable(table)
    if rule is not None:
        rule.write(folder := run.work / "rule")
        read = partial(Rule.read, folder)
    tasks = [
        partial(
            _tally_block,
            block,
            n_terms,
            window(codes, block.start, block.stop),
            sent,
            read,
            unfitting,
        )
        for block in rows.blocks()
    ]
    job = Reduction(tasks, _Tally.plus)
    return run_stage("Comparing the batches", [job], block_memory() + 32 * table.size)[0]


def _warn_if_confounded(sizes: Array) -> None:
    of_batches, of_clusters = sizes.sum(axis=1) / sizes.sum(), sizes.sum(axis=0)
    usual_others = np.outer(1 - of_batches, of_clusters)
    is_in_one = (of_clusters - sizes < _FEW_OTHERS * usual_others).any(axis=0)
    in_one = of_clusters[is_in_one].sum() / sizes.sum()
    if in_one > 0.5 and of_batches.max() < _DOMINANT:
        log.warning(
            "%.0f%% of the rows are in clusters that one batch has nearly to itself, so batch and "
            "type cannot be told apart. If the batches are of different types, fit without batch",
            100 * in_one,
        )


@stored("batch_effects")
@dataclass(frozen=True, eq=False)
class Effects:
    names: Array
    #: Batches × features: factors for the terms, and then offsets for the vector.
    table: Array
    #: A further factor for each term, in any batch.
    trust: Array

    @classmethod
    def none(cls, names: Array, trust: Array, width: int) -> Self:
        line = (np.arange(width) < len(trust)).astype(np.float32)
        return cls(names, np.tile(line, (len(names), 1)), trust)

    @classmethod
    def learn(
        cls, rows: BlockMatrix, n_terms: int, batches: BatchCodes,
        pilot: Callable[[BlockMatrix], Rule], run: Run,
    ) -> Self:  # fmt: skip
        """Compare the batches as wholes, and then within the clusters that a `pilot` fit finds.

        The first step takes a type that a batch lacks for its effect; the second puts that right.
        """
        found = cls.none(batches.names, np.ones(n_terms, np.float32), rows.shape[1])
        tally = _tally(rows, n_terms, batches.codes, found.table, None, run)
        table = tally.effects(tally.by_cluster)
        found = cls(batches.names, table, tally.trust(table, _PILOT_DISTRUST))
        rule = pilot(found.corrected(rows, batches))
        tally = _tally(rows, n_terms, batches.codes, found._trusted(table), rule, run)
        _warn_if_confounded(tally.sizes)
        table = tally.effects(tally.by_cluster)
        return cls(batches.names, table, tally.trust(table, _DISTRUST))

    def _trusted(self, table: Array) -> Array:
        return table * np.pad(self.trust, (0, table.shape[1] - len(self.trust)), constant_values=1)

    def corrected(self, rows: BlockMatrix, batches: BatchCodes) -> BlockMatrix:
        """Return the rows without the effects of their batches, which must all be known."""
        table = self._trusted(self.table[pd.Index(self.names).get_indexer(batches.names)])
        return _corrected(rows, len(self.trust), table, batches.codes)

    def over(self, n_terms: int) -> Self:
        """Return the effects with room for more terms, which no batch changes."""
        places = [len(self.trust)] * (n_terms - len(self.trust))
        return type(self)(
            self.names, np.insert(self.table, places, 1, 1), np.insert(self.trust, places, 1)
        )

    def keeping(self, names: Array) -> Self:
        """Return the effects of the batches with these names alone."""
        is_kept = pd.Index(self.names).isin(names)
        return replace(self, names=self.names[is_kept], table=self.table[is_kept])

    def knowing(self, rows: BlockMatrix, batches: BatchCodes, clusters: Sums, rule: Rule) -> Self:
        """Return the effects with those of any new batches, measured against the clusters."""
        if not (is_new := ~pd.Index(batches.names).isin(self.names)).any():
            return self
        batches.check_width(rows.shape[1])
        plain, n_terms = self.none(batches.names, self.trust, rows.shape[1]), len(self.trust)
        trusted, table = plain.corrected(rows, batches), plain.table
        with unnamed_run(in_memory=True) as run:
            for step in range(_ROUNDS):
                part = run.temporary(str(step))
                tally = _tally(trusted, n_terms, batches.codes, table, rule, part, _UNFITTING)
                table = tally.effects(clusters)
                # To raise the terms that it lacks would raise their noise. It costs ifnb .02.
                table[:, :n_terms] = np.minimum(table[:, :n_terms], 1)
        names = np.append(self.names, batches.names[is_new])
        return replace(self, names=names, table=np.vstack([self.table, table[is_new]]))
