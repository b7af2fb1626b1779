"""`BlockMatrix`: the sparse matrix that every method works on."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._runtime import cluster
from .._runtime.plan import check_result_fits
from .._runtime.run import discard
from .._runtime.stage import Reduction, run_stage
from .._storage.arrays import ChunkedArray
from .._storage.csr import StoredCSR, offsets_of
from .._storage.folders import Folder
from .._storage.scratch import write_block
from .._storage.state import fingerprint
from .._types import Array, Sparse
from .profile import Lengths, Profile, block_memory, count_lengths, take_profile
from .reorder import copy_rows, take_rows
from .rows import (
    Block,
    CachedRows,
    ChangedRows,
    DenseRows,
    HeldRows,
    Rows,
    StoredRows,
    blocks_of,
    even_cuts,
    even_share,
    stack,
)
from .shuffle import entries_of_rows, shuffle, shuffle_memory
from .steps import ColumnMap, ViewStep

if TYPE_CHECKING:
    import dask.array

#: A matrix in memory with fewer entries is profiled at once, without a stage.
_PROFILED_AT_ONCE = 2**23
#: Fetching is so little work that more tasks would cost more than they save.
_MOST_FETCHERS = 8


def _read_as_coo(rows: Rows) -> Any:
    import sparse

    return sparse.COO.from_scipy_sparse(rows.read())


def _read_as_dense(rows: Rows) -> Array:
    return rows.read().toarray()


def _keep_block(make: Callable[[], Sparse], folder: Folder, number: int) -> tuple[Array, int]:
    block = make()
    write_block(folder, str(number), block)
    return np.diff(block.indptr), block.shape[1]


def _keep_counted(block: Block, folder: Folder, number: int) -> Profile:
    write_block(folder, str(number), rows := block.rows.read())
    return Profile.of(rows, block.start)


def _transposed_entries(block: Block) -> tuple[Array, Array, Array]:
    rows, columns, values = entries_of_rows(block.rows.read_single(), block.start)
    return columns, rows, values


def _count_lengths(rows: Rows, bounds: Lengths) -> Array:
    return count_lengths(blocks_of(rows, bounds.cuts()))


def _fingerprint_of_view(parent: "BlockMatrix", difference: Any) -> str:
    return fingerprint([parent.fingerprint, difference])


@dataclass(frozen=True, eq=False, repr=False)
class BlockMatrix:
    """A sparse matrix of any size, which tasks read one block of rows at a time.

    It has no names. Its views copy nothing, and are worked out as blocks are read.
    """

    rows: Rows
    #: At least each row's number of non-zeros, known without reading the rows.
    bounds: Lengths
    #: Computes `fingerprint`.
    identify: Callable[[], str]
    known_profile: Profile | None = None

    @classmethod
    def held(cls, matrix: Sparse, *identity: Any) -> Self:
        """Wrap a canonical matrix in memory. `identity` joins its fingerprint."""
        profile = Profile.of(matrix) if matrix.nnz < _PROFILED_AT_ONCE else None
        identify = partial(fingerprint, [matrix, *identity])
        return cls(HeldRows(matrix), Lengths.of(np.diff(matrix.indptr)), identify, profile)

    @classmethod
    def stored(cls, matrix: StoredCSR) -> Self:
        """Wrap a matrix that `write` stored."""
        rows = StoredRows(matrix, 0, matrix.shape[0])
        return cls(rows, Lengths.between(matrix.indptr), partial(str, matrix.folder))

    @classmethod
    def made_by(
        cls,
        makers: Sequence[Callable[[], Sparse]],
        folder: Folder,
        task_memory: int,
        label: str | None = None,
    ) -> Self:
        """Run tasks that each make the next float32 block, and keep those in a run's folder."""
        tasks = [partial(_keep_block, make, folder, number) for number, make in enumerate(makers)]
        lengths, widths = zip(*run_stage(label, tasks, task_memory), strict=True)
        cuts = offsets_of([len(each) for each in lengths])
        rows = CachedRows(folder, cuts, widths[0], 0, int(cuts[-1]))
        return cls(rows, Lengths.of(np.concatenate(lengths)), partial(str, folder))

    @classmethod
    def of_vectors(cls, vectors: Array | ChunkedArray, digest: str | None = None) -> Self:
        """Wrap dense rows, such as embeddings. Stored ones must come with their `digest`."""
        n_rows, width = vectors.shape
        identify = partial(fingerprint, vectors if digest is None else digest)
        return cls(DenseRows(vectors, 0, n_rows), Lengths.equal(n_rows, width), identify)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape

    @property
    def nnz(self) -> int:
        return int(self.profile.df.sum())

    @property
    def dtype(self) -> np.dtype:
        return self.rows.window(0, 1).read().dtype

    @cached_property
    def profile(self) -> Profile:
        found = self.known_profile or take_profile(self.blocks())
        if found.df.sum() == self.bounds.total:
            return replace(found, find_row_lengths=self.bounds.read)
        return replace(found, find_row_lengths=partial(_count_lengths, self.rows, self.bounds))

    @property
    def length_bounds(self) -> Array:
        """The bound of every row, which takes memory for each. Cutting blocks does not need it."""
        return self.bounds.each

    @cached_property
    def fingerprint(self) -> str:
        """A digest that changes when the content does."""
        return self.identify()

    def blocks(self, most_rows: int | None = None) -> list[Block]:
        """Cut the rows into blocks of about equal numbers of non-zeros."""
        return blocks_of(self.rows, self.bounds.cuts(most_rows=most_rows))

    def even_blocks(self) -> list[Block]:
        """Cut the rows into blocks of an `even_share` each."""
        return blocks_of(self.rows, self.bounds.cuts(even_share(self.bounds.total), self.shape[0]))

    def whole(self) -> Rows:
        """Return all the rows in a form that one task can read. It is for samples."""
        return blocks_of(self.rows, np.array([0, self.shape[0]]))[0].rows

    def through(self, step: ViewStep) -> Self:
        """Return a view with weighted values, or with other columns."""
        width = step.n_columns if isinstance(step, ColumnMap) else self.shape[1]
        return self._view(ChangedRows(self.rows, step, width), self.bounds, step)

    def changed(
        self,
        change: Callable[..., Sparse],
        n_columns: int | None = None,
        row_values: Array | ChunkedArray | None = None,
        dense: bool = False,
    ) -> Self:
        """Return a view through any function of rows, for use inside a run.

        `dense` says that the function may fill the rows.
        """
        width = n_columns or self.shape[1]
        bounds = Lengths.equal(self.shape[0], width) if dense else self.bounds
        return self._view(ChangedRows(self.rows, change, width, row_values), bounds, None)

    def take(self, chosen: Array) -> Self:
        """Return a view of the rows with these numbers, in this order."""
        bounds = Lengths.of(self.bounds.read(chosen))
        rows = take_rows(self.rows, self.bounds.cuts(), chosen, bounds.cuts())
        return self._view(rows, bounds, chosen)

    def with_bounds(self, length_bounds: Array) -> Self:
        return replace(self, bounds=Lengths.of(length_bounds))

    def _readers(self, chosen: Array, most: int) -> list[Rows]:
        """Split the sorted rows `chosen` among at most `most` readers, which share no block."""
        parent_cuts = self.bounds.cuts()
        stride = -(-len(parent_cuts) // most)
        cuts = np.union1d(np.searchsorted(chosen, parent_cuts[::stride]), len(chosen))
        shares = blocks_of(take_rows(self.rows, parent_cuts, chosen, cuts), cuts)
        return [share.rows for share in shares]

    def fetched(self, chosen: Array) -> Self:
        """As `take(chosen)` for a few rising rows, which tasks bring into this process's memory."""
        readers = self._readers(chosen, min(cluster.parallel_tasks(), _MOST_FETCHERS))
        parts = run_stage(None, [rows.read for rows in readers], block_memory())
        return self.held(stack(parts, self.shape[1]))

    def kept(self, chosen: Array, folder: Folder) -> Self:
        """As `take(chosen).cached(folder)` for a few rising rows, which many tasks look for."""
        if len(chosen) == self.shape[0]:
            return self.cached(folder)
        makers = [rows.read_single for rows in self._readers(chosen, cluster.parallel_tasks())]
        pieces = self.made_by(makers, folder / "pieces", block_memory())
        # Joined again, or each reader of the rows would open all the pieces.
        blocks = pieces.blocks()
        tasks = [partial(_keep_counted, block, folder, n) for n, block in enumerate(blocks)]
        [profile] = run_stage(None, [Reduction(tasks, Profile.followed_by)], block_memory())
        discard(folder / "pieces")
        rows = CachedRows(folder, pieces.bounds.cuts(), self.shape[1], 0, len(chosen))
        return replace(pieces, rows=rows, known_profile=profile)

    def cached(
        self, folder: Folder, most_rows: int | None = None, entries: int | None = None
    ) -> Self:
        """Work out the views once, in single precision, and keep the blocks in a run's folder."""
        most_rows = most_rows or (self.shape[0] if entries else None)
        memory = block_memory() if entries is None else 24 * entries
        return self.cached_between(self.bounds.cuts(entries, most_rows), folder, memory)

    def cached_between(self, cuts: Array, folder: Folder, memory: int) -> Self:
        """As `cached`, in blocks with these borders."""
        blocks = blocks_of(self.rows, cuts)
        rows = self.made_by([block.rows.read_single for block in blocks], folder, memory).rows
        return replace(self, rows=rows, known_profile=vars(self).get("profile", self.known_profile))

    def transposed(self, folder: Folder) -> Self:
        """Shuffle the columns into rows, in single precision, in a run's folder."""
        readers = [partial(_transposed_entries, block) for block in self.even_blocks()]
        cuts = even_cuts(self.profile.df)
        buckets = shuffle(readers, cuts, self.shape[0], folder / "dealt", "Transposing")
        made = self.made_by([b.read_single for b in buckets], folder / "rows", shuffle_memory())
        (folder / "dealt").remove()
        return made

    def write(self, folder: Folder) -> StoredCSR:
        """Store the matrix, with its views worked out."""
        lengths = self.profile.row_lengths
        return copy_rows(self.rows, lengths, self.length_bounds, folder, self.dtype)

    def to_scipy(self) -> Sparse:
        bound = self.bounds.total
        size = 16 * (bound if bound < 2**20 else self.nnz)
        check_result_fits("The matrix", size, "use to_dask()")
        cuts = self.bounds.cuts().tolist()
        parts = [self.rows.window(*borders).read() for borders in pairwise(cuts)]
        whole = stack(parts, self.shape[1])
        return whole.copy() if len(parts) == 1 else whole

    def to_dask(self, dense: bool = False) -> "dask.array.Array":
        """Return a lazy array with a chunk for each block: `sparse.COO`, or NumPy if `dense`."""
        import dask.array

        blocks, name = self.blocks(), f"corpus-{uuid.uuid4().hex}"
        read = _read_as_dense if dense else _read_as_coo
        graph = {(name, i, 0): (partial(read, block.rows),) for i, block in enumerate(blocks)}
        chunks = (tuple(block.stop - block.start for block in blocks), (self.shape[1],))
        return dask.array.Array(graph, name, chunks, meta=read(self.rows.window(0, 1))[:0, :0])

    def _view(self, rows: Rows, bounds: Lengths, difference: Any) -> Self:
        return type(self)(rows, bounds, partial(_fingerprint_of_view, self, difference))
