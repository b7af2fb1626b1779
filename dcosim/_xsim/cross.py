"""Similarities of any rows to any others, given those of the columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._kernels.product import add_row_products, empty, empty_panel, multiply, pack
from .._kernels.tiles import mirror, scale
from .._matrix.matrix import BlockMatrix
from .._matrix.profile import row_sums
from .._matrix.rows import Block, ChosenRows, Rows, StoredRows, stack
from .._runtime import settings
from .._runtime.plan import check_result_fits
from .._runtime.stage import run_stage
from .._storage.arrays import ChunkedArray
from .._storage.csr import StoredCSR
from .._storage.state import stored
from .._types import Array, Sparse
from .half_step import l2_lengths, scales_of
from .layout import TILES_PER_RANGE, Axis
from .measure import Measure, safe_scale
from .operands import Operand
from .products import task_memory
from .similarity import Identity, Similarity, finish_values


def project(block: Sparse, inner: Similarity) -> Array:
    """S blockᵀ: as high as S, with a column for each row of the block."""
    if isinstance(inner, Identity):
        return np.ascontiguousarray(block.toarray().T)
    axis = inner.axis
    operand, product = Operand.held(block, axis), empty(axis.n_tiles, 1, axis.step, block.shape[0])
    for j, tile in enumerate(product):
        operand.multiply(0, partial(inner.fill, j, axis), tile)
    return product.reshape(-1, block.shape[0])[: axis.size]


def rows_per_task(inner: Similarity) -> int:
    """How many rows can be projected at once."""
    return max(1, min(inner.step, TILES_PER_RANGE * settings.block_size() ** 2 // inner.size), 32)


def projection_memory(inner: Similarity, n_terms: int = 1) -> int:
    held = 4 * (1 + n_terms) * inner.size * rows_per_task(inner)
    return held + task_memory(Axis.even(inner.step), inner.axis, settings.block_entries())


@dataclass(frozen=True, eq=False)
class Probe:
    """Some rows, made ready to be compared with many others."""

    panels: list[Array]
    scales: Array

    def against(self, factors: list[Sparse], scales: Array) -> Array:
        """Normalised products with other rows, given as their factors M."""
        raw = empty(1, len(self.scales), len(scales))
        for count, (panel, factor) in enumerate(zip(self.panels, factors, strict=True)):
            multiply(factor, panel, raw, add=count > 0)
        scale(raw[0], self.scales, scales)
        return raw[0]


@stored("comparison")
@dataclass(frozen=True, eq=False)
class Comparison:
    """Steps 1 to 4 of a half step, on rows that a task holds."""

    measure: Measure
    inner: Similarity

    def right_factors(self, rows: Sparse, factor: float) -> list[Sparse]:
        return [right(rows) for _, right in self.measure.factors(factor)]

    def probe(self, rows: Sparse, factor: float) -> Probe:
        panels, diagonal = [], np.zeros(rows.shape[0])
        for left, right in self.measure.factors(factor):
            block, other = left(rows), right(rows)
            product = project(block, self.inner)
            add_row_products(other.indptr, other.indices, other.data, product[None], 0, diagonal)
            panels.append(empty_panel(*product.shape))
            pack(product, panels[-1], 0)
        lengths = row_sums(abs(block)) if self.measure.norm == "l1" else l2_lengths(diagonal)
        return Probe(panels, scales_of(lengths))

    def scales(self, rows: Rows, factor: float) -> Array:
        if self.measure.norm == "l1":
            return scales_of(row_sums(abs(self.right_factors(rows.read(), factor)[0])))
        return self.probe(rows.read(), factor).scales

    def finish(self, raw: Array, cut: float = -np.inf) -> Array:
        return finish_values(raw, cut, self.measure.power, self.measure.decay)

    @property
    def task_memory(self) -> int:
        return projection_memory(self.inner, len(self.measure.factors(1)))


@dataclass(frozen=True, eq=False)
class Candidates:
    """The rows that a probe is compared with, a block at a time."""

    comparison: Comparison
    blocks: list[Block]
    scales: Array
    factor: float

    @classmethod
    def of(cls, matrix: BlockMatrix, comparison: Comparison) -> "Candidates":
        factor, blocks = (
            safe_scale(matrix, comparison.measure.power),
            matrix.blocks(rows_per_task(comparison.inner)),
        )
        tasks = [partial(comparison.scales, block.rows, factor) for block in blocks]
        scales = np.concatenate(run_stage(None, tasks, comparison.task_memory))
        return cls(comparison, matrix.blocks(8 * settings.block_size()), scales, factor)

    def compare(self, rows: Sparse, factor: float) -> Iterator[tuple[int, Array]]:
        """The rows' similarities to the candidates, as (first candidate, values)."""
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

    def _probe(self, which: Array) -> Probe:
        rows = ChosenRows(
            StoredRows(self.matrix, 0, self.size),
            which,
            np.append(np.arange(0, self.size, 8 * self.step), self.size),
        )
        panels = self.comparison.probe(
            stack([rows.read()], self.matrix.shape[1]), self.factor
        ).panels
        return Probe(panels, self.scales[which])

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
