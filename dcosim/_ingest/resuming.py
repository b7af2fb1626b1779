"""Ingest's tasks when some fail: the first fault is told, and a later try keeps what was done."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa

from .. import __version__
from .._runtime.run import Run
from .._runtime.stage import OnPartition, Task, run_stage
from .._storage.folders import Folder
from .._storage.state import has_state, load_state, save_state
from .._types import Array
from ..errors import InputError, StoreError
from .pieces import EntryPiece, Piece
from .sources import Source

#: The markers of the parts that were read.
READ = "read"


def _table_bytes(table: pa.Table) -> Array:
    # As a batch, for a table with no rows would be written without its categories.
    batch = pa.record_batch([column.chunk(0) for column in table.columns], table.schema)
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), batch.schema) as writer:
        writer.write_batch(batch)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _plain(value: Any) -> Any:
    """Convert a task's result to storable types. Any other becomes (type's name, content)."""
    match value:
        case Piece() | EntryPiece():
            return type(value).__name__, _plain(vars(value))
        case dict():
            return {name: _plain(each) for name, each in value.items()}
        case list():
            return list(map(_plain, value))
        case tuple() | frozenset():
            return type(value).__name__, _plain(list(value))
        case pa.DataType():
            return "type", pa.schema({"": value}).serialize().to_pybytes().hex()
        case pa.Array():
            return "array", _plain(pa.table({"": value}))
        case pa.Table():
            return "table", _table_bytes(value)
    return value


_MAKERS: dict[str, Callable[[Any], Any]] = {
    "Piece": lambda fields: Piece(**fields),
    "EntryPiece": lambda fields: EntryPiece(**fields),
    "tuple": tuple,
    "frozenset": frozenset,
    "type": lambda text: pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(text))).types[0],
    "array": lambda table: table[0].chunk(0),
    "table": lambda content: pa.Table.from_batches(
        [pa.ipc.open_stream(pa.py_buffer(content)).read_next_batch()]
    ),
}


def _restored(value: Any) -> Any:
    match value:
        case tuple():
            return _MAKERS[value[0]](_restored(value[1]))
        case dict():
            return {name: _restored(each) for name, each in value.items()}
        case list():
            return list(map(_restored, value))
    return value


@dataclass(frozen=True)
class _Wrapped:
    """A task that runs within a wrapper, and keeps its own name on a dashboard."""

    wrapper: Callable[[Task], Any]
    task: Task

    @property
    def func(self) -> Any:
        return getattr(self.task, "func", self.task)

    def __call__(self) -> Any:
        return self.wrapper(self.task)


def _load(root: Folder, marker: Folder) -> Any:
    return _restored(load_state(root, marker))


def _save(root: Folder, marker: Folder, value: Any) -> None:
    save_state(_plain(value), root, marker)


def _once(root: Folder, marker: Folder, task: Task) -> Any:
    if has_state(marker):
        return _load(root, marker)
    _save(root, marker, result := task())
    return result


@dataclass(frozen=True)
class Markers:
    """Where single tasks leave their results, as `Run.once` does for a whole stage."""

    root: Folder
    #: None if the run cannot be resumed.
    folder: Folder | None

    @classmethod
    def of(cls, run: Run, source: Source) -> Self:
        # Only files are sure to fall into the same parts again, and only under the same version.
        can_resume = run.record is not None and source.paths
        return cls(run.root, run.work / f"done-{__version__}" if can_resume else None)

    def __truediv__(self, name: str) -> Self:
        return replace(self, folder=self.folder and self.folder / name)

    def task(self, name: object, task: Task) -> Task:
        """Return the task, to be run only if no earlier try finished it."""
        if self.folder is None:
            return task
        return _Wrapped(partial(_once, self.root, self.folder / name), task)

    def pieces(self, compute: Callable[[], tuple[list[Piece], Any]]) -> tuple[list[Piece], Any]:
        """Return `compute()`, or load its result if an earlier try saved all of it."""
        if self.folder is None:
            return compute()
        if has_state(last := self.folder / "all"):
            count, value = _load(self.root, last)
            loads = [partial(_load, self.root, self.folder / number) for number in range(count)]
            return run_stage(None, loads), value
        pieces, value = compute()
        saves = [partial(_save, self.root, self.folder / n, each) for n, each in enumerate(pieces)]
        run_stage(None, saves)
        _save(self.root, last, [len(pieces), value])
        return pieces, value

    def forget(self) -> None:
        if self.folder is not None:
            self.folder.remove()


def _telling_place(number: int, task: Task) -> Any:
    try:
        return task()
    except InputError as error:
        vars(error)["task"] = 0 if isinstance(error, StoreError) else number
        raise


def run_in_order(label: str | None, jobs: Sequence[Any], memory: int) -> list[Any]:
    """Run a stage. If the input has several faults, raise that of the first task to meet one."""
    tasks = [
        job if isinstance(job, OnPartition) else _Wrapped(partial(_telling_place, number), job)
        for number, job in enumerate(jobs)
    ]
    try:
        return run_stage(label, tasks, memory)
    except InputError as error:
        fault = error
    while earlier := tasks[: vars(fault).pop("task", 0)]:
        try:
            run_stage(None, earlier, memory)
        except InputError as error:
            fault = error
    raise fault
