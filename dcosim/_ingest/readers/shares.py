"""Cutting large files of text into shares: runs of whole records, for one task each."""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._runtime.stage import run_stage
from ..sources import MAX_RECORD
from .files import File

#: In these, a byte that looks like a line break, a quote or a delimiter always is one.
_ASCII_BASED = re.compile(r"utf-8$|ascii|cp125|iso8859")
_LINE_BREAK = r"(?:\r\n|\r|\n)"


class _Survey(NamedTuple):
    """What is known of the lines that start in a span of a file."""

    offset: int
    n_lines: int
    #: The bytes and lines that are left of a record, if they start in a quoted cell and it ends.
    rest: tuple[int, int] | None = None
    #: Whether they end in a quoted cell, if they start outside one and if they start in one.
    ends_quoted: Sequence[bool] = (False, False)


def _count_lines(text: bytes) -> int:
    lone_returns = text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else 0
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n"))) + lone_returns


def _survey(file: File, delimiter: str | None, skipped: int) -> _Survey | None:
    """Return None if a line is too long, or the lines to skip reach beyond the span."""
    start, stop = file.span or (0, 0)
    with replace(file, span=(start, file.stored_size)).open() as raw:
        content = raw.read(stop - start) + raw.readline(MAX_RECORD)
    if (end := start + len(content)) < file.stored_size and not content.endswith(b"\n"):
        return None
    text = content.partition(b"\n")[2] if start else content
    found = _Survey(end - len(text), _count_lines(text))
    if delimiter is None:
        return found
    if not start:
        text = text.removeprefix("\ufeff".encode(file.encoding or "utf-8", "ignore"))
        text = re.split(_LINE_BREAK.encode(), text, maxsplit=skipped)[-1] if skipped else text
    # Counting quotes would not do: one within a cell, as in 5" disk, opens nothing.
    mark = f"\\x{ord(delimiter):02x}"
    cell = rf' *(?:"(?:[^"]|"")*"|[^ "{mark}\r\n][^{mark}\r\n]*)?'
    record = f"{cell}(?:{mark}{cell})*{_LINE_BREAK}"
    both = pa.array([text, b'"' + text], pa.large_binary())
    ends_quoted = pc.invert(pc.match_substring_regex(both, f"^(?:{record})*$")).to_pylist()
    first = pc.extract_regex(both[1:], f"^(?P<record>{record})")[0].as_py()
    rest = first and (len(first["record"]) - 1, _count_lines(first["record"]))
    return None if found.n_lines < skipped * (not start) else _Survey(*found[:2], rest, ends_quoted)


def _cut(file: File, surveys: Sequence[_Survey]) -> Iterator[File]:
    first_lines, line, is_quoted = {}, 1, False
    for each in surveys:
        if rest := each.rest if is_quoted else (0, 0):
            first_lines[each.offset + rest[0]] = line + rest[1]
        line, is_quoted = line + each.n_lines, each.ends_quoted[is_quoted]
    for span in pairwise(sorted({*first_lines, file.stored_size})):
        yield replace(file, span=span, first_line=first_lines[span[0]])


def shares_of(
    files: Sequence[File],
    is_whole: Callable[[File], bool],
    quoting: Callable[[File], str] | None = None,
    skipped: int = 0,
) -> list[File]:
    """Return the files, with each large one cut at records. This takes a pass over it, in parallel.

    `quoting` gives a file's delimiter, where cells may be quoted and so hold line breaks.
    """

    def surveys_of(file: File) -> list[Callable[[], _Survey | None]]:
        is_plain = _ASCII_BASED.match(codecs.lookup(file.encoding or "utf-8").name)
        if len(spans := file.spans()) == 1 or file.compression or not is_plain or is_whole(file):
            return []
        delimiter = quoting(file) if quoting else None
        return [partial(_survey, span, delimiter, skipped) for span in spans]

    tasks = list(map(surveys_of, files))
    done: Any = iter(run_stage(None, [task for each in tasks for task in each], 8 * MAX_RECORD))
    shares: list[File] = []
    for file, each in zip(files, tasks, strict=True):
        surveys = list(islice(done, len(each)))
        shares += _cut(file, surveys) if surveys and all(surveys) else [file]
    return shares
