"""`ingest` and `open_corpus`: from files, objects or a store to a corpus."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from .._ingest.dataset import Dataset
from .._ingest.pipeline import Treatment, build_dataset
from .._ingest.readers import open_source
from .._ingest.sources import ReadOptions
from .._ingest.store import open_dataset
from .._storage import remote
from .._storage.folders import Folder, open_folder
from .._storage.reach import refuse_own_input
from .._storage.record import refuse_foreign
from .._storage.state import fingerprint, summarise
from .._text.tokens import Tokenizer
from .._text.vocabulary import TermLimits
from .._types import Location
from ..errors import InputError
from .corpus import Corpus, dataset_of


def _refuse_rewriting(source: Any, store: Location) -> None:
    if isinstance(source, str | os.PathLike) and not remote.is_url(os.fspath(source)):
        source = open_folder(source)
    elif isinstance(source, str) and source.rstrip("/") == os.fspath(store).rstrip("/"):
        source = open_folder(store)
    if isinstance(source, Dataset | Folder):
        read = source.matrix.rows if isinstance(source, Dataset) else source
        refuse_own_input(open_folder(store), read)


def ingest(
    source: Any,
    store: Location | None = None,
    *,
    format: str | None = None,
    encoding: str | None = None,
    transpose: bool = False,
    overwrite: bool = False,
    text: str | Sequence[str] | None = None,
    id: str | None = None,
    label: str | None = None,
    time: str | None = None,
    keep: str | Sequence[str] | None = None,
    row: str | None = None,
    column: str | None = None,
    value: str | None = None,
    layer: str | None = None,
    sheet: str | int | None = None,
    feature_type: str | Sequence[str] | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    skip_rows: int | None = None,
    min_df: float | None = None,
    max_df: float | None = None,
    max_features: int | None = None,
    stop_words: str | Iterable[str] | None = "english",
    ngram_range: tuple[int, int] = (1, 1),
    token_pattern: str | None = None,
    lowercase: bool = True,
    stem: bool | str = False,
) -> Corpus:
    """Read text, a table or a matrix into a `Corpus`, a batch at a time.

    Parameters
    ----------
    source
        A path, URL or glob; a matrix or a dask array; a pandas or dask DataFrame; strings; an
        AnnData; or a `Corpus`, whose views are then worked out.
    store
        Where to write the corpus. With None it stays in memory, or in scratch if it is large.
        The same call on a finished store opens it; another is refused unless `overwrite`.
    format, encoding
        The file format, if its name does not tell; the text encoding, if it is not UTF-8.
    transpose
        Swap the rows and columns of a table or matrix.
    text, id, label
        The fields that hold each document's text (several are joined), id and class.
    time, keep
        A field of dates, and further fields to carry along; see `Corpus.fields`.
    row, column, value
        The fields of a long table.
    layer
        The AnnData layer or MATLAB variable to read.
    sheet
        The sheet of a workbook: its name, or its number from 0.
    feature_type
        The kinds of feature to read from 10x files; by default, gene expression.
    delimiter, decimal, skip_rows
        For a delimited file that is ambiguous: its separator, its decimal mark, and the number
        of lines above its header.
    min_df, max_df, max_features
        As in scikit-learn. For text, `min_df` defaults to 1 under 100 rows, 2 under 2,000 and
        otherwise 5; `max_df` to 0.5 from 100 rows; and `max_features` to 100,000.
    stop_words
        A language, a list of words, or None.
    ngram_range, token_pattern, lowercase
        As in scikit-learn. By default a token starts with a letter of any script and has two
        characters or more; scripts without spaces give pairs of characters.
    stem
        True for English Snowball stems, or a language.
    """
    kept = [keep] if isinstance(keep, str) else list(keep or ())
    carried = tuple(dict.fromkeys(kept if time is None else [time, *kept])) or None
    options = ReadOptions(
        format, encoding, text, id, label, row, column, value, layer, delimiter, decimal, skip_rows,
        sheet, feature_type, carried,
    )  # fmt: skip
    source = dataset_of(source) if isinstance(source, Corpus) else source
    limits = TermLimits(min_df, max_df, max_features)
    tokenizer = Tokenizer.checked(token_pattern, lowercase, stop_words, ngram_range, stem)
    if store is not None:
        refuse_foreign(open_folder(store))
        _refuse_rewriting(source, store)
    given = asdict(options) | asdict(limits) | asdict(tokenizer) | {"transpose": transpose}
    given["stop_words"] = fingerprint(tokenizer.stop_words)
    parameters = {k: summarise(list(v) if isinstance(v, tuple) else v) for k, v in given.items()}
    treatment = Treatment(tokenizer, limits, transpose)
    opened = open_source(source, options)
    is_usual = tokenizer == Tokenizer.checked(
        None, True, "english" if tokenizer.stop_words else None, (1, 1), False
    )
    if opened.kind != "text" and not is_usual:
        raise InputError(
            f"{opened.name} holds numbers, not text, so the options for tokens (stop_words, "
            "ngram_range, token_pattern, lowercase, stem) cannot apply. Leave them out."
        )
    return Corpus(build_dataset(opened, treatment, store, parameters, overwrite))


def open_corpus(store: Location) -> Corpus:
    """Open the corpus that `ingest` wrote to a path or URL. Its entries stay in the store."""
    return Corpus(open_dataset(store))
