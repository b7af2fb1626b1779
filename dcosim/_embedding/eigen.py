"""The largest positive eigenvalues of a symmetric operator, by block Lanczos.

SciPy's `eigsh` takes one vector at a time, so it reads the matrix, and χ-Sim's C, once for each.
On the newsgroups, at tol=0.1 and for a sum of eigenvalues within 1% of this one's, it took 2 to 3
times the CPU time for 65 vectors, and 3 to 5 times for 256. Vectors are rows.
"""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from .._types import Array

#: Spare vectors, which speed up the last of those wanted.
SPARE = 8
DEPTH = 6


def krylov_memory(size: int, count: int, depth: int = DEPTH) -> int:
    return 4 * size * (count + SPARE) * (depth + 5)


def _orthonormal(vectors: Array, least: float = 1e-36) -> Array:
    """Return an orthonormal basis of the rows, with a row of zeros for each missing rank."""
    values, mixes = np.linalg.eigh((vectors @ vectors.T).astype(np.float64))
    present = values > max(1e-6 * values[-1], least)
    scales = np.where(present, values, np.inf) ** -0.5
    return (mixes * scales).T.astype(np.float32) @ vectors


def leading_of_matrix(matrix: Array, count: int) -> tuple[Array, Array]:
    """As `leading_eigenvectors`, exactly, from the lower triangle of a small matrix."""
    size = len(matrix)
    values, vectors = scipy.linalg.eigh(matrix, subset_by_index=(max(size - count, 0), size - 1))
    kept = np.flatnonzero(values > 1e-5 * max(np.abs(matrix).max(), values[-1]))[::-1]
    return values[kept], vectors.T[kept].astype(np.float32)


def lanczos(apply: Callable[[Array], Array], start: Array, depth: int) -> tuple[Array, Array]:
    """Return an orthonormal basis of so many blocks, and the operator's lower triangle in it.

    The operator is applied to the start, and then to each block in turn.
    """
    width, size = start.shape
    basis = np.empty((depth * width, size), np.float32)
    reduced = np.zeros((len(basis), len(basis)))
    image = apply(start)
    for done in range(0, len(basis), width):
        block = _orthonormal(image)
        # Once more, for single precision loses orthogonality in one pass. Where next to nothing
        # is left, the image held no new direction, only rounding.
        block -= (block @ basis[:done].T) @ basis[:done]
        basis[done : done + width] = _orthonormal(block, least=1e-6)
        known = basis[: done + width]
        image = apply(known[done:])
        overlaps = image @ known.T
        reduced[done : done + width, : done + width] = overlaps
        image -= overlaps @ known
    return basis, reduced


def leading_eigenvectors(
    apply: Callable[[Array], Array],
    size: int,
    count: int,
    random: np.random.Generator,
    depth: int = DEPTH,
) -> tuple[Array, Array]:
    """At most `count` positive eigenvalues, falling, and their vectors."""
    width = count + SPARE
    if size <= (depth + 1) * width:
        return leading_of_matrix(apply(np.eye(size, dtype=np.float32)), count)
    basis, reduced = lanczos(apply, random.standard_normal((width, size), np.float32), depth)
    values, mixes = leading_of_matrix(reduced, count)
    return values, mixes @ basis
