"""One term L S Mᵀ of a half step, as two products of a sparse block and a dense panel.

`begin` does all that can be done before the rows' norms are known, and returns the diagonal.
`add_to` then gives bands of tiles. `product_kind` chooses among the four ways to do so.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from .._kernels.product import add_row_products, densify, empty, empty_panel, multiply, pack
from .._matrix.profile import row_sums
from .._runtime import cluster
from .._runtime.stage import Reduction
from .._storage.csr import make_csr
from .._storage.folders import Folder
from .._types import Array, Sparse
from .layout import TILES_PER_RANGE, Axis, Batch, ceil_div
from .operands import Operand
from .similarity import Identity, Similarity

#: How many ranges of a long inner axis one task sums over.
RANGES_PER_SPAN = 8
#: Runs jobs and returns their results: as a stage, or inside the present task.
Runner = Callable[[Sequence[Any]], list[Any]]


@dataclass(frozen=True)
class Term:
    left: Operand
    inner: Similarity
    right: Operand

    @property
    def kind(self) -> type["Product"]:
        return product_kind(self.left.outer, self.left.inner, isinstance(self.inner, Identity))

    @property
    def task_memory(self) -> int:
        return self.kind.task_memory(self.left.outer, self.left.inner, self.left.entries)

    def first_product(self, j: int, number: int, tiles: Array) -> None:
        """Write tile row j of S Lᵀ, for one range of L's rows."""
        self.left.multiply(number, partial(self.inner.fill, j, self.left.inner), tiles)

    def row_sums(self, value: Callable[[Sparse, Sparse], Sparse], run: Runner) -> Array:
        """Return each row's sum of value(L, M)."""
        inner, outer = self.left.inner.ranges, self.left.outer.ranges
        tasks = [[partial(self._sum_block, value, number, k) for k in inner] for number in outer]
        return np.concatenate(run([Reduction(each, operator.add) for each in tasks]))

    def _sum_block(self, value: Callable[[Sparse, Sparse], Sparse], number: int, k: int) -> Array:
        left = self.left.block(number, k)
        right = left if self.left is self.right else self.right.block(number, k)
        return row_sums(value(left, right))


@dataclass(frozen=True)
class Product(ABC):
    term: Term
    #: For what the first pass leaves to the second.
    folder: Folder

    @abstractmethod
    def begin(self, run: Runner) -> Array | None:
        """Run the first pass and return the diagonal; or None if only the tiles will have it."""

    @abstractmethod
    def add_to(self, tiles: Array, i: int, number: int, add: bool) -> None:
        """Write or add the leading tiles of tile row i within one range."""

    @classmethod
    def first_pass_costs(cls, outer: Axis, inner: Axis) -> tuple[int, int]:
        """Return the first pass's number of tasks, and the bytes that it stores."""
        return 0, 0

    @classmethod
    def task_memory(cls, outer: Axis, inner: Axis, entries: int) -> int:
        """Return the bytes of a panel, a band, a few tiles, and two blocks of so many entries."""
        step = max(outer.step, inner.step)
        blocks = 16 * min(entries, outer.longest_range * inner.longest_range)
        dense = 4 * step * (outer.longest_range + inner.longest_range + 4 * step)
        # Groups need a tile each, and their share of a block sorted out.
        in_groups = 4 * outer.step * outer.longest_range + 2 * blocks
        return dense + blocks + (in_groups if outer.members or inner.members else 0)


class Staged(Product):
    """For any S: the first pass stores S Lᵀ as tiles."""

    def begin(self, run: Runner) -> Array:
        outer, inner = self.term.left.outer.ranges, range(self.term.left.inner.n_tiles)
        tasks = [[partial(self._write, j, number) for j in inner] for number in outer]
        return np.concatenate(run([Reduction(each, operator.add) for each in tasks]))

    def add_to(self, tiles: Array, i: int, number: int, add: bool) -> None:
        self.term.right.multiply(number, partial(self._fill, i), tiles, add)

    @classmethod
    def first_pass_costs(cls, outer: Axis, inner: Axis) -> tuple[int, int]:
        cells = outer.n_tiles * outer.step * inner.n_tiles * inner.step
        return inner.n_tiles * len(outer.ranges), 4 * cells

    def _write(self, j: int, number: int) -> Array:
        left, wanted = self.term.left, self.term.left.outer.tiles(number)
        tiles = empty(len(wanted), left.inner.step, left.outer.step)
        self.term.first_product(j, number, tiles)
        for i, tile in zip(wanted, tiles, strict=True):
            self.folder.write(f"{j}.{i}", tile)
        k, first = left.inner.locate(j)
        block = self.term.right.block(number, k)
        diagonal = np.zeros(block.shape[0])
        add_row_products(block.indptr, block.indices, block.data, tiles, first, diagonal)
        return diagonal

    def _fill(self, i: int, panel: Array, k: int) -> None:
        inner = self.term.left.inner
        for place, j in enumerate(inner.tiles(k)):
            tile = self.folder.read(f"{j}.{i}").view(np.float32).reshape(inner.step, -1)
            pack(tile, panel, place * inner.step)


class Direct(Product):
    """For the identity: S Lᵀ is L itself, so nothing is stored."""

    def begin(self, run: Runner) -> Array:
        return self.term.row_sums(operator.mul, run)

    def add_to(self, tiles: Array, i: int, number: int, add: bool) -> None:
        def fill(panel: Array, k: int) -> None:
            _RangeProduct(self.term, k).fill(i, panel)

        self.term.right.multiply(number, fill, tiles, add)


