"""`Clusters`: what a clustering found, as a value. An edit returns a new one."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from .._checks import check_count
from .._display.clusters import best_columns
from .._embedding.projection import unit_rows
from .._ingest.dataset import Dataset
from .._ingest.fields import KeptFields
from .._matrix.row_values import RowValues, renumbered, sizes_of
from .._mixture.blends import Blender
from .._mixture.sums import Sums
from .._mixture.topics import ASIDE, DEALT
from .._storage.state import fingerprint, stored
from .._types import Array, Sparse
from .._xsim.exchange import cut_tree
from ..errors import InputError
from .row_tables import Derived, RowTable, rounded
from .titles import Phrases

_TITLE_TERMS, _TABLE_TERMS = 3, 10
#: A part with a smaller share of a merged cluster's rows does not give it its title.
_TITLE_SHARE = 1 / 3
#: Past this many rows, their names and fields are read from the store only when they are asked for.
_NAMES_HELD = 1_000_000

log = logging.getLogger("dcosim")


def names_and_fields(data: Dataset) -> tuple[Any, KeptFields | None]:
    """Return the rows' names and kept fields: in memory, unless the rows are very many."""
    names, fields = data.row_names, data.fields
    if data.shape[0] > _NAMES_HELD:
        return names, fields
    return None if names is None else names[:], fields and fields.held()


def check_title(title: Any, owner: str) -> None:
    if not isinstance(title, str) or not title.strip():
        raise InputError(f"The title of {owner} must be text, not {title!r}.")
    if title.encode(errors="replace").decode() != title:
        raise InputError(
            f"The title of {owner}, {title!a}, is not valid Unicode. Give it in UTF-8."
        )


@stored("level")
@dataclass(frozen=True, eq=False)
class Level:
    """Broader groups of the clusters, or of the groups one level down."""

    #: The group of each number below, be it still in use or not.
    parents: Array
    named: Mapping[int, str] = field(default_factory=dict)
    settled: Mapping[int, str] = field(default_factory=dict)


