"""The short phrases that several texts of one cluster share, in any script."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import regex
import scipy.sparse

from .._types import Array, Sparse
from .spelling import UNSPACED
from .splitting import STRING
from .tokens import Tokenizer

_LETTER = UNSPACED.pattern.removesuffix("+")
_PART = rf"[[\p{{L}}\p{{M}}\p{{N}}\u200c\u200d]--{_LETTER}]"
#: A word or an unspaced character, with the space before it; or anything else, which ends a phrase.
#: The first choice only makes ASCII quick.
_TOKEN = regex.compile(
    rf" ?(?:[a-zA-Z]++(?=[ .,?\n])|{_LETTER}\p{{M}}*|{_PART}+(?:['’-]{_PART}+)*)|(?s:.)", regex.V1
)
#: A phrase has up to four words. An unspaced character counts as half of one.
_MOST_HALVES = 8
_FEWEST_TEXTS = 2
_END = "\0"


def terms_in(texts: Sequence[str], tokenizer: Tokenizer, columns: Array) -> Sparse:
    """Return texts × columns, with a 1 for each term that a text uses."""
    # A user's own function may be slow, or lost with the process that had it.
    plain = replace(tokenizer, function_name=None, ngram_range=(1, tokenizer.ngram_range[1]))
    table, counts = plain.tally(pa.array(texts, STRING))
    uses = counts.tocoo()
    places = plain.columns_of(table, pa.array(columns, STRING))[uses.col]
    cells = np.ones((places >= 0).sum(), np.float32), (uses.row[places >= 0], places[places >= 0])
    return scipy.sparse.csr_array(cells, (len(texts), len(columns))).sign()


@dataclass(frozen=True)
class _Tokens:
    """The texts end to end. Each array has a value for each token."""

    written: list[str]
    rows: Array
    #: Numbers that are the same for the same word: in any case, and as it is spelt.
    words: Array
    spellings: Array
    #: The token's length in halves of a word; more than a phrase has if it is no word.
    halves: Array
    #: Whether a phrase may start or end with it.
    is_term: Array

    @classmethod
    def of(cls, texts: Sequence[str], tokenizer: Tokenizer, columns: Array) -> Self:
        written = _TOKEN.findall("".join(f"{text.replace(_END, '.')}\n{_END}" for text in texts))
        encoded = pa.array(written, STRING).dictionary_encode()
        codes, distinct = encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
        bare = np.array([token.lstrip(" ") for token in distinct], object)
        words = pd.factorize(np.array([token.casefold() for token in bare], object))[0]
        is_unspaced = np.array([not each.isascii() and bool(UNSPACED.match(each)) for each in bare])
        # Numbers end a phrase, so that no title gives away an account's.
        is_word = np.array([token[:1].isalpha() for token in bare])
        n_parts = np.array([1 + token.count("-") for token in bare])
        halves = np.where(is_word, 2 * n_parts - is_unspaced, _MOST_HALVES + 1)
        is_term = is_unspaced | (np.diff(terms_in(list(bare), tokenizer, columns).indptr) > 0)
        rows = np.cumsum(codes == distinct.index(_END))
        by_code = words, pd.factorize(bare)[0], halves, is_term
        return cls(written, rows, *(values[codes] for values in by_code))

    def uses(self, labels: Array) -> Iterator[pd.DataFrame]:
        """Yield, by length, where each text first uses each phrase that its cluster repeats."""
        starts = np.flatnonzero(self.halves <= _MOST_HALVES)
        phrases, spellings, halves = self.words[starts], self.spellings[starts], self.halves[starts]
        for length in range(1, _MOST_HALVES + 1):
            rows, lasts = self.rows[starts], starts + length - 1
            is_first = ~pd.Index(_paired(phrases, rows)).duplicated()
            in_cluster = _paired(phrases, labels[rows])
            is_shared = np.bincount(in_cluster, is_first)[in_cluster] >= _FEWEST_TEXTS
            is_whole = is_shared & is_first & self.is_term[starts] & self.is_term[lasts]
            found = {"phrase": phrases, "spelling": spellings, "start": starts, "row": rows}
            yield pd.DataFrame({n: v[is_whole] for n, v in found.items()}).assign(length=length)
            halves = halves + self.halves[lasts + 1]
            grows = is_shared & (halves <= _MOST_HALVES)
            if not grows.any():
                return
            starts, halves = starts[grows], halves[grows]
            phrases = _paired(phrases[grows], self.words[starts + length])
            spellings = _paired(spellings[grows], self.spellings[starts + length])


def _paired(first: Array, second: Array) -> Array:
    """Return a code from 0 for each pair (first[i], second[i]); equal pairs share one."""
    return pd.factorize(first.astype(np.int64) << 32 | second)[0]


def shared_phrases(
    texts: Sequence[str], labels: Array, tokenizer: Tokenizer, columns: Array
) -> tuple[Array, Sparse]:
    """Return the phrases in their commonest spelling, and texts × phrases with a 1 for each use.

    A phrase starts and ends with one of the `columns`, and two texts with one label have it.
    """
    tokens = _Tokens.of(texts, tokenizer, columns)
    uses = pd.concat(tokens.uses(labels), ignore_index=True)
    phrases, spellings = (_paired(uses[n].values, uses["length"].values) for n in uses.columns[:2])
    order = np.argsort(-np.bincount(spellings)[spellings], kind="stable")
    commonest = uses.iloc[order[np.unique(phrases[order], return_index=True)[1]]]
    spans = zip(commonest["start"].tolist(), commonest["length"].tolist(), strict=True)
    written = np.array(["".join(tokens.written[at : at + n]).lstrip() for at, n in spans], object)
    cells = np.ones(len(uses), np.float32), (uses["row"], phrases)
    return written, scipy.sparse.csr_array(cells, (len(texts), len(written)))
