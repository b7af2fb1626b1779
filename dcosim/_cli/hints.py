"""The file of `--hints`."""

import json

from .._display.tables import read_file
from ..errors import InputError

_FORMS = 'Write a line such as "Lost cards: lost, stolen, missing" for each subject, or use JSON.'


def read_hints(path: str) -> dict[str, list[str]]:
    """Return the hints in a JSON object, or in lines of a title, a colon and terms."""
    try:
        text = read_file(path).decode("utf-8-sig")
        if text.lstrip().startswith("{"):
            return json.loads(text)
    except (UnicodeError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is neither UTF-8 text nor JSON: {error}. {_FORMS}") from None
    hints: dict[str, list[str]] = {}
    for number, line in enumerate(text.splitlines(), 1):
        title, _, terms = line.partition(":")
        phrases = [phrase.strip() for phrase in terms.split(",") if phrase.strip()]
        if line.strip() and not (title.strip() and phrases):
            raise InputError(f"{path}, line {number} lacks a title or terms. {_FORMS}")
        if phrases:
            hints.setdefault(title.strip(), []).extend(phrases)
    if not hints:
        raise InputError(f"{path} holds no hints. {_FORMS}")
    return hints
