"""Bringing new rows into line with the rows that an estimator was fitted on."""

import logging
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from .._ingest.batching import as_one_batch
from .._ingest.dataset import Dataset, TextRecipe, are_counts
from .._ingest.names import are_positions, are_strings, match_names
from .._ingest.pieces import as_text
from .._ingest.pipeline import Treatment, build_dataset, recount
from .._ingest.reading import Reading, file_kind
from .._ingest.sources import Source
from .._ingest.store import is_store
from .._ingest.vectors import field_named
from .._matrix.matrix import BlockMatrix
from .._matrix.steps import ColumnMap, ViewStep, Weighting
from .._storage.state import fingerprint, stored
from .._text.encoders import Encoder
from .._text.tokens import Tokenizer
from .._text.vocabulary import TermLimits
from .._types import Array
from ..errors import InputError
from .coerce import as_dataset, field_names, from_memory, is_corpus, is_ready
from .given_vectors import read_vectors, vectors_alone
from .ingest import ingested, reading_options
from .reopening import is_anndata, names_fields_of, reopen

#: A list of texts within both limits is counted at once, with no plan, store or stage.
_FEW_TEXTS, _FEW_CHARACTERS = 64, 2**17

#: The share of the fitted entries whose columns new rows may lack. Samples of cells differ more,
#: by their filters and their gene names, and thousands of genes tell each type apart.
_MISSING_COLUMNS, _MISSING_GENES = 0.01, 0.1

_PLAIN_WORDS = Tokenizer(None, True, (), (1, 1), None)

log = logging.getLogger("dcosim")


def _are_few_texts(rows: Any) -> bool:
    return (
        isinstance(rows, list | tuple)
        and 0 < len(rows) <= _FEW_TEXTS
        and all(isinstance(text, str) for text in rows)
        and sum(map(len, rows)) <= _FEW_CHARACTERS
    )


def _outline(steps: tuple[ViewStep, ...]) -> list[Any]:
    return [step.scheme if isinstance(step, Weighting) else type(step) for step in steps]


def _stripper(recipe: TextRecipe | None) -> Tokenizer:
    return _PLAIN_WORDS.stripping_as(recipe.tokenizer if recipe else None)


def _is_same(first: Any, second: Any) -> bool:
    return first is second or fingerprint(first) == fingerprint(second)


