"""A run: where its stages write, which of them are already done, and deleting what is spent."""

import asyncio
import contextlib
import logging
import os
import threading
import uuid
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .._storage.folders import (
    Folder,
    LocalFolder,
    MemoryFolder,
    explaining_write_errors,
    open_folder,
)
from .._storage.lease import Check
from .._storage.record import Record, claim, remove_partials
from .._storage.remote import DeniedError
from .._storage.state import fingerprint, has_state, load_state, save_state
from .._types import Location
from . import cluster, settings
from .plan import Plan, is_in_memory, refuse_unfit
from .progress import steady_progress
from .stage import run_stage

#: The driver deletes fewer files than this sooner than a stage could start.
_FEWEST_FILES = 128
_FEWEST_A_TASK, _MOST_A_TASK = 64, 2_048

_discarding: set[Future[None]] = set()
log = logging.getLogger("dcosim")
_Result = TypeVar("_Result")


def _remove_all(folders: tuple[Folder, ...]) -> None:
    for folder in folders:
        folder.remove()


def discard(*folders: Folder) -> None:
    """Delete folders that the run will not use again. A cluster is not kept waiting for that."""
    if cluster.active_client() is None:
        _remove_all(folders)
        return
    thread = ThreadPoolExecutor(1, "dcosim-discard")
    _discarding.add(thread.submit(_remove_all, folders))
    thread.shutdown(wait=False)


@contextlib.contextmanager
def finishing_discards() -> Iterator[None]:
    """Wait for `discard` on leaving, or it might delete what a repeated run has written."""
    try:
        yield
    finally:
        finished = wait(_discarding.copy()).done
        _discarding.difference_update(finished)
    for removal in finished:
        removal.result()


def _remove_files(paths: list[str]) -> None:
    for path in paths:
        LocalFolder(path).remove()


