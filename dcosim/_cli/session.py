"""What surrounds every command: settings, the cluster, messages and exit codes."""

import atexit
import contextlib
import gc
import logging
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any

from ..errors import ClusterError, DcosimError
from .terminal import say

BAD_INPUT, CLUSTER_FAILED, INTERRUPTED = 2, 3, 130
_SETTINGS = ("memory_limit", "scratch", "block_size", "worker_timeout")
_COLLECTIONS_BEFORE_A_FULL_ONE = 1000


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        say(prefix + record.getMessage(), err=True)


@contextlib.contextmanager
def _messages(quiet: bool) -> Iterator[None]:
    log, handler = logging.getLogger("dcosim"), _Messages()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


@contextlib.contextmanager
def _few_full_collections() -> Iterator[None]:
    """Keep the garbage collector from walking the libraries' objects over and over as they load."""
    thresholds = gc.get_threshold()
    gc.set_threshold(*thresholds[:2], _COLLECTIONS_BEFORE_A_FULL_ONE)
    atexit.register(gc.freeze)  # and from taking them apart when the process ends
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _connect(address: str) -> Any:
    from distributed import Client

    try:
        return Client(address)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ClusterError(
            f"Cannot connect to the scheduler at {address}: {error}. Check the address and, for "
            "tls://, the certificates in dask's settings (distributed.comm.tls)."
        ) from None


@contextlib.contextmanager
def _exit_codes() -> Iterator[threading.Event]:
    """Yield what is to be set once the work is done, and only cleaning up is left."""
    done = threading.Event()
    # Kubernetes and batch systems stop a job with SIGTERM; it should let go of its store too.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield done
    except KeyboardInterrupt:
        advice = "The work was done by then." if done.is_set() else "Repeat the command to resume."
        say(f"Interrupted. {advice}", err=True)
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        raise  # click ends quietly when its reader has left
    except MemoryError:
        say("Error: Out of memory. Set --memory-limit to what is really free.", err=True)
        sys.exit(BAD_INPUT)
    except (DcosimError, OSError) as error:
        say(f"Error: {error}", err=True)
        sys.exit(CLUSTER_FAILED if isinstance(error, ClusterError) else BAD_INPUT)


@contextlib.contextmanager
def session(running: dict[str, Any], shared: str | None = None) -> Iterator[contextlib.ExitStack]:
    """Run a command with its settings, and yield a stack for whatever else must end with it.

    `shared` is a place that a cluster's workers must see anyway, so it serves as scratch.
    """
    quiet = bool(running.get("quiet"))
    with (
        _exit_codes() as done,
        _messages(quiet),
        _few_full_collections(),
        contextlib.ExitStack() as stack,
    ):
        import dask.config

        from .._runtime.progress import steady_progress
        from .._runtime.settings import config

        chosen = {name: running[name] for name in _SETTINGS if name in running}
        if "scheduler" in running and shared and not dask.config.get("dcosim.scratch", None):
            chosen.setdefault("scratch", shared)
        stack.enter_context(config(progress=not quiet, **chosen))
        stack.enter_context(steady_progress())
        if "scheduler" in running:
            stack.enter_context(_connect(running["scheduler"]))
        yield stack
        done.set()
