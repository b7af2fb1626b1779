"""χ-Sim's similarities of a sample's most frequent terms."""

from dataclasses import dataclass

import numpy as np

from .._matrix.matrix import BlockMatrix
from .._matrix.steps import ColumnMap
from .._runtime.run import Run
from .._xsim.costs import OTHER
from .._xsim.iterate import Contribution, iterate, terms_of
from .._xsim.layout import tile_side
from .._xsim.learn import Settings
from .._xsim.operands import COLUMNS, ROWS, prepare_operands
from .._xsim.similarity import Similarity

#: χ-Sim relates the columns that most rows use.
XSIM_COLUMNS = 5_000
#: In tiles of the usual side, they would make only six tasks.
_XSIM_TILE = 320


@dataclass(frozen=True, eq=False)
class RelatedTerms:
    #: The frequent terms, and the sample's rows over those alone.
    choice: ColumnMap
    rows: BlockMatrix
    #: C(n_iter - 1), which is all that the embedding needs.
    similarity: Similarity


def _frequent_terms(sample: BlockMatrix, n_terms: int) -> ColumnMap:
    df = sample.profile.df[:n_terms]
    chosen = np.argsort(-df, kind="stable")[: np.clip(np.count_nonzero(df), 1, XSIM_COLUMNS)]
    return ColumnMap.keeping(np.sort(chosen), sample.shape[1])


def _column_similarity(matrix: BlockMatrix, settings: Settings, run: Run) -> Similarity:
    wanted, sides = (settings.n_iter - 1, COLUMNS), [COLUMNS, ROWS][: max(settings.n_iter - 1, 1)]
    blocks, step = run.temporary("blocks"), min(tile_side(matrix.shape[1]), _XSIM_TILE)
    pairs = prepare_operands(
        matrix, settings.measure, blocks, sides, settings.group_size, column_step=step
    ).pairs
    updates = [Contribution(side, terms_of(pairs[side], OTHER[side])) for side in sides]
    return iterate(updates, settings.measure, {wanted}, run).similarities[wanted]


def relate_terms(sample: BlockMatrix, n_terms: int, settings: Settings, run: Run) -> RelatedTerms:
    choice = _frequent_terms(sample, n_terms)
    rows = sample.through(choice).cached(run.work / "frequent")
    return RelatedTerms(
        choice, rows, _column_similarity(rows, settings, run.temporary("similarity"))
    )
