"""Plain text: a document on each line, or a document in each file."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import repeat
from statistics import median

from ...errors import InputError
from ..reading import split_query
from ..sources import ReadOptions, Source, Texts, in_batches
from .files import File
from .finding import common_folder, files_beneath, source_of

#: Opening a file costs about as much as reading this many bytes.
_COST_OF_OPENING = 4096
_MANY_FILES, _SMALL_FILE = 20, 2**14

log = logging.getLogger("dcosim")


def _without_blank_end(lines: Iterable[str]) -> Iterator[str]:
    """A blank line is an empty document, unless nothing follows it."""
    blanks = 0
    for line in lines:
        if not line or line.isspace():
            blanks += 1
            continue
        yield from repeat("", blanks)
        yield line
        blanks = 0


def _lines(file: File, skipped: int) -> Iterator[Texts]:
    lines = (line for _, line in file.lines(1 + skipped))
    return map(Texts, in_batches(_without_blank_end(lines), len))


def _may_be_documents(files: Sequence[File]) -> bool:
    """Return whether files are unlike the parts of a list: many and small, or in paragraphs."""
    if len(files) >= _MANY_FILES and median(file.size for file in files) < _SMALL_FILE:
        return True
    heads = [file.head().strip() for file in files[:5]]
    return 2 * sum(10 * head.count("\n\n") > head.count("\n") for head in heads) > len(heads)


def read_lines(files: Sequence[File], options: ReadOptions) -> Source:
    if len(files) > 1 and options.format is None:
        if _may_be_documents(files):
            raise InputError(
                f"{files[0]} and the other files could each be a document, or hold one on each "
                "line. Give format='folder' for the first, or format='lines' for the second."
            )
        log.warning("Reading each line as a document; for each file, give format='folder'")
    parts = [partial(_lines, file, options.skip_rows or 0) for file in files]
    return source_of("text", files, parts, "lines")


def _name(file: File, root: str) -> str:
    return split_query(file.path)[0][len(root) :]


def _documents(files: Sequence[File], root: str) -> Iterator[Texts]:
    advice = "Split it, or give format='lines' to read each line as a document."
    documents = ((_name(file, root).lstrip("/"), file.whole_text(advice)) for file in files)
    for batch in in_batches(documents, lambda document: len(document[1])):
        names, texts = map(list, zip(*batch, strict=True))
        yield Texts(texts, names, [name.rpartition("/")[0] or None for name in names])


def read_documents(found: Sequence[File], options: ReadOptions) -> Source:
    """Read each file as a document, named by its path and labelled by its subfolder."""
    files = [file for each in found for file in files_beneath(each)]
    root = common_folder([each.folder for each in found])
    root = found[0].path if len(found) == 1 and found[0].is_folder else root
    runs = in_batches(files, lambda file: file.size + _COST_OF_OPENING)
    names = [_name(file, root) for file in files]
    return source_of(
        "text", files, [partial(_documents, run, root) for run in runs], names, name=root
    )
