"""A cluster's terms in running text: where they stand, and the passage that has most of them."""

import unicodedata
from collections.abc import Sequence
from functools import cache

import regex
import Stemmer

from .._display.text import visible
from .._text.spelling import UNSPACED, caseless
from .prose import ADDRESS, prose_of

#: The characters of a passage. Scripts without spaces say as much in half of them.
PASSAGE = 240
#: The share of a passage that may stand before its first term.
_LEAD = 0.25
_WORD = regex.compile(
    rf"[[\p{{L}}\p{{M}}\p{{N}}\u200c\u200d]--{UNSPACED.pattern.removesuffix('+')}]+", regex.V1
)
_SENTENCE_END = regex.compile(r"[.!?] |[。！？]")

#: Pieces of text, each with whether it is a term.
Marked = list[tuple[str, bool]]
#: Where a term starts and stops, and its rank among the terms.
_Use = tuple[int, int, int]


class TermFinder:
    """Finds terms, given best first, in any case and with any ending that `stem` takes off."""

    def __init__(self, terms: Sequence[str], stem: str | None = None) -> None:
        self._stem = Stemmer.Stemmer(stem).stemWord if stem else str
        self._key = cache(self._key_of)
        self._words: dict[str, int] = {}
        self._others: list[tuple[regex.Pattern, int]] = []
        for rank, term in enumerate(terms):
            for part in term.split():
                if _WORD.fullmatch(part):
                    self._words.setdefault(self._key(part), rank)
                    # The terms of dcosim 0.1.0 are bare stems, which must not be stemmed again.
                    self._words.setdefault(part, rank)
                else:
                    pattern = regex.escape(part)
                    if not UNSPACED.search(part):
                        pattern = rf"(?<!\w){pattern}(?!\w)"
                    self._others.append((regex.compile(pattern, regex.IGNORECASE), rank))

    def _key_of(self, word: str) -> str:
        word = word.lower()
        if word.isascii():
            return self._stem(word)
        return caseless(self._stem(unicodedata.normalize("NFKC", word)))

    def _uses(self, line: str) -> list[_Use]:
        # The parts of an address would draw the passage to a signature.
        prose = ADDRESS.sub(lambda found: " " * len(found[0]), line) if "@" in line else line
        ranks = ((word, self._words.get(self._key(word[0]))) for word in _WORD.finditer(prose))
        uses = [(word.start(), word.end(), rank) for word, rank in ranks if rank is not None]
        for pattern, rank in self._others:
            uses += [(f.start(), f.end(), rank) for f in pattern.finditer(line, overlapped=True)]
        return sorted(uses)

    def passage(self, text: str) -> Marked:
        """Return the part of a text's prose that has most of the terms, in one line, marked."""
        prose = prose_of(text)
        uses = self._uses(line := visible(prose, 2 * len(prose) + PASSAGE))
        is_dense = 2 * sum(map(len, UNSPACED.findall(line))) > len(line)
        start, stop = _best_window(line, uses, PASSAGE // 2 if is_dense else PASSAGE)
        pieces, at = [("…", False)] * (start > 0), start
        for first, last, _ in uses:
            if first < start or last > stop or last <= at:
                continue
            if first > at:
                pieces.append((line[at:first], False))
            # Terms that touch or overlap make one mark.
            earlier = pieces.pop()[0] if pieces and pieces[-1][1] else ""
            pieces.append((earlier + line[max(first, at) : last], True))
            at = last
        return pieces + [(line[at:stop], False)] * (at < stop) + [("…", False)] * (stop < len(line))


def passage_with(terms: Sequence[str], stem: str | None, text: str) -> Marked:
    return TermFinder(terms, stem).passage(text)


def _best_window(line: str, uses: list[_Use], width: int) -> tuple[int, int]:
    if len(line) <= width:
        return 0, len(line)
    lead = int(_LEAD * width)

    def worth(place: int) -> float:
        reach = max(uses[place][0], lead) + width - lead
        ranks = {rank for _, stop, rank in uses[place : place + width // 4] if stop <= reach}
        return sum(1 / (rank + 3) for rank in sorted(ranks))

    first = uses[max(range(len(uses)), key=worth)][0] if uses else 0
    start = min(max(first - lead, 0), len(line) - width)
    if start and (sentence := _SENTENCE_END.search(line, start, first)):
        start = sentence.end()
    elif start and (space := line.find(" ", start, first)) >= 0:
        start = space + 1
    stop = min(start + width, len(line))
    if stop < len(line) and (space := line.rfind(" ", stop - lead // 2, stop + 1)) >= 0:
        stop = space
    return start, stop
