"""Which files in a folder of results dcosim wrote, so that it never replaces anyone else's."""

import os
from collections.abc import Collection
from dataclasses import dataclass

import google_crc32c

from .._storage.folders import Folder, LocalFolder, remove_partials_of
from .._storage.remote import DeniedError
from ..errors import StoreError

LEDGER_FILE = ".dcosim-results.json"


@dataclass(frozen=True)
class Ledger:
    folder: Folder

    def _entries(self) -> dict[str, int | None]:
        """Return the files' checksums by name; None for a file that was being written."""
        return self.folder.read_json(LEDGER_FILE) if self.folder.exists(LEDGER_FILE) else {}

    def names(self) -> list[str]:
        return list(self._entries())

    def _checksum(self, name: str) -> int:
        return google_crc32c.value(self.folder.get(name))

    def check(self, wanted: Collection[str], overwrite: bool) -> None:
        entries = self._entries()
        for name in sorted({*wanted, *entries} & set(self.folder.names())):
            if name not in entries:
                raise StoreError(
                    f"{self.folder / name} was not written by dcosim, and is left untouched. "
                    "Move it, or choose another folder."
                )
            if not overwrite and entries[name] not in (None, self._checksum(name)):
                raise StoreError(
                    f"{self.folder / name} has been changed since dcosim wrote it. "
                    "Move it, or pass --overwrite to replace it."
                )

    def is_sealed(self, wanted: Collection[str]) -> bool:
        """Return whether an earlier run wrote all these files, and the folder is read-only."""
        entries = self._entries()
        if any(entries.get(name) is None for name in wanted):
            return False
        if isinstance(self.folder, LocalFolder):
            return not os.access(self.folder.path, os.W_OK)
        try:
            self.folder.write_json(LEDGER_FILE, entries)  # an object store tells in no other way
        except DeniedError:
            return True
        return False

    def begin(self, wanted: Collection[str], sparing: Collection[str] = ()) -> None:
        """Remove an earlier run's files, which would pass for this one's."""
        remove_partials_of(self.folder, {LEDGER_FILE, *self._entries()})
        for name in set(self._entries()) & set(self.folder.names()) - set(sparing):
            (self.folder / name).remove()
        self.folder.write_json(LEDGER_FILE, dict.fromkeys(wanted))

    def close(self, wanted: Collection[str]) -> None:
        self.folder.write_json(LEDGER_FILE, {name: self._checksum(name) for name in wanted})
