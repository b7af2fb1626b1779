"""An input file, here or at a URL: its bytes and its text."""

import bz2
import contextlib
import io
import lzma
import os
import posixpath
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import pyarrow as pa
from isal import igzip, isal_zlib

from ..._storage import remote
from ...errors import DcosimError, InputError
from ..sources import MAX_RECORD

#: A file that can be entered halfway is read by one task for each so many bytes.
SPAN_BYTES = 2**25
#: A guess at how much larger a compressed file's content is.
_EXPANSION = 5
_DAMAGE: Any = (OSError, EOFError, zlib.error, isal_zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_STAMPS = ("ETag", "etag", "mtime", "LastModified", "last_modified", "updated", "created")


def _only_member(raw: Any) -> Any:
    archive = zipfile.ZipFile(raw)
    names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise zipfile.BadZipFile(f"it holds {len(names)} files, not one, so unpack it first")
    return archive.open(names[0])


_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": igzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": partial(pa.CompressedInputStream, compression="zstd"),
    ".zip": _only_member,
}


@dataclass(frozen=True, slots=True)
class File:
    """A file or folder that exists. It is cheap to pickle, and carries no credentials."""

    path: str
    stored_size: int
    #: Its ETag, or else the time of its last change.
    stamp: str
    is_folder: bool
    encoding: str | None
    options: dict[str, Any] = field(repr=False)
    #: Its path below the folder that the user named.
    below: str = ""
    #: If set, only the lines or row groups that start within these bytes are read.
    span: range | None = None

    def __str__(self) -> str:
        return self.path

    @property
    def compression(self) -> str:
        return next((end for end in _DECOMPRESSORS if self.path.lower().endswith(end)), "")

    @property
    def name(self) -> str:
        """The file's own name, less the suffix of its compression."""
        name = posixpath.basename(self.path)
        return name[: len(name) - len(self.compression)]

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1].lower()

    @property
    def size(self) -> int:
        return self.stored_size * (_EXPANSION if self.compression else 1)

    def at(self, line: int) -> str:
        """Return a line's place for a message. `line` counts from the start of the span."""
        if self.span and self.span.start:
            above = replace(self, span=range(self.span.start))
            line += sum(block.count("\n") for _, block in above.blocks())
        return f"{self.path}, line {line}"

    def spans(self) -> list[Self]:
        """Return the file as pieces that tasks can read side by side."""
        if self.compression or self.stored_size <= SPAN_BYTES or self.path.startswith("http"):
            return [self]
        starts = range(0, self.stored_size, SPAN_BYTES)
        return [replace(self, span=range(start, start + SPAN_BYTES)) for start in starts]

    def beside(self, *names: str) -> "File | None":
        """Return the first of these files, plain or gzipped, that is in the same folder."""
        folder = posixpath.dirname(self.path)
        paths = (f"{folder}/{name}{ending}" for name in names for ending in ("", ".gz"))
        return next(filter(None, (look_up(path, self.encoding) for path in paths)), None)

    def holds(self, *names: str) -> bool:
        return any(look_up(f"{self.path}/{name}", None) for name in names)

    @contextlib.contextmanager
    def open(self, as_stored: bool = False) -> Iterator[Any]:
        """Open the decompressed bytes. Faults in reading them become messages."""
        opener = partial(remote.call, self.path, self.options, "open")
        try:
            with opener("rb") if remote.is_url(self.path) else open(self.path, "rb") as raw:
                is_plain = as_stored or not self.compression
                yield raw if is_plain else _DECOMPRESSORS[self.compression](raw)
        except DcosimError:
            raise
        except _DAMAGE as error:
            raise InputError(
                f"{self} cannot be read: {error}. Check that it is whole, and rightly named."
            ) from error

    @contextlib.contextmanager
    def parsing(self, what: str, advice: str = "give its format") -> Iterator[None]:
        """Turn whatever a library's parser raises on a damaged file into a message."""
        try:
            yield
        except (DcosimError, MemoryError):
            raise
        except Exception as error:
            raise InputError(
                f"{self} cannot be read as {what}: {error}. Check that it is whole, or {advice}."
            ) from error

    def first_bytes(self, count: int = 16) -> bytes:
        with self.open() as raw:
            return raw.read(count)

    @contextlib.contextmanager
    def _text(self) -> Iterator[io.TextIOWrapper]:
        with self.open() as raw:
            if self.span:
                start, stop = (_next_line(raw, at) for at in (self.span.start, self.span.stop))
                raw.seek(start)
                raw = io.BytesIO(raw.read(max(stop - start, 0)))
            yield io.TextIOWrapper(raw, self.encoding or "utf-8")

    def blocks(
        self, characters: int = 2**20, start: int = 1, pair_quotes: bool = False
    ) -> Iterator[tuple[int, str]]:
        """Yield runs of whole lines from line `start` on, each with the number of its first."""
        line = 1
        with self._text() as text:
            try:
                while line < start and (skipped := text.readline(MAX_RECORD)):
                    line += skipped.endswith("\n")
                while block := text.read(characters):
                    block += text.readline(MAX_RECORD)
                    self._check_block(block, line)
                    if pair_quotes and block.count('"') % 2:
                        block += _to_next_quote(text)
                        self._check_block(block, line)
                    yield line, block.removeprefix("\ufeff") if line == 1 else block
                    line += block.count("\n")
            except UnicodeError:
                raise self._undecodable(self._first_unreadable_line()) from None
            except EOFError:
                place = self.at(self._first_unreadable_line())
                raise InputError(f"{place}: the file is cut off. Fetch it again.") from None

    def lines(self, start: int = 1) -> Iterator[tuple[int, str]]:
        for first, block in self.blocks(2**16, start):
            yield from enumerate(split_lines(block), first)

    def head(self) -> str:
        return next(self.blocks(2**16), (1, ""))[1]

    def _check_block(self, block: str, line: int) -> None:
        # UTF-16 and many binary files are valid UTF-8, but no text starts with so many zeros.
        if line == 1 and "\0" in block[:4]:
            raise self._undecodable(1)
        if len(block) - block.rfind("\n") > MAX_RECORD:
            place = self.at(line + block.count("\n"))
            raise InputError(
                f"{place} is longer than the limit of {MAX_RECORD:,} characters. "
                "Split it, or check the format."
            )

    def _first_unreadable_line(self) -> int:
        line = 1
        with self._text() as text:
            try:
                while piece := text.readline(MAX_RECORD):
                    line += piece.endswith("\n")
            except UnicodeDecodeError as error:
                line += error.object[: error.start].count(b"\n")
            except (UnicodeError, EOFError):
                pass
        return line

    def _undecodable(self, line: int) -> InputError:
        return InputError(
            f"{self.at(line)} is not {self.encoding or 'UTF-8'} text. Give the file's encoding "
            "(--encoding), such as cp1252, latin-1 or utf-16; or its format, if it is not text."
        )


