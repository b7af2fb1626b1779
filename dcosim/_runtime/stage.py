"""The one way to run work: a stage of independent tasks, on dask's threads or on a cluster."""

import contextlib
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import dask.threaded
import threadpoolctl

from .. import __version__
from .._storage import remote
from . import cluster, relay, settings
from .progress import progress
from .settings import (
    BASE_MEMORY,
    memory_in_use,
    release_free_memory,
    reuse_free_memory,
    thread_count,
)

Task = Callable[[], Any]
#: On a cluster, up to 4 of a reduction's tasks are fused into one, while about 64 remain.
_MOST_A_TASK, _TASKS_LEFT = 4, 64


@dataclass(frozen=True)
class Reduction:
    """Tasks whose results are merged in a fixed tree, so that they round alike anywhere."""

    tasks: Sequence[Task]
    merge: Callable[[Any, Any], Any]
    #: Runs on the total where it lies, so that only its own result travels to the driver.
    finish: Callable[[Any], Any] | None = None


@dataclass(frozen=True)
class OnPartition:
    """A task on one partition of a dask collection, given as a `Delayed`."""

    partition: Any
    function: Callable[[Any], Any]


Job = Task | Reduction | OnPartition


@cache
def _native_pools() -> threadpoolctl.ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that it is found)

    return threadpoolctl.ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def _in_control_of_blas() -> Iterator[None]:
    """Let this thread set BLAS's threads. Else threadpoolctl obeys only the first that did."""
    threadpoolctl.OpenBLASController.clear_controlling_thread(force=True)
    try:
        yield
    finally:
        threadpoolctl.OpenBLASController.clear_controlling_thread()


