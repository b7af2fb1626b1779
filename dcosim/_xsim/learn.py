"""χ-Sim from its settings to its results: on one matrix, or on several that share their objects."""

import warnings
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._matrix.matrix import BlockMatrix
from .._runtime.plan import Step
from .._runtime.run import Run
from .._storage.arrays import ChunkedArray
from .._storage.csr import StoredCSR
from .._storage.state import stored
from .._types import Array
from .costs import OTHER, Extent, Workload
from .cross import Comparison, OnDemand
from .exchange import store_sparse, store_symmetric
from .iterate import Contribution, Node, Outcome, iterate, terms_of
from .layout import tile_side
from .measure import Measure
from .operands import COLUMNS, ROWS, Operands, prepare_operands
from .similarity import Similarity, Tiles

Pair = tuple[Any, Any]


@dataclass(frozen=True, eq=False)
class Settings:
    measure: Measure
    n_iter: int
    sides: tuple[str, ...] = (ROWS, COLUMNS)
    group_size: int | None = None
    #: Checked matrices, by side.
    priors: dict[str, Any] = field(default_factory=dict)

    @property
    def wanted(self) -> set[Node]:
        """The last matrices, and the C that new rows are compared through."""
        before = {(self.n_iter - 1, COLUMNS)} if ROWS in self.sides else set()
        return {(self.n_iter, side) for side in self.sides} | before

    def workload(self, matrix: BlockMatrix, *offered: str) -> Workload:
        """Describe the run for the plan, which may advise a change of the `offered` settings."""
        priors = {side: getattr(S, "nnz", S.size) for side, S in self.priors.items()}
        extent = Extent.of(matrix, self.measure)
        return Workload(extent, self.measure, self.wanted, self.group_size, priors, offered=offered)

    def steps(self, matrix: BlockMatrix) -> list[Step]:
        return self.workload(matrix, "group_size").steps()

    def warn_about(self, matrix: BlockMatrix) -> None:
        if self.measure.expand and self.n_iter == 1 and COLUMNS not in self.priors:
            warnings.warn(
                "With n_iter=1 no columns are related yet, so expand does nothing.", stacklevel=2
            )
        for side in self.priors:
            reached = OTHER[side] if self.n_iter % 2 else side
            if reached not in self.sides:
                warnings.warn(
                    f"With n_iter={self.n_iter}, {side[:-1]}_prior reaches only the {reached}, "
                    "which sides leaves out. Change n_iter by one.",
                    stacklevel=2,
                )
            elif reached != side and side in self.sides:
                warnings.warn(
                    f"With an odd n_iter, {side[:-1]}_prior does not reach the similarity of the "
                    f"{side}, only that of the {reached}. Use an even n_iter.",
                    stacklevel=2,
                )
        if self.group_size is not None and self.group_size < matrix.shape[0] and self.n_iter > 1:
            least, df = np.sqrt(100 * matrix.shape[0] / self.group_size), matrix.profile.df
            if rare := int(((df > 0) & (df < least)).sum()):
                warnings.warn(
                    f"{rare:,} of {len(df):,} columns are in fewer than {np.ceil(least):.0f} rows; "
                    f"with group_size={self.group_size} their similarities are noisy. "
                    "Raise group_size, or drop rare columns with select_columns.",
                    stacklevel=2,
                )


@stored("xsim_results")
@dataclass(frozen=True, eq=False)
class Results:
    similarities: dict[str, Similarity]
    thresholds: pd.DataFrame
    #: With the row chain: how new rows are compared, and the training rows.
    comparison: Comparison | None
    matrix: StoredCSR | None


def stored_priors(settings: Settings, run: Run) -> dict[str, Similarity]:
    def write(side: str) -> Similarity:
        home = run.results if (0, side) in settings.wanted else run.work
        store = store_symmetric if settings.measure.top_k is None else store_sparse
        return store(settings.priors[side], home / f"{side}-prior")

    return {side: run.once(f"{side}-prior", partial(write, side)) for side in settings.priors}


def threshold_table(outcome: Outcome) -> pd.DataFrame:
    return pd.DataFrame(outcome.thresholds, columns=["iteration", "side", "threshold"])


