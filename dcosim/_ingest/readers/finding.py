"""The files of an input: finding them from a path, glob or URL, and knowing them by content."""

import contextlib
import glob
import hashlib
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from os.path import commonprefix
from typing import Any
from urllib.parse import unquote

import xxhash

from ..._runtime import cluster
from ..._runtime.stage import run_stage
from ..._storage import remote
from ..._storage.folders import open_folder, with_slashes
from ..._storage.remote import DeniedError
from ..._storage.state import fingerprint
from ...errors import InputError, MissingFileError
from ..reading import split_query
from ..sources import Source, in_batches
from .files import File, described, look_up

#: Hidden files, and what Spark, Hadoop, Office and file managers leave beside the data.
_LITTER = re.compile(
    r"(^|/)(\.[^/]*|~\$[^/]*|__MACOSX|Thumbs\.db|desktop\.ini|[^/]*_\$folder\$|_SUCCESS|_temporary"
    r"|_(common_|spark_)?metadata|_(committed|started)_[^/]*|_checkpoints?|_delta_log"
    r"|_change_data)(/|$)"
)
_AZURE = ("az://", "abfs://", "abfss://", "adl://")
#: What marks a folder that the command wrote its results to.
_RESULTS = "corpus.zarr/zarr.json"
#: So many folders are asked whether they hold a table with versions. Each costs some requests.
_MOST_FOLDERS = 100


def _below(root: str, file: File) -> File:
    return replace(file, below=split_query(file.path)[0][len(root) :].lstrip("/"))


def common_folder(folders: Sequence[str]) -> str:
    return "/".join(commonprefix([folder.split("/") for folder in folders]))  # noqa: RUF071


def _listed(url: str, method: str, encoding: str | None) -> list[File]:
    found = remote.call(url, remote.public_options(), method, detail=True)
    # A file system lists its own paths, which lack the URL's protocol and perhaps its host.
    start = url[: url.rfind(remote.filesystem(url)[1].lstrip("/"))]
    files = (described(start + path.lstrip("/"), info, encoding) for path, info in found.items())
    # S3 marks a folder by an empty object whose name ends in a slash.
    return [_unmasked(file) for file in files if not file.path.endswith("/")]


def _unmasked(file: File) -> File:
    """Return an empty Azure object as a folder if files lie beneath it."""
    if file.is_folder or file.stored_size or not file.path.startswith(_AZURE):
        return file
    return replace(file, is_folder=bool(open_folder(file.path).names()))


def _matches(pattern: str, encoding: str | None) -> list[File]:
    if remote.is_url(pattern):
        found = _listed(pattern, "glob", encoding)
    else:
        paths = map(os.path.abspath, glob.glob(pattern, recursive=True))
        found = [file for path in paths if (file := look_up(path, encoding))]
    root = posixpath.dirname(re.split(r"[*?[]", pattern)[0])  # above the first wildcard
    root = root if remote.is_url(root) else with_slashes(os.path.abspath(root))
    # A name that the pattern spells out is wanted, whatever it is.
    spelled = set(pattern.split("/"))
    return [
        file
        for file in (_below(root, each) for each in sorted(found, key=lambda file: file.path))
        if not any(map(_LITTER.search, set(file.below.split("/")) - spelled))
        # ** matches each folder and also the files in it, which must not be read twice.
        if not ("**" in pattern and file.is_folder)
    ]


def _find(location: str | os.PathLike[str], encoding: str | None) -> list[File]:
    given = os.fspath(location).removeprefix("file://")
    is_url, (bare, query) = remote.is_url(given), split_query(given)
    pattern = bare.rstrip("/") + query if is_url else with_slashes(os.path.expanduser(given))
    path = pattern if is_url else os.path.abspath(pattern)
    if not is_url and os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        raise InputError(
            f"{given} is a pipe or a device, and can be read only once. Save it first."
        )
    if given and (file := look_up(path, encoding)):
        file = _unmasked(file)
        return [file if file.is_folder else _below(file.folder, file)]
    is_glob = not query and any(sign in given for sign in "*?[")
    if is_glob and (found := _matches(pattern, encoding)):
        return found
    what = "No file matches" if is_glob else "There is no file or folder at"
    advice = " If this is a document, put it in a list." if " " in given else ""
    if query:
        advice = " Its query is not shown; if that is a signature, it may have run out."
    shown = given if is_glob else remote.without_secrets(bare)
    raise MissingFileError(f"{what} {shown[:200]!r}. Check the path.{advice}")


