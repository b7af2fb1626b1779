"""The rows as the page's search reads them: as much of each as fits in a small file."""

import base64
import json
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import regex

from .._display.text import visible
from .._estimators.given_rows import LabelledRows
from .._ingest.from_text import SNIPPET_CHARACTERS
from .._results.samples import from_texts

#: In the file, and unpacked in the browser.
MOST_BYTES, _MOST_UNPACKED = 3_000_000, 16_000_000
#: Of more rows than these, not even the ids, or the texts, are worth trying.
_MOST_NAMES, _MOST_TEXTS = 1_000_000, 100_000
_ROWS_A_LINE, _LONGEST_NAME = 2**13, 300
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}'’]+")


def _start(text: str | None) -> str:
    return visible(text or "", SNIPPET_CHARACTERS)


def _start_and_words(text: str) -> str:
    """Return a text's start, and after a tab its other words in order of the alphabet."""
    start = _start(text)
    if not start.endswith("…"):
        return start
    others = set(_WORD.findall(text.lower())) - set(_WORD.findall(start.lower()))
    return f"{start}\t{' '.join(sorted(others))}"


def _lines(given: LabelledRows, texts: Callable[[range], list[str]] | None) -> Iterator[bytes]:
    """Yield JSON for each run of rows: their names, clusters and texts. Like packs best by like."""
    n_rows, names = len(given.labels), given.data.row_names
    for start in range(0, n_rows, _ROWS_A_LINE):
        rows = range(start, min(start + _ROWS_A_LINE, n_rows))
        own = rows if names is None else names[start : rows.stop]
        columns: list[Any] = [
            "\n".join(visible(name, _LONGEST_NAME) for name in own),
            given.labels[start : rows.stop].tolist(),
            texts(rows) if texts else [],
        ]
        line = json.dumps(columns, ensure_ascii=False, separators=(",", ":"))
        yield f"{line}\n".encode(errors="replace")


def _packed(lines: Iterator[bytes]) -> str | None:
    """Return the lines deflated, in base 64; or None as soon as they are too large."""
    packer, packed, size = zlib.compressobj(), bytearray(), 0
    for line in lines:
        packed += packer.compress(line) + packer.flush(zlib.Z_SYNC_FLUSH)
        size += len(line)
        if 4 * len(packed) > 3 * MOST_BYTES or size > _MOST_UNPACKED:
            return None
    return base64.b64encode(packed + packer.flush()).decode()


@dataclass(frozen=True)
class Searchable:
    #: What it has of every row: "words", "starts" or "names", each with those after it.
    holds: str
    packed: str

    @classmethod
    def of(cls, given: LabelledRows) -> Self | None:
        """Return the most that fits, or None if not even the names do."""
        data, n_rows = given.data, len(given.labels)
        choices: dict[str, Callable[[range], list[str]] | None] = {}
        if data.texts and n_rows <= _MOST_TEXTS and data.texts.n_bytes <= _MOST_UNPACKED:
            whole = from_texts(data, dict.fromkeys(range(n_rows), _start_and_words))
            choices["words"] = lambda rows: [whole[row] for row in rows]
        if (snippets := data.snippets) is not None and n_rows <= _MOST_TEXTS:
            choices["starts"] = lambda rows: [*map(_start, snippets[rows.start : rows.stop])]
        if n_rows <= _MOST_NAMES:
            choices["names"] = None
        for holds, texts in choices.items():
            if packed := _packed(_lines(given, texts)):
                return cls(holds, packed)
        return None
