"""From text to counts of terms."""

import re
import string
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
import Stemmer
import stop_words as stop_word_lists

from .._storage.csr import make_csr, offsets_of
from .._storage.state import stored
from .._types import Array, Sparse
from ..errors import InputError

#: A letter, then letters, marks, digits or joiners. Python's \w would cut Hindi at every vowel.
_WORD = r"(?<![\p{L}\p{M}\p{N}])\p{L}[\p{L}\p{M}\p{N}\u200c\u200d]+|\p{Han}"
#: Scripts written without spaces, whose tokens are overlapping pairs of characters.
_UNSPACED = regex.compile(
    r"[[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]&&[\p{L}\p{M}]]+",
    regex.V1,
)
#: Soft hyphens and word joiners, which stand inside words.
_INVISIBLE = dict.fromkeys([0xAD, 0x2060])
#: Patterns built only of these parts can neither match white space nor look beyond it.
_WITHIN_WORDS = re.compile(
    r"""(\(\?u\))?(
        \\[bwd] | [\w'+*?|)-] | \(\?: | \{\d*,?\d*\}
        | \[ (\\[wd] | \w-\w | [\w'])+ -? \]
        | \[\^ \\W (\\d | \w)* \]
    )+""",
    re.VERBOSE,
)

#: The ASCII characters that part tokens, for the patterns that are known to hold none of them.
_SEPARATORS = {None: string.punctuation, r"(?u)\b\w\w+\b": string.punctuation.replace("_", "")}
#: Python's strings are ten times the size of Arrow's, so it gets this many bytes at a time.
_PYTHON_BYTES = 2**19