def find_files(locations: Sequence[str | os.PathLike[str]], encoding: str | None) -> list[File]:
    """Return the file or folder of each name, or else those that it matches as a glob, sorted."""
    found = [file for location in locations for file in _find(location, encoding)]
    above = (split_query(file.path)[0].removesuffix(file.below) for file in found)
    root = common_folder([folder.rstrip("/") for folder in above])
    return [_below(root, file) for file in found]


def _refuse_unlisted(error: OSError) -> None:
    raise InputError(f"The folder {error.filename} cannot be read: {error.strerror}.")


def _walk(root: File) -> Iterator[File]:
    seen = set()
    for folder, subfolders, names in os.walk(root.path, True, _refuse_unlisted, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:  # a link that leads back
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not _LITTER.search(name))
        paths = (os.path.join(folder, name) for name in names)
        yield from filter(None, (look_up(p, root.encoding) for p in paths if os.path.isfile(p)))


def files_beneath(root: File) -> list[File]:
    """Return the files in a folder and its subfolders, sorted, less litter and our own results."""
    if not root.is_folder:
        return [root]
    walked = _listed(root.path, "find", root.encoding) if remote.is_url(root.path) else _walk(root)
    inside = f"{root.path.rstrip('/')}/"  # Azure also lists data10 beneath data
    found = [_below(root.path, f) for f in walked if f.path.startswith(inside) and not f.is_folder]
    results = (file.below for file in found if file.below.endswith(f"/{_RESULTS}"))
    ours = tuple(path.removesuffix(_RESULTS) for path in results)
    return [
        replace(file, below=posixpath.join(root.below, file.below))
        for file in sorted(found, key=lambda file: file.path)
        if not (file.below.startswith(ours) or _LITTER.search(file.below))
    ]


def _has_checksum(file: File) -> bool:
    # Object stores keep one, but a web server's ETag may be made of the size and the time.
    return file.path.startswith(("s3://", "s3a://", "gs://", "gcs://")) and bool(file.stamp)


def _hash(file: File) -> str:
    if _has_checksum(file):
        return file.stamp
    with file.open(unpack=False) as raw:
        return hashlib.file_digest(raw, xxhash.xxh3_128).hexdigest()


def _hashes(files: Sequence[File]) -> list[str]:
    return list(map(_hash, files))


def _by_content(files: Sequence[File], meaning: Any) -> str:
    if files and (client := cluster.active_client()) is not None:
        cluster.check_visible(client, str(files[0]), files[0].exists)
    spans = (span for file in files for span in ([file] if _has_checksum(file) else file.spans()))
    runs = in_batches(spans, lambda file: 2**14 + file.stored_size)
    hashes = run_stage(None, [partial(_hashes, run) for run in runs], 2**25)
    return fingerprint([[each for run in hashes for each in run], meaning])


def source_of(
    kind: Any, files: Sequence[File], parts: Sequence[Any], meaning: Any = None, **known: Any
) -> Source:
    """Return the source that files make. `meaning` is what their paths add to their content."""
    name = str(files[0]) + (f" (and {len(files) - 1:,} more)" if len(files) > 1 else "")
    known = {"name": name, "size": sum(file.size for file in files), **known}
    stored = [file for file in files if not file.is_folder]
    return Source(
        kind,
        parts=parts,
        identify=partial(_by_content, stored, [kind, meaning]),
        paths=[file.path for file in files],
        **known,
    )


def depending_on(source: Source, *files: File | None) -> Source:
    """Return the same source, with these further files as part of its identity."""
    present = [file for file in files if file]
    roles = [file and file.below for file in files]
    return replace(
        source, identify=lambda: fingerprint([source.identify(), _by_content(present, roles)])
    )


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
    """Refuse Parquet files of a Delta, Hudi or Iceberg table, unless they are all current."""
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
