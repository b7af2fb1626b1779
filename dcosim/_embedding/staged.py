"""`learn_projection` for a large sample, as two stages of many tasks.

The space that block Lanczos searches is the sum of those of its starting vectors. So each strip
of them runs Lanczos on its own, and then parts of the rows add up the products among all strips.
The strips are not orthogonal to each other; their Gram matrix corrects for that.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import scipy.linalg

from .._kernels.product import STRIP
from .._matrix.rows import Rows
from .._runtime import cluster
from .._runtime.stage import Reduction, Task, run_stage
from .._storage.folders import Folder
from .._types import Array
from .eigen import SPARE, lanczos, leading_of_matrix
from .projection import Gram, Smooth

#: Up to this many rows, one task is about as quick as the stages. Up to half as many, if other
#: cores would have nothing to do beside it.
_MOST_FOR_ONE_TASK = 20_000
_PART_ROWS, _AXES_A_TASK = 2_048, 64
#: Added to the Gram matrix, which is nearly singular: all strips find the very first eigenvectors.
_RIDGE = 1e-4
#: Eigenvalues below this share of the first are rounding, for coefficients of length 1.
_ROUNDING = 2e-8


def is_staged(n_rows: int, count: int, depth: int, is_alone: bool = False) -> bool:
    most = _MOST_FOR_ONE_TASK // 2 if is_alone else _MOST_FOR_ONE_TASK
    return n_rows > max(most, (depth + 1) * (count + SPARE))


def staged_memory(n_rows: int, n_entries: int, n_columns: int, count: int, depth: int) -> int:
    """Return what a task of any stage needs, besides C."""
    size = depth * (count + SPARE)
    of_strip = 24 * n_entries + 4 * STRIP * (3 * depth + 5) * (n_rows + n_columns)
    return max(of_strip, 16 * size * (_PART_ROWS + 7 * size), 16 * count * n_columns) + 2**25


def staged_bytes(n_rows: int, n_columns: int, count: int, depth: int) -> int:
    """Return what a search keeps in its folder."""
    return 4 * (count + SPARE) * (2 * depth * n_rows + (depth + 1) * n_columns)


def parts_of(n_rows: int) -> list[slice]:
    borders = np.linspace(0, n_rows, -(-n_rows // _PART_ROWS) + 1).astype(int)
    return [slice(low, high) for low, high in pairwise(borders.tolist())]


@dataclass(frozen=True)
class Search:
    """Settings and scratch files of one distributed eigendecomposition."""

    rows: Rows
    count: int
    key: int
    folder: Folder
    power: float = 0.5
    centred: bool = True
    #: Reads C, and returns what multiplies by it.
    smoother: Callable[[], Smooth | None] | None = None

    @property
    def strips(self) -> range:
        """The number of each strip's first vector."""
        return range(0, self.count + SPARE, STRIP)

    @property
    def parts(self) -> list[slice]:
        return parts_of(self.rows.shape[0])

    def gram(self) -> Gram:
        return Gram(self.rows.read_single(), self.smoother and self.smoother(), self.centred)

    def table(self, name: str, width: int) -> Array:
        return self.folder.read(name).view(np.float32).reshape(-1, width)

    def read(self, name: str, part: slice) -> Array:
        """Return some coordinates of the "basis" or its "images", with all strips stacked."""
        width = part.stop - part.start
        return np.vstack([self.table(f"{name}/{s}.{part.start}", width) for s in self.strips])

    def points(self, part: slice) -> Array:
        """Return where some of the rows land."""
        return self.read("images", part).T @ self.table("mixes", self.count)

    def _find_axes(self, first: int) -> None:
        mixes, done = self.table("mixes", self.count)[:, first : first + _AXES_A_TASK], 0
        axes = np.zeros((mixes.shape[1], self.rows.shape[1]), np.float32)
        for strip in self.strips:
            sums = self.table(f"sums/{strip}", self.rows.shape[1])
            axes += mixes[done : done + len(sums)].T @ sums
            done += len(sums)
        self.folder.write(f"axes/{first}", axes)

    def axis_finders(self) -> list[Task]:
        return [partial(self._find_axes, first) for first in range(0, self.count, _AXES_A_TASK)]

    def axes(self) -> Array:
        """Return dimensions × columns, once the `axis_finders` have run."""
        firsts = range(0, self.count, _AXES_A_TASK)
        return np.vstack([self.table(f"axes/{first}", self.rows.shape[1]) for first in firsts])


def _explore_strip(search: Search, gram: Gram, strip: int, depth: int) -> None:
    """Run Lanczos from one strip, and store the basis Q, Q B C and Q B C Bᵀ (its images)."""
    sums, images = [], []

    def apply(vectors: Array) -> Array:
        sums.append(gram.onto_columns(gram.centre(vectors)))
        images.append(gram.centre(gram.onto_rows(sums[-1])))
        return images[-1].copy()

    shape = min(STRIP, search.strips.stop - strip), search.rows.shape[0]
    start = np.random.default_rng([search.key, strip]).standard_normal(shape, np.float32)
    basis = lanczos(apply, start, depth)[0]
    search.folder.write(f"sums/{strip}", np.vstack(sums[1:]))
    for part in search.parts:
        name = f"{strip}.{part.start}"
        search.folder.write(f"basis/{name}", basis[:, part].copy())
        search.folder.write(f"images/{name}", np.vstack([each[:, part] for each in images[1:]]))


def _explore(search: Search, strips: range, depth: int) -> None:
    gram = search.gram()
    for strip in strips:
        _explore_strip(search, gram, strip, depth)


def _overlaps(search: Search, part: slice) -> Array:
    """Return the products of the basis, and then of its images, with the basis.

    In single precision, rounding in the first eigenvalues would pass for eigenvalues of its own.
    """
    basis, images = (search.read(name, part).astype(float) for name in ("basis", "images"))
    return np.array([basis @ basis.T, images @ basis.T])


def _solve(search: Search, products: Array) -> None:
    """Solve the small eigenproblem, and store each axis's coefficients in the basis."""
    gram, reduced = products
    root = scipy.linalg.cholesky(gram + _RIDGE * np.eye(len(gram)), lower=True)
    whitened = scipy.linalg.lapack.dsygst((reduced + reduced.T) / 2, root, lower=True)[0]
    values, found = leading_of_matrix(np.tril(whitened).astype(np.float32), search.count)
    found = scipy.linalg.solve_triangular(root, found.T.astype(float), "T", lower=True)
    # Large coefficients of vectors that nearly cancel magnify their rounding.
    is_real = values > _ROUNDING * values.max(initial=0) * np.square(found).sum(axis=0)
    mixes = np.zeros((len(gram), search.count), np.float32)
    mixes[:, : is_real.sum()] = (found * values.astype(float) ** (search.power - 1))[:, is_real]
    search.folder.write("mixes", mixes)


def learn_in_stages(searches: Sequence[Search], depth: int, task_memory: int) -> None:
    """Run the searches side by side. Each then has its `points`."""
    # One task for each thread, for each must read the rows and C. The result is the same.
    n_teams = cluster.parallel_tasks()
    tasks = [
        partial(_explore, search, search.strips[team::n_teams], depth)
        for search in searches
        for team in range(min(n_teams, len(search.strips)))
    ]
    run_stage("Embedding", tasks, task_memory)
    jobs = [
        Reduction(
            [partial(_overlaps, search, part) for part in search.parts],
            operator.add,
            partial(_solve, search),
        )
        for search in searches
    ]
    run_stage(None, jobs, task_memory)
