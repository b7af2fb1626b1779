"""An input file, here or at a URL: its bytes and its text."""

import bz2
import contextlib
import io
import lzma
import os
import posixpath
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from isal import igzip

from ..._storage import remote
from ..._storage.folders import open_folder, with_slashes
from ..._types import Array
from ...errors import DcosimError, InputError
from ..reading import file_name, split_query
from ..sources import BATCH_CHARACTERS, MAX_RECORD

#: A cell of two characters takes some twenty times that, on its way to being a number.
BLOCK_CHARACTERS = BATCH_CHARACTERS // 2
#: One task hashes or reads about this much of a large file.
SPAN_BYTES = 2**24
#: A guess at how much larger a compressed file's content is.
_EXPANSION = 5
_TOO_LONG = f"is longer than the limit of {MAX_RECORD:,} characters"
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
    #: For a share of a file: its first and last bytes, and the number of its first line.
    span: tuple[int, int] | None = None
    first_line: int = 1

    def __str__(self) -> str:
        return remote.without_secrets(self.path)

    @property
    def compression(self) -> str:
        name = file_name(self.path).lower()
        return next((end for end in _DECOMPRESSORS if name.endswith(end)), "")

    @property
    def name(self) -> str:
        """The file's own name, less the suffix of its compression."""
        name = file_name(self.path)
        return name[: len(name) - len(self.compression)]

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1].lower()

    @property
    def size(self) -> int:
        return self.stored_size * (_EXPANSION if self.compression else 1)

    @property
    def is_on_web(self) -> bool:
        return self.path.startswith(("http://", "https://"))

    @property
    def folder(self) -> str:
        return posixpath.dirname(split_query(self.path)[0])

    @property
    def whole(self) -> "File":
        return replace(self, span=None, first_line=1)

    def spans(self) -> list["File"]:
        """Return the stored bytes in runs for one task each. Not every web server gives those."""
        if self.stored_size <= SPAN_BYTES or self.is_on_web:
            return [self]
        cuts = [*range(0, self.stored_size, SPAN_BYTES), self.stored_size]
        return [replace(self, span=span) for span in pairwise(cuts)]

    def at(self, line: int) -> str:
        return f"{self}, line {line}"

    def on(self, lines: Any, widths: Any = 1) -> Callable[[int], str]:
        """Return a function from an item's number to its file and line, given items per line."""
        return lambda item: self.at(np.repeat(lines, widths)[item])

    def exists(self) -> bool:
        system, path = remote.filesystem(self.path, self.options)
        return system.exists(path)

    def beside(self, *names: str) -> "File | None":
        """Return the first of these files, plain or gzipped, that is in the same folder."""
        # A web address's query may be what gives the raw file, or the right to read the folder.
        query = split_query(self.path)[1] if self.is_on_web else ""
        names = tuple(f"{name}{ending}{query}" for name in names for ending in ("", ".gz"))
        found = next(filter(open_folder(self.folder or "/").exists, names), None)
        return look_up(f"{self.folder}/{found}", self.encoding) if found else None

    def is_zarr(self) -> bool:
        marks = (f"{self.path}/{name}" for name in ("zarr.json", ".zgroup", ".zarray"))
        return self.is_folder and any(look_up(mark, None) for mark in marks)

    @contextlib.contextmanager
    def parsing(self, what: str, advice: str = "give its format") -> Iterator[None]:
        """Turn whatever a library raises on a damaged file into a message."""
        try:
            yield
        except (DcosimError, MemoryError):
            raise
        except Exception as error:
            has_query = bool(split_query(self.path)[1])  # which the library's message may repeat
            reason = re.sub(r"\?[^\s'\"]+", "", str(error)) if has_query else error
            raise InputError(
                f"{self} cannot be read as {what}: {reason}. Check that it is whole, or {advice}."
            ) from (None if has_query else error)

    @contextlib.contextmanager
    def open(
        self, what: str = "it is named", advice: str = "give its format", unpack: bool = True
    ) -> Iterator[Any]:
        """Open the bytes, for `parsing`."""
        opener: Any = partial(open, self.path, "rb")
        if remote.is_url(self.path):
            sizes = {"block_size": 2**22} if self.span else {}  # or S3 would read 50 MB ahead
            opener = partial(remote.call, self.path, self.options, "open", "rb", **sizes)
        with self.parsing(what, advice), opener() as raw:
            if self.span:
                start, stop = self.span
                share = pa.PythonFile(raw, "r").get_stream(start, stop - start)
                yield io.BufferedReader(share, 2**18)
            else:
                yield _DECOMPRESSORS[self.compression](raw) if self.compression and unpack else raw

    def first_bytes(self, count: int = 16) -> bytes:
        with self.open() as raw:
            return raw.read(count)

    def blocks(self, characters: int = 2**20, start: int = 1) -> Iterator[tuple[int, str]]:
        """Yield runs of whole lines from line `start` on, each with the number of its first."""
        line = self.first_line
        with self.open() as raw:
            text = io.TextIOWrapper(raw, self.encoding or "utf-8")
            try:
                while line < start and (skipped := text.readline(MAX_RECORD)):
                    line += skipped.endswith("\n")
                while block := text.read(characters) + text.readline(MAX_RECORD):
                    # UTF-16 and many binary files are valid UTF-8, but no text starts with zeros.
                    if line == 1 and "\0" in block[:4]:
                        raise self._undecodable(1)
                    following = line + block.count("\n")
                    if len(block) - block.rfind("\n") > MAX_RECORD:
                        raise InputError(f"{self.at(following)} {_TOO_LONG}. Split the line.")
                    yield line, block.removeprefix("\ufeff") if line == 1 else block
                    line = following
            except UnicodeError:
                raise self._undecodable(self._first_unreadable_line()) from None
            except EOFError:
                place = self.at(self._first_unreadable_line())
                raise InputError(f"{place}: the file is cut off. Fetch it again.") from None

    def lines(self, start: int = 1) -> Iterator[tuple[int, str]]:
        for first, block in self.blocks(2**16, start):
            yield from enumerate(block.removesuffix("\n").split("\n"), first)

    def items(self, count: int | None = None, what: str = "rows") -> Array:
        """Return the lines, less spare blank ones at the end. There must be `count`, if given."""
        lines = [line.strip() for _, line in self.lines()]
        while len(lines) > (count or 0) and not lines[-1]:
            lines.pop()
        if count not in (None, len(lines)):
            raise InputError(
                f"{self} has {len(lines):,} lines, but its matrix has {count:,} {what}. "
                "Check that the files belong together and that none is cut off."
            )
        return np.array(lines, object)

    def head(self) -> str:
        return next(self.blocks(2**16), (1, ""))[1]

    def whole_text(self, advice: str) -> str:
        text = "".join(block for _, block in islice(self.blocks(MAX_RECORD // 2), 3))
        if len(text) > MAX_RECORD:
            raise InputError(f"{self} {_TOO_LONG}. {advice}")
        return text

    def _first_unreadable_line(self) -> int:
        line = self.first_line
        with self.open() as raw, contextlib.suppress(UnicodeError, EOFError):
            text = io.TextIOWrapper(raw, self.encoding or "utf-8")
            try:
                while piece := text.readline(MAX_RECORD):
                    line += piece.endswith("\n")
            except UnicodeDecodeError as error:
                line += error.object[: error.start].count(b"\n")
        return line

    def _undecodable(self, line: int) -> InputError:
        return InputError(
            f"{self.at(line)} is not {self.encoding or 'UTF-8'} text. Give the file's encoding "
            "(--encoding), such as cp1252, latin-1 or utf-16; or its format, if it is not text."
        )


def described(path: str, info: dict[str, Any], encoding: str | None) -> File:
    stamp = next((str(info[key]) for key in _STAMPS if key in info), "")
    # Azure marks a folder by an empty blob of its name, and some tools say so in its metadata.
    notes = {key.lower(): str(value).lower() for key, value in (info.get("metadata") or {}).items()}
    is_marker = not info["size"] and "true" in (
        notes.get("hdi_isfolder"),
        notes.get("is_directory"),
    )
    is_folder = info["type"] == "directory" or is_marker
    return File(path, info["size"] or 0, stamp, is_folder, encoding, remote.public_options())


def look_up(path: str, encoding: str | None) -> File | None:
    if remote.is_url(path):
        try:
            return described(path, remote.call(path, remote.public_options(), "info"), encoding)
        except FileNotFoundError:
            return None
    if not os.path.exists(path):
        return None
    status, path = os.stat(path), with_slashes(path)
    return File(path, status.st_size, str(status.st_mtime_ns), os.path.isdir(path), encoding, {})