class _Gate:
    """Admits tasks to this process while their memory fits, and keeps BLAS to one thread.

    Dask owns the threads; a threaded BLAS would also round differently from machine to machine.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._running: list[int] = []
        self._blas_limit: Any = None

    @contextlib.contextmanager
    def admit(self, memory: int, budget: float) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(
                lambda: not (memory and any(self._running)) or sum(self._running) + memory <= budget
            )
            if not self._running:
                with _in_control_of_blas():
                    self._blas_limit = _native_pools().limit(limits=1)
            self._running.append(memory)
        try:
            yield
        finally:
            with self._changed:
                self._running.remove(memory)
                if not self._running:
                    with _in_control_of_blas():
                        self._blas_limit.restore_original_limits()
                self._changed.notify_all()


_GATE = _Gate()


def single_threaded_blas() -> contextlib.AbstractContextManager[None]:
    return _GATE.admit(0, 0)


@dataclass(frozen=True)
class _OnWorker:
    """A task as it is sent to a cluster."""

    function: Callable[..., Any]
    memory: int
    version: str

    def __dask_tokenize__(self) -> str:
        """Return a cheap token. Keys are unique anyway, and dask would pickle the task thrice."""
        return self.version

    def __call__(self, *inputs: Any) -> Any:
        from distributed import get_worker

        worker = get_worker()
        if self.version != __version__:
            who = f"The worker at {worker.address}"
            raise cluster.version_error(who, __version__, self.version)
        remote.ADDRESSES_ARE_TRIED.set()
        cluster.stop_unsafe_profiler(worker)
        reuse_free_memory()
        limit = worker.memory_manager.memory_limit or settings.memory_limit()
        with _GATE.admit(self.memory, cluster.WORKER_MEMORY_SHARE * limit - BASE_MEMORY):
            return relay.call_listening(self.function, inputs)


def _halves(items: Sequence[Any]) -> list[Sequence[Any]]:
    half = len(items) // 2
    return [items[:half], items[half:]] if half else [items]


def _merge_all(merge: Callable[[Any, Any], Any], *parts: Any) -> Any:
    """Merge parts as the tree of a reduction does."""
    if len(parts) == 1:
        return parts[0]
    return merge(*(_merge_all(merge, *half) for half in _halves(parts)))


def _total(merge: Callable[[Any, Any], Any], tasks: Sequence[Task]) -> Any:
    """Run tasks in this thread, and merge their results as the tree of a reduction does."""
    if len(tasks) == 1:
        return tasks[0]()
    return merge(*(_total(merge, half) for half in _halves(tasks)))


def _finished(finish: Callable[[Any], Any], function: Callable[..., Any], *inputs: Any) -> Any:
    return finish(function(*inputs))


def _leaves_a_task(jobs: Sequence[Any]) -> int:
    """Return how many of a reduction's tasks go to a worker as one, and are merged there."""
    count = sum(len(job.tasks) for job in jobs if isinstance(job, Reduction))
    if count <= _TASKS_LEFT:
        return 1
    return min(-(-count // max(2 * cluster.parallel_tasks(), _TASKS_LEFT)), _MOST_A_TASK)


def _branches(tasks: Sequence[Task], joined: int) -> list[Sequence[Task]]:
    """Return the groups whose totals one of a cluster's tasks merges."""
    return [g for h in _halves(tasks) for g in (_halves(h) if len(h) > joined else [h])]


def _graph(
    jobs: Sequence[Job], wrap: Callable[..., Any] | None = None
) -> tuple[dict[Any, Any], list[str]]:
    """Return a graph and its results' keys. `wrap` prepares each task for a cluster.

    There each task costs the scheduler some milliseconds, so a tree is cut into fewer.
    """
    graph: dict[Any, Any] = {}
    borrowed: set[int] = set()
    stage, joined = uuid.uuid4().hex, _leaves_a_task(jobs) if wrap else 1

    def add(known_as: Any, function: Callable[..., Any], *inputs: Any) -> str:
        name = getattr(known_as, "func", known_as).__name__.strip("_")
        # Dask starts with the highest key, and stages list their longest tasks first.
        key = f"dcosim_{name}-{stage}{0xFFFFFFFF - len(graph):x}"
        graph[key] = (wrap(function) if wrap else function, *inputs)
        return key

    def tree(job: Reduction, tasks: Sequence[Task], finish: Any = None) -> str:
        function: Callable[..., Any]
        if len(tasks) <= joined:
            known_as, function, inputs = tasks[0], partial(_total, job.merge, tasks), []
        else:
            groups = _branches(tasks, joined) if wrap else _halves(tasks)
            known_as = function = partial(_merge_all, job.merge)
            inputs = [tree(job, group) for group in groups]
        if finish:
            function = partial(_finished, finish, function)
        return add(finish or known_as, function, *inputs)

    def root(job: Job) -> str:
        if isinstance(job, Reduction):
            return tree(job, job.tasks, job.finish)
        if isinstance(job, OnPartition):
            if id(job.partition.dask) not in borrowed:
                borrowed.add(id(job.partition.dask))
                graph.update(job.partition.dask)
            return add(job.function, job.function, job.partition.key)
        return add(job, job)

    return graph, [root(job) for job in jobs]


def _threads_that_fit(task_memory: int) -> int:
    def count() -> int:
        return (settings.memory_limit() - memory_in_use()) // max(task_memory, 1)

    if count() < thread_count():
        release_free_memory()
    return max(1, min(thread_count(), count()))


def run_here(jobs: Sequence[Task | Reduction]) -> list[Any]:
    """Run jobs one after another in this thread, with the sums rounded as in a stage."""

    def result(job: Task | Reduction) -> Any:
        if not isinstance(job, Reduction):
            return job()
        total = _total(job.merge, job.tasks)
        return job.finish(total) if job.finish else total

    return [result(job) for job in jobs]


def run_stage(label: str | None, jobs: Sequence[Job], task_memory: int = 0) -> list[Any]:
    """Run the jobs and return their results, in order. Every task must be safe to repeat.

    `task_memory` is what one task needs at most; it decides only how many run at once.
    Warnings from a cluster's tasks are given here, each distinct one once.
    """
    if not jobs:
        return []
    client = cluster.active_client()
    first = jobs[0].tasks[0] if isinstance(jobs[0], Reduction) else jobs[0]
    if client is not None and (isinstance(first, OnPartition) or cluster.can_travel(first)):
        on_worker = partial(_OnWorker, memory=task_memory, version=__version__)
        graph, keys = _graph(jobs, on_worker)
        with progress(label, len(keys)) as advance:
            return relay.repeating_warnings(partial(cluster.compute, client, graph, keys, advance))

    is_lone = len(jobs) == len(getattr(jobs[0], "tasks", jobs)) == 1
    if is_lone and not isinstance(jobs[0], OnPartition):
        # A pool of threads would cost more than answering one query does.
        with progress(label, 1), single_threaded_blas():
            return run_here([jobs[0]])
    graph, keys = _graph(jobs)
    threads = _threads_that_fit(task_memory)
    # Leaving the pool waits for running tasks, so none writes after an error or Ctrl-C.
    with (
        progress(label, len(graph)) as advance,
        single_threaded_blas(),
        ThreadPoolExecutor(threads, "dcosim", relay.HEARD.set, (relay.HEARD.get(),)) as pool,
    ):
        after_each = (None, None, None, lambda *_: advance(1), None)
        return list(dask.threaded.get(graph, keys, pool=pool, callbacks=[after_each]))


def on_driver() -> contextlib.AbstractContextManager[Any]:
    """Keep stages in this process, for data that only it holds."""
    if cluster.active_client() is None:
        return contextlib.nullcontext()
    return dask.config.set(scheduler="threads")
