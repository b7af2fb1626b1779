"""The one way kernels are compiled.

Every first run waits for the compiler, so kernels keep to loops and `np.empty`. Array expressions,
`max()` of an array and assignments of one array to another each cost up to seconds to compile.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable
from typing import Any

import numba
from numba.extending import register_jitable

Kernel = Callable[..., Any]
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def _start_cache_from(compiled: str, cache: str) -> None:
    """Copy an image's compiled kernels to a new cache. Numba reads no cache that is read-only."""
    with (
        contextlib.suppress(OSError),  # another process was first, or there is nowhere to write
        tempfile.TemporaryDirectory(dir=os.path.dirname(cache)) as beside,
    ):
        os.rename(shutil.copytree(compiled, f"{beside}/cache"), cache)


_COMPILED, _CACHE = os.environ.get("DCOSIM_KERNELS"), os.environ.get("NUMBA_CACHE_DIR")
if _COMPILED and _CACHE and not os.path.exists(_CACHE):
    _start_cache_from(_COMPILED, os.path.abspath(_CACHE))


def _compile(function: Kernel, liberties: set[str]) -> Kernel:
    options: dict[str, Any] = _OPTIONS | {"nogil": True, "fastmath": liberties}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # nowhere to write a cache, as in a pod with a read-only root
        return numba.njit(**options)(function)


def kernel(function: Kernel) -> Kernel:
    """Compile without the GIL, so that dask owns the threads, and cache the machine code."""
    return _compile(function, {"contract"})


def summing_kernel(function: Kernel) -> Kernel:
    """Compile a kernel whose sums may be split among vector lanes."""
    return _compile(function, {"contract", "reassoc"})


def helper(function: Kernel) -> Kernel:
    """Compile a function that only kernels call: once, whatever constants they pass to it."""
    return register_jitable(fastmath={"contract"}, **_OPTIONS)(function)


def inline(function: Kernel) -> Kernel:
    """Compile a helper into its callers, whose loops can then be vectorised."""
    return numba.njit(inline="always", error_model="numpy")(function)
