"""One run at a time on a store, with nothing to clear by hand after a crash."""

import contextlib
import logging
import os
import sys
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterator

import filelock

from ..errors import StoreError
from .folders import Folder, RemoteFolder, explaining_write_errors
from .remote import UnsupportedError

LEASE_FILE = "dcosim.lease"
RENEW_SECONDS = 2.0
LAPSE_SECONDS = 20.0

log = logging.getLogger("dcosim")
#: Raises if the store has passed to another run.
Check = Callable[[], None]


def _in_use(folder: Folder) -> StoreError:
    return StoreError(f"{folder} is in use by another run. Wait for it, or choose another store.")


@contextlib.contextmanager
def _file_lock(folder: Folder) -> Iterator[Check]:
    """Hold a local store by a file lock, which the system drops the moment its holder dies."""
    lock = filelock.FileLock(str(folder / LEASE_FILE), blocking=False)
    with explaining_write_errors(folder.path):
        os.makedirs(folder.path, exist_ok=True)
        with contextlib.suppress(filelock.Timeout):
            lock.acquire()
    if not lock.is_locked:
        raise _in_use(folder)
    try:
        yield lambda: None
    finally:
        # Deleted while it is held, for afterwards it may be another run's. Windows refuses that,
        # but there the second try is safe: it fails if another run has the file open.
        with contextlib.suppress(StoreError):
            (folder / LEASE_FILE).remove()
        lock.release()
        if sys.platform == "win32":
            with contextlib.suppress(StoreError):
                (folder / LEASE_FILE).remove()


def _read_lease(folder: Folder) -> bytes | None:
    try:
        return folder.get(LEASE_FILE).tobytes()
    except FileNotFoundError:
        return None


def _outwait(folder: Folder) -> None:
    """Watch a lease until it lapses. No clocks are compared: a live one simply changes."""
    seen = _read_lease(folder)
    if seen is None:
        return
    log.info("%s has a lease; waiting up to %.0f s to see if it lapses", folder, LAPSE_SECONDS)
    deadline = time.monotonic() + LAPSE_SECONDS
    while time.monotonic() < deadline:
        time.sleep(RENEW_SECONDS / 4)
        now = _read_lease(folder)
        if now is None:
            return
        if now != seen:
            raise _in_use(folder)
    (folder / LEASE_FILE).remove()


class _Lease:
    """A file that names its holder, and changes for as long as the holder lives."""

    def __init__(self, folder: RemoteFolder) -> None:
        self.folder, self.holder = folder, uuid.uuid4().hex.encode()

    def is_held(self) -> bool:
        return (_read_lease(self.folder) or b"").startswith(self.holder)

    def take(self) -> None:
        _outwait(self.folder)
        if not self._create_if_absent():
            warnings.warn(
                f"The object store of {self.folder} lacks conditional writes, which the lease "
                "needs to keep out a run that starts at the same moment. Start one at a time.",
                stacklevel=2,
            )
            if _read_lease(self.folder) is None:
                self.folder.put(LEASE_FILE, [self.holder])
            time.sleep(RENEW_SECONDS)  # of two that wrote at once, the earlier then withdraws
        if not self.is_held():
            raise _in_use(self.folder)

    def _create_if_absent(self) -> bool:
        """Try to create the lease file; return whether the store honours conditional writes."""
        try:
            # Twice, for some stores ignore the condition and say nothing.
            for _ in range(2):
                self.folder.create(LEASE_FILE, self.holder)
        except FileExistsError:
            return True
        except UnsupportedError:
            pass
        return False

    def renew_until(self, finished: threading.Event) -> None:
        while not finished.wait(RENEW_SECONDS):
            with contextlib.suppress(StoreError):  # the run's own writes will report an outage
                if self.is_held():
                    self.folder.put(LEASE_FILE, [self.holder, uuid.uuid4().hex.encode()])

    def check(self) -> None:
        if not self.is_held():
            raise StoreError(
                f"Another run took over {self.folder} while this one was paused or cut off. "
                "Wait for it, and then repeat the call."
            )

    def give_up(self) -> None:
        with contextlib.suppress(StoreError):  # then it lapses
            if self.is_held():
                (self.folder / LEASE_FILE).remove_or_warn()


@contextlib.contextmanager
def _renewed_lease(folder: RemoteFolder) -> Iterator[Check]:
    own, finished = _Lease(folder), threading.Event()
    own.take()
    renewer = threading.Thread(target=own.renew_until, args=[finished], daemon=True)
    renewer.start()
    try:
        yield own.check
    finally:
        finished.set()
        renewer.join()
        own.give_up()


def lease(folder: Folder) -> contextlib.AbstractContextManager[Check]:
    return _renewed_lease(folder) if isinstance(folder, RemoteFolder) else _file_lock(folder)
