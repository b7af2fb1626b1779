"""An input file, here or at a URL: its bytes and its text."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import posixpath
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import pyarrow as pa

from ..._storage import remote
from ..._storage.state import fingerprint
from ...errors import DcosimError, InputError
from ..sources import MAX_RECORD, Source

#: A guess at how much larger a compressed file's content is.
_EXPANSION = 5
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_STAMPS = ("ETag", "etag", "mtime", "LastModified", "last_modified", "updated", "created")


def _only_member(raw: Any) -> Any:
    archive = zipfile.ZipFile(raw)
    names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise zipfile.BadZipFile(f"it holds {len(names)} files, not one, so unpack it first")
    return archive.open(names[0])


_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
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
    #: Changes when the file does.
    stamp: str
    is_folder: bool
    encoding: str | None
    options: dict[str, Any] = field(repr=False)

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
        return f"{self.path}, line {line}"

    def beside(self, *names: str) -> Self | None:
        """The first of these files, plain or gzipped, that is in the same folder."""
        return self._first_in(posixpath.dirname(self.path), names)

    def inside(self, *names: str) -> Self | None:
        return self._first_in(self.path, names)

    def _first_in(self, folder: str, names: Sequence[str]) -> Any:
        paths = (f"{folder}/{name}{ending}" for name in names for ending in ("", ".gz"))
        return next(filter(None, (look_up(path, self.encoding) for path in paths)), None)

    def _open_stored(self) -> Any:
        if remote.is_url(self.path):
            return remote.call(self.path, self.options, "open", "rb")
        return open(self.path, "rb")

    @contextlib.contextmanager
    def open(self) -> Iterator[Any]:
        """The decompressed bytes. Faults in reading them become messages."""
        try:
            with self._open_stored() as raw:
                yield _DECOMPRESSORS[self.compression](raw) if self.compression else raw
        except DcosimError:
            raise
        except _DAMAGE as error:
            raise InputError(
                f"{self} cannot be read: {error}. Check that it is whole, and rightly named."
            ) from error

    @contextlib.contextmanager
    def parsing(self, what: str) -> Iterator[None]:
        """Around a library's parser, which may raise anything when its file is damaged."""
        try:
            yield
        except (DcosimError, MemoryError):
            raise
        except Exception as error:
            raise InputError(
                f"{self} cannot be read as {what}: {error}. "
                "Check that it is whole, or give its format."
            ) from error

    def _decoded(self, raw: Any) -> io.TextIOWrapper:
        return io.TextIOWrapper(raw, self.encoding or "utf-8")

    def blocks(self, characters: int = 2**20) -> Iterator[tuple[int, str]]:
        """Runs of whole lines, each with the number of its first. Every line break is \\n."""
        line = 1
        with self.open() as raw:
            text = self._decoded(raw)
            try:
                while block := text.read(characters):
                    block += text.readline(MAX_RECORD)
                    self._check_block(block, line)
                    yield line, block.removeprefix("\ufeff") if line == 1 else block
                    line += block.count("\n")
            except UnicodeError:
                raise self._undecodable(self._first_unreadable_line()) from None
            except EOFError:
                place = self.at(self._first_unreadable_line())
                raise InputError(f"{place}: the file is cut off. Fetch it again.") from None

    def lines(self, characters: int = 2**16) -> Iterator[tuple[int, str]]:
        for first, block in self.blocks(characters):
            yield from enumerate(block.removesuffix("\n").split("\n"), first)

    def head(self, characters: int = 2**16) -> str:
        return next(self.blocks(characters), (1, ""))[1]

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
        with self.open() as raw:
            text = self._decoded(raw)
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


def described(path: str, info: dict[str, Any], encoding: str | None) -> File:
    """A file, from what its file system says of it."""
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


def source_of(kind: Any, files: Sequence[File], parts: Sequence[Any], **known: Any) -> Source:
    """The source that these files make."""
    name = files[0].path + (f" (and {len(files) - 1:,} more)" if len(files) > 1 else "")
    given: dict[str, Any] = {"name": name, "size": sum(file.size for file in files)} | known
    stamps = [[file.path, file.stored_size, file.stamp] for file in files]
    paths = [file.path for file in files]
    return Source(kind, parts=parts, identify=partial(fingerprint, stamps), paths=paths, **given)
