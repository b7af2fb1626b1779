"""A place to keep files: in memory, on a local disk, or in an object store.

Chunks are written here as Zarr's `bytes` and `crc32c` codecs define them, rather than through
zarr-python, which would read a lost chunk as zeros and copy every tile twice.
"""

import contextlib
import errno
import io
import json
import logging
import os
import re
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import cloudpickle
import google_crc32c
import numpy as np

from .._types import Array, Location
from ..errors import StoreError
from . import listing, remote
from .options import WEB, protocol_of
from .options import without_secrets as without_secrets
from .remote import DeniedError

log = logging.getLogger("dcosim")
_CHECKSUM_BYTES = 4
_PARTIAL = re.compile(r"(.+)\.[0-9a-f]{32}\.partial", re.DOTALL)


class DamagedChunkError(StoreError):
    """A chunk is not as it was written, so trying again cannot help."""


class MissingChunkError(DamagedChunkError):
    #: Where it was looked for, so that another process can look too.
    folder: "Folder"
    name: str


def _as_bytes(buffer: Any) -> Array:
    if isinstance(buffer, np.ndarray):
        return np.ascontiguousarray(buffer).reshape(-1).view(np.uint8)
    return np.frombuffer(buffer, np.uint8)


def _checksum(payload: Array) -> bytes:
    return google_crc32c.value(payload).to_bytes(_CHECKSUM_BYTES, "little")


@dataclass(frozen=True)
class Folder(ABC):
    """A folder is cheap to pickle, and carries no credentials."""

    path: str
    #: Whatever must live as long as the files are wanted. It stays in this process.
    owner: Any = field(default=None, compare=False, repr=False)

    #: Whether another process could read it.
    is_shared: ClassVar[bool] = True

    def __truediv__(self, name: object) -> Self:
        return replace(self, path=f"{self.path}/{name}")

    def __str__(self) -> str:
        return self.path

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "owner": None}

    @abstractmethod
    def put(self, name: str, parts: Iterable[Any]) -> None:
        """Write a file whole or not at all."""

    @abstractmethod
    def get(self, name: str, start: int = 0, stop: int | None = None) -> Array:
        """Read bytes, or raise FileNotFoundError."""

    @abstractmethod
    def exists(self, name: str) -> bool: ...

    @abstractmethod
    def names(self) -> list[str]:
        """List the files and folders directly inside."""

    @abstractmethod
    def files(self) -> list[str]:
        """List every file beneath, by relative path."""

    @abstractmethod
    def remove(self) -> None:
        """Delete this file or folder, if it is there. Raise a StoreError if any data stays."""

    def remove_or_warn(self) -> None:
        """Delete it, and only warn on failure. For cleanup after an error, or at exit."""
        try:
            self.remove()
        except StoreError as error:
            log.warning("%s", error)

    def occupied_names(self) -> Iterator[str]:
        """Yield the names inside, less those that only mark an empty folder of an object store."""
        return iter(self.names())

    def write(self, name: str, *buffers: Any) -> Array:
        """Write buffers end to end, each with its checksum; return the offsets between them."""
        payloads = [_as_bytes(buffer) for buffer in buffers]
        self.put(name, [part for payload in payloads for part in (payload, _checksum(payload))])
        return np.cumsum([0] + [len(payload) + _CHECKSUM_BYTES for payload in payloads])

    def read(self, name: str, start: int = 0, stop: int | None = None) -> Array:
        """Read back one buffer of `write`."""
        advice = "Restore it, or compute the store again with overwrite."
        try:
            content = self.get(name, start, stop)
        except FileNotFoundError:
            missing = MissingChunkError(f"The chunk {self / name} is missing. {advice}")
            missing.folder, missing.name = self, name
            raise missing from None
        except OSError as error:
            raise StoreError(f"Cannot read {self / name}: {error.strerror}. {advice}") from None
        payload, checksum = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
        if checksum.tobytes() != _checksum(payload):
            raise DamagedChunkError(
                f"The chunk {self / name} is damaged: its checksum fails. {advice}"
            )
        return payload

    def write_json(self, name: str, content: Any) -> None:
        self.put(name, [json.dumps(content, allow_nan=False).encode()])

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(self.get(name).tobytes())
        except (FileNotFoundError, ValueError) as error:
            fault = "missing" if isinstance(error, FileNotFoundError) else "damaged"
            raise DamagedChunkError(
                f"{self / name} is {fault}. Restore it, or compute the store again."
            ) from None

    def copy_to(self, target: "Folder") -> None:
        for name in self.files():
            if name.endswith(".json"):
                target.put(name, [self.get(name)])
            else:
                target.write(name, self.read(name))


