"""Choosing among the features of single-cell data: genes, antibodies, peaks and others."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._matrix.canonical import canonical
from ..._types import Array
from ...errors import InputError
from ..reading import listed
from ..sources import Batch, Entries, Partition, ReadOptions, Source
from .fields import folded

_GENES = {"gene expression", "gex", "rna"}

log = logging.getLogger("dcosim")


def _of_columns(read: Callable[..., Iterable[Any]], is_kept: Array, *data: Any) -> Iterator[Batch]:
    positions = (is_kept.cumsum() - 1).astype(np.int32)
    for batch in read(*data):
        if isinstance(batch, Entries):
            kept = is_kept[batch.columns]
            yield Entries(batch.rows[kept], positions[batch.columns[kept]], batch.values[kept])
        else:
            yield replace(batch, matrix=canonical(batch.matrix, "The input")[:, is_kept])


def with_chosen_features(source: Source, types: Any, options: ReadOptions) -> Source:
    """Return the source less the columns of other types. `types` is None if none are stated."""
    source, given = replace(source, of_cells=True), options.feature_type or None
    wanted = set(map(folded, listed(given))) or _GENES
    counts = Counter(["Gene Expression"] if types is None else map(str, types))
    chosen = [kind for kind in counts if folded(kind) in wanted]
    if "all" in wanted or (given is None and not chosen):
        return source
    if given is not None and wanted - set(map(folded, counts)):
        raise InputError(
            f"{source.name} has no features of type {given!r}. "
            f"Set feature_type (--feature-type) to 'all', or choose from {list(counts)}."
        )
    if len(chosen) == len(counts):
        return source
    if given is None:
        others = ", ".join(f"{n:,} of {kind}" for kind, n in counts.items() if kind not in chosen)
        log.warning("%s: leaving out features, %s; see feature_type", source.name, others)
    is_kept = np.isin(np.asarray(types, str), chosen)
    parts = [
        replace(part, read=partial(_of_columns, part.read, is_kept))
        if isinstance(part, Partition)
        else partial(_of_columns, part, is_kept)
        for part in source.parts
    ]
    shape = source.shape and (source.shape[0], int(is_kept.sum()))
    names = np.asarray(source.column_names)[is_kept]
    return replace(source, parts=parts, shape=shape, column_names=names)
