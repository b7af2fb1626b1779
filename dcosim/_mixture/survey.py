"""A sample with its points and their neighbour graph: what every choice of clusters is made on."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._kernels.product import empty
from .._kernels.rows import add_neighbours
from .._matrix.matrix import BlockMatrix
from .._matrix.rows import Rows
from .._matrix.sample import random_rows
from .._matrix.steps import with_values
from .._neighbors.exact import nearest_points
from .._neighbors.graph import is_approximate, nearest_graph
from .._neighbors.products import Products
from .._runtime.run import Run, discard
from .._runtime.stage import run_stage
from .._storage.folders import Folder
from .._storage.scratch import read_block, write_block
from .._types import Array, Sparse
from .space import TERM_VIEWS, VECTOR_DIMENSIONS, Relate, Space, learn_space, terms_in
from .sums import Sums, count_copies, is_much_copied

SAMPLE_ROWS = 32_768
#: Bounds on the sample's non-zero counts, and on the numbers in its vectors.
_SAMPLE_ENTRIES, _VECTOR_ENTRIES = 2**22, 2**24
#: The sample passes those bounds rather than have fewer rows than this, or than so many a cluster.
_FEWEST_ROWS, _ROWS_PER_CLUSTER = 2_000, 30
_NEIGHBOURS = 15


def sample_size(rows: BlockMatrix, n_terms: int, n_clusters: int) -> tuple[int, int]:
    """Return the sample's number of rows, and about its number of non-zeros."""
    filled = max(1, rows.profile.n_filled_rows)
    length, width = max(1.0, rows.profile.df[:n_terms].sum() / filled), rows.shape[1] - n_terms
    affordable = min(SAMPLE_ROWS, int(_SAMPLE_ENTRIES / length), _VECTOR_ENTRIES // max(width, 1))
    count = min(filled, max(affordable, _FEWEST_ROWS, _ROWS_PER_CLUSTER * n_clusters))
    return count, int(count * (length + width))


def survey_memory(
    n_rows: int, n_entries: int, width: int, vector_width: int, n_centres: int
) -> int:
    """Return what a task needs to cluster the sample and judge the result."""
    dimensions = len(TERM_VIEWS) * width + min(vector_width, VECTOR_DIMENSIONS)
    return 32 * n_entries + 28 * n_rows * dimensions + 24 * n_centres**2 + 2**23


@dataclass(frozen=True)
class Survey:
    rows: Rows
    n_terms: int
    n_entries: int
    space: Space
    folder: Folder

    @property
    def n_rows(self) -> int:
        return self.rows.shape[0]

    def terms(self) -> Sparse:
        return terms_in(self.rows, self.n_terms)

    def graph(self) -> Sparse:
        """Return rows × rows: the cosines of each row's nearest."""
        return read_block(self.folder, "graph")

    def memory(self, n_centres: int) -> int:
        widths = self.space.width, self.space.vector_width
        return survey_memory(self.n_rows, self.n_entries, *widths, n_centres)


def _by_neighbourhood(graph: Sparse) -> Array:
    """Return the rows in an order in which a row's neighbours are mostly still in the cache."""
    lowest = np.arange(graph.shape[0])
    rows = lowest.repeat(np.diff(graph.indptr))
    for _ in range(2):
        np.minimum.at(lowest, rows, lowest[graph.indices])
    return np.argsort(lowest)


def smoothed(points: Array, graph: Sparse, rounds: int) -> Array:
    """Return unit points that were averaged with their neighbours so many times."""
    order = _by_neighbourhood(graph) if rounds else None
    for _ in range(rounds):
        before, points = np.ascontiguousarray(points), empty(*points.shape)
        add_neighbours((graph.indptr, graph.indices, graph.data), order, before, points)
        del before  # so that the next round can have its memory
    return points


def _keep_graph(nearest: Rows, folder: Folder) -> None:
    graph = nearest.read_single()
    write_block(folder, "graph", with_values(graph, np.maximum(graph.data, 0)))


def keep_rows(rows: BlockMatrix, chosen: Array, run: Run) -> BlockMatrix:
    """Return the rows with these rising numbers, worked out and kept in the run's folder."""
    return rows.kept(chosen, run.work / "sample")


@dataclass(frozen=True, eq=False)
class DistinctRows:
    """Distinct rows, drawn at random. Copies would pass for evidence."""

    rows: BlockMatrix
    #: Their rising numbers in the corpus.
    numbers: Array
    #: Those of the rows that a large share of the corpus copies, with their copies in the corpus.
    copied: Sums
    #: About how many rows of the corpus they stand for, without copies.
    stands_for: int


def _distinct(rows: Rows, n_terms: int, scale: float) -> tuple[Array, Sums]:
    block = rows.read_single()
    counts = count_copies(block)
    common = np.flatnonzero(is_much_copied(counts))
    copied = Sums.of(block[common], n_terms, np.arange(len(common)))
    return np.flatnonzero(counts), copied.times(scale * counts[common])


def draw_sample(rows: BlockMatrix, n_terms: int, count: int, run: Run) -> DistinctRows:
    """Draw so many of the rows that have entries, and keep the first of each set of copies."""
    numbers = random_rows(rows, count, run)
    drawn = keep_rows(rows, numbers, run)
    scale = rows.profile.n_filled_rows / count
    task = partial(_distinct, drawn.whole(), n_terms, scale)
    [(firsts, copied)] = run_stage(None, [task], 24 * drawn.nnz)
    if len(firsts) < count:
        drawn = keep_rows(drawn, firsts, run.temporary("distinct"))
    return DistinctRows(drawn, numbers[firsts], copied, round(scale * len(firsts)))


def take_survey(
    sample: BlockMatrix, n_terms: int, relate: Relate | None, width: int, run: Run
) -> Survey:
    """Embed the sample, with `width` dimensions a view, and find each row's neighbours.

    Without `relate`, χ-Sim's view is left out.
    """
    space = learn_space(sample, n_terms, relate, width, run)

    def link() -> None:
        # In a small sample, the usual number of neighbours would reach across clusters.
        count = min(_NEIGHBOURS, max(1, round(0.6 * sample.shape[0] ** 0.5)))
        # By their terms, rows on one subject in two languages would never be neighbours.
        read = space.vector_points if space.vector_width else space.points
        if is_approximate("auto", space.n_rows):
            products = Products(BlockMatrix.of_vectors(read()))
            nearest = nearest_graph(products, count, run.work / "search")
        else:
            shape = space.n_rows, space.vector_width or len(space.views) * width
            nearest = nearest_points(read, shape, count, run.work / "search")
        run_stage(None, [partial(_keep_graph, nearest.whole(), run.work)])

    run.once("graph", link)
    discard(run.work / "search")
    return Survey(sample.whole(), n_terms, sample.nnz, space, run.work)
