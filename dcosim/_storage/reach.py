"""Which folders a value would read from."""

import io
import os
from typing import Any

import cloudpickle
import numpy as np

from ..errors import StoreError
from .folders import Folder, LocalFolder, with_slashes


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
