"""Splitting texts into words and counting them: plainly in Python, or fast where that agrees."""

import re
import string
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
import Stemmer

from .._kernels.words import count_words
from .._storage.csr import make_csr, offsets_of
from .._types import Array, Sparse
from .spelling import WORD_PATTERNS, caseless, normalised, respelled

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
STRING = pa.large_string()
STRINGS = pa.large_list(STRING)
#: Python's strings are ten times the size of Arrow's, so it gets this many bytes at a time.
_PYTHON_BYTES = 2**19


def cut_by_bytes(strings: pa.Array, most: int) -> list[slice]:
    """Return runs of strings that hold about this many bytes at most; at least one run."""
    ends = np.cumsum(pc.binary_length(strings).fill_null(0).to_numpy())
    cuts = np.flatnonzero(np.diff(ends // most)) + 1
    return [slice(*span) for span in pairwise([0, *cuts.tolist(), len(strings)])]


def in_python(
    strings: pa.Array, change: Callable[[list[str]], Any], kind: pa.DataType = STRING
) -> pa.Array:
    """Return what `change` makes of the strings, which it is given a list at a time."""
    runs = cut_by_bytes(strings, _PYTHON_BYTES)
    return pa.concat_arrays([pa.array(change(strings[run].to_pylist()), kind) for run in runs])


def as_mask(flags: pa.Array) -> Array:
    """Return Arrow's booleans as NumPy's."""
    return flags.to_numpy(zero_copy_only=False)


def ones_at(codes: Array, offsets: Array, width: int) -> Sparse:
    """Return rows of ones at these codes, with repeats not yet summed."""
    return make_csr(np.ones(len(codes), np.float32), codes, offsets, width)


def count_lists(lists: pa.Array) -> tuple[pa.Array, Sparse]:
    """Return the distinct strings of these lists, and the lists × strings counts."""
    encoded = pc.dictionary_encode(lists.flatten().cast(STRING), null_encoding="encode")
    offsets = offsets_of(pc.list_value_length(lists).fill_null(0).to_numpy())
    codes = encoded.indices.to_numpy(zero_copy_only=False, writable=True)
    counts = ones_at(codes, offsets, len(encoded.dictionary))
    counts.sum_duplicates()
    return encoded.dictionary, counts


def count_runs(texts: pa.Array, table: bytes) -> tuple[pa.Array, Sparse]:
    """Return the distinct runs between spaces, and the texts × runs counts.

    The texts' bytes first pass through `table`, as in `bytes.translate`.
    """
    _, ends, content = texts.buffers()
    offsets = np.frombuffer(ends, np.int64, len(texts) + 1, 8 * texts.offset).copy()
    text = np.frombuffer(content or b"", np.uint8)
    text.flags.writeable = False  # or a writable buffer would need a kernel of its own
    letters, bounds, *counts = count_words(text, offsets, np.frombuffer(table, np.uint8))
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(letters)]
    runs = pa.Array.from_buffers(STRING, len(bounds) - 1, buffers)
    return runs, make_csr(counts[0], counts[1], counts[2], len(runs))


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
