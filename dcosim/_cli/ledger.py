"""Which files in a folder of results dcosim wrote, so that it never replaces anyone else's."""

from collections.abc import Collection
from dataclasses import dataclass

import google_crc32c

from .._storage.folders import Folder
from ..errors import StoreError

LEDGER_FILE = ".dcosim-results.json"


@dataclass(frozen=True)
class Ledger:
    folder: Folder

    def _entries(self) -> dict[str, int | None]:
        """Return the files' checksums by name; None for a file that was being written."""
        return self.folder.read_json(LEDGER_FILE) if self.folder.exists(LEDGER_FILE) else {}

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

    def begin(self, wanted: Collection[str]) -> None:
        """Remove an earlier run's files, which would pass for this one's."""
        for name in set(self._entries()) & set(self.folder.names()):
            (self.folder / name).remove()
        self.folder.write_json(LEDGER_FILE, dict.fromkeys(wanted))

    def close(self, wanted: Collection[str]) -> None:
        self.folder.write_json(LEDGER_FILE, {name: self._checksum(name) for name in wanted})
