"""The part of a message that is worth showing: its writer's sentences."""

import regex

from .._text.strip import without_quotes

ADDRESS = regex.compile(r"[\w.-]{1,64}@[\w.-]+", regex.ASCII)
_STROKE = r"[-=*_#~|\\/<>+^]"
_STROKES, _RULE = regex.compile(_STROKE), regex.compile(rf"{_STROKE}{{4,}}")
#: A line is a drawing if it has so many strokes, and they are this share of it.
_FEWEST_STROKES, _DRAWN = 4, 0.2
_DASHES, _SIGNATURE_LINES = ("--", "---"), 10
#: Four plain words running, or as much in a script without spaces.
_SENTENCE = regex.compile(r"(?<!\S)(?:[\p{Ll}\p{Lo}]+ ){3}[\p{Ll}\p{Lo}]|\p{Lo}{10}")
#: The line that introduces a quotation, or gives a mail's route.
_ROUTING = regex.compile(r"@.*(?:writes|wrote):|^In article <|\w!\w+![\w.]+!")


def _is_drawing(line: str) -> bool:
    strokes = len(_STROKES.findall(line))
    return strokes >= max(_FEWEST_STROKES, _DRAWN * len("".join(line.split())))


def _is_address(line: str) -> bool:
    return bool(ADDRESS.search(line)) and not _SENTENCE.search(line)


def _without_signature(lines: list[str]) -> list[str]:
    """Drop the last lines from dashes on, or from the start of a block that has an address."""
    start = None
    for place in range(max(len(lines) - _SIGNATURE_LINES, 1), len(lines)):
        if (line := lines[place].strip()) in _DASHES:
            return lines[:place]
        if not line or _is_drawing(line):
            start = place
        if start and _is_address(line) and all(map(str.strip, lines[place:])):
            return lines[:start]
    return lines


def prose_of(text: str) -> str:
    """Return a text without quotations, signature and drawings, unless it is nothing else."""
    lines = without_quotes(text).strip().splitlines()
    if len(lines) < 2:
        return "".join(lines)
    kept = (
        line
        for line in _without_signature(lines)
        if not (_is_drawing(line) or _is_address(line) or _ROUTING.search(line))
    )
    return _RULE.sub(" ", "\n".join(kept)).strip() or "\n".join(lines)
