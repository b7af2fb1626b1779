"""What is learnt from a few rows of each cluster: phrases for titles, and typical texts."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._display.text import visible
from .._ingest.dataset import Dataset
from .._ingest.from_text import SNIPPET_CHARACTERS
from .._ingest.sources import BATCH_CHARACTERS
from .._ingest.texts import are_tokens, joined, readable
from .._matrix.row_values import RowValues, over_parts, sizes_of
from .._matrix.steps import reciprocal, scale_rows, with_values
from .._mixture.sums import sum_rows
from .._runtime.stage import run_stage
from .._storage.arrays import ChunkedArray
from .._storage.csr import offsets_of
from .._text.phrases import shared_phrases, terms_in
from .._text.strip import split_header, strip_texts
from .._text.tokens import Tokenizer
from .._types import Array
from .clusters import Clusters
from .titles import Phrases

#: The fewest and most rows that are taken of a cluster, and what all the clusters share.
_FEWEST_ROWS, _MOST_ROWS, _SHARED_ROWS = 8, 200, 2**15
#: Typical rows are read whole, so they are sought among fewer.
_SHARED_WHOLE_ROWS = 2**13
#: Texts that are longer than this in all are cut.
_MOST_CHARACTERS = 2**21
#: A passage is looked for this far into a text.
_SEARCHED_CHARACTERS = 10_000
#: Of a mail, so much is read to find the start of its body.
_READ_OF_A_MAIL = 2_000
_CHUNKS_A_TASK = 8
_GOLDEN = (5**0.5 - 1) / 2

#: A row, and what is wanted of its text.
_Use = tuple[int, Callable[[str], Any]]


def look_up(notes: Any, rows: Array) -> dict[int, Any]:
    """Return the values for all these rows from one read, for chunks are read whole."""
    if notes is None or not len(rows):
        return {}
    return dict(zip(rows.tolist(), notes[rows], strict=True))


def _from_bodies(
    read: Callable[[], pa.Array], tokenizer: Tokenizer | None, reach: int | None,
    uses: list[list[_Use]],
) -> dict[int, Any]:  # fmt: skip
    texts = read()
    if reach is not None and not are_tokens(texts):
        texts = pc.utf8_slice_codeunits(texts, 0, reach)
    texts = (joined(texts) if tokenizer is None else readable(texts, tokenizer)).fill_null("")
    # Of a mail's headers only the subject says what it is about, even if all were counted.
    bodies = pc.utf8_slice_codeunits(strip_texts(texts, ("headers",)), 0, _SEARCHED_CHARACTERS)
    pairs = zip(bodies.to_pylist(), uses, strict=True)
    return {row: function(body) for body, own in pairs for row, function in own}


def from_texts(
    data: Dataset, functions: Mapping[int, Callable[[str], Any]], reach: int | None = None
) -> dict[int, Any]:
    """Return what each row's function makes of its text. The tasks that read the texts call it.

    `reach` cuts the texts before they are stripped. A corpus from dcosim 0.1.0 has
    only the texts' starts.
    """
    rows = np.fromiter(functions, int)
    if data.texts is None:
        return {row: functions[row](text) for row, text in look_up(data.snippets, rows).items()}
    kept = rows if data.texts.chosen is None else data.texts.chosen[rows]
    rising, places = np.unique(kept, return_inverse=True)
    uses: list[list[_Use]] = [[] for _ in rising]
    for place, use in zip(places, functions.items(), strict=True):
        uses[place].append(use)
    cuts = np.unique(np.searchsorted(rising, offsets_of(data.texts.sizes))).tolist()
    tokenizer = data.recipe.tokenizer if data.recipe else None
    tasks = [
        partial(_from_bodies, read, tokenizer, reach, uses[low:high])
        for read, (low, high) in zip(data.texts.readers(rising), pairwise(cuts), strict=True)
    ]
    return dict(ChainMap(*run_stage(None, tasks, 8 * BATCH_CHARACTERS)))


def _drawn(chances: Array, first: int, labels: Array) -> Array:
    """Return some rows above their labels. Multiples of the golden ratio spread them evenly."""
    rows = first + np.arange(len(labels))
    return np.vstack([rows, labels])[:, rows * _GOLDEN % 1 < chances[labels]]


def _rows_of_each(labels: RowValues, sizes: Array, shared: int) -> Array:
    """Return a bounded number of rows of each cluster with a size, rising, above their labels."""
    most = np.clip(shared // max(int((sizes > 0).sum()), 1), _FEWEST_ROWS, _MOST_ROWS)
    chances = np.append(most * reciprocal(sizes), 0)
    return over_parts(partial(_drawn, chances), partial(np.append, axis=1), labels)


def _openings(data: Dataset, rows: Array) -> list[str]:
    """Return the starts of these rising rows' texts, after any mail header."""
    snippets = data.snippets
    assert snippets is not None
    if isinstance(snippets, ChunkedArray):
        cuts = np.flatnonzero(np.diff(rows // (_CHUNKS_A_TASK * snippets.chunks[0]))) + 1
        tasks = [partial(snippets.__getitem__, some) for some in np.split(rows, cuts)]
        starts = np.concatenate(run_stage(None, tasks, 8 * BATCH_CHARACTERS))
    else:
        starts = snippets[rows]
    found = {row: start or "" for row, start in zip(rows.tolist(), starts, strict=True)}
    mails = [row for row, start in found.items() if ":" in start and split_header(start)[0]]
    found |= from_texts(data, dict.fromkeys(mails, _first_characters), _READ_OF_A_MAIL)
    return list(found.values())


def _first_characters(text: str) -> str:
    return text[:SNIPPET_CHARACTERS]


def _without_echoes(texts: list[str], labels: Array) -> Iterator[str]:
    """Yield the texts less the lines that their cluster has had, such as a thread's subject.

    A text of one line stays, or a cluster of copies would have no phrase.
    """
    seen: set[tuple[int, str]] = set()
    is_much = sum(map(len, texts)) > _MOST_CHARACTERS
    most = _MOST_CHARACTERS // len(texts) if is_much else SNIPPET_CHARACTERS
    for text, label in zip(texts, labels.tolist(), strict=True):
        if len(text) >= most:  # its last word may be cut
            text = text[:most].rpartition(" ")[0] or text[:most]
        lines = text.strip().splitlines()
        yield "\n".join(line for line in lines if len(lines) == 1 or (label, line) not in seen)
        seen.update((label, line) for line in lines)


def with_phrases(clusters: Clusters, data: Dataset, labels: RowValues, numbers: Array) -> Clusters:
    """Return the clusters with phrases for these numbers, from the rows with these labels."""
    tokenizer, columns = data.recipe and data.recipe.tokenizer, clusters.column_names
    if not tokenizer or columns is None or data.snippets is None or not len(numbers):
        return clusters
    count = clusters.n_numbers
    sizes = sizes_of(labels, count) * np.isin(np.arange(count), numbers)
    rows, own = _rows_of_each(labels, sizes, _SHARED_ROWS)
    if not len(rows):
        return clusters
    texts = list(_without_echoes(_openings(data, rows), own))
    written, uses = shared_phrases(texts, own, tokenizer, columns)
    if not len(written):
        return clusters
    stands_for = sizes * reciprocal(np.bincount(own, minlength=count))
    counts = sum_rows(uses, own, count)
    # The first use only brought the phrase up. Without this, rare ones would win by luck.
    counts = scale_rows(with_values(counts, counts.data - 1), stands_for)
    found = Phrases(written, terms_in(list(written), tokenizer, columns), counts)
    best = []
    for level in range(len(clusters.levels) + 1):
        groups = clusters.at(level)
        grouped = found.grouped(clusters.groups_at(level), groups.n_numbers)
        best.append(grouped.ranked(groups.scores, groups.sizes)["phrase"])
    found, earlier = found.take(np.unique(np.concatenate(best))), clusters.phrases
    return replace(clusters, phrases=earlier.replacing(numbers, found) if earlier else found)


def _start(text: str) -> str:
    return visible(text, SNIPPET_CHARACTERS)


def typical_texts(
    clusters: Clusters, data: Dataset, labels: RowValues, count: int
) -> dict[int, list[str]]:
    """Return the starts of at most so many texts of each cluster, the most typical first.

    A row is typical by its cosine with the cluster's scores. Copies come once.
    """
    found: dict[int, list[str]] = {cluster: [] for cluster in clusters.numbers.tolist()}
    rows, own = _rows_of_each(labels, sizes_of(labels, clusters.n_numbers), _SHARED_WHOLE_ROWS)
    if data.snippets is None or not len(rows):
        return found
    uses = data.matrix.fetched(rows).to_scipy().tocoo()
    scores = clusters.scores[own[uses.row], uses.col] if uses.nnz else np.zeros(0)
    lengths = np.bincount(uses.row, minlength=len(rows))
    # Without a floor, a row that holds one top term and nothing else would come first.
    lengths = np.sqrt(np.maximum(lengths, np.median(lengths)))
    cosines = np.bincount(uses.row, np.sqrt(np.maximum(scores, 0)), len(rows)) * reciprocal(lengths)
    ranked = pd.DataFrame({"cluster": own, "row": rows, "cosine": cosines})
    ranked = ranked.sort_values("cosine", ascending=False, kind="stable")
    best = ranked.drop_duplicates(["cluster", "cosine"]).groupby("cluster").head(count)
    texts = from_texts(data, dict.fromkeys(best["row"].tolist(), _start))
    for cluster, row in zip(best["cluster"], best["row"], strict=True):
        found[cluster].append(texts[row])
    return found
