"""Sweeping spans in pairs. Two tasks start at the outer ends, and stop where they meet.

Cores differ in speed, and every iteration waits for its slowest task. More spans would not help,
for each returns its own tables. The sums are exact, so it does not matter where the two meet.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from .._matrix.sweep import Slicing, Span
from .._runtime.stage import Reduction, Task
from .._storage.folders import Folder, RemoteFolder
from .statistics import Statistics

Sweep = Callable[[Iterable[Span]], Statistics]
#: Claims are made only beside this file. A task that outlives its run would bring the folder back.
_OPEN = "open"


@dataclass(frozen=True, eq=False)
class _Swept:
    statistics: Statistics
    start: int
    stop: int
    sweep: Sweep
    #: All the rows that the last of the tasks shared with its partner, if it had one.
    shared: Span


def _repair(first: _Swept, second: _Swept) -> Statistics:
    """Return what makes up for the blocks that two neighbours both left out, or both swept."""
    repair = first.sweep([first.shared.part(*sorted([first.stop, second.start]))])
    repair *= 1 if first.stop < second.start else -1
    return repair


def _join(*parts: _Swept) -> _Swept:
    """Add up neighbours. Claims are only hints, so a block may have been swept twice, or never."""
    repairs = [_repair(one, other) for one, other in pairwise(parts) if one.stop != other.start]
    total = Statistics.plus(*(part.statistics for part in parts), *repairs)
    return replace(parts[-1], statistics=total, start=parts[0].start)


def _claim(claims: Folder, row: int, is_first: bool) -> bool:
    """Return whether the block at this row is free. Two that ask at once may both be refused."""
    if not claims.exists(_OPEN):
        return False
    claims.write(f"{row}-{is_first:d}", b"")
    return not claims.exists(f"{row}-{not is_first:d}")


def _sweep_side(
    sweep: Sweep, shared: Span, borders: list[int], n_reserved: int, claims: Folder
) -> _Swept:
    """Sweep the blocks between the borders, in their order. The first few need no claim."""
    is_first, reached = borders[0] == shared.start, borders[:1]

    def blocks() -> Iterator[Span]:
        for number, ends in enumerate(pairwise(borders)):
            if number >= n_reserved and not _claim(claims, min(ends), is_first):
                return
            reached.append(ends[1])
            yield shared.part(*sorted(ends))

    return _Swept(sweep(blocks()), min(reached), max(reached), sweep, shared)


def _sides(sweep: Sweep, slicing: Slicing, spans: Sequence[Span], claims: Folder) -> list[Task]:
    """Return a task for each of one or two spans. Each may take up to half the other's blocks."""
    if len(spans) == 1:
        [span] = spans
        return [partial(_sweep_side, sweep, span, span.reads.tolist(), len(span.reads), claims)]
    reads = np.union1d(*(span.reads for span in spans))
    shared, borders = replace(slicing.between(reads[[0, -1]])[0], reads=reads), reads.tolist()
    n_first, n_second = (len(span.reads) // 2 for span in spans)
    return [
        partial(_sweep_side, sweep, shared, borders[:-n_second], n_first, claims),
        partial(_sweep_side, sweep, shared, borders[n_first:][::-1], n_second, claims),
    ]


def _finish(finish: Callable[[Statistics], Any], swept: _Swept) -> Any:
    return finish(swept.statistics)


def in_pairs(
    sweep: Sweep,
    slicing: Slicing,
    spans: Sequence[Span],
    claims: Folder,
    finish: Callable[[Statistics], Any],
) -> Reduction:
    """Return the job that sweeps consecutive spans. Its tasks leave small files in `claims`."""
    # An object store's rate of requests is scarcer than cores are.
    size = 1 if isinstance(claims, RemoteFolder) else min(2, len(spans))
    if size == 2:
        claims.remove()  # those of an interrupted run
        claims.write(_OPEN, b"")
    groups = (spans[first : first + size] for first in range(0, len(spans), size))
    tasks = [task for group in groups for task in _sides(sweep, slicing, group, claims)]
    return Reduction(tasks, _join, partial(_finish, finish), is_exact=True)
