"""The index of every word: a segment for each part of the texts, made once and kept beside it.

A segment is one file of pages, and a stem's hash names its page. So a query reads a few pages
of each segment, and nothing is held in memory. A word's key is its stem's hash and then its own,
which puts the forms of a stem side by side.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, pairwise

import numpy as np
import scipy.sparse
import Stemmer

from .._ingest.texts import KeptTexts, read_texts, readable
from .._runtime.run import scratch_folder
from .._runtime.stage import run_stage
from .._storage.arrays import ChunkedArray
from .._storage.folders import Folder
from .._storage.remote import DeniedError
from .._storage.state import fingerprint
from .._text.tokens import Tokenizer
from .._types import Array
from .words import WORDS_MEMORY, Words, hashes_of

#: Raise it with any change to the words or the layout, and segments are made again.
_VERSION = 1
#: A key's first bits name its page, and its last ones tell the forms of a stem apart.
_PAGE_BITS, FORM_BITS = 8, 20
#: A row that uses a word, how often it does, and its length in words.
POSTING = np.dtype([("row", np.int32), ("count", np.uint16), ("length", np.uint16)])
_LARGEST = 2**16 - 1

log = logging.getLogger("dcosim")


def stem_language(tokenizer: Tokenizer) -> str:
    return tokenizer.stem or "english"


def keys_of(words: list[str], tokenizer: Tokenizer) -> Array:
    stems = Stemmer.Stemmer(stem_language(tokenizer), 0).stemWords(words)
    return hashes_of(stems) >> FORM_BITS << FORM_BITS | hashes_of(words) % (1 << FORM_BITS)


def _page_of(key: int) -> int:
    return key >> (64 - _PAGE_BITS)


@dataclass(frozen=True, eq=False)
class Segment:
    folder: Folder
    #: Where each page begins in the file, and where the last one ends.
    borders: Array
    #: The number of words in its texts.
    n_words: int

    def forms(self, stems: list[int]) -> Iterator[tuple[int, dict[int, Array]]]:
        """Yield each of these rising stems that is used here, with the postings of its keys."""
        for number, own in groupby(stems, lambda stem: _page_of(stem << FORM_BITS)):
            span = self.borders[number : number + 2].tolist()
            page = self.folder.read("pages", *span).view(np.uint64)
            size = int(page[0])
            keys, offsets = page[1 : size + 1], page[size + 1 : 2 * size + 2]
            postings, known = page[2 * size + 2 :].view(POSTING), keys >> FORM_BITS
            for stem in own:
                found = np.flatnonzero(known == stem).tolist()
                if found:
                    yield stem, {int(keys[k]): postings[offsets[k] : offsets[k + 1]] for k in found}


def _pages(words: Words, tokenizer: Tokenizer) -> Iterator[Array]:
    """Yield each page as 64-bit numbers: a count, so many keys, their offsets, their postings."""
    keys, ranks = np.unique(keys_of(words.distinct, tokenizer), return_inverse=True)
    cells = np.ones(len(words.codes), np.int32), (ranks[words.codes], words.rows)
    counts = scipy.sparse.csr_array(cells, (len(keys), len(words.lengths)))
    postings = np.empty(counts.nnz, POSTING)
    postings["row"], postings["count"] = counts.indices, counts.data.clip(max=_LARGEST)
    postings["length"] = words.lengths.clip(max=_LARGEST)[counts.indices]
    cuts = np.searchsorted(keys >> (64 - _PAGE_BITS), np.arange(2**_PAGE_BITS + 1, dtype=np.uint64))
    for low, high in pairwise(cuts.tolist()):
        offsets = counts.indptr[low : high + 1].astype(np.uint64)
        own = postings[offsets[0] : offsets[-1]].view(np.uint64)
        head = np.array([high - low], np.uint64)
        yield np.concatenate([head, keys[low:high], offsets - offsets[0], own])


def _outline(part: ChunkedArray, tokenizer: Tokenizer, folder: Folder) -> Array:
    """Return a segment's number of words and its borders. Make it first, unless it is there."""
    if not folder.exists("outline"):
        words = Words.of(readable(read_texts(part), tokenizer))
        borders = folder.write("pages", *_pages(words, tokenizer))
        folder.write("outline", np.append(len(words.codes), borders).astype(np.int64))
    return folder.read("outline").view(np.int64)


def _segments_in(folders: list[Folder], texts: KeptTexts, tokenizer: Tokenizer) -> list[Segment]:
    pairs = zip(texts.parts, folders, strict=True)
    tasks = [partial(_outline, part, tokenizer, folder) for part, folder in pairs]
    label = None if folders[-1].exists("outline") else "Indexing the words"
    outlines = zip(folders, run_stage(label, tasks, WORDS_MEMORY), strict=True)
    return [Segment(folder, outline[1:], int(outline[0])) for folder, outline in outlines]


def open_segments(texts: KeptTexts, tokenizer: Tokenizer) -> list[Segment]:
    """Return the segment of each part. A store that cannot be written gets them in scratch."""
    rules = fingerprint([_VERSION, Stemmer.version(), tokenizer])
    beside = [
        replace(part.folder, path=f"{part.folder.path}-words-{fingerprint([rules, len(part)])}")
        for part in texts.parts
    ]
    try:
        return _segments_in(beside, texts, tokenizer)
    except DeniedError:
        log.info("The store cannot be written, so its index of words will not be kept")
    scratch = scratch_folder()
    folders = [own if own.exists("outline") else scratch / n for n, own in enumerate(beside)]
    return _segments_in(folders, texts, tokenizer)
