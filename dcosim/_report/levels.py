"""The levels as an outline: broad groups that unfold, down to the clusters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from .._results.clusters import Clusters
from .cards import shown_titles

#: The broadest groups start unfolded, and so does any with more than this share of the rows;
#: unless it has more parts than this.
_UNFOLDED_SHARE, _MOST_UNFOLDED = 1 / 3, 12
_TERMS = 6


@dataclass(frozen=True)
class Branch:
    """A group and its parts, largest first; at level 0, a cluster."""

    level: int
    number: int
    title: str
    size: int
    share: float
    terms: list[str]
    parts: list["Branch"]

    def is_unfolded(self, depth: int) -> bool:
        return (not depth or self.share > _UNFOLDED_SHARE) and len(self.parts) <= _MOST_UNFOLDED

    @cached_property
    def clusters(self) -> list[int]:
        return [c for part in self.parts for c in part.clusters] if self.level else [self.number]


@dataclass(frozen=True)
class Hierarchy:
    #: The groups of the highest level.
    branches: list[Branch]
    counts: list[int]

    @classmethod
    def of(cls, clusters: Clusters) -> Self | None:
        """Return None if there are no levels. A lone part stands for a group that is unnamed."""
        if not clusters.levels:
            return None
        parts: dict[int, list[Branch]] = {}
        for level in range(len(clusters.levels) + 1):
            groups, below, parts = clusters.at(level), parts, {}
            total = groups.sizes.sum()
            for number, size in groups.sizes.items():
                own = below.get(number, [])
                about = shown_titles(groups.titles[number])[0], size, size / total
                branch = Branch(level, number, *about, groups.top_names(number, _TERMS), own)
                has_own_title = number in groups.named and own and own[0].title != branch.title
                is_idle = len(own) == 1 and not has_own_title
                parent = int(groups.levels[0].parents[number]) if groups.levels else -1
                parts.setdefault(parent, []).append(own[0] if is_idle else branch)
        return cls(parts[-1], clusters.counts)

    @cached_property
    def paths(self) -> dict[int, list[Branch]]:
        """Each cluster's groups, from the broadest."""
        paths: dict[int, list[Branch]] = {}
        waiting = list(self.branches)
        for branch in waiting:
            waiting += branch.parts
            for cluster in branch.clusters if branch.level else ():
                paths.setdefault(cluster, []).append(branch)
        return paths
