"""Deleting a large folder, which takes a file system about as long as reading it."""

import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial

from .._storage.folders import Folder, LocalFolder
from . import cluster
from .stage import run_stage

#: Fewer files are gone before a stage could start.
_FEWEST_FILES = 128
_FEWEST_A_TASK, _MOST_A_TASK = 64, 2_048

_discarding: set[Future[None]] = set()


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
