"""Choosing rows that cover a cluster, and reading their texts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._display.clusters import best_columns
from .._ingest.dataset import Dataset
from .._ingest.sources import BATCH_CHARACTERS
from .._ingest.texts import joined, readable
from .._matrix.profile import row_sums
from .._matrix.steps import reciprocal, scale_rows, with_values
from .._runtime.stage import run_stage
from .._text.strip import strip_texts
from .._text.tokens import Tokenizer
from .._types import Array
from .sample import Sample

#: Examples are chosen among this many of a cluster's rows.
_CANDIDATES = 256
#: A row with this cosine to an example would say the same again.
_NEAR_COPY = 0.9
#: A row with none of the top terms shows little of why it belongs, so it counts for less.
_TOP_TERMS, _WITHOUT_TOP_TERM = 12, 0.2
#: A passage is looked for this far into a text.
_SEARCHED_CHARACTERS = 10_000


def candidates(sample: Sample, cluster: int) -> Array:
    """Return places in the sample, spread from the cluster's most typical row to its least."""
    ranked = sample.by_typicality[cluster]
    return ranked[np.linspace(0, len(ranked) - 1, min(len(ranked), _CANDIDATES)).astype(int)]


def covering_rows(sample: Sample, cluster: int, count: int) -> Array:
    """Return the most typical row, then each time the one most like the rows not yet covered.

    This is greedy facility location on the rows' cosines, with a bias against repeating a choice.
    """
    places = candidates(sample, cluster)
    rows = sample.matrix[places]
    has_top_term = np.diff(rows[:, best_columns(sample.scores[cluster], _TOP_TERMS)].indptr) > 0
    worth = np.where(has_top_term, 1, _WITHOUT_TOP_TERM)
    # What all of the cluster's rows share cannot tell its parts from each other.
    used, columns, uses = np.unique(rows.indices, return_inverse=True, return_counts=True)
    rows = with_values(rows, rows.data * np.log1p(len(places) / uses)[columns])
    rows = scale_rows(rows, reciprocal(np.sqrt(row_sums(rows, np.square(rows.data)))))
    shared = rows[:, used[uses > 1]]
    cosines = shared @ shared.toarray().T
    np.fill_diagonal(cosines, 1)
    chosen: list[int] = []
    covered = np.zeros(len(places))
    while len(chosen) < count and (is_new := covered < _NEAR_COPY).any():
        gains = np.maximum(cosines - covered, 0).sum(axis=1) * (1 - covered) ** 2 * worth
        chosen.append(int(np.where(is_new, gains, -1).argmax()) if chosen else 0)
        covered = np.maximum(covered, cosines[chosen[-1]])
    return sample.which[places[chosen]]


def look_up(notes: Any, rows: Array) -> dict[int, Any]:
    """Return the values for all these rows from one read, for chunks are read whole."""
    if notes is None or not len(rows):
        return {}
    return dict(zip(rows.tolist(), notes[rows], strict=True))


def _bodies(read: Callable[[], pa.Array], tokenizer: Tokenizer | None) -> list[str]:
    texts = (joined(read()) if tokenizer is None else readable(read(), tokenizer)).fill_null("")
    # Of a mail's headers only the subject says what it is about, even if all were counted.
    bodies = strip_texts(texts, ("headers",))
    return pc.utf8_slice_codeunits(bodies, 0, _SEARCHED_CHARACTERS).to_pylist()


def texts_of(data: Dataset, rows: Array) -> dict[int, str]:
    """Return these rows' texts. A corpus from dcosim 0.1.0 has only their starts."""
    if data.texts is None:
        return look_up(data.snippets, rows)
    kept = rows if data.texts.chosen is None else data.texts.chosen[rows]
    rising, places = np.unique(kept, return_inverse=True)
    tokenizer = data.recipe.tokenizer if data.recipe else None
    tasks = [partial(_bodies, read, tokenizer) for read in data.texts.readers(rising)]
    texts = [text for part in run_stage(None, tasks, 8 * BATCH_CHARACTERS) for text in part]
    return {row: texts[place] for row, place in zip(rows.tolist(), places, strict=True)}