class Spanned(Product):
    """For an S of groups, or a very long identity: the first pass sums over spans of the rows."""

    def begin(self, run: Runner) -> Array:
        outer, spans = self.term.left.outer, self._spans
        batches = outer.batches(ceil_div(cluster.parallel_tasks(), len(spans)))
        diagonal = np.zeros((outer.n_tiles, outer.step))
        # Span by span, so that each is read from the disk once and from its cache after that.
        for parts in run([partial(self._write, each, span) for span in spans for each in batches]):
            for i, part in parts.items():
                diagonal[i] += part
        return diagonal.reshape(-1)[: outer.size]

    def add_to(self, tiles: Array, i: int, number: int, add: bool) -> None:
        total = tiles.astype(np.float64) if add else np.zeros(tiles.shape)
        for span in self._spans:
            part = self.folder.read(f"{i}.{number}.{span.start}")
            total += part.view(np.float32).reshape(tiles.shape)
        tiles[:] = total

    @classmethod
    def first_pass_costs(cls, outer: Axis, inner: Axis) -> tuple[int, int]:
        spans = ceil_div(len(inner.ranges), RANGES_PER_SPAN)
        # Estimated, for listing the batches of a huge matrix would delay its refusal.
        batches = ceil_div(outer.n_tiles * (outer.n_tiles + 1) // 2, TILES_PER_RANGE)
        return spans * batches, spans * outer.matrix_bytes

    @classmethod
    def task_memory(cls, outer: Axis, inner: Axis, entries: int) -> int:
        """Add a batch of bands, and the groups of one range."""
        batch = 4 * outer.step**2 * min(TILES_PER_RANGE, outer.n_tiles * (outer.n_tiles - 1) // 2)
        groups = 4 * inner.step * inner.longest_range if inner.members else 0
        return super().task_memory(outer, inner, entries) + batch + groups

    @property
    def _spans(self) -> list[range]:
        ranges = self.term.left.inner.ranges
        return [ranges[at : at + RANGES_PER_SPAN] for at in ranges[::RANGES_PER_SPAN]]

    def _write(self, batch: Batch, span: range) -> dict[int, Array]:
        """Store a span's share of the batch's bands, and return its share of their diagonal."""
        outer, number = self.term.left.outer, batch[0][1]
        bands = {i: empty(len(wanted), outer.step, outer.step) for i, _, wanted in batch}
        for k, block, panel in self.term.right.with_panels(number, outer.step, span):
            local = _RangeProduct(self.term, k)
            for i, tiles in bands.items():
                local.fill(i, panel)
                multiply(block, panel, tiles, add=k > span.start)
        for i, tiles in bands.items():
            self.folder.write(f"{i}.{number}.{span.start}", tiles)
        return {i: bands[i][-1].diagonal().copy() for i, _, wanted in batch if i in wanted}


class WithinGroups(Product):
    """For rows in groups: both passes in one task, for the tiles on the diagonal of one range."""

    def begin(self, run: Runner) -> None:
        return None

    def add_to(self, tiles: Array, i: int, number: int, add: bool) -> None:
        left, step = self.term.left.holding(number), self.term.left.outer.step
        right = left if self.term.right is self.term.left else self.term.right
        if not add:
            tiles[:] = 0
        for k in left.inner.ranges:
            for columns, fill in self._first_products(left, number, k, right.block(number, k)):
                panel = empty_panel(columns.shape[1], step)
                for g in range(len(tiles)):
                    fill(g, panel)
                    multiply(columns, panel, tiles[g : g + 1], True, g * step)

    def _first_products(
        self, left: Operand, number: int, k: int, right: Sparse
    ) -> Iterator[tuple[Sparse, Callable[[int, Array], None]]]:
        """Yield slices of M's columns, each with a function that fills a panel with S Lᵀ."""
        term, side = replace(self.term, left=left), left.inner.step
        if isinstance(term.inner, Identity):
            local, first = _RangeProduct(term, k), left.outer.cuts[number]
            yield right, lambda g, panel: local.fill(first + g, panel)
            return
        tiles = empty(len(left.outer.tiles(number)), side, left.outer.step)
        for place, j in enumerate(left.inner.tiles(k)):
            term.first_product(j, number, tiles)
            columns = right[:, place * side : (place + 1) * side]
            yield columns, lambda g, panel: pack(tiles[g], panel, 0)


def product_kind(outer: Axis, inner: Axis, from_identity: bool) -> type[Product]:
    """Choose how a term is computed. The plan and the run both ask here."""
    if outer.members:
        return WithinGroups
    if from_identity:
        return Direct if len(inner.ranges) <= RANGES_PER_SPAN else Spanned
    return Spanned if inner.members else Staged


class _RangeProduct:
    """S Lᵀ over one range of the inner axis, for an S that is the identity or groups."""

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


def _stacked_by_group(rows: Sparse, n_groups: int, side: int, height: int) -> Sparse:
    """Cut the rows at the groups' borders, and put the parts one under another."""
    groups, seats = np.divmod(rows.indices, side)
    order = np.argsort(groups.astype(np.min_scalar_type(n_groups)), kind="stable")
    new_rows = groups * height + np.arange(rows.shape[0]).repeat(np.diff(rows.indptr))
    indptr = np.append(0, np.cumsum(np.bincount(new_rows, minlength=n_groups * height)))
    return make_csr(rows.data[order], seats[order], indptr, side)
