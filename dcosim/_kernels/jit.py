"""The one way kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba

Kernel = Callable[..., Any]


def _compile(function: Kernel, liberties: set[str]) -> Kernel:
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": liberties}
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


def inline(function: Kernel) -> Kernel:
    """Compile a helper into its callers, whose loops can then be vectorised."""
    return numba.njit(inline="always", error_model="numpy")(function)
