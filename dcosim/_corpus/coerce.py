"""Turning whatever `fit` or `predict` was given into a dataset."""

import logging
import os
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from .._ingest.dataset import Dataset, TextRecipe
from .._ingest.names import are_positions, as_names, match_names
from .._ingest.pipeline import Treatment, build_dataset
from .._ingest.readers import is_plain_matrix, open_source
from .._ingest.sources import ReadOptions
from .._ingest.store import open_dataset
from .._matrix.canonical import canonical, check_not_empty, first_unusable, named, unusable_value
from .._matrix.matrix import BlockMatrix
from .._matrix.steps import ColumnMap
from .._storage.folders import open_folder
from .._storage.record import find_record
from .._storage.state import stored
from .._text.tokens import Tokenizer
from .._text.vocabulary import TermLimits
from .._types import Array
from ..errors import InputError
from .corpus import Corpus, dataset_of
from .ingest import ingest

#: A dense array with more cells is converted a batch at a time.
_DENSE_CELLS = 2**23

_EVERY_WORD = Treatment(Tokenizer(None, True, (), (1, 1), None), TermLimits(1, 1.0))

log = logging.getLogger("dcosim")


def _index_names(index: pd.Index) -> Array | None:
    return None if index.equals(pd.RangeIndex(len(index))) else as_names(index)


def _from_memory(data: Any, name: str) -> Dataset:
    rows = columns = None
    if is_frame := isinstance(data, pd.DataFrame):
        rows, columns = _index_names(data.index), _index_names(data.columns)
        is_sparse = data.shape[1] and all(isinstance(t, pd.SparseDtype) for t in data.dtypes)
        zero_filled = is_sparse and all(kind.fill_value == 0 for kind in data.dtypes)
        data = data.sparse.to_coo() if zero_filled else data.to_numpy(np.float64, na_value=np.nan)
    matrix = canonical(data, name)
    check_not_empty(name, matrix.shape)
    if (fault := first_unusable(matrix)) is not None:
        raise unusable_value(name, named(fault[0], rows), named(fault[1], columns), fault[2])
    return Dataset(BlockMatrix.held(matrix, rows, columns), rows, columns, is_frame=is_frame)


def is_store(data: Any) -> bool:
    """Whether this is the path or URL of something that dcosim wrote."""
    if not isinstance(data, str | os.PathLike) or any(sign in os.fspath(data) for sign in "*?\n"):
        return False
    return find_record(open_folder(data)) is not None


def _is_ready(data: Any) -> bool:
    large = isinstance(data, np.ndarray) and data.ndim == 2 and data.size > _DENSE_CELLS
    return (
        isinstance(data, Corpus | Dataset)
        or is_store(data)
        or (is_plain_matrix(data) and not large)
    )


def as_dataset(data: Any, name: str = "X") -> Dataset:
    """Use a corpus, store or matrix as it is, and ingest anything else with the defaults."""
    if isinstance(data, Corpus | Dataset):
        return dataset_of(data) if isinstance(data, Corpus) else data
    if is_store(data):
        return open_dataset(data)
    return _from_memory(data, name) if _is_ready(data) else dataset_of(ingest(data))


@stored("columns")
@dataclass(frozen=True, eq=False)
class Columns:
    """What a fitted estimator knows of its columns, to bring new rows into line."""

    count: int
    names: Array | None
    recipe: TextRecipe | None

    @classmethod
    def of(cls, data: Dataset) -> Self:
        return cls(data.shape[1], data.column_names, data.recipe)

    def align(self, rows: Any, user: str, options: ReadOptions | None = None) -> Dataset:
        """New rows over the training columns. Raw text also gets the training weights."""
        if _is_ready(rows):
            return self._by_name(as_dataset(rows), user)
        source = open_source(rows, options or ReadOptions())
        if source.kind != "text":
            return self._by_name(build_dataset(source, Treatment()), user)
        recipe = self.recipe
        if recipe is None or recipe.tokenizer is None:
            if self.names is None or self.names.dtype != object:
                raise InputError(
                    f"This {user} was fitted on a matrix with no terms for column names, so it "
                    f"cannot read text. Give a matrix with {self.count:,} columns."
                )
            return self._by_name(build_dataset(source, _EVERY_WORD), user)
        data = build_dataset(source, Treatment(recipe.tokenizer, vocabulary=recipe.vocabulary))
        return self._prepared(data, recipe)

    def align_raw(self, rows: Any, user: str, options: ReadOptions) -> Dataset:
        """As `align`, but a matrix too gets the training columns' choice and weights."""
        if (recipe := self.recipe) is None:
            return self.align(rows, user, options)
        raw = Columns(len(recipe.vocabulary), recipe.vocabulary, replace(recipe, steps=()))
        return self._prepared(raw.align(rows, user, options), recipe)

    def _prepared(self, data: Dataset, recipe: TextRecipe) -> Dataset:
        for step in recipe.steps:
            data = data.through(step)
        return replace(data, column_names=self.names)

    def _by_name(self, data: Dataset, user: str) -> Dataset:
        given = data.column_names
        if given is None and data.is_frame and are_positions(self.names):
            given = data.column_names_or_numbers
        if given is None or (self.names is None and given.dtype == object):
            if data.shape[1] != self.count:
                raise InputError(
                    f"X has {data.shape[1]} features, but {user} is expecting {self.count} "
                    "features as input. Give the columns of fit, or name them on both sides."
                )
            return data
        known = np.arange(self.count) if self.names is None else self.names
        if np.array_equal(given, known):
            return data
        targets = match_names(given, known).astype(np.int32)
        unknown = int((targets < 0).sum())
        if unknown == len(targets):
            raise InputError(
                f"None of the columns of X, such as {str(given[0])!r}, is among those that {user} "
                f"was fitted on, such as {str(known[0])!r}. Check the names, and transpose."
            )
        if unknown:
            log.warning(
                "Dropped %d of %d columns, which %s has not seen", unknown, len(given), user
            )
        return replace(data.through(ColumnMap(targets, self.count)), column_names=self.names)
