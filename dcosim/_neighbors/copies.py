"""Near copies among a matrix's rows, or of another matrix's rows.

Unit rows score their cosine. Hashed rows hold the roots of weights, and score the weight that they
share over the larger total. That is at most their cosine, so a search by cosine finds them too.

Rows are taken in order, and one is dropped if it is a copy of an earlier row that was kept.
No search lists every pair of a large group. So each row is also compared with the first of those
that it is linked to, and the rows that are left are searched again until none is a copy.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from .._kernels.search import first_kept
from .._matrix.matrix import BlockMatrix
from .._matrix.profile import block_memory, row_sums
from .._matrix.rows import Block, Rows, blocks_of, even_cuts
from .._matrix.shuffle import Bucket, entries_of_rows, shuffle, shuffle_memory
from .._matrix.steps import reciprocal, scale_rows
from .._runtime.stage import run_stage
from .._storage.csr import make_csr
from .._storage.folders import Folder
from .._types import Array, Sparse
from .candidates import hash_rows, twins_in
from .exact import best_entries
from .graph import is_approximate, nearest_graph, nearest_of_others
from .products import Products

#: The width of rows whose columns are hashes, and the width that they are folded to for a search.
HASHED_WIDTH, _FOLDED_WIDTH = 2**31 - 1, 2**18
#: Folding may lower a cosine a little. Rounding must not part exact copies at a score of 1.
_FOLDING_MARGIN, _ROUNDING_MARGIN = 0.02, 1e-5
#: Min-hashing serves scores from here up. With these bands, it finds 99% of the pairs at 0.9.
LEAST_FOR_HASHING, _BANDS = 0.85, 16
#: How many others a round compares each row with: its nearest, or its likeliest by their hashes.
_NEAREST, _LIKELIEST = 10, 4
#: Rounds after the first few find next to nothing.
_MOST_ROUNDS = 20


class Pairs(NamedTuple):
    rows: Array
    #: The earlier row, or the one of the other matrix.
    originals: Array
    scores: Array

    @classmethod
    def joined(cls, parts: list["Pairs"]) -> Self:
        """Return the distinct pairs of all, by row and then by original."""
        nothing = np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32)
        rows, originals, scores = map(np.concatenate, zip(nothing, *parts, strict=True))
        firsts = np.unique(rows << 32 | originals, return_index=True)[1]
        return cls(rows[firsts], originals[firsts], scores[firsts])

    def where(self, which: Array) -> "Pairs":
        return Pairs(*(each[which] for each in self))


def _squares(block: Sparse) -> Array:
    return row_sums(block, np.square(block.data, dtype=float))


def at_unit_length(block: Sparse) -> Sparse:
    return scale_rows(block, reciprocal(np.sqrt(_squares(block))))


def _folded(block: Sparse) -> Sparse:
    columns = block.indices % _FOLDED_WIDTH
    folded = make_csr(block.data.copy(), columns, block.indptr.copy(), _FOLDED_WIDTH)
    folded.has_canonical_format = folded.has_sorted_indices = False
    folded.sum_duplicates()
    return at_unit_length(folded)


def _scores(rows: Rows, originals: Rows) -> Array:
    own, other = rows.read_single(), originals.read_single()
    if own.shape[1] != HASHED_WIDTH:
        return row_sums(own.multiply(other)).astype(np.float32)
    larger = np.maximum(_squares(own), _squares(other))
    return (_squares(own.minimum(other)) * reciprocal(larger)).astype(np.float32)


def _edges(block: Block, floor: float) -> Pairs:
    edges = Pairs(*entries_of_rows(block.rows.read_single(), block.start))
    return edges.where(edges.scores >= floor)


def _twin_entries(bucket: Bucket, n_originals: int) -> tuple[Array, Array, Array]:
    rows, originals = twins_in(bucket, n_originals)
    return rows - n_originals, originals, np.ones(len(rows), np.float32)


def _likeliest(bucket: Bucket, first: int) -> Pairs:
    return Pairs(*entries_of_rows(best_entries(bucket.read_single(), _LIKELIEST), first))


def _by_hashing(matrix: BlockMatrix, others: BlockMatrix | None, folder: Folder) -> Pairs:
    """Return for each row the earlier ones, or the others, that share most of its min-hashes."""
    hashed = hash_rows([matrix] if others is None else [others, matrix], folder / "hashes", _BANDS)
    readers = [partial(_twin_entries, b, 0 if others is None else others.shape[0]) for b in hashed]
    cuts = even_cuts(np.broadcast_to(_BANDS, matrix.shape[0]))
    buckets = shuffle(
        readers, cuts, (others or matrix).shape[0], folder / "twins", "Finding copies"
    )
    tasks = [partial(_likeliest, *each) for each in zip(buckets, cuts.tolist(), strict=False)]
    return Pairs.joined(run_stage(None, tasks, shuffle_memory()))


@dataclass(frozen=True, eq=False)
class CopySearch:
    #: Rows of unit length, or rows of the `HASHED_WIDTH`.
    matrix: BlockMatrix
    min_score: float
    #: "auto", "exact" or "approximate".
    neighbors: str
    #: A folder of a run.
    folder: Folder

    @property
    def _floor(self) -> float:
        return self.min_score * (1 - _ROUNDING_MARGIN)

    def _verified(self, pairs: Pairs, originals: BlockMatrix) -> Pairs:
        """Score the pairs, and return those that are copies."""
        if not len(pairs.rows):
            return pairs
        sides = self.matrix.take(pairs.rows), originals.take(pairs.originals)
        cuts = even_cuts(sides[0].length_bounds + sides[1].length_bounds)
        blocks = zip(*(blocks_of(side.rows, cuts) for side in sides), strict=True)
        tasks = [partial(_scores, own.rows, other.rows) for own, other in blocks]
        scores = np.concatenate(run_stage(None, tasks, block_memory()))
        return pairs._replace(scores=scores).where(scores >= self._floor)

    def _candidates(self, matrix: BlockMatrix, others: BlockMatrix | None, folder: Folder) -> Pairs:
        floor, size = self._floor, matrix.shape[0] + (0 if others is None else others.shape[0])
        if matrix.shape[1] == HASHED_WIDTH:
            if is_approximate(self.neighbors, size) and self.min_score >= LEAST_FOR_HASHING:
                return _by_hashing(matrix, others, folder)
            floor -= _FOLDING_MARGIN
            matrix = matrix.changed(_folded, _FOLDED_WIDTH).cached(folder / "folded")
            others = others and others.changed(_folded, _FOLDED_WIDTH)
        if others is None:
            graph = nearest_graph(Products(matrix), _NEAREST, folder, self.neighbors)
        else:
            graph = nearest_of_others(matrix, others, _NEAREST, folder)
        tasks = [partial(_edges, block, floor) for block in graph.blocks()]
        return Pairs.joined(run_stage(None, tasks, block_memory()))

    def _links(self, among: Array | None, folder: Folder) -> Pairs:
        """Return some of the pairs of copies among these rising rows, or among all."""
        matrix = self.matrix if among is None else self.matrix.take(among)
        *ends, scores = self._candidates(matrix, None, folder)
        folder.remove()
        later, earlier = np.maximum(*ends), np.minimum(*ends)
        if among is not None:
            later, earlier = among[later], among[earlier]
        pairs = Pairs.joined([Pairs(later, earlier, scores)])
        return self._verified(pairs, self.matrix) if matrix.shape[1] == HASHED_WIDTH else pairs

    def _with_firsts(self, links: Pairs) -> Pairs:
        """Also link each row to the first of its connected component, if it is a copy of that."""
        members, ends = np.unique([links.rows, links.originals], return_inverse=True)
        edges = np.ones(len(links.rows), bool), tuple(ends.reshape(2, -1))
        graph = scipy.sparse.coo_array(edges, (len(members),) * 2)
        groups = connected_components(graph, directed=False)[1]
        firsts = members[np.unique(groups, return_index=True)[1][groups]]
        is_known = np.isin(members << 32 | firsts, links.rows << 32 | links.originals)
        stars = Pairs(members, firsts, np.zeros(len(members), np.float32))
        new = stars.where((members != firsts) & ~is_known)
        return Pairs.joined([links, self._verified(new, self.matrix)])

    def within(self) -> Pairs:
        """Return each row that is dropped, with a kept row that it is a copy of."""
        links = dropped = Pairs.joined([])
        among = None
        for number in range(_MOST_ROUNDS):
            if not len((more := self._links(among, self.folder / number)).rows):
                break
            links = self._with_firsts(Pairs.joined([links, more]))
            dropped = links.where(first_kept(links.rows, links.originals, self.matrix.shape[0]))
            among = np.setdiff1d(np.append(links.rows, links.originals), dropped.rows)
        return dropped

    def against(self, others: BlockMatrix) -> Pairs:
        """Return each row that is a copy of one of the others, with the nearest of those."""
        pairs = self._candidates(self.matrix, others, self.folder)
        if others.shape[1] == HASHED_WIDTH:
            pairs = self._verified(pairs, others)
        pairs = pairs.where(np.lexsort((-pairs.scores, pairs.rows)))
        return pairs.where(np.unique(pairs.rows, return_index=True)[1])