def _on_demand(
    groups: Tiles, operands: Operands, comparison: Comparison, matrix: StoredCSR, run: Run
) -> OnDemand:
    scales = ChunkedArray.of(
        run.results / "scales", ChunkedArray.open(groups.folder / "scales")[:][operands.places]
    )
    size = matrix.shape[0]
    return OnDemand(size, tile_side(size), comparison, matrix, operands.scale, scales, groups.cut)


def learn(
    matrix: BlockMatrix, settings: Settings, run: Run, for_columns: BlockMatrix | None = None
) -> Results:
    """Run χ-Sim. The column steps use `for_columns` in place of the matrix, if it is given."""
    measure, last = settings.measure, settings.n_iter
    prepare = partial(prepare_operands, measure=measure, group_size=settings.group_size)
    # With one iteration a side needs nothing of the other.
    sides = [side for side in (COLUMNS, ROWS) if last > 1 or side in settings.sides]
    if for_columns is None:
        operands = prepare(matrix, run=run.temporary("blocks"), sides=sides)
        pairs = operands.pairs
    else:
        operands = prepare(matrix, run=run.temporary("blocks"), sides=[ROWS])
        others = prepare(for_columns, run=run.temporary("other-blocks"), sides=[COLUMNS])
        pairs = operands.pairs | others.pairs
    contributions = [Contribution(side, terms_of(pairs[side], OTHER[side])) for side in sides]
    outcome = iterate(contributions, measure, settings.wanted, run, stored_priors(settings, run))
    similarities = {side: outcome.similarities[last, side] for side in settings.sides}
    if ROWS not in similarities:
        return Results(similarities, threshold_table(outcome), None, None)
    comparison = Comparison(measure, outcome.similarities[last - 1, COLUMNS])
    rows = run.once("rows", partial(matrix.write, run.results / "rows"))
    if isinstance(groups := similarities[ROWS], Tiles) and groups.members:
        similarities[ROWS] = _on_demand(groups, operands, comparison, rows, run)
    return Results(similarities, threshold_table(outcome), comparison, rows)


@dataclass(frozen=True, eq=False)
class Relations:
    """Matrices by their pair of kinds, whose items are in one order."""

    matrices: dict[Pair, BlockMatrix]
    weights: dict[Pair, float]
    sizes: dict[Any, int]

    def present(self, kind: Any) -> Array:
        """Return the items that have an entry in some relation."""
        used = np.zeros(self.sizes[kind], bool)
        for pair, matrix in self.matrices.items():
            used |= pair[0] == kind and matrix.profile.row_lengths > 0
            used |= pair[1] == kind and matrix.profile.df > 0
        return np.flatnonzero(used)

    def steps(self, settings: Settings) -> list[Step]:
        """Return the plan's steps for each relation, adding the others' peak storage to each."""
        each = {pair: settings.workload(matrix).steps() for pair, matrix in self.matrices.items()}
        peaks = {pair: max(step.stored for step in steps) for pair, steps in each.items()}
        return [
            replace(
                step,
                name=f"{pair[0]} × {pair[1]}: {step.name}",
                stored=step.stored + sum(peaks.values()) - peaks[pair],
                remedies=None,
                memory_advice="keep fewer items",
            )
            for pair, steps in each.items()
            for step in steps
        ]

    def learn(self, settings: Settings, run: Run) -> dict[Any, Similarity]:
        contributions = []
        for number, (pair, matrix) in enumerate(self.matrices.items()):
            pairs = prepare_operands(
                matrix, settings.measure, run.temporary(f"blocks-{number}")
            ).pairs
            contributions.append(
                Contribution(pair[0], terms_of(pairs[ROWS], pair[1]), self.weights[pair])
            )
            contributions.append(
                Contribution(pair[1], terms_of(pairs[COLUMNS], pair[0]), self.weights[pair])
            )
        # A relation of no weight matters only to a kind that has no other.
        weighed = {contribution.kind for contribution in contributions if contribution.weight}
        contributions = [
            contribution
            for contribution in contributions
            if contribution.weight or contribution.kind not in weighed
        ]
        contributions = [
            replace(contribution, weight=contribution.weight or 1.0)
            for contribution in contributions
        ]
        wanted = {(settings.n_iter, kind) for kind in self.sizes}
        found = iterate(contributions, settings.measure, wanted, run).similarities
        return {kind: found[settings.n_iter, kind] for kind in self.sizes}
