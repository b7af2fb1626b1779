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


@dataclass(frozen=True, eq=False)
class _Swept:
    statistics: Statistics
    start: int
    stop: int
    sweep: Sweep
    #: The rows of the pair in which these end.
    pair: Span


def _join(first: _Swept, second: _Swept) -> _Swept:
    """Add up neighbours. Claims are only hints, so a block may have been swept twice, or never."""
    total = first.statistics + second.statistics
    if first.stop < second.start:
        total += first.sweep([first.pair.part(first.stop, second.start)])
    elif first.stop > second.start:
        total -= first.sweep([first.pair.part(second.start, first.stop)])
    return replace(second, statistics=total, start=first.start)


def _sweep_side(sweep: Sweep, pair: Span, borders: list[int], n_own: int, claims: Folder) -> _Swept:
    """Sweep the blocks between the borders, in their order, up to one that the other side has."""
    side, other = ("first", "second") if borders[0] == pair.start else ("second", "first")
    reached = borders[:1]

    def blocks() -> Iterator[Span]:
        for number, ends in enumerate(pairwise(borders)):
            if number >= n_own:
                # In this order, two that arrive at once both leave the block, for `_join`.
                claims.write(f"{min(ends)}-{side}", b"")
                if claims.exists(f"{min(ends)}-{other}"):
                    return
            reached.append(ends[1])
            yield pair.part(*sorted(ends))

    return _Swept(sweep(blocks()), min(reached), max(reached), sweep, pair)


def _sides(sweep: Sweep, slicing: Slicing, spans: Sequence[Span], claims: Folder) -> list[Task]:
    """Return a task for each of one or two spans. Each may take up to half of the other's."""
    if len(spans) == 1:
        [span] = spans
        return [partial(_sweep_side, sweep, span, span.reads.tolist(), len(span.reads), claims)]
    reads = np.union1d(*(span.reads for span in spans))
    pair, borders = replace(slicing.between(reads[[0, -1]])[0], reads=reads), reads.tolist()
    n_first, n_second = (len(span.reads) // 2 for span in spans)
    return [
        partial(_sweep_side, sweep, pair, borders[:-n_second], n_first, claims),
        partial(_sweep_side, sweep, pair, borders[n_first:][::-1], n_second, claims),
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
    size = 1 if isinstance(claims, RemoteFolder) else 2
    groups = (spans[first : first + size] for first in range(0, len(spans), size))
    tasks = [task for group in groups for task in _sides(sweep, slicing, group, claims)]
    return Reduction(tasks, _join, partial(_finish, finish))
