"""Pass one of a half step: for one term L S Mᵀ, all that can be done before the norms are known.

It leaves a `Product`, from which pass two takes runs of tiles. There are three, by the kind of S.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Protocol

import numpy as np

from .._kernels.product import add_row_products, densify, empty, empty_panel, multiply, pack
from .._matrix.profile import row_sums
from .._runtime import cluster
from .._runtime.run import Run
from .._runtime.stage import Reduction, run_stage
from .._storage.csr import make_csr
from .._storage.folders import Folder
from .._types import Array, Sparse
from .layout import TILES_PER_RANGE, Axis, Batch, ceil_div
from .operands import Operand
from .similarity import Identity, Similarity

#: How many ranges of a long inner axis one task sums over.
RANGES_PER_SPAN = 8


@dataclass(frozen=True)
class Term:
    left: Operand
    inner: Similarity
    right: Operand

    @property
    def task_memory(self) -> int:
        outer, inner = self.left.outer, self.left.inner
        return task_memory(outer, inner, self.left.entries)


class _Local:
    """S Lᵀ over one range of the inner axis, where S reaches no further. It is read once."""

    def __init__(self, term: Term, k: int) -> None:
        self._term, self._k = term, k
        self._block = lru_cache(1)(partial(term.left.block, inner=k))

    @cached_property
    def _groups(self) -> list[Array]:
        inner, groups = self._term.inner, self._term.left.inner.tiles(self._k)
        panels = [empty_panel(inner.step, inner.step) for _ in groups]
        for group, panel in zip(groups, panels, strict=True):
            pack(inner.tile(group, group), panel, 0)
        return panels

    def fill(self, i: int, panel: Array) -> None:
        """Fill a panel for outer tile i."""
        outer, side = self._term.left.outer, self._term.inner.step
        number, first = outer.locate(i)
        block, step = self._block(number), outer.step
        if isinstance(self._term.inner, Identity):
            densify(block.indptr[first : first + step + 1], block.indices, block.data, panel)
            return
        by_group = _stacked_by_group(block[first : first + step], len(self._groups), side, step)
        product = empty(1, side, step)
        for place, within in enumerate(self._groups):
            multiply(by_group, within, product, first=place * step)
            pack(product[0], panel, place * side)


def task_memory(outer: Axis, inner: Axis, entries: int) -> int:
    """A panel, a run of tiles, a few single tiles, and two blocks of at most so many entries."""
    step = max(outer.step, inner.step)
    blocks = 16 * min(entries, outer.longest_range * inner.longest_range)
    dense = 4 * step * (outer.longest_range + inner.longest_range + 4 * step)
    # Groups need a tile each, and their share of a block sorted out.
    in_groups = 4 * outer.step * outer.longest_range + 2 * blocks
    memory = dense + blocks + (in_groups if outer.members or inner.members else 0)
    if inner.members or len(inner.ranges) > RANGES_PER_SPAN:
        # A span's task holds a batch of runs, and the groups of one range.
        memory += 4 * outer.step**2 * min(TILES_PER_RANGE, outer.n_tiles * (outer.n_tiles - 1) // 2)
        memory += 4 * inner.step * inner.longest_range if inner.members else 0
    return memory


def _stacked_by_group(rows: Sparse, n_groups: int, side: int, height: int) -> Sparse:
    """Cut the rows at the groups' borders, and put the pieces one under another."""
    groups, seats = np.divmod(rows.indices, side)
    order = np.argsort(groups.astype(np.min_scalar_type(n_groups)), kind="stable")
    new_rows = groups * height + np.arange(rows.shape[0]).repeat(np.diff(rows.indptr))
    indptr = np.append(0, np.cumsum(np.bincount(new_rows, minlength=n_groups * height)))
    return make_csr(rows.data[order], seats[order], indptr, side)


class Product(Protocol):
    def add_to(self, tiles: Array, i: int, number: int, add: bool) -> None:
        """Write or add the leading tiles of tile row i within one range."""


@dataclass(frozen=True)
class Staged:
    """For any S: S Lᵀ, stored as tiles."""

    term: Term
    folder: Folder

    def write(self, j: int, number: int) -> Array:
        left, right = self.term.left, self.term.right
        wanted = left.outer.tiles(number)
        tiles = empty(len(wanted), left.inner.step, left.outer.step)
        left.multiply(number, partial(self.term.inner.fill, j, left.inner), tiles)
        for i, tile in zip(wanted, tiles, strict=True):
            self.folder.write(f"{j}.{i}", tile)
        k, first = left.inner.locate(j)
        block = right.block(number, k)
        diagonal = np.zeros(block.shape[0])
        add_row_products(block.indptr, block.indices, block.data, tiles, first, diagonal)
        return diagonal

    def _fill(self, i: int, panel: Array, k: int) -> None:
        inner = self.term.left.inner
        for place, j in enumerate(inner.tiles(k)):
            tile = self.folder.read(f"{j}.{i}").view(np.float32).reshape(inner.step, -1)
            pack(tile, panel, place * inner.step)

    def add_to(self, tiles: Array, i: int, number: int, add: bool) -> None:
        self.term.right.multiply(number, partial(self._fill, i), tiles, add)


