"""The one display of progress: the current stage, its time left, and the time so far.

In a terminal or a notebook it is one line, redrawn in place and erased at the end. A log file gets
that line now and then. A thread draws it, so the clock moves during a long task too.
"""

import contextlib
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from tqdm import tqdm

log = logging.getLogger("dcosim")
#: Seconds between redrawings, and between the lines of a log file.
REDRAW_EVERY, LOG_EVERY = 0.25, 15.0
_BAR_WIDTH, _LABEL_WIDTH, _USUAL_COLUMNS = 16, 31, 80


@dataclass(eq=False)
class _Stage:
    label: str
    total: int
    done: int = 0
    began: float = field(default_factory=time.perf_counter)

    def advance(self, steps: int) -> None:
        self.done += steps

    def describe(self, has_bar: bool) -> str:
        share = min(self.done / max(self.total, 1), 1)
        bar = ("#" * int(share * _BAR_WIDTH)).ljust(_BAR_WIDTH, ".")
        text = f"{self.label:<{_LABEL_WIDTH}} {bar} " if has_bar else f"{self.label}: "
        if not share:
            return f"{text}begun"
        left = (time.perf_counter() - self.began) * (1 - share) / share
        return f"{text}{share:.0%}, {tqdm.format_interval(left)} left"


class _Display:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._n_holders = self._n_drawn = 0
        self._closed = threading.Event()
        self._stages: list[_Stage] = []

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._n_holders:
                self._closed = threading.Event()
                drawing = partial(self._keep_drawing, self._closed)
                threading.Thread(target=drawing, name="dcosim-progress", daemon=True).start()
            self._n_holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_holders -= 1
                if not self._n_holders:
                    with self.erased():
                        self._closed.set()

    @contextlib.contextmanager
    def showing(self, stage: _Stage) -> Iterator[None]:
        with self.held():
            with self._lock:
                self._stages.append(stage)
            try:
                yield
            finally:
                with self._lock:
                    self._stages.remove(stage)

    @contextlib.contextmanager
    def erased(self) -> Iterator[None]:
        with self._lock:
            if self._n_drawn:
                _write(f"\r{' ' * self._n_drawn}\r")
                self._n_drawn = 0
            yield

    def _keep_drawing(self, closed: threading.Event) -> None:
        began, is_live = time.perf_counter(), "ipykernel" in sys.modules or sys.stderr.isatty()
        while not closed.wait(REDRAW_EVERY if is_live else LOG_EVERY):
            with self._lock:
                if not closed.is_set():
                    self._draw(time.perf_counter() - began, is_live)

    def _draw(self, seconds: float, is_live: bool) -> None:
        doing = self._stages[0].describe(is_live) if self._stages else "Working"
        line = f"[{tqdm.format_interval(seconds)}] {doing}"
        if is_live:
            # A line that wrapped could not be redrawn.
            line = line.ljust(self._n_drawn)[: _columns() - 1]
            self._n_drawn = len(line)
        _write(f"\r{line}" if is_live else f"{line}\n")


def _columns() -> int:
    try:
        return os.get_terminal_size(sys.stderr.fileno()).columns or _USUAL_COLUMNS
    except (OSError, ValueError):  # a notebook
        return _USUAL_COLUMNS


def _write(text: str) -> None:
    with contextlib.suppress(OSError, ValueError):  # a closed stream must not stop the work
        print(text, end="", file=sys.stderr, flush=True)


_DISPLAY = _Display()


def _is_wanted() -> bool:
    from . import settings  # late, so that a message can be printed before the libraries load

    return settings.shows_progress()


def steady_progress() -> contextlib.AbstractContextManager[None]:
    """Keep the display and its clock going between the stages of a `with` block."""
    return _DISPLAY.held() if _is_wanted() else contextlib.nullcontext()


def progress_erased() -> contextlib.AbstractContextManager[None]:
    """Take the line away while something else is printed."""
    return _DISPLAY.erased()


@contextlib.contextmanager
def progress(label: str | None, total: int) -> Iterator[Callable[[int], object]]:
    """Show a stage of `total` steps, and yield a function that counts the finished ones.

    A stage with no label is not shown, and neither is one that runs within another.
    """
    if label is None:
        yield lambda _steps: None
        return
    stage = _Stage(label, total)
    with _DISPLAY.showing(stage) if _is_wanted() else contextlib.nullcontext():
        yield stage.advance
    log.debug("%s took %.2f s", label, time.perf_counter() - stage.began)
