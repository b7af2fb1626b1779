"""Running on a `distributed.Client`: the checks before, and the waiting during."""

import asyncio
import concurrent.futures
import contextlib
import sys
import time
import uuid
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partial
from typing import Any

import dask.config

from .. import __version__
from .._storage.folders import MissingChunkError, folders_in
from ..errors import ClusterError
from . import settings
from .settings import BASE_MEMORY, thread_count

#: Dask pauses a worker at 80% of its memory, and cannot spill what a running task holds.
WORKER_MEMORY_SHARE = 0.6
#: A worker that cannot unpickle a task exits, and tells only its own log why.
_BARE = "A worker that does not have dcosim exits at its first task; see the workers' logs."
_RESUME = "Repeat the call when the cluster is well; a named store resumes where it stopped."
#: For each client, the workers that are known to have this version.
_CHECKED: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()
#: About as long as the driver takes between two stages.
_MOMENT = 0.03
#: Laying out one stage asks for the workers several times, so an answer serves for a moment.
_LISTED: weakref.WeakKeyDictionary[Any, tuple[float, dict[str, Any]]] = weakref.WeakKeyDictionary()
_LATE_RELEASES: ContextVar[contextlib.ExitStack | None] = ContextVar("releases", default=None)


def active_client() -> Any:
    """Return the client that dask would use now; None if there is none, or inside a task."""
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return None
    with contextlib.suppress(ValueError):
        distributed.get_worker()
        return None
    chosen = dask.config.get("scheduler", None)
    if isinstance(chosen, distributed.Client):
        return chosen
    if chosen not in (None, "dask.distributed", "distributed"):
        return None
    try:
        return distributed.default_client()
    except ValueError:
        return None


def stop_unsafe_profiler(worker: Any) -> None:
    """Stop dask's profiler on Python 3.11, where it can deadlock with the garbage collector.

    See https://github.com/python/cpython/issues/106883.
    """
    sampling = worker.periodic_callbacks.get("profile")
    if sys.version_info < (3, 12) and sampling is not None and sampling.is_running():
        worker.loop.add_callback(sampling.stop)


def can_travel(task: Any) -> bool:
    """Return whether a task can go to a worker: not if it reads this process's memory."""
    return all(folder.is_shared for folder in folders_in(task))


@contextlib.contextmanager
def _talking_to(client: Any) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, ClusterError):
            raise
        lost = client.status != "running" or type(error).__name__ == "CommClosedError"
        if lost or (isinstance(error, OSError) and "Timed out trying to connect" in str(error)):
            raise ClusterError(f"The connection to the scheduler was lost. {_RESUME}") from error
        raise


def _no_workers() -> ClusterError:
    return ClusterError(
        f"The cluster has had no workers for {settings.worker_timeout():g} s. Start some, or wait "
        "longer with config(worker_timeout=...); a named store resumes where it stopped. " + _BARE
    )


def workers(client: Any) -> dict[str, dict[str, Any]]:
    """Return the cluster's workers by address, once it has some."""
    expires, found = _LISTED.get(client, (0.0, {}))
    if time.monotonic() < expires:
        return found
    deadline = time.monotonic() + settings.worker_timeout()

    def present() -> dict[str, dict[str, Any]]:
        return client.sync(client.scheduler.identity, n_workers=-1)["workers"]

    with _talking_to(client), contextlib.ExitStack() as leaving:
        if not (found := present()):
            # An adaptive cluster starts workers only for tasks that wait.
            leaving.callback(client.submit(int, key=f"dcosim_wake-{uuid.uuid4().hex}").release)
        while not found:
            if time.monotonic() > deadline:
                raise _no_workers()
            time.sleep(0.2)
            found = present()
    _LISTED[client] = time.monotonic() + _MOMENT, found
    return found


def parallel_tasks() -> int:
    """Return how many tasks can run at once, memory aside."""
    client = active_client()
    if client is None:
        return thread_count()
    return sum(worker["nthreads"] for worker in workers(client).values())


def task_room(spare_here: int) -> int:
    """Return the most bytes that one task may hold."""
    client = active_client()
    if client is None:
        return spare_here
    limits = [each["memory_limit"] or spare_here for each in workers(client).values()]
    return int(WORKER_MEMORY_SHARE * min(limits) - BASE_MEMORY)


def thread_room(spare_here: int) -> int:
    """Return the most bytes that each task may hold, if no thread is to wait for memory."""
    client = active_client()
    if client is None:
        return spare_here // thread_count()
    return task_room(spare_here) // max(each["nthreads"] for each in workers(client).values())


