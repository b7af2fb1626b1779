"""The half step: G = Σ L S Mᵀ, normalised and counted, as a lower triangle or as groups."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._kernels.product import densify, empty, empty_panel, multiply, pack
from .._kernels.tiles import mirror, scale
from .._matrix.profile import row_sums
from .._matrix.steps import reciprocal
from .._runtime.run import Run
from .._runtime.stage import Reduction, run_stage
from .._storage.arrays import ChunkedArray
from .._storage.folders import Folder
from .._types import Array
from .layout import Axis
from .measure import Measure
from .products import Product, Term, begin_product, l1_lengths
from .similarity import Identity, Tiles
from .threshold import Histogram, Place, with_threshold

_NOTHING = Histogram(np.zeros(0, np.int64), np.zeros(0))


def l2_lengths(diagonal: Array) -> Array:
    return np.sqrt(np.maximum(diagonal, 0))


def scales_of(lengths: Array) -> Array:
    return reciprocal(lengths).astype(np.float32)


@dataclass(frozen=True)
class _Output:
    tiles: Tiles
    axis: Axis
    #: Whether a threshold will be wanted.
    is_counted: bool

    def keep(self, tiles: Array, places: list[Place]) -> Histogram:
        for (i, j), tile in zip(places, tiles, strict=True):
            if i == j:
                mirror(tile)
            self.tiles.array.write_chunk((i, j), tile)
        if not self.is_counted:
            return _NOTHING
        return Histogram.of(zip(places, tiles, strict=True), self.axis)


def _finish_run(
    products: Sequence[Product], number: int, places: list[Place], scales: tuple[Array, Array],
    output: _Output,
) -> Histogram:  # fmt: skip
    step = output.axis.step
    tiles = empty(len(places), step, step)
    for count, product in enumerate(products):
        product.add_to(tiles, places[0][0], number, add=count > 0)
    for place, tile in enumerate(tiles):
        scale(tile, scales[0], scales[1][place * step : (place + 1) * step])
    return output.keep(tiles, places)


def _triangle(
    terms: Sequence[Term], norm: str, output: _Output, run: Run, label: str
) -> tuple[list[list[Place]], Histogram]:
    axis = output.axis
    begun = [
        begin_product(t, run.temporary(str(n)), f"{label}, first pass") for n, t in enumerate(terms)
    ]
    products, diagonals = zip(*begun, strict=True)
    scales = scales_of(l1_lengths(terms) if norm == "l1" else l2_lengths(np.sum(diagonals, axis=0)))
    runs, tasks = [], []
    for i, number, wanted in axis.lower_runs():
        runs.append([(i, j) for j in wanted])
        both = scales[axis.items(i)], scales[axis.items(wanted)]
        tasks.append(partial(_finish_run, products, number, runs[-1], both, output))
    memory = max(term.task_memory for term in terms)
    return runs, run_stage(label, [Reduction(tasks, operator.add)], memory)[0]


def _add_within_groups(term: Term, number: int, tiles: Array) -> None:
    """Add L_g S M_gᵀ to each group's tile. L S exists for one panel of this range at a time."""
    left, step = term.left.holding(number), term.left.outer.step
    for k in left.inner.ranges:
        right = (left if term.right is term.left else term.right).block(number, k)
        if isinstance(term.inner, Identity):
            block, panel = left.block(number, k), empty_panel(right.shape[1], step)
            for g in range(len(tiles)):
                densify(
                    block.indptr[g * step : (g + 1) * step + 1], block.indices, block.data, panel
                )
                multiply(right, panel, tiles[g : g + 1], True, g * step)
            continue
        products = empty(len(tiles), left.inner.step, step)
        for place, j in enumerate(left.inner.tiles(k)):
            left.multiply(number, partial(term.inner.fill, j, left.inner), products)
            columns = right[:, place * left.inner.step : (place + 1) * left.inner.step]
            panel = empty_panel(columns.shape[1], step)
            for g, product in enumerate(products):
                pack(product, panel, 0)
                multiply(columns, panel, tiles[g : g + 1], True, g * step)


def _finish_groups(
    terms: Sequence[Term], norm: str, number: int, output: _Output
) -> tuple[Histogram, Array]:
    left = terms[0].left
    groups = left.outer.tiles(number)
    tiles = empty(len(groups), left.outer.step, left.outer.step)
    tiles[:] = 0
    for term in terms:
        _add_within_groups(term, number, tiles)
    if norm == "l1":
        lengths = np.sum([row_sums(abs(left.block(number, k))) for k in left.inner.ranges], axis=0)
    else:
        lengths = l2_lengths(tiles.diagonal(axis1=1, axis2=2).astype(np.float64))
    scales = scales_of(lengths).reshape(len(groups), -1)
    for tile, own in zip(tiles, scales, strict=True):
        scale(tile, own, own)
    return output.keep(tiles, [(g, g) for g in groups]), scales.reshape(-1)


def _joined(
    above: tuple[Histogram, Array], below: tuple[Histogram, Array]
) -> tuple[Histogram, Array]:
    return above[0] + below[0], np.append(above[1], below[1])


def _groups(
    terms: Sequence[Term], norm: str, output: _Output, label: str
) -> tuple[list[list[Place]], Histogram]:
    axis = terms[0].left.outer
    tasks = [partial(_finish_groups, terms, norm, number, output) for number in axis.ranges]
    memory = terms[0].task_memory
    [(histogram, scales)] = run_stage(label, [Reduction(tasks, _joined)], memory)
    ChunkedArray.of(output.tiles.folder / "scales", scales)
    return [[(g, g) for g in axis.tiles(number)] for number in axis.ranges], histogram


def group_scales(tiles: Tiles) -> Array:
    """1 / N for each place in the groups."""
    return ChunkedArray.open(tiles.folder / "scales")[:]


def half_step(
    terms: Sequence[Term], measure: Measure, folder: Folder, run: Run, label: str
) -> Tiles:
    """Write the similarities of the terms' rows to `folder`. `run` is for this step alone."""
    axis = terms[0].left.outer

    def compute() -> Tiles:
        tiles = Tiles(
            axis.size, axis.step, folder, measure.power, measure.decay, members=axis.members
        )
        tiles.create()
        output = _Output(tiles, axis, is_counted=measure.prune > 0)
        if tiles.is_grouped:
            runs, histogram = _groups(terms, measure.norm, output, label)
        else:
            runs, histogram = _triangle(terms, measure.norm, output, run.temporary("terms"), label)
        return with_threshold(tiles, axis, runs, histogram, measure) if measure.prune else tiles

    tiles = run.once("tiles", compute)
    (run.work / "terms").remove()
    return tiles
