"""From the user's hints to rows like the corpus's."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from .._embedding.projection import unit_rows
from .._ingest.dataset import Dataset
from .._ingest.names import match_names
from .._matrix.canonical import canonical
from .._matrix.matrix import BlockMatrix
from .._mixture.features import Features
from .._mixture.sums import Sums
from .._results.clusters import check_title
from .._types import Array
from ..errors import InputError

log = logging.getLogger("dcosim")


def checked_hints(hints: Any) -> dict[str, list[str]]:
    """Return the hints as lists of phrases by title. A lone phrase is a list of one."""
    example = 'as in {"Lost cards": ["lost", "stolen card"]}'
    if hints is not None and not isinstance(hints, Mapping):
        raise InputError(f"hints must give terms or example texts by title, {example}.")
    checked = {}
    for title, given in (hints or {}).items():
        phrases = list(given) if pd.api.types.is_list_like(given) else [given]
        if not phrases or not all(isinstance(t, str) and t.strip() for t in (title, *phrases)):
            raise InputError(f"The hint {title!r} needs a title and a list of texts, {example}.")
        check_title(title, "a hint")
        checked[title] = sorted(phrases) if isinstance(given, set) else list(map(str, phrases))
    return checked


def _counts_of(phrases: list[str], data: Dataset) -> BlockMatrix:
    """Return a row for each phrase: its terms, or else the one column that it names."""
    if data.recipe is not None and data.is_text:
        return BlockMatrix.held(data.recipe.rows_of(phrases))
    columns = match_names(np.array(phrases, object), data.column_names_or_numbers)
    rows = np.flatnonzero(columns >= 0)
    entries = (np.ones(len(rows)), (rows, columns[rows]))
    return BlockMatrix.held(
        canonical(scipy.sparse.csr_array(entries, (len(phrases), data.shape[1])), "hints")
    )


def _row_of(title: str, phrases: list[str], data: Dataset, features: Features) -> Array:
    vectors = None
    if data.vectors is not None:
        encoder, missing = data.reading.encoder, np.zeros((len(phrases), data.vectors.shape[1]))
        vectors = BlockMatrix.of_vectors(encoder.encode(phrases) if encoder else missing)
    counts = _counts_of(phrases, data)
    rows = features.rows(counts, vectors).to_scipy()
    is_empty = np.diff(rows.indptr) == 0
    if is_empty.all():
        raise InputError(
            f"No row uses any term of the hint {title!r}, such as {phrases[0]!r}. Check the "
            "spelling against the corpus's column_names, or give an example text."
        )
    if is_empty.any():
        log.warning("No row uses %r, of the hint %r", phrases[is_empty.argmax()], title)
    # The terms as one text, so that a rare one weighs more than a common one.
    together = BlockMatrix.held(canonical(counts.to_scipy().sum(axis=0)[None], "hints"))
    terms = features.terms(together).to_scipy().toarray()
    return np.hstack([terms, unit_rows(rows[:, features.n_terms :].sum(axis=0)[None])])


def rows_of_hints(hints: dict[str, list[str]], data: Dataset, features: Features) -> Sums | None:
    """Return each hint as a cluster of one made-up row."""
    rows = [_row_of(title, phrases, data, features) for title, phrases in hints.items()]
    if not rows:
        return None
    table = scipy.sparse.csr_array(np.vstack(rows).astype(np.float32))
    return Sums.of(table, features.n_terms, np.arange(len(rows)))
