import contextlib
import io
import os
import re
import sys
import termios
import threading
import time

import pytest

import dcosim
from dcosim._cli.terminal import say
from dcosim._runtime import progress as display
from dcosim._runtime.progress import progress, steady_progress


class Stream(io.StringIO):
    is_terminal = False

    def isatty(self):
        return self.is_terminal

    def wait_for(self, pattern):
        deadline = time.monotonic() + 30
        while not re.search(pattern, self.getvalue()):
            assert time.monotonic() < deadline, self.getvalue()[-300:]
            time.sleep(0.002)

    def screen(self):
        """The lines as a terminal would show them."""
        lines = []
        for line in self.getvalue().split("\n"):
            shown = ""
            for part in line.split("\r"):
                shown = part + shown[len(part) :]
            lines.append(shown.rstrip())
        return lines


@pytest.fixture
def watch(monkeypatch):
    def start(place):
        stream = Stream()
        stream.is_terminal = place == "terminal"
        monkeypatch.setattr(sys, "stderr", stream)
        monkeypatch.setattr(display, "LOG_EVERY" if place == "log" else "REDRAW_EVERY", 0.002)
        if place == "notebook":
            monkeypatch.setitem(sys.modules, "ipykernel", sys)
        return stream

    with dcosim.config(progress=True):
        yield start


@pytest.mark.parametrize("place", ["terminal", "notebook"])
def test_stages_share_one_line_that_leaves_no_trace(watch, place):
    stream = watch(place)
    with steady_progress():
        for label in ("Counting terms", "EM"):
            with progress(label, 4) as advance:
                advance(1)
                stream.wait_for(rf"{label} +####\.{{12}} 25%, \d\d:\d\d left")
                say(f"During {label}", err=True)
    assert stream.screen() == ["During Counting terms", "During EM", ""]


def test_a_log_gets_whole_lines_of_the_outer_stage(watch):
    stream = watch("log")
    with progress("EM", 2) as advance, progress("Inner", 1):
        advance(1)
        stream.wait_for(r"(?m)^\[\d\d:\d\d\] EM: 50%, \d\d:\d\d left\n")
    assert not re.search("Inner|\r", stream.getvalue())


def test_the_time_left_follows_the_pace():
    stage = display._Stage("EM", 10, 2, began=time.perf_counter() - 600)
    assert re.fullmatch(r"EM: 20%, 40:\d\d left", stage.describe(has_bar=False))


def test_the_line_fits_the_terminal_that_it_goes_to(watch):
    stream, ends = watch("terminal"), os.openpty()
    termios.tcsetwinsize(ends[1], (24, 30))
    stream.fileno = lambda: ends[1]
    with progress("Clustering the sample, which takes a while", 2):
        stream.wait_for("Clustering")
    for end in ends:
        os.close(end)
    assert max(map(len, stream.getvalue().split("\r"))) == 29


def test_an_error_ends_the_display(watch):
    stream = watch("terminal")
    with contextlib.suppress(KeyboardInterrupt), progress("EM", 2):
        stream.wait_for("EM")
        [thread] = [each for each in threading.enumerate() if each.name == "dcosim-progress"][-1:]
        raise KeyboardInterrupt
    thread.join(30)
    assert not thread.is_alive()
    assert stream.screen() == [""]
