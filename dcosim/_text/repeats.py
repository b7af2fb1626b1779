"""Finding the passages that otherwise different texts share, such as footers, and removing them.

A passage is a sequence of words, in which all numbers are alike. Learning has two steps:

1. Clauses that many texts have are grown, for as long as those texts agree on the next word.
2. Such a passage is boilerplate if it tells nothing of what its texts are about. A common
   complaint fails this: it stands alone, or comes with like words, or others paraphrase it.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
import scipy.sparse

from .._types import Array, Sparse
from .spelling import UNSPACED
from .splitting import STRING, in_python
from .strip import split_header

#: Passages are learnt from at most this many texts, and about this many characters.
SAMPLE_TEXTS, SAMPLE_CHARACTERS = 10_000, 2**22
#: Of a long text, only this many characters at each end are searched for new passages.
END_CHARACTERS = 3_000
#: A passage must be in this many different texts, and in this share of them.
_FEWEST_TEXTS, _LEAST_SHARE = 8, 0.002
#: A passage grows by a word on which this share of its texts agree.
_AGREEMENT = 0.9
#: From this many words a passage is no chance phrase, and is removed wherever it stands.
_DISTINCT_WORDS = 8
#: From this many it is too long for people to have typed it alike.
_PASTED_WORDS = 20
#: A text says something of its own with this many words that are neither unique nor everywhere.
_OWN_WORDS = 4
#: How much more a passage's texts may resemble each other than the rest: if typed; if pasted.
_MOST_COHESION = 1.5, 3.0
#: The cosine from which a text says what a passage says.
_PARAPHRASE = 0.4

_LETTER = UNSPACED.pattern.removesuffix("+")
#: In scripts with no spaces, each character is a word.
_WORD = regex.compile(rf"({_LETTER}|[[\p{{L}}\p{{M}}\p{{N}}]--{_LETTER}]+)", regex.V1)
_NUMBER = regex.compile(r"\d+")
_BREAK = regex.compile(r"\n|\s[-–—|]+\s|\p{Term}\S*\s|[\p{Term}--\p{ASCII}]", regex.V1)

_Words = tuple[str, ...]


def _length(words: Sequence[str]) -> float:
    """Return the number of words, of which two unspaced characters make one."""
    return sum(0.5 if UNSPACED.match(word) else 1 for word in words)


class _Text:
    """A text as words. Gap i comes before word i, and a last gap follows them all."""

    def __init__(self, text: str) -> None:
        self._parts = [*map(sys.intern, _WORD.split(text))]
        self.gaps = self._parts[::2]
        self.words = tuple(w if w.isalpha() else _NUMBER.sub("0", w) for w in self._parts[1::2])

    def is_break(self, gap: int) -> bool:
        """Return whether a clause ends at this gap."""
        found = self.gaps[gap]
        return gap in (0, len(self.words)) or (found != " " and bool(_BREAK.search(found)))

    def is_clause(self, start: int, stop: int) -> bool:
        """Return whether these words stand apart. A closing phrase needs no full stop before it."""
        is_closing = stop - start > 2 and self.words[start].istitle() and self.is_line_end(stop)
        return is_closing or (self.is_break(start) and self.is_break(stop))

    def is_line_end(self, gap: int) -> bool:
        return gap in (0, len(self.words)) or "\n" in self.gaps[gap]

    def seeds(self) -> Iterator[tuple[int, int]]:
        """Yield the span of each clause; and of the ends, for a footer may lack punctuation."""
        count, width = len(self.words), 3 * _DISTINCT_WORDS // 2
        yield from pairwise(filter(self.is_break, range(count + 1)))
        if count > width:
            yield from ((0, width), (count - width, count))

    def quote(self, start: int, stop: int) -> str:
        """Return these words on one line, with 0 for each number."""
        return " ".join(_NUMBER.sub("0", "".join(self._parts[2 * start + 1 : 2 * stop])).split())

    def without(self, spans: list[tuple[int, int]]) -> str:
        """Return the text less these runs of words, with their punctuation."""
        parts = self._parts.copy()
        for start, stop in spans:
            before, after = self.gaps[start], self.gaps[stop]
            closing = regex.split(r"\s", before)[0] if start else ""
            opening = regex.search(r"(?<=\s)\S*\Z|\Z", after)[0] if stop < len(self.words) else ""
            space = "\n" if "\n" in before + after else " "
            parts[2 * start : 2 * stop + 1] = [""] * (2 * (stop - start) + 1)
            parts[2 * start] = closing + space + opening
        return "".join(parts).strip()


class _Remover:
    def __init__(self, passages: Sequence[str]) -> None:
        every = sorted((_Text(passage).words for passage in passages), key=len, reverse=True)
        self._by_first_word: dict[str, list[tuple[_Words, bool]]] = defaultdict(list)
        for words in every:
            self._by_first_word[words[0]].append((words, _length(words) >= _DISTINCT_WORDS))
        #: A text with none of these holds no passage.
        self.clues = {
            max((p for word in words for p in word.split("0")), key=len) for words in every
        }

    def _matches(self, text: _Text) -> Iterator[tuple[int, int, bool]]:
        """Yield the span of each passage, and whether it is long."""
        stop = 0
        for start, word in enumerate(text.words):
            for words, is_long in self._by_first_word.get(word, ()) if start >= stop else ():
                end = start + len(words)
                if text.words[start:end] == words and (is_long or text.is_clause(start, end)):
                    yield start, (stop := end), is_long
                    break

    def spans(self, text: _Text) -> list[tuple[int, int]]:
        """Return the runs of passages to remove. Short ones must begin or end a line."""
        runs: list[tuple[int, int, bool]] = []
        for start, stop, is_long in self._matches(text):
            if runs and runs[-1][1] == start:
                earlier = runs.pop()
                start, is_long = earlier[0], is_long or earlier[2]
            runs.append((start, stop, is_long))
        return [(a, b) for a, b, sure in runs if sure or text.is_line_end(a) or text.is_line_end(b)]

    def __call__(self, written: str) -> str:
        header, body = split_header(written)
        spans = self.spans(text := _Text(body))
        if spans in ([], [(0, len(text.words))]):
            return written
        return f"{header}\n\n{text.without(spans)}".lstrip()


def without_repeats(texts: pa.Array, passages: Sequence[str]) -> pa.Array:
    """Return the texts without these passages. A text that is nothing else stays whole."""
    if not passages or not len(texts):
        return texts
    remove, texts = _Remover(passages), texts.cast(STRING)
    # Letters and digits mean nothing special in a pattern.
    suspects = pc.match_substring_regex(texts, "|".join(sorted(remove.clues))).fill_null(False)
    changed = in_python(texts.filter(suspects), lambda run: [*map(remove, run)])
    return pc.replace_with_mask(texts, suspects, changed)


def searched_part(text: str) -> str:
    """Return a text without any mail header, and without its middle if it is long."""
    text = split_header(text)[1]
    if len(text) <= 2 * END_CHARACTERS:
        return text
    head, tail = text[:END_CHARACTERS], text[-END_CHARACTERS:]
    # The words at the cut may be broken.
    return regex.sub(r"\w{0,30}\n\0\w{0,30}", "\n", f"{head}\n\0{tail}")


@dataclass(frozen=True)
class _Passage:
    quote: str
    words: _Words
    #: The text and the first word of each occurrence.
    places: list[tuple[int, int]]

    @cached_property
    def rows(self) -> Array:
        return np.unique([row for row, _ in self.places])


class _Search:
    """Finds the passages that many texts share. No word of a text belongs to two."""

    def __init__(self, texts: list[_Text]) -> None:
        self._texts, self._fewest = texts, max(_FEWEST_TEXTS, _LEAST_SHARE * len(texts))
        #: For each word of each text, the number of texts that have its passage, or 0.
        self.shared = [[0] * len(text.words) for text in texts]
        self.passages: list[_Passage] = []
        seeds = defaultdict(set)
        for row, text in enumerate(texts):
            for start, stop in text.seeds():
                seeds[text.words[start:stop]].add((row, start))
        common = [(words, sorted(at)) for words, at in seeds.items() if len(at) >= self._fewest]
        for words, places in sorted(common, key=lambda seed: -len(seed[0]) * len(seed[1])):
            while self._are_many(places := self._free(places, len(words))):
                self._add(*self._grown(places, len(words)))

    def _are_many(self, places: list[tuple[int, int]]) -> bool:
        return len({row for row, _ in places}) >= self._fewest

    def _free(self, places: list[tuple[int, int]], size: int) -> list[tuple[int, int]]:
        return [(row, at) for row, at in places if not any(self.shared[row][at : at + size])]

    def _agreeing(self, places: list[tuple[int, int]], offset: int) -> list[tuple[int, int]]:
        """Return the occurrences that share the commonest unclaimed word at this offset."""
        by_word = defaultdict(list)
        for row, start in places:
            shared, at = self.shared[row], start + offset
            if 0 <= at < len(shared) and not shared[at]:
                by_word[self._texts[row].words[at]].append((row, start))
        return max(by_word.values(), key=len, default=[])

    def _reach(self, places: list[tuple[int, int]], gap: int, step: int) -> list[int]:
        """Return the gaps, from this one outwards, at which the passage could end."""
        gaps, least, unfinished = [gap], _AGREEMENT * len(places), 0
        while len(found := self._agreeing(places, gap + min(step, 0))) >= least:
            if not self._are_many(found):
                break
            places, gap, unfinished = found, gap + step, unfinished + 1
            if 2 * sum(self._texts[row].is_break(at + gap) for row, at in places) > len(places):
                gaps, unfinished = [*gaps, gap], 0
        # Many texts begin with the same word or two, which are no part of their greeting.
        return [gaps[-1], gap if unfinished > 2 else gaps[-1]]

    def _grown(self, places: list[tuple[int, int]], size: int) -> tuple[list[tuple[int, int]], int]:
        (start, far_start), (stop, far_stop) = (
            self._reach(places, 0, -1),
            self._reach(places, size, 1),
        )
        if far_stop - far_start >= _DISTINCT_WORDS:
            start, stop = far_start, far_stop
        for offset in (*range(-1, start - 1, -1), *range(size, stop)):
            places = self._agreeing(places, offset)
        return [(row, at + start) for row, at in places], stop - start

    def _add(self, places: list[tuple[int, int]], size: int) -> None:
        text, start = self._texts[places[0][0]], places[0][1]
        passage = _Passage(
            text.quote(start, start + size), text.words[start : start + size], places
        )
        for row, at in places:
            self.shared[row][at : at + size] = [len(passage.rows)] * size
        self.passages.append(passage)


def _say_more(own: Sparse, rows: Array) -> bool:
    """Return whether most of these texts have content besides their shared passages."""
    return bool(np.median(np.diff(own.indptr)[rows]) >= _OWN_WORDS)


def _have_a_subject(own: Sparse, rows: Array, most: float) -> bool:
    """Return whether these texts are far more like each other than like the rest."""
    has_words = np.diff(own.indptr) > 0
    count, total = has_words[rows].sum(), own[rows].sum(axis=0)
    if (others := has_words.sum() - count) < _FEWEST_TEXTS:
        return False
    within = (total @ total - count) / (count * (count - 1))
    between = total @ (own.sum(axis=0) - total) / (count * others)
    # Cosines spread by about 0.07, so the last term is two standard errors of `within`.
    return within > most * between + 0.2 / count


class _Judge:
    """Tells boilerplate from content, by TF-IDF vectors of the words around a passage."""

    def __init__(self, texts: list[_Text], shared: list[list[int]]) -> None:
        self._codes: dict[str, int] = {}
        words = (word.lower() for text in texts for word in text.words)
        self._columns = np.array([self._codes.setdefault(w, len(self._codes)) for w in words])
        self._rows = np.repeat(np.arange(len(texts)), [len(text.words) for text in texts])
        self._shared, self._shape = np.concatenate(shared), (len(texts), len(self._codes))
        df = np.bincount(self._presence(np.inf).indices)
        #: The number of texts that use each word outside all passages.
        self._other_uses = self._presence(1).sum(axis=0)
        rarity = np.log((1 + len(texts)) / (1 + self._other_uses))
        self._weights = np.where((df > 1) & (2 * df <= len(texts)), rarity, 0)
        self._unshared = self._vectors(1)

    def _presence(self, limit: float) -> Sparse:
        kept = self._shared < limit
        entries = np.ones(kept.sum(), bool), (self._rows[kept], self._columns[kept])
        return scipy.sparse.csr_array(entries, self._shape)

    def _vectors(self, limit: float) -> Sparse:
        """Return a unit row for each text, without the passages that `limit` texts or more have."""
        vectors = self._presence(limit) @ scipy.sparse.diags_array(self._weights)
        vectors.eliminate_zeros()
        lengths = np.sqrt(vectors.power(2).sum(axis=1))
        return (scipy.sparse.diags_array(1 / np.maximum(lengths, 1e-9)) @ vectors).tocsr()

    def is_boilerplate(self, passage: _Passage) -> bool:
        rows, is_pasted = passage.rows, _length(passage.words) >= _PASTED_WORDS
        own = self._unshared
        if is_pasted and not _say_more(own, rows):
            # Beside a footer, a stock complaint is what the text says.
            own = self._vectors(len(rows) / 2)
        columns = list({self._codes[word.lower()] for word in passage.words})
        is_usual_word = len(passage.words) <= 2 and self._other_uses[columns].min() > len(rows)
        return (
            not is_usual_word
            and _say_more(own, rows)
            and not _have_a_subject(own, rows, _MOST_COHESION[is_pasted])
            and (is_pasted or not self._is_paraphrased(columns, rows))
        )

    def _is_paraphrased(self, columns: list[int], rows: Array) -> bool:
        """Return whether several other texts are like these words."""
        vector = np.zeros(self._shape[1])
        vector[columns] = self._weights[columns]
        is_near = self._unshared @ vector > _PARAPHRASE * np.linalg.norm(vector)
        # Those that have all the words hold the passage itself, with no punctuation around it.
        is_near &= (self._unshared[:, columns] > 0).sum(axis=1) < np.count_nonzero(vector)
        is_near[rows] = False
        return is_near.sum() >= max(3, len(rows) / 50)


def learn_repeats(sample: list[str]) -> tuple[str, ...]:
    """Return the boilerplate of these texts, the passages that take most room first."""
    texts = list({text.words: text for text in map(_Text, sample) if text.words}.values())
    search = _Search(texts)
    if not (found := [p for p in search.passages if any(map(str.isalpha, p.quote))]):
        return ()
    found = list(filter(_Judge(texts, search.shared).is_boilerplate, found))
    found.sort(key=lambda passage: -len(passage.words) * len(passage.rows))
    # A clause that stands only within lines would never be removed.
    remover = _Remover([passage.quote for passage in found])
    spans_of = cache(lambda row: remover.spans(texts[row]))

    def is_removed(passage: _Passage) -> bool:
        spans = ((at, spans_of(row)) for row, at in passage.places)
        return 2 * sum(any(a <= at < b for a, b in own) for at, own in spans) > len(passage.places)

    return tuple(dict.fromkeys(passage.quote for passage in found if is_removed(passage)))
