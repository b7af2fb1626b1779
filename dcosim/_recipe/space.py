"""Two views of a sample's rows: an embedding through χ-Sim's terms, and one by rare terms."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._embedding.projection import Projection, learn_projection, projection_memory, unit_rows
from .._matrix.matrix import BlockMatrix
from .._matrix.rows import Rows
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

#: χ-Sim relates the columns that most rows use.
XSIM_COLUMNS = 5_000
#: Axes are scaled by this power of their eigenvalues.
_POWER = 0.25
#: The share of a typical column total that is added to each, so that rare ones do not dominate.
_REGULARISER = 0.1
_DEPTH = 3


def _join_products(n_parts: int, _block: Sparse, products: Array) -> Array:
    """Unit rows, in which each embedding weighs alike."""
    return unit_rows(np.hstack([unit_rows(part) for part in np.hsplit(products.T, n_parts)]))


@stored("joined_axes")
@dataclass(frozen=True, eq=False)
class JoinedAxes:
    #: Embeddings × dimensions × columns.
    axes: Array

    def transform(self, matrix: BlockMatrix) -> Array:
        wide = self.axes.reshape(-1, matrix.shape[1])
        size = 8 * matrix.shape[0] * len(wide)
        check_result_fits("The embedding", size, "transform fewer rows at a time (select_rows)")
        return np.vstack(apply_narrow(matrix, wide, partial(_join_products, len(self.axes))))


@dataclass(frozen=True)
class Space:
    """For each embedding, a folder with the sample's points and the axes that place any row."""

    folders: list[Folder]
    width: int

    def points(self, view: int) -> Array:
        return self.folders[view].read("points").view(np.float32).reshape(-1, self.width)

    def axes(self, dimensions: int) -> JoinedAxes:
        parts = [f.read("axes").view(np.float32).reshape(self.width, -1) for f in self.folders]
        return JoinedAxes(np.array([part[:dimensions] for part in parts]))


def _learn(matrix: Sparse, width: int, key: int, inner: Similarity | None = None) -> Projection:
    random, smooth = np.random.default_rng(key), None if inner is None else smoother(inner)
    return learn_projection(matrix, width, random, smooth, _POWER, centred=False, depth=_DEPTH)


def rarity_projection(matrix: Sparse, width: int, key: int) -> Projection:
    """From all the columns, each divided by the root of its total."""
    totals = np.bincount(matrix.indices, matrix.data, matrix.shape[1])
    typical = totals @ np.bincount(matrix.indices, minlength=len(totals)) / max(matrix.nnz, 1)
    scales = reciprocal(np.sqrt(totals + _REGULARISER * typical)).astype(np.float32)
    projection = _learn(with_values(matrix, matrix.data * scales.take(matrix.indices)), width, key)
    return Projection(projection.axes * scales, projection.offset)


def _embed_by_rarity(rows: Rows, width: int, key: int, folder: Folder) -> None:
    matrix = rows.read_single()
    projection = rarity_projection(matrix, width, key)
    folder.write("points", projection.points(matrix))
    folder.write("axes", projection.axes)


def _embed_by_xsim(
    rows: Rows, inner: Similarity, choice: ColumnMap, width: int, key: int, folder: Folder
) -> None:
    matrix = unit_sum_rows(rows.read_single())
    projection = _learn(matrix, width, key, inner)
    folder.write("points", projection.points(matrix))
    folder.write("axes", projection.axes[:, choice.targets] * (choice.targets >= 0))


def frequent_columns(matrix: BlockMatrix) -> ColumnMap:
    df = matrix.profile.df
    chosen = np.argsort(-df, kind="stable")[: min(XSIM_COLUMNS, np.count_nonzero(df))]
    return ColumnMap.keeping(np.sort(chosen), len(df))


def _column_similarity(matrix: BlockMatrix, settings: Settings, run: Run) -> Similarity:
    """C(n_iter - 1), which is all that the embedding needs."""
    wanted, sides = (settings.n_iter - 1, COLUMNS), [COLUMNS, ROWS][: max(settings.n_iter - 1, 1)]
    blocks = run.temporary("blocks")
    pairs = prepare_operands(matrix, settings.measure, blocks, sides, settings.group_size).pairs
    contributions = [Contribution(side, terms_of(pairs[side], OTHER[side])) for side in sides]
    return iterate(contributions, settings.measure, {wanted}, run).similarities[wanted]


def embedding_memory(n_rows: int, n_entries: int, n_columns: int, width: int) -> int:
    memory = projection_memory(n_rows, n_entries, n_columns, width, _DEPTH)
    return memory + smoother_memory(min(n_columns, XSIM_COLUMNS))


def learn_space(
    sample: BlockMatrix, choice: ColumnMap, settings: Settings, width: int, run: Run
) -> Space:
    space = Space([run.work / "rarity", run.work / "xsim"], width)

    def embed() -> None:
        frequent = sample.through(choice).cached(run.work / "frequent")
        inner = _column_similarity(frequent, settings, run.temporary("similarity"))
        tasks = [
            partial(_embed_by_rarity, sample.whole(), width, run.key("rarity"), space.folders[0]),
            partial(
                _embed_by_xsim,
                frequent.whole(),
                inner,
                choice,
                width,
                run.key("xsim"),
                space.folders[1],
            ),
        ]
        entries = int(sample.length_bounds.sum())
        run_stage(
            "Embedding", tasks, embedding_memory(sample.shape[0], entries, sample.shape[1], width)
        )

    run.once("space", embed)
    (run.work / "similarity").remove()
    return space
