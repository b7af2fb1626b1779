"""The settings of a half step, and what they make of the matrix before the product."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._matrix.matrix import BlockMatrix
from .._matrix.profile import block_memory
from .._matrix.rows import Block
from .._matrix.steps import reciprocal, with_values
from .._runtime.stage import Reduction, run_stage
from .._storage.state import stored
from .._types import Array, Sparse
from ..errors import InputError
from .values import ValueTable

#: Near the least number that float32 holds in full.
_FAINTEST_PRODUCT = 1e-34

Change = Callable[[Sparse], Sparse]


def _powered(power: float, scale: float, block: Sparse) -> Sparse:
    values = (block.data * np.float64(scale)).astype(np.float32)
    if power != 1:
        values = np.copysign(np.abs(values) ** np.float32(power), values)
    return with_values(block, values)


def _extremes(block: Block) -> tuple[float, float]:
    sizes = np.abs(block.rows.read().data)
    return float(sizes.min(initial=np.inf)), float(sizes.max(initial=0))


def _peaks(block: Block) -> Array:
    """Return each column's largest value, then minus the least of the rows' largest."""
    sizes = abs(block.rows.read())
    rows = sizes.max(axis=1).data
    return np.append(sizes.max(axis=0).toarray(), -rows.min(initial=np.inf))


def safe_scale(matrix: BlockMatrix, power: float) -> float:
    """Return a power of two that brings the values near 1, lest float32 overflow."""
    blocks = matrix.blocks()
    found = run_stage(None, [partial(_extremes, block) for block in blocks], block_memory())
    least, largest = min(low for low, _ in found), max(high for _, high in found)
    floor = largest * _FAINTEST_PRODUCT ** (0.5 / power)
    if least < floor:
        job = Reduction([partial(_peaks, block) for block in blocks], np.maximum)
        peaks = np.abs(run_stage(None, [job], block_memory())[0])
        if (faintest := peaks[peaks > 0].min()) < floor:
            raise InputError(
                f"The values reach {largest:g}, but in some row or column only {faintest:g}. With "
                f"power={power:g} that is too wide a range to compute with. "
                "Lower power, or use weighted('log')."
            )
    return float(np.ldexp(1.0, -np.frexp(largest)[1]))


@stored("measure")
@dataclass(frozen=True)
class Measure:
    norm: str
    power: float
    prune: float
    decay: float = 1.0
    exact: bool = False
    table: ValueTable | None = None
    #: For a sparse result: how many each row keeps, how they are found, and `XSim`'s `expand`.
    top_k: int | None = None
    neighbors: str = "auto"
    expand: float = 0.0

    def added_entries(self, n_columns: int) -> int:
        """Return the most entries that `expand` adds to a row."""
        return min(self.top_k or 0, n_columns) if self.expand else 0

    def scales(self, lengths: Array) -> Array:
        """Return 1 / the rows' norms, given their absolute sums ("l1") or G's diagonal ("l2")."""
        norms = lengths if self.norm == "l1" else np.sqrt(np.maximum(lengths, 0))
        return reciprocal(norms).astype(np.float32)

    def factors(self, scale: float) -> list[tuple[Change, Change]]:
        """Return, for each term of G = Σ L S Mᵀ, the changes that give L and M from rows of A."""
        if self.table is not None:
            return self.table.factors()
        powered = partial(_powered, self.power, scale)
        return [(powered, powered)]

    def entry_bounds(self, matrix: BlockMatrix) -> Array:
        """Return a bound on the number of non-zeros in each row of any factor."""
        if self.table is not None and self.table.zero_matters:
            return np.full(matrix.shape[0], matrix.shape[1])
        return matrix.length_bounds

    def raw(self, similarity: float) -> float:
        """Return a similarity as it was before the root and the decay."""
        return float(np.sign(similarity) * (abs(similarity) / self.decay) ** self.power)

    def rooted(self, raw: float) -> float:
        return float(np.sign(raw) * abs(raw) ** (1 / self.power) * self.decay)
