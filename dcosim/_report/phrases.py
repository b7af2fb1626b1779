"""Readable terms for scripts without spaces, whose vocabulary is pairs of characters."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

import regex

from .._text.spelling import UNSPACED

#: A character with its marks, as the tokens count them.
_CHARACTER = regex.compile(r"\X")
_LONGEST = 12
#: A character joins a phrase if it stands by this share of the pair's uses, and by two at least.
_FOLLOWS = 0.7


def _is_pair(term: str) -> bool:
    return bool(UNSPACED.fullmatch(term)) and len(_CHARACTER.findall(term)) == 2


def has_pairs(terms: Iterable[str]) -> bool:
    return any(map(_is_pair, terms))


def _grown(phrase: str, text: str) -> str:
    needed = max(_FOLLOWS * text.count(phrase), 2)
    for _ in range(_LONGEST - 2):
        longer: Counter[str] = Counter()
        for before, after in pairwise(text.split(phrase)):
            longer.update(each + phrase for each in _CHARACTER.findall(before[-4:])[-1:])
            longer.update(phrase + each for each in _CHARACTER.findall(after[:4])[:1])
        usual = [
            each for each, n in longer.most_common(2) if n >= needed and UNSPACED.fullmatch(each)
        ]
        if not usual:
            break
        phrase = usual[0]
    return phrase


def readable_terms(terms: Sequence[str], texts: Sequence[str], count: int) -> dict[str, int]:
    """Return the first terms with each pair grown as the texts go on from it, and their ranks.

    So 信用 and 用卡 become 信用卡. Other terms stay as they are.
    """
    text = unused = "\n".join(texts)
    found: dict[str, int] = {}
    for rank, term in enumerate(terms):
        if len(found) == count:
            break
        if not _is_pair(term):
            found.setdefault(term, rank)
        # No character serves two phrases, or one repeated sentence would give a dozen fragments.
        elif 2 * unused.count(term) >= text.count(term) and not any(term in each for each in found):
            grown = _grown(term, unused)
            found[grown] = rank
            unused = unused.replace(grown, "\n")
    return found
