"""Bringing a matrix in memory to the one form that dcosim computes on."""

from typing import Any

import numpy as np
import scipy.sparse

from .._storage.csr import make_csr
from .._types import Array, Sparse
from ..errors import InputError
from .profile import position_of

_LARGEST = float(np.finfo(np.float32).max)


def narrowed(values: Array) -> Array:
    """Return the values in single precision if that loses nothing, and otherwise in double."""
    if values.dtype == np.float32:
        return values
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return single if np.array_equal(single, values) else values.astype(np.float64, copy=False)


def _as_numbers(matrix: Any, name: str) -> Any:
    if hasattr(matrix, "fill_value") and hasattr(matrix, "asformat"):  # pydata sparse
        is_sparse = matrix.ndim == 2 and matrix.fill_value == 0
        matrix = matrix.asformat("coo").to_scipy_sparse() if is_sparse else matrix.todense()
    if not scipy.sparse.issparse(matrix):
        try:
            matrix = np.ma.filled(matrix, np.nan) if np.ma.is_masked(matrix) else np.asarray(matrix)
            kind = matrix.dtype
            if kind.kind not in "biufc" or kind == np.float16 or not kind.isnative:
                matrix = matrix.astype(np.float64)
        except ValueError as error:
            raise InputError(f"{name} must be a matrix of numbers: {error}.") from None
    if matrix.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {name} must hold real numbers.")
    if matrix.ndim != 2:
        raise InputError(
            f"{name} must have 2 dimensions, rows and columns, but has {matrix.ndim}. "
            "Reshape your data; one row is x.reshape(1, -1)."
        )
    return matrix


def canonical(matrix: Any, name: str) -> Sparse:
    """Return CSR with sorted indices, no repeats and no stored zeros. The argument is untouched."""
    given = _as_numbers(matrix, name)
    if scipy.sparse.issparse(given) and given.format == "coo":
        given = given.astype(np.float64)  # converting sums repeats, which could overflow
    try:
        # Indices out of range would make SciPy, and the kernels, read or write anywhere.
        if getattr(given, "format", None) in ("csr", "csc"):
            type(given)(given).check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"{name} is not a valid sparse matrix: {error}.") from None
    block = scipy.sparse.csr_array(given)
    if not block.has_canonical_format or not block.data.all():
        block = block.astype(np.float64, copy=True)
        block.sum_duplicates()
        block.eliminate_zeros()
    # numba would compile every kernel again for read-only or strided arrays.
    arrays = (narrowed(block.data), block.indices, block.indptr)
    data, indices, indptr = (np.require(array, requirements=["C", "W"]) for array in arrays)
    return make_csr(data, indices, indptr, block.shape[1])


def first_unusable(block: Sparse) -> tuple[int, int, float] | None:
    """Return the row, column and value of the first NaN, infinity or value that is too large."""
    if not block.nnz or -_LARGEST <= block.data.min() <= block.data.max() <= _LARGEST:
        return None
    entry = int(np.argmin(np.abs(block.data) <= _LARGEST))
    return (*position_of(block, entry), float(block.data[entry]))


def unusable_value(name: str, row: Any, column: Any, value: float) -> InputError:
    what = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}, too large,"
    return InputError(
        f"{name} has {what} at row {row}, column {column}. Fill in or remove such values."
    )


def named(position: int, names: Any) -> str:
    """Format a position for a message, with its name if it has one."""
    return str(position) if names is None else f"{position} ({str(names[position])!r})"


def check_not_empty(name: str, shape: tuple[int, int]) -> None:
    if shape[0] == 0:
        raise InputError(f"{name} has no rows (shape={shape}). Check the source and its options.")
    if shape[1] == 0:
        raise InputError(
            f"{name} has no columns: 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )
