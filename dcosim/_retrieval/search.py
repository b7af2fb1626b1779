"""Searching a corpus by its words and its vectors together, with no fit.

Words score by BM25 over their stems. With vectors, the cosine leads and the words settle close
calls. A rare code earns a bonus, or a long text that has it would lose to short ones that do not.
With vectors all rare words but stop words do, for those are what an encoder knows least.
"""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from .._checks import check_count
from .._embedding.projection import unit_rows
from .._ingest.dataset import Dataset
from .._ingest.pieces import as_text
from .._ingest.texts import readable
from .._kernels.search import search_tile
from .._kernels.vectors import LANES
from .._matrix.matrix import BlockMatrix
from .._matrix.rows import Rows, blocks_of
from .._matrix.steps import reciprocal, scale_rows, with_values
from .._neighbors.exact import arrays_of, new_heaps, ranked_entries, rows_of_heaps
from .._runtime.plan import check_result_fits
from .._runtime.stage import Reduction, run_stage
from .._storage.csr import make_csr, offsets_of
from .._types import Array, Sparse
from ..errors import InputError
from .text_table import text_reader
from .word_index import FORM_BITS, POSTING, Segment, keys_of, open_segments
from .words import Words, tokenizer_of

#: BM25's usual constants: how soon repeats stop counting, and how far length counts against a row.
_SATURATION, _BY_LENGTH = 1.2, 0.75
#: The weight of a word's very form, beside its stem's.
_SAME_FORM = 0.25
#: With vectors, the words' share of a score.
_WORDS_SHARE = 0.1
#: The bonus is this power of an idf over the largest. A code has a digit, and so many characters.
_RARITY_POWER, _SHORTEST_CODE = 4, 4
#: A query's vector is added to those of so many matches, and asked again. Each weighs its score
#: squared over its rank, for weak matches would lead the query astray.
_FEEDBACK = 5
_QUERIES_AT_ONCE, _VECTORS_AT_ONCE = 1_024, 4_096
#: A task reads about this many numbers of vectors, or the pages of this many rows for a query.
_TASK_SIZE = 2**24
_TASK_MEMORY = 2**27

#: Queries, rows and scores.
Matches = tuple[Array, Array, Array]

log = logging.getLogger("dcosim")


@dataclass(frozen=True, eq=False)
class _Queries:
    """A batch of queries. The columns of `weights` are the `stems`, and then the `keys`."""

    stems: list[int]
    keys: list[int]
    weights: Sparse
    #: Each column's worth in a row is `scale` times BM25's, and its `bonus` besides.
    scale: float
    bonus: Array
    mean_length: float
    vectors: Array | None = None


@dataclass(frozen=True, eq=False)
class _Shelf:
    """The rows whose texts lie in one part, or a block of rows with no texts."""

    segment: Segment | None
    #: The first one's place among the searched rows, and their number.
    first: int
    size: int
    #: Their rising numbers in the segment, unless they are all of it.
    chosen: Array | None
    vectors: Rows | None


def _count_uses(segments: list[Segment], stems: list[int]) -> Counter[int]:
    """Return how many rows use each key of these stems."""
    uses: Counter[int] = Counter()
    for segment in segments:
        for _, forms in segment.forms(stems):
            uses.update({key: len(postings) for key, postings in forms.items()})
    return uses


def _is_code(word: str) -> bool:
    return len(word) >= _SHORTEST_CODE and any(map(str.isdigit, word))


def _saturated(counts: Array, lengths: Array, mean_length: float) -> Array:
    damping = lengths * np.float32(_SATURATION * _BY_LENGTH / mean_length)
    return (_SATURATION + 1) * (counts / (counts + damping + _SATURATION * (1 - _BY_LENGTH)))


def _merged(forms: list[Array]) -> Array:
    """Return the postings of a stem, from those of its forms."""
    if len(forms) == 1:
        return forms[0]
    every = np.concatenate([each.view(np.uint64) for each in forms]).view(POSTING)
    _, firsts, homes = np.unique(every["row"], return_index=True, return_inverse=True)
    merged = every[firsts]
    merged["count"] = np.bincount(homes, every["count"]).clip(max=2**16 - 1)
    return merged


