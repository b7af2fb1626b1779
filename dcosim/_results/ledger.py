"""What a folder of results notes of itself: where its rows came from, and which files are its own.

So dcosim never replaces a file that someone else wrote or changed.
"""

import os
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import google_crc32c

from .. import __version__
from .._storage.folders import Folder, LocalFolder, remove_partials_of
from .._storage.remote import DeniedError
from ..errors import StoreError

CORPUS_STORE, MODEL_STORE, SUMMARY = "corpus.zarr", "model.zarr", "summary.json"
#: The folder of the batches that updates have added, each a corpus store.
UPDATES = "updates"
LEDGER = "dcosim.json"
#: Before format 3 this file had the checksums, and the summary all else.
_CHECKSUMS = ".dcosim-results.json"


def holds_results(folder: Folder) -> bool:
    return folder.exists(_CHECKSUMS) or any(_own_json(folder, n) for n in (LEDGER, SUMMARY))


def _own_json(folder: Folder, name: str) -> dict[str, Any]:
    """Return a file's content, or nothing if it is missing, damaged or someone else's."""
    try:
        content = folder.read_json(name)
    except StoreError:
        return {}
    return content if isinstance(content, dict) and "dcosim" in content else {}


@dataclass(frozen=True)
class Ledger:
    folder: Folder

    def read(self) -> dict[str, Any]:
        """Return the notes: `input`, `settings`, `corpus`, `files` and `pending`, where known.

        `files` has the checksums by name, with None for a file that was being written.
        """
        if notes := _own_json(self.folder, LEDGER):
            return notes
        summary = _own_json(self.folder, SUMMARY)
        notes = {name: summary[name] for name in ("input", "settings") if name in summary}
        # A summary of 0.1.0 does not say whether INPUT was itself the store.
        is_elsewhere = "corpus" not in summary and not self.folder.exists(CORPUS_STORE)
        if corpus := summary.get("input") if is_elsewhere else summary.get("corpus"):
            notes["corpus"] = {"places": [corpus]}
        if self.folder.exists(_CHECKSUMS):
            notes["files"] = self.folder.read_json(_CHECKSUMS)
        return notes

    def note(self, **changes: Any) -> None:
        self.folder.write_json(LEDGER, self.read() | changes | {"dcosim": __version__})
        (self.folder / _CHECKSUMS).remove()

    def _checksum(self, name: str) -> int:
        return google_crc32c.value(self.folder.get(name))

    def check(
        self, wanted: Collection[str], overwrite: bool, taken_in: Collection[str] = ()
    ) -> None:
        """Refuse to go on if that would replace a file that is not as dcosim left it."""
        present = set(self.folder.names())
        foreign = () if _own_json(self.folder, LEDGER) else [LEDGER]
        # A copy of an older folder may lack the hidden checksums. Then none of them matches.
        unknown = dict.fromkeys(wanted, -1) if _own_json(self.folder, SUMMARY) else {}
        files = self.read().get("files", unknown)
        for name in sorted({*wanted, *files, *foreign} & present):
            if name not in files:
                raise StoreError(
                    f"{self.folder / name} was not written by dcosim, and is left untouched. "
                    "Move it, or choose another folder."
                )
            if not (overwrite or name in taken_in) and files[name] not in (
                None,
                self._checksum(name),
            ):
                verb = "may have been" if files[name] == -1 else "has been"
                raise StoreError(
                    f"{self.folder / name} {verb} changed since dcosim wrote it. "
                    "Move it, or pass --overwrite to replace it."
                )

    def is_sealed(self, wanted: Collection[str]) -> bool:
        """Return whether an earlier run wrote all these files, and the folder is read-only."""
        files = self.read().get("files", {})
        if any(files.get(name) is None for name in wanted):
            return False
        if isinstance(self.folder, LocalFolder):
            return not os.access(self.folder.path, os.W_OK)
        try:
            self.note()  # an object store tells in no other way
        except DeniedError:
            return True
        return False

    def begin(self, wanted: Collection[str], **origin: Any) -> None:
        """Remove an earlier run's files, which would pass for this one's."""
        earlier = self.read().get("files", {})
        self.note(files=dict.fromkeys([*earlier, *wanted]), **origin)
        remove_partials_of(self.folder, {LEDGER, *earlier})
        for name in set(earlier) & set(self.folder.names()):
            (self.folder / name).remove()

    def close(self, wanted: Collection[str]) -> None:
        self.note(files={name: self._checksum(name) for name in wanted})
