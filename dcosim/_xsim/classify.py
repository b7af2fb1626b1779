"""χ-Sim for classification: class columns, damping between classes, and the two rules."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from .._matrix.matrix import BlockMatrix
from .._matrix.rows import Rows
from .._matrix.selection import sum_by_class
from .._matrix.steps import ColumnMap, unit_sum_rows
from .._matrix.sweep import apply_narrow
from .._runtime.plan import Step
from .._runtime.run import Run
from .._runtime.stage import run_stage
from .._storage.arrays import ChunkedArray
from .._storage.csr import StoredCSR
from .._types import Array, Sparse
from .costs import Extent, Workload
from .cross import Candidates, Comparison, rows_per_task
from .embed import smoother, smoother_memory
from .iterate import Contribution, iterate, terms_of
from .layout import Axis
from .learn import Settings
from .measure import Measure, safe_scale
from .neighbors import best_of
from .operands import COLUMNS, ROWS, prepare_operands
from .similarity import Damped, Similarity

#: What to make of one block's rows × classes scores.
Finish = Callable[[Array], Any]

_MANY_CLASSES = 50
#: A new row x scores x C yᵀ / (|x|₁ |y|₁) against y, whatever the settings that gave C.
_SCORING = Measure("l1", 1.0, 0.0)


def _with_class_columns(n_classes: int, weight: float, block: Sparse, classes: Array) -> Sparse:
    arrays = (np.full(len(classes), weight, block.dtype), classes, np.arange(len(classes) + 1))
    extra = scipy.sparse.csr_array(arrays, shape=(len(classes), n_classes))
    extra.eliminate_zeros()
    return scipy.sparse.hstack([block, extra], format="csr")


@dataclass(frozen=True, eq=False)
class Training:
    matrix: BlockMatrix
    classes: Array
    n_classes: int
    settings: Settings
    class_column_weight: float
    between_class_weight: float

    @property
    def _extended(self) -> BlockMatrix:
        change = partial(_with_class_columns, self.n_classes, self.class_column_weight)
        view = self.matrix.changed(change, self.matrix.shape[1] + self.n_classes, self.classes)
        return replace(view, bounds=view.bounds.plus(1))

    @property
    def _classes_are_apart(self) -> bool:
        """Return whether pairs between classes can be skipped. Pruning's quantile needs them."""
        if self.between_class_weight or self.settings.measure.prune:
            return False
        # Each class costs a pass over C. With very many small ones, all of R costs less.
        n_rows, n_columns = self.matrix.shape
        is_dearer = self.n_classes > _MANY_CLASSES and self.n_classes * n_columns**2 > 4 * n_rows**2
        return not is_dearer or self.settings.group_size is not None

    def steps(self) -> list[Step]:
        shares = np.bincount(self.classes) / len(self.classes)
        share = float(np.square(shares).sum()) if self._classes_are_apart else 1.0
        measure, wanted = self.settings.measure, {(self.settings.n_iter, COLUMNS)}
        extent, size = Extent.of(self._extended, measure), self.settings.group_size
        steps = Workload(extent, measure, wanted, size, {}, share, ["group_size"]).steps()
        if not self._classes_are_apart:
            return steps
        # Each class that is dealt into groups leaves a triangle of its own between the passes.
        n_grouped = int((np.bincount(self.classes) > (size or np.inf)).sum())
        more = n_grouped * Axis.even(extent.n_columns).matrix_bytes
        return [replace(s, tasks=s.tasks * self.n_classes, stored=s.stored + more) for s in steps]

    def _class_by_class(self, run: Run) -> list[Contribution]:
        matrix, contributions, column_terms = self._extended, [], []
        scale = safe_scale(matrix, self.settings.measure.power)
        for number in range(self.n_classes):
            kind, members = f"class {number}", matrix.take(np.flatnonzero(self.classes == number))
            pairs = prepare_operands(
                members,
                self.settings.measure,
                run.temporary(f"blocks-{number}"),
                group_size=self.settings.group_size,
                scale=scale,
            ).pairs
            contributions.append(Contribution(kind, terms_of(pairs[ROWS], COLUMNS)))
            column_terms += terms_of(pairs[COLUMNS], kind)
        return [Contribution(COLUMNS, column_terms), *contributions]

    def _damped(self, run: Run) -> list[Contribution]:
        settings, blocks = self.settings, run.temporary("blocks")
        operands = prepare_operands(
            self._extended, settings.measure, blocks, group_size=settings.group_size
        )
        placed = np.full(operands.rows.n_tiles * operands.rows.step, -1, np.int32)
        placed[slice(len(self.classes)) if operands.places is None else operands.places] = (
            self.classes
        )
        classes = ChunkedArray.of(run.work / "classes", placed)

        def damp(whole: Similarity) -> Similarity:
            return Damped(whole.size, whole.step, whole, classes, self.between_class_weight)

        return [
            Contribution(COLUMNS, terms_of(operands.pairs[COLUMNS], ROWS)),
            Contribution(ROWS, terms_of(operands.pairs[ROWS], COLUMNS), after=damp),
        ]

    def column_similarity(self, run: Run) -> Similarity:
        """Return the last C, with the class columns at its end."""
        contributions = self._class_by_class(run) if self._classes_are_apart else self._damped(run)
        last = (self.settings.n_iter, COLUMNS)
        return iterate(contributions, self.settings.measure, {last}, run).similarities[last]

    def class_profiles(self, similarity: Similarity) -> Array:
        """Return C yᵀ / |y|₁ for the sum y of each class's rows, which scoring needs."""
        sums = unit_sum_rows(sum_by_class(self.matrix, self.classes, self.n_classes))
        memory = smoother_memory(similarity.size) + 16 * self.n_classes * similarity.size
        return run_stage(None, [partial(_smoothed, sums, similarity)], memory)[0]


