"""From text to counts of terms.

Words that share a *key*, such as a stem, are counted as one term. A corpus is counted thus:

    texts = tokenizer.stripped(texts)                 # once, before snippets and vectors too
    table, counts = tokenizer.tally(texts)            # for each piece
    vocabulary, _ = choose_vocabulary(limits, n_rows, reduce(merge_term_counts, tables))
    targets = tokenizer.columns_of(table, vocabulary) # where each column of `counts` belongs

The vocabulary holds each term's commonest word. It names the columns, and is all that
`columns_of` needs to count new text.
"""

import contextlib
import inspect
import logging
import re
from collections.abc import Callable, Iterable
from dataclasses import InitVar, dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import Stemmer
import stop_words as published

from .._kernels.words import column_sums
from .._storage.state import fingerprint, stored
from .._types import Array, Sparse
from ..errors import InputError
from .repeats import without_repeats
from .spelling import caseless
from .splitting import STRING, Splitter, as_mask, count_lists, cut_by_bytes, in_python, ones_at
from .strip import checked_parts, strip_texts
from .vocabulary import group_by_key

__all__ = ["TOKENS_VERSION", "Tokenizer", "cut_by_bytes"]

#: The rules for a new corpus. Any change to the tokens of a stored `Tokenizer` must raise it.
TOKENS_VERSION = 2
#: Function words only. The particles up, down, out and off are not among them, for they carry
#: the meaning of "top up", "server down" and "locked out".
_ENGLISH = """
    a an the this that these those each every either neither some any no none all both few fewer
    many much more most less least several such other others another own same enough

    i me my myself we us our ours ourselves you your yours yourself yourselves he him his himself
    she her hers herself it its itself they them their theirs themselves one ones oneself anybody
    anyone anything everybody everyone everything nobody nothing somebody someone something

    what which who whom whose when where why how whatever whichever whoever whenever wherever
    however whereas whereby wherein whether

    am is are was were be been being have has had having do does did doing can cannot could may
    might must shall should will would ought

    about above across after against along amid among amongst around as at before behind below
    beneath beside besides between beyond by despite during except for from in inside into near of
    on onto outside over per since than through throughout till to toward towards under unlike
    until upon versus via vs with within without

    and or nor but so yet if unless because although though while whilst then else also therefore
    thus hence moreover furthermore nevertheless nonetheless otherwise instead meanwhile etc

    not never ever always often sometimes already still again once now here there anywhere
    everywhere nowhere somewhere elsewhere somehow anyway hereby herein thereby therein thereof
    very too quite rather just only even almost perhaps maybe indeed
"""
#: Contractions that were typed with no apostrophe, or that a token_pattern cut or left whole.
_CONTRACTIONS = """
    aint arent cant couldnt didnt doesnt dont hadnt hasnt havent isnt mustnt shouldnt wasnt werent
    wont wouldnt im ive youre youve youll theyre theyve weve thats theres whats
    aren couldn didn doesn hadn hasn isn mustn needn shouldn wasn weren wouldn ll ve re
    y'all
"""
#: The published Turkish list is ISO 8859-9 that was read as Latin-1.
_TURKISH_LETTERS = str.maketrans("ýþð", "ışğ")

log = logging.getLogger("dcosim")


def _is_language(name: str) -> bool:
    return name in published.AVAILABLE_LANGUAGES


def _words_of(language: str) -> Iterable[str]:
    if language == "english":
        return (_ENGLISH + _CONTRACTIONS).split()
    words = published.get_stop_words(language)
    if language == "turkish":
        return [word.translate(_TURKISH_LETTERS) for word in words]
    return words


def _stop_words_of(choice: str | Iterable[str] | None) -> set[str]:
    """Return the stop words for None, "english", "english,german", or languages and words."""
    if choice is None or choice is False:
        return set()
    if isinstance(choice, str):
        items = [item.strip() for item in choice.split(",") if item.strip()]
    else:
        items = list(choice) if isinstance(choice, Iterable) else [choice]
    if not all(isinstance(item, str) for item in items):
        raise InputError("stop_words must be a language, a list of languages or words, or None.")
    languages = set(filter(_is_language, items))
    if isinstance(choice, str) and not languages:
        known = ", ".join(sorted(published.AVAILABLE_LANGUAGES))
        raise InputError(
            f"stop_words must be a list of words, None, or some of {known}; not {choice!r}."
        )
    if not isinstance(choice, str) and languages != set(items):
        # In a list that holds plain words, "polish" is a word too.
        if items[0] in languages:
            log.warning("%r is taken as a stop word, for its list holds other words too", items[0])
        languages = set()
    words = {str(item) for item in items} - languages
    return words.union(*(_words_of(language) for language in languages))


