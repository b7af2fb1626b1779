"""Deleting a large folder, which takes a file system about as long as reading it."""

import contextlib
import os
import threading
from collections.abc import Iterator
from functools import partial

from .._storage.folders import Folder, LocalFolder
from . import cluster
from .stage import run_stage

#: Fewer files are gone before a stage could start.
_FEWEST_FILES = 128
_FEWEST_A_TASK, _MOST_A_TASK = 64, 2_048

_discarding: set[threading.Thread] = set()


def _remove_quietly(folders: tuple[Folder, ...]) -> None:
    with contextlib.suppress(Exception):  # whatever is left goes with the run's folder
        for folder in folders:
            folder.remove()


def discard(*folders: Folder) -> None:
    """Delete folders that the run will not use again. A cluster is not kept waiting for that."""
    if cluster.active_client() is None:
        for folder in folders:
            folder.remove()
        return
    thread = threading.Thread(target=_remove_quietly, args=[folders], name="dcosim-discard")
    thread.start()
    _discarding.add(thread)


@contextlib.contextmanager
def finishing_discards() -> Iterator[None]:
    """Wait for `discard` on leaving, or it might delete what a repeated run has written."""
    try:
        yield
    finally:
        for thread in _discarding.copy():
            thread.join()
            _discarding.discard(thread)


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
