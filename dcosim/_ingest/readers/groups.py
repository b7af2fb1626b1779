"""Opening HDF5 files and Zarr folders, which both hold a tree of arrays."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._extras import require
from ..._runtime.plan import check_result_fits
from ..._storage import remote
from ..._types import Array
from .files import File


def _zarr_group(folder: File) -> Any:
    import zarr

    if not remote.is_url(folder.path):
        return zarr.open_group(folder.path, mode="r")
    system, path = remote.filesystem(folder.path, folder.options)
    return zarr.open_group(system.get_mapper(path), mode="r")


@contextlib.contextmanager
def open_group(file: File, path: str = "") -> Iterator[Any]:
    """The root, or the group or array at a path within it."""
    if file.is_folder:
        with file.parsing("Zarr"):
            root = _zarr_group(file)
            yield root[path] if path else root
        return
    h5py = require("hdf5", f"Reading {file}")
    with contextlib.ExitStack() as stack:
        is_plain = not (remote.is_url(file.path) or file.compression)
        handle = file.path if is_plain else stack.enter_context(file.open())
        with file.parsing("HDF5"), h5py.File(handle, "r", locking=False) as root:
            yield root[path] if path else root


def is_array(node: Any) -> bool:
    return hasattr(node, "dtype")


def read_vector(array: Any) -> Array:
    """A whole array of numbers or of strings."""
    check_result_fits(f"The array {array.name}", 64 * array.shape[0], "check the file's header")
    values = np.asarray(array[:])
    if values.dtype.kind in "biuf":
        return values
    strings = [each.decode() if isinstance(each, bytes) else each for each in values.tolist()]
    return np.array(strings, dtype=object)
