"""What this process has to work with."""

import contextlib
import ctypes
import platform
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import dask.config
import dask.system
import psutil
import pyarrow

#: Python with dcosim's libraries and compiled kernels, before any data.
BASE_MEMORY = 330 * 2**20
#: From malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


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
    """Set the thresholds that glibc would reach by itself, had dask's nanny not pinned them.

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
