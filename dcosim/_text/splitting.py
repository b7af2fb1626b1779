"""Splitting texts into words and counting them: plainly in Python, or fast where that agrees."""

import re
import string
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
import Stemmer

from .._storage.csr import offsets_of
from .._types import Array, Sparse
from .spelling import WORD_PATTERNS, caseless, normalised, respelled
from .strings import STRING, STRINGS, as_mask, count_lists, count_runs, in_python, ones_at

_SKLEARN_PATTERN = r"(?u)\b\w\w+\b"
#: Patterns built only of these parts can neither match white space nor look beyond it.
_WITHIN_WORDS = re.compile(
    r"""(\(\?u\))?(
        \\[bwd] | [\w'+*?|)-] | \(\?: | \{\d*,?\d*\}
        | \[ (\\[wd] | \w-\w | [\w'])+ -? \]
        | \[\^ \\W (\\d | \w)* \]
    )+""",
    re.VERBOSE,
)
_AT_WHITE_SPACE = bytes.maketrans(string.whitespace.encode(), b" " * len(string.whitespace))


def _byte_table(within_words: str, lowercase: bool) -> bytes:
    """Return a table that makes a space of any other ASCII than letters, digits and these."""
    kept = (
        each if each.isalnum() or each in within_words else " " for each in map(chr, range(128))
    )
    table = "".join(kept).encode()
    return (table.lower() if lowercase else table) + bytes(range(128, 256))


@dataclass(frozen=True)
class Splitter:
    """The part of a `Tokenizer` that finds words, and n-grams of them, less the stop words."""

    pattern: str | None
    lowercase: bool
    stop_words: tuple[str, ...]
    ngram_range: tuple[int, int]
    version: int
    #: Version 1 stems as it splits.
    stem: str | None
    #: Named if the user's `function` is to find the tokens.
    function_name: str | None
    function: Callable[[str], list[str]]

    @property
    def _is_default(self) -> bool:
        return self.pattern is None and self.function_name is None

    @property
    def folds_case(self) -> bool:
        """Whether words that differ only as `caseless` ignores are one term."""
        return self._is_default and self.lowercase and self.version > 1

    def as_tokens(self, stop_words: set[str]) -> set[str]:
        """Return stop words as they will be met: Don’t as do and not, and daß also as dass."""
        words = {word.lower() for word in stop_words} if self.lowercase else set(stop_words)
        if self._is_default and self.version > 1:
            for word in stop_words:
                found = self._prepare(word)
                if " " not in found or (found.endswith(" not") and " " not in word):
                    words.update(found.split())
        return words | {caseless(word).upper().lower() for word in words if self.folds_case}

    def count(self, texts: pa.Array) -> tuple[pa.Array, Sparse]:
        """Return the distinct words of these texts, and the texts × words counts."""
        if not self._stays_within_words():
            analyse = self.analyser()
            return count_lists(in_python(texts, lambda run: [*map(analyse, run)], STRINGS))
        # A kernel counts runs of letters without the GIL. Python sees only those that are not
        # plain ASCII words, and each of them once.
        if self.pattern in (None, _SKLEARN_PATTERN):
            within_words = "_" if self.pattern else "'`" if self.version > 1 else ""
            runs, uses = count_runs(texts, _byte_table(within_words, self.lowercase))
            plain = as_mask(pc.ascii_is_alnum(runs))
            # The lower case of Σ depends on what follows it, even beyond a full stop.
            if self.folds_case or not pc.any(pc.match_substring(runs.filter(~plain), "Σ")).as_py():
                words, parts = self._split_runs(runs, plain)
                return words, uses @ parts
        runs, uses = count_runs(texts, _AT_WHITE_SPACE)
        words, parts = self._split_runs(runs, np.zeros(len(runs), bool))
        return words, uses @ parts

    def analyser(self) -> Callable[[str], list[str]]:
        """Return the plain function from a text to its words."""
        from sklearn.feature_extraction.text import CountVectorizer

        find = self._finder() if self.function_name is None else self.function
        stem = list if self.stem is None else Stemmer.Stemmer(self.stem).stemWords
        stop_words = frozenset(self.stop_words)
        return CountVectorizer(
            preprocessor=self._prepare,
            tokenizer=lambda text: stem([token for token in find(text) if token not in stop_words]),
            token_pattern=None,
            ngram_range=self.ngram_range,
        ).build_analyzer()

    def _stays_within_words(self) -> bool:
        if self.ngram_range != (1, 1) or self.function_name:
            return False
        return self.pattern is None or (
            _WITHIN_WORDS.fullmatch(self.pattern) is not None
            and "" not in re.findall(self.pattern, "- a1 -")
        )

    def _prepare(self, text: str) -> str:
        if self._is_default and self.version > 1:
            return respelled(text, self.lowercase)
        text = normalised(text) if self._is_default else text
        return text.lower() if self.lowercase else text

    def _finder(self, alternative: str = "") -> Callable[[str], list[str]]:
        if self.pattern is None:
            return regex.compile(WORD_PATTERNS[self.version] + alternative).findall
        return re.compile(self.pattern + alternative).findall

    def _search(self, runs: pa.Array) -> tuple[pa.Array, Array]:
        """Return the tokens of these runs, and the number of the run of each."""
        find = self._finder("|\n")
        found = in_python(runs, lambda some: find(self._prepare("\n".join([*some, ""]))))
        is_end = as_mask(pc.equal(found, "\n"))
        return found.filter(~is_end), np.cumsum(is_end)[~is_end]

    def _split_runs(self, runs: pa.Array, plain: Array) -> tuple[pa.Array, Sparse]:
        """Return the words within these runs, and the runs × words counts."""
        is_word = plain & (pc.binary_length(runs).to_numpy() > 1)
        if self.pattern is None:
            is_word &= as_mask(pc.greater(runs, ":"))  # the digits sort below this
        found, homes = self._search(runs.filter(~plain))
        tokens = pa.concat_arrays([runs.filter(is_word), found])
        homes = np.append(np.flatnonzero(is_word), np.flatnonzero(~plain)[homes])
        wanted = ~as_mask(pc.is_in(tokens, pa.array(self.stop_words, STRING)))
        tokens, homes = tokens.filter(wanted), homes[wanted]
        if self.stem:
            tokens = in_python(tokens, Stemmer.Stemmer(self.stem).stemWords)
        encoded = pc.dictionary_encode(tokens)
        codes = encoded.indices.to_numpy()[np.argsort(homes, kind="stable")]
        offsets = offsets_of(np.bincount(homes, minlength=len(runs)))
        return encoded.dictionary, ones_at(codes, offsets, len(encoded.dictionary))
