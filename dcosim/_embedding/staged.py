"""`learn_projection` for a large sample, as stages of many tasks.

It searches the same space as block Lanczos. Products with the rows are shared out by strips of
vectors, and products among vectors by parts of the rows. To need few stages, the basis is made
only nearly orthonormal, and its own Gram matrix corrects for the rest.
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
from .._runtime.progress import progress
from .._runtime.removal import discard
from .._runtime.stage import Reduction, run_stage
from .._storage.folders import Folder
from .._types import Array
from .eigen import SPARE, leading_of_matrix, whitening
from .projection import Gram, Projection, Smooth

#: Up to this many rows, one task is about as quick as the stages.
_MOST_FOR_ONE_TASK = 20_000
_PART_ROWS = 4_096
#: Added to the basis's Gram matrix, which is singular if the rows span too few dimensions.
_RIDGE = 1e-4


def is_staged(n_rows: int, count: int, depth: int) -> bool:
    return n_rows > max(_MOST_FOR_ONE_TASK, (depth + 1) * (count + SPARE))


def staged_memory(n_rows: int, n_entries: int, n_columns: int, count: int) -> int:
    """Return what a task needs that has every strip, besides C."""
    return 24 * n_entries + (4 * n_rows + 12 * n_columns) * (count + 6 * STRIP) + 2**25


def parts_of(n_rows: int) -> list[slice]:
    borders = np.linspace(0, n_rows, -(-n_rows // _PART_ROWS) + 1).astype(int)
    return [slice(low, high) for low, high in pairwise(borders.tolist())]


def _strips_of(count: int) -> list[slice]:
    return [slice(at, min(at + STRIP, count)) for at in range(0, count, STRIP)]


@dataclass(frozen=True)
class Search:
    """One projection in the making. Blocks of vectors lie in its folder, by strip and part."""

    rows: Rows
    count: int
    key: int
    folder: Folder
    power: float = 0.5
    centred: bool = True
    #: Gives what multiplies by C.
    smoother: Callable[[], Smooth | None] | None = None

    @property
    def width(self) -> int:
        return self.count + SPARE

    @property
    def parts(self) -> list[slice]:
        return parts_of(self.rows.shape[0])

    def gram(self) -> Gram:
        return Gram(self.rows.read_single(), self.smoother and self.smoother(), self.centred)

    def table(self, name: str, height: int, dtype: type = np.float32) -> Array:
        return self.folder.read(name).view(dtype).reshape(height, -1)

    def read(self, names: Sequence[str], part: slice) -> Array:
        """Return a part of all the vectors of these blocks."""
        tiles = [
            self.table(f"{name}/{strip.start}.{part.start}", strip.stop - strip.start)
            for name in names
            for strip in _strips_of(self.width)
        ]
        return np.vstack(tiles)

    def write(self, name: str, strip: slice, vectors: Array) -> None:
        for part in self.parts:
            self.folder.write(f"{name}/{strip.start}.{part.start}", vectors[:, part].copy())

    def mixed(self, mixes: Array, names: Sequence[str], strips: Sequence[slice]) -> list[Array]:
        """Return some strips of mixes @ blocks."""
        found = [np.empty((len(mixes[strip]), self.rows.shape[0]), np.float32) for strip in strips]
        for part in self.parts:
            vectors = self.read(names, part)
            for strip, mixed in zip(strips, found, strict=True):
                mixed[:, part] = mixes[strip] @ vectors
        return found

    def projection(self) -> Projection:
        """Return the result. Each line of a strip holds an axis, and then its offset."""
        strips = _strips_of(self.count)
        lines = np.vstack([self.table(f"axes-{s.start}", s.stop - s.start) for s in strips])
        return Projection(lines[:, :-1], lines[:, -1].copy())


def _basis(depth: int) -> list[str]:
    return [f"basis-{level}" for level in range(depth)]


def _first_images(search: Search, strips: Sequence[slice]) -> None:
    gram = search.gram()
    for strip in strips:
        random = np.random.default_rng([search.key, strip.start])
        shape = strip.stop - strip.start, search.rows.shape[0]
        search.write("new-0", strip, gram.times(random.standard_normal(shape, np.float32)))


def _new_directions(search: Search, level: int, part: slice) -> Array:
    """Take from the last images what the basis spans already, and return the rest's Gram matrix."""
    new = search.read([f"images-{level - 1}" if level else "new-0"], part)
    if level:
        new -= search.table(f"overlaps-{level}", search.width) @ search.read(_basis(level), part)
        for strip in _strips_of(search.width):
            search.folder.write(f"new-{level}/{strip.start}.{part.start}", new[strip])
    return (new @ new.T).astype(np.float64)


