"""What this process has to work with, and its settings, kept in `dask.config` under `dcosim`."""

import contextlib
import ctypes
import os
import platform
import tempfile
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import dask.config
import dask.system
import psutil
import pyarrow
from dask.utils import parse_bytes

from .._checks import check_count, check_number
from .._storage.options import keep_in_process
from .._types import Location
from ..errors import InputError

#: Python with dcosim's libraries and compiled kernels, before any data.
BASE_MEMORY = 330 * 2**20
#: From malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
#: A multiple of 32, for whole strips, and no power of two, whose rows would fight for cache sets.
DEFAULT_BLOCK_SIZE = 960
DEFAULT_MEMORY_SHARE = 0.8
_UNCHANGED: Any = object()


@cache
def machine_memory() -> int:
    """Return the machine's memory, or the tightest limit of this process's control groups.

    Dask reads only the outermost group, and so misses the limit of a batch job or a nested cap.
    """
    limits = [psutil.virtual_memory().total]
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        for level in (Path(group), *Path(group).parents):
            with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                limits.append(int(Path(f"/sys/fs/cgroup/{controllers}/{level}/{name}").read_text()))
    return min(limits)


def memory_in_use() -> int:
    return max(BASE_MEMORY, psutil.Process().memory_info().rss)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def release_free_memory() -> None:
    """Hand freed memory back to the system, for glibc and Arrow would keep it."""
    pyarrow.default_memory_pool().release_unused()
    if glibc := _glibc():
        glibc.malloc_trim(0)


@cache
def reuse_free_memory() -> None:
    """Raise malloc's mmap and trim thresholds, which dask's nanny pins low.

    Pinned, every array is mapped afresh, and its page faults take a third of a worker's time.
    """
    if glibc := _glibc():
        glibc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        glibc.mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)


@contextlib.contextmanager
def releasing_memory() -> Iterator[None]:
    """Release Arrow's freed memory before and after, lest large hash tables add up."""
    pyarrow.default_memory_pool().release_unused()
    yield
    pyarrow.default_memory_pool().release_unused()


def thread_count() -> int:
    if dask.config.get("scheduler", None) in ("sync", "synchronous", "single-threaded"):
        return 1
    return dask.config.get("num_workers", None) or dask.system.CPU_COUNT


def config(
    *,
    memory_limit: int | str | None = _UNCHANGED,
    block_size: int | None = _UNCHANGED,
    scratch: Location | None = _UNCHANGED,
    storage_options: dict[str, Any] | None = _UNCHANGED,
    progress: bool | None = _UNCHANGED,
    worker_timeout: float | None = _UNCHANGED,
) -> dask.config.set:
    """Change settings, for good or for a `with` block. None restores a default.

    Parameters
    ----------
    memory_limit
        The most memory for one whole process, in bytes or as "2GB". The default is 80% of
        what the machine or container has. It changes speed, never results.
    block_size
        The side of a tile of similarities; blocks of rows grow with its square.
    scratch
        A folder or URL for data that has no named store. The default is the temporary folder.
    storage_options
        Options for fsspec, such as `endpoint_url`, or a dict for each protocol or server, as in
        `{"s3": {...}, "https://example.org": {...}}`. A web server's credentials must be under
        its address, and go to no other. All credentials stay in this process.
    progress
        Whether to show progress on standard error.
    worker_timeout
        How many seconds a cluster may stay without workers. The default is 60.
    """
    given = {name: value for name, value in locals().items() if value is not _UNCHANGED}
    if given.get("memory_limit") is not None:
        given["memory_limit"] = _as_bytes(memory_limit)
    if given.get("block_size") is not None:
        check_count("block_size", block_size)
    if given.get("worker_timeout") is not None:
        check_number("worker_timeout", worker_timeout)
    if given.get("scratch") is not None:
        given["scratch"] = os.fspath(given["scratch"])
    if storage_options is not _UNCHANGED and storage_options is not None:
        if not isinstance(storage_options, Mapping):
            raise InputError(
                f"storage_options must be a dict, not a {type(storage_options).__name__}."
            )
        given["storage_options"] = keep_in_process(dict(storage_options))
    return dask.config.set({f"dcosim.{name}": value for name, value in given.items()})


def _as_bytes(size: Any) -> int:
    try:
        count = parse_bytes(size)
    except (ValueError, TypeError, AttributeError, OverflowError):
        count = 0
    if count <= 1:
        raise InputError(f"memory_limit must be a size such as '2GB' or '512MiB', not {size!r}.")
    return count


def _get(name: str, default: Any) -> Any:
    value = dask.config.get(f"dcosim.{name}", None)
    return default if value is None else value


def memory_limit() -> int:
    return _as_bytes(_get("memory_limit", int(DEFAULT_MEMORY_SHARE * machine_memory())))


def block_size() -> int:
    return int(_get("block_size", DEFAULT_BLOCK_SIZE))


def block_entries() -> int:
    """Return how many non-zeros make one block of rows."""
    return max(2 * block_size() ** 2, 256)


def scratch() -> str:
    return _get("scratch", tempfile.gettempdir())


def shows_progress() -> bool:
    return bool(_get("progress", False))


def worker_timeout() -> float:
    return float(_get("worker_timeout", 60))