@stored("columns")
@dataclass(frozen=True, eq=False)
class Columns:
    """What a fitted estimator knows of its input, to read new rows the same way."""

    #: 0 if it was fitted on vectors alone.
    count: int
    names: Array | None
    recipe: TextRecipe | None
    reading: Reading = field(default_factory=Reading)
    #: The length of the vectors that the estimator was fitted on, if it used any.
    vector_width: int | None = None
    may_be_wider: bool = False
    #: The share of the fitted rows that use each column, unless the columns are a text's terms.
    usage: Array | None = None
    #: Whether the fitted values were counts, or weights of them. If not, cells are read from X.
    of_counts: bool = False

    @classmethod
    def of(cls, data: Dataset, uses_vectors: bool = False) -> Self:
        width = data.vectors.shape[1] if uses_vectors and data.vectors else None
        known = cls(
            data.shape[1], data.column_names, data.recipe, data.reading, width, data.may_be_wider
        )
        if data.is_text:
            return known
        profile, reading = data.matrix.profile, data.reading
        is_default = reading.of_cells and reading["layer"] is None
        return replace(
            known,
            usage=(profile.df / data.shape[0]).astype(np.float32),
            of_counts=not data.is_normalised if is_default else are_counts(profile.column_totals),
        )

    @property
    def holds_code(self) -> bool:
        """Whether it has a user's own tokenizer or encoder, which a store would lose."""
        tokenizer, encoder = self._tokenizer, self._encoder
        return bool(tokenizer and tokenizer.function_name) or bool(
            encoder and encoder.source == "object"
        )

    def align(
        self, rows: Any, user: str, options: dict[str, Any] | None = None, is_raw: bool = False
    ) -> Dataset:
        """Return new rows over the training columns, with vectors if the estimator needs them.

        Text gets the training views. So does a matrix if it `is_raw`; otherwise it is taken to
        have had them. `options` are those of `ingest`, and overrule the ones that are remembered.
        """
        if not options and self.recipe and self._counts_at_once(rows):
            data = self._count_at_once(rows, self.recipe)
        elif not options and is_corpus(rows):
            data = self._from_dataset(as_dataset(rows), user, is_raw)
        elif not options and is_ready(rows) and not self._needs_reading(rows):
            data = self._from_dataset(from_memory(rows), user, is_raw)
        elif options and is_store(rows):
            data = self._from_dataset(ingested(rows, None, options), user, is_raw)
        else:
            data = self._from_source(rows, user, options or {}, is_raw)
        self._check_vectors(data, user)
        data = self._with_batch(data)
        if self.of_counts:
            data.refuse_normalised(f"This {user}")
        return replace(data, is_normalised=False) if data.is_normalised else data

    @property
    def _names_or_numbers(self) -> Array:
        return np.arange(self.count) if self.names is None else self.names

    @property
    def _tokenizer(self) -> Tokenizer | None:
        return self.recipe.tokenizer if self.recipe else None

    @property
    def _encoder(self) -> Encoder | None:
        return self.reading.encoder if self.vector_width else None

    def _counts_at_once(self, rows: Any) -> bool:
        return self._tokenizer is not None and _are_few_texts(rows)

    def _needs_reading(self, rows: Any) -> bool:
        """Return whether these numbers are a table to which the training options apply."""
        if not self.count:  # a reader tells vectors from the ids beside them, and unpacks lists
            return getattr(rows, "ndim", 2) == 1 or bool(field_names(rows))
        names = self.names
        if self.reading["transpose"] and isinstance(rows, pd.DataFrame) and names is not None:
            across, down = (match_names(side.to_numpy(), names) >= 0 for side in rows.axes[::-1])
            if down.any() and not across.any():
                return True
        return names_fields_of(self.reading, rows)

    def _count_at_once(self, rows: list[str], recipe: TextRecipe) -> Dataset:
        texts = as_text(rows, "Document {}".format)
        shown = (recipe.tokenizer.stripped(texts) if recipe.tokenizer else texts).to_pylist()
        matrix, encoder = BlockMatrix.held(recipe.rows_of(shown)), self._encoder
        vectors = None if encoder is None else BlockMatrix.of_vectors(encoder.encode(shown))
        return Dataset(matrix, column_names=self.names, vectors=vectors, recipe=recipe)

    def _from_source(self, rows: Any, user: str, given: dict[str, Any], is_raw: bool) -> Dataset:
        fitted = self.reading
        if not self.count:
            given = given | {"as_vectors": True}
        if not self.vector_width:
            fitted = fitted.using({k: v for k, v in fitted.options.items() if k != "vectors"})
        if not self.of_counts and is_anndata(rows):
            fitted = fitted.using({"layer": "X"} | fitted.options)
        vectors = read_vectors(given.get("vectors"))
        source, reading = reopen(rows, fitted, reading_options(given))
        if source.kind == "text" and self.count:
            encoder = None if vectors or reading["vectors"] else self._encoder
            treatment = Treatment(reading=replace(reading, encoder=encoder), vectors=vectors)
            return self._from_text(source, treatment, user)

        def read(transpose: bool) -> Dataset:
            turned = replace(
                reading.using(reading.options | {"transpose": transpose}), encoder=None
            )
            data = build_dataset(source, Treatment(reading=turned, vectors=vectors))
            return self._from_dataset(data, user, is_raw)

        if "transpose" in given or not fitted["transpose"] or file_kind(rows) != fitted.suffix:
            return read(bool(given.get("transpose")))
        try:
            return read(transpose=True)
        except InputError:
            return read(transpose=False)

    def _from_text(self, source: Source, treatment: Treatment, user: str) -> Dataset:
        if self.recipe is not None and self._tokenizer is not None:
            known = replace(treatment, tokenizer=self._tokenizer, vocabulary=self.recipe.vocabulary)
            return self._through_steps(build_dataset(source, known))
        if not are_strings(self.names):
            raise InputError(
                f"This {user} was fitted on a matrix with no terms for column names, so it "
                f"cannot read text. Give a matrix with {self.count:,} columns."
            )
        every_word = replace(treatment, tokenizer=_PLAIN_WORDS, limits=TermLimits(1, 1.0))
        return self._from_dataset(build_dataset(source, every_word), user, is_raw=True)

    def _from_dataset(self, data: Dataset, user: str, is_raw: bool) -> Dataset:
        """Give a corpus or matrix those of the training views that it has not had yet."""
        if not self.count:
            return vectors_alone(data, self.reading)
        data.needing_columns(f"This {user}")
        data = self._with_fitted_symbols(data)
        data, recipe = self._renumbered(self._with_vectors(data)), self.recipe
        if recipe is None or not (is_raw or data.is_text):
            return self._by_name(data, user)
        own = data.recipe or TextRecipe(None, data.column_names_or_numbers)
        done = len(own.steps)
        if data.recipe and _is_same(own, replace(recipe, steps=recipe.steps[:done])):
            return self._through_steps(data, done)
        is_alike = _outline(own.steps) == _outline(recipe.steps[:done])
        if is_alike and data.texts and (tokenizer := self._usable_tokenizer(own)):
            # The corpus chose its own terms, and may have dropped some of these.
            counted = recount(data.texts, Treatment(tokenizer, vocabulary=recipe.vocabulary))
            return self._through_steps(replace(data, matrix=counted.matrix))
        if any(isinstance(step, Weighting) for step in own.steps):
            return self._by_name(data, user)
        names = None if self.names is None else recipe.vocabulary
        usage = self._usage()
        if any(isinstance(step, ColumnMap) for step in recipe.steps):
            usage = np.append(usage, 0)[match_names(recipe.vocabulary, self._names_or_numbers)]
        raw = replace(self, count=len(recipe.vocabulary), names=names, usage=usage)
        return self._through_steps(raw._by_name(data, user))

    def _renumbered(self, data: Dataset) -> Dataset:
        """Count the columns from where the fitted ones did. An svmlight file may lack column 0."""
        own, fitted = data.reading.first_column, self.reading.first_column
        if own is None or fitted is None or own == fitted or data.column_names is not None:
            return data
        targets = np.arange(data.shape[1], dtype=np.int32) + (own - fitted)
        shift = ColumnMap(targets, max(int(targets[-1]) + 1, 1))
        return replace(data, matrix=data.matrix.through(shift), reading=self.reading)

    def _usable_tokenizer(self, own: TextRecipe) -> Tokenizer | None:
        """Return the training tokenizer, unless it was a user's function and is lost."""
        alike = (t for t in (self._tokenizer, own.tokenizer) if t and t == self._tokenizer)
        usable = next((t for t in alike if not t.function_name or vars(t)["function"]), None)
        return usable and usable.stripping_as(self._tokenizer)

    def _through_steps(self, data: Dataset, done: int = 0) -> Dataset:
        assert self.recipe is not None
        matrix = data.matrix
        for step in self.recipe.steps[done:]:
            matrix = matrix.through(step)
        return replace(data, matrix=matrix, column_names=self.names, recipe=self.recipe)

    def _with_vectors(self, data: Dataset) -> Dataset:
        """Encode a corpus's texts, unless its vectors were given, or made as the fitted ones."""
        encoder, own, tokenizer = self._encoder, data.reading.encoder, _stripper(self.recipe)
        if encoder is None or data.texts is None or (data.vectors and own is None):
            return data
        if own is not None and own.is_like(encoder):
            if data.vectors and _is_same(_stripper(data.recipe), tokenizer):
                return data
            encoder = encoder if encoder.is_at_hand else own
        elif own is not None and not encoder.is_at_hand:
            raise InputError(
                f"The corpus's encoder, {own.name}, gives other vectors than the {encoder.name} "
                "of the fit, which is not at hand. Ingest the new texts with that very model."
            )
        no_terms = np.array([""], object)
        treatment = Treatment(tokenizer, reading=Reading(encoder=encoder), vocabulary=no_terms)
        return replace(data, vectors=recount(data.texts, treatment).vectors)

    def _with_batch(self, data: Dataset) -> Dataset:
        """Give the rows the fit's field of batches. Rows that lack it are one new batch."""
        name, fields = self.reading["batch"], data.fields
        if name is None:
            is_marked = fields is not None and fields.batch is not None
            return (
                replace(data, fields=fields and replace(fields, batch=None)) if is_marked else data
            )
        if fields is not None and (own := fields.batch or field_named([*fields.columns], name)):
            kept = {n: values for n, values in fields.columns.items() if n == own or n != name}
            columns = {name if n == own else n: values for n, values in kept.items()}
            return replace(data, fields=replace(fields, columns=columns, batch=name))
        # Named by its content, so that it is no fitted batch, nor that of another update.
        content = fingerprint([each.fingerprint for each in (data.matrix, data.vectors) if each])
        return replace(data, fields=as_one_batch(fields, data.shape[0], name, f"new {content[:8]}"))

    def _with_fitted_symbols(self, data: Dataset) -> Dataset:
        """Name the genes as the fit named their ids, if it joined its samples by those."""
        own, fitted = data.reading, self.reading
        tables: list[Any] = [
            own.source_columns,
            own.source_ids,
            fitted.source_ids,
            data.column_names,
        ]
        if not fitted["sample_depth"] or any(each is None for each in tables):
            return data
        symbols, ids, fitted_ids, names = tables
        places = np.append(match_names(ids, fitted_ids), -1)[match_names(names, symbols)]
        names = np.where(places < 0, names, np.asarray(fitted.source_columns)[places])
        reading = replace(own, source_columns=None, source_ids=None)
        return replace(data, column_names=names, reading=reading)

    def _check_vectors(self, data: Dataset, user: str) -> None:
        if self.vector_width and data.vectors is None:
            means = "raw text, or " if self._encoder else ""
            raise InputError(
                f"This {user} was fitted with vectors, and the new rows have none. Give {means}"
                "a corpus from ingest(..., vectors=...); for the command, --vectors."
            )
        if self.vector_width and data.vectors and data.vectors.shape[1] != self.vector_width:
            raise InputError(
                f"The new rows' vectors have {data.vectors.shape[1]:,} numbers, but this {user} "
                f"was fitted on vectors of {self.vector_width:,}. Make them the same way."
            )

    def _by_name(self, data: Dataset, user: str) -> Dataset:
        given, known = data.column_names, self._names_or_numbers
        if given is None and data.is_frame and are_positions(self.names):
            given = data.column_names_or_numbers
        if given is None and data.may_be_wider and known.dtype.kind in "iu":
            # Columns that were never seen are no error if the training file, too, ended early.
            is_known = self.may_be_wider or data.shape[1] <= self.count
            given = data.column_names_or_numbers if is_known else None
        if given is None and data.may_be_wider and data.shape[1] <= self.count:
            given = known[: data.shape[1]]
        if given is None or (self.names is None and given.dtype.kind not in "iuf"):
            if data.shape[1] != self.count:
                raise InputError(
                    f"X has {data.shape[1]} features, but {user} is expecting {self.count} "
                    "features as input. Give the columns of fit, or name them on both sides."
                )
            return data
        if given.dtype == known.dtype and np.array_equal(given, known):
            return data
        targets = match_names(given, known).astype(np.int32)
        if (targets < 0).all():
            raise InputError(
                f"None of the columns of X, such as {str(given[0])!r}, is among those that {user} "
                f"was fitted on, such as {str(known[0])!r}. Check the names, and transpose."
            )
        self._check_missing(data, targets, user)
        return self._onto_known(data, given, targets, user)

    def _usage(self) -> Array:
        """Return `usage`, with 0 for columns that came after the fit.

        Format 2 has none: then a table's columns all count, and genes, which are mostly rare, not.
        """
        if self.usage is None:
            return np.full(self.count, float(not self.reading.of_cells))
        return np.pad(self.usage.astype(float), (0, self.count - len(self.usage)))

    def _check_missing(self, data: Dataset, targets: Array, user: str) -> None:
        """Refuse rows that lack more of the fitted columns than can be taken for zeros.

        Texts and logs name only what occurs in them, so what they lack is zero.
        """
        is_log = self.may_be_wider or self.reading["column"] is not None
        if data.is_text or data.may_be_wider or is_log or self._tokenizer is not None:
            return
        usage = self._usage()
        is_missing = usage > 0
        is_missing[targets[targets >= 0]] = False
        if not is_missing.any():
            return
        # A table of a few rows may well leave out a rare column, as pandas.crosstab does.
        weights, chances = usage / usage.sum(), (1 - usage) ** data.shape[0]
        by_chance = weights @ chances + 3 * np.sqrt(weights**2 @ (chances * (1 - chances)))
        commonest = str(self._names_or_numbers[np.argmax(usage * is_missing)])
        lack = (
            f"The new rows lack {is_missing.sum():,} of the columns that {user} was fitted on, "
            f"such as {commonest!r}"
        )
        are_cells = self.reading.of_cells or data.reading.of_cells
        allowed = _MISSING_GENES if are_cells else _MISSING_COLUMNS
        if (share := weights[is_missing].sum()) > by_chance + allowed:
            raise InputError(
                f"{lack}. They held {share:.0%} of its entries. If they are zero, add them, as "
                "table.reindex(columns=model.column_names_, fill_value=0) does. If they were not "
                "measured, fit on the columns that both have: see Corpus.select_columns."
            )
        log.warning("%s. They count as zero", lack)

    def _onto_known(self, data: Dataset, given: Array, targets: Array, user: str) -> Dataset:
        if unknown := int((targets < 0).sum()):
            log.warning(
                "Dropped %d of %d columns, which %s has not seen", unknown, len(given), user
            )
        return replace(data.through(ColumnMap(targets, self.count)), column_names=self.names)