def _whiten(search: Search, level: int, products: Array) -> None:
    search.folder.write(f"whitening-{level}", np.ascontiguousarray(whitening(products)))


def _images(level: int, search: Search, strips: Sequence[slice]) -> None:
    gram, mixes = search.gram(), search.table(f"whitening-{level}", search.width)
    for strip, vectors in zip(strips, search.mixed(mixes, [f"new-{level}"], strips), strict=True):
        search.write(f"basis-{level}", strip, vectors)
        search.write(f"images-{level}", strip, gram.times(vectors))


def _overlaps(search: Search, level: int, part: slice) -> Array:
    """Return the products of the last block, and then of its images, with the whole basis."""
    basis, images = search.read(_basis(level + 1), part), search.read([f"images-{level}"], part)
    return np.vstack([basis[-search.width :] @ basis.T, images @ basis.T], dtype=np.float64)


def _solve(is_last: bool, search: Search, level: int, products: Array) -> None:
    """Write the images' coordinates in the basis; or at the end, those of the eigenvectors."""
    search.folder.write(f"products-{level}", products)
    width, size = search.width, products.shape[1]
    gram, reduced = both = np.zeros((2, size, size))
    for at in range(level + 1):
        known = search.table(f"products-{at}", 2 * width, np.float64).reshape(2, width, -1)
        both[:, at * width : (at + 1) * width, : (at + 1) * width] = known
    root = scipy.linalg.cholesky(gram + _RIDGE * np.eye(size), lower=True)
    solve = partial(scipy.linalg.cho_solve, (root, True))
    if not is_last:
        overlaps = solve(products[width:].T)
        # A second step removes what the ridge held back, which would swamp the new directions.
        overlaps += _RIDGE * solve(overlaps)
        search.folder.write(f"overlaps-{level + 1}", np.ascontiguousarray(overlaps.T, np.float32))
        return
    divide = partial(scipy.linalg.solve_triangular, root, lower=True)
    reduced = np.tril(reduced) + np.tril(reduced, -1).T
    values, mixes = leading_of_matrix(divide(divide(reduced).T), search.count)
    missing = search.count - len(values)
    mixes = divide(np.pad(mixes.T, ((0, 0), (0, missing))), trans="T").T
    search.folder.write("mixes", np.ascontiguousarray(mixes, np.float32))
    search.folder.write("values", np.append(values, np.ones(missing)))


def _axes(depth: int, search: Search, strips: Sequence[slice]) -> None:
    gram, [values] = search.gram(), search.table("values", 1, np.float64)
    found = search.mixed(search.table("mixes", search.count), _basis(depth), strips)
    for strip, vectors in zip(strips, found, strict=True):
        axes = gram.axes(values[strip], vectors, search.power)
        search.folder.write(f"axes-{strip.start}", np.column_stack([axes, gram.offset(axes)]))


def learn_in_stages(searches: Sequence[Search], depth: int, task_memory: int) -> None:
    """Run the searches side by side. Each then has its `projection`."""

    def by_strips(task: Callable[..., None], *first: int, of: str = "width") -> None:
        # A strip computes the same in any team, and each team reads the rows and C.
        n_teams, tasks = -(-cluster.parallel_tasks() // len(searches)), []
        for search in searches:
            strips = _strips_of(getattr(search, of))
            teams = [strips[team::n_teams] for team in range(min(n_teams, len(strips)))]
            tasks += [partial(task, *first, search, team) for team in teams]
        run_stage(None, tasks, task_memory)

    def by_parts(task: Callable[..., Array], finish: Callable[..., None], level: int) -> None:
        jobs = [
            Reduction(
                [partial(task, search, level, part) for part in search.parts],
                operator.add,
                partial(finish, search, level),
            )
            for search in searches
        ]
        width = max(search.width for search in searches)
        run_stage(None, jobs, 8 * (depth + 2) * width * (_PART_ROWS + 4 * depth * width))

    def remove(*names: str) -> None:
        discard(*(search.folder / name for search in searches for name in names))

    with progress("Embedding", depth + 1) as advance:
        by_strips(_first_images)
        for level in range(depth):
            by_parts(_new_directions, _whiten, level)
            by_strips(_images, level)
            by_parts(_overlaps, partial(_solve, level == depth - 1), level)
            remove(f"new-{level}", f"images-{level - 1}")
            advance(1)
        by_strips(_axes, depth, of="count")
        advance(1)
    remove(f"images-{depth - 1}", *_basis(depth))
