"""`Rule`: a linear score for each cluster, as a sparse table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import scipy.sparse

from .._kernels.mixture import NEVER, Table, score_rows
from .._kernels.product import empty
from .._kernels.spread import Csr
from .._kernels.vectors import LANES
from .._matrix.profile import block_memory
from .._matrix.rows import stack
from .._matrix.steps import with_values
from .._matrix.sweep import Pass, Span, rows_per_block
from .._storage.folders import Folder
from .._storage.scratch import read_block, write_block
from .._storage.state import stored
from .._types import Array, Sparse

#: A feature that more than one cluster in so many uses is quicker to add as a dense line.
_DENSE_FROM = 8
#: So many scores stay in cache. With a quarter as many, two threads lose a third to the GIL.
_SCORES_AT_ONCE = 2**19
#: Each task lays the table out for the kernel, so it takes several blocks.
_BLOCKS_A_TASK = 4


@dataclass(frozen=True, eq=False)
class Scored:
    """Some consecutive rows of a block. The scores are overwritten by the next ones."""

    place: slice
    rows: Csr
    #: Rows × clusters, padded with `NEVER`.
    scores: Array
    #: Whether any cluster has a weight for any of the row's features.
    is_known: Array


@stored("rule")
@dataclass(frozen=True, eq=False)
class Rule:
    """Row x scores offsets[k] + x · weights[:, k] for cluster k."""

    weights: Sparse
    offsets: Array

    def __len__(self) -> int:
        return len(self.offsets)

    def __getstate__(self) -> dict[str, object]:
        return {"weights": self.weights, "offsets": self.offsets}

    def _with(self, weights: Sparse, offsets: Array) -> Self:
        weights = stack([scipy.sparse.csr_array(weights)], len(offsets))
        weights.sort_indices()
        return type(self)(weights, offsets)

    def times(self, factor: float) -> Self:
        weights = with_values(self.weights, self.weights.data * np.float32(factor))
        return type(self)(weights, self.offsets * factor)

    def take(self, clusters: Array) -> Self:
        return self._with(self.weights[:, clusters], self.offsets[clusters])

    def followed_by(self, other: "Rule") -> Self:
        weights = scipy.sparse.hstack([self.weights, other.weights], format="csr")
        return self._with(weights, np.append(self.offsets, other.offsets))

    @cached_property
    def table(self) -> Table:
        weights, width = self.weights, LANES * -(-len(self) // LANES)
        frequent = np.flatnonzero(_DENSE_FROM * np.diff(weights.indptr) > len(self))
        places, dense = np.full(weights.shape[0], -1, np.int32), empty(len(frequent), width)
        places[frequent], lines = np.arange(len(frequent)), weights[frequent]
        lines.resize(dense.shape)
        lines.toarray(out=dense)
        return places, dense, weights.indptr, weights.indices, weights.data

    def score(self, block: Sparse, offsets: Array | None = None) -> Iterator[Scored]:
        """Yield the scores of a few rows at a time, with the rule's own offsets or with these."""
        table, width = self.table, self.table[1].shape[1]
        offsets = np.append(self.offsets if offsets is None else offsets, [NEVER] * width)
        offsets = offsets[:width].astype(np.float32)
        step = max(1, min(_SCORES_AT_ONCE // width, block.shape[0]))
        scores, is_known = empty(step, width), np.empty(step, bool)
        for first in range(0, block.shape[0], step):
            rows = block.indptr[first : first + step + 1], block.indices, block.data
            height = len(rows[0]) - 1
            score_rows(rows, table, offsets, scores, is_known)
            yield Scored(slice(first, first + height), rows, scores[:height], is_known[:height])

    def all_scores(self, block: Sparse) -> Array:
        """Return rows × clusters."""
        parts = [some.scores[:, : len(self)].copy() for some in self.score(block)]
        return np.vstack([np.zeros((0, len(self)), np.float32), *parts])

    def write(self, folder: Folder) -> None:
        write_block(folder, "weights", self.weights)
        folder.write("offsets", self.offsets.astype(np.float64))

    @classmethod
    def read(cls, folder: Folder) -> Self:
        return cls(read_block(folder, "weights"), folder.read("offsets").view(np.float64))

    def applied(self, finish: Callable[[Scored], tuple[Array, ...]], label: str) -> Pass:
        """Return the pass that scores rows, and gives the arrays that `finish` makes of that."""

        def send(folder: Folder) -> Callable[[Span], list[Any]]:
            self.write(folder)
            return partial(_apply, folder, finish)

        frequent = np.count_nonzero(_DENSE_FROM * np.diff(self.weights.indptr) > len(self))
        memory = block_memory() + 16 * self.weights.nnz + 4 * frequent * (len(self) + LANES)
        return Pass(send, rows_per_block(1), memory, label, _BLOCKS_A_TASK)


def _apply(folder: Folder, finish: Callable[[Scored], tuple[Array, ...]], span: Span) -> list[Any]:
    rule = Rule.read(folder)
    found = (zip(*map(finish, rule.score(block)), strict=True) for _, block in span.slices())
    return [tuple(map(np.concatenate, parts)) for parts in found]
