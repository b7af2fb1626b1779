"""Similarities of any rows to any others, by the half step's own products, inside one task."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._kernels.tiles import mirror, scale
from .._matrix.matrix import BlockMatrix
from .._matrix.rows import Block, ChosenRows, Rows, StoredRows, stack
from .._runtime import settings
from .._runtime.plan import check_result_fits
from .._runtime.stage import run_here, run_stage
from .._storage.arrays import ChunkedArray
from .._storage.csr import StoredCSR
from .._storage.folders import MemoryFolder
from .._storage.state import stored
from .._types import Array, Sparse
from .half_step import row_scales, summed_tiles
from .layout import TILES_PER_RANGE, Axis
from .measure import Measure, safe_scale
from .operands import Operand
from .products import Direct, Product, Staged, Term
from .similarity import Identity, Similarity, SparseSimilarity, finish_values
from .sparse_step import Expansion


def rows_per_task(inner: Similarity) -> int:
    """Return how many rows a task can multiply by S at once."""
    return max(1, min(inner.step, TILES_PER_RANGE * settings.block_size() ** 2 // inner.size), 32)


@dataclass(frozen=True, eq=False)
class Probe:
    """Some rows after the first pass, ready to be compared with many others."""

    products: list[Product]
    scales: Array

    def against(self, factors: list[Sparse], scales: Array) -> Array:
        """Return the normalised products with other rows, which are given as their factors M."""
        products = [
            replace(each, term=replace(each.term, right=Operand.held(M, each.term.left.inner)))
            for each, M in zip(self.products, factors, strict=True)
        ]
        [raw] = summed_tiles(products, 0, 0, (1, len(self.scales), len(scales)))
        scale(raw, self.scales, scales)
        return raw


@stored("comparison")
@dataclass(frozen=True, eq=False)
class Comparison:
    """A half step's settings and its S: all that is needed to compare new rows."""

    measure: Measure
    inner: Similarity

    def __getstate__(self) -> dict[str, Any]:
        return {"measure": self.measure, "inner": self.inner}

    @cached_property
    def _sparse(self) -> Sparse | None:
        return self.inner.whole() if isinstance(self.inner, SparseSimilarity) else None

    @cached_property
    def _expansion(self) -> Expansion | None:
        if not (self.measure.expand and isinstance(self.inner, SparseSimilarity)):
            return None
        return Expansion.of(self.inner, self.measure)

    def factors(self, rows: Sparse, factor: float) -> list[tuple[Sparse, Sparse]]:
        """Return L and M for each term."""
        if self._expansion is not None:
            return [(self._expansion(self.measure.factors(factor)[0][0](rows)),) * 2]
        return [(left(rows), right(rows)) for left, right in self.measure.factors(factor)]

    def right_factors(self, rows: Sparse, factor: float) -> list[Sparse]:
        return [right for _, right in self.factors(rows, factor)]

    def times_inner(self, left: Sparse) -> Sparse:
        """Return L S."""
        if self._expansion is not None:
            return left
        product = self.inner.times(left) if self._sparse is None else left @ self._sparse
        return stack([product], left.shape[1])

    def probe(self, rows: Sparse, factor: float) -> Probe:
        axis, terms = self.inner.axis, []
        products: list[Product] = []
        for left, right in self.factors(rows, factor):
            terms.append(Term(Operand.held(left, axis), self.inner, Operand.held(right, axis)))
            if isinstance(self.inner, Identity | SparseSimilarity):
                spread = Operand.held(self.times_inner(left).sorted_indices(), axis)
                term = replace(terms[-1], left=spread, inner=Identity(axis.size, axis.step))
                products.append(Direct(term, MemoryFolder()))
            else:
                products.append(Staged(terms[-1], MemoryFolder()))
        diagonals = [product.begin(run_here) for product in products]
        scales = row_scales(terms, diagonals, self.measure, run_here)
        assert scales is not None
        return Probe(products, scales)

    def scales(self, rows: Rows, factor: float) -> Array:
        if self.measure.norm == "l1":
            return self.measure.scales(abs(self.right_factors(rows.read(), factor)[0]).sum(axis=1))
        return self.probe(rows.read(), factor).scales

    def all_scales(self, matrix: BlockMatrix, factor: float) -> Array:
        """Return 1 / the norm of each row."""
        blocks = matrix.blocks(rows_per_task(self.inner))
        tasks = [partial(self.scales, block.rows, factor) for block in blocks]
        return np.concatenate(run_stage(None, tasks, self.task_memory))

    def finish(self, raw: Array, cut: float = -np.inf) -> Array:
        return finish_values(raw, cut, self.measure.power, self.measure.decay)

    @property
    def task_memory(self) -> int:
        inner, n_terms = self.inner, len(self.measure.factors(1))
        held = 4 * (1 + n_terms) * inner.size * rows_per_task(inner)
        sparse = 24 * len(inner.matrix.data) if isinstance(inner, SparseSimilarity) else 0
        outer, entries = Axis.even(inner.step), settings.block_entries()
        return held + sparse + Staged.task_memory(outer, inner.axis, entries)


