"""Files that a process was killed in the middle of writing. Only a local disk has them."""

import contextlib
import os
import re
from collections.abc import Collection

from .folders import Folder, LocalFolder

_PARTIAL = re.compile(r"(.+)\.[0-9a-f]{32}\.partial", re.DOTALL)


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
