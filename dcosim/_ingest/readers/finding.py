"""From a path, glob or URL to the files that it stands for."""

import glob
import os
from collections.abc import Iterator

from ..._storage import remote
from ...errors import InputError, MissingFileError
from .files import File, described, look_up

#: What tools leave beside the data.
_LITTER = ("_SUCCESS", "_metadata", "_common_metadata", "__MACOSX", "Thumbs.db", "desktop.ini")
#: What marks a folder that the command wrote its results to.
_RESULTS = "corpus.zarr/zarr.json"


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in _LITTER


def _listed(url: str, method: str, encoding: str | None) -> list[File]:
    found = remote.call(url, remote.public_options(), method, detail=True)
    # A file system lists its own paths, which lack the URL's protocol and perhaps its host.
    start = url[: url.rfind(remote.filesystem(url)[1].lstrip("/"))]
    return [described(start + path.lstrip("/"), info, encoding) for path, info in found.items()]


def _matches(pattern: str, encoding: str | None) -> list[File]:
    if remote.is_url(pattern):
        found = _listed(pattern, "glob", encoding)
    else:
        paths = map(os.path.abspath, glob.glob(pattern, recursive=True))
        found = [file for path in paths if (file := look_up(path, encoding))]
    found = [file for file in found if not _is_litter(file.name)]
    # ** matches each folder and also the files in it, which must not be read twice.
    return [file for file in found if not ("**" in pattern and file.is_folder)]


def find_files(location: str | os.PathLike[str], encoding: str | None) -> list[File]:
    """The file or folder of this name, or else those that it matches as a glob, sorted."""
    given = os.fspath(location).removeprefix("file://")
    is_url = remote.is_url(given)
    pattern = given.rstrip("/") if is_url else os.path.expanduser(given)
    path = pattern if is_url else os.path.abspath(pattern)
    if not is_url and os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        raise InputError(
            f"{given} is a pipe or a device, and can be read only once. Save it first."
        )
    if given and (file := look_up(path, encoding)):
        return [file]
    is_glob = any(sign in given for sign in "*?[")
    if is_glob and (found := _matches(pattern, encoding)):
        return sorted(found, key=lambda file: file.path)
    what = "No file matches" if is_glob else "There is no file or folder at"
    advice = " If this is a document, put it in a list." if " " in given else ""
    raise MissingFileError(f"{what} {given[:200]!r}. Check the path.{advice}")


def _refuse_unlisted(error: OSError) -> None:
    raise InputError(f"The folder {error.filename} cannot be read: {error.strerror}.")


def _walk(root: File) -> Iterator[File]:
    seen = set()
    for folder, subfolders, names in os.walk(root.path, True, _refuse_unlisted, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:  # a link that leads back
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not _is_litter(name))
        paths = (os.path.join(folder, name) for name in names)
        yield from filter(None, (look_up(p, root.encoding) for p in paths if os.path.isfile(p)))


def files_beneath(root: File) -> list[File]:
    """Every file in a folder and its subfolders, sorted, but for hidden ones and our results."""
    walked = _listed(root.path, "find", root.encoding) if remote.is_url(root.path) else _walk(root)
    found = [file for file in walked if not file.is_folder]
    homes = {
        file.path.removesuffix(_RESULTS) for file in found if file.path.endswith(f"/{_RESULTS}")
    }
    ours = tuple(homes - {root.path.rstrip("/") + "/"})
    visible = (
        file
        for file in found
        if not file.path.startswith(ours)
        and not any(map(_is_litter, file.path[len(root.path) :].split("/")))
    )
    return sorted(visible, key=lambda file: file.path)