def split_lines(block: str) -> list[str]:
    return block.removesuffix("\n").split("\n")


def _next_line(raw: Any, position: int) -> int:
    """Return the offset of the first line that starts at or after a position."""
    raw.seek(max(position - 1, 0))
    while position and (piece := raw.read(2**16)):
        if (found := piece.find(b"\n")) >= 0:
            return raw.tell() - len(piece) + found + 1
    return raw.tell()


def _to_next_quote(text: io.TextIOWrapper) -> str:
    """Read lines until one closes an open quote, or it seems that none will."""
    lines, characters = [], 0
    while characters < 2**20 and (line := text.readline(MAX_RECORD)):
        lines.append(line)
        characters += len(line)
        if line.count('"') % 2:
            break
    return "".join(lines)


def described(path: str, info: dict[str, Any], encoding: str | None) -> File:
    stamp = next((str(info[key]) for key in _STAMPS if key in info), "")
    is_folder = info["type"] == "directory"
    return File(path, info["size"] or 0, stamp, is_folder, encoding, remote.public_options())


def look_up(path: str, encoding: str | None) -> File | None:
    if remote.is_url(path):
        try:
            return described(path, remote.call(path, remote.public_options(), "info"), encoding)
        except FileNotFoundError:
            return None
    if not os.path.exists(path):
        return None
    status = os.stat(path)
    return File(path, status.st_size, str(status.st_mtime_ns), os.path.isdir(path), encoding, {})
