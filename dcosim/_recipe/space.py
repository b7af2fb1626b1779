"""Views of a sample's rows: embeddings through χ-Sim's terms, by rare terms, and by vectors."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.linalg

from .._embedding.eigen import leading_of_matrix
from .._embedding.projection import learn_projection, projection_memory, unit_rows
from .._kernels.product import panel_of, times
from .._matrix.matrix import BlockMatrix
from .._matrix.rows import Rows, stack
from .._matrix.steps import ColumnMap, reciprocal, unit_sum_rows, with_values
from .._matrix.sweep import apply_narrow
from .._runtime.plan import check_result_fits
from .._runtime.run import Run
from .._runtime.stage import run_stage
from .._storage.folders import Folder
from .._storage.state import stored
from .._types import Array, Sparse
from .._xsim.costs import OTHER
from .._xsim.embed import smoother, smoother_memory
from .._xsim.iterate import Contribution, iterate, terms_of
from .._xsim.learn import Settings
from .._xsim.operands import COLUMNS, ROWS, prepare_operands
from .._xsim.similarity import Similarity

TERM_VIEWS = ("rarity", "xsim")
#: χ-Sim relates the columns that most rows use.
XSIM_COLUMNS = 5_000
#: Vectors are reduced to this many principal components.
VECTOR_DIMENSIONS = 128
#: Axes are scaled by this power of their eigenvalues.
_POWER = 0.25
#: The share of a typical column total that is added to each, so that rare ones do not dominate.
_REGULARISER = 0.1
_DEPTH = 3
#: The length of a point's terms, beside a vector of length 1.
_TERM_WEIGHT = 0.5


def joined(terms: list[Array], vectors: Array | None) -> Array:
    """Return unit points, in which each view of the terms weighs alike."""
    points = unit_rows(np.hstack([unit_rows(view) for view in terms]))
    if vectors is None:
        return points
    return unit_rows(np.hstack([np.float32(_TERM_WEIGHT) * points, unit_rows(vectors)]))


def _join_products(n_views: int, width: int, _block: Sparse, products: Array) -> Array:
    terms, vectors = np.hsplit(products.T, [n_views * width])
    return joined(np.hsplit(terms, n_views), vectors if vectors.shape[1] else None)


@stored("joined_axes")
@dataclass(frozen=True, eq=False)
class JoinedAxes:
    """What places any row in the sample's space."""

    #: Views × dimensions × terms.
    axes: Array
    #: Dimensions × the vectors' width.
    vector_axes: Array | None = None

    def width(self, dimensions: int) -> int:
        """Return the width of `transform`'s points."""
        of_vectors = 0 if self.vector_axes is None else len(self.vector_axes)
        return len(self.axes) * min(dimensions, self.axes.shape[1]) + of_vectors

    def transform(self, rows: BlockMatrix, dimensions: int) -> Array:
        """Return the rows' points, with at most so many dimensions for each view of the terms."""
        size = 8 * rows.shape[0] * self.width(dimensions)
        check_result_fits("The embedding", size, "transform fewer rows at a time (select_rows)")
        axes = self.axes[:, :dimensions]
        wide = np.vstack(list(axes))
        if self.vector_axes is not None:
            wide = scipy.linalg.block_diag(wide, self.vector_axes)
        finish = partial(_join_products, *axes.shape[:2])
        return np.vstack(apply_narrow(rows, np.ascontiguousarray(wide), finish))


@dataclass(frozen=True)
class Space:
    """A folder with the sample's points in each view, and the axes that place any row."""

    folder: Folder
    n_terms: int
    #: The dimensions of each view of the terms, and of the vectors' view; 0 with no vectors.
    width: int
    vector_width: int

    def _read(self, name: str, shape: tuple[int, int]) -> Array:
        return self.folder.read(name).view(np.float32).reshape(shape)

    def points(self, dimensions: int | None = None, views: tuple[str, ...] = TERM_VIEWS) -> Array:
        """Return the sample's points in these views of the terms, joined with the vectors."""
        terms = [self._read(f"{view}-points", (-1, self.width))[:, :dimensions] for view in views]
        return joined(terms, self.vector_points() if self.vector_width else None)

    def vector_points(self) -> Array:
        return unit_rows(self._read("vectors-points", (-1, self.vector_width)))

    def axes(self) -> JoinedAxes:
        terms = np.array([self._read(f"{view}-axes", (self.width, -1)) for view in TERM_VIEWS])
        if not self.vector_width:
            return JoinedAxes(terms)
        return JoinedAxes(terms, self._read("vectors-axes", (self.vector_width, -1)))