@stored("clusters")
@dataclass(frozen=True, eq=False)
class Clusters:
    """Each cluster is a set of components, and a component is a sum of rows.

    Edits regroup the components, so they need no rows. A method that keeps no sums has a component
    for each cluster, and gives the scores of its columns instead.
    """

    #: For each row: its cluster or -1, the method's confidence in that, its name and its fields.
    labels: RowValues
    confidence: RowValues | None
    names: Any
    fields: KeptFields | None
    column_labels: Array
    column_names: Array | None
    #: Each component's cluster, or `ASIDE` or `DEALT`.
    homes: Array
    #: How many numbers have been given out. None is given twice.
    n_numbers: int
    #: The components' sums, whose first features are the columns `terms`.
    sums: Sums | None = None
    terms: Array | None = None
    #: Without sums: clusters × columns, how well each column sets each cluster apart.
    given_scores: Array | None = None
    #: The titles that the user gave, and the others that are to outlast a change.
    named: Mapping[int, str] = field(default_factory=dict)
    settled: Mapping[int, str] = field(default_factory=dict)
    #: What was done since the fit.
    history: tuple[str, ...] = ()
    #: The levels above these clusters, from the finest.
    levels: tuple[Level, ...] = ()
    #: The candidates for titles, if the rows are texts.
    phrases: Phrases | None = None

    @classmethod
    def of(
        cls,
        data: Dataset,
        labels: RowValues,
        column_labels: Array,
        count: int,
        confidence: RowValues | None = None,
        **more: Any,
    ) -> Self:
        """Return `count` newly fitted clusters. `more` has their sums or scores."""
        rows = labels, confidence, *names_and_fields(data)
        return cls(*rows, column_labels, data.column_names, np.arange(count), count, **more)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.labels), len(self.column_labels)

    @cached_property
    def row_labels(self) -> Array:
        """The `labels`, in memory."""
        return self.labels[:]

    @property
    def column_names_or_numbers(self) -> Array:
        return np.arange(self.shape[1]) if self.column_names is None else self.column_names

    @cached_property
    def numbers(self) -> Array:
        """The clusters' numbers, rising."""
        return np.unique(self.homes[self.homes >= 0])

    @cached_property
    def sizes(self) -> pd.Series:
        """The sizes by cluster, largest first. Every table of clusters has this order."""
        sizes = pd.Series(sizes_of(self.labels, self.n_numbers))
        return sizes[self.numbers].sort_values(ascending=False, kind="stable")

    @property
    def order(self) -> Array:
        return self.sizes.index.to_numpy()

    @property
    def n_unassigned(self) -> int:
        return self.shape[0] - int(self.sizes.sum())

    @cached_property
    def _above(self) -> Self:
        level, *higher = self.levels
        targets = np.append(level.parents, [DEALT, ASIDE]).astype(np.int32)
        count = len(higher[0].parents) if higher else int(level.parents.max()) + 1
        # A group of one part goes by the title that the part was given.
        is_lone = np.bincount(level.parents[self.numbers], minlength=count)[level.parents] == 1
        lone = {int(level.parents[c]): title for c, title in self.named.items() if is_lone[c]}
        return replace(
            self,
            labels=renumbered(self.labels, level.parents),
            column_labels=targets[self.column_labels],
            homes=targets[self.homes],
            n_numbers=count,
            named={**lone, **level.named},
            settled=level.settled,
            levels=tuple(higher),
            phrases=self.phrases and self.phrases.grouped(level.parents, count),
        )

    def at(self, level: int) -> Self:
        """Return the groups so many levels up, as clusters. They are for reading, not for edits."""
        self._check_level(level)
        return self._above.at(level - 1) if level else self

    def groups_at(self, level: int) -> Array:
        """Return each number's group at a level. Indexed by -1, it gives -1."""
        self._check_level(level)
        groups = np.arange(self.n_numbers)
        for above in self.levels[:level]:
            groups = above.parents[groups]
        return np.append(groups, -1).astype(np.int32)

    def _check_level(self, level: int) -> None:
        check_count("level", level, least=0)
        if level > len(self.levels):
            raise InputError(f"There is no level {level}: the highest is {len(self.levels)}.")

    @property
    def counts(self) -> list[int]:
        """The number of clusters at each level."""
        levels = range(len(self.levels) + 1)
        return [len(np.unique(self.groups_at(level)[self.numbers])) for level in levels]

    def sums_of(self, clusters: Array) -> Sums:
        """Return these clusters' sums, in this order."""
        assert self.sums is not None
        return self.sums.grouped(pd.Index(clusters).get_indexer(self.homes), len(clusters))

    def blender(self) -> Blender:
        """Return what finds the shares of these clusters in rows, in the order of the table."""
        live = np.flatnonzero(self.homes >= 0)
        places = pd.Index(self.order).get_indexer(self.homes[live])
        return Blender(self.require_sums("mixtures").take(live), places)

    @cached_property
    def scores(self) -> Sparse:
        """Numbers × columns: how well each column sets each cluster apart."""
        if self.given_scores is not None:
            is_live = np.isin(np.arange(self.n_numbers), self.numbers)
            return scipy.sparse.csr_array(self.given_scores * is_live[:, None])
        assert self.terms is not None
        scores = self.sums_of(self.numbers).term_scores().tocoo()
        cells = scores.data, (self.numbers[scores.row], self.terms[scores.col])
        return scipy.sparse.csr_array(cells, (self.n_numbers, self.shape[1]))

    def best_columns(self, cluster: int, count: int) -> tuple[Array, Array]:
        """Return at most so many columns that set a cluster apart, best first, and their scores."""
        span = slice(*self.scores.indptr[cluster : cluster + 2])
        columns, scores = self.scores.indices[span], self.scores.data[span]
        best = best_columns(scores, count)
        return columns[best], scores[best]

    def top_names(self, cluster: int, count: int = _TABLE_TERMS) -> list[str]:
        return list(map(str, self.column_names_or_numbers[self.best_columns(cluster, count)[0]]))

    @cached_property
    def likeness(self) -> Array:
        """The cosines between the clusters, in the order of the table."""
        if self.given_scores is not None:
            directions = unit_rows(self.given_scores[self.order])
            return directions @ directions.T
        return self.sums_of(self.order).likeness()

    @property
    def linkage(self) -> Array:
        distances = np.sqrt(np.maximum(2 - 2 * self.likeness, 0, dtype=float))
        if len(distances) < 2:
            return np.empty((0, 4))
        return linkage(squareform(distances, checks=False), "ward")

    @cached_property
    def titles(self) -> pd.Series:
        """The titles by cluster, in the order of the table: given, a phrase, or top columns."""
        order, fixed = self.order.tolist(), {**self.settled, **self.named}
        titles = {cluster: fixed[cluster] for cluster in order if cluster in fixed}
        if self.phrases is not None and len(titles) < len(order):
            untitled, columns = self.sizes.drop(list(titles)), self.column_names_or_numbers
            titles |= self.phrases.titles(self.scores, untitled, columns, titles.values())
        taken = {"", *titles.values()}
        for cluster in (each for each in order if each not in titles):
            names = self.top_names(cluster)
            choices = (", ".join(names[:n]) for n in range(_TITLE_TERMS, _TABLE_TERMS))
            titles[cluster] = next((c for c in choices if c not in taken), f"Cluster {cluster}")
            taken.add(titles[cluster])
        return pd.Series([titles[cluster] for cluster in order], self.order, object)

    @cached_property
    def titles_by_label(self) -> Array:
        """Each number's title. Indexed by -1, it gives None."""
        titles = np.full(self.n_numbers + 1, None)
        titles[self.order] = self.titles
        return titles

    def table(self) -> pd.DataFrame:
        likeness, sizes = self.likeness.copy(), self.sizes.to_numpy()
        np.fill_diagonal(likeness, -np.inf)
        columns = {
            "cluster": self.order,
            "title": self.titles.to_numpy(),
            "size": sizes,
            "nearest": self.order[likeness.argmax(axis=1)] if len(sizes) > 1 else -1,
            "share": sizes / sizes.sum(),
            "terms": [", ".join(self.top_names(cluster)) for cluster in self.order],
            "parent": self.levels[0].parents[self.order] if self.levels else -1,
        }
        return pd.DataFrame(columns)

    def level_columns(self, above: int = 0, has_titles: bool = True) -> dict[str, Array]:
        """Return each number's groups above a level, and their titles, by the columns' names."""
        columns = {}
        for level in range(above + 1, len(self.levels) + 1):
            groups = columns[f"level_{level}"] = self.groups_at(level)
            if has_titles:
                columns[f"level_{level}_title"] = self.at(level).titles_by_label[groups]
        return columns

    def rows(self, wanted: str, is_rounded: bool = False, level: int = 0, **more: Any) -> RowTable:
        """Return the table of rows: the `wanted` columns, some from `more`, and then the levels."""
        groups, has_titles = self.at(level), "title" in wanted
        known = {
            "name": self.names,
            "cluster": groups.labels,
            "confidence": rounded(self.confidence) if is_rounded else self.confidence,
            "title": Derived(groups.labels, groups.titles_by_label.take) if has_titles else None,
            **more,
        }
        columns = {name: known.get(name) for name in wanted.split()}
        for name, values in self.level_columns(level, has_titles).items():
            columns[name] = Derived(self.labels, values.take)
        return RowTable(self.shape[0], columns, self.fields)

    def column_table(self) -> pd.DataFrame:
        return pd.DataFrame({"name": self.column_names_or_numbers, "cluster": self.column_labels})

    def top_columns(self, n: int) -> pd.DataFrame:
        check_count("n", n)
        in_use = np.sort(self.order[self.sizes > 0])
        columns, scores = zip(*(self.best_columns(c, n) for c in in_use), strict=True)
        counts = list(map(len, columns))
        table = {
            "cluster": in_use.repeat(counts),
            "rank": np.concatenate([np.arange(count) + 1 for count in counts]),
            "name": self.column_names_or_numbers[np.concatenate(columns)],
            "score": np.concatenate(scores),
        }
        return pd.DataFrame(table)

    def checked(self, clusters: Any) -> list[int]:
        """Return one cluster's number or several as a list, and refuse any that is not live."""
        listed = list(clusters) if pd.api.types.is_list_like(clusters) else [clusters]
        live = set(self.numbers.tolist())
        for cluster in listed:
            if isinstance(cluster, bool) or not isinstance(cluster, Integral):
                raise InputError(f"A cluster is named by its number, not by {cluster!r}.")
            if cluster not in live:
                is_gone = 0 <= int(cluster) < self.n_numbers
                why = "was merged or set aside, or dissolved" if is_gone else "does not exist"
                raise InputError(f"Cluster {cluster} {why}. See cluster_table(), or clusters.csv.")
        return [int(cluster) for cluster in listed]

    def require_sums(self, user: str) -> Sums:
        if self.sums is None:
            raise InputError(
                f"{user} needs the clusters' sums, which dcosim 0.1.0 did not store. Fit the model "
                "again. As it is, its clusters can be renamed and set aside."
            )
        return self.sums

    def changed(self, what: str, retitled: Any = (), **fields: Any) -> Self:
        """Return the clusters after a change. Only those `retitled` may get other titles by it."""
        settled, after = self.titles.drop(list(retitled)).to_dict(), replace(self, **fields)
        levels = tuple(
            replace(level, settled=self._titles_kept(after, number))
            for number, level in enumerate(after.levels, 1)
        )
        after = replace(after, settled=settled, history=(*self.history, what), levels=levels)
        return after._without_idle_levels()

    def _titles_kept(self, after: Self, level: int) -> dict[int, str]:
        """Return the titles of a level's groups, but for those that lose a cluster."""
        before, now = (each.groups_at(level)[self.numbers] for each in (self, after))
        has_left = (before != now) | ~np.isin(self.numbers, after.numbers)
        return self.at(level).titles.drop(np.unique(before[has_left])).to_dict()

    def _without_idle_levels(self) -> Self:
        """Drop each unnamed level that has one group, or no fewer than the level below."""
        counts, levels, parents = self.counts, [], np.arange(self.n_numbers)
        for level, below, count in zip(self.levels, counts, counts[1:], strict=False):
            parents = level.parents[parents]
            if 1 < count < below or level.named:
                levels.append(replace(level, parents=parents))
                parents = np.arange(parents.max() + 1)
        return replace(self, levels=tuple(levels))

    def with_parents(self, numbers: Array, like: Array) -> tuple[Level, ...]:
        """Return the levels with these clusters, new or not, in the groups of those others."""
        if not self.levels:
            return ()
        first, count = self.levels[0], max(self.n_numbers, int(numbers.max(initial=0)) + 1)
        parents = np.pad(first.parents, (0, count - len(first.parents)))
        parents[numbers] = first.parents[like]
        return replace(first, parents=parents), *self.levels[1:]

    def renamed(self, titles: Mapping[int, str], level: int = 0) -> Self:
        if not isinstance(titles, Mapping):
            raise InputError('rename takes clusters and their titles, as in {3: "Lost cards"}.')
        given = dict(zip(self.at(level).checked(list(titles)), titles.values(), strict=True))
        for cluster, title in given.items():
            check_title(title, f"cluster {cluster}")
        if not level:
            return self.changed(f"rename {given}", named={**self.named, **given})
        levels = list(self.levels)
        levels[level - 1] = replace(levels[level - 1], named={**levels[level - 1].named, **given})
        return self.changed(f"rename {given} at level {level}", levels=tuple(levels))

    def with_column_names(self, names: Array) -> Self:
        """Return the clusters with named columns. Titles that were not given follow them."""
        levels = tuple(replace(level, settled={}) for level in self.levels)
        history = (*self.history, f"name the columns, {fingerprint(names)}")
        return replace(self, column_names=names, settled={}, levels=levels, history=history)

    def merged(self, clusters: Any) -> Self:
        clusters = sorted(set(self.checked(clusters)))
        if len(clusters) < 2:
            raise InputError(f"merge needs two clusters or more, as in [3, 7], not {clusters}.")
        self.require_sums("merge")
        return self._regrouped(f"merge {clusters}", dict.fromkeys(clusters, clusters[0]))

    def coarsened(self, n: int) -> Self:
        check_count("n", n)
        count = len(self.order)
        if n > count:
            raise InputError(f"There are only {count} clusters, so {n} cannot be left.")
        self.require_sums("coarsen")
        groups = pd.Series(self.order).groupby(cut_tree(self.linkage, np.arange(count), count, n))
        moves = {c: int(own.min()) for _, own in groups if len(own) > 1 for c in own.tolist()}
        return self._regrouped(f"coarsen to {n}", moves)

    def set_aside(self, clusters: Any) -> Self:
        clusters = sorted(set(self.checked(clusters)))
        if self.sizes.drop(clusters).sum() == 0:
            raise InputError("That would set all the rows aside. Leave at least one cluster.")
        return self._regrouped(f"set aside {clusters}", dict.fromkeys(clusters, ASIDE))

    def _regrouped(self, what: str, moves: dict[int, int]) -> Self:
        """Return the clusters with each of `moves` gone into another, or set aside."""
        targets = np.append(np.arange(self.n_numbers), [DEALT, ASIDE]).astype(np.int32)
        targets[list(moves)] = list(moves.values())
        labels, moved = targets[self.row_labels], self.order[targets[self.order] >= 0]
        # A merged cluster keeps the parent of its largest part.
        merged, largest = np.unique(targets[moved], return_index=True)
        shares = self.sizes / self.sizes.groupby(targets[self.order]).transform("sum")
        givers = [c for c in self.named if targets[c] >= 0 and not shares[c] < _TITLE_SHARE]
        after = self.changed(
            what,
            moves,
            labels=labels,
            confidence=None if self.confidence is None else self.confidence[:] * (labels >= 0),
            column_labels=targets[self.column_labels],
            homes=targets[self.homes],
            named={int(targets[c]): self.named[c] for c in sorted(givers, reverse=True)},
            levels=self.with_parents(merged, moved[largest]),
            phrases=self.phrases and self.phrases.grouped(targets, self.n_numbers),
        )
        for cluster, title in self.named.items():
            if (kept := after.titles.get(targets[cluster], title)) != title:
                log.warning("%r is now a part of %r", title, kept)
        return after
