"""The half step: compute G = Σ L S Mᵀ, normalise it, and store a triangle, groups or top k."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._kernels.product import empty
from .._kernels.tiles import mirror, scale
from .._runtime.run import Run
from .._runtime.stage import Reduction, run_stage
from .._storage.arrays import ChunkedArray
from .._storage.folders import Folder
from .._types import Array, Sparse
from .measure import Measure
from .products import Product, Runner, Term
from .similarity import Similarity, Tiles, packed_if_smaller
from .sparse_step import keep_top_k
from .threshold import (
    NOTHING_COUNTED,
    BinCounter,
    Histogram,
    Place,
    count_tiles_within,
    find_threshold,
)

#: The reciprocal norms of a band's rows, and of its columns.
Scales = tuple[Array, Array]


def _absolute(left: Sparse, _right: Sparse) -> Sparse:
    return abs(left)


def row_scales(
    terms: Sequence[Term], diagonals: Sequence[Array | None], measure: Measure, run: Runner
) -> Array | None:
    """Return 1 / each row's norm; or None if that needs a diagonal that only the tiles have."""
    if measure.norm == "l1":
        return measure.scales(np.sum([term.row_sums(_absolute, run) for term in terms], axis=0))
    known = [diagonal for diagonal in diagonals if diagonal is not None]
    return measure.scales(np.sum(known, axis=0)) if known else None


def summed_tiles(
    products: Sequence[Product], i: int, number: int, shape: tuple[int, int, int]
) -> Array:
    """Return a band of tiles of G, before it is normalised."""
    tiles = empty(*shape)
    for count, product in enumerate(products):
        product.add_to(tiles, i, number, add=count > 0)
    return tiles


@dataclass(frozen=True)
class _Band:
    """The tiles that one task of the second pass computes, all in one range of columns."""

    number: int
    places: list[Place]
    #: For each tile; None where they come from its own diagonal.
    scales: list[Scales] | None


def _bands(term: Term, scales: Array | None) -> list[_Band]:
    axis = term.left.outer
    if axis.members:
        found = [(number, [(g, g) for g in axis.tiles(number)]) for number in axis.ranges]
    else:
        found = [(number, [(i, j) for j in wanted]) for i, number, wanted in axis.lower_bands()]
    if scales is None:
        return [_Band(number, places, None) for number, places in found]
    parts = [scales[axis.items(i)] for i in range(axis.n_tiles)]
    return [_Band(n, places, [(parts[i], parts[j]) for i, j in places]) for n, places in found]


def _finish_band(
    products: Sequence[Product], band: _Band, measure: Measure, output: Tiles
) -> tuple[Histogram, list[Array]]:
    """Store a band, and return its histogram with any scales that it had to find."""
    axis, found = products[0].term.left.outer, []
    shape = len(band.places), axis.step, axis.step
    tiles = summed_tiles(products, band.places[0][0], band.number, shape)
    if band.scales is None:
        found = [measure.scales(tile.diagonal().astype(np.float64)) for tile in tiles]
    scales = band.scales or [(own, own) for own in found]
    counter = BinCounter() if measure.prune else None
    # Tile by tile, so that each stays in cache while it is scaled and counted.
    for (i, j), tile, both in zip(band.places, tiles, scales, strict=True):
        scale(tile, *both)
        if i == j:
            mirror(tile)
        output.array.write_chunk((i, j), tile)
        if counter is not None:
            counter.add((tile, axis.height(i), i == j))
    return counter.histogram() if counter else NOTHING_COUNTED, found


def _joined(
    above: tuple[Histogram, list[Array]], below: tuple[Histogram, list[Array]]
) -> tuple[Histogram, list[Array]]:
    return above[0] + below[0], above[1] + below[1]


def _keep_tiles(
    terms: Sequence[Term], measure: Measure, folder: Folder, run: Run, label: str
) -> Tiles:
    axis, memory = terms[0].left.outer, max(term.task_memory for term in terms)
    tiles = Tiles(axis.size, axis.step, folder, measure.power, measure.decay, members=axis.members)
    tiles.create()
    products, diagonals = [], []
    for number, term in enumerate(terms):
        part = run.temporary(str(number))
        products.append(term.kind(term, part.work / "product"))
        first_pass = partial(run_stage, f"{label}, first pass", task_memory=memory)
        diagonals.append(part.once("product", partial(products[-1].begin, first_pass)))
    scales = row_scales(terms, diagonals, measure, partial(run_stage, None, task_memory=memory))
    bands = _bands(terms[0], scales)
    tasks = [partial(_finish_band, products, band, measure, tiles) for band in bands]
    [(histogram, found)] = run_stage(label, [Reduction(tasks, _joined)], memory)
    ChunkedArray.of(folder / "scales", np.concatenate(found) if scales is None else scales)
    if not measure.prune:
        return tiles
    within = partial(count_tiles_within, tiles, axis, [band.places for band in bands])
    threshold, cut = find_threshold(histogram, axis.members or axis.size, measure, within)
    return replace(tiles, threshold=threshold, cut=cut)


def half_step(
    terms: Sequence[Term], measure: Measure, folder: Folder, run: Run, label: str,
    is_result: bool, is_last: bool,
) -> Similarity:  # fmt: skip
    """Write the similarities of the terms' rows to `folder`. `run` is for this step alone."""
    keep = _keep_tiles if measure.top_k is None else partial(keep_top_k, is_last=is_last)
    found = run.once("tiles", partial(keep, terms, measure, folder, run.temporary("terms"), label))
    (run.work / "terms").remove()
    return packed_if_smaller(found, measure, run) if is_result else found
