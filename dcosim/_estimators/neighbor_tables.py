"""Neighbours and copies as tables, under the names that the user gave."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .._checks import check_count
from .._ingest.names import Names, find_names
from .._types import Array
from .._xsim.neighbors import Links, linked_groups, nearest
from .._xsim.similarity import Similarity

#: All the neighbours are listed in parts of about this many lines.
_LINES_AT_ONCE = 1_000_000


def names_at(names: Names | None, places: Array) -> Array:
    return places if names is None else names[places]


def with_snippets(columns: dict[str, Array], snippets: Names | None, rows: Array) -> pd.DataFrame:
    return pd.DataFrame(columns if snippets is None else columns | {"snippet": snippets[rows]})


def _table(names: Names | None, links: Links, snippets: Names | None = None) -> pd.DataFrame:
    items, others, scores = links
    columns = {"name": names_at(names, items), "neighbor": names_at(names, others)}
    return with_snippets(columns | {"score": scores}, snippets, others)


def neighbor_table(
    similarity: Similarity,
    names: Names | None,
    what: str,
    n: int,
    of: Any,
    min_score: float | None,
    snippets: Names | None = None,
) -> pd.DataFrame:
    check_count("n", n)
    size = similarity.size
    which = np.arange(size) if of is None else find_names(of, names, size, what)
    return _table(names, nearest(similarity, which, int(n), min_score), snippets)


def all_neighbor_tables(
    similarity: Similarity, names: Names | None, n: int, min_score: float | None
) -> Iterator[pd.DataFrame]:
    """Yield every item's neighbours, in parts that fit in memory."""
    size, step = similarity.size, similarity.step
    count = step * max(1, _LINES_AT_ONCE // (n * step))
    for start in range(0, size, count):
        which = np.arange(start, min(start + count, size))
        yield _table(names, nearest(similarity, which, n, min_score))


def copies(similarity: Similarity, min_score: float) -> tuple[Array, Array, Array]:
    """Return each copy's group, place and best score. The largest group comes first."""
    members, firsts, scores = linked_groups(similarity, min_score)
    _, homes, sizes = np.unique(firsts, return_inverse=True, return_counts=True)
    groups = np.argsort(np.argsort(-sizes, kind="stable"))[homes]
    order = np.argsort(groups, kind="stable")
    return groups[order], members[order], scores[order]