def _check_pattern(pattern: str | None, function: Any) -> None:
    try:
        if pattern is not None and re.compile(pattern).groups > 1:
            raise re.error("it may have one capturing group at most")
    except (re.error, TypeError) as error:
        raise InputError(f"token_pattern {pattern!r} cannot be used: {error}.") from None
    if function is not None and not callable(function):
        raise InputError(f"tokenizer must be a function from a text to tokens, not {function!r}.")
    if function is not None and pattern is not None:
        raise InputError("Give a tokenizer or a token_pattern, not both.")


def _name_of(function: Any) -> str:
    """Return a function's name, with a digest of its source if that can be found."""
    name = getattr(function, "__qualname__", type(function).__qualname__)
    with contextlib.suppress(OSError, TypeError):
        name += f" ({fingerprint(inspect.getsource(function))[:8]})"
    return name


@stored("tokenizer")
@dataclass(frozen=True)
class Tokenizer:
    """The settings by which texts become terms. Build one with `checked`."""

    token_pattern: str | None
    lowercase: bool
    stop_words: tuple[str, ...]
    ngram_range: tuple[int, int]
    stem: str | None
    #: The rules. None stands for version 1, of dcosim 0.1.0, as its records lack these fields.
    version: int | None = None
    strip: tuple[str, ...] | None = None
    #: The name of a user's own tokenizer.
    function_name: str | None = None
    #: The passages that `strip="repeats"` removes, once they are learnt. They are no setting.
    repeats: tuple[str, ...] | None = field(default=None, compare=False)
    #: The function itself. It is no field, so it is pickled for workers but never stored.
    function: InitVar[Any] = None

    def __post_init__(self, function: Any) -> None:
        object.__setattr__(self, "function", function)

    @classmethod
    def checked(
        cls,
        token_pattern: str | None,
        lowercase: bool,
        stop_words: str | Iterable[str] | None,
        ngram_range: tuple[int, int],
        stem: bool | str | None,
        *,
        strip: bool | str | Iterable[str] | None = False,
        tokenizer: Callable[[str], Iterable[str]] | None = None,
    ) -> Self:
        """Return the tokenizer for the arguments of `ingest`, or say which of them is wrong."""
        _check_pattern(token_pattern, tokenizer)
        if np.shape(ngram_range) != (2,) or not 1 <= ngram_range[0] <= ngram_range[1]:
            raise InputError(f"ngram_range must be a pair such as (1, 2), not {ngram_range!r}.")
        language = "english" if stem is True else stem or None
        if language not in (None, *Stemmer.algorithms()):
            languages = ", ".join(Stemmer.algorithms())
            raise InputError(f"stem must be True or one of {languages}; not {stem!r}.")
        lengths = (int(ngram_range[0]), int(ngram_range[1]))
        name = None if tokenizer is None else _name_of(tokenizer)
        options = (TOKENS_VERSION, checked_parts(strip) or None, name, None, tokenizer)
        plain = cls(token_pattern, bool(lowercase), (), lengths, language, *options)
        unwanted = plain.splitter().as_tokens(_stop_words_of(stop_words))
        return replace(plain, stop_words=tuple(sorted(unwanted)))

    def stripped(self, texts: pa.Array) -> pa.Array:
        """Return the texts without the parts that `strip` names. `tally` does not do this."""
        if _is_tokens(texts):
            return texts
        return without_repeats(strip_texts(texts, self.strip or ()), self.repeats or ())

    @property
    def must_learn(self) -> bool:
        """Whether it is to strip repeated passages, and does not know them yet."""
        return self.repeats is None and "repeats" in (self.strip or ())

    def stripping_as(self, other: "Tokenizer | None") -> Self:
        """Return this tokenizer with the parts and the passages that another one strips."""
        strip, repeats = (other.strip, other.repeats) if other else (None, None)
        return replace(self, strip=strip, repeats=repeats)

    def tally(self, texts: pa.Array) -> tuple[pa.Table, Sparse]:
        """Return a table of the words of these texts, and the texts × terms counts.

        The table has the columns term (a word), df, total and key (null if it is the word). Row
        j is the commonest word of column j; the other words follow, with a df of 0. Lists of
        strings are taken as ready tokens, to which no setting applies: they have no keys.
        """
        if _is_tokens(texts):
            words, counts = count_lists(texts)
            real = np.flatnonzero(as_mask(pc.not_equal(words, "").fill_null(False)))
            return _table_of(words.take(real), counts := counts[:, real]), counts
        words, counts = self.splitter().count(texts.cast(STRING).fill_null(""))
        table = _table_of(words, counts).append_column("key", self._changed_keys(words))
        if table["key"].null_count == len(table):
            return table, counts
        groups, leaders = group_by_key(table)
        counts = counts @ ones_at(groups, np.arange(len(words) + 1), len(leaders))
        df = column_sums(counts.data, counts.indices, len(words))[0]
        order = np.append(leaders, np.setdiff1d(np.arange(len(words)), leaders))
        return table.take(order).set_column(1, "df", pa.array(df)), counts

    def count(self, texts: pa.Array) -> tuple[pa.Array, Sparse]:
        """Return the terms of these texts or lists of tokens, and the texts × terms counts.

        Stems are given bare. `tally` keeps the words behind them.
        """
        table, counts = self.tally(texts)
        terms = table["term"].combine_chunks()[: counts.shape[1]]
        return self.keys_of(terms) if self.stem and not _is_tokens(texts) else terms, counts

    def keys_of(self, words: pa.Array) -> pa.Array:
        """Return the key of each word. Two corpora's columns agree where their keys do."""
        return pc.coalesce(self._changed_keys(words), words)

    def columns_of(self, table: pa.Table, vocabulary: pa.Array) -> Array:
        """Return the place in the vocabulary of each row of a `tally`'s table, or -1."""
        terms = table["term"]
        if "key" in table.column_names:
            terms, vocabulary = pc.coalesce(table["key"], terms), self.keys_of(vocabulary)
        return pc.index_in(terms, value_set=vocabulary).fill_null(-1).to_numpy()

    def splitter(self) -> Splitter:
        old_stem = None if self.version else self.stem
        settings = (self.token_pattern, self.lowercase, self.stop_words, self.ngram_range)
        return Splitter(*settings, self.version or 1, old_stem, self.function_name, self._function)

    def _function(self, text: str) -> list[str]:
        if (function := vars(self)["function"]) is None:
            raise InputError(
                f"These terms came from your own tokenizer, {self.function_name}, and a store "
                "holds no code. Pass the new texts through ingest(texts, tokenizer=..., min_df=1, "
                "max_df=1.0) with that function, and give the corpus instead."
            )
        found = function(text)
        tokens = list(found) if isinstance(found, Iterable) and not isinstance(found, str) else None
        if tokens is None or not all(isinstance(token, str) for token in tokens):
            raise InputError(
                f"The tokenizer must return a list of strings, but for {text[:40]!r} it gave "
                f"{found if tokens is None else tokens!r:.80}."
            )
        return [token for token in tokens if token.strip()]

    def _changed_keys(self, words: pa.Array) -> pa.Array:
        """Return the key of each word, or null where that is the word itself."""
        keys = words
        if self.stem and self.version:
            keys = in_python(keys, self._stems)
        if self.splitter().folds_case:
            varied = pc.invert(pc.string_is_ascii(keys))
            folded = in_python(keys.filter(varied), lambda run: [*map(caseless, run)])
            keys = pc.replace_with_mask(keys, varied, folded)
        return pc.if_else(pc.equal(keys, words), pa.scalar(None, STRING), keys)

    def _stems(self, terms: list[str]) -> list[str]:
        # A stemmer has state, so threads cannot share one; its cache is no use on distinct words.
        stem = Stemmer.Stemmer(self.stem, 0).stemWords
        if self.ngram_range == (1, 1):
            return stem(terms)
        return [" ".join(stem(term.split(" "))) for term in terms]


def _is_tokens(texts: pa.Array) -> bool:
    return pa.types.is_nested(texts.type)


def _table_of(words: pa.Array, counts: Sparse) -> pa.Table:
    df, totals = column_sums(counts.data, counts.indices, len(words))
    return pa.table({"term": words, "df": df, "total": totals})