@dataclass(frozen=True)
class MemoryFolder(Folder):
    """Keeps the very buffers it is given: no copy and no checksum."""

    #: Unique, for a path is how one folder is known to lie within another.
    path: str = field(default_factory=lambda: f"memory-{uuid.uuid4().hex}")
    contents: dict[str, Array] = field(default_factory=dict, compare=False, repr=False)
    is_shared: ClassVar[bool] = False

    def __getstate__(self) -> dict[str, Any]:
        inside = [f"{self.path}/{name}" for name in self.files()]
        return {**vars(self), "contents": {key: self.contents[key] for key in inside}}

    def put(self, name: str, parts: Iterable[Any]) -> None:
        pieces = [_as_bytes(part) for part in parts]
        whole = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        self.contents[f"{self.path}/{name}"] = whole

    def get(self, name: str, start: int = 0, stop: int | None = None) -> Array:
        if not self.exists(name):
            raise FileNotFoundError(f"{self.path}/{name}")
        return self.contents[f"{self.path}/{name}"][start:stop]

    def write(self, name: str, *buffers: Any) -> Array:
        self.put(name, buffers)
        return np.cumsum([0] + [len(_as_bytes(buffer)) for buffer in buffers])

    def read(self, name: str, start: int = 0, stop: int | None = None) -> Array:
        return self.get(name, start, stop)

    def exists(self, name: str) -> bool:
        return f"{self.path}/{name}" in self.contents

    def names(self) -> list[str]:
        return sorted({name.split("/")[0] for name in self.files()})

    def files(self) -> list[str]:
        prefix = f"{self.path}/"
        return [key.removeprefix(prefix) for key in list(self.contents) if key.startswith(prefix)]

    def remove(self) -> None:
        self.contents.pop(self.path, None)
        for name in self.files():
            del self.contents[f"{self.path}/{name}"]


def _is_denial(error: OSError) -> bool:
    return isinstance(error, PermissionError) or error.errno == errno.EROFS


