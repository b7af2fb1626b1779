"""The record at the root of every store: its version, what made it, and whether it is whole."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from .. import __version__
from ..errors import MissingFileError, StoreError
from . import listing
from .arrays import create_group
from .folders import (
    Folder,
    LocalFolder,
    RemoteFolder,
    explaining_write_errors,
    remove_partials_beneath,
    remove_partials_of,
)
from .lease import LEASE_FILE, Check, lease
from .remote import DeniedError
from .state import fingerprint

FORMAT_VERSION = 3
CORPUS = "Corpus"
_DOOMED = "being overwritten"
_OWN_CONTENT = re.compile(r"X|obs|obsm|var|model|(work|results)-[0-9a-f]{16}")
#: What a killed run, or a file browser, may leave in a folder that is otherwise empty.
_LITTER = re.compile(rf"{LEASE_FILE}|zarr\.json\.\w+\.partial|\.DS_Store|lost\+found")


@dataclass(frozen=True)
class Record:
    kind: str
    parameters: dict[str, Any]
    #: A fingerprint of the input.
    input: str
    seed: int | None = None
    complete: bool = False
    details: dict[str, Any] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION
    written_by: str = __version__

    @property
    def token(self) -> str:
        """A digest that names this run's folders, so that another run's tasks harm nothing."""
        return fingerprint([self.kind, sorted(self.parameters.items()), self.input, self.seed])

    def write(self, folder: Folder) -> None:
        attributes: dict[str, Any] = {"dcosim": asdict(self)}
        if self.kind == CORPUS and self.complete:
            attributes |= {"encoding-type": "anndata", "encoding-version": "0.1.0"}
        create_group(folder, attributes)

    def differences(self, wanted: "Record") -> list[str]:
        if self.kind != wanted.kind:
            return [f"it holds a {self.kind}, not a {wanted.kind}"]
        # A parameter that an older release lacked is recorded as None where it has its default.
        found = [
            f"{name} was {self.parameters.get(name)!r} and is now {value!r}"
            for name, value in wanted.parameters.items()
            if self.parameters.get(name) != value
        ]
        return found + (["the input data differs"] if self.input != wanted.input else [])


def find_record(folder: Folder) -> Record | None:
    """Return the folder's record, or None if it is no dcosim store."""
    if not folder.exists("zarr.json"):
        return None
    content = folder.read_json("zarr.json").get("attributes", {}).get("dcosim")
    if content is None:
        return None
    if content["format_version"] > FORMAT_VERSION:
        raise StoreError(
            f"{folder} has format version {content['format_version']}, newer than the "
            f"{FORMAT_VERSION} that dcosim {__version__} reads. Upgrade dcosim."
        )
    return Record(**content)


def read_record(folder: Folder) -> Record:
    record = find_record(folder)
    if record is None and not any(folder.occupied_names()):
        raise MissingFileError(f"There is no store at {folder}. Check the path.")
    if record is None:
        raise StoreError(f"{folder} is not a dcosim store. To read other data, use ingest.")
    return record


def finished_record(folder: Folder) -> Record:
    record = read_record(folder)
    if not record.complete:
        raise StoreError(f"{folder} is unfinished. Repeat the call that began it, to resume.")
    return record


def refuse_foreign(folder: Folder) -> None:
    if find_record(folder) is not None:
        return
    foreign = next((name for name in folder.occupied_names() if not _LITTER.fullmatch(name)), None)
    # Another run may have begun since the first look.
    if foreign is not None and find_record(folder) is None:
        raise StoreError(
            f"{folder} holds files that dcosim did not write, such as {foreign!r}; they are "
            "left untouched. Choose a new or empty folder for the store."
        )


def remove_partials(folder: Folder) -> None:
    """Delete what killed processes left half written in a store, whose lease the caller holds."""
    if isinstance(folder, LocalFolder):
        remove_partials_of(folder, ["zarr.json"])
        for name in filter(_OWN_CONTENT.fullmatch, folder.names()):
            remove_partials_beneath(folder / name)


def _clear(folder: Folder, sparing: Folder | None = None) -> None:
    """Delete what dcosim wrote. The record is marked first, so a crash leaves no half store."""
    if (found := find_record(folder)) is None:
        return
    replace(found, complete=False, input=_DOOMED).write(folder)
    for name in filter(_OWN_CONTENT.fullmatch, folder.names()):
        if sparing is None or not sparing.path.startswith(f"{folder / name}/"):
            (folder / name).remove()


def _move(source: Folder, target: Folder) -> None:
    if isinstance(source, RemoteFolder):
        listing.copy(source.path, target.path, source.options)
        return
    with explaining_write_errors(target.path):
        os.replace(source.path, target.path)


def replace_store(target: Folder, finished: Folder) -> None:
    """Move a finished store into the place of another, whose lease the caller holds."""
    record = finished_record(finished)
    _clear(target, sparing=finished)
    replace(record, complete=False, input=_DOOMED).write(target)
    replace(record, complete=False, input=_DOOMED).write(finished)
    for name in filter(_OWN_CONTENT.fullmatch, finished.names()):
        _move(finished / name, target / name)
    record.write(target)
    finished.remove()


def _is_disposable(found: Record, wanted: Record) -> bool:
    """Return whether the store is an unfinished corpus or half deleted, and so may be cleared."""
    return found.input == _DOOMED or (found.kind == wanted.kind == CORPUS and not found.complete)


@dataclass(frozen=True)
class Claim:
    #: The record in force, and whether it was there before.
    record: Record
    is_resumed: bool
    check_lease: Check


def _nothing_to_check() -> None:
    """Do nothing: a store that is only read has no lease to check."""


@contextlib.contextmanager
def claim(folder: Folder, wanted: Record, overwrite: bool) -> Iterator[Claim]:
    """Hold a store for a run. If that run is finished, the store need not be writable."""
    refuse_foreign(folder)
    with contextlib.ExitStack() as holding:
        try:
            check = holding.enter_context(lease(folder))
        except DeniedError:
            found = find_record(folder)
            if overwrite or found is None or not found.complete:
                raise
            check = _nothing_to_check
        else:
            found = find_record(folder)
        if found is not None and not overwrite:
            differences = found.differences(wanted)
            if not differences:
                if not found.complete:
                    remove_partials(folder)
                yield Claim(found, True, check)
                return
            if not _is_disposable(found, wanted):
                raise StoreError(
                    f"{folder} holds another run: {'; '.join(differences)}. "
                    "Choose another store, or pass overwrite=True (--overwrite) to start again."
                )
        _clear(folder)
        remove_partials(folder)
        wanted.write(folder)
        yield Claim(wanted, False, check)