@dataclass(frozen=True)
class Direct:
    """For the identity: nothing need be stored."""

    term: Term

    def add_to(self, tiles: Array, i: int, number: int, add: bool) -> None:
        self.term.right.multiply(
            number, lambda panel, k: _Local(self.term, k).fill(i, panel), tiles, add
        )


@dataclass(frozen=True)
class Spanned:
    """For groups, or a very long identity: the whole product, summed over spans of the rows."""

    term: Term
    folder: Folder

    @property
    def spans(self) -> list[range]:
        ranges = self.term.left.inner.ranges
        return [ranges[at : at + RANGES_PER_SPAN] for at in ranges[::RANGES_PER_SPAN]]

    def write(self, batch: Batch, span: range) -> dict[int, Array]:
        """Gives the span's share of the diagonal, for the tiles of it that the batch has."""
        outer, number = self.term.left.outer, batch[0][1]
        runs = {i: empty(len(wanted), outer.step, outer.step) for i, _, wanted in batch}
        for k, block, panel in self.term.right.with_panels(number, outer.step, span):
            local = _Local(self.term, k)
            for i, tiles in runs.items():
                local.fill(i, panel)
                multiply(block, panel, tiles, add=k > span.start)
        for i, tiles in runs.items():
            self.folder.write(f"{i}.{number}.{span.start}", tiles)
        return {i: runs[i][-1].diagonal().copy() for i, _, wanted in batch if i in wanted}

    def add_to(self, tiles: Array, i: int, number: int, add: bool) -> None:
        total = tiles.astype(np.float64) if add else np.zeros(tiles.shape)
        for span in self.spans:
            part = self.folder.read(f"{i}.{number}.{span.start}")
            total += part.view(np.float32).reshape(tiles.shape)
        tiles[:] = total


def _sum_range(value: Callable[[Sparse, Sparse], Sparse], term: Term, number: int, k: int) -> Array:
    left = term.left.block(number, k)
    return row_sums(value(left, left if term.left is term.right else term.right.block(number, k)))


def _sum_rows(value: Callable[[Sparse, Sparse], Sparse], term: Term) -> Array:
    jobs = [
        Reduction(
            [partial(_sum_range, value, term, number, k) for k in term.left.inner.ranges],
            operator.add,
        )
        for number in term.left.outer.ranges
    ]
    return np.concatenate(run_stage(None, jobs, term.task_memory))


def _absolute(left: Sparse, _right: Sparse) -> Sparse:
    return abs(left)


def l1_lengths(terms: Sequence[Term]) -> Array:
    return np.sum([_sum_rows(_absolute, term) for term in terms], axis=0)


def _stage_product(product: Staged, label: str) -> Array:
    outer, inner = product.term.left.outer, product.term.left.inner
    jobs = [
        Reduction([partial(product.write, j, number) for j in range(inner.n_tiles)], operator.add)
        for number in outer.ranges
    ]
    return np.concatenate(run_stage(label, jobs, product.term.task_memory))


def _sum_spans(product: Spanned, label: str) -> Array:
    outer, spans = product.term.left.outer, product.spans
    batches = outer.batches(ceil_div(cluster.parallel_tasks(), len(spans)))
    # Span by span, so that each is read from the disk once and from its cache after that.
    tasks = [partial(product.write, batch, span) for span in spans for batch in batches]
    diagonal = np.zeros((outer.n_tiles, outer.step))
    for parts in run_stage(label, tasks, product.term.task_memory):
        for i, part in parts.items():
            diagonal[i] += part
    return diagonal.reshape(-1)[: outer.size]


def begin_product(term: Term, run: Run, label: str) -> tuple[Product, Array]:
    """The term's product, and its diagonal."""
    folder, is_identity = run.work / "product", isinstance(term.inner, Identity)
    if is_identity and len(term.left.inner.ranges) <= RANGES_PER_SPAN:
        return Direct(term), _sum_rows(operator.mul, term)
    if is_identity or term.inner.is_grouped:
        spanned = Spanned(term, folder)
        return spanned, run.once("product", partial(_sum_spans, spanned, label))
    staged = Staged(term, folder)
    return staged, run.once("product", partial(_stage_product, staged, label))