@contextlib.contextmanager
def explaining_write_errors(path: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            advice = "Free some space and repeat the call; a named store resumes where it stopped."
        else:
            advice = "Choose a place that can be written."
        kind = DeniedError if _is_denial(error) else StoreError
        raise kind(f"Cannot write {path}: {error.strerror}. {advice}") from error


def _not_deleted(folder: Folder, reason: object, is_denied: bool) -> StoreError:
    return (DeniedError if is_denied else StoreError)(
        f"Cannot delete {folder}: {reason}. Its data are still there. Get the right to delete "
        "there and repeat the call, or have it deleted."
    )


@dataclass(frozen=True)
class LocalFolder(Folder):
    def put(self, name: str, parts: Iterable[Any]) -> None:
        target = f"{self.path}/{name}"
        partial = f"{target}.{uuid.uuid4().hex}.partial"
        with explaining_write_errors(target):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            try:
                with open(partial, "wb") as file:
                    file.writelines(parts)
                os.replace(partial, target)
            except BaseException:
                with contextlib.suppress(OSError):
                    os.unlink(partial)
                raise

    def get(self, name: str, start: int = 0, stop: int | None = None) -> Array:
        with open(f"{self.path}/{name}", "rb", buffering=0) as file:
            stop = os.fstat(file.fileno()).st_size if stop is None else stop
            return np.fromfile(file, np.uint8, count=stop - start, offset=start)

    def exists(self, name: str) -> bool:
        return os.path.exists(f"{self.path}/{name}")

    def names(self) -> list[str]:
        if os.path.isfile(self.path):
            return [os.path.basename(self.path)]
        return sorted(os.listdir(self.path)) if os.path.isdir(self.path) else []

    def files(self) -> list[str]:
        found = (path for path in Path(self.path).rglob("*") if path.suffix != ".partial")
        return [path.relative_to(self.path).as_posix() for path in found if path.is_file()]

    def remove(self) -> None:
        try:
            if os.path.isdir(self.path) and not os.path.islink(self.path):
                shutil.rmtree(self.path, ignore_errors=True)
                shutil.rmtree(self.path)  # only to learn why anything is left
            elif os.path.lexists(self.path):  # a read-only volume refuses even to delete nothing
                os.unlink(self.path)
        except OSError as error:
            # A cut-off worker may still write here, and NFS keeps a deleted file while it is open.
            if error.errno not in (errno.ENOENT, errno.ENOTEMPTY, errno.EBUSY):
                raise _not_deleted(self, error.strerror, _is_denial(error)) from None


@dataclass(frozen=True)
class RemoteFolder(Folder):
    #: The storage options that are no secret, for workers that were not given them.
    options: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def __str__(self) -> str:
        # Elsewhere a ? or an @ is a part of the name, by which the folder is opened again.
        return without_secrets(self.path) if protocol_of(self.path) in WEB else self.path

    def _call(self, method: str, name: str, *arguments: Any, **keywords: Any) -> Any:
        return remote.call(f"{self.path}/{name}", self.options, method, *arguments, **keywords)

    def put(self, name: str, parts: Iterable[Any]) -> None:
        self._call("pipe_file", name, b"".join(parts))

    def create(self, name: str, content: bytes) -> None:
        """Write a new file, or raise FileExistsError."""
        self._call("pipe_file", name, content, mode="create")

    def get(self, name: str, start: int = 0, stop: int | None = None) -> Array:
        span = {} if (start, stop) == (0, None) else {"start": start, "end": stop}
        return np.frombuffer(bytearray(self._call("cat_file", name, **span)), np.uint8)

    def exists(self, name: str) -> bool:
        return listing.exists(f"{self.path}/{name}", self.options)

    def names(self) -> list[str]:
        return sorted(listing.entries(self.path, self.options))

    def occupied_names(self) -> Iterator[str]:
        return listing.occupied_names(self.path, self.options)

    def files(self) -> list[str]:
        return listing.files(self.path, self.options)

    def remove(self) -> None:
        try:
            listing.remove(self.path, self.options)
        except DeniedError:
            raise _not_deleted(self, "access is denied", is_denied=True) from None


def with_slashes(path: str) -> str:
    """Return a local path as dcosim spells all paths: with slashes, on Windows too."""
    return path.replace(os.sep, "/")


def open_folder(location: Location) -> Folder:
    """Return the folder at a path or URL. It need not exist yet."""
    name = os.fspath(location).removeprefix("file://")
    if not remote.is_url(name):
        return LocalFolder(with_slashes(os.path.abspath(os.path.expanduser(name))))
    remote.filesystem(name)
    return RemoteFolder(name.rstrip("/"), options=remote.public_options())


def _remove(folder: str, names: list[str], targets: Collection[str] | None) -> None:
    for name in names:
        if (found := _PARTIAL.fullmatch(name)) and (targets is None or found[1] in targets):
            with contextlib.suppress(OSError):
                os.unlink(f"{folder}/{name}")


def remove_partials_of(folder: Folder, targets: Collection[str]) -> None:
    """Delete the unfinished copies of these files, in a folder that others may use too."""
    if isinstance(folder, LocalFolder):
        _remove(folder.path, next(os.walk(folder.path), ("", [], []))[2], targets)


def remove_partials_beneath(folder: Folder) -> None:
    """Delete every unfinished file in a folder that is dcosim's alone."""
    if isinstance(folder, LocalFolder):
        for place, _, names in os.walk(folder.path):
            _remove(place, names, None)


class _Finder(cloudpickle.Pickler):
    """Walks all that a pickle would hold, but for the content of arrays and folders."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.found: list[Folder] = []

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, Folder):
            self.found.append(value)
        return "left out" if isinstance(value, Folder | np.ndarray) else None


def folders_in(value: Any) -> list[Folder]:
    finder = _Finder()
    finder.dump(value)
    return finder.found


def _real_path(folder: Folder) -> str:
    if not isinstance(folder, LocalFolder):
        return f"{folder.path}/"
    return with_slashes(os.path.normcase(os.path.realpath(folder.path))) + "/"


def refuse_own_input(store: Folder, inputs: Any) -> None:
    """Refuse a store that holds the call's own input, for writing a store clears it first."""
    if any(_real_path(folder).startswith(_real_path(store)) for folder in folders_in(inputs)):
        raise StoreError(
            f"{store} holds data that this very call reads, so it cannot be written over. "
            "Choose another place for the result."
        )