def version_error(who: str, version: str | None, wanted: str) -> ClusterError:
    has = "does not have dcosim" if version is None else f"has dcosim {version}"
    return ClusterError(
        f"{who} {has}, but the driver has {wanted}. "
        "Install that version on the scheduler and on every worker."
    )


def check_versions(client: Any) -> None:
    def installed() -> str | None:  # nested, so that it travels by value to a bare process
        try:
            return __import__("dcosim").__version__
        except ImportError:
            return None

    if (present := set(workers(client))) <= _CHECKED.get(client, set()):
        return
    with _talking_to(client):
        answers = client.run(installed, on_error="ignore")
        found = {f"The worker at {address}": version for address, version in answers.items()}
        # The scheduler unpickles task graphs, so it needs dcosim too.
        found["The scheduler"] = client.run_on_scheduler(installed)
    for who, version in found.items():
        if version != __version__:
            raise version_error(who, version, __version__)
    _CHECKED[client] = present


async def _trouble_seeing(is_visible: Callable[[], bool]) -> str | None:
    try:
        # An object store may be slow to answer, and a worker's event loop must not wait for it.
        return None if await asyncio.to_thread(is_visible) else ""
    except Exception as error:
        return f" ({error})"


def check_visible(client: Any, what: str, is_visible: Callable[[], bool]) -> None:
    """Refuse data that some worker cannot see. One that leaves while it is asked does not count."""
    workers(client)
    with _talking_to(client):
        answers = client.run(_trouble_seeing, is_visible, on_error="ignore")
    for address, trouble in answers.items():
        if trouble is not None:
            raise ClusterError(
                f"The worker at {address} cannot see {what}{trouble}. Keep inputs, stores and "
                "config(scratch=...) on a shared volume, or in an object store such as s3:// "
                "for which every worker has credentials."
            )


def _explained(client: Any, error: BaseException) -> BaseException:
    from distributed import KilledWorker

    if isinstance(error, asyncio.CancelledError | concurrent.futures.CancelledError):
        return ClusterError(f"The cluster cancelled the work, or its scheduler is gone. {_RESUME}")
    if isinstance(error, KilledWorker):
        return ClusterError(
            "Workers died again and again on one task, most likely for lack of memory. "
            f"Give them more, or lower block_size. {_BARE} {_RESUME}"
        )
    if isinstance(error, MissingChunkError) and error.folder.exists(error.name):
        # It is there, but not for a worker that joined later or was never asked.
        check_visible(client, str(error.folder), partial(error.folder.exists, error.name))
    return error


@contextlib.contextmanager
def releasing_late() -> Iterator[None]:
    """Release each stage's results a moment after it ends, and any that are left on leaving.

    Dask pauses between its messages, so a release at once would hold up the next stage's graph.
    """
    with contextlib.ExitStack() as releases:
        releases.callback(_LATE_RELEASES.reset, _LATE_RELEASES.set(releases))
        yield


def compute(
    client: Any, graph: dict[Any, Any], keys: list[str], advance: Callable[[int], object]
) -> list[Any]:
    """Run a graph, and give up rather than wait for ever on a cluster with no workers."""

    async def gather() -> list[Any]:
        return await client.gather(futures, asynchronous=True)

    with _talking_to(client), contextlib.ExitStack() as leaving:
        futures = client.get(graph, keys, sync=False)
        for future in futures:
            leaving.callback(future.release)
        # In the background, for even a finished result is lost if its worker goes first.
        # Releasing the futures ends it. Cancelled, it would leave tasks that log tracebacks.
        results = asyncio.run_coroutine_threadsafe(gather(), client.loop.asyncio_loop)
        shown = 0
        while not results.done():
            concurrent.futures.wait([results], timeout=0.5)
            finished = max(shown, sum(future.status == "finished" for future in futures))
            advance(finished - shown)
            shown = finished
            # A count alone, for the full list of a large cluster is long.
            if not (results.done() or client.nthreads()):
                workers(client)
        error = asyncio.CancelledError() if results.cancelled() else results.exception()
        if error is not None:
            raise _explained(client, error)
        if (releases := _LATE_RELEASES.get()) is not None:
            release = leaving.pop_all().close
            client.loop.add_callback(client.loop.call_later, _MOMENT, release)
            releases.callback(client.loop.add_callback, release)
        return results.result()
