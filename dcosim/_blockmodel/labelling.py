"""Labelling the fitted rows. The labels of a long matrix go to the store, not to the driver."""

from dataclasses import dataclass
from functools import partial

from .._matrix.matrix import BlockMatrix
from .._matrix.row_values import RowValues, sizes_of
from .._matrix.sweep import values_of_rows
from .._storage.folders import Folder
from .._types import Array
from .scorer import Scorer, _label, _scores


@dataclass(frozen=True, eq=False)
class Labelling:
    scorer: Scorer
    labels: RowValues
    confidence: RowValues
    sizes: Array


def label_fitted(
    scorer: Scorer, matrix: BlockMatrix, folders: tuple[Folder, Folder], uses_all: bool = True
) -> Labelling:
    """Label the rows, given where labels and confidences may go.

    With `uses_all`, the scorer is changed if a cluster would be empty.
    """
    finish = partial(_label, partial(_scores, scorer.offsets, scorer.rates))
    places = dict(zip(("int32", "float32"), folders, strict=True))
    labels, confidence = values_of_rows(matrix, scorer.weights, finish, places, "Labelling")
    sizes = sizes_of(labels, len(scorer.offsets))
    if uses_all and not sizes.all():
        for folder in folders:
            folder.remove()
        scorer, labels, confidence = scorer.label_using_all(matrix)
        sizes = sizes_of(labels, len(sizes))
    return Labelling(scorer, labels, confidence, sizes)