def cut_by_bytes(strings: pa.Array, most: int) -> list[slice]:
    """Runs of strings that hold about this many bytes at most; at least one run."""
    ends = np.cumsum(pc.binary_length(strings).to_numpy())
    cuts = np.flatnonzero(np.diff(ends // most)) + 1
    return [slice(*span) for span in pairwise([0, *cuts.tolist(), len(strings)])]


def _in_python(
    strings: pa.Array, change: Callable[[list[str]], Any], kind: pa.DataType
) -> pa.Array:
    runs = cut_by_bytes(strings, _PYTHON_BYTES)
    return pa.concat_arrays([pa.array(change(strings[run].to_pylist()), kind) for run in runs])


def _pairs(run: Any) -> str:
    characters = regex.findall(r"\X", run[0])
    return " " + (" ".join(a + b for a, b in pairwise(characters)) or run[0]) + " "


def _stop_words(choice: str | Iterable[str] | None) -> tuple[str, ...]:
    if choice is None or choice is False:
        return ()
    if not isinstance(choice, str):
        words = set(choice) if isinstance(choice, Iterable) else {choice}
        if not all(isinstance(word, str) for word in words):
            raise InputError("stop_words must be a language, a list of words, or None.")
        return tuple(sorted(map(str, words)))
    if choice == "english":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        return tuple(sorted(ENGLISH_STOP_WORDS))
    if choice not in stop_word_lists.AVAILABLE_LANGUAGES:
        languages = ", ".join(sorted(stop_word_lists.AVAILABLE_LANGUAGES))
        raise InputError(
            f"stop_words must be a list of words, None, or one of {languages}; not {choice!r}."
        )
    return tuple(sorted(set(stop_word_lists.get_stop_words(choice))))


def _tally(codes: Array, offsets: Array, width: int) -> Sparse:
    """Rows of ones at these codes, with repeats not yet summed."""
    return make_csr(np.ones(len(codes), np.float32), codes, offsets, width)


def _tally_lists(lists: pa.Array) -> tuple[pa.Array, Sparse]:
    encoded = pc.dictionary_encode(lists.flatten())
    offsets = offsets_of(pc.list_value_length(lists).to_numpy())
    codes = encoded.indices.to_numpy(zero_copy_only=False, writable=True)
    return encoded.dictionary, _tally(codes, offsets, len(encoded.dictionary))


@stored("tokenizer")
@dataclass(frozen=True)
class Tokenizer:
    token_pattern: str | None
    lowercase: bool
    stop_words: tuple[str, ...]
    ngram_range: tuple[int, int]
    stem: str | None

    @classmethod
    def checked(
        cls,
        token_pattern: str | None,
        lowercase: bool,
        stop_words: str | Iterable[str] | None,
        ngram_range: tuple[int, int],
        stem: bool | str | None,
    ) -> Self:
        try:
            if token_pattern is not None and re.compile(token_pattern).groups > 1:
                raise re.error("it may have one capturing group at most")
        except (re.error, TypeError) as error:
            raise InputError(f"token_pattern {token_pattern!r} cannot be used: {error}.") from None
        if np.shape(ngram_range) != (2,) or not 1 <= ngram_range[0] <= ngram_range[1]:
            raise InputError(f"ngram_range must be a pair such as (1, 2), not {ngram_range!r}.")
        language = "english" if stem is True else stem or None
        if language not in (None, *Stemmer.algorithms()):
            languages = ", ".join(Stemmer.algorithms())
            raise InputError(f"stem must be True or one of {languages}; not {stem!r}.")
        lengths = (int(ngram_range[0]), int(ngram_range[1]))
        unwanted = tuple(sorted({w.lower() if lowercase else w for w in _stop_words(stop_words)}))
        return cls(token_pattern, bool(lowercase), unwanted, lengths, language)

    def count(self, texts: pa.Array) -> tuple[pa.Array, Sparse]:
        """The terms of these texts, and the texts × terms counts."""
        if self._stays_within_words():
            # Arrow splits at white space without the GIL, and Python sees each word only once.
            words, uses = _tally_lists(pc.ascii_split_whitespace(self._simplified(texts)))
            terms, parts = self._split_words(words)
            return terms, uses @ parts
        analyse = self._analyser()
        lists = _in_python(
            texts, lambda run: [*map(analyse, run)], pa.large_list(pa.large_string())
        )
        terms, counts = _tally_lists(lists)
        counts.sum_duplicates()
        return terms, counts

    def _stays_within_words(self) -> bool:
        pattern = self.token_pattern
        simple = pattern is None or _WITHIN_WORDS.fullmatch(pattern) is not None
        matches_nothing = pattern is not None and "" in re.findall(pattern, "- a1 -")
        return self.ngram_range == (1, 1) and simple and not matches_nothing

    def _simplified(self, texts: pa.Array) -> pa.Array:
        """Texts with the same tokens but far fewer distinct words: no capitals, no punctuation."""
        _, offsets, buffer = texts.buffers()
        separators, content = _SEPARATORS.get(self.token_pattern), bytes(buffer or b"")
        # The lower case of Σ depends on what follows it, even beyond a full stop.
        if separators is None or "Σ".encode() in content:
            return texts
        capitals = string.ascii_uppercase if self.lowercase else ""
        old, new = separators + capitals, " " * len(separators) + capitals.lower()
        simple = pa.py_buffer(content.translate(bytes.maketrans(old.encode(), new.encode())))
        return pa.Array.from_buffers(
            texts.type, len(texts), [None, offsets, simple], 0, texts.offset
        )

    def _prepare(self, text: str) -> str:
        if self.token_pattern is None and not text.isascii():
            text = _UNSPACED.sub(_pairs, unicodedata.normalize("NFKC", text).translate(_INVISIBLE))
        return text.lower() if self.lowercase else text

    def _finder(self, alternative: str = "") -> Callable[[str], list[str]]:
        if self.token_pattern is None:
            return regex.compile(_WORD + alternative).findall
        return re.compile(self.token_pattern + alternative).findall

    def _stemmer(self) -> Callable[[list[str]], list[str]]:
        # A stemmer has state, so threads cannot share one.
        return list if self.stem is None else Stemmer.Stemmer(self.stem).stemWords

    def _analyser(self) -> Callable[[str], list[str]]:
        from sklearn.feature_extraction.text import CountVectorizer

        find, stem, stop_words = self._finder(), self._stemmer(), frozenset(self.stop_words)
        return CountVectorizer(
            preprocessor=self._prepare,
            tokenizer=lambda text: stem([token for token in find(text) if token not in stop_words]),
            token_pattern=None,
            ngram_range=self.ngram_range,
        ).build_analyzer()

    def _split_words(self, words: pa.Array) -> tuple[pa.Array, Sparse]:
        """The terms within these words, and the words × terms counts."""
        find = self._finder("|\n")

        def search(run: list[str]) -> list[str]:
            return find("\n".join([*map(self._prepare, run), ""]))

        encoded = pc.dictionary_encode(_in_python(words, search, pa.large_string()))
        tokens, codes = encoded.dictionary, encoded.indices.to_numpy()
        unwanted = pa.array(["\n", *self.stop_words], pa.large_string())
        wanted = ~pc.is_in(tokens, unwanted).to_numpy(zero_copy_only=False)
        kept = tokens.filter(wanted)
        if self.stem is not None:
            kept = _in_python(kept, self._stemmer(), pa.large_string())
        terms = pc.dictionary_encode(kept)
        term_of_token = np.full(len(tokens), -1, np.int32)
        term_of_token[wanted] = terms.indices.to_numpy()
        found_terms = term_of_token[codes]
        word_ends = np.cumsum(found_terms >= 0)[codes == pc.index(tokens, "\n").as_py()]
        offsets = np.append(0, word_ends)
        return terms.dictionary, _tally(
            found_terms[found_terms >= 0], offsets, len(terms.dictionary)
        )
