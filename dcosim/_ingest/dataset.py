"""`Dataset`: a matrix with all that ingest learnt about it. A `Corpus` is its public face."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from .._matrix.canonical import named
from .._matrix.matrix import BlockMatrix
from .._matrix.row_values import RowValues
from .._matrix.steps import ViewStep
from .._storage.csr import make_csr, offsets_of
from .._storage.state import stored
from .._text.tokens import Tokenizer
from .._types import Array, Sparse
from ..errors import InputError
from .batching import batch_codes
from .fields import KeptFields
from .names import Names
from .reading import Reading
from .texts import KeptTexts


def are_counts(values: Array) -> bool:
    """Return whether these are whole numbers of at least 0, as counts and their sums are."""
    return bool(((values >= 0) & (values == np.floor(values))).all())


@stored("text_recipe")
@dataclass(frozen=True, eq=False)
class TextRecipe:
    """How raw text, or with no tokenizer a raw matrix, became a dataset's rows."""

    tokenizer: Tokenizer | None
    vocabulary: Array
    steps: tuple[ViewStep, ...] = ()

    @cached_property
    def _places(self) -> tuple[dict[str, int], dict[str, int]]:
        """Each term's column, by its word and by its key."""
        assert self.tokenizer is not None
        keys = self.tokenizer.keys_of(pa.array(self.vocabulary, pa.large_string())).to_pylist()
        by_key = {key: place for place, key in reversed(list(enumerate(keys)))}
        return dict(zip(self.vocabulary, map(by_key.__getitem__, keys), strict=True)), by_key

    def rows_of(self, texts: list[str]) -> Sparse:
        """Return the rows for a few stripped texts. At this size, plain Python is quickest."""
        assert self.tokenizer is not None
        by_word, by_key = self._places
        words = [*map(self.tokenizer.splitter().analyser(), texts)]
        places = {word: by_word.get(word, -1) for each in words for word in each}
        keys = others = [word for word, place in places.items() if place < 0]
        if others and (self.tokenizer.stem or not all(map(str.isascii, others))):
            keys = self.tokenizer.keys_of(pa.array(others, pa.large_string())).to_pylist()
        places.update(zip(others, (by_key.get(key, -1) for key in keys), strict=True))
        rows = [
            sorted(Counter(places[w] for w in each if places[w] >= 0).items()) for each in words
        ]
        entries = np.array([entry for row in rows for entry in row], np.int32).reshape(-1, 2)
        indptr, indices = offsets_of([len(row) for row in rows]), entries[:, 0].copy()
        block = make_csr(entries[:, 1].astype(np.float32), indices, indptr, len(self.vocabulary))
        for step in self.steps:
            block = step(block)
        return block


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """A matrix and its names. Whatever the source did not give is None."""

    matrix: BlockMatrix
    row_names: Names | None = None
    column_names: Array | None = None
    labels: Array | None = None
    #: The start of each row's text.
    snippets: Names | None = None
    #: An embedding of each row.
    vectors: BlockMatrix | None = None
    recipe: TextRecipe | None = None
    #: From a DataFrame, where even 0, 1, 2, … are names if others are numbers too.
    is_frame: bool = False
    fields: KeptFields | None = None
    #: Each row's whole text, from which a model counts its own terms.
    texts: KeptTexts | None = None
    reading: Reading = Reading()  # noqa: RUF009  (it is frozen)
    #: From a format such as svmlight or a long table, which shows only the columns in use.
    may_be_wider: bool = False
    #: How many rows fewer a view has than the corpus behind it.
    rows_left_out: int = 0
    #: Cells whose values are not counts, though the user did not choose their layer.
    is_normalised: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @property
    def is_text(self) -> bool:
        return self.recipe is not None and self.recipe.tokenizer is not None

    @property
    def has_only_vectors(self) -> bool:
        """Whether it is vectors alone. Its matrix then has the rows, and no columns."""
        return self.shape[1] == 0

    @property
    def repeats(self) -> tuple[str, ...]:
        """The passages that `strip="repeats"` left out."""
        return (self.recipe and self.recipe.tokenizer and self.recipe.tokenizer.repeats) or ()

    @property
    def column_names_or_numbers(self) -> Array:
        return np.arange(self.shape[1]) if self.column_names is None else self.column_names

    def batch_codes(self) -> tuple[Array, RowValues] | None:
        """Return the batches' names and each row's int32 code among them; None with no `batch`.

        The names are sorted strings, then None if values are missing, and each has some row. The
        codes of very many rows are stored in scratch.
        """
        if self.fields is None or self.fields.batch is None:
            return None
        return batch_codes(self.fields, self.shape[0])

    def through(self, step: ViewStep) -> Self:
        """Return a view through the step, which the recipe records so that new rows get it too."""
        recipe = self.recipe and replace(self.recipe, steps=(*self.recipe.steps, step))
        return replace(self, matrix=self.matrix.through(step), recipe=recipe)

    def with_recipe(self) -> Self:
        """Return the dataset with a recipe, so that the steps of its views are recorded."""
        self.needing_columns("Weighting or choosing columns")
        return replace(self, recipe=self.recipe or TextRecipe(None, self.column_names_or_numbers))

    def take(self, chosen: Array) -> Self:
        """Return a view of the rows with these numbers. Rows without names keep their numbers."""
        return replace(
            self,
            matrix=self.matrix.take(chosen),
            row_names=chosen if self.row_names is None else self.row_names[chosen],
            labels=None if self.labels is None else self.labels[chosen],
            snippets=None if self.snippets is None else self.snippets[chosen],
            vectors=self.vectors and self.vectors.take(chosen),
            fields=self.fields and self.fields.take(chosen),
            texts=self.texts and self.texts.take(chosen),
            rows_left_out=max(self.rows_left_out + self.shape[0] - len(chosen), 0),
        )

    def needing_columns(self, user: str) -> Self:
        """Return the dataset, unless it is vectors alone."""
        if self.has_only_vectors:
            raise InputError(
                f"{user} needs terms or other columns, but this corpus has vectors alone. Use "
                "Coclustering; or, to take the numbers as a matrix, give them to ingest as its "
                "source (leave out --as-vectors)."
            )
        return self

    def refuse_normalised(self, user: str) -> None:
        if self.is_normalised:
            raise InputError(
                f"{user} needs the cells' raw counts, but these values are not whole numbers, so "
                "they seem to be normalised, logged or scaled. Name the layer of counts with "
                "layer (--layer), or read the cells from before that step. To use the values as "
                "they are, give layer='X'."
            )

    def require_counts(self, user: str) -> None:
        """Refuse values that a model of counts cannot take: negative ones, and normalised cells."""
        self.refuse_normalised(user)
        if (place := self.matrix.profile.first_negative) is not None:
            row = named(place[0], None if self.row_names is None else self.row_names[:])
            raise InputError(
                f"Negative values in data: {user} needs counts or other values of at least 0, but "
                f"row {row}, column {named(place[1], self.column_names)} is negative. "
                "For signed data, use XSimCoclustering or XSimBiclustering."
            )
