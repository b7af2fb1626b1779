"""Settings of the process, kept in `dask.config` under `dcosim`."""

import os
import tempfile
from collections.abc import Mapping
from typing import Any

import dask.config
from dask.utils import parse_bytes

from .._checks import check_count, check_number
from .._storage.options import keep_in_process
from .._types import Location
from ..errors import InputError
from .machine import machine_memory

#: A multiple of 32, for whole strips, and no power of two, whose rows would fight for cache sets.
DEFAULT_BLOCK_SIZE = 960
DEFAULT_MEMORY_SHARE = 0.8
_UNCHANGED: Any = object()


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
