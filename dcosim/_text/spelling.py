"""The default tokens: what a word is, and how scripts, capitals and apostrophes are read."""

import unicodedata
from itertools import pairwise
from typing import Any

import regex

_PART = r"[\p{L}\p{M}\p{N}\u200c\u200d]"
#: By the version of the rules: a letter, then letters, marks, digits or joiners, and from version
#: 2 inner apostrophes. Python's \w would cut Hindi at every vowel.
WORD_PATTERNS = {
    1: rf"(?<![\p{{L}}\p{{M}}\p{{N}}])\p{{L}}{_PART}+|\p{{Han}}",
    2: rf"(?<![\p{{L}}\p{{M}}\p{{N}}])\p{{L}}(?:{_PART}|'\p{{L}})+|\p{{Han}}",
}
#: Scripts written without spaces, whose tokens are overlapping pairs of characters.
UNSPACED = regex.compile(
    r"[[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]&&[\p{L}\p{M}]]+",
    regex.V1,
)
#: Soft hyphens and word joiners, which stand inside words.
_INVISIBLE = dict.fromkeys([0xAD, 0x2060])
#: What people type for an apostrophe; \x92 is the curly one of Windows-1252, read as Latin-1.
_APOSTROPHES = regex.compile("[’‘ʼ´`′＇｀\x92]")
_NEGATION = regex.compile(r"(?i)\b(\p{L}*)n't\b")
_IRREGULAR_VERBS = {"ca": "can", "wo": "will", "sha": "shall", "ai": "is"}
_ENDINGS = regex.compile(
    r"""(?ix) (?<=\w) (?:'(?: s | e?d | ll | ve | re | m | em | ing | n ))+ (?!'?\w)
    # Turkish sets the case endings of a name apart.
    | (?<=\w{3}|\d) '(?=\w) (?:l[ae]r)?
      (?: [yns]?[ıiuü]n? | [yn]?[ae] | n?[dt][ae](?:n|ki)? | y?l[aeıiuü] | [dt][ıiuü]r )? (?!'?\w)
    """
)
#: The articles, pronouns and prepositions that French, Italian and Catalan join to the next word.
_ELISIONS = regex.compile(
    r"""(?ix) \b(?: [cçdjlmnstv] | (?:jus|lors|puis|quoi|quel|pres)?qu | (?:a|da|de|ne|su|co|que)ll
    | (?:a|da|de|ne|su)?gl | (?:ness|qualc|ciasc|alc)?un | (?:an|nean|qual)?ch | quest | quant
    | quand | com | cos | dov | senz | tutt | mezz | nient | sott | sopr ) '(?=\w)"""
)
#: Capitals lose these differences: STRASSE is straße, IŞIK is ışık, and ΚΟΣΜΟΣ is κόσμος.
_LOST_IN_CAPITALS = str.maketrans(
    {"ß": "ss", "ı": "i"} | dict(zip("ςάέήίόύώΐΰ", "σαεηιουωϊϋ", strict=True))
)


def _pairs(run: Any) -> str:
    characters = regex.findall(r"\X", run[0])
    return " " + (" ".join(a + b for a, b in pairwise(characters)) or run[0]) + " "


def _verb_and_not(negation: Any) -> str:
    return f"{_IRREGULAR_VERBS.get(negation[1].lower(), negation[1])} not"


def normalised(text: str) -> str:
    """Return the text in NFKC, with the scripts that have no spaces cut into pairs."""
    if text.isascii():
        return text
    return UNSPACED.sub(_pairs, unicodedata.normalize("NFKC", text).translate(_INVISIBLE))


def respelled(text: str, lowercase: bool) -> str:
    """Return the text normalised, with no contractions, possessives or elisions."""
    text = normalised(_APOSTROPHES.sub("'", text))
    if lowercase:
        text = text.lower().replace("i\u0307", "i")  # İ leaves a second dot behind
    if "'" in text:
        text = _ELISIONS.sub("", _NEGATION.sub(_verb_and_not, _ENDINGS.sub("", text)))
    return text


def caseless(word: str) -> str:
    """Return the form that a lower-case word shares with the lower case of its capitals."""
    return word.translate(_LOST_IN_CAPITALS)
