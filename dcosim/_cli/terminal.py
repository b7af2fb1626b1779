"""Writing to the terminal. Users' text is shown there, and never obeyed."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import click


def harmless(value: Any) -> str:
    """Return the value on one line, with escapes in place of characters that steer a terminal."""

    def shown(character: str) -> str:
        steers = unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")
        reorders = "\u202a" <= character <= "\u202e" or "\u2066" <= character <= "\u2069"
        return ascii(character)[1:-1] if steers or reorders else character

    text = str(value)
    return text if text.isprintable() else "".join(map(shown, text))


def printable(table: Any) -> Any:
    """Return a DataFrame with escapes in place of characters that steer a terminal."""
    from .._display.tables import with_texts

    return with_texts(table, harmless)


def say_as_it_is(text: str, err: bool = False) -> None:
    """Print whole lines that are harmless already."""
    from .._runtime.progress import progress_erased

    with progress_erased():
        click.echo(text, nl=False, err=err)


def say(text: Any = "", err: bool = False) -> None:
    say_as_it_is("".join(f"{harmless(line)}\n" for line in str(text).split("\n")), err)


def say_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a table, with numbers to the right of their columns and text to the left."""
    rows = list(rows)
    is_text = [isinstance(cell, str) for cell in (rows[0] if rows else header)]
    lines = [
        header,
        *([f"{c:.4g}" if isinstance(c, float) else harmless(c) for c in r] for r in rows),
    ]
    widths = [min(60, max(map(len, column))) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, is_text, strict=True)
        say("  ".join(c.ljust(w) if text else c.rjust(w) for c, w, text in cells).rstrip())
