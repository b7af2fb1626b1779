"""Near copies in a corpus: by the words of its texts, by its vectors, or by its columns."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from .._checks import check_choice, check_number
from .._ingest.dataset import Dataset
from .._ingest.texts import joined, readable
from .._matrix.matrix import BlockMatrix
from .._matrix.rows import stack
from .._neighbors.copies import (
    HASHED_WIDTH,
    LEAST_FOR_HASHING,
    CopySearch,
    Pairs,
    at_unit_length,
)
from .._neighbors.graph import search_memory
from .._runtime.plan import Step, is_in_memory, make_plan, refuse_unfit
from .._runtime.run import unnamed_run
from .._storage.folders import Folder
from .._text.tokens import Tokenizer
from .._types import Array, Sparse
from ..errors import InputError
from .search import check_same_vectors
from .text_table import names_at
from .words import WORDS_MEMORY, Words, hashes_of, tokenizer_of

MIN_SCORE = 0.9
#: A word weighs its number of characters, up to this many, and each pair of neighbours so much.
_HEAVIEST_WORD, _PAIR_WEIGHT = 4, 0.75
_MIXER = np.uint64(0x9E3779B97F4A7C15)
#: The bytes that the search stores for each byte of text or of entries, and for each row.
_STORED_PER_BYTE, _STORED_PER_ROW = 10, 600

log = logging.getLogger("dcosim")


def _word_rows(read: Callable[[], pa.Array], tokenizer: Tokenizer) -> Sparse:
    """Return a row for each text, over the hashes of its words and of its pairs of words.

    The weights do not depend on the corpus. An idf would shrink just what many copies share.
    """
    texts = readable(written := read(), tokenizer)
    # A text that is stripped away altogether can still be another's copy.
    is_gone = pc.equal(pc.utf8_trim_whitespace(texts), "")
    words = Words.of(pc.if_else(is_gone, joined(written), texts))
    hashes, rows = hashes_of(words.distinct)[words.codes], words.rows
    sizes = np.fromiter(map(len, words.distinct), np.float32).clip(max=_HEAVIEST_WORD)
    has_next = rows[:-1] == rows[1:]
    pairs = (hashes[:-1] * _MIXER + hashes[1:])[has_next]
    columns = (np.append(hashes, pairs) % HASHED_WIDTH).astype(np.int32)
    weights = np.append(sizes[words.codes], np.full(len(pairs), _PAIR_WEIGHT, np.float32))
    cells = np.append(rows, rows[1:][has_next]), columns
    block = scipy.sparse.csr_array((weights, cells), (len(words.lengths), HASHED_WIDTH))
    np.sqrt(block.data, out=block.data)
    return stack([block], HASHED_WIDTH)


def _rows_to_compare(data: Dataset, compare: str, own: Dataset, folder: Folder) -> BlockMatrix:
    """Return the rows of `data`. Texts are stripped as those of the corpus `own` are."""
    if compare != "words":
        matrix = data.matrix if compare == "columns" else data.vectors
        assert matrix is not None
        return matrix.changed(at_unit_length).cached(folder)
    assert data.texts is not None
    readers, places = data.texts.in_use()
    makers = [partial(_word_rows, read, tokenizer_of(own)) for read in readers]
    matrix = BlockMatrix.made_by(makers, folder, WORDS_MEMORY, "Reading the words")
    return matrix if places is None else matrix.take(places)


def _what_to_compare(compare: str, data: Dataset, against: Dataset | None) -> str:
    check_choice("compare", compare, ("auto", "words", "vectors", "columns"))
    other = against or data
    at_hand = {
        "vectors": data.vectors is not None and other.vectors is not None,
        "words": data.texts is not None and other.texts is not None,
        "columns": np.array_equal(data.column_names_or_numbers, other.column_names_or_numbers),
    }
    choices = [name for name, is_there in at_hand.items() if is_there]
    if not choices:
        raise InputError(
            "The two corpora cannot be compared: both need texts, or vectors, or the same columns."
        )
    if compare not in ("auto", *choices):
        lack = "The two corpora do not share" if against else "This corpus has no"
        raise InputError(f"{lack} {compare} to compare. Compare {' or '.join(choices)}.")
    compare = choices[0] if compare == "auto" else compare
    if compare == "vectors":
        check_same_vectors(data, other, "the other corpus")
    return compare


def _step(compare: str, corpora: list[Dataset]) -> Step:
    n_rows = sum(data.shape[0] for data in corpora)
    if compare == "words":
        size = sum(data.texts.n_bytes for data in corpora if data.texts)
    else:
        matrices = (data.matrix if compare == "columns" else data.vectors for data in corpora)
        size = 4 * sum(matrix.bounds.total for matrix in matrices if matrix)
    memory = max(min(WORDS_MEMORY, 32 * size), search_memory(size // 3, n_rows, 10))
    stored = _STORED_PER_BYTE * size + _STORED_PER_ROW * n_rows
    return Step("find copies", 1 + size // 2**20, memory, stored, 64 * n_rows)


@dataclass(frozen=True, eq=False)
class Copies:
    """The rows of a corpus that are to be dropped, each with the row that it is a copy of."""

    data: Dataset
    dropped: Pairs
    #: The corpus that has the originals, if it is another.
    against: Dataset | None

    @classmethod
    def of(
        cls,
        data: Dataset,
        min_score: float = MIN_SCORE,
        against: Dataset | None = None,
        compare: str = "auto",
        neighbors: str = "auto",
    ) -> "Copies":
        check_number("min_score", min_score, most=1, zero=False)
        check_choice("neighbors", neighbors, ("auto", "exact", "approximate"))
        compare = _what_to_compare(compare, data, against)
        can_hash = compare == "words" and min_score >= LEAST_FOR_HASHING
        if against is not None and neighbors == "approximate" and not can_hash:
            raise InputError(
                "Against another corpus, the search is approximate only for words, and from a "
                f"min_score of {LEAST_FOR_HASHING}. Leave out neighbors."
            )
        log.info("Comparing the rows' %s", compare)
        plan = make_plan([_step(compare, [data, against] if against else [data])], None)
        refuse_unfit(plan)
        with unnamed_run(is_in_memory(plan)) as run:
            rows = _rows_to_compare(data, compare, data, run.work / "rows")
            if blank := int(np.count_nonzero(rows.length_bounds == 0)):
                log.warning("Empty rows, which are nobody's copies: %s", f"{blank:,}")
            search = CopySearch(rows, float(min_score), neighbors, run.work / "search")
            if against is None:
                return cls(data, search.within(), None)
            others = _rows_to_compare(against, compare, data, run.work / "others")
            return cls(data, search.against(others), against)

    @property
    def kept_rows(self) -> Array:
        return np.delete(np.arange(self.data.shape[0]), self.dropped.rows)

    def lines(self) -> tuple[Array, pd.DataFrame]:
        """Return the table of `Corpus.duplicates`, and the row behind each of its lines."""
        rows, groups, scores = self.dropped
        keep = np.zeros(len(rows), bool)
        if self.against is None:
            firsts, homes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
            numbers = np.argsort(np.argsort(-sizes, kind="stable"))
            rows, groups = np.append(firsts, rows), np.append(numbers, numbers[homes])
            scores = np.append(np.ones(len(firsts), np.float32), scores)
            keep = np.append(np.ones(len(firsts), bool), keep)
        table = {"group": groups, "name": names_at(self.data, rows), "score": scores.clip(max=1)}
        order = np.argsort(groups, kind="stable")
        return rows[order], pd.DataFrame(table | {"keep": keep}).take(order).reset_index(drop=True)