@dataclass(frozen=True, eq=False)
class Candidates:
    """The rows that a probe is compared with, a block at a time."""

    comparison: Comparison
    blocks: list[Block]
    scales: Array
    factor: float

    @classmethod
    def of(cls, matrix: BlockMatrix, comparison: Comparison) -> "Candidates":
        factor = safe_scale(matrix, comparison.measure.power)
        scales = comparison.all_scales(matrix, factor)
        return cls(comparison, matrix.blocks(8 * settings.block_size()), scales, factor)

    def compare(self, rows: Sparse, factor: float) -> Iterator[tuple[int, Array]]:
        """Yield the rows' similarities to the candidates, as (first candidate, values)."""
        probe = self.comparison.probe(rows, factor)
        for block in self.blocks:
            factors = self.comparison.right_factors(block.rows.read(), self.factor)
            raw = probe.against(factors, self.scales[block.start : block.stop])
            yield block.start, self.comparison.finish(raw)


def _compare_block(rows: Rows, factor: float, candidates: Candidates) -> Array:
    return np.hstack([values for _, values in candidates.compare(rows.read(), factor)])


def cross_similarity(first: BlockMatrix, second: BlockMatrix, comparison: Comparison) -> Array:
    shape = f"{first.shape[0]:,} × {second.shape[0]:,}"
    size = 8 * first.shape[0] * second.shape[0]
    check_result_fits(f"A table of {shape} similarities", size, "compare fewer rows at a time")
    candidates, factor = (
        Candidates.of(second, comparison),
        safe_scale(first, comparison.measure.power),
    )
    blocks = first.blocks(rows_per_task(comparison.inner))
    tasks = [partial(_compare_block, block.rows, factor, candidates) for block in blocks]
    return np.vstack(run_stage("Comparing", tasks, comparison.task_memory))


@stored("on_demand")
@dataclass(frozen=True, eq=False)
class OnDemand(Similarity):
    """A whole R after a run with groups: its tiles are computed when they are read."""

    comparison: Comparison
    matrix: StoredCSR
    factor: float
    scales: ChunkedArray
    cut: float

    def known_scales(self) -> Array:
        return self.scales[:]

    def _probe(self, which: Array) -> Probe:
        rows = ChosenRows(
            StoredRows(self.matrix, 0, self.size),
            which,
            np.append(np.arange(0, self.size, 8 * self.step), self.size),
        )
        block = stack([rows.read()], self.matrix.shape[1])
        return replace(self.comparison.probe(block, self.factor), scales=self.scales[which])

    def _against(self, probe: Probe, start: int, stop: int) -> Array:
        stop = min(stop, self.size)
        factors = self.comparison.right_factors(self.matrix.read(start, stop), self.factor)
        return probe.against(factors, self.scales[start:stop])

    def tile(self, i: int, j: int) -> Array:
        probe = self._probe(np.arange(self.size)[self.axis.items(i)])
        raw = self._against(probe, j * self.step, (j + 1) * self.step)
        tile = np.zeros((self.step, self.step), np.float32)
        tile[: raw.shape[0], : raw.shape[1]] = self.comparison.finish(raw, self.cut)
        if i == j:
            mirror(tile)
            np.fill_diagonal(tile, 1)
        return tile

    def rows(self, which: Array) -> Iterator[tuple[int, Array]]:
        probe, width = self._probe(which), 8 * self.step
        for start in range(0, self.size, width):
            raw = self._against(probe, start, start + width)
            yield start, self.comparison.finish(raw, self.cut)
