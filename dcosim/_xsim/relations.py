"""χ-Sim across several matrices, each of which relates two kinds of object."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._matrix.matrix import BlockMatrix
from .._runtime.plan import Step
from .._runtime.run import Run
from .._types import Array
from .iterate import Contribution, iterate, terms_of
from .learn import Settings
from .operands import COLUMNS, ROWS, prepare_operands
from .similarity import Similarity

Pair = tuple[Any, Any]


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
        """Return each relation's steps, while the others hold all that they ever do."""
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
