"""The price of a run, worked out before any of it is done."""

import math
import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from dask.utils import format_bytes

from .._storage import remote
from .._types import Location
from ..errors import PlanError
from . import cluster, settings
from .settings import BASE_MEMORY, memory_in_use, thread_count

#: The share of a worker's memory past which dask pauses it.
_WORKER_PAUSE = 0.8


@dataclass(frozen=True)
class Step:
    """One part of a run, and what it needs."""

    name: str
    tasks: int
    #: Bytes that one task holds.
    task_memory: int
    #: Bytes that the run has stored while this step works.
    stored: int = 0
    #: Bytes that the driver holds besides.
    held: int = 0
    #: How to need less memory.
    memory_advice: str = "lower block_size"
    #: Yields other settings, in place of that advice. The first whose steps fit is advised.
    remedies: Callable[[], Iterable["Remedy"]] | None = None


#: Advice, and what gives the steps of a run that follows it.
Remedy = tuple[str, Callable[[], Sequence[Step]]]


@dataclass(frozen=True)
class Plan:
    """What a run will need. Sizes are estimates in bytes, and err on the high side.

    Attributes
    ----------
    memory : the peak of one process.
    disk : the peak on the store or scratch; 0 when everything stays in memory.
    tasks : how many tasks there are, if every iteration runs.
    block_size : the setting that the layout follows.
    problem : why the run would be refused, with the setting that would fit; or None.
    """

    memory: int
    disk: int
    tasks: int
    block_size: int
    memory_limit: int
    problem: str | None
    notes: tuple[str, ...]
    _steps: tuple[Step, ...]
    _in_memory: bool

    @property
    def fits(self) -> bool:
        return self.problem is None

    def __repr__(self) -> str:
        width = max(len(step.name) for step in self._steps)
        lines = [f"{'step':<{width}}  {'tasks':>8}  {'per task':>11}  {'stored':>11}"]
        lines += [
            f"{step.name:<{width}}  {step.tasks:>8,}  {format_bytes(step.task_memory):>11}  "
            f"{format_bytes(step.stored):>11}"
            for step in self._steps
        ]
        lines += [
            f"block size:  {self.block_size}",
            f"tasks:       {self.tasks:,}",
            f"peak memory: {format_bytes(self.memory)} of {format_bytes(self.memory_limit)}",
            f"peak disk:   {format_bytes(self.disk)}",
            *self.notes,
            *([self.problem] if self.problem else []),
        ]
        return "\n".join(lines)


def refuse_unfit(plan: Plan) -> None:
    """Raise the plan's problem, if it has one."""
    if plan.problem is not None:
        raise PlanError(plan.problem)


def is_in_memory(plan: Plan) -> bool:
    """Return whether the run keeps its data in memory, and not in scratch or a store."""
    return plan._in_memory


def with_in_memory(plan: Plan, in_memory: bool) -> Plan:
    return replace(plan, _in_memory=in_memory)


def _or(advice: str) -> str:
    return f", or {advice}" if advice else ""


def _memory_problem(
    steps: Sequence[Step], worker_limit: int | None, advise: Callable[[Step], str]
) -> str | None:
    limit = settings.memory_limit()
    need, step = max(
        ((BASE_MEMORY + s.held + (0 if worker_limit else s.task_memory), s) for s in steps),
        key=lambda pair: pair[0],
    )
    if need > limit:
        enough = f"{math.ceil(need / 1e8) * 100}MB"
        other = _or(advise(step)) if limit > BASE_MEMORY else ""
        return (
            f"The step '{step.name}' needs {format_bytes(need)} of memory, but the limit is "
            f"{format_bytes(limit)}. Set memory_limit (--memory-limit) to {enough}{other}."
        )
    step = max(steps, key=lambda each: each.task_memory)
    need = math.ceil((BASE_MEMORY + step.task_memory) / _WORKER_PAUSE)
    if worker_limit and need > worker_limit:
        return (
            f"The step '{step.name}' needs workers with {format_bytes(need)} of memory, but "
            f"one has {format_bytes(worker_limit)}. "
            f"Raise their --memory-limit{_or(advise(step))}."
        )
    return None


def _disk_problem(step: Step, location: str, advise: Callable[[Step], str]) -> str | None:
    if remote.is_url(location):
        return None
    path = Path(location.removeprefix("file://")).expanduser().absolute()
    nearest = next(each for each in (path, *path.parents) if each.exists())
    free = shutil.disk_usage(nearest).free
    # A read-only store is finished and needs no room, or is refused at the first write.
    if step.stored <= free or not os.access(nearest, os.W_OK):
        return None
    # What an interrupted run has written already need not be written again.
    written = path.glob("[wr]*-*/**/*") if (path / "zarr.json").exists() else []
    if step.stored <= free + sum(file.stat().st_size for file in written):
        return None
    advice = advise(step) if step.remedies else ""
    return (
        f"The step '{step.name}' needs {format_bytes(step.stored)} on disk, but {location} has "
        f"{format_bytes(free)} free. Choose a store or config(scratch=...) with more room"
        f"{_or(advice)}."
    )


def _advice(store: Location | None, step: Step) -> str:
    if step.remedies is None:
        return step.memory_advice
    for words, steps in step.remedies():
        if make_plan([replace(each, remedies=None) for each in steps()], store).fits:
            return words
    return ""


def make_plan(steps: Sequence[Step], store: Location | None, notes: Sequence[str] = ()) -> Plan:
    limit, client = settings.memory_limit(), cluster.active_client()
    threads, worker_limit = thread_count(), None
    if client is not None:
        workers = cluster.workers(client).values()
        threads = max(worker["nthreads"] for worker in workers)
        worker_limit = min(worker["memory_limit"] or limit for worker in workers)

    def working(step: Step) -> int:
        return step.held + min(threads, step.tasks) * step.task_memory

    all_in_memory = max(working(step) + step.stored for step in steps)
    in_memory = store is None and client is None and memory_in_use() + all_in_memory <= limit
    fullest = max(steps, key=lambda step: step.stored)
    advise = partial(_advice, store)
    problem = _memory_problem(steps, worker_limit, advise)
    if problem is None and not in_memory:
        problem = _disk_problem(
            fullest, settings.scratch() if store is None else str(store), advise
        )

    def peak(step: Step) -> int:
        room = (worker_limit or limit) - BASE_MEMORY - step.held
        at_once = max(1, min(threads, step.tasks, room // max(step.task_memory, 1)))
        return step.held + at_once * step.task_memory

    return Plan(
        memory=int(BASE_MEMORY + (all_in_memory if in_memory else max(map(peak, steps)))),
        disk=0 if in_memory else int(fullest.stored),
        tasks=int(sum(step.tasks for step in steps)),
        block_size=settings.block_size(),
        memory_limit=worker_limit or limit,
        problem=problem,
        notes=tuple(notes),
        _steps=tuple(steps),
        _in_memory=in_memory,
    )


def check_result_fits(what: str, size: int, advice: str) -> None:
    """Refuse to build an array in this process that would pass the memory limit."""
    if BASE_MEMORY + size > settings.memory_limit():
        raise PlanError(
            f"{what} takes {format_bytes(size)}, which does not fit in the memory limit of "
            f"{format_bytes(settings.memory_limit())}. Raise memory_limit, or {advice}."
        )