def _postings(shelf: _Shelf, queries: _Queries) -> Sparse:
    """Return the queries' columns × the shelf's rows, with what each is worth there."""
    found = dict(shelf.segment.forms(queries.stems)) if shelf.segment else {}
    nothing = np.zeros(0, POSTING)
    lists = [_merged([*found[s].values()]) if s in found else nothing for s in queries.stems]
    lists += [found.get(key >> FORM_BITS, {}).get(key, nothing) for key in queries.keys]
    every = np.concatenate([each.view(np.uint64) for each in [nothing, *lists]]).view(POSTING)
    sizes, rows = [len(each) for each in lists], np.ascontiguousarray(every["row"])
    worth = queries.scale * _saturated(every["count"], every["length"], queries.mean_length)
    worth += queries.bonus.repeat(sizes)
    if shelf.chosen is None:
        return make_csr(worth, rows, offsets_of(sizes), shelf.size)
    places = np.searchsorted(shelf.chosen, rows)
    kept = shelf.chosen.take(places, mode="clip") == rows
    return make_csr(worth[kept], places[kept], offsets_of(kept)[offsets_of(sizes)], shelf.size)


def _tiles(shelf: _Shelf, queries: _Queries) -> Iterator[tuple[int, Sparse, Array]]:
    """Yield runs of rows: the first one's place, their postings, and sums to add those to."""
    postings = _postings(shelf, queries)
    if queries.vectors is None or shelf.vectors is None:
        yield shelf.first, postings, np.zeros((1, -(-shelf.size // LANES) * LANES), np.float32)
        return
    for start in range(0, shelf.size, _VECTORS_AT_ONCE):
        stop = min(start + _VECTORS_AT_ONCE, shelf.size)
        targets = unit_rows(shelf.vectors.window(start, stop).read_single().toarray())
        targets = np.pad(targets, ((0, -len(targets) % LANES), (0, 0)))
        yield shelf.first + start, postings[:, start:stop], queries.vectors @ targets.T


def _best_on(shelves: list[_Shelf], queries: _Queries, count: int) -> Array:
    """Return a heap of each query's best rows on these shelves."""
    heaps, weights = new_heaps(queries.weights.shape[0], count), arrays_of(queries.weights)
    nobody, is_begun = np.full(len(heaps), -1), queries.vectors is not None
    for shelf in shelves:
        for first, postings, sums in _tiles(shelf, queries):
            search_tile(weights, arrays_of(postings), sums, is_begun, first, nobody, heaps)
    return heaps


def _best_of_both(heaps: Array, others: Array) -> Array:
    return np.sort(np.hstack([heaps, others]))[:, -heaps.shape[1] :].copy()


def _spans(items: list[Any], sizes: list[int]) -> list[list[Any]]:
    """Group the items into runs of about a task's size."""
    cuts = np.flatnonzero(np.diff(offsets_of(sizes)[:-1] // _TASK_SIZE)) + 1
    return [items[low:high] for low, high in pairwise([0, *cuts.tolist(), len(items)])]


def check_same_vectors(data: Dataset, other: Dataset, what: str) -> None:
    """Refuse the vectors of `other` if they cannot be compared with the corpus's."""
    assert data.vectors is not None
    assert other.vectors is not None
    own, theirs = data.reading.encoder, other.reading.encoder
    if data.vectors.shape[1] != other.vectors.shape[1] or (
        own and theirs and not own.is_like(theirs)
    ):
        raise InputError(
            f"The vectors of {what} are not of the same kind as the corpus's: they have "
            f"{other.vectors.shape[1]:,} numbers{f', by {theirs.name}' if theirs else ''}, and "
            f"those {data.vectors.shape[1]:,}{f', by {own.name}' if own else ''}. "
            "Make them the same way."
        )


class CorpusSearch:
    """The search of one corpus. It keeps the index open between calls."""

    def __init__(self, data: Dataset) -> None:
        if data.texts is None and data.vectors is None:
            raise InputError(
                "This corpus holds neither texts nor vectors to search. Ingest the texts; or for "
                "a matrix, fit an XSim (dcosim similarity) and search that."
            )
        self._data = data

    def search(self, queries: Any, count: int) -> Matches:
        """Return each query's best rows, best first. Queries are strings, or a dataset's rows."""
        check_count("n", count)
        count = min(int(count), self._data.shape[0])
        batches = (
            self._of_rows(queries) if isinstance(queries, Dataset) else self._of_texts(queries)
        )
        found: list[Matches] = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0, np.float32))]
        for number, (texts, vectors) in enumerate(batches):
            first = number * _QUERIES_AT_ONCE
            size = 64 * (first + len(texts)) * count
            check_result_fits("The table of matches", size, "search for fewer at a time")
            asked, places, scores = self._search_batch(texts, vectors, count)
            rows = places if self._rows is None else self._rows[places]
            found.append((first + asked, rows, scores))
        asked, rows, scores = map(np.concatenate, zip(*found, strict=True))
        return asked, rows, scores

    def _of_texts(self, given: Any) -> Iterator[tuple[pa.Array, Array | None]]:
        listed = [given] if isinstance(given, str) or not np.iterable(given) else list(given)
        if np.ndim(given) > 1 or not all(isinstance(text, str) for text in listed):
            raise InputError("search takes a text, a list of texts, or a corpus of them.")
        data, encoder = self._data, self._data.reading.encoder
        if data.texts is None:
            raise InputError("This corpus holds no texts. Search it with a corpus of vectors.")
        if data.vectors is None or encoder is None or not encoder.is_at_hand:
            encoder = None
            self._say_vectors_are_unused()
        for start in range(0, len(listed), _QUERIES_AT_ONCE):
            texts = as_text(listed[start : start + _QUERIES_AT_ONCE], "Query {}".format)
            texts = readable(texts, tokenizer_of(data))
            yield texts, None if encoder is None else encoder.encode(texts.to_pylist())

    def _of_rows(self, queries: Dataset) -> Iterator[tuple[pa.Array, Array | None]]:
        data, size = self._data, queries.shape[0]
        vectors = queries.vectors if data.vectors else None
        if vectors is not None:
            check_same_vectors(data, queries, "the queries")
        elif queries.texts is None:
            raise InputError("The queries have no texts, nor vectors like the corpus's.")
        else:
            yield from self._of_texts(text_reader(queries.texts, np.arange(size))().to_pylist())
            return
        for start in range(0, size, _QUERIES_AT_ONCE):
            rows = np.arange(start, min(start + _QUERIES_AT_ONCE, size))
            texts = pa.array([""] * len(rows))
            if queries.texts is not None and data.texts is not None:
                texts = readable(text_reader(queries.texts, rows)(), tokenizer_of(data))
            yield texts, vectors.rows.window(start, start + len(rows)).read_single().toarray()

    def _say_vectors_are_unused(self) -> None:
        if self._data.vectors is not None:
            log.warning(
                "Searching by words alone, for what made the vectors is not at hand. In Python, "
                "give the queries as a corpus with vectors of the same kind"
            )

    @cached_property
    def _segments(self) -> list[Segment]:
        texts = self._data.texts
        return [] if texts is None else open_segments(texts, tokenizer_of(self._data))

    @cached_property
    def _rows(self) -> Array | None:
        """A view's rows in the order of their texts, which is that of the search."""
        chosen = None if self._data.texts is None else self._data.texts.chosen
        return None if chosen is None else np.unique(chosen, return_index=True)[1]

    @cached_property
    def _vectors(self) -> BlockMatrix | None:
        vectors = self._data.vectors
        return vectors if vectors is None or self._rows is None else vectors.take(self._rows)

    def _shelves(self, with_vectors: bool) -> list[_Shelf]:
        texts, vectors = self._data.texts, self._vectors if with_vectors else None
        if texts is None:
            assert vectors is not None
            return [_Shelf(None, b.start, b.stop - b.start, None, b.rows) for b in vectors.blocks()]
        offsets = offsets_of(texts.sizes)
        used = None if texts.chosen is None else texts.chosen[self._rows]
        cuts = offsets if used is None else np.searchsorted(used, offsets)
        blocks = vectors and iter(blocks_of(vectors.rows, np.unique(cuts)))
        shelves = []
        for number, (low, high) in enumerate(pairwise(cuts.tolist())):
            if high > low:
                is_whole = used is None or high - low == texts.sizes[number]
                chosen = None if used is None or is_whole else used[low:high] - offsets[number]
                rows = next(blocks).rows if blocks else None
                shelves.append(_Shelf(self._segments[number], low, high - low, chosen, rows))
        return shelves

    def _idf(self, stems: list[int], keys: list[int], n_queries: int) -> Array:
        """Return the idf of the stems and then of the keys in the whole store.

        A word that no row uses counts as rare, or the query's other words would take its share.
        """
        assert self._data.texts is not None
        sizes = self._data.texts.sizes
        spans = _spans(self._segments, [size * n_queries for size in sizes])
        tasks = [partial(_count_uses, span, stems) for span in spans]
        [uses] = run_stage(None, [Reduction(tasks, Counter.__add__)], _TASK_MEMORY)
        stem_uses: Counter[int] = Counter()
        for key, count in uses.items():
            stem_uses[key >> FORM_BITS] += count
        df = np.array([stem_uses[stem] for stem in stems] + [uses[key] for key in keys])
        return np.log((sum(sizes) + 1) / (df.clip(1, sum(sizes)) + 0.5))

    def _weighed(self, texts: pa.Array, with_vectors: bool) -> _Queries:
        """Return the queries, with each word's share of their idf for its weight."""
        words = Words.of(texts)
        if self._data.texts is None or not len(words.codes):
            empty = make_csr(np.zeros(0, np.float32), np.zeros(0), np.zeros(len(texts) + 1), 1)
            return _Queries([], [], empty, 1, np.zeros(0, np.float32), 1)
        tokenizer = tokenizer_of(self._data)
        given = keys_of(words.distinct, tokenizer)
        stems, stem_columns = np.unique(given >> FORM_BITS, return_inverse=True)
        keys, key_columns = np.unique(given, return_inverse=True)
        columns = np.stack([stem_columns, len(stems) + key_columns])
        idf = self._idf(stems.tolist(), keys.tolist(), len(texts))

        cells = np.tile(words.rows, 2), columns[:, words.codes].reshape(-1)
        used = scipy.sparse.csr_array((np.ones(len(cells[0]), bool), cells), (len(texts), len(idf)))
        worth = idf * np.repeat([1, _SAME_FORM], [len(stems), len(keys)])
        weights = with_values(used, worth[used.indices].astype(np.float32))
        weights = scale_rows(weights, reciprocal(weights.sum(axis=1)))

        n_rows, bonus = sum(self._data.texts.sizes), np.zeros(len(idf), np.float32)
        plain = set(tokenizer.stop_words)
        favoured = columns[
            :, [w not in plain if with_vectors else _is_code(w) for w in words.distinct]
        ]
        bonus[favoured] = (idf[favoured] / np.log((n_rows + 1) / 1.5)) ** _RARITY_POWER
        mean_length = max(sum(segment.n_words for segment in self._segments), 1) / n_rows
        scale = _WORDS_SHARE if with_vectors else 1
        return _Queries(stems.tolist(), keys.tolist(), weights, scale, bonus, mean_length)

    def _best(self, queries: _Queries, count: int) -> Matches:
        shelves = self._shelves(queries.vectors is not None)
        cost = queries.weights.shape[0] if queries.vectors is None else queries.vectors.shape[1]
        spans = _spans(shelves, [shelf.size * cost for shelf in shelves])
        tasks = [partial(_best_on, span, queries, count) for span in spans]
        label = "Searching" if len(tasks) > 1 else None
        [heaps] = run_stage(label, [Reduction(tasks, _best_of_both)], _TASK_MEMORY)
        asked, places, scores = ranked_entries(rows_of_heaps(heaps, self._data.shape[0]))
        return asked[scores > 0], places[scores > 0], scores[scores > 0]

    def _search_batch(self, texts: pa.Array, vectors: Array | None, count: int) -> Matches:
        queries = self._weighed(texts, with_vectors=vectors is not None)
        if vectors is None:
            return self._best(queries, count)
        assert self._vectors is not None
        vectors, share = unit_rows(vectors), 1 - _WORDS_SHARE * bool(self._segments)
        asked, places, scores = self._best(replace(queries, vectors=share * vectors), _FEEDBACK)
        if len(asked):
            ranks = np.arange(len(asked)) - np.searchsorted(asked, asked)
            rising, homes = np.unique(places, return_inverse=True)
            found = unit_rows(self._vectors.fetched(rising).to_scipy().toarray())
            np.add.at(
                vectors, asked, (scores.clip(max=1) ** 2 / (ranks + 1))[:, None] * found[homes]
            )
        return self._best(replace(queries, vectors=share * unit_rows(vectors)), count)
