"""Folders in an object store, which has only objects: listing, removing and copying them."""

import contextlib
import glob
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath
from typing import Any

from .options import Options
from .remote import DeniedError, call, filesystem

_REQUESTS_AT_ONCE = 32


def _path(url: str, options: Options) -> str:
    return filesystem(url, options)[1].rstrip("/")


def _has_content(entry: dict[str, Any]) -> bool:
    return entry["type"] != "directory" and entry.get("size") != 0


def entries(url: str, options: Options) -> dict[str, dict[str, Any]]:
    """Describe what is directly inside a folder, by name; or the file that the URL itself is."""
    try:
        listed = call(url, options, "ls", detail=True)
    except FileNotFoundError:
        return {}
    root, found = _path(url, options), {}
    for entry in listed:
        above, slash, name = entry["name"].rstrip("/").rpartition("/")
        # A console marks a folder by an empty object of its name; Azure also lists neighbours.
        if above == root or (above + slash + name == root and _has_content(entry)):
            found[name] = entry
    return found


def occupied_names(url: str, options: Options) -> Iterator[str]:
    # Some stores go on listing a folder for a while after its last file is deleted.
    for name, entry in sorted(entries(url, options).items()):
        is_folder = entry["type"] == "directory"
        if any(occupied_names(f"{url}/{name}", options)) if is_folder else _has_content(entry):
            yield name


def exists(url: str, options: Options) -> bool:
    """Return whether there is a file or folder, also without the right to list its bucket."""
    try:
        call(url, options, "info")
    except FileNotFoundError:
        return False
    except DeniedError:
        # S3 tells only those who may list a bucket that a file is absent, and denies the others.
        above, _, name = url.rpartition("/")
        is_listed = False
        with contextlib.suppress(DeniedError):
            is_listed = name in entries(above, options)
        if is_listed:
            raise
        return False
    return True


def files(url: str, options: Options) -> list[str]:
    prefix = f"{root}/" if (root := _path(url, options)) else ""
    found = [path for path in call(url, options, "find") if path.startswith(prefix)]
    # A folder's marker ends in a slash, but for Azure's, which is known by the files in it.
    homes = {path.rpartition("/")[0] for path in found}
    folders = homes.union(*(map(str, PurePosixPath(home).parents) for home in homes))
    real = (path for path in found if not (path.endswith("/") or path in folders))
    return [path.removeprefix(prefix) for path in real]


def _for_each(request: Callable[[str], object], names: list[str]) -> None:
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        # Scratch may be removed as the interpreter exits, when no pool takes work.
        list((pool.map if threading.main_thread().is_alive() else map)(request, names))


def remove(url: str, options: Options) -> None:
    """Delete a file or folder, or raise if any of its files stays."""

    def remove_file(file: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            call(file, options, "rm_file")

    with contextlib.suppress(FileNotFoundError):
        if _has_content(call(url, options, "info")):
            remove_file(url)
            return
        # fsspec's rm would take run[1] for a pattern, and delete run1 instead.
        if not (is_pattern := glob.has_magic(url)):
            call(url, options, "rm", recursive=True)
        # S3 answers a bulk delete with success even if it denies every key, and s3fs does not
        # look further. A delete of one file tells.
        left = [f"{url}/{name}" for name in files(url, options)]
        _for_each(remove_file, [url] if is_pattern and not left else left)


def copy(url: str, target: str, options: Options) -> None:
    """Have the store itself copy each file. fsspec's copy expands patterns, and may nest."""
    root = _path(target, options)

    def copy_file(name: str) -> None:
        call(f"{url}/{name}", options, "cp_file", f"{root}/{name}")

    _for_each(copy_file, files(url, options))
