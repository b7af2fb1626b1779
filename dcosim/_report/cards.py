"""What the page says of each cluster."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._display.clusters import best_columns, is_biclustering
from .._display.text import marked, visible
from .._ingest.dataset import Dataset
from .._ingest.from_text import SNIPPET_CHARACTERS
from .._types import Array
from .classes import ClassTable
from .sample import Sample

_TERMS = 12
_DOCUMENTS = 3
#: Rows without text take little room, so more of them are shown.
_BARE_ROWS = 8
_CANDIDATES = 12


@dataclass(frozen=True)
class TypicalRow:
    name: Any
    label: Any
    #: Pieces of text, each with whether it is one of the cluster's top terms.
    snippet: list[tuple[str, bool]]


@dataclass(frozen=True)
class Card:
    number: int
    size: int
    #: Names, each with its score as a share of the best one's.
    terms: list[tuple[Any, float]]
    rows: list[TypicalRow]
    main_class: tuple[object, float] | None
    #: Its line of `ranking_`, in a biclustering.
    bicluster: dict[str, Any] | None


def _look_up(notes: Any, rows: Array) -> dict[int, Any]:
    """Return the values for all these rows from one read, for chunks are read whole."""
    return {} if notes is None else dict(zip(rows.tolist(), notes[rows], strict=True))


def _excerpt(snippet: str) -> str:
    line = visible(snippet, 2 * SNIPPET_CHARACTERS)
    return line + "…" if len(snippet) >= SNIPPET_CHARACTERS else line


def _typical_rows(data: Dataset, sample: Sample, terms: list[Array]) -> list[list[TypicalRow]]:
    candidates = [sample.which[ranked[:_CANDIDATES]].tolist() for ranked in sample.by_typicality]
    wanted = np.array([row for rows in candidates for row in rows], np.int64)
    names, labels, snippets = (
        _look_up(notes, wanted) for notes in (data.row_names, data.labels, data.snippets)
    )

    def describe(rows: list[int], own_terms: Array) -> list[TypicalRow]:
        # Copies of one row are equally typical, and one of them says it all.
        looks = [snippets.get(row) or names.get(row, row) for row in rows]
        rows = [rows[looks.index(look)] for look in dict.fromkeys(looks)]
        return [
            TypicalRow(
                names.get(row, f"row {row}"),
                labels.get(row),
                marked(_excerpt(snippets.get(row, "")), own_terms),
            )
            for row in rows[: _DOCUMENTS if snippets else _BARE_ROWS]
        ]

    return [describe(rows, own) for rows, own in zip(candidates, terms, strict=True)]


def _biclusters(model: Any) -> dict[int, dict[str, Any]]:
    """Return the biclusters by row cluster, best first."""
    widths = np.bincount(
        model.column_labels_[model.column_labels_ >= 0], minlength=model.block_means_.shape[1]
    )
    return {
        line["row_cluster"]: line
        | {
            "rank": rank,
            "n_columns": int(widths[line["column_cluster"]]),
            "mean": model.block_means_[line["row_cluster"], line["column_cluster"]],
        }
        for rank, line in enumerate(model.ranking_.to_dict("records"), 1)
    }


def make_cards(
    model: Any, data: Dataset, sample: Sample, comparison: ClassTable | None
) -> list[Card]:
    """Return a card for each cluster that has rows, by number; biclusters come by rank."""
    best = [best_columns(scores, _TERMS) for scores in sample.scores]
    names = [data.column_names_or_numbers[columns] for columns in best]
    rows = _typical_rows(data, sample, names)
    biclusters = _biclusters(model) if is_biclustering(model) else {}

    def card(cluster: int) -> Card:
        scores = sample.scores[cluster, best[cluster]]
        return Card(
            cluster,
            int(sample.sizes[cluster]),
            list(zip(names[cluster], scores / scores.max(initial=0), strict=True)),
            rows[cluster],
            comparison.main_class(cluster) if comparison else None,
            biclusters.get(cluster),
        )

    return [card(cluster) for cluster in biclusters or range(len(best)) if sample.sizes[cluster]]


def column_clusters(model: Any) -> dict[int, Array]:
    """Return the names in each column cluster."""
    labels, names = model.column_labels_, model.column_names_
    return {int(cluster): names[labels == cluster] for cluster in np.unique(labels[labels >= 0])}
