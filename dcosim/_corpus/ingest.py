"""`ingest` and `open_corpus`: from files, objects or a store to a corpus."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from .._ingest.dataset import Dataset
from .._ingest.pipeline import Treatment, build_dataset, plan_ingest
from .._ingest.readers import open_source
from .._ingest.reading import CONTENT, FORM, NOTES, Reading, file_kind, listed
from .._ingest.sources import Source
from .._ingest.store import is_store, open_dataset
from .._ingest.vectors import gives_vectors_of
from .._runtime.plan import Plan
from .._storage import remote
from .._storage.folders import Folder, open_folder, refuse_own_input
from .._storage.record import find_record, refuse_foreign
from .._storage.state import fingerprint, summarise
from .._text.encoders import Encoder
from .._text.strip import REPEATS_IF_TEXT, RULED
from .._text.tokens import Tokenizer
from .._text.vocabulary import TermLimits
from .._types import Location
from ..errors import InputError, StoreError
from .corpus import Corpus, dataset_of
from .given_vectors import is_field_name, read_vectors, vectors_as_matrix

_TOKENS = ("token_pattern", "lowercase", "stop_words", "ngram_range", "stem", "strip", "tokenizer")
_OF_TERMS = (*CONTENT, "encoder", "vectors", "min_df", "max_df", "max_features")


def _refuse_rewriting(source: Any, store: Location) -> None:
    if isinstance(source, str | os.PathLike) and not remote.is_url(os.fspath(source)):
        source = open_folder(source)
    elif isinstance(source, str) and source.rstrip("/") == os.fspath(store).rstrip("/"):
        source = open_folder(store)
    if isinstance(source, Dataset | Folder):
        read = source.matrix.rows if isinstance(source, Dataset) else source
        refuse_own_input(open_folder(store), read)


def ingest(
    source: Any = None,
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
    time_format: str | None = None,
    batch: str | None = None,
    keep: str | Sequence[str] | None = None,
    encoder: Any = None,
    pooling: str | None = None,
    vectors: Any = None,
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
    strip: bool | str | Iterable[str] = False,
    tokenizer: Callable[[str], Iterable[str]] | None = None,
) -> Corpus:
    """Read text, a table or a matrix into a `Corpus`, a batch at a time.

    Parameters
    ----------
    source
        A path, URL or glob; a matrix or a dask array; a pandas or dask DataFrame; strings; an
        AnnData; or a `Corpus`, whose views are then worked out. Leave it out for a corpus of
        `vectors` alone.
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
    batch
        A field, or a column of `obs`, whose differences the clusters are to ignore. It is kept
        too. For several samples of cells it defaults to "sample", the name of each one's file.
    time_format
        For dates that are ambiguous or unusual: a pattern such as "%d/%m/%Y", "s" or "ms" for
        time since 1970, or "excel" for a spreadsheet's serial numbers.
    encoder
        Gives each text a vector: True for the default sentence model, a model's name or folder,
        or an object with `encode(texts)`. Nothing is downloaded without it.
    pooling
        "mean", "cls" or "max", for a sentence model whose files do not say how it pools.
    vectors
        Your own vector for each row: an array, a file, a field, or a key of AnnData's `obsm`.
        With no source, the other options say how this array, table or file is read.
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
        As in scikit-learn. For text, the first two default to rules that follow the number and
        length of the texts, and `max_features` to 100,000.
    stop_words
        A language, several with commas between, a list of words, or None.
    ngram_range, token_pattern, lowercase
        As in scikit-learn. By default a token starts with a letter of any script and has two
        characters or more; scripts without spaces give pairs of characters.
    stem
        True for English Snowball stems, or a language.
    strip
        True to leave out mail headers, quoted replies, markup, and repeats such as footers and
        greetings; or the names of some of these.
    tokenizer
        Your own function from a text to its tokens.
    """
    options = dict(locals())
    if source is None and vectors is None:
        raise InputError("ingest needs a source; or vectors, for a corpus of vectors alone.")
    if source is None:
        source, options = vectors, options | {"vectors": None, "as_vectors": True}
    return Corpus(ingested(source, store, options))


def ingested(source: Any, store: Location | None, options: dict[str, Any]) -> Dataset:
    """Do as `ingest` does. The option `as_vectors` says that the source holds vectors alone."""
    overwrite = bool(options.get("overwrite"))
    if store is not None:
        refuse_foreign(open_folder(store))
        _refuse_rewriting(dataset_of(source) if isinstance(source, Corpus) else source, store)
        if options.get("strip") is True and not overwrite and _knew_no_repeats(store):
            options["strip"] = RULED
    call = _prepare(source, options)
    parameters, chosen = call.parameters, call.treatment.reading.encoder
    if chosen and store is not None and not overwrite:
        parameters = parameters | _recorded_encoder(chosen, store)
    return build_dataset(call.source, call.treatment, store, parameters, overwrite)


def plan_of_ingest(source: Any, store: Location, options: dict[str, Any]) -> Plan:
    """Return the plan that `ingest` would follow with these options."""
    call = _prepare(source, options)
    return plan_ingest(call.source, store, call.treatment)


@dataclass(frozen=True)
class _Call:
    source: Source
    treatment: Treatment
    #: What the store's record holds of the options.
    parameters: dict[str, Any]


def reading_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that a `Reading` remembers, in forms that can be stored."""

    def plain(value: Any) -> Any:
        if isinstance(value, str) or not isinstance(value, Iterable):
            return value.item() if isinstance(value, np.generic) else value
        return [plain(each) for each in value]

    names = (*FORM, *CONTENT, *NOTES, "keep", "time_format", "transpose", "as_vectors")
    given = {name: options[name] for name in names if options.get(name) is not None}
    if not is_field_name(given.get("vectors")):
        given.pop("vectors", None)
    return {name: plain(value) for name, value in given.items()}


