"""The changes to a fitted `Coclustering` that read rows: splits and updates."""

import logging
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from .._corpus.columns import Columns
from .._corpus.unknown import admit, over, with_unknown_terms
from .._display.text import counted
from .._embedding.projection import unit_rows
from .._ingest.dataset import Dataset
from .._ingest.fields import KeptFields
from .._ingest.joining import join_fields, join_row_names, refresh_fields
from .._matrix.matrix import BlockMatrix
from .._matrix.row_values import RowValues, is_long
from .._matrix.steps import reciprocal
from .._mixture.batches import BatchCodes, Effects
from .._mixture.features import Features
from .._mixture.fit import Fitting
from .._mixture.likelihood import Mixture
from .._mixture.merging import FEWEST_ROWS
from .._mixture.novelty import UsualCloseness, closeness_left_out
from .._mixture.start import Starter
from .._mixture.sums import Sums
from .._mixture.topics import DEALT, Model
from .._mixture.update import take_in, update_steps
from .._results.batches import Batches, content_of, warn_of_lacks
from .._results.clusters import Clusters, names_and_fields
from .._results.history import update_entry
from .._results.samples import with_phrases
from .._runtime.plan import Step, is_in_memory, make_plan, refuse_unfit
from .._runtime.run import Run, unnamed_run
from .._storage.state import fingerprint
from .._types import Array
from .._xsim.learn import Settings
from ..errors import InputError
from .given_rows import spread_rows

log = logging.getLogger("dcosim")
#: The cosine, with the cluster's sum, below which rows cannot be the ones that were summed.
_SAME_ROWS = 0.98


def with_column_labels(clusters: Clusters, width: int) -> Clusters:
    """Return the clusters with labels for so many columns, from their sums of those in use."""
    labels, places = np.full(width, -1, np.int32), clusters.sums_of(clusters.numbers).term_labels()
    labels[clusters.terms] = np.append(clusters.numbers, -1)[places]
    return replace(clusters, column_labels=labels)


def spread_sample(columns: Columns, data: Dataset) -> Dataset:
    """Return the `spread_rows` of the fitted rows, with the terms that the vocabulary left out."""
    chosen = spread_rows(data.shape[0])
    fields = data.fields if data.fields and data.fields.batch else None
    some = replace(data, row_names=None, labels=None, snippets=None, fields=fields).take(chosen)
    # They lie far apart, in many chunks. Texts need no fetching, for they are counted afresh.
    if is_long(data.shape[0]) and data.texts is None:
        some = replace(some, matrix=data.matrix.fetched(chosen))
    wide = with_unknown_terms(columns, some)
    return replace(wide, matrix=BlockMatrix.held(wide.matrix.to_scipy()))


def batches_of(data: Dataset) -> BatchCodes | None:
    if (found := data.batch_codes()) is None:
        return None
    return BatchCodes(np.array([name or "" for name in found[0]], object), found[1])


def rows_of(data: Dataset, model: Model, clusters: Clusters) -> tuple[BlockMatrix, Effects | None]:
    """Return the rows as the model reads them, and its effects with those of any new batches."""
    rows = model.features.rows(data.matrix, data.vectors)
    if model.effects is None or (batches := batches_of(data)) is None:
        return rows, model.effects
    effects, sums = (
        model.effects.over(n_terms := model.features.n_terms),
        clusters.require_sums("batch"),
    )
    if not set(batches.names) <= set(effects.names):
        sums = sums.take(np.flatnonzero(clusters.homes != DEALT)).over(n_terms)
        effects = effects.knowing(rows, batches, sums, Mixture.of(sums).rule)
    return effects.corrected(rows, batches), effects


def known_shares(features: Features, wide: Dataset) -> Array:
    """Return the share of each row's distinct columns that are among the model's terms."""
    known = features.terms(wide.matrix).profile.row_lengths
    return known * reciprocal(wide.matrix.profile.row_lengths)


