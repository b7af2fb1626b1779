"""The columns of new rows that a model does not know: counted for novelty, admitted by updates."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._ingest.dataset import Dataset
from .._ingest.names import as_names
from .._ingest.pipeline import Treatment, recount
from .._matrix.steps import ColumnMap
from .._text.vocabulary import EXACT_TOKENS, TermLimits
from .._types import Array
from ..errors import InputError
from .coerce import as_dataset, is_corpus
from .columns import Columns

#: The most terms that one batch may bring.
_MOST_NEW_TERMS = 20_000
#: A term that the fit left out, though this share of its rows used it, was not wanted.
_COMMON = 0.1


def _beside_known(columns: Columns, data: Dataset, given: Array, targets: Array) -> Dataset:
    """Return the dataset over the known columns, and then those whose target is -1."""
    is_new = targets < 0
    targets = np.where(is_new, columns.count + is_new.cumsum() - 1, targets).astype(np.int32)
    known = np.arange(columns.count) if columns.names is None else columns.names
    names = as_names([*known, *given[is_new]]) if is_new.any() else columns.names
    matrix = data.matrix.through(ColumnMap(targets, columns.count + int(is_new.sum())))
    return replace(data, matrix=matrix, column_names=names)


@dataclass(frozen=True, eq=False)
class _OpenColumns(Columns):
    """Columns that keep those that they do not know, and never take texts without keeping them."""

    def _counts_at_once(self, rows: Any) -> bool:
        return False

    def _onto_known(self, data: Dataset, given: Array, targets: Array, user: str) -> Dataset:
        return _beside_known(self, data, given, targets)


def _is_open(columns: Columns) -> bool:
    """Return whether more columns can be taken in. A view has chosen or weighted its own."""
    return not (columns.recipe and columns.recipe.steps)


def with_unknown_terms(columns: Columns, data: Dataset) -> Dataset:
    """Count the texts of an aligned dataset again, with every term that they use."""
    recipe = columns.recipe
    tokenizer = recipe and _is_open(columns) and columns._usable_tokenizer(recipe)
    if not recipe or not tokenizer or data.texts is None:
        return data
    try:
        counted = recount(data.texts, Treatment(tokenizer, TermLimits(1, 1.0, EXACT_TOKENS)))
    except InputError:  # they have no terms at all
        return data
    given = counted.column_names_or_numbers
    keys, known = (
        tokenizer.keys_of(pa.array(n, pa.large_string())) for n in (given, columns.names)
    )
    targets = pc.index_in(keys, value_set=known).fill_null(-1).to_numpy()
    return _beside_known(columns, replace(data, matrix=counted.matrix), given, targets)


def align_widely(
    columns: Columns, rows: Any, user: str, options: dict[str, Any] | None, is_raw: bool
) -> Dataset:
    """As `Columns.align`, but with the rows' other columns after the known ones."""
    if _is_open(columns):
        columns = _OpenColumns(*(getattr(columns, each.name) for each in fields(columns)))
    return with_unknown_terms(columns, columns.align(rows, user, options, is_raw))


def unwanted_terms(columns: Columns, wide: Dataset) -> list[str]:
    """Return the common terms of a sample of the fitted rows that the vocabulary lacks."""
    is_common = wide.matrix.profile.df[columns.count :] > max(_COMMON * wide.shape[0], 5)
    return wide.column_names_or_numbers[columns.count :][is_common].tolist()


def admit(columns: Columns, wide: Dataset, unwanted: list[str]) -> tuple[Columns, Dataset]:
    """Return the columns with those that a batch brings, and the batch with those first."""
    profile, names, count = wide.matrix.profile, wide.column_names_or_numbers, columns.count
    is_new = (np.arange(len(names)) >= count) & (profile.df >= (2 if wide.is_text else 1))
    if wide.is_text and is_new.any():
        usual = TermLimits(max_df=1.0, max_features=len(names))
        chosen = usual.choose(profile.df, profile.column_totals, wide.shape[0], for_text=True)
        is_new &= np.isin(np.arange(len(names)), chosen) & ~pd.Index(names).isin(unwanted)
    new = np.flatnonzero(is_new)
    new = np.sort(new[np.argsort(-profile.df[new], kind="stable")[:_MOST_NEW_TERMS]])
    if not len(new):
        return columns, wide
    kept = np.append(np.arange(count), new)
    order = np.append(kept, np.setdiff1d(np.arange(len(names)), kept))
    recipe = columns.recipe and replace(columns.recipe, vocabulary=names[kept])
    matrix = wide.matrix.through(ColumnMap.keeping(order, len(order)))
    wider = replace(columns, count=len(kept), names=names[kept], recipe=recipe)
    return wider, replace(wide, matrix=matrix, column_names=names[order])


def over(columns: Columns, data: Dataset) -> Dataset:
    """Return a dataset over these columns: less any that follow them, or with empty ones added."""
    targets = np.arange(data.shape[1], dtype=np.int32)
    targets[columns.count :] = -1
    matrix = data.matrix.through(ColumnMap(targets, columns.count))
    return replace(data, matrix=matrix, column_names=columns.names, recipe=columns.recipe)


def align_fitted(columns: Columns, rows: Any, user: str, is_raw: bool = False) -> Dataset:
    """As `Columns.align`, but a corpus lacks the terms that came after it, as it did then."""
    if is_corpus(rows) and _is_open(columns) and columns.names is not None:
        data = as_dataset(rows)
        own = data.column_names_or_numbers
        if len(own) < columns.count and np.array_equal(own, columns.names[: len(own)]):
            rows = over(columns, data)
    return columns.align(rows, user, None, is_raw)
