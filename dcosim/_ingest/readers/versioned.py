"""Delta, Hudi and Iceberg tables, whose folders keep old versions beside the current files."""

import contextlib
import posixpath
import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from ..._storage.folders import open_folder
from ..._storage.remote import DeniedError
from ...errors import InputError
from .files import File, look_up
from .finding import files_beneath

#: Each costs a request or two in an object store.
_MOST_FOLDERS = 100


def _folders_above(file: File) -> Iterator[str]:
    """Yield the folders that could be the root of the file's table. A partition cannot."""
    folder = file.folder
    while "/" in folder and not folder.endswith(("/", ":")):
        if "=" not in posixpath.basename(folder):
            yield folder
        folder = folder.rpartition("/")[0]


def _are_current(log: File, files: Sequence[File]) -> bool:
    """Return whether a Delta log is whole, removes nothing, and added each of these files."""
    commits = [file for file in files_beneath(log) if re.fullmatch(r"\d+\.json", file.below)]
    added: set[str] = set()
    for _, block in (block for commit in commits for block in commit.blocks()):
        if re.search(r'"remove"\s*:\s*\{', block):
            return False
        added.update(map(unquote, re.findall(r'"path"\s*:\s*"(?:[^"]*/)?([^"/]*)"', block)))
    is_whole = any(int(commit.below.removesuffix(".json")) == 0 for commit in commits)
    return is_whole and (not added or all(file.name in added for file in files))


def _stale_kind(folder: str, files: Sequence[File]) -> str | None:
    if log := look_up(f"{folder}/_delta_log", None):
        own = [file for file in files if file.path.startswith(f"{folder}/")]
        return None if _are_current(log, own) else "a Delta"
    if look_up(f"{folder}/.hoodie", None):
        return "a Hudi"
    notes = f"{posixpath.dirname(folder)}/metadata"
    if folder.endswith("/data") and (found := look_up(notes, None)) and found.is_folder:
        is_iceberg = any(".metadata.json" in name for name in open_folder(notes).names())
        return "an Iceberg" if is_iceberg else None
    return None


def refuse_old_versions(files: Sequence[File]) -> None:
    """Refuse Parquet files that lie in such a table, unless they are known to be current."""
    files = [file for file in files if file.suffix == ".parquet" and not file.is_on_web]
    one_of_each = {file.folder: file for file in files}.values()
    folders = {folder for file in one_of_each for folder in _folders_above(file)}
    for folder in sorted(folders, key=lambda path: (path.count("/"), path))[:_MOST_FOLDERS]:
        with contextlib.suppress(DeniedError):  # the right to read may end below this folder
            if kind := _stale_kind(folder, files):
                raise InputError(
                    f"{folder} belongs to {kind} table, and may hold files that are no longer "
                    "part of it. Read the table with its own library, and give the DataFrame."
                )
