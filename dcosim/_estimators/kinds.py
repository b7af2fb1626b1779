"""Matching up the items that several relations name."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._ingest.dataset import Dataset
from .._ingest.names import are_positions, match_names
from .._matrix.steps import ColumnMap
from .._types import Array
from .._xsim.learn import Pair
from ..errors import InputError


@dataclass(frozen=True, eq=False)
class Kinds:
    """Relations whose named items are in one order, with each kind's size and names."""

    relations: dict[Pair, Dataset]
    sizes: dict[Any, int] = field(default_factory=dict)
    names: dict[Any, Array] = field(default_factory=dict)

    @classmethod
    def aligned(cls, relations: Mapping[Pair, Dataset]) -> "Kinds":
        """Check that each kind has one size, and put named items in one order."""
        kinds = cls(dict(relations))
        first_seen: dict[Any, Pair] = {}
        for pair, data in relations.items():
            for axis, (kind, size) in enumerate(zip(pair, data.shape, strict=True)):
                first_seen.setdefault(kind, pair)
                if kinds.sizes.setdefault(kind, size) != size:
                    raise InputError(
                        f"The relations disagree on the number of {kind!r}: {first_seen[kind]} has "
                        f"{kinds.sizes[kind]:,} and {pair} has {size:,}. The first kind of a "
                        "pair is its matrix's rows; check whether one needs transposing."
                    )
                if (names := (data.row_names, data.column_names)[axis]) is not None:
                    kinds._align(pair, axis, names[:])
        # A DataFrame's default names count only once another relation has numbered the kind.
        for pair, data in relations.items():
            for axis, names in enumerate((data.row_names, data.column_names)):
                if names is None and data.is_frame and are_positions(kinds.names.get(pair[axis])):
                    kinds._align(pair, axis, np.arange(data.shape[axis]))
        return kinds

    def _align(self, pair: Pair, axis: int, names: Array) -> None:
        known = self.names.setdefault(pair[axis], names)
        if np.array_equal(known, names):
            return
        places = match_names(names, known)
        if places.min() < 0:
            raise InputError(
                f"The relation {pair} names a {pair[axis]!r} {names[places.argmin()]!r} that the "
                "others lack. Give every relation the same items."
            )
        data, column_order = self.relations[pair], ColumnMap(places.astype(np.int32), len(known))
        self.relations[pair] = data.through(column_order) if axis else data.take(places.argsort())

    @property
    def first(self) -> Dataset:
        """The first relation, under the names that its kinds have here."""
        pair, data = next(iter(self.relations.items()))
        rows, columns = (self.names.get(kind) for kind in pair)
        return replace(data, row_names=rows, column_names=columns)
