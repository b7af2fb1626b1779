"""The settings of a half step, and what they make of the matrix before the product."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse

from .._matrix.matrix import BlockMatrix
from .._matrix.profile import block_memory
from .._matrix.rows import Block, stack
from .._matrix.steps import reciprocal, with_values
from .._runtime.stage import Reduction, run_stage
from .._storage.state import stored
from .._types import Array, Sparse
from ..errors import InputError

#: Each value costs one product.
MOST_VALUES = 64
#: Near the least number that float32 holds in full.
_FAINTEST_PRODUCT = 1e-34

Change = Callable[[Sparse], Sparse]


def _distinct(block: Block) -> Array:
    matrix = block.rows.read_single()
    zero = np.zeros(int(matrix.nnz < matrix.shape[0] * matrix.shape[1]), np.float32)
    return np.union1d(np.unique(matrix.data)[: MOST_VALUES + 1], zero)


def distinct_values(matrix: BlockMatrix) -> Array:
    job = Reduction([partial(_distinct, block) for block in matrix.blocks()], np.union1d)
    values = run_stage(None, [job], block_memory())[0]
    if len(values) > MOST_VALUES:
        raise InputError(
            f"value_similarity is for at most {MOST_VALUES} distinct values, but X has more. "
            "Round or bin them first."
        )
    return values


def _missing(what: str) -> InputError:
    return InputError(
        f"X holds {what}, which value_similarity lacks. Add it to the table; "
        "zeros are values too, and a likeness of 0 to everything leaves them out."
    )


def _pairs_of(given: Any) -> dict[tuple[float, float], float]:
    table = given.to_dict() if isinstance(given, pd.DataFrame) else given
    try:
        if all(isinstance(row, Mapping) for row in table.values()):
            table = {(a, b): value for a, row in table.items() for b, value in row.items()}
        return {
            (float(np.float32(a)), float(np.float32(b))): float(v) for (a, b), v in table.items()
        }
    except (AttributeError, TypeError, ValueError):
        raise InputError(
            "value_similarity must be a dict such as {(1, 1): 1.0, (1, -1): 0.0}, a DataFrame "
            "whose index and columns are the values, or a function of two values."
        ) from None


@stored("value_table")
@dataclass(frozen=True, eq=False)
class ValueTable:
    values: Array
    likeness: Array

    @classmethod
    def checked(cls, given: Any, present: Array) -> Self:
        """Read a dict of pairs, a DataFrame or a function. One order of each pair is enough."""
        if callable(given):
            given = {(a, b): given(a, b) for a in present.tolist() for b in present.tolist()}
        pairs = _pairs_of(given)
        values = sorted({value for pair in pairs for value in pair})
        if absent := sorted(set(present.tolist()) - set(values)):
            raise _missing(f"the value {absent[0]:g}")
        likeness = np.array(
            [[pairs.get((a, b), pairs.get((b, a), np.nan)) for b in values] for a in values]
        )
        if len(gaps := np.argwhere(~np.isfinite(likeness))):
            a, b = (values[i] for i in gaps[0])
            raise InputError(
                f"value_similarity has no number for the pair ({a:g}, {b:g}). Add one."
            )
        if len(uneven := np.argwhere(~np.isclose(likeness, likeness.T))):
            a, b = (values[i] for i in uneven[0])
            raise InputError(
                f"value_similarity is not symmetric: ({a:g}, {b:g}) and ({b:g}, {a:g}) differ. "
                "Make them equal, or give only one."
            )
        return cls(np.array(values, np.float32), likeness.astype(np.float32))

    @property
    def zero_matters(self) -> bool:
        return bool(self.likeness[self.values == 0].any())

    def factors(self) -> list[tuple[Callable[[Sparse], Sparse], Callable[[Sparse], Sparse]]]:
        """Return, for each value e, the changes that give 1[A = e] and f(e, A)."""
        indicators = np.eye(len(self.values), dtype=np.float32)
        pairs = [pair for pair in zip(indicators, self.likeness, strict=True) if pair[1].any()]
        return [
            (partial(self._look_up, is_value), partial(self._look_up, likeness))
            for is_value, likeness in pairs or [(indicators[0], self.likeness[0])]
        ]

    def _look_up(self, results: Array, block: Sparse) -> Sparse:
        has_zeros = block.nnz < block.shape[0] * block.shape[1]
        if has_zeros and 0 not in self.values:
            raise _missing("the value 0")
        fills = has_zeros and results[self.values == 0].any()
        entries = (block.toarray() if fills else block.data).astype(np.float32)
        places = np.searchsorted(self.values, entries).clip(max=len(self.values) - 1)
        if len(unknown := entries[self.values[places] != entries]):
            raise _missing(f"the value {unknown[0]:g}")
        found = results[places]
        changed = scipy.sparse.csr_array(found) if fills else with_values(block, found).copy()
        changed.eliminate_zeros()
        return stack([changed], block.shape[1])


def _powered(power: float, scale: float, block: Sparse) -> Sparse:
    values = (block.data * np.float64(scale)).astype(np.float32)
    if power != 1:
        values = np.copysign(np.abs(values) ** np.float32(power), values)
    return with_values(block, values)


def _extremes(block: Block) -> tuple[float, float]:
    sizes = np.abs(block.rows.read().data)
    return float(sizes.min(initial=np.inf)), float(sizes.max(initial=0))


def _peaks(block: Block) -> Array:
    """Return each column's largest magnitude, and last the smallest row maximum, negated."""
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