def usual_closeness(
    sample: Dataset, components: RowValues, n_labelled: int, model: Model, clusters: Clusters,
    df: Array | None,
) -> UsualCloseness:  # fmt: skip
    """Return how close a batch's rows would be to the clusters if they were new.

    `sample` is its `spread_rows`, with their unknown terms. `components` is for all of its rows.
    For the fitted rows, `df` counts those that use each term.
    """
    own, features = components[spread_rows(len(components))], model.features
    rows = rows_of(sample, model, clusters)[0].to_scipy()[own >= 0]
    # Without this row, the rarest of its terms would not have been kept.
    is_safe = np.ones(features.n_terms) if df is None or df.min(initial=3) > 2 else df > df.min()
    known = (rows[:, : features.n_terms] != 0) @ is_safe.astype(float)
    known *= reciprocal(sample.matrix.profile.row_lengths[own >= 0])
    found = closeness_left_out(rows, known, clusters.require_sums("novelty"), own[own >= 0])
    return UsualCloseness.of(found if len(found) else np.zeros(1), n_labelled)


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that a split or an update changes."""

    columns: Columns
    model: Model
    clusters: Clusters
    batches: Batches
    seed: int

    def _run(self, steps: list[Step], *purpose: object) -> AbstractContextManager[Run]:
        plan = make_plan(steps, None)
        refuse_unfit(plan)
        return unnamed_run(is_in_memory(plan), int(fingerprint([self.seed, *purpose]), 16))

    def own_rows(self, data: Dataset) -> BlockMatrix:
        """Return the model's own rows as it reads them. It knows their batches, if they do not."""
        return rows_of(replace(data, fields=self.clusters.fields), self.model, self.clusters)[0]

    def split(self, cluster: int, data: Dataset, count: int, settings: Settings) -> Self:
        clusters, features = self.clusters, self.model.features
        members = np.flatnonzero(clusters.row_labels == cluster)
        if len(members) < count:
            raise InputError(f"Cluster {cluster} has {len(members)} rows: too few for {count}.")
        rows = self.own_rows(data).take(members)
        self._check_rows_of(cluster, rows)
        fitting = Fitting(Starter(rows, features.n_terms, settings))
        with self._run(fitting.steps(count), "split", cluster) as run:
            found = fitting.cluster(count, run).found
            parts, shares = found.labels[:], found.confidence[:]
        if np.count_nonzero(found.sums.sizes) < count:
            raise InputError(f"The rows of cluster {cluster} are too alike for {count} parts.")
        if (least := found.sums.sizes.min()) < FEWEST_ROWS:
            log.warning(
                "A part of cluster %d has only %d row(s): it hardly divides", cluster, least
            )
        numbers = np.append(cluster, clusters.n_numbers + np.arange(count - 1))
        assert clusters.confidence is not None
        labels, confidence = clusters.row_labels.copy(), clusters.confidence[:].copy()
        labels[members], confidence[members] = numbers[parts], confidence[members] * shares
        is_parent, model = clusters.homes == cluster, self.model
        clusters = clusters.changed(
            f"split {cluster} in {count}",
            [cluster],
            labels=labels,
            confidence=confidence,
            column_labels=self._dealt_columns(cluster, numbers, found.sums),
            homes=np.append(np.where(is_parent, DEALT, clusters.homes), numbers),
            n_numbers=clusters.n_numbers + count - 1,
            sums=clusters.require_sums("split").followed_by(found.sums),
            levels=clusters.with_parents(numbers, np.full(count, cluster)),
        )
        clusters = with_phrases(clusters, data, labels, numbers)
        split = np.flatnonzero(is_parent), len(model.rule), len(model.rule) + count
        model = replace(
            model, rule=model.rule.followed_by(found.rule), splits=(*model.splits, split)
        )
        return replace(self, clusters=clusters, model=model)

    def _check_rows_of(self, cluster: int, rows: BlockMatrix) -> None:
        known = self.clusters.sums_of(np.array([cluster])).table.toarray()
        totals = rows.profile.column_totals[None].astype(np.float32)
        if (unit_rows(known) @ unit_rows(totals).T).item() < _SAME_ROWS:
            raise InputError(
                f"The rows of X that stand where cluster {cluster}'s stood are not its rows. Give "
                "the corpus that the model was fitted on, in the same order."
            )

    def _dealt_columns(self, cluster: int, numbers: Array, parts: Sums) -> Array:
        """Return the columns' labels, with the cluster's each in the part that uses it most."""
        used, labels = self.model.features.used, self.clusters.column_labels.copy()
        own = np.flatnonzero(labels[used] == cluster)
        labels[used[own]] = numbers[np.maximum(parts.term_labels()[own], 0)]
        return labels

    def updated(self, wide: Dataset, settings: Settings) -> tuple[Self, Dataset | None]:
        """Return the state after a batch, and the rows that were new, over its columns."""
        digests = self.batches.digests_of(wide)
        if (overlap := self.batches.overlap(self.clusters, wide, digests)) is None:
            log.warning("The model has these %s rows already: nothing changes", f"{len(digests):,}")
            return self, None
        new = np.setdiff1d(np.arange(len(digests)), overlap.places)
        state, content = self, content_of(digests, wide.fields)
        if wide.fields is not None and len(overlap.rows):
            state = self._refreshed(overlap.rows, wide.fields.take(overlap.places))
        if state is self and not len(new):
            return self, None
        state = replace(state, batches=self.batches.followed_by(content, digests[new]))
        if not len(new):
            return state, None
        warn_of_lacks(wide, self.clusters)
        name = fingerprint([content, self.clusters.shape[0]])
        return state._grown(wide.take(new) if len(overlap.rows) else wide, name, settings)

    def _refreshed(self, rows: Array, later: KeptFields) -> Self:
        fields, count = refresh_fields(self.clusters.fields, self.clusters.shape[0], rows, later)
        if not count:
            return self
        log.info("Refreshed the kept fields of %s earlier rows", f"{count:,}")
        digest = fingerprint([rows, pd.util.hash_pandas_object(later.table()).to_numpy()])
        what = f"refresh the fields of {count} rows, {digest}"
        return replace(self, clusters=self.clusters.changed(what, fields=fields))

    def _grown(self, wide: Dataset, name: str, settings: Settings) -> tuple[Self, Dataset]:
        old, model = self.clusters, self.model
        before = model.usual
        known_batches: Array | list[str] = model.effects.names if model.effects else []
        assert before is not None
        assert old.confidence is not None
        columns, wide = admit(self.columns, wide, self.batches.unwanted)
        data, sizes = over(columns, wide), [old.shape[0], wide.shape[0]]
        features = model.features.admitting(data.matrix.profile.df, sum(sizes))
        rows, effects = rows_of(data, model := replace(model, features=features), old)
        starter = Starter(rows, features.n_terms, settings)
        homes = old.homes[is_kept := old.homes != DEALT]
        earlier = old.require_sums("update").take(np.flatnonzero(is_kept)).over(features.n_terms)
        with self._run(update_steps(starter, len(homes)), "update", name) as run:
            found = take_in(starter, earlier, known_shares(features, wide), before, run)
        components, born = found.labels[:], old.n_numbers + np.arange(len(found.sums) - len(homes))
        likeness = np.where(homes >= 0, found.sums.likeness()[len(homes) :, : len(homes)], -np.inf)
        levels = old.with_parents(born, homes[likeness.argmax(axis=1)])
        homes = np.append(homes, born)
        labels = np.append(homes, -1).astype(np.int32)[components]
        names, fields = names_and_fields(data)
        clusters = old.changed(
            update_entry(sizes[1], name),
            labels=np.append(old.row_labels, labels),
            confidence=np.append(old.confidence[:], found.confidence[:] * (labels >= 0)),
            names=join_row_names([old.names, names], sizes),
            fields=join_fields([old.fields, fields], sizes),
            column_names=columns.names,
            homes=homes,
            n_numbers=old.n_numbers + len(born),
            sums=found.sums,
            terms=features.used,
            levels=levels,
        )
        clusters = with_column_labels(clusters, columns.count)
        clusters = with_phrases(clusters, data, labels, born)
        sample, n_labelled = wide.take(spread_rows(sizes[1])), int((components >= 0).sum())
        model = replace(model, rule=found.rule, splits=(), effects=effects)
        usual = usual_closeness(sample, components, n_labelled, model, clusters, None)
        log.info(
            "Took in %s, with %s and %s",
            counted(sizes[1], "row"),
            counted(columns.count - self.columns.count, "new column"),
            counted(len(clusters.numbers) - len(old.numbers), "new cluster"),
        )
        if effects is not None and (batches := batches_of(data)) is not None:
            effects = effects.keeping(np.append(known_batches, batches.large))
        model = replace(model, usual=before.joined(usual), effects=effects)
        return replace(self, columns=columns, model=model, clusters=clusters), data