def _smoothed(sums: Sparse, similarity: Similarity) -> Array:
    padded = np.zeros((sums.shape[0], similarity.size), np.float32)
    padded[:, : sums.shape[1]] = sums.toarray()
    smooth = smoother(similarity) or np.asarray
    return np.ascontiguousarray(smooth(padded)[:, : sums.shape[1]])


def _finish_products(finish: Finish, _block: Sparse, products: Array) -> Any:
    return finish(products.T)


def class_scores(matrix: BlockMatrix, profiles: Array, finish: Finish) -> list[Any]:
    return apply_narrow(matrix.changed(unit_sum_rows), profiles, partial(_finish_products, finish))


def _vote(
    rows: Rows, factor: float, candidates: Candidates, classes: Array, count: int, finish: Finish
) -> Any:
    nobody = np.full(rows.shape[0], -1)
    places, scores = best_of(candidates.compare(rows.read(), factor), nobody, count, -np.inf)
    votes = np.zeros((len(places), classes.max() + 1), np.float32)
    np.add.at(votes, (np.arange(len(places))[:, None], classes[places]), scores)
    return finish(votes)


def neighbor_votes(
    matrix: BlockMatrix, training: StoredCSR, classes: Array, similarity: Similarity, count: int,
    finish: Finish,
) -> list[Any]:  # fmt: skip
    """Sum, for each row and class, that class's scores among the nearest training rows."""
    widen = ColumnMap(np.arange(matrix.shape[1], dtype=np.int32), similarity.size)
    comparison = Comparison(_SCORING, similarity)
    candidates = Candidates.of(BlockMatrix.stored(training).through(widen), comparison)
    factor, count = safe_scale(matrix, _SCORING.power), min(int(count), len(classes))
    tasks = [
        partial(_vote, block.rows, factor, candidates, classes, count, finish)
        for block in matrix.through(widen).blocks(rows_per_task(similarity))
    ]
    return run_stage("Finding neighbours", tasks, comparison.task_memory)


def best_class(fallback: int, scores: Array) -> tuple[Array, Array]:
    """Return each row's class and its score. A row that scores 0 for all gets the fallback."""
    return np.where(scores.any(axis=1), scores.argmax(axis=1), fallback), scores.max(axis=1)