def _refuse_clashes(options: dict[str, Any]) -> None:
    unused = (
        name for name in _OF_TERMS if options[name] is not None and options[name] is not False
    )
    if options.get("as_vectors") and (name := next(unused, None)):
        raise InputError(f"{name} has no use in a corpus of vectors alone. Leave it out.")
    if options["encoder"] not in (None, False) and options["vectors"] is not None:
        raise InputError("Give an encoder or vectors, not both.")
    if options["encoder"] in (None, False) and options["pooling"] is not None:
        raise InputError("pooling says how a sentence model is run. Name one with encoder.")
    if options["time_format"] is not None and options["time"] is None:
        raise InputError("time_format says how to read dates. Name their field with time.")
    if not isinstance(options["batch"], str | int | None):
        raise InputError("batch must be the name of one field, or of a column of obs.")
    if len(listed(options["time"])) > 1:
        raise InputError("time must name one field. Carry others along with keep.")


def _knew_no_repeats(store: Location) -> bool:
    """Return whether the store was finished when `strip=True` did not include repeats."""
    found = find_record(open_folder(store))
    return found is not None and found.complete and found.format_version < 3


def _refuse_token_options(source: Source, tokenizer: Tokenizer) -> None:
    stop_words = "english" if tokenizer.stop_words else None
    usual = Tokenizer.checked(None, True, stop_words, (1, 1), False)
    if source.kind != "text" and tokenizer != usual:
        raise InputError(
            f"{source.name} holds numbers, not text, so the options for tokens "
            f"({', '.join(_TOKENS)}) cannot apply. Leave them out."
        )


def _prepare(source: Any, options: dict[str, Any]) -> _Call:
    options, suffix = (ingest.__kwdefaults__ or {}) | options, file_kind(source)
    if options["format"] is None and is_store(source):
        source = open_dataset(source)
    source = dataset_of(source) if isinstance(source, Corpus) else source
    if isinstance(source, Dataset) and (source.has_only_vectors or options.get("as_vectors")):
        source, options = vectors_as_matrix(source), options | {"as_vectors": True}
    _refuse_clashes(options)
    limits = TermLimits(options["min_df"], options["max_df"], options["max_features"])
    tokenizer = Tokenizer.checked(**{name: options[name] for name in _TOKENS})
    reading = Reading(reading_options(options), suffix)
    opened = open_source(source, reading.for_readers)
    if options["strip"] is REPEATS_IF_TEXT and opened.kind != "text":
        tokenizer = tokenizer.stripping_as(None)
    _refuse_token_options(opened, tokenizer)
    if options["encoder"] not in (None, False):
        reading = replace(reading, encoder=Encoder.checked(options["encoder"], options["pooling"]))
    table = None if options["transpose"] or opened.kind == "entries" else source
    vectors = read_vectors(options["vectors"], table, options["id"])
    parent = source if isinstance(source, Dataset) and not options["transpose"] else None
    given = asdict(reading.for_readers) | asdict(limits) | asdict(tokenizer)
    given["stop_words"] = fingerprint(tokenizer.stop_words)
    given |= {name: reading[name] for name in ("transpose", "time", "time_format", "batch")}
    given["vectors"] = vectors.matrix.fingerprint if vectors else reading["vectors"]
    given["encoder"] = reading.encoder and _label_of(reading.encoder)
    if reading.encoder:
        given["encoder_content"] = reading.encoder.content
    parameters = {k: summarise(list(v) if isinstance(v, tuple) else v) for k, v in given.items()}
    return _Call(opened, Treatment(tokenizer, limits, reading, None, vectors, parent), parameters)


def _label_of(encoder: Encoder) -> str:
    return "@".join(filter(None, [encoder.name, encoder.revision]))


def _recorded_encoder(encoder: Encoder, store: Location) -> dict[str, Any]:
    """Return what the store's record says of its encoder, if that is this one by any name."""
    found = find_record(open_folder(store))
    if found is None or found.parameters.get("encoder") is None:
        return {}
    recorded = {name: found.parameters.get(name) for name in ("encoder", "encoder_content")}
    is_same = encoder.has_content(recorded["encoder_content"])
    # A digest cannot tell if there is none, or if it may be of the hub's other kind of weights.
    is_open = recorded["encoder_content"] is None or (
        encoder.source == "hub" and recorded["encoder"] == _label_of(encoder)
    )
    # Two objects may agree on the probes, and not on the corpus's own texts.
    if found.complete and (encoder.source == "object" if is_same else is_open):
        is_same = gives_vectors_of(encoder, open_dataset(store))
    if found.complete and not is_same:
        raise StoreError(
            f"{open_folder(store)} holds another run: its encoder was {recorded['encoder']}, and "
            f"{encoder.name} as it is now gives other vectors. Choose another store, or pass "
            "overwrite=True (--overwrite) to start again."
        )
    return recorded if is_same else {}


def open_corpus(store: Location) -> Corpus:
    """Open the corpus that `ingest` wrote to a path or URL. Its entries stay in the store."""
    return Corpus(open_dataset(store))
