"""Every word, number and symbol of the stored texts, in order, and their hashes.

A corpus's terms leave out the rare, the common and the numbers. Search and copies need them all.
"""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from xxhash import xxh3_64_intdigest

from .._ingest.dataset import Dataset
from .._ingest.sources import BATCH_CHARACTERS
from .._storage.csr import offsets_of
from .._text.spelling import caseless, normalised
from .._text.splitting import STRING, as_mask, in_python
from .._text.tokens import Tokenizer
from .._types import Array

#: What a task needs for the words of one part of the texts.
WORDS_MEMORY = 32 * BATCH_CHARACTERS
#: These tell C++ from C#, and 2+3 from 2*3. A run of them is a word.
_SIGNS = "#$%*+<=>^"
_RUN_OF_SIGNS = f"[{re.escape(_SIGNS)}]+"
_WORD = regex.compile(
    rf"[\p{{L}}\p{{N}}][\p{{L}}\p{{M}}\p{{N}}\u200c\u200d]*|{_RUN_OF_SIGNS}|(?![`|~])\p{{S}}"
)
_HAN = regex.compile(r"\p{Han}")
#: For ASCII: the lower case of what words are made of, and a space for all else.
_LETTERS = np.array(
    [ord(c.lower() if c.isalnum() or c in _SIGNS else " ") for c in map(chr, range(128))], np.uint8
)


def split_words(text: str) -> list[str]:
    """Return a text's words, whatever its Unicode form. A text such as ":-)" is one word.

    Scripts without spaces give pairs of characters, and each Chinese character alone too.
    """
    return _WORD.findall(normalised(text)) + _HAN.findall(text) or "".join(text.split()).split()


def folded_words(text: str) -> list[str]:
    """Return `split_words` in lower case."""
    return caseless(" ".join(split_words(text)).lower().replace("i\u0307", "i")).split()


def _spaced(texts: pa.Array) -> pa.Array:
    """Return each text as its `folded_words` with spaces between. Arrow does those in ASCII."""
    is_plain = as_mask(pc.string_is_ascii(texts)) & as_mask(
        pc.match_substring_regex(texts, "[0-9A-Za-z]")
    )
    padded = pc.replace_substring_regex(texts, _RUN_OF_SIGNS, r" \0 ")
    _, ends, content = padded.buffers()
    letters = _LETTERS.take(np.frombuffer(content or b"", np.uint8), mode="clip")
    buffers = [None, ends, pa.py_buffer(letters)]
    plain = pa.Array.from_buffers(STRING, len(texts), buffers, offset=padded.offset)
    others = in_python(
        texts.filter(~is_plain), lambda run: [" ".join(folded_words(t)) for t in run]
    )
    return pc.replace_with_mask(plain, pa.array(~is_plain), others)


def hashes_of(words: list[str]) -> Array:
    return np.fromiter((xxh3_64_intdigest(word.encode()) for word in words), np.uint64, len(words))


@dataclass(frozen=True, eq=False)
class Words:
    """The words of some texts, in order, as codes."""

    distinct: list[str]
    codes: Array
    #: Where each text's codes begin, and where the last one's end.
    offsets: Array

    @classmethod
    def of(cls, texts: pa.Array) -> Self:
        lists = pc.ascii_split_whitespace(_spaced(texts.cast(STRING).fill_null("")))
        words = lists.flatten()
        # A space at either end of a text leaves an empty word there.
        is_word = as_mask(pc.not_equal(words, ""))
        encoded = pc.dictionary_encode(words.filter(is_word))
        offsets = offsets_of(is_word)[lists.offsets.to_numpy()]
        return cls(encoded.dictionary.to_pylist(), encoded.indices.to_numpy(), offsets)

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    @property
    def rows(self) -> Array:
        """The number of each code's text."""
        return np.arange(len(self.offsets) - 1, dtype=np.int32).repeat(self.lengths)


def tokenizer_of(data: Dataset) -> Tokenizer:
    """Return the tokenizer of a corpus of texts, which says what is stripped from them."""
    assert data.recipe is not None
    assert data.recipe.tokenizer is not None
    return data.recipe.tokenizer