def _remove_on_workers(folder: LocalFolder) -> None:
    paths = [f"{place}/{name}" for place, _, names in os.walk(folder.path) for name in names]
    if len(paths) < _FEWEST_FILES:
        return
    # A cluster with no workers is neither woken nor waited for.
    if threads := sum(cluster.active_client().nthreads().values()):
        count = max(min(threads, len(paths) // _FEWEST_A_TASK), len(paths) // _MOST_A_TASK)
        run_stage(None, [partial(_remove_files, paths[n::count]) for n in range(count)])


def remove_by_tasks(folder: Folder) -> None:
    """Delete a folder, with a cluster's help if it is on a volume. Object stores delete in bulk."""
    if isinstance(folder, LocalFolder) and cluster.active_client() is not None:
        with contextlib.suppress(Exception):  # a failing cluster must not cost a finished result
            _remove_on_workers(folder)
    folder.remove()


class _Tenant:
    """A token that a scratch folder and its subfolders share. Its finalizer deletes the folder."""


def _vacate(folder: Folder, process: int) -> None:
    if os.getpid() != process:  # a forked child
        return
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        with contextlib.suppress(Exception):  # at exit, a library may have shut down
            folder.remove_or_warn()
    else:  # garbage is collected on any thread, and an object store's loop cannot wait for itself
        threading.Thread(target=folder.remove_or_warn, daemon=False).start()


def scratch_folder() -> Folder:
    """Make a new folder in scratch, which is removed when nothing refers to it any more."""
    folder, tenant = open_folder(settings.scratch()) / f"dcosim-{uuid.uuid4().hex}", _Tenant()
    if isinstance(folder, LocalFolder):
        with explaining_write_errors(folder.path):
            os.makedirs(folder.path, mode=0o770)
    weakref.finalize(tenant, _vacate, folder, os.getpid())
    return replace(folder, owner=tenant)


def share_with_workers(folder: Folder) -> None:
    """Check that a cluster's workers have this dcosim and see this folder."""
    if (client := cluster.active_client()) is None:
        return
    cluster.check_versions(client)
    probe = f"probe-{uuid.uuid4().hex}"
    folder.put(probe, [b"dcosim"])
    try:
        cluster.check_visible(client, str(folder), partial(folder.exists, probe))
    finally:
        (folder / probe).remove()


@dataclass(frozen=True)
class Run:
    root: Folder
    #: For data that goes when the run ends, and for data that stays.
    work: Folder
    results: Folder
    seed: int
    #: The record of a named store. Only such a run can be resumed.
    record: Record | None = None
    check_lease: Check = lambda: None

    def temporary(self, name: str) -> "Run":
        """Return a part of the run whose results are not kept."""
        return replace(self, work=self.work / name, results=self.work / name / "results")

    def once(self, name: str, compute: Callable[[], _Result]) -> _Result:
        """Compute a stage, unless its marker says that an earlier try finished it."""
        if (found := self.recall(name)) is not None:
            log.debug("%s was finished before", self.work / name)
            return found[0]
        result = compute()
        self.remember(name, [result])
        return result

    def remember(self, name: str, value: Any) -> None:
        if self.record is not None:
            self.check_lease()
            save_state(value, self.root, self.work / f"{name}.done")

    def recall(self, name: str) -> Any:
        marker = self.work / f"{name}.done"
        return load_state(self.root, marker) if self.record and has_state(marker) else None

    def share(self, name: str, value: Any) -> Callable[[], Any]:
        """Write a value to the run's folder, and return a function by which tasks read it."""
        save_state(value, self.root, self.work / name)
        return partial(load_state, self.root, self.work / name)

    def key(self, *purpose: object) -> int:
        """Return a 64-bit number that depends on the seed and the purpose alone."""
        return int(fingerprint([self.seed, *purpose]), 16)

    def random(self, *purpose: object) -> np.random.Generator:
        return np.random.default_rng(self.key(*purpose))

    def finish(self, **details: Any) -> None:
        """Mark a named store as whole."""
        if self.record is not None:
            self.check_lease()
            remove_partials(self.root)  # of workers that died on the way
            replace(self.record, complete=True, details=details).write(self.root)


@contextlib.contextmanager
def unnamed_run(in_memory: bool, seed: int = 0) -> Iterator[Run]:
    """Open a run with no store of its own, which leaves nothing behind if it fails."""
    root = MemoryFolder() if in_memory and not cluster.active_client() else scratch_folder()
    run = Run(root, root / "work", root / "results", seed)
    try:
        share_with_workers(run.work)
        with steady_progress(), finishing_discards(), cluster.releasing_late():
            yield run
    except BaseException:
        root.remove_or_warn()
        raise
    remove_by_tasks(run.work)


@contextlib.contextmanager
def named_run(store: Location, wanted: Record, overwrite: bool) -> Iterator[Run]:
    """Open a run on a named store, which keeps its finished stages if it fails."""
    root = open_folder(store)
    with claim(root, wanted, overwrite) as held:
        record = held.record
        work, results = root / f"work-{record.token}", root / f"results-{record.token}"
        if record.complete:
            log.info("%s is finished already; using its results", root)
        else:
            if held.is_resumed:
                log.info("Resuming %s after its last finished stage", root)
            share_with_workers(work)
        with steady_progress(), finishing_discards(), cluster.releasing_late():
            yield Run(root, work, results, record.seed or 0, record, held.check_lease)
        if not record.complete:
            remove_by_tasks(work)
            return
        # A run that was killed at its very end leaves this. A reader may not even list it.
        with contextlib.suppress(DeniedError):
            if work.names():
                work.remove_or_warn()


def open_run(
    plan: Plan, store: Location | None, record: Callable[[], Record], overwrite: bool, seed: int = 0
) -> contextlib.AbstractContextManager[Run]:
    refuse_unfit(plan)
    if store is None:
        return unnamed_run(is_in_memory(plan), seed)
    return named_run(store, record(), overwrite)
