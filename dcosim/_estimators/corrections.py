"""Moving rows to other clusters, and dissolving a cluster. The sums and the rule follow."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._ingest.names import as_names, comparable, find_names
from .._matrix.matrix import BlockMatrix
from .._matrix.profile import block_memory
from .._matrix.rows import Block
from .._matrix.steps import reciprocal, with_values
from .._mixture.likelihood import Mixture
from .._mixture.sums import Sums
from .._mixture.topics import ASIDE, DEALT, labelling
from .._results.clusters import Clusters
from .._runtime.stage import Reduction, run_stage
from .._storage.state import fingerprint
from .._types import Array
from ..errors import InputError
from .changes import Fitted, with_column_labels

#: Rows cannot be a cluster's own if its sum lacks this share of their weight.
_FOREIGN = 0.5


def _sum_block(block: Block, n_terms: int, labels: Array, count: int) -> Sums:
    return Sums.of(block.rows.read_single(), n_terms, labels, count)


def _sums_of(rows: BlockMatrix, labels: Array, like: Sums, count: int) -> Sums:
    tasks = [
        partial(_sum_block, block, like.n_terms, labels[block.start : block.stop], count)
        for block in rows.blocks()
    ]
    return run_stage(None, [Reduction(tasks, Sums.plus)], block_memory() + 32 * like.table.nnz)[0]


def _check_among(taken: Sums, totals: Sums) -> None:
    if taken.minus(totals).masses.sum() > _FOREIGN * taken.masses.sum():
        raise InputError(
            "The rows of X that are to move are not the model's. Give the corpus that it was "
            "fitted on, in the same order."
        )


def _without(sums: Sums, homes: Array, taken: Sums) -> Sums:
    """Return the components less the sums that are taken from their homes.

    A row's component is not known, so each gives up its share of every term.
    """
    totals = sums.grouped(homes, len(taken))
    _check_among(taken, totals)
    table = sums.table.tocoo()
    cells = homes[table.row], table.col
    lost, whole = (each.table[cells] if table.nnz else np.zeros(0) for each in (taken, totals))
    parts = sums.sizes * reciprocal(totals.sizes)[homes]
    shares = np.where(table.col < sums.n_terms, table.data * reciprocal(whole), parts[table.row])
    gone = with_values(sums.table, (lost * shares).astype(np.float32))
    return sums.minus(Sums(taken.sizes[homes] * parts, gone, sums.n_terms))


def _with_rows_in(
    state: Fitted, what: str, rows: Array, labels: Array, confidence: Array,
    sums: Sums, homes: Array,
) -> Fitted:  # fmt: skip
    """Return the state with these rows relabelled, and with these components."""
    old = state.clusters
    assert old.confidence is not None
    all_labels, all_confidence = old.row_labels.copy(), old.confidence[:].copy()
    all_labels[rows], all_confidence[rows] = labels, confidence
    if not (all_labels >= 0).any():
        raise InputError("That would set all the rows aside. Leave at least one cluster.")
    # A cluster that has lost its last row goes.
    emptied = np.setdiff1d(old.row_labels[rows], all_labels)
    kept = np.flatnonzero((homes != DEALT) & ~np.isin(homes, emptied))
    clusters = old.changed(
        what,
        labels=all_labels,
        confidence=all_confidence,
        homes=homes[kept],
        sums=(sums := sums.take(kept)),
        named={c: title for c, title in old.named.items() if c in homes[kept]},
    )
    model = replace(state.model, rule=Mixture.of(sums).softened, splits=())
    return replace(state, clusters=with_column_labels(clusters, old.shape[1]), model=model)


def _rows_and_targets(clusters: Clusters, moves: Any) -> tuple[Array, Array]:
    """Return the rising rows that are not where `moves` wants them, and their new clusters."""
    if not isinstance(moves, Mapping | pd.Series) or not len(moves):
        raise InputError('move takes the names of rows and their clusters, as in {"T1042": 3}.')
    names, wanted = map(list, zip(*moves.items(), strict=True))
    clusters.checked([c for c in wanted if not (isinstance(c, int | np.integer) and c == -1)])
    known = np.arange(clusters.shape[0]) if clusters.names is None else clusters.names[:]
    # As text, for a number here is always a name, and never a position.
    asked, known = comparable(as_names(names)), comparable(known)
    rows = find_names(asked, known, len(known), "row")
    pairs = pd.DataFrame({"name": asked, "target": wanted}).drop_duplicates()
    found = pd.DataFrame({"name": known[rows], "row": rows}).drop_duplicates().merge(pairs)
    is_moved = clusters.row_labels[found["row"]] != found["target"]
    if len(unclear := found["name"][is_moved & found["name"].duplicated(keep=False)]):
        raise InputError(
            f"{unclear.iloc[0]!r} names several rows, or is sent to several clusters. Give each "
            "row an id of its own, and one cluster."
        )
    found = found[is_moved].sort_values("row")
    return found["row"].to_numpy(), found["target"].to_numpy(np.int32)


def moved(state: Fitted, moves: Any, all_rows: BlockMatrix) -> Fitted:
    clusters, sums = state.clusters, state.clusters.require_sums("move")
    members, targets = _rows_and_targets(clusters, moves)
    if not len(members):
        return state
    rows, homes, count = all_rows.take(members), clusters.homes, clusters.n_numbers + 2
    # Numbers count from 2 here, to make room for the homes below 0.
    sources = clusters.row_labels[members] + 2
    sources[(sources == ASIDE + 2) & (ASIDE not in homes or rows.profile.row_lengths == 0)] = -1
    sums = _without(sums, homes + 2, _sums_of(rows, sources, sums, count))
    if ASIDE in targets and ASIDE not in homes:
        sums, homes = sums.padded(len(sums) + 1), np.append(homes, ASIDE)
    # The rows join their cluster's largest component.
    largest, by_size = np.zeros(count, int), np.argsort(sums.sizes, kind="stable")
    largest[homes[by_size] + 2] = by_size
    sums = sums.plus(_sums_of(rows, largest[targets + 2], sums, len(sums)))
    what = f"move {len(members)} rows, {fingerprint([members, targets])}"
    return _with_rows_in(state, what, members, targets, targets >= 0, sums, homes)


def dissolved(state: Fitted, numbers: Any, all_rows: BlockMatrix) -> Fitted:
    clusters = state.clusters
    numbers, sums = sorted(set(clusters.checked(numbers))), clusters.require_sums("dissolve")
    if not numbers or clusters.sizes.drop(numbers).sum() == 0:
        raise InputError("dissolve needs a cluster, and another that is left to take its rows.")
    homes = np.where(np.isin(clusters.homes, numbers), DEALT, clusters.homes)
    members = np.flatnonzero(np.isin(clusters.row_labels, numbers))
    others = np.flatnonzero(homes >= 0)
    labels, confidence = np.zeros(0, np.int32), np.zeros(0)
    if len(members):
        rows = all_rows.take(members)
        found = labelling(Mixture.of(sums.take(others)).softened).results(rows)
        best, confidence = map(np.concatenate, zip(*found, strict=True))
        # A row that shares nothing with the others goes to the one most like its cluster.
        gone = clusters.sums_of(np.array(numbers))
        nearest = gone.followed_by(sums.take(others)).likeness()[:, len(gone) :].argmax(axis=1)
        own = np.searchsorted(numbers, clusters.row_labels[members])
        components = others[np.where(best < 0, nearest[own], best)]
        added = _sums_of(rows, components, sums, len(sums))
        _check_among(*(each.grouped(np.zeros(len(each), int)) for each in (added, gone)))
        sums, labels = sums.plus(added), homes[components]
    return _with_rows_in(state, f"dissolve {numbers}", members, labels, confidence, sums, homes)