def terms_in(rows: Rows, n_terms: int) -> Sparse:
    block = rows.read_single()
    return block if block.shape[1] == n_terms else stack([block[:, :n_terms]], n_terms)


def _write_view(space: Space, view: str, terms: Sparse, axes: Array) -> None:
    """Write the points, and axes that are scaled to give them a mean square length of 1."""
    points = np.ascontiguousarray(times(terms, panel_of(axes), len(axes)).T)
    scale = np.float32(reciprocal(np.sqrt(np.square(points, dtype=float).sum() / len(points))))
    space.folder.write(f"{view}-points", points * scale)
    space.folder.write(f"{view}-axes", axes * scale)


def _axes_of(matrix: Sparse, width: int, key: int, inner: Similarity | None = None) -> Array:
    random, smooth = np.random.default_rng(key), None if inner is None else smoother(inner)
    return learn_projection(matrix, width, random, smooth, _POWER, centred=False, depth=_DEPTH).axes


def _embed_by_rarity(rows: Rows, space: Space, key: int) -> None:
    """Embed all the terms, each divided by the root of its total."""
    terms = terms_in(rows, space.n_terms)
    totals = np.bincount(terms.indices, terms.data, space.n_terms)
    typical = totals @ np.bincount(terms.indices, minlength=len(totals)) / max(terms.nnz, 1)
    scales = reciprocal(np.sqrt(totals + _REGULARISER * typical)).astype(np.float32)
    axes = _axes_of(with_values(terms, terms.data * scales.take(terms.indices)), space.width, key)
    _write_view(space, "rarity", terms, axes * scales)


def _embed_by_xsim(
    rows: Rows, space: Space, key: int, inner: Similarity, choice: ColumnMap
) -> None:
    terms, targets = terms_in(rows, space.n_terms), choice.targets[: space.n_terms]
    axes = _axes_of(unit_sum_rows(choice(terms)), space.width, key, inner)
    _write_view(space, "xsim", terms, axes.take(targets, axis=1) * (targets >= 0))


def _embed_vectors(rows: Rows, space: Space) -> None:
    vectors = rows.read_single()[:, space.n_terms :].toarray()
    found = leading_of_matrix((vectors.T @ vectors).astype(np.float64), space.vector_width)[1]
    axes = np.pad(found, ((0, space.vector_width - len(found)), (0, 0)))
    space.folder.write("vectors-points", vectors @ axes.T)
    space.folder.write("vectors-axes", axes)


def _frequent_terms(sample: BlockMatrix, n_terms: int) -> ColumnMap:
    df = sample.profile.df[:n_terms]
    chosen = np.argsort(-df, kind="stable")[: np.clip(np.count_nonzero(df), 1, XSIM_COLUMNS)]
    return ColumnMap.keeping(np.sort(chosen), sample.shape[1])


def _column_similarity(matrix: BlockMatrix, settings: Settings, run: Run) -> Similarity:
    """Return C(n_iter - 1), which is all that the embedding needs."""
    wanted, sides = (settings.n_iter - 1, COLUMNS), [COLUMNS, ROWS][: max(settings.n_iter - 1, 1)]
    blocks = run.temporary("blocks")
    pairs = prepare_operands(matrix, settings.measure, blocks, sides, settings.group_size).pairs
    updates = [Contribution(side, terms_of(pairs[side], OTHER[side])) for side in sides]
    return iterate(updates, settings.measure, {wanted}, run).similarities[wanted]


def embedding_memory(n_rows: int, n_entries: int, n_terms: int, width: int) -> int:
    memory = projection_memory(n_rows, n_entries, n_terms, width, _DEPTH)
    return memory + smoother_memory(min(n_terms, XSIM_COLUMNS))


def learn_space(
    sample: BlockMatrix, n_terms: int, settings: Settings, width: int, run: Run
) -> Space:
    vector_width = min(sample.shape[1] - n_terms, VECTOR_DIMENSIONS)
    space = Space(run.work / "views", n_terms, width, vector_width)

    def embed() -> None:
        rows, choice = sample.whole(), _frequent_terms(sample, n_terms)
        frequent = sample.through(choice).cached(run.work / "frequent")
        inner = _column_similarity(frequent, settings, run.temporary("similarity"))
        tasks = [
            partial(_embed_by_rarity, rows, space, run.key("rarity")),
            partial(_embed_by_xsim, rows, space, run.key("xsim"), inner, choice),
            *([partial(_embed_vectors, rows, space)] if vector_width else []),
        ]
        memory = embedding_memory(sample.shape[0], sample.nnz, n_terms, width)
        run_stage("Embedding", tasks, memory)

    run.once("space", embed)
    for name in ("frequent", "similarity"):
        (run.work / name).remove()
    return space
