"""Users' text, made safe to show: it is never markup, mathematics or a control sequence."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

#: Controls, what overrides the direction of writing, and halves of surrogate pairs.
_UNSHOWABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SPACES = re.compile("[ \t\r\n\u2028\u2029]+")


def _spelt_out(character: str) -> str:
    return character.encode("unicode_escape").decode()


def visible(value: Any, limit: int = 60) -> str:
    """Return one line of at most `limit` characters, in which controls are spelt out."""
    line = _SPACES.sub(" ", str(value)).strip(" ")
    line = _UNSHOWABLE.sub(lambda found: _spelt_out(found[0]), line[: limit + 1])
    if len(line) <= limit:
        return line
    return line[: limit - 1].rstrip() + "…"


def visible_name(value: Any, limit: int = 60) -> str:
    """Return a `visible` line cut in the middle, for paths and ids differ at their ends."""
    line = visible(value, 10_000)
    if len(line) <= limit:
        return line
    tail = limit // 3
    return f"{line[: limit - tail - 1]}…{line[-tail:]}"


def direction(texts: Iterable[Any]) -> str:
    """Return "rtl" if most of the texts' letters are written from right to left, or else "ltr"."""
    kinds = [unicodedata.bidirectional(character) for text in texts for character in str(text)[:40]]
    return "rtl" if kinds.count("R") + kinds.count("AL") > kinds.count("L") else "ltr"


def plural(noun: str) -> str:
    return noun + ("es" if noun.endswith("s") else "s")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else plural(noun)}"


def percent(share: float) -> str:
    """Format a share, never as 0% for some nor as 100% for nearly all."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.99 < share < 1:
        return ">99%"
    return f"{share:.1%}" if 0 < share < 0.0995 else f"{share:.0%}"


@lru_cache(maxsize=4096)
def _family_with(character: str, preferred: str) -> str | None:
    from matplotlib.font_manager import fontManager, get_font

    # The last-resort font has a box for every character.
    fonts = [f for f in fontManager.ttflist if f.style == "normal" and "Last Resort" not in f.name]
    for font in sorted(fonts, key=lambda font: (font.name != preferred, font.name)):
        try:
            if get_font(font.fname).get_char_index(ord(character)):
                return font.name
        except (OSError, RuntimeError):
            continue  # Matplotlib's list of fonts outlives their files.
    return None


def for_matplotlib(lines: list[str]) -> tuple[list[str], dict[str, Any]]:
    """Return visible lines, and the text properties that draw them as they are.

    A character that no installed font has is spelt out, since a row of boxes names nothing.
    """
    from matplotlib.font_manager import FontProperties, findfont, get_font

    usual = get_font(findfont(FontProperties())).family_name
    families = {c: _family_with(c, usual) for c in set("".join(lines)) if not c.isascii()}
    missing = {ord(c): _spelt_out(c) for c, family in families.items() if family is None}
    others = sorted({family for family in families.values() if family} - {usual})
    properties = {"parse_math": False, "usetex": False, "fontfamily": [usual, *others]}
    return [line.translate(missing) for line in lines], properties
